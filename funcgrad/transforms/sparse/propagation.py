"""Finds which results of a linear program depend on which of its inputs, through loops as well.

The program is a derivative and not the function, so custom rules and `stop_gradient` count as they
do in the numbers. Nothing that depends on the point is looked at, so the pattern holds everywhere.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from funcgrad.core.ir import Array, Equation, Program, Var, is_inexact
from funcgrad.core.programs import without_effects
from funcgrad.core.recording import record
from funcgrad.interpreters.programs import batch_program
from funcgrad.primitives import control
from funcgrad.primitives.sparse.products import entry_by_entry, sparse_product
from funcgrad.transforms.parallel.chunks import in_turn, over_chunks
from funcgrad.transforms.sparse import rules
from funcgrad.transforms.sparse.capacity import require_room
from funcgrad.transforms.sparse.facts import Fact
from funcgrad.transforms.sparse.sets import ID, Sets

_FIRST_INDEX = {"gather": 1, "scatter": 2}

_MOST_SWEEPS = 48
"""A `while` whose dependence is still spreading after this many steps is taken to couple it all."""


def find_pattern(program: Program, values: Sequence[Array | None]) -> tuple[csr_array, set[int]]:
    """The pattern in the inputs that follow `values`, and which of `values` it was read from.

    None among `values` is an input whose contents must not matter.
    """
    seeds = program.inputs[len(values) :]
    edges = list(itertools.accumulate((var.size for var in seeds), initial=1))
    discrete = {n for n, var in enumerate(program.inputs) if not is_inexact(var)}
    walk = _Walk(Sets(edges[-1] - 1), discrete)
    facts = [
        Fact(var.shape, value=value, arguments=frozenset([n]))
        for n, (var, value) in enumerate(zip(program.inputs, values, strict=False))
    ] + [
        Fact(var.shape, np.arange(start, stop, dtype=ID).reshape(var.shape) if var.size else None)
        for var, (start, stop) in zip(seeds, itertools.pairwise(edges), strict=True)
    ]
    with np.errstate(all="ignore"):
        rows = [fact.sets().ravel() for fact in walk.program(without_effects(program), facts)]
    return walk.sets.pattern(np.concatenate([np.zeros(0, ID), *rows])), walk.read


def _blind(fact: Fact) -> Fact:
    return Fact(fact.shape, fact.ids)


def _row(fact: Fact, step: int) -> Fact:
    ids, value = (None if x is None else x[step, ...] for x in (fact.ids, fact.value))
    return Fact(fact.shape[1:], ids, None if value is None else value[()], fact.arguments)


def _stacked(rows: Sequence[Fact]) -> Fact:
    shape = (len(rows), *rows[0].shape)
    if all(row.value is not None for row in rows):
        arguments = frozenset().union(*[row.arguments for row in rows])
        return Fact(shape, None, np.stack([row.value for row in rows]), arguments)  # type: ignore[misc]
    if all(row.ids is None for row in rows):
        return Fact(shape)
    return Fact(shape, np.stack([row.sets() for row in rows]))


class _Walk:
    def __init__(self, sets: Sets, discrete: set[int]) -> None:
        self.sets = sets
        self.discrete = discrete
        """The operands that are indices or masks. Unlike other data, these seldom change."""
        self.read: set[int] = set()
        self._last_uses: dict[Program, dict[Var, int]] = {}

    def program(self, program: Program, facts: Sequence[Fact]) -> list[Fact]:
        known = dict(zip(program.inputs, facts, strict=True))
        last_use = self._last_uses.get(program) or self._find_last_uses(program)

        def fact_of(atom: Any) -> Fact:
            return known[atom] if type(atom) is Var else Fact(atom.shape, value=atom)

        for position, equation in enumerate(program.equations):
            results = self.equation(equation, list(map(fact_of, equation.inputs)))
            known.update(zip(equation.outputs, results, strict=True))
            for atom in equation.inputs:
                if type(atom) is Var and last_use[atom] == position:
                    known.pop(atom, None)
        return list(map(fact_of, program.outputs))

    def _find_last_uses(self, program: Program) -> dict[Var, int]:
        uses = [*(equation.inputs for equation in program.equations), program.outputs]
        found = {atom: n for n, atoms in enumerate(uses) for atom in atoms if type(atom) is Var}
        return self._last_uses.setdefault(program, found)

    def equation(self, equation: Equation, facts: list[Fact]) -> list[Fact]:
        primitive, inputs, outputs, params, _ = equation
        if primitive in control.INLINED:
            return self.program(params["program"], facts)
        if primitive is control.loop_vjp:
            return self.program(control.loop_vjp.on_static_shapes(**params), facts)
        if primitive is over_chunks:
            in_order = record(lambda *xs: in_turn(*xs, **params), inputs, "a pattern")[0]
            return self.program(in_order, facts)
        if primitive is control.barrier:
            return facts
        if primitive is control.cond:
            return self.cond(facts, **params)
        if all(fact.ids is None for fact in facts):
            return self.independent(equation, facts)
        if primitive is sparse_product or primitive.name == "convolution":
            spelt = entry_by_entry if primitive is sparse_product else primitive.evaluate
            by_entry = record(lambda *xs: [spelt(*xs, **params)], inputs, "a pattern")[0]
            return self.program(by_entry, facts)
        if primitive is control.scan:
            return self.scan(facts, **params)
        if primitive is control.while_loop:
            return self.while_loop(facts, **params)
        if not any(var.size and is_inexact(var) for var in outputs):
            return [Fact(var.shape) for var in outputs]
        require_room(max(var.size for var in outputs))
        if primitive.name == "where":
            facts = [self.as_constant(facts[0]), *facts[1:]]
        for index in facts[_FIRST_INDEX.get(primitive.name, len(facts)) :]:
            self.read |= index.arguments if index.value is not None else set()
        pairs = zip(outputs, rules.dependence(self.sets, equation, facts), strict=True)
        return [
            Fact(var.shape, ids if var.size and is_inexact(var) else None) for var, ids in pairs
        ]

    def independent(self, equation: Equation, facts: list[Fact]) -> list[Fact]:
        """Work that involves no tangent. Its value matters if it becomes an index or a mask."""
        primitive, _, outputs, params, _ = equation
        values: list[Any] = [None] * len(outputs)
        known: list[Any] = [fact.value for fact in facts]
        if all(x is not None for x in known) and not equation.has_effects:
            try:
                out = primitive(*known, **params)
                values = out if primitive.multiple else [out]
            except (IndexError, ValueError):
                pass  # It may be in a branch that is never taken; if not, the real run will raise.
        elif primitive is control.scan and any(var.dtype.kind in "iu" for var in outputs):
            return self.scan(facts, **params)  # Reverse mode reads indices that a loop has saved.
        arguments = frozenset().union(*[fact.arguments for fact in facts])
        is_constant = values[0] is not None and not arguments
        nonzero = None if is_constant else rules.nonzero_part(equation, facts)
        pairs = zip(outputs, values, strict=True)
        return [Fact(var.shape, None, value, arguments, nonzero) for var, value in pairs]

    def as_constant(self, fact: Fact) -> Fact:
        """Relies on the present value of a choice, if only indices and masks went into it."""
        if fact.value is None or not fact.arguments <= self.discrete:
            return fact
        self.read |= fact.arguments
        return Fact(fact.shape, value=fact.value)

    def either(self, *facts: Fact) -> Fact:
        present = [fact.ids for fact in facts if fact.ids is not None]
        return Fact(facts[0].shape, self.sets.merge(present, facts[0].shape) if present else None)

    def covers(self, wider: Sequence[Fact], facts: Sequence[Fact]) -> bool:
        pairs = zip(wider, facts, strict=True)
        return all(b.ids is None or self.sets.includes(a.sets(), b.ids) for a, b in pairs)

    def cond(self, facts: list[Fact], branches: Sequence[Program]) -> list[Fact]:
        if (index := self.as_constant(facts[0]).constant) is not None:
            return self.program(branches[index], facts[1:])
        sides = [self.program(branch, facts[1:]) for branch in branches]
        return list(map(self.either, *sides)) if len(sides) > 1 else sides[0]

    def scan(
        self,
        facts: list[Fact],
        body: Program,
        length: int,
        reverse: bool,
        constants: int,
        carries: int,
    ) -> list[Fact]:
        """Step by step, since indices may change with each, until dependence stops spreading."""
        fixed, state = facts[:constants], facts[constants : constants + carries]
        sequences = facts[constants + carries :]
        if not carries:
            return self.program(_all_steps(body, length, constants), facts)
        may_settle = all(x.ids is None for x in sequences) and not _stacks_integers(body, carries)
        rows: list[list[Fact]] = []
        for done, step in enumerate(reversed(range(length)) if reverse else range(length), 1):
            inputs = [_row(x, step) for x in sequences]
            outs = self.program(body, [*fixed, *state, *inputs])
            state = outs[:carries]
            rows.append(outs[carries:])
            if may_settle and done < length and _is_time_to_look(done):
                any_step = self.program(body, [*fixed, *map(_blind, [*state, *inputs])])
                if self.covers(outs, any_step):
                    state = list(map(_blind, state))
                    rows += [list(map(_blind, rows[-1]))] * (length - done)
                    break
        return [*state, *map(_stacked, zip(*(rows[::-1] if reverse else rows), strict=True))]

    def while_loop(self, facts: list[Fact], test: Program, body: Program, constants: int) -> Any:
        """Step by step while the test is known, and then for any number of further steps."""
        fixed, state = facts[:constants], facts[constants:]
        for done in itertools.count(1):
            goes_on = self.as_constant(*self.program(test, fixed + state)).constant
            if goes_on is None:
                break
            if not goes_on:
                return state
            state = self.program(body, fixed + state)
            blind = list(map(_blind, state))
            if _is_time_to_look(done) and self.covers(blind, self.program(body, fixed + blind)):
                return blind
        state, outer = list(map(_blind, state)), self.sets.spelt_out_from
        self.sets.spelt_out_from = min(outer, self.sets.count)
        try:
            for _ in range(_MOST_SWEEPS):
                following = self.program(body, [*fixed, *state])
                if self.covers(state, following):
                    return state
                state = list(map(self.either, state, following))
        except MemoryError:
            pass  # Coupling everything may still give a small pattern, if few results read it.
        finally:
            self.sets.spelt_out_from = outer
        coupled = rules.coupled(self.sets, facts, [x.shape for x in state])
        pairs = zip(body.outputs, coupled, strict=True)
        return [Fact(x.shape, ids if is_inexact(x) else None) for x, ids in pairs]


def _is_time_to_look(steps: int) -> bool:
    """Whether to see if a loop's dependence has stopped spreading, which costs one more step."""
    return steps >= 8 and steps.bit_count() == 1


def _stacks_integers(body: Program, carries: int) -> bool:
    return any(atom.dtype.kind in "iu" for atom in body.outputs[carries:])


def _all_steps(body: Program, length: int, constants: int) -> Program:
    """A loop that carries nothing is a map, which can be followed for every step at once."""
    mapped = tuple(n >= constants for n in range(len(body.inputs)))
    return batch_program(body, length, mapped, (True,) * len(body.outputs))[0]
