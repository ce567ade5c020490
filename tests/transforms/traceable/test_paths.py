"""What `jit` does where `traceable` code needs a value, and what it prints, raises and reports."""

import logging
import math
import types

import numpy as np
import pytest
from tqdm import tqdm

import funcgrad as fg
from funcgrad.transforms.jit import paths
from funcgrad.transforms.jit.variants import MOST_PATHS

UP, DOWN = np.array([0.5, 1.0, 2.0]), np.array([-0.5, 1.0, 2.0])
SERIES = np.linspace(0.1, 1.0, 8)


def compiled(f):
    return fg.jit(fg.traceable(f))


def by_name(x):
    name = "sin" if x[0] > 0 else "exp"
    return getattr(np, name)(x).sum()


def gradient_by_name(x):
    return np.cos(x) if x[0] > 0 else np.exp(x)


def test_each_path_is_traced_once(monkeypatch):
    made, start = [], paths.PathTrace.__init__
    monkeypatch.setattr(paths.PathTrace, "__init__", lambda *args: made.append(start(*args)))
    f = compiled(by_name)
    for x in (UP, DOWN, 2 * UP, 2 * DOWN, UP):
        assert f(x) == pytest.approx(by_name(x))
    assert len(made) == 2


def test_too_many_paths_give_one_warning_and_right_answers():
    def f(x, n):
        return np.linspace(0, x, n).sum()

    g = compiled(f)
    with pytest.warns(fg.errors.RetraceWarning, match=r"test_paths.py:\d+ takes a new") as caught:
        found = [g(2.0, n) for n in range(2, MOST_PATHS + 6)]
    assert len(caught) == 1
    np.testing.assert_allclose(found, range(2, MOST_PATHS + 6))


def test_nothing_comes_from_beyond_a_failed_guard(capsys):
    def f(x):
        print("start", x[1])
        name = "up" if x[0] > 0 else "down"
        print(name, x[0])
        return math.sqrt(x[0]) if name == "up" else x[0]

    g = compiled(f)
    assert [g(x) for x in (UP, DOWN, UP)] == [math.sqrt(0.5), -0.5, math.sqrt(0.5)]
    assert capsys.readouterr().out == "".join(
        f"start 1.0\n{line}\n" for line in ("up 0.5", "down -0.5", "up 0.5")
    )


@pytest.mark.parametrize("outer", [fg.grad, lambda f: fg.jit(fg.grad(f)), fg.jacfwd])
def test_derivative_of_a_guarded_function(outer):
    g = outer(compiled(by_name))
    for x in (UP, DOWN, UP):
        np.testing.assert_allclose(g(x), gradient_by_name(x))


def test_jit_of_a_guarded_function():
    inner = compiled(by_name)
    inner(UP)
    g = fg.jit(lambda x: 2 * inner(x))
    for x in (UP, DOWN, UP):
        assert g(x) == pytest.approx(2 * by_name(x))


def test_vmap_of_a_guarded_function_is_right_or_refused():
    inner = compiled(by_name)
    inner(UP)
    with pytest.raises(fg.errors.ConcretizationError, match=r"test_paths.py:\d+ needs to know"):
        fg.vmap(inner)(np.stack([UP, DOWN]))


def test_vmap_of_a_converted_function():
    def f(x):
        while x[0] < 3:
            x = x + 1
        return x

    np.testing.assert_allclose(fg.vmap(compiled(f))(np.stack([UP, DOWN])), [f(UP), f(DOWN)])


class TooLarge(Exception):
    def __init__(self, step, value):
        super().__init__(f"step {step}: {value:.2f}")
        self.step = step


def raises_its_own(x):
    for step, v in enumerate(x):
        if v > 1:
            raise TooLarge(step, v)
    return x.sum()


def asserts(x):
    for v in x:
        assert v < 1.01, "%.1f is too large" % v  # noqa: UP031
    return x.sum()


def leaves_a_domain(x):
    return sum(math.log(1.01 - v) for v in x)


def divides_by_zero(x):
    return sum(1 / (2 - int(v)) for v in x)


@pytest.mark.parametrize("f", [raises_its_own, asserts, leaves_a_domain, divides_by_zero])
def test_error_at_run_time_is_that_of_the_plain_function(f):
    g = compiled(f)
    assert g(SERIES) == pytest.approx(f(SERIES))
    with pytest.raises(Exception) as expected:  # noqa: B017
        f(3 * SERIES)
    with pytest.raises(expected.type) as found:
        g(3 * SERIES)
    assert str(found.value).splitlines()[0] == str(expected.value).splitlines()[0]
    assert getattr(found.value, "step", None) == getattr(expected.value, "step", None)


@pytest.mark.parametrize("transform", [lambda f: f, fg.grad])
def test_output_of_a_converted_loop(transform, capsys, caplog):
    logger = logging.getLogger("simulation")

    def f(x):
        total = 0.0
        for step, v in enumerate(tqdm(x, disable=True)):
            total += v * v
            if step % 3 == 0:
                print(f"{step:2d}: {total:.3f}", step, sep="|")
                logger.warning("at %d, %.2f", step, total)
            logger.debug("never %s", total)
        return total

    g, seen = fg.jit(transform(fg.traceable(f))), []
    assert g.lower(SERIES).report == ""
    for each in (f, g):
        each(SERIES), each(2 * SERIES)
        seen.append((capsys.readouterr().out, caplog.messages))
        caplog.clear()
    assert seen[0] == seen[1]
    assert len(seen[0][1]) == 6


def test_long_compile_says_why(monkeypatch):
    def f(x):
        for n in range(100):
            x = x + np.random.default_rng(n).normal()
        return x

    monkeypatch.setattr(paths, "LONG", 50)
    with pytest.warns(UserWarning, match=r"(?s)compiling is slow.*unrolled.*before the loop"):
        compiled(f).lower(1.0)


def test_size_does_not_depend_on_trip_counts():
    def f(x):
        table, kept = np.zeros((len(x), len(x))), []
        for i in range(1, len(x)):
            for j in range(i):
                if x[j] > 0:
                    table[i, j] = table[i - 1, j] + x[i] * x[j]
            kept.append(table[i, :i].sum())
        return sum(kept)

    g = fg.jit(fg.grad(fg.traceable(f)))
    assert len({str(g.lower(np.ones(n)).program).count("\n") for n in (20, 90)}) == 1


def test_state_that_changes_between_calls_is_seen():
    settings = types.SimpleNamespace(steps=6, rate=0.5, weights=np.ones(9), limits=[1.0])

    def f(x):
        for step in range(settings.steps):
            if x < settings.limits[0]:
                x = x + settings.rate * settings.weights[step]
        return x

    g = compiled(f)
    for change in (
        lambda: None,
        lambda: setattr(settings, "rate", 0.125),
        lambda: setattr(settings, "steps", 7),
        lambda: setattr(settings, "weights", np.full(9, 2.0)),
        lambda: settings.limits.__setitem__(0, 0.3),
    ):
        change()
        assert g(0.0) == f(0.0)


def shares(x):
    a, b = x.copy(), x**2
    chosen = a if x[0] > 0 else b
    chosen[0] = 1.0
    return a + b


def starts_as_none(x):
    best = None
    if x[0] > 0:
        best = x[0]
    return best or 0.0


def sorts_a_selection(x):
    return np.unique(x[x > 0])[0]


@pytest.mark.parametrize(
    ("f", "line", "words"),
    [
        (shares, 2, "may or may not share. Give each variable an array"),
        (starts_as_none, 2, "makes `best` either None or a number. Keep it of one type"),
        (sorts_a_selection, 1, "whose size varies. Keep the full size"),
    ],
)
def test_report_gives_the_line_the_reason_and_the_fix(f, line, words):
    report = compiled(f).lower(UP).report
    assert report.startswith(f"test_paths.py:{f.__code__.co_firstlineno + line}: a guard, because")
    assert words in report


def test_loop_is_converted_without_a_side_that_cannot_be():
    notes = {}

    def f(x):
        total = 0.0
        for value in x:
            if value > 5:
                notes[f"warning {len(notes)}"] = "large"
            total += value * (1 + len(notes))
        return total

    compiled = fg.jit(fg.traceable(f))
    assert compiled.lower(np.ones(8)).report == "" and compiled(np.ones(8)) == 8
    assert compiled(np.array([1.0, 1, 1, 1, 6, 1, 1, 1])) == 4 + 2 * 9


def test_an_error_that_is_the_same_at_every_step_waits_for_its_turn():
    def f(x):
        for v in x:
            assert v > 0, "negative"
            if x[5] > 1:
                raise ValueError("large")
        return x.sum()

    compiled = fg.jit(fg.traceable(f))
    with pytest.raises(AssertionError, match="negative"):
        compiled(np.arange(-1.0, 7.0))
    with pytest.raises(ValueError, match="large"):
        compiled(np.arange(1.0, 9.0))


def test_first_text_of_a_traced_value_is_read_as_it_truly_is():
    assert fg.jit(fg.traceable(lambda x: x * len(f"{x:.4f}")))(0.5) == 3


def test_an_error_behind_a_wrong_assumption_does_not_stop_compiling():
    def f(x):
        try:
            if x > 0:
                raise KeyError(x)
        except KeyError:
            return 2 * x
        raise ValueError("negative")

    assert fg.jit(fg.grad(fg.traceable(f)))(1.0) == 2


def test_a_nest_whose_trials_keep_failing_runs_uncompiled(monkeypatch):
    def f(x):
        total = 0.0
        for v in x:
            grid = np.ones(1)
            for w in x:
                grid = grid[None] * w
            total += v * grid.sum()
        return total

    monkeypatch.setattr("funcgrad.transforms.traceable.control.effort.MOST_WASTED", 1)
    x = np.linspace(1, 2, 6)
    with pytest.warns(fg.errors.RetraceWarning, match="inside the loops around it"):
        assert np.isclose(fg.jit(fg.traceable(f))(x), x.sum() * x.prod())


def test_a_handler_of_numpys_overflow_still_runs():
    def f(x):
        try:
            with np.errstate(over="raise"):
                return np.exp(x).sum()
        except FloatingPointError:
            return x.sum()

    g = compiled(f)
    with pytest.warns(fg.errors.RetraceWarning, match=r"test_paths.py:\d+ catches NumPy's"):
        assert g(np.zeros(2)) == 2
    assert g(np.array([1.0, 999.0])) == 1000
