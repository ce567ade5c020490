"""Each operation on a sparse matrix with traced entries, beside the same on SciPy's own classes."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.errors import ConcretizationError, StructureError, UnsupportedError
from funcgrad.scipy import sparse

ROWS, COLUMNS = np.array([0, 2, 1, 2, 0, 3, 2]), np.array([1, 0, 2, 3, 1, 3, 2])
ENTRIES, DIRECTION = np.random.default_rng(0).normal(size=(2, 7))
DENSE = np.array([[4.0, 1, 0, 0], [0, 5, 0, 2], [1, 0, 6, 0], [0, 0, 1, 3]])
CLASSES = (
    "bsr_matrix coo_array coo_matrix csc_matrix csr_array csr_matrix dia_array dok_array lil_matrix"
)

# ruff: noqa: E501
# A is traced, B is constant, and x holds traced numbers.
OPERATIONS = """
A.T | A.copy() | A.tocsr() | A.tocsc() | A.tocoo() | A.tolil() | A.todok() | A.todia() | A.tobsr((2, 2))
A.reshape((2, 8)) | A.toarray() | A.todense() | A.diagonal(1) | A.trace() | A.astype(complex)
A[2] | A[2, 3] | A[1, 1] | A[1:, ::-1] | A[[2, 0]][:, [1, 1, 3]] | A[[0, 2], [1, 3]] | A[:, 1] | list(A)[2]
A[np.ix_([0, 2], [3, 1])] | A[np.array([True, False, True, False])] | A.getrow(2) | A.getcol(1)
A + B | B - A | A + A.T | A + DENSE | DENSE - A | A + 0 | sum([A, B, A]) | x[:4] + B | B - x[:4]
A * 2 | x[0] * A | x[0] * B | B * x[0] | B / x[0] | A / 3 | np.float64(2) * A | A / x[:4]
A * B | B * A | A * x[:4] | x[:4] * B | A.multiply(B) | B.multiply(x[:4, None]) | A.multiply(DENSE)
A.multiply(B.tocsr()[[0]]) | A.maximum(B) | A.minimum(0) | A ** 2 | A.power(3) | abs(A) | -A | A.sin()
A @ B | B @ A | A @ A.T | A.dot(x[:4]) | B.dot(x[:4]) | x[:4] @ A | DENSE @ A | A @ DENSE[:, :1]
(A * 1j).conj().imag | A.getH() | A.sum() | A.sum(0) | A.sum(axis=-1) | A.mean(1) | A.max() | A.min(1)
A.argmax() | A.nonzero()[1] | A.count_nonzero() | A > 0.1 | (A.T > A).nnz | A != B | A >= 0.1 | np.sum(A) | copy.deepcopy(A)
A.tocsr()[2] @ x[:4]
A[1, 0] = x[0]; A | A[2, 3] += x[0]; A | A[0, :] = 0; A | A[1:3, :2] = B.tocsr()[:2, :2] * x[0]; A
B[[0, 3], [3, 0]] = x[:2]; B | B[1] = x[:4]; B | B.setdiag(x[:3], -1); B | A.setdiag(1.0); A
A *= x[0]; A | B /= x[0]; B | B += A; B | A.resize((3, 5)); A | A.sum_duplicates(); A
C = B.tocsr(); C.data = C.data * x[0]; C
y = x * 1; C = sp.csr_array((y, [0, 1, 2, 0, 1, 2, 0], [0, 3, 7])); y[0] = 5; C
sp.csr_matrix(x[:6].reshape(2, 3)) | sp.coo_array(x) | sp.csc_array(A) | sp.lil_array([[x[0], 0], [1, 2]])
sp.dia_matrix((x[:6].reshape(2, 3), [0, 1]), shape=(3, 3)) | sp.diags(x) | sp.diags([x[0], 1.0], [0, 1], (3, 4))
sp.bsr_array((x[:4].reshape(1, 2, 2), [1], [0, 1]), shape=(2, 4)) | sp.eye(4) * x[0] | sp.identity(4) @ x[:4]
sp.hstack([A, B]) | sp.vstack((A, DENSE)) | sp.block_diag([A, x[0]]) | sp.kron(A, B) | sp.kron(sp.eye(2), A)
sp.kron(A, np.ones((2, 2))) | sp.kronsum(A, B) | sp.triu(A)
"""
OF_STORAGE = """
A.data | A.tocsr().data | A.tocsc().indices | A.tocsr()[:, [3, 0, 2]].data | A.nnz | (A @ A).data | sp.linalg.norm(A)
C = A.tocsr(); D = C.T; C.data[1:] *= 2; D | A.sum_duplicates(); A.data
"""
OF_NUMPY_MATRICES = """
A.sum(1).A1 | np.asarray(A.sum(0))[0] | A.todense() * x[:4, None] | A.sum(1).T * A.sum(1) | A.todense()[1]
1 / (2 + A.sum(1)) | np.exp(A.sum(0)) | A.todense().sum(0) | np.ravel(A.sum(1)) | A.sum(1).flatten()
(A + B).todense().I | A.todense() ** 2 | A @ B.sum(1) | A * A.sum(1) | A.sum(0) * A | A.todense() + B
np.linalg.solve((A + B).todense(), x[:4]) | x[:4] * A.todense() | x[:4, None] / B.sum(1) | B.sum(0) - x[:4]
np.dot(B.todense(), x[:4]) | B.sum(1) * x[0] | A.todense() * 2 | np.maximum(x[:4], A.sum(0)) | y = x * 1; y[:4] = A.sum(0); y
"""


def listed(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" | ")]


def run(code, name, x, sp, numpy):
    A = getattr(sp, name)(sp.coo_array((x, (ROWS, COLUMNS)), shape=(4, 4)))
    names = {"A": A, "B": getattr(sp, name)(DENSE), "x": x, "DENSE": DENSE}
    names |= {"sp": sp, "np": numpy, "copy": copy}
    *statements, last = code.split("; ")
    exec("\n".join(statements), names)
    result = eval(last, names)
    if scipy.sparse.issparse(result):
        return result.toarray(), (result.format, isinstance(result, scipy.sparse.sparray))
    return numpy.asarray(result), isinstance(result, np.matrix)


def disagreement(code, name):
    try:
        (expected, kind), (ahead, _), (behind, _) = (
            run(code, name, ENTRIES + step * DIRECTION, scipy.sparse, np)
            for step in (0, 1e-6, -1e-6)
        )
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        return None  # This format has no such operation.
    kinds = []

    def traced(x):
        value, found = run(code, name, x, sparse, fnp)
        kinds.append((found, value.dtype))
        return value * 1.0

    try:
        value, tangent = fg.jvp(traced, (ENTRIES,), (DIRECTION,))
        assert_allclose(value, expected * 1.0, atol=1e-13, strict=True)
        assert_allclose(tangent, (ahead * 1.0 - behind) / 2e-6, rtol=1e-6, atol=1e-7)
    except Exception as error:
        return f"{code}: {error!r}"
    # Which format arithmetic on the other formats gives is not the same in all versions of SciPy.
    if name[:3] == "csr" and kinds[0][0] != kind or kinds[0][1] != expected.dtype:
        return f"{code}: {kinds[0]}, not {kind, expected.dtype}"
    return None


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("name", CLASSES.split())
def test_operations_agree_with_scipy(name):
    codes = listed(OPERATIONS) + listed(OF_NUMPY_MATRICES) * (name == "csr_matrix")
    codes += listed(OF_STORAGE) * (name[:3] in ("coo", "csc", "csr"))
    assert [found for code in codes if (found := disagreement(code, name))] == []


def test_constants_stay_scipys():
    A = sparse.diags([1.0, 2.0]).tocsr().T
    assert isinstance(A, scipy.sparse.csc_matrix) and type(A.data) is np.ndarray
    assert isinstance(scipy.sparse.csr_array(DENSE), sparse.csr_array)
    assert not isinstance(A, sparse.csr_matrix)
    assert_allclose(pickle.loads(pickle.dumps(A)).toarray(), np.diag([1, 2]))


def test_an_entry_that_is_zero_keeps_its_derivative():
    def total(x):
        A = sparse.coo_array((x, (ROWS, COLUMNS)))
        A.eliminate_zeros()
        return (A + sparse.csr_array(x[:4] * np.eye(4))).sum()

    assert_allclose(fg.grad(total)(np.zeros(7)), [2, 2, 2, 2, 1, 1, 1])


def test_zeros_that_scipy_would_not_store_cannot_be_read():
    def weights(x):
        return np.exp((2 * sparse.csr_array(x)).T.data)

    assert_allclose(fg.jit(weights)(DENSE + 1), np.exp(2 * DENSE + 2).ravel())
    for f in (fg.jit(weights), fg.jacobian(weights)):
        with pytest.raises(UnsupportedError, match="zeros that SciPy would leave out"):
            f(DENSE)


def test_a_matrix_counts_with_the_entries_that_it_had_when_used():
    def twice(x):
        A = sparse.csr_array(DENSE)
        first = A @ x
        A.data[3] = 100
        return np.sum(first + A @ x)

    for f in (fg.grad(twice), fg.jit(fg.grad(twice))):
        assert_allclose(f(np.ones(4)), 2 * DENSE.sum(0) + [0, 0, 0, 98])


def test_nothing_has_the_size_of_the_dense_matrix():
    size = 20_000

    def energy(x):
        D = sparse.diags([x, x[1:]], [0, 1], format="csr")
        K = sparse.lil_array((size, size))
        K[0, 1] = x[0]
        A = (D.T @ D).multiply(x[:, None]).tocsr()[1:][:, 1:] + K.tocsr()[1:, 1:]
        return np.sum(A @ x[1:]) + A.sum(0)[0, 0]

    tracemalloc.start()
    fg.grad(energy)(np.ones(size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * size / 8


def test_compiled_products_are_native_and_have_scipys_bits():
    rng = np.random.default_rng(0)
    A = sparse.random_array((3000, 2000), density=0.005, format="csr", rng=rng)
    x, y = rng.normal(size=2000), rng.normal(size=(3000, 3))
    both = fg.jit(lambda x, y: (A @ x, A.T @ y))
    assert not both.lower(x, y).callbacks
    for found, expected in zip(both(x, y), (A @ x, A.T @ y), strict=True):
        assert_allclose(found, expected, rtol=0, atol=1e-14)


def test_empty_and_integer_matrices():
    counts = sparse.csr_array(DENSE.astype(int))
    f = fg.jit(lambda x: (sparse.csr_array((3, 4)) @ x, counts @ x, counts[:0] @ x))
    nothing, product, empty = f(np.arange(4))
    assert_allclose(nothing, np.zeros(3), strict=True)
    assert_allclose(product, DENSE.astype(int) @ np.arange(4), strict=True)
    assert empty.shape == (0,)


def test_the_pattern_of_a_jacobian_follows_a_product():
    A = sparse.csr_array(DENSE)
    jacobian = fg.sparse_jacobian(lambda x: (A * x) @ x)(np.arange(1.0, 5))
    assert jacobian.nnz == A.nnz
    assert_allclose(jacobian.toarray(), 2 * DENSE * np.arange(1, 5))


def corrupted():
    A = sparse.csr_array(DENSE)
    A.indices[0] = 9
    return A


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: sparse.csr_array(DENSE) @ x, StructureError, "dimension mismatch"),
        (lambda x: sparse.diags(x) + sparse.eye(3), StructureError, "inconsistent shapes"),
        (lambda x: sparse.diags(x) + 1, NotImplementedError, "fill a sparse matrix"),
        (lambda x: corrupted() @ x[:4], StructureError, "check_format"),
        (lambda x: sparse.diags(x).tolil().data[0], UnsupportedError, "tocsr"),
        (lambda x: sparse.diags(x).tocsr()[np.argmax(x)], ConcretizationError, "pattern"),
    ],
)
def test_errors_name_the_line(function, error, words):
    with pytest.raises(error, match=rf"(?s)test_sparse_matrices.py:\d+ .*{words}"):
        fg.jit(function)(ENTRIES)
