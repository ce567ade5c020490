"""A few random programs in plain Python. `python -m tests.fuzz.plain` runs as many as one likes."""

from random import Random

import pytest

from funcgrad.transforms.traceable.control import aliases
from tests.fuzz.plain.checks import Fault, check
from tests.fuzz.plain.programs import Program, generate
from tests.fuzz.plain.shrinking import shrink


def test_programs_are_right_and_most_are_converted():
    reports = [check(generate(Random(seed))) for seed in range(40)]
    assert sum(map(bool, reports)) <= 12, reports


def test_lost_alias_is_found_and_shrunk(monkeypatch):
    lines = ["u = x.copy()", "w = u if n > 0 else x + 1", "w[0] = 2.0", "return u[0]"]
    program = Program("\n".join(["b = x[1]", *lines]), "gradient", 0)
    assert "may or may not share" in check(program)
    monkeypatch.setattr(aliases, "tie", lambda *_: None)
    with pytest.raises(Fault, match="value: "):
        check(program)
    assert shrink(program, "value").body.splitlines() == lines
