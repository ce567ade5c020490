"""The straight-line statements of generated programs. Each function adds one to a scope."""

import math

from tests.fuzz.scopes import Unfit
from tests.fuzz.values import NAMES, is_float

STATEMENTS = []

_SMOOTH = (
    "np.sin({})", "np.cos({})", "np.tanh({})", "np.exp(np.tanh({}))", "np.sqrt(1 + {0} * {0})",
    "np.log(2 + np.sin({}))", "np.arctan({})", "1 / (1 + {} ** 2)", "{} ** 3", "0.5 * {} + 1",
    "np.abs({})", "-{}", "np.maximum({}, 0)", "np.clip({}, -0.7, 0.9)", "np.floor({})",
    "np.sign({})", "(1.5 + np.cos({})) ** -2", "np.log1p(np.abs({}))", "{} * 1",
)  # fmt: skip
_WHOLE = (
    "~{}", "{} // 3", "{} % 5", "{} << 2", "{} >> 1", "np.abs({})", "{} ** 2", "{} * 3 + 1",
    "{} / 4", "{} * 0.5", "{} > 1", "np.logical_not({})",
)  # fmt: skip
_BINARY = (
    "{} + {}", "{} + {}", "{} - {}", "{} * {}", "{} * {}", "np.maximum({}, {})",
    "np.minimum({}, {})", "{} < {}", "{} >= {}", "{} / (1.5 + np.abs({} * 1.0))",
)  # fmt: skip
_BITWISE = ("{} & {}", "{} | {}", "{} ^ {}", "{} == {}", "{} // {}", "{} % {}", "{} >> {}")
_REDUCTIONS = ["sum"] * 5 + ["max", "min", "mean", "prod", "any", "all", "argmax", "argmin", "var"]


def statement(weight):
    def register(function):
        STATEMENTS.extend([function] * weight)
        return function

    return register


def _view(scope, name, expression):
    return scope.let(expression, writable=name in scope.writable)


@statement(6)
def unary(scope):
    name = scope.array(0)
    scope.let(scope.choice(_SMOOTH if is_float(scope[name]) else _WHOLE).format(name))


@statement(10)
def binary(scope):
    name = scope.array(0)
    pair = [name, scope.operand(scope[name].shape)]
    is_whole = not any(is_float(scope[x]) for x in pair) and scope.chance(0.4)
    scope.random.shuffle(pair)
    expression = scope.choice(_BITWISE if is_whole else _BINARY).format(*pair)
    if expression == f"{name} - {name}":
        raise Unfit  # Its zeros hide huge factors, whose gradients cancel and swallow the others.
    scope.let(expression)


@statement(2)
def pairwise(scope):
    name = scope.array()
    axis = scope.random.randrange(scope[name].ndim)
    if scope[name].size * scope[name].shape[axis] > scope.draft.limit:
        raise Unfit
    other, before = scope.operand(scope[name].shape, exact=True), ":, " * axis
    scope.let(scope.choice(_BINARY).format(f"{name}[{before}:, None]", f"{other}[{before}None]"))


@statement(3)
def where(scope):
    name = scope.array(0)
    shape = scope[name].shape
    other = scope.operand(shape) if scope.chance(0.7) else scope.choice(["0", "1", "0.25"])
    scope.let(f"np.where({scope.operand(shape, 'b')}, {name}, {other})")


@statement(2)
def convert(scope):
    scope.let(f"np.array({scope.cast(scope.array(0), scope.dtype())})")


@statement(2)
def constant(scope):
    shape, dtype = scope[scope.array()].shape, scope.dtype()
    rows, columns = (1, *shape)[-2:]
    if columns * columns > scope.draft.limit:
        raise Unfit
    start, step = scope.random.randint(-5, 5), scope.choice([1, 1, -1, 3])
    scope.let(scope.choice([
        f"np.zeros({shape}, {dtype})",
        f"np.full({shape}, 3, {dtype})",
        f"np.array(sample({scope.random.randrange(99)}, {shape}, {dtype}))",
        f"np.arange({start}, {start + step * columns}, {step})",
        f"np.eye({rows}, {columns}, {start % 3 - 1}, {dtype})",
        f"np.tri({rows}, {columns}, {start % 3 - 1}, {dtype})",
    ]))  # fmt: skip


def _slice(scope, size):
    first, last = sorted(scope.random.randint(0, size) for _ in range(2))
    if first == last and scope.chance(0.9):
        return ":"
    forms = [":", "1:", ":-1", "1:-1", "::-1", "::2", "1::3", "::-2", f"{last}:{first}:-1"]
    return scope.choice([":", f"{first}:{last}"] if size < 3 else [*forms, f"{first}:{last}"])


def _basic_key(scope, shape):
    def entry(size):
        if size and scope.chance(0.3):
            fixed = scope.chance(0.7)
            return str(scope.random.randrange(-size, size)) if fixed else scope.index((), size)
        return _slice(scope, size) + ", None" * scope.chance(0.05)

    count = scope.random.randint(1, len(shape))
    if scope.chance(0.25):
        return ", ".join(["...", *map(entry, shape[-count:])])
    return ", ".join(map(entry, shape[:count]))


def _advanced_key(scope, shape):
    spread = scope.shape(scope.choice([1, 1, 1, 2]))
    chosen = scope.random.sample(range(len(shape)), scope.random.randint(1, min(2, len(shape))))

    def entry(axis, size):
        if axis not in chosen:
            return _slice(scope, size)
        if not size or math.prod(shape) // size * math.prod(spread) > scope.draft.limit:
            raise Unfit
        if scope.chance(0.6):
            return scope.index(spread, size)
        if scope.chance(0.5):
            return f"sample({scope.random.randrange(99)}, {spread}, i64) % {size}"
        return f"(np.arange({spread[-1]}) + {scope.choice([0, 0, 1])}) % {size}"

    return ", ".join(entry(*pair) for pair in enumerate(shape))


@statement(7)
def index(scope):
    name = scope.array()
    key = _basic_key(scope, scope[name].shape)
    if "%" in key:  # With a traced integer NumPy gives a view, and with a 0-d array a copy.
        scope.let(f"np.array({name}[{key}])[()]")
    else:
        _view(scope, name, f"{name}[{key}]")


@statement(4)
def gather(scope):
    name = scope.array()
    scope.let(f"{name}[{_advanced_key(scope, scope[name].shape)}]")


def _factors(scope, size):
    divisors = [n for n in range(1, min(size, 400) + 1) if not size % n] or [0, 1, 3]
    first = scope.choice(divisors)
    rest = size // first if size else 0
    return (first, *_factors(scope, rest)) if rest > 3 and scope.chance(0.3) else (first, rest)


@statement(6)
def rearrange(scope):
    name = scope.array()
    x, axis = scope[name], scope.axis(name)
    _view(scope, name, scope.choice([
        f"{name}.T",
        f"{name}.transpose({scope.random.sample(range(x.ndim), x.ndim)})",
        f"{name}.reshape({_factors(scope, x.size)})",
        f"{name}.reshape({x.shape[::-1]})",
        f"{name}.reshape({(math.prod(x.shape[:2]), *x.shape[2:])})",
        f"{name}.ravel()",
        f"np.flip({name}, {axis})",
        f"np.expand_dims({name}, {axis})",
        f"np.swapaxes({name}, {axis}, 0)",
    ]))  # fmt: skip


@statement(2)
def repeat(scope):
    name = scope.array()
    axis, count = scope.axis(name), scope.choice([2, 3, 5])
    forms = [
        f"np.broadcast_to({name}, {(scope.length(), *scope[name].shape)})",
        f"np.repeat({name}, {count}, {axis})",
        f"np.tile({name}, {count})",
    ]
    forms += [f"np.tril({name}, 1)", f"np.diagonal({name})"] * (scope[name].ndim > 1)
    scope.let(scope.choice(forms), writable=False)


@statement(4)
def join(scope):
    name = scope.array()
    shape, axis, parts = list(scope[name].shape), scope.axis(name), [name]
    stacks = scope.chance(0.3)
    for _ in range(scope.choice([1, 1, 2, 2, 4, 5])):
        if not stacks:
            shape[axis] = scope.choice([1, 2, scope[name].shape[axis], scope.length()])
        parts.append(scope.operand(shape, exact=True))
    scope.random.shuffle(parts)
    scope.let(f"np.{'stack' if stacks else 'concatenate'}([{', '.join(parts)}], {axis})")


@statement(4)
def stencil(scope):
    name = scope.array()
    axis = scope.random.randrange(scope[name].ndim)
    widths = [(scope.random.randint(0, 2), scope.random.randint(0, 3)) for _ in scope[name].shape]
    at, mode = ":, " * axis, scope.choice(["constant", "constant", "edge", "wrap", "reflect"])
    scope.let(scope.choice([
        f"np.pad({name}, {widths}, {mode!r})",
        f"np.roll({name}, {scope.random.randint(-3, 3)}, {axis}) + {name}",
        f"{name}[{at}2:] + {name}[{at}:-2] * {name}[{at}1:-1]",
        f"np.diff({name}, axis={axis})",
    ]))  # fmt: skip


@statement(7)
def reduce(scope):
    name = scope.array()
    rank, how = scope[name].ndim, scope.choice(_REDUCTIONS)
    axes = tuple(scope.random.sample(range(rank), scope.random.randint(1, rank)))
    axis = scope.choice([axes[0], axes[0], None] + [axes] * (not how.startswith("arg")))
    scope.let(f"np.{how}({name}, axis={axis}, keepdims={scope.chance(0.4)})")


@statement(3)
def accumulate(scope):
    name = scope.array()
    how = scope.choice(["cumsum"] * 5 + ["cumprod", "cumprod", "sort"])
    scope.let(f"np.{how}({name}, axis={scope.axis(name)})")


@statement(3)
def matmul(scope):
    name = scope.array()
    shape = scope[name].shape
    stack, free = shape[:-2] * scope.chance(0.5), (scope.length(),) * scope.chance(0.8)
    if scope.chance(0.5):
        scope.let(f"{name} @ {scope.operand((*stack * len(free), shape[-1], *free), exact=True)}")
    else:
        inner = shape[-2:][0]
        scope.let(f"{scope.operand((*stack * len(free), *free, inner), exact=True)} @ {name}")


@statement(2)
def einsum(scope):
    name = scope.array()
    sizes = dict(zip("abcde", scope[name].shape, strict=False))
    left, sizes["z"] = "".join(sizes), scope.length()
    right = scope.random.sample(list(sizes), scope.random.randint(1, min(3, len(sizes))))
    labels = sorted({*left, *right})
    out = scope.random.sample(labels, scope.random.randint(0, len(labels)))
    if math.prod(sizes[label] for label in labels) > 30 * scope.draft.limit:
        raise Unfit
    other = scope.operand([sizes[label] for label in right], exact=True)
    scope.let(f"np.einsum('{left},{''.join(right)}->{''.join(out)}', {name}, {other})")


@statement(9)
def write(scope):
    name = scope.pick(among=scope.writable) or scope.let(f"{scope.array()}.copy()")
    x, form = scope[name], scope.choice(["basic"] * 5 + ["advanced", "at", "mask", "whole"])
    key = (_advanced_key if form in ("advanced", "at") else _basic_key)(scope, x.shape)
    key = "..." if form in ("whole", "mask") else key
    # Into a vector, NumPy's `add.at` reads past the end of values that it has to broadcast.
    exact = form == "at" and x.ndim == 1
    new = scope.cast(scope.operand(scope[f"{name}[{key}]"].shape, exact=exact), NAMES[x.dtype])
    # Where a source overlaps the target of an indexed write, NumPy's result is its own affair.
    new = "1" if scope.chance(0.15) else f"np.array({new})" if form != "whole" else new
    new = "True" if new == "1" and x.dtype == bool else new
    operator = scope.choice(["=", "=", "+=", "*="])
    if form == "at":
        scope.do(f"np.add.at({name}, np.s_[{key}], {new})")
    elif form == "mask":
        scope.do(f"{name}[np.array({scope.operand(x.shape, 'b', exact=True)})] = 0")
    elif form == "whole":
        scope.do(scope.choice([f"{name} += {new}", f"np.multiply({name}, {new}, out={name})"]))
    else:
        scope.do(f"{name}[{key}] {operator} {new}")
    scope.unread.append(name)
