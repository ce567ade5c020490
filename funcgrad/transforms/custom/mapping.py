"""`vmap` of a custom function, which stays one equation and has its rule mapped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Program
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.programs import batch_program
from funcgrad.primitives.reductions import reduce_sum
from funcgrad.primitives.shapes import all_mapped
from funcgrad.transforms.custom.equation import CustomRule, Pull, custom


def _over_examples(
    function: Callable[..., Sequence[Any]], size: int, values: Sequence[Any], mapped: Sequence[bool]
) -> tuple[list[Any], list[bool]]:
    """`map_leading_axis` for lists in which some entries are None."""
    present = [is_mapped and x is not None for x, is_mapped in zip(values, mapped, strict=True)]
    return map_leading_axis(function, size, values, present)


class MappedRule(CustomRule):
    """A rule under `vmap`. Every result is mapped, as a tangent may be where its value is not."""

    def __init__(
        self, inner: CustomRule, size: int, mapped: Sequence[bool], program: Program | None
    ) -> None:
        self.inner, self.size, self.mapped, self.program = inner, size, tuple(mapped), program
        self.label = inner.label
        self.has_forward, self.has_reverse = inner.has_forward, inner.has_reverse

    def __hash__(self) -> int:
        return hash((self.inner, self.size, self.mapped))

    def __eq__(self, other: object) -> bool:
        return type(other) is MappedRule and (
            (self.inner, self.size, self.mapped) == (other.inner, other.size, other.mapped)
        )

    def _stacked(self, values: Sequence[Any], mapped: Sequence[bool]) -> list[Any]:
        pairs = zip(values, mapped, strict=True)
        return [x if x is None else all_mapped(self.size, [on], [x])[0] for x, on in pairs]

    def restricted(
        self, differentiated: Sequence[Any], operands: Sequence[Array]
    ) -> CustomRule | None:
        inner = self.inner.restricted(differentiated, operands)
        return inner and MappedRule(inner, self.size, self.mapped, self.program)

    def forward(self, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        def both(*values: Any) -> list[Any]:
            outs, out_tangents = self.inner.forward(
                values[: len(operands)], values[len(operands) :]
            )
            return [*outs, *out_tangents]

        results = _over_examples(both, self.size, [*operands, *tangents], self.mapped * 2)
        stacked = self._stacked(*results)
        return stacked[: len(stacked) // 2], stacked[len(stacked) // 2 :]

    def reverse(self, operands: Sequence[Array], needed: Sequence[Any]) -> tuple[Any, Any, Pull]:
        found: list[Any] = []

        def both(*values: Array) -> list[Array]:
            outs, residuals, pull = self.inner.reverse(values, needed)
            found.extend([len(outs), pull])
            return [*outs, *residuals]

        results, mapped = map_leading_axis(both, self.size, operands, self.mapped)
        count, inner_pull = found

        def pull(residuals: Sequence[Array], cotangents: Sequence[Any]) -> list[Any]:
            pulled = _over_examples(
                lambda *values: inner_pull(values[count:], values[:count]),
                self.size,
                [*cotangents, *residuals],
                [True] * count + mapped[count:],
            )
            pairs = zip(self._stacked(*pulled), self.mapped, strict=True)
            return [g if g is None or on else reduce_sum(g, axes=(0,)) for g, on in pairs]

        return self._stacked(results[:count], mapped[:count]), results[count:], pull


def _batch(
    size: int, mapped: Sequence[bool], *operands: Array, program: Program, rule: CustomRule
) -> tuple[list[Array], list[bool]]:
    wider = batch_program(program, size, tuple(mapped), (True,) * len(program.outputs))[0]
    return MappedRule(rule, size, mapped, wider).apply(operands), [True] * len(wider.outputs)


custom.batch = _batch
