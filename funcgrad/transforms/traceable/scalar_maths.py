"""`math`, `cmath` and Python's own numbers, on traced scalars.

Python raises where NumPy gives NaN, and programs catch those errors, so they are raised here too.
"""

from __future__ import annotations

import cmath
import functools
import importlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, unwrap, wrap
from funcgrad.arrays.weak_types import python_bool
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.sources import user_source
from funcgrad.core.tracer import Tracer, concrete, known_contents
from funcgrad.primitives.casts import cast, make_complex
from funcgrad.primitives.checks import check, interception
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.jit.paths import assume_not, is_doubted, may_fail, path_error
from funcgrad.transforms.traceable import foreign, libraries
from funcgrad.transforms.traceable.calls import special
from funcgrad.transforms.traceable.journal import journal
from funcgrad.transforms.traceable.shadows import ATOMS, ordinary
from funcgrad.transforms.traceable.swaps import swaps

LARGEST = 1 << 62
"""Python's integers have no limit. A traced one is assumed to stay within this."""


def _special(name: str) -> Callable[..., Any]:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


def _log(x: Array, base: Array = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_BOTH: dict[str, Any] = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos,
    "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh,
    "acosh": np.arccosh, "atanh": np.arctanh, "exp": np.exp, "log": _log, "log10": np.log10,
    "sqrt": np.sqrt, "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite,
}  # fmt: skip
_REAL: dict[str, Any] = {
    "atan2": np.arctan2, "expm1": np.expm1, "exp2": np.exp2, "log1p": np.log1p, "log2": np.log2,
    "cbrt": np.cbrt, "fabs": np.abs, "copysign": np.copysign, "fmod": np.fmod, "pow": np.power,
    "degrees": np.degrees, "radians": np.radians, "erf": _special("erf"), "erfc": _special("erfc"),
    "gamma": _special("gamma"), "lgamma": _special("gammaln"), "fma": lambda x, y, z: x * y + z,
    "hypot": lambda *xs: functools.reduce(np.hypot, xs) if len(xs) > 1 else np.abs(*xs),
    "remainder": lambda x, y: x - y * np.rint(x / y), "ldexp": lambda x, n: x * np.exp2(n),
    "nextafter": np.nextafter, "ulp": lambda x: np.spacing(abs(x)), "frexp": np.frexp,
    "modf": lambda x: (x - np.trunc(x), np.trunc(x)),
}  # fmt: skip
_COMPLEX: dict[str, Any] = {"phase": np.angle, "polar": lambda z: (np.abs(z), np.angle(z))}

_NEVER_RAISE = frozenset([
    "atan", "atan2", "tanh", "asinh", "fabs", "copysign", "cbrt", "degrees", "radians", "erf",
    "erfc", "hypot", "modf", "frexp", "ulp", "nextafter", "isnan", "isinf", "isfinite", "phase",
])  # fmt: skip
_DOMAINS: dict[Any, Callable[..., Array]] = {
    math.sqrt: lambda x: x < 0,
    math.log2: lambda x: x <= 0,
    math.log10: lambda x: x <= 0,
    math.log: lambda x, base=2.0: (x <= 0) | (base <= 0) | (base == 1),
    math.sin: np.isinf,
    math.cos: np.isinf,
    math.tan: np.isinf,
}
"""Where a function raises, if that can be told without waiting for its result."""


def scalar(x: Any, kind: type = float) -> Array:
    """An argument as `float(x)` or `complex(x)` would take it, as an immutable value."""
    if type(x) is TracedArray:
        if (value := contents(x)).shape or (value.dtype.kind == "c" and kind is float):
            kind(
                np.zeros(value.shape, value.dtype) if value.shape else x.__class__(0)
            )  # It raises.
            value = np.real(value.reshape(()))
        return cast(value, kind)
    if (own := special(x, f"__{kind.__name__}__") or special(x, "__float__")) is not None:
        return scalar(own(), kind)
    if isinstance(x, str | bytes):
        raise TypeError(f"must be real number, not {type(x).__name__}")
    return np.dtype(kind).type(kind(x))


def as_python(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(as_python, value))
    is_unknown_truth = value.dtype.kind == "b" and isinstance(value, Tracer)
    return python_bool(value) if is_unknown_truth else wrap(value, weak=True)


def _replayed(function: Callable[..., Any], *values: Any) -> Exception:
    """The error that Python gives for these numbers."""
    try:
        function(*[x.item() for x in values])
    except Exception as error:
        error.add_note(explain("has raised it", "").strip())
        return error
    return path_error(user_source(), "meets numbers for which Python and NumPy differ")


def _known(values: Sequence[Array]) -> list[Any] | None:
    found = list(map(known_contents, values))
    return None if any(x is None for x in found) else [x.item() for x in found]  # type: ignore[union-attr]


def _spoils(result: Array, values: Sequence[Array]) -> Array:
    return functools.reduce(operator.and_, map(np.isfinite, values), ~np.isfinite(result))


def _swap(function: Any, formula: Callable[..., Any], kind: type) -> None:
    may_raise, domain = function.__name__ not in _NEVER_RAISE, _DOMAINS.get(function)

    @swaps(function)
    def apply(*args: Any) -> Any:
        if ATOMS.issuperset(map(type, args)) or (book := journal()) is None:
            return function(*args)
        values = [scalar(x if type(x) is TracedArray else ordinary(x, book), kind) for x in args]
        if (numbers := _known(values)) is not None:
            if function is math.ldexp:
                numbers[1] = int(numbers[1])
            plain = function(*numbers)
            if not any(isinstance(x, Tracer) for x in values):
                return plain
            if function is math.sqrt and type(args[0]) is TracedArray:
                return _weakened(np.sqrt(wrap(values[0])))
            return as_python(formula(*values))
        if domain is not None:
            check(domain(*values), *values, error=functools.partial(_replayed, function))
        if function is math.sqrt:
            return _weakened(np.sqrt(wrap(values[0])))
        result = formula(*values)
        if (
            may_raise
            and domain is None
            and not is_doubted(user_source())
            and type(result) is not tuple
        ):
            may_fail()
            check(_spoils(result, values), *values, error=functools.partial(_replayed, function))
        return as_python(result)


def _weakened(root: Any) -> Any:
    """A root made as the user's `np.sqrt` makes it, which knows its own square."""
    if type(root) is not TracedArray:
        return root.item()
    root._weak = True
    return root


for _module, _kind, _table in ((math, float, _BOTH | _REAL), (cmath, complex, _BOTH | _COMPLEX)):
    for _name, _formula in _table.items():
        if hasattr(_module, _name):
            _swap(getattr(_module, _name), _formula, _kind)
_swap(cmath.rect, lambda r, angle: make_complex(r * np.cos(angle), r * np.sin(angle)), float)


def operate_as_python(name: str, native: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`/`, `//`, `%` or `**` of Python's numbers, one of which is traced."""
    if name != "pow":
        if type(b) is not TracedArray:
            native(1, b)
        elif (numbers := _known([divisor := contents(b)])) is not None:
            native(a.__class__(1), numbers[0])
        else:
            error = functools.partial(_replayed, functools.partial(native, a.__class__(1)))
            check(divisor == 0, divisor, error=error)
        return native(a, b)
    values = [asarray(unwrap(a)), asarray(unwrap(b))]
    kinds = {x.dtype.kind for x in values}
    if (numbers := _known(values)) is not None:
        wanted = type(native(*numbers))
    elif type(b) is int and b >= 0:
        result = native(a, b)
        if interception.get() is not None and kinds != {"i"}:  # Else an overflow just gives inf.
            error = functools.partial(_replayed, native)
            check(_spoils(unwrap(result), values), *values, error=error)
        return result
    else:
        wanted = (
            int if kinds == {"i"} and type(b) is not int else complex if "c" in kinds else float
        )
        base, exponent = values
        if wanted is not complex:
            changes = (
                exponent < 0 if wanted is int else (base < 0) & (exponent != np.floor(exponent))
            )
            if holds_after_all(changes, "raises a number to a power that changes its type"):
                wanted = float if wanted is int else complex
        error = functools.partial(_replayed, native)
        check((base == 0) & (np.real(exponent) < 0), *values, error=error)
    if wanted is not int and a.__class__ is not wanted:
        a = as_python(cast(values[0], wanted))
    return native(a, b)


def holds_after_all(unlikely: Array, problem: str) -> bool:
    """False, on the assumption that `unlikely` is. Once that has failed, it is guarded instead."""
    if isinstance(unlikely, Tracer) and not is_doubted(site := (user_source(), problem)):
        assume_not(unlikely, site, problem)
        return False
    return bool(np.any(concrete(np.any(unlikely), problem)))


def _whole(function: Any, formula: Callable[[Array], Array], method: str) -> Callable[..., Any]:
    """For the functions that give an int."""

    def apply(*args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or type(args[0]) in ATOMS or (book := journal()) is None:
            return function(*args, **kwargs)
        if type(x := ordinary(args[0], book)) is not TracedArray:
            own = special(x, method)
            return function(x) if own is None else own()
        if x.shape or x.dtype.kind == "c":
            function(np.zeros(x.shape, x.dtype) if x.shape else x.__class__(0))
        value: Array = contents(x).reshape(())
        if known_contents(value) is None:
            if value.dtype.kind != "f":
                return as_python(cast(value, np.int64))
            if not holds_after_all(
                ~(abs(value) < LARGEST), "makes an integer of too large a number"
            ):
                return as_python(cast(formula(value), np.int64))
        return function(concrete(value, "converts a traced value to int").item())

    return apply


swaps(int)(_whole(int, lambda x: x, "__int__"))
for _name in ("floor", "ceil", "trunc"):
    swaps(getattr(math, _name))(_whole(getattr(math, _name), getattr(np, _name), f"__{_name}__"))
_round_to_int = _whole(round, np.rint, "__round__")


@swaps(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _round_to_int(number)
    if type(number) is not TracedArray:
        return (special(number, "__round__") or functools.partial(round, number))(ndigits)
    if (numbers := _known([contents(number)])) is not None and number._weak:
        return round(numbers[0], ndigits)
    rounded: Any = np.round(number, ndigits)
    return as_python(contents(rounded)) if number._weak else rounded


@swaps(float)
def _float(*args: Any) -> Any:
    if args and type(args[0]) is str:
        foreign.warn_if_read_back(args[0], journal())
    if not args or type(x := args[0]) in ATOMS or (book := journal()) is None:
        return float(*args)
    if type(x := ordinary(x, book)) is TracedArray and x._weak and x.dtype.kind == "f":
        return x
    is_involved = type(x) is TracedArray or special(x, "__float__") is not None
    return as_python(scalar(x)) if is_involved else float(x)


@swaps(complex)
def _complex(*args: Any, **kwargs: Any) -> Any:
    parts = [*args, *kwargs.values()]
    if ATOMS.issuperset(map(type, parts)) or (book := journal()) is None:
        return complex(*args, **kwargs)
    real, imag = ordinary((lambda real=0.0, imag=0.0: (real, imag))(*args, **kwargs), book)
    a, b = scalar(real, complex), scalar(imag, complex)
    if not np.iscomplexobj(real) and not np.iscomplexobj(imag):
        return as_python(make_complex(a.real, b.real))
    return as_python(make_complex(a.real - b.imag, a.imag + b.real))


def _swap_closeness(function: Any, kind: type) -> None:
    @swaps(function)
    def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
        if TracedArray not in map(type, (a, b, rel_tol, abs_tol)) or (book := journal()) is None:
            return function(a, b, rel_tol=rel_tol, abs_tol=abs_tol)
        x, y = scalar(a, kind), scalar(b, kind)
        with np.errstate(invalid="ignore"):
            allowed = np.maximum(scalar(rel_tol) * np.maximum(abs(x), abs(y)), scalar(abs_tol))
            result = as_python((x == y) | (np.isfinite(x - y) & (abs(x - y) <= allowed)))
        libraries.note_equality(result, (a, b), book)
        return result


_swap_closeness(math.isclose, float)
_swap_closeness(cmath.isclose, complex)
