"""Tables as aligned text and as HTML that takes its colours from the page."""

from __future__ import annotations

import html
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]


def text_table(header: Sequence[str], rows: Rows) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def html_table(header: Sequence[str], rows: Rows) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        parts = (f'<{tag} style="text-align:left">{_escaped(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row(cells, "td") for cells in rows)
    return f"<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>"


def html_text(text: str) -> str:
    style = "white-space:pre-wrap;font-family:monospace;font-size:13px;margin:0.3em 0"
    return f'<pre style="{style}">{html.escape(text)}</pre>'


def _escaped(cell: str) -> str:
    # Jupyter reads text between dollar signs as mathematics, unless each has a tag of its own.
    return html.escape(cell).replace("$", "<span>$</span>")
