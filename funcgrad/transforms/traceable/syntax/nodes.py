"""Building the nodes that the rewrites insert, and asking what a piece of code binds and reads."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

HOOKS = "<funcgrad's hooks>"
"""A constant that is replaced by the module of hooks once the code is compiled. So rewritten code
needs no name of ours among its globals."""

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
SCOPES = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SUSPENSIONS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)

Node = TypeVar("Node", bound=ast.AST)


def placed(node: Node, at: Any) -> Node:
    """Gives `node` the position of `at`, and its new parts the start of that position."""
    pending: list[Any] = list(ast.iter_child_nodes(ast.copy_location(node, at)))
    for part in pending:
        if not hasattr(part, "lineno"):
            if "lineno" in part._attributes:
                part.lineno = part.end_lineno = at.lineno
                part.col_offset = part.end_col_offset = at.col_offset
            pending += ast.iter_child_nodes(part)
    return node


def hook(name: str, at: Any, *args: Any) -> ast.expr:
    """A call of a hook. Arguments that are not nodes become constants."""
    function = ast.Attribute(ast.Constant(HOOKS), name, ast.Load())
    nodes = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in args]
    return placed(ast.Call(function, nodes, []), at)


def is_hook(node: ast.AST) -> bool:
    return type(node) is ast.Attribute and getattr(node.value, "value", None) == HOOKS


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(body: ast.expr, *names: str) -> ast.Lambda:
    return placed(ast.Lambda(parameters(*names), body), body)


def definition(name: str, body: list[Any], at: Any, *names: str) -> ast.FunctionDef:
    function: Any = ast.parse("def f(): pass").body[0]
    function.name, function.args, function.body = name, parameters(*names), body or [ast.Pass()]
    return placed(function, at)


def mangled(name: str, owner: str | None) -> str:
    """A name as it is spelled inside the class `owner`."""
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{owner.lstrip('_')}{name}" if is_private and owner and owner.strip("_") else name


def in_scope(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes under `roots`, without the bodies of functions and classes."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        parts = list(ast.iter_child_nodes(node))
        if isinstance(node, SCOPES):
            body = node.body if isinstance(node.body, list) else [node.body]
            parts = [part for part in parts if part not in body]
        pending += parts


def bound_names(roots: Iterable[ast.AST]) -> set[str]:
    """The variables of this scope that `roots` assign or delete."""
    names: set[Any] = set()
    nodes = list(in_scope(roots))
    private = {
        x for each in nodes if type(each) is ast.comprehension for x in ast.walk(each.target)
    }
    for node in nodes:
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Load and node not in private:
                names.add(node.id)
        elif type(node) is ast.alias:
            names.add(node.asname or node.name.partition(".")[0])
        elif type(node) is ast.MatchMapping:
            names.add(node.rest)
        elif isinstance(node, (*SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            names.add(getattr(node, "name", None))
    return names - {None}


def read_names(*roots: ast.AST | None) -> set[str]:
    """The names that `roots` may read or delete, in inner functions too."""
    names: set[str] = set()
    for root in filter(None, roots):
        if type(root) is ast.Name:
            names.update([root.id] * (type(root.ctx) is not ast.Store))
            continue
        inner = read_names(*ast.iter_child_nodes(root))
        if isinstance(root, COMPREHENSIONS):
            targets = [x for each in root.generators for x in ast.walk(each.target)]
            inner -= {x.id for x in targets if type(x) is ast.Name and type(x.ctx) is ast.Store}
            inner |= read_names(root.generators[0].iter)
        elif isinstance(root, FUNCTIONS):
            body = root.body if isinstance(root.body, list) else [root.body]
            own = bound_names(body) | {x.arg for x in ast.walk(root.args) if type(x) is ast.arg}
            inner = inner - own | declared(body, ast.Nonlocal) | read_names(root.args)
        elif type(root) is ast.AugAssign and type(root.target) is ast.Name:
            inner.add(root.target.id)
        names |= inner
    return names


def declared(body: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in in_scope(body) if isinstance(node, kind) for name in node.names}
