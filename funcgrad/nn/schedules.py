"""Learning rates that change: functions of the number of steps taken, which may be traced."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from funcgrad import numpy as fnp
from funcgrad import tree
from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Array, count, number
from funcgrad.nn.module import Module, is_module

Rate: TypeAlias = float | Callable[[Array], Array] | Array


class WarmUp(Module):
    """Rises in equal steps to where `lr` starts, and then follows `lr`, a number or a schedule.

    Args:
        lr: The rate or schedule that follows.
        steps: How many steps the rise takes.

    Examples:
        >>> [float(nn.WarmUp(1.0, 4)(step)) for step in range(5)]
        [0.25, 0.5, 0.75, 1.0, 1.0]
    """

    lr: Rate
    steps: int

    def __init__(self, lr: Rate, steps: int) -> None:
        self.lr, self.steps = as_rate(lr), count(steps, "steps", 0)

    def __call__(self, step: Array) -> Array:
        share = np.minimum((step + 1) / max(self.steps, 1), 1.0)
        return share * rate_at(self.lr, np.maximum(step - self.steps, 0))


class CosineDecay(Module):
    """Falls from `lr` to `final` along half a cosine wave, and stays there.

    Args:
        lr: The first rate.
        steps: How many steps the fall takes.
        final: The last rate.

    Examples:
        >>> [float(nn.CosineDecay(1.0, 2)(step)) for step in range(4)]
        [1.0, 0.5, 0.0, 0.0]
    """

    lr: Rate
    steps: int
    final: float

    def __init__(self, lr: Rate, steps: int, *, final: float = 0.0) -> None:
        self.lr, self.steps, self.final = as_rate(lr), count(steps, "steps"), number(final, "final")

    def __call__(self, step: Array) -> Array:
        share = (1 + np.cos(math.pi * np.minimum(step / self.steps, 1.0))) / 2
        return self.final + (rate_at(self.lr, step) - self.final) * share


class StepDecay(Module):
    """`lr`, multiplied by `gamma` after every `step_size` steps.

    Args:
        lr: The first rate.
        step_size: How many steps each rate lasts.
        gamma: The factor between one rate and the next.

    Examples:
        >>> [float(nn.StepDecay(1.0, 2, gamma=0.5)(step)) for step in range(5)]
        [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    lr: Rate
    step_size: int
    gamma: float

    def __init__(self, lr: Rate, step_size: int, *, gamma: float = 0.1) -> None:
        self.lr, self.step_size = as_rate(lr), count(step_size, "step_size")
        self.gamma = number(gamma, "gamma")

    def __call__(self, step: Array) -> Array:
        return rate_at(self.lr, step) * self.gamma ** (step // self.step_size)


def as_rate(lr: Any) -> Rate:
    """A schedule, a NumPy or traced scalar, or a Python number of at least 0."""
    is_model = is_module(lr) and any(map(np.ndim, tree.leaves(lr)))
    if callable(lr) and not is_model:
        return lr
    if type(lr) is bool or not isinstance(lr, np.ndarray | np.generic | int | float):
        fix = "Give a number or a schedule. The parameters go to optimiser.init and step."
        raise TypeError(explain(f"gives a {type(lr).__name__} as the learning rate", fix))
    return number(lr, "lr") if type(lr) in (int, float) else lr


def rate_at(lr: Rate, step: Array) -> Array:
    """The rate for this step, as a float64 scalar."""
    rate = fnp.asarray(lr(step) if callable(lr) else lr, np.float64)
    if rate.shape:
        problem = f"uses a learning rate of shape {rate.shape}"
        raise ValueError(explain(problem, "Give one number. To try several, use funcgrad.vmap."))
    return rate[()]
