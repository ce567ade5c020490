"""A generated program: the source of `f`, its inputs, and the transforms to put it under."""

import warnings
from typing import NamedTuple

import numpy as np
from hypothesis import strategies

from tests.fuzz import idioms  # noqa: F401
from tests.fuzz.control import fill
from tests.fuzz.scopes import Draft, Scope

_LAYERS = ("vjp", "vjp", "vjp", "vjp", "jvp", "jvp", "vmap", "vmap", "vmap", "scan", "checkpoint")


class Program(NamedTuple):
    body: str
    inputs: dict
    """For each parameter, the seed, shape and dtype of its argument."""
    layers: list
    """The name and seed of each transform, innermost first."""
    thresholds: int | None = None
    """The seed with which to lower the compiler's thresholds."""

    @property
    def source(self):
        lines = [f"    {line}" for line in self.body.strip("\n").splitlines()]
        return "\n".join([f"def f({', '.join(self.inputs)}):", *lines])

    def __repr__(self):
        return f'Program("""\n{self.body.strip()}\n""", {", ".join(map(repr, self[1:]))})'

    def script(self):
        imports = "from tests.fuzz.checks import check\nfrom tests.fuzz.programs import Program"
        return f"{imports}\n\ncheck({self!r})"


def generate(random):
    """Every choice comes from `random`, which is Python's or Hypothesis's."""
    scope = Scope(Draft(random))
    scope.argument(dtype=scope.dtype("f" if scope.chance(0.8) else "biuf"))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        fill(scope, random.choice([2, 3, 4, 5, 6, 8, 12]))
    results = [*dict.fromkeys(scope.unread)][-4:] + [scope.pick()] * scope.chance(0.3)
    body = "\n".join([*scope.lines, f"return ({', '.join(results or scope.visible[-1:])},)"])
    inputs = {name: how for name, how in scope.draft.inputs.items() if name in body}
    depth = random.choice([0, 1] if scope.draft.limit > 4000 else [0, 0, 1, 1, 1, 1, 2, 2, 3])
    names = [random.choice(_LAYERS) for _ in range(depth - (depth > 1 and "def " in body))]
    has_floats = any(dtype[0] == "f" for *_, dtype in inputs.values())
    is_traced = has_floats and set(names) - {"checkpoint"}  # Or a loop could not index its inputs.
    if not is_traced or scope.chance(0.6):
        names.insert(random.randint(0, len(names)) if scope.chance(0.2) else len(names), "jit")
    layers = [(name, random.randrange(1000)) for name in names]
    thresholds = random.randrange(1000) if scope.draft.limit <= 4000 and scope.chance(0.6) else None
    return Program(body, inputs or scope.draft.inputs, layers, thresholds)


def programs():
    return strategies.randoms(use_true_random=False).map(generate)
