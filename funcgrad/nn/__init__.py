"""Neural networks as immutable pytrees, and what it takes to train them."""

from funcgrad.nn.activations import (
    gelu,
    hardswish,
    leaky_relu,
    log_softmax,
    logsumexp,
    one_hot,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from funcgrad.nn.attending import MultiheadAttention, attention
from funcgrad.nn.convolution import conv, conv_transpose
from funcgrad.nn.convolutional import Conv, ConvTranspose
from funcgrad.nn.dropping import Dropout, dropout
from funcgrad.nn.linear import MLP, Embedding, Linear
from funcgrad.nn.loader import DataLoader
from funcgrad.nn.losses import (
    bce_loss,
    bce_with_logits_loss,
    cross_entropy_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from funcgrad.nn.mnist import load_mnist
from funcgrad.nn.module import Module, freeze, unfreeze
from funcgrad.nn.normalisation import BatchNorm, LayerNorm, WeightNorm, layer_norm
from funcgrad.nn.optimisers import SGD, Adam, AdamW, clip_by_global_norm, global_norm
from funcgrad.nn.pooling import avg_pool, max_pool
from funcgrad.nn.recurrent import GRU, LSTM
from funcgrad.nn.saving import load, save
from funcgrad.nn.schedules import CosineDecay, StepDecay, WarmUp
from funcgrad.nn.sequential import Sequential
from funcgrad.nn.state_dicts import load_state_dict, state_dict

__all__ = [
    "Adam",
    "AdamW",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "CosineDecay",
    "DataLoader",
    "Dropout",
    "Embedding",
    "GRU",
    "LSTM",
    "LayerNorm",
    "Linear",
    "MLP",
    "Module",
    "MultiheadAttention",
    "SGD",
    "Sequential",
    "StepDecay",
    "WarmUp",
    "WeightNorm",
    "attention",
    "avg_pool",
    "bce_loss",
    "bce_with_logits_loss",
    "clip_by_global_norm",
    "conv",
    "conv_transpose",
    "cross_entropy_loss",
    "dropout",
    "freeze",
    "gelu",
    "global_norm",
    "hardswish",
    "layer_norm",
    "leaky_relu",
    "load",
    "load_mnist",
    "load_state_dict",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "relu",
    "save",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "state_dict",
    "tanh",
    "unfreeze",
]


__dir__ = __all__.copy
