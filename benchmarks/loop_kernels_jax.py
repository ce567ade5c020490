"""The kernels of `loop_kernels.py`, loop for loop, as JAX's reverse mode needs them.

That takes no loop with a traced bound and no slice of a traced length, so those run over the whole
axis under a mask.
"""

import jax.numpy as jnp
from jax import lax
from jax.lax import fori_loop


def heat(start):
    def step(_, pair):
        a, b = pair
        inner = 0.25 * a[1:-1, 1:-1, 1:-1] + 0.125 * (
            a[2:, 1:-1, 1:-1] + a[:-2, 1:-1, 1:-1] + a[1:-1, 2:, 1:-1]
            + a[1:-1, :-2, 1:-1] + a[1:-1, 1:-1, 2:] + a[1:-1, 1:-1, :-2]
        )  # fmt: skip
        return b.at[1:-1, 1:-1, 1:-1].set(inner), a

    return jnp.sum(fori_loop(0, 40, step, (start, start))[0] ** 2)


def seidel(start):
    n = len(start)

    def row(i, a):
        a = a.at[i, 1:-1].add(a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:])
        return fori_loop(1, n - 1, lambda j, a: a.at[i, j].set((a[i, j] + a[i, j - 1]) / 5), a)

    return jnp.sum(fori_loop(0, 10, lambda _, a: fori_loop(1, n - 1, row, a), start) ** 2)


def maxwell(medium, drive):
    def step(t, fields):
        ex, ey, hz = fields
        ey = ey.at[0, :].set(drive[t])
        ey = ey.at[1:, :].add(-medium[1:, :] * (hz[1:, :] - hz[:-1, :]))
        ex = ex.at[:, 1:].add(-medium[:, 1:] * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return ex, ey, hz.at[:-1, :-1].add(-0.7 * curl)

    return jnp.sum(fori_loop(0, len(drive), step, (jnp.zeros_like(medium),) * 3)[2] ** 2)


def elimination(matrix):
    n = len(matrix)

    def entry(i, j, a):
        rest = a[i, j] - jnp.where(jnp.arange(n) < jnp.minimum(i, j), a[i], 0) @ a[:, j]
        return a.at[i, j].set(rest / jnp.where(j < i, a[j, j], 1))

    def row(i, a):
        return fori_loop(0, n, lambda j, a: entry(i, j, a), a)

    return jnp.sum(fori_loop(0, n, row, matrix) ** 2)


def substitution(lower, b):
    def step(i, x):
        return x.at[i].set(
            (b[i] - jnp.where(jnp.arange(len(b)) < i, lower[i], 0) @ x) / lower[i, i]
        )

    return jnp.sum(fori_loop(0, len(b), step, jnp.zeros_like(b)) ** 2)


def gram_schmidt(matrix):
    n = matrix.shape[1]

    def column(k, state):
        a, r = state
        norm = jnp.sqrt(jnp.sum(a[:, k] ** 2))
        q = a[:, k] / norm

        def later(j, state):
            a, r = state
            share = jnp.where(j > k, jnp.sum(q * a[:, j]), 0)
            return a.at[:, j].add(-q * share), r.at[k, j].add(share)

        return fori_loop(0, n, later, (a, r.at[k, k].set(norm)))

    return jnp.sum(fori_loop(0, n, column, (matrix, jnp.zeros((n, n))))[1] ** 3)


def rank_update(a):
    n, m = a.shape

    def row(i, c):
        mask = jnp.arange(n) <= i

        def term(k, c):
            return c.at[i].add(jnp.where(mask, 1.5 * a[i, k] * a[:, k], 0))

        return fori_loop(0, m, term, c.at[i].set(jnp.where(mask, 1.2 * c[i], c[i])))

    return jnp.sum(fori_loop(0, n, row, jnp.ones((n, n))) ** 2)


def triangular_product(a, start):
    n, m = start.shape

    def row(i, b):
        below = jnp.where(jnp.arange(n) > i, a[:, i], 0)
        return fori_loop(0, m, lambda j, b: b.at[i, j].add(jnp.sum(below * b[:, j])), b)

    return jnp.sum(fori_loop(0, n, row, start) ** 2)


def convolution(filters, image):
    size, count = filters.shape[0], filters.shape[3]
    n = len(image) - size + 1

    def place(i, j, out):
        window = lax.dynamic_slice(image, (i, j, 0), (size, size, image.shape[2]))
        return fori_loop(
            0, count, lambda k, out: out.at[i, j, k].set(jnp.sum(window * filters[..., k])), out
        )

    def row(i, out):
        return fori_loop(0, n, lambda j, out: place(i, j, out), out)

    return jnp.sum(jnp.tanh(fori_loop(0, n, row, jnp.zeros((n, n, count)))))


def thin_films(depths, indices, colours, angles):
    def reflectance(colour, angle):
        def layer(n, m):
            y = indices[n] * jnp.cos(angle)
            phase = y * depths[n] / colour
            c, s = jnp.cos(phase) + 0j, 1j * jnp.sin(phase)
            return m @ jnp.array([[c, s / y], [s * y, c]])

        m = fori_loop(0, len(depths), layer, jnp.eye(2) + 0j)
        return abs(m[1, 0] / m[0, 0]) ** 2

    def over_angles(i, total):
        return fori_loop(0, len(angles), lambda j, t: t + reflectance(colours[i], angles[j]), total)

    return fori_loop(0, len(colours), over_angles, 0.0)


def levinson(r):
    places = jnp.arange(len(r))

    def step(k, state):
        y, alpha, beta = state
        beta *= 1 - alpha**2
        alpha = -(r[k] + jnp.sum(jnp.where(places < k, jnp.roll(r[::-1], k) * y, 0))) / beta
        y = y + jnp.where(places < k, alpha * jnp.roll(y[::-1], k), 0)
        return y.at[k].set(alpha), alpha, beta

    first = jnp.zeros_like(r).at[0].set(-r[0]), -r[0], jnp.ones(())
    return jnp.sum(fori_loop(1, len(r), step, first)[0] ** 2)


def folding(bonus):
    n = len(bonus)

    def entry(i, j, best):
        def split(k, score):
            parts = best[i, k] + best[k + 1, j]
            return jnp.where((i <= k) & (k < j) & (parts > score), parts, score)

        score = fori_loop(0, n - 1, split, best[i + 1, j - 1] + bonus[i, j])
        return best.at[i, j].set(jnp.where(j > i, score, 0))

    def row(step, best):
        return fori_loop(1, n, lambda j, best: entry(n - 2 - step, j, best), best)

    return jnp.sum(fori_loop(0, n - 1, row, jnp.zeros((n, n)))[0])
