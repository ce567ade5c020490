"""Finds everything that is public: names, members of classes, and what takes traced values."""

import functools
import inspect
import pkgutil

import numpy as np

import funcgrad as fg
from funcgrad.arrays import attributes
from funcgrad.arrays.registry import CONSTRUCTORS
from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.dispatch import IMPLEMENTATIONS, qualified_name
from tests import catalogue

MODULES = [fg, fg.tree, fg.errors, fg.random, fg.nn, fg.interop]


@functools.cache
def returned():
    """An object of each kind that users get from a call, and whose class they do not import."""
    jitted, graph = fg.jit(np.sin), fg.make_graph(np.sin)(1.0)
    with np.errstate(all="ignore"):
        nan = fg.find_nan(lambda x: np.sqrt(x))(-1.0)
    return {
        "jit(f)": jitted,
        "jit(f).lower(x)": jitted.lower(1.0),
        "make_graph(f)(x)": graph,
        "graph.nodes[i]": graph.nodes[0],
        "graph.summary()": graph.summary(),
        "gradcheck(f, args)": fg.gradcheck(np.sin, (1.0,)),
        "find_nan(f)(x)": nan,
        "node.source": nan.source,
    }


def members(owner):
    """The public methods, properties and attributes that our own classes give `owner`."""
    kind = owner if inspect.isclass(owner) else type(owner)
    found = {} if owner is kind else dict.fromkeys(getattr(owner, "__dict__", ()))
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("funcgrad"):
            found |= dict.fromkeys([*inspect.get_annotations(base), *vars(base)])
    names = [name for name in found if not name.startswith("_") or name == "__call__"]
    return {name: inspect.getattr_static(kind, name, None) for name in sorted(names)}


class _Spelt(str):
    __repr__ = str.__str__


def _default(value):
    """As Python would spell it. An address may have to change, so it is not promised."""
    if callable(value):
        prefix = "np." if getattr(value, "__module__", "") == "numpy" else ""
        return _Spelt(prefix + value.__name__)
    return _Spelt("...") if isinstance(value, str) and "://" in value else value


def signature(value, is_method=False):
    """The parameters as text, without annotations or `self`; nothing for what is not called."""
    if inspect.isclass(value) and inspect.isfunction(value.__init__):
        return signature(value.__init__, is_method=True)
    if not inspect.isfunction(value):
        return ""
    parameters = list(inspect.signature(value).parameters.values())[is_method:]
    bare = [
        each.replace(annotation=each.empty)
        if each.default is each.empty
        else each.replace(annotation=each.empty, default=_default(each.default))
        for each in parameters
    ]
    return str(inspect.Signature(bare))


def public_signatures():
    """From each dotted name to its `signature`."""
    found = {}
    owners = {type(value).__name__: value for value in returned().values()}
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = signature(value)
            if inspect.isclass(value):
                owners[f"{module.__name__}.{name}"] = value
    for name, owner in owners.items():
        found |= {f"{name}.{key}": signature(x, True) for key, x in members(owner).items()}
    return found


def traced_names():
    """The names in the installed NumPy and SciPy that take or make traced values."""
    catalogue.load_everything()
    known = CONSTRUCTORS.union(IMPLEMENTATIONS)
    functions = {
        f"{module}.{name}"
        for module in catalogue.NUMPY + catalogue.SCIPY
        for name, function in catalogue.functions(module).items()
        if function in known
    }
    distributions = {x for x in map(qualified_name, known) if x.startswith("scipy.stats.")}
    working = set(dir(TracedArray)).difference(attributes.REFUSED)
    methods = {f"numpy.ndarray.{name}" for name in working if not name.startswith("_")}
    return set(filter(is_installed, functions | distributions | methods))


def is_installed(name):
    """Whether this version of NumPy or SciPy has the dotted name, and is not about to drop it."""
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError, DeprecationWarning):
        return False
    return True
