"""Kinks, ties and singular points: faults that users of other libraries have met."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp


def test_norm_at_zero():
    """A zero row adds a zero gradient to a sum of norms and leaves other rows alone."""
    g = fg.grad(lambda m: fnp.sum(fnp.linalg.norm(m, axis=1)))
    m = np.array([[5.0, -12.0], [0.0, 0.0]])
    for run in (g, fg.jit(g)):
        assert_allclose(run(m), [[5 / 13, -12 / 13], [0.0, 0.0]])


def test_abs_at_zero():
    """abs and the 1-norm have slope 0 at both signed zeros."""
    x = np.array([0.0, -0.0, 7.0, -0.25])
    for f in (lambda v: fnp.sum(fnp.abs(v)), lambda v: fnp.linalg.norm(v, ord=1)):
        assert_allclose(fg.grad(f)(x), [0.0, 0.0, 1.0, -1.0])


def test_power_zero_exponent_at_zero():
    """A polynomial built from an exponent array has its usual derivatives at 0."""
    coef = np.array([9.0, -4.0, 2.5, 6.0])

    def poly(t):
        return fnp.dot(coef, fnp.power(t, np.array([0, 1, 2, 3])))

    assert_allclose(fg.grad(poly)(0.0), -4.0)
    assert_allclose(fg.jacfwd(poly)(0.0), -4.0)
    assert_allclose(fg.hessian(poly)(0.0), 5.0)


def test_prod_with_zeros():
    """prod has exact first and second derivatives with one or two zero factors."""
    assert_allclose(fg.grad(fnp.prod)(np.array([4.0, 0.0, -1.5])), [0.0, -6.0, 0.0])
    # H[i, j] is the product of the factors other than i and j.
    hess = fg.hessian(fnp.prod)(np.array([0.0, 7.0, 0.0]))
    assert_allclose(hess, [[0.0, 0.0, 7.0], [0.0, 0.0, 0.0], [7.0, 0.0, 0.0]])


def test_det_of_singular_matrix():
    """The gradient of det at a singular matrix is its cofactor matrix."""
    a = np.array([[2.0, 1.0, 0.0], [4.0, 2.0, 0.0], [1.0, 3.0, 5.0]])
    cofactors = [[10.0, -20.0, 10.0], [-5.0, 10.0, -5.0], [0.0, 0.0, 0.0]]
    g = fg.grad(fnp.linalg.det)
    for run in (g, fg.jit(g)):
        assert_allclose(run(a), cofactors, atol=1e-10)


def test_std_of_constant():
    """std is a norm of the centred data, so a constant row gets a zero gradient."""
    g = fg.grad(lambda m: fnp.sum(fnp.std(m, axis=1)))
    # For two values, std is |a - b| / 2.
    assert_allclose(g(np.array([[6.0, 6.0], [1.0, 4.0]])), [[0.0, 0.0], [-0.5, 0.5]])


def test_sinc_at_and_near_zero():
    """The derivatives of sinc follow its Taylor series at and next to 0."""
    # sinc(x) = 1 - (pi x)**2 / 6 + O(x**4)
    slope = fg.grad(fnp.sinc)
    assert_allclose(slope(0.0), 0.0, atol=1e-15)
    assert_allclose(fg.grad(slope)(0.0), -(np.pi**2) / 3)
    x = np.array([-3e-9, 2e-12])
    assert_allclose(fg.vmap(slope)(x), -(np.pi**2) / 3 * x, rtol=1e-6)


def test_max_ties_share_gradient():
    """Tied entries of max, min and maximum share the gradient equally."""
    x = np.array([8.0, -1.0, 8.0, -1.0, 8.0])
    for d in (fg.grad, fg.jacfwd, lambda f: fg.jit(fg.grad(f))):
        assert_allclose(d(fnp.max)(x), [1 / 3, 0.0, 1 / 3, 0.0, 1 / 3])
        assert_allclose(d(fnp.min)(x), [0.0, 0.5, 0.0, 0.5, 0.0])
    assert_allclose(fg.grad(lambda t: fnp.maximum(t, 3.0))(3.0), 0.5)
    assert_allclose(fg.grad(lambda t: fnp.maximum(t, t))(3.0), 1.0)


def test_eigh_repeated_eigenvalues():
    """A symmetric function of the eigenvalues is differentiable when some coincide."""
    a = np.diag([3.0, 3.0, 7.0])
    g = fg.grad(lambda m: fnp.sum(fnp.linalg.eigh((m + m.T) / 2)[0] ** 2))(a)
    assert_allclose(g, 2 * a, atol=1e-12)


def test_squared_norm_keeps_its_curvature_at_zero():
    """The square of a norm is smooth, although the norm is not."""
    hess = fg.hessian(lambda v: fnp.linalg.norm(v) ** 2)(np.zeros(2))
    assert_allclose(hess, 2 * np.eye(2))


ROOTS = {
    "sqrt": lambda p: fnp.sqrt(p[0] ** 2 + p[1] ** 2),
    "power": lambda p: fnp.sum(p * p) ** 0.5,
    "hypot": lambda p: fnp.hypot(p[0], p[1]),
    "norm": fnp.linalg.norm,
}


@pytest.mark.parametrize("root", ROOTS.values(), ids=ROOTS)
def test_kernels_of_a_distance_are_smooth_at_zero(root):
    def kernels(p):
        r = root(p)
        squares = fnp.exp(-(r**2)), fnp.square(r / 2), -3 * r * r, (p[0] + 2) * r**4.0
        return fnp.stack(squares) + p[0]

    origin, curvatures = np.zeros(2), np.multiply.outer([-2, 0.5, -6, 0], np.eye(2))
    with np.errstate(all="ignore"):
        for run in (fg.jacfwd(kernels), fg.jacrev(kernels), fg.jit(fg.jacrev(kernels))):
            np.testing.assert_array_equal(run(origin), [[1, 0]] * 4)
        np.testing.assert_array_equal(fg.hessian(kernels)(origin), curvatures)
        assert fg.grad(lambda p: (root(p) / 2) ** 3)(origin).tolist() == [0, 0]


def test_the_square_of_a_root_keeps_numpys_value():
    x = np.array([0.0, 2.0, -1.0])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(fg.jit(lambda x: np.sqrt(x) ** 2)(x), np.sqrt(x) ** 2)


def test_a_root_is_forgotten_by_a_write_and_by_no_grad():
    def f(x):
        written, kept = np.sqrt(x), np.sqrt(x)
        written[0] = 1.0
        with fg.no_grad():
            constant = kept * kept
        return np.sum(written**2 + constant)

    assert fg.jit(fg.grad(f))(np.array([1.0, 4.0])).tolist() == [0, 1]


def test_a_root_is_followed_through_a_view_and_an_update_in_place():
    def f(x):
        r = np.sqrt(x).T
        r /= 2
        return np.sum((r[..., None] * np.array([2.0, 4.0])) ** 2)

    with np.errstate(all="ignore"):
        for run in (fg.grad(f), fg.jit(fg.grad(f))):
            assert run(np.eye(2, 3)).tolist() == [[5] * 3] * 2


def test_a_view_forgets_its_root_when_its_parent_is_written_to():
    def f(x):
        r = np.sqrt(x)
        column = r[:, None]
        r[0] = 3 * x[1]
        return np.sum(column**2)

    assert_allclose(fg.jit(fg.grad(f))(np.array([1.0, 4.0])), [0, 73])
