"""What a picture holds, before layout: boxes, arrows and frames. Draws a graph node by node."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from funcgrad.core.ir import Equation, Program, Var, describe, format_parameter, inner_programs
from funcgrad.inspection.graphs.nodes import Node, Nodes, is_derivative
from funcgrad.inspection.text import brief, is_finite
from funcgrad.primitives.control import FLOW

MOST_BOXES = 120
"""A larger graph is folded."""


@dataclasses.dataclass
class Box:
    kind: str
    """"input", "constant", "operation", "derivative", "fold" or "nan"."""
    title: str
    lines: Sequence[str] = ()
    gradient: str = ""
    is_result: bool = False


@dataclasses.dataclass
class Frame:
    title: str = ""
    boxes: dict[str, Box] = dataclasses.field(default_factory=dict)
    frames: list[Frame] = dataclasses.field(default_factory=list)


Arrows = dict[tuple[str, str], bool]
"""From box to box, and whether a derivative flows back along it."""


def kind_of(node: Node) -> str:
    if not is_finite(node.value) and node.op != "constant":
        return "nan"
    if node.op in ("input", "constant"):
        return node.op
    return "derivative" if is_derivative(node) else "operation"


def _operation(node: Node) -> str:
    params = node._equation.params if node._equation else {}
    shown = [f"{key}={format_parameter(params[key])}" for key in ("axes", "axis") if key in params]
    shown += [format_parameter(params["key"])] if "key" in params else []
    is_whole = node.op in ("sum", "max", "min", "prod") and not node.shape
    return node.op if is_whole else " ".join([node.op, *shown])


def box_of(node: Node, is_result: bool) -> Box:
    value = "" if node.value is None else brief(node.value)
    if node.op == "constant" and not node.shape:
        return Box(
            "constant", f"{node.name} = {value}" if node.name else value, is_result=is_result
        )
    title = node.op if node.op == "constant" else _operation(node)
    if node.name:
        title = node.name if node.op in ("input", "constant", "name") else f"{node.name} = {title}"
    lines = [f"{describe(node)}  {value}".rstrip()]
    kind = kind_of(node)
    if kind == "nan" and node.source and all(is_finite(x.value) for x in node.inputs):
        lines.append(f"first at {node.source}")
    gradient = "" if node.grad is None else f"grad {brief(node.grad)}"
    return Box(kind if is_finite(node.grad) else "nan", title, lines, gradient, is_result)


def _bodies(equation: Equation | None) -> Iterator[tuple[str, Program]]:
    if equation is None or equation.primitive not in FLOW:
        return
    params = equation.params
    if "branches" in params:
        yield from ((f"branch {n}", each) for n, each in enumerate(params["branches"]))
    elif "test" in params:
        yield from (("while test", params["test"]), ("while body", params["body"]))
    else:
        yield (
            f"scan body, {params['length']} steps{' backward' * params['reverse']}",
            params["body"],
        )


def _input_labels(equation: Equation, body: Program) -> list[tuple[str, Var]]:
    if "constants" not in equation.params:
        return [("operand", var) for var in body.inputs]
    constants = equation.params["constants"]
    rows = constants + equation.params.get("carries", len(body.inputs))
    kinds = [
        "fixed" if n < constants else "carry" if n < rows else "row"
        for n in range(len(body.inputs))
    ]
    return list(zip(kinds, body.inputs, strict=True))


def _size(program: Program) -> int:
    inner = (body for each in program.equations for body in inner_programs(each.params))
    return len(program) + len(program.inputs) + sum(map(_size, inner))


class Detailed:
    """A box for each node, and a frame for the body of each loop or branch while there is room."""

    def __init__(self, nodes: Nodes, prepared: Callable[[Nodes], Nodes]) -> None:
        """`prepared` does to the nodes of a body what has been done to `nodes`."""
        self._prepared = prepared
        self.frame = Frame()
        self.arrows: Arrows = {}
        self._room = MOST_BOXES - len(nodes.all)
        self._draw(nodes, "n", self.frame)

    def _draw(self, nodes: Nodes, prefix: str, frame: Frame) -> None:
        results = set(nodes.outputs) if frame is self.frame else set()
        opened: dict[int, list[list[str]]] = {}
        for node in nodes.all:
            key = f"{prefix}{node.id}"
            frame.boxes[key] = box_of(node, node in results)
            feeders = [(f"{prefix}{x.id}", x.needs_grad) for x in node.inputs]
            equation = node._equation
            if (
                node.op != "constant"
                and equation is not None
                and equation.primitive in FLOW
                and equation.params
            ):
                if id(equation) not in opened:
                    opened[id(equation)] = self._open(equation, feeders, key, frame)
                if ends := opened[id(equation)]:
                    place = next(n for n, x in enumerate(equation.outputs) if nodes.of[x] is node)
                    # A branch's index chooses the result; a loop's test has no result of its own.
                    index = feeders[:1] if node.op == "cond" else []
                    feeders = index + [(each[min(place, len(each) - 1)], True) for each in ends]
            self.arrows.update(
                {(start, key): flows and node.needs_grad for start, flows in feeders}
            )

    def _open(
        self, equation: Equation, feeders: Sequence[tuple[str, bool]], key: str, frame: Frame
    ) -> list[list[str]]:
        """Draws the equation's bodies, and returns the boxes of each one's results."""
        bodies, ends = list(_bodies(equation)), []
        size = sum(_size(body) for _, body in bodies)
        if size > self._room:
            return []
        self._room -= size
        for n, (title, body) in enumerate(bodies):
            inner = self._prepared(Nodes(body, labels=_input_labels(equation, body)))
            prefix = f"{key}b{n}n"
            frame.frames.append(Frame(title))
            self._draw(inner, prefix, frame.frames[-1])
            used = {x for node in inner.all for x in node.inputs}.union(inner.outputs)
            given = feeders[len(feeders) - len(inner.inputs) :]
            for (start, flows), node in zip(given, inner.inputs, strict=True):
                if node in used:
                    self.arrows[start, f"{prefix}{node.id}"] = flows
                else:
                    del frame.frames[-1].boxes[f"{prefix}{node.id}"]
            ends.append([f"{prefix}{node.id}" for node in inner.outputs])
        return ends
