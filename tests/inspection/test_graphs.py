"""Graphs hold the right values and gradients, and their pictures say what they should."""

import dataclasses
import importlib.util
import pickle
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp

X, W = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, 0.25])

draws = pytest.mark.skipif(not importlib.util.find_spec("pygraphviz"), reason="needs pygraphviz")


def neuron(x, w):
    total = fg.name(x @ w, "total")
    return np.tanh(total) * 3


def texts(svg):
    return [x.text for x in ElementTree.fromstring(svg).iter() if x.tag.endswith("}text")]


def test_nodes():
    graph = fg.make_graph(neuron)(X, W)
    ops = ["input", "input", "contract", "tanh", "constant", "multiply"]
    assert [node.op for node in graph.nodes] == ops
    assert [node.id for node in graph] == list(range(len(graph)))
    assert [node.needs_grad for node in graph] == [op != "constant" for op in ops]
    total = graph["total"]
    assert total.inputs == (graph["x"], graph["w"]) == graph.inputs
    assert (total.value, total.shape, total.dtype, total.grad) == (X @ W, (), np.float64, None)
    assert total.source == (__file__, neuron.__code__.co_firstlineno + 1)
    assert graph.outputs[0].value == neuron(X, W)


@pytest.mark.parametrize("wrap", [lambda f: f, fg.jit, fg.checkpoint])
def test_backward_gives_every_gradient(wrap):
    function = wrap(neuron)
    function(X, W)
    graph = fg.make_graph(function)(X, W)
    back, slope = graph.backward(), 3 / np.cosh(X @ W) ** 2
    assert back["total"].grad == pytest.approx(slope) and back["total"].id == graph["total"].id
    np.testing.assert_allclose(back["x"].grad, slope * W)
    assert [node.grad for node in back.nodes[3:]] == [3, None, 1]
    assert graph["total"].grad is None
    assert graph.backward(2)["total"].grad == pytest.approx(2 * slope)


def test_graph_is_immutable():
    x = X.copy()
    graph = fg.make_graph(neuron)(x, W).backward()
    x[:] = 0
    np.testing.assert_array_equal(graph["x"].value, X)
    for array in (graph["x"].value, graph["x"].grad):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph["x"].grad = None
    with pytest.raises(AttributeError):
        graph.nodes = ()


def test_seeds():
    graph = fg.make_graph(lambda x: {"square": x**2, "count": (x > 0).sum()})(X)
    with pytest.raises(ValueError, match="seed"):
        graph.backward()
    with pytest.raises(ValueError, match="shape"):
        graph.backward({"square": 1.0, "count": 0})
    np.testing.assert_allclose(graph.backward({"square": W, "count": 0})["x"].grad, 2 * X * W)


def test_masks_branches_writes_and_stops():
    def function(x, index, repeats):
        out = fnp.zeros(3)
        roots = fg.name(np.sqrt(x), "roots")
        out[index] = np.where(fg.name(x > 0, "mask"), roots, 0)[index]
        fg.name(np.cos(x), "unused")
        for _ in range(repeats):
            out = 2 * out if out.sum() > 0 else -out
        return out @ fg.name(fg.stop_gradient(x), "stopped")

    graph = fg.make_graph(function)(X, np.array([1, 2]), 2).backward()
    np.testing.assert_allclose(graph["x"].grad, [0, 0, 4 / np.sqrt(2)])
    np.testing.assert_array_equal(graph["roots"].grad, [0, 0, 8])
    np.testing.assert_array_equal(graph["unused"].grad, 0)
    for label in ("mask", "index", "stopped"):
        assert not graph[label].needs_grad and graph[label].grad is None


def test_whatever_grad_accepts():
    graph = fg.make_graph(lambda x: x.sum() / float((x > 0).sum()))(X).backward()
    np.testing.assert_allclose(graph["x"].grad, 0.5)
    assert fg.make_graph(lambda a, b: a * b)(2, b=3).backward()["a"].grad == 3
    assert fg.make_graph(lambda z: np.abs(z) ** 2)(1 + 2j).backward()["z"].grad == 2 - 4j


@draws
def test_custom_rules_and_loops_keep_their_derivatives():
    clipped = fg.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))

    def function(x):
        return fg.scan(lambda c, row: (fg.name(c * row, "inner"), c), 1.0, clipped(x))[0]

    graph = fg.make_graph(function)(X).backward()
    np.testing.assert_allclose(graph["x"].grad, np.clip(X.prod() / X, -1, 1))
    assert {"scan body, 3 steps", "carry", "inner"} <= set(texts(graph.to_svg()))
    with pytest.raises(KeyError, match="inside a loop"):
        graph["inner"]


def deep(x, gain, depth):
    for _ in range(depth):
        x = fg.name(layer(x, gain), "h")
    return x.sum()


def layer(x, gain):
    return np.sin(gain * x)


def test_labels():
    graph = fg.make_graph(deep)(X, 1.0, 2)
    np.testing.assert_allclose(graph["h#1"].value, np.sin(np.sin(X)))
    for label, words in [("h", "numbered"), ("gian", "'gain'"), (0, "graph.nodes")]:
        assert label not in graph
        with pytest.raises(KeyError, match=words):
            graph[label]
    assert "p['a']" in fg.make_graph(lambda x: fg.name({"a": -x}, "p"))(X)
    with pytest.raises(TypeError, match="label"):
        fg.name("x", X)


def test_name_changes_nothing():
    def function(x, name):
        y = x * 1
        alias = name(y, "y")
        alias[0] = alias[2]
        scale = name(0.5 * len(x), "scale")
        return (
            np.where(y > 0, name(np.sqrt(y), "root"), 0).sum() * scale
            + name(abs(x[1] + 1), "n") ** 2
        )

    assert fg.name(X, "x") is X
    batch = np.stack([X, W])

    def everything(x, name):
        return fg.vmap(lambda row: fg.hessian(function)(row, name))(x)

    with np.errstate(all="ignore"):
        expected = everything(batch, lambda x, _: x)
        np.testing.assert_allclose(fg.jit(everything)(batch, fg.name), expected)
    assert fg.jit(function).lower(X, fg.name).callbacks == []
    assert "total" in str(fg.make_ir(neuron)(X, W))


def test_summary():
    graph = fg.make_graph(deep)(np.zeros(4), 0.1, 10)
    summary = graph.summary()
    assert summary.operations == {"multiply": 10, "sin": 10, "sum": 1}
    assert summary.bytes == 8 * (21 * 4 + 2) and not summary.vanishing
    assert "Gradients vanish" in str(graph.backward().summary())
    assert graph.backward().summary().vanishing[0].name == "x"
    exploded = fg.make_graph(deep)(np.zeros(4), 20.0, 10).backward()
    assert exploded["h#4"] in exploded.summary().exploding
    assert exploded["h#5"] not in exploded.summary().exploding
    assert "<table>" in exploded.summary()._repr_html_()


@draws
def test_picture_shows_names_values_gradients_and_nan():
    shown = texts(fg.make_graph(neuron)(X, W).backward().to_svg())
    assert {"total = contract", "f64[3] [0.5, -1, 2]", "grad 3"} <= {
        " ".join(x.split()) for x in shown
    }
    graph = fg.make_graph(lambda x: np.log(x) + 1)(X)
    assert graph.to_dot().count("#ffd5d2") == 2 and graph.to_dot().count("first at") == 1


@pytest.mark.parametrize(
    "label",
    ['<script>alert("x")</script>', "a &amp; b & c", r"\N \G \l \\", '"];}', "]]>", "ü ∂ $x$ $y$"],
)
@draws
def test_labels_stay_text(label):
    graph = fg.make_graph(lambda x: fg.name(-x, label))(X).backward(W)
    assert f"{label} = negative" in texts(graph.to_svg())
    assert "<script>" not in graph.summary()._repr_html_()


@draws
def test_control_characters_and_empty_labels():
    graph = fg.make_graph(lambda x: fg.name(-fg.name(x, " "), "a\0b\nc"))(X)
    assert "a b c = negative" in texts(graph.to_svg())


@draws
def test_large_graph_is_folded_by_function():
    graph = fg.make_graph(deep)(X, 1.0, 2000).backward()
    shown = texts(graph.to_svg())
    assert len(graph) > 4000 and len(shown) < 40
    assert {"layer", "deep", "2000 multiply, 2000 sin"} <= set(shown)
    assert len(repr(graph).splitlines()) < 70


@draws
def test_programs_display():
    def function(x):
        grown = fg.while_loop(lambda y: y.sum() < 9, lambda y: y * 2, x)
        return fg.cond(x[0] > 0, np.sin, np.cos, grown)

    program = fg.make_ir(function)(X)
    bundle = program._repr_mimebundle_()
    assert bundle["text/plain"] == str(program)
    assert {"while body", "while test", "branch 1", "cos"} <= set(texts(bundle["image/svg+xml"]))


def test_without_graphviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    graph = fg.make_graph(lambda x: fg.name(-x, "<i>"))(X)
    page = graph._repr_mimebundle_()["text/html"]
    assert "<table>" in page and "funcgrad[graphs]" in page and "<i>" not in page
    assert graph.to_dot().startswith("digraph")
    with pytest.raises(ImportError, match="pygraphviz"):
        graph.to_svg()


@draws
def test_named_constants():
    def function(x):
        return np.sum(x * fg.name(W, "weights") + fg.name(W.size, "count"))

    graph = fg.make_graph(function)(X).backward()
    np.testing.assert_array_equal(graph["weights"].value, W)
    assert graph["count"].value == 3 and not graph["weights"].needs_grad
    assert next(node for node in graph if node.op == "multiply").inputs[1] is graph["weights"]
    assert {"weights", "count = 3"} <= set(texts(graph.to_svg()))


@draws
def test_bounds_checks_are_not_shown():
    def function(x, index):
        return x[index]

    index = np.array([2, 0])
    assert [x.op for x in fg.make_graph(function)(X, index)] == ["input", "input", "gather"]
    assert "less" not in fg.make_ir(function)(X, index)._repr_mimebundle_()["image/svg+xml"]


@draws
def test_text_is_centred_in_any_font():
    svg = ElementTree.fromstring(fg.make_graph(neuron)(X, W).backward().to_svg())
    for box in (x for x in svg.iter() if x.get("class") == "node"):
        places = {(x.get("text-anchor"), x.get("x")) for x in box if x.tag.endswith("}text")}
        assert [anchor for anchor, _ in places] == ["middle"]


def titles(graph, **how):
    return re.findall("<b>(.*?)</b>", graph.to_dot(**how))


@pytest.mark.parametrize("wrap", [lambda f: f, fg.jit])
def test_a_library_function_is_one_box(wrap):
    keys = fg.random.split(fg.random.key(0))
    model = fg.nn.Sequential(fg.nn.MLP([3, 4, 4], key=keys[0]), fg.nn.Linear(4, 2, key=keys[1]))
    graph = fg.make_graph(wrap(lambda model, x: np.std(model(x))))(model, X).backward()
    assert titles(graph)[7:] == ["Linear", "relu", "Linear", "Linear", "std"]
    assert graph.to_dot().count(" -> ") == 11
    assert {"less_equal", "where", "Linear"} <= set(titles(graph, expand=["relu"]))
    assert len(titles(graph, expand=True)) == sum(node.op != "constant" for node in graph)


def test_a_library_function_in_a_loop_and_a_loop_in_one():
    layer = fg.nn.GRU(1, 2, key=fg.random.key(0))

    def f(x):
        return layer(fg.scan(lambda c, row: (c, fg.nn.relu(row)), 0.0, x)[1][:, None])[0]

    shown = titles(fg.make_graph(f)(X))
    assert shown.count("relu") == shown.count("scan") == 1 and "tanh" not in shown


def test_a_graph_pickles():
    def f(x, index):
        return fg.fori_loop(0, 2, lambda i, y: y * fg.nn.relu(x)[index + i], neuron(x, W))

    graph = fg.make_graph(f)(X, np.int64(-1))
    for original in (graph, graph.backward()):
        loaded = pickle.loads(pickle.dumps(original))
        assert (repr(loaded), loaded.to_dot()) == (repr(original), original.to_dot())
    slope = pickle.loads(pickle.dumps(graph)).backward()["x"].grad
    np.testing.assert_allclose(slope, fg.grad(f)(X, np.int64(-1)))


def test_a_graph_pickles_without_its_local_rules():
    twice = fg.custom_jvp(lambda x: x)
    twice.defjvp(lambda xs, ts: (xs[0], 2 * ts[0]))
    loaded = pickle.loads(pickle.dumps(fg.make_graph(twice)(1.0).backward()))
    assert loaded.inputs[0].grad == 2 and loaded.outputs[0].op.startswith("custom_jvp(")
    with pytest.raises(fg.errors.UnsupportedError, match="before you pickle"):
        loaded.backward()
