"""`Rotation` and `Slerp`, where they hold or are given traced values."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import transform

from funcgrad.arrays.registry import unsupported_option
from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy._stand_ins import TracedObject, replace_class
from funcgrad.scipy.spatial import _quaternions as quaternions

_MODULE = "funcgrad.scipy.spatial.transform"
_DEGREE = np.pi / 180


def _real(given: Any, *shape: int) -> Array:
    """`shape` is that of its last axes."""
    value = cast(asarray(unwrap(given)), np.float64)
    if value.shape[value.ndim - len(shape) :] != shape:
        problem = f"gives a rotation an array of shape {value.shape}"
        raise StructureError(explain(problem, f"Its shape must end in {shape}."))
    return value


def _no_rotation() -> Exception:
    problem = "makes a rotation from a quaternion of zero norm, or a matrix that is a reflection"
    return ValueError(explain(problem, "The norm and the determinant must be positive."))


def _bad_weight(weight: float) -> Exception:
    problem = f"gives rotations or vectors a weight of {weight}"
    return ValueError(explain(problem, "With traced values, each must be finite and at least 0."))


def _weights(given: Any, shape: tuple[int, ...]) -> Array:
    weights = np.ones(shape) if given is None else np.broadcast_to(_real(given), shape)
    check((weights < 0) | np.isinf(weights), weights, error=_bad_weight)
    return weights


def _quaternions_of(rotation: Any) -> Array:
    return rotation._q if type(rotation) is Rotation else _real(rotation.as_quat())


def _made(q: Array) -> Rotation:
    return Rotation(q, normalize=False)


class Rotation(TracedObject):
    def __init__(
        self, quat: Any, normalize: bool = True, copy: bool = True, scalar_first: bool = False
    ) -> None:
        q = np.roll(_real(quat, 4), -1, -1) if scalar_first else _real(quat, 4)
        if normalize:
            check(np.all(q == 0, -1), error=_no_rotation)
        self._q = quaternions.normalised(q) if normalize else q

    @staticmethod
    def from_quat(quat: Any, *, scalar_first: bool = False) -> Rotation:
        return Rotation(quat, scalar_first=scalar_first)

    @staticmethod
    def from_matrix(matrix: Any, *, assume_valid: bool = False) -> Rotation:
        matrix = _real(matrix, 3, 3)
        if not assume_valid:
            check(np.linalg.det(matrix) <= 0, error=_no_rotation)
        return _made(quaternions.nearest(matrix))

    @staticmethod
    def from_rotvec(rotvec: Any, degrees: bool = False) -> Rotation:
        return _made(quaternions.from_vector(_real(rotvec, 3) * (_DEGREE if degrees else 1)))

    @staticmethod
    def from_euler(seq: str, angles: Any, degrees: bool = False) -> Rotation:
        angles = _real(angles) * (_DEGREE if degrees else 1)
        # SciPy judges the axes, and says which shapes stand for one rotation.
        shape = transform.Rotation.from_euler(seq, np.zeros(angles.shape)).as_quat().shape[:-1]
        return _made(quaternions.from_angles(seq, angles.reshape(*shape, len(seq))))

    @staticmethod
    def from_mrp(mrp: Any) -> Rotation:
        mrp = _real(mrp, 3)
        square = np.sum(mrp * mrp, -1, keepdims=True)
        return _made(np.concatenate([2 * mrp, 1 - square], -1) / (1 + square))

    @staticmethod
    def concatenate(rotations: Any) -> Rotation:
        if type(rotations) is Rotation:
            return _made(rotations._q)
        return _made(np.concatenate([np.atleast_2d(_quaternions_of(x)) for x in rotations]))

    @staticmethod
    def align_vectors(
        a: Any, b: Any, weights: Any = None, return_sensitivity: bool = False
    ) -> tuple[Rotation, Any]:
        a, b = np.atleast_2d(_real(a, 3)), np.atleast_2d(_real(b, 3))
        if return_sensitivity:
            raise unsupported_option(transform.Rotation.align_vectors, "return_sensitivity=True")
        if a.shape != b.shape or a.ndim > 2:
            problem = f"aligns vectors of shapes {a.shape} and {b.shape}"
            raise StructureError(explain(problem, "Give two arrays of shape (N, 3)."))
        weights = _weights(weights, (len(a),))[:, None]
        if len(a) == 1:  # The shortest turn.
            u, v = quaternions.normalised(a[0]), quaternions.normalised(b[0])
            best = Rotation(np.append(np.cross(v, u), 1 + u @ v))
        else:
            best = _made(quaternions.nearest((weights * a).T @ b))
        misses = a - b @ quaternions.to_matrix(best._q).T
        return best, wrap(np.linalg.norm(np.sqrt(weights) * misses))

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Any:
        q = quaternions.canonical(self._q) if canonical else self._q
        return wrap(np.roll(q, 1, -1) if scalar_first else q)

    def as_matrix(self) -> Any:
        return wrap(quaternions.to_matrix(self._q))

    def as_rotvec(self, degrees: bool = False) -> Any:
        return wrap(quaternions.to_vector(self._q) / (_DEGREE if degrees else 1))

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Any:
        transform.Rotation.from_rotvec([0.1, 0.2, 0.3]).as_euler(seq)  # It judges the axes.
        angles, is_locked = quaternions.to_angles(seq, self._q)
        if not suppress_warnings and not isinstance(is_locked, Tracer) and np.any(is_locked):
            fix = "The last angle is set to 0, and the angles have no derivative. Use as_rotvec."
            warnings.warn(explain("has met gimbal lock", fix), stacklevel=2)
        return wrap(angles / (_DEGREE if degrees else 1))

    def as_mrp(self) -> Any:
        q = np.where(self._q[..., 3:] < 0, -self._q, self._q)
        return wrap(q[..., :3] / (1 + q[..., 3:]))

    def magnitude(self) -> Any:
        """Like any norm, it has a square that is smooth at 0."""
        return np.linalg.norm(self.as_rotvec(), axis=-1)

    def apply(self, vectors: Any, inverse: bool = False) -> Any:
        matrix = quaternions.to_matrix(self._q)
        matrix, vectors = matrix.mT if inverse else matrix, _real(vectors, 3)
        if self.single:
            return wrap(vectors @ matrix.T)
        return wrap(np.sum(matrix * vectors[..., None, :], -1))

    def inv(self) -> Rotation:
        return _made(quaternions.conjugate(self._q))

    def mean(self, weights: Any = None, axis: Any = None) -> Rotation:
        q = self._q
        squares = _weights(weights, self.shape)[..., None, None] * q[..., None] * q[..., None, :]
        axes = np.lib.array_utils.normalize_axis_tuple(
            range(q.ndim - 1) if axis is None else axis, q.ndim - 1
        )
        return _made(quaternions.dominant(np.sum(squares, axes)))

    def approx_equal(self, other: Any, atol: Any = None, degrees: bool = False) -> Any:
        limit = 1e-8 if atol is None else atol * (_DEGREE if degrees else 1)
        return (other * self.inv()).magnitude() < limit

    def __mul__(self, other: Any) -> Any:
        if type(other) is not Rotation and not isinstance(other, transform.Rotation):
            return NotImplemented
        return _made(quaternions.normalised(quaternions.product(self._q, _quaternions_of(other))))

    def __rmul__(self, other: Any) -> Any:
        return _converted(other) * self if isinstance(other, transform.Rotation) else NotImplemented

    def __pow__(self, n: Any) -> Rotation:
        if isinstance(n, int | float) and not isinstance(unwrap(n), Tracer) and n in (1, -1):
            return _made(self._q) if n == 1 else self.inv()
        return _made(quaternions.from_vector(_real(n) * quaternions.to_vector(self._q)))

    single = property(lambda self: self._q.ndim == 1)
    shape = property(lambda self: self._q.shape[:-1])

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.single:
            problem = "takes the length, or an item, of a single rotation"
            raise TypeError(explain(problem, "Make it from an array with a row for each rotation."))
        return len(self._q)

    def __getitem__(self, key: Any) -> Rotation:
        len(self)
        return _made(asarray(unwrap(self.as_quat()[key, ...])))

    def __iter__(self) -> Iterator[Rotation]:
        return map(self.__getitem__, range(len(self)))


def _converted(rotation: Any) -> Rotation:
    return _made(_quaternions_of(rotation))


def _bad_time(time: float) -> Exception:
    problem = f"gives Slerp the time {time}, which is out of order or out of range"
    return ValueError(explain(problem, "Its own times must increase, and enclose any other."))


class Slerp(TracedObject):
    def __init__(self, times: Any, rotations: Any) -> None:
        q = _quaternions_of(rotations)
        self._times, self._starts = _real(times, len(rotations)), q[:-1]
        check(np.diff(self._times) <= 0, self._times[1:], error=_bad_time)
        self._turns = quaternions.to_vector(
            quaternions.product(quaternions.conjugate(q[:-1]), q[1:])
        )

    def __call__(self, times: Any) -> Rotation:
        times, known = _real(times), self._times
        check((times < known[0]) | (times > known[-1]), times, error=_bad_time)
        place = cast(np.searchsorted(known[1:-1], times), np.int64)
        fraction = (times - gather(known, place)) / gather(np.diff(known), place)
        turn = quaternions.from_vector(gather(self._turns, place) * fraction[..., None])
        return _made(quaternions.product(gather(self._starts, place), turn))


def _converted_path(path: Any) -> Slerp:
    ours = Slerp.__new__(Slerp)
    ours._times, ours._turns = _real(path.times), _real(path.rotvecs)
    ours._starts = _quaternions_of(path.rotations)
    return ours


for _name in ("identity", "random", "create_group", "from_davenport"):

    def _plain_only(*_: Any, name: str = _name, **__: Any) -> Any:
        fix = "Compose the rotation from Rotation.from_rotvec."
        raise unsupported_option(getattr(transform.Rotation, name), "traced arguments", fix)

    setattr(Rotation, _name, staticmethod(_plain_only))

replace_class(
    transform.Rotation,
    _MODULE,
    Rotation,
    _converted,
    "from_quat from_matrix from_rotvec from_euler from_mrp from_davenport concatenate identity "
    "align_vectors random create_group apply inv mean reduce approx_equal __mul__ __pow__ "
    "__getitem__",
    lambda ours, rotation: ours(rotation.as_quat(), normalize=False),
)
replace_class(transform.Slerp, _MODULE, Slerp, _converted_path, "__call__")
