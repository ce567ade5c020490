"""Random functions `f(x, n)` in plain Python, of six floats and a small integer.

A program is made of templates, in which `$kind` stands for a random piece of that kind. Each one
draws on a few topics only, so that it is short and its statements meet each other.
"""

import re
from typing import NamedTuple

PREAMBLE = """\
import dataclasses, itertools, math
import numpy as np

W = np.array([0.3, -1.1, 0.7, 1.3, -0.4, 0.9])
ORDER = np.array([4, 0, 5, 2, 2, 1])
NAMES = ["up", "down", "flat", "up", "flat", "down"]
RATES, KINDS = {"up": 0.7, "down": -0.2, "flat": 1}, {1: "down", 4: "flat", -2: "up"}
GAPS = [0.3, None, 0.0, 1.2, None, -0.7]

class Box:
    def __init__(self, s, data):
        self.s, self.data, self.count = s, data, 0

    def push(self, value):
        self.count += 1
        if value > 0.113:
            self.s = 0.5 * self.s + value
        self.data[self.count % 6] = value

@dataclasses.dataclass
class Pair:
    first: float
    second: float

def clipped(value, limit):
    if value > limit + 0.017:
        return limit
    elif value < -1.213:
        return 0.5 * value
    return value

def first_above(values, limit):
    for place, value in enumerate(values):
        if value > limit + 0.013:
            return place
    return -1

def scale(array, factor):
    array *= np.cos(factor)
    return array

def decays(value, count):
    for _ in range(count):
        yield value
        value = 0.7 * value + 0.1

def above(values, limit):
    yield limit
    for value in values:
        if value > 1.613:
            return
        if value > limit:
            yield value

def states(array):
    for place in range(5):
        array[place] *= 0.9
        yield array

def weighed(values):
    total = 0.0
    for place, value in enumerate(values):
        total += (1 + 0.3 * place) * value
    return total
"""

# For each variable: how it may start, and how it counts in the result.
VARIABLES = {
    "a": (["x[0]", "0.0", "0", "float(x[0])"], "a"),
    "b": (["x[1]", "1.0"], "0.7 * b"),
    "k": (["0", "1", "n"], "0.1 * k"),
    "m": (["2", "n - 2"], "0.2 * m"),
    "big": (["1", "3 + n"], "big % 1009 / 100"),
    "flag": (["False", "x[2] > 0"], "flag"),
    "word": (["'up'"], "len(word)"),
    "rates": (["dict(RATES)"], "weighed(rates.values())"),
    "best": (["None"], "(0.0 if best is None else best)"),
    "u": (["x.copy()", "np.zeros(6)", "x * W"], "u @ W"),
    "v": (["np.ones(6)", "np.cos(x)"], "np.sin(v) @ W"),
    "w": (["u", "v", "u[::-1]", "x + 1"], "w @ W[::-1]"),
    "counts": (["np.zeros(6, int)", "np.arange(6)"], "counts @ W"),
    "grid": (["np.outer(x, W)", "np.zeros((6, 6))"], "W @ grid @ W[::-1]"),
    "part": (["x[:4]", "u[1:]"], "(part.sum() + len(part))"),
    "p": (["[]", "[x[3]]", "[0.0, 1.0]"], "weighed(p)"),
    "old": (["p", "[x[2]]"], "0.3 * weighed(old)"),
    "q": (["[0.0] * 6", "list(x)", "[0] * 6"], "weighed(q)"),
    "r": (["q", "[1.0] * 6", "q[:]"], "weighed(r)"),
    "rows": (["[]", "[x]"], "weighed([row @ W for row in rows])"),
    "table": (["[[0.0] * 6 for _ in range(6)]", "[[0.5] * 6] * 6"], "W @ np.array(table) @ W"),
    "box": (["Box(x[4], np.zeros(6))", "Box(0.0, u)"], "(box.s + box.data @ W + box.count)"),
    "other": (["box", "Box(1.0, x.copy())"], "(other.s + other.data[1])"),
    "pair": (["Pair(0.0, x[5])"], "(pair.first - 2 * pair.second)"),
    "d": (["{'s': 0.0, 'v': x.copy()}"], "(d['s'] + d['v'] @ W + len(d))"),
}
CLOSURE = """\
def bump(step):
    nonlocal b
    b = 0.5 * b + step
    return b"""

# For each topic and kind, the templates. `>` starts a block, and `@` is the new loop variable.
TOPICS = {
    "base": {
        "float": ["a", "b", "x[$index]", "$const", "$float * $const", "($float + $float)",
                  "math.sin($float)", "np.tanh($float) * $float", "0.1 * $int"],
        "int": ["k", "n", "$small", "$index", "($int + $small)", "($int - $int)"],
        "index": ["$digit", "$int % 6"],
        "digit": list("012345"),
        "small": list("0123"),
        "count": ["$digit", "5", "6", "n", "$index"],
        "test": ["$float > $const", "x[$index] < $const", "$int < $int"],
        "array": ["u", "v"],
        "vector": ["$array", "x", "np.sin($vector)", "($vector + $float * W)"],
        "simple": ["a = $float", "a += $float", "b = 0.5 * b + $float", "k += 1"],
        "compound": ["for @i in range($count):>", "for @i in range(6):>", "if $test:>",
                     "if $test:>else:>", "for @e in x:>"],
    },
    "logic": {
        "test": ["($test and $test)", "($test or $test)", "not $test", "flag", "$int in (1, 4)",
                 "-0.731 < $float <= 0.619", "$int % 2", "$int == $int", "bool($test)",
                 "any(z > $const for z in x)", "all($vector > -1.317)"],
        "float": ["($float if $test else $float)", "max($float, $const)", "abs($float + 0.013)",
                  "min($const, x[$index], $const)", "($test and $float or $float)"],
        "int": ["($int if $test else $int)", "int($test)", "($int or $int)"],
        "simple": ["flag = $test", "flag = not flag", "a, b = b, a", "k += bool($test)"],
        "compound": ["if $test:>elif $test:>else:>", "if (t := $float) > $const:>"],
    },
    "exits": {
        "simple": ["if $test:\n    $exit"] * 3,
        "compound": ["for @i in range($count):>else:>", "if $test:>    $exit",
                     "if $test:>else:>    $exit"],
    },
    "while": {
        "compound": ["@c = 0\nwhile @c < $count:\n    @c += 1>",
                     "@c = 0\nwhile $test and @c < 5:\n    @c += 1>",
                     "@c = 6\nwhile @c > 0 and $test:\n    @c -= 2>else:>",
                     "@c = 0\nwhile True:\n    @c += 1\n    if @c > $count:\n        break>",
                     "@t = x[$index]\nwhile @t < 1.513:\n    @t += 0.6>"],
        "simple": ["if $test:\n    $exit"],
    },
    "headers": {
        "compound": ["for @i in range($index, $count):>", "for @i in range(5, $int % 6, -1):>",
                     "for @i in range($index, 6, 2):>", "for @i in reversed(range($count)):>",
                     "for @i, @e in enumerate($array):>", "for @e, @f in zip(x, $vector):>",
                     "for @i in ORDER:>", "for @e in [0.1, 0.5, -0.3, 0.9, 1.1]:>",
                     "for @i in range(0, 6, $index + 1):>", "for @i in range(-$count, 0):>",
                     "for @i, @j in itertools.product(range(2), range(3)):>",
                     "for @i, @e in enumerate(reversed(x[1:]), 1):>", "for k in range($count):>"],
    },
    "generators": {
        "stream": ["decays($float, $count)", "above($vector, $const)", "map(math.sin, $array)",
                   "itertools.islice(decays($float, 99), 5)"],
        "float": ["sum($stream)", "weighed(list($stream))", "weighed([z * z for z in $stream])"],
        "simple": ["if $test:\n    $exit", "$array[$index] = $float"],
        "compound": ["for @e in $stream:>", "for @e in $stream:>else:>", "for b in $stream:>",
                     "for k, @e in enumerate($stream):>", "for w in states($array):>",
                     "for @e, @f in itertools.pairwise($stream):>",
                     "for @i, @j in itertools.combinations(range(5), 2):>"],
    },
    "integers": {
        "int": ["m", "$int * $small", "$int // 2", "$int % 4", "-$int", "abs($int)", "$int * $int",
                "min($int, $int)", "max($int, $int)", "int(2 * x[$index])", "ORDER[$index]",
                "$int // ($index + 1)", "($int & 3)", "($int >> 1)", "$int % -3", "len(x)",
                "math.floor(x[$index])", "round(x[$index])", "np.argmax(x * $const)"],
        "index": ["$int % 6 - 6", "min(max($int, 0), 5)", "counts[$index] % 6"],
        "simple": ["k = $int % 50", "m = $int % 9 - 4", "m -= 2", "k, m = m, k", "k += m",
                   "counts[$index] += 1", "counts[$index] = $float", "a += x[$int]"],
    },
    "unbounded": {
        "simple": ["big *= 100003", "big = big * ($index + 70000) + 1", "big += 2**61",
                   "big = big << 19", "big = 7 ** ($index * 6)", "big = -big", "big //= 3",
                   "big = (big * 6364136223846793005 + 1) % 2**64", "k = int(big % 5)"],
        "test": ["big > 10**12"],
    },
    "errors": {
        "simple": ["assert $test or $test, 'no'", "if $test and $test:\n    raise KeyError(k)",
                   "if $test:\n    raise ValueError(f'at {k}')"],
        "float": ["math.sqrt(x[$index] + 1)", "1 / (int($int) - 2)", "x[$int]",
                  "math.log(x[$index] + 1)"],
        "compound": ["try:>except (ValueError, IndexError):>", "try:>finally:\n    b += 1",
                     "try:>except Exception:>else:>", "with np.errstate(all='ignore'):>"],
    },
    "unbound": {
        "simple": ["t = $float", "if $test:\n    t = $float", "a += t", "best = $float",
                   "if best is not None:\n    a += best", "word = 'down' if $test else 'up'",
                   "if best is None or x[$index] > best + 0.01:\n    best = x[$index]"],
        "test": ["word == 'up'", "best is None"],
    },
    "choices": {
        "name": ["word", "word", "'up'", "'down'", "'flat'", "NAMES[$index]", "'udfudu'[$index]",
                 "($name if $test else $name)", "KINDS.get($int, 'up')"],
        "test": ["$name == $name", "$name in ('up', 'u')", "best is None", "best", "$int in KINDS",
                 "$name.startswith('d')", "isinstance(best, float)", "$name < $name",
                 "callable(best)"],
        "float": ["RATES.get($name, 0.3)", "RATES[word]", "(best or 0.2)", "rates[word]",
                  "(GAPS[$index] or 0.1)", "{'up': np.sin}.get($name, np.cos)($float)",
                  "x[$index] / math.factorial(5 * $index)"],
        "int": ["len($name)", "math.comb(5, $index)", "NAMES.index(word)"],
        "simple": ["word = NAMES[$index]", "word = 'down' if $test else word", "best = None",
                   "if $test:\n    best = $float", "if best is not None:\n    a += best",
                   "rates[word] += $float", "best = GAPS[$index]", "b *= best or 1"],
    },
    "arrays": {
        "float": ["$array[$index]", "$vector.sum()", "grid[$index, $index]", "$vector @ W"],
        "vector": ["grid[$index]", "grid[:, $index]", "$vector[::-1]", "np.roll($vector, 1)"],
        "simple": ["$array[$index] = $float", "$array[$index] += $float", "$array = 0.5 * $vector",
                   "$array[1:] = 0.5 * $vector[:-1]", "$array *= 0.9", "$array += 0.1 * $vector",
                   "grid[$index, $index] = $float", "grid[$index] = +$vector",
                   "grid[$index][$index] += $float", "u[0], u[$index] = u[$index], u[0]"],
    },
    "aliases": {
        "array": ["w"],
        "float": ["$array[$index]"],
        "simple": ["u, v = v, u", "u, v, w = v, w, u", "$array = $array", "$array = $vector.copy()",
                   "$array = $array if $test else $array", "w = $array[::-1]", "w = grid[$index]",
                   "$array[$index] = $float", "$array[$index] += $float", "$array *= 0.9",
                   "$array[:] = np.sin($vector)", "$array = $array + 0.1", "k += $array is $array"],
    },
    "appends": {
        "float": ["p[-1]", "sum(p)", "(p[$int % len(p)] if p else 0.5)", "np.sum(p)"],
        "int": ["len(p)"],
        "test": ["len(p) > $small"],
        "simple": ["p.append($float)", "p.append($float)", "p += [$float, $float]", "p = p[-3:]",
                   "if p:\n    a += p.pop()", "p = [$float]", "p = p + [$float]", "p.append($int)",
                   "if $test:\n    p = []", "if $test:\n    p.clear()", "old = p",
                   "old.append($float)", "p.insert(0, $float)", "rows.insert(0, $vector * 0.5)",
                   "rows.append($vector.copy())", "rows.append($array)", "$array[$index] = $float",
                   "if rows:\n    u = rows[-1] * 0.5", "if rows:\n    rows[-1][$index] = $float"],
        "compound": ["for @e in p[:5]:>"],
    },
    "lists": {
        "list": ["q", "q", "r"],
        "float": ["$list[$index]", "$list[$index]", "table[$index][$index]", "max($list)",
                  "sum($list[1:4])", "(0.1, 0.2, a, 0.4, b, 0.6)[$index]"],
        "vector": ["np.array($list, float)"],
        "simple": ["$list[$index] = $float", "$list[$index] += $float", "q, r = r, q", "r = q[:]",
                   "table[$index][$index] = $float", "r = list(q)", "q.reverse()", "r = q",
                   "r = table[$index]", "table[$index] = [$float] * 6", "q = q[1:] + [$float]"],
        "compound": ["for @e in $list:>", "for @i, @e in enumerate($list):>"],
    },
    "state": {
        "box": ["box", "box", "other"],
        "float": ["$box.s", "d['s']", "pair.first", "bump($float)", "clipped($float, $float)",
                  "d.get('t', 0.5)", "(lambda z: z * a)($float)"],
        "int": ["$box.count", "first_above($vector, $const)"],
        "array": ["$box.data", "d['v']"],
        "simple": ["$box.s += $float", "$box.push($float)", "d['s'] = $float", "bump($float)",
                   "pair = Pair(pair.second, $float)", "pair.first = $float", "d['t'] = $float",
                   "$array = $vector * 0.5", "scale($array, $float)", "box, other = other, box",
                   "$array[$index] = $float", "other = Box($float, $array)"],
    },
    "slices": {
        "end": ["$index", "$index", "$int", "$index + 1", "-$index"],
        "slice": [":$end", "$end:", "$end:$end", "$end::-1", "$end:$end:-1", "$end::2"],
        "piece": ["$vector[$slice]", "$vector[$slice]", "grid[$index, $slice]", "$piece[::-1]",
                  "np.cos($piece)", "$piece[1:]", "part", "np.cumsum($piece)", "np.diff($piece)",
                  "np.concatenate([$piece, x[$slice]])", "(np.arange($index) * $float)"],
        "float": ["$piece.sum()", "weighed($piece)", "np.prod(np.sin($piece))", "$piece[-1]",
                  "np.max($piece, initial=-0.913)", "grid[$slice, $slice].sum()",
                  "$vector[%s] @ $vector[%s]", "x[%i : %i + 2].sum()", "x[: %i % 6 + 1].mean()",
                  "x[:%i] @ $vector[:%i][::-1]"],
        "int": ["len($piece)"],
        "simple": ["$array[$slice] = $float", "$array[%s] += 0.3 * $vector[%s]", "part = $piece",
                   "$array[%s] = $vector[%s][::-1]", "grid[%s, $index] = $vector[%s]",
                   "part = part[1:]", "$array[$slice] *= 0.5",
                   "grid[%s, %s] -= np.outer(x[%s], W[%s])"],
        "compound": ["for @e in $vector[$slice]:>"],
    },
    "masks": {
        "mask": ["(x > $const)", "($vector < $const)", "($mask & $mask)", "~$mask",
                 "(ORDER > $int)"],
        "float": ["$vector[$mask].sum()", "weighed($vector[$mask])", "$vector[%m] @ W[%m]",
                  "np.max(x[$mask], initial=-2.0)", "grid[$mask].sum()"],
        "int": ["len(x[$mask])", "$mask.sum()"],
        "test": ["$mask.any()"],
        "simple": ["$array[$mask] = $float", "$array[%m] = np.sin($vector[%m])",
                   "$array[%m] += x[%m]", "$array[$mask] *= 0.5", "grid[$index, %m] = x[%m]",
                   "u[x > 0] = np.sqrt(x[x > 0])", "part = $vector[$mask]",
                   "$array[np.where(%m)] += x[np.flatnonzero(%m) - 1]", "k += x[$mask].size",
                   "part[1:] *= 0.5", "part.sort()", "part[:1] = $float", "part = part[::-1]"],
        "compound": ["for @e in $vector[$mask]:>", "for @i in np.nonzero($mask)[0]:>"],
    },
    "comprehensions": {
        "items": ["[z * $float for z in $vector]", "[z for z in x if z > $const]",
                  "[x[j] * j for j in range($count)]", "[y * z for y, z in zip(x, $vector)]",
                  "[x[j] * x[h] for j in range(5) for h in range(j)]"],
        "float": ["sum($items)", "weighed($items)", "max($items, default=0.1)", "np.sum($items)",
                  "sum(z * $float for z in x if z < $const)",
                  "next((z for z in x if z > $const), $float)"],
        "int": ["len($items)", "sum(1 for z in x if z > $const)"],
        "simple": ["p = $items", "p.extend($items)", "u = np.array([$float * z for z in x])"],
    },
}  # fmt: skip

MODES = ["value"] * 8 + ["gradient"] * 8 + ["vmap", "forward", "second", "outside"]
_REPEATED = {"%s": "$slice", "%m": "$mask", "%i": "$index"}
"""Pieces that are the same wherever they stand in one template."""


class Program(NamedTuple):
    body: str
    """The statements of `f`."""
    mode: str
    seed: int
    """For its arguments."""


class _Writer:
    def __init__(self, rng):
        self.rng, self.left, self.loops = rng, rng.randint(3, 8), 0
        self.topics = rng.sample(sorted(TOPICS.keys() - {"base"}), rng.randint(1, 3))
        self.indices, self.floats, self.in_loop = [], [], False

    def template(self, kind, depth):
        rng = self.rng
        if kind == "const":
            return f"{rng.uniform(-1, 1):.3f}"
        if kind == "exit":
            return rng.choice(["return $float", *["break", "continue"] * 2 * self.in_loop])
        local = {"index": self.indices, "float": self.floats}.get(kind)
        if local and rng.random() < (0.7 if kind == "index" else 0.25):
            return rng.choice(local)
        own = [x for topic in self.topics for x in TOPICS[topic].get(kind, ())]
        base = TOPICS["base"].get(kind)
        share = 0.7 if kind == "simple" else 0.5 if depth < 2 else 0.2
        choices = own if own and (not base or rng.random() < share) else base
        return min(rng.choices(choices, k=max(depth, 1)), key=lambda x: x.count("$"))

    def filled(self, text, depth=0):
        for mark, kind in _REPEATED.items():
            if mark in text:
                text = text.replace(mark, self.filled(kind, depth))
        return re.sub(r"\$([a-z]+)", lambda x: self.piece(x[1], depth), text)

    def piece(self, kind, depth):
        text = self.filled(self.template(kind, depth), depth + 1)
        is_operand = kind in ("int", "index", "test") and " " in text
        return f"({text})" if is_operand else text

    def block(self, depth):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            self.left -= 1
            is_compound = self.left > 0 and self.rng.random() < (0.9, 0.45, 0.25, 0)[depth]
            lines += self.compound(depth) if is_compound else self.piece("simple", 0).splitlines()
            if self.left <= 0:
                break
        return lines

    def compound(self, depth):
        self.loops += 1
        template = re.sub(r"@(\w)", rf"\g<1>{self.loops}", self.template("compound", 0))
        first, *others = re.split(r"(?<! )>", template)
        lines = self.filled(first).splitlines()
        outside = self.indices, self.floats, self.in_loop
        self.indices = self.indices + re.findall(r"\b[ij]\d+", first)
        self.floats = self.floats + re.findall(r"\b[eft]\d+", first)
        self.in_loop |= "for " in first or "while " in first
        for following in others:
            lines += ["    " + line for line in self.block(depth + 1)]
            self.indices, self.floats, self.in_loop = outside
            lines += self.filled(following).splitlines()
        return lines


def generate(rng):
    lines = _Writer(rng).block(0)
    if any("bump" in line for line in lines):
        lines = CLOSURE.splitlines() + lines
    used, starts, terms = set(re.findall(r"\w+", " ".join(lines))), [], ["x[0]"]
    for name, (choices, term) in reversed(VARIABLES.items()):
        if name in used:
            starts.insert(0, f"{name} = {rng.choice(choices)}")
            used |= set(re.findall(r"\w+", starts[0]))
            terms += [term] * (rng.random() < 0.85)
    body = "\n".join([*starts, *lines, f"return {' + '.join(terms)}"])
    return Program(body, rng.choice(MODES), rng.randrange(1 << 30))
