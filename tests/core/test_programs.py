"""Recording, printing, pruning, comparing and evaluating programs."""

import numpy as np
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.core.programs import fingerprint, lift_constants, without_effects
from funcgrad.core.recording import evaluate

X = np.array([0.5, 1.5, 2.5])


def test_program_prints_with_types_and_has_a_length():
    program = fg.make_ir(lambda x, y: np.sum(np.sin(x) * y))(np.float32(X), np.float32(2))
    assert len(program) == 3
    assert str(program).splitlines() == [
        "program(x: f32[3], y: f32[]):",
        "  a: f32[3] = sin(x)",
        "  b: f32[3] = multiply(a, y)",
        "  c: f32[] = sum(b, axes=[0])",
        "  return c",
    ]


def test_inputs_are_named_by_their_paths():
    trace = fg.make_ir(lambda a, sizes, layer, *, c: a * layer["w"][0] * c, static_argnums=1)
    assert str(trace(X, (1, 2), {"w": [X], "mode": "fast"}, c=X)).splitlines()[:2] == [
        "program(a: f64[3], layer['w'][0]: f64[3], c: f64[3]):",
        "  b: f64[3] = multiply(a, layer['w'][0])",
    ]


def test_inner_programs_print_indented():
    text = str(fg.make_ir(lambda p, x: fg.cond(p, np.sin, np.cos, x))(np.True_, X))
    assert "    branches[0](c: f64[3]):\n      d: f64[3] = cos(c)" in text


def test_static_arguments_and_unused_work_are_not_in_the_program():
    def f(x, repeats):
        np.exp(x)
        for _ in range(repeats):
            x = np.sin(x)
        return x

    assert len(fg.make_ir(f, static_argnums=1)(X, 4)) == 4
    assert fg.make_ir(lambda x: x)(X)


def test_check_survives_pruning_until_effects_are_dropped():
    def f(x, i):
        fg.cond(x[0] > 0, lambda: x[i], lambda: 0.0)
        return x

    program = fg.make_ir(f)(X, 1)
    assert "check" in str(program) and len(without_effects(program)) == 0


def test_fingerprint_tells_programs_apart_by_meaning():
    def key(f, x=X):
        return fingerprint(fg.make_ir(f)(x))

    assert key(lambda x: np.sin(x) * 2) == key(lambda y: np.sin(y) * 2.0)
    keys = [
        key(lambda x: x * 0.0),
        key(lambda x: x * -0.0),
        key(lambda x: 0.0 * x),
        key(lambda x: x * 0.0, np.float32(X)),
        key(lambda x: x * X),
        key(lambda x: x * X[::-1]),
        key(lambda x: x[:2]),
        key(lambda x: x[1:]),
    ]
    assert len(set(keys)) == len(keys)


def test_lifted_constants_become_leading_inputs():
    program, constants = lift_constants(fg.make_ir(lambda x: x * X + 1)(X))
    assert_allclose(constants, [X])
    assert_allclose(evaluate(program, [2 * X, X])[0], 2 * X * X + 1)


def test_equation_remembers_the_users_line_and_whether_it_is_a_derivative():
    def f(x):
        return np.sin(x)

    def looped(x):
        return fg.fori_loop(0, 3, lambda _, y: f(y), x)

    backward_loop = fg.make_ir(fg.grad(looped))(1.0).equations[-1]
    for program in (fg.make_ir(fg.grad(f))(1.0), backward_loop.params["body"]):
        (source,) = [each.source for each in program.equations if each.primitive.name == "cos"]
        assert (source.text, source.derivative) == ("return np.sin(x)", True)
