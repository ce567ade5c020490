"""What each elementwise primitive computes, with NumPy's results for NaN, zero and overflow."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.compiler.loops.expressions import (
    BOOL,
    F32,
    F64,
    Node,
    binary,
    bitcast,
    constant,
    convert,
    routine,
    select,
    unary,
)
from funcgrad.compiler.loops.maths import FUNCTIONS
from funcgrad.core.ir import Equation
from funcgrad.primitives.families import Elementwise

Formula = Callable[..., Node]


@functools.cache
def is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or dtype in (F32, F64)


def _is_float(x: Node) -> bool:
    return x.dtype.kind == "f"


def add(x: Node, y: Node) -> Node:
    return x | y if x.dtype == BOOL else x + y


def multiply(x: Node, y: Node) -> Node:
    return x & y if x.dtype == BOOL else x * y


def maximum(x: Node, y: Node) -> Node:
    larger = select(x > y, x, y)
    return select(x.differs(x), x, larger) if _is_float(x) else larger


def minimum(x: Node, y: Node) -> Node:
    smaller = select(x < y, x, y)
    return select(x.differs(x), x, smaller) if _is_float(x) else smaller


def identity(combine: Formula, dtype: np.dtype[Any]) -> Node:
    """The value with which a reduction by `combine` starts."""
    if combine in (add, multiply):
        return constant(combine is multiply, dtype)
    if dtype.kind in "iu":
        return constant(np.iinfo(dtype).min if combine is maximum else np.iinfo(dtype).max, dtype)
    lowest, highest = (False, True) if dtype == BOOL else (-np.inf, np.inf)
    return constant(lowest if combine is maximum else highest, dtype)


def _absolute(x: Node) -> Node:
    return unary("fabs", x) if _is_float(x) else select(x < 0, -x, x) if x.dtype.kind == "i" else x


def _sign(x: Node) -> Node:
    rest = select(x.differs(x), x, 0) if _is_float(x) else x
    return select(x > 0, 1, rest if x.dtype.kind == "u" else select(x < 0, -1, rest))


def _truncated(x: Node, y: Node) -> tuple[Node, Node]:
    """C's integer quotient and remainder, but 0 for division by 0, and no trap for min / -1."""
    is_minus_one = y.equals(-1) if y.dtype.kind == "i" else constant(False, BOOL)
    safe = select(y.equals(0) | is_minus_one, 1, y)
    quotient = select(is_minus_one, -x, binary("quotient", x, safe))
    return select(y.equals(0), 0, quotient), binary("residue", x, safe)


def _fmod(x: Node, y: Node) -> Node:
    return FUNCTIONS["fmod"](x, y) if _is_float(x) else _truncated(x, y)[1]


def _overshoots(rest: Node, y: Node) -> Node:
    return rest.differs(0) & ((rest < 0) ^ (y < 0))


def _remainder(x: Node, y: Node) -> Node:
    rest = _fmod(x, y)
    rest = select(_overshoots(rest, y), rest + y, rest)
    return select(rest.equals(0), binary("copysign", rest, y), rest) if _is_float(x) else rest


def _floor_divide(x: Node, y: Node) -> Node:
    rest = _fmod(x, y)
    borrow = convert(_overshoots(rest, y), x.dtype)
    if not _is_float(x):
        return _truncated(x, y)[0] - borrow
    whole = unary("rint", (x - rest) / y - borrow)
    whole = select(whole.equals(0), binary("copysign", whole, x / y), whole)
    return select(y.equals(0), x / y, whole)


@routine
def _integer_power(x: Node, y: Node) -> Node:
    result = x.like(1)
    for bit in range(8 * x.dtype.itemsize):
        result, x = select(((y >> bit) & 1).differs(0), result * x, result), x * x
    return result


def _shift(x: Node, y: Node, left: bool) -> Node:
    bits = 8 * x.dtype.itemsize
    fits, count = bitcast(y, np.dtype(f"u{y.dtype.itemsize}")) < bits, y & (bits - 1)
    if left or x.dtype.kind == "u":
        return select(fits, x << count if left else x >> count, 0)
    return x >> select(fits, count, bits - 1)


def _rounding(op: str) -> Formula:
    return lambda x: unary(op, x) if _is_float(x) else x


def _float_test(test: Formula, otherwise: bool) -> Formula:
    return lambda x: test(x) if _is_float(x) else constant(otherwise, BOOL)


def _reciprocal(x: Node) -> Node:
    return 1 / x if _is_float(x) else convert(1 / convert(x, F64), x.dtype)


FORMULAS: dict[str, Formula] = {
    **FUNCTIONS,
    "add": add,
    "in_range": lambda index: index,
    "subtract": operator.sub,
    "multiply": multiply,
    "divide": operator.truediv,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "reciprocal": _reciprocal,
    "sqrt": lambda x: unary("sqrt", x),
    "direction": lambda part, length: part / select(length.equals(0), 1, length),
    "power": lambda x, y: (FUNCTIONS["power"] if _is_float(x) else _integer_power)(x, y),
    "absolute": _absolute,
    "sign": _sign,
    "copysign": lambda x, y: binary("copysign", x, y),
    "maximum": maximum,
    "minimum": minimum,
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Node.equals,
    "not_equal": Node.differs,
    "isnan": _float_test(lambda x: x.differs(x), False),
    "isinf": _float_test(lambda x: unary("fabs", x).equals(np.inf), False),
    "isfinite": _float_test(lambda x: unary("fabs", x) < np.inf, True),
    "signbit": lambda x: bitcast(x, np.dtype(f"i{x.dtype.itemsize}")) < 0,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, y: _shift(x, y, left=True),
    "right_shift": lambda x, y: _shift(x, y, left=False),
    "where": select,
    "convert": convert,
    "bitcast": bitcast,
}

COMBINERS: dict[str, Formula] = {
    "sum": add, "prod": multiply, "max": maximum, "min": minimum,
    "cumsum": add, "cumprod": multiply,
}  # fmt: skip


def has_formula(equation: Equation) -> bool:
    name = equation.primitive.name
    if not isinstance(equation.primitive, Elementwise) or name not in FORMULAS:
        return False
    dtypes = {x.dtype for x in equation.inputs[name == "where" :]}
    if name == "bitcast":
        return BOOL not in (*dtypes, equation.outputs[0].dtype)
    return len(dtypes) == 1
