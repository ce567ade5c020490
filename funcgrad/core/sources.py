"""Finds the user's line, for error messages and for the equations that remember it."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = tuple(
    os.sep + os.path.join(folder, name, "")
    for folder in ("site-packages", "dist-packages")
    for name in ("numpy", "scipy", "optree", "pandas")
)


class Source(NamedTuple):
    """A place in the user's code. The line number is worked out only when someone asks."""

    code: CodeType
    offset: int
    derivative: bool = False
    """Whether the work comes from that line's derivative and not from its value."""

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


def file_label(file: str) -> str:
    """The file's base name, or `In[3]` for a cell of IPython or Jupyter."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and getattr(shell.compile, "format_code_name", lambda _: None)(file)
    return cell[1] if cell else os.path.basename(file)


attributed: ContextVar[Source | None] = ContextVar("attributed", default=None)
"""The line on whose behalf an interpreter is working, when that line is not on the stack."""

_in_rule: ContextVar[bool] = ContextVar("in_rule", default=False)
"""Whether the user's code on the stack was called by a derivative, as a custom rule is."""


@functools.cache
def is_library_file(file: str) -> bool:
    if file.startswith(_PACKAGE):
        return not file.endswith("__main__.py")
    return file == contextlib.__file__ or any(folder in file for folder in _LIBRARIES)


def user_source() -> Source | None:
    """The line that the current work belongs to."""
    if (source := attributed.get()) is not None:
        return source
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_library_file(frame.f_code.co_filename):
            return Source(frame.f_code, frame.f_lasti, _in_rule.get())
        frame = frame.f_back
    return None


def derivative_source() -> Source | None:
    source = user_source()
    return source and Source(source.code, source.offset, True)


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
