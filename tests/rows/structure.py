"""Shapes, indexing, reductions and products: the primitives that are not elementwise."""

import numpy as np

import funcgrad.numpy as fnp
from tests.harness import Case, booleans, floats, integers


def assigned(x, new, key):
    x = fnp.array(x)
    x[key] = new
    return x


KEYS = [
    1, -1, np.s_[::-1], np.s_[1:, None, ::2], np.s_[..., 0], np.s_[2:2], np.s_[[0, 2, 0]],
    np.s_[:, [1, 1], [0, -1]], np.s_[[0, 1], :, [2, 3]], np.s_[0, :, [2, 3]],
    np.s_[[[0], [1]], [0, 1], 1:3], np.s_[[0], ..., [1], [2]], np.s_[np.array([True, False, True])],
    np.s_[:, None, [0, 1]], np.s_[True], np.s_[:, np.array([True, False]), 1], np.s_[[]],
]  # fmt: skip
AXES = {"axis": [None, 0, (0, 2), -1], "keepdims": [False, True]}

CASES = [
    Case(lambda x, key: x[key], floats(3, 2, 4), name="getitem", key=KEYS),
    Case(assigned, floats(3, 2, 4), floats(), key=KEYS),
    Case(
        lambda x, i: (x[i], x[:, i[0]], x[i, i]), floats(5, 5), integers(4, high=5), name="gather"
    ),
    Case(assigned, floats(5, 2), floats(6, 2), integers(6, high=5), name="scatter"),
    Case(assigned, floats(5, 2), floats(), booleans(5, 2), name="masked"),
    Case(lambda x: x[x > 0], floats(6), name="mask", static=False),
    Case(np.reshape, floats(2, 3, 4), (4, -1), order=["C", "F"]),
    Case(np.transpose, floats(2, 3, 4), axes=[None, (1, -1, 0)]),
    Case(np.broadcast_to, floats(3, 1), (2, 3, 4)),
    Case(lambda *xs: np.concatenate(xs, 1), floats(2, 3), floats(2, 1), covers=[np.concatenate]),
    Case(lambda *xs: np.stack(xs, -1), floats(2, 3), floats(2, 3), covers=[np.stack]),
    *[Case(f, floats(3, 2, 5), **AXES) for f in (np.sum, np.prod, np.max, np.min, np.mean)],
    *[Case(f, booleans(3, 2, 5), **AXES) for f in (np.any, np.all, np.sum)],
    *[
        Case(f, floats(3, 7), axis=[None, 0, -1])
        for f in (np.argmax, np.argmin, np.cumsum, np.cumprod)
    ],
    *[
        Case(f, floats(*a), floats(*b))
        for f in (np.matmul, np.dot)
        for a, b in [
            ((4,), (4,)),
            ((3, 4), (4,)),
            ((4,), (2, 4, 3)),
            ((2, 1, 3, 4), (5, 4, 2)),
            ((19, 23), (23, 21)),
        ]
    ],
    Case(np.where, booleans(3, 1), floats(4), floats(3, 4)),
    Case(np.clip, floats(9), -1.0, floats(9, low=0)),
    Case(lambda x, i: x[i : i + 3], floats(8), integers(low=0, high=6), name="moving_window"),
]
