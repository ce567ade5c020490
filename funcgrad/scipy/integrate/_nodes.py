"""Chooses the nodes and weights at which an integral's derivatives are summed, on plain arrays.

SciPy's own nodes may be far too few for that: `sin(p * x)` is 0 at `p = 0`. So intervals are halved
until they resolve a *probe*: the integrand, and its derivatives along one irregular change of all
that is differentiated.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from funcgrad.scipy._faults import Fault

Probe = Callable[[np.ndarray, np.ndarray, np.float64], Any]
"""From `NODES` places, how fast they move, and the size of the change, to an array by place, order
of derivative and element."""

NODES = 24
COLUMNS = 7
"""A row of the table is a piece's number, then three terms of a place and three of a weight: the
constant, and the factors of the changes of the piece's two edges."""

_ANGLES = np.pi * (np.arange(NODES)[::-1] + 0.5) / NODES
_FRACTIONS = (1 + np.cos(_ANGLES)) / 2
_TO_SERIES = np.cos(np.arange(NODES)[:, None] * _ANGLES) * 2 / NODES
"""From values at Chebyshev's nodes to the coefficients of his series, with the first doubled."""
_WEIGHTS = np.r_[0.5, 1 / (1 - np.arange(2, NODES, 2) ** 2)] @ _TO_SERIES[::2]

_gauss = functools.cache(np.polynomial.legendre.leggauss)

_ENOUGH = 1e-4
"""The relative error that passes once there is no room for more intervals."""
_MOST_JUMPS, _NUDGE = 64, 1e-7


@dataclasses.dataclass(frozen=True)
class _Piece:
    """The range between two edges, each of which may move.

    A moving edge adds the integrand's value there, by Leibniz's rule. If that is infinite, the
    piece `stretches` instead: all its nodes move with the edge.
    """

    number: int
    edges: np.ndarray
    speeds: np.ndarray
    stretches: bool = False
    follows: bool = False
    """The singularity moves too, and so must stay at the edge, as in `sqrt(b - x)`. The probe moves
    the two apart, so only its value is of use."""

    def rows(self, start: float, stop: float) -> np.ndarray:
        """For a part of [0, 1]. Nodes crowd towards the edges, which tames singularities there."""
        t, rest = start + (stop - start) * _FRACTIONS, 1 - stop + (stop - start) * _FRACTIONS[::-1]
        u, v = t * t * (3 - 2 * t), rest * rest * (3 - 2 * rest)
        weights = 6 * t * rest * (stop - start) * _WEIGHTS
        (low, high), (has_low, has_high) = self.edges, np.isfinite(self.edges)
        rows = np.zeros((NODES, COLUMNS))
        if has_low and has_high:
            x = np.where(u < v, low + (high - low) * u, high - (high - low) * v)
            rows[:, 1:] = np.transpose([x, v, u, weights * (high - low), -weights, weights])
        else:
            up, down = float(not has_high), float(not has_low)
            rows[:, 1] = np.sum(self.edges[[has_low, has_high]]) + up * u / v - down * v / u
            rows[:, 2:4], rows[:, 4] = (has_low, has_high), weights * (up / v**2 + down / u**2)
        rows[:, 0] = self.number
        rows[:, [2, 3, 5, 6]] *= self.stretches
        return rows

    def inside(self, side: int, depth: float) -> float:
        """A place near an edge, at which the integrand has its limit from within."""
        edge, width = self.edges[side], self.edges[1] - self.edges[0]
        gap = max(depth * min(width, 1 + abs(edge)), 8 * np.spacing(abs(edge)))
        return edge + (1 - 2 * side) * min(gap, width / 2)

    def edge_rows(self, orders: int) -> np.ndarray:
        """Gauss's rule between each edge and where it moves to, which is exact to `orders`."""
        nodes, weights = _gauss(orders // 2 + 1)
        rows = np.zeros((2, len(nodes), COLUMNS))
        for side in (0, 1):
            rows[side, :, :2] = self.number, self.inside(side, 1e-13)
            rows[side, :, 2 + side], rows[side, :, 5 + side] = (
                (nodes + 1) / 2,
                (side - 0.5) * weights,
            )
        return rows[(self.speeds != 0) & (not self.stretches)].reshape(-1, COLUMNS)


class _Interval(NamedTuple):
    piece: _Piece
    start: float
    stop: float
    rows: np.ndarray
    values: np.ndarray
    terms: np.ndarray
    """The values times their weights."""
    error: np.ndarray
    size: np.ndarray


def _at(probe: Probe, x: Any, speed: Any = 0.0, change: float = 0.0) -> np.ndarray:
    """The probe at up to `NODES` places."""
    found = probe(np.resize(x, NODES), np.resize(speed, NODES), np.float64(change))
    return found[: len(x)]


def _examined(probe: Probe, piece: _Piece) -> _Piece:
    """Compares the probe very near each moving edge with that a little further in."""
    sides = np.flatnonzero(piece.speeds).tolist()
    if not sides or piece.edges[0] == piece.edges[1]:
        return piece
    sizes = np.abs(_at(probe, [piece.inside(n, depth) for n in sides for depth in (1e-13, 1e-4)]))
    near, far = sizes[::2], sizes[1::2]
    if (near <= 2 * far + 1e-9 * far.max()).all():
        return piece
    follows = (near[:, 1] * far[:, 0] > 1e4 * far[:, 1] * near[:, 0]).any()
    return dataclasses.replace(piece, stretches=True, follows=follows)


def _interval(probe: Probe, piece: _Piece, start: float, stop: float) -> _Interval:
    rows = piece.rows(start, stop)
    values = _at(probe, rows[:, 1], rows[:, 2:4] @ piece.speeds)
    if piece.follows:
        values = np.where(np.arange(values.shape[1])[:, None], 0, values)
    # Far out, inf / inf stands for a term that has vanished. If it has not, the total will differ
    # from SciPy's.
    is_lost = np.isnan(values).any((1, 2)) & ~(np.abs(values[:, 0]).max(1) > 1e-100)
    values = np.where(is_lost[:, None, None], 0, values)
    terms = values * rows[:, 4, None, None]
    tail = np.tensordot(_TO_SERIES[-4:] / _WEIGHTS, terms, 1)
    error, size = np.abs(tail).max((0, 2)), np.abs(terms).sum(0).max(1)
    return _Interval(piece, start, stop, rows, values, terms, error, size)


def _refined(
    probe: Probe, intervals: list[_Interval], tolerance: float, most: int
) -> tuple[list[_Interval], float]:
    """Halves the worst interval until the error is small. Also gives that, as a fraction."""
    errors, sizes = (np.zeros((most + 1, len(intervals[0].error))) for _ in range(2))
    for n, interval in enumerate(intervals):
        errors[n], sizes[n] = interval.error, interval.size
    is_open = np.arange(most + 1) < len(intervals)
    while True:
        size = sizes.sum(0)
        scale = size + 1e-3 * size.max() + np.finfo(float).tiny
        shares = errors / scale * is_open[:, None]
        if not shares.sum(0).max() > tolerance or len(intervals) >= most:
            return intervals, (errors.sum(0) / scale).max()
        place = int(np.argmax(shares.max(1)))
        piece, start, stop = intervals[place][:3]
        middle = (start + stop) / 2
        halves = _interval(probe, piece, start, middle), _interval(probe, piece, middle, stop)
        # Near a singularity, halving only finds more rounding error, and at last infinities.
        before, after = shares[place].max(), ((halves[0].error + halves[1].error) / scale).max()
        if not np.isfinite(after) or (before < _ENOUGH / 10 and after > 2 * before):
            is_open[place] = False
            continue
        is_open[len(intervals)] = True
        intervals[place] = halves[0]
        intervals.append(halves[1])
        for n, half in zip((place, len(intervals) - 1), halves, strict=True):
            errors[n], sizes[n] = half.error, half.size


def _has_moving_jump(probe: Probe, intervals: list[_Interval]) -> bool:
    """A jump that moves adds a term to the next derivative, which no node can see."""
    rows, values = (
        np.concatenate(parts) for parts in zip(*[x[3:5] for x in intervals], strict=True)
    )
    scale = np.abs(values[:, :-1]).max((0, 2), keepdims=True) + np.finfo(float).tiny

    def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (np.abs(first - second)[:, :-1] / scale).max((1, 2))

    x, speeds = rows[:, 1], rows[:, 2:4] @ intervals[0].piece.speeds
    rises = gaps(values[1:], values[:-1])
    rates = rises / np.diff(x)
    stands_out = (rates[1:-1] > 3 * np.maximum(rates[:-2], rates[2:])) & (rises[1:-1] > _ENOUGH)
    for n in sorted(1 + np.flatnonzero(stands_out), key=lambda n: -rises[n])[:_MOST_JUMPS]:
        ends, jump, margin = x[n : n + 2], rises[n], 1e-13 * np.abs(x[n : n + 2]).max()
        while ends[1] - ends[0] > margin and jump > _ENOUGH:
            places = np.linspace(ends[0], ends[1], NODES)
            found = _at(probe, places, speeds[n])
            worst = np.argmax(steps := gaps(found[1:], found[:-1]))
            ends, jump = places[worst : worst + 2], steps[worst]
        if jump > _ENOUGH:
            ends = ends + [-margin, margin]
            still, *moved = (_at(probe, ends, speeds[n], h) for h in (0, _NUDGE, -_NUDGE))
            if any((gaps(still, found) > jump / 2).any() for found in moved):
                return True
    return False


def _resolved(
    probe: Probe, pieces: list[_Piece], value: np.ndarray, slack: float, tolerance: float, most: int
) -> tuple[list[_Interval], Fault]:
    """If the total is not SciPy's, a peak has been missed, and a finer start may find it."""
    for count in (1, 16, 128):
        cuts = list(itertools.pairwise(np.linspace(0, 1, min(count, most // len(pieces)) + 1)))
        intervals = [_interval(probe, piece, *cut) for piece in pieces for cut in cuts]
        intervals, error = _refined(probe, intervals, tolerance, most)
        if not error <= max(_ENOUGH, tolerance):
            return intervals, Fault.DIVERGENT
        total, size = (
            sum(x.terms[:, 0].sum(0) for x in intervals),
            sum(x.size[0] for x in intervals),
        )
        if (np.abs(total - value.ravel()) <= slack + max(_ENOUGH, tolerance) * size).all():
            break
    else:
        return intervals, Fault.INACCURATE
    intervals.sort(key=lambda x: (x.piece.number, x.start))
    groups = itertools.groupby(intervals, lambda x: x.piece.number)
    has_jump = any(_has_moving_jump(probe, list(group)) for _, group in groups)
    return intervals, Fault.JUMP if has_jump else Fault.NONE


@np.errstate(all="ignore")
def table(
    probe: Probe,
    edges: np.ndarray,
    speeds: np.ndarray,
    value: np.ndarray,
    slack: float,
    tolerance: float,
    orders: int,
    most: int,
) -> tuple[np.ndarray, Fault]:
    """Rows for at most `most` intervals, and a fault.

    `edges` are in order, and `speeds` are theirs in the probe's change. `value` is SciPy's
    integral, which may be wrong by `slack`.
    """
    speeds = np.where(np.isfinite(edges), speeds, 0)
    pieces = [_Piece(n, edges[n : n + 2], speeds[n : n + 2]) for n in range(len(edges) - 1)]
    pieces = [_examined(probe, piece) for piece in pieces]
    parts, fault = [piece.edge_rows(orders) for piece in pieces], Fault.NONE
    if wide := [piece for piece in pieces if piece.edges[0] != piece.edges[1]]:
        intervals, fault = _resolved(probe, wide, value, slack, tolerance, most)
        negligible = 1e-20 * np.sum([x.size for x in intervals], 0)[:, None]
        parts += [x.rows[(np.abs(x.terms) > negligible).any((1, 2))] for x in intervals]
    return np.concatenate(parts)[: 0 if fault else None], fault
