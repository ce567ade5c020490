"""np.polyval and its kin, and numpy.polynomial."""

import numpy as np

import funcgrad.numpy as fnp
from funcgrad.numpy import polynomial
from tests.harness import Case, complexes, floats, positive
from tests.shorthand import each

C, D, X, S = positive(4), positive(2), floats(3, low=-0.9, high=0.9), floats()
POINTS = floats(7, low=-0.05, high=0.05).then(lambda x: x + np.linspace(-1, 1, 7))
BASES = {
    "poly": polynomial.polynomial, "cheb": polynomial.chebyshev, "leg": polynomial.legendre,
    "lag": polynomial.laguerre, "herm": polynomial.hermite, "herme": polynomial.hermite_e,
}  # fmt: skip


def series(prefix, module):
    """Every function of one basis. The bases share their code, so one is compiled for them all."""

    def row(calls, *args, static=prefix == "lag"):
        def function(name):
            return getattr(module, name.format(prefix) if "{}" in name else prefix + name)

        def run(*xs):
            return [function(name)(*given) for name, given in calls(*xs).items()]

        names = calls(*[arg.make(np.random.default_rng(0)) for arg in args])
        return Case(run, *args, covers=list(map(function, names)), static=static, orders=1)

    def values(x, c):
        square, cube = c.reshape(2, 2), np.stack([c, c**2]).reshape(2, 2, 2)
        return {
            "val": (x, c), "vander": (x, 3), "val2d": (x, -x, square), "grid2d": (x, x[:2], square),
            "val3d": (x, -x, x, cube), "grid3d": (x, x[:2], x, cube), "vander2d": (x, -x, [1, 2]),
            "vander3d": (x, -x, x**2, [1, 1, 1]),
            **({"valnd": ((x, -x, x), cube)} if hasattr(module, f"{prefix}valnd") else {}),
        }  # fmt: skip

    def algebra(c, d):
        return {
            **dict.fromkeys(["add", "sub", "mul", "div"], (c, d)), "mulx": (c,), "pow": (d, 3),
            "der": (c, 2, d[0]), "int": (c, 2, [d[0]], d[1], 2), "line": (d[0], d[1]),
            "fromroots": (c,), "companion": (c,),
            **({"{}2poly": (c,), "poly2{}": (c,), "weight": (d / 3,)} if prefix != "poly" else {}),
        }  # fmt: skip

    return [
        row(values, X, C),
        row(algebra, C, D),
        row(lambda x, y: {"fit": (x, y, [0, 2], None, False, y**2)}, POINTS, positive(7)),
        row(lambda c: {"roots": (c * [-1, 1, 1],)}, positive(3), static=False),
    ]


def classes(c, x):
    p, q = polynomial.Chebyshev(c, domain=[0, 2]), fnp.poly1d([c[0], 1, c[1]])
    power = (p * p - c[0] * p.deriv()).integ().convert(kind=polynomial.Polynomial)
    return (
        power.coef,
        power(x),
        p(p.cutdeg(1))(x),
        (q**2 + q.deriv())(x),
        polynomial.Legendre.fromroots(x)(c),
    )


CASES = [
    Case(np.polyval, complexes(4), floats(2, 3)),
    each(np.polyadd, np.polysub, np.polymul, np.polydiv, args=[C, D]),
    each(np.polyder, np.polyint, args=[C], m=[0, 2]),
    Case(np.polyint, C, 2, D),
    *[Case(np.poly, zeros) for zeros in (X, complexes(3), floats(3, 3))],
    Case(np.roots, complexes(4)),
    Case(lambda c: np.roots(c * [1, 1, -1]), positive(3), name="real_roots", static=False),
    Case(
        np.polyfit, POINTS, floats(7, 2), 2, None, False, positive(7), cov=[False, True, "unscaled"]
    ),
    Case(np.polyfit, POINTS, floats(7), 1, full=[True]),
    *[case for prefix, module in BASES.items() for case in series(prefix, module)],
    Case(polynomial.polynomial.polyvalfromroots, X, C),
    Case(polynomial.polyutils.mapdomain, X, D, D),
    Case(polynomial.polyutils.mapparms, D, D),
    Case(polynomial.polyutils.getdomain, complexes(4)),
    Case(
        lambda k: polynomial.chebyshev.chebinterpolate(lambda x: np.sin(k * x), 3),
        S,
        covers=[polynomial.chebyshev.chebinterpolate],
    ),
    Case(classes, C, X, orders=1),
    Case(lambda x, y: polynomial.Hermite.fit(x, y, 2)(x), POINTS, floats(7), name="fit", orders=1),
]
