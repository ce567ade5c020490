"""Research programs against finite differences: as they are, and with our imports.

Each file in `tests/programs/` defines `objective`, a point `x0`, and `STATIC`, which is true if no
branch or shape depends on x.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import funcgrad as fg
from tests.harness import assert_same

FOLDER = Path(__file__).with_name("programs")
EDITS = {
    "negbin_glm": ("design.dot(beta)", "design @ beta"),
    "robot_arm": ("math.cos(theta), math.sin(theta)", "np.cos(theta), np.sin(theta)"),
    "truss_fem": ("NODES.copy()", "np.array(NODES)", "float(load", "(load"),
}
"""What no import can reach, and the edits that the errors advise, as old and new text in turn."""
FAILING_TEXT = {"negbin_glm": "design.dot(", "robot_arm": "math.cos(theta)", "truss_fem": '"lift"]'}


def with_our_imports(source):
    source = re.sub(r"(?m)^import numpy as np", "import funcgrad.numpy as np", source)
    source = re.sub(r"(?m)^import scipy\.\w+$", "import funcgrad.scipy as scipy", source)
    return re.sub(r"(?m)^from scipy", "from funcgrad.scipy", source)


def load(source, path):
    names = {"__name__": path.stem}
    exec(compile(source, str(path), "exec"), names)
    return names


each_program = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda x: x.stem)


@each_program
def test_program_with_no_edit(path):
    original = load(path.read_text(), path)
    check(fg.traceable(original["objective"]), original, compiles=True)


@each_program
def test_program_with_our_imports(path):
    source, edits = path.read_text(), EDITS.get(path.stem, ())
    original = load(source, path)
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        source = source.replace(old, new)
    check(load(with_our_imports(source), path)["objective"], original, original["STATIC"])


def check(objective, original, compiles):
    x, unravel = fg.tree.ravel(original["x0"])

    def plain(x):
        return original["objective"](unravel(x))

    def f(x):
        return objective(unravel(x))

    expected = (
        np.array([plain(x + step) - plain(x - step) for step in 1e-6 * np.eye(len(x))]) / 2e-6
    )
    tolerance = 1e-6 * np.abs(expected).max()
    for transform in [lambda g: g, fg.jit][: 1 + compiles]:
        value, gradient = transform(fg.value_and_grad(f))(x)
        assert_same(value, np.float64(plain(x)), slack=100)
        np.testing.assert_allclose(gradient, expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(
        fg.jvp(f, (x,), (x,))[1], expected @ x, atol=tolerance * abs(x).sum()
    )
    if original["STATIC"]:
        assert_same(fg.vmap(f)(np.stack([x, 0.9 * x])), np.array([plain(x), plain(0.9 * x)]), 100)


@pytest.mark.parametrize("name", FAILING_TEXT)
def test_what_no_import_reaches_is_explained(name):
    path = FOLDER / f"{name}.py"
    source = path.read_text()
    line = 1 + source.count("\n", 0, source.index(FAILING_TEXT[name]))
    program = load(with_our_imports(source), path)
    with pytest.raises(fg.errors.TracerConversionError, match=rf"{path.name}:{line}\b"):
        fg.grad(program["objective"])(program["x0"])
