"""NumPy's ufuncs and casts in JAX's operations, with NumPy's results where the two differ."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from funcgrad.compiler.xla.sealing import is_power_of_two
from funcgrad.compiler.xla.table import EXPANSIONS, LOWERINGS, is_real, lowers
from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Array, Equation, Var
from funcgrad.core.primitive import Rule
from funcgrad.primitives.families import broadcast_shape
from funcgrad.primitives.shapes import broadcast_to

_LARGEST_UNROLLED_POWER = 16

for _name in """
    add subtract multiply negative square conjugate absolute copysign nextafter real imag where
    less less_equal greater greater_equal equal not_equal isnan isinf isfinite signbit
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift floor ceil trunc rint
    cbrt exp exp2 expm1 log log2 log10 log1p hypot logaddexp logaddexp2
    sin cos tan arctan arctan2 cosh tanh arctanh
""".split():  # noqa: SIM905
    lowers(_name)(getattr(jnp, _name))

lowers("maximum", is_real)(jnp.maximum)
lowers("minimum", is_real)(jnp.minimum)
lowers("with_derivative")(lambda x, _: x)
lowers("complex")(lambda real, imag: lax.complex(*jnp.broadcast_arrays(real, imag)))
lowers("bitcast")(lambda x, dtype: x.view(dtype))
lowers("sign")(lambda x: jnp.where(x == 0, 0, jnp.sign(x)))

EXPANSIONS.update(
    stop_gradient=lambda x: x,
    end_masks=lambda x: x,
    in_range=lambda x: x,
    with_derivative=lambda x, y: broadcast_to(x, broadcast_shape(x, y)),
)


def _on_either_side(function: Rule, z: Array) -> Array:
    """On a branch cut, the sign of a zero imaginary part picks the side. XLA ignores it."""
    if z.dtype.kind != "c":
        return function(z)
    above = function(lax.complex(z.real, jnp.abs(z.imag)))
    return jnp.where(jnp.signbit(z.imag), jnp.conjugate(above), above)


for _name in ("sqrt", "arcsin", "arccos", "arccosh"):
    lowers(_name)(functools.partial(_on_either_side, getattr(jnp, _name)))


@lowers("arcsinh")
def _arcsinh(z: Array) -> Array:
    if z.dtype.kind != "c":
        return jnp.arcsinh(z)
    turned = _on_either_side(jnp.arcsin, lax.complex(-z.imag, z.real))
    return lax.complex(turned.imag, -turned.real)


@lowers("sinh")
def _sinh(z: Array) -> Array:
    """XLA subtracts two complex exponentials, which cancel near 0."""
    if z.dtype.kind != "c":
        return jnp.sinh(z)
    return lax.complex(jnp.sinh(z.real) * jnp.cos(z.imag), jnp.cosh(z.real) * jnp.sin(z.imag))


@lowers("convert")
def _convert(x: Array, dtype: Any) -> Array:
    if np.dtype(dtype).kind == "b":
        return x != 0
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        # XLA stops at the ends of a narrow type, where NumPy wraps around.
        x = jnp.where(x < 0, x.astype(np.int64).astype(np.uint64), x.astype(np.uint64))
    return x.astype(dtype)


def _true_divide(x: Array, y: Array) -> Array:
    """XLA would multiply by the reciprocal of a divisor that is shared, and make 3 / 10 inexact."""
    return x / (jnp.where(x == x, y, x) if x.dtype.kind == "f" else y)


def _choose_divide(equation: Equation) -> Rule:
    divisor = equation.inputs[1]
    is_alone = type(divisor) is Var and equation.outputs[0].size == 1
    return jnp.divide if is_alone or is_power_of_two(divisor) else _true_divide


LOWERINGS["divide"] = _choose_divide
lowers("direction")(lambda part, length: _true_divide(part, jnp.where(length == 0, 1, length)))


@lowers("reciprocal")
def _reciprocal(x: Array) -> Array:
    return 1 / x if x.dtype.kind in "fc" else _convert(1 / x.astype(np.float64), x.dtype)


@lowers("fmod")
def _fmod(x: Array, y: Array) -> Array:
    x, y = jnp.broadcast_arrays(x, y)
    return lax.rem(x, y if x.dtype.kind == "f" else jnp.where(y == 0, 1, y))


def _overshoots(rest: Array, y: Array) -> Array:
    return (rest != 0) & ((rest < 0) != (y < 0))


@lowers("remainder")
def _remainder(x: Array, y: Array) -> Array:
    rest = _fmod(x, y)
    rest = jnp.where(_overshoots(rest, y), rest + y, rest)
    return jnp.where(rest == 0, jnp.copysign(rest, y), rest) if x.dtype.kind == "f" else rest


@lowers("floor_divide")
def _floor_divide(x: Array, y: Array) -> Array:
    x, y = jnp.broadcast_arrays(x, y)
    rest = _fmod(x, y)
    borrow = _overshoots(rest, y).astype(x.dtype)
    if x.dtype.kind != "f":
        return jnp.where(y == 0, 0, lax.div(x, y) - borrow)
    whole = jnp.rint((x - rest) / y - borrow)
    return jnp.where(y == 0, x / y, jnp.where(whole == 0, jnp.copysign(whole, x / y), whole))


def _integer_power(x: Array, y: Array) -> Array:
    """JAX's own reads only the lowest six bits of the exponent."""
    x, y = jnp.broadcast_arrays(x, y)

    def next_bit(state: Any) -> Any:
        result, base, bits = state
        return jnp.where(bits & 1, result * base, result), base * base, bits >> 1

    return lax.while_loop(lambda state: jnp.any(state[2] > 0), next_bit, (jnp.ones_like(x), x, y))[
        0
    ]


def _complex_power(x: Array, y: Array) -> Array:
    return jnp.where((x == 0) & (y.real > 0), 0, jnp.power(x, y))


def _known_power(exponent: float, x: Array, y: Array) -> Array:
    x = jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, y.shape))
    if exponent == 0.5:
        return _on_either_side(jnp.sqrt, x)
    # Inverting first keeps a small result from passing through an overflow.
    return lax.integer_pow(1 / x if exponent < 0 else x, abs(int(exponent)))


def _choose_power(equation: Equation) -> Rule:
    y = equation.inputs[1]
    is_integer = y.dtype.kind in "iu"
    if type(y) is not Var and (stored := unbroadcast(y)).size == 1 and not stored.imag.any():
        exponent = stored.real.item()
        is_small = (0 if is_integer else -_LARGEST_UNROLLED_POWER) <= exponent
        if exponent == 0.5 or (
            is_small and exponent <= _LARGEST_UNROLLED_POWER and not exponent % 1
        ):
            return functools.partial(_known_power, exponent)
    return _integer_power if is_integer else _complex_power if y.dtype.kind == "c" else jnp.power


LOWERINGS["power"] = _choose_power
