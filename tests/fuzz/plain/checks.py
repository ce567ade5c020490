"""Checks one compilation of a program at several arguments."""

import itertools
import linecache
import re
import textwrap
import warnings

import numpy as np

import funcgrad as fg
from tests.fuzz.plain.programs import PREAMBLE

_POINTS, _LARGEST = 4, 1e7
_numbers = itertools.count()


class Fault(AssertionError):
    def __init__(self, kind, details):
        super().__init__(f"{kind}: {details}")
        self.kind = kind


def _run(source, names):
    file = f"<plain program {next(_numbers)}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), names)
    return names


_NAMES = _run(PREAMBLE, {"__name__": __name__})


def build(body):
    return _run(f"def f(x, n):\n{textwrap.indent(body, '    ')}\n", dict(_NAMES))["f"]


def _outcome(f, x, n):
    """The numbers that a call gives, or its exception."""
    try:
        return np.hstack([np.ravel(y) for y in fg.tree.leaves(f(x.copy(), n))]).astype(float)
    except fg.errors.RetraceWarning as warning:
        raise Fault("not traced", str(warning).rpartition("(float)")[2].strip()) from None
    except Exception as error:
        return error


def _is_close(found, expected):
    return np.allclose(found, expected, rtol=1e-8, atol=1e-9 * (1 + abs(expected).max()))


def _compare(kind, found, reference, x, n):
    expected = _outcome(reference, x, n)
    if isinstance(expected, Exception) or isinstance(found, Exception):
        if type(found) is not type(expected):
            name = type(found if isinstance(found, Exception) else expected).__name__
            raise Fault(f"{kind}, {name}", f"{found!r}, not {expected!r}, at n = {n}")
    elif abs(expected).max() < _LARGEST and not _is_close(found, expected):
        nearby = [_outcome(reference, x * (1 + step * np.arange(1, 7)), n) for step in _ROUNDING]
        if all(type(y) is np.ndarray and _is_close(y, expected) for y in nearby):
            raise Fault(kind, f"{found}, not {expected}, at n = {n}")


_ROUNDING = -1e-13, 1e-13
"""A result that such a change of the arguments spoils is not compared."""


def _transformed(mode, g, direction):
    """A function whose first number is the value."""

    def real(x, n):
        return g(x, n) + 0.0 * x[0]

    def forward(x, n):
        return fg.jvp(lambda x: real(x, n), (x,), (direction,))

    def second(x, n):
        return real(x, n), fg.grad(lambda x: fg.grad(real)(x, n) @ direction)(x)

    return {"forward": forward, "second": second}.get(mode, fg.value_and_grad(real))


def check(program):
    """Raises `Fault`, or gives the report of what was not converted."""
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", fg.errors.RetraceWarning)
        handlers = "".join(re.findall("(?:except|raise) .*", program.body))
        caught = [name for name in _RAISED if name in handlers or "Exception" in handlers]
        rng = np.random.default_rng(program.seed)
        return _checked(build(program.body), program.mode, rng, caught)


def _checked(f, mode, rng, caught):
    points = list(zip(rng.normal(size=(_POINTS, 6)), rng.permutation(7).tolist(), strict=False))
    plain = [_outcome(f, *point) for point in points]
    g = fg.traceable(lambda x, n: f(x.copy(), n))
    uncompiled = g if mode in ("value", "vmap") else _transformed(mode, g, rng.normal(size=6))
    compiled = jitted = fg.jit(g if mode == "outside" else uncompiled)
    if mode == "outside":
        compiled = _transformed(mode, jitted, None)
    for point, value in zip(points, plain, strict=True):
        found = _outcome(compiled, *point)
        _compare("value", found if isinstance(found, Exception) else found[:1], f, *point)
        if uncompiled is not g and type(value) is np.ndarray and abs(value) < _LARGEST:
            _compare("derivative", found, uncompiled, *point)
    paths = [path for variants in jitted._traced.values() for path in variants.paths]
    report = "\n".join(dict.fromkeys(path.report for path in paths if path.report))
    for crash in re.finditer(r"raises (\w+) when traced.*", report):
        if crash[1] not in {*caught, *(type(x).__name__ for x in plain)} | _PROGRAMS_OWN:
            raise Fault(f"hidden {crash[1]}", crash[0])
    if mode == "vmap" and all(type(x) is np.ndarray for x in plain):
        _check_vmap(g, f, points)
    return report


_RAISED = "ValueError", "IndexError", "ZeroDivisionError", "AssertionError", "KeyError"
"""A program may raise these on purpose: to catch them, or on a path that no point takes."""

_PROGRAMS_OWN = {"NameError", "UnboundLocalError"}
"""A loop whose step would raise these may take no step."""


def _check_vmap(g, f, points):
    """It has no guards, so it may refuse."""
    xs, ns = map(np.array, zip(*points, strict=True))
    try:
        found = fg.vmap(g)(xs, ns)
    except fg.errors.ConcretizationError:
        return
    except Exception as error:
        if any(type(_outcome(f, x, n)) is type(error) for x, n in zip(xs, ns, strict=True)):
            return
        raise Fault(f"vmap, {type(error).__name__}", error) from error
    for x, n, value in zip(xs, ns, found, strict=True):  # Here `n` is NumPy's, and may wrap.
        _compare("vmap", np.array([value], float), f, x, n)
