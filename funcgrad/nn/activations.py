"""Elementwise nonlinearities, the softmax family and one-hot codes. All keep a float's dtype."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad import numpy as fnp
from funcgrad import stop_gradient
from funcgrad.arrays.dispatch import check
from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Array, Shape, count, floating
from funcgrad.scipy import special


def relu(x: Array) -> Array:
    """max(x, 0), with slope 0 at 0.

    Args:
        x: An array or a number.

    Examples:
        >>> nn.relu(np.array([-1.0, 2.0]))
        array([0., 2.])
    """
    x = fnp.asarray(x)
    return np.where(x <= 0, 0, x)[()]


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    """x above 0, and `negative_slope * x` elsewhere.

    Args:
        x: An array or a number.
        negative_slope: The slope below 0.

    Examples:
        >>> nn.leaky_relu(np.array([-1.0, 2.0]), 0.5)
        array([-0.5,  2. ])
    """
    x = floating(x)
    return np.where(x > 0, x, x * fnp.asarray(negative_slope, x.dtype))[()]


def gelu(x: Array, *, approximate: str = "none") -> Array:
    """x times the normal distribution function, which `approximate="tanh"` estimates.

    Args:
        x: An array or a number.
        approximate: "none" or "tanh".

    Examples:
        >>> nn.gelu(np.array([0.0, 1.0])).round(4)
        array([0.    , 0.8413])
    """
    x = floating(x)
    if approximate == "none":
        centred = _in_dtype(special.erf(x * math.sqrt(0.5)), x.dtype)
    elif approximate == "tanh":
        centred = np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))
    else:
        raise ValueError(explain(f"gives approximate={approximate!r}", "Give 'none' or 'tanh'."))
    return x * (0.5 + 0.5 * centred)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)).

    Args:
        x: An array or a number.

    Examples:
        >>> nn.sigmoid(np.array([0.0, np.log(3)]))
        array([0.5 , 0.75])
    """
    x = floating(x)
    return _in_dtype(special.expit(x), x.dtype)


def silu(x: Array) -> Array:
    """x * sigmoid(x).

    Args:
        x: An array or a number.

    Examples:
        >>> nn.silu(np.array([0.0, 1.0])).round(4)
        array([0.    , 0.7311])
    """
    x = floating(x)
    return x * sigmoid(x)


def hardswish(x: Array) -> Array:
    """x * clip(x + 3, 0, 6) / 6.

    Args:
        x: An array or a number.

    Examples:
        >>> nn.hardswish(np.array([1.5, 4.0]))
        array([1.125, 4.   ])
    """
    x = floating(x)
    return np.where(x <= -3, 0, np.where(x >= 3, x, x * (x + 3) / 6))[()]


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow.

    Args:
        x: An array or a number.

    Examples:
        >>> nn.softplus(np.array([-1000.0, 1000.0]))
        array([   0., 1000.])
    """
    return np.logaddexp(floating(x), 0)


def tanh(x: Array) -> Array:
    """The hyperbolic tangent.

    Args:
        x: An array or a number.

    Examples:
        >>> nn.tanh(np.array([0.0, np.inf]))
        array([0., 1.])
    """
    return np.tanh(floating(x))


def softmax(x: Array, axis: int | Shape = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`.

    Args:
        x: The logits.
        axis: The axis of the classes.

    Examples:
        >>> nn.softmax(np.log([1.0, 3.0]))
        array([0.25, 0.75])
    """
    weights = np.exp(_below_maximum(x, axis))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x: Array, axis: int | Shape = -1) -> Array:
    """The logarithm of `softmax`, accurate where that underflows.

    Args:
        x: The logits.
        axis: The axis of the classes.

    Examples:
        >>> nn.log_softmax(np.array([0.0, 1000.0]))
        array([-1000.,     0.])
    """
    shifted = _below_maximum(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def logsumexp(x: Array, axis: int | Shape | None = None, *, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) along `axis`, by default over everything, without overflow.

    Args:
        x: An array or a number.
        axis: The axis to sum over.
        keepdims: Keep that axis, with length 1.

    Examples:
        >>> print(nn.logsumexp(np.array([0.0, 1000.0])))
        1000.0
    """
    return special.logsumexp(floating(x), axis=axis, keepdims=keepdims)


def one_hot(labels: Array, num_classes: int, *, dtype: Any = np.float32) -> Array:
    """A new last axis that is 1 at each label and 0 elsewhere.

    Args:
        labels: Integers from 0 to `num_classes - 1`.
        num_classes: The length of the new axis.
        dtype: That of the result.

    Examples:
        >>> nn.one_hot(2, 4)
        array([0., 0., 1., 0.], dtype=float32)
    """
    labels, num_classes = as_labels(labels), count(num_classes, "num_classes")
    check_labels(labels, num_classes)
    return (labels[..., None] == np.arange(num_classes)).astype(dtype)


def as_labels(labels: Array) -> Array:
    labels = fnp.asarray(labels)
    if labels.dtype.kind not in "iu":
        problem = f"gives an array of {labels.dtype} as labels"
        raise TypeError(explain(problem, "Give integers: convert with .astype(int)."))
    return labels


def check_labels(labels: Array, classes: int, counted: Array = None) -> None:
    """Raises, when the program runs, if a label (among those `counted`) names no class."""
    failed = (labels < 0) | (labels >= classes)
    check(failed if counted is None else failed & counted, labels, np.int64(classes), error=_stray)


def _stray(label: int, classes: int) -> Exception:
    problem = f"uses the label {label}, which is out of range for {classes} classes"
    return IndexError(explain(problem, f"Keep labels between 0 and {classes - 1}."))


def _below_maximum(x: Array, axis: int | Shape) -> Array:
    """The shift cancels in what follows, so it needs no derivative."""
    x = floating(x)
    return x - stop_gradient(x).max(axis, keepdims=True)


def _in_dtype(x: Array, dtype: np.dtype[Any]) -> Array:
    """SciPy's ufuncs widen float16."""
    return x if x.dtype == dtype else x.astype(dtype)
