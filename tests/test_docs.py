"""Runs the Python blocks of each page of the manual, in order, in one namespace for the page."""

import linecache
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

from tests.extras import skipped_without_extras

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(text):
    """Each is padded with blank lines, so that errors name the line of the page."""
    return [
        "\n" * text.count("\n", 0, found.start(2)) + textwrap.dedent(found[2])
        for found in BLOCK.finditer(text)
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A real module, because dataclasses and pickle look classes up through sys.modules.
    module = types.ModuleType("page_" + page.stem.replace("-", "_"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for number, block in enumerate(blocks(page.read_text(encoding="utf-8"))):
        name = f"{page}, block {number}"  # `traceable` finds the source as it does a cell's.
        monkeypatch.setitem(linecache.cache, name, (len(block), None, block.splitlines(True), name))
        with skipped_without_extras():
            exec(compile(block, name, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose):
        assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_blocks_are_found_with_their_lines():
    page = "text\n```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = a\n  ```\n"
    assert blocks(page) == ["\n\na = 1\n", "\n" * 9 + "b = a\n"]
