"""Checks that an error names a line of the test that caused it."""

import contextlib
import os
import re
import sys

import pytest


def raises_here(kind, words=None):
    """`pytest.raises`, for a message that also gives `file.py:line` in the caller's file."""
    return _naming(os.path.basename(sys._getframe(1).f_code.co_filename), kind, words)


@contextlib.contextmanager
def _naming(file, kind, words):
    with pytest.raises(kind, match=words) as caught:
        yield caught
    assert re.search(rf"{re.escape(file)}:\d+", str(caught.value)), caught.value
