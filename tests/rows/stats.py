"""`scipy.stats`. A row holds every method that a distribution has a rule for."""

import numpy as np

from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.scipy import stats
from tests.harness import Case, floats, integers, positive


def methods(name):
    names = [getattr(function, "__name__", "").partition(".") for function in IMPLEMENTATIONS]
    return [method for owner, _, method in names if owner == name and method]


def distribution(name, *parameters, points=None):
    def run(x, q, *parameters):
        first = {"ppf": [q], "isf": [q], "interval": [q]}
        first |= dict.fromkeys(["mean", "var", "std", "median", "entropy"], ())
        return [
            getattr(family, method)(*first.get(method, [x]), *parameters)
            for method in methods(name)
        ]

    family = getattr(stats, name)
    covers = [getattr(family, method) for method in methods(name)]
    x, q = positive(3) if points is None else points, floats(3, low=0.1, high=0.9)
    return Case(run, x, q, *parameters, name=name, covers=covers, slack=10)


def normal(x, mean, root):
    cov = root @ root.T + np.eye(3)
    return [
        *[stats.multivariate_normal.logpdf(x, mean, c) for c in (cov, cov[0, 0], np.diag(cov))],
        stats.multivariate_normal(cov=cov, allow_singular=True).pdf(x[0]),
        stats.multivariate_normal.logpdf(x[0], mean[0], cov[0, 0]),
        stats.multivariate_normal.entropy(mean, cov),
    ]


def dirichlet(x, alpha):
    x = x / x.sum(0)
    return stats.dirichlet.logpdf(x, alpha), stats.dirichlet(alpha).pdf(x[:-1, 0])


LOC, SCALE = floats(low=-0.4, high=0.4), floats(low=2.5, high=3)
CHANCE, COUNTS = floats(low=0.2, high=0.8), integers(3, low=1, high=5)
MVN = stats.multivariate_normal

CASES = [
    *[
        distribution(name, LOC, SCALE, points=floats(3))
        for name in ("norm", "laplace", "logistic", "cauchy", "gumbel_r")
    ],
    *[distribution(name, LOC, SCALE) for name in ("uniform", "expon", "halfnorm", "halfcauchy")],
    *[
        distribution(name, floats(3, low=1.5, high=3), LOC, SCALE)
        for name in ("t", "skewnorm", "lognorm", "gamma", "chi2", "invgamma", "weibull_min")
    ],
    distribution("rayleigh", LOC, SCALE),
    distribution("pareto", positive(), LOC, SCALE, points=floats(3, low=4, high=6)),
    distribution("vonmises", positive(), LOC),
    distribution("truncnorm", floats(3, low=-1, high=0.3), np.array([0.4, 2, np.inf]), LOC, SCALE),
    distribution("beta", positive(), positive(3), LOC, SCALE),
    distribution("poisson", positive(), points=COUNTS),
    distribution("bernoulli", CHANCE, points=integers(3, low=0, high=2)),
    distribution("binom", 6, CHANCE, points=COUNTS),
    distribution("nbinom", positive(), CHANCE, points=COUNTS),
    distribution("geom", CHANCE, points=COUNTS),
    distribution("betabinom", 6, positive(), positive(), points=COUNTS),
    Case(normal, floats(4, 3), floats(3), floats(3, 3), covers=[MVN.logpdf, MVN.pdf, MVN.entropy]),
    Case(
        dirichlet, positive(3, 2), positive(3), covers=[stats.dirichlet.logpdf, stats.dirichlet.pdf]
    ),
    Case(stats.entropy, positive(3, 2), base=[None, 2]),
    Case(stats.entropy, positive(3, 2), positive(2), axis=[1], name="relative_entropy"),
    Case(stats.zscore, floats(4, 2), ddof=[1]),
    Case(stats.sem, floats(4, 2), axis=[0, None]),
    Case(stats.skew, floats(4, 2), bias=[True, False]),
    Case(stats.kurtosis, floats(5), bias=[True, False], fisher=[True, False]),
    Case(stats.gmean, positive(4, 2)),
]
