"""The rule that a primitive does not state, as the transpose of the one that it does.

Both rules are linear in their (co)tangents, so reverse mode at zero gives the transpose.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Params, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.interpreters.backward_pass import Pullback
from funcgrad.interpreters.jvp import tangent_of
from funcgrad.interpreters.vjp import pull_back, run_with_pullback
from funcgrad.primitives.families import zeros_like


def transposed(
    linear: Callable[[list[Any]], Sequence[Any]],
    likes: Sequence[Array],
    wanted: Sequence[Any],
    cotangents: Sequence[Any],
) -> list[Any]:
    """Applies the transpose of `linear`, a map between lists in which None is zero."""
    present: list[bool] = []

    def function(*inputs: Array) -> list[Array]:
        outs = linear([x if used else None for x, used in zip(inputs, wanted, strict=True)])
        present.extend(out is not None for out in outs)
        return [out for out in outs if out is not None]

    _, pullback = pull_back(function, list(map(zeros_like, likes)), wanted)
    return pullback([g for g, used in zip(cotangents, present, strict=True) if used], once=True)


def vjp_from_jvp(
    primitive: Primitive, g: Any, needed: Sequence[Any], out: Any, values: Any, params: Params
) -> list[Any]:
    def linear(tangents: list[Any]) -> list[Any]:
        tangent = tangent_of(primitive, tangents, out, values, params)
        return tangent if primitive.multiple else [tangent]

    return transposed(linear, values, needed, g if primitive.multiple else [g])


def jvp_from_vjp(primitive: Primitive, tangents: Sequence[Any], values: Any, params: Params) -> Any:
    needed = [tangent is not None for tangent in tangents]
    out, pullback = run_with_pullback(primitive, needed, values, params)
    outs = out if primitive.multiple else [out]
    inputs = [n + 1 if is_needed else 0 for n, is_needed in enumerate(needed)]
    outputs = [len(values) + 1 + n for n in range(len(outs))]
    # A tape of one step, so that broadcasts, masks and sparse cotangents are settled as ever.
    tape: list[Any] = [((), None, None), *[(x.shape, x.dtype, None) for x in (*values, *outs)]]
    step = primitive, pullback, inputs, params, None, outputs if primitive.multiple else None
    tape.append(((), None, step) if primitive.multiple else (*tape.pop()[:2], step))
    result = transposed(
        Pullback(tape, inputs, outputs), outs, list(map(is_inexact, outs)), tangents
    )
    return result if primitive.multiple else result[0]
