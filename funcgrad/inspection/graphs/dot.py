"""Writes a picture in Graphviz's language.

Every box is filled and has dark text, and lines are mid-grey on no background, so one picture
reads on both light and dark pages.
"""

from __future__ import annotations

import html
from collections.abc import Collection, Iterator

from funcgrad.inspection.graphs.closing import closed
from funcgrad.inspection.graphs.folding import Folded
from funcgrad.inspection.graphs.nodes import Nodes
from funcgrad.inspection.graphs.picture import MOST_BOXES, Box, Detailed, Frame

_COLOURS = {
    "input": ("#d3e7ff", "#3b7dd8"),
    "constant": ("#e4e6e9", "#e4e6e9"),
    "operation": ("#fbfbfc", "#868e99"),
    "fold": ("#fbfbfc", "#868e99"),
    "derivative": ("#ece2ff", "#8b62d9"),
    "nan": ("#ffd5d2", "#e0362c"),
}
"""The fill and the outline of each kind of box."""

_LINE = "#808893"
_LONGEST_TEXT = 56


def _text(text: str) -> str:
    """Plain text inside an HTML-like label, where Graphviz still expands escapes such as \\N."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(shown) > _LONGEST_TEXT:
        shown = shown[: _LONGEST_TEXT - 1] + "…"
    # Its parser rejects an empty span, and takes "]" before ">" for the end of a CDATA section.
    escaped = html.escape(shown.strip() or "·", quote=False)
    return escaped.replace("\\", "\\\\").replace("]", "&#93;")


def _box(key: str, box: Box) -> str:
    fill, outline = _COLOURS[box.kind]
    title = _text(box.title) if box.kind == "constant" else f"<b>{_text(box.title)}</b>"
    rows = [title, *(f'<font point-size="10" color="#424a53">{_text(x)}</font>' for x in box.lines)]
    if box.gradient:
        rows.append(f'<font point-size="10" color="#6639ba">{_text(box.gradient)}</font>')
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    label = f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'
    emphasis = ', penwidth=2.5, color="#2da44e"' if box.is_result else f', color="{outline}"'
    return f'{key} [label=<{label}>, fillcolor="{fill}"{emphasis}];'


def _frame(frame: Frame, key: str) -> Iterator[str]:
    if frame.title:
        yield f'label=<{_text(frame.title)}>; labelloc="t"; labeljust="l";'
    yield from (_box(*item) for item in frame.boxes.items())
    for n, inner in enumerate(frame.frames):
        yield f"subgraph cluster{key}_{n} {{"
        yield from ("  " + line for line in _frame(inner, f"{key}_{n}"))
        yield f'  style="rounded,dashed"; color="{_LINE}";'
        yield "}"


def to_dot(nodes: Nodes, expand: bool | str | Collection[str] = False) -> str:
    opened = [expand] if isinstance(expand, str) else () if isinstance(expand, bool) else expand

    def prepared(nodes: Nodes) -> Nodes:
        return nodes if expand is True else closed(nodes, opened)

    shown = prepared(nodes)
    picture = Detailed(shown, prepared) if len(shown.all) <= MOST_BOXES else Folded(nodes)
    lines = [
        'graph [bgcolor="transparent", nodesep=0.22, ranksep=0.26, fontname="Helvetica", '
        f'fontsize=12, fontcolor="{_LINE}"];',
        'node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=12, '
        'fontcolor="#1f2328", margin="0.12,0.04", width=0.3, height=0.26];',
        f'edge [color="{_LINE}", arrowsize=0.6];',
        *_frame(picture.frame, ""),
        *(
            f"{start} -> {end}{'' if flows else ' [style=dashed]'};"
            for (start, end), flows in picture.arrows.items()
        ),
    ]
    return "digraph funcgrad {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
