"""Turns a generator function into one that calls a loop's body, so that its loops can be converted.

    yield value      ->      left = emit(take, value)
                             if left[0]: return left

That is the way in which the body has left its loop, if it has, and what it has returned.
"""

from __future__ import annotations

import ast
from typing import Any

from funcgrad.transforms.traceable.syntax.nodes import (
    SCOPES,
    SUSPENSIONS,
    hook,
    in_scope,
    load,
    placed,
)

TAKE = "_funcgrad_take"
"""The keyword argument that it gains."""
_LEFT = "_funcgrad_left"


def can_produce(function: Any) -> bool:
    """Each `yield` must be a statement, with no `try` or `with` around it that would see errors."""
    if type(function) is not ast.FunctionDef:
        return False
    nodes = list(in_scope(function.body))
    statements = {x.value for x in nodes if type(x) is ast.Expr and type(x.value) is ast.Yield}
    guards = [x for x in nodes if isinstance(x, ast.Try | ast.TryStar | ast.With)]
    has_result = any(type(x) is ast.Return and x.value is not None for x in nodes)
    is_simple = all(x in statements for x in nodes if isinstance(x, SUSPENSIONS))
    return is_simple and not has_result and statements.isdisjoint(in_scope(guards))


class _Yields(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, SCOPES) else super().visit(node)

    def visit_Return(self, node: ast.Return) -> Any:
        return placed(ast.Return(hook("exhausted", node)), node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if type(node.value) is not ast.Yield:
            return node
        left = hook("emit", node, load(TAKE), node.value.value)
        step = ast.Assign([ast.Name(_LEFT, ast.Store())], left)
        test = ast.Subscript(load(_LEFT), ast.Constant(0), ast.Load())
        return [placed(step, node), placed(ast.If(test, [ast.Return(load(_LEFT))], []), node)]


def make_producer(function: Any) -> None:
    body = [*function.body, placed(ast.Return(), function.body[-1])]
    function.body = _Yields().visit(ast.Module(body, [])).body
    function.args.kwonlyargs.append(placed(ast.arg(TAKE), function))
    function.args.kw_defaults.append(None)
