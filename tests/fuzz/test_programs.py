"""A few generated programs. `python -m tests.fuzz` runs as many as one likes."""

from random import Random

import pytest
from hypothesis import given, settings

import funcgrad as fg
from funcgrad.compiler.loops.formulas import FORMULAS
from tests.fuzz import reference
from tests.fuzz.checks import check
from tests.fuzz.programs import Program, generate, programs
from tests.fuzz.shrinking import shrink

_SINE = Program(
    "v1 = x + 1\nv2 = np.sin(x)\nv3 = v1 * 2\nreturn (v3, v2,)",
    {"x": (1, (5,), "f64")},
    [("jit", 0)],
)


@settings(max_examples=40)
@given(programs())
def test_generated_program(program):
    check(program)


def test_nearly_every_program_is_checked_in_full():
    """By seed, since Hypothesis starts with small programs."""
    reasons = [check(generate(Random(seed))) for seed in range(25)]
    assert sum(reason is not None for reason in reasons) <= 2, reasons


@pytest.mark.parametrize("seed", range(12))
def test_generated_program_with_plain_numpy_in_traceable(seed):
    check(generate(Random(seed)), unedited=True)


def test_wrong_compiled_value_is_found_and_shrunk(monkeypatch):
    assert check(_SINE) is None
    monkeypatch.setitem(FORMULAS, "sin", lambda x, sin=FORMULAS["sin"]: sin(x) + 1e-9)
    with pytest.raises(AssertionError, match="stack: result 1"):
        check(_SINE)
    assert shrink(_SINE).body == "v2 = np.sin(x)\nreturn (v2,)"


def test_derivative_that_is_wrong_in_both_modes_is_found(monkeypatch):
    monkeypatch.setattr(reference.CONTROL, "stop_gradient", lambda x: x, raising=False)
    with pytest.raises(AssertionError, match="finite differences"):
        check(_SINE._replace(body="return (x + 1e-4 * fg.stop_gradient(x),)"))


def test_wrong_reverse_mode_is_found(monkeypatch):
    def skewed(f, x, vjp=fg.vjp):
        return vjp(lambda x: f(x + 1e-9 * x), x)

    monkeypatch.setattr(fg, "vjp", skewed)
    with pytest.raises(AssertionError, match="reverse: "):
        check(_SINE)
