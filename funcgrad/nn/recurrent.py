"""LSTM and GRU layers, with PyTorch's gates and weight layouts, run by `scan`."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np

import funcgrad
from funcgrad import numpy as fnp
from funcgrad import random
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.activations import sigmoid
from funcgrad.nn.arguments import Array, Shape, count, layer_input, require_trailing
from funcgrad.nn.initialising import symmetric
from funcgrad.nn.linear import affine
from funcgrad.nn.module import Module

Memory = tuple[Array, ...]
"""What a cell carries from step to step. The first array is also its output."""


class Recurrent(Module):
    """What the recurrent layers share: all but the equations of one step."""

    weight_ih: Array
    weight_hh: Array
    bias_ih: Array
    bias_hh: Array
    _gates = 0
    _memories = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        key: Array,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        inputs, hidden = count(input_size, "input_size"), count(hidden_size, "hidden_size")
        rows, bound = self._gates * hidden, 1 / math.sqrt(hidden)
        shapes = [(rows, inputs), (rows, hidden), (rows,), (rows,)]
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = (
            symmetric(own, shape, bound, dtype) if bias or len(shape) > 1 else None
            for own, shape in zip(random.split(key, 4), shapes, strict=True)
        )

    @abc.abstractmethod
    def _advance(self, from_input: Array, from_hidden: Array, memory: Memory) -> Memory: ...

    def __call__(self, x: Array, state: Any = None, *, reverse: bool = False) -> tuple[Array, Any]:
        """(..., length, input_size) -> the outputs, (..., length, hidden_size), and the last state.

        `state` starts at zero unless given. `reverse` reads the sequence from its end.
        """
        x, name = layer_input(x, self.weight_ih.dtype), type(self).__name__
        require_trailing(x, self.weight_ih.shape[1:], name)
        if x.ndim < 2:
            problem = f"gives {name} the shape {x.shape}, which is not a sequence"
            raise StructureError(explain(problem, "Give (..., length, size); x[None] is one step."))
        # The inputs' part in every step is one large product, outside the loop.
        projected = affine(np.moveaxis(x, -2, 0), self.weight_ih, self.bias_ih)
        start = self._memory(state, (*x.shape[:-2], self.weight_hh.shape[1]), projected.dtype)

        def step(memory: Memory, from_input: Array) -> tuple[Memory, Array]:
            from_hidden = affine(memory[0], self.weight_hh, self.bias_hh)
            memory = self._advance(from_input, from_hidden, memory)
            return memory, memory[0]

        last, outputs = funcgrad.scan(step, start, projected, reverse=reverse)
        return np.moveaxis(outputs, 0, -2), last if self._memories > 1 else last[0]

    def _memory(self, state: Any, shape: Shape, dtype: np.dtype[Any]) -> Memory:
        if state is None:
            return (np.zeros(shape, dtype),) * self._memories
        parts = state if isinstance(state, tuple | list) else [state]
        if (shapes := list(map(np.shape, parts))) != [shape] * self._memories:
            problem = f"gives {type(self).__name__} a state of shape {', '.join(map(str, shapes))}"
            wanted = "a pair (h, c), each" if self._memories > 1 else "one array"
            raise StructureError(explain(problem, f"Give {wanted} of shape {shape}."))
        return tuple(fnp.asarray(part, dtype) for part in parts)


class LSTM(Recurrent):
    """Long short-term memory: `outputs, (h, c) = layer(x)`.

    Args:
        input_size: The number of features at each step of the input.
        hidden_size: That of the output and the state.
        key: The random key for the first weights.
        bias: Whether the gates have biases.
        dtype: That of the parameters.

    Examples:
        >>> outputs, (h, c) = nn.LSTM(3, 8, key=random.key(0))(np.ones((2, 5, 3)))
        >>> outputs.shape, h.shape
        ((2, 5, 8), (2, 8))
    """

    _gates = 4
    _memories = 2

    def _advance(self, from_input: Array, from_hidden: Array, memory: Memory) -> Memory:
        admit, keep, candidate, emit = np.split(from_input + from_hidden, 4, axis=-1)
        cell = sigmoid(keep) * memory[1] + sigmoid(admit) * np.tanh(candidate)
        return sigmoid(emit) * np.tanh(cell), cell


class GRU(Recurrent):
    """Gated recurrent units: `outputs, h = layer(x)`.

    Args:
        input_size: The number of features at each step of the input.
        hidden_size: That of the output and the state.
        key: The random key for the first weights.
        bias: Whether the gates have biases.
        dtype: That of the parameters.

    Examples:
        >>> outputs, h = nn.GRU(3, 8, key=random.key(0))(np.ones((2, 5, 3)))
        >>> outputs.shape, h.shape
        ((2, 5, 8), (2, 8))
    """

    _gates = 3

    def _advance(self, from_input: Array, from_hidden: Array, memory: Memory) -> Memory:
        new, old = np.split(from_input, 3, axis=-1), np.split(from_hidden, 3, axis=-1)
        reset, keep = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
        candidate = np.tanh(new[2] + reset * old[2])
        return (candidate + keep * (memory[0] - candidate),)
