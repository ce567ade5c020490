"""Statements of several operations, as people write them."""

from tests.fuzz.scopes import Unfit
from tests.fuzz.statements import statement
from tests.fuzz.values import NAMES

_ALONG_AN_AXIS = (
    "np.exp({x} - np.max({x}, {axis}, keepdims=True))",
    "{x} / np.sqrt(1 + np.sum({x} ** 2, {axis}, keepdims=True))",
    "({x} - np.mean({x}, {axis}, keepdims=True)) * {x}",
    "np.linalg.norm({x}, axis={axis})",
    "np.take_along_axis({x}, np.argsort({x}, {axis}, kind='stable'), {axis})",
    "np.maximum.accumulate({x}, {axis})",
    "np.gradient({x}, axis={axis})",
    "np.trapezoid({x}, axis={axis})",
    "np.array(np.array_split({x}, 2, {axis})[1])",
    "np.delete({x}, 1, {axis})",
)
_GUARDED = (
    "np.where({x} > 0.1, np.sqrt({x}), {x})",
    "np.where({x} < 0.1, 1.0, np.log({x}) * {x})",
    "np.where({x} > 0.1, np.tanh({x} ** 1.5), 0)",
)
_COMPLEX = (
    "np.abs({x} + 1j * {y} + 0.1j)",
    "(({x} + 1j) * ({y} - 2j)).imag * 1",
    "(({x} + 1j * {y}) / ({y} + 2j)).real * 1",
    "(np.exp(1j * {x}) * {y}).conj().imag * 1",
)
_SYSTEMS = (
    "np.linalg.solve({a}, {x})",
    "np.linalg.inv({a})",
    "np.linalg.cholesky({a})",
    "np.linalg.slogdet({a})[1]",
)


@statement(4)
def along_an_axis(scope):
    name = scope.array(1, "f")
    scope.let(scope.choice(_ALONG_AN_AXIS).format(x=name, axis=scope.axis(name)))


@statement(2)
def guarded(scope):
    """The side that is not selected holds NaN."""
    scope.let(scope.choice(_GUARDED).format(x=scope.array(0, "f")))


@statement(1)
def through_complex(scope):
    name = scope.array(1, "f")
    scope.let(scope.choice(_COMPLEX).format(x=name, y=scope.operand(scope[name].shape, "f")))


@statement(1)
def linear_system(scope):
    name = scope.array(2, "f")
    *_, rows, columns = scope[name].shape
    if not 0 < rows <= 33 or not columns:
        raise Unfit
    bounded = scope.let(f"np.tanh({name})")
    identity = f"np.eye({rows}, dtype={NAMES[scope[name].dtype]})"
    matrix = scope.let(f"{bounded} @ {bounded}.mT / {columns} + {identity}")
    scope.let(scope.choice(_SYSTEMS).format(a=matrix, x=name))


@statement(2)
def row_by_row(scope):
    """A Python loop that fills an array, each row from the one before."""
    source = scope.array(1, "f")
    axis = scope.random.randrange(scope[source].ndim)
    steps, at = min(scope[source].shape[axis], scope.choice([3, 4, 6])), ":, " * axis
    target = scope.let(scope.choice([f"np.zeros_like({source})", f"{source}.copy()"]))
    rows = scope.choice([f"range(1, {steps})", f"range({steps - 1}, -1, -1)"])
    new = f"0.5 * {target}[{at}row - 1] + {source}[{at}row]"
    scope.do(f"for row in {rows}:", f"    {target}[{at}row] {scope.choice(['=', '-='])} {new}")
