"""`scipy.spatial`."""

from funcgrad.scipy import spatial
from funcgrad.scipy.spatial import distance
from tests.harness import Case, floats

METRICS = "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation".split()  # noqa: SIM905
PAIRS = [getattr(distance, name) for name in METRICS]


def square_and_back(x):
    matrix = distance.squareform(distance.pdist(x))
    return matrix, distance.squareform(matrix), distance.pdist(x, "minkowski", p=3)


CASES = [
    Case(distance.cdist, floats(2, 3), floats(4, 3), metric=["euclidean", "cosine"]),
    Case(lambda x: distance.cdist(x, x) ** 2, floats(3, 2), name="squared_distances", orders=1),
    Case(square_and_back, floats(4, 2), covers=[distance.pdist, distance.squareform]),
    Case(lambda u, v: [f(u, v) for f in PAIRS], floats(4), floats(4), covers=PAIRS),
]
if hasattr(spatial, "distance_matrix"):
    CASES.append(Case(spatial.distance_matrix, floats(2, 3), floats(4, 3), p=[1]))
