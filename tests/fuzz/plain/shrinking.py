"""Makes a failing program shorter, for as long as it fails in the same way."""

import ast

from tests.fuzz.plain.checks import Fault, check


def _edits(tree):
    """Functions that each make `tree` smaller in one place."""
    for node in ast.walk(tree):
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            is_counted = type(node) is ast.While and field == "body"  # Its first lines end it.
            for n in range(len(block) - 1, is_counted - 1, -1) if type(block) is list else ():
                if any(type(x) is ast.Break for x in ast.walk(block[n])) and is_counted and n == 1:
                    continue
                if node is not tree or n < len(block) - 1:
                    for rest in [[], *filter(None, [getattr(block[n], "body", None)])]:
                        yield lambda block=block, n=n, rest=rest: block.__setitem__(
                            slice(n, n + 1), rest
                        )
    result = tree.body[-1]
    while type(total := result.value if type(result) is ast.Return else result) is ast.BinOp:
        yield lambda total=total: setattr(total, "right", ast.Constant(0))
        result = total.left


def _fails(program, kind):
    try:
        check(program)
    except Fault as fault:
        return fault.kind == kind
    except SyntaxError:
        pass
    return False


def shrink(program, kind):
    if program.mode != "value" and _fails(simpler := program._replace(mode="value"), kind):
        program = simpler
    place = 0
    while place < len(edits := list(_edits(tree := ast.parse(program.body)))):
        edits[place]()
        smaller = program._replace(body=ast.unparse(tree))
        if len(smaller.body) < len(program.body) and _fails(smaller, kind):
            program = smaller
        else:
            place += 1
    return program
