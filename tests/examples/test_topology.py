"""examples/topology.py on a small mesh, against beam theory and central differences."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg

pytest.importorskip("matplotlib").use("agg")
pytest.importorskip("tqdm")
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "topology.py"))


def test_a_solid_beam_bends_as_theory_says():
    length, height = 160, 8
    found = EXAMPLE["Beam"](length, height).compliance(np.ones(length * height))
    assert_allclose(found, 4 * length**3 / height**3, rtol=0.01)


def test_the_gradient():
    beam, rng = EXAMPLE["Beam"](9, 4), np.random.default_rng(0)
    design, step = rng.uniform(0.2, 1, 36), 1e-6 * rng.normal(size=36)
    change = (beam.compliance(design + step) - beam.compliance(design - step)) / 2
    assert_allclose(fg.grad(fg.traceable(beam.compliance))(design) @ step, change, rtol=1e-5)


def test_the_design_gets_stiffer(tmp_path, capsys):
    picture = tmp_path / "beam.png"
    EXAMPLE["main"](["--columns", "30", "--rows", "10", "--steps", "25", "--plot", str(picture)])
    words = capsys.readouterr().out.split()
    assert float(words[4]) < float(words[1]) / 3 and picture.stat().st_size
