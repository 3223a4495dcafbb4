"""The landmine study on simulated fields. The figures are in docs/benchmarks/landmine-study.md.

python benchmarks/landmine_study.py [--folder DIR] [--training-fields N] [PART...]

The parts are detectors, learners, removal, patch and pgpr; by default all. The directory caches the
simulated fields and the patch model, and receives the class maps. The parts with a CNN need
PyTorch: learners, removal and pgpr.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
from common import get_data_directory, print_header, print_row, time_job
from landmine_study_fields import load_fields

import sparsight as sp
from sparsight.recognition import (
    PatchDetector,
    PretrainedDetector,
    SampleSubset,
    TraceDetector,
    UnlabelledDetector,
    create_detector,
    examine_survey,
    match_targets,
    mean_average_precision,
)
from sparsight.recognition.evaluation.halos import score_halos
from sparsight.recognition.evaluation.matching import Ranking
from sparsight.recognition.types.coverage import estimate_line_spacing_m

LEARNERS = {
    "K-SVD": "ksvd",
    "ODL": "odl",
    "CBWLSU": "cbwlsu",
    "DOMINODL": "dominodl",
    "LRSDL": "lrsdl",
}
PARAMETER_GRID = {"n_components": [24, 80, 240, 640], "n_nonzero": [2, 4, 8]}
UNTUNED = "K-SVD untuned"
SEEDS = (0, 1, 2)
REMOVED_FRACTIONS = (0.25, 0.5, 0.75)
TEST_FIELD_COUNT = 9
HIT_RADIUS_M = 0.1
FALSE_ALARMS_PER_M2 = (0.0, 0.25, 0.5, 1.0, 2.0)


def create_cnn(seed):
    from landmine_study_network import NetworkDetector  # imports PyTorch

    return NetworkDetector(seed)


class TimedDetector(TraceDetector):
    def _fit_dictionary(self, signals, classes, rng):
        # The second call, on all lines, overwrites the first, which includes JIT compilation.
        start = time.perf_counter()
        atoms = super()._fit_dictionary(signals, classes, rng)
        self.learning_s, self.n_signals = time.perf_counter() - start, len(signals)
        return atoms


class PerLineSampleSubset(SampleSubset):
    """Draws one sample mask per line, shared by all methods, to reduce sampling variance."""

    def create_sample_mask(self, line):
        seed = crc32(line.name.encode())
        subset = SampleSubset(self.detector, share=self.share, random_state=seed)
        return subset.create_sample_mask(line)


class LandmineStudy:
    def __init__(self, directory, training_field_count):
        self.directory = directory
        self.training_set = load_fields(directory, "train", training_field_count)[:2]
        self.lines, _, halos = load_fields(directory, "test", TEST_FIELD_COUNT)
        self.halos = halos.targets
        self.mines = [replace(halo, radius_m=HIT_RADIUS_M) for halo in self.halos]
        self.classes = [*halos.class_names, "none"]
        self.tune_parameters = cache(self._tune_parameters)
        self.fit_detector = cache(self._fit_detector)

    def _tune_parameters(self):
        """Select the atom count and sparsity by the KS and DKW rule, on the training fields."""
        traces = sp.recognition.tuning_traces(*self.training_set, n_traces=3000)
        tuning = sp.dictionary.tune(sp.KSVD(random_state=0), PARAMETER_GRID, *traces)
        print_header("atoms", "a code", "similarity", "variation", "KS distance", "shortfall", "")
        for trial in tuning.trials:
            roles = {"reference": tuning.reference, "chosen": tuning.recommended}
            metrics = (trial.mean_similarity, trial.variation, trial.distance, trial.shortfall)
            role = ", ".join(name for name, candidate in roles.items() if candidate is trial)
            print_row(*trial.parameters.values(), *format_decimals(metrics, 3), role)
        print(f"\nThe DKW band is {tuning.band:.3f}.")
        return tuning.recommended.parameters

    def _fit_detector(self, name, seed):
        if name == "patch":
            path = self.directory / f"patch{len(self.training_set[0])}.sparsight"
            if not path.exists():
                sp.save(PatchDetector().fit(*self.training_set), path)
            return sp.load(path)
        if name == "CNN":
            return create_cnn(seed).fit(*self.training_set)
        if name == UNTUNED:
            return TraceDetector("ksvd", random_state=seed).fit(*self.training_set)
        return TimedDetector(LEARNERS.get(name), **self.tune_parameters(), random_state=seed).fit(
            *self.training_set
        )

    def score_detector(self, detector):
        """Return halo scores, rankings of the targets and of all candidates, and the area in m2."""
        result = examine_survey(self.lines, detector)
        rankings = [
            Ranking.from_matches(
                detections, match_targets(detections, self.mines, same_class=False), len(self.mines)
            )
            for detections in (result.targets, result.targets + result.candidates)
        ]
        length_m = sum(line.length_m or 0 for line in result.coverage)
        halos = score_halos(result.coverage, self.halos, HIT_RADIUS_M)
        return halos, *rankings, length_m * estimate_line_spacing_m(result.coverage)

    def compute_metrics(self, halos, target_ranking, candidate_ranking, area_m2):
        p_cc = [halos.p_cc[name] for name in self.classes]
        rates = (
            target_ranking.hits.sum() / target_ranking.n_true,
            np.sum(~target_ranking.hits) / area_m2,
        )
        return [
            *p_cc,
            np.mean(p_cc[:-1]),
            *rates,
            compute_recall_at(candidate_ranking, 0.5 * area_m2),
        ]

    def print_metric_header(self, *extra_columns):
        rates = ("mines found", "false alarms per m2", "found at 0.5 per m2")
        print_header("", *self.classes[:-1], "clutter", "mines' mean", *rates, *extra_columns)

    def report_class_map(self, name, halos):
        sp.report.halo_figure(halos).savefig(self.directory / f"class-map-{name}.png", dpi=110)
        print_header(f"{name}: true \\ predicted", *self.classes)
        for true_class, row in halos.confusion.items():
            fractions = [row.get(predicted, 0) / sum(row.values()) for predicted in self.classes]
            print_row(true_class, *format_decimals(fractions))


def format_decimals(values, decimals=2):
    return [f"{value:.{decimals}f}" for value in values]


def compute_recall_at(ranking, n_false_alarms):
    return ranking.recall[np.cumsum(~ranking.hits) <= n_false_alarms].max(initial=0)


def compare_detectors(study):
    """Score each detector at its default settings; those without labels name no class."""
    detectors = {"pretrained": PretrainedDetector(), "focusing": UnlabelledDetector()}
    trained = {
        "finetune": create_detector("finetune").fit(*study.training_set),
        "ensemble": create_detector("ensemble").fit(*study.training_set),
        "trace": TraceDetector().fit(*study.training_set),
    }
    rates = [f"found at {rate} per m2" for rate in FALSE_ALARMS_PER_M2]
    print_header("", "P_CC, mines' mean", "mines found", "false alarms per m2", *rates)
    for name, detector in (detectors | trained).items():
        scores = _, _, candidate_ranking, area_m2 = study.score_detector(detector)
        *_, mean_p_cc, recall, false_alarms_per_m2, _ = study.compute_metrics(*scores)
        recalls = [compute_recall_at(candidate_ranking, r * area_m2) for r in FALSE_ALARMS_PER_M2]
        p_cc = f"{mean_p_cc:.2f}" if name in trained else ""
        print_row(name, p_cc, *format_decimals([recall, false_alarms_per_m2, *recalls]))


def compare_learners(study):
    study.tune_parameters()
    study.print_metric_header("range of the mines' mean", "learning, s")
    maps = {}
    for name in (*LEARNERS, UNTUNED, "no dictionary", "CNN"):
        detectors = [study.fit_detector(name, seed) for seed in SEEDS]
        scores = [study.score_detector(detector) for detector in detectors]
        maps[name] = scores[0][0]
        metrics = np.array([study.compute_metrics(*score) for score in scores])
        means = metrics[:, len(study.classes)]
        seconds = (
            np.median([detector.learning_s for detector in detectors]) if name in LEARNERS else ""
        )
        spread = " to ".join(format_decimals([means.min(), means.max()]))
        print_row(name, *format_decimals(metrics.mean(axis=0)), spread, seconds)
    example = study.fit_detector("K-SVD", 0)
    print(f"\nLearned from {example.n_signals} traces of {example.window_.n_bins} values; ", end="")
    print("CBWLSU from the first 1,000 of them, since its time grows as their square.")
    for name, halos in maps.items():
        study.report_class_map(name.replace(" ", "-"), halos)


def print_removal_table(fit_detector, dictionaries, measure_detector, title):
    """Print the metrics of each strategy for missing samples."""
    runs = [(name, "coded on the kept samples") for name in dictionaries]
    runs += [(name, "interpolated") for name in ("DOMINODL", "no dictionary", "CNN")]
    runs += [("CNN", "zeros in the gaps")]
    print_header(
        title, "gaps", "none removed", *(f"{fraction:.0%}" for fraction in REMOVED_FRACTIONS)
    )
    for name, gaps in runs:
        print_row(
            name,
            gaps,
            *compute_removal_row(fit_detector(name, 0), gaps == "interpolated", measure_detector),
        )


def compute_removal_row(detector, interpolate, measure_detector):
    subsets = [
        PerLineSampleSubset(detector, share=1 - fraction, interpolate=interpolate)
        for fraction in REMOVED_FRACTIONS
    ]
    return [
        " / ".join(format_decimals(measure_detector(variant))) for variant in (detector, *subsets)
    ]


def compare_sample_removal(study):
    def measure_detector(detector):
        p_cc = study.score_detector(detector)[0].p_cc
        return np.mean([p_cc[name] for name in study.classes[:-1]]), p_cc["none"]

    study.tune_parameters()
    print_removal_table(study.fit_detector, LEARNERS, measure_detector, "P_CC, mines / clutter")


def evaluate_patch_detector(study):
    detector = study.fit_detector("patch", 0)
    scores = halos, _, candidate_ranking, area_m2 = study.score_detector(detector)
    study.print_metric_header()
    print_row("patch", *format_decimals(study.compute_metrics(*scores)))
    print_header(f"false alarms per m2, of {area_m2:.1f} m2", *FALSE_ALARMS_PER_M2)
    recalls = [compute_recall_at(candidate_ranking, rate * area_m2) for rate in FALSE_ALARMS_PER_M2]
    print_row(f"recall, of {candidate_ranking.n_true} mines", *format_decimals(recalls))
    study.report_class_map("patch", halos)

    def measure_detector(variant):
        metrics = study.compute_metrics(*study.score_detector(variant))
        return metrics[len(study.classes)], metrics[len(study.classes) - 1], metrics[-1]

    print_header("P_CC, mines / clutter / found at 0.5 per m2", "none removed", *REMOVED_FRACTIONS)
    print_row("patch, interpolated", *compute_removal_row(detector, True, measure_detector))


def compare_sample_removal_on_pgpr(_):
    def read_split(split):
        directory = get_data_directory() / "pgpr" / split
        lines = [source.read() for source in sp.gpr.find_lines([directory / "images"])]
        return lines, sp.recognition.read_labels(directory / "labels.csv")

    train, (lines, labels) = read_split("train"), read_split("val")

    @cache
    def fit_detector(name, seed):
        if name == "CNN":
            return create_cnn(seed).fit(*train)
        return TraceDetector(LEARNERS.get(name), random_state=seed).fit(*train)

    def measure_detector(variant):
        result = examine_survey(lines, variant)
        detections = result.targets + result.candidates
        return [mean_average_precision(detections, labels.targets, "position")]

    print_removal_table(fit_detector, ["DOMINODL"], measure_detector, "position AP on P-GPR")


if __name__ == "__main__":
    parts = {
        "detectors": compare_detectors,
        "learners": compare_learners,
        "removal": compare_sample_removal,
        "patch": evaluate_patch_detector,
        "pgpr": compare_sample_removal_on_pgpr,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts))
    parser.add_argument("--folder", dest="directory", type=Path, default=Path("landmine-study"))
    parser.add_argument("--training-fields", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    # Lines with gaps trigger the distribution-shift warning, which is expected here.
    warnings.simplefilter("ignore", sp.SparsightWarning)
    simulated = set(arguments.parts) != {"pgpr"}
    seconds, study = time_job(
        lambda: LandmineStudy(arguments.directory, arguments.training_fields) if simulated else None
    )
    print(f"Simulating or reading the fields took {seconds:.0f} s.")
    for name in arguments.parts:
        print(f"\nPart {name} took {time_job(lambda name=name: parts[name](study))[0]:.0f} s.")
