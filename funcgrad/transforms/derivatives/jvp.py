"""Forward mode for users: `jvp`, `linearize` and `hvp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Program
from funcgrad.core.trees import Tree
from funcgrad.interpreters.barriers import unfolded
from funcgrad.interpreters.jvp import ForwardTrace
from funcgrad.interpreters.linearize import LinearizeTrace, replay_tangents
from funcgrad.transforms.boundary.values import named_after, shared, to_user
from funcgrad.transforms.derivatives.arguments import Call, filled, matching, to_tree
from funcgrad.transforms.derivatives.grad import grad


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`(fun(*primals), its derivative along tangents)`, and `aux` third with `has_aux`.

    Args:
        fun: The function to differentiate.
        primals: A tuple of its arguments.
        tangents: A tuple with a direction for each, of the same structure and shapes.
        has_aux: `fun` returns `(value, aux)`, and `aux` is passed through.

    Examples:
        >>> fg.jvp(np.square, (np.array([1.0, 3.0]),), (np.array([0.0, 1.0]),))
        (array([1., 9.]), array([0., 6.]))
    """
    if type(primals) not in (tuple, list) or type(tangents) not in (tuple, list):
        problem = "gives jvp primals or tangents that are not in a tuple"
        raise StructureError(explain(problem, "Write jvp(f, (x,), (v,))."))
    with ForwardTrace("jvp") as trace:
        call = Call(fun, primals, {}, range(len(primals)), has_aux)
        directions = matching(
            tuple(tangents), call.in_structure, call.inputs, "tangents", "primals"
        )
        inputs = list(map(trace.pair, call.inputs, map(unfolded, directions)))
        outs, out_tangents = trace.split(call.run(inputs, lambda x: trace.split([x])[0][0]))
    results = to_user(outs + filled(out_tangents, outs))
    halves = results[: len(outs)], results[len(outs) :]
    return call.with_aux(*[trees.unflatten(call.out_structure, half) for half in halves])


def recorded(trace: LinearizeTrace, call: Call) -> tuple[list[Array], Program]:
    results = call.run(list(map(trace.watch, call.inputs)), trace.value_of)
    return list(map(trace.value_of, results)), trace.finish(results)


def linearize(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(fun(*primals), push)`: `push(*tangents)` is `jvp`'s derivative, without rerunning `fun`.

    Args:
        fun: The function to differentiate.
        *primals: Its arguments, at which it is linearised.
        has_aux: `fun` returns `(value, aux)`, and `aux` comes third in the result.

    Examples:
        >>> y, push = fg.linearize(np.square, 3.0)
        >>> print(y, push(1.0), push(0.5))
        9.0 6.0 3.0
    """
    with LinearizeTrace("linearize", outlives=True) as trace:
        call = Call(fun, primals, {}, range(len(primals)), has_aux)
        outs, program = recorded(trace, call)

    def push(*tangents: Tree) -> Tree:
        directions = matching(tangents, call.in_structure, call.inputs, "tangents", "primals")
        out_tangents = replay_tangents(program, trace.values, directions)
        return to_tree(call.out_structure, filled(out_tangents, outs))

    return call.with_aux(to_tree(call.out_structure, list(map(shared, outs))), push)


def hvp(fun: Callable[..., Any]) -> Callable[..., Any]:
    """`hvp(f)(x, v, *args)` is the Hessian of `f(x, *args)` times `v`: SciPy's `hessp`.

    Args:
        fun: A function that returns one real number. It is differentiated in its first argument.

    Examples:
        >>> fg.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([0.0, 1.0]))
        array([ 0., 12.])
    """
    named, gradient = named_after(fun, "hvp"), grad(fun)

    @named
    def product(x: Tree, v: Tree, *args: Any, **kwargs: Any) -> Tree:
        return jvp(lambda at: gradient(at, *args, **kwargs), (x,), (v,))[1]

    return product
