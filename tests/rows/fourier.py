"""numpy.fft and scipy.fft."""

import numpy as np
import scipy.fft

import funcgrad.numpy as fnp
import funcgrad.scipy.fft as sfft
from tests.harness import Case, complexes, floats, positive

NORMS = [None, "ortho", "forward"]
KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
OF_REAL = ("rfft", "ihfft")


def drawn(name, *shape):
    return (floats if name.startswith(OF_REAL) else complexes)(*shape)


def along_one(function):
    return lambda x: [
        function(x),
        function(x, 1, norm="forward"),
        function(x, 7, 0, "ortho"),
        function(x, 4, axis=0, norm="forward"),
    ]


def along_several(function):
    return lambda x: [function(x), function(x, (3, 5), (2, 0), "ortho")]


def numpy_rows():
    calls = dict.fromkeys(KINDS, along_one)
    calls |= {name + suffix: along_several for name in KINDS[:4] for suffix in "2n"}
    for name, call in calls.items():
        function, shape = getattr(np.fft, name), (5, 4) if call is along_one else (2, 3, 4)
        yield Case(call(function), drawn(name, *shape), covers=[function])


def scipy_transforms(x, names):
    calls = [(along_one, ""), (along_several, "2"), (along_several, "n")]
    return [call(getattr(sfft, name + suffix))(x)[-1] for name in names for call, suffix in calls]


def shifts(module):
    def shifted(x, step):
        return [
            [shift(x, axes) for shift in (module.fftshift, module.ifftshift) for axes in (None, 1)],
            [module.fftfreq(5, step), module.rfftfreq(4, d=step)],
        ]

    names = ("fftshift", "ifftshift", "fftfreq", "rfftfreq")
    return Case(shifted, floats(4, 3), positive(), covers=[getattr(module, n) for n in names])


def cosines(name):
    one, several = getattr(sfft, name), getattr(sfft, name + "n")

    def transforms(x, type):
        return [
            *[one(x, type, norm=norm) for norm in NORMS],
            one(x, type, 5, 0, "ortho", orthogonalize=False),
            several(x, type, (2, 4), orthogonalize=True),
        ]

    return Case(transforms, floats(3, 3), type=[1, 2, 3, 4], covers=[one, several], orders=1)


CASES = [
    *numpy_rows(),
    *[
        Case(
            scipy_transforms,
            drawn(names[0], 2, 3, 4),
            names,
            covers=[getattr(scipy.fft, name + suffix) for name in names for suffix in ("", *"2n")],
            orders=1,
        )
        for names in (OF_REAL, ("fft", "ifft", "irfft", "hfft"))
    ],
    Case(
        lambda x: [np.fft.fft(x), np.fft.irfft(np.fft.rfft(x)), np.fft.fftn(x, axes=(0, 0))],
        floats(6, dtype=np.float32),
        name="float32",
    ),
    shifts(fnp.fft),
    shifts(sfft),
    *map(cosines, ("dct", "idct", "dst", "idst")),
    Case(sfft.dct, complexes(4), name="dct-complex"),
]
