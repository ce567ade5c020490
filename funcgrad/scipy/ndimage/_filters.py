"""Linear filters, each a correlation of the extended image with a kernel."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.polynomial import hermite_e
from scipy import ndimage

from funcgrad.arrays.registry import Operand, detached, implements, normalize_axis, static
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, unify
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy.ndimage._images import extended, for_each_axis, require_plain_options
from funcgrad.scipy.signal._convolution import convolve, without_zero_weights

_NARROWEST = 1e-15
"""SciPy leaves out the axes whose sigma is no larger."""


def _filtered(
    image: Array, kernel: Array, mode: str, fill: Any, origin: Any, flips: bool, skips: bool = False
) -> Array:
    """A convolution if it `flips` the kernel, and otherwise a correlation. SciPy's filters of
    several axes leave out weights of 0, which is what `skips` asks for."""
    shifts = for_each_axis(origin, kernel.ndim)
    widths = [(m // 2 + n, (m - 1) // 2 - n) for m, n in zip(kernel.shape, shifts, strict=True)]
    if kernel.ndim != image.ndim or np.min(widths) < 0:
        problem = f"filters shape {image.shape} with weights of shape {kernel.shape} and {origin=}"
        raise StructureError(explain(problem, "Give weights of equal rank, and an origin inside."))
    if flips:
        widths = [width[::-1] for width in widths]
    else:
        kernel = np.conj(np.flip(kernel))
    dtype = np.result_type(image.dtype, 1j if kernel.dtype.kind == "c" else 1.0)
    image, kernel = unify(extended(image, widths, mode, fill), kernel)
    found = without_zero_weights(image, kernel) if skips else convolve(image, kernel, "valid")
    return cast(found, dtype)


def _along(
    image: Array, line: Any, axis: int, mode: str, fill: Any, origin: int = 0, flips: bool = False
) -> Array:
    is_axis = np.arange(image.ndim) == normalize_axis(axis, image.ndim)
    kernel = np.reshape(line := asarray(line), np.where(is_axis, len(line), 1))
    return _filtered(image, kernel, mode, fill, origin * is_axis, flips)


def _register_kernels(whole: Any, along_axis: Any, flips: bool) -> None:
    @implements(whole, ordered=True)
    def with_kernel(
        input: Array,
        weights: Array,
        output: Any = None,
        mode: str = "reflect",
        cval: Operand = 0.0,
        origin: Any = 0,
    ) -> Array:
        require_plain_options(whole, input, output, mode)
        return _filtered(input, weights, mode, cval, origin, flips, skips=True)

    @implements(along_axis, ordered=True)
    def with_line(
        input: Array,
        weights: Array,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Operand = 0.0,
        origin: int = 0,
    ) -> Array:
        require_plain_options(along_axis, input, output, mode)
        return _along(input, weights, axis, mode, cval, origin, flips)


_register_kernels(ndimage.correlate, ndimage.correlate1d, flips=False)
_register_kernels(ndimage.convolve, ndimage.convolve1d, flips=True)


def _by_axis(image: Array, axes: Any, *settings: Any) -> list[tuple[Any, ...]]:
    axes = range(image.ndim) if axes is None else normalize_axis_tuple(axes, image.ndim)
    return list(zip(axes, *[for_each_axis(x, len(axes)) for x in settings], strict=True))


def _known_sigma(sigma: Any) -> float:
    return float(static(detached(sigma), "width of a Gaussian whose radius is not given"))


@implements(ndimage.gaussian_filter1d, ordered=True)
def gaussian_filter1d(
    input: Array,
    sigma: Array,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Operand = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    require_plain_options(ndimage.gaussian_filter1d, input, output, mode)
    radius = int(truncate * _known_sigma(sigma) + 0.5) if radius is None else radius
    z = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-0.5 * z * z)
    factor = np.polyval(hermite_e.herme2poly([0] * order + [1])[::-1], z) / sigma**order
    return _along(input, factor * bell / np.sum(bell), axis, mode, cval)


@implements(ndimage.gaussian_filter, ordered=True)
def gaussian_filter(
    input: Array,
    sigma: Array,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Operand = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    for axis, width, derivatives, edge, reach in _by_axis(input, axes, sigma, order, mode, radius):
        known = detached(width)
        if not isinstance(known, np.ndarray | np.number) or known > _NARROWEST:
            how = output, edge, cval, truncate
            input = gaussian_filter1d(input, width, axis, derivatives, *how, radius=reach)
    return input


@implements(ndimage.uniform_filter1d, ordered=True)
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Operand = 0.0,
    origin: int = 0,
) -> Array:
    require_plain_options(ndimage.uniform_filter1d, input, output, mode)
    return _along(input, np.full(size, 1 / size), axis, mode, cval, origin)


@implements(ndimage.uniform_filter, ordered=True)
def uniform_filter(
    input: Array,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Operand = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    for axis, length, edge, shift in _by_axis(input, axes, size, mode, origin):
        if length > 1:
            input = uniform_filter1d(input, int(length), axis, output, edge, cval, shift)
    return input


@implements(ndimage.laplace, ordered=True)
def laplace(
    input: Array,
    output: Any = None,
    mode: Any = "reflect",
    cval: Operand = 0.0,
    *,
    axes: Any = None,
) -> Array:
    edges = dict(_by_axis(input, axes, mode))
    require_plain_options(ndimage.laplace, input, output, *edges.values())
    bends = [_along(input, [1, -2, 1], axis, edge, cval) for axis, edge in edges.items()]
    return functools.reduce(operator.add, bends) if bends else input


def _register_derivative(function: Any, smoothing: list[int]) -> None:
    @implements(function, ordered=True)
    def derivative(
        input: Array, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Operand = 0.0
    ) -> Array:
        edges, axis = dict(_by_axis(input, None, mode)), normalize_axis(axis, input.ndim)
        require_plain_options(function, input, output, *edges.values())
        input = _along(input, [-1, 0, 1], axis, edges.pop(axis), cval)
        for other, edge in edges.items():
            input = _along(input, smoothing, other, edge, cval)
        return input


_register_derivative(ndimage.sobel, [1, 2, 1])
_register_derivative(ndimage.prewitt, [1, 1, 1])
