"""Time one Adam step of three float32 networks in funcgrad, JAX and PyTorch.

    python benchmarks/training.py                   # every network
    python benchmarks/training.py conv --rounds 5

Every library starts from the same weights and batch, in a process of its own. Its gradients, and
its losses over the first steps, must agree with funcgrad's before its time is shown. A step's time
is the best round's median. A ratio above 1 favours funcgrad.
"""

import argparse
import importlib
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LIBRARIES = ("funcgrad", "jax", "torch")
NETWORKS = ("mlp", "conv", "transformer")
CHECKED_STEPS, SECONDS_PER_ROUND = 5, 1.0


def library(name):
    return importlib.import_module(f"networks.with_{name}")


def measure(name, network, problem):
    gradients, step = library(name).prepare(network, *problem)
    losses, times = [step() for _ in range(CHECKED_STEPS)], []
    end = time.perf_counter() + SECONDS_PER_ROUND
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return {"answers": {**gradients, "losses": np.array(losses)}, "time": statistics.median(times)}


def work(name, folder):
    problems = pickle.loads((folder / "problems").read_bytes())
    results = {network: measure(name, network, problem) for network, problem in problems.items()}
    (folder / "results").write_bytes(pickle.dumps(results))


def spawn(name, folder):
    subprocess.run([sys.executable, __file__, "--work", name, folder], check=True)
    return pickle.loads((folder / "results").read_bytes())


def disagreement(ours, theirs):
    """The name of the first answer that differs."""
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in ours or name not in theirs or ours[name].shape != theirs[name].shape:
            return name
        if not np.abs(ours[name] - theirs[name]).max() <= 1e-3 * np.abs(theirs[name]).max():
            return name
    return None


def report(networks, rounds):
    print(f"{'ms per step':14}{'funcgrad':>10}{'jax':>10}{'ratio':>8}{'torch':>10}{'ratio':>8}")
    failed = False
    for network in networks:
        runs = {name: [results[name][network] for results in rounds] for name in LIBRARIES}
        times = {name: 1e3 * min(run["time"] for run in runs[name]) for name in LIBRARIES}
        line = f"{network:14}{times['funcgrad']:10.2f}"
        for name in LIBRARIES[1:]:
            if wrong := disagreement(runs["funcgrad"][0]["answers"], runs[name][0]["answers"]):
                line, failed = f"{line}  FAILED: {name} differs in {wrong}", True
            else:
                line += f"{times[name]:10.2f}{times[name] / times['funcgrad']:8.2f}"
        print(line)
    return int(failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(NETWORKS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(options.work[0], Path(options.work[1]))
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"no such network: {', '.join(sorted(unknown))}")
    problems = {name: library("funcgrad").problem(name) for name in options.networks or NETWORKS}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "problems").write_bytes(pickle.dumps(problems))
        rounds = [{x: spawn(x, Path(folder)) for x in LIBRARIES} for _ in range(options.rounds)]
    return report(problems, rounds)


if __name__ == "__main__":
    sys.exit(main())
