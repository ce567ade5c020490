"""The table of primitives that XLA runs itself. Any other is called back."""

from __future__ import annotations

from collections.abc import Callable

from funcgrad.core.ir import Equation
from funcgrad.core.primitive import Rule

Choice = Callable[[Equation], Rule | None]

LOWERINGS: dict[str, Choice] = {}
"""By the primitive's name. From an equation to `rule(*JAX arrays, **params)`, or None if it has to
be called back. A rule never sees an equation whose results, or whose operands, are all empty."""

EXPANSIONS: dict[str, Rule] = {}
"""By the primitive's name: `rule(*operands, **params)` in terms of other primitives."""


def lowers(name: str, when: Callable[[Equation], bool] = lambda _: True) -> Callable[[Rule], Rule]:
    """Registers a rule for those equations of the primitive that pass the test `when`."""

    def register(rule: Rule) -> Rule:
        LOWERINGS[name] = lambda equation: rule if when(equation) else None
        return rule

    return register


def lowering_of(equation: Equation) -> Rule | None:
    choose = LOWERINGS.get(equation.primitive.name)
    return choose(equation) if choose else None


def is_real(equation: Equation) -> bool:
    return all(x.dtype.kind != "c" for x in equation.inputs)
