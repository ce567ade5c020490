"""A graph in figures: operations, bytes, and where gradients vanish or explode."""

from __future__ import annotations

import collections
from collections.abc import Sequence

import numpy as np

from funcgrad.core.ir import describe
from funcgrad.inspection.graphs.nodes import Node
from funcgrad.inspection.tables import html_table, html_text, text_table
from funcgrad.inspection.text import is_finite

DRIFT = 1e6
"""A gradient this many times smaller or larger than the seed has vanished or exploded."""

_MOST_ROWS = 16
_OPERATIONS = ("operation", "count", "memory")
_GRADIENTS = ("value", "type", "largest |grad|", "", "line")


def _size(node: Node) -> float:
    return float(np.abs(np.asarray(node.grad)).max(initial=0))


def _memory(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def _title(node: Node) -> str:
    return node.name or f"#{node.id} {node.op}"


def _feeding(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """The nodes with a gradient that lie on a path to the result."""
    live = set(outputs)
    for node in reversed(nodes):
        if node in live and node.needs_grad:
            live.update(node.inputs)
    return [node for node in nodes if node in live and node.grad is not None]


class Summary:
    """A graph in figures. It prints as tables, and says nothing of gradients until `backward`."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        made = [node for node in nodes if node.op not in ("input", "constant")]
        # The results of one loop are several nodes but a single operation.
        operations = {id(node._equation): node.op for node in made}.values()
        self.operations = dict(collections.Counter(operations).most_common())
        """How often each operation ran."""
        self.bytes = sum(node.value.nbytes for node in nodes)
        """The size of all values together."""
        self._memory = collections.Counter[str]()
        for node in made:
            self._memory[node.op] += node.value.nbytes
        self._count, self._flowing = len(nodes), _feeding(nodes, outputs)
        seed = max((_size(node) for node in outputs if node.grad is not None), default=0)
        self.vanishing = tuple(x for x in self._flowing if _size(x) < seed / DRIFT)
        """The nodes whose gradient is under a millionth of the seed."""
        self.exploding = tuple(x for x in self._flowing if not _size(x) <= seed * DRIFT)
        """The nodes whose gradient is over a million times the seed, or not finite."""

    def _findings(self) -> list[str]:
        total = sum(self.operations.values())
        lines = [f"{self._count} nodes, {total} operations, {_memory(self.bytes)} of values."]
        for verb, nodes in (("vanish", self.vanishing), ("explode", self.exploding)):
            if nodes:
                first = nodes[-1]
                place = f" ({first.source})" if first.source else ""
                lines.append(
                    f"Gradients {verb} at {len(nodes)} of {len(self._flowing)} values. Going "
                    f"backward, the first is {_title(first)}{place}, at {_size(first):.1e}."
                )
        return lines

    def _operation_rows(self) -> list[list[str]]:
        return [[op, str(n), _memory(self._memory[op])] for op, n in self.operations.items()]

    def _gradient_rows(self) -> list[list[str]]:
        """For the named values, evenly thinned, and the first of each kind of trouble."""
        named = [node for node in self._flowing if node.name]
        places = np.linspace(0, len(named) - 1, min(len(named), _MOST_ROWS)).round().astype(int)
        shown = {*(named[n] for n in places), *self.vanishing[-1:], *self.exploding[-1:]}
        states = dict.fromkeys(self.vanishing, "vanishes")
        states |= {x: "explodes" if is_finite(x.grad) else "not finite" for x in self.exploding}
        return [
            [_title(x), describe(x), f"{_size(x):.1e}", states.get(x, ""), str(x.source or "")]
            for x in sorted(shown, key=lambda node: node.id)
        ]

    def _tables(self) -> list[tuple[Sequence[str], list[list[str]]]]:
        tables = [(_OPERATIONS, self._operation_rows()), (_GRADIENTS, self._gradient_rows())]
        return [(header, rows) for header, rows in tables if rows]

    def __repr__(self) -> str:
        return "\n\n".join(["\n".join(self._findings()), *(text_table(*t) for t in self._tables())])

    def _repr_html_(self) -> str:
        return html_text("\n".join(self._findings())) + "".join(
            html_table(*t) for t in self._tables()
        )
