"""Each misuse gets an error that names the user's line and the fix, and leaves nothing behind."""

import math
import pickle

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.core.trace import current_trace
from funcgrad.errors import (
    ConcretizationError,
    EscapedTracerError,
    MutationError,
    StructureError,
    TracerConversionError,
    UnsupportedError,
)
from tests.errors import raises_here
from tests.transforms.callers import CALLERS, each_caller

X = np.array([0.5, 1.5])


def test_message_quotes_the_line():
    def loses_it(x):
        return math.cos(x)

    with pytest.raises(TracerConversionError) as caught:
        fg.grad(loses_it)(1.0)
    assert str(caught.value).startswith(f"test_errors.py:{loses_it.__code__.co_firstlineno + 1} ")
    assert "\n    return math.cos(x)\n" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "f, words",
    [
        (lambda x: x, r"(?s)f64\[2\].*jacobian"),
        (lambda x: x[None], r"f64\[1,"),
        (lambda x: (x[0], x[1]), "has_aux"),
        (lambda x: None, "None"),
        (lambda x: x[0] * 1j, "holomorphic"),
        (lambda x: x[0] > 0, "boolean"),
        (lambda x: "text", "str as result"),
    ],
)
def test_result_that_is_not_a_real_scalar(f, words):
    with raises_here(TypeError, words):
        fg.grad(f)(X)


@pytest.mark.parametrize("transform", [fg.grad, fg.jacfwd, fg.jacrev, fg.jacobian, fg.hessian])
@pytest.mark.parametrize("leaf", [np.arange(2), np.int64(1), True, "text", object()])
def test_input_that_has_no_derivative(transform, leaf):
    with raises_here(TypeError, r"args\[1\]\['n'\]"):
        transform(lambda x, p: 1.0, 1)(X, {"n": leaf})


@pytest.mark.parametrize("transform", [fg.jit, fg.vmap, fg.make_ir, lambda f: fg.jit(fg.grad(f))])
@pytest.mark.parametrize(
    "f", [lambda x: x if x.sum() > 0 else -x, lambda x: int(x.sum()), lambda x: x[x > 0]]
)
def test_python_needs_a_value_that_is_not_known(transform, f):
    with raises_here(ConcretizationError, "only its type"):
        transform(f)(np.ones((2, 2)))


def _assigns(x):
    plain = np.zeros(2)
    plain[0] = x[0]


def _adds(x):
    plain = np.zeros(2)
    plain += x


@each_caller
@pytest.mark.parametrize(
    "f",
    [
        lambda x: float(x[0]),
        lambda x: math.cos(x[0]),
        lambda x: np.asarray(x),
        lambda x: np.array([x[0], 1.0]),
        lambda x: np.eye(2).dot(x),
        _assigns,
        _adds,
    ],
)
def test_conversion_that_would_lose_a_derivative(call, f):
    with raises_here(TracerConversionError, "funcgrad.numpy"):
        call(f, X)


@each_caller
def test_function_with_no_rule(call):
    unknown = np.frompyfunc(math.sin, 1, 1)
    with raises_here(UnsupportedError, r"(?s)sin.*no rule.*custom_jvp"):
        call(lambda x: unknown(x), X)


@each_caller
@pytest.mark.parametrize(
    "use",
    [
        lambda leaked: leaked * 2,
        lambda leaked: np.sum(leaked),
        lambda leaked: np.asarray(leaked),
        lambda leaked: bool(leaked[0]),
        *[lambda x, then=then: then(lambda y: np.sum(x * y), X) for then in CALLERS.values()],
        *[lambda x, then=then: then(np.sum, x) for then in (CALLERS["grad"], CALLERS["jit"])],
        lambda leaked: fg.grad(lambda y: (1.0, leaked), has_aux=True)(X),
    ],
)
def test_tracer_that_escaped(call, use):
    leaked = []
    call(lambda x: leaked.append(2 * x) or 1.0, X)
    with pytest.raises(EscapedTracerError, match=r"\.py:\d+ .*escaped"):
        use(leaked[0])


def test_writes_that_cannot_reach_their_target():
    for transform in (fg.jit, fg.vmap):
        with raises_here(MutationError):
            transform(lambda x: x.fill(0))(np.ones((2, 2)))
    with raises_here(MutationError):
        fg.grad(lambda x: fg.grad(lambda y: x.fill(y) or y)(1.0))(X)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: fg.grad(np.sum, 1)(X), "argnums is 1"),
        (lambda: fg.grad(lambda x: x)(x=1.0), "by position"),
        (lambda: fg.grad(np.dot, (0, -2))(X, X), "once"),
        (lambda: fg.grad(np.sum, has_aux=True)(X), "no pair"),
        (lambda: fg.jvp(np.sin, X, X), r"jvp\(f, \(x,\), \(v,\)\)"),
        (lambda: fg.jvp(np.sin, (X,), (X, X)), r"\(\*, \*\).*\(\*,\)"),
        (lambda: fg.jvp(lambda p: p, ({"a": X},), ({"a": 1.0},)), r"\['a'\] as f64\[\].*f64\[2\]"),
        (lambda: fg.jvp(np.sin, (X,), (1j * X,)), "c128"),
        (lambda: fg.vjp(np.sin, X)[1](1.0), r"f64\[\].*f64\[2\]"),
        (lambda: fg.vjp(np.sin, X)[1]((X,)), "structure"),
        (lambda: fg.linearize(np.sin, X)[1](X, X), "structure"),
        (lambda: fg.hvp(np.sum)(X, np.ones(3)), r"f64\[3\]"),
    ],
)
def test_mismatched_arguments(call, words):
    with raises_here(StructureError, words):
        call()


def test_other_misuse():
    for transform in (fg.grad, fg.jacobian, fg.hessian, fg.hvp, fg.vmap, fg.jit, fg.no_grad):
        with raises_here(TypeError, "not a function"):
            transform(np.sin(X))
    for argnums in ("x", 0.0, None):
        with raises_here(TypeError, "position"):
            fg.grad(np.sum, argnums)(X)
    for jacobian in (fg.jacfwd, fg.jacrev, fg.jacobian):
        with raises_here(TypeError, "holomorphic"):
            jacobian(np.conj)(1j * X)


@each_caller
@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_exception_passes_through_and_leaves_no_trace_open_or_array_locked(call, kind):
    large, error = np.ones((100_000, 2)), kind()

    def f(x):
        with fg.no_grad():
            large * x
            raise error

    with pytest.raises(kind) as caught:
        fg.grad(lambda x: call(f, x))(X)
    assert caught.value is error
    assert current_trace.get() is None and fg.is_grad_enabled() and large.flags.writeable
    assert fg.grad(np.sin)(0.0) == 1
