"""`cond` and `switch`: from the user's functions and pytrees to programs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.dispatch import is_weak, settled
from funcgrad.arrays.traced_array import wrap
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Program
from funcgrad.core.recording import RecordingTrace, evaluate
from funcgrad.core.trace import current_trace
from funcgrad.core.tracer import Tracer
from funcgrad.core.trees import Structure, Tree
from funcgrad.interpreters.operands import merge, omit, pick, share_captures
from funcgrad.interpreters.programs import staged
from funcgrad.primitives.casts import cast
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import (
    is_array_like,
    read_only,
    require_function,
    to_user,
    to_value,
    to_values,
)
from funcgrad.transforms.control.carries import adopts, spelled, weak_leaves
from funcgrad.transforms.control.scalars import integer, truth
from funcgrad.transforms.control.staging import make_cond

Function = Callable[..., Any]


def cond(pred: Any, true_fun: Function, false_fun: Function, *operands: Any) -> Tree:
    """`true_fun(*operands)` if `pred`, and otherwise `false_fun(*operands)`.

    If `pred` is traced, both are traced and must agree in the structure, shapes and dtypes of
    their results. Only the one that is taken runs, raises or contributes to a derivative.

    Args:
        pred: One boolean.
        true_fun: The branch for true.
        false_fun: The branch for false.
        *operands: The arguments of the branch.

    Examples:
        >>> fg.vmap(lambda x: fg.cond(x > 0, np.sqrt, np.abs, x))(np.array([4.0, -3.0]))
        array([2., 3.])
    """
    index = cast(truth(to_value(pred, "the predicate"), "cond's predicate"), np.int64)
    return _choose("cond", index, {"false_fun": false_fun, "true_fun": true_fun}, operands)


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Tree:
    """`branches[index](*operands)`, as `cond` does it. An index past either end picks that end.

    Args:
        index: One integer.
        branches: A sequence of functions.
        *operands: The arguments of the branch.

    Examples:
        >>> print(fg.switch(1, [np.sqrt, np.square], 4.0))
        16.0
    """
    if not isinstance(branches, Sequence) or not branches:
        problem = "gives switch no sequence of branches"
        raise StructureError(explain(problem, "Write switch(index, [f, g, h], *operands)."))
    place = integer(to_value(index, "the index"), "switch's index")
    named = {f"branches[{n}]": branch for n, branch in enumerate(branches)}
    return _choose("switch", np.minimum(np.maximum(place, 0), len(named) - 1), named, operands)


class _Branch(NamedTuple):
    name: str
    program: Program
    captured: list[Array]
    structure: Structure
    weak: list[bool]


def _choose(construct: str, index: Array, functions: dict[str, Function], operands: Tree) -> Tree:
    for function in functions.values():
        require_function(function, construct)
    leaves, structure = trees.flatten(operands)
    if not isinstance(index, Tracer):
        # In new containers, as a traced branch gets them.
        result = list(functions.values())[index](*structure.unflatten(leaves))
        return _for_user(*to_values(result, "result"), weak_leaves(result))
    is_data = list(map(is_array_like, leaves))
    data = pick(leaves, is_data)
    values = [to_value(leaf, "an operand") for leaf in data]

    def traced(name: str, function: Function) -> _Branch:
        with RecordingTrace(construct) as trace, watching_random_draws(function, construct):
            arrays = list(map(read_only, map(trace.new_input, values), map(is_weak, data)))
            result = function(*structure.unflatten(merge(is_data, arrays, omit(leaves, is_data))))
            result = trees.ordered_like(result, branches[0].structure) if branches else result
            outs, found = to_values(result, "result")
            return _Branch(name, *trace.finish(outs), found, weak_leaves(result))

    branches: list[_Branch] = []
    for name, function in functions.items():
        branches.append(traced(name, function))
    dtypes = _agreed_dtypes(construct, branches)
    programs, captured = share_captures(
        [(_giving(dtypes, x.program), x.captured) for x in branches]
    )
    weak = list(map(all, zip(*[branch.weak for branch in branches], strict=True)))
    return _for_user(make_cond(index, programs, captured + values), branches[-1].structure, weak)


def _for_user(outs: Sequence[Array], structure: Structure, weak: Sequence[bool]) -> Tree:
    """Inside a transform a Python number stays weak, as it would after Python's own `if`."""
    if current_trace.get() is None:
        return trees.unflatten(structure, to_user(outs))
    return trees.unflatten(structure, [wrap(*pair, True) for pair in zip(outs, weak, strict=True)])


def _agreed_dtypes(construct: str, branches: Sequence[_Branch]) -> list[np.dtype[Any]]:
    """The dtype of each result. A Python number takes that of the other branches."""
    first = branches[0]
    for other in branches[1:]:
        names = [f"the result of {branch.name}" for branch in (other, first)]
        trees.require_same_structure(other.structure, first.structure, *names)
    dtypes = []
    for n in range(len(first.weak)):
        model = min(branches, key=lambda x: (x.weak[n], x.weak[n] * "cfi".find(_kind(x, n))))
        expected = model.program.outputs[n]
        for branch in branches:
            out = branch.program.outputs[n]
            fits = adopts(out, expected.dtype) if branch.weak[n] else out.dtype == expected.dtype
            if out.shape != expected.shape or not fits:
                problem = (
                    f"has a {construct} whose branches disagree about "
                    f"{trees.paths(first.structure, 'result')[n]}: {model.name} returns "
                    f"{spelled(expected)} and {branch.name} returns {spelled(out)}"
                )
                fix = "Return one shape and dtype from all, with np.zeros_like or .astype(...)."
                raise StructureError(explain(problem, fix))
        dtypes.append(expected.dtype)
    return dtypes


def _kind(branch: _Branch, result: int) -> str:
    return branch.program.outputs[result].dtype.kind


def _giving(dtypes: Sequence[np.dtype[Any]], program: Program) -> Program:
    if [out.dtype for out in program.outputs] == dtypes:
        return program
    return staged(lambda *xs: list(map(settled, evaluate(program, xs), dtypes)), program.inputs)
