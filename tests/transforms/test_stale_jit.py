"""A jitted function traces again when what it reads has changed, and not otherwise."""

import collections
import dataclasses
import functools
import importlib
import os
import subprocess
import sys
import types

import numpy as np
import pytest
import scipy.interpolate
import scipy.sparse

import funcgrad as fg
from funcgrad import nn
from funcgrad.core.recording import evaluate
from funcgrad.transforms.boundary.watches import also_watch

ONE = np.float64(1)


def run(jitted, *args):
    """What `jitted` would give, without the time of compiling it."""
    return evaluate(jitted.lower(*args).program, [ONE])[0]


class Settings:
    rate = 1.0

    def __init__(self):
        self.step, self.options = 0, {"scale": 1.0, "calls": 0}

    def scaled(self, x):
        return self.doubled / 2 * self.options["scale"] * x

    @property
    def doubled(self):
        return 2 * self.rate

    def __call__(self, x):
        return self.scaled(x)


class Derived(Settings):
    def scaled(self, x):
        return super().scaled(x)


@dataclasses.dataclass(slots=True, eq=False)
class Slotted:
    rate: float = 1.0

    def scaled(self, x):
        return self.rate * x


def _helper(settings, x):
    return settings.rate * x


def _decorated(f):
    @functools.wraps(f)
    def wrapper(*args):
        return f(*args)

    return wrapper


def _with_rule(s):
    f = fg.custom_jvp(lambda x: x)
    f.defjvp(lambda xs, ts: (xs[0], s.rate * ts[0]))
    return fg.grad(f)


READERS = {
    "attribute": lambda s: lambda x: s.rate * x,
    "bound method": lambda s: s.scaled,
    "method call": lambda s: lambda x: s.scaled(x),
    "helper": lambda s: lambda x: _helper(s, x),
    "partial": lambda s: functools.partial(_helper, s),
    "default": lambda s: lambda x, s=s: s.rate * x,
    "decorator": lambda s: _decorated(s.scaled),
    "grad": lambda s: fg.grad(lambda x: s.scaled(x) * x / 2),
    "inner jit": lambda s: fg.jit(s.scaled),
    "given to an inner jit": lambda s: lambda x, f=fg.jit(_helper): f(s, x),  # noqa: B008
    "loop body": lambda s: lambda x: fg.fori_loop(0, 1, lambda _, y: s.rate * y, x),
    "custom rule": _with_rule,
    "in a list": lambda s: (lambda all: lambda x: sum(each.scaled(x) for each in all))([s]),
    "in a dict": lambda s: (lambda d: lambda x: d["a"][0].rate * x)({"a": (s,)}),
    "in a namespace": lambda s: (lambda n: lambda x: _helper(n.s, x))(types.SimpleNamespace(s=s)),
    "either": lambda s: lambda x: (s if s else None).rate * x,
    "getattr": lambda s: lambda x: getattr(s, "rate", 0.0) * x,
    "in a module": lambda s: nn.Sequential(s.scaled),
}


@pytest.mark.parametrize("kind", [Settings, Derived, Slotted])
@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_a_changed_attribute(reader, kind):
    settings = kind()
    f = fg.jit(reader(settings))
    assert run(f, ONE) == 1
    settings.rate = 5.0
    assert run(f, ONE) == 5


class Holder(nn.Module):
    settings: Settings

    def __call__(self, x):
        return self.settings(x)


@pytest.mark.parametrize("given", [lambda s: s, lambda s: s.scaled, Holder])
def test_an_object_that_is_passed(given):
    settings, f = Settings(), fg.jit(lambda model, x: model(x))
    assert f(given(settings), 1.0) == 1
    settings.options["scale"] = 3.0
    assert f(given(settings), 1.0) == 3


class Solver(Settings):
    @fg.jit
    def advance(self, x):
        self.traces += 1
        self.log.append("traced")
        return self.inner.step(self.scaled(x))


@pytest.mark.parametrize("bind", [lambda s: s.advance, lambda s: fg.jit(s.advance)])
def test_what_the_code_does_not_read_causes_no_new_trace(bind):
    solver = Solver()
    solver.traces, solver.log, solver.inner = 0, [], types.SimpleNamespace(step=np.sin)
    f = bind(solver)
    for n in range(3):
        f(np.ones(1 + n % 2))
        solver.step += 1
        solver.options["calls"] += 1
        solver.rate = float(np.ones(()))
        solver.log.clear()
    assert solver.traces == 2


def test_an_argument_is_not_watched():
    traces, layer = [], nn.Linear(1, 1, key=fg.random.key(0))
    f = fg.jit(lambda layer, x: traces.append(None) or layer(x))
    for _ in range(2):
        f.lower(layer, np.ones(1))
        layer.weight[:] += 1
    assert len(traces) == 1


GRAVITY = 1.0


def weight(x):
    return GRAVITY * x


class Body:
    def weight(self, x):
        return GRAVITY * x


BODIES, TERMS, GROUPS = [Body()], [(1.0, weight)], {"forces": [weight]}
NAMED = collections.namedtuple("Named", "force")(weight)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum(body.weight(x) for body in BODIES),
        lambda x: sum(c * term(x) for c, term in TERMS),
        lambda x: GROUPS["forces"][0](x),
        lambda x: NAMED.force(x),
    ],
)
def test_a_global_behind_a_container(f, monkeypatch):
    jitted = fg.jit(f)
    run(jitted, ONE)
    monkeypatch.setitem(globals(), "GRAVITY", 2.0)
    assert run(jitted, ONE) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ones(2),
        lambda: np.ones((300, 256)),
        lambda: np.ones((300, 256)).T,
        lambda: np.ones((300, 256))[:, ::2],
    ],
)
def test_an_array_updated_in_place(make):
    w = make()
    f = fg.jit(lambda x: np.mean(w) * x)
    assert f(np.ones(1)) == f(np.ones(1)) == 1
    w -= 0.5
    assert f(np.ones(1)) == 0.5
    w[..., 1] = 7
    assert f(np.ones(1)) == np.mean(w)


def test_data_in_containers_and_in_installed_objects():
    numbers, pairs, layer = [1.0], {"a": (np.ones(1),)}, nn.Linear(1, 1, key=fg.random.key(0))
    matrix = scipy.sparse.csr_array(np.ones((1, 1)))
    spline = scipy.interpolate.CubicSpline([0, 1], [1.0, 2.0])

    def f(x):
        total = sum(numbers) + sum(pair[0] for pair in pairs.values()) + matrix.toarray()
        total = total + spline(0.5)
        return np.sum(total + layer(np.ones(1))) * x

    jitted = fg.jit(f)
    for change in [
        lambda: None,
        lambda: numbers.append(2.0),
        lambda: numbers.__setitem__(0, np.full(2, 3.0)),
        lambda: pairs["a"][0].fill(4),
        lambda: pairs.update(b=(5.0,)),
        lambda: matrix.data.fill(6),
        lambda: spline.c.fill(2),
        lambda: layer.bias.fill(7),
    ]:
        change()
        np.testing.assert_allclose(run(jitted, ONE), f(1.0), 1e-6)


def test_a_constant_of_an_enclosing_transform():
    def outer(x):
        table = fg.numpy.ones(1)
        inner = fg.jit(lambda y: table[0] * y)
        first = inner(x)
        table[0] = 10
        return first + inner(x)

    assert fg.grad(outer)(1.0) == 11


def test_another_module_of_the_users(tmp_path, monkeypatch):
    (tmp_path / "physics.py").write_text("G = H = 1.0\ndef pull(x): return G * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    physics = importlib.import_module("physics")
    monkeypatch.delitem(sys.modules, "physics")
    f = fg.jit(lambda x: physics.H * physics.pull(x))
    assert run(f, ONE) == 1
    physics.G = 2.0
    assert run(f, ONE) == 2
    physics.H = 3.0
    assert run(f, ONE) == 6


def test_a_function_that_autoreload_replaced(tmp_path):
    pytest.importorskip("IPython")
    (tmp_path / "model.py").write_text("def k(x): return 2 * x\n")
    cells = [
        "%load_ext autoreload",
        "%autoreload 2",
        "import os, funcgrad as fg; from model import k; f = fg.jit(k); _ = f.lower(1.0)",
        "with open('model.py', 'w') as file: file.write('def k(x): return 30 * x')",
        "os.utime('model.py', (0, os.stat('model.py').st_mtime + 5))",
        "print(f.lower(1.0).program)",
    ]
    script = f"import IPython; *map(IPython.InteractiveShell.instance().run_cell, {cells}),"
    paths = [os.path.dirname(fg.__path__[0]), str(tmp_path)]
    env = os.environ | {"IPYTHONDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert "30.0" in done.stdout, done.stdout + done.stderr


def test_what_is_reported_while_tracing_is_watched_too(monkeypatch):
    settings = Settings()
    source = "lambda x: [also_watch(s, 'rate'), also_watch(w), s.rate * w(x)][2]"
    installed = compile(source, "/site-packages/package.py", "eval")
    call = eval(installed, {"also_watch": also_watch, "s": settings, "w": weight})
    inner = fg.jit(lambda x: call(x))
    run(inner, ONE)
    outer = fg.jit(lambda x: inner(x))
    assert run(outer, ONE) == 1
    settings.rate = 2.0
    assert run(outer, ONE) == 2
    monkeypatch.setitem(globals(), "GRAVITY", 3.0)
    assert run(outer, ONE) == run(inner, ONE) == 6


def test_a_write_to_a_container_that_reaches_no_result():
    def step(state, keeps):
        state["u"] = 2 * state["u"]
        return {"all": state, "sum": state["u"].sum(), "other": state["v"]}.get(keeps)

    state = {"u": np.ones(2), "v": np.ones(2)}
    for keeps in ("nothing", "other"):
        with pytest.warns(UserWarning, match=r"test_stale_jit.py:\d+ .* state\['u'\] is lost"):
            fg.jit(step).lower(state, keeps)
    for keeps in ("all", "sum"):
        fg.jit(step).lower(state, keeps)


def test_a_data_frame():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0], "name": ["x", "y"]})
    traces = []
    f = fg.jit(lambda x: traces.append(None) or frame["a"].to_numpy().sum() * x)
    assert run(f, ONE) == run(f, ONE) == 3 and len(traces) == 1
    frame.loc[0, "a"] = 5
    assert run(f, ONE) == 7
    frame["a"] = [10.0, 20.0]
    assert run(f, ONE) == 30


def test_a_pytorch_tensor():
    tensor = pytest.importorskip("torch").ones(2)
    f = fg.jit(lambda x: tensor.numpy().sum() * x)
    run(f, ONE)
    tensor += 1
    assert run(f, ONE) == 4


def test_a_callback_may_keep_state():
    class Simulator:
        time = 0.0

        def step(self, x):
            self.time = self.time + 1
            return self.time * x

    simulator, traces = Simulator(), []
    f = fg.jit(lambda x: traces.append(None) or fg.callback(simulator.step, x, x))
    assert [f(np.ones(1))[0] for _ in range(3)] == [1, 2, 3] and len(traces) == 1


@pytest.mark.parametrize("reader", ["attribute", "bound method", "helper", "grad", "in a dict"])
def test_under_traceable(reader):
    settings = Settings()
    f = fg.jit(fg.traceable(READERS[reader](settings)))
    assert f(ONE) == 1
    program = f.lower(ONE).program
    settings.step, settings.options["calls"] = 1, 1
    assert f.lower(ONE).program is program
    settings.rate = 5.0
    assert f(ONE) == 5
