"""`custom_vjp`: a function whose derivative is stated in reverse mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.call_types import Parameters, Result
from funcgrad.core.ir import Array, Var
from funcgrad.transforms.boundary.partition import Outline, Slot, outlined
from funcgrad.transforms.boundary.values import require_function
from funcgrad.transforms.custom.calls import CallRule, CustomFunction, labelled, missing_rule
from funcgrad.transforms.custom.equation import Pull
from funcgrad.transforms.custom.results import kept
from funcgrad.transforms.derivatives.arguments import filled


class ReverseRule(CallRule):
    has_reverse = True

    def reverse(self, operands: Sequence[Array], needed: Sequence[Any]) -> tuple[Any, Any, Pull]:
        if not self.rules:
            raise missing_rule(self.label, "defvjp")
        outlines: list[Outline] = []

        def forward(values: Sequence[Array]) -> list[Array]:
            fixed, varying, kwargs = self.arguments(values)
            result = self.rules[0](*self.merged(fixed, varying), **kwargs)
            label = labelled(self.label.kind, self.fun, self.rules[0])
            value, saved = self.checker.pair(result, "(result, residuals)", label)
            outline, residuals = outlined(saved)
            outlines.append(outline)
            return [*self.checker.values(value, label), *map(kept, residuals)]

        results = self.run(forward, operands)
        count, start = self.checker.structure.num_leaves, self.start
        inputs = list(map(Var.like, operands[start:]))
        outputs = list(map(Var.like, results[:count]))

        def backward(constants: Any, residuals: Any, cotangents: Any) -> list[Any]:
            fixed, kwargs = self.fixed.fill(constants)
            given = Outline(self.checker.structure, (Slot(False),) * count).fill(cotangents)
            pulled = self.rules[1](*fixed, outlines[-1].fill(residuals), given, **kwargs)
            return self._checked(tuple(pulled) if type(pulled) is list else pulled, inputs)

        def pull(saved: Sequence[Array], cotangents: Sequence[Any]) -> list[Any]:
            pulled = self.run(backward, saved[:start], saved[start:], filled(cotangents, outputs))
            return [None] * start + pulled

        return results[:count], [*operands[:start], *results[count:]], pull

    def _checked(self, cotangents: Any, inputs: Sequence[Var]) -> list[Any]:
        structure, leaves = self.outline
        if type(cotangents) is not tuple or len(cotangents) != structure.num_children:
            count = structure.num_children
            fault = f"must return a tuple of {count} cotangent(s), one for each argument"
            raise self.checker.error(fault, "Write `return (g,)` for one, and None for zero.")
        rest = iter(inputs)
        likes = [next(rest) if type(leaf) is Slot else None for leaf in leaves]
        weak = [type(leaf) is Slot and leaf.weak for leaf in leaves]
        found = self.checker.derivatives(cotangents, structure, likes, "cotangents", weak)
        return [found[n] for n in self.outline.slots]


class custom_vjp(CustomFunction[Parameters, Result]):
    """`fun`, differentiated by the rules given to `defvjp`.

    Forward mode works too if the backward rule is traceable and linear in its cotangent.

    Args:
        fun: The function that gives the value.
        nondiff_argnums: The positions of arguments that get no derivative. They come first in the
            backward rule's parameters.

    Examples:
        >>> clipped = fg.custom_vjp(lambda x: x)
        >>> clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
        >>> print(fg.grad(lambda x: 100 * clipped(x))(2.0))
        1.0
    """

    _kind = "custom_vjp"
    _fwd: Callable[..., Any] | None = None
    _bwd: Callable[..., Any] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and `bwd(*nondiff, residuals, cotangent)` a
        tuple with the cotangent of each other argument, or None for zero."""
        require_function(fwd, "defvjp")
        require_function(bwd, "defvjp")
        self._fwd, self._bwd = fwd, bwd

    def _rules(self) -> list[Callable[..., Any]]:
        return [] if self._fwd is None or self._bwd is None else [self._fwd, self._bwd]

    def _flat_rule(self, args: Sequence[Any], kwargs: dict[str, Any]) -> CallRule:
        return ReverseRule(self, args, kwargs)
