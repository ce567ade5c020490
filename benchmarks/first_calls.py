"""The first call of a ResNet-18 training step, compiled afresh and then taken from the disk.

    python first_calls.py

Each call is made in a new process, and includes tracing and one step on four 224 x 224 images.
Loading Numba and the compiler, which any first `jit` does, is timed apart. Each figure is the
best of five rounds.
"""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import funcgrad as fg
from funcgrad import nn, random

ROUNDS = 5


class Normalised(nn.Module):
    def __init__(self, inputs, outputs, size, stride, key):
        self.conv = nn.Conv(inputs, outputs, size, stride=stride, padding=size // 2, key=key)
        self.norm = nn.BatchNorm(outputs)

    def __call__(self, x):
        return self.norm(self.conv(x), self.norm.init_state(), training=True)[0]


class Residual(nn.Module):
    def __init__(self, inputs, outputs, key):
        keys, stride = random.split(key, 3), outputs // inputs
        self.first = Normalised(inputs, outputs, 3, stride, keys[0])
        self.second = Normalised(outputs, outputs, 3, 1, keys[1])
        self.skip = Normalised(inputs, outputs, 1, stride, keys[2]) if stride > 1 else None

    def __call__(self, x):
        return nn.relu(self.second(nn.relu(self.first(x))) + (self.skip(x) if self.skip else x))


class ResNet(nn.Module):
    def __init__(self, key):
        keys, widths = random.split(key, 10), [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.stem = Normalised(3, 64, 7, 2, keys[8])
        self.blocks = list(map(Residual, widths, widths[1:], keys))
        self.head = nn.Linear(512, 1000, key=keys[9])

    def __call__(self, x):
        x = nn.max_pool(nn.relu(self.stem(x)), 3, stride=2, padding=1)
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean((2, 3)))


def batch():
    return np.random.default_rng(0).random((4, 3, 224, 224), np.float32), np.arange(4)


def training_step(optimiser):
    def step(model, state, images, labels):
        loss, grads = fg.value_and_grad(lambda m: nn.cross_entropy_loss(m(images), labels))(model)
        return loss, *optimiser.step(model, grads, state)

    return step


def first_call(cache):
    model, optimiser = ResNet(random.key(0)), nn.SGD(0.1, momentum=0.9)
    step = fg.jit(training_step(optimiser), cache=cache)
    state, data, start = optimiser.init(model), batch(), time.perf_counter()
    fg.jit(np.negative)(np.ones(3))
    started = time.perf_counter()
    loss = step(model, state, *data)[0]
    return started - start, time.perf_counter() - started, loss


def one_round():
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as os.environ["FUNCGRAD_CACHE_DIR"],
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        return list(pool.map(first_call, [False, True, True]))


if __name__ == "__main__":
    start_ups, seconds, losses = np.transpose([one_round() for _ in range(ROUNDS)], (2, 0, 1))
    assert np.ptp(losses) == 0
    best = seconds.min(0)
    for name, each in zip(["without a cache", "filling it", "from it"], best, strict=True):
        print(f"{name:16} {each:6.2f} s  {each / best[0]:5.3f}")
    print(f"{'start-up, besides':16} {start_ups.min():5.2f} s")
