"""A call of one of SciPy's iterative routines, as the parameter of an equation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import fingerprint
from funcgrad.core.recording import record
from funcgrad.primitives import control
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy.sparse._storage import dense, is_traced, plain
from funcgrad.scipy.sparse.linalg._operators import Bound, Operator


@dataclasses.dataclass(frozen=True, eq=False)
class SolverCall:
    """The operands are those of each operator in turn, and then the `arrays`."""

    function: Callable[..., Any]
    operators: dict[str, Operator]
    arrays: tuple[str, ...]
    options: dict[str, Any]

    @classmethod
    def of(
        cls, function: Any, operators: dict[str, Bound], options: dict[str, Any], **arrays: Array
    ) -> tuple[Self, list[Array]]:
        """Options such as a start or a tolerance may be traced, and have no derivative."""
        options = {name: x for name, x in options.items() if x is not None}
        for name, x in list(options.items()):
            if is_traced(x) or name in ("x0", "v0") and not isinstance(x, str):
                arrays[name] = stop_gradient(dense(options.pop(name)))
        call = cls(
            function,
            {name: operator for name, (operator, _) in operators.items()},
            tuple(arrays),
            {name: plain(x) for name, x in options.items()},
        )
        return call, [
            *(x for _, operands in operators.values() for x in operands),
            *arrays.values(),
        ]

    def split(self, operands: Sequence[Any]) -> dict[str, Any]:
        """By name: a list for each operator, and the operand itself for each array."""
        rest = iter(operands)
        groups = {name: [next(rest) for _ in range(x.count)] for name, x in self.operators.items()}
        return groups | dict(zip(self.arrays, rest, strict=True))

    def bound(self, name: str, operands: Sequence[Array]) -> Bound:
        return self.operators[name], self.split(operands)[name]

    def for_scipy(self, operands: Sequence[Array]) -> dict[str, Any]:
        return self.options | {
            name: self.operators[name].for_scipy(x) if name in self.operators else x.copy()
            for name, x in self.split(operands).items()
        }

    def _key(self) -> Any:
        return fingerprint((self.function, self.operators, self.arrays, self.options))

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __repr__(self) -> str:
        return self.function.__name__


def constant(bound: Bound) -> Bound:
    """For a preconditioner and its like, on which the exact solution does not depend."""
    return bound[0], list(map(stop_gradient, bound[1]))


def one_by_one(
    primitive: Primitive, size: int, mapped: Sequence[bool], *operands: Array, **params: Any
) -> tuple[list[Array], list[bool]]:
    """The batching rule of a primitive that can only take one example at a time: a loop."""
    order = sorted(range(len(operands)), key=mapped.__getitem__)

    def step(*values: Array) -> list[Array]:
        return primitive(*[values[order.index(n)] for n in range(len(order))], **params)

    likes = [Var(operands[n].shape[mapped[n] :], operands[n].dtype) for n in order]
    outs = control.scan(
        *[operands[n] for n in order],
        body=record(step, likes, "vmap")[0],
        length=size,
        reverse=False,
        constants=len(mapped) - sum(mapped),
        carries=0,
    )
    return outs, [True] * len(outs)
