"""`np.matrix` with traced contents, which is what sums and `todense` of a sparse matrix give."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, is_traced, wrap
from funcgrad.core import trees
from funcgrad.core.errors import TracerConversionError, explain
from funcgrad.core.ir import Array
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.core.tracer import Tracer


def as_matrix(values: Array) -> Any:
    if isinstance(values, Tracer):
        return TracedMatrix(wrap(values, ordered=True))
    return np.array(values).view(np.matrix)


def as_array(value: Any) -> Any:
    if type(value) is TracedMatrix:
        return value.A
    return np.asarray(value) if type(value) is np.matrix else value


def _stand_in(value: Any) -> Any:
    """Identities, since they have inverses and factors. Copies, since the function may write."""
    if type(value) is TracedMatrix:
        return _stand_in(value.A).view(np.matrix)
    if type(value) is not TracedArray:
        return value.copy() if isinstance(value, np.ndarray) else value
    if not is_traced(value):
        return np.array(contents(value))
    blank = np.eye(len(value), value.shape[1]) if value.ndim == 2 else np.ones(value.shape)
    return blank.astype(value.dtype)


def as_numpy_would(
    function: Callable[..., Any], *args: Any, traced: Any = None, **kwargs: Any
) -> Any:
    """Computes on arrays, by `traced` if `function` does not take traced ones. A run on plain
    stand-ins shows which results NumPy makes matrices, and of what shape."""
    leaves, structure = trees.flatten((args, kwargs))

    def run(change: Callable[[Any], Any], compute: Callable[..., Any]) -> Any:
        args, kwargs = trees.unflatten(structure, map(change, leaves))
        return trees.flatten(compute(*args, **kwargs))

    with np.errstate(all="ignore"):
        models, layout = run(_stand_in, function)
    results = []
    for model, value in zip(models, run(as_array, traced or function)[0], strict=True):
        if type(model) is np.matrix:
            value = np.reshape(value, model.shape if value.size == model.size else (1, -1))
            value = TracedMatrix(value) if is_traced(value) else as_matrix(np.asarray(value))
        results.append(value)
    return trees.unflatten(layout, results)


def operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator of which one side is a matrix, so that `*` is the matrix product."""
    if ufunc is not np.multiply:
        return as_numpy_would(ufunc, *operands)
    left, right = operands
    return as_numpy_would(np.dot, left, np.atleast_2d(right) if np.ndim(right) == 1 else right)


class TracedMatrix:
    """`A` is its contents as a traced array, which `funcgrad.numpy.asarray` also gives."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: Any) -> None:
        self.A = array

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.matrix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "dtype", "ndim", "size"):
            return getattr(self.A, name)
        if name in _ATTRIBUTES:
            return _ATTRIBUTES[name](self)
        if name.removeprefix("get") in _ATTRIBUTES:
            return lambda: _ATTRIBUTES[name.removeprefix("get")](self)
        if not callable(getattr(np.matrix, name)):
            return as_numpy_would(operator.attrgetter(name), self)
        return functools.partial(as_numpy_would, lambda x, *a, **k: getattr(x, name)(*a, **k), self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return as_numpy_would(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return as_numpy_would(function, *args, **kwargs)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        problem = "uses a traced np.matrix where an array is needed"
        fix = "Take its `.A` or `.A1`, or use sparse arrays (csr_array), which give no np.matrix."
        raise TracerConversionError(explain(problem, fix))

    def __len__(self) -> int:
        return len(self.A)

    def __bool__(self) -> bool:
        return bool(self.A)

    def __getitem__(self, key: Any) -> Any:
        return as_numpy_would(operator.getitem, self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        self.A[as_array(key)] = as_array(new)

    def __pow__(self, exponent: int) -> Any:
        return TracedMatrix(np.linalg.matrix_power(self.A, exponent))

    def __repr__(self) -> str:
        return f"matrix({self.A!r})"


_ATTRIBUTES: dict[str, Callable[[TracedMatrix], Any]] = {
    "A": lambda self: self.A,
    "A1": lambda self: self.A.ravel(),
    "T": lambda self: TracedMatrix(self.A.T),
    "H": lambda self: TracedMatrix(self.A.T.conj()),
    "I": lambda self: TracedMatrix(
        (np.linalg.inv if self.shape[0] == self.shape[1] else np.linalg.pinv)(self.A)
    ),
}


MATRICES = frozenset([np.matrix, TracedMatrix])


def _operator(ufunc: Any, reflected: bool = False) -> Callable[..., Any]:
    def method(self: TracedMatrix, *other: Any) -> Any:
        if other and hasattr(other[0], "tocsr"):
            return NotImplemented
        return operate(ufunc, *other, self) if reflected else operate(ufunc, self, *other)

    return method


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    if _name != "pow":
        setattr(TracedMatrix, f"__{_name}__", _operator(_ufunc))
    if _name in ARITHMETIC:
        setattr(TracedMatrix, f"__r{_name}__", _operator(_ufunc, reflected=True))
