"""Cutting, choosing from and merging the flat operand lists of loops and branches."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array, Program, Value, Var

Flags = tuple[bool, ...]

ClosedProgram = tuple[Program, Sequence[Value]]
"""A program, and the values of its leading inputs."""


def split(items: Sequence[Any], *counts: int) -> list[Any]:
    """Consecutive parts of the given lengths, and then the rest."""
    edges = [*itertools.accumulate(counts, initial=0), len(items)]
    return [items[start:stop] for start, stop in itertools.pairwise(edges)]


def pick(items: Sequence[Any], flags: Sequence[Any]) -> list[Any]:
    return list(itertools.compress(items, flags))


def omit(items: Sequence[Any], flags: Sequence[Any]) -> list[Any]:
    return [item for item, flag in zip(items, flags, strict=False) if not flag]


def merge(flags: Sequence[Any], picked: Sequence[Any], omitted: Sequence[Any] = ()) -> list[Any]:
    """Undoes `pick` and `omit`. With no `omitted`, None fills their places."""
    first, second = iter(picked), iter(omitted)
    return [next(first) if flag else next(second, None) for flag in flags]


def either(*flags: Sequence[bool]) -> Flags:
    return tuple(map(any, zip(*flags, strict=True)))


def row_of(sequence: Array) -> Var:
    return Var(sequence.shape[1:], sequence.dtype)


def share_captures(closures: Sequence[ClosedProgram]) -> tuple[list[Program], list[Value]]:
    """Makes every program take the values that any of them captured, and lists those values."""
    values: dict[tuple[int, int], Value] = {}
    tables: list[dict[tuple[int, int], Var]] = []
    for program, captured in closures:
        tables.append(table := {})
        for var, value in zip(program.inputs, captured, strict=False):
            key = next(key for n in itertools.count() if (key := (id(value), n)) not in table)
            table[key], values[key] = var, value
    programs = []
    for (program, captured), table in zip(closures, tables, strict=True):
        leading = [table.get(key) or Var.like(value) for key, value in values.items()]
        inputs = [*leading, *program.inputs[len(captured) :]]
        programs.append(Program(inputs, program.equations, program.outputs))
    return programs, list(values.values())
