"""Errors at run time, and calls back to Python. XLA cannot raise, so a status goes through both.

A status is a vector of int64. Its first entry is 0 while all is well, the number of the first check
that failed, or minus the ticket of an exception from Python. The rest are that check's details.
Every callback reads it and makes the next, which keeps them in order. None runs after a failure.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from funcgrad.core.ir import Array, Atom, Equation, Var
from funcgrad.core.sources import attributed_to
from funcgrad.core.trace import untraced

_WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}

_tickets = itertools.count(1)
_raised: dict[int, BaseException] = {}


def _is_known(detail: Atom) -> bool:
    return type(detail) is not Var and not detail.shape


def _slots(detail: Atom) -> int:
    return 0 if _is_known(detail) else 2 if detail.dtype.kind == "c" else 1


def _parts(x: Array) -> Array:
    return jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def _encoded(detail: Array) -> Array:
    widened = _parts(detail.astype(_WIDEST[detail.dtype.kind]))
    return lax.bitcast_convert_type(widened, np.int64).reshape(-1)


class Checks:
    """The checks of one program, with those in its loops and branches."""

    def __init__(self, equations: Sequence[Equation]) -> None:
        self._equations = equations
        self._numbers = {id(each): number for number, each in enumerate(equations, 1)}
        self._width = 1 + max((sum(map(_slots, x.inputs[1:])) for x in equations), default=0)

    def all_well(self) -> Array:
        return jnp.zeros(self._width, np.int64)

    def after(self, equation: Equation, status: Array, operands: Sequence[Array]) -> Array:
        """The status once this check has been made."""
        failed = operands[0]
        details = [x for x, y in zip(operands[1:], equation.inputs[1:], strict=True) if _slots(y)]

        def failure() -> Array:
            where, *spread = (x.reshape(-1) for x in jnp.broadcast_arrays(failed, *details))
            first = jnp.argmax(where) if where.size > 1 else 0
            number = jnp.array([self._numbers[id(equation)]], np.int64)
            entries = jnp.concatenate([number, *(_encoded(x[first]) for x in spread)])
            return jnp.pad(entries, (0, self._width - len(entries)))

        if any(not x.size for x in operands):
            return status
        is_first = jnp.any(failed) & (status[0] == 0)
        if all(x.size == 1 for x in operands):
            return jnp.where(is_first, failure(), status)
        return lax.cond(is_first, failure, lambda: status)

    def raise_failure(self, status: np.ndarray) -> NoReturn:
        if status[0] < 0:
            raise _raised.pop(-int(status[0]))
        equation, place = self._equations[status[0] - 1], 1
        details = list(equation.inputs[1:])
        for n, detail in enumerate(details):
            if slots := _slots(detail):
                wide: Any = status[place : place + slots].view(_WIDEST[detail.dtype.kind])
                details[n], place = wide.astype(detail.dtype)[0], place + slots
        with attributed_to(equation.source):
            raise equation.params["error"](*details)


def _is_wide(like: Array) -> bool:
    return like.dtype.itemsize == (16 if like.dtype.kind == "c" else 8)


def _word_type(like: Array) -> Any:
    if not _is_wide(like):
        return jax.ShapeDtypeStruct(like.shape, like.dtype)
    return jax.ShapeDtypeStruct((*like.shape, like.dtype.itemsize // 4), np.uint32)


def _to_words(x: Array) -> Array:
    if not _is_wide(x):
        return x
    return lax.bitcast_convert_type(_parts(x), np.uint32).reshape(_word_type(x).shape)


def _from_words(words: Array, like: Array) -> Array:
    if not _is_wide(like):
        return words
    if like.dtype.kind != "c":
        return lax.bitcast_convert_type(words, like.dtype)
    parts = lax.bitcast_convert_type(words.reshape(*like.shape, 2, 2), np.float64)
    return lax.complex(parts[..., 0], parts[..., 1])


def on_host(
    function: Callable[..., Sequence[Any]], results: Sequence[Array], operands: Sequence[Array]
) -> list[Array]:
    """`function` of NumPy arrays, whose results have the types of `results`.

    It runs on one of XLA's threads, where JAX would round 64-bit numbers unless they are switched
    on for the whole process. So they cross as pairs of 32-bit words.
    """
    given, wanted = list(map(Var.like, operands)), list(map(Var.like, results))
    word_types = list(map(_word_type, wanted))

    def run(*words: Any) -> list[np.ndarray]:
        arrays = [
            np.array(x, order="C").reshape(-1).view(like.dtype).reshape(like.shape)[()]
            for x, like in zip(words, given, strict=True)
        ]
        outs = [np.empty(like.shape, like.dtype) for like in wanted]
        for out, value in zip(outs, function(*arrays), strict=True):
            out[...] = value
        pairs = zip(outs, word_types, strict=True)
        return [x.reshape(-1).view(like.dtype).reshape(like.shape) for x, like in pairs]

    found = jax.pure_callback(run, word_types, *map(_to_words, operands))
    return list(map(_from_words, found, wanted))


def called_back(equation: Equation, status: Array, operands: Sequence[Array]) -> list[Array]:
    """The new status and the results, from the primitive's own evaluation."""
    primitive, _, outputs, params, source = equation
    quiet: Any = {} if primitive.effect else {"all": "ignore"}

    def run(status: np.ndarray, *arrays: Array) -> list[Any]:
        if not status[0]:
            try:
                with untraced(), attributed_to(source), np.errstate(**quiet):
                    result = primitive.evaluate(*arrays, **params)
                return [status, *(result if primitive.multiple else [result])]
            except BaseException as error:
                _raised[ticket := next(_tickets)] = error
                status[0] = -ticket
        return [status, *[0] * len(outputs)]

    return on_host(run, [status, *outputs], [status, *operands])
