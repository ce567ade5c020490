"""A drop-in for `scipy.integrate`, whose rules for samples and ODE solvers take traced values.

A solution has the values of SciPy's own steps. Those can be far too long for its derivatives (at an
equilibrium, one step will do), so derivatives come from a second solve whose error control also
watches the sensitivities (`_probes`). `_replaying` does that where values are known, and `_looping`
where only types are.
"""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.integrate import _samples, _solvers  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
