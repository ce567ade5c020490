"""Groups columns that share no row, and rows that share no column, so that one product gives each.

A few dense rows would force every column apart, so they go to reverse mode and the rest to forward
mode; a few dense columns go the other way.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

UNCOLOURED = -1

_REVERSE_COST = 1.25
"""Of a reverse product, where a forward one costs 1."""

_SECOND_MODE_COST = 2
"""Using both modes runs and compiles the function twice."""


class Colouring(NamedTuple):
    """An entry comes from reverse mode if its row is coloured, unless `columns_first` and its
    column is coloured too."""

    columns: np.ndarray
    rows: np.ndarray
    columns_first: bool

    @property
    def counts(self) -> tuple[int, int]:
        return int(self.columns.max(initial=-1)) + 1, int(self.rows.max(initial=-1)) + 1


def _first_fit(starts: Any, neighbours: Any, colours: Any, taken: Any) -> None:
    """Gives each item the least colour that none of its neighbours has seen, 64 colours a sweep."""
    base, left = 0, 1
    while left:
        taken[:] = 0
        left = 0
        for item in range(len(colours)):
            if colours[item] != UNCOLOURED or starts[item] == starts[item + 1]:
                continue
            used = 0
            for place in range(starts[item], starts[item + 1]):
                used |= taken[neighbours[place]]
                if used == -1:
                    break
            if used == -1:
                left += 1
                continue
            bit = 0
            while (used >> bit) & 1:
                bit += 1
            for place in range(starts[item], starts[item + 1]):
                taken[neighbours[place]] |= 1 << bit
            colours[item] = base + bit
        base += 64


@functools.cache
def _compiled_first_fit() -> Callable[..., None]:
    import numba

    signature = "void(int32[::1], int32[::1], int32[::1], int64[::1])"
    try:
        return numba.njit(signature, nogil=True, cache=True)(_first_fit)
    except RuntimeError:  # There is nowhere to write the cache.
        return numba.njit(signature, nogil=True)(_first_fit)


def _row_colours(pattern: csr_array) -> np.ndarray:
    """Colours for the rows that are not empty, different for any two that share a column."""
    colours = np.full(pattern.shape[0], UNCOLOURED, np.int32)
    starts, neighbours = (
        np.ascontiguousarray(x, np.int32) for x in (pattern.indptr, pattern.indices)
    )
    _compiled_first_fit()(starts, neighbours, colours, np.zeros(pattern.shape[1], np.int64))
    return colours


def _cost(forward: float, reverse: float) -> float:
    return forward + _REVERSE_COST * reverse + _SECOND_MODE_COST * bool(forward and reverse)


def _best_split(pattern: csr_array, cost: Callable[[float, float], float]) -> tuple[float, int]:
    """(a lower bound on the cost, the longest row to leave in) if longer rows are set aside."""
    lengths = np.diff(pattern.indptr)
    longest = int(lengths.max(initial=0))
    options = [(cost(longest, 0), longest)]
    while (longest := int(lengths[lengths <= longest // 2].max(initial=0))) > 0:
        aside = pattern[np.flatnonzero(lengths > longest)]
        crowding = int(np.bincount(aside.indices).max())
        options.append((cost(longest, crowding), longest))
        if crowding > min(options)[0]:
            break
    return min(options)


def _split_colours(pattern: csr_array, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Colours for the columns, minding only the short rows, and colours for the long rows."""
    is_long = np.diff(pattern.indptr) > longest
    rows = np.full(len(is_long), UNCOLOURED, np.int32)
    if is_long.any():
        rows[is_long] = _row_colours(pattern[np.flatnonzero(is_long)])
        pattern = pattern[np.flatnonzero(~is_long)]
    return _row_colours(pattern.T.tocsr()), rows


def colour(pattern: csr_array, has_forward: bool, has_reverse: bool) -> Colouring:
    """The cheapest of the colourings tried, for the modes that the function allows."""
    if not has_reverse:
        return Colouring(*_split_colours(pattern, pattern.shape[1]), False)
    transposed = pattern.T.tocsr()
    if not has_forward:
        return Colouring(*_split_colours(transposed, pattern.shape[0])[::-1], True)
    options = [
        (*_best_split(pattern, _cost), False),
        (*_best_split(transposed, lambda main, aside: _cost(aside, main)), True),
    ]
    found: list[tuple[float, Colouring]] = []
    for bound, longest, is_transposed in sorted(options):
        # Colouring seldom meets the bound, so a rival that only just might is not worth the time.
        if 1.2 * bound < min((cost for cost, _ in found), default=math.inf):
            colours = _split_colours(transposed if is_transposed else pattern, longest)
            columns, rows = colours[::-1] if is_transposed else colours
            colouring = Colouring(columns, rows, is_transposed)
            found.append((_cost(*colouring.counts), colouring))
    return min(found, key=lambda option: option[0])[1]
