"""Operations on whole programs that need no knowledge of what their primitives do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Atom, Equation, Params, Program, Value, Var, inner_programs


def validate(program: Program) -> Program:
    """Asserts that variables are defined once and before use, with the types that `infer` gives."""
    defined = set(program.inputs)
    assert len(defined) == len(program.inputs), "an input is repeated"
    for primitive, inputs, outputs, params, _ in program.equations:
        assert all(x in defined for x in inputs if type(x) is Var), f"{primitive} reads too early"
        types = primitive.infer(*inputs, **params)
        expected = [(x.shape, x.dtype) for x in (types if primitive.multiple else [types])]
        assert [(x.shape, x.dtype) for x in outputs] == expected, f"{primitive} gives {expected}"
        for var in outputs:
            assert var not in defined, f"{primitive} defines a variable again"
            defined.add(var)
        map_inner_programs(params, validate)
    assert all(x in defined for x in program.outputs if type(x) is Var), "a result is undefined"
    return program


def prune(program: Program, outputs: Sequence[Atom] | None = None, trim: Any = None) -> Program:
    """Drops the equations that have no effect and that `outputs` do not need.

    `trim(equation, variables that are needed)` may shrink those that stay.
    """
    outputs = program.outputs if outputs is None else outputs
    live = {atom for atom in outputs if type(atom) is Var}
    kept: list[Equation] = []
    for equation in reversed(program.equations):
        if not live.isdisjoint(equation.outputs) or equation.has_effects:
            kept.append(trim(equation, live) if trim else equation)
            live.update(atom for atom in kept[-1].inputs if type(atom) is Var)
    return Program(program.inputs, kept[::-1], outputs)


def without_effects(program: Program, keep_checks: bool = False) -> Program:
    """For running a program again: drops its checks and prints, also from inner programs."""
    if not program.has_effects:
        return program
    equations = [
        each._replace(
            params=map_inner_programs(each.params, lambda x: without_effects(x, keep_checks))
        )
        for each in program.equations
        if each.outputs or (keep_checks and each.primitive.name == "check")
    ]
    return prune(Program(program.inputs, equations, program.outputs))


def is_observable(program: Program) -> bool:
    """Whether it prints or calls back, so that running it once more would show."""
    return program.has_effects and any(
        (each.primitive.effect and each.primitive.name != "check")
        or any(map(is_observable, inner_programs(each.params)))
        for each in program.equations
    )


def map_inner_programs(params: Params, function: Callable[[Program], Program]) -> Params:
    """An equation's parameters, with `function` applied to each program among them."""

    def mapped(value: Any) -> Any:
        if type(value) is tuple and value and type(value[0]) is Program:
            return tuple(map(function, value))
        return function(value) if type(value) is Program else value

    return {key: mapped(value) for key, value in params.items()}


def used_variables(program: Program) -> set[Var]:
    atoms = [atom for equation in program.equations for atom in equation.inputs]
    return {atom for atom in (*atoms, *program.outputs) if type(atom) is Var}


def without_unread_inputs(programs: Sequence[Program]) -> tuple[tuple[Program, ...], list[bool]]:
    """For programs that take the same inputs. Also says which of those any of them reads."""
    uses = [map(used_variables(each).__contains__, each.inputs) for each in programs]
    read = list(map(any, zip(*uses, strict=True)))
    lean = (Program([*compress(x.inputs, read)], x.equations, x.outputs) for x in programs)
    return tuple(lean), read


def lift_constants(program: Program) -> tuple[Program, list[Value]]:
    """Turns constant arrays into leading inputs, so that other values can reuse compiled code."""
    lifted: dict[int, tuple[Value, Var]] = {}

    def lift(atom: Atom) -> Atom:
        if type(atom) is Var or not any(np.asarray(atom).strides):
            return atom
        return lifted.setdefault(id(atom), (atom, Var.like(atom)))[1]

    equations = [each._replace(inputs=tuple(map(lift, each.inputs))) for each in program.equations]
    outputs = list(map(lift, program.outputs))
    inputs = [var for _, var in lifted.values()] + list(program.inputs)
    return Program(inputs, equations, outputs), [array for array, _ in lifted.values()]


def fingerprint(value: Any) -> Hashable:
    """A key that is equal for programs, parameters or constants that mean the same."""
    kind: Any = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is tuple or kind is list:
        return tuple(map(fingerprint, value))
    if kind is dict:
        return tuple((key, fingerprint(item)) for key, item in value.items())
    if kind is slice:
        return slice, value.start, value.stop, value.step
    if kind is Program:
        return _program_fingerprint(value)
    if kind is Var:
        return Var, value.shape, value.dtype
    if isinstance(value, np.ndarray | np.generic | float | complex):
        array = np.asarray(value)
        stored = unbroadcast(array)
        return array.dtype, array.shape, stored.shape, stored.tobytes()
    return kind, value


def _program_fingerprint(program: Program) -> Hashable:
    numbers = {var: number for number, var in enumerate(program.inputs)}

    def operands(atoms: Sequence[Atom]) -> Hashable:
        return tuple(numbers[x] if type(x) is Var else fingerprint(x) for x in atoms)

    parts = [fingerprint(program.inputs)]
    for equation in program.equations:
        # Errors at run time quote the line, so a check at another line is another program.
        source = equation.source if equation.primitive.effect else None
        params = fingerprint(equation.params)
        parts.append((equation.primitive, operands(equation.inputs), params, source))
        for var in equation.outputs:
            numbers[var] = len(numbers)
    return (*parts, operands(program.outputs))
