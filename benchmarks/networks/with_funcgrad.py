"""The networks in funcgrad.nn. Their initial weights are every library's."""

import numpy as np

import funcgrad as fg
from funcgrad import nn, random
from funcgrad.nn.naming import named_leaves
from networks import BLOCKS, HEADS, LEARNING_RATE

VOCABULARY, CONTEXT, WIDTH = 96, 64, 64


class Convolutional(nn.Module):
    def __init__(self, key):
        keys = random.split(key, 3)
        self.convs = [nn.Conv(1, 16, 5, key=keys[0]), nn.Conv(16, 32, 5, key=keys[1])]
        self.head = nn.Linear(512, 10, key=keys[2])

    def __call__(self, x):
        for conv in self.convs:
            x = nn.relu(nn.max_pool(conv(x), 2))
        return self.head(x.reshape(len(x), -1))


class Block(nn.Module):
    def __init__(self, key):
        keys = random.split(key)
        self.norms = [nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)]
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, key=keys[0])
        self.mlp = nn.MLP([WIDTH, 4 * WIDTH, WIDTH], key=keys[1], activation=nn.gelu)

    def __call__(self, x):
        x = x + self.attention(self.norms[0](x), causal=True)
        return x + self.mlp(self.norms[1](x))


class Transformer(nn.Module):
    def __init__(self, key):
        keys = random.split(key, 3 + BLOCKS)
        self.embedding = nn.Embedding(VOCABULARY, WIDTH, key=keys[0])
        self.positions = random.normal(keys[1], (CONTEXT, WIDTH), np.float32)
        self.blocks = [Block(key) for key in keys[3:]]
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, key=keys[2])

    def __call__(self, tokens):
        x = self.embedding(tokens) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


MODELS = {
    "mlp": lambda key: nn.MLP([784, 256, 128, 10], key=key),
    "conv": Convolutional,
    "transformer": Transformer,
}


def problem(network):
    """The weights by name, and one batch of inputs and labels."""
    generator = np.random.default_rng(0)
    if network == "transformer":
        inputs, labels = generator.integers(0, VOCABULARY, (2, 16, CONTEXT))
    else:
        shape = (64, 784) if network == "mlp" else (64, 1, 28, 28)
        inputs, labels = generator.random(shape, np.float32), generator.integers(0, 10, 64)
    return named_leaves(MODELS[network](random.key(0)))[0], inputs, labels


def loss(model, inputs, labels):
    return nn.cross_entropy_loss(model(inputs), labels, axis=-1)


def prepare(network, weights, inputs, labels):
    names, structure = named_leaves(MODELS[network](random.key(0)))
    model, optimiser = fg.tree.unflatten(structure, map(weights.get, names)), nn.Adam(LEARNING_RATE)
    state = optimiser.init(model)

    @fg.jit
    def update(model, state, inputs, labels):
        value, grads = fg.value_and_grad(loss)(model, inputs, labels)
        return *optimiser.step(model, grads, state), value

    def step():
        nonlocal model, state
        model, state, value = update(model, state, inputs, labels)
        return float(value)

    # After one step Adam's mean is a tenth of the gradient, so this checks the code that is timed.
    means = update(model, state, inputs, labels)[1].buffers["mean"]
    return {name: 10 * mean for name, mean in means.items()}, step
