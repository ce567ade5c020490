"""Calls the C functions behind SciPy's ufuncs, one lane at a time and without the GIL."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

from funcgrad.compiler.llvm.links import Link, address_of
from funcgrad.compiler.loops.expressions import F64, I32, Node, constant, convert, extern

NAMES = """
    gamma gammaln loggamma rgamma gammasgn psi beta betaln poch binom
    gammainc gammaincc gammaincinv gammainccinv betainc betaincc betaincinv betainccinv
    stdtr stdtrit erfcx erfi dawsn erfinv erfcinv log_ndtr ndtri ndtri_exp owens_t
    j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e jv yv iv kv ive kve
    exprel exp10 cosm1 rel_entr kl_div huber pseudo_huber boxcox boxcox1p inv_boxcox inv_boxcox1p
    exp1 expi ellipk ellipe
""".split()  # noqa: SIM905

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def c_function(name: str, count: int) -> Any:
    """A pointer to `double name(double, ..., int)`. The last argument is Cython's, and unused."""
    from scipy import special
    from scipy.special import cython_special

    kind = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * count, ctypes.c_int)
    wanted = f"double ({'double, ' * count}int __pyx_skip_dispatch)".encode()
    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and _capsule_name(capsule) == wanted:
            return kind(_capsule_pointer(capsule, wanted))
    # Where SciPy exports no such function, this is slow but right.
    return kind(lambda *args: getattr(special, name)(*args[:-1]))


def _address(name: str, count: int) -> int:
    return address_of(c_function(name, count))


def link_to(name: str, count: int) -> Link:
    return Link(_address, (name, count))


def scipy_call(name: str) -> Callable[..., Node]:
    def formula(*args: Node) -> Node:
        link = link_to(name, len(args))
        result = extern(link, *[convert(x, F64) for x in args], constant(0, I32))
        return convert(result, args[0].dtype)

    return formula
