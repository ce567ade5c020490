"""`parallel_map`: what `vmap` means, in chunks that run on threads, processes or a Dask cluster.

`mapping` traces the user's function, and `chunks` defines the equation that this leaves. `rules`
turn that equation into others of its kind, so derivatives are parallel too. `executors` hand the
chunks out, and `worker_programs` is what a worker is given to compile.
"""

from funcgrad.transforms.parallel import chunks as _chunks
from funcgrad.transforms.parallel import executors, rules
from funcgrad.transforms.parallel.mapping import parallel_map

__all__ = ["parallel_map"]

_primitive = _chunks.over_chunks
_primitive.evaluate = executors.run
_primitive.forward, _primitive.reverse, _primitive.batch = rules.forward, rules.reverse, rules.batch
_primitive.takes_masks = True
