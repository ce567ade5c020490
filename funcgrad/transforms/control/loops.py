"""`scan`, `while_loop` and `fori_loop`: from the user's functions and pytrees to programs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Program, Var, describe
from funcgrad.core.recording import record
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.core.trees import Structure, Tree
from funcgrad.interpreters.operands import row_of, share_captures
from funcgrad.interpreters.programs import staged
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import read_only, require_function, to_value, to_values
from funcgrad.transforms.control.carries import Carry
from funcgrad.transforms.control.scalars import integer, truth
from funcgrad.transforms.control.staging import make_scan, make_while


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Tree, Tree]:
    """Runs `carry, y = f(carry, x)` for each row `x` of `xs`; gives the last carry and the `y`s.

    Args:
        f: One step. The carry that it returns has the structure, shapes and dtypes of the one that
            it takes. Each leaf of `y` is stacked along a new first axis.
        init: The first carry, a pytree.
        xs: A pytree of arrays with one row for each step. Without it, `x` is None.
        length: The number of steps, if there is no `xs`.
        reverse: Go from the last row to the first. Each `y` stays at the place of its `x`.
        unroll: JAX's hint, which has no effect.

    Examples:
        >>> last, totals = fg.scan(lambda total, x: (total + x, total + x), 0.0, np.arange(4.0))
        >>> totals
        array([0., 1., 3., 6.])
    """
    require_function(f, "scan")
    carry = Carry(init, "scan")
    sequences, structure = to_values(xs, "xs")
    steps = _steps(sequences, structure, length)
    stacked: list[Structure] = []

    def step(state: Tree, rows: Sequence[Array]) -> tuple[Tree, list[Array]]:
        pair = f(state, trees.unflatten(structure, map(read_only, rows)))
        if type(pair) not in (tuple, list) or len(pair) != 2:
            problem = f"gives scan a body that returns {trees.sketch(trees.flatten(pair)[1])}"
            fix = "Return a pair, (carry, y). With nothing to collect, write `return carry, None`."
            raise StructureError(explain(f"{problem}, which is not a pair", fix))
        results, found = to_values(pair[1], "y")
        stacked.append(found)
        return pair[0], results

    body, captured = carry.trace(f, step, list(map(row_of, sequences)))
    outs = make_scan(body, captured, carry.values, sequences, steps, bool(reverse))
    final, results = carry.result(outs)
    return final, trees.unflatten(stacked[-1], results)


def _steps(sequences: Sequence[Array], structure: Structure, length: Any) -> int:
    lengths = [x.shape[0] for x in sequences if x.shape]
    if len(lengths) < len(sequences):
        n = [x.shape for x in sequences].index(())
        path = trees.paths(structure, "xs")[n]
        problem = f"scans over {path}, a scalar ({describe(sequences[n])}), which has no rows"
        fix = "A list is a container: convert it with np.array. Capture what every step shares."
        raise StructureError(explain(problem, fix))
    if length is not None:
        fix = "Make it static, or use funcgrad.fori_loop, whose bounds may be traced."
        count = integer(to_value(length, "length"), "scan's length")
        lengths.append(int(concrete(count, "gives scan a traced length", fix)))
    if not lengths or lengths[-1] < 0:
        problem = (
            "gives scan neither xs nor length" if not lengths else "gives scan a negative length"
        )
        raise StructureError(explain(problem, "Pass arrays as xs, or length=the number of steps."))
    if len(set(lengths)) > 1:
        pairs = zip(lengths, [*trees.paths(structure, "xs"), "length"], strict=False)
        found = ", ".join(f"{size} for {name}" for size, name in pairs)
        fix = "Give every leaf of xs the same length along its first axis."
        raise StructureError(explain(f"gives scan different numbers of steps: {found}", fix))
    return lengths[0]


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Tree
) -> Tree:
    """Runs `state = body_fun(state)` for as long as `cond_fun(state)` holds; gives the last state.

    Reverse mode works. A loop that would save too much is recomputed from checkpoints.

    Args:
        cond_fun: From the state to one boolean.
        body_fun: One step. It keeps the state's structure, shapes and dtypes.
        init_val: The first state, a pytree.

    Examples:
        >>> print(fg.while_loop(lambda x: x < 100, lambda x: 2 * x, 3.0))
        192.0
    """
    require_function(cond_fun, "while_loop")
    require_function(body_fun, "while_loop")
    carry = Carry(init_val, "while_loop")
    step = carry.trace(body_fun, lambda state, _: (body_fun(state), []))

    def goes_on(*state: Array) -> list[Array]:
        name = "the result of while_loop's condition"
        return [truth(to_value(cond_fun(carry.tree(state, read_only)), name), name)]

    with watching_random_draws(cond_fun, "while_loop"):
        (test, body), captured = share_captures([record(goes_on, carry.values, "while_loop"), step])
    return carry.result(make_while(test, body, captured, carry.values))[0]


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: Tree,
    *,
    unroll: int | bool | None = None,
) -> Tree:
    """Runs `state = body_fun(i, state)` for `i` in `range(lower, upper)`; gives the last state.

    It is a `scan` if the bounds are known, and a `while_loop` if either is traced.

    Args:
        lower: The first `i`.
        upper: One more than the last `i`.
        body_fun: One step. It keeps the state's structure, shapes and dtypes.
        init_val: The first state, a pytree.
        unroll: JAX's hint, which has no effect.

    Examples:
        >>> print(fg.fori_loop(1, 5, lambda i, product: product * i, 1))
        24
    """
    require_function(body_fun, "fori_loop")
    first = integer(to_value(lower, "lower"), "fori_loop's lower bound")
    last = integer(to_value(upper, "upper"), "fori_loop's upper bound")
    carry = Carry(init_val, "fori_loop")

    def step(state: Tree, counter: Sequence[Array]) -> tuple[Tree, list[Array]]:
        return body_fun(read_only(counter[0], weak=True), state), [counter[0] + 1]

    body, captured = carry.trace(body_fun, step, [first])
    state = [*carry.values, first]
    if not isinstance(first, Tracer) and not isinstance(last, Tracer):
        outs = make_scan(body, captured, state, [], max(int(last) - int(first), 0))
    else:
        body = Program([Var.like(last), *body.inputs], body.equations, body.outputs)
        test = staged(lambda *inputs: [np.less(inputs[-1], inputs[0])], body.inputs)
        outs = make_while(test, body, [last, *captured], state)
    return carry.result(outs)[0]
