"""`scipy.special`. Functions on the same domain share a row, so that they compile together."""

import numpy as np
import scipy.special

from funcgrad.scipy import special
from tests.harness import Case, complexes, floats, integers, positive


def family(names, *args, **settings):
    """One row for several of SciPy's own ufuncs."""
    functions = [getattr(scipy.special, name) for name in names.split()]
    return Case(lambda *xs: [f(*xs) for f in functions], *args, covers=functions, **settings)


def fractions(*shape):
    return floats(*shape, low=0.1, high=0.9)


def spread(*shape):
    """Magnitudes from 0.5 to 100, on both sides of each switch to an asymptotic series."""
    return floats(*shape, low=-0.7, high=4.6).then(np.exp)


AXES = {"axis": [None, 0, (0, 2)], "keepdims": [False, True]}

CASES = [
    Case(special.logsumexp, floats(3, 2, 4), **AXES),
    Case(special.logsumexp, floats(3, dtype=np.float32), name="logsumexp32"),
    Case(special.logsumexp, floats(3, 4), 1, positive(4), name="logsumexp_weighted"),
    Case(special.logsumexp, floats(4), -1, floats(3, 4), return_sign=[True]),
    Case(special.logsumexp, complexes(3, 4), 0, return_sign=[False, True]),
    Case(special.logsumexp, integers(3), name="logsumexp_integers"),
    Case(special.softmax, floats(3, 4), axis=[None, -1]),
    Case(special.log_softmax, floats(3, 4), axis=[None, 0]),
    Case(special.softplus, floats(5)),
    family("expit log_expit exprel exp10 cosm1 expm1 exp2 cbrt round", floats(7)),
    family("expit log_expit erf erfc ndtr gammaln", floats(7, low=0.1, dtype=np.float32)),
    family("logit entr log1p erfinv erfcinv ndtri", fractions(5)),
    family("xlogy xlog1py rel_entr kl_div", positive(3, 1), positive(4)),
    family("boxcox boxcox1p huber pseudo_huber owens_t", positive(6), floats(6)),
    family("inv_boxcox inv_boxcox1p", fractions(5), floats(5, low=-0.7)),
    family("erf erfc erfi ndtr log_ndtr erfcx dawsn", floats(7)),
    family("erfcx dawsn", spread(9)),
    family("ndtri_exp log_ndtr", spread(5).then(np.negative)),
    family("erf erfcx dawsn wofz ndtr", complexes(4)),
    family("gamma gammaln rgamma digamma gammasgn", floats(7, low=-0.8, high=3), slack=10),
    family("loggamma gamma", complexes(3), orders=1),
    family("betaln beta poch binom", spread(9), positive(9)),
    Case(special.polygamma, np.arange(4), positive(4)),
    Case(special.zeta, 2.5, positive(4)),
    Case(special.multigammaln, floats(4, low=1.5, high=4), 3),
    Case(special.factorial, floats(5, low=-1, high=4)),
    Case(special.comb, floats(5, low=1, high=6), positive(5), repetition=[False, True]),
    family("gammainc gammaincc chdtr chdtrc", positive(4), floats(4, low=0.1, high=4)),
    family("gammaincinv gammainccinv chdtri stdtrit", floats(4, low=1, high=4), fractions(4)),
    family("betainc betaincc betaincinv betainccinv", positive(3), positive(3), fractions(3)),
    family("stdtr", positive(6), floats(6)),
    family("j0 j1 i0 i1 i0e i1e", floats(6, low=-5, high=5)),
    family("y0 y1 k0 k1 k0e k1e i0e i1e exp1", spread(9)),
    family("jv yv iv kv ive kve hankel1 hankel2 hyp0f1", np.array([1, 1.5, 3]), positive(3)),
    family("yn", np.array([0, 1, 3]), positive(3)),
    family("jv iv kve", 2, complexes(3)),
    Case(special.spherical_jn, np.arange(3), positive(3), derivative=[False, True]),
    Case(special.spherical_yn, np.arange(3), positive(3)),
    family("ellipk ellipe expi wrightomega", fractions(4)),
    family("ellipkinc ellipeinc", floats(4, low=-4, high=4), floats(4, low=-1, high=0.9)),
    family("ellipeinc ellipkinc", floats(2), floats(2, low=0, high=0), orders=1, static=False),
    family("airy fresnel sici", floats(5)),
    family("voigt_profile", floats(4), positive(4), positive()),
    family("voigt_profile", floats(2), 0.0, positive()),
    family("hyp1f1", 0.5, 1.5, floats(4)),
    family("hyp2f1", 0.5, 1.5, 2.5, floats(4, low=-2, high=0.8)),
    Case(special.lambertw, positive(3), k=[0, -1]),
    family(
        "eval_legendre eval_chebyt eval_hermite eval_hermitenorm eval_laguerre",
        np.arange(5),
        floats(5),
    ),
    family("eval_legendre eval_chebyt", -np.arange(5), floats(5)),
    family("eval_gegenbauer eval_genlaguerre", np.arange(4), 0.7, floats(4)),
]
