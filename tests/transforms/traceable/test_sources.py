"""Where functions come from: modules, notebooks, files that have changed, or no file at all."""

import importlib.util
import math
import textwrap
import traceback
import zipfile
import zipimport

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.errors import TracerConversionError

SINE = "import math\n\n\ndef f(x):\n    return math.sin(x)\n"


def imported(path, text):
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def slope(f, x=0.5):
    return fg.grad(fg.traceable(f))(x)


def test_function_that_pytest_has_rewritten():
    def f(x):
        assert x > 0, "it is negative"
        return math.sqrt(x)

    assert slope(f, 0.25) == 1
    with pytest.raises(AssertionError, match="it is negative"):
        slope(f, -1.0)


def test_lambdas_of_one_line():
    functions = [lambda x: math.sin(x), lambda x: (lambda y: math.exp(y))(x), lambda x: float(x)]
    np.testing.assert_allclose(list(map(slope, functions)), [math.cos(0.5), math.exp(0.5), 1])


def test_module_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("zipped.py", SINE)
    spec = zipimport.zipimporter(str(tmp_path / "all.zip")).find_spec("zipped")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert slope(module.f) == math.cos(0.5)


def test_changed_source_is_not_taken_for_the_function(tmp_path):
    old = imported(tmp_path / "model.py", SINE)
    new = imported(tmp_path / "model.py", SINE.replace("sin(x)", "sinh(x)"))
    with pytest.raises(TracerConversionError, match=r"(?s)model\.f, whose source .* restart"):
        slope(old.f)
    np.testing.assert_allclose(slope(new.f), math.cosh(0.5))


def test_edited_and_reloaded_after_a_call(tmp_path):
    assert slope(imported(tmp_path / "model.py", SINE).f) == math.cos(0.5)
    edited = imported(tmp_path / "model.py", SINE.replace("sin(x)", "expm1(x)"))
    np.testing.assert_allclose(slope(edited.f), math.exp(0.5))


def test_function_without_source_runs_as_it_is():
    assert slope(eval("lambda x: x * x")) == 1
    names = {"math": math, "__name__": "made"}
    exec("def hidden(x): return math.sin(x)", names)
    hidden = names["hidden"]
    with pytest.raises(TracerConversionError, match=r"(?s)test_sources.py:\d+ .*made\.hidden"):
        slope(lambda x: hidden(x))


def test_wrapper_without_source_leads_to_a_function_with_some():
    wrapper = eval("lambda x: 2 * inner(x)", {"inner": lambda x: math.sin(x), "__name__": "made"})
    assert slope(wrapper) == 2 * math.cos(0.5)


@pytest.mark.parametrize("transform", [fg.grad, fg.jit])
def test_traceback_shows_the_lines_of_the_user(transform, tmp_path):
    source = """
        def inner(x):
            for n in range(2):
                if n:
                    return {"a": x}["b"]

        def outer(x):
            return 2 * inner(x)
        """
    module = imported(tmp_path / "model.py", source)
    with pytest.raises(KeyError) as caught:
        transform(fg.traceable(module.outer))(1.0)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [(x.name, x.lineno, x.line) for x in frames if x.filename == module.__file__] == [
        ("outer", 8, "return 2 * inner(x)"),
        ("inner", 5, 'return {"a": x}["b"]'),
    ]
    assert not [x for x in frames[:-1] if x.name in ("callee", "branch", "for_loop")]


def test_notebook_cells_also_when_run_again(tmp_path):
    nbformat, nbclient = map(pytest.importorskip, ["nbformat", "nbclient"])
    sources = [
        "import math, funcgrad as fg",
        "%xmode Context\nimport cmath\ndef f(x):\n    return math.sin(x) + cmath.exp(0).real",
        "print(fg.grad(fg.traceable(f))(0.0))",
        "def f(x):\n    return 3 * math.sin(x) if x < 1 else math.sqrt(-x)",
        "print(fg.grad(fg.traceable(f))(0.0), fg.grad(fg.traceable(lambda x: float(x)))(0.0))",
        "fg.grad(fg.traceable(f))(2.0)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    options = {"allow_errors": True, "kernel_name": "python3", "timeout": 300}
    client = nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": str(tmp_path)}}, **options
    )
    cells = client.execute().cells
    assert [cells[n].outputs[0].text for n in (2, 4)] == ["1.0\n", "3.0 1.0\n"]
    error = cells[-1].outputs[-1]
    assert error.ename == "ValueError" and "In[4]" in "".join(error.traceback)
