"""Calls of NumPy's functions and ufuncs on traced arrays: unwrap, run, and wrap or write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.matrices import MATRICES, as_numpy_would
from funcgrad.arrays.registry import TRAITS, Traits, unsupported_option
from funcgrad.arrays.roots import follow_root, remember_root
from funcgrad.arrays.traced_array import (
    TracedArray,
    contents,
    is_ordered,
    keeps_c_order,
    unwrap,
    wrap,
)
from funcgrad.arrays.views import view_of, write, written
from funcgrad.core.constants import read_only
from funcgrad.core.dispatch import IMPLEMENTATIONS, implementation, qualified_name
from funcgrad.core.errors import StructureError, TracerConversionError, explain, traceable_or
from funcgrad.core.ir import Value, is_inexact
from funcgrad.core.methods import COMPARISONS
from funcgrad.core.tracer import Tracer
from funcgrad.primitives import checks
from funcgrad.primitives.casts import PYTHON_NUMBERS, cast, real_dtype, result_type
from funcgrad.primitives.families import loop_dtypes
from funcgrad.primitives.shapes import asarray, broadcast_to, holds_tracer

_PLAIN, _SETTINGS = Traits(), {int, bool, type(None)}
_LOOP_CHOICES = ("dtype", "signature", "casting")
_PYTHON_TYPES: dict[str, type] = {"i": int, "f": float, "c": complex}


def call_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    traits = TRAITS.get(function, _PLAIN)
    if traits.raw:
        return implementation(function)(*args, **kwargs)
    if traits.takes_one and args and type(args[0]) is TracedArray:
        is_alone = len(args) == 1 and not kwargs
        if (is_alone or _are_settings(traits, args, kwargs)) and (
            result := _bare_call(function, traits, args[0], args[1:], kwargs)
        ) is not NotImplemented:
            return result
    if not MATRICES.isdisjoint(map(type, args)):
        traced = lambda *xs, **how: call_function(function, xs, how)  # noqa: E731
        return as_numpy_would(function, *args, traced=traced, **kwargs)
    if traits.separately and len(args) > 1:
        return tuple(call_function(function, [x], kwargs) for x in args)
    if (traits.view or traits.mutates) and not args and traits.names[0] in kwargs:
        args = [kwargs.pop(traits.names[0])]
    out = kwargs.pop("out", None)
    if "out" in traits.names[: len(args)]:
        out, args = (
            args[place := traits.names.index("out")],
            [*args[:place], None, *args[place + 1 :]],
        )
    if traits.operands:
        args, kwargs = _settle_weak_operands(traits, args, kwargs)
    if traits.mutates:
        return _mutate(function, args, kwargs)
    values = list(map(unwrap, args))
    options = {name: unwrap(value) for name, value in kwargs.items()}
    result = _run(function, values, options)
    if out is not None:
        return store(out[0] if type(out) is tuple else out, result)
    if traits.view and type(args[0]) is TracedArray:
        rest = values[1:]  # A view that kept the contents would make every write copy them.
        return _views(args[0], result, lambda whole: _run(function, [whole, *rest], options))
    if traits.passes and args and type(args[0]) is TracedArray and result is values[0]:
        return args[0]
    if traits.views_each and traits.views_each(**options):
        return _view_of_each(args, result, lambda *wholes: _run(function, wholes, options))
    if "order" in traits.names:
        order = dict(zip(traits.names, args, strict=False), **kwargs).get("order")
        result = wrap_all(result, traits.ordered and keeps_c_order(order, args))
    else:
        result = wrap_all(result, traits.ordered and is_ordered(args))
    if traits.squared and type(result) is TracedArray:
        result._squared = lambda: traits.squared(*values, **options)
        remember_root(result, result._squared)
    return result


def _are_settings(traits: Traits, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    given = (*traits.names[1 : len(args)], *kwargs)
    are_named = len(args) <= len(traits.names) and traits.settings.issuperset(given)
    return are_named and _are_integers((*args[1:], *kwargs.values()))


def _are_integers(values: tuple[Any, ...]) -> bool:
    for value in values:
        if type(value) not in _SETTINGS and not (type(value) is tuple and _are_integers(value)):
            return False
    return True


def _bare_call(
    function: Any, traits: Traits, x: TracedArray, rest: Sequence[Any], options: dict[str, Any]
) -> Any:
    """Most calls have one array and perhaps an axis, and so nothing to unwrap or convert."""
    if not isinstance(value := contents(x), Tracer):
        return NotImplemented
    rule = IMPLEMENTATIONS[function]
    try:
        result = getattr(rule, "bare", rule)(value, *rest, **options)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:
            return NotImplemented  # The long way says what is wrong with the arguments.
        raise
    if traits.view:
        return _views(x, result, lambda whole: _run(function, [whole, *rest], options))
    if result is value and traits.passes:
        return x
    ordered = traits.ordered and is_ordered(x)
    return wrap(result, False, ordered) if isinstance(result, Tracer) else wrap_all(result, ordered)


def _run(function: Any, values: Sequence[Any], options: dict[str, Any]) -> Any:
    if holds_tracer(values) or (options and holds_tracer(list(options.values()))):
        return implementation(function)(*values, **options)
    if (
        function not in TRAITS
    ):  # It might write to its arguments, which a traced array would not notice.
        values = [read_only(x) if type(x) is np.ndarray else x for x in values]
    return function(*values, **options)


def wrap_all(result: Any, ordered: bool = False) -> Any:
    """`wrap`, also inside the lists and (named) tuples that some functions return."""
    if isinstance(result, list | tuple):
        parts = [wrap_all(part, ordered) for part in result]
        return getattr(type(result), "_make", type(result))(parts)
    return wrap(result, ordered=ordered)


def _views(parent: TracedArray, result: Any, look: Callable[[Value], Any]) -> Any:
    if not isinstance(result, list | tuple):
        return view_of(parent, result, look)
    return type(result)(
        view_of(parent, part, lambda whole, n=n: look(whole)[n]) for n, part in enumerate(result)
    )


def _view_of_each(parents: Sequence[Any], results: Any, look: Callable[..., Any]) -> Any:
    blanks = [np.broadcast_to(False, asarray(unwrap(x)).shape) for x in parents]
    return tuple(
        view_of(x, part, lambda whole, n=n: look(*blanks[:n], whole, *blanks[n + 1 :])[n])
        if type(x) is TracedArray
        else wrap(part)
        for n, (x, part) in enumerate(zip(parents, results, strict=True))
    )


def _mutate(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    place = function is np.ufunc.at
    target, values = args[place], [*args[:place], None, *map(written, args[place + 1 :])]
    options = {name: written(x) if type(x) is TracedArray else x for name, x in kwargs.items()}
    if type(target) is not TracedArray:
        if holds_tracer([*values, *options.values()]):
            raise plain_target()
        values[place] = target
        function(*values, **options)
        return

    def change(whole: Value, consume: bool) -> Value:
        extra = {"consume": consume} if "consume" in TRAITS[function].names else {}
        changed = implementation(function)
        return changed(*values[:place], whole, *values[place + 1 :], **options, **extra)

    write(target, change)


def plain_target() -> Exception:
    problem = "stores a traced value in a plain NumPy array, which would drop its derivative"
    fix = (
        "Or make that array inside the function with zeros(...) or array(plain) of funcgrad.numpy, "
        "or write `a = a + b` for `a += b`."
    )
    return TracerConversionError(explain(problem, traceable_or(fix)))


def store(out: Any, result: Value, casting: Any = "same_kind", where: Any = True) -> Any:
    """Does what `out=` does with a result."""
    result = asarray(result)
    if not np.can_cast(result.dtype, out.dtype, casting):
        problem = f"cannot cast a result of {result.dtype} to the {out.dtype} array that it updates"
        raise TypeError(explain(problem, f"Make that array with dtype={result.dtype}."))
    if result.shape != out.shape and np.broadcast_shapes(result.shape, out.shape) != out.shape:
        problem = f"stores a result of shape {result.shape} in an array of shape {out.shape}"
        raise StructureError(explain(problem, "Write `a = a + b` for `a += b` to let `a` grow."))
    if type(out) is not TracedArray:
        if holds_tracer([result, where]):
            raise plain_target()
        np.copyto(out, result, casting, where)
        return out
    new = broadcast_to(cast(written(result), out.dtype), out.shape)
    write(out, lambda old, _: new if where is True else np.where(where, new, old))
    return out


def is_weak(value: Any) -> bool:
    return type(value) in PYTHON_NUMBERS or (type(value) is TracedArray and value._weak)


def _overflow(value: int) -> Exception:
    problem = f"uses the Python integer {value}, which is out of bounds for the array's dtype"
    return OverflowError(explain(problem, "Convert the array to a wider dtype first."))


def settled(value: Value, dtype: np.dtype[Any]) -> Value:
    """A weak value in the dtype that it has met."""
    narrowed = cast(value, dtype)
    if dtype.kind in "iu" and dtype != value.dtype:
        check(
            np.less(value, 0) if dtype.itemsize == 8 else narrowed != value, value, error=_overflow
        )
    return narrowed


def _settle_weak_operands(
    traits: Traits, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    named = {**dict(zip(traits.names, args, strict=False)), **kwargs}
    operands = {name: x for name, x in named.items() if name in traits.operands and x is not None}
    weak = {name: x for name, x in operands.items() if type(x) is TracedArray and x._weak}
    if weak:
        others = [unwrap(x) for name, x in operands.items() if name not in weak]
        dtype = result_type(*others, *[_PYTHON_TYPES[x.dtype.kind]() for x in weak.values()])
        named.update({name: settled(contents(x), dtype) for name, x in weak.items()})
    positional = [named[name] for name in traits.names[: len(args)]]
    return [*positional, *args[len(positional) :]], {name: named[name] for name in kwargs}


def apply_ufunc(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """The immutable result of a ufunc on the user's values."""
    if (square := _smooth_square(ufunc, inputs)) is not None:
        return square
    values = list(map(unwrap, inputs))
    if not holds_tracer(values):
        return ufunc(*values)
    rule = implementation(ufunc)
    weak = [type(x) is TracedArray and x._weak for x in inputs]
    if any(weak) and len(values) > 1:
        kinds = map(_kind, values, weak)
        for place, wanted in enumerate(loop_dtypes(ufunc, *kinds)[: len(values)]):
            is_exact = wanted.kind in "iu" and ufunc in COMPARISONS.values()
            if weak[place] and not is_exact:
                values[place] = settled(values[place], wanted)
    return rule(*values)


def _kind(value: Any, is_weak_array: bool) -> Any:
    """An operand's dtype, or Python's type for one that is weak."""
    if is_weak_array:
        return _PYTHON_TYPES[value.dtype.kind]
    return type(value) if is_weak(value) else asarray(value).dtype


def _apply_chosen_loop(ufunc: np.ufunc, inputs: Sequence[Any], choice: dict[str, Any]) -> Any:
    """`apply_ufunc` with `dtype=`, `signature=` or `casting=`, by which NumPy picks a loop."""
    values = list(map(unwrap, inputs))
    if not holds_tracer(values):
        return ufunc(*values, **choice)
    weak = [type(x) is TracedArray and x._weak for x in inputs]
    kinds = list(map(_kind, values, weak))
    if not any(isinstance(kind, np.dtype) for kind in kinds):
        kinds = list(map(np.dtype, kinds))
    blanks = (None,) * ufunc.nout
    if (dtype := choice.pop("dtype", None)) is not None:
        choice["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    try:
        loop = ufunc.resolve_dtypes((*kinds, *blanks), **choice)
    except TypeError as error:
        problem = f"gives {qualified_name(ufunc)} a dtype or casting rule that NumPy refuses"
        raise TypeError(explain(problem, f"{error}. Convert with .astype(...).")) from None
    if "signature" not in choice or (dtype is not None and ufunc in COMPARISONS.values()):
        return apply_ufunc(ufunc, inputs)
    converted = [
        (settled if is_number else cast)(x, wanted)
        for x, is_number, wanted in zip(values, weak, loop, strict=False)
    ]
    result = implementation(ufunc)(*converted)
    return tuple(map(cast, result, loop[ufunc.nin :])) if ufunc.nout > 1 else cast(result, loop[-1])


def _smooth_square(ufunc: np.ufunc, inputs: Sequence[Any]) -> Value | None:
    squares = ufunc is np.square or (
        ufunc is np.power and type(inputs[1]) in (int, float) and inputs[1] == 2
    )
    make = getattr(inputs[0], "_squared", None) if squares else None
    return make() if make and isinstance(inputs[0]._value, Tracer) else None


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method != "__call__":
        return call_function(getattr(np.ufunc, method), (ufunc, *inputs), kwargs)
    if not MATRICES.isdisjoint(map(type, inputs)):
        return as_numpy_would(ufunc, *inputs, **kwargs)
    outs = kwargs.pop("out", None) or inputs[ufunc.nin :] or None
    where, casting = unwrap(kwargs.pop("where", True)), kwargs.get("casting", "same_kind")
    choice = {name: x for name in _LOOP_CHOICES if (x := kwargs.pop(name, None)) is not None}
    if unknown := kwargs.keys() - {"order", "subok"}:
        values = list(map(unwrap, inputs))
        options = {name: kwargs[name] for name in unknown} | choice
        if ufunc.signature is None:
            raise unsupported_option(ufunc, f"{min(unknown)}=")
        result = _run(ufunc, values, options)
    else:
        # NumPy does not compute the elements that `where` leaves out, and so gives no warning.
        with np.errstate(all=None if where is True else "ignore"):
            operands = inputs[: ufunc.nin]
            result = (
                _apply_chosen_loop(ufunc, operands, choice)
                if choice
                else apply_ufunc(ufunc, operands)
            )
    results = result if ufunc.nout > 1 else (result,)
    if outs is None and where is not True:
        results = tuple(np.where(where, part, part.dtype.type(0)) for part in results)
    ordered = keeps_c_order(kwargs.get("order"), inputs)
    stored = tuple(
        wrap(part, ordered=ordered) if out is None else store(out, part, casting, where)
        for part, out in zip(results, outs or [None] * ufunc.nout, strict=True)
    )
    if ufunc is np.absolute and outs is None and not choice and where is True:
        remember_square(stored[0], inputs[0])
    elif outs is None and not choice and where is True:
        follow_root(ufunc, inputs, stored[0])
    return stored if ufunc.nout > 1 else stored[0]


def remember_square(magnitude: Any, signed: Any) -> None:
    """Lets `abs(z) ** 2` be computed as a sum of squares, which is smooth at 0."""
    if type(magnitude) is TracedArray and isinstance(z := unwrap(signed), Tracer) and is_inexact(z):
        if real_dtype(z.dtype) == z.dtype:
            magnitude._squared = lambda: np.square(z)
        else:
            magnitude._squared = lambda: np.square(z.real) + np.square(z.imag)


def check(failed: Any, *details: Any, error: Callable[..., Exception]) -> None:
    """Raises `error(*details)`, each taken at the first place where `failed` is true."""
    checks.check(unwrap(failed), *map(unwrap, details), error=error)
