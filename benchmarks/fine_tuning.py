"""Training from the pretrained network on P-GPR. See docs/benchmarks/trained-detectors.md.

python -m training DATA --hold-out pgpr/train -o without_pgpr.npz
python benchmarks/fine_tuning.py without_pgpr.npz few radars blocks [--method quick]
"""

import argparse
import time
import warnings
from operator import itemgetter
from unittest.mock import patch

import numpy as np
from common import print_header, print_row
from patch_detector import collect_candidates, filter_survey, read_split

import sparsight as sp
from sparsight.recognition import mean_average_precision
from sparsight.recognition.detectors import ensemble
from sparsight.recognition.detectors.pretrained import fine_tuning, quick
from sparsight.recognition.detectors.pretrained.weights import load_weights
from sparsight.recognition.detectors.registry import choose_default_method


def iter_few_scan_splits(train, val):
    for seed in range(3):
        drawn = np.random.default_rng(seed).choice(len(train[0]), 5, replace=False)
        training = filter_survey(train, lambda index, _, drawn=drawn: index in drawn)
        yield f"5 scans, draw {seed}", training, [val]


def iter_radar_splits(train, val):
    for source, target in (("AIR", "IECAS"), ("IECAS", "AIR")):
        training, testing = (
            filter_survey(survey, lambda _, name, radar=radar: name.startswith(radar))
            for survey, radar in ((train, source), (val, target))
        )
        yield f"{source} to {target}", training, [testing]


def iter_block_splits(train, val):
    """Test on separated blocks of scans, since repeats of one spot have consecutive numbers."""

    def get_scan_position(name):
        return int(name.rpartition("_")[2]) % 60

    training = filter_survey(train, lambda _, name: 18 <= get_scan_position(name) < 57)
    testing = [
        filter_survey(survey, lambda _, name: get_scan_position(name) < 15)
        for survey in (train, val)
    ]
    yield "blocks", training, testing


def measure_accuracy(detector, testing):
    detections = [target for lines, _ in testing for target in collect_candidates(detector, lines)]
    truth = [target for _, labels in testing for target in labels.targets]
    rules = ("box", "position", "apex")
    return [f"{mean_average_precision(detections, truth, rule):.3f}" for rule in rules]


def main():
    splits = {"few": iter_few_scan_splits, "radars": iter_radar_splits, "blocks": iter_block_splits}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights", help="weights that were trained without P-GPR")
    parser.add_argument("parts", nargs="+", choices=splits)
    parser.add_argument(
        "--method", help="by default that of `train`", choices=sp.recognition.DETECTION_METHODS
    )
    arguments = parser.parse_args()
    train, val = read_split("train"), read_split("val")
    print_header("run", "mAP@0.5", "position AP", "apex AP", "training, s", "training CPU, s")
    with (
        patch.object(fine_tuning, "load_weights", lambda: load_weights(arguments.weights)),
        patch.object(quick, "load_weights", lambda: load_weights(arguments.weights)),
        warnings.catch_warnings(action="ignore"),
    ):
        for part in arguments.parts:
            for name, training, testing in splits[part](train, val):
                wall_start, cpu_start = time.perf_counter(), time.process_time()
                detector = sp.recognition.create_detector(
                    arguments.method or choose_default_method(len(training[1].targets))
                ).fit(*training)
                seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
                print_row(name, *measure_accuracy(detector, testing), *seconds)
                if isinstance(detector, sp.recognition.EnsembleDetector):
                    for index, member in enumerate(("finetune", "patch")):
                        with patch.object(ensemble, "fuse_proposals", itemgetter(index)):
                            print_row(f"its {member} member", *measure_accuracy(detector, testing))


if __name__ == "__main__":
    main()
