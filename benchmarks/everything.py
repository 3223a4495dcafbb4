"""Time the public functions, estimators and commands: python benchmarks/everything.py [WORD...].

Each runs in a process of its own: once cold, with its imports; again on the same input; and on ten
times that input. `--compile` also empties the kernel cache first. WORDs pick cases by name, and
`--manual` those of the manual's table. Inputs are simulated, and none was used in tuning. `view`
and `watch` are timed by viewer.py and scale.py.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from common import print_header, print_row
from everything_cases import CASES, Inputs, write_inputs

MANUAL_CASES = [
    "SRC",
    "LRSDL",
    "migrate, stolt",
    "compute_slices",
    *(
        f"sparsight {name}"
        for name in ("process", "layers", "detect, pretrained", "detect, trace", "export")
    ),
]


def time_case(case, inputs):
    job = case(inputs)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        job()
    return time.perf_counter() - start


def measure_case(name, directory):
    small, large = Inputs(directory, 1), Inputs(directory, 10)
    times = [time_case(CASES[name], inputs) for inputs in (small, small, large)]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([*(f"{seconds:.3g}" for seconds in times), round(peak_mb)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--manual", action="store_true")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        warnings.simplefilter("ignore")
        name, directory = options.child
        return measure_case(name, Path(directory)) if name else write_inputs(Path(directory))
    print_header("Job", "Cold, s", "Warm, s", "Ten times the input, s", "Peak memory, MB")
    with tempfile.TemporaryDirectory() as directory:
        # A child's peak memory starts from its parent's, so the parent stays small.
        child = [sys.executable, __file__, "--child"]
        subprocess.run([*child, "", directory], check=True)
        for name in MANUAL_CASES if options.manual else CASES:
            if not options.words or any(word in name for word in options.words):
                cache = (
                    {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=directory)} if options.compile else {}
                )
                process = subprocess.run(
                    [*child, name, directory],
                    capture_output=True,
                    text=True,
                    env=os.environ | cache,
                )
                cells = (
                    [process.stderr.splitlines()[-1]]
                    if process.returncode
                    else json.loads(process.stdout)
                )
                print_row(name, *cells)


if __name__ == "__main__":
    main()
