"""`custom_jvp`: a function whose derivative is stated in forward mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.call_types import Parameters, Result
from funcgrad.core.ir import Array
from funcgrad.transforms.boundary.partition import Slot
from funcgrad.transforms.boundary.values import require_function
from funcgrad.transforms.custom.calls import CallRule, CustomFunction, missing_rule
from funcgrad.transforms.derivatives.arguments import filled


class ForwardRule(CallRule):
    has_forward = True

    def forward(self, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        if not self.rules:
            raise missing_rule(self.label, "defjvp")
        given = filled(tangents[self.start :], operands[self.start :])
        results = self.run(self._both, operands, given)
        return results[: len(results) // 2], results[len(results) // 2 :]

    def _both(self, values: Sequence[Array], tangents: Sequence[Array]) -> list[Any]:
        fixed, primals, kwargs = self.arguments(values)
        zeros = self.outline._replace(leaves=tuple(map(_tangent_leaf, self.outline.leaves)))
        result = self.rules[0](*fixed, primals, zeros.fill(tangents), **kwargs)
        value, out_tangent = self.checker.pair(result, "(result, its tangent)")
        outs = self.checker.values(value)
        return [
            *outs,
            *self.checker.derivatives(out_tangent, self.checker.structure, outs, "tangent"),
        ]


def _tangent_leaf(leaf: Any) -> Any:
    if type(leaf) is Slot:
        return leaf
    return type(leaf)(0) if type(leaf) in (bool, int, float, complex) else None


class custom_jvp(CustomFunction[Parameters, Result]):
    """`fun`, differentiated by the rule given to `defjvp`. Reverse mode transposes that rule.

    Args:
        fun: The function that gives the value.
        nondiff_argnums: The positions of arguments that get no derivative. They come first in the
            rule's parameters.

    Examples:
        >>> rounded = fg.custom_jvp(np.round)
        >>> @rounded.defjvp
        ... def straight_through(primals, tangents):
        ...     return rounded(*primals), tangents[0]
        >>> print(fg.grad(lambda x: rounded(x) ** 2)(2.9))
        6.0
    """

    _kind = "custom_jvp"
    _jvp: Callable[..., Any] | None = None

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff, primals, tangents)` gives `(result, tangent)`, linear in `tangents`."""
        require_function(jvp, "defjvp")
        self._jvp = jvp
        return jvp

    def _rules(self) -> list[Callable[..., Any]]:
        return [] if self._jvp is None else [self._jvp]

    def _flat_rule(self, args: Sequence[Any], kwargs: dict[str, Any]) -> CallRule:
        return ForwardRule(self, args, kwargs)
