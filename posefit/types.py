"""Names for a program's own annotations: what the public calls take, and what they give."""

from posefit.experiments.table import Table
from posefit.geometry.comparison import Comparison
from posefit.geometry.file_options import FileFormat
from posefit.geometry.lenses.models import LensModel
from posefit.inference.findings import Verdict, WarningEntry
from posefit.pnp.batch import PoseFits
from posefit.regression.fit import ModelFit
from posefit.regression.linear import LinearFit
from posefit.scene.entries import CameraEntry, FrameEntry
from posefit.solver.options import SolverOptions
from posefit.tasks.rig.triangulation import Triangulation
from posefit.tasks.tracking.rig_tracker import RigFit
from posefit.two_view.fit import RelativePoseFit

__all__ = [
    "CameraEntry",
    "Comparison",
    "FileFormat",
    "FrameEntry",
    "LensModel",
    "LinearFit",
    "ModelFit",
    "PoseFits",
    "RelativePoseFit",
    "RigFit",
    "SolverOptions",
    "Table",
    "Triangulation",
    "Verdict",
    "WarningEntry",
]
