"""Derivatives at singular matrices, repeated eigenvalues and the kinks of norms."""

import numpy as np
import pytest
from numpy import linalg

import funcgrad as fg
from funcgrad.scipy import linalg as scipy_linalg
from tests.harness import assert_same, random_like

WAYS = pytest.mark.parametrize("run", [lambda f: f, fg.jit], ids=["eager", "jit"])
DIRECTION = np.random.default_rng(0).normal(size=(5, 5))


@WAYS
@pytest.mark.parametrize("rank", [3, 4])
def test_a_singular_determinant_to_second_order(run, rank):
    """Along a line, a determinant is a polynomial, which six values give exactly."""
    a = DIRECTION.T[:, :rank] @ DIRECTION[::-1][:rank]
    places = np.linspace(-1, 1, 6)
    terms = np.polyfit(places, [linalg.det(a + t * DIRECTION) for t in places], 5)
    slope = fg.grad(lambda t: linalg.det(a + t * DIRECTION))
    found = run(fg.value_and_grad(slope))(0.0)
    np.testing.assert_allclose(found, [terms[-2], 2 * terms[-3]], atol=1e-9)


@WAYS
def test_what_does_not_depend_on_a_basis_has_a_slope_at_a_tie(run):
    def results(a):
        values = np.sum(linalg.eigvalsh(a + a.T) ** 2), linalg.norm(a, "nuc")
        return values, linalg.pinv(a), scipy_linalg.sqrtm(a), scipy_linalg.logm(a)

    e = DIRECTION[:3, :3]
    slopes = run(lambda a: fg.jvp(results, (a,), (e,))[1])(np.eye(3))
    assert_same(slopes, ((8 * np.trace(e), np.trace(e)), -e, e / 2, e), slack=100)
    turn = run(fg.grad(lambda a: np.sum(scipy_linalg.polar(a)[0] * e)))(np.eye(3))
    assert_same(turn, (e - e.T) / 2)


def hermitian(function):
    return lambda a: function(*linalg.eigh(a + a.conj().mT))


def singular(function):
    return lambda a: function(*linalg.svd(a, full_matrices=False))


def outer_products(w, v):
    return sum(np.log(w[n] / 2) * np.outer(v[:, n], v[:, n]) for n in range(len(w)))


TURN = linalg.qr(DIRECTION[:3, :3]).Q
ONES, PAIR = np.eye(3), TURN * [1.0, 1.0, 3.0] @ TURN.T
AT_TIES = {
    "logarithm": (hermitian(lambda w, v: (v * np.log(w / 2)) @ v.T), ONES),
    "exponential": (hermitian(lambda w, v: v @ np.diag(np.exp(w)) @ v.T), ONES),
    "turned": (hermitian(lambda w, v: np.einsum("ij,j,kj", v, w**-0.5, v)), PAIR),
    "outer products": (hermitian(outer_products), ONES),
    "energy at rest": (hermitian(lambda w, v: ((v * np.log(w / 2)) @ v.T) ** 2), ONES),
    "evolution": (hermitian(lambda w, v: v @ (np.exp(1j * w) * (v.conj().T @ TURN[0]))), PAIR + 0j),
    "stack": (hermitian(lambda w, v: v * np.sin(w[:, None]) @ v.mT), np.stack([0 * ONES, PAIR])),
    "top pair": (hermitian(lambda w, v: w[-1] * np.outer(v[:, -1], v[:, -1])), PAIR),
    "projector": (hermitian(lambda w, v: w[2] * v[:, :2] @ v[:, :2].T), PAIR),
    "zero weights": (hermitian(lambda w, v: (v * w * (w > 3)) @ v.T), PAIR),
    "cut off": (
        hermitian(lambda w, v: (v * np.where(w > 1, 1 / w, 0)) @ v.T),
        np.diag([0, 0, 1.0]),
    ),
    "svd": (singular(lambda u, s, vh: (u * np.log(s)) @ vh), ONES),
    "complex svd": (singular(lambda u, s, vh: (u * np.log(s)) @ vh), 1j * np.eye(2, 3)),
    "svd of zeros": (singular(lambda u, s, vh: (u * np.tanh(s)) @ vh), np.zeros((3, 2))),
}


@WAYS
@pytest.mark.parametrize("f, a", AT_TIES.values(), ids=AT_TIES)
def test_a_function_of_a_matrix_has_its_true_gradient_at_a_tie(run, f, a):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        weights, e = random_like(f(a), rng), random_like(a, rng)

        def total(a):
            return np.sum(weights * f(a)).real

        expected = (total(a + 1e-6 * e) - total(a - 1e-6 * e)) / 2e-6
        np.testing.assert_allclose(np.sum(run(fg.grad(total))(a) * e).real, expected, atol=1e-7)


@pytest.mark.parametrize("way", [lambda f: f, fg.jit, fg.vmap, fg.checkpoint])
def test_the_logarithmic_strain_of_a_shear_at_rest(way):
    def strain(shear):
        stretch = np.eye(2) + shear[..., None, None] * np.eye(2, k=1)
        values, vectors = linalg.eigh(stretch.mT @ stretch)
        return ((vectors * np.log(values[..., None, :]) / 2) @ vectors.mT)[..., 0, 1]

    assert_same(fg.grad(lambda shear: way(strain)(shear).sum())(np.zeros(2)), np.full(2, 0.5))


def test_a_derivative_that_a_tie_leaves_undetermined_is_nan():
    def exponential(a):
        values, vectors = linalg.eigh(a)
        return ((vectors * np.exp(values)) @ vectors.T)[1, 0]

    def general(a):
        values, vectors = linalg.eig(a)
        return ((vectors * np.log(values)) @ linalg.inv(vectors))[1, 0].real

    def first_vector(a):
        values, vectors = linalg.eigh(a)
        return values[0] * vectors[1, 0]

    def apart(a):
        return fg.checkpoint(lambda w, v: (v * np.log(w)) @ v.T)(*linalg.eigh(a))[1, 0]

    curvature = fg.grad(lambda a: fg.grad(exponential)(a)[1, 0])
    for gradient in (curvature, *map(fg.grad, [general, first_vector, apart])):
        assert np.isnan(gradient(np.eye(2))[1, 0])


@WAYS
def test_every_norm_has_slope_0_at_the_origin(run):
    def total(a):
        matrices = [linalg.norm(a, order) for order in ("fro", "nuc", 1, 2, -2, np.inf)]
        return sum(matrices) + sum(linalg.norm(a[0], p) for p in (None, 0, 0.5, 1, 3, np.inf))

    assert_same(run(fg.grad(total))(np.zeros((2, 2))), np.zeros((2, 2)))


def test_a_real_matrix_with_a_complex_root():
    def height(a):
        return scipy_linalg.sqrtm(a)[0, 0].imag

    a = np.diag([-4.0, 1.0])
    assert_same(fg.value_and_grad(height)(a), (2.0, np.diag([-0.25, 0.0])))
    with pytest.raises(ValueError, match=r"astype\(complex\)"):
        fg.jit(height)(a)


@WAYS
def test_a_singular_band_raises(run):
    solve = run(fg.grad(lambda band: scipy_linalg.solve_banded((0, 1), band, np.ones(2))[0]))
    with pytest.raises(linalg.LinAlgError, match="Singular"):
        solve(np.array([[1.0, 1.0], [1.0, 0.0]]))
    assert_same(solve(np.ones((2, 2))), np.array([[0.0, -1.0], [0.0, 1.0]]))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_gradients_of_empty_matrices(shape):
    def total(a):
        functions = linalg.inv, linalg.det, linalg.cholesky, linalg.qr, linalg.eigh, linalg.svd
        return sum(np.sum(x) for x in fg.tree.leaves([function(a) for function in functions]))

    a = np.zeros(shape)
    assert_same(fg.jit(fg.value_and_grad(total))(a), (total(a), a))
