"""Runs a program on JAX's tracers, equation by equation, so that JAX writes it down for XLA."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from funcgrad.compiler.xla import arrays, elementwise, linalg, ordering, special  # noqa: F401
from funcgrad.compiler.xla.failures import Checks, called_back
from funcgrad.compiler.xla.preparing import (
    prepared,
)
from funcgrad.compiler.xla.sealing import sealed_variables
from funcgrad.compiler.xla.table import lowering_of
from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Array, Atom, Equation, Program, Var, inner_programs
from funcgrad.primitives import control
from funcgrad.primitives.checks import check_primitive
from funcgrad.primitives.control import FLOW, equations_within, programs_within

_LARGEST_LITERAL = 256
"""Elements. XLA would work on a larger constant while it compiles, and slowly."""

Status = Any
"""See `failures`. None in a program, a loop or a branch where nothing can fail."""


@contextlib.contextmanager
def numpy_settings() -> Iterator[None]:
    """What the lowerings assume of JAX, for this thread and this block only."""
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),  # A GPU would round float32 factors to 10 bits.
    ):
        yield


def _is_empty(equation: Equation) -> bool:
    return not equation.has_effects and not any(x.size for x in equation.outputs)


def _is_called_back(equation: Equation) -> bool:
    is_ours = equation.primitive in FLOW or equation.primitive is check_primitive
    return not (is_ours or _is_empty(equation) or lowering_of(equation))


def _can_fail(program: Program) -> bool:
    return any(
        each.primitive is check_primitive or _is_called_back(each)
        for each in equations_within(program)
    )


class Lowering:
    """A program as a function of JAX's arrays. Call it under `numpy_settings`."""

    def __init__(self, program: Program) -> None:
        self.program = prepared(program)
        equations = list(equations_within(self.program))
        self.callbacks = [each.primitive.name for each in equations if _is_called_back(each)]
        self.checks = Checks([each for each in equations if each.primitive is check_primitive])
        atoms = [x for each in equations for x in each.inputs]
        atoms += [x for each in programs_within(self.program) for x in each.outputs]
        stored = {id(x): unbroadcast(x) for x in atoms if type(x) is not Var}
        self.constants = {key: x for key, x in stored.items() if x.size > _LARGEST_LITERAL}
        """The large ones, by the id of their atom."""

    def __call__(
        self, zero: Array, constants: Sequence[Array], arguments: Sequence[Array]
    ) -> tuple[list[Array], Status]:
        """`zero` is a -0.0 that XLA cannot know; see `sealing`."""
        status = self.checks.all_well() if _can_fail(self.program) else None
        run = _Run(
            self.program, self.checks, zero, dict(zip(self.constants, constants, strict=True))
        )
        return run.program(self.program, arguments, status)


class _Run:
    def __init__(
        self, outermost: Program, checks: Checks, zero: Array, constants: dict[int, Array]
    ) -> None:
        self._outermost, self._checks, self._constants = outermost, checks, constants
        self._zeros = {char: zero.astype(char) for char in "efd"}

    def program(
        self, program: Program, arguments: Sequence[Array], status: Status
    ) -> tuple[list[Array], Status]:
        values = dict(zip(program.inputs, arguments, strict=True))

        def read(atom: Atom) -> Array:
            if type(atom) is Var:
                return values[atom]
            stored = self._constants.get(id(atom), unbroadcast(atom))
            return jnp.broadcast_to(jnp.asarray(stored, atom.dtype), atom.shape)

        sealed = sealed_variables(program)
        writes = {} if program is self._outermost else ordering.reads_before_writes(program)
        early = {var for reads in writes.values() for var in reads}
        for equation in program.equations:
            operands = list(map(read, equation.inputs))
            if equation.outputs and (reads := writes.get(equation.outputs[0])):
                operands[1] = ordering.after(list(map(read, reads)), operands[1], self._zeros["f"])
            results, status = self._equation(equation, operands, status)
            for var, x in zip(equation.outputs, results, strict=True):
                x = ordering.held(x, self._zeros[var.dtype.char]) if var in early else x
                values[var] = x + self._zeros[var.dtype.char] if var in sealed else x
        return list(map(read, program.outputs)), status

    def _equation(
        self, equation: Equation, operands: list[Array], status: Status
    ) -> tuple[Sequence[Array], Status]:
        primitive, _, outputs, params, _ = equation
        if primitive is check_primitive:
            return [], self._checks.after(equation, status, operands)
        if primitive in FLOW:
            rules: Any = {control.scan: self._scan, control.while_loop: self._while}
            rule = rules.get(primitive, self._cond)
            if any(map(_can_fail, inner_programs(params))):
                return rule(operands, status, **params)
            return rule(operands, None, **params)[0], status
        if _is_empty(equation):
            return [jnp.zeros(x.shape, x.dtype) for x in outputs], status
        if (rule := lowering_of(equation)) is None:
            status, *results = called_back(equation, status, operands)
            return results, status
        result = rule(*operands, **params)
        pairs = zip(result if primitive.multiple else [result], outputs, strict=True)
        return [lax.convert_element_type(x, like.dtype) for x, like in pairs], status

    def _scan(
        self,
        operands: list[Array],
        status: Status,
        body: Program,
        length: int,
        reverse: bool,
        constants: int,
        carries: int,
    ) -> tuple[list[Array], Status]:
        fixed, rest = operands[:constants], operands[constants:]

        def step(state: Any, rows: list[Array]) -> Any:
            results, status = self.program(body, [*fixed, *state[0], *rows], state[1])
            return (results[:carries], status), results[carries:]

        start = rest[:carries], status
        (final, status), stacks = lax.scan(step, start, rest[carries:], length, reverse)
        return [*final, *stacks], status

    def _while(
        self, operands: list[Array], status: Status, test: Program, body: Program, constants: int
    ) -> tuple[list[Array], Status]:
        fixed = operands[:constants]

        def tested(carries: list[Array], status: Status) -> Any:
            (goes_on,), status = self.program(test, [*fixed, *carries], status)
            return goes_on if status is None else goes_on & (status[0] == 0), carries, status

        def step(state: Any) -> Any:
            return tested(*self.program(body, [*fixed, *state[1]], state[2]))

        start = tested(operands[constants:], status)
        _, final, status = lax.while_loop(lambda state: state[0], step, start)
        return final, status

    def _cond(
        self, operands: list[Array], status: Status, branches: Sequence[Program]
    ) -> tuple[list[Array], Status]:
        ways = [functools.partial(self.program, branch) for branch in branches]
        return lax.switch(operands[0].astype(np.int32), ways, operands[1:], status)
