"""Code that imports SciPy's own sparse matrices, under `traceable`."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.scipy import sparse as ours

DENSE = np.array([[4.0, 1, 0, 0], [1, 5, 0, 2], [0, 0, 6, 1], [0, 2, 1, 3]])
POINT, DIRECTION = np.random.default_rng(0).uniform(0.5, 1.5, (2, 4))
FACTORS = sla.splu(sp.csc_array(DENSE))
OPERATOR = sla.aslinearoperator(sp.csr_array(DENSE))


def products(A, x):
    return A @ x + (A * x[0] + A.T / x[1]).dot(x) + A.multiply(x) @ x + (A - sp.diags(x)) @ x


def write_to_data(A, x):
    transposed = A.T
    A.data[:4] = x
    A.data *= x[0]
    return sla.spsolve(A, np.ones(4)) + transposed @ np.ones(4) + A.diagonal()


def rebind_data(A, x):
    A.data = A.data ** x[0]
    return A @ np.ones(4)


def set_diagonal(A, x):
    alias = A
    A.setdiag(A.diagonal() + x)
    A[0, 1] = 3.0
    A *= x[2]
    return sla.spsolve(alias.tocsc(), x)


def set_items(A, x):
    A[[2, 3], [2, 3]] = [7.0, 8.0]
    A[0, 0] += x[0]
    A[1, 3] = x[1]
    return A @ x


def fill_in_a_loop(A, x):
    K = sp.lil_matrix((4, 4))
    for i in range(40):
        K[i % 4, i % 4] += x[i % 4]
        K[0, 1] += x[0] / 50
    return sla.splu(K.tocsc()).solve(A @ x)


def scale_in_a_loop(A, x):
    A.setdiag(A.diagonal() + 1)
    for _ in range(40):
        A *= 0.99
        x = x / 2 + np.tanh(A @ x / 9)
    return x


def step_in_time(A, x):
    solve = sla.factorized((A * x[0]).tocsc())
    for _ in range(40):
        x = solve(x) + FACTORS.solve(np.sin(x)) + 1
    return x


def assemble_in_a_loop(A, x):
    for _ in range(40):
        J = (A + sp.diags(3 * x**2)).tocsr()
        J.setdiag(J.diagonal() + 1)
        x = x - 0.1 * sla.spsolve(J, A @ x + x**3 - 1)
    return x


def collect_triplets(A, x):
    rows, columns, entries = [], [], []
    for n in range(40):
        rows += [n % 4, n % 3]
        columns += [n % 4, 3]
        entries.append(x[n % 4] ** 2)
        entries.append(x[0] / (n + 1))
    return sla.spsolve(A + sp.coo_array((entries, (rows, columns))), x)


def read_in_a_loop(A, x):
    B, total = A * x[0], np.zeros(4)
    for n in range(40):
        total += B[n % 4, 1] * x + A[[n % 4]] @ x
    return total


def normalise_rows(A, x):
    B = sp.csr_matrix(A) * sp.diags(x)
    return np.asarray(B.sum(axis=1)).ravel() * B.sum(axis=0).A1 + np.array(B.todense())[0]


def composed_operators(A, x):
    scaled = sla.LinearOperator((4, 4), matvec=lambda v: np.array([x[n] * v[n] for n in range(4)]))
    M = sla.LinearOperator((4, 4), FACTORS.solve)
    u, info = sla.cg(2 * scaled + OPERATOR @ OPERATOR.T, np.ones(4), rtol=1e-12, M=M)
    assert info == 0
    return u + scaled @ x + x @ OPERATOR


class Shifted(sla.LinearOperator):
    def __init__(self, A, shifts):
        super().__init__(float, A.shape)
        self.A, self.shifts = A, shifts

    def _matvec(self, v):
        out = np.zeros(4)
        out += self.A @ v + self.shifts * v
        return out


def operator_of_the_user(A, x):
    operator = Shifted(A, x)
    return sla.gmres(operator, x, rtol=1e-12)[0] * sla.eigsh(operator, 1)[0]


def scipys_own_python(A, x):
    B = A * x[0] + sp.diags(x)
    return sla.norm(B) * sla.matrix_power(B, 3) @ x


PROGRAMS = [
    products, write_to_data, rebind_data, set_diagonal, set_items, fill_in_a_loop, scale_in_a_loop,
    assemble_in_a_loop, collect_triplets, read_in_a_loop,
    step_in_time, normalise_rows, composed_operators, operator_of_the_user, scipys_own_python,
]  # fmt: skip
WRITING = [scale_in_a_loop, write_to_data, rebind_data, set_diagonal, set_items]
RUNS = [(program, sp.csr_array) for program in PROGRAMS]
RUNS += [(program, ours.csr_matrix) for program in WRITING]
RUNS += [(set_items, cls) for cls in (sp.lil_matrix, sp.dok_array, ours.lil_array)]


@pytest.mark.parametrize(("program", "cls"), RUNS, ids=lambda each: each.__name__)
def test_value_and_gradient_with_a_matrix_that_stays_as_it_was(program, cls):
    def plain(x):
        return DIRECTION @ program(cls(DENSE), x)

    A = cls(DENSE)
    both = fg.value_and_grad(fg.traceable(lambda x: DIRECTION @ program(A, x)))
    slope = (plain(POINT + 1e-6 * DIRECTION) - plain(POINT - 1e-6 * DIRECTION)) / 2e-6
    for run in (both, fg.jit(both)):
        value, gradient = run(POINT)
        assert_allclose([value, gradient @ DIRECTION], [plain(POINT), slope], rtol=1e-6)
        assert type(A) is cls
        assert_allclose(A.toarray(), DENSE, strict=True)


@pytest.mark.parametrize("program", [step_in_time, assemble_in_a_loop])
def test_a_loop_of_solves_is_compiled_as_a_loop(program):
    lowered = fg.jit(fg.traceable(lambda x: program(sp.csr_array(DENSE), x))).lower(POINT)
    assert sum(each.primitive.name.endswith("solve") for each in lowered.program.equations) == 0
    assert "sparse_solve" in lowered.callbacks
