"""A `match` on values as the chain of `if`s that it means, which can then be converted."""

from __future__ import annotations

import ast
from typing import Any

from funcgrad.transforms.traceable.syntax.nodes import SCOPES, load, placed


def _test(pattern: Any, subject: str) -> Any:
    """None for a pattern that binds a name, or takes its subject apart."""
    kind = type(pattern)
    if kind is ast.MatchValue:
        return ast.Compare(load(subject), [ast.Eq()], [pattern.value])
    if kind is ast.MatchSingleton:
        return ast.Compare(load(subject), [ast.Is()], [ast.Constant(pattern.value)])
    if kind is ast.MatchOr:
        tests = [_test(each, subject) for each in pattern.patterns]
        return None if None in tests else ast.BoolOp(ast.Or(), tests)
    return ast.Constant(True) if kind is ast.MatchAs and pattern.name is None else None


class Matches(ast.NodeTransformer):
    """For the statements of one function, without those of the scopes inside it."""

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*SCOPES, ast.expr)) else super().visit(node)

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        return _as_branches(node) or node


def _as_branches(node: ast.Match) -> list[Any] | None:
    subject = f"_funcgrad_subject_{node.lineno}"
    chain: list[Any] = []
    for case in reversed(node.cases):
        if (test := _test(case.pattern, subject)) is None:
            return None
        if case.guard is not None:
            test = ast.BoolOp(ast.And(), [test, case.guard])
        branch = ast.copy_location(ast.If(test, case.body, chain), case.pattern)
        chain = case.body if type(test) is ast.Constant else [ast.fix_missing_locations(branch)]
    named = ast.Assign([ast.Name(subject, ast.Store())], node.subject)
    return [placed(named, node.subject), *chain]
