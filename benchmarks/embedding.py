"""Compares making GPT-2's embedding table with NumPy's draw of as many numbers.

    python embedding.py
"""

import time
import tracemalloc

import numpy as np

from funcgrad import nn, random

SHAPE = (50257, 768)


def ours():
    return nn.Embedding(*SHAPE, key=random.key(0)).weight


def numpys():
    return np.random.default_rng(0).standard_normal(SHAPE, np.float32)


def seconds(make):
    start = time.process_time()
    make()
    return time.process_time() - start


def main():
    best, peer = np.min([[seconds(ours), seconds(numpys)] for _ in range(3)], axis=0)
    tracemalloc.start()
    size, peak = ours().nbytes, tracemalloc.get_traced_memory()[1]
    print(f"{best:.2f} s, {best / peer:.1f} times NumPy's; {peak / size:.2f} tables of memory")


if __name__ == "__main__":
    main()
