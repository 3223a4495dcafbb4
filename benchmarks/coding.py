"""The coders beside SPAMS.

python benchmarks/coding.py [omp] [masked] [lasso] [bpdn] [single] [million]
"""

import sys
import tempfile
import tracemalloc
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import spams
from common import print_header, print_row, time_job
from scipy.stats import gmean
from signals import SOURCES

import sparsight as sp
from sparsight._core.threads import get_thread_count

DTYPES = (np.float32, np.float64)
THREADS = get_thread_count()
# Without these, SPAMS's float32 OMP returns empty codes.
SPAMS_OMP = {"eps": 1e-9, "lambda1": 1e-12, "numThreads": THREADS}


@cache
def load_held_out(source):
    return SOURCES[source]("val", 10_000)


@cache
def learn_atoms(source, n_atoms):
    signals = SOURCES[source]("train", 12 * n_atoms)
    return sp.DOMINODL(n_atoms, 4, random_state=0).fit(signals).components_


def load_problem(source, n_atoms, dtype, n_signals=10_000):
    return load_held_out(source)[:n_signals].astype(dtype), learn_atoms(source, n_atoms).astype(
        dtype
    )


def time_alternately(ours, theirs, repeats=2):
    """Alternate the two, and return the best time and the codes of each."""
    ours()
    rounds = [(*time_job(ours), *time_job(theirs)) for _ in range(repeats)]
    our_s, our_codes, their_s, their_codes = zip(*rounds, strict=True)
    return min(our_s), min(their_s), our_codes[0], their_codes[0].T


def compute_errors(signals, codes, atoms, mask=1):
    return np.square((signals - codes @ atoms) * mask).sum(axis=1, dtype=float)


def compute_l1_norms(codes):
    return np.asarray(abs(codes).sum(axis=1), float).ravel()


def compare_omp(source, n_atoms, n_nonzero, dtype):
    X, D = load_problem(source, n_atoms, dtype, 10_000)
    *seconds, ours, theirs = time_alternately(
        partial(sp.omp, X, D, n_nonzero, selection="residual"),
        partial(spams.omp, X.T, D.T, L=n_nonzero, **SPAMS_OMP),
    )
    return *seconds, compute_errors(X, ours, D).mean() / compute_errors(X, theirs, D).mean()


def compare_masked_omp(source, n_atoms, n_nonzero, dtype):
    X, D = load_problem(source, n_atoms, dtype, 1000)
    mask = np.random.default_rng(0).random(X.shape) < 0.5
    *seconds, ours, theirs = time_alternately(
        partial(sp.omp, X, D, n_nonzero, mask=mask, selection="residual"),
        partial(spams.ompMask, X.T, D.T, mask.T, L=n_nonzero, **SPAMS_OMP),
    )
    our_error, their_error = (compute_errors(X, codes, D, mask).mean() for codes in (ours, theirs))
    return *seconds, our_error / their_error


def compare_lasso(source, n_atoms, alpha, dtype):
    X, D = load_problem(source, n_atoms, dtype, 2500)
    *seconds, ours, theirs = time_alternately(
        partial(sp.lasso, X, D, alpha),
        partial(spams.lasso, X.T, D=D.T, lambda1=alpha, mode=2, numThreads=THREADS),
    )
    our_cost, their_cost = (
        np.mean(compute_errors(X, codes, D) / 2 + alpha * compute_l1_norms(codes))
        for codes in (ours, theirs)
    )
    return *seconds, our_cost / their_cost


def compare_bpdn(source, n_atoms, bound, dtype):
    X, D = load_problem(source, n_atoms, dtype, 2500)
    *seconds, ours, theirs = time_alternately(
        partial(sp.bpdn, X, D, bound),
        partial(spams.lasso, X.T, D=D.T, lambda1=bound**2, mode=1, numThreads=THREADS),
    )
    return *seconds, compute_l1_norms(ours).mean() / compute_l1_norms(theirs).mean()


DICTIONARIES = [("traces", 256), ("traces", 1024), ("patches", 256)]
COMPARISONS = {
    "omp": ("OMP", compare_omp, [*DICTIONARIES, ("traces", 512), ("patches", 1024)], (4, 10, 30)),
    "masked": ("Masked OMP", compare_masked_omp, DICTIONARIES, (4, 15)),
    "lasso": ("Lasso", compare_lasso, DICTIONARIES, (0.1, 0.02)),
    "bpdn": ("BPDN", compare_bpdn, DICTIONARIES, (0.3, 0.15)),
}


def benchmark_coders(names):
    """Print the summary table, and each case to standard error."""
    print_header("Coder", "Cases", "Geometric mean", "Minimum", "Error or objective over SPAMS's")
    for name in names:
        title, compare, dictionaries, settings = COMPARISONS[name]
        ratios, qualities = [], []
        for dictionary, setting, dtype in product(dictionaries, settings, DTYPES):
            our_s, their_s, quality = compare(*dictionary, setting, dtype)
            ratios.append(their_s / our_s)
            qualities.append(quality)
            description = f"{our_s:.3g} s, SPAMS {their_s:.3g} s, ratio {ratios[-1]:.2f}"
            print(title, *dictionary, setting, dtype.__name__, description, file=sys.stderr)
        quality_range = " to ".join(sorted({f"{min(qualities):.2f}", f"{max(qualities):.2f}"}))
        print_row(title, len(ratios), f"{gmean(ratios):.1f}", f"{min(ratios):.1f}", quality_range)


def benchmark_single():
    print_header("One signal per call", "Atoms", "Ratio")
    for source, n_atoms in (("traces", 640), ("patches", 64)):
        X, D = load_problem(source, n_atoms, np.float64, 200)
        gram = np.asfortranarray(D @ D.T)
        jobs = {
            "OMP": (
                {"n_nonzero": 4, "selection": "residual"},
                lambda x, D=D: spams.omp(x.T, D.T, L=4, **SPAMS_OMP),
            ),
            "Lasso": (
                {"alpha": 0.1},
                lambda x, D=D, gram=gram: spams.lasso(
                    x.T, Q=gram, q=D @ x.T, lambda1=0.1, numThreads=1
                ),
            ),
        }
        for name, (settings, theirs) in jobs.items():
            ours = sp.SparseCoder(D, **settings).fit(X).transform
            np.testing.assert_allclose(ours(X[:1]).toarray(), theirs(X[:1]).toarray().T, atol=1e-6)
            our_s, their_s = (
                time_job(lambda code=code, X=X: [code(x[None]) for x in X], 3)[0]
                for code in (ours, theirs)
            )
            print_row(f"{name}, {source}", n_atoms, f"{their_s / our_s:.1f}")


def benchmark_million():
    print_header("traces from a memory map", "s", "us a trace", "output, MB", "peak beyond it, MB")
    X, D = load_problem("traces", 640, np.float32)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "traces.npy"
        np.save(path, np.tile(X, (100, 1)))
        mapped = np.load(path, mmap_mode="r")
        for count in (100_000, 300_000, 1_000_000):
            job = partial(sp.omp, mapped[:count], D, 10)
            seconds, codes = time_job(job, 2)
            output = codes.data.nbytes + codes.indices.nbytes + codes.indptr.nbytes
            tracemalloc.start()
            job()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print_row(count, seconds, seconds / count * 1e6, output / 1e6, (peak - output) / 1e6)


if __name__ == "__main__":
    parts = sys.argv[1:] or [*COMPARISONS, "single"]
    if coders := [name for name in parts if name in COMPARISONS]:
        benchmark_coders(coders)
    for name in parts:
        if name not in COMPARISONS:
            {"single": benchmark_single, "million": benchmark_million}[name]()
