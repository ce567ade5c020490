"""The networks in eager PyTorch, with its fused attention and fused Adam."""

import torch
from torch.nn import functional

from networks import BLOCKS, HEADS, LEARNING_RATE


def linear(weights, name, x):
    return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def layer_norm(weights, name, x):
    return functional.layer_norm(
        x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"]
    )


def mlp(weights, x):
    for layer in range(2):
        x = linear(weights, f"layers.{layer}", x).relu()
    return linear(weights, "layers.2", x)


def conv(weights, x):
    for name in ("convs.0", "convs.1"):
        x = functional.conv2d(x, weights[f"{name}.weight"], weights[f"{name}.bias"])
        x = functional.max_pool2d(x, 2).relu()
    return linear(weights, "head", x.flatten(1))


def attention(weights, name, x):
    packed = functional.linear(
        x, weights[f"{name}.in_proj_weight"], weights[f"{name}.in_proj_bias"]
    )
    q, k, v = packed.reshape(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return linear(weights, f"{name}.out_proj", mixed.transpose(1, 2).reshape(x.shape))


def transformer(weights, tokens):
    x = functional.embedding(tokens, weights["embedding.weight"]) + weights["positions"]
    for name in (f"blocks.{number}" for number in range(BLOCKS)):
        x = x + attention(weights, f"{name}.attention", layer_norm(weights, f"{name}.norms.0", x))
        hidden = linear(weights, f"{name}.mlp.layers.0", layer_norm(weights, f"{name}.norms.1", x))
        x = x + linear(weights, f"{name}.mlp.layers.1", functional.gelu(hidden))
    return linear(weights, "head", layer_norm(weights, "norm", x))


def prepare(network, weights, inputs, labels):
    # Decaying averages would otherwise turn subnormal, and slow the later steps.
    torch.set_flush_denormal(True)
    forward = {"mlp": mlp, "conv": conv, "transformer": transformer}[network]
    weights = {name: torch.tensor(x, requires_grad=True) for name, x in weights.items()}
    inputs, labels = torch.tensor(inputs), torch.tensor(labels).flatten()
    optimiser = torch.optim.Adam(weights.values(), LEARNING_RATE, fused=True)

    def backward():
        optimiser.zero_grad()
        value = functional.cross_entropy(forward(weights, inputs).flatten(0, -2), labels)
        value.backward()
        return value.item()

    def step():
        value = backward()
        optimiser.step()
        return value

    backward()
    return {name: x.grad.numpy().copy() for name, x in weights.items()}, step
