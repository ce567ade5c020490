import pytest

import funcgrad as fg
from funcgrad.core.recording import evaluate
from funcgrad.transforms.control import running


@pytest.fixture
def interpreted(monkeypatch):
    """Like `jit` for a function of arrays with one result, but quick: nothing is compiled."""
    monkeypatch.setattr(running, "SHORT", 10**12)
    monkeypatch.setattr(running, "work", len)
    return lambda f: lambda *args: evaluate(fg.make_ir(f)(*args), args)[0]
