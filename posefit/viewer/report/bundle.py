"""The report's panel on a bundle's iterations."""

from posefit.viewer.frame_view import FrameView, chosen_iterations
from posefit.viewer.page import Panel
from posefit.viewer.result_view import ResultView

_MOST_ITERATIONS = 12


def bundle(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    if not result_view.is_bundle:
        return None
    iterations = result_view.result.iterations
    stages = {k for k, entry in enumerate(iterations) if "stage" in entry}
    shown = sorted({*chosen_iterations(len(iterations), _MOST_ITERATIONS), *stages})
    values = {"iterations": [(k, iterations[k]) for k in shown], "has_stages": any(stages)}
    return Panel("bundle", "Iterations", values)
