"""NumPy's functions on padded arrays. Any other needs the true size, which is then guarded."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import check
from funcgrad.arrays.registry import normalize_axes
from funcgrad.arrays.traced_array import is_unknown
from funcgrad.core.errors import explain
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control.bodies import bounds, integer, most
from funcgrad.transforms.traceable.control.padded import (
    FUNCTIONS,
    Extent,
    NeedsSize,
    Padded,
    broadcast,
    fitted,
    made,
    moved,
    parts_of,
    require_equal,
)
from funcgrad.transforms.traceable.control.windows import read, write
from funcgrad.transforms.traceable.journal import journal
from funcgrad.transforms.traceable.libraries import RESIZABLE

_LARGEST_MADE = 1 << 20


def elementwise(function: Any, *operands: Any, **options: Any) -> Any:
    out = options.pop("out", None)
    if options.keys() - {"dtype"} or len(operands) > getattr(function, "nin", 3):
        raise NeedsSize
    arrays, extents = broadcast(operands)
    result = callee(function)(*arrays, **options)
    if type(result) is tuple:
        return tuple(made(part, extents) for part in result)
    if out is None:
        return made(result, extents)
    write(out := out[0] if type(out) is tuple else out, ..., made(result, extents))
    return out


def rule_for(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        def tried(function: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return rule(function, *args, **{k: x for k, x in kwargs.items() if x is not None})
            except TypeError as error:
                if error.__traceback__.tb_next is None:  # type: ignore[union-attr]
                    raise NeedsSize from None  # An option that the rule does not know.
                raise

        FUNCTIONS.update(dict.fromkeys(functions, tried))
        return rule

    return register


@rule_for(np.ufunc)
def _ufunc(ufunc: np.ufunc, *operands: Any, **options: Any) -> Any:
    if ufunc is np.matmul and len(operands) == 2 and not options:
        return _product(ufunc, *operands)
    if ufunc.signature is not None:
        raise NeedsSize
    return elementwise(ufunc, *operands, **options)


@rule_for(np.clip, np.where)
def _of_three(function: Any, x: Any, low: Any, high: Any, out: Any = None) -> Any:
    return elementwise(function, x, low, high, **({} if out is None else {"out": out}))


@rule_for(np.real, np.imag, np.copy, np.round, np.around, np.nan_to_num, np.angle, np.sinc,
          np.zeros_like, np.ones_like, np.empty_like, np.full_like)  # fmt: skip
def _of_one(function: Any, x: Any, *args: Any, **options: Any) -> Any:
    if type(x) is not Padded or Padded in map(type, args) or "shape" in options:
        raise NeedsSize
    return Padded(callee(function)(x.data, *args, **options), x.extents)


@rule_for(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.atleast_1d, np.ravel)
def _converted(function: Any, x: Any, dtype: Any = None) -> Any:
    if type(x) is not Padded or (function is np.ravel and x.ndim > 1):
        raise NeedsSize
    if dtype is not None and function is not np.ravel and x.dtype != dtype:
        return x.astype(dtype)
    return x.copy() if function is np.array else x


rule_for(np.shape)(lambda _, x: x.shape)
rule_for(np.ndim)(lambda _, x: x.ndim if type(x) is Padded else 1 + np.ndim(x[0]))
rule_for(np.size)(lambda _, x, axis=None: x.size if axis is None else x.shape[axis])
rule_for(np.iscomplexobj, np.isrealobj, np.isscalar)(lambda function, x: function(x.data))
rule_for(np.count_nonzero)(lambda _, x, axis=None: np.sum(np.not_equal(x, 0), axis=axis))


@rule_for(np.transpose)
def _transposed(function: Any, x: Padded, axes: Any = None) -> Any:
    order = range(x.ndim)[::-1] if axes is None else axes
    return Padded(x.data.transpose(tuple(order)), [x.extents[axis] for axis in order])


@rule_for(np.flip)
def _flipped(function: Any, x: Padded, axis: Any = None) -> Any:
    axes = normalize_axes(axis, x.ndim)
    return read(x, tuple(slice(None, None, -1 if n in axes else None) for n in range(x.ndim)))


@rule_for(np.diff)
def _differences(function: Any, x: Padded, axis: int = -1) -> Any:
    before = (slice(None),) * (axis % x.ndim)
    return np.subtract(read(x, (*before, slice(1, None))), read(x, (*before, slice(-1))))


def _empty() -> Exception:
    problem = "takes the largest or smallest element of a zero-size array"
    return ValueError(explain(problem, "Check first that the array is not empty."))


def _neutral(function: Any, dtype: np.dtype[Any]) -> Any:
    name = function.__name__
    if name.endswith(("max", "min")):
        info: Any = np.iinfo(dtype) if dtype.kind in "iu" else None
        low, high = (
            (info.min, info.max) if info else (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
        )
        return low if name.endswith("max") else high
    return name in ("prod", "all", "cumprod")


def _count(x: Padded, axes: tuple[int, ...]) -> Any:
    return math.prod(x.shape[axis] for axis in axes)


@rule_for(np.sum, np.nansum, np.prod, np.max, np.min, np.amax, np.amin, np.any, np.all)
def _reduced(
    function: Any, x: Any, axis: Any = None, *, keepdims: bool = False, **options: Any
) -> Any:
    if type(x) is not Padded or options.keys() - {"dtype", "initial"} or not x.data.size:
        raise NeedsSize
    axes = normalize_axes(axis, x.ndim)
    if function.__name__.endswith(("max", "min")) and "initial" not in options:
        check(np.equal(_count(x, axes), 0), error=_empty)
    data = callee(function)(
        x.filled(_neutral(function, x.dtype)), axes, keepdims=keepdims, **options
    )
    kept = [
        (n not in axes) and extent or None
        for n, extent in enumerate(x.extents)
        if keepdims or n not in axes
    ]
    return made(data, kept)


@rule_for("logsumexp")
def _logsumexp(function: Any, x: Any) -> Any:
    if type(x) is not Padded or x.dtype.kind != "f":
        raise NeedsSize
    return callee(function)(x.filled(-np.inf))


@rule_for(np.average)
def _average(function: Any, x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(np.mean, x, axis)
    if np.ndim(x) != np.ndim(weights):
        raise NeedsSize
    total = np.sum(weights, axis)
    check(np.any(np.equal(total, 0)), error=_weightless)
    return np.true_divide(np.sum(np.multiply(x, weights), axis), total)


def _weightless() -> Exception:
    return ZeroDivisionError(explain("averages with weights that sum to zero", "Check them."))


@rule_for(np.nanmean)
def _nanmean(function: Any, x: Any, axis: Any = None) -> Any:
    return np.true_divide(np.nansum(x, axis), np.sum(np.invert(np.isnan(x)), axis))


@rule_for(np.mean)
def _mean(function: Any, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _reduced(np.sum, x, axis, keepdims=keepdims)
    return np.true_divide(total, _count(x, normalize_axes(axis, x.ndim)))


@rule_for(np.var, np.std)
def _spread(
    function: Any, x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    squares = (
        np.square(np.abs(gaps))
        if (gaps := np.subtract(x, _mean(np.mean, x, axis, keepdims=True))).dtype.kind == "c"
        else np.square(gaps)
    )
    count = most(_count(x, normalize_axes(axis, x.ndim)) - ddof, 0)
    variance = np.true_divide(np.sum(squares, axis, keepdims=keepdims), count)
    return variance if function is np.var else np.sqrt(variance)


@rule_for(np.linalg.norm)
def _norm(function: Any, x: Any, ord: Any = None, axis: Any = None) -> Any:
    is_of_vectors = type(x) is Padded and (x.ndim == 1 or type(axis) is int)
    if type(x) is not Padded or not (ord is None or (is_of_vectors and ord > 0)):
        raise NeedsSize
    axes = normalize_axes(axis, x.ndim)
    counted = np.where(x.counted(axes), x.data, x.dtype.type(0))
    return made(function(counted, ord, axis), [e for n, e in enumerate(x.extents) if n not in axes])


@rule_for(np.argmax, np.argmin)
def _place_of(function: Any, x: Padded) -> Any:
    if x.ndim != 1:
        raise NeedsSize
    data, (length,) = x.packed()
    check(np.equal(length, 0), error=_empty)
    return function(Padded(data, [Extent(0, length)]).filled(_neutral(function, x.dtype)))


@rule_for(np.cumsum, np.cumprod)
def _running(function: Any, x: Padded, axis: Any = None) -> Any:
    if axis is None and x.ndim > 1:
        raise NeedsSize
    return Padded(function(x.filled(_neutral(function, x.dtype)), axis), x.extents)


def _vector(x: Any) -> tuple[Any, Any]:
    """An array that starts with its elements, and their number."""
    if type(x) is not Padded or x.ndim != 1 or not x.data.size:
        raise NeedsSize
    data, (length,) = x.packed()
    return data, length


@rule_for(np.trapezoid)
def _trapezoid(function: Any, y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    if np.ndim(y) != 1 or np.ndim(x if x is not None else y) != 1:
        raise NeedsSize
    y, widths = made(*parts_of(y)), dx if x is None else callee(np.diff)(x)
    sums = callee(np.add)(read(y, slice(1, None)), read(y, slice(-1)))
    return np.sum(callee(np.multiply)(widths, sums)) / 2


@rule_for(np.interp)
def _interpolated(function: Any, x: Any, xp: Any, fp: Any, **ends: Any) -> Any:
    if "period" in ends:
        raise NeedsSize
    if type(xp) is not Padded and type(fp) is not Padded:
        return Padded(callee(function)(x.filled(0), xp, fp, **ends), x.extents)
    (knots, length), (values, other) = _vector(xp), _vector(fp)
    if type(x) is Padded or len(knots) != len(values):
        raise NeedsSize
    require_equal(length, other)
    check(np.equal(length, 0), error=_empty)
    past = np.arange(len(knots)) - (length - 1)  # The last value goes on, at knots that still rise.
    last, level = (containers.item(y, length - 1) for y in (knots, values))
    knots = np.where(past > 0, last + past * (1 + abs(last)), knots)
    found = callee(function)(x, knots, np.where(past > 0, level, values), **ends)
    return np.where(np.greater(x, last), ends["right"], found)[()] if "right" in ends else found


@rule_for(np.sort)
def _sorted(function: Any, x: Any) -> Any:
    data, length = _vector(x)
    last = np.nan if data.dtype.kind == "f" else _neutral(np.min, data.dtype)
    if data.dtype.kind == "c":
        raise NeedsSize
    return read(np.sort(Padded(data, [Extent(0, length)]).filled(last)), slice(length))


@rule_for(np.median)
def _median(function: Any, x: Any) -> Any:
    data, length = _vector(_sorted(np.sort, x))
    last = most(length - 1, 0)
    middle = (data[last // 2] + data[length // 2 % len(data)]) / 2
    return np.where(np.isnan(data[last]) | (length == 0), np.nan, middle)[()]


def _zeroed(x: Any) -> Any:
    return x.filled(0) if type(x) is Padded else x


@rule_for(np.dot, np.inner, np.vdot)
def _product(function: Any, a: Any, b: Any) -> Any:
    (left, own), (right, other) = parts_of(a), parts_of(b)
    ranks = {len(own), len(other)}
    if not ranks <= ({1, 2} if function in (np.dot, np.matmul) else {1}):
        raise NeedsSize
    if own[-1] is None:
        b = fitted(b, 0, None, left.shape[-1]) if other[0] else b
    elif other[0] is None:
        a = fitted(a, len(own) - 1, None, right.shape[0])
    else:
        b = fitted(b, 0, own[-1], left.shape[-1])
    return made(callee(function)(_zeroed(a), _zeroed(b)), [*own[:-1], *other[1:]])


@rule_for(np.einsum)
def _contracted(function: Any, formula: Any, *operands: Any, **options: Any) -> Any:
    if type(formula) is not str or "->" not in formula or "." in formula or "out" in options:
        raise NeedsSize
    *terms, result = re.split(",|->", formula.replace(" ", ""))
    layouts: dict[str, tuple[Extent | None, int]] = {}
    arrays = []
    for term, x in zip(terms, operands, strict=True):
        for axis, letter in enumerate(term):
            data, extents = parts_of(x)
            extent, size = layouts.setdefault(letter, (extents[axis], data.shape[axis]))
            if extent is not extents[axis]:
                x = fitted(x, axis, extent, size)
        arrays.append(_zeroed(x))
    return made(callee(function)(formula, *arrays, **options), [layouts[x][0] for x in result])


@rule_for(np.outer)
def _outer(function: Any, a: Any, b: Any) -> Any:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        raise NeedsSize
    return np.multiply(read(made(*parts_of(a)), (slice(None), None)), b)


@rule_for(np.concatenate, np.hstack, np.vstack)
def _joined(function: Any, arrays: Any, axis: int = 0) -> Any:
    parts = [made(*parts_of(x)) for x in arrays]
    if function is np.hstack:
        parts = [x if np.ndim(x) else callee(np.atleast_1d)(x) for x in parts]
    elif function is np.vstack:
        parts = [read(x, None) if np.ndim(x) == 1 else x for x in parts]
    ranks = {np.ndim(x) for x in parts}
    if axis or len(ranks) > 1 or 0 in ranks or (function is np.hstack and ranks != {1}):
        raise NeedsSize
    others = {(data.shape[1:], any(extents[1:])) for data, extents in map(parts_of, parts)}
    if len(others) > 1 or others.pop()[1]:
        raise NeedsSize
    room, start, result = sum(parts_of(x)[0].shape[0] for x in parts), 0, None
    for data, (extent, *_) in map(parts_of, parts):
        own = extent or Extent(0, len(data))
        place = Extent(start, own.length)
        data = moved(data, 0, own, place, room)
        is_later = (np.arange(room) >= start).reshape(-1, *[1] * (data.ndim - 1))
        result = data if result is None else np.where(is_later, data, result)
        start = start + own.length
    return read(result, slice(start))


@rule_for(np.append)
def _appended(function: Any, a: Any, b: Any, axis: Any = None) -> Any:
    return _joined(np.hstack, [a, b]) if axis is None else _joined(np.concatenate, [a, b], axis)


def _resizable(function: Any, make: Callable[..., Any]) -> None:
    """Outside a converted body a size is guarded instead, which leaves an ordinary array."""

    def made_if_bounded(*args: Any, **kwargs: Any) -> Any:
        book = journal()
        return make(*args, **kwargs) if book and book.converting and args else NotImplemented

    RESIZABLE[id(function)] = made_if_bounded


def _filled(function: Any, shape: Any, *args: Any, **kwargs: Any) -> Any:
    sizes = shape if type(shape) in (tuple, list) else (shape,)
    largest = [bounds(integer(size))[1] for size in sizes]
    is_sure = all(bounds(size)[0] >= 0 for size in sizes)
    if not any(map(is_unknown, sizes)) or math.prod(largest) > _LARGEST_MADE or not is_sure:
        return NotImplemented
    whole = callee(np.zeros if function is np.empty else function)(largest, *args, **kwargs)
    return read(whole, tuple(map(slice, sizes)))


def _arange(*ends: Any, **options: Any) -> Any:
    if len(ends) > 2 or not all(isinstance(end, int | np.integer) for end in ends):
        return NotImplemented
    start, stop = map(integer, (0, *ends)[-2:])
    length = most(stop - start, 0)
    if (room := bounds(length)[1]) > _LARGEST_MADE:
        return NotImplemented
    places = (start + np.arange(room)).astype(options.get("dtype") or np.int64)
    return read(places, slice(length))


def _deleted(arr: Any, obj: Any, axis: Any = None) -> Any:
    """Without one element or row, at a traced place."""
    is_one = is_unknown(obj) and not obj.shape and obj.dtype.kind in "iu"
    if not is_one or not isinstance(arr, np.ndarray) or (axis is None and arr.ndim != 1):
        return NotImplemented
    size = arr.shape[axis or 0]
    place, kept = callee(np.take)(np.arange(size), obj), np.arange(size - 1)
    return callee(np.take)(arr, kept + (kept >= place), axis or 0)


_resizable(np.delete, _deleted)
for _function in (np.zeros, np.ones, np.empty, np.full):
    _resizable(_function, functools.partial(_filled, _function))
_resizable(np.arange, _arange)
