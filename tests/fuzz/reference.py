"""What a generated program means: its source run on NumPy, with Python's own loops and branches."""

import ast
from types import SimpleNamespace

import numpy

import funcgrad.numpy as np
from tests.fuzz.values import DTYPES, sample


def _copied(tree):
    if type(tree) is tuple:
        return tuple(map(_copied, tree))
    return np.array(tree) if np.ndim(tree) else np.array(tree)[()]


def _scan(body, state, rows, reverse):
    results = []
    for place in range(len(rows))[:: -1 if reverse else 1]:
        state, result = body(_copied(state), rows[place])
        results.append(_copied(result))
    columns = zip(*results[:: -1 if reverse else 1], strict=True)
    return _copied(state), tuple(np.stack(column) for column in columns)


def _fori_loop(lower, upper, body, state):
    for step in range(lower, int(upper)):
        state = body(step, _copied(state))
    return _copied(state)


def _while_loop(test, body, state):
    while test(state):
        state = body(_copied(state))
    return _copied(state)


def _switch(index, branches, *operands):
    return _copied(branches[min(max(int(index), 0), len(branches) - 1)](*operands))


CONTROL = SimpleNamespace(
    scan=_scan,
    fori_loop=_fori_loop,
    while_loop=_while_loop,
    switch=_switch,
    cond=lambda test, yes, no, *operands: _switch(bool(test), (no, yes), *operands),
)


def namespace(arrays, control, wide=False):
    """`wide` makes every float a float64."""
    dtypes = DTYPES | ({"f32": numpy.float64} if wide else {})
    return {"np": arrays, "fg": control, "sample": sample, **dtypes}


_ROUNDING = {"sin", "cos", "tanh", "exp", "log", "log1p", "arctan", "sum", "mean", "var", "prod",
             "cumsum", "cumprod", "einsum", "norm", "trapezoid", "gradient",
             "solve", "inv", "cholesky"}  # fmt: skip


class _Disturbing(ast.NodeTransformer):
    def visit(self, node):
        node = self.generic_visit(node)
        is_call = type(node) is ast.Call and getattr(node.func, "attr", "") in _ROUNDING
        if is_call or type(node) is ast.BinOp:
            return ast.Call(ast.Name("disturbed", ast.Load()), [node], [])
        return node


def disturbed(source, seed, precision):
    """The source, and a name that it needs, with made-up rounding errors after each operation."""
    rng = numpy.random.default_rng(seed)

    def disturb(x):
        if getattr(x, "dtype", numpy.dtype(int)).kind != "f":
            return x
        size = 4 * max(precision, numpy.finfo(x.dtype).eps)
        relative, absolute = rng.normal(0, size, (2, *x.shape))
        return x * (1 + relative).astype(x.dtype) + absolute.astype(x.dtype)

    return ast.unparse(_Disturbing().visit(ast.parse(source))), {"disturbed": disturb}
