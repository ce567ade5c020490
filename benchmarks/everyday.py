"""Programs of other kinds than `workloads.py`, to see that the compiler's gains carry over.

python compare.py funcgrad jax --suite everyday.py
"""

import numpy as np


def kalman(lib, rng):
    """Gradient of a Kalman filter's likelihood over 500 steps: 4 x 4 matrices in a scan."""
    xp, observe = lib.xp, np.eye(2, 4)

    def f(params, observations):
        move, log_noise = params

        def step(state, seen):
            mean, spread = move @ state[0], move @ state[1] @ move.T + 0.01 * np.eye(4)
            surprise = seen - observe @ mean
            variance = observe @ spread @ observe.T + xp.diag(xp.exp(log_noise))
            gain = xp.linalg.solve(variance, observe @ spread).T
            cost = surprise @ xp.linalg.solve(variance, surprise) + xp.linalg.slogdet(variance)[1]
            return (mean + gain @ surprise, spread - gain @ variance @ gain.T), cost

        return xp.sum(lib.scan(step, (np.zeros(4), np.eye(4)), observations)[1])

    params = (0.9 * np.eye(4) + 0.02 * rng.normal(size=(4, 4)), np.zeros(2))
    return lib.grad(f), (params, rng.normal(size=(500, 2)))


def springs(lib, rng):
    """Forces in a network of 100,000 springs: gathers, and scatter-adds going back."""
    xp, nodes, edges = lib.xp, 20_000, 100_000

    def f(positions, first, second, rest):
        length = xp.sqrt(xp.sum((positions[first] - positions[second]) ** 2, axis=1))
        return xp.sum((length - rest) ** 2)

    first = rng.integers(nodes, size=edges)
    second = (first + rng.integers(1, 50, edges)) % nodes
    return lib.grad(f), (rng.normal(size=(nodes, 3)), first, second, rng.uniform(size=edges))


def survival(lib, rng):
    """Gradient of Cox's partial likelihood on 100,000 sorted rows: cumulative sums."""
    xp, n = lib.xp, 100_000

    def f(beta, x, died):
        score = x @ beta
        return xp.sum(died * (xp.log(xp.cumsum(xp.exp(score))) - score))

    died = (rng.uniform(size=n) < 0.7).astype(float)
    return lib.grad(f), (0.1 * rng.normal(size=8), rng.normal(size=(n, 8)), died)


def option(lib, rng):
    """Sensitivities of an Asian option's price from 10,000 Monte Carlo paths of 100 steps."""
    xp = lib.xp

    def f(params, noise):
        spot, rate, volatility = params[0], params[1], params[2]
        moves = (rate - 0.5 * volatility**2) * 0.01 + volatility * 0.1 * noise
        paths = spot * xp.exp(xp.cumsum(moves, axis=1))
        return xp.exp(-rate) * xp.mean(xp.maximum(xp.mean(paths, axis=1) - 100.0, 0.0))

    return lib.grad(f), (np.array([100.0, 0.03, 0.2]), rng.normal(size=(10_000, 100)))


def curvatures(lib, rng):
    """The 6 x 6 Hessians of 5,000 small energies: vmap over two derivatives."""
    xp = lib.xp

    def energy(x):
        gap = x[:3] - x[3:]
        r = xp.sqrt(xp.sum(gap * gap))
        return (1.0 - xp.exp(1.0 - r)) ** 2 + xp.sum(xp.cos(x))

    return lib.vmap(lib.hessian(energy)), (rng.normal(size=(5000, 6)),)


def sinkhorn(lib, rng):
    """Gradient through 20 Sinkhorn steps between clouds of 200 points."""
    xp = lib.xp

    def f(x, y):
        kernel = xp.exp(-xp.sum((x[:, None] - y[None]) ** 2, axis=2))

        def step(v, _):
            return 1.0 / (kernel.T @ (1.0 / (kernel @ v))), None

        v, _ = lib.scan(step, np.ones(len(y)), None, length=20)
        return xp.sum(xp.log(v)) - xp.sum(xp.log(kernel @ v))

    return lib.grad(f), (rng.normal(size=(200, 2)), rng.normal(size=(200, 2)))


def recurrence(lib, rng):
    """Gradient through 200 steps of a dense recurrent layer, 64 wide, on 32 sequences."""
    xp = lib.xp

    def f(w, inputs):
        def step(hidden, x):
            hidden = xp.tanh(hidden @ w + x)
            return hidden, xp.sum(hidden**2)

        return xp.sum(lib.scan(step, np.zeros((32, 64), "f4"), inputs)[1])

    w, inputs = rng.normal(size=(64, 64)) / 10, rng.normal(size=(200, 32, 64))
    return lib.grad(f), (np.float32(w), np.float32(inputs))


def ranking(lib, rng):
    """Gradient of a sliced Wasserstein distance: sorting 64 projections of 1,000 points."""
    xp = lib.xp

    def f(x, y, directions):
        ours, theirs = (xp.sort(directions @ cloud.T, axis=1) for cloud in (x, y))
        return xp.mean((ours - theirs) ** 2)

    return lib.grad(f), (*rng.normal(size=(2, 1000, 8)), rng.normal(size=(64, 8)))


def regression(lib, rng):
    """Gradient of a logistic regression on 20,000 rows of 50: two passes over a matrix."""

    def f(w, x, signs):
        return lib.xp.mean(lib.xp.logaddexp(0.0, -signs * (x @ w)))

    signs = np.sign(rng.normal(size=20_000))
    return lib.grad(f), (rng.normal(size=50), rng.normal(size=(20_000, 50)), signs)


def deconvolution(lib, rng):
    """Gradient in the 33 taps of a filter over 20,000 samples."""

    def f(taps, x, y):
        return lib.xp.sum((lib.xp.convolve(x, taps, mode="valid") - y) ** 2)

    return lib.grad(f), (rng.normal(size=33), rng.normal(size=20_000), rng.normal(size=19_968))


def asymmetry(lib, rng):
    """Gradient of a 1000 x 1000 matrix's distance from its transpose: reads across rows."""
    return lib.grad(lambda a: lib.xp.sum(a * (a - a.T) ** 2)), (rng.normal(size=(1000, 1000)),)


def dense(lib, rng):
    """Gradient of one layer, 512 wide, on 1,024 rows: nothing but large matrix products."""

    def f(w, x):
        return lib.xp.sum(lib.xp.tanh(x @ w) ** 2)

    return lib.grad(f), (rng.normal(size=(512, 512)) / 20, rng.normal(size=(1024, 512)))


WORKLOADS = [
    kalman, springs, survival, option, curvatures, sinkhorn, recurrence, ranking, regression,
    deconvolution, asymmetry, dense,
]  # fmt: skip
