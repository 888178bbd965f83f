"""The summary that a notebook shows for a result."""

from posefit.scene.result import Result
from posefit.viewer import look
from posefit.viewer.page import render
from posefit.viewer.parameters import parameters_at
from posefit.viewer.shot import Shot, Story


def summary_html(result: Result) -> str:
    story = Story(result)
    shot = Shot(story, story.frame_index(None))
    parameters = parameters_at(shot, len(shot.iterations) - 1)
    return render("notebook", story=story, shot=shot, parameters=parameters, states=look.STATES)
