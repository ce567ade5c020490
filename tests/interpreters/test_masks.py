"""What `where`, indexing or a maximum did not select contributes exactly 0, under any transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad import nn

X = np.array([[4.0, -1.0], [0.0, 0.25]])
SLOPES = np.array([[0.25, 0.0], [0.0, 1.0]])
WRAPPERS = {"plain": lambda f: f, "jit": fg.jit, "vmap": fg.vmap}


def _choose(x, roots):
    return np.where(x > 0, roots, 0.0)


@pytest.mark.parametrize("first", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("second", WRAPPERS.values(), ids=WRAPPERS)
def test_mask_crosses_a_transform_in_both_directions(first, second):
    def f(x):
        return np.sum(second(_choose)(x, first(np.sqrt)(x)))

    with np.errstate(all="ignore"):
        assert_allclose(fg.grad(f)(X), SLOPES)
        assert_allclose(fg.hessian(f)(X).reshape(4, 4), np.diag([-1 / 32, 0, 0, -2]))


@pytest.mark.parametrize(
    "f, expected",
    [
        (lambda x: _choose(x.T.ravel(), np.sqrt(x).T.ravel()), SLOPES),
        (lambda x: _choose(x[::-1], np.sqrt(x)[::-1]), SLOPES),
        (lambda x: _choose(x[[0, 0, 1]], np.sqrt(x)[[0, 0, 1]]), SLOPES * [[2], [1]]),
        (lambda x: _choose(x, np.sqrt(x) * np.ones((3, 1, 1))), 3 * SLOPES),
        (lambda x: _choose(x, np.stack([np.sqrt(x)] * 2).sum(axis=0)), 2 * SLOPES),
        (lambda x: _choose(x, np.sqrt(x)[..., None].max(axis=2).astype("f4")), SLOPES),
        (lambda x: _choose(x, r := np.sqrt(x)) + np.where(x > 1, r, 0), SLOPES * [[2], [1]]),
        (lambda x: np.where(x >= 0, np.where(x == 0, 0, np.sqrt(x)), 0), SLOPES),
    ],
)
@pytest.mark.parametrize("derivative", [fg.grad, fg.jacfwd, fg.jacobian])
def test_mask_reaches_back_through_views_broadcasts_and_reductions(f, expected, derivative):
    with np.errstate(all="ignore"):
        assert_allclose(derivative(lambda x: np.sum(f(x)))(X), expected)


def test_slope_of_what_was_not_selected_gives_no_warning():
    assert_allclose(fg.grad(lambda x: np.sum(_choose(x, np.sqrt(x))))(X[1]), SLOPES[1])


def test_nan_that_was_selected_stays():
    with np.errstate(all="ignore"):
        slopes = fg.grad(lambda x: np.sum(np.where(x < 1, np.sqrt(x), 0)))(X)
    assert_allclose(slopes, [[0, np.nan], [np.inf, 1]])


def _overwritten(v):
    roots = np.sqrt(v)
    roots[0] = 7.0
    roots[1] += 1.0
    return roots.sum()


DROPS = {
    "slice": (lambda v: np.sqrt(v)[1:].sum(), [0, 1 / 4, 1 / 8]),
    "single reads": (lambda v: (r := np.sqrt(v))[1] * r[2], [0, 1, 1 / 4]),
    "index array": (lambda v: np.log(v)[[2, 1, 2]].sum(), [0, 1 / 4, 1 / 8]),
    "slice of a slice": (lambda v: (2 * np.sqrt(v)[:2])[1], [0, 1 / 2, 0]),
    "diagonal": (lambda v: np.sqrt(v[:, None] + v)[1:, :1].sum(), [3 / 8, 1 / 4, 1 / 8]),
    "two readers": (lambda v: (2 * (r := np.sqrt(v)))[1] + (r * r * r)[2], [0, 1 / 2, 6]),
    "where and a read": (
        lambda v: np.where(v > 9, r := np.sqrt(v), 0).sum() + r[1],
        [0, 1 / 4, 1 / 8],
    ),
    "missing datum": (lambda v: ((v - np.array([np.nan, 1, 2])) ** 2)[1:].sum(), [0, 6, 28]),
    "traced index": (lambda v: np.sqrt(v)[np.argmax(v)], [0, 0, 1 / 8]),
    "median": (lambda v: np.median(np.sqrt(v)), [0, 1 / 4, 0]),
    "running sum": (lambda v: np.cumsum(np.sqrt(v)[::-1])[1], [0, 1 / 4, 1 / 8]),
    "max": (lambda v: np.max(2 * np.log(v)), [0, 0, 1 / 8]),
    "maximum": (lambda v: np.maximum(np.log(v), -9).sum(), [0, 1 / 4, 1 / 16]),
    "clip": (lambda v: np.clip(np.sqrt(v), 1, 3).sum(), [0, 1 / 4, 0]),
    "overflow": (lambda v: np.minimum(np.exp(100 * v), 2).sum(), [100, 0, 0]),
    "pooling": (
        lambda v: nn.max_pool(np.sqrt(v), (2,), stride=1, padding=1)[1:].sum(),
        [0, 1 / 4, 1 / 4],
    ),
    "write": (_overwritten, [0, 1 / 4, 1 / 8]),
}


@pytest.mark.parametrize("f, expected", DROPS.values(), ids=DROPS)
def test_entry_that_is_dropped_contributes_zero(f, expected):
    v = np.array([0.0, 4.0, 16.0])
    with np.errstate(all="ignore"):
        assert_allclose(fg.grad(f)(v), expected)
        assert_allclose(fg.jit(fg.grad(f))(v), expected)
        assert_allclose(fg.vmap(fg.grad(f))(np.stack([v, v])), [expected] * 2)


def test_root_of_a_clamped_value_is_flat():
    with np.errstate(all="ignore"):
        assert_allclose(fg.grad(lambda x: np.sqrt(np.maximum(x, 0)).sum())(X[0]), SLOPES[0])


@pytest.mark.parametrize(
    "f", [lambda v: np.cos(np.sqrt(v)[0]), lambda v: np.cos(np.min(np.sqrt(v)))]
)
def test_entry_that_is_read_keeps_its_nan_although_its_cotangent_is_zero(f):
    """The true derivative is -1/2, so 0 would be wrong."""
    with np.errstate(all="ignore"):
        assert np.isnan(fg.grad(f)(X[1])[0])


ROWS = np.array([[1.0, 2.0], [np.nan, 8.0], [4.0, -5.0]])
MODELS = {
    "vector": lambda w, rows: (rows @ w[0])[:, None],
    "matrix": lambda w, rows: rows @ w,
    "transposed": lambda w, rows: (w.T @ rows.T).T,
    "layers": lambda w, rows: np.tanh(np.maximum(rows @ w, 0) @ w) @ w,
    "solve": lambda w, rows: np.linalg.solve(w, (rows @ w).T + 1).T,
    "attention": lambda w, rows: np.einsum("qd,kd->kq", w, rows @ w),
}
LOSSES = {
    "where": lambda y, keep: np.where(keep[:, None], y**2, 0).sum(),
    "nansum": lambda y, keep: np.nansum(y**2),
    "index": lambda y, keep: (y**2)[::2].sum(),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_missing_row_that_is_masked_behind_a_product(model, loss):
    w, keep = np.array([[0.3, -0.2], [0.1, 0.4]]), np.array([True, False, True])

    def f(w, rows, keep):
        return loss(model(w, rows), keep)

    def complete(w):
        return np.sum(model(w, ROWS[keep]) ** 2)

    with np.errstate(all="ignore"):
        assert_allclose(fg.grad(f)(w, ROWS, keep), fg.jacfwd(complete)(w))
        assert_allclose(fg.jit(fg.grad(f))(w, ROWS, keep), fg.jacfwd(complete)(w))
        assert_allclose(fg.hessian(f)(w, ROWS, keep), fg.hessian(complete)(w), atol=1e-12)


def test_missing_row_that_is_selected_stays():
    slopes = fg.grad(lambda w: np.where([True, True, False], ROWS @ w, 0).sum())(np.ones(2))
    assert_allclose(slopes, [np.nan, 10])


def test_loop_that_reads_and_writes_elements_carries_no_mask():
    def step(i, state):
        table, roots = state
        table[i] = np.sqrt(table[i - 1]) * roots[i]
        table[0] = table[i] / 2
        return table, roots

    def f(x):
        return fg.fori_loop(1, len(x), step, (np.exp(x), np.sqrt(x)))[0][-1]

    assert "bool[50]" not in str(fg.make_ir(fg.grad(f))(np.ones(50)))


@pytest.mark.parametrize(
    "f", [np.linalg.det, lambda a: np.linalg.inv(a).sum((-2, -1))], ids=["det", "inv"]
)
def test_missing_matrix_of_a_stack(f):
    stack = np.stack([ROWS[:2], ROWS[::2]])
    with np.errstate(all="ignore"):
        slope = fg.grad(lambda s: np.where([False, True], f(s * stack), 0).sum())(1.5)
    assert_allclose(slope, fg.jacfwd(lambda s: f(s * stack[1]))(1.5))


def _ten_reads(y):
    """So many that an uncompiled gradient first tries to do without their masks."""
    return sum(y[n] for n in range(1, 11))


@pytest.mark.parametrize("dropped", [2.0, np.nan, np.inf])
def test_many_reads_drop_bad_data_with_no_warning(dropped):
    data = np.array([dropped, *range(1, 11)])
    slopes = fg.grad(lambda x: _ten_reads(-x * data))(np.ones(11))
    assert slopes.tolist() == [0, *range(-1, -11, -1)]
    assert dropped != 2 or not np.signbit(slopes[0])


def test_many_reads_drop_an_infinite_slope_and_keep_an_honest_one():
    x, slope = np.arange(11.0) ** 2, fg.grad(lambda x: _ten_reads(np.sqrt(x)))
    assert_allclose(slope(x), [0, *(0.5 / np.arange(1, 11))])
    with np.errstate(all="ignore"):
        assert slope(x[::-1])[-1] == np.inf


def test_a_custom_rule_among_many_reads_runs_once():
    calls = []
    double = fg.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x, None), lambda _, g: (calls.append(1) or 2 * g,))
    slopes = fg.grad(lambda x: double(_ten_reads(np.sqrt(x))))(np.arange(11.0) ** 2)
    assert_allclose(slopes, [0, *(1 / np.arange(1, 11))])
    assert calls == [1]
