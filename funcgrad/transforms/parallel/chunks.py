"""The equation that runs a program on each chunk of some operands, and puts the results together.

Results are joined end to end or added up. Adding is the transpose of sharing an operand, and
joining is that of cutting one, so the equation's derivatives are equations of the same kind.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import prune, without_unread_inputs
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import pick
from funcgrad.primitives.shapes import concatenate
from funcgrad.primitives.slicing import WHOLE

Axes = tuple[int | None, ...]


class Layout(NamedTuple):
    lengths: tuple[int, ...]
    """Of the chunks. They differ by one at most, and the longer ones come first."""
    cut: Axes
    """The axis along which each operand is cut; None if every chunk is given all of it."""
    joined: Axes
    """The axis along which each result is joined; None if the chunks' results are added."""

    @property
    def kinds(self) -> list[int]:
        """Which of the equation's programs runs each chunk. There is one for each length."""
        return [self.lengths[0] - length for length in self.lengths]

    def pieces(self, operands: Sequence[Array]) -> list[list[Array | None]]:
        """For each chunk its part of each operand, with None for those that are shared."""
        pairs = list(zip(operands, self.cut, strict=True))
        return [
            [None if axis is None else x[(*[WHOLE] * axis, slice(*ends))] for x, axis in pairs]
            for ends in itertools.pairwise(itertools.accumulate(self.lengths, initial=0))
        ]

    def combined(self, results: Sequence[Sequence[Array]]) -> list[Array]:
        """From each chunk's results. Sums go in the chunks' order, whichever finished first."""
        return [
            functools.reduce(operator.add, parts) if axis is None else concatenate(parts, axis)
            for axis, *parts in zip(self.joined, *results, strict=True)
        ]


def chunk_lengths(size: int, workers: int) -> tuple[int, ...]:
    count = max(min(size, workers), 1)
    length, longer = divmod(size, count)
    return (length + 1,) * longer + (length,) * (count - longer)


def completed(piece: Sequence[Array | None], shared: Sequence[Array]) -> list[Array]:
    return [whole if part is None else part for part, whole in zip(piece, shared, strict=True)]


def in_turn(
    *operands: Array, programs: Sequence[Program], layout: Layout, executor: Any
) -> list[Array]:
    """What the equation means: one chunk after another, in operations that can be traced."""
    pairs = zip(layout.kinds, layout.pieces(operands), strict=True)
    return layout.combined([evaluate(programs[n], completed(x, operands)) for n, x in pairs])


def _infer(*_: Array, programs: Sequence[Program], layout: Layout, executor: Any) -> list[Var]:
    size = sum(layout.lengths)
    return [
        Var(tuple(size if n == axis else length for n, length in enumerate(x.shape)), x.dtype)
        for x, axis in zip(programs[0].outputs, layout.joined, strict=True)
    ]


over_chunks = Primitive("parallel_map", in_turn, _infer, multiple=True, holds_programs=True)


def run_chunks(
    programs: Sequence[Program], operands: Sequence[Array], layout: Layout, executor: Any
) -> list[Array]:
    """Makes the equation, less the operands that nothing reads, which then need not travel."""
    programs, read = without_unread_inputs(list(map(prune, programs)))
    if not programs[0].outputs and not programs[0].has_effects:
        return []
    layout = layout._replace(cut=tuple(pick(layout.cut, read)))
    return over_chunks(*pick(operands, read), programs=programs, layout=layout, executor=executor)
