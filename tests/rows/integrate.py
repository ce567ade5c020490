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


RULES = [integrate.trapezoid, integrate.simpson, integrate.cumulative_trapezoid]

CASES = [
    Case(on_samples, floats(5, 2), grid(5), axis=[0], covers=RULES),
    Case(on_samples, floats(4, 2), grid(4, 2), axis=[0], name="samples_on_grids"),
    Case(on_samples, complexes(2, 6), axis=[0, 1], dx=[0.5], name="even_samples"),
    Case(on_samples, integers(3), name="integer_samples"),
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
