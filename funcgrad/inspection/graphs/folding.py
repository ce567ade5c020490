"""Draws a large graph by its code: a frame for each function and a box for each of its lines, or
if those are too many, a box for each function."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from funcgrad.inspection.graphs.nodes import Node, Nodes, function_of, is_derivative
from funcgrad.inspection.graphs.picture import Arrows, Box, Frame, box_of, kind_of
from funcgrad.inspection.text import brief, is_finite

_MOST_FOLDS = 40
_MOST_INPUTS = 10
_MOST_ARROWS = 160
_OTHERS = "other functions"


def _by_line(node: Node) -> Hashable:
    return function_of(node), node.source, is_derivative(node)


def _by_function(node: Node) -> Hashable:
    return function_of(node), is_derivative(node)


def _argument(node: Node) -> str:
    return re.split(r"[\[.#]", node.name or "inputs")[0]


def _grouped(nodes: Sequence[Node], key: Callable[[Node], Hashable]) -> list[list[Node]]:
    groups = collections.defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    return list(groups.values())


def _fold(title: str, nodes: Sequence[Node]) -> Box:
    counts = collections.Counter(node.op for node in nodes).most_common()
    lines = [", ".join(f"{count} {op}" for op, count in counts[:3]) + ", …" * (len(counts) > 3)]
    names = [node.name for node in nodes if node.name and node.op != "input"]
    if names:
        lines.append(names[0] if len(names) == 1 else f"{names[0]} … {names[-1]}")
    broken = [node for node in nodes if kind_of(node) == "nan"]
    if broken:
        lines.append(f"{len(broken)} not finite, from #{broken[0].id} on")
    sizes = np.array([np.abs(x.grad).max(initial=0) for x in nodes if x.grad is not None])
    gradient = f"|grad| {brief(sizes, limit=0)}" if len(sizes) else ""
    kind = "derivative" if is_derivative(nodes[0]) else "fold"
    kind = "input" if nodes[0].op == "input" else kind
    return Box("nan" if broken or not is_finite(sizes) else kind, title, lines, gradient)


class Folded:
    """Constants are left out."""

    def __init__(self, nodes: Nodes) -> None:
        self.frame = Frame(f"{len(nodes.all):,} nodes, folded by function")
        self._homes: dict[Node, str] = {}
        self._results = set(nodes.outputs)
        self._add_inputs(nodes.inputs)
        made = [node for node in nodes.all if node.op not in ("input", "constant")]
        if len(lines := _grouped(made, _by_line)) <= _MOST_FOLDS:
            self._add_lines(lines)
        else:
            self._add_functions(_grouped(made, _by_function))
        self.arrows = self._arrows(made)

    def _add(self, frame: Frame, box: Box, group: Sequence[Node]) -> None:
        box.is_result = not self._results.isdisjoint(group)
        frame.boxes[key := f"n{group[0].id}"] = box
        self._homes.update(dict.fromkeys(group, key))

    def _add_inputs(self, inputs: Sequence[Node]) -> None:
        for key in (id, _argument, lambda _: "inputs"):
            if len(groups := _grouped(inputs, key)) <= _MOST_INPUTS:
                break
        for group in groups:
            box = box_of(group[0], False) if len(group) == 1 else _fold(str(key(group[0])), group)
            self._add(self.frame, box, group)

    def _add_lines(self, groups: Sequence[Sequence[Node]]) -> None:
        frames: dict[str, Frame] = {}
        for group in groups:
            name, source = _function_title(group[0]), group[0].source
            box = _fold((source.text or str(source)) if source else name, group)
            self._add(frames.setdefault(name, Frame(name)), box, group)
        self.frame.frames += frames.values()

    def _add_functions(self, groups: list[list[Node]]) -> None:
        groups.sort(key=len, reverse=True)
        for group in groups[:_MOST_FOLDS]:
            self._add(self.frame, _fold(_function_title(group[0]), group), group)
        if rest := [node for group in groups[_MOST_FOLDS:] for node in group]:
            self._add(self.frame, _fold(_OTHERS, rest), rest)

    def _arrows(self, made: Sequence[Node]) -> Arrows:
        homes, counts, flowing = self._homes, collections.Counter[tuple[str, str]](), set()
        for node in made:
            for x in node.inputs:
                if x in homes and homes[x] != homes[node]:
                    counts[ends := (homes[x], homes[node])] += 1
                    if x.needs_grad and node.needs_grad:
                        flowing.add(ends)
        kept = {ends for ends, _ in counts.most_common(_MOST_ARROWS)}
        return {ends: ends in flowing for ends in counts if ends in kept}


def _function_title(node: Node) -> str:
    return "derivative of " * is_derivative(node) + (function_of(node) or "the function")
