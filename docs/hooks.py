"""MkDocs hooks that lay the site out as the repository is, so that one link works in both."""

import posixpath
import re
from pathlib import Path
from typing import Any

from markdown.extensions.toc import nest_toc_tokens
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.toc import get_toc

ROOT = Path(__file__).parents[1]
_PAGES = ["README.md", "CONTRIBUTING.md", "docs/**/*.md", "notebooks/*.ipynb"]
_ASSETS = ["docs/*.svg", "docs/*.css"]
_SCRIPTS = ["examples/*.py", "benchmarks/*.py"]
_LINK = re.compile(r'href="(?!\w+:)([^"#]+)\.(?:md|ipynb|py)(?=[#"])')
_HEADING = re.compile(r'<h([1-3]) id="([^"]+)">(.*?)</h\1>')


class _Script(File):
    def is_documentation_page(self) -> bool:
        return True


def _found(patterns: list[str]) -> list[str]:
    return [x.relative_to(ROOT).as_posix() for each in patterns for x in sorted(ROOT.glob(each))]


def _listing(folder: str, paths: list[str]) -> str:
    names = [posixpath.basename(path) for path in paths if posixpath.dirname(path) == folder]
    return f"# {folder.title()}\n\n" + "".join(f"- [{name}]({name})\n" for name in names)


@event_priority(100)  # Before the plugin that renders notebooks looks for them.
def on_files(files: Files, config: Any) -> Files:
    kept = [file for file in files if file.src_dir != config.docs_dir]
    kept += [File(path, str(ROOT), config.site_dir, False) for path in _found(_PAGES + _ASSETS)]
    for path in _found(_SCRIPTS):
        code = (ROOT / path).read_text(encoding="utf-8")
        page = f"---\nsearch:\n  exclude: true\n---\n# {path}\n\n````python\n{code}````\n"
        kept.append(_Script.generated(config, path, content=page))
    for folder in ("examples", "notebooks"):
        listing = _listing(folder, _found(_PAGES + _SCRIPTS))
        kept.append(File.generated(config, f"{folder}/index.md", content=listing))
    return Files(kept)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """A link to a folder leads to its listing."""
    return re.sub(r"\]\(((?:\.\./)?(?:examples|notebooks))/?\)", r"](\1/index.md)", markdown)


def on_page_content(html: str, page: Any, **_: Any) -> str:
    """Mends a notebook: its links are not rewritten, and its contents lose the code in headings."""
    if not page.file.src_uri.endswith(".ipynb"):
        return html
    headings = [
        {"level": int(level), "id": anchor, "name": re.sub("<.*?>|¶", "", text)}
        for level, anchor, text in _HEADING.findall(html)
    ]
    page.toc = get_toc(nest_toc_tokens(headings))
    return _LINK.sub(r'href="\1.html', html)
