"""Long runs: `python -m tests.fuzz --count 20000` prints each failing program as a script.

Programs run in a child process, so that a crash or a hang is reported like any other failure.
"""

import argparse
import collections
import faulthandler
import gc
import multiprocessing
import textwrap
import time
import traceback
from random import Random

import numpy as np

from tests.fuzz.checks import check
from tests.fuzz.programs import generate
from tests.fuzz.shrinking import shrink
from tests.validation import validate_every_pass

_SECONDS_FOR_ONE, _BETWEEN_TALLIES = 300, 500


def _work(seeds, shrinks, connection):
    faulthandler.enable()
    validate_every_pass()
    np.set_printoptions(threshold=20)
    gc.set_threshold(50_000)
    for seed in seeds:
        faulthandler.dump_traceback_later(_SECONDS_FOR_ONE, exit=True)
        program = generate(Random(seed))
        try:
            outcome = check(program) or "passed", None
        except Exception:
            problem = textwrap.indent(traceback.format_exc(limit=-3), "# ")
            outcome = "failed", problem + (shrink(program) if shrinks else program).script()
        connection.send(outcome)


def _outcomes(seeds, shrinks):
    """For each seed in turn, a word for what happened, and a script if the program failed."""
    context = multiprocessing.get_context("spawn")
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(seeds, shrinks, sender), daemon=True)
        child.start()
        sender.close()
        while seeds:
            seed, seeds = seeds[0], seeds[1:]
            try:
                yield receiver.recv()
            except EOFError:
                child.join()
                yield "crashed", f"# exit code {child.exitcode}\n{generate(Random(seed)).script()}"
                break


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--shrink", action="store_true", help="shorten the programs that fail")
    start, options = time.perf_counter(), parser.parse_args()
    seeds, tally = range(options.first, options.first + options.count), collections.Counter()
    for seed, (outcome, script) in zip(seeds, _outcomes(seeds, options.shrink), strict=True):
        tally[outcome] += 1
        if script:
            print(f"# Seed {seed} {outcome}.\n{script}\n", flush=True)
        if not tally.total() % _BETWEEN_TALLIES or seed == seeds[-1]:
            seconds = time.perf_counter() - start
            print(f"# {tally.total()} programs in {seconds:.0f} s: {dict(tally)}", flush=True)
    return bool(tally["failed"] + tally["crashed"])
