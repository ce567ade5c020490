"""`to_jax` under JAX's transforms, beside the same function written in JAX."""

import subprocess
import sys

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.errors import ConcretizationError
from funcgrad.interop import to_jax
from tests.errors import raises_here
from tests.harness import assert_same

jax = pytest.importorskip("jax")
jnp = jax.numpy

X, W = np.array([0.3, -1.2, 0.8]), np.arange(6.0).reshape(2, 3) / 5


def written_with(xp):
    return lambda x, w: xp.sum(xp.tanh(w @ x) ** 2) * xp.sin(x[0])


def _tangent(f):
    return lambda x, w: jax.jvp(f, (x, w), (x, w))[1]


def _mapped_linear_part(f):
    """Transposes a tangent that has been mapped, for which there is no short cut."""

    def transposed(x, w):
        linear = jax.vmap(jax.linearize(lambda x: f(x, w), x)[1])
        return jax.linear_transpose(linear, w)(w[:, 0] + 1)

    return transposed


TRANSFORMS = {
    "alone": lambda f: f,
    "grad": lambda f: jax.value_and_grad(f, (0, 1)),
    "jit of grad": lambda f: jax.jit(jax.grad(f, 1)),
    "jvp": _tangent,
    "grad of jvp": lambda f: jax.jit(jax.grad(_tangent(f))),
    "hessian": lambda f: jax.jit(jax.hessian(f)),
    "vmap of grad": lambda f: lambda x, w: jax.vmap(jax.grad(f), (1, None))(w.T, w),
    "in a scan": lambda f: jax.grad(
        lambda x, w: jax.lax.scan(lambda x, _: (x * f(x, w), None), x, length=3)[0].sum()
    ),
    "transposed": lambda f: jax.jit(_mapped_linear_part(f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_jax(name):
    with jax.enable_x64(True):
        expected = jax.jit(TRANSFORMS[name](written_with(jnp)))(X, W)
        assert_same(TRANSFORMS[name](to_jax(written_with(np)))(X, W), expected)


def test_float64_inside_and_float32_outside_by_default():
    f = to_jax(lambda x, scale: (x + np.float64(1e12) - 1e12) * scale)
    for g in f, jax.jit(f):
        assert_same(g(jnp.array([0.5]), 2.0), np.float32([1.0]))
    assert not jax.config.jax_enable_x64


def test_trees_integers_and_static_arguments():
    def f(point, count, *, mode):
        total = sum(point["x"] ** n for n in range(count)) if mode == "sum" else 0.0
        return {"total": total[point["i"]], "best": np.argmax(total)}

    def g(x):
        found = to_jax(f)({"x": x, "i": jnp.array(1)}, 3, mode="sum")
        return found["total"], found["best"]

    gradient, best = jax.jit(jax.grad(g, has_aux=True))(jnp.array([1.0, 2.0]))
    assert gradient.tolist() == [0, 5] and best == 1


def test_derivatives_are_ours():
    @fg.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))

    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0)) + 5 * clipped(x[0])

    assert jax.jit(jax.grad(to_jax(f)))(jnp.array([-1.0, 4.0])).tolist() == [1, 0.25]


def test_reverse_mode_of_a_loop_of_unknown_length():
    f = to_jax(lambda x: fg.while_loop(lambda y: y < 10, lambda y: y * x, x))
    assert jax.jit(jax.vmap(jax.grad(f)))(jnp.array([2.0, 4.0])).tolist() == [4 * 2**3, 2 * 4]


def test_arithmetic_stays_numpys_inside_jit():
    x = jnp.linspace(1, 2, 100)
    assert not jax.jit(to_jax(lambda a, b: a * a - b * b))(x, x + 0).any()


def test_errors_name_the_line():
    f = to_jax(lambda x, i: x[i])
    with raises_here(IndexError, "index 3 is out of bounds"):
        f(jnp.ones(3), jnp.array(3))
    assert jax.jit(f)(jnp.arange(3.0), 2) == 2
    with raises_here(Exception, "index 3 is out of bounds"):
        jax.jit(f)(jnp.ones(3), 3).block_until_ready()
    with raises_here(ConcretizationError):
        to_jax(lambda x: x if x > 0 else -x)(1.0)


def test_a_variable_is_read_at_each_call():
    f, scale = to_jax(lambda x: scale * x), 2.0
    assert f(1.0) == 2
    scale = 3.0
    assert f(1.0) == 3


def test_import_loads_none_of_the_libraries():
    code = "import sys, funcgrad.interop; print(*{'jax', 'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
