"""A function being written. Each line is run on NumPy as it is added, which gives its shape and
dtype, and turns away the lines that NumPy refuses or that overflow."""

import math

import numpy as np

from tests.fuzz import reference
from tests.fuzz.values import DTYPES, LENGTHS, LONG_LENGTHS, NAMES, is_float, sample

_LARGEST = 1e5
"""A larger float would swallow the step of a finite difference."""


class Unfit(Exception):
    """The statement that was drawn cannot be used here."""


class Draft:
    """What the scopes of one program share."""

    def __init__(self, random):
        self.random, self.inputs, self.count = random, {}, 0
        self.values = reference.namespace(np, reference.CONTROL)
        is_large = random.random() > 0.95
        self.limit = 200_000 if is_large else 4000
        self.lengths = [random.choice(LENGTHS) for _ in range(3)]
        self.lengths += [random.choice(LONG_LENGTHS) for _ in range(4 * is_large)]
        self.lengths += [0] * (random.random() > 0.92)
        mixed = ["f64", "f32", *random.sample(sorted(DTYPES), 3)]
        self.dtypes = random.choice([["f64"], ["f64", "f64", "i64", "b1"], ["f32"], mixed, mixed])

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"


class Scope:
    def __init__(self, draft, outer=None):
        self.draft, self.random, self.choice = draft, draft.random, draft.random.choice
        self.depth = outer.depth + 1 if outer else 0
        self.visible = list(outer.visible) if outer else []
        self.lines, self.unread, self.writable = [], [], []

    def __getitem__(self, expression):
        values = self.draft.values
        return values[expression] if expression in values else eval(expression, values)

    def chance(self, probability):
        return self.random.random() > 1 - probability

    def length(self):
        return self.choice(self.draft.lengths)

    def axis(self, name):
        return self.random.randrange(-self[name].ndim, self[name].ndim)

    def shape(self, rank=None):
        rank = self.choice([1, 1, 2, 2, 2, 3, 3, 4, 0]) if rank is None else rank
        shape = [self.length() for _ in range(rank)]
        while math.prod(shape) > self.draft.limit:
            shape[shape.index(max(shape))] = self.choice([2, 3, 5, 7])
        return tuple(shape)

    def dtype(self, kinds="biuf"):
        fitting = [name for name in self.draft.dtypes if np.dtype(DTYPES[name]).kind in kinds]
        return self.choice(fitting or [{"b": "b1", "i": "i64", "u": "u8", "f": "f64"}[kinds[0]]])

    def argument(self, shape=None, dtype=None):
        """Gives the program one more input."""
        shape, dtype = self.shape() if shape is None else tuple(shape), dtype or self.dtype()
        if math.prod(shape) > self.draft.limit:
            raise Unfit
        name = self.draft.name("x")
        self.draft.inputs[name] = self.draft.count + self.random.randrange(1000), shape, dtype
        self.bind(name, sample(*self.draft.inputs[name][:2], DTYPES[dtype]))
        return name

    def bind(self, name, value, writable=False):
        self.draft.values[name] = value
        self.visible.append(name)
        self.writable += [name] * (writable and value.ndim > 0)
        return name

    def pick(self, fits=lambda x: True, among=None):
        """A variable, more likely a recent one; None if none fits."""
        names = [name for name in (self.visible if among is None else among) if fits(self[name])]
        if not names:
            return None
        name = self.choice(names[-2:] if self.chance(0.6) else names)
        self.unread = [other for other in self.unread if other != name]
        return name

    def array(self, rank=1, kinds="biuf"):
        """A variable of at least this rank."""
        found = self.pick(lambda x: x.ndim >= rank and x.dtype.kind in kinds)
        if found is None and (other := self.pick(lambda x: x.ndim >= rank)):
            return self.let(self.cast(other, self.dtype(kinds)))
        return found or self.argument(self.shape(max(rank, 2)), self.dtype(kinds))

    def operand(self, shape, kinds="biuf", exact=False):
        """An expression that broadcasts to `shape`, or with `exact` has it."""
        shape = tuple(shape)

        def fits(x):
            pairs = zip(x.shape[::-1], shape[::-1], strict=False)
            spreads = x.ndim <= len(shape) and all(own in (1, size) for own, size in pairs)
            return x.shape == shape if exact else spreads

        name = self.pick(lambda x: x.shape == shape) if self.chance(0.5) else None
        name = name or (self.pick(fits) if self.chance(0.5) else None)
        name = name or (self._cut_to(shape) if self.chance(0.75) else None)
        if name is None:
            own = [size if exact or self.chance(0.75) else 1 for size in shape]
            return self.argument(own, self.dtype(kinds))
        return name if self[name].dtype.kind in kinds else self.cast(name, self.dtype(kinds))

    def _cut_to(self, shape):
        def window(have, want):
            start = self.random.randint(0, have - want)
            return f"{start}:{start + want}"

        def covers(x):
            return x.ndim == len(shape) > 0 and all(map(int.__ge__, x.shape, shape))

        if name := self.pick(covers):
            return f"{name}[{', '.join(map(window, self[name].shape, shape))}]"
        if name := self.pick(lambda x: x.ndim and x.size >= math.prod(shape)):
            part = f"{name}.flatten()[{window(self[name].size, math.prod(shape))}]"
            return f"{part}.reshape({shape})" if shape else f"{part}[0]"
        return None

    def cast(self, expression, dtype):
        """Floats go through int64, since C leaves a cast to a narrower range undefined."""
        if NAMES[self[expression].dtype] == dtype:
            return expression
        if is_float(self[expression]) and dtype[0] != "f":
            if dtype == "b1":
                return f"({expression} > 0.3)"
            return f"np.clip({expression} * 3.7, -999, 999).astype(i64).astype({dtype})"
        if dtype[0] == "f" and np.abs(self[expression] * 1.0).max(initial=0) > _LARGEST:
            return f"({expression} % 99).astype({dtype})"
        return f"{expression}.astype({dtype})"

    def index(self, shape, size):
        """An expression for traced integers between -size and size - 1."""
        if not size:
            raise Unfit
        whole = self.cast(self.operand(shape, "iub", exact=True), "i64")
        if self.chance(0.3):
            return f"({whole} % {2 * size} - {size})"
        narrow = self.choice(["i8", "u8", "i32", "u64"]) if size < 128 else "i32"
        return f"({whole} % {size})" + f".astype({narrow})" * self.chance(0.2)

    def accept(self, value):
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype in NAMES
        if not is_array or value.size > self.draft.limit or value.ndim > 5:
            raise Unfit
        if is_float(value) and not np.abs(value).max(initial=0) < _LARGEST:
            raise Unfit
        return value

    def let(self, expression, writable=True):
        name = self.bind(self.draft.name("v"), self.accept(self[expression]), writable)
        self.lines.append(f"{name} = {expression}")
        self.unread.append(name)
        return name

    def do(self, *lines):
        exec("\n".join(lines), self.draft.values)
        self.lines += lines
