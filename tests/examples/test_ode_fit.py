"""examples/ode_fit.py, against SciPy's solver and the parameters that made the data."""

import runpy
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ode_fit.py"))
TRUTH, TIMES = EXAMPLE["TRUTH"], EXAMPLE["TIMES"]


def _populations(parameters):
    a, b, c, d, *start = parameters

    def slope(_, y):
        return y[0] * (a - b * y[1]), y[1] * (c * y[0] - d)

    return solve_ivp(slope, (0, TIMES[-1]), start, "DOP853", TIMES, rtol=1e-11, atol=1e-11).y.T


def test_solver_agrees_with_scipy():
    assert_allclose(EXAMPLE["solve"](TRUTH), _populations(TRUTH), rtol=1e-5)


def test_fit_finds_the_parameters_and_their_standard_errors(capsys):
    EXAMPLE["main"](["--noise", "0.01"])
    rows = [line.split()[-2:] for line in capsys.readouterr().out.splitlines()[1:]]
    found, errors = np.array(rows, float).T
    changes = [_populations(TRUTH + h) / _populations(TRUTH - h) for h in 1e-5 * np.eye(6)]
    slopes = np.log(changes).reshape(6, -1) / 2e-5
    assert_allclose(errors, 0.01 * np.sqrt(np.diag(np.linalg.inv(slopes @ slopes.T))), rtol=0.3)
    assert np.all(np.abs(found - TRUTH) < 4 * errors)
