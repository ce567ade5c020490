"""Keeps the error of a refused conversion, which the compiled code that asked for it may lose.

`fsolve` raises an error of its own in its place. `brentq` does not look for one: it takes the value
to be -1 and calls Python again, where whatever clears the pending error first decides the outcome.
"""

from __future__ import annotations

import sys
import warnings
from types import FrameType

from funcgrad.core.errors import TracerConversionError
from funcgrad.core.sources import is_installed_file, is_our_file
from funcgrad.core.tracebacks import chain_of, entries_of


class Refusal:
    """Made in a conversion method's helper, so that it finds the instruction that asked."""

    def __init__(self, error: TracerConversionError) -> None:
        frame: FrameType = sys._getframe(1)
        file = frame.f_code.co_filename
        while frame.f_code.co_filename == file and frame.f_back is not None:
            frame = frame.f_back
        self.error, self._asker, self._offset = error, frame, frame.f_lasti

    @property
    def is_lost(self) -> bool:
        """Whether it never reached the Python that asked. funcgrad's own looks after itself."""
        return not is_our_file(self._asker.f_code.co_filename) and not any(
            entry.tb_frame is self._asker for entry in entries_of(self.error)
        )

    @property
    def is_hidden(self) -> bool:
        """Lost inside a library. In the user's own lines, a handler is the user's choice."""
        return self.is_lost and is_installed_file(self._asker.f_code.co_filename)

    def has_caused(self, error: BaseException) -> bool:
        """Whether `error` comes from the very call that was refused, or is raised over one."""
        return any(
            entry.tb_frame is self._asker and entry.tb_lasti == self._offset
            for each in chain_of(error)
            for entry in entries_of(each)
        )

    def warn(self) -> None:
        """For a function that has returned all the same."""
        message = f"Compiled code lost this error, so the result may be wrong. {self.error}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
