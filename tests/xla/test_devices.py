"""What `jit(f, device=...)` promises, on JAX's default device."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import funcgrad as fg
from funcgrad import nn
from funcgrad.errors import UnsupportedError
from tests.errors import raises_here
from tests.harness import assert_same

jax = pytest.importorskip("jax")

from tests.xla.sweeps import on_device  # noqa: E402

RNG = np.random.default_rng(0)
X = RNG.normal(size=5)


def test_jax_arrays_stay_on_the_device_and_in_float64():
    f = on_device(lambda state: {"x": state["x"] * np.float64(1 + 1e-12)})
    once = f({"x": jax.numpy.ones(3)})
    with jax.transfer_guard_device_to_host("disallow_explicit"):
        twice = f(once)["x"]
    assert isinstance(twice, jax.Array) and not jax.config.jax_enable_x64
    assert np.asarray(twice).tolist() == [(1 + 1e-12) * (1 + 1e-12)] * 3


def test_numpy_arrays_give_numpy_arrays():
    vector, number = on_device(lambda x: (2 * x, x.sum()))(X)
    assert type(vector) is np.ndarray and vector.flags.writeable and type(number) is np.float64


def test_the_users_jax_settings_change_nothing():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert_same(on_device(lambda x: x[:, None] * x > 0)(X), X[:, None] * X > 0)


def test_derivatives_of_a_jitted_function_keep_its_device(monkeypatch):
    monkeypatch.setattr("funcgrad.compiler.executable.Executable", None)
    f = pickle.loads(pickle.dumps(on_device(np.sin)))
    assert_same(fg.vmap(fg.grad(f))(X), np.cos(X))


def test_a_missing_device_is_an_error():
    assert fg.jit(np.sin, device="cpu").lower(X).llvm.count("define")
    with raises_here(ValueError, "device='cuda'"):
        fg.jit(np.sin, device="cuda")
    if jax.default_backend() == "cpu":
        with raises_here(RuntimeError, "GPU, but JAX finds none"):
            fg.jit(np.sin, device="gpu")
    code = "import sys; sys.modules['jax'] = None; import funcgrad; funcgrad.jit(abs, device='gpu')"
    assert (
        "[xla]" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    )


@pytest.mark.skipif(np.longdouble(0).itemsize == 8, reason="long doubles are float64 here")
def test_long_doubles_are_refused():
    with raises_here(UnsupportedError, "long doubles"):
        on_device(lambda x: x.astype(np.longdouble) * 2)(X)


def test_arithmetic_is_not_rearranged():
    def f(a, b):
        return a * a - b * b, a / 10, a / b[0], a / b / 3, a + 1e10 - 1e10, np.log(np.exp(a + 999))

    a = RNG.normal(size=200)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(on_device(f)(a, a), f(a, a))


def test_products_are_not_fused_through_exact_factors():
    def f(a, b):
        return (
            1.0 * (a * b) - b * a,
            -(a * b).reshape(-1) + b * a,
            a * 0.1 * 10,
            2 * a * b - b * 2 * a,
        )

    a, b = RNG.normal(size=(2, 200))
    np.testing.assert_array_equal(on_device(f)(a, b), f(a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_maximum_of_a_large_computed_array_is_found_again(dtype):
    """XLA may compute it once for the reduction, and once more to compare."""
    x = RNG.uniform(0, 1, (300, 300)).astype(dtype)
    terms = lambda x: (np.exp(x), np.tanh(x), x * x * x + x / 3)  # noqa: E731
    gradient = fg.grad(lambda x: sum(np.max(y, 1).sum() for y in terms(x)))
    assert_same(on_device(gradient)(x), gradient(x))


def test_edges_where_xla_differs_from_numpy():
    wide = np.ones((300, 300))
    wide[5, 7] = np.nan
    cut = np.array([complex(-2, -0.0), complex(2, -0.0), complex(-0.0, 2), 1e-9, 0])
    whole, real = np.array([-7, 0, 3, 65]), np.array([-7.5, -0.0, 2.0, np.inf])

    def f(wide, cut, n, x):
        return (
            (wide.max(), wide.min(0)),
            (np.sqrt(cut), np.arcsin(cut), np.arcsinh(cut), np.sinh(cut[3]), cut ** (1 + 1j)),
            (n[:, None] // n, n[:, None] % n, 3 ** abs(n), x[:3].astype(np.uint8)),
            (
                x[:, None] // x,
                x[:, None] % x,
                special.psi(x),
                np.linalg.cholesky(wide[4:6, 7:9])[1],
            ),
        )

    with np.errstate(all="ignore"):
        assert_same(on_device(f)(wide, cut, whole, real), f(wide, cut, whole, real))


@pytest.mark.parametrize("count", [6, 200])
def test_the_last_of_repeated_writes_wins(count):
    def f(x, places, new):
        x = x.copy()
        x[places] = new
        return x

    arguments = X, RNG.integers(-5, 5, count), RNG.normal(size=count)
    assert_same(on_device(f)(*arguments), f(*arguments))


def test_conventions_at_kinks():
    def f(x):
        guarded = np.where(x > 0, np.sqrt(x), 0)
        return guarded.sum() + np.abs(x[0]) + np.max(x[1:3]) + np.linalg.norm(x[:1])

    assert on_device(fg.grad(f))(np.array([0.0, 4.0, 4.0, -1.0])).tolist() == [0, 0.75, 0.75, 0]


def test_the_first_failed_check_is_raised():
    f = on_device(lambda x, i, a: np.linalg.cholesky(a * x[i].sum()))
    assert_same(f(np.ones(3), np.array([0, -3]), 2 * np.eye(2)), 2 * np.eye(2))
    with raises_here(IndexError, "index -4 is out of bounds for axis 0 with size 3"):
        f(np.ones(3), np.array([0, -4]), -np.eye(2))
    with raises_here(np.linalg.LinAlgError):
        f(np.ones(3), np.array([0, 1]), -np.eye(2))


def test_a_failure_ends_its_loop_and_all_later_effects(capsys):
    def search(x):
        def step(i):
            fg.debug_print("{}", i)
            return i + 1

        return fg.while_loop(lambda i: x[i] > 0, step, 0)

    with raises_here(IndexError, "index 3"):
        on_device(search)(np.ones(3))
    assert capsys.readouterr().out.split() == ["0", "1", "2"]


def test_what_has_no_lowering_is_called_back_in_float64():
    def f(x):
        return special.jv(0.5, x * 1j) + fg.callback(np.exp, x, x)

    x = RNG.uniform(1, 2, 100_000)
    assert_same(on_device(f)(x), special.jv(0.5, x * 1j) + np.exp(x))
    assert on_device(f).lower(x).callbacks == ["jv", "callback"]


def test_a_callbacks_exception_comes_out_as_it_is():
    with pytest.raises(ZeroDivisionError):
        on_device(lambda x: fg.callback(lambda _: 1 / 0, x, x))(X)


def test_gradient_of_a_loop_of_unknown_length():
    f = on_device(fg.grad(lambda x: fg.while_loop(lambda y: y < 10, lambda y: y * x, x)))
    assert f(2.0) == 4 * 2**3 and f.lower(2.0).callbacks == []


CONVOLUTIONS = {
    "conv": (nn.conv, (2, 4, 7, 6), (6, 2, 3, 2), {"padding": [(1, 0), 2], "dilation": (1, 2)}),
    "transpose": (nn.conv_transpose, (4, 5), (4, 3, 3), {"padding": 1, "output_padding": 1}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_are_xlas_own_under_every_transform(name):
    function, x_shape, w_shape, options = CONVOLUTIONS[name]
    x, w = RNG.normal(size=x_shape), RNG.normal(size=w_shape)
    gradient = fg.grad(
        lambda x, w: np.sum(function(x, w, stride=2, groups=2, **options) ** 2), (0, 1)
    )

    def everything(x, w):
        return (
            fg.jvp(gradient, (x, w), (x, w)),
            fg.vmap(gradient, (0, None))(np.stack([x, 2 * x]), w),
            fg.vmap(gradient, (None, 0))(x, np.stack([w, -w])),
        )

    assert_same(on_device(everything)(x, w), everything(x, w))
    shared = fg.jit(gradient)
    lowered = on_device(shared).lower(x, w)
    assert str(lowered.program).count("convolution") == 3 and lowered.callbacks == []
    assert_same(shared(x, w), gradient(x, w))
    assert shared.lower(x, w).callbacks == []


def test_a_training_step_stays_on_the_device():
    first, second = fg.random.split(fg.random.key(0))
    model = nn.Conv(1, 2, (3, 3), key=first), nn.Linear(8, 3, key=second)
    optimiser = nn.Adam(0.01)

    def loss(model, x, y):
        features = nn.max_pool(nn.relu(model[0](x)), 2)
        return nn.cross_entropy_loss(model[1](features.reshape(len(x), -1)), y)

    def step(model, state, x, y):
        return optimiser.step(model, fg.grad(loss)(model, x, y), state)

    batch = np.float32(RNG.normal(size=(4, 1, 6, 6))), np.array([0, 2, 1, 0])
    expected = found = model, optimiser.init(model)
    compiled = on_device(step)
    for _ in range(2):
        expected, found = step(*expected, *batch), compiled(*found, *jax.device_put(batch))
    assert all(isinstance(leaf, jax.Array) for leaf in fg.tree.leaves(found))
    assert compiled.lower(*found, *batch).callbacks == []
    assert_same(found, expected, slack=10)
