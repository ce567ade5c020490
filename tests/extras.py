"""Lets an example in the manual use a library that is not installed everywhere."""

import contextlib

import pytest

OPTIONAL = {"jax", "torch"}


@contextlib.contextmanager
def skipped_without_extras():
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"the rest needs {error.name}")
