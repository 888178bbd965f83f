"""`python -m posefit`"""

from posefit.cli.main import main

main()
