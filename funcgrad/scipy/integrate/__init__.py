"""A drop-in for `scipy.integrate`, whose integrals and ODE solvers take traced values.

A solution has the values of SciPy's own steps. Those can be far too long for its derivatives (at an
equilibrium, one step will do), so derivatives come from a second solve whose error control also
watches the sensitivities (`_probes`). `_replaying` does that where values are known, and `_looping`
or `_delegating` where only types are. `_quadrature` treats integrals in the same way.
"""

from scipy import integrate as _integrate

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy._refusing import refuses_solvers as _refuses_solvers
from funcgrad.scipy.integrate import _quadrature, _samples, _solvers  # noqa: F401

_refuses_solvers(_integrate, "cubature qmc_quad tanhsinh", "Use quad, quad_vec or nquad.")
_refuses_solvers(_integrate, "BDF DOP853 LSODA RK23 RK45 Radau", "Use solve_ivp.")
_refuses_solvers(_integrate, "nsum", "Sum a fixed number of terms.")
_refuses_solvers(
    _integrate,
    "solve_bvp",
    "Use scipy.optimize.root, on a grid or around solve_ivp.",
)

__getattr__, __dir__ = _forward(__name__)
