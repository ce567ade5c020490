"""Prints a program as typed, Python-like text."""

from __future__ import annotations

import string
from collections.abc import Iterator
from typing import Any

import numpy as np

from funcgrad.core.ir import Atom, Program, Var, describe, inner_programs


def format_program(program: Program) -> str:
    return "\n".join(_lines(program, "program", {}))


def format_parameter(value: Any) -> str:
    if isinstance(value, slice):
        parts = [value.start, value.stop] + [value.step] * (value.step not in (None, 1))
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(value, tuple):
        return f"[{', '.join(map(format_parameter, value))}]"
    if isinstance(value, np.dtype):
        return value.name
    return getattr(value, "__name__", None) or repr(value)


def _lines(program: Program, title: str, names: dict[Var, str]) -> Iterator[str]:
    def define(var: Var) -> str:
        lap, letter = divmod(len(names), 26)
        name = names.setdefault(var, string.ascii_lowercase[letter] + (str(lap) if lap else ""))
        return f"{name}: {describe(var)}"

    def use(atom: Atom) -> str:
        if type(atom) is Var:
            return names[atom]
        return str(atom.tolist()) if atom.size <= 4 else f"<{describe(atom)}>"

    yield f"{title}({', '.join(map(define, program.inputs))}):"
    for equation in program.equations:
        arguments, bodies = list(map(use, equation.inputs)), []
        for key, value in equation.params.items():
            if inner := list(inner_programs({key: value})):
                bodies += [(key + (f"[{n}]" * (len(inner) > 1)), p) for n, p in enumerate(inner)]
            elif not callable(value) or hasattr(value, "__name__"):
                arguments.append(f"{key}={format_parameter(value)}")
        results = ", ".join(map(define, equation.outputs))
        call = f"{equation.primitive.name}({', '.join(arguments)})"
        yield f"  {results} = {call}" if results else f"  {call}"
        for key, body in bodies:
            yield from ("    " + line for line in _lines(body, key, names))
    yield f"  return {', '.join(map(use, program.outputs))}".rstrip()
