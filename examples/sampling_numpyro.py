"""Samples the rates of an epidemic with NumPyro's NUTS, from a likelihood in plain NumPy.

    python examples/sampling_numpyro.py

`to_jax` makes the likelihood part of the program that JAX compiles for the whole chain.
"""

import argparse

import jax
import numpy as np
import numpyro
from numpyro.distributions import LogNormal
from numpyro.infer import MCMC, NUTS

from funcgrad.interop import to_jax

TRUTH = np.array([0.9, 0.3])
POPULATION, DAYS = 1000.0, 20


def new_cases(rates):
    """Each day's infections, among people who are susceptible, infected or recovered."""
    contact, recovery = rates
    susceptible, infected, cases = POPULATION - 5, 5.0, []
    for _ in range(DAYS):
        cases.append(-susceptible * np.expm1(-contact * infected / POPULATION))
        susceptible, infected = susceptible - cases[-1], infected * np.exp(-recovery) + cases[-1]
    return np.stack(cases)


def log_likelihood(rates, counts):
    """Of Poisson counts, up to a constant."""
    expected = new_cases(rates)
    return np.sum(counts * np.log(expected) - expected)


def model(counts):
    rates = numpyro.sample("rates", LogNormal(np.log([0.5, 0.5]), 1.0).to_event(1))
    numpyro.factor("counts", to_jax(log_likelihood)(rates, counts))


def sample(counts, draws, seed=0):
    chain = MCMC(NUTS(model), num_warmup=draws // 2, num_samples=draws, progress_bar=False)
    with jax.enable_x64(True):
        chain.run(jax.random.key(seed), counts)
        return np.asarray(chain.get_samples()["rates"])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--draws", type=int, default=1000)
    counts = np.random.default_rng(0).poisson(new_cases(TRUTH))
    draws = sample(counts, parser.parse_args(arguments).draws)
    print(f"{'':10}{'true':>8}{'mean':>9}{'spread':>9}")
    for row in zip(["contact", "recovery"], TRUTH, draws.mean(0), draws.std(0), strict=True):
        print("{:10}{:8.3f}{:9.4f}{:9.4f}".format(*row))


if __name__ == "__main__":
    main()
