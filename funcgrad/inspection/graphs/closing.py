"""Draws each call of a library function as one node: `less_equal` and `where` become `relu`."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection, Iterator, Sequence

from funcgrad.inspection.graphs.nodes import Node, Nodes, is_derivative


def _calls(nodes: Sequence[Node], opened: Collection[str]) -> Iterator[tuple[str, list[Node]]]:
    """Runs of nodes from one line and function. Coming back to the first step starts a new call."""
    run: list[Node] = []
    for node in nodes:
        if node.op == "constant":
            continue
        if run and not _continues(run, node):
            yield _name(run[0]), run
            run = []
        if _name(node) and _name(node) not in opened:
            run.append(node)
    if run:
        yield _name(run[0]), run


def _call(node: Node) -> tuple[str, int]:
    source = node._equation and node._equation.source
    return (source and source.library_call) or ("", 0)


def _name(node: Node) -> str:
    return _call(node)[0]


def _continues(run: list[Node], node: Node) -> bool:
    first, own = run[0]._equation, node._equation
    if first is None or own is None or own.source != first.source or _name(node) != _name(run[0]):
        return False
    is_first_step = own.primitive is first.primitive and _call(node) == _call(run[0])
    return own is first or is_derivative(node) or not is_first_step


def closed(nodes: Nodes, opened: Collection[str] = ()) -> Nodes:
    """A copy without the values that stay inside a call. The rest keep their ids."""
    calls = [
        (name, run) for name, run in _calls(nodes.all, opened) if len(run) > 1 or name[0].isupper()
    ]
    home = {node: n for n, (_, run) in enumerate(calls) for node in run}
    shown = {*nodes.outputs, *(run[-1] for _, run in calls)}
    for node in nodes.all:
        shown.update([node] if node.name or (node not in home and node.op != "constant") else [])
        for x in node.inputs:
            is_own_number = x.op == "constant" and not x.shape and node in home
            if not is_own_number and (x not in home or home[x] != home.get(node)):
                shown.add(x)
    reached: dict[Node, dict[Node, None]] = {}
    """The shown nodes that stand for each node: itself, or those that it was made from."""
    for node in nodes.all:
        if node in home:
            inputs = dict.fromkeys(each for x in node.inputs for each in reached[x])
            assert node._equation is not None
            op = "derivative of " * is_derivative(node) + calls[home[node]][0]
            bare = node._equation._replace(params={})
            new = dataclasses.replace(node, op=op, inputs=tuple(inputs), _equation=bare)
        else:
            inputs = {}
            new = dataclasses.replace(
                node, inputs=tuple(y for x in node.inputs for y in reached[x])
            )
        reached[node] = {new: None} if node in shown else inputs
    result = copy.copy(nodes)
    result.all, result.inputs, result.outputs = (
        [new for node in each if node in shown for new in reached[node]]
        for each in (nodes.all, nodes.inputs, nodes.outputs)
    )
    result.of = {var: next(iter(reached[node])) for var, node in nodes.of.items() if node in shown}
    return result
