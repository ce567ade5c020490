"""find_nan names the operation whose NaN or infinity reached the result, and no other."""

import inspect
import math

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_find_nan.py:{first + next(n for n, line in enumerate(lines) if text in line)}"


def entropy(p):
    logs = np.log(p)
    return -np.sum(p * logs)


def distance(x):
    squares = np.sum(x**2, axis=-1)
    return np.sum(np.sqrt(squares))


def test_finite_results_give_none():
    assert fg.find_nan(entropy)(np.array([0.5, 0.5])) is None
    assert fg.find_nan(lambda x: np.where(x > 0, np.log(x), 0))(np.array([-1.0, 1.0])) is None
    assert fg.find_nan(lambda x: np.exp(-1 / x))(0.0) is None
    assert fg.find_nan(lambda x, how: (how, x.argmax(), None))(np.ones(2), how="text") is None


def test_report_on_a_value():
    report = fg.find_nan(entropy)(np.array([0.5, 0.0, 0.5]))
    assert (report.op, report.index, report.step) == ("log", (1,), None)
    assert not report.in_derivative
    assert str(report.source) == line_of(entropy, "np.log") and report.source.file == __file__
    np.testing.assert_array_equal(report.inputs[0], [0.5, 0, 0.5])
    for words in ["logs = np.log(p)", "log(0) = -inf", f"becomes NaN in {line_of(entropy, 'sum')}"]:
        assert words in str(report)
    assert "derivative" not in str(report)


@pytest.mark.parametrize(
    "transform",
    [
        fg.grad,
        fg.jacfwd,
        fg.jacobian,
        lambda f: fg.jacobian(lambda x: f(x) * np.ones(9)),
        fg.hessian,
        lambda f: fg.jit(fg.grad(f)),
        lambda f: fg.grad(fg.jit(f)),
        lambda f: fg.vmap(fg.grad(f)),
        lambda f: fg.grad(fg.checkpoint(f)),
        lambda f: fg.grad(lambda x: fg.scan(lambda c, row: (c + f(row), None), 0.0, x)[0]),
        lambda f: fg.grad(lambda x: fg.cond(x[0, 0] > 0, f, np.sum, x)),
    ],
)
def test_report_on_a_derivative(transform):
    x = np.array([[3.0, 4.0], [0.0, 0.0]])
    assert fg.find_nan(distance)(x) is None
    report = fg.find_nan(transform(distance))(x)
    assert report.in_derivative and str(report.source) == line_of(distance, "sqrt")
    assert "derivative of sqrt" in str(report)


def two_sources(x, pick):
    logs = np.log(x)
    roots = np.sqrt(x)
    return pick(logs, roots)


@pytest.mark.parametrize(
    "pick",
    [
        lambda a, b: b,
        lambda a, b: np.where([False, True], a, b),
        lambda a, b: np.concatenate([a, b])[2:],
        lambda a, b: np.stack([a, b]).sum(axis=1)[1],
        lambda a, b: np.stack([a, b]).max(axis=1)[np.array([1])],
        lambda a, b: (np.stack([a, b]) @ np.ones(2))[1],
        lambda a, b: np.cumsum(np.concatenate([b, a]))[1],
    ],
)
def test_ignores_an_earlier_nan_that_did_not_arrive(pick):
    assert fg.find_nan(two_sources)(np.array([-1.0, 1.0]), pick).op == "sqrt"


def test_first_of_several_that_arrive():
    assert fg.find_nan(two_sources)(np.array([-1.0]), lambda a, b: {"b": b, "a": a}).op == "log"


def test_new_nan_beside_an_old_one():
    report = fg.find_nan(lambda x: np.sqrt(np.log(x))[1])(np.array([-1.0, 0.5]))
    assert (report.op, report.index) == ("sqrt", (1,))


def drain(level, _):
    return level - 1 + 0 * np.sqrt(level), level


@pytest.mark.parametrize(
    "loop",
    [
        lambda x: fg.scan(drain, x, None, length=9)[1],
        fg.jit(lambda x: fg.scan(drain, x, None, length=9)[0]),
        lambda x: fg.fori_loop(0, 9, lambda i, level: drain(level, i)[0], x),
        lambda x: fg.while_loop(lambda level: level > -9, lambda level: drain(level, 0)[0], x),
        lambda x: fg.scan(drain, 3.5, None, length=9)[0] + x,
    ],
)
def test_gives_the_step_of_a_loop(loop):
    report = fg.find_nan(loop)(3.5)
    assert report.step == 4 and str(report.source) == line_of(drain, "sqrt")
    assert "step 4" in str(report) and "sqrt(-0.5)" in str(report)


def test_steps_of_nested_and_backward_loops():
    def total(rows):
        def inner(carry, row):
            return fg.scan(lambda c, x: (c + np.sqrt(x), None), carry, row)[0], None

        return fg.scan(inner, 0.0, rows)[0]

    rows = np.ones((3, 5))
    rows[2, 1] = 0
    assert fg.find_nan(fg.grad(total))(rows).steps == (2, 1)
    rows[2, 1] = -1
    assert fg.find_nan(total)(rows).steps == (2, 1)


def test_input_that_is_already_nan():
    report = fg.find_nan(lambda data: data["y"].sum())({"x": np.nan, "y": np.array([1, np.inf])})
    assert report.op == "input" and "data['y'][1] is already inf" in str(report)


def masked_softmax(x):
    scores = np.where(x > 0, x, -np.inf)
    return np.exp(scores - scores.max())


def test_deliberate_infinity_is_not_the_fault():
    report = fg.find_nan(masked_softmax)(-np.ones(2))
    assert report.op == "subtract" and str(report.source) == line_of(masked_softmax, "exp")


def weighted(x, sigma=(1.0, 0.0)):
    weights = 1 / np.array(sigma)
    return np.sum(x * weights)


def test_work_on_constants():
    for function in (weighted, fg.grad(weighted)):
        assert str(fg.find_nan(function)(np.ones(2)).source) == line_of(weighted, "1 /")


def test_overflow_mutation_and_stopped_gradients():
    def function(x):
        out = fnp.zeros(2, np.float32)
        out[1] = np.exp(np.floor(fg.stop_gradient(x)))
        return out

    assert "exp(100) = inf" in str(fg.find_nan(function)(np.float32(100.5)))


def test_function_that_converts_what_grad_lets_it():
    def function(x):
        return np.sum(np.sqrt(x)) / float((x >= 0).sum())

    assert fg.find_nan(function)(np.array([1.0, -1.0])).op == "sqrt"
    assert fg.find_nan(fg.grad(function))(np.array([1.0, 0.0])).in_derivative


@fg.custom_jvp
def opaque_log(x):
    plain = np.asarray(x)
    return np.log(plain)


def test_line_inside_a_custom_function():
    report = fg.find_nan(lambda x: 2 * opaque_log(x))(-np.ones(2))
    assert str(report.source) == line_of(opaque_log.fun, "np.log")


def test_report_is_escaped_in_jupyter():
    page = fg.find_nan(lambda x: np.log(x) + len("<script>"))(-1.0)._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("transform", [fg.grad, fg.jacfwd, lambda f: fg.jit(fg.grad(f))])
@pytest.mark.parametrize("step", [0, 5, 39])
def test_step_in_the_derivative_of_a_while_loop(transform, step):
    def total(x):
        def body(state):
            return state[0] + 1, state[1] + np.sqrt(np.abs(x - state[0]))

        return fg.while_loop(lambda state: state[0] < 40, body, (np.int64(0), 0.0))[1]

    report = fg.find_nan(transform(total))(float(step))
    assert report.in_derivative and report.steps == (step,)


def test_step_of_a_value_that_reverse_mode_computes_again():
    def total(x):
        def body(state):
            return state[0] + 1, state[1] * state[1] / 9 + np.log(np.abs(state[0] - 7.0))

        return fg.while_loop(lambda state: state[0] < 50, body, (np.int64(0), x))[1]

    report = fg.find_nan(fg.grad(total))(1.0)
    assert (report.op, report.steps, report.in_derivative) == ("log", (7,), False)


def untraceable(x):
    cosine = np.float64(math.cos(x))
    return np.log(cosine)


def test_function_that_cannot_be_traced():
    assert fg.find_nan(untraceable)(0.0) is None
    report = fg.find_nan(untraceable)(3.0)
    assert report.op == "unknown" and str(report.source) == line_of(untraceable, "np.log")
    assert line_of(untraceable, "math.cos") in str(report)
    with pytest.raises(TypeError, match="drop its derivative"):
        fg.find_nan(fg.grad(untraceable))(0.0)


@pytest.mark.parametrize("transform", [fg.grad, lambda f: fg.jit(fg.grad(f))])
def test_line_inside_a_custom_rule(transform):
    def backward(x, g):
        return (g * x / x,)

    same = fg.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, x), backward)
    report = fg.find_nan(transform(same))(0.0)
    assert report.in_derivative and str(report.source) == line_of(backward, "return")
