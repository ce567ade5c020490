"""Runs the notebooks in a real kernel, and checks the outputs that are stored with them.

After a change, store new outputs with `jupyter execute --inplace notebooks/*.ipynb`, and clear any
warning that they caught.
"""

import json
import re
from pathlib import Path

import pytest

nbformat, nbclient = map(pytest.importorskip, ["nbformat", "nbclient"])

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def executed(notebook, folder, **options):
    resources = {"metadata": {"path": str(folder)}}
    client = nbclient.NotebookClient(notebook, timeout=300, resources=resources, **options)
    return client.execute()


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def displays(notebook):
    """The formats of each cell's rich outputs. Numbers and timings differ between machines."""
    return [
        [sorted(output.data) for output in cell.outputs if "data" in output]
        for cell in code_cells(notebook)
    ]


def test_there_are_five():
    assert len(NOTEBOOKS) == 5


@each_notebook
def test_runs_and_shows_what_is_stored(path, tmp_path):
    stored = nbformat.read(path, as_version=4)
    fresh = executed(nbformat.read(path, as_version=4), tmp_path)
    assert displays(fresh) == displays(stored)


@each_notebook
def test_stored_outputs_come_from_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]
    texts = [x.get("text") or {**x.data, "image/png": ""} for x in outputs]
    assert not re.search(r"/(tmp|home|usr|work|Users)/|ipykernel_\d", json.dumps(texts))
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose):
        assert (path.parent / target).exists()


def test_errors_show_the_line_of_the_cell(tmp_path):
    sources = [
        "import numpy as np\nimport funcgrad as fg",
        "def f(x):\n    y = np.abs(x)\n    return np.sqrt(y) if y < 1 else float(y)",
        "fg.grad(f)(2.0)",
        "fg.jit(f)(2.0)",
        "fg.gradcheck(f, (0.0,))",
        "fg.jit(lambda x, i:\n    x[i])(np.ones(2), np.array(5))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    cells = executed(notebook, tmp_path, allow_errors=True, kernel_name="python3").cells
    *in_f, at_run_time = (cell.outputs[-1] for cell in cells[2:])
    names = ["TracerConversionError", "ConcretizationError", "GradcheckError"]
    assert [error.ename for error in in_f] == names
    for error in in_f:
        assert "In[2]:3" in error.evalue and "return np.sqrt(y) if y < 1" in error.evalue
    assert at_run_time.ename == "IndexError" and "In[6]:2" in at_run_time.evalue
