"""A seeded sample of `sweep.py`. `python -m tests.sweep` runs the whole of it."""

import zlib

import numpy as np
import pytest

from funcgrad.core.dispatch import IMPLEMENTATIONS
from tests import sweep
from tests.harness import Case, floats

QUICK = [row for row in sweep.all_rows() if not row[0].startswith(("integrate", "optimize"))]
SAMPLE = [row for row in QUICK if zlib.crc32(row[0].encode()) % 40 == 0]
"""By name, so that a new row changes no other's turn."""


@pytest.mark.parametrize("name, case", SAMPLE, ids=[name for name, _ in SAMPLE])
def test_keywords_and_awkward_inputs(name, case):
    assert list(sweep.faults(name, case)) == []


@pytest.mark.parametrize(
    "wrong, trial",
    [
        (lambda rule: lambda a, *args, ddof=0, **how: rule(a, *args, **how), "ddof=1"),
        (lambda rule: lambda a, *args, **how: rule(np.nan_to_num(a), *args, **how), "nan in 0"),
    ],
)
def test_the_sweep_finds_a_fault(monkeypatch, wrong, trial):
    monkeypatch.setitem(IMPLEMENTATIONS, np.var, wrong(IMPLEMENTATIONS[np.var]))
    case = Case(np.var, floats(2, 3), axis=[0], static=False)
    assert any(trial in fault for fault in sweep.faults("var", case))
