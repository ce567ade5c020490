"""gradcheck passes what is right at every scale, and names what is wrong."""

import inspect
import re

import numpy as np
import pandas
import pytest

import funcgrad as fg
from funcgrad.errors import GradcheckError

X = np.array([0.7, -1.3, 2.1])
DRAWS = np.random.default_rng(0)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_gradcheck.py:{first + next(n for n, line in enumerate(lines) if text in line)}"


def with_slope(function, slope):
    """`function` with a forward rule that multiplies by `slope(x)`."""

    @fg.custom_jvp
    def custom(x):
        return function(x)

    @custom.defjvp
    def custom_rule(primals, tangents):
        return custom(*primals), slope(*primals) * tangents[0]

    return custom


SMOOTH = {
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "log": (lambda x: np.log(np.abs(x)), lambda x: 1 / x),
    "inverse": (lambda x: 1 / x, lambda x: -1 / x / x),
    "cube": (lambda x: x**3, lambda x: 3 * x**2),
    "offset": (lambda x: 100 + x, lambda x: x * 0 + 1),
    "root": (lambda x: np.sqrt(np.abs(x)), lambda x: 0.5 * np.sign(x) / np.sqrt(np.abs(x))),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("name", SMOOTH)
def test_tells_right_from_slightly_wrong_at_every_scale(name, scale, dtype):
    function, slope = SMOOTH[name]
    x = (scale * X).astype(dtype)
    assert fg.gradcheck(function, (x,))
    for factor in (1.003, 0.0):
        wrong = with_slope(function, lambda x, factor=factor: factor * slope(x))
        assert fg.gradcheck(wrong, (x,), raise_exception=False).problem == "wrong"


def softplus(x):
    return np.log(1 + np.exp(x))


def stable_softmax(x):
    e = np.exp(x - fg.stop_gradient(x.max()))
    return e / e.sum()


def newton_root(a):
    root = a
    while abs(root * root - a) > 1e-12 * a:
        root = (root + a / root) / 2
    return root


def overwrites(x):
    x[0] = x[1] * x[2]
    return x**2


HARD = {
    "cancellation": (lambda x: 1 - np.cos(x), 1e-8 * X),
    "large offset": (lambda x: (1e8 + x) - 1e8, X),
    "saturated": (softplus, np.array([-50.0, -30.0, 0.0, 30.0])),
    "flat tanh": (np.tanh, np.array([-25.0, 12.0, 18.0])),
    "float32 inside": (lambda x: np.sin(x.astype(np.float32)).astype(float), X),
    "partly float32": (lambda x: np.sum(x.astype(np.float32) ** 2) + 1e-3 * x @ x, X),
    "only noise": (lambda x: stable_softmax(x).sum() - 1, X),
    "near a kink": (lambda x: np.abs(x - 1), 1 + 1e-7 * X),
    "near a pole": (lambda x: 1 / (x - 1), 1 + 1e-6 * X),
    "near the domain's edge": (np.arcsin, np.array([0.999999, -0.99999])),
    "oscillating": (lambda x: np.sin(1e5 * x), X),
    "staircase": (lambda x: np.floor(1000 * x) / 1000, X + 4e-4),
    "zeros": (lambda x: x * np.abs(x) + x**2, np.zeros(2)),
    "mixed scales": (lambda x: np.sum(np.log(x)) * x, np.array([1e-9, 1.0, 1e9])),
    "python loop": (newton_root, 2.0),
    "boolean mask": (lambda x: x[x > 0.69] ** 2, X),
    "writes its argument": (overwrites, X),
    "tiny, with kinks further off": (lambda x: np.maximum(x, 0) @ x[::-1], -1e-8 * np.abs(X)),
    "half precision": (np.tanh, X.astype(np.float16)),
    "constant": (lambda x: 3.0, X),
}


@pytest.mark.parametrize("name", HARD)
def test_raises_no_false_alarm(name):
    function, x = HARD[name]
    before = np.copy(x)
    assert fg.gradcheck(function, (x,))
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_network_with_many_kinks_close_by(dtype):
    generator = np.random.default_rng(0)
    weights = [generator.normal(size=(30, 30)).astype(dtype) / 5 for _ in range(3)]
    data = generator.normal(size=(40, 30)).astype(dtype)

    def loss(weights):
        hidden = data
        for layer in weights:
            hidden = np.maximum(hidden @ layer, 0)
        return np.mean(hidden**2)

    assert "random directions" in str(fg.gradcheck(loss, (weights,)))


def test_pytrees_complex_numbers_and_other_arguments():
    def function(params, index, power, how):
        z = params["z"][index] ** power * np.conj(params["z"][0])
        return {"z": z * params["w"][0], "size": np.abs(z).sum(), "count": index.sum(), "how": how}

    params = {"z": X + 1j * X[::-1], "w": [2.0, X.astype(np.float32)]}
    report = fg.gradcheck(function, (params, np.array([2, 0]), 3, "text"), order=2)
    assert "params['z'].imag" in str(report) and "fwd of rev" in str(report)


def test_catches_a_missing_conjugate():
    @fg.custom_jvp
    def mirror(z):
        return np.conj(z)

    mirror.defjvp(lambda primals, tangents: (mirror(*primals), tangents[0]))
    with pytest.raises(GradcheckError, match=r"d result.imag / d z.imag is wrong"):
        fg.gradcheck(mirror, (1 + 2j,))


@fg.custom_vjp
def cube(x):
    return x**3


def cube_backward(x, g):
    return (g * 3 * x**2 * np.where(x > 2, 1.003, 1),)


cube.defvjp(lambda x: (cube(x), x), cube_backward)


def model(params):
    hidden = with_slope(np.sin, np.cos)(params["w"]) + params["w"]
    return np.sum(cube(hidden) * params["b"])


def test_names_the_entry_both_values_the_rule_and_its_lines():
    with pytest.raises(AssertionError) as caught:
        fg.gradcheck(model, ({"w": X, "b": 2.0},))
    message = str(caught.value)
    true = 6 * (np.sin(2.1) + 2.1) ** 2 * (1 + np.cos(2.1))
    automatic, differences = re.findall(r"(?:automatic|differences) +([\d.]+)", message)
    assert float(automatic) == pytest.approx(1.003 * true) and float(differences) == pytest.approx(
        true
    )
    assert "d params['w'][2]" in message and "custom_vjp(cube)" in message
    assert line_of(model, "cube(") in message and line_of(cube_backward, "def") in message


def in_while(x):
    return fg.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, cube(s[1]) / 4), (0, x))[1]


def in_scan(x):
    return fg.scan(lambda carry, row: (carry + cube(row), None), 0.0, x)[0]


@pytest.mark.parametrize(
    "function",
    [
        in_scan,
        fg.jit(in_scan),
        fg.vmap(cube),
        lambda x: fg.cond(x[0] > 0, cube, np.sin, x),
        in_while,
        lambda x: fg.checkpoint(cube)(x),
    ],
)
def test_finds_the_rule_inside_other_transforms(function):
    with pytest.raises(GradcheckError, match=r"fault is in custom_vjp\(cube\)"):
        fg.gradcheck(function, (X,))


@pytest.mark.parametrize("mode", ["fwd", "rev"])
@pytest.mark.parametrize("reduce", [np.sum, np.asanyarray])
def test_one_wrong_entry_among_thousands(mode, reduce):
    x = np.random.default_rng(1).uniform(0.5, 1.9, (40, 50))
    calls = []

    def function(x):
        calls.append(1)
        return cube(x) if reduce is np.asanyarray else reduce(cube(x))

    assert fg.gradcheck(function, (x,), modes=(mode,)) and len(calls) < 200
    x[31, 47] = 2.2
    result = "result" if reduce is np.sum else "result[31, 47]"
    with pytest.raises(GradcheckError, match=re.escape(f"d {result} / d x[31, 47] is wrong")):
        fg.gradcheck(function, (x,), modes=(mode,))


def test_fault_that_shows_only_at_a_higher_order():
    square = with_slope(np.square, lambda x: 2 * fg.stop_gradient(x))
    assert fg.gradcheck(square, (X,))
    with pytest.raises(GradcheckError, match=r"(?s)order 2.*custom_jvp\(custom\)"):
        fg.gradcheck(square, (X,), order=2)
    assert "rev of fwd of rev" in str(fg.gradcheck(lambda x: np.sin(x) @ x, (X,), order=3))


def detached(x):
    weights = stable_softmax(x)
    return weights @ fg.stop_gradient(x)


def test_blames_the_stop_gradient_that_matters():
    with pytest.raises(GradcheckError, match=line_of(detached, "stop_gradient") + " stops"):
        fg.gradcheck(detached, (X,))


def test_derivative_lost_to_cancellation():
    with pytest.raises(GradcheckError, match="rounding has swamped"):
        fg.gradcheck(lambda x: (np.exp(x) - 1) / x, (7e-9,))


def test_rule_with_no_forward_mode():
    @fg.custom_vjp
    def double(x):
        return 2 * x

    double.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * np.asarray(g),))
    assert "Forward mode was not checked" in str(fg.gradcheck(double, (X,)))
    with pytest.raises(TypeError, match="forward mode"):
        fg.gradcheck(double, (X,), modes=("fwd",))


def branching(x):
    return x if x > 1 else 2 * x - 1


@pytest.mark.parametrize(
    ("function", "x", "problem", "words"),
    [
        (np.abs, 0.0, "kink", "-1 on the left, 1 on the right"),
        (np.abs, np.float32(0), "kink", "from absolute"),
        (lambda x: np.maximum(x, 0).sum(), np.array([1.0, 0.0]), "kink", "x[1] = 0"),
        (lambda x: np.abs(x - 7).sum(), np.arange(150.0), "kink", "x[7] = 7"),
        (np.max, np.array([1.0, 3.0, 3.0]), "kink", "from max"),
        (branching, 1.0, "kink", line_of(branching, "if")),
        (np.floor, 2.0, "jump", "from floor"),
        (np.log, np.array([1.0, -1.0]), "non-finite", "log(-1) = nan"),
        (np.sqrt, np.array([1.0, 0.0]), "non-finite", "derivative of sqrt"),
        (np.sin, np.array([1.0, np.nan]), "non-finite", "[1] is not finite"),
        (lambda x: x**1.5, 0.0, "non-finite", "edge of the function's domain"),
        (lambda x: x * DRAWS.random(), 1.0, "unstable", "repeatable"),
    ],
)
def test_says_when_there_is_no_derivative_to_check(function, x, problem, words):
    report = fg.gradcheck(function, (x,), raise_exception=False)
    assert not report and report.problem == problem and words in str(report)
    with pytest.raises(GradcheckError, match=re.escape(words)):
        fg.gradcheck(function, (x,))


def test_report_is_an_escaped_table_in_jupyter():
    page = fg.gradcheck(lambda p: p["<b>"] ** 2, ({"<b>": 2.0},))._repr_html_()
    assert "<table>" in page and "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fg.gradcheck(np.sin, {"x": X}), r"gradcheck\(f, \(x,\)\)"),
        (lambda: fg.gradcheck(np.sin(X), (X,)), "not a function"),
        (lambda: fg.gradcheck(np.sin, (X,), order=0), "order=0"),
        (lambda: fg.gradcheck(np.sin, (X,), modes=("forward",)), '"fwd", "rev"'),
        (lambda: fg.gradcheck(np.sin, (np.arange(3),)), "no argument that has a derivative"),
        (lambda: fg.gradcheck(np.argmax, (X,)), "no floating number"),
        (lambda: fg.gradcheck(lambda x: float(x), (1.0,)), "drop its derivative"),
        (lambda: fg.jit(lambda x: fg.gradcheck(np.sin, (x,)))(X), "inside jit"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_infinite_bounds_and_masks_are_held_fixed():
    def function(x, mask, bound):
        return np.exp(np.minimum(cube(x), bound) + mask).sum()

    mask = np.array([0, -np.inf, 0])
    assert fg.gradcheck(function, (X / 2, mask, np.inf), order=2)
    with pytest.raises(GradcheckError, match=r"(?s)x\[2\].*custom_vjp\(cube\)"):
        fg.gradcheck(function, (X, mask, np.inf))


def test_data_frames_pass_through():
    frame = pandas.DataFrame({"a": X})
    assert fg.gradcheck(lambda w, frame: np.sin(w * frame["a"].to_numpy()), (2.0, frame))
    assert fg.gradcheck(np.sin, (frame["a"],))


def test_a_chaotic_run_is_inconclusive():
    def logistic(x):
        return fg.fori_loop(0, 60, lambda _, y: 3.9 * y * (1 - y), x)

    report = fg.gradcheck(logistic, (0.3,), raise_exception=False)
    assert not report and report.problem == "inconclusive" and "wrong" not in repr(report)


def test_one_array_needs_no_tuple():
    assert fg.gradcheck(np.sin, X) and fg.gradcheck(np.sin, 0.5)
