"""Our subclass of each of SciPy's sparse classes. Given only constants, it runs SciPy's code."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from funcgrad.arrays.traced_array import TracedArray, holds_traced_array
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.numpy.forwarding import StandIn, replace, writable_if_new
from funcgrad.scipy.sparse import _arithmetic, _rearranging
from funcgrad.scipy.sparse._journalling import before_change, made, standing_in
from funcgrad.scipy.sparse._rearranging import is_shared, moved
from funcgrad.scipy.sparse._storage import (
    OURS,
    Ledger,
    Numbering,
    Sparse,
    adopted,
    become,
    dense,
    is_held,
    is_traced,
    plain,
    recast,
    scipy_class,
    stored,
)
from funcgrad.scipy.sparse._stored_zeros import guarded_data, marked
from funcgrad.transforms.traceable.swaps import converts

_FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
_COMPOSED = ("__pow__", "asformat", "asfptype", "conj", "getH", "getformat", "get_shape", "trace")
"""SciPy's own code for these only calls other public methods."""
_COUNTING = ("__bool__", "count_nonzero", "nonzero")
_STEPWISE = (
    *_COUNTING,
    "__eq__",
    "__ne__",
    "__lt__",
    "__le__",
    "__gt__",
    "__ge__",
    "argmax",
    "argmin",
)
"""Their results have no derivative, so SciPy computes them wherever the values are known."""
_WRITING = ("__setitem__", "setdiag", "resize", "__imul__", "__itruediv__")
_TIDYING = ("eliminate_zeros", "sort_indices", "sum_duplicates")
"""They change how a matrix is stored, and not its value."""

METHODS = _rearranging.METHODS | _arithmetic.METHODS


def _on_values(name: str) -> Callable[..., Any]:
    """Where it can, it asks only for truth values, which a guard of `jit` seldom sees change."""

    def method(*args: Any, **kwargs: Any) -> Any:
        if name in _COUNTING:
            args = (
                _arithmetic.mapped(args[0], lambda data: data != 0, is_linear=name == "nonzero"),
                *args[1:],
            )
        elif (
            name in ("__ne__", "__lt__", "__gt__")
            and (outcome := _arithmetic.compared(getattr(operator, name), *args)) is not None
        ):
            return outcome
        self, *rest = plain(args, f"needs the values of a sparse matrix for {name}")
        return adopted(getattr(scipy_class(self), name)(self, *rest, **kwargs))

    return method


def _refused(name: str) -> Callable[..., Any]:
    def method(self: Sparse, *_: Any, **__: Any) -> Any:
        problem = f"calls {name} of a {scipy_class(self).__name__} with traced entries"
        raise UnsupportedError(explain(problem, "Convert it with .tocsr(), or work on `.data`."))

    return method


def _dispatching(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    traced = METHODS.get(name) or (_on_values if name in _STEPWISE else _refused)(name)
    traced = original if name in _COMPOSED else traced

    @functools.wraps(original)
    def method(self: Sparse, *args: Any, **kwargs: Any) -> Any:
        is_changed = name in _WRITING or (name in _TIDYING and is_held(self))
        if is_changed and before_change(self):
            become(self, self.copy())
        if is_held(self) or is_traced([*args, *kwargs.values()]):
            return marked(traced(self, *args, **kwargs), [self, *args])
        if not holds_traced_array([*args, *kwargs.values()]):
            result = original(self, *args, **kwargs)
            return result if result is self else adopted(result)
        result = original(self, *plain(args), **{key: plain(x) for key, x in kwargs.items()})
        return result if result is self else writable_if_new(adopted(result), ())

    return method


def _constructed(
    cls: Any, source: Any, shape: Any = None, dtype: Any = None, copy: bool = False, **how: Any
) -> Sparse:
    """`cls(source)`, in which the entries are traced."""
    format, kind = cls.__name__.split("_")
    if sparse.issparse(source):
        matrix = adopted(source).asformat(format, copy=copy)
        matrix = moved(matrix, lambda numbers: cls(numbers, shape=shape, **how))
        return matrix if dtype is None else matrix.astype(dtype, copy=False)
    data, *indices = source if type(source) is tuple else (source,)
    is_triplets = len(indices) == 1 and format != "dia"
    if is_triplets and format != "coo":
        triplets = _constructed(getattr(sparse, f"coo_{kind}"), source, shape, dtype, True)
        return triplets.asformat(format)
    numbering, values = Numbering(), dense(data)
    numbers = numbering.of(values)
    out = cls((numbers, *plain(indices)) if indices else numbers, shape=shape, copy=copy, **how)
    matrix = numbering.result(out, dtype or values.dtype)
    if type(data) is TracedArray and data.dtype == matrix.dtype and is_shared(stored(out), numbers):
        matrix.data = data
    return matrix


def _initialiser(original: Any) -> Callable[..., None]:
    names = list(inspect.signature(original).parameters)[1:]

    @functools.wraps(original.__init__)
    def initialise(self: Sparse, arg1: Any, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(names, args, strict=False)) | kwargs
        options = {name: plain(value) for name, value in given.items()}
        entries = arg1[0] if type(arg1) is tuple and arg1 else None
        # SciPy keeps the array that it is given, which may be written to later.
        is_kept = type(entries) is TracedArray and entries.ndim > 0 and not options.get("copy")
        if is_kept or is_traced(arg1 if entries is None else entries):
            self.__dict__.update(vars(_constructed(original, arg1, **options)))
            marked(made(self), [arg1], dense_counts=entries is None)
        else:
            original.__init__(made(self), plain(arg1), **options)

    return initialise


def _count(name: str, original: Any) -> property:
    def get(self: Sparse) -> int:
        ledger = stored(self)
        return getattr(original, name).fget(ledger.numbers if type(ledger) is Ledger else self)

    return property(get)


def _subclass(original: Any) -> type:
    public = [name for name in dir(original) if not name.startswith("_")]
    members: dict[str, Any] = {
        name: _dispatching(name, member)
        for name in {*public, *METHODS, *_STEPWISE, *_COMPOSED}
        if inspect.isfunction(member := inspect.getattr_static(original, name, None))
    }
    members |= {
        "__init__": _initialiser(original),
        "__deepcopy__": lambda self, memo: self.copy(),
        "__module__": "funcgrad.scipy.sparse",
        "__doc__": original.__doc__,
        **{name: _count(name, original) for name in ("nnz", "size")},
        **{x: property(_dispatching(x, getattr(original, x).fget)) for x in ("real", "imag")},
    }
    if original.__name__.startswith(("coo", "csc", "csr")):
        members["data"] = guarded_data
    return type(original)(original.__name__, (original, StandIn), members)


def reflected(ufunc: np.ufunc, array: Any, matrix: Sparse) -> Any:
    """An operator with a traced array on its left, and a matrix of any class on its right."""
    name = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.matmul: "matmul"}.get(ufunc)
    if name is None:
        return NotImplemented
    return marked(METHODS[f"__r{name}__"](adopted(matrix), array), [matrix])


for _format in _FORMATS:
    for _kind in ("array", "matrix"):
        _original = getattr(sparse, f"{_format}_{_kind}")
        OURS[_original] = _subclass(_original)
        replace(_original, OURS[_original])


@converts(*OURS)
def _stand_in(matrix: Sparse) -> Sparse:
    return standing_in(recast(matrix, OURS[scipy_class(matrix)]), matrix)
