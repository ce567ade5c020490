"""`to_torch` under PyTorch's transforms, beside the same function written in PyTorch."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.interop import to_torch

torch = pytest.importorskip("torch")
func = torch.func

# PyTorch's forward mode loads some of its own rules through a deprecated part of itself.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is")


def tensors(dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    shapes = (3,), (2, 3)
    return [torch.randn(x, dtype=dtype, generator=generator, requires_grad=True) for x in shapes]


def written_with(xp):
    return lambda x, w: xp.sum(xp.tanh(w @ x) ** 2) * xp.sin(x[0])


@pytest.mark.parametrize(
    "dtype, wrap",
    [(torch.float64, fg.jit), (torch.complex128, lambda f: f)],
    ids=["jit", "complex"],
)
def test_pytorchs_own_checks_to_second_order(dtype, wrap):
    f = to_torch(wrap(lambda x, w: (np.exp(w @ x) * np.conj(x[1]), np.abs(x))))
    assert torch.autograd.gradcheck(f, tensors(dtype), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(f, tensors(dtype), check_fwd_over_rev=True, fast_mode=True)


TRANSFORMS = {
    "grad": lambda f: func.grad_and_value(f, (0, 1)),
    "jacrev": func.jacrev,
    "jacfwd": lambda f: func.jacfwd(f, 1),
    "hessian": func.hessian,
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(f)),
    "vmap of grad": lambda f: lambda x, w: func.vmap(func.grad(f), (1, None))(w.T, w),
    "backward of vmap": lambda f: (
        lambda x, w: torch.autograd.grad(func.vmap(f, (0, None))(w * x, w).sum(), (x, w))
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_pytorch(name):
    found = TRANSFORMS[name](to_torch(written_with(np)))(*tensors())
    torch.testing.assert_close(found, TRANSFORMS[name](written_with(torch))(*tensors()))


def test_backward_runs_python_once_and_follows_its_branch():
    calls = []

    def f(point, power, *, label):
        calls.append(label)
        x = point["x"][point["i"]]
        return {"y": np.sum(x**power if x[0] > 0 else -x), "best": np.argmax(x)}

    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    found = to_torch(f)({"x": x, "i": torch.tensor([0, 2])}, 3, label="once")
    found["y"].backward()
    assert x.grad.tolist() == [3, 0, 27] and calls == ["once"]
    assert found["best"].item() == 1 and not found["best"].requires_grad


def test_memory_is_shared_both_ways():
    seen = []
    x = torch.ones(4, 5).T
    y = to_torch(lambda a: seen.extend([a, a + 1]) or seen[1])(x)
    assert np.shares_memory(seen[0], x.numpy()) and np.shares_memory(seen[1], y.numpy())


def test_a_gradient_allocates_only_its_result():
    x = torch.ones(1_000_000, dtype=torch.float64, requires_grad=True)
    data, f = torch.ones_like(x), to_torch(lambda x, data: x @ data)
    f(x[:2], data[:2]).backward()
    tracemalloc.start()
    try:
        f(x, data).backward()
        assert tracemalloc.get_traced_memory()[1] < 1.5 * x.nbytes
    finally:
        tracemalloc.stop()


def test_the_callers_tensor_is_never_written_to():
    def overwrite(a):
        a[0] = 7.0
        return a

    x = torch.ones(2, requires_grad=True)
    assert to_torch(overwrite)(x).tolist() == [7, 1]
    with torch.no_grad():
        to_torch(lambda a: a)(x).add_(1)
        with pytest.raises(ValueError, match="read-only"):
            to_torch(overwrite)(x)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("changed", [0, 1], ids=["operand", "result"])
def test_a_write_to_what_the_tape_holds_is_refused(changed):
    x = torch.ones(2, requires_grad=True) * 1
    y = to_torch(lambda a: np.exp(a * a))(x)
    (x, y)[changed].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_function_that_changes_between_runs_is_refused():
    scale, x = 2.0, torch.ones((), requires_grad=True)
    y = to_torch(lambda a: scale * a * a)(x)
    scale = 3.0
    assert torch.autograd.grad(y, x, retain_graph=True)[0] == 4
    with pytest.raises(UnsupportedError, match="same result"):
        torch.autograd.grad(y, x, create_graph=True)


@pytest.mark.parametrize("requires_grad", [True, False])
def test_a_captured_tensor_never_loses_its_gradient_in_silence(requires_grad):
    weight = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="as an argument"):
        to_torch(lambda a: np.multiply(a, weight))(torch.ones(2, requires_grad=requires_grad))


def test_a_graph_is_freed():
    x = torch.ones(2, requires_grad=True)
    y = to_torch(np.exp)(x)
    watched = weakref.ref(x), weakref.ref(y)
    del x, y
    gc.collect()
    assert [each() for each in watched] == [None, None]
