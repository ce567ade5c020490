"""Sends a function's calls, operators, reads and stores through the hooks.

    self.v[i] = math.cos(t) * r   ->   items(attribute(self, "v"))[i] = mul(
                                           callee(attribute(math, "cos"))(t), r)

The call itself stays in the user's frame, and every new node has the position of the old one.
"""

from __future__ import annotations

import ast
from typing import Any

from funcgrad.transforms.traceable.syntax.nodes import (
    FUNCTIONS,
    bound_names,
    declared,
    hook,
    is_hook,
    load,
    mangled,
    placed,
    thunk,
)

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.In: "in", ast.NotIn: "not_in", ast.Is: "is", ast.IsNot: "is_not",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip

_NOT_RICH = (ast.In, ast.NotIn, ast.Is, ast.IsNot)
_SHARED = "_funcgrad_assigned"

_UNEVALUATED = ("annotation", "returns", "type_params", "pattern")
"""Fields that are kept as text, or that must stay dotted names."""


class Rewriter(ast.NodeTransformer):
    def __init__(self, owner: str | None, staged: bool = False) -> None:
        self.owner = owner
        """The class whose private names are in force."""
        self.staged = staged
        """A value may stand for None, or for another constant."""

    def generic_visit(self, node: Any) -> Any:
        kept = {name: vars(node).pop(name) for name in _UNEVALUATED if name in vars(node)}
        super().generic_visit(node)
        vars(node).update(kept)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        outer, self.owner = self.owner, node.name
        self.generic_visit(node)
        self.owner = outer
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        notes = self._notes(node)
        self.generic_visit(node)
        start = ast.get_docstring(node, False) is not None
        node.body[start:start] = notes
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def _notes(self, node: Any) -> list[ast.stmt]:
        """Tells the journal of the variables outside the function that it may rebind, and of its
        own that inner functions may. A lambda that names them hands over their cells."""
        own: set[str] = getattr(node, "own", set())
        names, cells = declared(node.body, ast.Global), declared(node.body, ast.Nonlocal) - own
        inner = [x for x in ast.walk(node) if isinstance(x, FUNCTIONS) and not hasattr(x, "own")]
        shared = {
            name
            for each in inner
            if each is not node and type(each) is not ast.Lambda
            for name in declared(each.body, ast.Nonlocal)  # type: ignore[arg-type]
        }
        calls, at = [], node.body[0]

        def naming(variables: set[str]) -> ast.expr:
            return thunk(placed(ast.Tuple([*map(load, sorted(variables))], ast.Load()), at))

        if node.args.kwarg:
            calls.append(hook("new", at, placed(load(node.args.kwarg.arg), at)))
        if names or cells:
            spelled = tuple(mangled(name, self.owner) for name in sorted(names))
            calls.append(hook("rebinding", at, naming(cells), spelled))
        if shared and not hasattr(node, "own"):
            local = bound_names(node.body) | {
                x.arg for x in ast.walk(node.args) if type(x) is ast.arg
            }
            calls.append(hook("new_cells", at, naming(shared & local - names - cells)))
        return [placed(ast.Expr(call), at) for call in calls]

    def visit_Call(self, node: ast.Call) -> Any:
        function = node.func
        if is_hook(function):
            node.args = list(map(self.visit, node.args))
            return node
        self.generic_visit(node)
        if type(function) is ast.Attribute:
            _start_at_name(node, function)
        node.func = hook("callee", node, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        node.value = self.visit(node.value)
        if type(node.ctx) is not ast.Load:
            node.value = hook("attributes", node, node.value)
            return node
        _start_at_name(node, node)
        return hook("attribute", node, node.value, mangled(node.attr, self.owner))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if type(node.ctx) is ast.Load:
            return hook("item", node, node.value, node.slice)
        node.value = hook("items", node, node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if type(node.left) is type(node.right) is ast.Constant:
            return node
        return hook(f"op_{OPERATORS[type(node.op)]}", node, node.left, node.right)

    def _test(self, node: Any) -> Any:
        """For an expression of which only the truth matters."""
        if type(node) is ast.BoolOp:
            node.values = list(map(self._test, node.values))
            return node
        is_truth = isinstance(node, ast.Compare | ast.Constant) or _is_negation(node)
        is_truth = is_truth or (type(node) is ast.Call and is_hook(node.func))
        return self.visit(node) if is_truth else hook("tested", node, self.visit(node))

    def _testing(self, node: Any, field: str = "test") -> Any:
        test = vars(node).pop(field)
        setattr(self.generic_visit(node), field, test and self._test(test))
        return node

    visit_If = visit_While = visit_IfExp = visit_Assert = _testing

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = hook("matched", node.subject, node.subject) if self.staged else node.subject
        return node

    def visit_match_case(self, node: ast.match_case) -> Any:
        return self._testing(node, "guard")

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        node.values[:-1] = [hook("judged", value, value) for value in node.values[:-1]]
        return hook("chosen", node, node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if _is_negation(node):
            return self._testing(node, "operand")
        self.generic_visit(node)
        if type(node.operand) is ast.Constant:
            return node
        return hook(f"op_{OPERATORS[type(node.op)]}", node, node.operand)

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        name, right = OPERATORS[type(node.ops[0])], node.comparators[0]
        is_none = type(right) is ast.Constant and right.value is None and not self.staged
        if len(node.ops) > 1 and not any(isinstance(op, _NOT_RICH) for op in node.ops):
            operands = [hook("Compared", x, x) for x in (node.left, *node.comparators)]
            node.left, *node.comparators = operands
        if len(node.ops) > 1 or (name[:2] == "is" and is_none):
            return node
        return hook(f"op_{name}", node, node.left, right)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, name, value = node.target, OPERATORS[type(node.op)], self.visit(node.value)
        if isinstance(target, ast.Name):
            result = hook(f"op_i{name}", node, placed(load(target.id), target), value)
            return placed(ast.Assign([target], result), node)
        owner = self.visit(target.value)
        if isinstance(target, ast.Attribute):
            opened = hook("open_attribute", target, owner, mangled(target.attr, self.owner))
        else:
            opened = hook("open_item", target, owner, self.visit(target.slice))
        return placed(ast.Expr(hook("update", node, opened, f"op_i{name}", value)), node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        patterns = list(map(_pattern, node.targets))
        if len(patterns) > 1 and any(patterns):
            first = ast.Assign([ast.Name(_SHARED, ast.Store())], node.value)
            others = [ast.Assign([target], load(_SHARED)) for target in node.targets]
            steps = [first, *others, ast.Delete([ast.Name(_SHARED, ast.Del())])]
            return [self.visit(placed(step, node)) for step in steps]
        is_display = type(node.value) is ast.Tuple and not any(patterns[0] or ())
        self.generic_visit(node)
        if patterns[0] and not is_display:
            node.value = hook("unpacked", node.value, node.value, patterns[0])
        return node

    def _iterating(self, node: Any, field: str) -> Any:
        iterable = getattr(self.generic_visit(node), field)
        setattr(node, field, hook("iterable", iterable, iterable))
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> Any:
        if not (pattern := _pattern(node.target)):
            return self._iterating(node, "iter")
        self.generic_visit(node)
        node.iter = hook("each_unpacked", node.iter, node.iter, pattern)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        conditions, node.ifs = list(map(self._test, node.ifs)), []
        node = self.generic_visit(node) if node.is_async else self.visit_For(node)
        node.ifs = conditions
        return node

    def visit_Starred(self, node: ast.Starred) -> Any:
        is_read = type(node.ctx) is ast.Load
        return self._iterating(node, "value") if is_read else self.generic_visit(node)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> Any:
        return self._iterating(node, "value")

    def _making(self, node: Any) -> Any:
        return hook("new", node, self.generic_visit(node))

    visit_ListComp = visit_GeneratorExp = _making

    def visit_List(self, node: ast.List) -> Any:
        return self._making(node) if type(node.ctx) is ast.Load else self.generic_visit(node)

    def visit_Dict(self, node: ast.Dict) -> Any:
        node.keys = [x and _as_key(x) for x in node.keys]
        return self._making(node)

    def visit_DictComp(self, node: ast.DictComp) -> Any:
        node.key = _as_key(node.key)
        return self._making(node)

    def visit_Set(self, node: ast.Set) -> Any:
        if all(type(x) is ast.Constant for x in node.elts):
            return self._making(node)
        return hook("set_of", node, self.visit(placed(ast.List(node.elts, ast.Load()), node)))

    def visit_SetComp(self, node: ast.SetComp) -> Any:
        items = placed(ast.ListComp(node.elt, node.generators), node)
        return hook("set_of", node, self.visit(items))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        self.generic_visit(node)
        node.value = hook("shown", node.value, node.value)
        return node

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        for each in node.items:
            if not hasattr(node, "ours"):
                each.context_expr = hook("managed", each.context_expr, each.context_expr)
        return node

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        if node.handlers:
            first = node.handlers[0]
            handler = ast.ExceptHandler(hook("uncatchable", first), None, [ast.Raise()])
            node.handlers.insert(0, placed(handler, first))
        return node

    def visit_TryStar(self, node: ast.TryStar) -> Any:
        self.generic_visit(node)
        for handler in node.handlers:
            handler.body.insert(0, placed(ast.Expr(hook("raise_ours", handler)), handler))
        return node


def _is_negation(node: ast.AST) -> bool:
    return type(node) is ast.UnaryOp and type(node.op) is ast.Not


def _as_key(node: ast.expr) -> ast.expr:
    return node if type(node) is ast.Constant else hook("as_key", node, node)


def _pattern(target: ast.expr) -> Any:
    """The `protocols.Pattern` of a target. None if it does not unpack."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple("*" if type(x) is ast.Starred else _pattern(x) for x in target.elts)
    return None


def _start_at_name(node: Any, attribute: ast.Attribute) -> None:
    """In a chain of methods over several lines, Python blames the line of the method's name."""
    if attribute.end_lineno is not None and node.lineno < attribute.end_lineno:
        node.lineno = attribute.end_lineno
        node.col_offset = max((attribute.end_col_offset or 0) - len(attribute.attr), 0)
        if node.end_lineno == node.lineno:
            node.col_offset = min(node.col_offset, node.end_col_offset)
