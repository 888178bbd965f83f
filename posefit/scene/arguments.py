"""The arguments that several public calls share, each with its type and what `help()` says of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from numpy.typing import ArrayLike

from posefit.geometry.lenses.models import LensModel
from posefit.geometry.pose import Pose
from posefit.scene.boards import Board
from posefit.scene.survey_options import FilePath, SurveyOptions
from posefit.solver.options import SolverOptions

Points = Annotated[ArrayLike, "Known points in the world, (n, 3), or (n, 2) in the plane z = 0."]
PointsPerView = Annotated[Sequence[ArrayLike], "For each view, the board's points (n, 3)."]
PixelsPerView = Annotated[Sequence[ArrayLike], "For each view, their pixels (n, 2), with NaN where unseen."]
BoardString = Annotated[str | Board, 'The target, such as "chessboard:9x6:25mm" or "aruco:7:50mm:4x4_50".']
ModelChoice = Annotated[
    LensModel | Literal["auto"], 'The lens model to fit; "auto" chooses one from the data.'
]
Start = Annotated[
    Pose | Mapping[str, Any] | None,
    'An initial guess, where there is one: a `Pose`, or some of its values, such as {"z": 1.5}.',
]
Freeze = Annotated[
    Iterable[str], 'Parameters or groups to hold at their initial values, such as ["z", "focal"].'
]
Free = Annotated[Iterable[str], 'Parameters or groups to fit as well, such as ["focal", "k1"].']
Priors = Annotated[
    Mapping[str, Any] | None, 'What is roughly known, by parameter: {"fx": {"value": 800, "sigma": 20}}.'
]
Sigma = Annotated[float | None, "The noise of one pixel coordinate; by default it is estimated."]
Sigmas = Annotated[
    ArrayLike | None,
    "The noise of one pixel coordinate, for all observations or for each; by default it is estimated.",
]
PointSigma = Annotated[
    ArrayLike | None,
    "How far the points may be off: a number or [x, y, z], for all or for each; by default 0.",
]
MarkerIds = Annotated[
    ArrayLike | None, "Each point's marker id, where the points are corners of markers that may have moved."
]


class FitOptions(SolverOptions, total=False):
    freeze: Freeze
    free: Free


class CalibrationOptions(FitOptions, total=False):
    priors: Priors
    sigma: Sigma


class MapOptions(CalibrationOptions, total=False):
    origin: Annotated[int | None, "The id of the marker whose frame is the world; by default the most seen."]
    distances: Annotated[
        FilePath | Iterable[Sequence[Any]] | None,
        'Distances in metres: a table a,b,distance with an optional sigma, or rows such as ("7_0", "9_0", 2.5).',
    ]
    layout: Annotated[
        FilePath | None, "The map as it should be, in WPILib's format. The result is in its world."
    ]
    model: Annotated[LensModel | None, "The lens model to fit; by default opencv4, or fisheye if far better."]


class ReconstructionOptions(SurveyOptions, SolverOptions): ...
