"""What an editor's completion offers."""

import re

import pytest

import funcgrad as fg


@pytest.mark.parametrize("module", [fg, fg.errors, fg.interop, fg.nn, fg.random, fg.tree])
def test_completion_offers_public_names(module):
    assert dir(module) == sorted(module.__all__)


def test_completion_in_a_drop_in():
    names = dir(fg.numpy)
    assert "zeros" in names and "linalg" in names
    assert not [name for name in names if re.match("_[a-z]|forwarding|functions", name)]
