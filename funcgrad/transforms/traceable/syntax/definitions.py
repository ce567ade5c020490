"""Finds the source of a code object, makes sure that it still is its source, and rewrites it.

A definition is compiled inside empty copies of the functions and classes around it, so closures,
`super()` and private names come out as they did. Compiled without the rewrite, it must give the
running code again: otherwise the file has changed since it was imported.
"""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import pickle
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from funcgrad.transforms.traceable.syntax import nodes
from funcgrad.transforms.traceable.syntax.outlining import PREFIX, outline
from funcgrad.transforms.traceable.syntax.producers import can_produce, make_producer
from funcgrad.transforms.traceable.syntax.rewriting import Rewriter

_FUTURE = __future__.annotations.compiler_flag
_lock = threading.RLock()

VARIANTS: tuple[dict[int, CodeType | bool], dict[int, CodeType | bool]] = {}, {}
"""By a code object's id, its rewritten form: with Python's own control flow, and outlined. True
stands for the code object itself, and False for one that must run as it is."""

_PRODUCERS: dict[int, Any] = {}
_watchers: dict[int, Any] = {}


class Definition(NamedTuple):
    node: Any
    scopes: tuple[Any, ...]
    """The functions and classes around it, outermost first."""
    imported: Sequence[str]
    """The names that its file imports, whose attributes Python calls in another way."""

    @property
    def owner(self) -> str | None:
        return next((x.name for x in self.scopes[::-1] if type(x) is ast.ClassDef), None)


def remember(code: CodeType, plain: CodeType | bool | None, staged: CodeType | bool | None) -> None:
    tables: Any = *VARIANTS, _PRODUCERS, _watchers

    def forget(_: Any, key: int = id(code)) -> None:
        for table in tables:
            table.pop(key, None)

    _watchers.setdefault(id(code), weakref.ref(code, forget))
    for table, variant in zip(VARIANTS, (plain, staged), strict=True):
        if variant is not None:
            table[id(code)] = variant


def variant(code: CodeType, names: dict[str, Any], staged: bool, hooks: ModuleType) -> Any:
    """What `VARIANTS` should hold for `code`, whose globals are `names`."""
    with _lock, warnings.catch_warnings(action="ignore"):  # Importing the file has given them.
        if id(code) not in VARIANTS[staged]:
            is_original = VARIANTS[False].get(id(code)) is not True
            found = _definition(code, names, is_original)
            if found is None and is_original:
                linecache.checkcache(code.co_filename)
                found = _definition(code, names, is_original)
            made: Any = _rewritten(found, code, staged, hooks) if found else not is_original
            if staged and found and made is False:
                made = variant(code, names, False, hooks)
            remember(code, *((None, made) if staged else (made, None)))
        return VARIANTS[staged][id(code)]


def producer(code: CodeType, names: dict[str, Any], hooks: ModuleType) -> CodeType | None:
    """For a generator function's code: the form that `producers` describes, if it has one."""
    with _lock, warnings.catch_warnings(action="ignore"):
        if id(code) not in _PRODUCERS:
            found = _definition(code, names, VARIANTS[False].get(id(code)) is not True)
            is_able = found is not None and can_produce(found.node)
            remember(code, None, None)
            _PRODUCERS[id(code)] = is_able and _rewritten(found, code, True, hooks, True)  # type: ignore[arg-type]
        return _PRODUCERS[id(code)] or None


def _rewritten(
    found: Definition, code: CodeType, staged: bool, hooks: ModuleType, produces: bool = False
) -> Any:
    try:
        node = pickle.loads(pickle.dumps(found.node))
        if produces:
            make_producer(node)
        if staged:
            outline(node, found.owner)
        made = _compiled(found._replace(node=Rewriter(found.owner, staged).visit(node)), code)
    except (RecursionError, SyntaxError):  # Nested more deeply than Python allows.
        return False
    return made.co_freevars == code.co_freevars and _linked(made, code.co_name, staged, hooks)


@functools.lru_cache(1024)
def rewritten_expression(text: str, hooks: ModuleType) -> CodeType:
    """For `eval`."""
    tree = Rewriter(None, staged=True).visit(ast.parse(text.lstrip(" \t"), "<string>", "eval"))
    code = compile(tree, "<string>", "eval", dont_inherit=True)
    return _linked(code, code.co_name, False, hooks)


def _linked(code: CodeType, name: str, staged: bool, hooks: ModuleType) -> CodeType:
    """With the hooks in place. The bodies that were outlined take their function's name."""
    name = name if code.co_name.startswith(PREFIX) else code.co_name

    def linked(constant: Any) -> Any:
        if type(constant) is CodeType:
            return _linked(constant, name, staged, hooks)
        return hooks if type(constant) is str and constant == nodes.HOOKS else constant

    path = code.co_qualname.split(".<locals>.")
    qualname = ".<locals>.".join(part for part in path if not part.startswith(PREFIX))
    made = code.replace(
        co_consts=tuple(map(linked, code.co_consts)), co_name=name, co_qualname=qualname
    )
    remember(made, True, staged or None)
    return made


def _definition(code: CodeType, names: dict[str, Any], is_original: bool) -> Definition | None:
    file = code.co_filename
    lines = linecache.getlines(names.get("__file__", file) if "<frozen" in file else file, names)
    candidates = _index("".join(lines)).get((code.co_name, code.co_firstlineno), [])
    for found in candidates:
        if not is_original:
            if len(candidates) == 1 or _encloses(found.node.body, code):
                return found
        elif _is_source(found, code):
            return found
        elif _is_source(alone := found._replace(imported=()), code):  # As IPython compiles it.
            return alone
    return None


def _encloses(body: Any, code: CodeType) -> bool:
    """Tells apart the lambdas of one line."""
    starts = [(line, column) for line, _, column, end in code.co_positions() if column and end]
    inside = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return any(start == inside[0] for start in starts) and max(starts) < inside[1]


@functools.lru_cache(32)
def _index(text: str) -> dict[tuple[str, int], list[Definition]]:
    """A file's functions by name and first line. Of those in one line, inner ones come first."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    imports = [x for x in nodes.in_scope(_statements(tree)) if type(x) is ast.alias]
    imported = sorted(nodes.bound_names(imports) - {"*"})
    found: dict[tuple[str, int], list[Definition]] = {}
    pending: list[tuple[Any, tuple[Any, ...]]] = [(tree, ())]
    for node, scopes in pending:
        if isinstance(node, nodes.FUNCTIONS):
            line = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            key = getattr(node, "name", "<lambda>"), line
            found.setdefault(key, []).insert(0, Definition(node, scopes, imported))
        inner = (*scopes, node) if isinstance(node, nodes.SCOPES) else scopes
        pending += [(x, inner) for x in ast.iter_child_nodes(node) if type(x) not in _LEAVES]
    return found


_LEAVES = (ast.Name, ast.Constant)


def _statements(tree: ast.Module) -> list[ast.stmt]:
    """Those that may hold an import. Tables of data can be very long."""
    return [x for x in tree.body if not isinstance(x, (ast.Assign, *nodes.SCOPES))]


def _compiled(found: Definition, like: CodeType) -> CodeType:
    node = found.node
    statement = node if isinstance(node, ast.stmt) else nodes.placed(ast.Expr(node), node)
    free = [ast.Name(name, ast.Store()) for name in like.co_freevars if name != "__class__"]
    body: list[Any] = [statement]
    is_enclosed = any(type(scope) is not ast.ClassDef for scope in found.scopes)
    for scope in reversed([None] * (bool(free) and not is_enclosed) + [*found.scopes]):
        if type(scope) is ast.ClassDef:
            shell: Any = ast.parse(f"class {scope.name}: pass").body[0]
            shell.body, body = body, [shell]
        else:
            homes = [ast.Assign(free, ast.Constant(None))] if free else []  # type: ignore[arg-type]
            body, free = [nodes.definition(getattr(scope, "name", "f"), homes + body, node)], []
    imports = [ast.Import([ast.alias(name)]) for name in found.imported]
    module = ast.Module([nodes.placed(x, node) for x in imports] + body, [])
    whole = compile(module, like.co_filename, "exec", like.co_flags & _FUTURE, dont_inherit=True)
    # Lambdas among the defaults come before the function, and those inside it come after.
    wanted = like.co_name, like.co_firstlineno
    codes = [
        (-depth, n, x) for n, (depth, x) in enumerate(_codes(whole)) if depth > len(found.scopes)
    ]
    return max(x for x in codes if (x[2].co_name, x[2].co_firstlineno) == wanted)[2]


def _codes(code: CodeType, depth: int = 0) -> Iterator[tuple[int, CodeType]]:
    yield depth, code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _codes(constant, depth + 1)


def _is_source(found: Definition, code: CodeType) -> bool:
    try:
        made = _compiled(found, code)
    except (SyntaxError, ValueError):
        return False
    if made.replace(co_flags=code.co_flags) == code:
        return True
    # pytest compiles `assert` in a way of its own. The rest must agree, name by name.
    asserts = [x for x in ast.walk(found.node) if type(x) is ast.Assert]
    skipped = {line for x in asserts for line in range(x.lineno, (x.end_lineno or 0) + 1)}
    is_pytest = any("@pytest_ar" in each.co_names for _, each in _codes(code))
    return is_pytest and _mentions(made, skipped) == _mentions(code, skipped)


def _mentions(code: CodeType, skipped: set[int]) -> set[Any]:
    """The names, constants and operators of each line that is not `skipped`."""
    found = set()
    for _, each in _codes(code):
        for step in dis.get_instructions(each):
            line = step.positions and step.positions.lineno
            is_told = step.opcode in _TELLING or step.opname.endswith("_OP")
            if line and line not in skipped and is_told and type(step.argval) is not CodeType:
                values = step.argval if step.opcode in dis.haslocal else (step.argval,)
                values = values if type(values) is tuple else (values,)
                found |= {(line, x if type(x) is frozenset else repr(x)) for x in values}
    return {pair for pair in found if pair[1] != "None" and "@py" not in pair[1]}


_TELLING = {*dis.hasname, *dis.hasconst, *dis.haslocal} - {dis.opmap.get("LOAD_CLOSURE")}
