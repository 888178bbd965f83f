"""A frame's parameters as text: value, standard deviation, and whether frozen or dropped."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from posefit.geometry.pose import PLACE, SEVEN
from posefit.scene.constraints import ANGLES
from posefit.scene.result import pose_of, position_of
from posefit.viewer.answer.parts import Quantity
from posefit.viewer.answer.quantities import term_form
from posefit.viewer.frame_view import FrameView
from posefit.viewer.theme import typeset


class Parameter(NamedTuple):
    name: str
    value: str
    std: str  # empty where there is none to give
    state: str  # a key of `theme.STATES`, or empty

    @property
    def note(self) -> str:
        """What follows the value."""
        return f"{self.std} {self.state}".strip() if self.state == "undetermined" else self.state or self.std


def parameters_at(frame_view: FrameView, iteration: int) -> list[Parameter]:
    """Quaternion, translation, position, angles and fitted intrinsics.

    Only the last iteration has standard deviations. Those of a frame's pose, and its frozen and dropped
    parameters, are the reference camera's, so a rig's other cameras show none.
    """
    result_view, entry = frame_view.result_view, frame_view.iterations[iteration]
    is_last = iteration == len(frame_view.iterations) - 1
    pose = pose_of(frame_view.own_entry(entry))
    values = dict(zip(SEVEN + PLACE, pose.seven + pose.place, strict=True))
    if result_view.is_bundle:  # a survey's position is in its own coordinate system
        values |= zip("xyz", position_of(frame_view.own_entry(frame_view.answer)), strict=True)
    values |= frame_view.camera_state(entry).get("lens", {})
    states = {"frozen": result_view.frozen, "dropped": entry.dropped}
    states |= {"undetermined": result_view.undetermined} if is_last else {}
    stds = {
        "f": frame_view.camera_entry.std.get("fx"),
        **frame_view.camera_entry.std,
        **frame_view.answer.std,
    }
    derived, prefix = () if frame_view.is_reference else SEVEN + PLACE, f"frame.{frame_view.answer.frame}."
    return [
        _parameter(name, value, None, "", False)
        if name in derived
        else _parameter(name, value, stds.get(name), _state(name, prefix, states), is_last)
        for name, value in values.items()
    ]


def intrinsic_parameters(frame_view: FrameView) -> list[Parameter]:
    result_view, entry = frame_view.result_view, frame_view.camera_entry
    states = {"frozen": result_view.frozen, "undetermined": result_view.undetermined}
    return [
        _parameter(name, value, entry.std.get(name), _state(name, f"{entry.name}.", states), True)
        for name, value in frame_view.camera.terms.items()
    ]


def _state(name: str, prefix: str, states: Mapping[str, Collection[str]]) -> str:
    return next((state for state, names in states.items() if name in names or prefix + name in names), "")


def _parameter(name: str, value: float, std: float | None, state: str, show_std: bool) -> Parameter:
    if state == "frozen" and name in SEVEN + PLACE:
        value = round(value, 11)  # a frozen 0 comes back as 1e-14
    form = "" if name in (*SEVEN, *PLACE, "f") or std == 0 else term_form(name, value)
    unit, quantity = "°" * (name in ANGLES), Quantity(name, value, std, state=state, form=form)
    std_text = "held" if state == "frozen" or std == 0 else quantity.std_text and quantity.std_text + unit
    return Parameter(name, typeset(quantity.value_text) + unit, std_text * show_std, state)
