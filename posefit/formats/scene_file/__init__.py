"""scene.yaml, with the tables and photos that it names. `docs/scene.md` describes the format."""

from posefit.formats.scene_file.poses import local_names
from posefit.formats.scene_file.reader import read_scene
from posefit.formats.scene_file.source import SceneFile

__all__ = ["SceneFile", "local_names", "read_scene"]
