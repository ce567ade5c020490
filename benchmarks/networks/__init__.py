"""The networks of training.py, written once for each library in its own idiom.

`prepare(network, weights, inputs, labels)` gives the first gradients by name, and a function that
takes one Adam step and returns the loss. Weights are named and laid out as in PyTorch.
"""

HEADS, BLOCKS = 4, 2
LEARNING_RATE = 1e-3
