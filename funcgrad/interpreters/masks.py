"""Which masks reverse mode carries back, and masks that are built only if something reads them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from funcgrad.core.ir import Shape, Value
from funcgrad.primitives.cotangents import ENTRYWISE, Edit, Masked, is_full, same_mask
from funcgrad.primitives.families import SINGULAR_PARTIALS
from funcgrad.primitives.shapes import broadcast_to, reshape


class Edits:
    """A mask as a start and a list of changes, one for each read or write of the array.

    Most of them end at an input, where no mask is needed, and so cost no work on arrays.
    """

    __slots__ = ("changes", "start")

    def __init__(self, start: Value) -> None:
        self.start = start
        self.changes: list[Edit] = []


def add_edit(cotangent: Masked, edit: Edit) -> None:
    if type(cotangent.mask) is not Edits:
        cotangent.mask = Edits(cotangent.mask)
    cotangent.mask.changes.append(edit)


def on_whole(edit: Edit, shape: Shape) -> Edit:
    """`edit`, for a mask that may have length 1 along some axes."""
    return lambda mask, consume: edit(broadcast_to(mask, shape), consume and mask.shape == shape)


def build_mask(cotangent: Masked) -> None:
    if type(edits := cotangent.mask) is Edits:
        rank = cotangent.value.ndim - edits.start.ndim
        mask = reshape(edits.start, (1,) * rank + edits.start.shape)
        for number, edit in enumerate(edits.changes):
            mask = edit(mask, number > 0)
        cotangent.mask = mask


def with_built_mask(cotangent: Any) -> Any:
    """The cotangent with an array for its `Edits`, or its bare value if they mask nothing."""
    if type(cotangent) is Masked and type(cotangent.mask) is Edits:
        build_mask(cotangent)
        if is_full(cotangent.mask):
            return cotangent.value
    return cotangent


class Lookahead:
    """Tells from the steps that lie ahead of the backward pass whether a mask is worth carrying."""

    __slots__ = ("_singular", "_tape", "_unwritten", "carries")

    def __init__(self, tape: list[Any], carries: bool) -> None:
        """Unless it `carries` them, no mask of a limited reach is worth it."""
        self._tape, self.carries = tape, carries
        self._singular: dict[int, bool] = {}
        self._unwritten: dict[int, int] = {}

    def heeds(self, node: int, reach: float) -> bool:
        """Whether the cotangent of `node` keeps a mask of this limited reach."""
        step = self._tape[node][2]
        if step is None or reach <= 0 or not self.carries:
            return False
        if reach <= ENTRYWISE:
            return self._is_singular(node)
        return type(step) is int or step[0].mask is not None or step[0].takes_masks

    def overwrites_singular(self, node: int) -> bool:
        """Whether the array as it was before any write is singular. What was written since does
        not count, so that filling an array makes no mask."""
        if not self.carries:
            return False
        tape, passed = self._tape, []
        while node not in self._unwritten and _is_write(step := tape[node][2]):
            passed.append(node)
            node = step[2][0]
        first = self._unwritten.get(node, node)
        for write in passed:
            self._unwritten[write] = first
        return self._is_singular(first)

    def _is_singular(self, node: int) -> bool:
        """Whether a mask would come to a step whose derivative can be infinite."""
        known = self._singular
        if node not in known:
            path = [(node, self._operands(node))]
            while path:
                operand = next(path[-1][1], 0)
                if operand is None or known.get(operand):
                    known.update((passed, True) for passed, _ in path)
                    break
                if not operand:
                    known[path.pop()[0]] = False
                elif operand not in known:
                    path.append((operand, self._operands(operand)))
        return known[node]

    def _operands(self, node: int) -> Iterator[int | None]:
        """The nodes to which the step passes a mask on, or None if it is itself singular."""
        entry = self._tape[node]
        if type(step := entry[2]) is int:
            for partial, operand in zip(entry[2::3], entry[3::3], strict=True):
                yield None if partial in SINGULAR_PARTIALS else operand
        elif step is not None and (primitive := step[0]).mask is not None:
            if primitive.mask is same_mask and primitive.is_singular:
                yield None
            operands = list(filter(None, step[2]))
            yield from operands[:1] if primitive.overwrites else operands


def _is_write(step: Any) -> bool:
    return type(step) is tuple and step[0].overwrites
