"""Examples that the project generates, from seeds: `posefit example` writes them."""

from posefit.examples.catalogue import EXAMPLES, write_example

__all__ = ["EXAMPLES", "write_example"]
