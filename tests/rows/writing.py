"""The methods of ufuncs, and the functions that write to an array."""

import numpy as np

import funcgrad.numpy as fnp
from tests.harness import Case, booleans, complexes, floats, integers, positive

M, P, V = floats(3, 5), positive(3, 5), floats(5)
SOME = np.arange(5) != 1
REPEATED = [0, 2, 0, -1, 0]


def method(name, ufuncs, *args, **options):
    """A row for one method of several ufuncs."""

    def run(*xs, **how):
        return [getattr(ufunc, name)(*xs, **how) for ufunc in ufuncs]

    return Case(run, *args, covers=[getattr(np.ufunc, name)], **options)


def after(write, a, *args, **how):
    a = fnp.array(a)
    write(a, *args, **how)
    return a


def writing(function, *args, **options):
    return Case(lambda *xs, **how: after(function, *xs, **how), *args, covers=[function], **options)


def at(ufuncs, *args, **options):
    def run(*xs):
        return [after(ufunc.at, *xs) for ufunc in ufuncs]

    return Case(run, *args, covers=[np.ufunc.at], **options)


CASES = [
    method("reduce", [np.add, np.multiply, np.maximum, np.logaddexp], M, axis=[0, None]),
    method("reduce", [np.hypot, np.fmin, np.subtract], M, axis=[-1], keepdims=[True]),
    method("reduce", [np.minimum, np.logaddexp, np.divide], P, 1, initial=[1.0], where=[SOME]),
    method("reduce", [np.logical_and, np.logical_or, np.logical_xor], booleans(3, 5)),
    method("reduce", [np.add, np.bitwise_and], integers(3, 5, dtype=np.int8), where=[SOME]),
    method(
        "accumulate", [np.add, np.multiply, np.maximum, np.logaddexp, np.divide], P, axis=[0, 1]
    ),
    method("accumulate", [np.logical_and, np.logical_xor, np.add], booleans(7)),
    method("reduceat", [np.add, np.maximum, np.subtract], M, [0, 3, 1, 1], axis=[1]),
    method("outer", [np.subtract, np.multiply, np.less], M, floats(2)),
    at([np.add, np.subtract, np.multiply, np.divide], complexes(4), REPEATED, positive(5)),
    at([np.add, np.maximum, np.multiply], M, integers(6, low=-3, high=3), V),
    at([np.add, np.power], P, (slice(1, None), REPEATED), positive()),
    at([np.add], integers(4), REPEATED, V),
    at([np.add, np.subtract], integers(4, low=0, dtype=np.uint8), integers(6, high=4, low=0), 1),
    at([np.sin], V, REPEATED),
    writing(np.copyto, M, V, where=[True, SOME]),
    writing(np.put, M, integers(4, low=-15, high=15), floats(3), mode=["raise", "wrap", "clip"]),
    writing(np.putmask, M, booleans(3, 5), floats(4)),
    writing(np.place, M, booleans(3, 5), floats(4)),
    writing(np.put_along_axis, M, integers(3, 2, high=5), floats(3, 1), axis=[1]),
    writing(np.fill_diagonal, floats(7, 2), floats(2), wrap=[False, True]),
    writing(np.fill_diagonal, floats(2, 2, 2), floats()),
]
