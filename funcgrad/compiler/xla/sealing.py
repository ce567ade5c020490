"""Keeps XLA from merging arithmetic, which would change NumPy's results.

    c = a * b; d = c - e     ->     c = a * b + zero; d = c - e

XLA would fuse `a*a - b*b` so that it is not 0 at `a == b`, and turn `(x + c) - c` into `x`. And a
value that it computes twice could round in two ways, which loses the gradient of `max`. Adding a
-0.0 that is known only at run time changes no number, and hides where the number came from.
"""

from __future__ import annotations

import collections
import math

from funcgrad.core.ir import Atom, Equation, Program, Var
from funcgrad.primitives.families import Elementwise

_NEVER_MERGED = frozenset(["where", "negative", "absolute", "maximum", "minimum", "bitcast"])
_SEEN_THROUGH = frozenset(["reshape", "transpose", "broadcast", "negative"])
_HARMLESS = frozenset(["sum", "max", "min", "contract"])
"""Readers that need no seal. One would keep XLA from reducing a product as it makes it."""


def is_power_of_two(atom: Atom) -> bool:
    """Whether `atom` is a constant by which multiplying and dividing are exact."""
    is_number = type(atom) is not Var and atom.size == 1 and atom.dtype.kind == "f"
    return is_number and abs(math.frexp(atom.item())[0]) == 0.5


def _needs_seal(equation: Equation, readers: set[str]) -> bool:
    name, inputs = equation.primitive.name, equation.inputs
    if not isinstance(equation.primitive, Elementwise) or equation.outputs[0].dtype.kind != "f":
        return False
    if name in _NEVER_MERGED or readers <= _HARMLESS:
        return False
    has_constant = any(type(x) is not Var for x in inputs)
    if name in ("add", "subtract"):
        return has_constant
    if name in ("multiply", "square"):
        is_in_product = not has_constant and readers <= _HARMLESS | {"multiply"}
        return not (is_in_product or any(map(is_power_of_two, inputs)))
    return True


def sealed_variables(program: Program) -> set[Var]:
    """Those to which the zero must be added."""
    readers: dict[Var, set[str]] = collections.defaultdict(set)
    readers.update((x, {"the caller"}) for x in program.outputs if type(x) is Var)
    sealed = set()
    for equation in reversed(program.equations):
        name, names = equation.primitive.name, {equation.primitive.name}
        if not equation.primitive.multiple:
            (result,) = equation.outputs
            if _needs_seal(equation, readers[result]):
                sealed.add(result)
            # XLA drops a multiplication by 1, and moves one by any other constant.
            is_scaling = name == "multiply" and any(type(x) is not Var for x in equation.inputs)
            if name in _SEEN_THROUGH or (is_scaling and result not in sealed):
                names = readers[result] | (names if is_scaling else set())
        for x in equation.inputs:
            if type(x) is Var:
                readers[x] |= names
    return sealed
