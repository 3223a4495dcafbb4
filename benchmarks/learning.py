"""The learners beside their peers.

python benchmarks/learning.py [peers] [convergence]
"""

import sys
from functools import cache, partial
from itertools import product

import dictlearn
import numpy as np
import spams
from common import print_header, print_row, time_job
from signals import SOURCES

import sparsight as sp
from sparsight._core.threads import get_thread_count

DTYPES = (np.float32, np.float64)
SIZES = {"traces": (640, 4), "patches": (256, 6)}


@cache
def load_signals(source):
    return SOURCES[source]("train", 9000), SOURCES[source]("val", 5000)


def compute_error(source, atoms):
    """On unseen signals, every dictionary by the same coder."""
    held_out = load_signals(source)[1]
    codes = sp.omp(held_out, atoms, SIZES[source][1], selection="residual")
    return np.square(held_out - codes @ atoms).sum(axis=1).mean()


def time_fit(learner, signals, repeats=3):
    seconds, fitted = time_job(partial(learner.fit, signals), repeats)
    return seconds, fitted.components_


def compare_odl(source, dtype):
    n_atoms, (X, held_out) = SIZES[source][0], load_signals(source)
    X = X.astype(dtype)
    our_s, ours = time_fit(sp.ODL(n_atoms, 0.1, n_steps=100, random_state=0), X, 1)
    settings = {"lambda1": 0.1, "iter": 100, "batchsize": 512, "verbose": False}
    their_s, theirs = time_job(
        partial(spams.trainDL, X.T, K=n_atoms, numThreads=get_thread_count(), **settings)
    )
    objectives = []
    for atoms in (ours, theirs.T):
        codes = sp.lasso(held_out, atoms, 0.1)
        objectives.append(np.square(held_out - codes @ atoms).sum() / 2 + 0.1 * abs(codes).sum())
    return their_s / our_s, objectives[0] / objectives[1]


def compare_ksvd(source):
    """Compare with dictlearn's faster K-SVD, which also takes one power step per atom."""
    (n_atoms, n_nonzero), X = SIZES[source], load_signals(source)[0]
    settings = {"max_iter": 10, "dict_init": X[:n_atoms], "random_state": 0}
    our_s, ours = time_fit(sp.KSVD(n_atoms, n_nonzero, **settings), X, 2)
    peer = dictlearn.DictionaryLearning(
        n_atoms, fit_algorithm="aksvd", n_nonzero_coefs=n_nonzero, **settings
    )
    their_s, theirs = time_fit(peer, X, 1)
    return their_s / our_s, compute_error(source, ours) / compute_error(source, theirs)


def benchmark_peers():
    print_header("Learner", "Signals", "Ratio", "Error or objective over the peer's")
    for dtype in DTYPES:  # loads the kernels
        sp.ODL(64, n_steps=2).fit(load_signals("patches")[0].astype(dtype))
    for source, dtype in product(SIZES, DTYPES):
        ratio, quality = compare_odl(source, dtype)
        print_row("ODL", f"{source}, {dtype.__name__}", f"{ratio:.1f}", f"{quality:.3f}")
    for source in SIZES:
        ratio, quality = compare_ksvd(source)
        print_row("K-SVD", source, f"{ratio:.1f}", f"{quality:.3f}")


def list_schedules(size):
    """For each learner, its settings and numbers of signals, in chains of increasing cost."""
    counts = (1500, 2000, 2500, 3000, 3500, 4000, 4500, 5000, 6000, 9000)
    steps = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 50)
    return {
        "DOMINODL": [[(sp.DOMINODL(*size, max_iter=1), count) for count in counts]],
        **{
            name: [
                [(learner(*size, max_iter=passes), count) for count in counts]
                for passes in (1, 2, 3)
            ]
            for name, learner in (("K-SVD", sp.KSVD), ("MOD", sp.MOD))
        },
        "ODL": [[(sp.ODL(size[0], n_steps=n_steps), 9000) for n_steps in steps]],
    }


def time_convergence(source, chains, target_error):
    """Time the cheapest run whose error is within 5% of `target_error`."""
    X, times_s = load_signals(source)[0], [np.inf]
    for chain in chains:
        for learner, count in chain:
            atoms = learner.set_params(random_state=0).fit(X[:count]).components_
            if compute_error(source, atoms) <= 1.05 * target_error:
                times_s.append(time_fit(learner, X[:count])[0])
                break
    return min(times_s)


def benchmark_convergence():
    rows = {}
    for source, size in SIZES.items():
        X = load_signals(source)[0]
        target_error = compute_error(source, sp.KSVD(*size, random_state=0).fit(X).components_)
        for name, chains in list_schedules(size).items():
            rows.setdefault(name, []).append(
                f"{time_convergence(source, chains, target_error):.2g}"
            )
        sp.CBWLSU(*size).fit(X[:100])  # loads the kernels
        seconds, atoms = time_fit(sp.CBWLSU(*size, random_state=0), X, 1)
        rows.setdefault("CBWLSU, all signals", []).append(
            f"{seconds:.2g} (error {compute_error(source, atoms) / target_error:.2f})"
        )
    print_header("Learner", "Traces, s", "Patches, s")
    for name, cells in rows.items():
        print_row(name, *cells)


if __name__ == "__main__":
    parts = {"peers": benchmark_peers, "convergence": benchmark_convergence}
    for name in sys.argv[1:] or parts:
        parts[name]()
