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
from funcgrad.core.tracer import Tracer


def as_matrix(values: Array) -> Any:
    if isinstance(values, Tracer):
        return TracedMatrix(wrap(values, ordered=True))
    return np.array(values).view(np.matrix)


def _contents(value: Any) -> Any:
    if type(value) is TracedMatrix:
        return value.A
    return np.asarray(value) if type(value) is np.matrix else value


def _stand_in(value: Any) -> Any:
    if type(value) is TracedMatrix:
        return np.eye(*value.shape, dtype=value.dtype).view(np.matrix)
    if type(value) is TracedArray:
        return np.ones(value.shape, value.dtype) if is_traced(value) else np.array(contents(value))
    return value


def _as_numpy_would(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Computes on arrays. A run on plain stand-ins shows which results NumPy makes matrices."""
    leaves, structure = trees.flatten((args, kwargs))

    def run(change: Callable[[Any], Any]) -> Any:
        args, kwargs = trees.unflatten(structure, map(change, leaves))
        return trees.flatten(function(*args, **kwargs))

    with np.errstate(all="ignore"):
        models, layout = run(_stand_in)
    results = []
    for model, value in zip(models, run(_contents)[0], strict=True):
        if type(model) is np.matrix:
            value = np.reshape(value, model.shape if value.size == model.size else (1, -1))
            value = TracedMatrix(value) if is_traced(value) else as_matrix(np.asarray(value))
        results.append(value)
    return trees.unflatten(layout, results)


class TracedMatrix:
    """`A` is its contents as a traced array, which `funcgrad.numpy.asarray` also gives."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: Any) -> None:
        self.A = array

    def _as_traced_array(self) -> Any:
        return self.A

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
            return _as_numpy_would(operator.attrgetter(name), self)
        return functools.partial(
            _as_numpy_would, lambda x, *a, **k: getattr(x, name)(*a, **k), self
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _as_numpy_would(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _as_numpy_would(function, *args, **kwargs)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        problem = "uses a traced np.matrix where an array is needed"
        fix = "Take its `.A` or `.A1`, or use sparse arrays (csr_array), which give no np.matrix."
        raise TracerConversionError(explain(problem, fix))

    def __len__(self) -> int:
        return len(self.A)

    def __bool__(self) -> bool:
        return bool(self.A)

    def __setitem__(self, key: Any, new: Any) -> None:
        self.A[_contents(key)] = _contents(new)

    def __mul__(self, other: Any) -> Any:
        return _as_numpy_would(np.dot, self, np.atleast_2d(other) if np.ndim(other) else other)

    def __rmul__(self, other: Any) -> Any:
        return _as_numpy_would(np.dot, other, self)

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


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, name)
    return lambda *operands: _as_numpy_would(function, *operands[:: -1 if reflected else 1])


for _name in ("add", "sub", "truediv", "matmul"):
    setattr(TracedMatrix, f"__{_name}__", _operator(_name))
    setattr(TracedMatrix, f"__r{_name}__", _operator(_name, reflected=True))
for _name in ("neg", "pos", "abs", "getitem", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(TracedMatrix, f"__{_name}__", _operator(_name))
