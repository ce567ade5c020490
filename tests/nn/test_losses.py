"""Losses against their definitions, at extreme inputs, and on targets that do not fit."""

import numpy as np
import pytest
from scipy import special

import funcgrad as fg
from funcgrad import nn
from tests.nn.references import assert_close, check, floats

LOGITS, OTHER = floats(5, 4), floats(5, 4, seed=1)
LOGS, SHARES = special.log_softmax(LOGITS, 1), special.softmax(OTHER, 1)
LABELS, WEIGHT = np.array([3, 0, 1, 1, 2]), np.array([0.5, 2, 1, 3])
PICKED = -LOGS[np.arange(5), LABELS]


@pytest.mark.parametrize("reduction, reduce", [("mean", np.mean), ("sum", np.sum), ("none", abs)])
def test_values_and_gradients(reduction, reduce):
    def losses(x, y, shares):
        how = {"reduction": reduction}
        return [
            nn.mse_loss(x, y, **how),
            nn.smooth_l1_loss(x, y, **how),
            nn.smooth_l1_loss(x, y, beta=0, **how),
            nn.bce_loss(nn.sigmoid(x), shares, weight=WEIGHT, **how),
            nn.bce_with_logits_loss(x, shares, pos_weight=WEIGHT, **how),
            nn.cross_entropy_loss(x, LABELS, **how),
            nn.cross_entropy_loss(x, shares, weight=WEIGHT, **how),
            nn.nll_loss(nn.log_softmax(x), LABELS, **how),
        ]

    yes = -SHARES * special.log_expit(LOGITS)
    no = -(1 - SHARES) * special.log_expit(-LOGITS)
    gap, soft = LOGITS - OTHER, -(WEIGHT * SHARES * LOGS).sum(1)
    pairwise = [gap**2, special.huber(1, gap), abs(gap), WEIGHT * (yes + no), WEIGHT * yes + no]
    expected = list(map(reduce, [*pairwise, PICKED, soft, PICKED]))
    check(losses, expected, LOGITS, OTHER, SHARES, compiled=reduction == "mean")


def test_the_mean_divides_by_the_weight_of_the_labels_counted():
    kept = LABELS != 1
    expected = np.average(PICKED[kept], weights=WEIGHT[LABELS][kept])
    check(
        lambda x: nn.cross_entropy_loss(x, LABELS, weight=WEIGHT, ignore_index=1), expected, LOGITS
    )
    assert_close(nn.nll_loss(LOGS, np.where(kept, LABELS, -100)), PICKED[kept].mean())
    assert_close(nn.nll_loss(LOGS, LABELS.astype(np.uint8)), PICKED.mean())


def test_ignored_rows_may_hold_anything():
    logits, labels = np.array([[0.0, 0.0], [np.nan, 1.0]]), np.array([0, -100])
    value, gradient = fg.value_and_grad(nn.cross_entropy_loss)(logits, labels)
    assert value == np.log(2) and gradient.tolist() == [[-0.5, 0.5], [0, 0]]


def test_label_smoothing():
    hard = np.eye(4)[LABELS]
    expected = -((0.8 * hard + 0.05) * LOGS).sum(1).mean()
    for target in (LABELS, hard):
        assert_close(nn.cross_entropy_loss(LOGITS, target, label_smoothing=0.2), expected)


def test_class_axis():
    assert_close(nn.cross_entropy_loss(LOGITS[0], 3), PICKED[0])
    assert_close(nn.cross_entropy_loss(LOGITS.T[None], LABELS[None]), PICKED.mean())
    assert_close(nn.cross_entropy_loss(LOGITS[None], LABELS[None], axis=-1), PICKED.mean())
    assert_close(fg.vmap(nn.cross_entropy_loss)(LOGITS, LABELS), PICKED)


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit])
def test_extreme_predictions(transform):
    def run(loss, prediction, target):
        total = transform(fg.value_and_grad(lambda x, y: loss(x, y, reduction="sum")))
        value, gradient = total(np.float32(prediction), np.array(target))
        return value, gradient.tolist()

    for target in ([1], [[0.0, 1.0, 0.0]]):
        assert run(nn.cross_entropy_loss, [[1e4, -1e4, -np.inf]], target) == (2e4, [[1, -1, 0]])
    logits = [1e4, -1e4, np.inf, -np.inf]
    assert run(nn.bce_with_logits_loss, logits, [0, 1, 1, 0]) == (2e4, [1, -1, 0, 0])
    assert run(nn.bce_loss, [0, 1, 0, 1], [0, 1, 1, 0]) == (200, [1, -1, 0, 0])
    assert run(nn.smooth_l1_loss, [2.0**100], [0]) == (2.0**100, [1])


@pytest.mark.parametrize(
    "loss", [nn.mse_loss, nn.smooth_l1_loss, nn.bce_loss, nn.bce_with_logits_loss]
)
def test_shapes_do_not_broadcast(loss):
    with pytest.raises(ValueError, match=r"test_losses.py.*\(5, 1\).*\(5,\)"):
        loss(np.zeros((5, 1)), np.zeros(5))


@pytest.mark.parametrize("stray", [-1, 4])
def test_labels_out_of_range(stray):
    for loss in (nn.nll_loss, fg.jit(fg.grad(nn.cross_entropy_loss)), fg.vmap(nn.nll_loss)):
        with pytest.raises(IndexError, match=f"label {stray}, which is out of range for 4"):
            loss(LOGITS, np.array([0, 1, stray, 2, 3]))


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: nn.cross_entropy_loss(LOGITS, LABELS[:, None]), ValueError, r"labels of shape"),
        (lambda: nn.cross_entropy_loss(LOGITS, LABELS[:1]), ValueError, r"labels of shape"),
        (lambda: nn.cross_entropy_loss(LOGITS[None], LABELS[None]), ValueError, "axis=-1"),
        (lambda: nn.cross_entropy_loss(LOGITS, LABELS * 1.0), TypeError, "integers"),
        (lambda: nn.cross_entropy_loss(LOGITS, OTHER), ValueError, "probability"),
        (lambda: nn.nll_loss(LOGS, LABELS, weight=np.ones(5)), ValueError, "4 classes"),
        (lambda: nn.mse_loss(LOGS, LOGS, reduction="average"), ValueError, "'mean'"),
        (lambda: nn.bce_loss(LOGITS, SHARES), ValueError, "bce_with_logits_loss"),
        (lambda: nn.bce_with_logits_loss(LOGITS, SHARES - 1), ValueError, "between 0 and 1"),
        (lambda: nn.bce_loss(SHARES[0], SHARES[0], weight=SHARES), ValueError, "broadcast"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_gradient_of_bce_is_finite_at_subnormal_probabilities():
    p = np.float32([1e-40, 1e-30])
    value, slopes = fg.value_and_grad(nn.bce_loss)(p, np.ones(2, np.float32), reduction="sum")
    np.testing.assert_allclose([value, slopes[1]], [-np.log(p).sum(), -1e30], 1e-6)
    assert -np.inf < slopes[0] < -1e38
