"""Jacobians and Hessians. The function runs once; only its linear part is mapped over a basis."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters
from funcgrad.core.errors import NoForwardRuleError, explain
from funcgrad.core.ir import Array, is_inexact
from funcgrad.core.recording import evaluate
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import Tracer
from funcgrad.interpreters.barriers import unfolded
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import ForwardTrace
from funcgrad.interpreters.linearize import LinearizeTrace, replay_tangents
from funcgrad.interpreters.recomputation import asks_python, require_repeated
from funcgrad.interpreters.vjp import ReverseTrace, pull_back
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import all_mapped, move_axis, reshape
from funcgrad.transforms.boundary.values import named_after, shared, to_user
from funcgrad.transforms.chunking import checked_chunk_size, in_chunks
from funcgrad.transforms.derivatives.arguments import Call, filled, to_tree
from funcgrad.transforms.derivatives.grad import taped
from funcgrad.transforms.derivatives.jvp import recorded

Blocks = list[list[Array]]
"""A block for each result leaf and each input leaf, of shape `result.shape + input.shape`."""


class _Options(NamedTuple):
    holomorphic: bool
    chunk_size: int | None


class _Found(NamedTuple):
    call: Call
    blocks: Blocks
    outs: Sequence[Array]


def _over_basis(
    linear: Callable[..., Sequence[Array]], likes: Sequence[Array], chunk_size: int | None
) -> Blocks:
    """For each of `likes`, the results of `linear` at each of its unit vectors, stacked."""
    edges = list(itertools.accumulate((x.size for x in likes), initial=0))

    def at(places: Array) -> list[Array]:
        basis = [_unit_vectors(places - start, x) for x, start in zip(likes, edges, strict=False)]
        outs, mapped = map_leading_axis(linear, len(places), basis, [True] * len(basis))
        return all_mapped(len(places), mapped, outs)

    stacked = in_chunks(at, [np.arange(edges[-1])], chunk_size)
    return [[out[start:stop] for out in stacked] for start, stop in itertools.pairwise(edges)]


def _unit_vectors(places: Array, like: Array) -> Array:
    """With a 1 at each of these consecutive places, or none if that lies outside `like`."""
    shape = (len(places), *like.shape)
    if isinstance(places, Tracer):
        return reshape(
            cast(np.equal(reshape(places, (shape[0], 1)), np.arange(like.size)), like.dtype), shape
        )
    first = int(places[0]) if len(places) else 0
    return unfolded(np.eye(len(places), like.size, first, like.dtype).reshape(shape))


def _forward_blocks(
    push: Callable[..., Sequence[Array]], inputs: Sequence[Array], options: _Options
) -> Blocks:
    by_input = [
        [reshape(move_axis(block, 0, -1), block.shape[1:] + x.shape) for block in blocks]
        for x, blocks in zip(inputs, _over_basis(push, inputs, options.chunk_size), strict=True)
    ]
    return [list(row) for row in zip(*by_input, strict=True)]


def _reverse_blocks(
    pullback: Any, inputs: Sequence[Array], outs: Sequence[Array], options: _Options
) -> Blocks:
    by_output = _over_basis(
        lambda *seeds: filled(pullback(seeds), inputs), outs, options.chunk_size
    )
    return [
        [reshape(block, out.shape + block.shape[1:]) for block in blocks]
        for out, blocks in zip(outs, by_output, strict=True)
    ]


def _is_complex(values: Sequence[Array]) -> bool:
    return any(value.dtype.kind == "c" for value in values)


def _require_real(values: Sequence[Array], what: str, other: str, options: _Options) -> None:
    if _is_complex(values) and not options.holomorphic:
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
    return trees.unflatten(structure, to_user(flat))


def _by_forward(make_call: Callable[[], Call], options: _Options) -> _Found:
    outs: list[Array] = []

    def push(*tangents: Array) -> list[Array]:
        with ForwardTrace("jacfwd") as trace:
            inputs = list(map(trace.pair, call.inputs, tangents))
            outs[:], out_tangents = trace.split(call.run(inputs, lambda x: trace.split([x])[0][0]))
        return filled(out_tangents, outs)

    with Trace("jacfwd"):
        call = make_call()
        _require_real(call.inputs, "inputs", "result is real, use jacrev", options)
        blocks = _forward_blocks(push, call.inputs, options)
    return _Found(call, blocks, outs)


def _by_reverse(make_call: Callable[[], Call], options: _Options) -> _Found:
    with ReverseTrace("jacrev") as trace:
        call = make_call()
        outs, pullback = taped(trace, call)
    _require_real(outs, "results", "inputs are real, use jacfwd", options)
    return _Found(call, _reverse_blocks(pullback, call.inputs, outs, options), outs)


def _by_cheaper(make_call: Callable[[], Call], options: _Options) -> _Found:
    with LinearizeTrace("jacobian") as trace:
        call = make_call()
        outs, program = recorded(trace, call)
    inputs = call.inputs
    is_tall = sum(x.size for x in inputs) <= sum(x.size for x in outs if is_inexact(x))
    if _is_complex(inputs) != _is_complex(outs):
        is_tall = _is_complex(outs)
    else:
        _require_real(outs, "inputs and results", "is not, split it into real parts", options)

    def push(*tangents: Array) -> list[Array]:
        return filled(replay_tangents(program, trace.values, tangents), outs)

    if is_tall:
        try:
            return _Found(call, _forward_blocks(push, inputs, options), outs)
        except NoForwardRuleError:
            _require_real(outs, "results", "inputs are real, return real parts", options)
    captured = [trace.values[var] for var in trace.captured.values()]
    repeats, pullback = pull_back(
        lambda *xs: evaluate(program, [*captured, *xs]), inputs, [1] * len(inputs)
    )
    if program.has_effects and asks_python(program.equations):
        require_repeated(outs, repeats)
    return _Found(call, _reverse_blocks(pullback, inputs, outs, options), outs)


def _transform(
    name: str,
    method: Callable[[Callable[[], Call], _Options], _Found],
    fun: Any,
    argnums: Any,
    has_aux: bool,
    holomorphic: bool,
    chunk_size: Any,
    with_value: bool = False,
) -> Callable[..., Any]:
    named, options = named_after(fun, name), _Options(holomorphic, checked_chunk_size(chunk_size))

    @named
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call, blocks, outs = method(lambda: Call(fun, args, kwargs, argnums, has_aux), options)
        found = _assembled(call, blocks, outs)
        if with_value:
            return call.with_aux(to_tree(call.out_structure, list(map(shared, outs)))), found
        return call.with_aux(found)

    return derivatives


def jacfwd(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
    chunk_size: int | None = None,
) -> Callable[Parameters, Any]:
    """`jacobian` by forward mode, which is the cheaper when there are few inputs.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.
        chunk_size: Works on at most so many rows or columns at a time, to save memory.

    Examples:
        >>> fg.jacfwd(lambda t: t ** np.arange(1, 4))(2.0)
        array([ 1.,  4., 12.])
    """
    return _transform("jacfwd", _by_forward, fun, argnums, has_aux, holomorphic, chunk_size)


def jacrev(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
    chunk_size: int | None = None,
) -> Callable[Parameters, Any]:
    """`jacobian` by reverse mode, which is the cheaper when there are few results.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.
        chunk_size: Works on at most so many rows or columns at a time, to save memory.

    Examples:
        >>> fg.jacrev(np.prod)(np.array([2.0, 3.0, 4.0]))
        array([12.,  8.,  6.])
    """
    return _transform("jacrev", _by_reverse, fun, argnums, has_aux, holomorphic, chunk_size)


def jacobian(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
    chunk_size: int | None = None,
) -> Callable[Parameters, Any]:
    """Every derivative of `fun`, of shape `result.shape + input.shape`, by the cheaper mode.

    For pytrees it is the result's tree, with the input's tree at each leaf.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.
        chunk_size: Works on at most so many rows or columns at a time, to save memory.

    Examples:
        >>> fg.jacobian(np.cumsum)(np.ones(2))
        array([[1., 0.],
               [1., 1.]])
    """
    return _transform("jacobian", _by_cheaper, fun, argnums, has_aux, holomorphic, chunk_size)


def value_and_jacobian(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
    chunk_size: int | None = None,
) -> Callable[Parameters, tuple[Any, Any]]:
    """Like `jacobian`, but gives `(value, derivatives)`, from one run of `fun`.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `((value, aux), derivatives)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.
        chunk_size: Works on at most so many rows or columns at a time, to save memory.

    Examples:
        >>> fg.value_and_jacobian(lambda t: t ** np.arange(1, 3))(3.0)
        (array([3., 9.]), array([1., 6.]))
    """
    return _transform(
        "value_and_jacobian", _by_cheaper, fun, argnums, has_aux, holomorphic, chunk_size, True
    )


def hessian(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    holomorphic: bool = False,
    chunk_size: int | None = None,
) -> Callable[Parameters, Any]:
    """Every second derivative, of shape `result.shape + input.shape + input.shape`.

    Args:
        fun: The function to differentiate.
        argnums: The position of the argument to differentiate, or a tuple of positions.
        has_aux: `fun` returns `(value, aux)`, and the result is `(derivatives, aux)`.
        holomorphic: A promise that `fun`, whose result is complex, is analytic.
        chunk_size: Works on at most so many rows or columns at a time, to save memory.

    Examples:
        >>> fg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
        array([[6., 2.],
               [2., 0.]])
    """
    first = jacrev(fun, argnums, has_aux, holomorphic=holomorphic, chunk_size=chunk_size)

    def by_either(make_call: Callable[[], Call], options: _Options) -> _Found:
        try:
            return _by_forward(make_call, options)
        except NoForwardRuleError:
            return _by_reverse(make_call, options)

    return _transform("hessian", by_either, first, argnums, has_aux, holomorphic, chunk_size)
