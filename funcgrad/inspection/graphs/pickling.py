"""A recording in a form that pickles: without the functions that pickle cannot find."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Equation, Program, inner_programs
from funcgrad.core.programs import map_inner_programs


class LeftBehind:
    """Stands for a rule or a callback of the user's that could not be pickled."""

    def __init__(self, label: Any) -> None:
        self.label = label

    def __call__(self, *_: Any) -> Exception:
        return ValueError("a check failed")


def portable(program: Program) -> Program:
    return Program(program.inputs, list(map(_portable, program.equations)), program.outputs)


def _portable(equation: Equation) -> Equation:
    params = dict(map_inner_programs(equation.params, portable))
    for key, value in params.items():
        if not any(inner_programs({key: value})) and not _pickles(value):
            params[key] = LeftBehind(getattr(value, "label", None))
    return equation._replace(params=params)


def _pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def require_whole(equations: Sequence[Equation]) -> None:
    for equation in equations:
        if any(type(x) is LeftBehind for key, x in equation.params.items() if key != "error"):
            problem = f"calls backward on a graph whose {equation.primitive} was lost in pickling"
            raise UnsupportedError(explain(problem, "Call backward before you pickle the graph."))
        for inner in inner_programs(equation.params):
            require_whole(inner.equations)
