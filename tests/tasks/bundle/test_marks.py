"""What a photo's marks say about the photo itself."""

import numpy as np

import posefit

CONTROL = np.array([[-20, -15, 0], [20, -15, 1], [20, 15, 0], [-20, 15, 2], [0, 3, 1]])


def surveyed(folder, matches_along=0.0, marks=(0, 1), mark_errors=0.0):
    """Six photos from 70 m. In the first, the matches are to points further along, and `marks` are clicked."""
    random = np.random.default_rng(0)
    points = random.uniform([-25, -18, -5], [25, 18, 5], (80, 3))
    observations, poses, control = ["frame,point,u,v"], ["frame,qw,qx,qy,qz,tx,ty,tz"], ["EPSG:32632"]
    for k, (x, y) in enumerate((x, y) for x in (-15, 0, 15) for y in (-8, 8)):

        def seen(world, x=x, y=y):
            in_cam = (world - [x, y, 70]) * [1, -1, -1]
            return (
                3000 * in_cam[:, :2] / in_cam[:, 2:] + [2000, 1500] + random.normal(0, 0.5, (len(world), 2))
            )

        matches = seen(points + np.array([0, matches_along * (k == 0), 0]))
        observations += [f"{k}.jpg,{j},{u},{v}" for j, (u, v) in enumerate(matches)]
        poses.append(f"{k}.jpg,0,1,0,0,{-x},{y},70")
        named = range(len(CONTROL)) if k else sorted(marks)
        clicks = seen(CONTROL) if k else seen(CONTROL[list(marks)]) + mark_errors
        for j, (u, v) in zip(named, clicks, strict=True):
            east, north, up = CONTROL[j] + [500_000, 5_200_000, 0]
            control.append(f"{east} {north} {up} {u} {v} {k}.jpg g{j}")
    for name, lines in {"observations.csv": observations, "poses.csv": poses, "gcp.txt": control}.items():
        (folder / name).write_text("\n".join(lines))
    (folder / "scene.yaml").write_text(
        "camera: {size: [4000, 3000], f: 3000, cx: 2000, cy: 1500}\nobservations: observations.csv\n"
        f"poses: poses.csv\npoints: {points.tolist()}\nfree: [points]"
    )
    return posefit.solve(posefit.load(folder / "scene.yaml", control=folder / "gcp.txt"))


def test_a_photo_matched_wholly_to_repeated_structure_is_named(tmp_path):
    result = surveyed(tmp_path, matches_along=8.0)
    assert result.verdict == "ambiguous"
    assert [pose.frame for pose in result.poses if pose.verdict != "good"] == ["0.jpg"]
    assert "0.jpg" in result.warnings[0].message


def test_exchanged_marks_do_not_condemn_their_photo(tmp_path):
    result = surveyed(tmp_path, marks=(1, 0))
    assert (result.verdict, [each.code for each in result.warnings]) == ("good", ["marks_set_aside"])


def test_careless_marks_do_not_condemn_their_photo(tmp_path):
    result = surveyed(tmp_path, mark_errors=20.0)
    assert (result.verdict, [each.code for each in result.warnings]) == ("good", ["marks_set_aside"])
