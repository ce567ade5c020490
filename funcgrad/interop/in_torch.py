"""One `autograd.Function` that runs a flat function. Its rules apply it to transformed ones.

The tape of the forward pass serves an ordinary `backward`. It holds the tensors' own memory, which
is safe since PyTorch refuses to go backward once a saved tensor has been written to. A derivative
that is itself differentiated runs the function again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from funcgrad.core import trees
from funcgrad.core.constants import read_only
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.interop import flat
from funcgrad.interpreters.backward_pass import Pullback
from funcgrad.interpreters.operands import Flags, split
from funcgrad.interpreters.programs import Function
from funcgrad.interpreters.recomputation import require_repeated
from funcgrad.interpreters.vjp import ReverseTrace, pull_back
from funcgrad.transforms.derivatives.arguments import filled


class _Run:
    """One application of a flat function, and the tape that it leaves if PyTorch is recording."""

    def __init__(self, function: Function) -> None:
        self.function, self.is_recorded = function, torch.is_grad_enabled()
        self._tape: Pullback | None = None
        self._taped: Flags = ()

    def forward(self, arrays: Sequence[Array], wanted: Flags) -> Sequence[Array]:
        if not (self.is_recorded and any(wanted)):
            return self.function(*arrays)
        with ReverseTrace("to_torch", outlives=True) as trace:
            inputs = [trace.watch(x) if on else x for x, on in zip(arrays, wanted, strict=True)]
            results, nodes = trace.split(self.function(*inputs))
        self._tape, self._taped = trace.pullback(trace.split(inputs)[1], nodes), wanted
        return results

    def pulled(self, wanted: Flags, given: Flags) -> Function:
        """Like `flat.pulled`, with the first run's results after the operands."""

        def cotangents_of(*arrays: Array) -> list[Array]:
            operands, results, cotangents = split(arrays, len(wanted), len(given))
            pullback = self._tape if wanted == self._taped else None
            if pullback is None or any(isinstance(x, Tracer) for x in operands):
                repeats, pullback = pull_back(self.function, operands, wanted)
                require_repeated(results, repeats)
            return flat.chosen(filled(pullback(flat.spread(cotangents, given)), operands), wanted)

        return cotangents_of


def _applied(function: Function, tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    return _Apply.apply(_Run(function), *tensors)


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _conjugated(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """PyTorch's cotangents are the conjugates of ours."""
    return [x.conj().resolve_conj() for x in tensors]


def _for_tensors(results: Sequence[Array]) -> list[np.ndarray]:
    """Copies only what a tensor cannot own. Operands and constants are read-only, so they are
    among that."""
    arrays: list[np.ndarray] = []
    for y in map(np.asarray, results):
        is_free = y.flags.writeable and not any(np.may_share_memory(y, x) for x in arrays)
        is_regular = all(step > 0 and not step % y.itemsize for step in y.strides)
        arrays.append(y if is_free and is_regular else y.copy())
    return arrays


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(run: _Run, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arrays = [read_only(x.numpy(force=True))[()] for x in tensors]
        # With recording off, a tensor that the function closes over would lose its gradient.
        with torch.set_grad_enabled(run.is_recorded):
            results = run.forward(arrays, tuple(x.requires_grad for x in tensors))
        device = next((x.device for x in tensors if not x.is_cpu), "cpu")
        return tuple(torch.from_numpy(y).to(device) for y in _for_tensors(results))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
        ctx.run, *tensors = inputs
        ctx.inexact = tuple(map(_is_inexact, output))
        ctx.save_for_backward(*tensors, *output)
        ctx.save_for_forward(*tensors)
        ctx.mark_non_differentiable(*[y for y in output if not _is_inexact(y)])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        wanted = tuple(ctx.needs_input_grad[1:])
        given = tuple(g is not None and _is_inexact(g) for g in cotangents)
        operands, results = split(ctx.saved_tensors, len(wanted))
        known = *operands, *[y.detach() for y in results]
        function = ctx.run.pulled(wanted, given)
        found = _applied(function, [*known, *_conjugated(flat.chosen(cotangents, given))])
        return None, *flat.spread(_conjugated(found), wanted)

    @staticmethod
    def jvp(ctx: Any, _: Any, *tangents: Any) -> tuple[Any, ...]:
        given = tuple(t is not None and _is_inexact(t) for t in tangents)
        function = flat.pushed(ctx.run.function, given, ctx.inexact)
        found = _applied(function, [*ctx.saved_tensors, *flat.chosen(tangents, given)])
        return tuple(flat.spread(found, ctx.inexact))

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], run: _Run, *tensors: torch.Tensor) -> Any:
        results = _applied(flat.mapped(run.function, info.batch_size, in_dims[1:]), tensors)
        return results, (0,) * len(results)


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    one = flat.FlatCall(function, (args, kwargs), trees.flatten, torch.is_tensor)
    tensors, one.operands = one.operands, []  # A graph must not keep its own tensors alive.
    try:
        results = _applied(one, tensors)
    except RuntimeError as error:
        if "requires grad" in str(error):
            error.add_note("For its gradient, pass that tensor to the function as an argument.")
        raise
    return one.result_structure.unflatten(results)
