"""Our errors cannot be caught by followed code, and their advice fits where they are raised."""

import contextlib
import math
import struct

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.spatial

import funcgrad as fg
from funcgrad.errors import TracerConversionError, UnsupportedError
from tests.transforms.traceable.test_plain_code import X, assert_right

TABLE = np.ones((2, 2))


def compiled(x):
    return struct.unpack("d", struct.pack("d", x))[0]


def bare(x):
    try:
        return compiled(x)
    except:  # noqa: E722
        return 0.0


def by_class(x):
    try:
        return compiled(x)
    except (TypeError, struct.error):
        return 0.0


def suppressed(x):
    with contextlib.suppress(Exception):
        return compiled(x)
    return 0.0


def in_a_group(x):
    try:
        x = compiled(x)
    except* Exception:
        x = 0.0
    return x


@pytest.mark.parametrize("transform", [fg.grad, lambda f: fg.jit(fg.grad(f))], ids=["grad", "jit"])
@pytest.mark.parametrize("f", [bare, by_class, suppressed, in_a_group])
def test_no_fallback_is_taken_for_an_error_of_ours(f, transform):
    with pytest.raises(TracerConversionError, match=r"(?s)test_errors.py:23\b.*pack.*custom_jvp"):
        transform(fg.traceable(f))(1.0)


def test_no_fallback_is_taken_for_a_method_that_only_a_traced_number_lacks():
    def f(x):
        try:
            return float.fromhex(x.hex())
        except AttributeError:
            return 0.0

    with pytest.raises(UnsupportedError, match=r"test_errors.py:\d+ uses .hex"):
        fg.grad(fg.traceable(f))(1.0)


def stores(x):
    out = np.zeros(2)
    out[0] = x[0]
    return out.sum()


def adds(x):
    out = np.zeros(2)
    out += x
    return out.sum()


CURED = {
    "math": lambda x: math.cos(x[0]),
    "float": lambda x: float(x[0]),
    "complex": lambda x: abs(complex(x[0], x[1])),
    "array": lambda x: np.array([x[0], x[1]]).sum(),
    "method": lambda x: TABLE.dot(x).sum(),
    "scipy": lambda x: scipy.linalg.solve_triangular(TABLE, x).sum(),
    "sparse": lambda x: (scipy.sparse.csr_array(TABLE) @ x).sum(),
    "stores": stores,
    "adds": adds,
}


@pytest.mark.parametrize("f", CURED.values(), ids=list(CURED))
def test_what_traceable_cures_names_it_first(f):
    x = np.array([0.3, 0.4])
    with pytest.raises(TracerConversionError) as caught:
        fg.grad(f)(x)
    assert "traceable" in str(caught.value).splitlines()[2].split(". ")[0]
    expected = [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(fg.grad(fg.traceable(f))(x), expected, atol=1e-8)


@pytest.mark.parametrize(
    "f",
    [lambda x: x if x[0] > 0 else -x, lambda x: TABLE[np.argmax(x)], lambda x: x[x > 0].sum()],
    ids=["branch", "index", "mask"],
)
def test_what_traceable_cures_under_jit_names_it_first(f):
    x = np.array([0.3, -0.4])
    with pytest.raises(TypeError) as caught:
        fg.jit(f)(x)
    assert "traceable" in str(caught.value).splitlines()[2].split(". ")[0]
    np.testing.assert_allclose(fg.jit(fg.traceable(f))(x), f(x))


@pytest.mark.parametrize(
    ("transform", "f"),
    [
        (fg.grad, lambda x: compiled(x[0])),
        (fg.grad, lambda x: scipy.linalg.lapack.dlange("F", TABLE * x)),
        (fg.grad, lambda x: np.ma.masked_greater(x, 1).cumsum()),
        (fg.grad, lambda x: x.tobytes()),
        (fg.grad, eval("lambda x: float(x[0])")),
        (fg.vmap, lambda x: np.zeros(int(x))),
        (fg.vmap, lambda x: ["a", "b"][int(x)]),
    ],
)
def test_inside_traceable_no_advice_is_what_has_been_done(transform, f):
    with pytest.raises(TypeError) as caught:
        transform(fg.traceable(f))(np.ones(2))
    error = caught.value
    while error is not None:
        for advice in ("funcgrad.traceable", "funcgrad.numpy", "funcgrad.scipy", "float()"):
            assert advice not in str(error)
        error = error.__cause__


def test_earlier_table_of_pandas_takes_no_traced_value():
    table = pytest.importorskip("pandas").DataFrame({"t": [1.0, 2.0]})

    def f(x, table):
        table["m"] = x * table["t"]
        return np.sum((table.m - table.t) ** 2) + table["m"].iloc[1]

    assert fg.grad(fg.traceable(lambda x: f(x, table.copy())))(2.0) == 12
    with pytest.raises(TracerConversionError, match=r"table.copy\(\)"):
        fg.grad(fg.traceable(lambda x: f(x, table)))(2.0)
    assert list(table) == ["t"]


CLOUD = np.random.default_rng(0).normal(size=(7, 2))


@pytest.mark.filterwarnings("ignore::funcgrad.errors.RetraceWarning")
@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
def test_compiled_functions_that_only_choose(transform):
    def f(x):
        points = CLOUD * x[:2]
        corners = points[scipy.spatial.ConvexHull(points).vertices]
        costs = np.outer(points[:3, 0], points[4:, 1] + x[2])
        wave = np.sin(9 * x[1] * np.linspace(0, 2, 30))
        peaks, _ = scipy.signal.find_peaks(wave, height=0.1)
        least = costs[scipy.optimize.linear_sum_assignment(costs)].sum()
        return np.sum(corners**2) + least + wave[peaks].sum()

    both = transform(fg.value_and_grad(fg.traceable(f)))
    assert_right(both, f, X)
    assert_right(both, f, X[::-1])


def test_floats_that_come_with_indices_are_withheld():
    with pytest.raises(TracerConversionError, match=r"test_errors.py:\d+ .*ConvexHull"):
        fg.grad(fg.traceable(lambda x: scipy.spatial.ConvexHull(x * CLOUD).volume + x))(1.0)


def test_fallback_inside_code_that_is_not_followed_is_refused():
    sine = pytest.importorskip("mpmath").sin
    with pytest.raises(TracerConversionError, match=r"test_errors.py:\d+ passes a traced value"):
        fg.grad(fg.traceable(lambda x: x * float(sine(x))))(0.5)
