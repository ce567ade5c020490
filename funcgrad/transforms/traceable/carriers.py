"""Plain arrays that stand for traced ones, where only NumPy's own kind of array will do.

A carrier is an array whose shadow is a given traced array. So an instance of a subclass of ndarray
can have traced contents, and `np.nditer` can walk through them.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.journal import Journal, journal, new
from funcgrad.transforms.traceable.shadows import Shadow, current, mapped, ordinary, root_of
from funcgrad.transforms.traceable.swaps import Home, home_of, swaps


def carrier(traced: Any, book: Journal) -> np.ndarray:
    """A write to either shows in the other."""
    plain = new(np.zeros(traced.shape, traced.dtype))
    Shadow(plain, book).adopt(traced if isinstance(traced, np.ndarray) else traced[...], book)
    return plain


def is_subclassed(value: Any) -> bool:
    """Whether it is an array of a class of the user's."""
    kind = type(value)
    is_heir = kind is not np.ndarray and issubclass(kind, np.ndarray)
    return is_heir and home_of(kind.__module__) is Home.FOLLOWED


def _model(value: Any) -> Any:
    """The identity, if a matrix, since that has an inverse and factors."""
    if type(value) is not TracedArray:
        return value
    blank = np.eye(value.shape[0], value.shape[1]) if value.ndim == 2 else np.ones(value.shape)
    return blank.astype(value.dtype)[() if np.isscalar(value) else ...]


def in_their_class(
    result: Any, function: Callable[..., Any], args: Any, kwargs: Any, book: Journal
) -> Any:
    """`result` of a call on shadows, in the classes that NumPy gives it for `args` themselves."""
    if (out := kwargs.get("out")) is not None:
        return out[0] if type(out) is tuple and len(out) == 1 else out
    if not any(type(x) is TracedArray for x in (result if type(result) is tuple else [result])):
        return result
    with np.errstate(all="ignore"):
        model = function(*mapped(_model, args), **mapped(_model, kwargs))
    if type(result) is tuple:
        return tuple(_dressed(x, like, book) for x, like in zip(result, model, strict=True))
    return _dressed(result, model, book)


def _dressed(traced: Any, model: Any, book: Journal) -> Any:
    if type(traced) is not TracedArray or not is_subclassed(model):
        return traced
    made = new(np.ndarray.view(carrier(traced, book), type(model)))
    for name, value in getattr(model, "__dict__", {}).items():
        vars(made)[name] = copy.copy(value) if type(value) in (list, dict) else value
    return made


def of_objects(value: Any, book: Journal) -> np.ndarray:
    """`np.array(value, dtype=object)`, whose elements may be traced."""
    made = np.empty(np.array(mapped(_model, value := ordinary(value, book)), object).shape, object)
    for index in np.ndindex(made.shape):
        element = value
        for place in index:
            element = element[place]
        made[index] = element
    return new(made)


def of_cells(value: Any, book: Journal) -> Any:
    """A traced array as pandas can hold it, which knows only a plain NaN for a missing value."""
    if type(value) is not TracedArray or not value.shape:
        return value
    made, missing = of_objects(value, book), np.isnan(value)
    if np.any(missing):
        made[np.array([bool(x) for x in missing.ravel()]).reshape(made.shape)] = np.nan
    return made


def _carried(value: Any, book: Journal) -> Any:
    return mapped(lambda x: carrier(x, book) if type(x) is TracedArray else x, value)


def on_buffer(*args: Any, **kwargs: Any) -> Any:
    """`np.ndarray.__new__`, which a subclass may give a traced array for its memory."""
    args, kwargs = _carried((args, kwargs), journal())  # type: ignore[arg-type]
    return new(np.ndarray.__new__(*args, **kwargs))


@swaps(np.broadcast)
def _broadcast(*args: Any) -> Any:
    if (book := journal()) is None:
        return np.broadcast(*args)
    arrays = [callee(np.asarray)(x) if type(x) in (list, tuple) else x for x in args]
    return new(np.broadcast(*_carried(arrays, book)))


@swaps(np.nditer)
def _nditer(op: Any, *args: Any, **kwargs: Any) -> Any:
    if (book := journal()) is None:
        return np.nditer(op, *args, **kwargs)
    op = _carried(op, book)
    steps = new(np.nditer(op, *args, **kwargs))
    given = op if type(op) in (list, tuple) else [op]
    is_buffered = "buffered" in (args[0] if args else kwargs.get("flags") or ())
    for before, operand in zip(given, steps.operands, strict=True):
        if before is None:
            new(operand)
        elif current(before, book) is not before and (
            is_buffered or root_of(operand) is not root_of(before)
        ):
            problem = "has np.nditer copy an array of traced values"
            fix = "Leave out 'buffered' and op_dtypes, or loop over np.ndindex(a.shape)."
            raise UnsupportedError(explain(problem, fix))
    return steps
