"""custom_jvp and custom_vjp. The bodies hide their own slopes, so only a rule can give them."""

import math

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import scipy.special
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.core.programs import fingerprint
from funcgrad.errors import StructureError, UnsupportedError
from tests.compositions import PAIRS, POINT, TRANSFORMS, assert_transforms_alike


@fg.custom_jvp
def by_jvp(x, y):
    return fg.stop_gradient(np.sin(x) * y)


@by_jvp.defjvp
def by_jvp_rule(primals, tangents):
    (x, y), (dx, dy) = primals, tangents
    return by_jvp(x, y), np.cos(x) * y * dx + np.sin(x) * dy


@fg.custom_vjp
def by_vjp(x, y):
    return fg.stop_gradient(np.sin(x) * y)


by_vjp.defvjp(
    lambda x, y: (by_vjp(x, y), (x, y)),
    lambda saved, g: (g * np.cos(saved[0]) * saved[1], g * np.sin(saved[0])),
)


def product(x, y):
    return np.sin(x) * y


def with_jvp(body, rule, **options):
    f = fg.custom_jvp(body, **options)
    f.defjvp(rule)
    return f


def with_backward(backward, body=lambda x: 3 * x):
    f = fg.custom_vjp(body)
    f.defvjp(lambda *args: (f(*args), None), backward)
    return f


def total(f):
    return lambda *args: np.sum(f(*args))


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_each_pair_of_transforms(names):
    assert_transforms_alike(
        names,
        lambda x: by_jvp(x, x[::-1]) + by_vjp(x[::-1], 2 * x),
        lambda x: product(x, x[::-1]) + product(x[::-1], 2 * x),
    )


@pytest.mark.parametrize("f", [by_jvp, by_vjp])
@pytest.mark.parametrize(
    "names",
    [("grad", "grad", "grad"), ("jvp", "grad", "vmap", "vmap"), ("grad", "jvp", "scan", "vmap")],
    ids="-".join,
)
def test_deeper_nests(f, names):
    assert_transforms_alike(names, lambda x: f(x, POINT), lambda x: product(x, POINT))


@pytest.mark.parametrize("f", [by_jvp, by_vjp])
def test_a_shared_argument_gets_the_sum_over_examples(f):
    rows = np.arange(6.0).reshape(2, 3)
    found = fg.grad(total(fg.vmap(f, (0, None))), (0, 1))(rows, POINT)
    assert_allclose(found[0], np.cos(rows) * POINT)
    assert_allclose(found[1], np.sin(rows).sum(0))
    assert_allclose(fg.jvp(lambda y: fg.vmap(f, (0, None))(rows, y), (POINT,), (POINT,))[1],
                    np.sin(rows) * POINT)  # fmt: skip


def test_it_is_one_equation_that_names_its_rule():
    program = fg.make_ir(fg.vmap(by_jvp))(POINT, POINT)
    assert len(program) == 1 and "custom_jvp(by_jvp)" in str(program)
    label = program.equations[0].params["rule"].label
    assert (label.rule, label.source.file) == ("by_jvp_rule", __file__)


def test_rules_are_traced_only_when_needed():
    f = with_jvp(np.sin, lambda primals, tangents: 1 / 0)
    assert_allclose(fg.jit(fg.vmap(f))(POINT), np.sin(POINT))


def test_the_body_gets_plain_arrays_at_every_order():
    seen = set()

    @fg.custom_jvp
    def bessel(order, x):
        seen.add(type(x))
        return np.array([float(scipy.special.jv(order, float(each))) for each in x])

    @bessel.defjvp
    def _(primals, tangents):
        order, x = primals
        return bessel(order, x), (bessel(order - 1, x) - bessel(order + 1, x)) / 2 * tangents[1]

    f = total(lambda x: bessel(2, x))
    second = np.diag(scipy.special.jvp(2, POINT, 2))
    for wrapped in (f, fg.checkpoint(f)):
        assert_allclose(fg.hessian(wrapped)(POINT), second)
        assert_allclose(fg.jacobian(fg.grad(wrapped))(POINT), second)
        assert_allclose(fg.jacrev(fg.jacfwd(wrapped))(POINT), second)
    assert_allclose(fg.jit(fg.linearize(f, POINT)[1])(POINT), scipy.special.jvp(2, POINT) @ POINT)
    with pytest.raises(TypeError, match="callback"):
        fg.jit(f)(POINT)
    seen.clear()
    fg.hessian(f)(POINT)
    assert seen == {np.ndarray}


def test_a_rule_may_branch_on_values():
    def rule(primals, tangents):
        (x,), (t,) = primals, tangents
        return f(x), (3 * x * x if x > 0 else 0.0) * t

    f = with_jvp(lambda x: max(float(x), 0.0) ** 3, rule)
    assert [fg.grad(fg.grad(f))(x) for x in (2.0, -1.0)] == [12.0, 0.0]


def test_residuals_may_be_any_object_and_untraceable_rules_fall_back_to_reverse_mode():
    matrix = np.array([[4.0, 1, 0], [2, 5, 1], [0, 1, 3]])

    def forward(b):
        factors = scipy.sparse.linalg.splu(scipy.sparse.csc_array(matrix))
        return factors.solve(b), factors

    def backward(factors, g):
        return (fg.callback(factors.solve, g, g, "T"),)

    solve = fg.custom_vjp(lambda b: forward(b)[0])
    solve.defvjp(forward, backward)
    assert_allclose(fg.jacobian(solve)(POINT), np.linalg.inv(matrix))
    with pytest.raises(UnsupportedError, match=r"backward.*forward mode(?s:.*)jacrev"):
        fg.jvp(solve, (POINT,), (POINT,))


def test_code_that_reuses_a_buffer_or_overwrites_its_argument():
    buffer = np.zeros(3)

    def squared(x):
        x *= x
        buffer[:] = x
        return buffer

    f = fg.custom_vjp(squared)
    f.defvjp(lambda x: (squared(x.copy()), x), lambda x, g: (2 * x * g,))
    value, slope = fg.value_and_grad(lambda x: np.sum(f(x) * f(2 * x)))(POINT)
    assert_allclose(value, np.sum(4 * POINT**4))
    assert_allclose(slope, 16 * POINT**3)


def test_pytrees_integers_keywords_and_nondiff_argnums():
    @lambda f: fg.custom_vjp(f, nondiff_argnums=(1,))
    def f(state, function, index, scale=2.0, *, shift=0.0):
        return {"y": scale * function(state["a"])[index] * state["b"] + shift, "index": index}

    def backward(function, saved, g, shift):
        state, index, scale = saved
        return {"a": None, "b": 7 * scale * function(state["a"])[index] * g["y"]}, None, None

    def forward(state, function, index, scale, shift):
        return f(state, function, index, scale, shift=shift), (state, index, scale)

    f.defvjp(forward, backward)

    def loss(state, index):
        return f(state, np.exp, index=index, shift=1.0)["y"]

    for run in (fg.grad(loss), fg.grad(fg.jit(loss))):
        found = run({"b": 3.0, "a": POINT}, np.int64(1))
        assert_allclose(found["a"], 0)
        assert_allclose(found["b"], 14 * np.exp(1.3))


def test_a_traced_nondiff_argument_is_a_constant():
    f = with_jvp(lambda k, x: k * x, lambda k, p, t: (k * p[0], 5 * k * t[0]), nondiff_argnums=0)
    slopes = fg.vmap(fg.grad(f, (0, 1)))(POINT, POINT)
    assert_allclose(slopes, [0 * POINT, 5 * POINT])


def test_python_numbers_stay_weak():
    x = POINT.astype(np.float32)
    for f in (by_jvp, lambda x, y: by_vjp(x, y * np.ones(3, np.float32))):
        assert fg.jvp(f, (x, 2.0), (x, 1.0))[1].dtype == np.float32
        assert_allclose(fg.grad(total(f), 1)(x, 2.0), np.sin(x).sum(), rtol=1e-6)


def test_complex_functions():
    z = POINT + 1j * POINT[::-1]
    for f in (by_jvp, by_vjp):
        assert_allclose(fg.jvp(f, (z, z), (z, z))[1], fg.jvp(product, (z, z), (z, z))[1])
        assert_allclose(fg.vjp(f, z, z)[1](z), fg.vjp(product, z, z)[1](z))


def test_a_linear_function_may_apply_itself_to_tangents():
    running = with_jvp(np.cumsum, lambda p, t: (running(*p), running(*t)))
    for f in (running, fg.jit(running)):
        assert_allclose(fg.jacrev(f)(POINT), np.tri(3))


def test_a_rule_may_use_transforms_and_loops():
    def body(x):
        return fg.fori_loop(0, 3, lambda _, y: np.sin(y), x)

    f = with_jvp(body, lambda p, t: fg.jvp(body, p, t))
    g = with_jvp(np.sin, fg.jit(lambda p, t: (np.sin(p[0]), np.cos(p[0]) * t[0])))
    assert_allclose(fg.grad(total(f))(POINT), fg.grad(total(body))(POINT))
    assert_allclose(fg.grad(total(g))(POINT), np.cos(POINT))


def test_masks_pass_through_a_forward_rule():
    root = with_jvp(np.sqrt, lambda p, t: (np.sqrt(p[0]), t[0] / (2 * np.sqrt(p[0]))))
    with np.errstate(all="ignore"):
        found = fg.grad(lambda x: np.sum(np.where(x > 0, root(x), 0)))(np.array([4.0, -1.0, 0.0]))
    assert_allclose(found, [0.25, 0, 0])


def test_no_grad():
    def f(x):
        with fg.no_grad():
            constant = by_jvp(x, x) + by_vjp(x, x)
        return np.sum(constant * x)

    assert_allclose(fg.grad(f)(POINT), 2 * product(POINT, POINT))


def test_a_method():
    class Gain:
        factor = 4.0

        @fg.custom_jvp
        def apply(self, x):
            return x

        apply.defjvp(lambda p, t: (p[1], p[0].factor * t[1]))

    assert fg.grad(Gain().apply)(1.0) == 4.0


class Holder:
    def __init__(self, value):
        self.value = value


def scaled_by_closure(x, c):
    f = with_jvp(lambda y: c * y, lambda p, t: (f(*p), 2 * c * t[0]))
    return f(x)


def scaled_by_attribute(x, c):
    holder = Holder(c)
    del c
    f = with_jvp(lambda y: holder.value * y, lambda p, t: (f(*p), 2 * holder.value * t[0]))
    return f(x)


def scaled_going_back(x, c):
    return with_backward(lambda _, g: (2 * c * g,), lambda y: y)(x)


@pytest.mark.parametrize("f", [scaled_by_closure, scaled_by_attribute, scaled_going_back])
def test_closures(f):
    assert_allclose(fg.jit(fg.grad(f))(1.0, 3.0), 6)
    assert_allclose(fg.grad(fg.jit(f))(1.0, 3.0), 6)
    assert_allclose(fg.grad(fg.checkpoint(f))(1.0, 3.0), 6)
    assert_allclose(fg.vmap(lambda c: fg.grad(f)(1.0, c))(POINT), 2 * POINT)
    assert_allclose(
        fg.grad(lambda x: np.sum(fg.vmap(f, (None, 0))(x, POINT)))(1.0), 2 * POINT.sum()
    )
    assert_allclose(fg.grad(lambda x: fg.scan(lambda y, c: (f(y, c), y), x, POINT)[0])(1.0),
                    np.prod(2 * POINT))  # fmt: skip
    for run in (fg.grad(f, (0, 1)), fg.grad(fg.jit(f), (0, 1)), fg.jacfwd(f, (0, 1))):
        with pytest.raises(UnsupportedError, match=r"test_custom.py(?s:.*)pass it as an argument"):
            run(1.0, 3.0)


@pytest.mark.parametrize("body", [lambda y, c: y * c, lambda y, c: math.cos(y) * float(c)])
def test_capturing_the_only_differentiated_value_raises(body):
    def f(c):
        return fg.custom_jvp(lambda y: body(y, c))(2.0)

    with pytest.raises(TypeError, match="(?i)pass it as an argument"):
        fg.grad(f)(3.0)


def test_a_rule_may_read_the_shape_of_a_differentiated_value():
    def f(x):
        return np.sum(with_backward(lambda _, g: (np.broadcast_to(g, x.shape),), np.sum)(x))

    assert_allclose(fg.grad(f)(POINT), 1)


def test_a_variable_rebound_before_the_rule_runs_is_an_error():
    def f(x):
        for k in (2.0, 3.0):
            x = with_backward(lambda _, g: (k * g,))(x)  # noqa: B023
        return x

    with pytest.raises(UnsupportedError, match="`k`.*rebound"):
        fg.grad(f)(1.0)


def test_rules_may_share_a_variable():
    slope = None

    def forward(x):
        nonlocal slope
        slope = 2 * x
        return x * x, None

    f = fg.custom_vjp(np.square)
    f.defvjp(forward, lambda _, g: (slope * g,))
    assert fg.grad(f)(3.0) == 6.0


def test_equal_rules_give_equal_programs_and_others_do_not():
    def key(k):
        f = with_jvp(lambda x: x, lambda p, t: (f(*p), k * t[0]))
        return fingerprint(fg.make_ir(fg.vmap(f))(POINT))

    assert key(2.0) == key(2.0) != key(3.0)
    assert key(np.ones(())) == key(np.ones(())) != key(np.zeros(()))
    holder = Holder(1.0)
    assert key(holder) != key(holder)


def test_a_cached_loop_notices_another_rule():
    def slope(k):
        f = with_jvp(lambda x: x, lambda p, t: (f(*p), k * t[0]))
        return fg.grad(lambda x: fg.fori_loop(0, 500, lambda _, y: f(y), x))(1.0)

    assert_allclose([slope(1.001), slope(1.002)], [1.001**500, 1.002**500])


@pytest.mark.parametrize(
    "rule, message",
    [
        (lambda p, t: t[0], "not a pair"),
        (lambda p, t: (p[0], t[0][:1]), r"tangent the wrong shape: f64\[1\] where f64\[3\]"),
        (lambda p, t: (p[0], t[0].astype(np.float32)), "wrong dtype"),
        (lambda p, t: (p[0], (t[0],)), r"structure \(\*,\) where \*"),
        (lambda p, t: (p[0], "zero"), "str"),
    ],
)
def test_a_wrong_tangent_names_the_rule(rule, message):
    f = with_jvp(lambda x: x, rule)
    for name in ("jvp", "grad"):
        with pytest.raises(
            StructureError, match=f"test_custom.py.*<lambda>.*custom_jvp.*{message}"
        ):
            TRANSFORMS[name](f)(POINT)


def test_a_wrong_result_names_the_rule():
    def wrong_forward(x):
        return x[:2], None

    f = fg.custom_vjp(lambda x: x)
    f.defvjp(wrong_forward, lambda _, g: (g,))
    with pytest.raises(StructureError, match="wrong_forward.*result the wrong shape"):
        fg.grad(total(fg.vmap(f)))(np.ones((2, 3)))


@pytest.mark.parametrize(
    "backward, message",
    [
        (lambda _, g: g, "tuple of 1"),
        (lambda _, g: (g, g), "tuple of 1"),
        (lambda _, g: (g.sum(),), r"cotangents\[0\] the wrong shape"),
        (lambda _, g: (1j * g,), "wrong dtype"),
        (lambda _, g: ({"x": g},), "structure"),
    ],
)
def test_a_wrong_cotangent_names_the_rule(backward, message):
    with pytest.raises(StructureError, match=f"custom_vjp.*{message}"):
        fg.grad(total(with_backward(backward)))(POINT)


NOT_LINEAR = [
    np.abs,
    np.sign,
    lambda t: t * t,
    lambda t: 1 / t,
    lambda t: t + 1,
    lambda t: t % 1,
    lambda t: np.clip(t, -1, 1),
    lambda t: t * (t @ t),
    lambda t: np.ones(3),
    lambda t: t if t[0] > 0 else -t,
    lambda t: fg.fori_loop(0, 2, lambda _, y: y * t, fnp.ones(3)),
]


@pytest.mark.parametrize("change", NOT_LINEAR)
def test_a_rule_that_is_not_linear_is_never_transposed(change):
    with pytest.raises(UnsupportedError, match="not linear"):
        fg.grad(total(with_jvp(lambda x: x, lambda p, t: (p[0], change(t[0])))))(POINT)
    f = with_backward(lambda _, g: (change(g),))
    with pytest.raises(UnsupportedError, match="not linear"):
        fg.jvp(f, (POINT,), (POINT,))
    assert_allclose(fg.vjp(f, POINT)[1](POINT)[0], change(POINT))


def test_an_offset_that_is_traced_is_caught_when_the_program_runs():
    f = with_jvp(lambda x: x, lambda p, t: (p[0], t[0] + p[0]))
    slope = fg.jit(fg.grad(f))
    assert slope(0.0) == 1
    with pytest.raises(UnsupportedError, match="not linear"):
        slope(1.0)


def test_hessian_falls_back_to_reverse_mode():
    f = fg.custom_vjp(np.sin)
    f.defvjp(lambda x: (f(x), x), lambda x, g: (np.clip(g, -9, 9) * np.cos(x),))
    assert_allclose(fg.hessian(lambda x: np.sum(f(x) * x))(POINT),
                    np.diag(2 * np.cos(POINT) - POINT * np.sin(POINT)))  # fmt: skip


def test_misuse():
    with pytest.raises(StructureError, match="no rule yet(?s:.*)defjvp"):
        fg.grad(fg.custom_jvp(np.sin))(1.0)
    with pytest.raises(StructureError, match="defvjp"):
        fg.grad(fg.custom_vjp(np.sin))(1.0)
    with pytest.raises(TypeError, match="function"):
        fg.custom_jvp(np.sin).defjvp(1.0)
    with pytest.raises(StructureError, match="nondiff_argnums"):
        fg.grad(fg.custom_jvp(np.sin, nondiff_argnums=2))(1.0)


@pytest.mark.parametrize("inner", [lambda f: f, fg.jit, fg.checkpoint])
def test_a_rule_that_clips_sees_each_step_even_if_all_steps_give_it_the_same_value(inner):
    clipped = fg.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))

    def f(w):
        return fg.fori_loop(2, 5, lambda i, total: total + i * inner(clipped)(w), 0.0)

    assert fg.grad(f)(1.0) == fg.jit(fg.grad(f))(1.0) == fg.grad(fg.jit(f))(1.0) == 3


@pytest.mark.parametrize("derivative", [fg.grad, fg.jacfwd, fg.jacobian])
@pytest.mark.parametrize("loop", ["scan", "while"])
def test_a_long_loop_outside_jit_runs_its_rule_anew(derivative, loop):
    class Settings:
        gain = 1.0

    scaled = with_backward(lambda _, g: (Settings.gain * g,), body=lambda x: x)

    def f(x):
        if loop == "scan":
            return fg.fori_loop(0, 1000, lambda _, y: y + scaled(x), 0.0)
        return fg.while_loop(lambda y: y < 1000, lambda y: y + scaled(x), 0.0)

    assert derivative(f)(1.0) == 1000
    Settings.gain = 2.0
    assert derivative(f)(1.0) == 2000
