"""examples/nist_fit.py, on a file in NIST's format whose answer is known by construction."""

import runpy
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import funcgrad as fg

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "nist_fit.py"))


def dataset(noise=0.1):
    """y = b1 (1 - exp(-b2 x)), with residuals orthogonal to the Jacobian at b = (240, 0.02)."""
    x = np.linspace(10, 150, 8)
    decay = np.exp(-0.02 * x)
    jacobian = np.stack([1 - decay, 240 * x * decay], axis=1)
    residuals = noise * np.linalg.svd(jacobian)[0][:, -1]
    deviations = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)) * noise**2 / 6)
    exact = [240 * (1 - (Decimal(at) / -50).exp()) for at in x]
    ys = [y + Decimal(residual) for y, residual in zip(exact, residuals, strict=True)]
    rows = [f"  {y:.25E}  {at:g}E0" for y, at in zip(ys, x, strict=True)]
    return "\n".join([
        "Dataset Name:  Misra1a   (made.dat)",
        "Data:          1 Response Variable  (y = volume)",
        "               y = b1*(1-exp[-b2*x])  +  e",
        f"  b1 =   500    250     2.4000000000E+02  {deviations[0]:.10E}",
        f"  b2 =   0.01   0.05    2.0000000000E-02  {deviations[1]:.10E}",
        "Number of Observations:    8",
        "",
        "Data:   y    x",
        *rows,
    ])  # fmt: skip


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, encoding="utf-8"):
        (tmp_path / "made.dat").write_bytes(text.encode(encoding))
        status = EXAMPLE["main"]([str(tmp_path / "made.dat")])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), (" \r\n\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_reproduces_the_known_answer(run, ending, encoding):
    status, printed = run(dataset().replace("\n", ending), encoding)
    assert status == 0 and printed.endswith(": ok\n") and printed.count("2.4000000000e+02") == 2


def test_fails_when_the_certified_values_differ(run):
    status, printed = run(dataset().replace("2.4000000000E+02", "2.4000500000E+02"))
    assert status == 1 and "FAILED" in printed


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision")
def test_residuals_close_to_the_rounding_of_float64(run):
    status, printed = run(dataset(noise=1e-9))
    assert status == 0 and printed.endswith(": ok\n")


def test_says_when_the_precision_is_not_enough(run, monkeypatch):
    monkeypatch.setitem(EXAMPLE["main"].__globals__, "EXTENDED", np.float64)
    status, printed = run(dataset(noise=1e-10))
    assert status == 0 and "beyond this machine's precision" in printed


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Dataset Name", "Title", "no 'Dataset Name:' line"),
        ("Misra1a", "Other", "no model for Other"),
        ("Misra1a", "Thurber", "b1 to b7"),
        ("0.05 ", "0,05 ", "line 5: '0,05' is not a number"),
        ("  30E0", "  nan", "line 10: 'nan' is not a number"),
        ("  30E0", "", "line 10: expected 2 numbers"),
        (":    8", ":    9", "9 observations, but it has 8"),
        ("y    x", "y x1 x2", "expected the columns y x"),
    ],
)
def test_bad_files(run, old, new, words):
    status, printed = run(dataset().replace(old, new))
    assert status == 2 and "made.dat" in printed and words in printed


def test_missing_file(tmp_path, capsys):
    assert EXAMPLE["main"]([str(tmp_path / "none.dat")]) == 2
    assert "none.dat: No such file" in capsys.readouterr().err


def test_every_model_has_a_true_jacobian_that_uses_each_parameter():
    assert len(EXAMPLE["MODELS"]) == 27
    for count, model in set(EXAMPLE["MODELS"].values()):
        b = np.linspace(0.6, 1.4, count)
        predictors = [np.array([0.3, 2.0])] * (model.__code__.co_argcount - 1)
        assert fg.gradcheck(model, (b, *predictors))
        assert fg.jacobian(model)(b, *predictors).any(axis=0).all()
