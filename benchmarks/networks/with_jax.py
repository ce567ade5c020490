"""The networks in JAX, at its best: channels last, data on the device, and buffers donated."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from networks import BLOCKS, HEADS, LEARNING_RATE


def linear(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def layer_norm(weights, name, x):
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)
    return centred * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def mlp(weights, x):
    for layer in range(2):
        x = jax.nn.relu(linear(weights, f"layers.{layer}", x))
    return linear(weights, "layers.2", x)


def conv(weights, x):
    x = x.transpose(0, 2, 3, 1)
    for name in ("convs.0", "convs.1"):
        kernel, layout = weights[f"{name}.weight"].transpose(2, 3, 1, 0), ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=layout)
        count, height, width, channels = x.shape
        windows = (x + weights[f"{name}.bias"]).reshape(
            count, height // 2, 2, width // 2, 2, channels
        )
        x = jax.nn.relu(windows.max((2, 4)))
    return linear(weights, "head", x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def attention(weights, name, x):
    packed = x @ weights[f"{name}.in_proj_weight"].T + weights[f"{name}.in_proj_bias"]
    q, k, v = packed.reshape(*x.shape[:2], 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), q @ k.mT / q.shape[-1] ** 0.5, -jnp.inf)
    mixed = jax.nn.softmax(scores) @ v
    return linear(weights, f"{name}.out_proj", mixed.swapaxes(1, 2).reshape(x.shape))


def transformer(weights, tokens):
    x = weights["embedding.weight"][tokens] + weights["positions"]
    for name in (f"blocks.{number}" for number in range(BLOCKS)):
        x = x + attention(weights, f"{name}.attention", layer_norm(weights, f"{name}.norms.0", x))
        hidden = linear(weights, f"{name}.mlp.layers.0", layer_norm(weights, f"{name}.norms.1", x))
        x = x + linear(weights, f"{name}.mlp.layers.1", jax.nn.gelu(hidden, approximate=False))
    return linear(weights, "head", layer_norm(weights, "norm", x))


def prepare(network, *problem):
    forward = {"mlp": mlp, "conv": conv, "transformer": transformer}[network]
    weights, inputs, labels = jax.device_put(problem)

    def loss(weights, inputs, labels):
        logs = jax.nn.log_softmax(forward(weights, inputs))
        return -jnp.take_along_axis(logs, labels[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(run, inputs, labels):
        weights, means, squares, taken = run
        value, grads = jax.value_and_grad(loss)(weights, inputs, labels)
        means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda square, g: 0.999 * square + 0.001 * g * g, squares, grads)
        stride, correction = LEARNING_RATE / (1 - 0.9**taken), jax.lax.rsqrt(1 - 0.999**taken)

        def move(x, mean, square):
            return x - stride * mean / (jnp.sqrt(square) * correction + 1e-8)

        return (jax.tree.map(move, weights, means, squares), means, squares, taken + 1), value

    def start():
        zeros = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
        return jax.tree.map(jnp.copy, weights), *zeros, jnp.float32(1)

    run = start()

    def step():
        nonlocal run
        run, value = update(run, inputs, labels)
        return float(value)

    means = update(start(), inputs, labels)[0][1]
    return {name: 10 * np.asarray(mean) for name, mean in means.items()}, step
