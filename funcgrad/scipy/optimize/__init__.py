"""A drop-in for `scipy.optimize`, whose solvers leave derivatives to `funcgrad.implicit`."""

from scipy import optimize as _optimize

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.numpy.registry import refuses as _refuses

_SOLVERS = """
    bisect brenth brentq ridder toms748 newton root_scalar root fsolve fixed_point minimize
    minimize_scalar fmin fmin_bfgs fmin_l_bfgs_b fminbound least_squares leastsq curve_fit nnls
    lsq_linear linprog
"""

_refuses(
    *[getattr(_optimize, _name) for _name in _SOLVERS.split()],
    advice="Wrap the call with funcgrad.implicit, which takes the derivative of a solution from "
    "the equation that it solves.",
)

__getattr__, __dir__ = _forward(__name__)
