"""Functions of four floats that were written with no thought of funcgrad, by topic."""

import abc
import bisect
import cmath
import collections
import contextlib
import copy
import dataclasses
import enum
import fractions
import functools
import heapq
import itertools
import math
import math as m
import numbers
import operator
import statistics
import types
import typing
from collections.abc import Iterable, Sequence, Sized
from math import cos as cosine

import numba
import numpy
import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.special
from numpy import zeros as blank
from scipy import integrate, interpolate, stats

PROGRAMS = {}
TABLE = np.arange(1.0, 13.0).reshape(3, 4)


def topic(name):
    return lambda f: PROGRAMS.setdefault(f"{name}-{f.__name__}", f)


swapped, followed, typed, writes = map(topic, ["swapped", "followed", "types", "writes"])


@swapped
def aliases(x):
    table = {"f": m.exp, "g": numpy.array}
    out = blank(2)
    out[:] = table["g"]([cosine(x[0]), table["f"](x[1])])
    return out.sum() + getattr(math, "ta" + "nh")(x[2])


@swapped
def real_maths(x):
    a, b, c, d = map(float, x)
    parts = [math.atan2(a, b), math.hypot(a, b, c), math.log(d, 3), math.erf(a), math.gamma(d)]
    parts += [
        math.lgamma(c),
        math.fmod(d, a),
        math.copysign(a, -b),
        math.pow(a, b),
        math.ldexp(a, 2),
    ]
    parts += [math.dist([a, b], (c, d)), math.prod([a, b]), math.modf(d)[0], math.remainder(d, a)]
    return math.fsum(parts) + math.floor(d) * a + math.isclose(a, b) + math.isfinite(c)


@swapped
def mantissa(x):
    fraction, power = math.frexp(x[3] * 9)
    return fraction * power + math.nextafter(x[0], math.inf) + math.ulp(x[1])


@swapped
def complex_maths(x):
    z = complex(x[0], x[1]) * cmath.exp(1j * x[2]) + cmath.rect(x[3], x[0])
    return abs(cmath.sqrt(z)) + cmath.phase(z) + cmath.polar(z)[0] + z.conjugate().imag


@swapped
def builtins(x):
    best = max(x, key=lambda v: -abs(v - 1)) + min(x[0], x[1], 7) + max([], default=x[2])
    whole, rest = divmod(x[3], 0.4)
    return best + sum(v * v for v in x) + round(x[3], 1) * x[0] + round(x[1]) + whole * rest


@swapped
def python_float_methods(x):
    a = float(x[0])
    return a.real + a.conjugate() + a.is_integer() + float.__mul__(a, 2.0) + a.__abs__()


@swapped
def errors_of_python_numbers(x):
    total = 0.0
    for attempt in (
        lambda: math.sqrt(-x[0]),
        lambda: 1 / (float(x[0]) * 0),
        lambda: math.exp(1e4 * x[1]),
    ):
        try:
            total += attempt()
        except (ValueError, ZeroDivisionError, OverflowError) as error:
            total += len(type(error).__name__) * x[2]
    return total


@swapped
def methods_of_plain_arrays(x):
    dot = TABLE.dot
    return dot(x).sum() + TABLE.clip(x[0], 5 * x[3]).sum() + np.ndarray.dot(TABLE[0], x)


@swapped
def traced_index(x):
    return TABLE[np.argmax(x[:3]), int(x[3])] * x[0] + TABLE[0][x > 1].sum() * x[1]


@swapped
def numpy_scalar_types(x):
    kind = np.dtype(float).type
    return np.float64(x[0]) * kind(x[1]) + np.complex128(x[2]).real + np.double([x[0], x[3]]).sum()


@swapped
def scipy_functions(x):
    matrix = np.diag(x) + 0.1
    area = integrate.quad(lambda t: math.exp(-x[0] * t * t), 0, x[1])[0]
    root = scipy.optimize.brentq(lambda t: t**3 + math.sin(t) - x[3], 0, 3, xtol=1e-14)
    return scipy.linalg.expm(matrix)[0, 1] + stats.norm(x[0], x[1]).logpdf(0.3) + area + root


@swapped
def scipy_function_without_a_rule(x):
    return scipy.optimize.rosen(x) + scipy.optimize.rosen_der(x) @ TABLE[0]


@swapped
def text_of_numbers(x):
    label = f"{x[0]:.2f} {x[1]!r}" + "%.3g %s" % (x[2], x) + "{:e}".format(x[3]) + str(x[0])  # noqa: UP031, UP032
    return x[0] * x[1] * bool(label)


@swapped
def standard_library(x):
    heap = list(x)
    heapq.heapify(heap)
    ordered = sorted(x, reverse=True)
    place = bisect.bisect([0.0, 1.0, 2.0], x[3])
    spread = statistics.fmean(x) + statistics.median(x)
    sums = list(itertools.accumulate(x, operator.mul))
    return heapq.heappop(heap) + ordered[0] * place + spread + sums[-1]


@swapped
def exact_statistics(x):
    values = [float(v) for v in x]
    return statistics.mean(values) + statistics.stdev(values) + statistics.pvariance(values)


class Vector:
    __slots__ = ("u", "v")

    def __init__(self, u, v):
        self.u, self.v = float(u), float(v)

    def __add__(self, other):
        return Vector(self.u + other.u, self.v + other.v)

    def __radd__(self, zero):
        return self

    def __rmul__(self, factor):
        return Vector(float(factor) * self.u, float(factor) * self.v)

    def __neg__(self):
        return Vector(-self.u, -self.v)

    def __abs__(self):
        return math.hypot(self.u, self.v)

    def __lt__(self, other):
        return math.hypot(self.u, self.v) < math.hypot(other.u, other.v)

    def __eq__(self, other):
        return math.isclose(self.u, other.u)

    def __bool__(self):
        return math.hypot(self.u, self.v) > 1

    def __float__(self):
        return math.sin(self.u)

    def __iter__(self):
        yield math.cos(self.u)
        yield self.v

    def __str__(self):
        return f"{math.degrees(self.u):.0f}"

    def __format__(self, spec):
        return format(math.degrees(self.u), spec)

    __repr__ = __str__

    @property
    def angle(self):
        return math.atan2(self.v, self.u)

    @angle.setter
    def angle(self, value):
        self.u, self.v = abs(self) * math.cos(value), abs(self) * math.sin(value)


@followed
def operators(x):
    a, b = Vector(x[0], x[1]), Vector(x[2], x[3])
    a += 2 * -b
    a.angle += 0.3
    first, second = sum([a, b])
    return abs(a) + float(b) + first * second + math.exp(a) + abs(max(a, b))


@followed
def truth_of_an_object(x):
    a, b = Vector(x[0], x[1]), Vector(x[0] / 9, x[1] / 9)
    total = x[0] if a else x[1]
    if not b and (a or b):
        total += x[2]
    while b:
        total = 0
    assert a
    return total + abs(b or a) + sum(abs(v) for v in (a, b) if v) + any([b]) + bool(a)


@followed
def chained_comparisons(x):
    a, b, c = (Vector(v, v) for v in x[:3])
    return x[0] * (a < b < c) + x[1] * (c < b < a) + x[2]


@followed
def objects_in_order(x):
    points = [Vector(v, v) for v in x[::-1]]
    first = sorted(points)[0]
    points.sort(reverse=True)
    return abs(first) + 2 * abs(points[0]) + x[0] * (first in points[:2])


@followed
def text_of_an_object(x):
    a = Vector(x[0], x[1])
    return x[0] * bool(f"{a:.1f} {a!r} {a!s}" + str(a) + repr(a) + format(a, "g"))


@followed
def getters(x):
    a = Vector(x[0], x[1])
    points = sorted([a, Vector(x[2], x[3])], key=operator.attrgetter("angle"))
    return operator.methodcaller("__abs__")(points[0]) + operator.itemgetter(1)(x)


class Samples:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.array([math.sin(v) for v in self.values], dtype)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, place):
        return math.sin(self.values[place])


@followed
def array_protocol(x):
    samples = Samples(x)
    return np.sum(np.asarray(samples) ** 2) + (TABLE @ samples).sum() + np.exp(samples)[0]


class Row(Sequence):
    def __init__(self, values):
        self._values = values

    def __len__(self):
        return len(self._values)

    def __getitem__(self, place):
        return math.exp(self._values[place])


@followed
def sequence_protocol(x):
    row = Row(list(x))
    return np.array(row) @ TABLE[0] + np.mean(row) + sum(reversed(row)) + math.hypot(*row)


class Shape(abc.ABC):
    scale = 2.0

    def __init__(self, size):
        self.__size = float(size)

    @classmethod
    def unit(cls, size):
        return cls(math.sqrt(size))

    @staticmethod
    def bend(value):
        return math.tanh(value)

    @abc.abstractmethod
    def area(self):
        return self.__size**2

    @functools.cached_property
    def logarithm(self):
        return math.log(self.area())


class Disc(Shape):
    def area(self):
        return math.pi * self.bend(super().area())

    def __call__(self, power):
        return math.pow(self.area(), power)

    def __getattr__(self, name):
        if name != "side":
            raise AttributeError(name)
        return math.sqrt(self.area())


@followed
def classes(x):
    disc = Disc.unit(x[0])
    return disc.logarithm * disc(x[1]) + disc.side + Shape.area(disc) + copy.deepcopy(disc).side


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float
    history: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        object.__setattr__(self, "period", 2 * math.pi / math.sqrt(self.stiffness))


@dataclasses.dataclass(slots=True)
class Slotted:
    size: float
    root: float = 0.0

    def __post_init__(self):
        self.root = math.sqrt(self.size)


class Checked:
    def __setattr__(self, name, value):
        super().__setattr__(name, float(value))


@dataclasses.dataclass
class Mass(Checked):
    kilograms: float


class Pair(typing.NamedTuple):
    a: float
    b: float

    def angle(self):
        return math.atan2(self.a, self.b)


class Law(enum.Enum):
    SINE = enum.auto()

    def apply(self, value):
        return math.sin(value)


@followed
def records(x):
    spring = dataclasses.replace(Spring(x[0]), stiffness=x[1])
    spring.history.append(Pair(x[2], x[3])._replace(a=x[0]).angle())
    space = types.SimpleNamespace(**dataclasses.asdict(spring))
    return spring.period + space.history[0] + Law.SINE.apply(x[2])


@followed
def dataclasses_that_run_code(x):
    return Slotted(x[0]).root + Mass(x[1]).kilograms ** 2


def doubled(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return 2 * float(f(*args, **kwargs))

    return wrapper


@doubled
def wave(t, *, phase=0.0):
    return math.sin(t + phase)


@functools.singledispatch
def size_of(value):
    return 0.0


size_of.register(float, lambda value: math.exp(value))
size_of.register(np.ndarray, lambda value: float(value.sum()))


@followed
def functions_as_values(x):
    shifted = functools.partial(wave, phase=x[3])
    product = functools.reduce(lambda a, b: a * math.cos(b), x, 1.0)
    return sum(map(shifted, x)) + product + sum(filter(lambda v: math.sin(v) > 0.6, x))


@followed
def dispatch_on_type(x):
    return size_of(x) * size_of(float(x[0]))


@contextlib.contextmanager
def scaled(factor):
    yield math.exp(factor)


@followed
def generators(x):
    def averages():
        total = 0.0
        while True:
            total += math.sqrt((yield total))

    def both():
        yield from (math.sin(v) for v in x)

    running = averages()
    next(running)
    with scaled(x[0]) as factor, contextlib.suppress(KeyError):
        return factor * [running.send(v) for v in x][-1] + sum(both())


@followed
def numpy_callbacks(x):
    by_element = np.vectorize(lambda v: math.sin(v) if v > 1 else v * x[0])(x)
    by_row = np.apply_along_axis(lambda row: math.hypot(*(row * x)), 1, TABLE)
    by_place = np.fromfunction(lambda i: i * float(x[0]), (3,))
    return by_element.sum() + by_row @ by_place


@numba.njit
def relax(u, rate):
    for i in range(1, len(u)):
        u[i] += rate * math.sin(u[i - 1])


@numba.njit(parallel=True)
def energy(u):
    total = 0.0
    for i in numba.prange(len(u)):
        total += u[i] ** 2
    return total


@numba.vectorize
def ramp(value, slope):
    return slope * value if value > 1 else math.exp(value)


@followed
def numba_functions(x):
    u = np.ones(4)
    relax(u, x[0])
    return energy(u) + ramp(x, x[1]).sum()


@followed
def classes_made_inside(x):
    class Local:
        factor = math.cos(x[0])

        def times(self, value):
            return float(value) * self.factor

    return Local().times(x[1])


@typed
def type_tests(x):
    answers = []
    for v in (
        x,
        x[0],
        float(x[0]),
        x[0] * 1j,
        complex(x[0]),
        np.asarray(x[0]),
        x[0] > 1,
        int(x[0]),
    ):
        answers += [type(v) is kind for kind in (float, complex, int, np.float64, np.ndarray)]
        answers += [isinstance(v, kind) for kind in (float, np.generic, np.ndarray, numbers.Real)]
        answers += [isinstance(v, Iterable), isinstance(v, Sized), np.isscalar(v), np.iterable(v)]
        answers += [hasattr(v, name) for name in ("shape", "__len__", "__iter__", "flags", "unit")]
        answers += [getattr(v, "ndim", 3), callable(v), len(type(v).__name__), np.ndim(v)]
    return x[0] * sum(math.sin(n) * answer for n, answer in enumerate(answers))


@typed
def asking_forgiveness(x):
    answers = []
    attempts = [len, iter, hash, list, lambda v: v[0], lambda v: v.unit, lambda v: [*v]]
    for v in (x, x[0], float(x[0])):
        for attempt in attempts:
            try:
                attempt(v)
                answers.append(0)
            except (TypeError, IndexError, AttributeError) as error:
                answers.append(len(type(error).__name__))
    return x[0] * sum(math.sin(n) * answer for n, answer in enumerate(answers))


@typed
def patterns(x):
    def size(value):
        match value:
            case float():
                return math.exp(value)
            case np.ndarray(ndim=1):
                return value.sum()
            case [first, *_]:
                return first

    return size(x) * size(float(x[0])) + size(list(x))


@typed
def numbers_as_keys(x):
    table = {x[0]: 2.0, float(x[1]): 3.0}
    squares = {v: v * v for v in x}
    return sum(k * v for k, v in table.items()) + sum(squares.values()) + sum({x[2], x[3]})


@typed
def numbers_stored_as_keys(x):
    table, seen = {}, set()
    for v in x:
        table[v] = math.sin(v)
        seen.add(v)
    return sum(k * table[k] for k in sorted(table)) + max(seen) + sum(set(x))


BUFFER, COUNTS = np.zeros(6), np.zeros(3, int)


@writes
def global_array(x):
    BUFFER[:4] = x
    BUFFER[4:] = BUFFER[:2] ** 2
    return BUFFER @ BUFFER


@writes
def views_made_before(x):
    a = np.ones((3, 4))
    views = [a.T, a[1], a[::-1, ::2], a.reshape(-1), a.ravel()[2:9], np.diagonal(a), a[None]]
    kept = a.copy()
    a[1] = x
    views[0][0] *= x[1]
    views[3][-1] = x[2]
    return sum((n + 1) * np.sum(v**2) for n, v in enumerate(views)) + kept.sum()


@writes
def other_layouts(x):
    a, z = np.ones((3, 4), order="F"), np.zeros(4, complex)
    part = z.imag
    a[:, 1] = x[:3]
    z.real = x
    part[1:] = x[:3] ** 2
    return a.T.ravel() @ np.arange(12) + np.abs(z).sum()


@writes
def functions_that_write(x):
    a, b, c = np.zeros(4), np.ones((2, 2)), np.arange(4.0)
    np.multiply(x, x, out=a)
    np.add.at(a, [0, 0, 2], x[:3])
    np.fill_diagonal(b, x[0])
    np.copyto(c, x, where=c > 1)
    np.put(c, [0], x[3])
    b.flat[1] = x[1]
    c.sort()
    d = np.empty(2)
    d.fill(x[2])
    np.dot(b, d, out=(e := np.empty(2)))
    return a @ c + e.sum()


@writes
def arrays_of_integers(x):
    COUNTS[:] = x[:3] * 4
    mask = np.zeros(4, bool)
    mask[1:] = x[1:] > 1
    return COUNTS @ x[:3] + x[mask].sum() + sum(COUNTS.tolist()) * x[0]


@writes
def truth_of_a_written_array(x):
    one, none = np.zeros(1), np.zeros(())
    one[0], none[()] = 0 * x[0], x[1]
    total = x[0] if one else x[1] ** 2
    if not one and 0 < none < 5:
        total += x[2]
    return total + (one or x[3:])[0] + float(none) + math.sin(none)


@writes
def written_array_in_containers(x):
    a = np.zeros(4)
    held = {"a": [a], "b": collections.deque([a, a]), "c": collections.OrderedDict(k=a)}
    a[:] = x
    first, *rest = a
    stacked = np.array(held["b"]) + np.stack(list(held["c"].values())) + np.sum(held["a"])
    return stacked.sum() + first * rest[0] + copy.deepcopy(held)["a"][0] @ copy.copy(a)


@writes
def written_array_in_iterators(x):
    a = np.zeros(4)
    steps, pairs, flat = iter(a), enumerate(a), a.flat
    a[:] = x
    total = next(steps) + sum(n * v for n, v in pairs) + flat[2] + max(a) + sum(a.tolist())
    values = [0.0]
    values += a
    return total + np.sum(values) + sum(itertools.chain.from_iterable([a, a])) + (x[1] in a)


@writes
def written_array_in_other_builtins(x):
    a = np.zeros((2, 2))
    a[:] = x.reshape(2, 2)
    (p, q), (r, s) = rows = a
    [(t, u)] = [a[0]]
    for v, w in [a[1], rows[0]]:
        t = t * v + w
    return p * q + r * s + t * u + sum(dict(zip("ab", a[0], strict=True)).values())


@writes
def written_array_unpacked_later(x):
    a = np.zeros(2)
    held = [a, a]
    a[:] = x[:2]
    (p, q), _ = held
    for r, s in held:
        p = p * r + s
    return p * q + sum(u * v for u, v in held) + sum(itertools.starmap(operator.mul, held))


@writes
def written_array_as_an_operand_of_a_traced_one(x):
    a = np.zeros(4)
    a[:] = x**2
    y = x.copy()
    y[:2] = a[2:]
    return x.dot(a) + (x * [a, a]).sum() + x.clip(a, None).sum() + y @ a + np.r_[a, 1.0].sum()


@writes
def masks_on_scalars(x):
    total = 0.0
    for v in map(np.array, x):
        out = np.zeros_like(v)
        out[v > 1] = v[v > 1] ** 2
        out[v <= 1] = np.sin(v[v <= 1])
        total += out
    return total


@writes
def array_of_objects(x):
    cells = np.empty(3, object)
    cells[0], cells[1], cells[2] = x[:2], x[1:], x[0]
    numbers = np.array([x[0], x[1]], dtype=object)
    return sum(np.sum(v) for v in cells * 2) + numbers.dot(numbers) + numbers.astype(float).sum()


@writes
def iterating_with_nditer(x):
    out = np.zeros(4)
    steps = np.nditer(x, flags=["multi_index"])
    for v in steps:
        out[steps.multi_index] = math.sin(v)
    return out @ x + sum(a * b for a, b in np.broadcast(x, 2.0))


class Positions(np.ndarray):
    def __new__(cls, values):
        return np.asarray(values, float).view(cls)

    def spread(self):
        return math.sqrt(np.sum(self**2))


@writes
def subclass_of_ndarray(x):
    x = x.copy()
    p = Positions(np.zeros(4))
    p[:] = x
    q = Positions(x)
    q[0] = 2.0 * q[1]
    return p.spread() + (2 * q + p)[1:].spread() + np.sin(-q).spread() + q.copy().spread() + x[0]


class Logarithms(np.ndarray):
    def __add__(self, other):
        return np.logaddexp(self, other)

    def __array_finalize__(self, parent):
        self.weight = getattr(parent, "weight", 1.0)


@writes
def subclass_with_other_operators(x):
    a, m = np.zeros(4).view(Logarithms), np.eye(2).view(np.matrix)
    a.weight, a[:], m[0, 1] = 3.0, x, x[0]
    both = (a + a) * 2 + a[::-1]
    return both.weight * np.asarray(both).sum() + (m * m)[0, 1]


@writes
def writing_through_nditer(x):
    a = np.ones((2, 2))
    with np.nditer(
        [a, x.reshape(2, 2), None],
        op_flags=[["readwrite"], ["readonly"], ["writeonly", "allocate"]],
    ) as steps:
        for mine, given, out in steps:
            mine[...] = mine * math.exp(given)
            out[...] = given**2
        return np.sum(a * steps.operands[2])


class Rod:
    def __init__(self):
        self.heat, self.steps, self.log = np.zeros(4), 0, []
        self.inside = self.heat[1:]

    def step(self, source):
        self.heat += source
        self.inside *= 0.5
        self.steps += 1
        self.log.append(float(self.heat[-1]))


@writes
def state_on_self(x):
    rod = Rod()
    for _ in range(3):
        rod.step(x)
    return rod.heat @ rod.heat + rod.steps * sum(rod.log)


class Level:
    terminal = True

    def __init__(self, height):
        self.height = height

    def __call__(self, t, y):
        return y[0] - self.height


@followed
def settings_on_callbacks(x):
    def rises(t, y):
        return y[0] - x[2]

    rises.terminal = True
    options = {"rtol": 1e-11, "atol": 1e-12}
    ends = [
        integrate.solve_ivp(lambda t, y: x[0] * y, (0, 9), [x[1]], events=event, **options).t[-1]
        for event in (rises, Level(x[3]))
    ]
    return ends[0] + ends[1]


KNOTS = np.linspace(0, 2, 6)


class Scaled(interpolate.CubicSpline):
    scale = 3.0

    def __init__(self, heights, scale):
        super().__init__(KNOTS, np.exp(heights))
        self.scale = scale

    def __call__(self, t):
        return self.scale * super().__call__(t)


class Table(interpolate.interp1d):
    def __init__(self, heights):
        interpolate.interp1d.__init__(self, KNOTS, heights**2)

    def twice(self, t):
        return 2 * self(t) + self.y[1]


EARLIER = Scaled(np.sin(KNOTS), 2.0)


@followed
def subclasses_of_scipy(x):
    curve = Scaled(KNOTS * x[0], x[1])
    assert isinstance(curve, Scaled) and not hasattr(curve, "missing")
    own = curve(x[2]) + curve.derivative()(0.3) + Table(KNOTS + x[1]).twice(x[3])
    return own + EARLIER(x[3]) + scipy.special.legendre(3)(x[0])


@writes
def method_of_a_library_that_stores(x):
    line = np.poly1d(np.ones(2))
    line.coeffs[0] = x[0]
    line.__setitem__(3, x[1])
    return line(x[2])


@swapped
def formula_as_text(x):
    rate = x[2] * fractions.Fraction(1, 3)  # noqa: F841
    return eval(" a * sin(b)", {"sin": math.sin}, {"a": x[0], "b": x[1]}) + eval("math.exp(rate)")


@swapped
def matrices(x):
    a = np.matrix([[x[0], 1], [0.2, x[3]]])
    return float((a.I * a.T * np.asmatrix(x[1:3]).T)[0, 0])


@numba.guvectorize(["void(f8[:], f8, f8[:], f8[:])"], "(n),()->(n),()")
def smoothed(values, memory, out, last):
    level = 0.0
    for n in range(len(values)):
        out[n] = level = memory * level + values[n]
    last[0] = level


@numba.experimental.jitclass([("rate", numba.float64)])
class Decay:
    def __init__(self, rate):
        self.rate = rate

    def at(self, t):
        return math.exp(-self.rate * t)


@numba.njit
def through_typed_containers(decay, x):
    values, table = numba.typed.List(), numba.typed.Dict.empty(numba.int64, numba.float64)
    out = np.zeros(2, dtype=numba.float64)
    for n in range(2):
        values.append(decay.at(x[n]))
        table[n] = out[n] = numba.float64(n + 1) * x[n]
    return values[1] + table[0] + out.sum()


SLOW = Decay(0.1)


@followed
def numba_classes_and_gufuncs(x):
    curves, last = smoothed(TABLE * x[0], x[1])
    SLOW.rate = x[3]
    return curves.sum() * last[1] + through_typed_containers(Decay(x[2]), x) + SLOW.at(x[0])


class Unit(np.ndarray):
    def __new__(cls, values):
        values = values.__array__() / np.linalg.norm(values)
        return super().__new__(cls, values.shape, float, values)

    def __pow__(self, power, modulus=None):
        return super().__pow__(power, modulus)


class Forwarding:
    def __init__(self):
        self.array = np.zeros(4)

    __setitem__ = property(lambda self: self.array.__setitem__)
    __mul__ = property(lambda self: self.array.__mul__)


@followed
def classes_around_an_array(x):
    holder = Forwarding()
    holder[:] = Unit(x) ** 3
    return np.sum(holder * x) + x[0].__float__()


GAPPY = np.ma.masked_invalid(np.where(TABLE % 5 == 0, np.nan, TABLE))


@swapped
def masked_arrays(x):
    residuals = GAPPY - x[0] * np.exp(x)
    assert isinstance(residuals, np.ma.MaskedArray) and residuals.count() == 10
    spread = residuals.std(0).sum() + np.mean(abs(residuals)) + np.ma.sum(np.maximum(GAPPY, x) ** 2)
    large = np.ma.masked_less(x, 1.0)
    with np.errstate(invalid="ignore"):
        logarithms = np.log(np.ma.array(x - 1, mask=[0, 0, 0, 1])).filled(2.0)
    return spread + large.mean() + (x / large)[2] + logarithms.sum() + residuals.T[0].max()


@followed
def updates_that_are_left_to_the_right_side(x):
    listed, plain, traced = [1.0], np.ones((4, 4)), np.outer(x, x)
    names = listed, plain, traced
    listed += x
    plain += scipy.sparse.eye_array(4)
    traced += scipy.sparse.eye_array(4)
    return np.sum(listed**2) + x[0] * np.sum(plain * traced) + sum(np.sum(each) for each in names)


@followed
def matrix_updated_under_another_name(x):
    matrix = alias = np.matrix(x.reshape(2, 2))
    alias *= matrix.T
    alias += 1
    return matrix.sum()
