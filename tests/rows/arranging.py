"""Reshaping, joining, repeating, padding and selecting."""

import numpy as np

from tests.harness import Case, booleans, floats, integers
from tests.shorthand import each, listed

A, M, V = floats(2, 3, 4), floats(3, 4), floats(5)
WIDTHS = [1, (0, 2), ((2, 1), (9, 11))]


CASES = [
    each(np.ravel, np.squeeze, np.matrix_transpose, np.flipud, np.fliplr, np.copy, args=[A]),
    each(np.atleast_1d, np.atleast_2d, np.atleast_3d, args=[floats(), V, M]),
    each(np.swapaxes, np.moveaxis, np.rollaxis, args=[A, 0, -1]),
    Case(np.moveaxis, A, (0, 1), (-1, 0)),
    Case(np.expand_dims, M, axis=[0, (1, -1)]),
    Case(np.broadcast_arrays, floats(3, 1), V),
    Case(np.flip, A, axis=[None, 1, (0, -1)]),
    Case(np.rot90, A, k=[0, 1, 2, -1], axes=[(0, 1), (2, 0)]),
    *[listed(f, M, M) for f in (np.hstack, np.vstack, np.dstack, np.column_stack)],
    *[listed(f, V, integers(5)) for f in (np.hstack, np.vstack, np.dstack, np.column_stack)],
    Case(np.append, M, floats(1, 4), axis=[None, 0]),
    Case(lambda a, b: np.block([[a, a], [b, b, 1.0, 2]]), M, floats(3), covers=[np.block]),
    Case(np.array_split, V, indices_or_sections=[3, [1, -1, 9]]),
    each(np.split, np.hsplit, np.vsplit, np.dsplit, args=[floats(2, 4, 2), 2]),
    Case(np.unstack, M, axis=[0, -1]),
    Case(np.delete, M, obj=[1, [0, -1], slice(0, None, 2)], axis=[None, 0, 1]),
    Case(
        lambda a, v, obj: np.insert(a, obj, v, 1),
        M,
        floats(3),
        obj=[1, [2], [0, 4, 0]],
        covers=[np.insert],
    ),
    Case(np.insert, V, [3, 1], floats(2)),
    Case(np.tile, M, reps=[2, (2, 1), (2, 1, 3), 0]),
    Case(np.repeat, M, repeats=[2, 0], axis=[None, 0, -1]),
    Case(np.repeat, M, [2, 0, 1], 0),
    Case(np.resize, V, new_shape=[3, (4, 3)]),
    Case(np.roll, M, shift=[1, -5, (1, 2)], axis=[None, 0, (0, 1)]),
    Case(np.roll, V, integers()),
    Case(np.pad, M, pad_width=WIDTHS),
    Case(lambda a, c: np.pad(a, 1, constant_values=c), M, floats(), covers=[np.pad]),
    Case(lambda a, c: np.pad(a, (1, 2), constant_values=c), M, floats(2, 2), covers=[np.pad]),
    Case(np.pad, M, pad_width=WIDTHS, mode=["edge", "wrap", "reflect", "symmetric"]),
    Case(np.pad, M, pad_width=WIDTHS, mode=["reflect", "symmetric"], reflect_type=["odd"]),
    Case(np.pad, M, (2, 1), mode=["maximum", "minimum", "mean"], stat_length=[None, (2, 3)]),
    Case(np.take, A, integers(2, 2, low=-2, high=2), axis=[None, 0, -1]),
    Case(np.take, V, integers(4, low=-9, high=9), mode=["wrap", "clip"]),
    Case(np.take_along_axis, M, integers(3, 2, low=-4, high=4), 1),
    Case(
        lambda i, a, b, mode: np.choose(i, [a, b, 2], mode=mode),
        integers(5, low=0, high=3),
        V,
        floats(),
        mode=["raise", "wrap", "clip"],
        covers=[np.choose],
    ),
    Case(lambda x: np.select([x < -1, x < 1], [-x, x**2], 7), floats(9), covers=[np.select]),
    Case(np.compress, [True, False, True], M, axis=[None, 0, 1]),
    Case(lambda x: np.extract(x > 0, x), M, static=False, covers=[np.extract]),
    Case(
        lambda x: [
            x[np.nonzero(x > 0)],
            x.ravel()[np.flatnonzero(x * (x > 0))],
            x.sum() * np.argwhere(x > 0),
        ],
        M,
        static=False,
        covers=[np.nonzero, np.flatnonzero, np.argwhere],
    ),
    Case(
        lambda x, trim: np.trim_zeros(x * [0, 1, 0, 1, 0], trim),
        V,
        trim=["fb", "f", "b"],
        static=False,
        covers=[np.trim_zeros],
    ),
    Case(np.unravel_index, integers(5, low=0, high=24), (2, 3, 4), order=["C", "F"]),
    Case(
        np.ravel_multi_index,
        integers(2, 5),
        (3, 4),
        mode=["wrap", ("clip", "wrap")],
        order=["C", "F"],
    ),
    Case(np.ix_, integers(2), integers(3)),
    Case(np.diagonal, A, offset=[0, 1, -1, 9], axis1=[0, 2]),
    Case(np.trace, A, offset=[0, -1], axis2=[1, 2]),
    *[Case(f, x, k=[0, 1, -2]) for f in (np.diag, np.diagflat, np.tril, np.triu) for x in (M, V)],
    Case(np.tril, booleans(2, 3, 3)),
    Case(np.vander, V, N=[None, 0, 3], increasing=[False, True]),
    Case(np.lib.stride_tricks.sliding_window_view, M, window_shape=[(2, 3), (3, 1)]),
    Case(
        np.lib.stride_tricks.sliding_window_view, floats(40, 2), window_shape=[18, 23, 39], axis=[0]
    ),
]

for case in CASES:
    # These only move elements, with primitives that `structure` checks to second order.
    case.orders = 2 if case.name == "vander" else 1
