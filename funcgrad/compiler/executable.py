"""A program ready to run."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from funcgrad.core.ir import Array, Program
from funcgrad.core.recording import evaluate
from funcgrad.core.trace import untraced


class Executable:
    """Call it with one array for each input; it returns new arrays."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.llvm = ""
        self.callbacks = [equation.primitive.name for equation in program.equations]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        with untraced(), np.errstate(all="ignore"):
            outs = evaluate(self.program, arguments)
        return [np.array(out, order="C") if out.shape else out[()] for out in outs]
