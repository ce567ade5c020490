"""Ecology: an age-structured fish stock fitted to a survey with gaps, and its growth rate."""

import numpy as np

rng = np.random.default_rng(33)
AGES, YEARS = 4, 6
survey = rng.lognormal(3.0, 0.3, (YEARS, AGES)) * np.exp(-0.5 * np.arange(AGES))
survey[rng.random(survey.shape) < 0.2] = np.nan


def objective(x):
    mortality, a50, steepness, capacity = np.exp(x)
    age = np.arange(AGES) + 1
    mature = np.vectorize(lambda a: 1 / (1 + np.exp(a50 - a)))(age)
    weight = np.polynomial.Polynomial([0, steepness, 0.1])(age)
    leslie = np.diag(np.repeat(np.exp(-mortality), AGES - 1), k=-1)
    leslie[0] = mature * weight
    leslie[-1, -1] = leslie[-1, -2]

    N = np.zeros((YEARS, AGES))
    N[0] = np.geomspace(capacity, 4, AGES)
    for last, row in zip(N, N[1:]):
        np.matmul(leslie, last, out=row)
        row[0] /= 1 + row[0] / capacity

    resid = np.log(N / survey)
    resid -= np.nanmean(resid, axis=0)
    growth = np.linalg.matrix_power(leslie, 8).sum() ** (1 / 8)
    return np.nansum(resid**2) / np.nanvar(np.log(survey)) + np.nanstd(resid) + growth


x0 = np.log([0.5, 2.0, 0.8, 30.0])
STATIC = True
