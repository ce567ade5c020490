"""Runs a function of a test module in an interpreter of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

ROOT = Path(__file__).parents[2]
_SECONDS_UNTIL_HUNG = 150


def _kill(child):
    """With the processes that it started, which would hold its pipe open."""
    if sys.platform == "win32":
        child.kill()
    elif child.returncode is None:
        os.killpg(child.pid, signal.SIGKILL)


@contextlib.contextmanager
def started(function, *arguments, folder=ROOT, **environment):
    """The process, with its output on a pipe. If it hangs it is killed, which ends the output."""
    module = ".".join(Path(function.__code__.co_filename).relative_to(ROOT).with_suffix("").parts)
    code = f"import {module} as m; m.{function.__name__}(*{arguments!r})"
    path = os.pathsep.join(map(str, [folder, ROOT]))
    with subprocess.Popen(
        [sys.executable, "-u", "-X", "faulthandler", "-c", code],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path} | environment,
        stdout=subprocess.PIPE,
        text=True,
        process_group=None if sys.platform == "win32" else 0,
    ) as child:
        (watchdog := threading.Timer(_SECONDS_UNTIL_HUNG, _kill, [child])).start()
        try:
            yield child
        finally:
            watchdog.cancel()
            _kill(child)


def output_of(function, *arguments, **options):
    """The lines that it prints. It must end well."""
    with started(function, *arguments, **options) as child:
        lines = child.stdout.read().splitlines()
        assert child.wait() == 0, lines
    return lines
