"""Fit `EVIDENCE_WEIGHTS`, with each measured set scored by weights that were trained without it.

python -m training.calibration DATA_DIRECTORY PGPR.npz REBAR_ROWS.npz MOROCCO.npz
"""

import argparse
import csv
import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

import sparsight as sp
from sparsight.gpr.velocity.section import prepare_section
from sparsight.recognition.detectors.pretrained.detector import find_hyperbolas
from sparsight.recognition.detectors.pretrained.network import Network
from sparsight.recognition.detectors.pretrained.scoring import EVIDENCE_WEIGHTS, compute_evidence
from sparsight.recognition.detectors.pretrained.weights import load_weights
from sparsight.recognition.types.targets import group_by_line
from training.measured import MEASURED_SETS

_TARGETS_PER_SET = 300
"""Each set is weighted as if it had this many targets."""


def list_development_lines(directory: Path) -> set[str]:
    """List the lines of every second group. A set without groups is all development data."""
    with (directory / "labels.csv").open(newline="") as file:
        groups = {row["line"]: row.get("group", "") for row in csv.DictReader(file)}
    development_groups = set(sorted(set(groups.values()))[::2])
    return {line for line, group in groups.items() if group in development_groups}


def collect_evidence(
    directory: Path, network: Network
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the evidence of every candidate in the development lines, and whether it is a hit."""
    truth = group_by_line(sp.recognition.read_labels(directory / "labels.csv").targets)
    names, evidence, hits = list_development_lines(directory), [], []
    for source in sp.gpr.find_lines(directory / "images"):
        if source.name not in names:
            continue
        line = source.read()
        candidates, fits = find_hyperbolas(network, line, prepare_section(line))
        if len(candidates):
            inputs = compute_evidence(candidates, fits, line.n_traces)
            evidence.append(np.column_stack([inputs[name] for name in EVIDENCE_WEIGHTS]))
            rows = np.column_stack([candidates.scores, candidates.geometry[:, :2] - 0.5])
            targets = [sp.recognition.Target(line.name, "target", *row) for row in rows]
            labels = truth.get(line.name, [])
            hits.append(
                sp.recognition.match_targets(targets, labels, "apex", same_class=False) >= 0
            )
    return np.vstack(evidence), np.concatenate(hits)


def fit_evidence_weights(
    sets: list[tuple[NDArray[np.float64], NDArray[np.bool_]]],
) -> NDArray[np.float64]:
    """Fit one logistic regression to the results of `collect_evidence`."""
    weights = [np.full(len(hits), _TARGETS_PER_SET / hits.sum()) for _, hits in sets]
    evidence, hits = (np.concatenate(parts) for parts in zip(*sets, strict=True))
    model = LogisticRegression(fit_intercept=False, max_iter=1000)
    return np.asarray(model.fit(evidence, hits, np.concatenate(weights)).coef_[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("weights", type=Path, nargs=len(MEASURED_SETS))
    arguments = parser.parse_args()
    sets = [
        collect_evidence(arguments.data_directory / name, Network(load_weights(path)))
        for name, path in zip(MEASURED_SETS, arguments.weights, strict=True)
    ]
    coefficients = fit_evidence_weights(sets).round(2).tolist()
    json.dump(dict(zip(EVIDENCE_WEIGHTS, coefficients, strict=True)), sys.stdout, indent=4)


if __name__ == "__main__":
    main()
