"""What sparse solvers do beyond the harness's rows: factor once, and never fail in silence."""

import gc
import pickle

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import StructureError, UnsupportedError
from funcgrad.primitives.sparse import factors
from funcgrad.scipy import sparse
from funcgrad.scipy.sparse import linalg
from tests.errors import raises_here

SIZE = 40
STIFFNESS, LOAD = np.random.default_rng(0).uniform(1, 2, (2, SIZE))
MODES = [fg.grad, fg.jacfwd, lambda f: fg.jit(fg.grad(f))]


def springs(k, fixed=True):
    """A chain, which is singular unless its first spring is fixed to the wall."""
    D = sparse.diags([1.0, -1.0], [0, -1], (len(k), len(k)), "csr")[not fixed :]
    return (D.T @ sparse.diags(k[not fixed :]) @ D).tocsc()


def compliance(k):
    return LOAD @ linalg.spsolve(springs(k), LOAD)


EXACT = -((np.cumsum(LOAD[::-1])[::-1] / STIFFNESS) ** 2)


@pytest.fixture
def factored(monkeypatch):
    """A list that gains an item for each factorisation."""
    gc.collect()
    made, factor = [], factors.Factorisation._factor
    monkeypatch.setattr(factors.Factorisation, "_factor", lambda x: made.append(1) or factor(x))
    return made


def test_one_factorisation_serves_every_derivative(factored):
    assert_allclose(fg.grad(compliance)(STIFFNESS), EXACT)
    assert len(factored) == 1
    assert_allclose(np.diag(fg.hessian(compliance)(2 * STIFFNESS)), -EXACT / STIFFNESS / 4)
    assert len(factored) == 2
    compiled = fg.jit(fg.grad(compliance))
    for scale in (3, 4):
        assert_allclose(compiled(scale * STIFFNESS), EXACT / scale**2)
    assert len(factored) == 4


def test_a_constant_matrix_is_factored_once_for_each_compilation(factored):
    A = springs(STIFFNESS) + sparse.eye(SIZE)

    def diffuse(u):
        for _ in range(3):
            u = linalg.spsolve(A, u)
        return fg.fori_loop(0, 4, lambda _, u: linalg.spsolve(A, u), u) @ LOAD

    compiled = fg.jit(fg.grad(diffuse))
    for u in (LOAD, STIFFNESS):
        assert_allclose(compiled(u), np.linalg.matrix_power(A.toarray(), -7) @ LOAD)
    assert len(factored) == 1


def test_factorisations_past_the_budget_are_made_again(factored, monkeypatch):
    monkeypatch.setattr(factors, "_BUDGET", 0)
    gradient = fg.grad(lambda k: compliance(k) + compliance(2 * k))(STIFFNESS)
    assert_allclose(gradient, 1.5 * EXACT)
    assert len(factored) == 3


def test_a_matrix_that_changes_in_a_loop():
    def total(k):
        return fg.fori_loop(1, 4, lambda n, sofar: sofar + compliance(n * k), 0.0)

    assert_allclose(fg.jit(fg.grad(total))(STIFFNESS), EXACT * (1 + 1 / 2 + 1 / 3))


def test_a_program_with_a_solve_can_be_pickled():
    program = fg.jit(compliance).lower(STIFFNESS).program
    assert len(pickle.loads(pickle.dumps([each.params for each in program.equations]))) > 1


@pytest.mark.parametrize("derivative", MODES)
@pytest.mark.parametrize("k", [np.ones(SIZE), STIFFNESS], ids=["exactly", "to_rounding"])
def test_a_singular_matrix(derivative, k):
    with raises_here(np.linalg.LinAlgError, "(?s)singular.*spsolve.*boundary condition"):
        derivative(lambda k: linalg.spsolve(springs(k, fixed=False), LOAD)[0])(k)


def test_bad_scaling_is_not_singularity():
    scales = sparse.diags(np.logspace(-20, 20, SIZE))

    def scaled(k):
        return LOAD @ linalg.spsolve((scales @ springs(k)).tocsr(), scales @ LOAD)

    def penalised(k):
        A = springs(k, fixed=False) + 1e30 * sparse.eye(SIZE, 1) @ sparse.eye(1, SIZE)
        return LOAD @ linalg.spsolve(A, LOAD)

    assert_allclose(fg.grad(scaled)(STIFFNESS), EXACT, rtol=1e-6)
    assert_allclose(fg.grad(penalised)(STIFFNESS)[1:], EXACT[1:], rtol=1e-6)


def test_an_ill_conditioned_beam_is_not_singular():
    size = 2500
    bend = sparse.diags([1.0, -2.0, 1.0], [0, -1, -2], (size, size), "csr")
    gradient = fg.grad(lambda k: linalg.spsolve(bend.T @ bend * k, np.ones(size))[-1])(1.0)
    lengths = np.arange(1.0, size + 1)
    assert_allclose(gradient, -np.sum(lengths**2 * (lengths + 1) / 2), rtol=1e-3)


def test_nan_passes_through():
    assert np.isnan(fg.grad(compliance)(STIFFNESS * np.nan)).all()


@pytest.mark.parametrize("derivative", MODES)
def test_an_unconverged_solve_has_a_value_and_no_derivative(derivative):
    def first(k):
        return linalg.cg(springs(k), LOAD, maxiter=3)[0][0]

    with raises_here(RuntimeError, r"(?s)did not converge \(info is 3\).*linalg.cg"):
        derivative(first)(STIFFNESS)
    assert_allclose(fg.jit(first)(STIFFNESS), first(STIFFNESS))


def test_an_unconverged_solve_in_a_compiled_loop():
    def step(_, k):
        return k + 1e-3 * linalg.cg(springs(k), LOAD, maxiter=3)[0]

    with raises_here(RuntimeError, "did not converge"):
        fg.jit(fg.grad(lambda k: fg.fori_loop(0, 3, step, k)[0]))(STIFFNESS)


def test_an_adjoint_that_does_not_converge():
    balanced = LOAD - LOAD.mean()
    with raises_here(RuntimeError, "the solve for that did not converge"):
        fg.grad(lambda k: linalg.cg(springs(k, fixed=False), balanced)[0][0])(STIFFNESS)


@pytest.mark.parametrize("solver", ["cg", "gmres", "bicgstab", "minres"])
def test_the_accuracy_of_a_derivative_does_not_depend_on_its_scale(solver):
    options = {"rtol": 1e-10} | ({} if solver == "minres" else {"atol": 1e-9})
    options |= {"restart": SIZE} if solver == "gmres" else {}

    def tiny(k):
        return 1e-30 * LOAD @ getattr(linalg, solver)(springs(k), LOAD, **options)[0]

    assert_allclose(fg.grad(tiny)(STIFFNESS), 1e-30 * EXACT, rtol=1e-4)


def test_an_operator_and_a_preconditioner_that_cannot_be_traced():
    A = scipy.sparse.csc_array(springs(STIFFNESS) + sparse.eye(SIZE, k=1) / 10)
    M = linalg.LinearOperator(A.shape, scipy.sparse.linalg.spilu(A).solve)

    def last(b, **adjoint):
        operator = linalg.LinearOperator(
            A.shape, lambda x: A @ np.frombuffer(x), dtype=float, **adjoint
        )
        return linalg.gmres(operator, b, rtol=1e-12, restart=SIZE, M=M)[0][-1]

    gradient = fg.jit(fg.grad(lambda b: last(b, rmatvec=A.T.dot)))(LOAD)
    assert_allclose(gradient, np.linalg.inv(A.toarray())[-1])
    with raises_here(UnsupportedError, "rmatvec"):
        fg.grad(last)(LOAD)


def test_a_subclass_of_linear_operator_a_dense_matrix_and_a_callback():
    class Chain(linalg.LinearOperator):
        def __init__(self, k):
            super().__init__(float, (SIZE, SIZE))
            self.k = k

        def _matvec(self, x):
            return -np.diff(self.k * np.diff(x, prepend=0), append=0)

    for make in (
        Chain,
        lambda k: springs(k).toarray(),
        lambda k: linalg.aslinearoperator(springs(k)),
    ):
        steps = []
        options = {"rtol": 1e-12, "callback": steps.append}
        gradient = fg.grad(lambda k: LOAD @ linalg.cg(make(k), LOAD, **options)[0])(STIFFNESS)  # noqa: B023
        assert_allclose(gradient, EXACT)
        assert SIZE <= len(steps) < 2 * SIZE


def test_the_sum_of_tied_eigenvalues():
    def lowest(k):
        twice = sparse.block_diag([springs(k)] * 2, "csc")
        return np.sum(linalg.eigsh(twice, 2, sigma=0, return_eigenvectors=False))

    mode = np.linalg.eigh(springs(STIFFNESS).toarray())[1][:, 0]
    for derivative in (fg.grad, fg.jacfwd):
        assert_allclose(
            derivative(lowest)(STIFFNESS), 2 * np.diff(mode, prepend=0) ** 2, atol=1e-12
        )


def test_the_vectors_of_a_square_membrane_whose_second_and_third_modes_tie():
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (20, 20))
    probe, step = np.random.default_rng(0).normal(size=(2, 400))

    def modes(potential):
        A = (sparse.kronsum(line, line) + sparse.diags(potential)).tocsc()
        values, vectors = linalg.eigsh(A, 3, which="SA", v0=probe)
        return values, (probe @ vectors) ** 2

    def smooth(potential):
        return np.sum(modes(potential)[1][1:])

    def lowest(potential):
        values, weights = modes(potential)
        return values[0] * weights[0]

    for f in (smooth, lowest):
        slope = (f(1e-6 * step) - f(-1e-6 * step)) / 2e-6
        assert_allclose(fg.grad(f)(np.zeros(400)) @ step, slope, rtol=1e-5)
    assert np.isnan(fg.grad(lambda x: np.dot(*modes(x)))(np.zeros(400))).all()


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda k: linalg.spsolve(springs(k)[1:], LOAD[1:]), StructureError, "must be square"),
        (lambda k: linalg.splu(springs(k)).solve(LOAD[1:]), StructureError, "mismatch"),
        (lambda k: linalg.splu(springs(k)).solve(1j * LOAD), TypeError, "complex128"),
        (lambda k: linalg.splu(springs(k)).L, UnsupportedError, "Only .solve"),
        (lambda k: linalg.spilu(springs(k)).solve(LOAD)[0], UnsupportedError, "preconditioner"),
        (lambda k: linalg.cg(springs(k), LOAD[1:]), StructureError, "incompatible shapes"),
        (lambda k: linalg.eigsh(springs(k), SIZE), ValueError, "np.linalg.eigh"),
    ],
)
def test_bad_input(function, error, words):
    with raises_here(error, words):
        fg.grad(function)(STIFFNESS)
