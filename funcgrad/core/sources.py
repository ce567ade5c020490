"""Finds the user's line, for error messages and for the equations that remember it."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = tuple(
    os.sep + os.path.join(folder, name, "")
    for folder in ("site-packages", "dist-packages")
    for name in ("numpy", "scipy", "optree", "pandas")
)
_LIBRARY_FOLDERS = tuple(_PACKAGE + name + os.sep for name in ("numpy", "scipy", "nn", "random"))
_PLUMBING = ("forwarding.py", "sequential.py", "module.py", "MLP.__call__")
"""What only passes a call on, so that the functions inside are the ones that the user knows."""


class Source(NamedTuple):
    """A place in the user's code. The line number is worked out only when someone asks."""

    code: CodeType
    offset: int
    derivative: bool = False
    """Whether the work comes from that line's derivative and not from its value."""

    @property
    def library_call(self) -> tuple[str, int] | None:
        """The library function that the line is in, such as `relu`, and a number for its step."""
        return getattr(self, "_library_call", None)

    @property
    def file(self) -> str:
        return self.code.co_filename

    @property
    def line(self) -> int:
        for start, end, line in self.code.co_lines():
            if start <= self.offset < end and line is not None:
                return line
        return self.code.co_firstlineno

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{file_label(self.file)}:{self.line}"

    def __reduce__(self) -> tuple[Any, ...]:
        place = self.file, self.line, self.code.co_qualname, self.offset
        return _restored, (*place, self.derivative, self.library_call)


class _InLibraryCall(Source):
    """It equals the plain `Source`, since that serves as the key of a place in the code."""

    _library_call: tuple[str, int]


def _source(code: CodeType, offset: int, derivative: bool, call: tuple[str, int] | None) -> Source:
    if call is None:
        return Source(code, offset, derivative)
    source = _InLibraryCall(code, offset, derivative)
    source._library_call = call
    return source


def _restored(file: str, line: int, name: str, offset: int, *rest: Any) -> Source:
    """Code cannot be pickled, so an empty piece stands for it."""
    code = compile("", file, "exec").replace(
        co_firstlineno=line, co_qualname=name, co_linetable=b""
    )
    return _source(code, offset, *rest)


def file_label(file: str) -> str:
    """The file's base name, or `In[3]` for a cell of IPython or Jupyter."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and getattr(shell.compile, "format_code_name", lambda _: None)(file)
    return cell[1] if cell else os.path.basename(file)


attributed: ContextVar[Source | None] = ContextVar("attributed", default=None)
"""The line on whose behalf an interpreter is working, when that line is not on the stack."""

_in_rule: ContextVar[bool] = ContextVar("in_rule", default=False)
"""Whether the user's code on the stack was called by a derivative, as a custom rule is."""


def is_our_file(file: str) -> bool:
    return (file.startswith(_PACKAGE) and not file.endswith("__main__.py")) or (
        file == contextlib.__file__
    )


@functools.cache
def is_library_file(file: str) -> bool:
    if file.startswith(_PACKAGE):
        return is_our_file(file)
    return file == contextlib.__file__ or any(folder in file for folder in _LIBRARIES)


@functools.cache
def is_installed_file(file: str) -> bool:
    """Whether it is part of Python or of an installed package."""
    folders = {"site-packages", "dist-packages"}
    return file.startswith(sysconfig.get_path("stdlib")) or not folders.isdisjoint(
        file.split(os.sep)
    )


@functools.cache
def _library_name(file: str, function: str) -> str | None:
    """None for the user's code, and "" for a library's that has no public name."""
    if not is_library_file(file):
        return None
    name = function.removesuffix(".__call__")
    is_public = file.startswith(_LIBRARY_FOLDERS) and not name.startswith("_") and "<" not in name
    is_plumbing = os.path.basename(file) in _PLUMBING or function in _PLUMBING
    return name if is_public and not is_plumbing and "._" not in name else ""


def user_source() -> Source | None:
    """The line that the current work belongs to."""
    if (source := attributed.get()) is not None:
        return source
    frame: FrameType | None = sys._getframe(1)
    call, step = None, 0
    while frame is not None:
        code = frame.f_code
        if (name := _library_name(code.co_filename, code.co_qualname)) is None:
            return _source(code, frame.f_lasti, _in_rule.get(), call)
        step += frame.f_lasti
        call, frame = (name, step) if name else call, frame.f_back
    return None


def derivative_source() -> Source | None:
    source = user_source()
    return source and _source(source.code, source.offset, True, source.library_call)


def is_in_traceable() -> bool:
    """Whether `traceable` has called the code that is running."""
    entry = os.path.join(_PACKAGE, "transforms", "traceable", "entry.py")
    return any(
        frame.f_code.co_filename == entry for frame, _ in traceback.walk_stack(sys._getframe())
    )


def package_call() -> tuple[Source, str] | None:
    """If the user's code has called an installed package and is in it now: that line, and which.

    A package whose own function is being transformed is the user's code.
    """
    frame: FrameType | None = sys._getframe(1)
    package = None
    while frame is not None:
        file = frame.f_code.co_filename
        if package and os.path.join(_PACKAGE, "transforms", "") in file and "traceable" not in file:
            return None
        if not is_library_file(file):
            if not is_installed_file(file):
                return (Source(frame.f_code, frame.f_lasti), package) if package else None
            package = frame.f_globals.get("__name__", "a package").partition(".")[0]
        frame = frame.f_back
    return None


@contextlib.contextmanager
def attributed_to(source: Source | None) -> Iterator[None]:
    outer, token = attributed.get(), attributed.set(source)
    rule = _in_rule.set(True) if source is None and outer and outer.derivative else None
    try:
        yield
    finally:
        if rule is not None:
            _in_rule.reset(rule)
        attributed.reset(token)
