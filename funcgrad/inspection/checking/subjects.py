"""What gradcheck compares: a map between lists of real arrays, at one point.

Complex leaves are split into their parts, and a higher derivative is the first derivative of
another such map, so the comparison itself knows of neither.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, is_inexact
from funcgrad.inspection.text import index_of, subscript
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import imag_part, make_complex, real_part
from funcgrad.transforms.derivatives.arguments import filled

Named = Callable[..., tuple[list[Array], list[str]]]
"""A flat function that returns its results and their names. `{}` in a name marks the index."""


class Layout:
    """A list of real arrays seen as one vector of float64."""

    def __init__(self, arrays: Sequence[Array], names: Sequence[str]) -> None:
        self.arrays, self.names = list(arrays), list(names)
        self.edges = np.cumsum([0, *(x.size for x in arrays)])
        self.size = int(self.edges[-1])
        self.vector = self.join(arrays)
        epsilons = [np.finfo(x.dtype).eps for x in arrays]
        # Sums here are in float64, whatever the dtype.
        self.precision = np.repeat(
            np.maximum(np.array(epsilons, float), 2e-16), np.diff(self.edges)
        )

    def join(self, arrays: Sequence[Array]) -> np.ndarray:
        return np.concatenate([[], *map(np.ravel, arrays)], dtype=float, casting="unsafe")

    def split(self, vector: np.ndarray) -> list[Array]:
        pieces = zip(self.arrays, self.edges, self.edges[1:], strict=False)
        return [vector[a:b].astype(x.dtype).reshape(x.shape)[()] for x, a, b in pieces]

    def entries(self, leaf: int) -> np.ndarray:
        return np.arange(self.edges[leaf], self.edges[leaf + 1])

    def leaf_of(self, entry: int) -> int:
        return int(np.searchsorted(self.edges, entry, "right")) - 1

    def leaf_name(self, leaf: int, index: str = "") -> str:
        before, _, after = self.names[leaf].rpartition("{}")
        return before + index + after

    def entry_name(self, entry: int) -> str:
        leaf = self.leaf_of(entry)
        index = index_of(entry - self.edges[leaf], self.arrays[leaf].shape)
        return self.leaf_name(leaf, subscript(index))

    def scales(self) -> np.ndarray:
        """The magnitude of each entry. A zero takes that of its neighbours, up to 1, and an
        infinity has none: it is a bound or a mask, and stays where it is."""
        is_fixed = np.isinf(self.vector)
        scales = np.where(is_fixed, 0, np.abs(self.vector))
        for leaf in range(len(self.arrays)):
            part = scales[self.edges[leaf] : self.edges[leaf + 1]]
            is_zero = part < 1e4 * np.finfo(self.arrays[leaf].dtype).tiny
            part[is_zero] = 1 if is_zero.all() else min(np.median(part[~is_zero]), 1)
        return np.where(is_fixed, 0, scales)

    def random(self, generator: np.random.Generator) -> np.ndarray:
        """Entries between 1/2 and 1 in magnitude, so that none is left out."""
        if self.size == 1:
            return np.ones(1)
        return generator.uniform(0.5, 1, self.size) * generator.choice([-1, 1], self.size)


class Subject:
    """`modes` are those of the derivatives that have already been taken to make `function`."""

    def __init__(self, function: Named, inputs: Layout, modes: tuple[str, ...] = ()) -> None:
        self.named, self.inputs, self.modes = function, inputs, modes
        self.outputs = Layout(*function(*inputs.arrays))

    def function(self, *arrays: Array) -> list[Array]:
        return self.named(*arrays)[0]

    def value(self, vector: np.ndarray) -> np.ndarray:
        """NaN where the function fails or changes shape, as it may a long step away."""
        try:
            value = self.outputs.join(self.function(*self.inputs.split(vector)))
        except (ArithmeticError, ValueError, LookupError, RuntimeError, AssertionError, Warning):
            value = np.empty(0)
        return value if len(value) == self.outputs.size else np.full(self.outputs.size, np.nan)

    def pushed(self, arrays: Sequence[Array], direction: np.ndarray) -> list[Array]:
        moves = [move if move.any() else None for move in self.inputs.split(direction)]
        outs, out_tangents = push_forward(self.function, arrays, moves)
        return filled(out_tangents, outs)

    def pulled(self, arrays: Sequence[Array], weights: np.ndarray) -> list[Array]:
        pullback = pull_back(self.function, arrays, [True] * len(arrays))[1]
        return filled(pullback(self.outputs.split(weights)), arrays)

    def push(self, direction: np.ndarray) -> np.ndarray:
        return self.outputs.join(self.pushed(self.inputs.arrays, direction))

    def pull(self, weights: np.ndarray) -> np.ndarray:
        seeds = [seed if seed.any() else None for seed in self.outputs.split(weights)]
        return self.inputs.join(filled(self._pullback(seeds), self.inputs.arrays))

    @functools.cached_property
    def _pullback(self) -> Any:
        return pull_back(self.function, self.inputs.arrays, [True] * len(self.inputs.arrays))[1]

    def derivative(self, mode: str) -> Subject:
        return Subject(self.derivative_function(mode), self.inputs, (*self.modes, mode))

    def derivative_function(self, mode: str) -> Named:
        """The derivative along a fixed random direction, or of a fixed random sum of results."""
        generator = np.random.default_rng(len(self.modes))
        inputs, outputs = self.inputs, self.outputs
        take: Callable[..., list[Array]]
        if mode == "fwd":
            vector, take = inputs.random(generator) * inputs.scales(), self.pushed
            names = [f"jvp({name})" for name in outputs.names]
        else:
            vector, take = outputs.random(generator), self.pulled
            whole = outputs.entry_name(0) if outputs.size == 1 else "random sum of results"
            names = [f"(d {whole} / d {name})" for name in inputs.names]
        return lambda *arrays: (take(arrays, vector), names)


def _real_parts(values: Sequence[Array], names: Sequence[str]) -> tuple[list[Array], list[str]]:
    parts, labels = [], []
    for value, name in zip(values, names, strict=True):
        if value.dtype.kind == "c":
            parts += [real_part(value), imag_part(value)]
            labels += [name + "{}.real", name + "{}.imag"]
        elif is_inexact(value):
            parts.append(value)
            labels.append(name + "{}")
    return parts, labels


def real_subject(function: Named, values: Sequence[Array], names: Sequence[str]) -> Subject:
    """`function` as a map from the real parts of its inexact inputs to those of its results."""

    def of_parts(*parts: Array) -> tuple[list[Array], list[str]]:
        rest = iter(parts)
        joined = [
            make_complex(next(rest), next(rest))
            if x.dtype.kind == "c"
            else next(rest)
            if is_inexact(x)
            else x
            for x in values
        ]
        return _real_parts(*function(*joined))

    return Subject(of_parts, Layout(*_real_parts(values, names)))
