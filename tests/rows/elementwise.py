"""Ufuncs, and the other functions that work element by element."""

import numpy as np

import funcgrad.numpy as fnp
from funcgrad import nn
from tests.harness import Case, booleans, complexes, floats, integers, positive
from tests.shorthand import each

V, UNIT, Z = floats(5), floats(5, low=-0.9, high=0.9), complexes(5)
ODD = np.array([np.nan, np.inf, -np.inf, 0.0, 0.0])
HOLOMORPHIC = [
    np.negative, np.positive, np.square, np.reciprocal, np.exp, np.exp2, np.expm1, np.sin, np.cos,
    np.tan, np.sinh, np.cosh, np.tanh, np.arctan, np.arcsinh, np.sinc,
]  # fmt: skip
PARTS = [np.absolute, np.sign, np.conjugate, np.real, np.imag, np.angle, np.isreal, np.iscomplex]
LOGARITHMS = [np.sqrt, np.log, np.log2, np.log10, np.log1p]
INVERSES = [np.arcsin, np.arccos, np.arctanh]
ARITHMETIC = [np.add, np.subtract, np.multiply, np.divide]
COMPARISONS = [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
EXTREMA = [np.maximum, np.minimum, np.fmax, np.fmin]
DIVISIONS = [np.remainder, np.fmod, np.floor_divide, np.divmod]
BITWISE = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]
EMATH = [getattr(fnp.emath, f.__name__) for f in [*LOGARITHMS[:4], *INVERSES]]


def at_odd_values(*functions):
    def run(x):
        return [f(np.where(ODD == 0, x, ODD)) for f in functions]

    return Case(run, V, covers=functions, orders=0)


CASES = [
    each(*HOLOMORPHIC, *PARTS, args=[V]),
    each(*HOLOMORPHIC, *PARTS, *LOGARITHMS, *INVERSES, np.arccosh, args=[Z]),
    each(*LOGARITHMS, args=[positive(5)]),
    each(*INVERSES, args=[UNIT]),
    Case(np.arccosh, floats(5, low=1.1, high=3)),
    each(np.cbrt, np.fabs, np.deg2rad, np.radians, np.rad2deg, np.degrees, np.i0, args=[V]),
    each(np.floor, np.ceil, np.trunc, np.rint, np.fix, np.modf, np.frexp, args=[V]),
    Case(np.round, Z, 1),
    Case(np.spacing, V, orders=0),
    each(np.round, np.around, args=[floats(5, high=90)], decimals=[0, 2, -1]),
    each(np.sin, np.sqrt, np.square, np.sinc, np.absolute, args=[positive(5, dtype=np.float32)]),
    each(np.square, np.absolute, np.sign, np.invert, np.exp, np.round, args=[integers(5)]),
    each(*ARITHMETIC, np.power, np.float_power, args=[complexes(2, 1), Z]),
    each(*ARITHMETIC, np.power, np.float_power, *DIVISIONS, args=[positive(2, 1), V]),
    each(*COMPARISONS, *EXTREMA, np.hypot, np.arctan2, np.copysign, args=[floats(2, 1), V]),
    each(np.logaddexp, np.logaddexp2, np.nextafter, np.heaviside, args=[floats(2, 1), V]),
    Case(np.ldexp, V, integers(5)),
    Case(lambda x, h: (fnp.sqrt(x) / h) ** 3, positive(5), positive(), name="power_of_root"),
    Case(nn.conv, floats(2, 4), floats(3, 2, 2)),
    each(
        *ARITHMETIC, *DIVISIONS, *BITWISE, np.power, np.left_shift, np.right_shift,
        args=[integers(6, dtype=np.int8), integers(6, low=1, dtype=np.int32)],
    ),
    each(*BITWISE, np.logical_and, np.logical_or, np.logical_xor, args=[booleans(6), integers(6)]),
    Case(np.logical_not, integers(6)),
    at_odd_values(np.isnan, np.isinf, np.isfinite, np.signbit, np.isposinf, np.isneginf),
    Case(lambda x: np.nan_to_num(x + ODD, nan=1, posinf=2, neginf=3), V, covers=[np.nan_to_num]),
    each(np.isclose, np.allclose, args=[V, V], atol=[1.0, 9.0]),
    each(np.array_equal, np.array_equiv, args=[booleans(2, 1), booleans(1)]),
    Case(np.astype, V, np.complex128),
    Case(lambda x: np.real_if_close(x + 0j), V, covers=[np.real_if_close], static=False),
    *[each(*EMATH, args=[x], static=False) for x in (floats(9), floats(3, low=0.1, high=0.9))],
    each(fnp.emath.logn, fnp.emath.power, args=[V, V], static=False),
]  # fmt: skip
