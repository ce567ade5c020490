"""The package works where it can write nothing."""

import shutil
from pathlib import Path

import numpy as np

import funcgrad as fg
from tests.robustness.children import output_of


def differentiate():
    print(Path(fg.__file__).parent)
    print(fg.jit(fg.grad(lambda x: np.sum(x**3)))(np.arange(3.0)))


def test_no_folder_can_hold_a_cache(tmp_path):
    # Permissions do not bind root, so a file stands where each cache folder would go.
    package = tmp_path / "funcgrad"
    shutil.copytree(Path(fg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    before = set(tmp_path.rglob("*"))
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    assert output_of(differentiate, folder=tmp_path, **nowhere) == [str(package), "[ 0.  3. 12.]"]
    assert set(tmp_path.rglob("*")) == before
