"""Rotations and k-d trees at the points that random rows do not reach."""

import pickle

import numpy as np
import pytest
import scipy.spatial
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import ConcretizationError, UnsupportedError
from funcgrad.scipy.spatial import KDTree, cKDTree
from funcgrad.scipy.spatial.transform import Rotation

LINE = r"(?s)test_spatial.py:\d+ .*"
POINT = np.array([1.0, 2.0, 3.0])


def test_rotations_are_smooth_at_the_identity():
    def turned(vector):
        return Rotation.from_rotvec(vector).apply(POINT)

    def series(vector):
        return POINT + np.cross(vector, POINT) + np.cross(vector, np.cross(vector, POINT)) / 2

    def there_and_back(vector):
        return Rotation.from_matrix(Rotation.from_rotvec(vector).as_matrix()).as_rotvec()

    zero = np.zeros(3)
    for transform in fg.jacrev, fg.hessian:
        assert_allclose(transform(turned)(zero), transform(series)(zero), atol=1e-14)
    assert_allclose(fg.jacfwd(there_and_back)(zero), np.eye(3), atol=1e-14)
    assert_allclose(fg.hessian(there_and_back)(zero), 0, atol=1e-14)
    bend = fg.hessian(lambda vector: Rotation.from_rotvec(vector).magnitude() ** 2)(zero)
    assert_allclose(bend, 2 * np.eye(3))


@pytest.mark.parametrize(
    ("axes", "middle"), [("xyz", 90), ("ZYX", -90), ("xzy", 90), ("zxz", 0), ("YZY", 180)]
)
def test_gimbal_lock(axes, middle):
    def angles(given):
        return Rotation.from_euler(axes, given, degrees=True).as_euler(axes)

    given = np.array([20.0, middle, 50.0])
    with pytest.warns(UserWarning, match="(?i)gimbal lock"):
        assert_allclose(fg.vjp(angles, given)[0], angles(given), atol=1e-7)


def test_a_traced_power():
    turn = Rotation.from_rotvec(POINT / 4)
    assert_allclose(fg.jacfwd(lambda n: (turn**n).as_rotvec())(0.5), POINT / 4)


def test_one_pair_of_vectors_is_aligned_by_the_shortest_turn():
    def turn(a):
        best, distance = Rotation.align_vectors(a, [0, 1, 0.5])
        return np.append(best.as_rotvec(), distance)

    assert_allclose(fg.vjp(turn, POINT)[0], turn(POINT))


def test_plain_objects_are_scipys_and_can_be_saved():
    for made, kind in [
        (Rotation.random(2, rng=0).inv()[0], scipy.spatial.transform.Rotation),
        (KDTree(np.eye(3)), scipy.spatial.KDTree),
        (cKDTree(np.eye(3)), scipy.spatial.cKDTree),
    ]:
        assert isinstance(made, kind) and type(pickle.loads(pickle.dumps(made))) is type(made)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: Rotation.from_quat(np.append(x, 0) * 0), ValueError, "zero norm"),
        (lambda x: Rotation.from_matrix(-np.diag(x)), ValueError, "reflection"),
        (lambda x: Rotation.from_quat(x), ValueError, "shape"),
        (lambda x: Rotation.from_rotvec(x).reduce(), UnsupportedError, "reduce"),
        (lambda x: KDTree(x[:, None]).query(x), ValueError, "last axis"),
        (lambda x: KDTree(x[:, None]).sparse_distance_matrix, UnsupportedError, "query_pairs"),
        (fg.jit(lambda x: KDTree(x[:, None]).query_pairs(1.0)), ConcretizationError, "query"),
    ],
)
def test_errors(function, error, words):
    with pytest.raises(error, match=LINE + words):
        fg.vjp(function, POINT)
