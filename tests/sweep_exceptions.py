"""The trials that `sweep.py` leaves out, each with its reason."""

import re

NOT_FINITE = r"(nan|-?inf) in .*"
INFINITE = r"-?inf in .*"
DEGENERATE = r"(ties|equal|zeros?) in .*"

EXCEPTIONS = {
    "The library may never return, or crash.": [
        (r"(algebra|scipy_linalg|sparse)-.*|.*fit\b.*|.*from_every_form", INFINITE),
        (r"(integrate|optimize)-.*|special-hyp.*", NOT_FINITE),
        (r".*(shift|map_coordinates)", r"(nan|-?inf) in (1|all).*"),
    ],
    "The library's answer is random, or not specified.": [
        (r".*numpy\.(random\..*|empty_like)", r".*"),
        (r".*numpy\.pad", r"mode='empty'"),
        (r".*numpy\.argsort|.*(eigh-pair|best_rotations|sparse-spectrum).*", DEGENERATE),
        (r".*(fractional_matrix_power|polyfit)", r"equal in .*"),
    ],
    "The input breaks the function's terms: points that must rise, or a real diagonal.": [
        (
            r".*numpy\.interp|.*row (steps|b_spline|interp1d)",
            r"(nan|-?inf|zeros?|equal) in (1|all).*",
        ),
        (r".*row (interp1d|barycentric)", r"(equal|zeros) in (0|all).*"),
        (r".*row b_spline", INFINITE),
        (r".*numpy\.(searchsorted|gradient)", r"\S+ in (1|2|all).*"),
        (r".*numpy\.searchsorted", r"\S+ in 0.*"),
        (r".*solve-complexes.*", r"1 for 3"),
        (r".*(arange|geomspace|mgrid)", NOT_FINITE),
        (r".*(eigh|eigvalsh|detrend|trapezoid|quad)", r"(subset_by_\w+|axis|x|args)=.*"),
    ],
    "Where infinities and zeros make NaN hangs on the order of the arithmetic.": [
        (r"fourier-.*", NOT_FINITE),
        (r"sparse-arithmetic.*", r"zeros? in all.*"),
        (r".*(numpy\.gradient|zero_phase|numpy\.sign|row negative)|interpolate-.*", INFINITE),
    ],
    "A NaN or an infinity reaches further than in the library. The manual lists these.": [
        (r".*(convolve|correlate|convolution)", r"(nan|-?inf) in (1|all).*"),
        (r".*numpy\.(convolve|correlate)", NOT_FINITE),
        (r"polynomials-.*", NOT_FINITE),
        (r"algebra-.*", r"nan in .*, jit"),
        (r".*chebyshev", NOT_FINITE),
    ],
    "Ours is the limit or the exact value, where the library has lost it to NaN.": [
        (r"stats-.*", r"-?inf in all.*"),
        (r".*voigt_profile", r"-?inf in (1|all).*"),
        (r"stats-.*\.(pdf|entropy)|.*nbinom\..*", r"-?inf in 0.*"),
        (r".*uniform_filter(1d)?", rf"{NOT_FINITE}|cval=nan"),
    ],
    "SciPy ignores the option for complex input. The manual lists this.": [
        (r"fourier-dct-complex.*", r"orthogonalize=.*"),
    ],
    "A traced value cannot decide a shape or a dtype. The manual lists these.": [
        (r"polynomials-.*", r"zeros? in .*"),
        (
            r".*(row eig.*|linalg\.eig(vals)?|lstsq|row poly|numpy\.poly)",
            r"(ties|equal|zeros?) in .*, jit",
        ),
    ],
}
"""Patterns for `row: function`, and for the trial."""


def is_excused(subject, trial):
    pairs = (pair for listed in EXCEPTIONS.values() for pair in listed)
    return any(re.fullmatch(a, subject) and re.fullmatch(b, trial) for a, b in pairs)
