"""Dividing by the gaps between eigenvalues or singular values, as their vectors' derivatives do.

Where two values coincide the quotient is 0/0, or rounding error over rounding error. It is made 0
if the tie cannot affect the result. Reverse mode takes its limit if it can (`interpreters/ties`).
Otherwise it is NaN, so that noise never passes for a derivative.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.linalg.stacks import on_diagonal
from funcgrad.primitives.logic import stop_gradient, with_derivative

_EPSILON = float(np.finfo(np.float64).eps)
_NOISE = 1e-9
"""A difference this much smaller than its terms has cancelled, and holds no information."""

_SMALLEST_ANCHOR = 1e-5
"""A component that LAPACK makes real fixes a vector's phase only if it is larger than this.
Dividing by a smaller one would spoil the results that do not depend on the phase at all."""


class Ties(NamedTuple):
    """Marks a decomposition. One of its results holds the values, and the others vectors."""

    values: int
    zeros_count: bool = False
    """The rule also divides by the values themselves."""

    def may_occur(self, outs: Sequence[Array]) -> bool:
        values = outs[self.values]
        if not values.size:
            return False
        while isinstance(values, Tracer):
            values = values.known_value()
        if values is None or (self.zeros_count and not values.all()):
            return True
        return bool(np.count_nonzero(_are_tied(values)) > values.size)


class Splitting(NamedTuple):
    """Two more cotangents of a decomposition's results."""

    generic: Sequence[Any]
    """From random weights on what was made of them. It shows which values and bases matter."""
    change: Sequence[Any]
    """The derivative of the vectors' real one as the values move along `splitting_direction`."""


class Numerator(NamedTuple):
    """What is to be divided by a gap, and the size of the terms that were added up to make it."""

    value: Array
    scale: Array

    @property
    def cancels(self) -> Array:
        return ~(_size(self.value) > _NOISE * self.scale)


def of_pairs(value: Array, terms: Array) -> Numerator:
    return Numerator(value, _pair_scale(terms))


def _pair_scale(terms: Array) -> Array:
    scale = np.max(_size(terms), -2, initial=0)
    return scale[..., None, :] + scale[..., :, None]


def splitting_direction(values: Array) -> np.ndarray:
    """It parts every two values, and moves each from 0."""
    return np.arange(1.0, values.shape[-1] + 1)


def _size(x: Array) -> Array:
    return np.abs(stop_gradient(x))


def differences(values: Array) -> Array:
    """`values[j] - values[i]` at `[i, j]`."""
    return values[..., None, :] - values[..., :, None]


def _are_tied(values: Array) -> Array:
    largest = np.max(_size(values), -1, initial=0)[..., None, None]
    return _size(differences(values)) <= 4 * (values.shape[-1] + 4) * _EPSILON * largest


def _quotient(numerator: Array, gap: Array, undefined: Array, harmless: Array) -> Array:
    stand_in = np.where(harmless, 0.0, np.nan)
    return numerator * np.where(undefined, stand_in, 1 / np.where(undefined, 1, gap))


def tangent_over_gaps(coupling: Array, values: Array) -> Array:
    """`coupling / differences(values)` off the diagonal. A tie that is not coupled is harmless."""
    largest = np.max(_size(coupling), (-2, -1), keepdims=True, initial=0)
    harmless = on_diagonal(values.shape[-1]) | (_size(coupling) <= 1e3 * _EPSILON * largest)
    return _quotient(coupling, differences(values), _are_tied(values), harmless)


def cotangent_over_gaps(numerator: Array, terms: Array, values: Array, g: Array | None) -> Array:
    """`numerator / differences(values)` off the diagonal; `terms` were added up to make it.

    A numerator that cancels at a tie says that the result does not depend on the choice of basis
    there. That leaves nothing to add, unless it also depends on the tied values, whose cotangent
    is `g`: then the limit is a divided difference that these numbers do not determine.
    """
    scale = _pair_scale(terms)
    cancels = _size(numerator) <= _NOISE * scale
    gap = differences(values)
    harmless = cancels if g is None else cancels & (g[..., None, :] == 0) & (g[..., :, None] == 0)
    undefined = (gap == 0) | (_are_tied(values) & cancels & (scale > 0))
    return _quotient(numerator, gap, undefined, harmless | on_diagonal(values.shape[-1]))


def limit_at(
    is_tied: Array, quotient: Array, generic: Numerator, change: Numerator, rate: np.ndarray
) -> Array:
    """`quotient`, with L'Hopital's rule where `is_tied`. `rate` is the change of its denominator.

    The rule holds if the basis does not matter. If it does, a 0 that the rule contradicts is NaN.
    """
    limit = change.value / np.where(rate == 0, 1, rate)
    if isinstance(limit, Tracer):  # It holds only at the tie, so its own derivative is unknown.
        limit = with_derivative(limit, np.multiply(limit, np.nan))
    is_open = is_tied & ~(change.cancels & (quotient == 0))
    otherwise = np.where(is_open & (quotient == 0), np.nan, quotient)
    return np.where(is_open & generic.cancels, limit, otherwise)


def limit_over_gaps(
    quotient: Array, values: Array, generic: Numerator, change: Numerator, weights: Array | None
) -> Array:
    """`weights` is the generic cotangent of the values, if they were handed to code that is not
    followed, such as a loop. Where the basis was too, a quotient of 0 proves nothing."""
    is_tied = _are_tied(values) & ~on_diagonal(values.shape[-1])
    if weights is not None:
        is_used = (weights[..., None, :] != 0) | (weights[..., :, None] != 0)
        is_blind = is_tied & is_used & ~generic.cancels & (quotient == 0)
        quotient = np.where(is_blind, np.nan, quotient)
    return limit_at(is_tied, quotient, generic, change, differences(splitting_direction(values)))


def over_positive(numerator: Array, denominator: Array) -> Array:
    """For sums of singular values, which do not cancel, so that only an exact zero is trouble."""
    return _quotient(numerator, denominator, denominator == 0, numerator == 0)


def weighted_columns(vectors: Array, values: Array, g: Array) -> Array:
    """`vectors`, for use with the weights `g`. Those of weight 0 in a near tie are held constant,
    so that the NaN of their derivative stays out of the second derivatives of other values."""
    if not isinstance(vectors, Tracer):
        return vectors
    is_idle = np.any(_are_tied(values) & (differences(values) != 0), -1) & (g == 0)
    return np.where(is_idle[..., None, :], stop_gradient(vectors), vectors)


def phase_weights(vectors: Array, anchors: Array) -> Array:
    """The `w` for which `sum(w * d.imag, -2)` is how far a change `d` turns each vector's phase,
    as seen in the real component that `anchors` marks in each column."""
    usable = anchors & (_size(vectors) > _SMALLEST_ANCHOR)
    return np.where(usable, 1 / np.where(usable, vectors.real, 1), 0)


def in_row(vectors: Array, row: int) -> np.ndarray:
    """Anchors that lie in one row."""
    size = vectors.shape[-2]
    return np.arange(size)[:, None] == (row + size if row < 0 else row)


def turn(weights: Array, tangent: Array) -> Array:
    """The factor of the vectors that must be added to `tangent` for the anchors to stay real."""
    return -1j * np.sum(weights * tangent.imag, -2, keepdims=True)


def turn_cotangent(weights: Array, overlap: Array) -> Array:
    """The transpose of `turn`, given `conj(cotangent) * vectors` summed over each column."""
    return 1j * weights * overlap.imag[..., None, :]
