"""Moves the work that is the same at every step out of a loop's body."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from funcgrad.core.ir import Array, Atom, Equation, Program, Var
from funcgrad.core.programs import fingerprint, prune, used_variables
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import ClosedProgram
from funcgrad.primitives import tapes
from funcgrad.primitives.checks import check_primitive
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.gathering import gather, in_range
from funcgrad.primitives.kinds import REARRANGEMENTS, named
from funcgrad.transforms.control.stretches import mask_stretches
from funcgrad.transforms.custom.equation import labels_within

_NEVER_FAIL = REARRANGEMENTS | named("update", "contract", "sum")


def _may_move(equation: Equation, surely_runs: bool, promised: set[Var]) -> bool:
    primitive = equation.primitive
    if primitive in (tapes.push, tapes.pop):
        return False
    if surely_runs:
        # A check moves with the gather that it guards, which must not run before it.
        return primitive is check_primitive or not (equation.has_effects or _has_own_vjp(equation))
    if primitive is gather:
        return all(type(x) is not Var or x in promised for x in equation.inputs[1:])
    return isinstance(primitive, Elementwise) or primitive in _NEVER_FAIL


def _has_own_vjp(equation: Equation) -> bool:
    """A rule that is not linear, as one that clips, must see each step's cotangent by itself."""
    return any(label.kind == "custom_vjp" for label in labels_within(equation.params))


def hoisted(body: Program, constants: Sequence[Array], *, surely_runs: bool) -> ClosedProgram:
    """Does the work that depends only on `constants`, the leading inputs, once and now.

    Returns the rest of `body`, whose leading inputs are just the values that it still reads.
    """
    leading, others = body.inputs[: len(constants)], body.inputs[len(constants) :]
    invariant = dict.fromkeys(leading)
    outer: dict[Hashable, Equation] = {}
    inner: list[Equation] = []
    earlier: dict[Var, Var] = {}
    follows_effect = False

    promised = {each.outputs[0] for each in body.equations if each.primitive is in_range}

    def renamed(atoms: Sequence[Atom]) -> tuple[Atom, ...]:
        return tuple(earlier.get(x, x) if type(x) is Var else x for x in atoms)

    for equation in body.equations:
        equation = equation._replace(inputs=renamed(equation.inputs))
        is_invariant = all(x in invariant for x in equation.inputs if type(x) is Var)
        if is_invariant and equation.primitive is check_primitive and follows_effect:
            surely_runs = False  # Another error, or some output, may have to come first.
        if not is_invariant or not _may_move(equation, surely_runs, promised):
            inner.append(equation)
            follows_effect |= equation.has_effects
        elif (first := outer.setdefault(_identity(equation), equation)) is not equation:
            earlier.update(zip(equation.outputs, first.outputs, strict=True))
        else:
            invariant.update(dict.fromkeys(equation.outputs))
    # Outside the loop a broadcast would have to be stored, and a promise or a mask's ends would not
    # be seen.
    masks = mask_stretches(list(outer.values()))
    spread = [
        each
        for each in outer.values()
        if each.primitive.name in ("broadcast", "in_range") or masks.keys() & each.outputs
    ]
    rest = prune(Program((), spread + inner, renamed(body.outputs)))
    read = used_variables(rest).difference(each.outputs[0] for each in spread)
    passed = [var for var in invariant if var in read]
    values = evaluate(prune(Program(leading, list(outer.values()), passed)), constants)
    return Program([*passed, *others], rest.equations, rest.outputs), values


def _identity(equation: Equation) -> Hashable:
    """Equal for equations that repeat one another, as `rates[0]` does in each stage of a step."""
    if equation.primitive not in _NEVER_FAIL and type(equation.primitive) is not Elementwise:
        return id(equation)
    operands = [x if type(x) is Var else id(x) if x.shape else fingerprint(x) for x in equation[1]]
    return equation.primitive, *operands, fingerprint(equation.params)
