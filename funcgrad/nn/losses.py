"""Losses. Each takes (prediction, target), and works in the dtype of the prediction."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from funcgrad import numpy as fnp
from funcgrad import stop_gradient
from funcgrad.arrays.dispatch import check
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.activations import as_labels, check_labels, log_softmax, softplus
from funcgrad.nn.arguments import Array, Shape, floating, number, require_broadcasts

_LOWEST_LOG = -100


def mse_loss(prediction: Array, target: Array, *, reduction: str = "mean") -> Array:
    """The squared difference.

    Args:
        prediction: The predicted values.
        target: The true values, of the same shape.
        reduction: "mean", "sum", or "none" for each loss by itself.

    Examples:
        >>> print(nn.mse_loss(np.array([1.0, 3.0]), np.zeros(2)))
        5.0
    """
    prediction, target = _paired(prediction, target)
    return _reduced(np.square(prediction - target), reduction)


def smooth_l1_loss(
    prediction: Array, target: Array, *, reduction: str = "mean", beta: float = 1.0
) -> Array:
    """The absolute difference less `beta / 2`, rounded into a parabola within `beta` of zero.

    Args:
        prediction: The predicted values.
        target: The true values, of the same shape.
        reduction: "mean", "sum", or "none" for each loss by itself.
        beta: The half-width of the parabola. With 0, this is the absolute difference.

    Examples:
        >>> nn.smooth_l1_loss(np.array([0.5, 3.0]), np.zeros(2), reduction="none")
        array([0.125, 2.5  ])
    """
    (prediction, target), beta = _paired(prediction, target), number(beta, "beta")
    gap = prediction - target
    if not beta:
        return _reduced(np.abs(gap), reduction)
    is_near = np.abs(gap) < beta
    parabola = np.square(np.where(is_near, gap, 0)) / (2 * beta)
    return _reduced(np.where(is_near, parabola, np.abs(gap) - beta / 2), reduction)


def bce_loss(
    prediction: Array, target: Array, *, reduction: str = "mean", weight: Array = None
) -> Array:
    """Binary cross-entropy of probabilities. Each logarithm is kept above -100.

    Args:
        prediction: Probabilities.
        target: Probabilities of the same shape, usually 0 or 1.
        reduction: "mean", "sum", or "none" for each loss by itself.
        weight: A factor for each loss, which broadcasts to `prediction`.

    Examples:
        >>> print(round(nn.bce_loss(np.array([0.5]), np.array([1.0])), 4))
        0.6931
    """
    prediction, target = _paired(prediction, target)
    check((prediction < 0) | (prediction > 1), prediction, error=_bad_prediction)
    _check_probabilities(target)
    is_zero, is_one = prediction == 0, prediction == 1
    log_yes = np.where(
        is_zero, _LOWEST_LOG, _log_with_finite_slope(np.where(is_zero, 1, prediction))
    )
    log_no = np.where(is_one, _LOWEST_LOG, np.log1p(-np.where(is_one, 0, prediction)))
    losses = -target * np.maximum(log_yes, _LOWEST_LOG) - (1 - target) * log_no
    return _reduced(_weighted(losses, weight, "weight"), reduction)


def _log_with_finite_slope(x: Array) -> Array:
    """For the least subnormal numbers, `1 / x` overflows. They get the slope at `least`."""
    least, fixed = x.dtype.type(2 / float(np.finfo(x.dtype).max)), stop_gradient(x)
    is_least = x < least
    return np.log(np.where(is_least, fixed, x)) + np.where(is_least, x - fixed, 0) / least


def bce_with_logits_loss(
    prediction: Array,
    target: Array,
    *,
    reduction: str = "mean",
    weight: Array = None,
    pos_weight: Array = None,
) -> Array:
    """Binary cross-entropy of `sigmoid(prediction)`.

    Args:
        prediction: Logits, however large.
        target: Probabilities of the same shape, usually 0 or 1.
        reduction: "mean", "sum", or "none" for each loss by itself.
        weight: A factor for each loss, which broadcasts to `prediction`.
        pos_weight: Likewise, but for the term of the positive class alone.

    Examples:
        >>> print(nn.bce_with_logits_loss(np.array([-1000.0]), np.array([1.0])))
        1000.0
    """
    prediction, target = _paired(prediction, target)
    _check_probabilities(target)
    positive = _share_of(softplus(-prediction), _weighted(target, pos_weight, "pos_weight"))
    losses = positive + _share_of(softplus(prediction), 1 - target)
    return _reduced(_weighted(losses, weight, "weight"), reduction)


def nll_loss(
    prediction: Array,
    target: Array,
    *,
    reduction: str = "mean",
    weight: Array = None,
    ignore_index: int | None = -100,
    axis: int | None = None,
) -> Array:
    """The negative of the log-probability that `prediction` gives to each target.

    Args:
        prediction: The logarithms of probabilities.
        target: Integer labels, shaped as `prediction` without the axis of the classes, or
            probabilities shaped as `prediction`.
        reduction: "mean", "sum", or "none" for each loss by itself.
        weight: A factor for each class.
        ignore_index: A label that counts for nothing.
        axis: The axis of the classes: by default 1, or 0 for a single example.

    Examples:
        >>> print(nn.nll_loss(np.array([[-0.5, -1.0], [-2.0, -0.1]]), np.array([1, 0])))
        1.5
    """
    prediction = floating(prediction)
    axis = _class_axis(prediction, axis)
    return _classification(prediction, target, reduction, weight, ignore_index, axis, 0)


def cross_entropy_loss(
    prediction: Array,
    target: Array,
    *,
    reduction: str = "mean",
    weight: Array = None,
    ignore_index: int | None = -100,
    axis: int | None = None,
    label_smoothing: float = 0.0,
) -> Array:
    """`nll_loss` of the `log_softmax` of logits.

    Args:
        prediction: Logits, however large.
        target: Integer labels, shaped as `prediction` without the axis of the classes, or
            probabilities shaped as `prediction`.
        reduction: "mean", "sum", or "none" for each loss by itself.
        weight: A factor for each class.
        ignore_index: A label that counts for nothing.
        axis: The axis of the classes: by default 1, or 0 for a single example.
        label_smoothing: The share of a uniform distribution to mix into the target.

    Examples:
        >>> print(round(nn.cross_entropy_loss(np.zeros((3, 2)), np.array([0, 1, 1])), 4))
        0.6931
    """
    prediction, smoothing = floating(prediction), number(label_smoothing, "label_smoothing", 1)
    axis = _class_axis(prediction, axis)
    logs = log_softmax(prediction, axis)
    return _classification(logs, target, reduction, weight, ignore_index, axis, smoothing)


def _classification(
    logs: Array,
    target: Array,
    reduction: str,
    weight: Array,
    ignore_index: int | None,
    axis: int,
    smoothing: float,
) -> Array:
    target, classes = fnp.asarray(target), logs.shape[axis]
    _require_class_target(logs.shape, target, axis)
    costs = -np.moveaxis(logs, axis, -1)
    if weight is not None:
        weight = _class_weights(weight, costs)
        costs = _share_of(costs, weight)
    if target.shape == logs.shape:
        _check_probabilities(target)
        shares = np.moveaxis(target, axis, -1).astype(costs.dtype)
        shares = shares * (1 - smoothing) + smoothing / classes if smoothing else shares
        return _reduced(_share_of(costs, shares).sum(-1), reduction)
    labels = as_labels(target)
    counted = np.ones(labels.shape, bool) if ignore_index is None else labels != ignore_index
    check_labels(labels, classes, counted)
    # A mask and not a gather: it vectorises, and its gradient needs no scatter.
    chosen = labels[..., None] == np.arange(classes)
    losses = np.where(chosen, costs, 0).sum(-1)
    if smoothing:
        losses = (1 - smoothing) * losses + smoothing * costs.mean(-1)
    losses = np.where(counted, losses, 0)
    if reduction != "mean":
        return _reduced(losses, reduction)
    masses = counted if weight is None else np.where(chosen & counted[..., None], weight, 0)
    return _sum_over(losses, masses)


def _sum_over(losses: Array, masses: Array) -> Array:
    wide = np.promote_types(losses.dtype, np.float32)  # A count soon overflows float16.
    return (losses.astype(wide).sum() / masses.astype(wide).sum()).astype(losses.dtype)


def _class_axis(prediction: Array, axis: int | None) -> int:
    if not prediction.shape:
        problem = "gives a scalar as the prediction of a class"
        raise StructureError(explain(problem, "Give one score for each class."))
    return (
        min(prediction.ndim - 1, 1) if axis is None else normalize_axis_index(axis, prediction.ndim)
    )


def _require_class_target(shape: Shape, target: Array, axis: int) -> None:
    labels = shape[:axis] + shape[axis + 1 :]
    if target.shape == labels or (target.shape == shape and target.dtype.kind == "f"):
        return
    problem = (
        f"gives a prediction of shape {shape} a target of {target.dtype} and shape {target.shape}"
    )
    fix = f"Give integer labels of shape {labels}, or float probabilities of shape {shape}."
    if target.shape == shape[:-1]:
        fix = f"Classes are taken to lie along axis {axis}. If they come last, pass axis=-1."
    raise StructureError(explain(problem, fix))


def _class_weights(weight: Array, costs: Array) -> Array:
    weight = fnp.asarray(weight, costs.dtype)
    if weight.shape != costs.shape[-1:]:
        problem = f"gives weights of shape {weight.shape} for {costs.shape[-1]} classes"
        raise StructureError(explain(problem, "Give one weight for each class."))
    return weight


def _paired(prediction: Array, target: Array) -> tuple[Array, Array]:
    prediction, target = floating(prediction), floating(target)
    if prediction.shape != target.shape:
        problem = f"gives a prediction of shape {prediction.shape} a target of shape {target.shape}"
        fix = "Losses do not broadcast. Reshape one of them, as in prediction[..., 0]."
        raise StructureError(explain(problem, fix))
    return prediction, fnp.asarray(target, prediction.dtype)


def _share_of(cost: Array, share: Array) -> Array:
    """The product, in which an outcome that never happens costs nothing even if ruled out."""
    return share * np.where((share == 0) & np.isinf(cost), 0, cost)


def _weighted(values: Array, weight: Array, name: str) -> Array:
    if weight is None:
        return values
    weight = fnp.asarray(weight, values.dtype)
    require_broadcasts(weight, values.shape, name)
    return values * weight


def _reduced(losses: Array, reduction: str) -> Array:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(explain(f"gives reduction={reduction!r}", "Give 'mean', 'sum' or 'none'."))
    return losses[()] if reduction == "none" else getattr(losses, reduction)()


def _check_probabilities(target: Array) -> None:
    check((target < 0) | (target > 1), target, error=_bad_target)


def _bad_target(value: float) -> Exception:
    problem = f"gives the target {value}, which is out of range for a probability"
    return ValueError(explain(problem, "Keep targets between 0 and 1."))


def _bad_prediction(value: float) -> Exception:
    problem = f"gives bce_loss the prediction {value}, which is out of range for a probability"
    return ValueError(explain(problem, "For logits, use bce_with_logits_loss."))
