"""`scipy.signal`."""

import numpy as np

from funcgrad.scipy import signal
from tests.harness import Case, complexes, floats, integers, positive

MODES = ["full", "same", "valid"]


def both_ways(x, kernel, **options):
    return signal.convolve(x, kernel, **options), signal.correlate(x, kernel, **options)


def planar(x, kernel, **options):
    return signal.convolve2d(x, kernel, **options), signal.correlate2d(x, kernel, **options)


def filtered(b, a, x, zi):
    return signal.lfilter(b, a, x, 0, zi), signal.lfilter(b[0], [2], x)


def sections(sos, x, zi):
    sos = np.concatenate([sos[:, :3], np.ones((2, 1)), sos[:, 3:]], 1)
    return signal.sosfilt(sos, x), signal.sosfilt(sos, x, zi=zi)


def zero_phase(b, x, **options):
    return signal.filtfilt(b, [2, 0.5], x, 0, **options), signal.lfilter_zi(b, [2, 0.5])


CASES = [
    Case(sections, floats(2, 5), floats(4), floats(2, 2), covers=[signal.sosfilt], orders=1),
    Case(
        zero_phase,
        floats(3),
        floats(10, 2),
        padtype=["odd", "even", "constant", None],
        covers=[signal.filtfilt, signal.lfilter_zi],
        orders=0,
    ),
    Case(zero_phase, floats(2), floats(4), padlen=[2], orders=1),
    Case(signal.freqz, floats(3), [2, 1], worN=[4, [0.1, 1]], whole=[False, True], fs=[3]),
    Case(signal.freqz, floats(2), worN=[3], include_nyquist=[True], name="freqz_of_taps"),
    Case(signal.hilbert, floats(4, 2), N=[None, 5], axis=[0]),
    Case(signal.detrend, floats(4, 2), axis=[0], type=["linear", "constant"]),
    Case(both_ways, floats(2), floats(4), mode=MODES, covers=[signal.convolve, signal.correlate]),
    Case(both_ways, complexes(3), complexes(2), name="complex_convolution", orders=1),
    Case(signal.convolve, floats(4, 5, 5), floats(3, 4, 3), mode=["valid"], orders=1),
    Case(
        planar,
        floats(3, 4),
        floats(2, 2),
        mode=MODES,
        orders=1,
        covers=[signal.convolve2d, signal.correlate2d],
    ),
    Case(
        planar,
        integers(3, 4),
        integers(2, 1),
        mode=["same"],
        boundary=["wrap", "symm", "fill"],
        fillvalue=[3],
        name="boundaries",
    ),
    Case(
        signal.fftconvolve,
        floats(3, 7),
        floats(6, 6),
        mode=MODES[:2],
        orders=1,
        covers=[signal.fftconvolve, signal.oaconvolve],
    ),
    Case(signal.oaconvolve, integers(5), np.ones(2, int)),
    Case(filtered, floats(2), positive(3), floats(4, 2), floats(2, 2), covers=[signal.lfilter]),
]
