"""examples/newton_pde.py converges to Scherk's surface at the order of its differences."""

import runpy
from pathlib import Path

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "newton_pde.py"))


def test_halving_the_spacing_quarters_the_error(capsys):
    coarse, fine = EXAMPLE["solve"](19), EXAMPLE["solve"](39)
    assert 3.5 < coarse / fine < 4.5
    assert f"{(3 * 39 - 2) ** 2:,} nonzeros" in capsys.readouterr().out  # A nine-point stencil.
