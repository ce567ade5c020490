"""Every kind of statement and expression. Each function takes a list, in which it notes events."""

import asyncio
import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys

import numpy as np

FUNCTIONS = []
LEVEL = 0


def case(f):
    FUNCTIONS.append(f)
    return f


def outcome(f, *args):
    try:
        return f(*args)
    except Exception as error:
        return type(error), str(error)


class Spy:
    """Notes each special method that Python calls on it."""

    def __init__(self, log, name, truth=True):
        vars(self).update(log=log, name=name, truth=truth)

    def __repr__(self):
        return self.name

    def __bool__(self):
        self.log.append((self.name, "bool"))
        return self.truth

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        self.log.append((self.name, "get", name))
        return self

    def __hash__(self):
        return 1


def _spying(name):
    def method(self, *args, **kwargs):
        self.log.append((self.name, name, repr(args), repr(kwargs)))
        return self

    return method


for _name in """add radd iadd sub rsub mul matmul truediv floordiv mod pow rpow and or xor lshift
        rshift neg pos invert lt le gt ge eq ne contains getitem setitem delitem setattr delattr
        call""".split():  # noqa: SIM905
    setattr(Spy, f"__{_name}__", _spying(_name))


@case
def operators(log):
    a, b = Spy(log, "a"), Spy(log, "b")
    found = [a + b, 1 + a, 2.0 - b, a * 2, a @ b, a / b, a // b, a % b, a**b, 2**a, a & b, a | b]
    found += [a ^ b, a << 1, a >> 1, -a, +a, ~a, a < b, 1 <= a, a == b, a != b, 1 in a, 1 not in b]
    return repr(found), a is b, a is not None, 7 // -2, 7 % -2, 2**-1, 10**30, -(2**0.5)


@case
def conditions(log):
    yes, no = Spy(log, "yes"), Spy(log, "no", False)
    found = [yes and no, no and yes, no or yes, yes or no, not no, 1 if no else 2, 0 or [] or "x"]
    if yes and not no:
        found += [yes < no < yes, no < yes < no, 1 < 2 <= 2 != 3, 1 < 2 in [2], no is not None != 2]
    return repr(found)


@case
def order_of_evaluation(log):
    def note(value):
        log.append(repr(value))
        return value

    a = Spy(log, "a")
    note(a)[note(1) : note(2), ...] = note(3)
    note(a).field = note(a)[note(0)] = note(4)
    note(a).field += note(5)
    note(a)[note(6)] -= note(7)
    del note(a).field, note(a)[note(8)]
    note(a)(note(1), *note([2]), k=note(3), **note({"j": 4}))
    return {note(1): note(2), **note({3: 4})}, {note(5), *note([6])}, [note(7), *note((8,))]


@case
def assignments(log):
    a = b = []
    (c, (d, *e)), *f, [g] = h = [(1, "xyz"), 2, 3, (4,)]
    i: int = 5
    j: float  # noqa: F842
    a += [1]
    c, d = d, c
    k = list(range(6))
    k[::2], k[1] = "abc", (n := 9)
    del k[-1]
    k *= 2
    () = []
    return a is b, b, c, d, e, f, g, h, i, k, n


@case
def errors(log):
    def unpack(value):
        a, (b, c) = value

    def unbound():
        if log is None:
            value = 1
        return value

    attempts = [
        lambda: 1 / 0, lambda: [][0], lambda: {}["k"], lambda: None.real, lambda: 1 + "a",
        lambda: "a" < 1 < 2, lambda: LEVEL(), lambda: math.sqrt(-1), lambda: int("x"),
        lambda: len(1), lambda: max([]), lambda: sum(["a"]), lambda: np.ones(2)[5],
        lambda: np.ones(2) + np.ones(3), lambda: bool(np.ones(2)), lambda: {[]: 1}, lambda: {[]},
        lambda: float([]), lambda: next(iter([])), lambda: sorted([1, "a"]), lambda: 1 in 1,
        lambda: Spy(), lambda: unpack(1), lambda: unpack((1, 2)), lambda: unpack((1, (2,))),
        lambda: math.sin("1"), lambda: math.sin(None), lambda: "%d" % "a", lambda: -"a",  # noqa: UP031
    ]  # fmt: skip
    return [outcome(attempt) for attempt in attempts], outcome(unbound)[0]


@case
def loops(log):
    for n, (a, *b) in enumerate([(1, 2), (3,), (4, 5, 6)]):
        if not b:
            continue
        while a:
            a -= 1
            if a == 2:
                break
        else:
            log.append("ran out")
        log.append((n, a, b))
    else:
        log.append("ended")
    growing = [1]
    for each in growing:
        if each < 4:
            growing.append(each + 1)
    holder = {}
    for holder["last"] in "ab":
        pass
    return n, growing, holder


@case
def exceptions(log):
    def attempt(kind):
        try:
            try:
                if kind:
                    raise kind("first")
            except KeyError as error:
                raise ValueError("second") from error
            except (TypeError, OSError):
                return "handled"
            else:
                return "none"
            finally:
                log.append("finally")
        except ValueError as error:
            return repr(error), repr(error.__cause__), repr(sys.exception())

    try:
        raise ExceptionGroup("both", [KeyError(1), OSError(2)])
    except* KeyError as group:
        log.append(repr(group))
    except* OSError:
        log.append("other")
    for n in range(3):
        try:
            assert n != 1, f"is {n}"
        except AssertionError as error:
            log.append(str(error))
            continue
        finally:
            log.append(n)
    return [attempt(kind) for kind in (None, KeyError, OSError, ValueError)]


@case
def managers(log):
    @contextlib.contextmanager
    def noting(name):
        log.append(name)
        try:
            yield name, name
        except KeyError:
            log.append("swallowed")
        finally:
            log.append("left")

    with noting("a") as (a, _), noting("b"):
        raise KeyError
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        stack.enter_context(noting("c"))
        return a, float(np.log(0.0))


@case
def patterns(log):
    point = collections.namedtuple("point", "x y")

    def kind(value):
        match value:
            case 0 | None:
                return "nothing"
            case math.pi:
                return "pi"
            case point(x=0, y=y) if y > 1:
                return y
            case [first, *rest] as whole:
                return first, rest, whole
            case {"k": found, **others}:
                return found, others
            case str(text):
                return text
        return "other"

    return [kind(x) for x in (0, math.pi, point(0, 2), [1, 2], {"k": 1, "j": 2}, "s", 2.5)]


@case
def comprehensions(log):
    x = "outer"
    table = [[x * y for x in range(3) if x if y] for y in range(3)]
    late = [lambda: x for x in range(2)]  # noqa: B023
    lazy = (log.append(n) or n for n in range(3))
    log.append("made")
    total = [last := n * n for n in range(3)]
    pairs = {k: v for k, (v, _) in zip("ab", [(1, 2), (3, 4)], strict=True)}
    return x, table, [f() for f in late], any(lazy), total, last, pairs, {n % 2 for n in total}


@case
def generators(log):
    def inner():
        try:
            log.append((yield 1))
            yield 2
        except KeyError:
            yield "caught"
        finally:
            log.append("closed")
        return 3

    def outer():
        log.append((yield from inner()))

    first, second = outer(), outer()
    found = [next(first), first.send("sent"), first.throw(KeyError), next(first, "end")]
    next(second)
    second.close()
    return found


@case
def coroutines(log):
    async def numbers():
        for n in range(3):
            await asyncio.sleep(0)
            yield n

    @contextlib.asynccontextmanager
    async def opened():
        yield 10

    async def main():
        async with opened() as total:
            async for n in numbers():
                total += n
        return total, [n async for n in numbers() if n]

    steps = main()
    try:
        while True:
            steps.send(None)
    except StopIteration as end:
        return end.value


@case
def scopes(log):
    global LEVEL
    import os.path as paths
    from math import floor

    count, before = 0, LEVEL

    def bump(by=1, /, *more, scale: int = 2, **named) -> None:
        """Its own text."""
        nonlocal count
        count += by * scale + len(more) + len(named)

    bump(), bump(2, 3, scale=1, other=4)
    LEVEL += 5
    seen, LEVEL = LEVEL - before, before
    about = bump.__name__, bump.__qualname__, bump.__doc__, bump.__annotations__
    return count, seen, about, paths.basename("a/b"), floor(2.5)


@case
def frames(log):
    a, b = 1, 2
    return eval("a + b"), sorted(locals()), a, b, sys._getframe().f_code.co_name


@case
def classes(log):
    class Meta(type):
        def __call__(cls, *args):
            log.append("called")
            return super().__call__(*args)

    class Base(metaclass=Meta):
        __hidden = [n for n in range(2)]  # noqa: C416

        def __init_subclass__(cls, flag=None):
            log.append(flag)

        def __new__(cls, *args):
            return super().__new__(cls)

        def __init__(self, value):
            self.__value = value

        @property
        def value(self):
            return self.__value, self.__hidden

    class Heir(Base, flag="heir"):
        first = second, third = 1, 2

        @property
        def value(self):
            return super().value, __class__.__name__

    @dataclasses.dataclass(order=True)
    class Record:
        a: int
        extra: dataclasses.InitVar[int] = 0
        b: list = dataclasses.field(default_factory=list)

        def __post_init__(self, extra):
            self.b.append(extra)

    class Colour(enum.Enum):
        RED = 1

    names = [x for x in vars(Heir) if not x.startswith("__")]
    return Heir(3).value, names, repr(Record(1, 2)), Record(1) < Record(2), Colour(1).name


@case
def texts(log):
    a, width, values = Spy(log, "a"), 6, np.arange(2.0)
    return f"{a} {a!r:>{width}} {a!s} {1.5:.2f} {width=} {values}", "%s %d" % ("a", 2), f"{'é'!a}"  # noqa: UP031


@case
def builtins(log):
    values = [3, 1.5, True, 2]
    return [
        sum(values), sum([[1], [2]], []), min(values), max(values, key=operator.neg), abs(-2),
        sorted(values, reverse=True), sorted("bca", key=ord), list(reversed(values)), round(2.5),
        round(1.234, 2), divmod(7, 2), pow(2, 5, 7), int("11", 2), complex("1+2j"), float("inf"),
        type(1), type("T", (), {}).__name__, getattr(1, "x", 2), hasattr(1, "real"), hash((1, 2.5)),
        set("aab") - {"b"}, frozenset([1]), dict(a=1), tuple(map(pow, [2], [3])), all([]),  # noqa: C408
        list(filter(None, [0, 1])), list(iter([1, 2].pop, 1)), functools.reduce(max, values),
        list(itertools.starmap(pow, [(2, 3)])), list(itertools.chain.from_iterable(["ab"])),
        operator.attrgetter("real", "imag.real")(2), operator.methodcaller("split", sep="b")("abc"),
        math.fsum([0.1] * 10), math.prod([2, 3]), sum(np.arange(4.0)), str(b"a", "ascii"),
    ]  # fmt: skip


@case
def arrays(log):
    a = np.arange(6.0).reshape(2, 3)
    view, same = a[:, 1], a
    a += 1
    a[a > 4] = 0
    np.add(view, 1, out=view)
    a.T[0].sort()
    objects = np.array([[1], None], dtype=object)
    masked = np.ma.log(a) * 2
    return repr([a, view, same is a, a.flat[2], list(a), objects, masked, np.unique(a), a @ a.T])
