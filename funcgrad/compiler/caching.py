"""Keeps machine code on disk, under a digest of the program and of all else that shapes the code.

A program's Python objects, such as its callbacks and the user's lines, are in neither the digest
nor the entry. They are numbered, and an entry takes them from the program that has just been
traced. Large constants travel the same way, though their contents are in the digest.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import io
import marshal
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from funcgrad.compiler.llvm.machine import processor
from funcgrad.compiler.runtime.threads import THREADS
from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Equation, Program, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.control import FLOW

Entry = TypeVar("Entry")

MOST_BYTES = 1 << 30
_BY_VALUE = 2
"""The last version of `marshal` whose bytes do not depend on which objects are shared."""
_SUFFIX = ".funcgrad"
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, Primitive, np.dtype)


def folder() -> Path:
    if chosen := os.environ.get("FUNCGRAD_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("funcgrad"))


@functools.cache
def _installation() -> bytes:
    """Our own source counts in full, as a checkout changes without changing its version."""
    digest = hashlib.sha256(sys.version.encode())
    for library in map(importlib.import_module, ("numpy", "scipy", "llvmlite")):
        # With its place, since two builds of one version of SciPy may have different BLASes.
        digest.update(ascii((library.__version__, library.__file__)).encode())
    for place, _, names in sorted(os.walk(Path(__file__).parents[1])):
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(place, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.digest()


def _pickles_its_contents(kind: type) -> bool:
    """As a sparse pattern does. Only of our own classes do we know that this tells all."""
    return kind.__module__.startswith("funcgrad.") and "__reduce__" in vars(kind)


class _Key:
    def __init__(self, program: Program | str) -> None:
        self._facts: list[Any] = [_installation(), processor(), THREADS]
        self._note = self._facts.append
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}
        self.is_complete = True
        """False if the code may depend on an object whose contents we cannot see."""
        self._add(program)
        self.digest = hashlib.sha256(marshal.dumps(self._facts, _BY_VALUE)).digest()

    def _number(self, value: Any) -> None:
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        self._note(["object", self.numbers[id(value)]])

    def _add_program(self, program: Program) -> None:
        places: dict[Var, int] = {}

        def add_atoms(atoms: tuple[Any, ...]) -> None:
            self._note(len(atoms))
            for x in atoms:
                if type(x) is not Var:
                    self._add(x)
                elif x in places:
                    self._note(places[x])
                else:
                    places[x] = len(places)
                    self._note((x.dtype.str, *map(int, x.shape)))

        self._note(["program", len(program)])
        add_atoms(program.inputs)
        for equation in program.equations:
            add_atoms(equation.inputs)
            add_atoms(equation.outputs)
            self._add_operation(equation)
        add_atoms(program.outputs)

    def _add_operation(self, equation: Equation) -> None:
        primitive, _, _, params, source = equation
        self._note([primitive.name, source is None, *params])
        if source is not None:
            self._number(source)
        # The compiler neither runs these, nor reads more than the programs among their parameters.
        is_passed_on = primitive.effect or (primitive.holds_programs and primitive not in FLOW)
        for value in params.values():
            self._add(value, is_passed_on)

    def _add(self, value: Any, is_passed_on: bool = False) -> None:
        if type(value) is int or (type(value) is tuple and set(map(type, value)) == {int}):
            self._note([value])
        elif isinstance(value, np.number | np.bool_):
            self._note([value.dtype.str, value.tobytes()])
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self._note([value.dtype.str, value.shape, value.strides, value.flags.aligned])
            is_new = id(value) not in self.numbers
            if value.shape:
                self._number(value)
            if is_new:
                contents = np.ascontiguousarray(unbroadcast(value)).view(np.uint8)
                self._note(hashlib.sha256(contents.data).digest())
        elif isinstance(value, _PLAIN):
            self._note([type(value).__name__, repr(value)])
        elif type(value) is Program:
            self._add_program(value)
        elif type(value) is slice:
            self._add((value.start, value.stop, value.step))
        elif type(value) in (tuple, list) or (isinstance(value, tuple) and not is_passed_on):
            self._note([type(value).__name__, len(value)])
            for item in value:
                self._add(item, is_passed_on)
        elif dataclasses.is_dataclass(type(value)) and not is_passed_on:
            self._note(type(value).__name__)
            self._add([getattr(value, field.name) for field in dataclasses.fields(value)])
        elif _pickles_its_contents(type(value)) and not is_passed_on:
            self._note(type(value).__name__)
            self._number(value)
            self._add(value.__reduce__()[1:])
        else:
            self.is_complete &= is_passed_on
            self._number(value)


def _is_private(file: Any) -> bool:
    """An entry is code that we run, so nobody else may have been able to write it."""
    if sys.platform == "win32":  # There the folder's access list decides.
        return True
    status = os.fstat(file.fileno())
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _seal(key: _Key, contents: bytes) -> bytes:
    return hashlib.sha256(key.digest + contents).digest()


def _read(path: Path, key: _Key) -> Any:
    with open(path, "rb") as file:
        seal, contents = file.read(len(key.digest)), file.read()
        if not _is_private(file) or seal != _seal(key, contents):
            return None
    with contextlib.suppress(OSError):
        os.utime(path)

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return key.objects[number]

    return Reader(io.BytesIO(contents)).load()


def _write(path: Path, key: _Key, entry: Any) -> None:
    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return key.numbers.get(id(value))

    Writer(contents := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(entry)
    if contents.tell() > MOST_BYTES // 2:
        return
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    # With the entries' suffix, so that what a killed process leaves is dropped in its turn.
    descriptor, partial = tempfile.mkstemp(_SUFFIX, "partial-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines([_seal(key, contents.getvalue()), contents.getvalue()])
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    _drop_oldest(path.parent)


def _drop_oldest(place: Path) -> None:
    entries = []
    for path in place.glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):  # Another process may be doing the same.
            entries.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()


def remembered(program: Program | str, make: Callable[[], Entry]) -> Entry:
    """`make()`, or what it gave for an equal program before. Any trouble only costs that call.

    A text is the LLVM IR of a routine that programs share, such as the matrix kernel.
    """
    if not (key := _Key(program)).is_complete:
        return make()
    path = folder() / ("routines" if type(program) is str else "") / (key.digest.hex() + _SUFFIX)
    with contextlib.suppress(OSError, ImportError, AttributeError, KeyError):
        if (entry := _read(path, key)) is not None:
            return entry
    entry = make()
    with contextlib.suppress(OSError, AttributeError, TypeError, pickle.PicklingError):
        _write(path, key, entry)
    return entry
