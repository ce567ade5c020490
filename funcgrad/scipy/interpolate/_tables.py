"""What all interpolants share: checked samples, and the methods of a curve."""

from __future__ import annotations

from typing import Any

import numpy as np

import funcgrad.numpy as fnp
from funcgrad.arrays.registry import normalize_axis
from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.trace import open_traces
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy._stand_ins import TracedObject
from funcgrad.transforms.traceable.shadows import current


def as_written(given: Any) -> Any:
    """With the traced values that `traceable` code has since stored in it."""
    book = next((trace.journal for trace in open_traces() if trace.journal), None)
    return given if book is None else current(given, book)


def inexact(given: Any) -> Array:
    value = asarray(unwrap(as_written(given)))
    return cast(value, np.result_type(value.dtype, np.float64))


def kept(given: Any, contiguous: bool = False) -> Any:
    """An array that the user may write to later. As in SciPy, it is no copy unless it must be."""
    if not isinstance(given, np.ndarray) or given.dtype.kind not in "fc":
        return wrap(inexact(given))
    return fnp.ascontiguousarray(as_written(given)) if contiguous else given


def _not_increasing() -> Exception:
    problem = "interpolates over an `x` that is not strictly increasing"
    return ValueError(explain(problem, "Sort the samples, and drop those that repeat an `x`."))


def samples(x: Any, y: Any, axis: int, *, increasing: bool = True) -> tuple[Array, Array, int]:
    """The knots, the values with a row for each, and the axis that held those rows."""
    x, y = inexact(x), inexact(y)
    if x.ndim != 1 or len(x) < 2 or not y.ndim or y.shape[axis] != len(x):
        problem = f"interpolates y of shape {y.shape} over x of shape {x.shape}"
        raise StructureError(explain(problem, "Give two knots or more, and a value for each."))
    if increasing:
        check(~(x[1:] > x[:-1]), error=_not_increasing)
    return x, np.moveaxis(y, axis, 0), normalize_axis(axis, y.ndim)


def widened(x: Array, ndim: int) -> Array:
    """With axes of length 1 at the end."""
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))


def ratio(above: Array, below: Array) -> Array:
    """0 where `below` is, as between repeated knots."""
    return np.where(below == 0, 0, above / np.where(below == 0, 1, below))


class Curve(TracedObject):
    """A function of one variable, whose values have their own axes on both sides of `axis`."""

    extrapolate: Any
    axis: int

    def _inside(self, x: Array, nu: int) -> Array:
        """The derivative of order `nu`, with the axes of `x` first. The end pieces go on."""
        raise NotImplementedError

    def _span(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def antiderivative(self, nu: int = 1) -> Curve:
        raise NotImplementedError

    def _at(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        if nu < 0:
            problem = "asks for a derivative of negative order"
            raise ValueError(explain(problem, "Use the antiderivative method."))
        low, high = self._span()
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        x = low + (x - low) % (high - low) if extrapolate == "periodic" else x
        values = self._inside(x, nu)
        if not extrapolate:
            values = np.where(widened((x < low) | (x > high), values.ndim), np.nan, values)
        return np.moveaxis(values, range(x.ndim), range(self.axis, self.axis + x.ndim))

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        return wrap(self._at(inexact(x), nu, extrapolate))

    def _integral(self, a: Array, b: Array, extrapolate: Any) -> Array:
        whole, (low, high) = self.antiderivative(), self._span()
        if extrapolate != "periodic":
            return whole._inside(b, 0) - whole._inside(a, 0)
        (first, a), (last, b) = (np.divmod(x - low, high - low) for x in (a, b))
        period = whole._inside(high, 0) - whole._inside(low, 0)
        return (last - first) * period + whole._inside(low + b, 0) - whole._inside(low + a, 0)
