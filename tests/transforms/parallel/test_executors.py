"""Processes and a Dask cluster on loopback: answers, errors, traffic, and a worker's death."""

import logging
import multiprocessing
import os
import threading
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.scipy import special
from funcgrad.transforms.parallel import worker_programs

RNG = np.random.default_rng(0)
W, XS = RNG.normal(size=(3, 3)), RNG.normal(size=(7, 3))


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="module")
def fork():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            warnings.filterwarnings("ignore", ".*JAX is multithreaded", RuntimeWarning)
            # The workers start here, in the middle of a trace.
            fg.grad(lambda x: fg.parallel_map(np.sin, executor=executor)(x).sum())(XS[:2])
        yield executor


@pytest.fixture(scope="module")
def spawn():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "fork", "spawn", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


def test_values_and_both_modes(executor):
    unsent = threading.Lock()  # The function and its rules stay with the caller.

    @fg.custom_jvp
    def squash(x):
        with unsent:
            return special.erf(x)

    squash.defjvp(lambda p, t: (squash(*p), t[0] * 2 / np.sqrt(np.pi) * np.exp(-(p[0] ** 2))))

    def example(w, x):
        return fg.scan(lambda total, v: (total + v, None), 0.0, squash(w @ x))[0]

    def loss(w):
        return fg.parallel_map(example, (None, 0), executor=executor)(w, XS).mean()

    slope = (2 / np.sqrt(np.pi) * np.exp(-((XS @ W.T) ** 2))).T @ XS / len(XS)
    value, gradient = fg.jit(fg.value_and_grad(loss))(W)
    assert_allclose(value, special.erf(XS @ W.T).sum(1).mean())
    assert_allclose(gradient, slope)
    assert_allclose(fg.jvp(loss, (W,), (W.T,))[1], np.sum(slope * W.T))


def test_errors_arrive_with_their_tracebacks(executor):
    def refuse_three(n):
        if n == 3:
            raise ZeroDivisionError("not three")
        return n

    def f(n):
        return fg.callback(refuse_three, n, n) * XS[0, 0]

    mapped = fg.parallel_map(f, executor=executor)
    with pytest.raises(ZeroDivisionError, match="not three") as caught:
        mapped(np.arange(4))
    assert "in refuse_three" in "".join(traceback.format_exception(caught.value))
    assert_allclose(mapped(np.arange(4, 8)), np.arange(4, 8) * XS[0, 0])
    with pytest.raises(IndexError, match=r"test_executors.py:\d+ .* index 5 is out of bounds"):
        fg.parallel_map(lambda x, n: x[n], executor=executor)(XS[:4], np.array([0, 1, 2, 5]))


def test_a_callback_sees_its_variables_as_they_are_now(fork):
    table = {"scale": 2.0}
    mapped = fg.parallel_map(
        lambda x: fg.callback(lambda v: v * table["scale"], x, x), executor=fork
    )
    assert_allclose(mapped(XS[:2]), 2 * XS[:2])
    table["scale"] = 3.0
    assert_allclose(mapped(XS[:2]), 3 * XS[:2])
    table["lock"] = threading.Lock()
    with pytest.raises(TypeError, match="test_executors.py.*cannot be pickled"):
        mapped(XS[:2])


def test_shared_data_travels_once_and_workers_compile_once(dask):
    def counts(dask_worker):
        fetched = sum(entry["total"] > 0 for entry in dask_worker.transfer_incoming_log)
        return np.array([worker_programs._unpacked.cache_info().misses, fetched])

    dask.wait_for_workers(2)
    before = dask.run(counts)
    for scale in (0.3, 0.7, 1.1):
        table = RNG.normal(size=(500_000, 3))  # More than Dask sends without a warning.
        mapped = fg.parallel_map(lambda x, t=table, s=scale: s * np.max(t @ x), executor=dask)
        assert_allclose(mapped(XS[:4]), scale * np.max(table @ XS[:4].T, axis=0))
    compiled, fetched = np.transpose([x - before[worker] for worker, x in dask.run(counts).items()])
    assert list(compiled) == [1, 1]
    assert fetched.sum() <= 3  # One worker is given each call's job, and the other fetches it.


def test_a_worker_may_die(dask, tmp_path):
    def die_once(x):
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return x
        os._exit(1)

    def loss(w):
        def example(x):
            return np.sin(w @ fg.callback(die_once, x, x))

        return fg.parallel_map(example, executor=dask)(XS[:4]).sum()

    value, gradient = fg.value_and_grad(loss)(W)
    assert (tmp_path / "died").exists()
    assert_allclose(value, np.sin(XS[:4] @ W.T).sum())
    assert_allclose(gradient, np.cos(XS[:4] @ W.T).T @ XS[:4])


def test_a_function_with_a_constant_slice_reaches_a_process(spawn):
    def f(x, i):
        return x[1:][i] + fg.callback(lambda y: y[:2].sum(), x[0], x)

    mapped = fg.parallel_map(f, (0, None), executor=spawn)
    assert_allclose(mapped(XS, 1), XS.sum(1))
    with pytest.raises(IndexError, match=r"x\[1:\]\[i\]"):
        mapped(XS, 2)
