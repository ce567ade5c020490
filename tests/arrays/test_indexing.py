"""Random keys of every kind, for reading, assigning and accumulating, against NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import funcgrad as fg
from tests.errors import raises_here
from tests.harness import assert_same

X = np.random.default_rng(0).normal(size=(3, 3, 3))
PLACES = st.integers(-3, 2)
BOUNDS = st.none() | st.integers(-4, 4)
ENTRIES = st.one_of(
    PLACES,
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 2, -1, -2])),
    st.sampled_from([None, ..., True, False, X[0] > 0, X[0, 0] > 0]),
    st.lists(PLACES, max_size=2),
    st.lists(PLACES, min_size=2, max_size=2).map(lambda places: np.array(places)[:, None]),
)


@settings(max_examples=100)
@given(st.lists(ENTRIES, max_size=4).map(tuple))
def test_any_key(key):
    try:
        shape = X[key].shape
    except IndexError:
        with pytest.raises(IndexError):
            fg.jvp(lambda x: x[key], (X,), (X,))
        assume(False)
    new = np.random.default_rng(1).normal(size=shape)

    def f(x, new):
        assigned, added = x.copy(), x.copy()
        assigned[key] = new
        np.add.at(added, key, new)
        return x[key], assigned, added

    expected = f(X, new)
    # `f` is linear, so it is its own derivative, and its pullback is its transpose.
    assert_same(fg.jvp(f, (X, new), (X, new)), (expected, expected))
    pulled = fg.vjp(f, X, new)[1](expected)
    assert np.vdot(pulled[0], X) + np.vdot(pulled[1], new) == pytest.approx(
        sum(np.vdot(y, y) for y in expected)
    )
    assert_same([ys[1] for ys in fg.vmap(f)(np.stack([-X, X]), np.stack([new, new]))], expected)


@pytest.mark.parametrize("transform", [fg.jit, fg.vmap])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[x > 0],
        lambda x: x[: np.argmax(x)],
        lambda x: x[(i := np.argmax(x)) : 2 * i + 1],
        lambda x: np.nonzero(x),
        lambda x: np.unique(x),
        lambda x: np.bincount((x > 0) * 1),
        lambda x: fg.numpy.arange(x.max()),
        lambda x: fg.numpy.emath.sqrt(x),
    ],
)
def test_shapes_and_dtypes_that_depend_on_values_are_explained(transform, f):
    with raises_here(fg.errors.ConcretizationError):
        transform(f)(X[0] if transform is fg.vmap else X[0, 0])


def test_slices_of_fixed_length_at_traced_places(like_numpy):
    def program(np, x):
        i, j = np.argmax(x[:2, 0]), np.argmin(x[0, :2])
        patch = x[i : i + 2, j + 1 : j + 3]
        patch *= x[2, 3]
        x[0, 2 * j : 2 * (j + 1)] += x[1, j - 4 : j - 2]
        x[i : i + 1] = x[2] ** 2
        return x, patch, x[[2, 0], None, j : j + 3 : 2], x.ravel()[i + j : j + 4 + i]

    like_numpy(program)


@pytest.mark.parametrize("outer", [lambda f: f, fg.jit])
def test_batches_in_a_loop(outer):
    def f(x):
        return fg.fori_loop(0, 3, lambda n, total: total + x[n * 2 : n * 2 + 2].prod(), 0.0)

    assert_same(outer(fg.grad(f))(np.arange(6.0)), np.array([1.0, 0, 3, 2, 5, 4]))


@pytest.mark.parametrize("start", [-4, -2, -1, 2])
def test_a_slice_at_a_traced_place_is_never_cut_short(start):
    with raises_here(IndexError, "does not lie inside"):
        fg.jit(lambda x, i: x[i : i + 2])(X[0, 0], np.int64(start))
