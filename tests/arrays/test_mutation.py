"""Writes mean what they mean in NumPy, and show through every view of the same memory."""

import copy

import numpy
import pytest

import funcgrad as fg
from funcgrad.errors import MutationError, TracerConversionError, UnsupportedError
from tests.errors import raises_here

GRID = numpy.linspace(0, 1, 4)


def overlapping(np, x):
    x[1:] += x[:-1]
    x[0], x[1] = x[1], x[0]
    x[:, ::-1] = x
    return x


def through_views(np, x):
    row, flipped, line = x[1], np.flip(x.T), x.reshape(-1)
    row *= 2
    flipped[0] += 1
    line[::5] = row[:3] ** 2
    first, second = np.split(x, 2, axis=1)
    first -= second
    x.conj()[2] *= 3
    return x, row, flipped, line


def rows_of_a_loop(np, x):
    for row in x:
        row /= np.linalg.norm(row)
    return x


def copies_stay_apart(np, x):
    copies = [x.copy(), np.array(x), copy.deepcopy(x), x.flatten(), x[[0, 1]], x + 0, x.T.ravel()]
    for each in copies:
        each[0] = 0
    return x, copies


def outs(np, x):
    y = np.zeros(4)
    np.divide(x[0], GRID, out=y, where=GRID > 0)
    np.exp(y, y)
    np.cumsum(x[1, 1:], out=y[1:])
    np.matmul(x, y, out=x[:, 0])
    return x, y


def methods(np, x):
    x[0].sort()
    x[1].fill(x[0, 0] ** 2)
    x.put([9, -1], x[0, 1:3])
    return x, x.tolist()[2], x.item(1, 2)


def flat(np, x):
    x.flat[::5] += x.T.flat[3]
    x.T.flat[[1, 2]] = x[2, 2] ** 2
    y = np.empty((2, 2))
    y.flat = x[0, :3]
    return x, y, sum(x.flat)


def parts_of_complex_numbers(np, x):
    z = np.zeros(4, complex)
    z.real = x[0]
    z.imag[1:] = x[1, 1:]
    z *= z
    return z


def reshaped_in_place(np, x):
    y = x**2
    y.shape = (2, -1)
    return y, y.view()


def scalars_and_zero_dimensions(np, x):
    scalar = same_scalar = x[0, 0]
    array = same_array = np.asarray(scalar)
    scalar += 1
    array += 2
    total = np.zeros_like(scalar)
    total[scalar > -9] = scalar
    return same_scalar, same_array, total


def computed_from_plain_arrays(np, x):
    bump, matrix, (across, _) = np.exp(-GRID), np.diag(GRID), np.meshgrid(GRID, GRID)
    bump += x[0]
    matrix[0] = x[1]
    across[1:] *= x
    return bump, matrix, across


def views_of_rank_zero(np, x):
    corner, last, one = x[0, 0, ...], x[1][..., -1], x[2, :1].squeeze()
    corner += x[0, 1] ** 2
    last *= 3
    x[2] *= x[0]
    box = np.zeros(1)
    box.reshape(())[...] = corner
    return x, one, box


def results_that_are_their_argument(np, x):
    x = x.copy()
    np.diff(x, 0)[0, 0] = 1
    np.real_if_close(x)[0, 1] = 2
    np.linalg.matrix_power(x[:, 1:], 1)[1] *= 3
    np.ascontiguousarray(x[2])[0] = 4
    np.array(x[2], copy=False, ndmin=2)[0, 1] = 5
    np.ascontiguousarray(x[:, 0])[:] = 6
    np.asfortranarray(x)[:] = 7
    spread, _ = np.broadcast_arrays(x[0], x)
    _, grid = np.meshgrid(GRID, x[1], copy=False)
    x *= x
    return x, spread, grid


def drawn_or_built_from_constants(np, x):
    rng = np.random.default_rng(0)
    made = [rng.normal(size=4), rng.random(4), np.random.RandomState(0).randn(4)]
    made += [np.tile([1, 0], 2) / 2, np.meshgrid(range(4), [0])[0] * 0.5]
    for each in made:
        each *= x[0]
    return made, np.diag([1, 2, 3, 4]).dot(x[1])


def masks_beside_basic_indices(np, x):
    x[x[:, 0] > 0, 1] = 0
    x[0, x[1] < 0] = x[2, 2]
    x[x[:, 3] < 0, 1:3] = x[1, :2] ** 2
    return x


def updates_through_masks(np, x):
    x[x < 0] *= -2
    x[x[:, 0] > 0.5] += x[0]
    x[1:, x[0] > 1] /= x[2, 2]
    y = x - 1
    y[y > 0] **= 0.5
    return x, y


def trimmed(np, x):
    x[0, 0] = 0
    rest = np.trim_zeros(x[0])
    rest[0] = 0
    x[0, 0] = x[1, 1]
    return x, rest


def masked_by_value(np, x):
    x[x < 0] *= x[x < 0]
    x[np.nonzero(x > 1)] = 0
    return x


STATIC = [
    overlapping, through_views, rows_of_a_loop, copies_stay_apart, outs, methods, flat,
    parts_of_complex_numbers, reshaped_in_place, scalars_and_zero_dimensions,
    computed_from_plain_arrays, views_of_rank_zero, results_that_are_their_argument,
    drawn_or_built_from_constants, masks_beside_basic_indices, updates_through_masks,
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array")
@pytest.mark.parametrize("program", [*STATIC, trimmed, masked_by_value])
def test_writes_are_numpys(like_numpy, program):
    like_numpy(program, static=program in STATIC)


def few_elements_of_views(np, x):
    turned, line = x.T[::-1], x.reshape(2, 6)[:, 1:]
    turned[0, -1] = x[0, 0] ** 2
    line[1, 2] *= turned[0, 2]
    turned[[1, 1, -1], [0, 0, 2]] = x[1, :3]
    turned[None, 2, 1:] = line[0, 1]
    x.T[1] += turned[:3, 0]
    np.flip(x)[numpy.eye(3, 4, dtype=bool)] = turned[3, 1]
    return x, turned, line


@pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array")
@pytest.mark.parametrize(
    "program",
    [few_elements_of_views, through_views, flat, parts_of_complex_numbers, views_of_rank_zero],
)
def test_writes_that_go_straight_to_the_owner(like_numpy, program, monkeypatch):
    monkeypatch.setattr("funcgrad.arrays.views._FEW", 1)
    for module in ("views", "subscripts"):
        monkeypatch.setattr(f"funcgrad.arrays.{module}.SMALL_VIEW", 1)
    like_numpy(program)


def test_rows_of_plain_data_follow_its_writes(like_numpy):
    def program(np, x):
        data = numpy.ones((3, 4))
        table = np.asarray(data)
        row, picked, corner = table[1], table[[1]], table[1, 0]
        before = row * x[0]
        data[1] = 5
        return before, row * x[0], picked * x[0], corner * x[0]

    like_numpy(program)


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        (TracerConversionError, lambda x: GRID.copy().__iadd__(x)),
        (TracerConversionError, lambda x: numpy.add.at(GRID.copy(), [0], x[0])),
        (TracerConversionError, lambda x: numpy.copyto(GRID.copy(), x)),
        (TracerConversionError, lambda x: fg.numpy.ravel(GRID).__setitem__(0, x[0])),
        (MutationError, lambda x: fg.numpy.asarray(GRID).__setitem__(0, x[0])),
        (MutationError, lambda x: setattr(x[:2], "shape", (2, 1))),
        (ValueError, lambda x: numpy.broadcast_to(x, (2, 4)).fill(0)),
        (UnsupportedError, lambda x: x.resize(2, 2)),
    ],
)
def test_a_write_that_cannot_be_followed_is_explained(kind, write):
    with raises_here(kind):
        fg.grad(lambda x: (write(x), x.sum())[1])(numpy.ones(4))
    numpy.testing.assert_array_equal(GRID, numpy.linspace(0, 1, 4))


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_plain_numpy_does_not_shuffle_rows_into_duplicates():
    for generator in (numpy.random.default_rng(1), numpy.random.RandomState(1)):
        with raises_here(MutationError, "permutation"):
            fg.vjp(lambda x, rng=generator: rng.shuffle(x), numpy.eye(5))


def test_an_update_through_a_mask_needs_a_value_that_fits_any_count():
    def f(x):
        x = x.copy()
        x[x > 0] += GRID
        return x

    with raises_here(fg.errors.ConcretizationError, "np.where"):
        fg.jit(f)(numpy.ones(4))
