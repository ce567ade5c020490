"""A drop-in for `scipy.optimize`, whose plain root finders take traced values."""

from scipy import optimize as _optimize

from funcgrad.arrays.registry import refuses as _refuses
from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.optimize import _roots

_SOLVERS = """
    root_scalar root fixed_point minimize minimize_scalar fmin fmin_bfgs fmin_l_bfgs_b fminbound
    least_squares leastsq curve_fit nnls lsq_linear linprog
"""

_refuses(*[getattr(_optimize, _name) for _name in _SOLVERS.split()], advice=_roots.ADVICE)

__getattr__, __dir__ = _forward(__name__)
