"""`Pose`: a rigid transform, usually from the world to a camera."""

import math
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, finite_number
from posefit.geometry import rotation
from posefit.geometry.vectors import Matrix, scaled, times, transposed, vector_at
from posefit.runtime.arrays import Floats, as_floats, as_rows

SEVEN = ("qw", "qx", "qy", "qz", "tx", "ty", "tz")
PLACE = ("x", "y", "z", "heading", "pitch", "roll")
POSE_NAMES = SEVEN + PLACE
_MOST_ROUNDING = 1.5e-3  # by which a rotation that was printed to three decimals can scale a length


def _one_of_seven(index: int) -> float:
    return cast(float, property(lambda pose: pose.seven[index]))


def _one_of_place(index: int) -> float:
    return cast(float, property(lambda pose: pose.place[index]))


@documented
class Pose:
    """A rigid transform, usually `cam_from_world`: x_cam = R(q) x_world + t. `a_from_b @ b_from_c` composes two.

    The camera's x is right, y down and z forward. Its own position and angles are `x y z heading pitch roll`.
    Values read back exactly as given, in either form.

    Args:
        qw, qx, qy, qz: The rotation's quaternion. One of another length than 1 stands for the unit one along it.
        tx, ty, tz: The translation t, which is not the camera's position.
    """

    __slots__ = ("_arrays", "_place", "_seven", "_unit")
    _seven: tuple[float, ...]
    # Other forms, each made on first use.
    _place: tuple[float, ...] | None
    _unit: tuple[float, ...] | None  # the seven, with a unit quaternion
    _arrays: tuple[Floats, Floats] | None  # Rᵀ and t

    qw, qx, qy, qz, tx, ty, tz = (_one_of_seven(index) for index in range(7))
    x, y, z, heading, pitch, roll = (_one_of_place(index) for index in range(6))

    def __init__(
        self,
        qw: float = 1.0,
        qx: float = 0.0,
        qy: float = 0.0,
        qz: float = 0.0,
        tx: float = 0.0,
        ty: float = 0.0,
        tz: float = 0.0,
    ) -> None:
        self._seven = tuple(map(finite_number, SEVEN, (qw, qx, qy, qz, tx, ty, tz)))
        self._place = self._unit = self._arrays = None
        if not 1e-100 < math.hypot(*self._seven[:4]) < 1e100:
            raise InputError("qw", "the quaternion's length is far from 1. For no rotation, give qw = 1.")

    @classmethod
    def unchecked(cls, seven: tuple[float, ...], place: tuple[float, ...] | None = None) -> Self:
        """For values that a kernel made."""
        pose = cls.__new__(cls)
        pose._seven = seven
        pose._place = place
        pose._unit = pose._arrays = None
        return pose

    @classmethod
    def from_opencv(cls, rvec: ArrayLike, tvec: ArrayLike) -> Self:
        """From the rotation vector `rvec` and the translation `tvec`, as `cv2.solvePnP` gives them."""
        return cls(*rotation.quaternion_from_rvec(_three("rvec", rvec)), *_three("tvec", tvec))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """From the `matrix` [R | t], 4×4 or 3×4. Rounding in R is removed; one that is not rigid is refused."""
        array = as_floats("matrix", matrix)
        if array.shape not in ((4, 4), (3, 4)):
            raise InputError("matrix", f"has shape {array.shape}. Give [R | t], as 4×4 or 3×4.")
        if not np.isfinite(array).all():
            raise InputError("matrix", "holds NaN or infinity. Give finite numbers.")
        if len(array) == 4 and np.abs(array[3] - [0, 0, 0, 1]).max() > 1e-6:
            is_transposed = not array[:3, 3].any() and array[3, 3] == 1
            fix = "It looks transposed: give matrix.T." if is_transposed else "Give a rigid transform."
            raise InputError("matrix", f"its last row is {array[3].tolist()}, not [0, 0, 0, 1]. {fix}")
        w, x, y, z = rotation.quaternion_from_matrix(_nearest_rotation(array[:3, :3]).tolist())
        quaternion = (w, x, y, z) if w >= 0 else (-w, -x, -y, -z)
        return cls(*quaternion, *array[:3, 3].tolist())

    @classmethod
    def from_place(
        cls,
        x: float = 0.0,
        y: float = 0.0,
        z: float = 0.0,
        heading: float = 0.0,
        pitch: float = 0.0,
        roll: float = 0.0,
    ) -> Self:
        """From the camera's position and angles.

        Args:
            x, y, z: Its position in a z-up world.
            heading: Degrees clockwise from +y.
            pitch: Degrees up from the horizon.
            roll: Degrees clockwise, as seen from behind.
        """
        place = tuple(map(finite_number, PLACE, (x, y, z, heading, pitch, roll)))
        matrix = rotation.matrix_from_angles(vector_at(place, 3))
        q = rotation.quaternion_from_matrix(matrix)
        translation = scaled(-1.0, times(matrix, vector_at(place, 0)))
        return cls.unchecked((*(math.copysign(1.0, q[0]) * part for part in q), *translation), place)

    def to_opencv(self) -> tuple[Floats, Floats]:
        """(rvec, tvec), each of shape (3,)."""
        return np.array(rotation.rvec_from_quaternion(self._unit_quaternion)), self.translation

    @property
    def seven(self) -> tuple[float, ...]:
        """qw qx qy qz tx ty tz"""
        return self._seven

    @property
    def place(self) -> tuple[float, ...]:
        """x y z heading pitch roll"""
        if self._place is None:
            position = scaled(-1.0, times(transposed(self._matrix), vector_at(self._seven, 4)))
            self._place = (*position, *rotation.angles_from_matrix(self._matrix))
        return self._place

    @property
    def matrix(self) -> Floats:
        """4×4: [[R, t], [0, 1]]."""
        x, y, z = self._matrix
        tx, ty, tz = self._seven[4:]
        return np.array([(*x, tx), (*y, ty), (*z, tz), (0.0, 0.0, 0.0, 1.0)])

    @property
    def rotation_matrix(self) -> Floats:
        return np.array(self._matrix)

    @property
    def translation(self) -> Floats:
        return np.array(self._seven[4:])

    @property
    def position(self) -> Floats:
        """The camera's centre in the world."""
        return np.array(self.place[:3])

    def apply(self, points_in_world: ArrayLike) -> Floats:
        """The `points_in_world` (n, 3) in the camera's frame."""
        if self._arrays is None:
            self._arrays = np.array(transposed(self._matrix)), self.translation
        rotation_transposed, translation = self._arrays
        points_in_cam: Floats = as_rows("points", points_in_world, 3).dot(rotation_transposed)
        points_in_cam += translation
        return points_in_cam

    def inverse(self) -> "Pose":
        """b_from_a, for this a_from_b."""
        w, x, y, z, tx, ty, tz = self._unit or self._normalised()
        # (−w, x, y, z) is the conjugate's rotation.
        tx, ty, tz = rotation.rotate_point(-w, x, y, z, tx, ty, tz)
        return _from_unit((w, -x, -y, -z, -tx, -ty, -tz))

    def __matmul__(self, other: "Pose") -> "Pose":
        """a_from_b @ b_from_c = a_from_c"""
        if not isinstance(other, Pose):
            return NotImplemented
        aw, ax, ay, az, atx, aty, atz = self._unit or self._normalised()
        bw, bx, by, bz, btx, bty, btz = other._unit or other._normalised()
        w, x, y, z = rotation.product((aw, ax, ay, az), (bw, bx, by, bz))
        tx, ty, tz = rotation.rotate_point(aw, ax, ay, az, btx, bty, btz)
        length = math.hypot(w, x, y, z)  # or rounding would grow along a chain of products
        return _from_unit((w / length, x / length, y / length, z / length, tx + atx, ty + aty, tz + atz))

    def angle_to(self, other: "Pose") -> float:
        """The angle between this rotation and the `other`'s, in degrees."""
        w, x, y, z = other._unit_quaternion
        between = rotation.product(self._unit_quaternion, (w, -x, -y, -z))
        return math.degrees(math.hypot(*rotation.rvec_from_quaternion(between)))

    def to_dict(self) -> dict[str, float]:
        """qw to tz, by name."""
        return dict(zip(SEVEN, self._seven, strict=True))

    def _normalised(self) -> tuple[float, ...]:
        self._unit = rotation.normalised(rotation.quaternion_at(self._seven)) + self._seven[4:]
        return self._unit

    @property
    def _unit_quaternion(self) -> rotation.Quaternion:
        return rotation.quaternion_at(self._unit or self._normalised())

    @property
    def _matrix(self) -> Matrix:
        return rotation.matrix_from_quaternion(self._unit_quaternion)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pose) and self._seven == other._seven

    def __hash__(self) -> int:
        return hash(self._seven)

    def __repr__(self) -> str:
        return f"Pose({', '.join(f'{name}={value:.10g}' for name, value in self.to_dict().items())})"


def _from_unit(seven: tuple[float, ...]) -> Pose:
    pose = object.__new__(Pose)
    pose._seven = pose._unit = seven
    pose._place = pose._arrays = None
    return pose


def _nearest_rotation(block: Floats) -> Floats:
    u, scales, vt = np.linalg.svd(block)
    if np.abs(scales - 1).max() > _MOST_ROUNDING:
        raise InputError(
            "matrix",
            f"is not rigid: it scales lengths by {scales[2]:.4g} to {scales[0]:.4g}. "
            "Give [R | t] with no scale and no camera matrix, to three decimals or more.",
        )
    if np.linalg.det(block) < 0:
        raise InputError("matrix", "is a reflection. Give a transform between two right-handed frames.")
    return np.asarray(u @ vt)


def _three(name: str, values: ArrayLike) -> tuple[float, float, float]:
    array = as_floats(name, values).ravel()
    if array.size != 3 or not np.isfinite(array).all():
        raise InputError(name, f"is {array.tolist()}. Give three finite numbers.")
    return vector_at(array.tolist(), 0)
