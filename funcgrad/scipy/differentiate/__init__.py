"""A drop-in for `scipy.differentiate`. Its steps suit a value, and not that value's derivative."""

from scipy import differentiate as _differentiate

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy._refusing import refuses_solvers as _refuses_solvers

_refuses_solvers(
    _differentiate,
    "derivative hessian jacobian",
    "Use funcgrad.grad, jacobian or hessian, which are exact and can be nested.",
)

__getattr__, __dir__ = _forward(__name__)
