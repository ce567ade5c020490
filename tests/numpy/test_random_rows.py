"""Rows whose shapes, broadcasts, axes and dtypes Hypothesis chooses."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes, valid_tuple_axes

from tests.harness import Case, booleans, check, complexes, integers, positive
from tests.shorthand import each

REALS = [
    positive,
    lambda *shape: positive(*shape, dtype=np.float32),
    lambda *shape: integers(*shape, low=1, high=4, dtype=np.int32),
    lambda *shape: integers(*shape, low=1, high=4, dtype=np.uint8),
]
KINDS = st.sampled_from([*REALS, complexes])
SHAPES = array_shapes(min_dims=1, max_dims=3, max_side=3)
FEW = settings(max_examples=6)


@FEW
@given(
    KINDS, KINDS, mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=3, max_dims=3)
)
def test_broadcasts_and_promotion(first, second, shapes):
    def f(mask, a, b):
        return a + b, a * b, a / b, a**b, np.where(mask, a, b), 2 * a - 0.5 * b

    mask, a, b = shapes.input_shapes
    check(Case(f, booleans(*mask), first(*a), second(*b), orders=1, slack=10))


@FEW
@given(st.sampled_from(REALS), SHAPES, st.booleans(), st.data())
def test_reductions(kind, shape, keepdims, data):
    axes = data.draw(st.none() | valid_tuple_axes(len(shape), min_size=1))
    reductions = [np.sum, np.prod, np.mean, np.max, np.var, np.median]
    check(each(*reductions, args=[kind(*shape)], axis=[axes], keepdims=[keepdims], orders=1))


@FEW
@given(KINDS, SHAPES, st.data())
def test_work_along_an_axis(kind, shape, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    functions = [np.cumsum, np.cumprod, np.diff, np.flip, np.sort, np.trapezoid]
    check(each(*functions, args=[kind(*shape)], axis=[axis], orders=1))
