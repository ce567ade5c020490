"""A public function's docstring is its page in the manual, with every argument and an example."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import funcgrad as fg
from tests.extras import skipped_without_extras
from tests.interface.names import MODULES

PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(value := getattr(module, name))
}
CALLED = [name for name in PUBLIC if not name.startswith("funcgrad.errors")]


def parameters(value):
    if inspect.isclass(value):
        return parameters(value.__init__)[1:] if inspect.isfunction(value.__init__) else []
    return list(inspect.signature(value).parameters)


@pytest.mark.parametrize("name", CALLED)
def test_every_argument_is_described(name):
    section = inspect.getdoc(PUBLIC[name]).partition("\nArgs:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    \**(\w+):", section, re.MULTILINE) == parameters(PUBLIC[name])


@pytest.mark.parametrize("name", CALLED)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "fg": fg, "nn": fg.nn, "random": fg.random, "__name__": "__main__"}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    assert test.examples and "\nExamples:\n" in test.docstring, "it has no example"
    with skipped_without_extras():
        try:
            doctest.DebugRunner(verbose=False).run(test)
        except doctest.UnexpectedException as failure:
            raise failure.exc_info[1] from None
        except doctest.DocTestFailure as failure:
            assert failure.got == failure.example.want, failure.example.source


def test_the_reference_shows_every_name_once():
    pages = (Path(__file__).parents[1] / "docs" / "reference").glob("*.md")
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    shown = re.findall(r"^::: (\S+)", text, re.MULTILINE)
    counts = {name: shown.count(name) + shown.count(name.rpartition(".")[0]) for name in PUBLIC}
    assert [name for name, count in counts.items() if count != 1] == []
