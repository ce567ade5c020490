"""Ridge-penalised Cox partial likelihood with Breslow handling of tied event times."""

import numpy as np

rng = np.random.default_rng(15)
n = 12
covariates = rng.standard_normal((n, 4))
hazard = np.exp(covariates @ np.array([0.6, -0.4, 0.0, 0.2]))
time = np.ceil(4 * rng.exponential(1 / hazard))
event = rng.random(n) < 0.75


def objective(x):
    eta = covariates @ x
    eta -= eta.max()
    risk = np.exp(eta)
    loglik = 0.0
    for t in np.unique(time[event]):
        died = (time == t) & event
        at_risk = time >= t
        loglik += eta[died].sum() - died.sum() * np.log(risk[at_risk].sum())
    return -loglik + 0.5 * np.dot(x, x)


x0 = np.array([0.3, -0.1, 0.2, 0.05])
STATIC = True
