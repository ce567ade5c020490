"""Hands chunks to threads, to a `concurrent.futures` executor or to Dask, and waits for them."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from funcgrad.compiler.runtime.fork import after_fork
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Program
from funcgrad.core.trace import untraced
from funcgrad.transforms.parallel.chunks import Layout, completed
from funcgrad.transforms.parallel.worker_programs import for_workers

_is_in_chunk: ContextVar[bool] = ContextVar("is_in_chunk", default=False)


class Job:
    """What all the chunks of one call have in common."""

    def __init__(self, programs: Sequence[Any], constants: Sequence[Any], shared: Any) -> None:
        self.programs, self.constants, self.shared = programs, constants, shared


class Chunk:
    """Like `Job` it is no tuple, since Dask would search one for tasks and keys."""

    def __init__(self, kind: int, piece: Sequence[Array | None]) -> None:
        self.kind, self.piece = kind, piece


def run_chunk(job: Job, chunk: Chunk) -> list[Array]:
    token = _is_in_chunk.set(True)
    try:
        with untraced():  # A process forked during a trace has inherited it.
            arguments = [*job.constants[chunk.kind], *completed(chunk.piece, job.shared)]
            return job.programs[chunk.kind].executable()(arguments)
    finally:
        _is_in_chunk.reset(token)


def _is_dask(executor: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(executor, distributed.Client)


def require_executor(executor: Any) -> None:
    if _is_dask(executor) and executor.asynchronous:
        problem = "gives parallel_map an asynchronous Dask client, whose results it cannot await"
        raise TypeError(explain(problem, "Make the Client without asynchronous=True."))
    if not (executor is None or isinstance(executor, Executor) or _is_dask(executor)):
        problem = f"gives parallel_map executor={executor!r}"
        fix = (
            "Pass a concurrent.futures executor, such as ProcessPoolExecutor(4), a "
            "dask.distributed Client, or None for threads."
        )
        raise TypeError(explain(problem, fix))


@functools.cache
def _default_threads() -> ThreadPoolExecutor:
    from funcgrad.compiler.runtime.threads import THREADS

    return ThreadPoolExecutor(THREADS, "funcgrad")


after_fork(_default_threads.cache_clear)


def _dask_threads(client: Any) -> list[str]:
    """Each worker's address, once for each of its threads. All appear before any repeats."""
    counts = client.nthreads()
    rounds = range(max(counts.values(), default=0))
    return [address for n in rounds for address in sorted(counts) if n < counts[address]]


def count_workers(executor: Any) -> int:
    """An executor that does not say, like a cluster that is still starting, counts as our cores."""
    if _is_dask(executor):
        count = len(_dask_threads(executor))
    else:
        count = getattr(executor or _default_threads(), "_max_workers", 0)
    return count or os.cpu_count() or 1


def _on_executor(executor: Executor, job: Job, chunks: Sequence[Chunk]) -> list[list[Array]]:
    """Such an executor cannot address its workers, so each one's chunk brings the job with it."""
    futures = [executor.submit(run_chunk, job, chunk) for chunk in chunks]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def share(job: Job) -> Job:
    return job


def _on_dask(client: Any, job: Job, chunks: Sequence[Chunk]) -> list[list[Array]]:
    """The job is a task's result, which each worker fetches once.

    Scattered data would be lost with the workers that hold it, whereas Dask runs a task again.
    """
    import dask.config

    # Left to itself, Dask would queue all the chunks at the worker that holds the job.
    places = [{"workers": [x], "allow_other_workers": True} for x in _dask_threads(client)]
    futures = []
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            futures.append(client.submit(share, job, pure=False))
            for chunk, place in zip(chunks, itertools.cycle(places or [{}])):
                futures.append(client.submit(run_chunk, futures[0], chunk, pure=False, **place))
        return client.gather(futures[1:])
    finally:
        for future in futures:
            future.release()


def run(*operands: Array, programs: Sequence[Program], layout: Layout, executor: Any) -> list[Any]:
    """The evaluation of the equation."""
    with untraced():
        ready, constants = zip(*map(for_workers, programs), strict=True)
        shared = [x if axis is None else None for x, axis in zip(operands, layout.cut, strict=True)]
        job = Job(ready, constants, shared)
        chunks = list(map(Chunk, layout.kinds, layout.pieces(operands)))
        if _is_in_chunk.get():  # From a callback. Waiting for busy workers might never end.
            return layout.combined([run_chunk(job, chunk) for chunk in chunks])
        if executor is None or isinstance(executor, ThreadPoolExecutor):
            return layout.combined(_on_executor(executor or _default_threads(), job, chunks))
        job.programs = [each.packed() for each in ready]
        return layout.combined(
            (_on_dask if _is_dask(executor) else _on_executor)(executor, job, chunks)
        )
