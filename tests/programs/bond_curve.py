"""Finance: bootstrap a discount curve from par rates, then price and stress a bond ladder."""

import numpy as np

rng = np.random.default_rng(31)
TENORS = np.arange(1.0, 7.0)
coupons = np.array([0.02, 0.035, 0.05])
maturities = [2.5, 4.0, 5.5]
shocks = 0.004 * rng.standard_normal((9, 6)).cumsum(axis=1)


def bootstrap(par):
    df = np.ones(len(par) + 1)
    for n, rate in enumerate(par, 1):
        df[n] = (1 - rate * df[1:n].sum()) / (1 + rate)
    return df


def price(df, coupon, maturity):
    dates = np.arange(maturity, 0, -1.0)[::-1]
    flows = np.full(dates.shape, coupon)
    flows[-1] += 1
    return flows @ np.exp(np.interp(dates, np.r_[0, TENORS], np.log(df)))


def objective(x):
    df = bootstrap(x["par"])
    value = np.dot(x["holding"], [price(df, c, m) for c, m in zip(coupons, maturities)])
    path = value * np.cumprod(1 - shocks @ (TENORS * df[1:]) / 6)
    drawdown = 1 - path / np.maximum.accumulate(path)
    slope, level = np.polyfit(TENORS, -np.log(df[1:]) / TENORS, 1)
    return np.percentile(path, 20) - 5 * drawdown.max() + 10 * slope + level


x0 = {"par": np.array([0.02, 0.024, 0.027, 0.03, 0.031, 0.033]), "holding": np.array([1.0, 2, 0.5])}
STATIC = True
