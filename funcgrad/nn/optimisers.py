"""SGD, Adam and AdamW, with PyTorch's update rules, and clipping by global norm."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad import numpy as fnp
from funcgrad import stop_gradient, tree
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Array, Tree, number
from funcgrad.nn.module import Module
from funcgrad.nn.naming import named_leaves
from funcgrad.nn.optimiser_state import OptimiserState
from funcgrad.nn.schedules import Rate, as_rate, rate_at
from funcgrad.transforms.derivatives.arguments import trainable

Update: TypeAlias = Callable[..., Sequence[Array]]
"""`(place, parameter, gradient, *buffers) -> (parameter, *buffers)`, where `place` is the
parameter's among the counts of steps."""


class Optimiser(Module):
    """What optimisers share: they update each leaf by itself, and skip the frozen ones."""

    lr: Rate
    weight_decay: float

    @property
    @abc.abstractmethod
    def _buffer_names(self) -> tuple[str, ...]: ...

    @abc.abstractmethod
    def _update(self, taken: Array, lr: Array) -> Update:
        """The rule for one leaf, given how many steps each has taken."""

    def init(self, params: Tree) -> OptimiserState:
        """The state before the first step."""
        leaves = {name: fnp.asarray(leaf) for name, leaf in named_leaves(params)[0].items()}
        buffers = {
            kind: {name: fnp.zeros(x.shape, _working_dtype(x)) for name, x in leaves.items()}
            for kind in self._buffer_names
        }
        return OptimiserState(np.int64(0), buffers)

    def step(self, params: Tree, grads: Tree, state: OptimiserState) -> tuple[Tree, OptimiserState]:
        """The new parameters and state. The arguments do not change."""
        leaves, structure = named_leaves(params)
        gradients = named_leaves(grads)[0]
        self._require_state(state)
        _require_matching(leaves, gradients, "the gradients")
        for buffer in state.buffers.values():
            _require_matching(leaves, buffer, "the optimiser's state")
        places = {name: place for place, name in enumerate(sorted(leaves))}
        is_trained = dict(zip(leaves, trainable(params), strict=True))
        skipped = np.zeros(len(leaves), np.int64) if state.skipped is None else state.skipped
        if np.shape(skipped) != (len(leaves),):
            problem = f"has {len(leaves)} parameters, but a state that counts steps for others"
            raise StructureError(explain(problem, "Make a new state with optimiser.init(params)."))
        update = self._update(state.step - skipped, rate_at(self.lr, state.step))
        buffers = {kind: dict(state.buffers[kind]) for kind in self._buffer_names}
        for name in filter(is_trained.get, places):
            old = _real(leaves[name], name)
            operands = [old, gradients[name], *(buffer[name] for buffer in buffers.values())]
            operands = [fnp.asarray(x, _working_dtype(old)) for x in operands]
            new, *averages = update(places[name], *operands)
            leaves[name] = new if new.dtype == old.dtype else new.astype(old.dtype)
            for buffer, average in zip(buffers.values(), averages, strict=True):
                buffer[name] = average
        if buffers and not all(is_trained.values()):
            state = state._replace(skipped=skipped + [not is_trained[name] for name in places])
        state = state._replace(step=state.step + 1, buffers=buffers)
        return tree.unflatten(structure, leaves.values()), state

    def _require_state(self, state: Any) -> None:
        if not isinstance(state, OptimiserState) or set(state.buffers) != set(self._buffer_names):
            problem = f"gives {type(self).__name__}.step a state that is not from its init"
            fix = "Call step(params, grads, state), with state = optimiser.init(params) at first."
            raise StructureError(explain(problem, fix))


class SGD(Optimiser):
    """Gradient descent, with momentum if asked.

    Args:
        lr: The learning rate: a number or a schedule.
        momentum: The share of the velocity that each step keeps.
        dampening: The share of each new gradient that the velocity leaves out.
        nesterov: Use Nesterov's momentum. It needs `momentum`, and no `dampening`.
        weight_decay: This times the parameters is added to the gradient.

    Examples:
        >>> optimiser, x = nn.SGD(0.25), np.array([1.0, 2.0])
        >>> x, state = optimiser.step(x, 2 * x, optimiser.init(x))
        >>> x
        array([0.5, 1. ])
    """

    momentum: float
    dampening: float
    nesterov: bool

    def __init__(
        self,
        lr: Rate = 1e-3,
        *,
        momentum: float = 0.0,
        dampening: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
    ) -> None:
        self.lr, self.weight_decay = as_rate(lr), number(weight_decay, "weight_decay")
        self.momentum, self.nesterov = number(momentum, "momentum"), bool(nesterov)
        self.dampening = number(dampening, "dampening", 1)
        if nesterov and (not momentum or dampening):
            problem = f"asks for nesterov with momentum={momentum} and dampening={dampening}"
            raise ValueError(explain(problem, "Give it momentum above 0, and no dampening."))

    @property
    def _buffer_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def _update(self, taken: Array, lr: Array) -> Update:
        # The velocity starts as the first gradient, undamped.
        uptake = fnp.where(taken == 0, 1.0, 1 - self.dampening)

        def update(
            place: int, x: Array, gradient: Array, velocity: Array = None
        ) -> Sequence[Array]:
            if self.weight_decay:
                gradient = gradient + self.weight_decay * x
            if velocity is None:
                return [x - lr.astype(x.dtype) * gradient]
            velocity = _flushed(self.momentum * velocity + uptake[place].astype(x.dtype) * gradient)
            direction = gradient + self.momentum * velocity if self.nesterov else velocity
            return x - lr.astype(x.dtype) * direction, velocity

        return update


class Adam(Optimiser):
    """Kingma and Ba's method.

    Args:
        lr: The learning rate: a number or a schedule.
        betas: How much each step keeps of the running means of the gradient and of its square.
        eps: It is added to the root of the second.
        weight_decay: This times the parameters is added to the gradient.

    Examples:
        >>> optimiser, x = nn.Adam(0.1), np.array([1.0, 2.0])
        >>> x, state = optimiser.step(x, 2 * x, optimiser.init(x))
        >>> x.round(6)
        array([0.9, 1.9])
    """

    betas: tuple[float, float]
    eps: float
    _buffer_names = ("mean", "mean_square")
    _is_decoupled = False

    def __init__(
        self,
        lr: Rate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.lr, self.weight_decay = as_rate(lr), number(weight_decay, "weight_decay")
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise TypeError(explain(f"gives betas={betas!r}", "Give a pair, as in (0.9, 0.999)."))
        first, second = (number(beta, "betas", 1, exclusive=True) for beta in betas)
        self.betas, self.eps = (first, second), number(eps, "eps")

    def _update(self, taken: Array, lr: Array) -> Update:
        (first, second), taken = self.betas, taken + 1.0
        stride, correction = lr / (1 - first**taken), 1 / np.sqrt(1 - second**taken)
        shrinkage = 1 - lr * self.weight_decay

        def update(
            place: int, x: Array, gradient: Array, mean: Array, square: Array
        ) -> Sequence[Array]:
            if self.weight_decay and self._is_decoupled:
                x = x * shrinkage.astype(x.dtype)
            elif self.weight_decay:
                gradient = gradient + self.weight_decay * x
            mean = _flushed(first * mean + (1 - first) * gradient)
            square = second * square + (1 - second) * (gradient * gradient)
            # The root's infinite derivative at 0 would put NaN in a derivative through the step.
            root = np.where(square == 0, 0, np.sqrt(np.where(square == 0, 1, square)))
            scale = root * correction[place].astype(x.dtype) + self.eps
            return x - stride[place].astype(x.dtype) * mean / scale, mean, square

        return update


class AdamW(Adam):
    """Adam with Loshchilov and Hutter's weight decay, which shrinks the parameters directly.

    Args:
        lr: The learning rate: a number or a schedule.
        betas: How much each step keeps of the running means of the gradient and of its square.
        eps: It is added to the root of the second.
        weight_decay: Each step multiplies the parameters by `1 - lr * weight_decay`.

    Examples:
        >>> optimiser, x = nn.AdamW(0.5, weight_decay=0.2), np.array([1.0, 2.0])
        >>> optimiser.step(x, 0 * x, optimiser.init(x))[0]
        array([0.9, 1.8])
    """

    _is_decoupled = True

    def __init__(
        self,
        lr: Rate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(lr, betas=betas, eps=eps, weight_decay=weight_decay)


def global_norm(grads: Tree) -> Array:
    """The Euclidean norm of all the leaves together, in float64 so that float32 cannot overflow.

    Args:
        grads: A pytree of arrays.

    Examples:
        >>> print(nn.global_norm({"w": np.array([3.0]), "b": 4.0}))
        5.0
    """
    leaves = itertools.compress(tree.leaves(grads), trainable(grads))
    squares = [np.square(_real(x, "a leaf").astype(np.float64)).sum() for x in leaves]
    total = sum(squares, np.float64(0))
    return fnp.where(total == 0, 0, np.sqrt(fnp.where(total == 0, 1, total)))[()]


def clip_by_global_norm(grads: Tree, max_norm: float | Array) -> Tree:
    """`grads`, scaled down if need be so that their global norm is at most `max_norm`.

    Args:
        grads: A pytree of arrays.
        max_norm: The largest norm to let through.

    Examples:
        >>> nn.clip_by_global_norm(np.array([3.0, 4.0]), 1.0).round(4)
        array([0.6, 0.8])
    """
    if type(max_norm) in (int, float):
        number(max_norm, "max_norm")
    norm = global_norm(grads)
    is_within = norm <= max_norm
    scale = fnp.where(is_within, 1, max_norm / fnp.where(is_within, 1, norm))
    return tree.map(lambda leaf: leaf * scale.astype(fnp.asarray(leaf).dtype), grads)


def _flushed(average: Array) -> Array:
    """Zero for values about to turn subnormal, which is many times slower to compute with.

    The average for a unit that has stopped receiving gradients would otherwise decay to one and,
    through rounding, stay there.
    """
    limits = np.finfo(average.dtype)
    is_negligible = np.abs(average) < limits.tiny / limits.eps
    return average - stop_gradient(average * is_negligible)


def _working_dtype(x: Array) -> np.dtype[Any]:
    """Squared gradients and `eps` would underflow in float16."""
    return np.promote_types(x.dtype, np.float32)


def _real(leaf: Any, name: str) -> Array:
    x = fnp.asarray(leaf, float if type(leaf) is int else None)
    if x.dtype.kind != "f":
        problem = f"optimises {name}, which holds {x.dtype}"
        raise TypeError(explain(problem, "Keep the parameters in arrays of real floats."))
    return x


def _require_matching(params: dict[str, Any], other: dict[str, Any], what: str) -> None:
    fix = "Call step(params, grads, state) with gradients and a state made for these parameters."
    if strays := params.keys() ^ other.keys():
        problem = f"has {min(strays)} in only one of the parameters and {what}"
        raise StructureError(explain(problem, fix))
    for name, leaf in params.items():
        if (shape := np.shape(leaf)) != (found := np.shape(other[name])):
            problem = f"has {name} of shape {shape} in the parameters, but {found} in {what}"
            raise StructureError(explain(problem, fix))
