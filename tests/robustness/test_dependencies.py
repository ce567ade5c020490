"""The private names of other projects that we rely on, each in one file."""

import os
import pkgutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import funcgrad as fg

PRIVATE = {
    "numpy:_NoValue": "np._NoValue",
    **{
        f"numpy.linalg:_linalg.{name}Result": "linalg._linalg"
        for name in ("QR", "Eig", "Eigh", "SVD", "Slogdet")
    },
    "scipy.integrate._ivp.ivp:OdeResult": "_ivp.ivp",
    "scipy.integrate._ivp.ivp:MESSAGES": "_ivp.ivp",
    "scipy.special.cython_special:__pyx_capi__": "__pyx_capi__",
    "llvmlite.binding.ffi:lib._lock._lock.acquire": "lib._lock",
    "llvmlite.binding.ffi:lib.LLVMPY_TargetMachineEmitToMemory._cfn": "._cfn",
}


def users_of(text):
    files = Path(fg.__file__).parent.rglob("*.py")
    return [file.name for file in files if text in file.read_text(encoding="utf-8")]


@pytest.mark.parametrize("name", PRIVATE)
def test_a_private_name_is_still_there(name):
    (user,) = users_of(PRIVATE[name])
    try:
        pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        pytest.fail(f"{name} has moved, and {user} needs it")


def test_an_executor_still_tells_its_size():
    assert users_of("_max_workers") == ["executors.py"]
    assert ThreadPoolExecutor(3)._max_workers == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_lock_can_still_be_reset_after_a_fork():
    assert users_of("_at_fork_reinit") == users_of("register_at_fork") == ["fork.py"]
    (lock := threading.RLock()).acquire()
    lock._at_fork_reinit()
    with pytest.raises(RuntimeError):
        lock.release()
