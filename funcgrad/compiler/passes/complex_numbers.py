"""Rewrites work on complex arrays onto their real and imaginary parts, which fuse and vectorise.

    w = z * z; r = abs(w)     ->     x, y = parts(z); r = hypot(x*x - y*y, x*y + y*x)

Each rule ends by interleaving its results, and the next rule looks through that, so it is dead
code except where a result, LAPACK or an FFT needs the array in NumPy's layout.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.passes import complex_functions
from funcgrad.compiler.passes.complex_functions import COMPLEX_VALUED, REAL_VALUED, Parts
from funcgrad.compiler.passes.operations import reinterpret
from funcgrad.compiler.passes.rewriting import is_constant, made_by
from funcgrad.core.ir import Array, Params, Program, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import map_inner_programs
from funcgrad.core.recording import evaluate, record
from funcgrad.primitives import control
from funcgrad.primitives.casts import cast, make_complex, real_dtype
from funcgrad.primitives.contraction import Labels, contract
from funcgrad.primitives.families import broadcast_shape, zeros_like
from funcgrad.primitives.kinds import MOVES, named
from funcgrad.primitives.reductions import Axes, argmax, argmin, argsort, reduce_max, reduce_min
from funcgrad.primitives.shapes import broadcast_to, concatenate, move_axis, reshape, transpose

_PART_BY_PART = MOVES | named("add", "subtract", "negative", "rint", "where", "sum", "cumsum")
_LARGEST_MULTIPLIED_POWER = 99
_LONGEST_UNROLLED_PRODUCT = 8


def _is_complex(x: Array) -> bool:
    """Extended precision has no kernels, and is left whole."""
    return x.dtype.char in "FD"


def _interleaved(real: Array, imag: Array) -> Array:
    shape = broadcast_shape(real, imag)
    halves = [reshape(broadcast_to(part, shape), (*shape, 1)) for part in (real, imag)]
    dtype = np.result_type(real.dtype, np.complex64)
    whole = reinterpret(concatenate(halves, len(shape)), shape=shape, dtype=dtype)
    return whole[()] if is_constant(whole) else whole


def _parts(z: Array) -> Parts:
    if is_constant(z):
        return z.real, z.imag
    viewed = made_by(z, "reinterpret")
    joined = viewed and made_by(viewed[0][0], "concatenate")
    if joined and [half.shape for half in joined[0]] == [(*z.shape, 1)] * 2:
        return reshape(joined[0][0], z.shape), reshape(joined[0][1], z.shape)
    pairs = reinterpret(z, shape=(*z.shape, 2), dtype=real_dtype(z.dtype))
    return pairs[..., 0], pairs[..., 1]


def _converted(x: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "b":
        return x != 0
    if dtype.kind != "c":
        return cast(x.real, dtype)
    parts = _parts(x) if _is_complex(x) else (x, zeros_like(x))
    return _interleaved(*[cast(part, real_dtype(dtype)) for part in parts])


def _contraction(z: Array, w: Array, labels: Labels) -> Array:
    (a, b), (c, d), product = _parts(z), _parts(w), functools.partial(contract, labels=labels)
    return _interleaved(product(a, c) - product(b, d), product(a, d) + product(b, c))


def _power(z: Array, exponent: Array) -> Array:
    """As in NumPy, a small whole power is a product, which is exact for exact parts."""
    if is_constant(exponent) and exponent.size == 1:
        z, n = broadcast_to(z, broadcast_shape(z, exponent)), exponent.item()
        if n == 0.5:
            return np.sqrt(z)
        if 0 < abs(n.real) <= _LARGEST_MULTIPLIED_POWER and n == int(n.real):
            result = z
            for bit in f"{abs(int(n.real)):b}"[1:]:
                result = np.square(result) * z if bit == "1" else np.square(result)
            return result if n.real > 0 else np.reciprocal(result)
    return _interleaved(*complex_functions.power(*_parts(z), *_parts(exponent)))


def _running_product(z: Array, axis: int) -> Array:
    rows = move_axis(z, axis, 0)
    if len(rows) <= _LONGEST_UNROLLED_PRODUCT:
        totals = [rows[:1]]
        for place in range(1, len(rows)):
            totals.append(totals[-1] * rows[place : place + 1])
        return move_axis(concatenate(totals, 0), 0, axis)
    body = record(lambda total, row: [total * row] * 2, [rows[0]] * 2, "cumprod")[0]
    layout = {"length": len(rows) - 1, "reverse": False, "constants": 0, "carries": 1}
    rest = control.scan(rows[0], rows[1:], body=body, **layout)[1]
    return move_axis(concatenate([rows[:1], rest], 0), 0, axis)


def _gathered_first(z: Array, axes: Axes) -> Array:
    """`z` with `axes` merged into one, which comes first."""
    kept = [axis for axis in range(z.ndim) if axis not in axes]
    shape = math.prod(z.shape[axis] for axis in axes), *(z.shape[axis] for axis in kept)
    return reshape(transpose(z, [*axes, *kept]), shape)


def _first_extreme(reduce: Primitive, worst: float, z: Array, axis: int) -> Array:
    """The place of the first NaN, or else of the first best by real and then imaginary part."""
    z = move_axis(z, axis, 0)
    (x, y), is_nan = _parts(z), np.isnan(z)
    is_best = x == reduce(x, axes=(0,))
    is_best &= y == reduce(np.where(is_best, y, worst), axes=(0,))
    return argmax(np.where(np.any(is_nan, 0), is_nan, is_best), axis=0)


def _extreme(find: Primitive, z: Array, axes: Axes) -> Array:
    rows = _gathered_first(z, axes)
    return np.take_along_axis(rows, find(rows, axis=0)[None], 0)[0]


def _sorting_order(z: Array, axis: int) -> Array:
    """Stable sorts by each key, the least significant first."""
    x, y = _parts(z)
    order = argsort(y, axis=axis)
    for key in (x, 2 * np.isnan(x) + np.isnan(y)):
        ranks = argsort(np.take_along_axis(key, order, axis), axis=axis)
        order = np.take_along_axis(order, ranks, axis)
    return order


_RULES: dict[str, Callable[..., Array]] = {
    "contract": _contraction,
    "power": _power,
    "cumprod": _running_product,
    "prod": lambda z, axes: _running_product(_gathered_first(z, axes), 0)[-1],
    "argmax": functools.partial(_first_extreme, reduce_max, -np.inf),
    "argmin": functools.partial(_first_extreme, reduce_min, np.inf),
    "max": functools.partial(_extreme, argmax),
    "min": functools.partial(_extreme, argmin),
    "argsort": _sorting_order,
}


def _split(values: Sequence[Array]) -> list[Array]:
    return [part for x in values for part in ((x.real, x.imag) if _is_complex(x) else (x,))]


def _rejoined(parts: Sequence[Array], likes: Sequence[Array]) -> list[Array]:
    rest = iter(parts)
    return [make_complex(next(rest), next(rest)) if _is_complex(x) else next(rest) for x in likes]


def _split_types(likes: Sequence[Array]) -> list[Var]:
    return [
        Var(x.shape, real_dtype(x.dtype)) if _is_complex(x) else x
        for x in likes
        for _ in range(1 + _is_complex(x))
    ]


def _taking_parts(program: Program) -> Program:
    def run(*parts: Array) -> list[Array]:
        return _split(evaluate(program, _rejoined(parts, program.inputs)))

    return record(run, _split_types(program.inputs), "jit")[0]


def _control_flow(primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
    """Loops and branches take and return parts, so that a carry is updated in place."""
    types = primitive.infer(*operands, **params)
    if not any(map(_is_complex, (*operands, *types))):
        return NotImplemented
    changed = map_inner_programs(params, _taking_parts)
    if "constants" in params:
        changed["constants"] = len(_split_types(operands[: params["constants"]]))
    if "carries" in params:
        changed["carries"] = len(_split_types(types[: params["carries"]]))
    return _rejoined(primitive(*_split(operands), **changed), types)


def on_parts(primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
    name = primitive.name
    if primitive in control.FLOW:
        return _control_flow(primitive, operands, params)
    if name == "complex" and operands[0].dtype.char in "fd":
        return _interleaved(*operands)
    if name == "convert":
        chars = {operands[0].dtype.char, np.dtype(params["dtype"]).char}
        is_ours = chars & {"F", "D"} and "G" not in chars
        return _converted(operands[0], np.dtype(params["dtype"])) if is_ours else NotImplemented
    if not any(map(_is_complex, operands)):
        return NotImplemented
    if primitive in _PART_BY_PART:
        pairs = [_parts(x) if _is_complex(x) else (x, x) for x in operands]
        return _interleaved(*[primitive(*side, **params) for side in zip(*pairs, strict=True)])
    if not all(x.size for x in operands):
        return NotImplemented
    if name in _RULES:
        return _RULES[name](*operands, **params)
    if name in REAL_VALUED:
        return REAL_VALUED[name](*[part for z in operands for part in _parts(z)])
    if name in COMPLEX_VALUED:
        return _interleaved(*COMPLEX_VALUED[name](*[part for z in operands for part in _parts(z)]))
    return NotImplemented
