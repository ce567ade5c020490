"""Trains a character-level transformer, and compares its held-out loss with a bigram model's."""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import funcgrad as fg
from funcgrad import nn, random

CONTEXT, WIDTH, BATCH = 64, 64, 16


class Block(nn.Module):
    norms: list[nn.LayerNorm]
    attention: nn.MultiheadAttention
    mlp: nn.MLP

    def __init__(self, key):
        keys = random.split(key)
        self.norms = [nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)]
        self.attention = nn.MultiheadAttention(WIDTH, 4, key=keys[0])
        self.mlp = nn.MLP([WIDTH, 4 * WIDTH, WIDTH], key=keys[1], activation=nn.gelu)

    def __call__(self, x):
        x = x + self.attention(self.norms[0](x), causal=True)
        return x + self.mlp(self.norms[1](x))


class Transformer(nn.Module):
    embedding: nn.Embedding
    positions: np.ndarray
    layers: nn.Sequential

    def __init__(self, vocabulary, key):
        keys = random.split(key, 5)
        self.embedding = nn.Embedding(vocabulary, WIDTH, key=keys[0])
        self.positions = 0.1 * random.normal(keys[1], (CONTEXT, WIDTH), np.float32)
        head = nn.Linear(WIDTH, vocabulary, key=keys[2])
        self.layers = nn.Sequential(Block(keys[3]), Block(keys[4]), nn.LayerNorm(WIDTH), head)

    def __call__(self, tokens):
        return self.layers(0.1 * self.embedding(tokens) + self.positions[: tokens.shape[-1]])


@fg.jit
def loss(model, windows):
    return nn.cross_entropy_loss(model(windows[:, :-1]), windows[:, 1:], axis=-1)


@fg.jit
def step(optimiser, model, state, windows):
    value, grads = fg.value_and_grad(loss)(model, windows)
    return *optimiser.step(model, nn.clip_by_global_norm(grads, 1.0), state), value


@fg.jit
def extend(model, tokens, key):
    return np.append(tokens[1:], random.categorical(key, model(tokens)[-1] / 0.8))


def bigram_loss(train, windows, vocabulary):
    counts = np.full((vocabulary, vocabulary), 0.1)
    np.add.at(counts, (train[:-1], train[1:]), 1)
    return -np.log(counts / counts.sum(1, keepdims=True))[windows[:, :-1], windows[:, 1:]].mean()


def read_text(file):
    if file:
        return file.read_text(encoding="utf-8")
    # The help topics overlap, and a repeated paragraph would leak into the held-out part.
    paragraphs = (
        " ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n")
    )
    return "\n".join(dict.fromkeys(paragraphs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's help topics)")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default="transformer.png")
    options = parser.parse_args()

    alphabet, tokens = np.unique(list(read_text(options.text)), return_inverse=True)
    train, held_out = np.split(tokens, [len(tokens) * 9 // 10])
    if len(held_out) <= CONTEXT:
        parser.error(f"the text needs at least {10 * (CONTEXT + 1)} characters")
    windows = np.lib.stride_tricks.sliding_window_view(train, CONTEXT + 1)
    held_out = np.lib.stride_tricks.sliding_window_view(held_out, CONTEXT + 1)[::CONTEXT]
    model_key, data_key, sample_key = random.split(random.key(options.seed), 3)
    model = Transformer(len(alphabet), model_key)
    optimiser = nn.AdamW(nn.WarmUp(nn.CosineDecay(6e-3, options.steps), 50))
    state, losses = optimiser.init(model), []

    starts = random.randint(data_key, (options.steps, BATCH), 0, len(windows))
    for number in (bar := trange(options.steps, unit="step")):
        model, state, value = step(optimiser, model, state, windows[starts[number]])
        losses.append(value)
        bar.set_postfix(loss=value, refresh=False)
    ours = sum(len(x) * loss(model, x) for x in nn.DataLoader(held_out, BATCH)) / len(held_out)
    baseline = bigram_loss(train, held_out, len(alphabet))
    print(f"held-out loss {ours:.3f}, bigram {baseline:.3f} (nats per character)")

    recent = held_out[0, :CONTEXT]
    for key in random.split(sample_key, 200):
        recent = extend(model, recent, key)
        print(alphabet[recent[-1]], end="")
    print()

    figure, axes = plt.subplots(layout="constrained")
    axes.plot(losses, label="training", linewidth=0.5)
    axes.axhline(baseline, color="gray", label="bigram, held out")
    axes.axhline(ours, color="black", label="transformer, held out")
    axes.set(xlabel="step", ylabel="nats per character")
    axes.legend()
    figure.savefig(options.plot)
    print(f"plotted in {options.plot}")


if __name__ == "__main__":
    main()
