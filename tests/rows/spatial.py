"""`scipy.spatial`."""

import numpy as np

from funcgrad.scipy import spatial
from funcgrad.scipy.spatial import distance
from funcgrad.scipy.spatial.transform import Rotation, Slerp
from tests.harness import Case, floats, positive

METRICS = "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation".split()  # noqa: SIM905
PAIRS = [getattr(distance, name) for name in METRICS]


def square_and_back(x):
    matrix = distance.squareform(distance.pdist(x))
    return matrix, distance.squareform(matrix), distance.pdist(x, "minkowski", p=3)


SITES = np.random.default_rng(1).uniform(0, 2, (9, 2))


def neighbours(data, x, box):
    wrapped = spatial.cKDTree(data, boxsize=2 + box)
    distances, indices = spatial.KDTree(data).query(x, 3, distance_upper_bound=0.7)
    return [
        spatial.KDTree(SITES).query(x[0]),
        wrapped.query(x, [2, 4], p=1),
        (np.where(np.isinf(distances), 9, distances), indices, wrapped.maxes),
    ]


def close_pairs(data, x):
    tree = spatial.cKDTree(data, copy_data=True)
    first, second = tree.query_pairs(1.0, output_type="ndarray").T
    near = tree.query_ball_point(x, r=x[0] + 1)
    counted = spatial.KDTree(SITES).count_neighbors(tree, 1.0)
    return data[first] - data[second], counted * data[near]


TURNS = Rotation.from_rotvec([[0.3, 0.1, -0.2], [0, 2, 1], [-1, 0, 0.5]])
AXES = "xyz", "ZYX", "zxz", "YXY", "xzy", "yzy"


def every_form(vectors):
    turn = Rotation.from_rotvec(vectors)
    return [
        turn.as_quat(canonical=True, scalar_first=True),
        turn.as_matrix(),
        turn.as_rotvec(degrees=True),
        turn.as_mrp(),
        turn.magnitude(),
        [turn.as_euler(axes) for axes in AXES],
    ]


def from_every_form(quaternion, angles, change):
    turns = [
        Rotation.from_quat(quaternion, scalar_first=True),
        Rotation.from_euler("xyx", angles),
        Rotation.from_euler("ZY", 50 * angles[:2], degrees=True),
        Rotation.from_euler("z", angles[0]),
        Rotation.from_mrp(angles),
        Rotation.from_matrix(TURNS[1].as_matrix() + change),
    ]
    return Rotation.concatenate(turns).as_quat()[:, 1:]


def combined(vector, points):
    turn = Rotation.from_rotvec(vector)
    return [
        TURNS.apply(points)[:, 0],
        (TURNS * turn).apply(points[0], inverse=True),
        (turn.inv() * TURNS)[1:].as_quat()[:, 1:],
        (turn**0.75).apply(points),
        Slerp([0, 1, 3], TURNS)(1 + vector / 2).as_matrix(),
    ]


def best_rotations(points, weights):
    best, distance = Rotation.align_vectors(points, TURNS.apply(points) + 0.1, weights)
    return best.as_quat(), distance, Rotation.from_rotvec(points).mean(weights).as_matrix()


CASES = [
    Case(every_form, floats(2, 3, low=-3, high=3), orders=1),
    Case(from_every_form, floats(4), floats(3), floats(3, 3, low=-0.1, high=0.1), orders=1),
    Case(combined, floats(3), floats(3, 3), orders=1),
    Case(best_rotations, floats(3, 3), positive(3), static=False),
    Case(neighbours, floats(6, 2, low=0), floats(4, 2, low=0), floats(2, low=0, high=0.2)),
    Case(close_pairs, floats(6, 2, low=0), floats(2, low=0), static=False),
    Case(distance.cdist, floats(2, 3), floats(4, 3), metric=["euclidean", "cosine"]),
    Case(lambda x: distance.cdist(x, x) ** 2, floats(3, 2), name="squared_distances", orders=1),
    Case(square_and_back, floats(4, 2), covers=[distance.pdist, distance.squareform]),
    Case(lambda u, v: [f(u, v) for f in PAIRS], floats(4), floats(4), covers=PAIRS),
]
if hasattr(spatial, "distance_matrix"):
    CASES.append(Case(spatial.distance_matrix, floats(2, 3), floats(4, 3), p=[1]))
