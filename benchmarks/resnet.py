"""A ResNet-18 training step on four 224 x 224 images, beside the same step in PyTorch.

    python resnet.py

Each library runs in a process of its own, from the same weights. Their losses must agree.
"""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from first_calls import ResNet, batch, training_step

import funcgrad as fg
from funcgrad import nn, random

STEPS, RATE = 8, 1e-3


def with_funcgrad(model, images, labels):
    optimiser = nn.SGD(RATE, momentum=0.9)
    step, state = fg.jit(training_step(optimiser)), optimiser.init(model)
    while True:
        loss, model, state = step(model, state, images, labels)
        yield float(loss)


def with_torch(model, images, labels):
    import torch
    from torch.nn import functional

    model = fg.tree.map(lambda x: torch.tensor(x, requires_grad=True), model)
    optimiser = torch.optim.SGD(fg.tree.leaves(model), RATE, momentum=0.9)
    images, labels = torch.tensor(images), torch.tensor(labels)

    def normalised(layer, x):
        conv, norm = layer.conv, layer.norm
        x = functional.conv2d(x, conv.weight, conv.bias, conv.stride, conv.weight.shape[-1] // 2)
        return functional.batch_norm(x, None, None, norm.weight, norm.bias, training=True)

    while True:
        x = functional.max_pool2d(normalised(model.stem, images).relu(), 3, 2, 1)
        for block in model.blocks:
            skipped = normalised(block.skip, x) if block.skip else x
            x = (normalised(block.second, normalised(block.first, x).relu()) + skipped).relu()
        scores = functional.linear(x.mean((2, 3)), model.head.weight, model.head.bias)
        loss = functional.cross_entropy(scores, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


def measure(library):
    """The first step's time, the median of the others', and the losses."""
    fg.jit(lambda x: x + x)(np.ones(3))
    steps, times, losses = library(ResNet(random.key(0)), *batch()), [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        losses.append(next(steps))
        times.append(time.perf_counter() - start)
    return times[0], statistics.median(times[1:]), losses


if __name__ == "__main__":
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        (first, ours, losses), (_, theirs, expected) = pool.map(
            measure, [with_funcgrad, with_torch]
        )
    np.testing.assert_allclose(losses[:3], expected[:3], 1e-2)
    print(f"step {1e3 * ours:.0f} ms, PyTorch's {1e3 * theirs:.0f} ms, ratio {theirs / ours:.2f}")
    print(f"compiling {first - ours:.2f} s, or {(first - ours) / theirs:.1f} of PyTorch's steps")
