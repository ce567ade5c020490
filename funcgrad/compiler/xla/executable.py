"""A program compiled by XLA for one device, behind the interface of our own `Executable`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from funcgrad.compiler.xla.devices import Device, is_device_array, jax_device
from funcgrad.compiler.xla.lowering import Lowering, numpy_settings
from funcgrad.core.ir import Array, Program


class DeviceExecutable:
    """Call it with one array for each input. If any is JAX's, so are the results."""

    def __init__(self, program: Program, device: Device) -> None:
        lowering = Lowering(program)
        self.callbacks, self._checks = lowering.callbacks, lowering.checks
        self._sharding = where = jax.sharding.SingleDeviceSharding(jax_device(device))
        count = len(lowering.constants)

        def main(zero: Array, *operands: Array) -> Any:
            return lowering(zero, operands[:count], operands[count:])

        types = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where) for x in program.inputs]
        with numpy_settings():
            # The call may come while JAX is tracing, and these must be arrays all the same.
            with jax.ensure_compile_time_eval():
                self._fixed = jax.device_put(
                    [np.float32(-0.0), *lowering.constants.values()], where
                )
            traced = jax.jit(main, out_shardings=where).trace(*self._fixed, *types)
            self._compiled = traced.lower().compile()

    @property
    def llvm(self) -> str:
        """XLA shows no LLVM IR, so this is its optimised HLO."""
        return self._compiled.as_text()

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        results = self.on_device(arguments)
        if any(map(is_device_array, arguments)):
            return results
        return [np.array(x, order="C") if x.shape else np.asarray(x)[()] for x in results]

    run = __call__

    def on_device(self, arguments: Sequence[Array]) -> list[Array]:
        """Returns before the work is done, unless the program can fail."""
        with jax.enable_x64(True):
            results, status = self._compiled(*self._fixed, *map(self._placed, arguments))
        if status is not None and (status := np.asarray(status))[0]:
            self._checks.raise_failure(status)
        return results

    def _placed(self, x: Array) -> Array:
        if not is_device_array(x):
            return np.asarray(x)
        return x if x.sharding == self._sharding else jax.device_put(x, self._sharding)
