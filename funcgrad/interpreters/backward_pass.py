"""Reverse mode, going back: walks a tape, adding up cotangents and minding their masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad.core.ir import Array, Params, Shape, Var
from funcgrad.core.ownership import is_sole_holder
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed
from funcgrad.primitives.casts import cast
from funcgrad.primitives.cotangents import Masked, Sparse, moved_mask, same_mask
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import select
from funcgrad.primitives.reductions import sum_to_shape
from funcgrad.primitives.shapes import broadcast_to

Tape: TypeAlias = list[tuple[Shape, Any, Any]]
"""For each node its shape, its dtype, and None or the step that made it:
(primitive, pullback, operands' nodes, params, source, results' nodes if there are several),
or for an elementwise step on plain arrays, a list of (operand's node, partial, what it reads)."""

_SPENT = (), None, None

_BOOL = np.dtype(bool)


class Pullback:
    """Call it with a cotangent for each result: an array, a `Masked` one, or None for zero."""

    def __init__(self, tape: Tape, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self.tape = tape
        self.inputs = inputs
        self.outputs = outputs
        self.active = [bool(node) for node in outputs]
        """Which results depend on the inputs."""

    def __call__(
        self, cotangents: Sequence[Any], *, keep_masks: bool = False, once: bool = False
    ) -> list[Any]:
        """`once` frees each step's saved values as soon as it is done, and uses up the tape."""
        totals: list[Any] = [None] * len(self.tape)
        for node, cotangent in zip(self.outputs, cotangents, strict=True):
            if node and cotangent is not None:
                _accumulate(totals, node, cotangent, self.tape[node])
        token = attributed.set(attributed.get())
        try:
            _walk(self.tape, totals, once)
        finally:
            attributed.reset(token)
        results = [totals[node] for node in self.inputs]
        return results if keep_masks else list(map(unmasked, results))


def unmasked(cotangent: Any) -> Array | None:
    if type(cotangent) is not Masked:
        return cotangent
    value = cotangent.value
    return value if cotangent.applied else select(cotangent.mask, value, value.dtype.type(0))


class _Holder:
    """Takes a total off the list, so that its other holders can be counted."""

    __slots__ = ("value",)

    def __init__(self, totals: list[Any], node: int) -> None:
        self.value, totals[node] = totals[node], None


def _walk(tape: Tape, totals: list[Any], once: bool) -> None:
    for node in range(len(tape) - 1, 0, -1):
        step = tape[node][2]
        if type(step) is list:
            if (g := totals[node]) is None:
                continue
            totals[node] = None
            if type(g) is Masked:
                _pull_masked_edges(tape, totals, step, g)
                continue
            for operand, partial, saved in step:
                new, entry, total = partial(g, saved), tape[operand], totals[operand]
                if new.shape != entry[0] or new.dtype is not entry[1] or type(total) is Masked:
                    total = None
                    _accumulate(totals, operand, new, entry)
                else:
                    totals[operand] = new if total is None else total + new
            g = new = total = saved = None
        elif step is not None:
            _pull_step(tape, totals, node, step)
        if once:
            tape[node] = _SPENT


def _pull_masked_edges(tape: Tape, totals: list[Any], edges: list[Any], g: Masked) -> None:
    with np.errstate(all="ignore"):  # The derivatives of what was not selected do not matter.
        for operand, partial, saved in edges:
            _accumulate(totals, operand, Masked(partial(g.value, saved), g.mask), tape[operand])


def _pull_step(tape: Tape, totals: list[Any], node: int, step: tuple[Any, ...]) -> None:
    primitive, pullback, operands, params, source, outputs = step
    if source is not None:
        attributed.set(source)
    if outputs is not None:
        results = _pull_several(primitive, pullback, totals, outputs)
    elif totals[node] is None:
        return
    elif type(totals[node]) is Masked:
        results = _pull_masked(primitive, pullback, _Holder(totals, node).value, params)
    elif primitive.overwrites:
        consume = is_sole_holder(holder := _Holder(totals, node), "value")
        results = pullback(holder.value, consume)
        del holder
    else:
        results = pullback(totals[node])
        totals[node] = None
    for operand, new in zip(operands, results, strict=False):
        if operand and new is not None:
            entry = tape[operand]
            is_plain = type(new) is np.ndarray and totals[operand] is None
            if is_plain and new.shape == entry[0] and new.dtype is entry[1]:
                totals[operand] = new
            else:
                _accumulate(totals, operand, new, entry)


def _pull_several(
    primitive: Primitive, pullback: Any, totals: list[Any], outputs: Sequence[int]
) -> Any:
    cotangents = [_Holder(totals, node).value for node in outputs]
    if all(cotangent is None for cotangent in cotangents):
        return ()
    return pullback(cotangents if primitive.takes_masks else list(map(unmasked, cotangents)))


def _pull_masked(primitive: Primitive, pullback: Any, cotangent: Masked, params: Params) -> Any:
    rule = primitive.mask
    if rule is None:
        return pullback(cotangent if primitive.takes_masks else unmasked(cotangent))
    if rule is same_mask:
        value, mask = cotangent.value, cotangent.mask
    else:
        value, mask = unmasked(cotangent), broadcast_to(cotangent.mask, cotangent.value.shape)

    def with_mask(result: Any, mask: Any) -> Masked | None:
        if type(result) is Masked:
            return Masked(result.value, result.mask & mask)
        return None if result is None else Masked(result, mask, applied=rule is moved_mask)

    with np.errstate(all="ignore"):
        return list(map(with_mask, pullback(value), rule(mask, pullback, **params)))


def _accumulate(totals: list[Any], node: int, new: Any, entry: tuple[Shape, Any, Any]) -> None:
    """Adds a cotangent of any form, first undoing the broadcast and the cast of its operand."""
    shape, dtype, _ = entry
    total = _Holder(totals, node)
    if type(new) is not Masked and type(total.value) is not Masked:
        totals[node] = _sum(total, "value", new, shape, dtype)
        return
    if type(new) is Masked and type(new.value) is not Sparse:
        if new.value.shape != shape and np.broadcast_shapes(new.value.shape, shape) != shape:
            mask = sum_to_shape(broadcast_to(new.mask, new.value.shape), shape)
            new = Masked(sum_to_shape(unmasked(new), shape), mask, applied=True)
        new = Masked(broadcast_to(cast(new.value, dtype), shape), new.mask, new.applied)
        if total.value is None:
            totals[node] = new
            return
    if type(new) is Masked and (total.value is None or type(total.value) is Masked):
        old = total.value or Masked(None, None, applied=True)
        total.value = None
        if not old.applied:
            old = Masked(unmasked(old), broadcast_to(old.mask, shape))
        elif old.mask is not None:
            old = Masked(old.value, broadcast_to(old.mask, shape))
        mask = new.mask if type(new.mask) is Sparse else broadcast_to(new.mask, shape)
        value = _sum(old, "value", unmasked(new), shape, dtype)
        totals[node] = Masked(value, _sum(old, "mask", mask, shape, _BOOL), applied=True)
    else:
        total.value = unmasked(total.value)
        totals[node] = _sum(total, "value", unmasked(new), shape, dtype)


def _sum(holder: Any, attribute: str, new: Any, shape: Shape, dtype: np.dtype[Any]) -> Array:
    consume = getattr(holder, attribute) is not None and is_sole_holder(holder, attribute)
    total = getattr(holder, attribute)
    if type(new) is Sparse:
        return new.add_to(zeros_like(Var(shape, dtype)) if total is None else total, consume)
    if new.shape != shape:
        new = sum_to_shape(broadcast_to(new, np.broadcast_shapes(new.shape, shape)), shape)
    if new.dtype is not dtype:
        new = cast(new, dtype)
    if consume and type(total) is np.ndarray and type(new) is np.ndarray:
        return np.add(total, new, out=total)
    return new if total is None else total + new
