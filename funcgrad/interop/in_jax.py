"""One primitive of JAX's, which holds a program of ours. Its rules ask funcgrad for other programs.

JAX gets reverse mode by transposing forward mode. Our tangent is traced only if it is run: when JAX
transposes it, our own reverse mode takes its place.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from funcgrad.compiler.xla.devices import Device
from funcgrad.compiler.xla.executable import DeviceExecutable
from funcgrad.compiler.xla.failures import on_host
from funcgrad.compiler.xla.lowering import Lowering, numpy_settings
from funcgrad.core.ir import Array, Program, Var, is_inexact
from funcgrad.core.programs import fingerprint
from funcgrad.core.recording import evaluate
from funcgrad.interop import flat
from funcgrad.interpreters.operands import Flags
from funcgrad.interpreters.programs import Function, staged
from funcgrad.primitives.casts import cast

_KEPT_PROGRAMS = 64


class Staged:
    """A flat function with its types. If it is a tangent, `tangent_of` says of which function,
    and along which of its operands."""

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Var],
        outputs: Sequence[Var],
        tangent_of: tuple[Staged, Flags] | None = None,
    ) -> None:
        self._function, self.inputs, self.outputs = function, list(inputs), list(outputs)
        self.tangent_of = tangent_of
        self._made: dict[Hashable, Any] = {}

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    @property
    def program(self) -> Program:
        return self._once("program", lambda: staged(self._function, self.inputs))

    def __call__(self, *operands: Array) -> list[Array]:
        return evaluate(self.program, operands)

    def executable(self, device: Device) -> DeviceExecutable:
        return self._once(device, lambda: DeviceExecutable(self.program, device))

    def pushed(self, given: Flags) -> Staged:
        wanted = tuple(map(is_inexact, self.outputs))
        types = self.inputs + flat.chosen(self.inputs, given), flat.chosen(self.outputs, wanted)
        function = flat.pushed(self, given, wanted)
        return self._once(("jvp", given), lambda: Staged(function, *types, (self, given)))

    def pulled(self, wanted: Flags, given: Flags) -> Staged:
        types = self.inputs + flat.chosen(self.outputs, given), flat.chosen(self.inputs, wanted)
        function = flat.pulled(self, wanted, given)
        return self._once(("vjp", wanted, given), lambda: Staged(function, *types))

    def mapped(self, operands: Sequence[Array], axes: tuple[int | None, ...]) -> Staged:
        size = next(x.shape[n] for x, n in zip(operands, axes, strict=True) if n is not None)
        types = (
            list(map(Var.like, operands)),
            [Var((size, *y.shape), y.dtype) for y in self.outputs],
        )
        function = flat.mapped(self, size, axes)
        return self._once(("vmap", size, axes), lambda: Staged(function, *types))

    def __repr__(self) -> str:
        return f"{self.inputs} -> {self.outputs}"


class _ByMeaning:
    """A cache key, so that a call outside JAX's `jit` compiles only the first time."""

    def __init__(self, program: Program) -> None:
        self.program, self._key = program, fingerprint(program)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: Any) -> bool:
        return self._key == other._key


@functools.lru_cache(_KEPT_PROGRAMS)
def _staged(key: _ByMeaning) -> Staged:
    program = key.program
    outputs = list(map(Var.like, program.outputs))
    return Staged(lambda *xs: evaluate(program, xs), program.inputs, outputs)


def _is_operand(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic | float | complex)


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    one = flat.FlatCall(function, (args, kwargs), jax.tree.flatten, _is_operand)
    operands = list(map(jnp.asarray, one.operands))
    one.weak = [jax.typeof(x).weak_type and not x.shape for x in operands]

    def in_jax_dtypes(*values: Array) -> list[Array]:
        return [cast(y, jax.dtypes.canonicalize_dtype(y.dtype)) for y in one(*values)]

    program = flat.program_of(in_jax_dtypes, list(map(Var.like, operands)))
    results = _apply.bind(*operands, function=_staged(_ByMeaning(program)))
    return one.result_structure.unflatten(results)


def _evaluate(*operands: Array, function: Staged) -> list[Array]:
    arrays = list(map(jnp.asarray, operands))
    placed = max(arrays or [jnp.zeros(())], key=lambda x: x.committed)
    device = min(placed.devices(), key=lambda each: each.id)
    return function.executable(Device(device.platform, device.id)).on_device(arrays)


def _infer(*_: Any, function: Staged) -> list[Any]:
    return [jax.core.ShapedArray(y.shape, y.dtype) for y in function.outputs]


def _lower(context: Any, *operands: Any, function: Staged) -> Any:
    lowering = Lowering(function.program)

    def inline(*arrays: Array) -> list[Array]:
        # No argument can bring the -0.0 that XLA must not know. XLA does not see through a sort.
        zero = lax.sort(lax.optimization_barrier(np.array([-0.0, 1.0], np.float32)))[0]
        results, status = lowering(zero, list(lowering.constants.values()), arrays)
        if status is None:
            return results
        fail = functools.partial(on_host, lowering.checks.raise_failure, results, [status])
        return lax.cond(status[0] == 0, lambda: results, fail)

    with numpy_settings():
        return mlir.lower_fun(inline, multiple_results=True)(context, *operands)


def _jvp(operands: Sequence[Array], tangents: Sequence[Array], function: Staged) -> Any:
    results = _apply.bind(*operands, function=function)
    pairs = zip(operands, tangents, strict=True)
    given = tuple(is_inexact(jax.typeof(x)) and type(t) is not ad.Zero for x, t in pairs)
    found = _apply.bind(*operands, *flat.chosen(tangents, given), function=function.pushed(given))
    pairs = zip(results, flat.spread(found, list(map(is_inexact, results))), strict=True)
    return results, [ad.Zero(jax.typeof(y).to_tangent_aval()) if t is None else t for y, t in pairs]


def _transpose(cotangents: Sequence[Array], *operands: Array, function: Staged) -> list[Array]:
    linear = tuple(map(ad.is_undefined_primal, operands))
    given = tuple(type(g) is not ad.Zero for g in cotangents)
    original, along = function.tangent_of or (None, ())
    if original is not None and not any(linear[: len(along)]):
        wanted = flat.spread(linear[len(along) :], along)
        reaching = flat.spread(given, list(map(is_inexact, original.outputs)))
        transposed = original.pulled(tuple(map(bool, wanted)), tuple(map(bool, reaching)))
        points = list(operands[: len(along)])
    else:
        transposed = function.pulled(linear, given)
        pairs = zip(operands, function.inputs, linear, strict=True)
        points = [jnp.zeros(like.shape, like.dtype) if flag else x for x, like, flag in pairs]
    found = _apply.bind(*points, *flat.chosen(cotangents, given), function=transposed)
    return flat.spread(found, linear)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], function: Staged) -> Any:
    results = _apply.bind(*operands, function=function.mapped(operands, tuple(axes)))
    return results, [0] * len(results)


_apply = Primitive("funcgrad")
_apply.multiple_results = True
_apply.def_impl(_evaluate)
_apply.def_abstract_eval(_infer)
mlir.register_lowering(_apply, _lower)
ad.primitive_jvps[_apply] = _jvp
ad.primitive_transposes[_apply] = _transpose
batching.primitive_batchers[_apply] = _batch
