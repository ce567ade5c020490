"""Optimisers against their update rules in closed form, schedules, and clipping."""

import copy
import pickle

import numpy as np
import pytest

import funcgrad as fg
from funcgrad import nn
from tests.nn.references import KEY, assert_close, floats

START, GRADIENTS = floats(3), floats(4, 3)


def descend(optimiser, gradients=GRADIENTS, transform=lambda f: f):
    params, state, step = START, optimiser.init(START), transform(optimiser.step)
    for gradient in gradients:
        params, state = step(params, gradient, state)
    assert state.step == len(gradients)
    return params


def decayed_sums(values, decay):
    """Row t is the sum, over s up to t, of decay ** (t - s) * values[s]."""
    lags = np.subtract.outer(np.arange(len(values)), np.arange(len(values)))
    return np.tril(decay ** abs(lags)) @ values


def adam_moves(first=0.9, second=0.999, eps=1e-8):
    ones = np.ones_like(GRADIENTS)
    mean = decayed_sums(GRADIENTS, first) / decayed_sums(ones, first)
    return mean / (np.sqrt(decayed_sums(GRADIENTS**2, second) / decayed_sums(ones, second)) + eps)


VELOCITIES = decayed_sums(GRADIENTS, 0.9)


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit])
@pytest.mark.parametrize(
    "optimiser, moves, shrinkage",
    [
        (nn.SGD(0.1, weight_decay=0.5), GRADIENTS, 0.95),
        (nn.SGD(0.1, momentum=0.9), VELOCITIES, 1),
        (nn.SGD(0.1, momentum=0.9, nesterov=True), GRADIENTS + 0.9 * VELOCITIES, 1),
        (
            nn.SGD(0.1, momentum=0.9, dampening=0.5),
            decayed_sums(GRADIENTS * [[1], [0.5], [0.5], [0.5]], 0.9),
            1,
        ),
        (nn.Adam(0.1, betas=(0.5, 0.7), eps=0.01), adam_moves(0.5, 0.7, 0.01), 1),
        (nn.AdamW(0.1), adam_moves(), 0.999),
    ],
)
def test_update_rules(optimiser, moves, shrinkage, transform):
    expected = shrinkage**4 * START - 0.1 * decayed_sums(moves, shrinkage)[-1]
    assert_close(descend(optimiser, transform=transform), expected)


def test_adam_adds_weight_decay_to_the_gradient():
    found = descend(nn.Adam(0.1, weight_decay=2, eps=0), GRADIENTS[:1])
    assert_close(found, START - 0.1 * np.sign(GRADIENTS[0] + 2 * START))


def test_schedules():
    steps = np.arange(7)
    assert_close(fg.vmap(nn.WarmUp(3, 3))(steps), np.array([1.0, 2, 3, 3, 3, 3, 3]))
    assert_close(fg.vmap(nn.StepDecay(4, 3, gamma=0.5))(steps), np.array([4.0, 4, 4, 2, 2, 2, 1]))
    both = nn.WarmUp(nn.CosineDecay(6, 3, final=2), 2)
    assert [both(step) for step in range(7)] == pytest.approx([3, 6, 6, 5, 3, 2, 2])


def test_a_schedule_does_not_compile_again():
    calls = []

    def schedule(step):
        calls.append(step)
        return 1 / (step + 1)

    assert_close(
        descend(nn.SGD(schedule), transform=fg.jit), START - 1 / np.arange(1, 5) @ GRADIENTS
    )
    assert len(calls) == 1


def test_the_rate_can_be_mapped_and_differentiated():
    def final(lr):
        return descend(nn.SGD(lr, momentum=0.9)).sum()

    assert_close(fg.vmap(fg.grad(final))(np.array([0.1, 0.2])), np.full(2, -VELOCITIES.sum()))


@pytest.mark.parametrize("optimiser", [nn.SGD(nn.WarmUp(0.1, 1), momentum=0.9), nn.AdamW(0.1)])
def test_dtypes_are_kept_and_frozen_fields_left_alone(optimiser):
    params = {"layer": nn.freeze(nn.Linear(2, 2, key=KEY), "bias"), "half": np.ones(2, np.float16)}
    grads, state = fg.tree.map(lambda x: np.full_like(x, 1e-4), params), optimiser.init(params)
    new, new_state = fg.jit(lambda own, *rest: own.step(*rest))(optimiser, params, grads, state)
    dtypes = [[x.dtype for x in fg.tree.leaves(t)] for t in [(params, state), (new, new_state)]]
    assert dtypes[0] == dtypes[1] and np.isfinite(new["half"]).all()
    assert (new["layer"].bias == params["layer"].bias).all()
    assert (new["layer"].weight < params["layer"].weight).all()
    thawed, _ = optimiser.step(nn.unfreeze(new), grads, new_state)
    assert (thawed["layer"].bias < params["layer"].bias).all()


def test_idle_averages_reach_zero_without_turning_subnormal():
    optimiser, params = nn.Adam(), np.ones(1, np.float32)
    _, state = optimiser.step(params, params * 1e-15, optimiser.init(params))
    for _ in range(400):
        _, state = optimiser.step(params, params * 0, state)
    assert state.buffers["mean"]["value"] == 0


def test_clipping():
    grads = {"a": np.float32([3e30]), "b": [np.float32([[0, 4e30]])]}
    assert nn.global_norm(grads) == pytest.approx(5e30)
    assert_close(
        fg.jit(nn.clip_by_global_norm)(grads, 10), (np.float32([6]), np.float32([[0, 8]])), 1e-6
    )
    assert_close(nn.clip_by_global_norm(START, 100), START, 0)
    assert_close(fg.jacobian(nn.clip_by_global_norm)(np.zeros(2), 1), np.eye(2))


ADAM = nn.Adam()


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: nn.SGD(-1), ValueError, "lr=-1"),
        (lambda: nn.Adam([START]), TypeError, "parameters go to"),
        (lambda: nn.Adam(nn.Linear(2, 2, key=KEY)), TypeError, "parameters go to"),
        (lambda: nn.SGD(nesterov=True), ValueError, "momentum above 0"),
        (lambda: nn.Adam(betas=(0.9, 1)), ValueError, "betas=1"),
        (lambda: nn.CosineDecay(1, 0), ValueError, "steps=0"),
        (lambda: nn.clip_by_global_norm(START, -1), ValueError, "max_norm=-1"),
        (lambda: descend(nn.SGD(np.ones(3))), ValueError, "one number"),
        (lambda: ADAM.step(START, ADAM.init(START), START), ValueError, "params, grads, state"),
        (lambda: ADAM.step(START, START, nn.SGD().init(START)), ValueError, "not from its init"),
        (lambda: ADAM.step([START], [START[:1]], ADAM.init([START])), ValueError, r"0 of shape"),
        (lambda: ADAM.step({"w": 1}, {"v": 1}, ADAM.init({"w": 1})), ValueError, "v in only one"),
        (lambda: ADAM.step(KEY, KEY, ADAM.init(KEY)), TypeError, "uint32"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_derivative_through_adam_is_finite_where_the_gradient_is_zero():
    def trained(lr):
        optimiser, x = nn.Adam(lr), np.array([1.0, 0.0])
        state = optimiser.init(x)
        for _ in range(2):
            x, state = optimiser.step(x, x * x, state)
        return x.sum()

    assert np.isclose(fg.grad(trained)(0.1), (trained(0.1001) - trained(0.0999)) / 0.0002)


class Pair(nn.Module):
    early: np.ndarray
    late: np.ndarray


@pytest.mark.parametrize("optimiser", [nn.Adam(0.1), nn.SGD(0.1, momentum=0.9, dampening=0.5)])
def test_a_parameter_that_was_frozen_starts_afresh(optimiser):
    def train(model, state, steps):
        step = fg.jit(lambda m, s: optimiser.step(m, Pair(m.early - 1, m.late - 1), s))
        for _ in range(steps):
            model, state = step(model, state)
        return model, state

    start = Pair(np.zeros(1), np.zeros(1))
    model, state = train(nn.freeze(start, "late"), optimiser.init(start), 50)
    model, state = train(nn.unfreeze(model), state, 5)
    np.testing.assert_allclose(model.late, train(start, optimiser.init(start), 5)[0].late)
    np.testing.assert_allclose(model.early, train(start, optimiser.init(start), 55)[0].early)


@pytest.mark.parametrize("optimiser", [nn.Adam(0.1), nn.SGD(0.1), nn.SGD(0.1, momentum=0.9)])
def test_a_state_is_a_pair_that_can_be_rebuilt(optimiser):
    def step(_, carry):
        x, state = carry
        count, buffers = state
        return optimiser.step(x, 2 * x, type(state)(count, buffers))

    x = np.ones(2)
    expected = start = x, optimiser.init(x)
    for _ in range(3):
        expected = optimiser.step(expected[0], 2 * expected[0], expected[1])
    assert_close(fg.fori_loop(0, 3, step, start), expected)


def test_copies_of_a_state_keep_the_count_of_frozen_steps():
    optimiser, model = nn.Adam(), nn.freeze(Pair(np.zeros(1), np.zeros(1)), "late")
    state = optimiser.step(model, model, optimiser.init(model))[1]
    for other in (pickle.loads(pickle.dumps(state)), copy.deepcopy(state), state._replace(step=1)):
        assert other.skipped.tolist() == [0, 1]


def test_a_state_that_was_pickled_as_a_named_tuple_resumes():
    optimiser, x = nn.Adam(0.1), np.ones(2)
    state = optimiser.init(x)
    # What pickle wrote: the class by name, the pair of fields, and NEWOBJ.
    fields = pickle.dumps(tuple(state), 2)[2:-1]
    old = pickle.loads(b"cfuncgrad.nn.optimisers\nOptimiserState\n" + fields + b"\x81.")
    np.testing.assert_allclose(optimiser.step(x, x, old)[0], 0.9)


def test_a_training_loop_in_python_is_compiled_as_a_loop():
    optimiser = nn.Adam(0.1)

    def train(model, x):
        state = optimiser.init(model)
        for _ in range(20):
            grads = fg.grad(lambda model: (model(x) ** 2).sum())(model)
            model, state = optimiser.step(model, grads, state)
        return model, state

    args = nn.freeze(nn.Linear(2, 1, key=KEY, dtype=float), "bias"), floats(3, 2)
    compiled = fg.jit(fg.traceable(train))
    assert_close(compiled(*args), train(*args))
    assert compiled.lower(*args).report == ""
