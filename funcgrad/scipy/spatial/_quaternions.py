"""Unit quaternions, scalar last, to and from the other forms of a rotation. All are smooth at the
identity, where most fits start."""

from __future__ import annotations

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.primitives.logic import stop_gradient

_SMALL = 1e-6
"""Below this squared angle, a series replaces a quotient that would be 0 / 0."""
_LOCKED = 1e-7
_CONJUGATE = np.array([-1.0, -1, -1, 1])


def _square(x: Array) -> Array:
    return np.sum(x * x, -1, keepdims=True)


def normalised(q: Array) -> Array:
    return q / np.sqrt(_square(q))


def conjugate(q: Array) -> Array:
    return q * _CONJUGATE


def product(p: Array, q: Array) -> Array:
    p, q = np.broadcast_arrays(p, q)
    (u, a), (v, b) = (p[..., :3], p[..., 3:]), (q[..., :3], q[..., 3:])
    scalar = a * b - np.sum(u * v, -1, keepdims=True)
    return np.concatenate([a * v + b * u + np.cross(u, v), scalar], -1)


def canonical(q: Array) -> Array:
    """Of `q` and `-q`, the one whose first entry that is not 0, from the scalar on, is positive."""
    leading = q[..., 2:3]
    for n in (1, 0, 3):
        leading = np.where(q[..., n : n + 1] != 0, q[..., n : n + 1], leading)
    return np.where(leading < 0, -q, q)


def from_vector(vector: Array) -> Array:
    square = _square(vector)
    is_small = square < _SMALL
    angle = np.sqrt(np.where(is_small, 1, square))
    scale = np.where(is_small, 0.5 - square / 48 + square**2 / 3840, np.sin(angle / 2) / angle)
    scalar = np.where(is_small, 1 - square / 8 + square**2 / 384, np.cos(angle / 2))
    return np.concatenate([scale * vector, scalar], -1)


def to_vector(q: Array) -> Array:
    q = canonical(q)
    square = _square(q[..., :3])
    is_small = square < _SMALL
    sine = np.sqrt(np.where(is_small, 1, square))
    series = 1 + square / 6 + 3 * square**2 / 40
    return 2 * q[..., :3] * np.where(is_small, series, np.arctan2(sine, q[..., 3:]) / sine)


def _matrix_terms() -> np.ndarray:
    """Entry (i, j) of the rotation matrix is the sum over a and b of this times q[a] q[b]."""
    terms, eye = np.zeros((3, 3, 4, 4)), np.eye(3)
    terms[:, :, :3, :3] = 2 * np.einsum("ia,jb->ijab", eye, eye)
    terms[:, :, :3, 3] = 2 * np.cross(eye[None, :], eye[:, None])
    terms += np.einsum("ij,ab->ijab", eye, np.diag(_CONJUGATE))
    return (terms + terms.swapaxes(2, 3)) / 2


_TERMS = _matrix_terms().reshape(9, 16)


def to_matrix(q: Array) -> Array:
    x, y, z, w = (q[..., n] for n in range(4))
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.stack([np.stack(row, -1) for row in rows], -2)


def dominant(matrix: Array) -> Array:
    """The eigenvector of a symmetric matrix's largest eigenvalue, whose others may be equal.

    Newton's steps from its value carry the derivatives. Each doubles the orders that are right.
    """
    values, vectors = np.linalg.eigh(stop_gradient(matrix))
    q, spread = vectors[..., -1:], (values[..., -1] - values[..., 0])[..., None, None]
    for _ in range(3):
        shifted = (q.mT @ matrix @ q) * np.eye(4) - matrix
        q = q - np.linalg.solve(shifted + spread * (q @ q.mT), shifted @ q)
        q = q / np.sqrt(q.mT @ q)
    return q[..., 0]


def nearest(matrix: Array) -> Array:
    """Of the rotation whose matrix has the largest inner product with `matrix`."""
    stack = matrix.shape[:-2]
    q = dominant((matrix.reshape(*stack, 9) @ _TERMS).reshape(*stack, 4, 4))
    largest = np.take_along_axis(q, np.argmax(np.abs(q), -1, keepdims=True), -1)
    return np.where(largest < 0, -q, q)


def from_angles(axes: str, angles: Array) -> Array:
    """Lower case means fixed axes, and upper case axes that turn with the body."""
    total = None
    for n, axis in enumerate(axes.lower()):
        half = angles[..., n : n + 1] / 2
        turn = np.sin(half) * np.eye(4)["xyz".index(axis)] + np.cos(half) * np.eye(4)[3]
        pair = (turn, total) if axes.islower() else (total, turn)
        total = turn if total is None else product(*pair)
    return total


def to_angles(axes: str, q: Array) -> tuple[Array, Array]:
    """The angles, and where they are locked. There the last is 0."""
    i, j, k = ("xyz".index(axis) for axis in (axes if axes.islower() else axes.lower()[::-1]))
    matrix, other = to_matrix(q), 3 - i - j

    def entry(row: int, column: int) -> Array:
        return matrix[..., row, column]

    def parity(first: int, second: int) -> int:
        return 1 if (second - first) % 3 == 1 else -1

    sign = parity(i, j)
    if i == k:
        first = entry(i, j), sign * entry(i, other)
        last = entry(j, i), -sign * entry(other, i)
        middle = np.arctan2(away := np.hypot(*first), entry(i, i))
    else:
        first, last = (sign * entry(k, j), entry(k, k)), (sign * entry(j, i), entry(i, i))
        middle = np.arctan2(-sign * entry(k, i), away := np.hypot(*first))
    is_locked = away <= _LOCKED
    if axes.islower():
        alone = -sign * entry(j, other), entry(j, j)
    else:
        first, last, alone = last, first, (parity(k, j) * entry(3 - j - k, j), entry(j, j))
    ends = [
        np.arctan2(*[np.where(is_locked, x, y) for x, y in zip(locked, free, strict=True)])
        for locked, free in [(alone, first), ((0.0, 1.0), last)]
    ]
    return np.stack([ends[0], middle, ends[1]], -1), is_locked
