"""Medians and quantiles, with and without NaN: a blend of two neighbours in the sorted array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.registry import Operand, implements, normalize_axes
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.functions.moments import aligned_weights
from funcgrad.numpy.functions.ordering import argsort, read_along
from funcgrad.numpy.functions.selecting import along
from funcgrad.primitives.casts import cast, to_inexact
from funcgrad.primitives.checks import check
from funcgrad.primitives.reductions import kept_shape
from funcgrad.primitives.shapes import asarray, reshape


def _plotting_position(alpha: float, beta: float) -> Any:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _closest_observation(n: Array, q: Array) -> Array:
    return np.rint(n * q) - 1


_POSITIONS: dict[str, Any] = {
    "linear": lambda n, q: (n - 1) * q,
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "averaged_inverted_cdf": lambda n, q: (np.floor(n * q) + np.ceil(n * q - 1)) / 2,
    "closest_observation": _closest_observation,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}
"""For each method, the fractional place of the quantile `q` among `n` sorted values."""


class _Samples:
    """An array's values along the reduced axes, sorted along one last axis with NaN at its end."""

    def __init__(self, a: Array, axis: Any, keepdims: bool, skips_nan: bool) -> None:
        self.axes = normalize_axes(axis, a.ndim)
        if skips_nan and a.dtype.kind in "fc":
            a = np.where(np.isnan(a), np.nan, a)  # So that the derivative of what is skipped is 0.
        lines = self.lined_up(a)
        self.shape = kept_shape(a.shape, self.axes) if keepdims else lines.shape[:-1]
        if not lines.shape[-1]:
            lines = np.full((*lines.shape[:-1], 1), np.nan, to_inexact(a).dtype)
        self.order = argsort(lines)
        self.values = read_along(lines, self.order, lines.ndim - 1)
        self.skips_nan = skips_nan
        self.count: Array = np.int64(lines.shape[-1])
        if skips_nan:
            self.count = np.maximum(np.sum(~np.isnan(lines), -1, keepdims=True), 1)

    def lined_up(self, a: Array) -> Array:
        moved = np.moveaxis(a, self.axes, range(-len(self.axes), 0))
        kept = a.ndim - len(self.axes)
        return reshape(moved, (*moved.shape[:kept], math.prod(moved.shape[kept:])))

    def at(self, places: Array) -> Array:
        places = np.atleast_1d(cast(places, np.int64))
        if places.ndim == 1:
            return along(self.values, -1, places)
        return read_along(self.values, places, places.ndim - 1)

    def result(self, found: Array, q_shape: tuple[int, ...]) -> Array:
        """From an array with the quantiles along its last axis to one with them first."""
        if not self.skips_nan and found.dtype.kind in "fc":
            last = cast(self.values[..., -1:], found.dtype)
            found = np.where(np.isnan(last), last, found)
        return reshape(np.moveaxis(found, -1, 0), q_shape + self.shape)[()]


def _medians(function: Any, skips_nan: bool) -> None:
    @implements(function)
    def median(
        a: Array,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        samples = _Samples(to_inexact(a), axis, keepdims, skips_nan)
        low, high = samples.at((samples.count - 1) // 2), samples.at(samples.count // 2)
        return samples.result(low / 2 + high / 2, ())


def _outside_range() -> Exception:
    problem = "asks for a quantile that is out of range"
    return ValueError(explain(problem, "Keep quantiles in [0, 1] and percentiles in [0, 100]."))


def _quantiles(function: Any, whole: int, skips_nan: bool) -> None:
    @implements(function)
    def quantile(
        a: Array,
        q: Operand,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Array | None = None,
    ) -> Array:
        probe = np.zeros(q.shape, q.dtype) if isinstance(q, Tracer) else q
        how = {"method": method, "weights": None if weights is None else np.ones(1)}
        dtype = function(np.ones(1, a.dtype), probe, **how).dtype
        shares = cast(np.ravel(asarray(q)), float) / whole
        check(~((shares >= 0) & (shares <= 1)), error=_outside_range)
        samples = _Samples(a, axis, keepdims, skips_nan)
        if weights is None:
            found = _blend(samples, _POSITIONS[method](samples.count, shares), dtype)
        else:
            weights = np.broadcast_to(aligned_weights(weights, a, axis), a.shape)
            found = _weighted(samples, shares, samples.lined_up(weights))
        return samples.result(cast(found, dtype), asarray(q).shape)


def _blend(samples: _Samples, places: Array, dtype: np.dtype[Any]) -> Array:
    last = samples.count - 1
    places = np.where(places < 0, 0, np.where(places > last, last, places))
    # The last value ends the last segment, so that the derivative in `q` is that segment's.
    start = np.floor(places)
    start = start if dtype.kind != "f" else np.maximum(np.minimum(start, last - 1), 0)
    low = cast(samples.at(start), dtype)
    if dtype.kind != "f":
        return low
    high, share = cast(samples.at(np.minimum(start + 1, last)), dtype), cast(places - start, dtype)
    is_finite = np.isfinite(low) & np.isfinite(high)
    gap = np.where(is_finite, high, 0) - np.where(is_finite, low, 0)
    takes_high = np.where(is_finite, share >= 0.5, (share == 1) | ((share > 0) & np.isinf(high)))
    return np.where(takes_high, high - gap * (1 - share), low + gap * share)


def _negative_weight() -> Exception:
    return ValueError(explain("has negative weights", "Weights must be non-negative."))


def _weighted(samples: _Samples, shares: Array, weights: Array) -> Array:
    check(weights < 0, error=_negative_weight)
    weights = read_along(weights, samples.order, weights.ndim - 1)
    if samples.skips_nan:
        weights = np.where(np.isnan(samples.values), 0, weights)
    mass = np.cumsum(weights, -1, float)[..., None, :]
    cdf = mass / np.where(mass[..., -1:] == 0, 1, mass[..., -1:])
    return samples.at(
        np.minimum(np.sum((cdf < shares[:, None]) | (cdf == 0), -1), samples.count - 1)
    )


_medians(np.median, skips_nan=False)
_medians(np.nanmedian, skips_nan=True)
_quantiles(np.quantile, 1, skips_nan=False)
_quantiles(np.percentile, 100, skips_nan=False)
_quantiles(np.nanquantile, 1, skips_nan=True)
_quantiles(np.nanpercentile, 100, skips_nan=True)
