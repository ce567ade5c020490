"""A primitive: one operation of the IR, with everything that the transforms need to know of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from funcgrad.core.ir import Params, Value, inner_programs
from funcgrad.core.trace import current_trace, escaped, latest_trace
from funcgrad.core.tracer import Tracer

Rule = Callable[..., Any]

PRIMITIVES: dict[str, Primitive] = {}


class Primitive:
    """Call it with arrays as positional operands and hashable, static `params` as keywords.

    `None` stands for a zero tangent or cotangent. With `multiple`, each `out`, type, tangent and
    cotangent below is a list. A primitive states one of the first two rules, one of the second
    two, or one of each; the missing mode is derived. With none, its result is locally constant.

    jvp(tangents, out, *operands, **params) -> tangent
    forward(tangents, *operands, **params) -> (out, tangent), in place of the evaluation
    vjp(cotangent, needed, out, *operands, **params) -> a cotangent for each operand
    reverse(needed, *operands, **params) -> (out, pullback), in place of the evaluation;
        if `pullback.takes_totals` is n, it is also given the cotangents so far of the first n
        operands, or None for some, and returns its sums with those;
        `pullback(cotangent)` is like `vjp`, and only what it closes over stays in memory. With
        `multiple`, `with_active` may note on it which results depend on the needed operands

    A tangent may come in any shape and dtype that fit its result, and a cotangent in those of a
    broadcast operand, or as `Masked` or `Sparse` (see `cotangents`).

    infer(*operands, **params) -> Var, reading only shapes and dtypes
    batch(size, mapped, *operands, **params) -> out, with the mapped axis first in operands and
        result; with `multiple`, (outs, which of them are mapped)
    mask(mask, pullback, **params) -> the mask of each operand's cotangent (see `cotangents`)
    """

    def __init__(
        self,
        name: str,
        evaluate: Rule,
        infer: Rule,
        *,
        batch: Rule | None = None,
        jvp: Rule | None = None,
        forward: Rule | None = None,
        vjp: Rule | None = None,
        reverse: Rule | None = None,
        mask: Rule | None = None,
        multiple: bool = False,
        effect: bool = False,
        holds_programs: bool = False,
        takes_masks: bool = False,
        overwrites: bool = False,
    ) -> None:
        if name in PRIMITIVES:
            raise ValueError(f"there is already a primitive named {name}")
        PRIMITIVES[name] = self
        self.name = name
        self.evaluate = evaluate
        self.infer = infer
        self.batch = batch
        self.jvp = jvp
        self.forward = forward
        self.vjp = vjp
        self.reverse = reverse
        self.mask = mask
        self.ties: Any = None
        """For a decomposition, its `gaps.Ties`. Its `vjp` then also takes `splitting`."""
        self.is_simple = False
        """It is elementwise, and reverse mode may use its one or two `partials` directly."""
        self.multiple = multiple
        self.effect = effect
        """It must run even if nothing reads its results."""
        self.holds_programs = holds_programs
        self.takes_masks = takes_masks
        """Its pullback is given `Masked` cotangents as they are."""
        self.overwrites = overwrites
        """It accepts `consume=True`, which lets it overwrite its first operand and is never
        recorded. Its pullback is likewise told whether it may overwrite the cotangent."""

    def __call__(self, *operands: Value, **params: Any) -> Any:
        for operand in operands:
            if isinstance(operand, Tracer):
                trace = latest_trace()
                if (trace is None or not trace.is_open) and (trace := current_trace.get()) is None:
                    raise escaped(operand)
                return trace.process(self, operands, params)
        if (self.effect or self.holds_programs) and (trace := current_trace.get()) is not None:
            return trace.process(self, operands, params)
        return self.evaluate(*operands, **params)

    @property
    def is_differentiable(self) -> bool:
        return bool(self.reverse or self.jvp or self.forward or self.vjp)

    def recordable(self, params: Params) -> Params:
        return {k: x for k, x in params.items() if k != "consume"} if self.overwrites else params

    def has_effects(self, params: Params) -> bool:
        return self.effect or (
            self.holds_programs and any(inner.has_effects for inner in inner_programs(params))
        )

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


def with_active(pullback: Any, active: Iterable[Any]) -> Any:
    pullback.active = list(map(bool, active))
    return pullback


def _named(name: str) -> Primitive:
    return PRIMITIVES[name]
