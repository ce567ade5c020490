"""Jacobians and Hessians. The function runs once; only its linear part is mapped over a basis."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.errors import NoForwardRuleError, explain
from funcgrad.core.ir import Array, is_inexact
from funcgrad.core.recording import evaluate
from funcgrad.core.trace import Trace
from funcgrad.interpreters.barriers import unfolded
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import ForwardTrace
from funcgrad.interpreters.linearize import LinearizeTrace, replay_tangents
from funcgrad.interpreters.recomputation import asks_python, require_repeated
from funcgrad.interpreters.vjp import ReverseTrace, pull_back
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import all_mapped, move_axis, reshape
from funcgrad.transforms.boundary.values import named_after, to_user
from funcgrad.transforms.derivatives.arguments import Call, filled
from funcgrad.transforms.derivatives.grad import taped
from funcgrad.transforms.derivatives.jvp import recorded

Blocks = list[list[Array]]
"""A block for each result leaf and each input leaf, of shape `result.shape + input.shape`."""


def _over_basis(linear: Callable[..., Sequence[Array]], likes: Sequence[Array]) -> Blocks:
    """For each of `likes`, the results of `linear` at each of its unit vectors, stacked."""
    edges = list(itertools.accumulate((x.size for x in likes), initial=0))
    size = edges[-1]
    basis = [
        unfolded(np.eye(size, x.size, -start, x.dtype).reshape(size, *x.shape))
        for x, start in zip(likes, edges, strict=False)
    ]
    outs, mapped = map_leading_axis(linear, size, basis, [True] * len(basis))
    stacked = all_mapped(size, mapped, outs)
    return [[out[start:stop] for out in stacked] for start, stop in itertools.pairwise(edges)]


def _forward_blocks(push: Callable[..., Sequence[Array]], inputs: Sequence[Array]) -> Blocks:
    by_input = [
        [reshape(move_axis(block, 0, -1), block.shape[1:] + x.shape) for block in blocks]
        for x, blocks in zip(inputs, _over_basis(push, inputs), strict=True)
    ]
    return [list(row) for row in zip(*by_input, strict=True)]


def _reverse_blocks(pullback: Any, inputs: Sequence[Array], outs: Sequence[Array]) -> Blocks:
    by_output = _over_basis(lambda *seeds: filled(pullback(seeds), inputs), outs)
    return [
        [reshape(block, out.shape + block.shape[1:]) for block in blocks]
        for out, blocks in zip(outs, by_output, strict=True)
    ]


def _is_complex(values: Sequence[Array]) -> bool:
    return any(value.dtype.kind == "c" for value in values)


def _require_real(values: Sequence[Array], what: str, other: str, holomorphic: bool) -> None:
    if _is_complex(values) and not holomorphic:
        fix = f"Pass holomorphic=True if the function is analytic; if its {other}."
        raise TypeError(explain(f"takes a Jacobian that complex {what} leave undefined", fix))


def _assembled(call: Call, blocks: Blocks, outs: Sequence[Array]) -> Any:
    """The tree of results with a tree of inputs at each leaf, each block in its input's dtype."""
    flat = [
        cast(block, np.result_type(x.dtype, 1j) if out.dtype.kind == "c" else x.dtype)
        for out, row in zip(outs, blocks or [[]] * len(outs), strict=True)
        for x, block in zip(call.inputs, row, strict=True)
    ]
    structure = call.out_structure.compose(call.in_structure)
    return call.with_aux(trees.unflatten(structure, to_user(flat)))


def _by_forward(make_call: Callable[[], Call], holomorphic: bool) -> Any:
    outs: list[Array] = []

    def push(*tangents: Array) -> list[Array]:
        with ForwardTrace("jacfwd") as trace:
            inputs = list(map(trace.pair, call.inputs, tangents))
            outs[:], out_tangents = trace.split(call.run(inputs, lambda x: trace.split([x])[0][0]))
        return filled(out_tangents, outs)

    with Trace("jacfwd"):
        call = make_call()
        _require_real(call.inputs, "inputs", "result is real, use jacrev", holomorphic)
        blocks = _forward_blocks(push, call.inputs)
    return _assembled(call, blocks, outs)


def _by_reverse(make_call: Callable[[], Call], holomorphic: bool) -> Any:
    with ReverseTrace("jacrev") as trace:
        call = make_call()
        outs, pullback = taped(trace, call)
    _require_real(outs, "results", "inputs are real, use jacfwd", holomorphic)
    return _assembled(call, _reverse_blocks(pullback, call.inputs, outs), outs)


def _by_cheaper(make_call: Callable[[], Call], holomorphic: bool) -> Any:
    with LinearizeTrace("jacobian") as trace:
        call = make_call()
        outs, program = recorded(trace, call)
    inputs = call.inputs
    is_tall = sum(x.size for x in inputs) <= sum(x.size for x in outs if is_inexact(x))
    if _is_complex(inputs) != _is_complex(outs):
        is_tall = _is_complex(outs)
    else:
        _require_real(outs, "inputs and results", "is not, split it into real parts", holomorphic)

    def push(*tangents: Array) -> list[Array]:
        return filled(replay_tangents(program, trace.values, tangents), outs)

    if is_tall:
        try:
            return _assembled(call, _forward_blocks(push, inputs), outs)
        except NoForwardRuleError:
            _require_real(outs, "results", "inputs are real, return real parts", holomorphic)
    captured = [trace.values[var] for var in trace.captured.values()]
    repeats, pullback = pull_back(
        lambda *xs: evaluate(program, [*captured, *xs]), inputs, [1] * len(inputs)
    )
    if program.has_effects and asks_python(program.equations):
        require_repeated(outs, repeats)
    return _assembled(call, _reverse_blocks(pullback, inputs, outs), outs)


def _transform(
    name: str, method: Any, fun: Any, argnums: Any, has_aux: bool, holomorphic: bool
) -> Callable[..., Any]:
    @named_after(fun, name)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        return method(lambda: Call(fun, args, kwargs, argnums, has_aux), holomorphic)

    return derivatives


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """`jacobian` by forward mode, which is the cheaper when there are few inputs.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.

    Examples:
        >>> fg.jacfwd(lambda t: t ** np.arange(1, 4))(2.0)
        array([ 1.,  4., 12.])
    """
    return _transform("jacfwd", _by_forward, fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """`jacobian` by reverse mode, which is the cheaper when there are few results.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.

    Examples:
        >>> fg.jacrev(np.prod)(np.array([2.0, 3.0, 4.0]))
        array([12.,  8.,  6.])
    """
    return _transform("jacrev", _by_reverse, fun, argnums, has_aux, holomorphic)


def jacobian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Every derivative of `fun`, of shape `result.shape + input.shape`, by the cheaper mode.

    For pytrees it is the result's tree, with the input's tree at each leaf.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.

    Examples:
        >>> fg.jacobian(np.cumsum)(np.ones(2))
        array([[1., 0.],
               [1., 1.]])
    """
    return _transform("jacobian", _by_cheaper, fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Every second derivative, of shape `result.shape + input.shape + input.shape`.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.

    Examples:
        >>> fg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
        array([[6., 2.],
               [2., 0.]])
    """
    first = jacrev(fun, argnums, has_aux, holomorphic=holomorphic)

    def by_either(make_call: Callable[[], Call], holomorphic: bool) -> Any:
        try:
            return _by_forward(make_call, holomorphic)
        except NoForwardRuleError:
            return _by_reverse(make_call, holomorphic)

    return _transform("hessian", by_either, first, argnums, has_aux, holomorphic)
