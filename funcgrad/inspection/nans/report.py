"""What `find_nan` returns."""

from __future__ import annotations

import dataclasses

from funcgrad.core.ir import Array, describe
from funcgrad.inspection.tables import html_text
from funcgrad.inspection.text import Location, brief, quoted, subscript


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NanReport:
    """The operation that made a NaN or an infinity. It prints as a few sentences."""

    op: str
    """The operation; "input" or "constant" if the value was not finite to begin with; "unknown"
    if the function cannot be traced."""
    source: Location | None
    in_derivative: bool
    """Whether it is part of that line's derivative, and not of its value."""
    inputs: tuple[Array, ...]
    value: Array
    index: tuple[int, ...]
    """The entry of `value` that is not finite."""
    steps: tuple[int, ...] = ()
    """The step of each enclosing loop, outermost first, counted from 0."""
    _cause: str = ""
    _sequel: str = ""

    @property
    def step(self) -> int | None:
        """The step of the innermost loop."""
        return self.steps[-1] if self.steps else None

    def __repr__(self) -> str:
        made = brief(self.value[self.index])
        if self.op == "input":
            head = f"The input {self._cause}{subscript(self.index)} is already {made}."
            return "\n".join(filter(None, [head, self._sequel]))
        part = "derivative" if self.in_derivative else "value"
        loops = "".join(f", at step {n} of a loop" for n in self.steps[-1:])
        loops += "".join(f" inside step {n}" for n in self.steps[-2::-1])
        deed = f"may make {made}" if self.op == "unknown" else f"makes {made} in its {part}{loops}"
        head = f"{self.source or 'The function'} {deed}:"
        lines = [head + quoted(self.source), self._cause]
        if any(x.shape for x in self.inputs):
            lines += [f"  input {n}: {describe(x)} {brief(x)}" for n, x in enumerate(self.inputs)]
        return "\n".join(filter(None, [*lines, self._sequel]))

    def _repr_html_(self) -> str:
        return html_text(repr(self))
