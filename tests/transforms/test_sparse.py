"""Values are checked against the dense Jacobian, and patterns against its nonzeros."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.errors import ConcretizationError, UnsupportedError
from funcgrad.transforms.sparse import capacity, products, sets

RNG = np.random.default_rng(0)
SIZE = 12
BAND = scipy.sparse.diags_array([1.0, -2.0, 3.0], offsets=[-1, 0, 2], shape=(SIZE, SIZE)).toarray()
HEADS, TAILS = RNG.integers(0, SIZE, (2, 20))
MASK = np.arange(SIZE) % 3 == 0


def stored(matrix):
    return (
        scipy.sparse.csr_array(
            (np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape
        ).toarray()
        > 0
    )


def dense_jacobian(f, x, *args):
    return fg.jacrev(lambda x: fg.tree.ravel(f(x, *args))[0])(x).reshape(-1, x.size)


def check(sparse, f, *args, size=SIZE, is_tight=True):
    points = np.random.default_rng(1).uniform(-1, 1, (8, size))
    found, expected = (
        [sparse(x, *args) for x in points],
        [dense_jacobian(f, x, *args) for x in points],
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is scipy.sparse.csr_array
        ours.check_format()
        assert_allclose(ours.toarray(), theirs, atol=1e-12)
        assert_array_equal(stored(ours), stored(found[0]))
    if is_tight:
        assert_array_equal(stored(found[0]), np.any(expected, axis=0))
    return found[0]


def colours(sparse):
    """How many forward and reverse products the latest pattern takes."""
    return list(sparse._jacobians.values())[-1].analyses[0].products.counts


def flows(x, heads=HEADS, tails=TAILS):
    total = fnp.zeros(len(x))
    np.add.at(total, heads, np.sin(x[heads] * x[tails]))
    return total


def assigned(x):
    y = fnp.array(x**2)
    y[1:-1] += x[2:]
    y[0] = 1.0
    y[[3, 5, 3]] = x[[7, 8, 9]]
    return y


def indexed_loop(x):
    def step(i, y):
        y[i] = x[i] * fg.cond(i > 0, lambda: x[i - 1], lambda: x[0])
        return y

    return fg.fori_loop(0, len(x), step, np.zeros(len(x)))


def roots(x):
    def step(state):
        return state[0] + 1, (state[1] + (2 + x) / state[1]) / 2

    return fg.while_loop(lambda s: np.max(np.abs(s[1] ** 2 - 2 - x)) > 1e-9, step, (0, 2 + x))[1]


def smoothed(x, steps):
    return fg.fori_loop(0, steps, lambda _, u: u + 0.1 * np.sin(np.roll(u, 1)), x)


@fg.custom_jvp
def hidden(x):
    return fg.stop_gradient(x * x[::-1])


hidden.defjvp(lambda p, t: (hidden(*p), t[0] * p[0][::-1] + p[0] * t[0][::-1]))


@fg.custom_vjp
def reverse_only(x):
    return np.sin(x)


reverse_only.defvjp(lambda x: (np.sin(x), x), lambda x, g: (np.clip(g, -99, 99) * np.cos(x),))

FUNCTIONS = {
    "moves": lambda x: (np.diff(x, 2), x.reshape(3, 4).T[::-1], np.pad(x[:2], 1), np.tile(x[3], 2)),
    "gather and scatter": lambda x: (flows(x), assigned(x)),
    "constant zeros": lambda x: (
        BAND @ np.sin(x),
        x @ BAND,
        MASK * x * x[::-1],
        np.where(MASK, x, x[::-1]),
    ),
    "zeros in a product": lambda x: (BAND * np.cos(x[:, None] - 2 * x)) @ x,
    "reductions": lambda x: (x.reshape(3, 4).sum(0), x.reshape(3, 4).prod(1), np.cumsum(x[:7])),
    "products": lambda x: np.einsum("bij,bjk->kbi", x.reshape(3, 2, 2), np.sin(x).reshape(3, 2, 2)),
    "choices": lambda x: (
        np.where(x > 0, x, x[::-1]),
        np.maximum(x[1:], x[:-1]),
        np.floor(x),
        x > 0,
    ),
    "stop_gradient": lambda x: x * fg.stop_gradient(x.sum()),
    "vmap": lambda x: fg.vmap(lambda v: v / np.sqrt(v @ v))(x.reshape(4, 3)),
    "linear algebra": lambda x: fg.vmap(
        lambda v: np.linalg.solve(np.outer(v, v) + np.eye(3), np.exp(v))
    )(x.reshape(4, 3)),
    "fourier": lambda x: np.abs(np.fft.rfft(np.exp(x).reshape(4, 3))),
    "scan": lambda x: fg.scan(lambda last, v: (v, last * v), 1.0, x, reverse=True),
    "scan that remembers": lambda x: fg.scan(lambda s, v: (np.sin(s + v), s), 0.0, x),
    "scan as a map": lambda x: fg.scan(lambda _, row: (None, row @ x**2), None, BAND)[1],
    "scan that settles": lambda x: fg.scan(
        lambda s, _: (s + np.sin(s * x[:4]) / 99, s), x[4:8], None, length=99
    ),
    "loop with indices": indexed_loop,
    "spreading loop": lambda x: smoothed(x, 3),
    "while": roots,
    "counted while": lambda x: fg.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, smoothed(s[1], 1)), (0, x)
    )[1],
    "cond": lambda x: fg.cond(x[0] > 0, lambda: x**2, lambda: x[::-1]),
    "wrappers": lambda x: fg.checkpoint(fg.jit(hidden))(x),
    "reverse rule only": lambda x: (reverse_only(x[1:] * x[:-1]), indexed_loop(reverse_only(x))),
    "parallel_map": lambda x: fg.parallel_map(lambda v: v * np.sin(v[0] * x[5]))(x.reshape(3, 4)),
    "nothing": lambda x: (np.ones(2), x[:0] * 2, x[:0].sum()),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jacobian(name):
    check(fg.sparse_jacobian(FUNCTIONS[name]), FUNCTIONS[name])


@pytest.mark.parametrize(
    "name",
    [
        "gather and scatter",
        "zeros in a product",
        "vmap",
        "scan",
        "loop with indices",
        "cond",
        "wrappers",
    ],
)
def test_hessian(name):
    def f(x):
        return np.sum(np.cos(fg.tree.ravel(FUNCTIONS[name](x))[0]))

    # The pattern allows for one branch going forward and the other going back.
    check(fg.sparse_hessian(f), fg.grad(f), is_tight=name != "cond")


def test_indices_computed_from_x_allow_for_every_value():
    def f(x):
        counts = fnp.zeros(3)
        np.add.at(counts, (x[:2] > 0).astype(int), x[4:6])
        return np.sort(x.reshape(4, 3), axis=1), counts

    pattern = stored(check(fg.sparse_jacobian(f), f, is_tight=False))
    assert_array_equal(pattern[:SIZE], np.kron(np.eye(4), np.ones((3, 3))))
    assert pattern[SIZE:].sum() == 6


def test_a_while_that_keeps_spreading_is_dense():
    def f(x):
        return fg.while_loop(
            lambda s: s[0] < 3 + x[0], lambda s: (s[0] + 1, smoothed(s[1], 1)), (0, x)
        )[1]

    assert check(fg.sparse_jacobian(f), f, size=60, is_tight=False).nnz == 3600


@pytest.mark.parametrize("few", [0, 32])
def test_large_sets_are_spelt_out_in_the_end(monkeypatch, few):
    monkeypatch.setattr(sets, "_FEW", few)
    monkeypatch.setattr(sets, "LARGE", 2)
    for name in ("reductions", "scan that remembers", "spreading loop", "vmap", "while"):
        check(fg.sparse_jacobian(FUNCTIONS[name]), FUNCTIONS[name])


def test_colours_may_go_through_in_batches(monkeypatch):
    monkeypatch.setattr(products, "_ELEMENTS_AT_ONCE", 2 * 40)
    monkeypatch.setattr(products, "_WORTH_COMPILING", 41)

    def f(x):
        return np.cumsum(np.sin(x).reshape(5, 8), axis=0), np.sum(x**2)

    check(fg.sparse_jacobian(f), f, size=40)


def test_changed_indices_are_noticed_and_other_arguments_cost_no_analysis():
    def f(x, heads, tails, weights, *, scale):
        return scale * weights * flows(x, heads, tails + 1)

    heads, tails, sparse = HEADS.copy(), TAILS - 1, fg.sparse_jacobian(f)
    for weights in (np.zeros(SIZE), np.ones(SIZE)):
        check(lambda x, *a: sparse(x, *a, scale=2.0), lambda x, *a: f(x, *a, scale=2.0),
              heads, tails, weights, is_tight=False)  # fmt: skip
    (jacobian,) = sparse._jacobians.values()
    assert len(jacobian.analyses) == 1
    heads[:] = heads[::-1].copy()
    check(
        lambda x, *a: sparse(x, *a, scale=1.0),
        lambda x, *a: f(x, *a, scale=1.0),
        heads,
        tails,
        weights,
    )
    heads[0] = SIZE
    with pytest.raises(IndexError, match="test_sparse.py"):
        sparse(weights, heads, tails, weights, scale=1.0)


def test_indices_computed_from_floating_point_arguments():
    def f(x, times):
        return x[times.astype(int)] ** 2

    sparse = fg.sparse_jacobian(f)
    check(sparse, f, np.array([0.5, 3.2]))
    check(sparse, f, np.array([7.5, 1.2]))


def test_a_changed_mask_or_count_is_noticed():
    def f(x, mask, steps):
        choice = fg.cond(mask[0], lambda: x[1], lambda: x[2])
        return np.where(mask, x**2, np.sin(x[::-1])), smoothed(x, steps), choice

    sparse = fg.sparse_jacobian(f)
    check(sparse, f, MASK, np.int64(1))
    check(sparse, f, ~MASK, np.int64(1))
    check(sparse, f, ~MASK, np.int64(3))


def test_a_long_counted_loop_is_followed_only_until_it_settles():
    sparse = fg.sparse_jacobian(
        lambda x, steps: fg.fori_loop(0, steps, lambda _, y: y + x[::-1], x)
    )
    assert_array_equal(sparse(np.ones(2), np.int64(10**6)).toarray(), [[1, 10**6], [10**6, 1]])


def test_masks_and_indices_whose_contents_decide_shapes():
    def f(x, mask, counts):
        full = fnp.zeros(SIZE)
        full[mask] = x[mask] ** 2
        return np.repeat(np.diff(full)[:3], counts) * BAND[0][counts[0]]

    sparse, mask = fg.sparse_jacobian(f), MASK.copy()
    check(sparse, f, mask, np.array([0, 1, 2]))
    mask[1] = True
    check(sparse, f, mask, np.array([0, 1, 2]))
    check(sparse, f, mask, np.array([2, 1, 2]))


def test_zeros_and_choices_in_floating_point_arguments_are_not_relied_on():
    def f(x, matrix, level):
        return (
            matrix @ np.sin(x[:3]),
            np.where(level > 0, x[3], x[4]),
            fg.cond(level > 0, lambda: x[5], lambda: x[6]),
        )

    sparse = fg.sparse_jacobian(f)
    first = check(sparse, f, np.zeros((2, 3)), 1.0, is_tight=False)
    second = check(sparse, f, np.ones((2, 3)), -1.0, is_tight=False)
    assert first.nnz == second.nnz == 10


def test_a_bad_index_leaves_no_dense_pattern_behind():
    sparse = fg.sparse_jacobian(lambda x, order, picks: x[order[picks]])
    with pytest.raises(IndexError):
        sparse(np.ones(SIZE), HEADS, np.array([99, 0]))
    assert sparse(np.ones(SIZE), HEADS, np.array([1, 0])).nnz == 2


def test_a_rebound_variable_and_a_new_size():
    shift = 1

    def f(x, rows):
        x *= x
        return np.roll(x.reshape(rows, -1), shift, axis=1)

    sparse = fg.sparse_jacobian(f)
    check(sparse, f, 3)
    shift = 2
    check(sparse, f, 3)
    check(sparse, f, 2, size=8)


def test_pytrees_are_ordered_as_ravel_orders_them_and_dtypes_are_kept():
    x = {"b": np.float32([1, 2]), "a": np.float32([[3]])}
    found = fg.sparse_jacobian(lambda p: {"z": p["a"] * 2, "y": p["b"] ** 2})(x)
    assert found.dtype == np.float32
    assert_array_equal(found.toarray(), [[0, 2, 0], [0, 0, 4], [2, 0, 0]])
    assert_array_equal(fg.sparse_jacobian(np.square)(np.float16([3])).toarray(), [[6]])


def test_results_share_no_memory():
    sparse = fg.sparse_jacobian(lambda x: x[1:] * x[:-1])
    first = sparse(np.array([0.0, 1, 2]))
    first.eliminate_zeros()
    assert_array_equal(sparse(np.array([3.0, 1, 2])).toarray(), [[1, 3, 0], [0, 2, 1]])


def test_dense_rows_and_columns_stay_cheap():
    size = 20_000
    x = np.linspace(1, 2, size)

    def f(x):
        return np.concatenate([x[1:] * x[:-1] * x[0], np.var(x)[None], np.sum(x**2)[None]])

    sparse = fg.sparse_jacobian(f)
    fg.sparse_jacobian(f)(x[:5])
    tracemalloc.start()
    found = sparse(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(colours(sparse)) <= 5 and peak < 300 * found.nnz
    assert_allclose(found[[-2, -1]].toarray(), [2 * (x - x.mean()) / size, 2 * x], atol=1e-15)
    assert_allclose(found @ np.sin(x), fg.jvp(f, (x,), (np.sin(x),))[1])
    hessian = fg.sparse_hessian(lambda x: np.sum(x[0] * x[1:] ** 3))
    assert_allclose(hessian(x)[[0]].toarray()[0, 1:], 3 * x[1:] ** 2)
    assert sum(colours(hessian)) <= 3


def test_the_cheaper_side_is_coloured():
    wide = fg.sparse_jacobian(lambda x: np.sum(x.reshape(2, 50) ** 2, axis=1))
    tall = fg.sparse_jacobian(lambda x: np.outer(x, np.arange(1.0, 51)))
    wide(np.ones(100)), tall(np.ones(2))
    assert (colours(wide), colours(tall)) == ((0, 1), (1, 0))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x - x.mean(),
        np.cumsum,
        lambda x: x / x[np.argmax(x)],
        lambda x: np.sin(x[:, None] - x).sum(1),
    ],
)
def test_a_pattern_too_large_for_memory_is_refused(monkeypatch, f):
    monkeypatch.setattr(capacity, "most_nonzeros", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"test_sparse.py(?s:.*)couples everything"):
        fg.sparse_jacobian(f)(np.ones(50_000))


def test_scipy_takes_the_results():
    def residuals(x):
        return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x])

    def cost(x):
        return np.sum(residuals(x) ** 2)

    start = np.full(30, 0.8)
    fit = scipy.optimize.least_squares(residuals, start, fg.sparse_jacobian(residuals))
    best = scipy.optimize.minimize(
        cost, start, method="trust-constr", jac=fg.grad(cost), hess=fg.sparse_hessian(cost)
    )
    assert_allclose([fit.x, best.x], 1, atol=1e-5)


def test_it_can_be_pickled_and_used_in_a_solver_under_grad():
    sparse = pickle.loads(pickle.dumps(fg.sparse_jacobian(np.sin)))
    assert_allclose(sparse(np.zeros(2)).toarray(), np.eye(2))
    assert fg.grad(lambda a: a * sparse(fnp.zeros(2)).sum())(1.0) == 2


def test_misuse():
    with pytest.raises(TypeError, match="i64"):
        fg.sparse_jacobian(np.sin)(np.arange(3))
    with pytest.raises(TypeError, match="complex"):
        fg.sparse_jacobian(lambda x: 1j * x)(np.ones(3))
    with pytest.raises(TypeError, match="scalar"):
        fg.sparse_hessian(np.sin)(np.ones(3))
    with pytest.raises(ConcretizationError):
        fg.sparse_jacobian(lambda x: x if x[0] > 0 else x[::-1])(np.ones(3))
    with pytest.raises(UnsupportedError, match="outside grad"):
        fg.jit(fg.sparse_jacobian(np.sin))(np.ones(3))
