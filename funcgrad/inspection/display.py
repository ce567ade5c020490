"""Shows graphs and programs: as SVG through Graphviz, or as a table where that is missing."""

from __future__ import annotations

import re
from collections.abc import Sequence

from funcgrad.core.ir import Program, describe
from funcgrad.inspection.graphs.dot import to_dot
from funcgrad.inspection.graphs.nodes import Node, Nodes
from funcgrad.inspection.tables import html_table, html_text, text_table
from funcgrad.inspection.text import brief

_HINT = "Pictures need the extra funcgrad[graphs]: pip install pygraphviz"
_HEADER = ("id", "name", "op", "inputs", "type", "value", "grad", "line")
_MOST_ROWS = 60


def to_svg(dot: str) -> str:
    try:
        import pygraphviz
    except ImportError:
        raise ImportError(f"{_HINT}. to_dot() works without it.") from None
    svg = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
    return re.sub(r'(?s)<g [^>]*class="node">.*?</g>', _centred, svg[svg.index("<svg") :])


def _centred(box: re.Match[str]) -> str:
    """Graphviz places each line by its left end, which is off centre in any font but its own."""
    outline = re.search(r'<path [^>]* d="([^"]*)"', box[0])
    if outline is None:
        return box[0]
    xs = list(map(float, re.findall(r"(-?[\d.]+),", outline[1])))
    middle = f'text-anchor="middle" x="{(min(xs) + max(xs)) / 2:.1f}"'
    return re.sub(r'(<text [^>]*)text-anchor="start" x="[^"]*"', rf"\1{middle}", box[0])


def _row(node: Node) -> list[str]:
    inputs = " ".join(f"#{x.id}" for x in node.inputs[:6]) + " …" * (len(node.inputs) > 6)
    value, grad = ("" if x is None else brief(x) for x in (node.value, node.grad))
    place = str(node.source or "")
    return [f"#{node.id}", node.name or "", node.op, inputs, describe(node), value, grad, place]


def _table(nodes: Sequence[Node]) -> tuple[list[str], list[list[str]]]:
    """Without the middle of a long graph, or columns that are empty."""
    if len(nodes) <= _MOST_ROWS:
        rows = list(map(_row, nodes))
    else:
        half, gap = _MOST_ROWS // 2, ["…", "", f"{len(nodes) - _MOST_ROWS} more"] + [""] * 5
        rows = [*map(_row, nodes[:half]), gap, *map(_row, nodes[-half:])]
    used = [n for n in range(len(_HEADER)) if any(row[n] for row in rows)]
    return [_HEADER[n] for n in used], [[row[n] for n in used] for row in rows]


def node_text(nodes: Sequence[Node]) -> str:
    return text_table(*_table(nodes))


def bundle(nodes: Nodes, text: str) -> dict[str, str]:
    """What Jupyter's `_repr_mimebundle_` returns."""
    try:
        return {"text/plain": text, "image/svg+xml": to_svg(to_dot(nodes))}
    except ImportError:
        return {"text/plain": text, "text/html": html_table(*_table(nodes.all)) + html_text(_HINT)}


def program_bundle(program: Program) -> dict[str, str]:
    names = dict(enumerate(program.input_names))
    labels = [(names.get(n, f"input {n}"), var) for n, var in enumerate(program.inputs)]
    return bundle(Nodes(program, labels=labels), repr(program))
