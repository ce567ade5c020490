"""What a worker compiles: a chunk's program, less its data and its derivative rules.

The user's function stays with the caller. So a worker needs none of the user's modules, unless the
program calls back into them, and equal programs find the machine code of an earlier call.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import io
import marshal
import sys
import threading
from collections.abc import Hashable, Sequence
from pickle import PicklingError
from types import CodeType
from typing import Any, NamedTuple

from funcgrad.compiler.runtime.fork import fork_safe
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Params, Program
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import fingerprint, map_inner_programs, prune
from funcgrad.core.recording import RecordingTrace, evaluate
from funcgrad.core.trace import untraced
from funcgrad.interpreters.call import Compiled
from funcgrad.interpreters.constants import without_constants
from funcgrad.interpreters.programs import remembered
from funcgrad.primitives.control import INLINED
from funcgrad.transforms.callbacks import PythonCall
from funcgrad.transforms.parallel.chunks import in_turn, over_chunks

try:
    from cloudpickle import Pickler, loads
except ImportError:  # Only a callback to a lambda or a local function needs it.
    from pickle import Pickler, loads

_KEPT_PROGRAMS = 64

_preparing = fork_safe(threading.RLock())
"""The threads of one worker wait for each other, so that only the first of them compiles."""


class _Inliner(RecordingTrace):
    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if primitive in INLINED:
            return evaluate(params["program"], operands)
        if primitive is over_chunks:  # Every worker is busy with the outer map already.
            return in_turn(*operands, **params)
        return super().process(primitive, operands, map_inner_programs(params, _inlined))


def _inlined(program: Program) -> Program:
    """Without the equations that matter only to transforms."""
    with untraced(), _Inliner("parallel_map") as trace:
        return prune(trace.finish(evaluate(program, list(map(trace.new_input, program.inputs))))[0])


@dataclasses.dataclass(unsafe_hash=True)
class WorkerProgram:
    """Equal to any other whose program means the same."""

    key: Hashable
    _compiled: Compiled = dataclasses.field(compare=False)
    _pickled: bytes | None = dataclasses.field(default=None, compare=False)

    def executable(self) -> Any:
        with _preparing:
            return self._compiled.executable

    def packed(self) -> PackedProgram:
        pickled = self._pickled
        if pickled is None:
            pickled, has_callbacks = _pickled(self._compiled.program)
            # A callback reads its variables each time that it runs, so they travel each time.
            self._pickled = None if has_callbacks else pickled
        loaded = [name for name in list(sys.modules) if name.startswith("funcgrad.")]
        return PackedProgram(pickled, tuple(name for name in loaded if "__" not in name))


class PackedProgram(NamedTuple):
    """A program on its way to another process."""

    program: bytes
    modules: tuple[str, ...]
    """A primitive travels by name, and exists once its module has been imported."""

    def executable(self) -> Any:
        with _preparing:
            for name in self.modules:
                importlib.import_module(name)
            return _unpacked(self.program).executable


@functools.lru_cache(_KEPT_PROGRAMS)
def _unpacked(program: bytes) -> Compiled:
    return Compiled(loads(program))


@functools.lru_cache(_KEPT_PROGRAMS)
def _first_seen(program: WorkerProgram) -> WorkerProgram:
    return program


@remembered
def for_workers(program: Program) -> tuple[WorkerProgram, Sequence[Array]]:
    """What workers compile, and the constants that it takes before the program's own inputs."""
    general, constants = without_constants(_inlined(program))
    return _first_seen(WorkerProgram(fingerprint(general), Compiled(general))), constants


def _code(bare: bytes, constants: tuple[Any, ...]) -> CodeType:
    return marshal.loads(bare).replace(co_consts=constants)


class _ProgramPickler(Pickler):
    has_callbacks = False

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            # The user's lines, for errors. Later versions of the format vary with reference counts,
            # and this one cannot hold every constant (a slice, from Python 3.14 on).
            bare = value.replace(co_consts=(None,) * len(value.co_consts))
            return _code, (marshal.dumps(bare, 2), value.co_consts)
        if type(value) is PythonCall:  # Without its cached key, which holds the caller's globals.
            self.has_callbacks = True
            return PythonCall, tuple(getattr(value, x.name) for x in dataclasses.fields(value))
        return getattr(super(), "reducer_override", lambda _: NotImplemented)(value)


def _pickled(program: Program) -> tuple[bytes, bool]:
    """The program's bytes, and whether it calls back into Python."""
    pickler = _ProgramPickler(file := io.BytesIO())
    try:
        pickler.dump(program)
    except (AttributeError, PicklingError, TypeError) as error:
        problem = f"sends a callback to another process, but it cannot be pickled ({error})"
        fix = (
            "Have the callback open its files, locks and connections itself, install cloudpickle "
            "if it is a lambda or a local function, or use threads."
        )
        raise TypeError(explain(problem, fix)) from error
    return file.getvalue(), pickler.has_callbacks
