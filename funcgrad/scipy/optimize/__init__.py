"""A drop-in for `scipy.optimize`, whose solutions have derivatives.

SciPy finds a solution (`scipy/_calls`), and Newton's steps on its equation carry the derivatives
(`_newton`). The other files pose each solver's equation.
"""

from scipy import optimize as _optimize

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy._refusing import refuses_solvers as _refuses_solvers
from funcgrad.scipy.optimize import _elementwise, _fits, _minima, _roots  # noqa: F401

_refuses_solvers(
    _optimize,
    "fmin_bfgs fmin_cg fmin_cobyla fmin_ncg fmin_powell fmin_slsqp fmin_tnc",
    "Call scipy.optimize.minimize with the same method.",
)
_refuses_solvers(
    _optimize,
    "basinhopping bracket brute differential_evolution direct dual_annealing line_search shgo",
    "Search on values from funcgrad.stop_gradient, and start scipy.optimize.minimize from the "
    "point that is found.",
)
_refuses_solvers(
    _optimize,
    "linprog milp quadratic_assignment",
    "Wrap the call with funcgrad.implicit, which takes the derivative of a solution from the "
    "equation that it solves.",
)

__getattr__, __dir__ = _forward(__name__)
