"""`python -m tests.fuzz.plain --help`."""

import argparse
import collections
import sys
import time
from random import Random

from tests.fuzz.plain.checks import Fault, check
from tests.fuzz.plain.programs import generate
from tests.fuzz.plain.shrinking import shrink

parser = argparse.ArgumentParser(description="Checks jit(traceable) on random plain Python.")
parser.add_argument("--start", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=1000, help="how many programs")
parser.add_argument("--no-shrink", action="store_true", help="show failing programs as they are")
parser.add_argument("--reports", action="store_true", help="show what was not converted")
options = parser.parse_args()

totals = collections.Counter()
for seed in range(options.start, options.start + options.count):
    program = generate(Random(seed))
    start = time.process_time()
    try:
        report = check(program)
    except Fault as fault:
        totals["failed"] += 1
        small = program if options.no_shrink else shrink(program, fault.kind)
        print(f"seed {seed}, {program.mode}: {fault}\n{small.body}\n", flush=True)
    else:
        totals["fell back" if report else "converted"] += 1
        if (seconds := time.process_time() - start) > 3:
            print(f"seed {seed}: took {seconds:.0f} s", flush=True)
        if report and options.reports:
            print(f"seed {seed}: {report}", flush=True)
    if totals.total() % 50 == 0 or totals.total() == options.count:
        print(f"{totals.total()} programs: {dict(totals)}", flush=True)
sys.exit(bool(totals["failed"]))
