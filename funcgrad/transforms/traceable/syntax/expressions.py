"""Turns the expressions that branch or loop into calls of hooks, with lambdas for their parts.

a if c else b         ->   choose(truth(c), lambda: a, lambda: b)
[f(x) for x in xs]    ->   collect(lambda emit: each(xs, lambda item: emit(f(item))))
"""

from __future__ import annotations

import ast
import copy
from typing import Any

from funcgrad.transforms.traceable.syntax.nodes import (
    SCOPES,
    SUSPENSIONS,
    hook,
    is_hook,
    load,
    placed,
    thunk,
)
from funcgrad.transforms.traceable.syntax.rewriting import OPERATORS

_ITEM, _EMIT = "_funcgrad_each", "_funcgrad_emit"
_TAKING_ALL = "sum", "list", "tuple"


def can_move(node: ast.AST, *obstacles: type) -> bool:
    """Whether it means the same inside a lambda."""
    kinds = (*SUSPENSIONS, ast.NamedExpr, *obstacles)
    parts = list(ast.walk(node))
    return not any(isinstance(x, kinds) or getattr(x, "is_async", False) for x in parts)


class Conditions(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, SCOPES) else super().visit(node)

    def test(self, node: Any) -> Any:
        """For an expression of which only the truth matters."""
        if type(node) is ast.BoolOp and can_move(node):
            return self._joined(node, list(map(self.test, node.values)))
        return hook("truth", node, self.visit(node))

    def header(self, node: Any) -> Any:
        """For what a loop runs over. Calls such as `zip` there can keep their length known."""
        is_call = type(node) is ast.Call and not is_hook(node.func)
        if (
            not is_call
            or getattr(node.func, "id", None) == "globals"  # It looks at its caller.
            or ast.GeneratorExp in map(type, node.args)
            or any(type(x) is ast.Starred for x in node.args)
        ):
            return self.visit(node)
        function = hook("header", node, self.visit(node.func))
        keywords = list(map(self.visit, node.keywords))
        call = ast.Call(function, list(map(self.header, node.args)), keywords)
        return placed(call, node)

    def _joined(self, node: ast.BoolOp, values: list[Any]) -> Any:
        name, result = "both" if type(node.op) is ast.And else "either", values[-1]
        for value in values[-2::-1]:
            result = hook(name, node, value, thunk(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        return self._joined(node, node.values) if can_move(node) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if type(node.op) is ast.Not:
            return hook("negation", node, self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not (can_move(node.body) and can_move(node.orelse)):
            return self.generic_visit(node)
        sides = [thunk(self.visit(side)) for side in (node.body, node.orelse)]
        return hook("choose", node, self.test(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        if len(node.ops) == 1 or not can_move(node):
            return node
        names = tuple(f"op_{OPERATORS[type(op)]}" for op in node.ops)
        return hook("chain", node, names, node.left, *map(thunk, node.comparators))

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        # A lambda inside would close over one variable for all items, and here over one for each.
        if not can_move(node, ast.Lambda):
            return self.generic_visit(node)
        return hook("collect", node, self._producer(node))

    def visit_Call(self, node: ast.Call) -> Any:
        first = node.args[0] if node.args else None
        takes_all = getattr(node.func, "id", None) in _TAKING_ALL
        if takes_all and type(first) is ast.Call and not is_hook(first.func):
            items, node.args = self.header(first), node.args[1:]
            self.generic_visit(node)
            node.func = hook("taking_all", node, node.func, items)
            return node
        if type(first) is not ast.GeneratorExp or not can_move(first, ast.Lambda):
            return self.generic_visit(node)
        # Whether the function drains it at once is known only when it is called.
        lazy = thunk(copy.deepcopy(first))
        node.args = node.args[1:]
        self.generic_visit(node)
        node.func = hook("draining", node, node.func, self._producer(first), lazy)
        return node

    def _producer(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        """A lambda that calls its argument with each element, until that gives an `Exit`."""
        step: Any = hook("emit", node.elt, load(_EMIT), self.visit(node.elt))
        for each in reversed(node.generators):
            for condition in reversed(each.ifs):
                step = hook("branch", condition, self.test(condition), thunk(step), None, None)
            if type(each.target) is ast.Name:
                body = thunk(step, each.target.id)
            else:
                single = ast.Tuple([load(_ITEM)], ast.Load())
                unpacking = ast.ListComp(step, [ast.comprehension(each.target, single, [], 0)])
                only = ast.Subscript(unpacking, ast.Constant(0), ast.Load())
                body = thunk(placed(only, node), _ITEM)
            step = hook("each", node, self.header(each.iter), body)
        return thunk(step, _EMIT)
