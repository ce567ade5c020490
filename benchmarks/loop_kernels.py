"""A dozen kernels of the kinds that numerical codes have, as their authors would write them.

Each gives a scalar function and its arguments, of which the first is differentiated.
`loop_kernels_jax.py` has the same kernels for JAX, and `compare_kernels.py` runs both.
"""

import numpy as np


def heat(rng):
    """A seven-point stencil on slices, with two buffers."""

    def f(start):
        a, b = start.copy(), start.copy()
        for _ in range(40):
            b[1:-1, 1:-1, 1:-1] = 0.25 * a[1:-1, 1:-1, 1:-1] + 0.125 * (
                a[2:, 1:-1, 1:-1] + a[:-2, 1:-1, 1:-1] + a[1:-1, 2:, 1:-1]
                + a[1:-1, :-2, 1:-1] + a[1:-1, 1:-1, 2:] + a[1:-1, 1:-1, :-2]
            )  # fmt: skip
            a, b = b, a
        return np.sum(a**2)

    return f, (rng.random((30, 30, 30)),)


def seidel(rng):
    """A stencil in place: the rows by slices, and along each row an element at a time."""

    def f(start):
        a, n = start.copy(), len(start)
        for _ in range(10):
            for i in range(1, n - 1):
                a[i, 1:-1] += a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:]
                for j in range(1, n - 1):
                    a[i, j] = (a[i, j] + a[i, j - 1]) / 5
        return np.sum(a**2)

    return f, (rng.random((100, 100)),)


def maxwell(rng):
    """Three staggered fields in a medium, driven at one edge."""

    def f(medium, drive):
        ex, ey, hz = np.zeros_like(medium), np.zeros_like(medium), np.zeros_like(medium)
        for t in range(len(drive)):
            ey[0, :] = drive[t]
            ey[1:, :] -= medium[1:, :] * (hz[1:, :] - hz[:-1, :])
            ex[:, 1:] -= medium[:, 1:] * (hz[:, 1:] - hz[:, :-1])
            hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
        return np.sum(hz**2)

    return f, (rng.uniform(0.3, 0.5, (80, 80)), np.sin(np.arange(150) / 4))


def elimination(rng):
    """LU, an element at a time."""

    def f(matrix):
        a, n = matrix.copy(), len(matrix)
        for i in range(n):
            for j in range(i):
                a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
            for j in range(i, n):
                a[i, j] -= a[i, :i] @ a[:i, j]
        return np.sum(a**2)

    return f, (rng.random((80, 80)) + 20 * np.eye(80),)


def substitution(rng):
    """A triangular solve."""

    def f(lower, b):
        x = np.zeros(len(b))
        for i in range(len(b)):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        return np.sum(x**2)

    return f, (rng.random((600, 600)) + 100 * np.eye(600), rng.random(600))


def gram_schmidt(rng):
    """QR by columns."""

    def f(matrix):
        a, n = matrix.copy(), matrix.shape[1]
        r = np.zeros((n, n))
        for k in range(n):
            r[k, k] = np.sqrt(np.sum(a[:, k] ** 2))
            q = a[:, k] / r[k, k]
            for j in range(k + 1, n):
                r[k, j] = np.sum(q * a[:, j])
                a[:, j] -= q * r[k, j]
        return np.sum(r**3)

    return f, (rng.normal(size=(70, 60)),)


def rank_update(rng):
    """The lower triangle of A A', a row at a time."""

    def f(a):
        n, m = a.shape
        c = np.ones((n, n))
        for i in range(n):
            c[i, : i + 1] *= 1.2
            for k in range(m):
                c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
        return np.sum(c**2)

    return f, (rng.random((90, 60)),)


def triangular_product(rng):
    """A unit triangle times a matrix, in place."""

    def f(a, start):
        b = start.copy()
        for i in range(b.shape[0]):
            for j in range(b.shape[1]):
                b[i, j] += np.sum(a[i + 1 :, i] * b[i + 1 :, j])
        return np.sum(b**2)

    return f, (rng.random((70, 70)), rng.random((70, 80)))


def convolution(rng):
    """A layer of filters, a window at a time."""

    def f(filters, image):
        size = filters.shape[0]
        out = np.zeros((len(image) - size + 1, len(image) - size + 1, filters.shape[3]))
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                window = image[i : i + size, j : j + size]
                for k in range(out.shape[2]):
                    out[i, j, k] = np.sum(window * filters[:, :, :, k])
        return np.sum(np.tanh(out))

    return f, (rng.normal(size=(3, 3, 3, 8)), rng.random((40, 40, 3)))


def thin_films(rng):
    """Products of 2 x 2 complex matrices, over layers, angles and colours."""

    def f(depths, indices, colours, angles):
        total = 0.0
        for colour in colours:
            for angle in angles:
                m = np.eye(2) + 0j
                for layer in range(len(depths)):
                    y = indices[layer] * np.cos(angle)
                    phase = y * depths[layer] / colour
                    c, s = np.cos(phase) + 0j, 1j * np.sin(phase)
                    m = m @ np.array([[c, s / y], [s * y, c]])
                total += abs(m[1, 0] / m[0, 0]) ** 2
        return total

    layers = rng.uniform(0.1, 0.3, 12), rng.uniform(1.3, 2.3, 12)
    return f, (*layers, np.linspace(0.8, 1.5, 40), np.linspace(0, 0.5, 20))


def levinson(rng):
    """A Toeplitz system, whose solution grows by one entry a step."""

    def f(r):
        y, alpha, beta = np.zeros(len(r)), -r[0], 1.0
        y[0] = alpha
        for k in range(1, len(r)):
            beta *= 1 - alpha**2
            alpha = -(r[k] + np.sum(r[:k][::-1] * y[:k])) / beta
            y[:k] = y[:k] + alpha * y[:k][::-1]
            y[k] = alpha
        return np.sum(y**2)

    return f, (0.5 ** np.arange(1.0, 401) + 1e-3 * rng.random(400),)


def folding(rng):
    """A triangular table, each entry the best of all ways to split its interval."""

    def f(bonus):
        n = len(bonus)
        best = np.zeros((n, n))
        for i in range(n - 2, -1, -1):
            for j in range(i + 1, n):
                score = best[i + 1, j - 1] + bonus[i, j]
                for k in range(i, j):
                    score = max(score, best[i, k] + best[k + 1, j])
                best[i, j] = score
        return np.sum(best[0])

    return f, (rng.normal(size=(60, 60)),)


PROGRAMS = [
    heat, seidel, maxwell, elimination, substitution, gram_schmidt, rank_update, triangular_product,
    convolution, thin_films, levinson, folding,
]  # fmt: skip
