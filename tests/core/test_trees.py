"""`funcgrad.tree`."""

import dataclasses
from collections import OrderedDict, namedtuple

import numpy as np
from numpy.testing import assert_array_equal

import funcgrad as fg
from funcgrad import tree
from funcgrad.errors import StructureError
from tests.errors import raises_here

Point = namedtuple("Point", "x y")
NESTED = {"b": [1, (2, None)], "a": Point(3, OrderedDict(z=4, y=5))}


def test_flatten_sorts_keys_and_unflatten_restores_their_order():
    leaves, structure = tree.flatten(NESTED)
    assert leaves == tree.leaves(NESTED) == [3, 4, 5, 1, 2]
    rebuilt = tree.unflatten(structure, leaves)
    assert rebuilt == NESTED and list(rebuilt) == ["b", "a"] and type(rebuilt["a"]) is Point


def test_map_matches_dicts_by_key():
    assert tree.map(lambda x, y: x - y, {"a": 5, "b": [7]}, {"b": [1], "a": 2}) == {
        "a": 3,
        "b": [6],
    }
    assert tree.map(len, {"a": [1, 2]}, is_leaf=lambda x: type(x) is list) == {"a": 2}
    with raises_here(StructureError, r"\{'b': \*\}.*\{'a': \*\}"):
        tree.map(max, {"a": 1}, {"b": 1})


def test_ravel_restores_shapes_and_dtypes():
    original = {"w": np.float32([[1, 2], [3, 4]]), "b": 5.0, "n": np.int8([6])}
    vector, unravel = tree.ravel(original)
    assert_array_equal(vector, [5.0, 6, 1, 2, 3, 4], strict=True)
    for name, leaf in unravel(vector).items():
        assert_array_equal(leaf, original[name], strict=True)
        assert not np.shares_memory(leaf, vector)
    with raises_here(StructureError, "length 6"):
        unravel(np.ones(5))
    assert tree.ravel({})[0].shape == (0,)


def test_ravel_and_unravel_can_be_transformed():
    original = [np.array([1.0, 2.0]), 3.0]
    vector, unravel = tree.ravel(original)
    slopes = fg.jit(fg.grad(lambda v: np.sum(unravel(v)[0]) * unravel(v)[1]))(vector)
    assert_array_equal(slopes, [3, 3, 3])
    assert_array_equal(fg.grad(lambda t: np.prod(tree.ravel(t)[0]))(original)[0], [6, 3])


def test_registered_class():
    class Scaled:
        def __init__(self, value, factor):
            self.value, self.factor = value, factor

    tree.register_node(Scaled, lambda s: ([s.value], s.factor), lambda k, xs: Scaled(*xs, k))
    found = fg.jit(fg.grad(lambda s: s.value**s.factor))(Scaled(2.0, 3))
    assert (found.value, found.factor) == (12, 3)


def test_registered_dataclass_is_rebuilt_without_its_checks():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Body:
        mass: float
        label: str

        def __post_init__(self):
            assert self.mass > 0

    tree.register_dataclass(Body, data_fields=["mass"])
    found = fg.grad(lambda body: -body.mass)(Body(2.0, "moon"))
    assert (found.mass, found.label) == (-1, "moon")
    with raises_here(TypeError, r"args\[0\]\.mass"):
        fg.grad(lambda body: 1.0)(Body(np.int64(2), "moon"))


def test_dataclass_misuse():
    plain = dataclasses.make_dataclass("Plain", ["mass"])
    with raises_here(TypeError, "register_dataclass"):
        fg.grad(lambda p: p.mass)(plain(1.0))
    with raises_here(StructureError, "'weight'"):
        tree.register_dataclass(plain, meta_fields=["weight"])
    with raises_here(TypeError, "not a dataclass"):
        tree.register_dataclass(Point)
