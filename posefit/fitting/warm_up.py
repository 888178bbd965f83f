"""Compiling the pose kernels on two cores, the first time that they are needed."""

from functools import cache

import numpy as np

from posefit.engine import compiled
from posefit.engine.options import Options
from posefit.fitting.job import NO_WHITENING, NONE_ASIDE, Job, attempts_from, find_starts, search_frames
from posefit.fitting.knowledge import Knowledge
from posefit.fitting.outliers import find_consensus
from posefit.fitting.pose.search import search_minima
from posefit.geometry.camera import Camera


@cache
def warm_up() -> None:
    compiled.compile_side_by_side(_compile_search, compile_starts, search_minima)


def _empty_job() -> Job:
    return Job(Camera(f=1, cx=0, cy=0), Knowledge(), Options(), np.zeros((1, 3)), np.zeros((1, 2)), {})


def _compile_search() -> None:
    job = _empty_job()
    search_frames(job, job.setups, job.pixels[None], NONE_ASIDE, NO_WHITENING, attempts_from(room=1))


def compile_starts() -> None:
    job = _empty_job()
    find_starts(job, job.pixels[None])
    find_consensus(job)
    job.camera.project(job.points)
