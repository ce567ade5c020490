"""Lets an example in the manual use a library that is not installed everywhere."""

import contextlib
import re

import pytest

OPTIONAL = {"jax", "torch"}


@contextlib.contextmanager
def skipped_without_extras():
    try:
        yield
    except ImportError as error:
        if extra := re.search(r"funcgrad\[\w+\]", str(error)):
            pytest.skip(f"the rest needs {extra[0]}")
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"the rest needs {error.name}")
