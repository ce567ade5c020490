"""The passes from program to program: rewriting, simplifying, lowering and dead code."""

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp
from tests.compiler.stages import draws, names, rewritten
from tests.harness import assert_same


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.sin(x) + np.sin(x), ["sin", "add"]),
        (lambda x: fg.jit(np.sin)(x) - fg.checkpoint(np.sin)(x), ["sin", "subtract"]),
        (lambda x: fg.stop_gradient(x * 1.0), []),
        (lambda x: np.exp(np.broadcast_to(x, (5, 3, 4))), ["exp", "broadcast"]),
        (lambda x: x.reshape(2, 6).reshape(-1), ["reshape"]),
        (lambda x: x.T.T, []),
        (lambda x: x**5, ["square", "square", "multiply"]),
        (lambda x: x**-2, ["reciprocal", "square"]),
        (lambda x: np.where(np.ones(4, bool), x, np.log(x)), []),
        (lambda x: np.sum(x[:0], axis=0) + x[1:1].prod(), []),
        (lambda x: fg.cond(True, np.sin, np.cos, x), ["sin"]),
        (lambda x: x @ x[0], ["slice", "reshape", "multiply", "sum"]),
    ],
)
def test_what_is_left(f, expected):
    assert names(rewritten(f, *draws((3, 4)))) == expected


def test_zeros_of_either_sign_are_not_merged():
    first, second = fg.jit(lambda x: (x * 0.0, x * -0.0))(np.float64(1))
    assert (np.signbit(first), np.signbit(second)) == (False, True)


@pytest.mark.parametrize("exponent", [0, 3, -1, -7, 16, 0.5, -0.5, 1.5, -1.5, 3.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_keep_their_special_values(exponent, dtype):
    info = np.finfo(dtype)
    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, -2, 0.3, 7, info.tiny / 8, info.max], dtype)
    compiled = fg.jit(lambda x: x**exponent)
    with np.errstate(all="ignore"):
        expected = x**exponent
    np.testing.assert_allclose(compiled(x), expected, rtol=16 * info.eps)
    assert (np.signbit(compiled(x)) == np.signbit(expected))[~np.isnan(expected)].all()
    assert "pow" not in compiled.lower(x).llvm


def test_only_a_product_with_three_long_sides_is_a_gemm():
    assert "gemm" in names(rewritten(np.matmul, *draws((20, 30), (30, 10))))
    assert "gemm" not in names(rewritten(np.matmul, *draws((200, 3), (3, 100))))


def test_argmax_gives_the_first_tie_or_nan():
    x = np.array([[1, 3, 3, 0, 2], [1, np.nan, 9, np.nan, 0], [-np.inf] * 5])
    for f in (np.argmax, np.argmin):
        assert_same(fg.jit(lambda x, f=f: f(x, axis=1))(x), f(x, axis=1))


def test_unused_carries_and_results_leave_a_loop():
    def f(x):
        def step(state, row):
            kept, feeding, unused = state
            return (kept * feeding, feeding + row, np.exp(-unused)), np.cos(row)

        return fg.scan(step, (x[0], x[0], x[0]), x)[0][0]

    loop = rewritten(f, *draws((600, 2))).equations[-1]
    assert loop.params["carries"] == 2
    assert sorted(names(loop.params["body"])) == ["add", "multiply"]


def test_unused_results_leave_a_branch():
    def f(x):
        return fg.cond(x[0] > 1, lambda: (-x, np.exp(x)), lambda: (x, np.log(x)))[0]

    branches = rewritten(f, *draws(3)).equations[-1].params["branches"]
    assert sorted(map(names, branches)) == [[], ["negative"]]


def test_a_check_outlives_the_value_that_it_guards():
    def f(x, i):
        fnp.asarray(x)[i]
        return x

    with pytest.raises(IndexError):
        fg.jit(f)(np.ones(3), 3)
