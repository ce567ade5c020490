"""However a transform ends, it leaves no trace open and no array locked."""

import contextvars
import itertools
import sys

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.core.constants import COPY_LIMIT


def interrupted(work, count):
    """Raises KeyboardInterrupt at the `count`th place where Python looks for signals, if any."""
    places = itertools.count()

    def interrupt(frame, event, callee):
        file = frame.f_code.co_filename
        is_place = event in ("call", "c_return") and file.endswith(("trace.py", "constants.py"))
        is_lock = "_thread" in repr(callee)  # Python's own `with` cannot be mended from here.
        if (
            is_place
            and not is_lock
            and frame.f_code.co_name != "<genexpr>"
            and next(places) == count
        ):
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        work()
    except KeyboardInterrupt as error:
        return error  # Kept with its frames, as a notebook keeps it.
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("transform", [fg.grad, fg.vmap, lambda f: fg.vmap(fg.grad(f))])
def test_ctrl_c_at_any_place(transform):
    table = np.ones(COPY_LIMIT // 8 + 1)
    f = transform(lambda x: np.sum(np.sum(x) * table))
    f(np.ones(2))
    for count in itertools.count():
        error = interrupted(lambda: f(np.ones(2)), count)
        assert type(fnp.zeros(2)) is np.ndarray and table.flags.writeable, count
        if error is None:
            break
    assert count > 10


def test_a_context_copied_in_a_trace_is_untraced_once_it_ends():
    contexts = []
    fg.grad(lambda x: contexts.append(contextvars.copy_context()) or x)(1.0)
    for f in (fnp.zeros_like, fg.grad(np.sum), fg.jit(np.sin)):
        assert type(contexts[0].run(f, np.ones(3))) is np.ndarray
