"""`DataLoader`: batches from arrays held in memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from funcgrad import random, tree
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Tree, count
from funcgrad.nn.naming import named_leaves


class DataLoader:
    """Iterates over a pytree of arrays in batches along their first axis.

    Each pass adds one to `epoch`. The shuffled order depends only on `seed` and `epoch`, so setting
    `epoch` resumes a run. Batches are copies.

    Args:
        data: A pytree of arrays with one length along their first axis.
        batch_size: The number of examples in a batch.
        shuffle: Take a new order in each pass.
        drop_last: Leave out a last batch that is short.
        seed: Decides the orders.

    Examples:
        >>> list(nn.DataLoader(np.arange(5), 2))
        [array([0, 1]), array([2, 3]), array([4])]
    """

    def __init__(
        self,
        data: Tree,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
    ) -> None:
        self.batch_size = count(batch_size, "batch_size")
        self.shuffle, self.drop_last, self.epoch = shuffle, drop_last, 0
        self._key = random.key(seed)
        leaves, self._structure = named_leaves(data)
        arrays = {name: np.asanyarray(leaf) for name, leaf in leaves.items()}
        self._size = _shared_length(arrays)
        self._arrays = list(arrays.values())

    def __len__(self) -> int:
        """The number of batches in one pass."""
        whole, rest = divmod(self._size, self.batch_size)
        return whole + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Tree]:
        if self.shuffle:
            order = random.permutation(random.fold_in(self._key, self.epoch), self._size)
        else:
            order = np.arange(self._size)
        self.epoch += 1
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            rows = order[start : start + self.batch_size]
            yield tree.unflatten(self._structure, [array[rows] for array in self._arrays])


def _shared_length(arrays: dict[str, np.ndarray]) -> int:
    fix = "Give arrays with one row for each example. Convert a list with np.array first."
    if not arrays:
        raise ValueError(explain("gives DataLoader no arrays", fix))
    first = next(iter(arrays))
    for name, array in arrays.items():
        if not array.shape:
            raise StructureError(explain(f"gives DataLoader a scalar as leaf {name}", fix))
        if len(array) != len(arrays[first]):
            problem = (
                f"gives DataLoader {len(arrays[first])} rows in leaf {first}, "
                f"but {len(array)} in leaf {name}"
            )
            raise StructureError(explain(problem, fix))
    return len(arrays[first])
