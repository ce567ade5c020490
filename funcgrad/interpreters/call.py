"""A program with its machine code, and the rules that transform it into other compiled programs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import prune
from funcgrad.core.recording import evaluate, record
from funcgrad.core.trace import current_trace, untraced
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp_program import pack, unpack, vjp_programs
from funcgrad.primitives.control import call

if TYPE_CHECKING:
    from funcgrad.compiler.executable import Executable


class Compiled:
    """Compiles on first use. Calling it works on tracers too."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._derived: dict[Hashable, Any] = {}
        self._executable: Executable | None = None

    @property
    def executable(self) -> Executable:
        # Not a cached_property: Python 3.11's has one lock, which a forked child may inherit held.
        if self._executable is None:
            from funcgrad.compiler.executable import Executable, compiling

            with compiling, untraced():
                self._executable = self._executable or Executable(self.program)
        return self._executable

    def __call__(self, *operands: Array) -> list[Array]:
        trace = current_trace.get()
        if trace is not None and trace.tracks_sources:
            return evaluate(self.program, operands)  # It is becoming part of a larger program.
        return call(*operands, program=self.program, compiled=self)

    def derived(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._derived:
            with untraced():
                self._derived[key] = make()
        return self._derived[key]


def _compile(function: Callable[..., Any], likes: Sequence[Array]) -> Compiled:
    return Compiled(prune(record(function, likes, "jit", outlives=True)[0]))


def _spread(values: Sequence[Array], present: Sequence[bool]) -> list[Array | None]:
    rest = iter(values)
    return [next(rest) if is_present else None for is_present in present]


def _forward(
    tangents: Sequence[Any], *operands: Array, program: Program, compiled: Compiled
) -> tuple[list[Array], list[Any]]:
    given = tuple(tangent is not None for tangent in tangents)
    arguments = [*operands, *(tangent for tangent in tangents if tangent is not None)]

    def make() -> tuple[Compiled, list[bool]]:
        produced: list[bool] = []

        def both(*xs: Array) -> list[Array]:
            directions = _spread(xs[len(given) :], given)
            outs, out_tangents = push_forward(
                lambda *ys: evaluate(program, ys), xs[: len(given)], directions
            )
            produced.extend(out_tangent is not None for out_tangent in out_tangents)
            return [
                *outs,
                *(out_tangent for out_tangent in out_tangents if out_tangent is not None),
            ]

        return _compile(both, list(map(Var.like, arguments))), produced

    both, produced = compiled.derived(("jvp", given), make)
    results = both(*arguments)
    return results[: len(produced)], _spread(results[len(produced) :], produced)


def _reverse(
    needed: Sequence[Any], *operands: Array, program: Program, compiled: Compiled
) -> tuple[list[Array], Any]:
    wanted = tuple(map(bool, needed))

    def programs_for(forms: Any) -> Any:
        def make() -> Any:
            programs = vjp_programs(program, wanted, forms)
            return programs, Compiled(programs.forward), Compiled(programs.backward)

        return compiled.derived(("vjp", wanted, forms), make)

    general, forward, _ = programs_for(None)
    results, count = forward(*operands), len(program.outputs)
    made = iter(results[count:])
    saved = {n: operands[n] if n < len(operands) else next(made) for n in general.residuals}
    usual = pack([True if active else None for active in general.active])[0]

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        forms, packed = pack(cotangents)
        programs, _, backward = programs_for(None if forms == usual else forms)
        return unpack(programs.forms, backward(*[saved[n] for n in programs.residuals], *packed))

    pullback.active = general.active  # type: ignore[attr-defined]
    return results[:count], pullback


def _batch(
    size: int, mapped: Sequence[bool], *operands: Array, program: Program, compiled: Compiled
) -> tuple[list[Array], list[bool]]:
    def make() -> tuple[Compiled, list[bool]]:
        produced: list[bool] = []

        def over_examples(*xs: Array) -> list[Array]:
            outs, produced[:] = map_leading_axis(
                lambda *ys: evaluate(program, ys), size, xs, mapped
            )
            return outs

        return _compile(over_examples, list(map(Var.like, operands))), produced

    over_examples, produced = compiled.derived(("vmap", size, tuple(mapped)), make)
    return over_examples(*operands), produced


call.evaluate = lambda *operands, program, compiled: compiled.executable(operands)
call.forward, call.reverse, call.batch = _forward, _reverse, _batch
call.takes_masks = True
