"""`python -m tests.xla` runs every row and some generated programs through XLA."""

import argparse
import collections
import sys
import traceback

import jax

from tests.test_operations import CASES
from tests.xla.sweeps import check_program, check_row

parser = argparse.ArgumentParser(prog="python -m tests.xla", description=__doc__)
parser.add_argument("--rows", default="", help="only the rows with this in their names")
parser.add_argument("--first", type=int, default=0, help="the first program's seed")
parser.add_argument("--count", type=int, default=300, help="how many programs")
options, tally = parser.parse_args(), collections.Counter()

work = [("row", x.name, check_row, x) for x in CASES if x.static and options.rows in x.name]
work += [
    ("program", n, check_program, n) for n in range(options.first, options.first + options.count)
]
for kind, name, check, subject in work:
    try:
        outcome = "inconclusive" if check(subject) is False else "passed"
    except Exception:
        outcome = "failed"
        print(f"{kind} {name} failed:\n{traceback.format_exc(limit=-2)}", flush=True)
    tally[f"{kind}s {outcome}"] += 1
    if not tally.total() % 100:
        jax.clear_caches()  # Thousands of programs' code would exhaust the process's mappings.
print(f"On {jax.devices()[0].device_kind}: {dict(tally)}")
sys.exit(bool(tally["rows failed"] + tally["programs failed"]))
