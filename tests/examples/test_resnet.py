"""The ResNet example reads PyTorch's weights and gives PyTorch's logits.

The weights are random, unless RESNET_WEIGHTS names a file such as timm/resnet18.a1_in1k's.
"""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
files = pytest.importorskip("safetensors.torch")
layers = torch.nn


class Block(layers.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = layers.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = layers.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = layers.BatchNorm2d(outputs), layers.BatchNorm2d(outputs)
        shortcut = layers.Conv2d(inputs, outputs, 1, 2, bias=False), layers.BatchNorm2d(outputs)
        self.downsample = layers.Sequential(*(shortcut if stride > 1 else ()))

    def forward(self, x):
        return (self.downsample(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))).relu()


def in_pytorch():
    model = layers.Sequential()
    model.conv1, model.bn1 = layers.Conv2d(3, 64, 7, 2, 3, bias=False), layers.BatchNorm2d(64)
    model.relu, model.shrink = layers.ReLU(), layers.MaxPool2d(3, 2, 1)
    for n, (a, b) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        model.add_module(f"layer{n}", layers.Sequential(Block(a, b), Block(b, b)))
    model.pool, model.flatten = layers.AdaptiveAvgPool2d(1), layers.Flatten()
    model.fc = layers.Linear(512, 1000)
    return model


def test_logits_are_pytorchs(tmp_path, monkeypatch):
    for needed in ("huggingface_hub", "matplotlib", "tqdm"):
        pytest.importorskip(needed)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    resnet = importlib.import_module("resnet")
    torch.manual_seed(0)
    theirs, images = in_pytorch(), torch.rand(2, 3, 64, 64)
    scaled = (images - torch.tensor(resnet.MEAN)[:, None, None]).div(
        torch.tensor(resnet.DEVIATION)[:, None, None]
    )
    with torch.no_grad():
        if path := os.environ.get("RESNET_WEIGHTS"):
            theirs.load_state_dict(files.load_file(path))
        else:
            theirs(scaled)  # So that the statistics are not the first ones.
            files.save_file(theirs.state_dict(), path := tmp_path / "model.safetensors")
        expected = theirs.eval()(scaled)
    model, statistics = resnet.pretrained(path)
    logits = model(images.numpy(), statistics, training=False)[0]
    np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-5)
