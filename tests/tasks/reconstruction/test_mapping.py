"""From generated features to a model, against known truth."""

import math

import numpy as np
import pytest

from posefit import Camera, InputError, Pose
from posefit.examples.street import CAMERA, arc, walk
from posefit.formats.photo import GpsFix, PhotoInfo
from posefit.geometry.similarity import Similarity
from posefit.geometry.transforms import compose
from posefit.scene.geodesy import Origin
from posefit.tasks.reconstruction import pipeline
from posefit.tasks.reconstruction.contradictions import contradicted_pairs
from posefit.tasks.reconstruction.mirror import may_be_mirrored
from posefit.tasks.reconstruction.tracks import build_tracks

SIZE = CAMERA.size


def position_errors(result, poses):
    """After a similarity: in metres, and in standard deviations."""
    found = np.array([entry.position for entry in result.poses])
    truth = np.array([poses[int(entry.frame)].position for entry in result.poses])
    world_from_model = Similarity.between(found, truth, np.ones(len(found)))
    errors = (world_from_model.points(found) - truth) @ world_from_model.rigid.rotation_matrix
    std = np.array([[entry.std[axis] for axis in "xyz"] for entry in result.poses])
    return errors, errors / world_from_model.scale / std


def test_tracks_join_matches_and_never_two_features_of_one_photo():
    pixels = [np.array([[0.0, 0], [1, 1], [1, 1]]), *[np.array([[0.0, 0], [1, 1]])] * 2]
    pairs = np.array([[0, 2], [0, 1], [1, 2]])
    wrong, strong = np.array([[0, 1]]), np.array([[0, 0], [1, 1]])
    tracks = build_tracks(pixels, pairs, [wrong, np.array([[0, 0], [2, 1]]), strong])
    assert [(each.point_idx.tolist(), each.feature_idx.tolist()) for each in tracks] == [([0, 1], [0, 1])] * 3


@pytest.mark.parametrize(
    ("camera", "model", "fitted"),
    [
        (Camera("radial", SIZE, f=690, k1=-0.06), "radial", {"f", "k1"}),
        (CAMERA.replace(cx=370, cy=265), "radial", {"f", "k1", "cx", "cy"}),
        (CAMERA.replace(cx=370, cy=265, k2=0.15), "radial", {"f", "k1", "k2", "cx", "cy"}),
        (
            Camera("opencv4", SIZE, f=500, cx=370, cy=265, p1=0.004),
            "opencv4",
            {"f", "k1", "p1", "p2", "cx", "cy"},
        ),
        (Camera("fisheye", SIZE, f=330), "fisheye", {"f", "k1"}),
    ],
)
def test_the_data_choose_the_intrinsics(reconstruct_cloud, camera, model, fitted):
    result = reconstruct_cloud(camera, poses := arc(8))
    assert (result.verdict, result.camera.model, len(result.poses)) == ("good", model, 8)
    assert set(result.reconstruction.fitted_intrinsics[0]) == fitted
    assert abs(result.camera.fx - camera.fx) < 4 * result.cameras[0].std.fx < 0.02 * camera.fx
    metres, sigmas = position_errors(result, poses)
    assert np.abs(metres).max() < 0.02 and np.mean(np.abs(sigmas) < 1.96) > 0.85


def test_a_given_camera_is_held_and_a_wrong_one_is_not_good(reconstruct_cloud):
    result = reconstruct_cloud(CAMERA, arc(6), camera=CAMERA)
    assert (result.verdict, result.camera.terms) == ("good", CAMERA.terms)
    assert reconstruct_cloud(CAMERA, arc(6), camera=CAMERA.replace(f=750)).verdict == "poor_fit"


def test_frozen_intrinsics_are_not_chosen(reconstruct_cloud):
    result = reconstruct_cloud(CAMERA, arc(6), freeze=("principal_point",))
    assert (result.camera.cx, result.camera.cy) == (383.5, 255.5)
    with pytest.raises(InputError, match="'tz' is not an intrinsic"):
        reconstruct_cloud(CAMERA, arc(3), freeze=("tz",))


def test_a_zoomed_photo_gets_its_own_camera(reconstruct_cloud):
    result = reconstruct_cloud([CAMERA] * 3 + [CAMERA.replace(f=760)] + [CAMERA] * 3, poses := arc(7))
    assert result.verdict == "good" and np.abs(position_errors(result, poses)[0]).max() < 0.03
    assert [camera.fx for camera in result.cameras] == pytest.approx([690, 760], rel=0.005)


def test_without_a_survey_z_is_up(reconstruct_cloud):
    result = reconstruct_cloud(CAMERA, poses := arc(8))
    assert [entry.pitch for entry in result.poses] == pytest.approx([pose.pitch for pose in poses], abs=3)


def test_a_flat_scene_takes_the_right_one_of_its_two_solutions(reconstruct_cloud, rng):
    result = reconstruct_cloud(CAMERA, poses := arc(6), rng.uniform((-9, 1, -2), (9, 1, 8), (600, 3)))
    assert result.verdict == "good" and np.abs(position_errors(result, poses)[0]).max() < 0.03


@pytest.mark.parametrize("camera", [CAMERA, Camera("radial", SIZE, f=450, k1=-0.15), CAMERA.replace(f=1200)])
def test_a_panorama_is_named(reconstruct_cloud, rng, camera):
    poses = [Pose.from_place(*rng.normal((0, -8, 2, heading, 8, 0), 0.01)) for heading in range(-20, 21, 10)]
    with pytest.raises(InputError, match="panorama"):
        reconstruct_cloud(camera, poses)


def test_a_slide_does_not_give_the_focal_length(reconstruct_cloud):
    assert reconstruct_cloud(CAMERA, [Pose.from_place(k, -9, 2) for k in range(5)]).verdict == "undetermined"


def test_separate_groups_and_lone_photos_are_named(reconstruct_cloud, rng):
    places = [Pose(tx=-100.0 * k) for k in range(3)]
    cloud = rng.uniform((-9, 0, -2), (9, 4, 8), (400, 3))
    poses = [
        pose @ place
        for place, count in zip(places, (5, 3, 1), strict=True)
        for pose in arc(count, degrees=40)
    ]
    result = reconstruct_cloud(CAMERA, poses, np.vstack([place.inverse().apply(cloud) for place in places]))
    assert [entry.frame for entry in result.poses] == list("01234")
    assert [(entry.input, entry.reason) for entry in result.skipped if entry.input.startswith("photo")] == [
        *((f"photo {k}", "it is in a separate group of 3 photos") for k in (5, 6, 7)),
        ("photo 8", "it matches no other photo"),
    ]
    assert {"separate_group", "not_registered"} <= {warning.code for warning in result.warnings}


def test_a_street_that_repeats_itself_is_right_or_not_good(reconstruct_cloud, rng):
    block, looks = rng.uniform((0, 0, -1), (14, 3, 6), (500, 3)), rng.integers(0, 80, (1500, 128), np.uint8)
    looks[500:900] = looks[1000:1400] = looks[:400]
    points, poses = np.vstack([block + np.array([x, 0, 0]) for x in (-14, 0, 14)]), walk(11, step=2.0)
    result = reconstruct_cloud(CAMERA, poses, points, looks)
    assert result.verdict == "ambiguous" or np.abs(position_errors(result, poses)[0]).max() < 0.1


def test_a_fold_between_parts_that_match_weakly_is_contradicted(reconstruct_cloud, monkeypatch):
    calls = []
    monkeypatch.setattr(pipeline, "contradicted_pairs", lambda *arguments: calls.append(arguments) or ())
    reconstruct_cloud(CAMERA, arc(6), camera=CAMERA)
    photos, graph, mapper = calls[-1]
    pairs = zip(graph.pairs, graph.two_views, strict=True)
    graph = graph.keeping(
        [each._replace(matches=each.matches[: 20 if a < 3 <= b else None]) for (a, b), each in pairs]
    )
    assert not any(contradicted_pairs(photos, graph, mapper))
    mapper.state.frames[3:] = compose(Pose.from_opencv([0.5, 0, 0], [0, 0, 0]).seven, mapper.state.frames[3:])
    assert [each.verdict for each in contradicted_pairs(photos, graph, mapper)] == ["ambiguous"]


@pytest.mark.parametrize(
    ("width", "relief", "is_doubted"), [(0.2, 0.1, True), (0.4, 0, True), (0.4, 0.4, False), (2, 0, False)]
)
def test_a_small_patch_cannot_register_a_photo(rng, width, relief, is_doubted):
    pose, points = (
        Pose.from_opencv([0.3, 0, 0], [0, 0, 4]),
        rng.uniform(-1, 1, (25, 3)) * [width, width, relief],
    )
    pixels = CAMERA.project(pose.apply(points)) + rng.normal(0, 0.5, (25, 2))
    assert may_be_mirrored(points, pixels, CAMERA, pose, 4.0) == is_doubted


@pytest.mark.parametrize(("sigma", "is_used"), [(0.2, True), (math.nan, False)])
def test_gps_places_the_model_only_where_it_fixes_the_rotation(reconstruct_cloud, rng, sigma, is_used):
    poses, origin = arc(8, degrees=110), Origin(47.0, 8.0)
    fixes = origin.to_geodetic(np.array([pose.position for pose in poses]))
    infos = [PhotoInfo(SIZE, 1, None, gps=GpsFix(*fix, sigma)) for fix in fixes.tolist()]
    result = reconstruct_cloud(CAMERA, poses, infos=infos)
    assert result.verdict == "good" and ("gps_unused" in [each.code for each in result.warnings]) != is_used
    assert ("origin" in result.document) == is_used
    if is_used:
        np.testing.assert_allclose([[pose.lat, pose.lon] for pose in result.poses], fixes[:, :2], atol=3e-7)
        assert [pose.height for pose in result.poses] == pytest.approx(fixes[:, 2], abs=0.03)


def test_a_loop_is_closed(reconstruct_cloud, rng):
    """A walk around a courtyard. Until the lens is chosen, its k2 makes the model drift."""
    turns, around = np.arange(30) * 12.0, rng.uniform(0, 2 * np.pi, 2400)
    poses = [
        Pose.from_place(
            10 * np.sin(np.radians(turn)), 10 * np.cos(np.radians(turn)), 0, turn, *rng.normal(0, 3, 2)
        )
        for turn in turns
    ]
    wall = rng.uniform(17, 21, len(around)) * np.array(
        [np.sin(around), np.cos(around), rng.uniform(-0.2, 0.2, 2400)]
    )
    result = reconstruct_cloud(CAMERA.replace(k1=-0.15, k2=0.2), poses, wall.T)
    assert (result.verdict, len(result.poses)) == ("good", 30)
    assert np.abs(position_errors(result, poses)[0]).max() < 0.05
    assert len(np.intersect1d(*(result.scene.frames[k].point_idx for k in (0, -1)))) > 50
