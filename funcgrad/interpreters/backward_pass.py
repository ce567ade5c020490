"""Reverse mode, going back: walks a tape, adding up cotangents and minding their masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad.core.ir import Params, Shape, Value
from funcgrad.core.ownership import is_sole_holder
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed
from funcgrad.core.trace import current_trace
from funcgrad.interpreters.large_arrays import SHARED_SIZE, partial_on_threads
from funcgrad.interpreters.masks import Lookahead, add_edit, build_mask, on_whole, with_built_mask
from funcgrad.interpreters.totals import LARGE, marked_sum, masked_sum, plain_sum
from funcgrad.primitives.cotangents import (
    ENTRYWISE,
    EVERYWHERE,
    PRODUCTS,
    Masked,
    Outer,
    Sparse,
    moved_mask,
    same_mask,
    summed_outers,
)
from funcgrad.primitives.families import PARTIALS
from funcgrad.primitives.logic import unmasked
from funcgrad.primitives.reductions import sum_to_shape
from funcgrad.primitives.shapes import broadcast_to
from funcgrad.primitives.slicing import WindowPullback

Tape: TypeAlias = list[tuple[Any, ...]]
"""For each node its shape, its dtype, and None or the step that made it:
(primitive, pullback, operands' nodes, params, source, results' nodes if there are several).
In place of that, an elementwise step on plain arrays has three items for each of its one or two
edges: the partial's place in `PARTIALS`, the operand's node, and what the partial reads."""

_FORMS = {Masked, Outer, Sparse}
_SPENT = (), None, None
_EDGES = {5: (2,), 8: (2, 5)}
"""Where the edges begin, by the length of the entry."""


class Pullback:
    """Call it with a cotangent for each result: an array, a `Masked` one, or None for zero."""

    def __init__(
        self, tape: Tape, inputs: Sequence[int], outputs: Sequence[int], may_repeat: bool = False
    ) -> None:
        """`may_repeat`: the tape holds plain arrays, and no step that minds being run twice."""
        self.tape, self.may_repeat = tape, may_repeat
        self.inputs = inputs
        self.outputs = outputs
        self.active = [bool(node) for node in outputs]
        """Which results depend on the inputs."""

    def __call__(
        self, cotangents: Sequence[Any], *, keep_masks: bool = False, once: bool = False
    ) -> list[Any]:
        """`once` frees each step's saved values as soon as it is done, and uses up the tape."""
        is_known = self.may_repeat and not keep_masks and current_trace.get() is None
        if is_known and (found := self._if_finite(cotangents)) is not None:
            return found
        return self._walked(cotangents, keep_masks, once, True)

    def _if_finite(self, cotangents: Sequence[Any]) -> list[Any] | None:
        """The masks of indexing and writes only keep 0 from meeting a NaN or an infinity. If a pass
        without them ends in neither, it has given the same, in less time."""
        try:
            with np.errstate(divide="raise", over="raise", invalid="raise"):
                found = self._walked(cotangents, False, False, False)
        except FloatingPointError:
            return None
        if not all(x is None or np.isfinite(x).all() for x in found):
            return None
        return [x if x is None else x + 0.0 for x in found]  # A mask would have left no -0.

    def _walked(
        self, cotangents: Sequence[Any], keep_masks: bool, once: bool, carries_masks: bool
    ) -> list[Any]:
        backward = _Pass(self.tape, self.inputs, carries_masks)
        for node, cotangent in zip(self.outputs, cotangents, strict=True):
            if node and cotangent is not None:
                backward.accumulate(node, cotangent)
        token = attributed.set(attributed.get())
        try:
            backward.walk(once)
        finally:
            attributed.reset(token)
        finished = with_built_mask if keep_masks else unmasked
        return [finished(backward.totals[node]) for node in self.inputs]


class _Holder:
    """Takes a total off the list, so that its other holders can be counted."""

    __slots__ = ("value",)

    def __init__(self, totals: list[Any], node: int) -> None:
        self.value, totals[node] = totals[node], None


class _Pass:
    """One walk back over a tape. `totals` has each node's cotangent so far."""

    __slots__ = ("ahead", "outers", "tape", "totals")

    def __init__(self, tape: Tape, inputs: Sequence[int], carries_masks: bool) -> None:
        self.tape = tape
        self.totals: list[Any] = [None] * len(tape)
        self.ahead = Lookahead(tape, carries_masks)
        self.outers: dict[int, list[Outer]] = {node: [] for node in inputs}
        """Outer products, which one matrix product sums when their node's turn has come."""

    def walk(self, once: bool) -> None:
        tape, totals, outers = self.tape, self.totals, self.outers
        for node in range(len(tape) - 1, 0, -1):
            entry = tape[node]
            if (step := entry[2]) is None:
                continue
            if node in outers:
                self.accumulate(node, summed_outers(outers.pop(node)))
            if once:
                tape[node] = _SPENT
            if type(step) is not int:
                if type(step[1]) is not WindowPullback or not self._pull_window(node, step):
                    self._pull_step(node, entry[0], step)
                continue
            if (g := totals[node]) is None:
                continue
            totals[node] = None
            if type(g) is Masked and type(g := with_built_mask(g)) is Masked:
                self._pull_masked_edges(entry, g)
                continue
            if len(entry) == 5:
                shape, _, _, operand, saved = entry
                following = None
            else:
                shape, _, _, operand, saved, following, second, also = entry
            is_shared = shape and g.size >= SHARED_SIZE
            while True:
                target = tape[operand]
                if target[0] != shape:
                    self._pull_broadcast_edge(step, operand, saved, g)
                elif is_shared:
                    self.accumulate(operand, partial_on_threads(PARTIALS[step], g, saved))
                elif (new := PARTIALS[step](g, saved) if step else g).dtype is not target[1]:
                    self.accumulate(operand, new)
                elif totals[operand] is None:
                    totals[operand] = new
                elif type(totals[operand]) is not Masked and new.size < LARGE:
                    totals[operand] = totals[operand] + new
                else:
                    self.accumulate(operand, new)
                if following is None:
                    break
                step, operand, saved, following = following, second, also, None
            g = new = saved = also = None
        for node, terms in self.outers.items():
            if terms:
                self.accumulate(node, summed_outers(terms))

    def _pull_window(self, node: int, step: tuple[Any, ...]) -> bool:
        """Adds in place, if the cotangents are plain and no mask is wanted."""
        totals, (operand,) = self.totals, step[2]
        shape, dtype = self.tape[operand][:2]
        if type(g := totals[node]) is not np.ndarray and type(g) is not dtype.type:
            return False
        if self.ahead.heeds(operand, PRODUCTS):
            return False
        if totals[operand] is None:
            totals[operand] = np.zeros(shape, dtype)
        elif not _is_private(totals, operand):
            return False
        totals[operand][step[1].key] += g
        totals[node] = None
        return True

    def _pull_broadcast_edge(self, partial: int, operand: int, saved: Any, g: Value) -> None:
        if type(saved) is tuple and not saved:  # A constant factor is applied after the sum.
            g = sum_to_shape(g, self.tape[operand][0])
        self.accumulate(operand, PARTIALS[partial](g, saved))

    @np.errstate(all="ignore")  # The derivatives of what was not selected do not matter.
    def _pull_masked_edges(self, entry: tuple[Any, ...], g: Masked) -> None:
        value, mask, reach = g.value, g.mask, g.reach
        for edge in _EDGES[len(entry)]:
            target, total = self.tape[operand := entry[edge + 1]], self.totals[operand]
            new = PARTIALS[entry[edge]](value, entry[edge + 2])
            applied = g.applied and new is value
            fits = target[0] == entry[0] and new.dtype is target[1]
            if fits and total is None and reach > ENTRYWISE and type(target[2]) is int:
                self.totals[operand] = Masked(new, mask, applied, reach)
            elif fits and type(total) is Masked and total.mask is mask and total.reach == reach:
                total.value, total.applied = total.value + new, total.applied and applied
            else:
                total = None
                self.accumulate(operand, Masked(new, mask, applied, reach))

    def _pull_step(self, node: int, shape: Shape, step: tuple[Any, ...]) -> None:
        primitive, pullback, operands, params, source, outputs = step
        tape, totals = self.tape, self.totals
        if source is not None:
            attributed.set(source)
        if outputs is not None:
            results = _pull_several(primitive, pullback, totals, outputs, operands)
        elif totals[node] is None:
            return
        elif primitive.overwrites and getattr(totals[node], "reach", 0) < EVERYWHERE:
            results = self._pull_write(node, shape, pullback, operands, params["add"])
        elif type(totals[node]) is Masked:
            g = with_built_mask(_Holder(totals, node).value)
            is_masked = type(g) is Masked
            results = (
                self._pull_masked(primitive, pullback, operands, g, params)
                if is_masked
                else pullback(g)
            )
        else:
            results = pullback(totals[node])
            totals[node] = None
        for place, new in enumerate(results):
            if new is not None and (operand := operands[place]):
                entry = tape[operand]
                is_plain = type(new) not in _FORMS and totals[operand] is None
                if is_plain and new.shape == entry[0] and new.dtype is entry[1]:
                    totals[operand] = new
                elif type(new) is Outer and (entry[2] is not None or operand in self.outers):
                    self.outers.setdefault(operand, []).append(new)
                else:
                    self.accumulate(operand, summed_outers([new]) if type(new) is Outer else new)

    def _pull_write(
        self, node: int, shape: Shape, pullback: Any, operands: Sequence[int], adds: bool
    ) -> Any:
        """Works in place. The entries that were overwritten leave the mask, if one is kept."""
        holder: Any = _Holder(self.totals, node)
        if type(holder.value) is Masked:
            kept = holder = holder.value
            kept.value, kept.applied = unmasked(kept), True
        elif not adds and self.ahead.overwrites_singular(operands[0]):
            kept = Masked(None, np.True_, True, ENTRYWISE)
        else:
            consume = is_sole_holder(holder, "value")
            return pullback(holder.value, consume)
        consume = is_sole_holder(holder, "value")
        kept.value, part = pullback(holder.value, consume)
        if not operands[0] and self.ahead.heeds(operands[1], ENTRYWISE):  # As in padding.
            build_mask(kept)
            written = pullback(broadcast_to(kept.mask, shape), False)[1]
            return None, Masked(part, written, True, kept.reach)
        if not adds:
            add_edit(kept, on_whole(lambda mask, consume: pullback(mask, consume)[0], shape))
        return kept, part

    def _pull_masked(
        self,
        primitive: Primitive,
        pullback: Any,
        operands: Sequence[int],
        g: Masked,
        params: Params,
    ) -> Any:
        rule = primitive.mask
        if rule is None:
            return pullback(g if primitive.takes_masks else unmasked(g))
        if rule is same_mask:
            value, mask = g.value, g.mask
        else:
            value, mask = unmasked(g), broadcast_to(g.mask, g.value.shape)

        def with_mask(operand: int, result: Any, mask: Any) -> Any:
            if not operand or result is None:
                return None
            if type(result) is Sparse:
                return Masked(result, mask, True, g.reach - 1)
            if type(result) is Masked and self._keeps(operand, result):
                return Masked(result.value, result.mask & mask, False, max(g.reach, result.reach))
            return Masked(unmasked(result), mask, rule is moved_mask, g.reach)

        with np.errstate(all="ignore"):
            return list(map(with_mask, operands, pullback(value), rule(mask, pullback, **params)))

    def _keeps(self, node: int, new: Masked) -> bool:
        return new.reach == EVERYWHERE or self.ahead.heeds(node, new.reach)

    def accumulate(self, node: int, new: Any) -> None:
        """Adds a cotangent of any form, first undoing the broadcast and the cast of its operand."""
        shape, dtype = (entry := self.tape[node])[0], entry[1]
        if type(new) not in _FORMS and new.shape == shape and new.dtype is dtype:
            if self.totals[node] is None:
                self.totals[node] = new
                return
            if type(self.totals[node]) is not Masked and new.size < LARGE:
                self.totals[node] = self.totals[node] + new
                return
        total = _Holder(self.totals, node)
        if total.value is None or type(total.value) is Masked:
            if type(new) is Masked and self._keeps(node, new):
                self.totals[node] = masked_sum(total.value, new, shape, dtype)
                return
            if type(new) is Masked:
                new = unmasked(new)
            if type(new) is Sparse and new.mark and self.ahead.heeds(node, new.reach):
                self.totals[node] = marked_sum(total.value, new, new.mark, new.reach, shape, dtype)
                return
            if total.value is not None:
                total.value = unmasked(total.value)
        self.totals[node] = plain_sum(total, new, shape, dtype)


def _is_private(totals: list[Any], node: int) -> bool:
    """Whether a total is a plain array that nothing else holds."""
    total = _Holder(totals, node)
    is_private = type(total.value) is np.ndarray and is_sole_holder(total, "value")
    totals[node] = total.value
    return is_private


def _pull_several(
    primitive: Primitive, pullback: Any, totals: list[Any], outputs: Any, operands: Sequence[int]
) -> Any:
    cotangents = [_Holder(totals, node).value for node in outputs]
    if all(cotangent is None for cotangent in cotangents):
        return ()
    cotangents = list(map(with_built_mask if primitive.takes_masks else unmasked, cotangents))
    if (count := getattr(pullback, "takes_totals", None)) is None:
        return pullback(cotangents)
    # A loop that reads a few elements of a large array then adds to just those.
    taken = [_take_if_large(totals, node) for node in operands[:count]]
    return pullback(cotangents, taken)


def _take_if_large(totals: list[Any], node: int) -> Any:
    value = totals[node].value if type(totals[node]) is Masked else totals[node]
    if value is None or value.size <= 8:
        return None
    return with_built_mask(_Holder(totals, node).value)
