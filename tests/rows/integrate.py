"""`scipy.integrate`. `tests/scipy/test_integrate.py` holds the solvers to exact solutions."""

import numpy as np

from funcgrad.scipy import integrate
from tests.harness import Case, complexes, floats, integers, positive


def grid(*shape):
    return positive(*shape).then(lambda x: np.cumsum(x, 0))


def on_samples(y, x=None, **options):
    return [
        integrate.trapezoid(y, x, **options),
        integrate.simpson(y, x, **options),
        integrate.cumulative_trapezoid(y, x, **options),
        integrate.cumulative_trapezoid(y, x, initial=0, **options),
    ]


def decay(y0, rate):
    # With steps this short, the value's solve and the derivative's take the same ones.
    steps = {"max_step": 0.125, "first_step": 0.125, "rtol": 1, "atol": 1}
    return integrate.solve_ivp(
        lambda t, y: -rate * y, (0, 0.25), y0, "RK23", [0.1, 0.25], **steps
    ).y


def single_integrals(p, b):
    return [
        integrate.quad(lambda x, c: np.exp(-p * x * x) / (c + x), b, np.inf, (b,))[0],
        integrate.quad_vec(lambda x: np.cos(p * x * np.arange(2)), b, 0)[0],
        integrate.fixed_quad(lambda x: np.sin(p * x), 0, b)[0],
    ]


def multiple_integrals(p):
    def product(x, y, c):
        return np.exp(c * x * y)

    return [
        integrate.dblquad(product, 0, 1, 0, lambda x: p * x, (p,))[0],
        integrate.nquad(product, [lambda y, c: (y, c), (0, 1)], (p,))[0],
    ]


def volume(p):
    """Of a thin slice, whose derivative needs few inner integrals."""
    return integrate.tplquad(
        lambda z, y, x: z, 1, p, 0, lambda x: x, lambda x, y: y, lambda x, y: 2 * x
    )[0]


SINGLE = [integrate.quad, integrate.quad_vec, integrate.fixed_quad]
RULES = [integrate.trapezoid, integrate.simpson, integrate.cumulative_trapezoid]

CASES = [
    Case(on_samples, floats(5, 2), grid(5), axis=[0], covers=RULES),
    Case(on_samples, floats(4, 2), grid(4, 2), axis=[0], name="samples_on_grids"),
    Case(on_samples, complexes(2, 6), axis=[0, 1], dx=[0.5], name="even_samples"),
    Case(on_samples, integers(3), name="integer_samples"),
    Case(single_integrals, positive(), positive(), covers=SINGLE, slack=100),
    Case(
        multiple_integrals,
        positive(),
        covers=[integrate.dblquad, integrate.nquad],
        orders=1,
        static=False,
        slack=100,
    ),
    Case(
        volume, floats(low=1, high=1), covers=[integrate.tplquad], orders=1, static=False, slack=100
    ),
    Case(decay, floats(1), positive(), covers=[integrate.solve_ivp], orders=1),
    Case(
        lambda y0, rate: integrate.odeint(
            lambda y, t: -rate * y, y0, [0, 0.05], rtol=1e-12, atol=1e-12
        ),
        floats(1),
        positive(),
        covers=[integrate.odeint],
        orders=1,
        slack=100,
        static=False,
    ),
]
