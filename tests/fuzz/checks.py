"""What must hold of every program.

Results that differ by more than rounding are a failure, unless made-up rounding errors move the
expected result about as far: then the program sits on a tie or is ill-conditioned.
"""

import functools
import linecache
import warnings

import numpy

import funcgrad as fg
from funcgrad.errors import MutationError
from tests.fuzz import reference, thresholds
from tests.fuzz.stacks import DERIVATIVES, directions, floats_of, of_floats, transformed
from tests.fuzz.values import is_float, sample
from tests.robustness.fences import fenced

_STEP, _DISTURBED_RUNS = 1e-6, 12


class Inconclusive(Exception):
    """The program shows nothing either way."""


def _precision(program):
    is_single = "f32" in program.body or any(how[2] == "f32" for how in program.inputs.values())
    return float(numpy.finfo(numpy.float32 if is_single else numpy.float64).eps)


@functools.lru_cache(4)
def _compiled(source):
    name = f"<program {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name  # For `traceable`.
    return compile(source, name, "exec")


def build(program, layers, *, plain=False, wide=False, disturbance=None, unedited=False):
    """The program under `layers`, and its arguments. `plain` uses NumPy and Python alone, and
    `unedited` NumPy inside `traceable`."""
    is_traced = not plain or any(name in DERIVATIVES for name, _ in layers)
    control = reference.CONTROL if plain else fg
    names, source = (
        reference.namespace(fg.numpy if is_traced and not unedited else numpy, control, wide),
        program.source,
    )
    if disturbance is not None:
        source, needed = reference.disturbed(source, disturbance, _precision(program))
        names |= needed
    exec(_compiled(source), names)
    arguments = [
        sample(seed, shape, names[dtype]) for seed, shape, dtype in program.inputs.values()
    ]
    f = fg.traceable(names["f"]) if unedited else names["f"]
    return transformed(f, arguments, layers, plain)


def _distance(found, expected):
    """The largest difference, for floats as a share of the largest value."""
    if not is_float(expected):
        return float((found != expected).any())
    is_same = (found == expected) | numpy.isnan(found) & numpy.isnan(expected)
    gaps = numpy.where(is_same, 0, numpy.nan_to_num(abs(found - expected), nan=numpy.inf))
    return gaps.max(initial=0) / abs(expected)[numpy.isfinite(expected)].max(initial=1)


def _compare(what, found, expect, tolerance):
    """`expect(None)` gives the expected arrays, and `expect(seed)` the same with errors added."""
    expected = expect(None)
    assert len(found) == len(expected), f"{what}: another number of results"
    for n, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours.shape == theirs.shape, f"{what}: result {n} is {ours.shape}, not {theirs.shape}"
        distance = _distance(ours, theirs)
        if distance <= tolerance:
            continue
        for seed in range(_DISTURBED_RUNS):
            if 30 * _distance(expect(seed)[n], theirs) >= min(distance, 1):
                raise Inconclusive("sensitive to rounding")
        raise AssertionError(f"{what}: result {n} is off by {distance:.2g}\n{ours}\n{theirs}")


def _dtypes(arrays):
    return [x.dtype for x in arrays]


def check_stack(program, unedited=False):
    """Values and dtypes are NumPy's, jit changes nothing, and vmap and scan are loops."""

    def expect(disturbance):
        f, arguments = build(program, program.layers, plain=True, disturbance=disturbance)
        return f(*arguments) if disturbance is not None or not known else known

    known = None
    known = expect(None)
    f, arguments = build(program, program.layers, unedited=unedited)
    at_end = sum(seed for _, seed in program.layers) % 4 > 0
    arguments = [fenced(x, at_end) if x.ndim else x for x in arguments]
    before = [x.tobytes() for x in arguments]
    with thresholds.lowered(program.thresholds):
        found = f(*arguments)
    assert before == [x.tobytes() for x in arguments], "stack: an argument was overwritten"
    assert _dtypes(found) == _dtypes(known), f"stack: dtypes {_dtypes(found)}, not {_dtypes(known)}"
    _compare("stack", found, expect, 300 * _precision(program))


_check_unedited = functools.partial(check_stack, unedited=True)


def check_derivatives(program):
    """Forward mode is a finite difference and reverse mode its transpose; of the program, or of
    its derivative if that comes first in the stack."""
    layers = [layer for layer in program.layers[:1] if layer[0] in DERIVATIVES and layer[1] % 2]
    f, arguments = build(program, layers)
    if not (floats := floats_of(arguments)):
        return
    restricted, tangents = of_floats(f, arguments), directions(floats, 5000)
    results, slopes = fg.jvp(lambda *xs: restricted(*xs)[0], floats, tangents)
    assert _dtypes(slopes) == _dtypes(results), "forward: a tangent's dtype is not its result's"

    def evaluate(step, **how):
        g, xs = build(program, layers, plain=True, **how)
        moved = [x + step * t.astype(x.dtype) for x, t in zip(floats_of(xs), tangents, strict=True)]
        return of_floats(g, xs)(*moved)[0]

    precision = _precision(program)
    _compare("values", results, lambda seed: evaluate(0, disturbance=seed), 300 * precision)
    if not all(numpy.isfinite(x).all() for x in (*results, *slopes)):
        raise Inconclusive("not finite")
    _check_transpose(restricted, floats, tangents, results, slopes, precision)

    def differences(seed):
        if seed is not None and seed < 4:  # These move at a kink, or if the step is too long.
            ends = [(_STEP, 0), (0, -_STEP), (_STEP / 9, -_STEP / 9), (9 * _STEP, -9 * _STEP)][seed]
            seed = None
        else:
            ends = _STEP, -_STEP
        ahead, behind = (evaluate(end, wide=True, disturbance=seed) for end in ends)
        return [(a - b) / (ends[0] - ends[1]) for a, b in zip(ahead, behind, strict=True)]

    _compare("finite differences", slopes, differences, max(1e-6, 3000 * precision))


def _check_transpose(restricted, floats, tangents, results, slopes, precision):
    cotangents = directions(results, 6000)
    pulled = fg.vjp(lambda *xs: restricted(*xs)[0], *floats)[1](cotangents)
    types = [[(x.shape, x.dtype) for x in arrays] for arrays in (pulled, floats)]
    assert types[0] == types[1], "reverse: a gradient's type is not its argument's"
    left, right = (
        numpy.concatenate([[0.0], *(numpy.ravel(a * b) for a, b in zip(*pair, strict=True))])
        for pair in ((cotangents, slopes), (pulled, tangents))
    )
    scale = 1 + abs(left).sum() + abs(right).sum()
    message = f"reverse: {right.sum()}, where forward mode gives {left.sum()}"
    assert abs(left.sum() - right.sum()) <= 1000 * precision * scale, message


def check(program, unedited=False):
    """Raises if the program shows a fault. Returns why it could not be checked in full, or None."""
    reason = None
    with numpy.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, for the mean of nothing.
        for part in [_check_unedited] if unedited else [check_stack, check_derivatives]:
            try:
                part(program)
            except Inconclusive as error:
                reason = str(error)
            except MutationError as error:
                if "hangs on layout" not in str(error):
                    raise
                return "hangs on layout"
    return reason
