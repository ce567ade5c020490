"""`scipy.spatial`."""

import numpy as np

from funcgrad.scipy import spatial
from funcgrad.scipy.spatial import distance
from tests.harness import Case, floats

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


CASES = [
    Case(neighbours, floats(6, 2, low=0), floats(4, 2, low=0), floats(2, low=0, high=0.2)),
    Case(close_pairs, floats(6, 2, low=0), floats(2, low=0), static=False),
    Case(distance.cdist, floats(2, 3), floats(4, 3), metric=["euclidean", "cosine"]),
    Case(lambda x: distance.cdist(x, x) ** 2, floats(3, 2), name="squared_distances", orders=1),
    Case(square_and_back, floats(4, 2), covers=[distance.pdist, distance.squareform]),
    Case(lambda u, v: [f(u, v) for f in PAIRS], floats(4), floats(4), covers=PAIRS),
]
if hasattr(spatial, "distance_matrix"):
    CASES.append(Case(spatial.distance_matrix, floats(2, 3), floats(4, 3), p=[1]))
