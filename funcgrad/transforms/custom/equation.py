"""The equation that a custom function leaves in a program, and its derivatives.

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
from funcgrad.core.primitive import Primitive, with_active
from funcgrad.core.recording import evaluate
from funcgrad.core.sources import Source, is_library_file
from funcgrad.interpreters.segments import is_concrete
from funcgrad.primitives.control import wrapper
from funcgrad.primitives.logic import unmasked
from funcgrad.transforms.custom.isolation import CapturedValueError
from funcgrad.transforms.custom.linearity import transpose_of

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
    if isinstance(rule := params.get("rule"), CustomRule):
        yield rule.label
    for program in inner_programs(params):
        for equation in program.equations:
            yield from labels_within(equation.params)


class CustomRule:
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

    def restricted(
        self, differentiated: Sequence[Any], operands: Sequence[Array]
    ) -> CustomRule | None:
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
    rule: CustomRule, linear: Callable[..., Any], likes: Sequence[Array], wanted: Sequence[Any]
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


def _forward(tangents: Sequence[Any], *operands: Array, rule: CustomRule, **_: Any) -> Any:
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


def _reverse(needed: Sequence[Any], *operands: Array, rule: CustomRule, **_: Any) -> Any:
    if (usable := rule.restricted(needed, operands)) is None:
        outs = rule.apply(operands)
        return outs, with_active(lambda cotangents: (), [False] * len(outs))
    if usable.has_reverse:
        outs, residuals, pull = usable.reverse(operands, needed)
        return outs, lambda cotangents: pull(residuals, list(map(unmasked, cotangents)))
    outs = []

    def linear(tangents: list[Any]) -> list[Any]:
        outs[:], out_tangents = usable.forward(operands, tangents)
        return out_tangents

    # A traced multiple of a zero tangent would look like an offset, and need a check at run time.
    wanted = needed if all(map(is_concrete, operands)) else list(map(is_inexact, operands))
    transpose = _transposed(usable, linear, operands, wanted)
    return outs, with_active(lambda gs: transpose(gs, keep_masks=True), transpose.active)


custom = wrapper("custom")
custom.forward, custom.reverse, custom.takes_masks = _forward, _reverse, True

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
