"""Makes a failing program shorter, for as long as it fails in the same way."""

import ast
import re

from tests.fuzz.checks import build, check
from tests.fuzz.values import NAMES


def failure(program):
    """The kind of failure, or None."""
    try:
        check(program)
    except Exception as error:
        return type(error), str(error).split(":")[0] * isinstance(error, AssertionError)
    return None


def _blocks(tree):
    return [node.body for node in ast.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef)]


def _run(program):
    f, arguments = build(program, [], plain=True)
    return f(*arguments)


def _with_body(program, body):
    used = {name: how for name, how in program.inputs.items() if re.search(rf"\b{name}\b", body)}
    return program._replace(body=body, inputs=used or program.inputs)


def _smaller(program):
    if program.thresholds is not None:
        yield program._replace(thresholds=None)
    for n in range(len(program.layers)):
        if len(program.layers) > 1:
            yield program._replace(layers=program.layers[:n] + program.layers[n + 1 :])
    *lines, last = program.body.strip().splitlines()
    results = re.findall(r"\w+", last)[1:]
    names = re.findall(r"\bv\d+", " ".join(s.split("=")[0] for s in lines if s[:1] != " "))
    for name in results if len(results) > 1 else names[: (names + results).index(results[0])]:
        yield _with_body(program, "\n".join([*lines, f"return ({name},)"]))
    for n, block in enumerate(_blocks(ast.parse(program.body))):
        for place in reversed(range(len(block) - 1)):
            del _blocks(tree := ast.parse(program.body))[n][place]
            yield _with_body(program, ast.unparse(tree))
    for n, line in enumerate(lines):
        if found := re.match(r"(v\d+) = .*[ (\[]", line):
            (x,) = _run(program._replace(body="\n".join([*lines[: n + 1], f"return {found[1]},"])))
            inputs = program.inputs | {f"x{found[1]}": (n + 1, x.shape, NAMES[x.dtype])}
            body = "\n".join([*lines[:n], f"{found[1]} = +x{found[1]}", *lines[n + 1 :], last])
            yield _with_body(program._replace(inputs=inputs), body)


def _is_valid(program):
    try:
        _run(program)
    except Exception:
        return False
    return True


def shrink(program):
    kind = failure(program)
    while smaller := next(
        (p for p in _smaller(program) if _is_valid(p) and failure(p) == kind), None
    ):
        program = smaller
    return program
