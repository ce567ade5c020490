"""A program with its machine code, and the rules that transform it into other compiled programs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, cast

from funcgrad.compiler.xla.devices import Device
from funcgrad.core.ir import Program, Value
from funcgrad.core.primitive import with_active
from funcgrad.core.recording import evaluate
from funcgrad.core.trace import current_trace, untraced
from funcgrad.interpreters.operands import Flags
from funcgrad.interpreters.programs import (
    Transform,
    batched,
    has_tangent,
    jvp_program,
    paired,
    unpaired,
)
from funcgrad.interpreters.vjp_program import reversal
from funcgrad.primitives.control import call

if TYPE_CHECKING:
    from funcgrad.compiler.executable import Executable


class Compiled:
    """Compiles on first use. Calling it works on tracers too."""

    def __init__(self, program: Program, device: Device | None = None, cache: bool = False) -> None:
        self.program, self.device, self.cache = program, device, cache
        self._derived: dict[Hashable, Any] = {}
        self._executable: Executable | None = None

    @property
    def executable(self) -> Executable:
        # Not a cached_property: Python 3.11's has one lock, which a forked child may inherit held.
        if self._executable is None and self.device is not None:
            from funcgrad.compiler.xla.executable import DeviceExecutable

            self._executable = cast("Executable", DeviceExecutable(self.program, self.device))
        if self._executable is None:
            from funcgrad.compiler.executable import Executable, compiling

            with compiling, untraced():
                self._executable = self._executable or Executable(self.program, self.cache)
        return self._executable

    def __call__(self, *operands: Value) -> list[Value]:
        trace = current_trace.get()
        if trace is not None and trace.inlines:
            return evaluate(self.program, operands)  # It is becoming part of a larger program.
        return call(*operands, program=self.program, compiled=self)

    def like(self, program: Program) -> Compiled:
        """Another program, with the same options."""
        return Compiled(program, self.device, self.cache)

    def derived(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._derived:
            with untraced():
                self._derived[key] = make()
        return self._derived[key]


def _transformed(
    compiled: Compiled, key: Hashable, transform: Transform, given: Flags
) -> tuple[Compiled, Flags]:
    def make() -> tuple[Compiled, Flags]:
        wanted = (False,) * len(compiled.program.outputs)
        program, produced = transform(compiled.program, given, wanted)
        return compiled.like(program), produced

    return compiled.derived((key, given), make)


def _forward(
    tangents: Sequence[Any], *operands: Value, program: Program, compiled: Compiled
) -> tuple[list[Value], list[Any]]:
    both, produced = _transformed(compiled, "jvp", jvp_program, given := has_tangent(tangents))
    return unpaired(both(*paired(operands, tangents, given)), produced)


def _reverse(
    needed: Sequence[Any], *operands: Value, program: Program, compiled: Compiled
) -> tuple[list[Value], Any]:
    def run(part: Program, arguments: Sequence[Value]) -> list[Value]:
        return compiled.derived(part, lambda: compiled.like(part))(*arguments)

    step, count = reversal(program, tuple(map(bool, needed)), 0), len(program.outputs)
    results = run(step.forward, operands)
    variables = *step.forward.inputs, *step.forward.outputs[count:]
    values = dict(zip(variables, (*operands, *results[count:]), strict=True))
    saved = [values[var] for var in step.residuals]
    return results[:count], with_active(lambda gs: step.pull(saved, gs, run), step.active)


def _batch(
    size: int, mapped: Sequence[bool], *operands: Value, program: Program, compiled: Compiled
) -> tuple[list[Value], list[bool]]:
    over_examples, produced = _transformed(compiled, ("vmap", size), batched(size), tuple(mapped))
    return over_examples(*operands), list(produced)


call.evaluate = lambda *operands, program, compiled: compiled.executable(operands)
call.forward, call.reverse, call.batch = _forward, _reverse, _batch
call.takes_masks = True
