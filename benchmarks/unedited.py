"""What `traceable` adds to a warm call of `grad`, against the same program for `funcgrad.numpy`.

python unedited.py [NAME ...]
"""

import re
import sys
import time
from pathlib import Path

import numpy as np

import funcgrad as fg

PROGRAMS = Path(__file__).parents[1] / "tests" / "programs"


def with_our_imports(source):
    source = re.sub(r"(?m)^import numpy as np", "import funcgrad.numpy as np", source)
    source = re.sub(r"(?m)^import scipy\.\w+$", "import funcgrad.scipy as scipy", source)
    return re.sub(r"(?m)^from scipy", "from funcgrad.scipy", source)


def load(source, path):
    names = {"__name__": path.stem}
    exec(compile(source, str(path), "exec"), names)
    return names


def seconds(functions, x):
    """The least of at least five calls of each, taken in turn. It is wall time: processor time
    would count the BLAS threads that spin after a solve."""
    times, start = [], time.perf_counter()
    while len(times) < 5 or time.perf_counter() - start < 0.4:
        times.append([])
        for function in functions:
            before = time.perf_counter()
            function(x)
            times[-1].append(time.perf_counter() - before)
    return np.min(times, axis=0)


def main():
    ratios = []
    print(f"{'':24}{'ported':>10}{'traceable':>12}{'ratio':>8}")
    for path in sorted(PROGRAMS.glob("*.py")):
        if sys.argv[1:] and path.stem not in sys.argv[1:]:
            continue
        plain, ported = (load(edit(path.read_text()), path) for edit in (str, with_our_imports))
        functions = fg.grad(ported["objective"]), fg.grad(fg.traceable(plain["objective"]))
        try:
            before, after = seconds(functions, plain["x0"])
        except fg.errors.TracerConversionError:
            print(f"{path.stem:24}needs more than new imports")
            continue
        ratios.append(after / before)
        print(f"{path.stem:24}{1e3 * before:7.2f} ms{1e3 * after:9.2f} ms{ratios[-1]:8.2f}")
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
