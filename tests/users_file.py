"""A user's file, which `mypy` checks. Each `ignore` marks a mistake that it must see."""
# mypy: warn-unused-ignores

from typing import Any, assert_type

import numpy
from numpy.typing import NDArray

import funcgrad as fg
import funcgrad.numpy as np
from funcgrad.numpy.linalg import LinAlgError, norm
from funcgrad.scipy.optimize import minimize
from funcgrad.scipy.spatial.transform import Rotation


def loss(x: NDArray[np.float64], scale: float = 1.0) -> float:
    return scale * float(norm(x))


class Model:
    @fg.jit
    def score(self, power: int) -> float:
        return 2.0**power


@fg.jit(static_argnums=0)
def count(n: int) -> int:
    return n


x = np.zeros(3)
assert_type(x.dtype, numpy.dtype[numpy.float64])
assert_type(LinAlgError(), numpy.linalg.LinAlgError)
assert_type(fg.jit(loss)(x, scale=2.0), float)
assert_type(fg.jit(fg.traceable(loss)).lower(x).report, str)
assert_type(Model().score(2), float)
assert_type(count(1), int)
assert_type(fg.checkpoint(fg.no_grad(fg.custom_jvp(loss)))(x), float)
assert_type(fg.value_and_grad(loss)(x), tuple[Any, Any])
found, turn = minimize(loss, x), Rotation.identity()

fg.gard(loss)  # type: ignore[attr-defined]
np.zeroes(3)  # type: ignore[attr-defined]
fg.jit(loss)(x, scael=2.0)  # type: ignore[call-arg]
fg.grad(loss)()  # type: ignore[call-arg]
fg.vmap(fg.hessian(loss))(x, "large")  # type: ignore[arg-type]
Model().score("two")  # type: ignore[arg-type]
