"""The equation that a custom function leaves in a program, and how each transform treats it.

Its parameter `rule` is a flat form of the user's rules. Whichever mode they do not state is the
transpose of the other.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from funcgrad.core.errors import (
    ConcretizationError,
    NoForwardRuleError,
    TracerConversionError,
    UnsupportedError,
    explain,
)
from funcgrad.core.ir import Array, Params, Program, Var, inner_programs, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.recording import evaluate, record
from funcgrad.core.sources import Source, is_library_file
from funcgrad.core.trace import untraced
from funcgrad.primitives.control import wrapper
from funcgrad.primitives.reductions import reduce_sum
from funcgrad.primitives.shapes import all_mapped
from funcgrad.transforms.backward import unmasked
from funcgrad.transforms.batching import map_leading_axis
from funcgrad.transforms.custom.isolation import CapturedValueError
from funcgrad.transforms.custom.linearity import transpose_of
from funcgrad.transforms.segments import is_concrete

Pull = Callable[[Sequence[Array], Sequence[Any]], list[Any]]
"""From the residuals and the results' cotangents to the operands'."""


class Label(NamedTuple):
    """What an error or a report says of a rule."""

    kind: str
    """"custom_jvp", "custom_vjp" or "implicit"."""
    function: str
    rule: str
    source: Source | None
    """Where the rule is defined."""

    @property
    def is_ours(self) -> bool:
        """Whether the rule is part of a library, and so reads nothing that the user may change."""
        return self.source is not None and is_library_file(self.source.code.co_filename)


def labels_within(params: Params) -> Iterator[Label]:
    """Of the custom functions that an equation with these parameters is, or holds at any depth."""
    if isinstance(rule := params.get("rule"), Rule):
        yield rule.label
    for program in inner_programs(params):
        for equation in program.equations:
            yield from labels_within(equation.params)


class Rule:
    """None stands for zero in every list of tangents or cotangents."""

    label: Label
    has_forward = False
    has_reverse = False
    program: Program | None = None
    """The body. None if the operands have values, and the body is to run on plain arrays."""
    types: list[Var]
    """Of the results, once the body has run."""

    def body(self, operands: Sequence[Array]) -> list[Array]:
        """The results, without the rule."""
        assert self.program is not None
        return evaluate(self.program, operands)

    def apply(self, operands: Sequence[Array]) -> list[Array]:
        """The results, as an equation that has this rule."""
        if self.program is None:
            return opaque(*operands, rule=self)
        return custom(*operands, program=self.program, rule=self)

    def restricted(self, differentiated: Sequence[Any], operands: Sequence[Array]) -> Rule | None:
        """The rule to use when these operands are differentiated; None if no result changes."""
        raise NotImplementedError

    def forward(self, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """The results and their tangents."""
        raise NotImplementedError

    def reverse(self, operands: Sequence[Array], needed: Sequence[Any]) -> tuple[Any, Any, Pull]:
        """The results, the residuals, and the backward rule."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self.label.kind}({self.label.function})"


def over_examples(
    function: Callable[..., Sequence[Any]], size: int, values: Sequence[Any], mapped: Sequence[bool]
) -> tuple[list[Any], list[bool]]:
    """`map_leading_axis` for lists in which some entries are None."""
    present = [is_mapped and x is not None for x, is_mapped in zip(values, mapped, strict=True)]
    return map_leading_axis(function, size, values, present)


class MappedRule(Rule):
    """A rule under `vmap`. Every result is mapped, as a tangent may be where its value is not."""

    def __init__(
        self, inner: Rule, size: int, mapped: Sequence[bool], program: Program | None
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

    def restricted(self, differentiated: Sequence[Any], operands: Sequence[Array]) -> Rule | None:
        inner = self.inner.restricted(differentiated, operands)
        return inner and MappedRule(inner, self.size, self.mapped, self.program)

    def forward(self, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        def both(*values: Any) -> list[Any]:
            outs, slopes = self.inner.forward(values[: len(operands)], values[len(operands) :])
            return [*outs, *slopes]

        results = over_examples(both, self.size, [*operands, *tangents], self.mapped * 2)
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
            pulled = over_examples(
                lambda *values: inner_pull(values[count:], values[:count]),
                self.size,
                [*cotangents, *residuals],
                [True] * count + mapped[count:],
            )
            pairs = zip(self._stacked(*pulled), self.mapped, strict=True)
            return [g if g is None or on else reduce_sum(g, axes=(0,)) for g, on in pairs]

        return self._stacked(results[:count], mapped[:count]), results[count:], pull


@dataclasses.dataclass(frozen=True)
class _Untransposable:
    """Makes the error for a rule that cannot give the other mode."""

    label: Label
    is_forward_rule: bool

    def __call__(self, reason: str) -> Exception:
        kind, function, rule, source = self.label
        takes, mode = ("tangents", "reverse") if self.is_forward_rule else ("cotangents", "forward")
        problem = (
            f"defines {rule}, the {kind} rule of {function}. For {mode} mode it must be a "
            f"traceable, linear function of its {takes}, but it {reason}"
        )
        if self.is_forward_rule:
            fix = "Only scale and add the tangents, or give reverse mode its own rule (custom_vjp)."
            return UnsupportedError(explain(problem, fix, source))
        fix = "Use reverse mode (grad, vjp, jacrev), or write the rule with custom_jvp."
        return NoForwardRuleError(explain(problem, fix, source))


def _transposed(
    rule: Rule, linear: Callable[..., Any], likes: Sequence[Array], wanted: Sequence[Any]
) -> Any:
    blame = _Untransposable(rule.label, rule.has_forward)
    try:
        return transpose_of(linear, likes, wanted, blame)
    except (TracerConversionError, ConcretizationError, UnsupportedError) as error:
        if isinstance(error, CapturedValueError | NoForwardRuleError):
            raise
        if not rule.has_forward:
            raise blame("cannot be traced") from error
        error.add_note(f"Reverse mode traces the tangents of {rule.label.rule}; see custom_vjp.")
        raise


def _forward(tangents: Sequence[Any], *operands: Array, rule: Rule, **_: Any) -> Any:
    given = [tangent is not None for tangent in tangents]
    if (usable := rule.restricted(given, operands)) is None:
        return rule.apply(operands), None
    if usable.has_forward:
        return usable.forward(operands, tangents)
    outs, residuals, pull = usable.reverse(operands, given)

    def linear(cotangents: list[Any]) -> list[Any]:
        pairs = zip(pull(residuals, cotangents), given, strict=True)
        return [g if is_given else None for g, is_given in pairs]

    return outs, _transposed(usable, linear, outs, list(map(is_inexact, outs)))(tangents)


def _reverse(needed: Sequence[Any], *operands: Array, rule: Rule, **_: Any) -> Any:
    if (usable := rule.restricted(needed, operands)) is None:
        outs = rule.apply(operands)
        return outs, _with_activity(lambda cotangents: (), [False] * len(outs))
    if usable.has_reverse:
        outs, residuals, pull = usable.reverse(operands, needed)
        return outs, lambda cotangents: pull(residuals, list(map(unmasked, cotangents)))
    outs = []

    def linear(tangents: list[Any]) -> list[Any]:
        outs[:], slopes = usable.forward(operands, tangents)
        return slopes

    # A traced multiple of a zero tangent would look like an offset, and need a check at run time.
    wanted = needed if all(map(is_concrete, operands)) else list(map(is_inexact, operands))
    transpose = _transposed(usable, linear, operands, wanted)
    return outs, _with_activity(lambda gs: transpose(gs, keep_masks=True), transpose.active)


def _with_activity(pullback: Any, active: list[bool]) -> Any:
    pullback.active = active
    return pullback


def _batch(
    size: int, mapped: Sequence[bool], *operands: Array, program: Program, rule: Rule
) -> tuple[list[Array], list[bool]]:
    def all_examples(*values: Array) -> list[Array]:
        outs, which = map_leading_axis(lambda *xs: evaluate(program, xs), size, values, mapped)
        return all_mapped(size, which, outs)

    with untraced():
        wider = record(all_examples, operands, "vmap", outlives=True)[0]
    return MappedRule(rule, size, mapped, wider).apply(operands), [True] * len(wider.outputs)


custom = wrapper("custom")
custom.forward, custom.reverse, custom.batch, custom.takes_masks = _forward, _reverse, _batch, True

opaque = Primitive(
    "opaque",
    lambda *operands, rule: rule.body(operands),
    lambda *_, rule: rule.types,
    forward=_forward,
    reverse=_reverse,
    multiple=True,
    takes_masks=True,
)
"""A custom function whose body is never traced. Its operands have values, so it is never mapped."""
