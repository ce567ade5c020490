"""One way to run `f`, a scalar function, on `x` under each transform."""

import numpy as np
import pytest

import funcgrad as fg

CALLERS = {
    "grad": lambda f, x: fg.grad(f)(x),
    "vjp": lambda f, x: fg.vjp(f, x)[1](1.0)[0],
    "jvp": lambda f, x: fg.jvp(f, (x,), (x,))[1],
    "linearize": lambda f, x: fg.linearize(f, x)[1](x),
    "jacfwd": lambda f, x: fg.jacfwd(f)(x),
    "jacobian": lambda f, x: fg.jacobian(f)(x),
    "hessian": lambda f, x: fg.hessian(f)(x),
    "vmap": lambda f, x: fg.vmap(f)(np.stack([x, x])),
    "jit": lambda f, x: fg.jit(f)(x),
    "scan": lambda f, x: fg.scan(lambda _, row: (None, f(row)), None, np.stack([x, x]))[1],
}
each_caller = pytest.mark.parametrize("call", CALLERS.values(), ids=CALLERS)
