"""Geophysics: waveform misfit of a 1-D acoustic model with a sponge layer and a Ricker source."""

import numpy as np

NX, NT, DT = 14, 6, 0.4
depth = np.linspace(0, 1, NX)


def shoot(layers, peak):
    c = np.piecewise(
        depth, [depth < 0.3, depth > 0.7], [layers[0], lambda z: layers[2] * z, layers[1]]
    )
    c = np.convolve(np.pad(c, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    sponge = np.ones(NX)
    sponge[-4:] = np.hanning(9)[4:8]
    arg = (np.pi * peak * (np.arange(NT) * DT - 1)) ** 2
    wavelet = (1 - 2 * arg) * np.exp(-arg)
    u = np.exp(-60 * (depth - 0.5) ** 2)
    old, new = u.copy(), np.empty_like(u)
    record = []
    for it in range(NT):
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + (c[1:-1] * DT) ** 2 * np.diff(u, 2)
        new[0], new[-1] = new[1], 0
        new[2] += wavelet[it]
        new *= sponge
        old, u, new = u, new, old
        record.append(u[1:-1:4].copy())
    return np.column_stack(record)


data = shoot([1.0, 1.4, 2.1], 0.5)


def objective(x):
    synthetic = shoot(x[:3], x[3])
    synthetic /= np.abs(synthetic).max(axis=1, keepdims=True)
    lags = np.apply_along_axis(lambda tr: np.correlate(tr, data[0], "same"), 1, synthetic)
    return np.trapezoid((synthetic - data) ** 2, dx=DT).sum() + np.median(lags)


x0 = np.array([1.1, 1.3, 1.9, 0.45])
STATIC = True
