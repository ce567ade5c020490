"""Elementwise and linear primitives, which state one fact each and get all their rules from it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.constants import unbroadcast
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Shape, Var, is_inexact
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.primitives.cotangents import moved_mask, same_mask

Partial = Callable[..., Array] | int | None

PARTIALS: list[Rule] = [lambda g, _: g]
"""`apply(g, saved)` for every partial. A tape names one by its place here: the garbage collector
ignores a tuple of numbers and arrays, but would visit one that holds a function again and again.
The first is the identity."""

SINGULAR_PARTIALS: set[int] = set()
"""Those of the primitives that are `is_singular`."""

_FINITE_DERIVATIVES = {
    *("add", "subtract", "multiply", "negative", "square", "absolute", "conjugate", "copysign"),
    *("sin", "cos", "tanh", "arctan", "expit", "erf", "logaddexp", "hypot", "remainder"),
    *("maximum", "minimum", "where", "convert", "real", "imag", "complex", "with_derivative"),
}


def zeros_like(like: Array) -> Array:
    """Zeros that take no memory."""
    zero = like.dtype.type(0)
    return repeated(zero, like.shape) if like.shape else zero


def repeated(scalar: Array, shape: Shape) -> Array:
    """A tenth of the cost of np.broadcast_to, which the backward pass of every sum needs."""
    return np.ndarray(shape, scalar.dtype, scalar.tobytes(), 0, (0,) * len(shape))


def broadcast_shape(*operands: Array) -> Shape:
    shapes = {operand.shape for operand in operands} - {()}
    if len(shapes) < 2:
        return shapes.pop() if shapes else ()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(operand.shape) for operand in operands)
        fix = "Axes are matched from the right, and each pair must be equal or contain a 1."
        problem = f"has operands that could not be broadcast together, of shapes {listed}"
        raise StructureError(explain(problem, fix)) from None


def aligned(mapped: Sequence[bool], operands: Sequence[Array]) -> list[Array]:
    """Gives mapped operands new axes after the first, so that they broadcast as examples do."""
    pairs = list(zip(operands, mapped, strict=True))
    rank = max(x.ndim - is_mapped for x, is_mapped in pairs)
    return [
        x.reshape(x.shape[:1] + (1,) * (rank + 1 - x.ndim) + x.shape[1:]) if is_mapped else x
        for x, is_mapped in pairs
    ]


class Elementwise(Primitive):
    """Operands broadcast, and already have the dtypes that the operation works in.

    Each partial derivative is a function that names what it reads among `x`, `y`, `z`, `w` (the
    operands), `out` and the primitive's parameters. If its first argument is `g`, it returns `g`
    times the derivative. A partial may also be 1, or None for an operand with no derivative.
    """

    def __init__(
        self,
        name: str,
        evaluate: Rule,
        result_dtype: Callable[..., np.dtype[Any]],
        partials: Sequence[Partial] = (),
    ) -> None:
        def infer(*operands: Array, **params: Any) -> Var:
            dtype = result_dtype(*[operand.dtype for operand in operands], **params)
            return Var(broadcast_shape(*operands), dtype)

        def batch(size: int, mapped: Sequence[bool], *operands: Array, **params: Any) -> Array:
            return self(*aligned(mapped, operands), **params)

        super().__init__(name, evaluate, infer, batch=batch, mask=same_mask)
        self.is_simple = 0 < len(partials) < 3
        self.partials = [_partial_rule(partial) for partial in partials]
        self.is_singular = name not in _FINITE_DERIVATIVES
        """A derivative can be infinite or NaN although the operands are finite."""
        if self.is_singular:
            SINGULAR_PARTIALS.update(rule[2] for rule in self.partials if rule and rule[2])
        if partials:
            self.jvp, self.reverse = self._jvp, self._reverse

    def _jvp(self, tangents: Sequence[Array], out: Array, *operands: Array, **params: Any) -> Array:
        total, values = None, (*operands, out, params)
        for tangent, rule in zip(tangents, self.partials, strict=True):
            if tangent is not None and rule is not None:
                term = rule[1](unbroadcast(tangent), rule[0](values))
                total = term if total is None else total + term
        return total

    def _reverse(self, needed: Sequence[Any], *operands: Array, **params: Any) -> tuple[Array, Any]:
        out = self(*operands, **params)
        values = (*operands, out, params)
        steps = [
            (rule[1], rule[0](values)) if is_needed and rule else None
            for is_needed, rule in zip(needed, self.partials, strict=True)
        ]

        def pullback(g: Array) -> list[Array | None]:
            # Under jit, NumPy would work on a constant cotangent at once, and at its full size.
            small = unbroadcast(g)
            parts = [step and step[0](small, step[1]) for step in steps]
            if small is g:
                return parts
            return [x if x is None else np.broadcast_to(x, g.shape) for x in parts]

        return out, pullback


def _partial_rule(partial: Partial) -> tuple[Rule, Rule, int] | None:
    """(pick, apply, its place in `PARTIALS`): `pick` saves what the partial reads, and
    `apply(g, saved)` multiplies by it."""
    if partial is None:
        return None
    if not callable(partial):
        return len, PARTIALS[0], 0
    pick, apply = _pick_and_apply(partial)
    PARTIALS.append(apply)
    return pick, apply, PARTIALS.index(apply)


def _pick_and_apply(partial: Callable[..., Array]) -> tuple[Rule, Rule]:
    code = partial.__code__
    names = list(code.co_varnames[: code.co_argcount])
    takes_g = names[:1] == ["g"]
    names = names[takes_g:]
    places = {"x": 0, "y": 1, "z": 2, "w": 3, "out": -2}
    if len(names) == 1 and names[0] in places:
        pick_one = operator.itemgetter(places[names[0]])
        return pick_one, partial if takes_g else lambda g, saved: g * partial(saved)

    def with_parameters(values: Sequence[Any]) -> list[Any]:
        return [values[places[name]] if name in places else values[-1][name] for name in names]

    pick: Rule = with_parameters
    if not names:
        pick = _nothing
    elif places.keys() >= set(names):
        pick = operator.itemgetter(*map(places.get, names))
    if takes_g:
        return pick, lambda g, saved: partial(g, *saved)
    return pick, lambda g, saved: g * partial(*saved)


def _nothing(values: Sequence[Any]) -> tuple[()]:
    return ()


@functools.cache
def loop_dtypes(ufunc: np.ufunc, *kinds: Any) -> tuple[np.dtype[Any], ...]:
    """The dtypes in which `ufunc` works, then its result's. Python's types stand for weak ones."""
    if not any(isinstance(kind, np.dtype) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))  # NumPy would compare two Python integers as objects.
    return ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))


_bare_type = functools.lru_cache(256)(Var)


class _Transposed(tuple[Any, ...]):
    """(transpose, the parameters' names, their values, *operands), flat, as a pullback. A closure
    is several objects, and a long tape of them keeps the garbage collector busy."""

    __slots__ = ()

    def __call__(self, g: Array, consume: bool | None = None) -> Any:
        params = {names[0]: self[2]} if len(names := self[1]) == 1 else self._params()
        if consume is not None:
            params["consume"] = consume
        return self[0](g, *self[2 + len(names) :], **params)

    def _params(self) -> dict[str, Any]:
        return {name: self[place] for place, name in enumerate(self[1], 2)}


def linear(
    name: str,
    evaluate: Rule,
    infer: Rule,
    *,
    transpose: Rule,
    batch: Rule,
    moves: bool = True,
    overwrites: bool = False,
) -> Primitive:
    """A primitive that is linear in its inexact operands taken together; the others are indices.

    `transpose(cotangent, *operands, **params)` returns a cotangent for each inexact operand, of
    which it is given only the type. `moves`: it also works on booleans, so masks pass through.
    """

    def jvp(tangents: Sequence[Array], out: Array, *operands: Array, **params: Any) -> Array:
        filled = [
            tangent if tangent is not None else zeros_like(x) if is_inexact(x) else x
            for tangent, x in zip(tangents, operands, strict=True)
        ]
        return primitive(*filled, **params)

    def reverse(needed: Sequence[Any], *operands: Array, **params: Any) -> tuple[Array, Rule]:
        if len(operands) == 1 and type(x := operands[0]) is np.ndarray:
            saved = transpose, tuple(params), *params.values(), _bare_type(x.shape, x.dtype)
            return primitive.evaluate(x, **params), _Transposed(saved)
        out = primitive(*operands, **params)
        kept = [_bare_type(x.shape, x.dtype) if x.dtype.kind in "fc" else x for x in operands]
        if overwrites:
            params["consume"] = False
        return out, _Transposed((transpose, tuple(params), *params.values(), *kept))

    primitive = Primitive(
        name,
        evaluate,
        infer,
        batch=batch,
        jvp=jvp,
        reverse=reverse,
        mask=moved_mask if moves else None,
        overwrites=overwrites,
    )
    return primitive
