"""Reverse mode for users: `grad`, `value_and_grad` and `vjp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var, describe
from funcgrad.core.tracebacks import shorten
from funcgrad.core.trees import Tree
from funcgrad.interpreters.backward_pass import Pullback
from funcgrad.interpreters.vjp import ReverseTrace
from funcgrad.transforms.boundary.values import function_name, named_after, shared
from funcgrad.transforms.derivatives.arguments import Call, filled, matching, to_tree


def taped(trace: ReverseTrace, call: Call) -> tuple[list[Array], Pullback]:
    inputs = list(map(trace.watch, call.inputs))
    outs, nodes = trace.split(call.run(inputs, lambda x: trace.split([x])[0][0]))
    return outs, trace.pullback([x.node for x in inputs], nodes)


def _require_scalar(call: Call, outs: Sequence[Array], holomorphic: bool) -> None:
    if call.out_structure is not trees.LEAF and not call.out_structure.is_leaf():
        found = "None" if not outs else f"a container, {trees.sketch(call.out_structure)}"
        fix = "Return one number. For (value, extra data), pass has_aux=True."
    elif outs[0].shape and outs[0].size != 1:
        found = f"an array, {describe(outs[0])}"
        fix = "Reduce it with np.sum or np.mean, or use funcgrad.jacobian for every derivative."
    elif outs[0].dtype.kind == "c" and not holomorphic:
        found = "a complex number"
        fix = "Return its real part or its magnitude, or pass holomorphic=True if it is analytic."
    elif outs[0].dtype.kind == "b":
        found, fix = "a boolean", "Return a floating-point number."
    else:
        return
    name = function_name(call.function)
    raise TypeError(
        explain(f"needs a real scalar to take grad of, but {name} returns {found}", fix)
    )


def _gradient(
    fun: Callable[..., Any], args: Any, kwargs: Any, argnums: Any, has_aux: bool, holomorphic: bool
) -> tuple[Call, list[Array], Tree]:
    with ReverseTrace("grad") as trace:
        call = Call(fun, args, kwargs, argnums, has_aux)
        outs, pullback = taped(trace, call)
    _require_scalar(call, outs, holomorphic)
    seed = np.ones(outs[0].shape, outs[0].dtype) if outs[0].shape else outs[0].dtype.type(1)
    try:
        gradients = filled(pullback([seed], once=True), call.inputs)
    except Exception as error:
        shorten(error)
        raise
    return call, outs, to_tree(call.in_structure, gradients)


def value_and_grad(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
) -> Callable[Parameters, tuple[Any, Any]]:
    """Like `grad`, but gives `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`.

    Args:
        fun: A function that returns one real number.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and `aux` is passed through.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.

    Examples:
        >>> print(*fg.value_and_grad(lambda x: x**3)(2.0))
        8.0 12.0
    """

    @named_after(fun, "value_and_grad")
    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Tree]:
        call, outs, found = _gradient(fun, args, kwargs, argnums, has_aux, holomorphic)
        return call.with_aux(to_tree(call.out_structure, outs)), found

    return value_and_gradient


def grad(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
) -> Callable[Parameters, Any]:
    """The gradient of a scalar function, with the structure and dtypes of argument `argnums`.

    Args:
        fun: A function that returns one real number.
        argnums: The position of the argument to differentiate. A tuple gives a tuple of gradients.
        has_aux: `fun` returns `(value, aux)`, and the result is `(gradient, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.

    Examples:
        >>> fg.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
        array([2., 4.])
    """

    @named_after(fun, "grad")
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call, _, found = _gradient(fun, args, kwargs, argnums, has_aux, holomorphic)
        return (found, call.aux()) if has_aux else found

    return gradient


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(fun(*primals), pullback)`, and `aux` third with `has_aux`.

    `pullback(cotangent)` gives a tuple with the cotangent of each primal, and may be reused.

    Args:
        fun: The function to differentiate.
        *primals: Its arguments, which are pytrees of floats.
        has_aux: `fun` returns `(value, aux)`, and `aux` is passed through.

    Examples:
        >>> y, pullback = fg.vjp(np.square, np.array([1.0, 3.0]))
        >>> pullback(np.array([1.0, 10.0]))
        (array([ 2., 60.]),)
    """
    with ReverseTrace("vjp", outlives=True) as trace:
        call = Call(fun, primals, {}, range(len(primals)), has_aux)
        outs, pullback = taped(trace, call)
    inputs, outputs = list(map(Var.like, call.inputs)), list(map(Var.like, outs))
    in_structure, out_structure = call.in_structure, call.out_structure

    def pull(cotangent: Tree) -> tuple[Tree, ...]:
        cotangents = matching(cotangent, out_structure, outputs, "cotangent", "result")
        return to_tree(in_structure, filled(pullback(cotangents), inputs))

    return call.with_aux(to_tree(out_structure, list(map(shared, outs))), pull)
