"""Chip classifiers on measured thermal and simulated-to-measured SAR sets, beside baselines.

python benchmarks/thermal_chips.py [SET...] [--seeds N] [--stride N] [--backbone NAME]
python benchmarks/thermal_chips.py --baselines
python benchmarks/thermal_chips.py --probe timm/resnet18.a1_in1k --image-side 64
python benchmarks/thermal_chips.py --speed

--backbone and --probe need the backbone extra.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
from common import get_data_directory, print_header, print_row, time_job
from sklearn.datasets import load_sample_image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sparsight as sp
from sparsight.classify.base import sum_over_views
from sparsight.classify.chips.intensity import normalise_grey_levels

# The baselines use every nth chip, which keeps the backbones and signed sparse codes affordable.
BASELINE_STRIDES = {"halmstad_ir": 3, "hituav_ir": 2, "sample_sar": 1}
TRACK_SET, VIEW_COUNT, DRAWS_PER_TRACK = "halmstad_ir", 5, 6


class ChipSplit(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    distances: np.ndarray | None


def load_splits(name, stride=1):
    data = np.load(get_data_directory() / "chips" / f"{name}.npz")
    arrays = [data.get(key) for key in ("images", "label", "group", "distance")]
    rows = [np.flatnonzero(data["split"] == split)[::stride] for split in ("train", "test")]
    return [
        ChipSplit(*(None if array is None else array[part] for array in arrays)) for part in rows
    ]


def sample_track_views(groups, seed, *, consecutive=False):
    """Return the rows and set indices of sets of five frames, each from one video."""
    rng = np.random.default_rng(seed)
    tracks = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    sets = [
        rows[rng.integers(len(rows) - VIEW_COUNT + 1) :] if consecutive else rng.permutation(rows)
        for rows in tracks * DRAWS_PER_TRACK
        if len(rows) >= VIEW_COUNT
    ]
    rows = np.concatenate([rows[:VIEW_COUNT] for rows in sets])
    return rows, np.arange(len(rows)) // VIEW_COUNT


def summarise_evidence(prefix, evidence, labels):
    return {
        f"{prefix}: balanced accuracy": balanced_accuracy_score(labels, evidence.labels),
        f"{prefix}: accuracy": np.mean(evidence.labels == labels),
        f"{prefix}: mean probability": evidence.probabilities.max(axis=1).mean(),
        f"{prefix}: flagged as outlier": evidence.is_outlier.mean(),
    }


def generate_outliers(side, seed):
    rng, photograph = np.random.default_rng(seed), load_sample_image("china.jpg").mean(axis=2)
    corners = rng.integers(350, size=(100, 2))
    return {
        "uniform noise": rng.uniform(0, 255, (100, side, side)),
        "Gaussian noise": rng.normal(100, 15, (100, side, side)),
        "photograph crops": np.array(
            [photograph[top:, left:][:side, :side] for top, left in corners]
        ),
    }


def measure_classifier(name, seed, backbone, stride):
    train, test = load_splits(name, stride)
    model = sp.ChipClassifier(backbone=backbone, random_state=seed)
    evidence = model.fit(train.images, train.labels, train.groups).explain(test.images)
    results = summarise_evidence("one view", evidence, test.labels)
    if name == TRACK_SET:
        for distance in np.unique(test.distances):
            rows = test.distances == distance
            accuracy = balanced_accuracy_score(test.labels[rows], evidence.labels[rows])
            results[f"one view, {distance.lower()}: balanced accuracy"] = accuracy
        for prefix, consecutive in (("five views", False), ("five consecutive views", True)):
            rows, sets = sample_track_views(test.groups, seed, consecutive=consecutive)
            evidence = model.explain(test.images[rows], sets)
            results |= summarise_evidence(prefix, evidence, test.labels[rows][::VIEW_COUNT])
    for kind, images in generate_outliers(test.images.shape[1], seed).items():
        evidence = model.explain(images)
        results[f"{kind}: flagged as outlier"] = evidence.is_outlier.mean()
        results[f"{kind}: mean probability"] = evidence.probabilities.max(axis=1).mean()
    return results


def report_classifier(name, n_seeds, backbone, stride):
    runs = [measure_classifier(name, seed, backbone, stride) for seed in range(n_seeds)]
    print_header(name, f"mean of {n_seeds} seeds, %", "minimum", "maximum")
    for key in runs[0]:
        values = 100 * np.array([run[key] for run in runs])
        print_row(key, *(f"{value:.1f}" for value in (values.mean(), values.min(), values.max())))


def report_models(name, description, models, features):
    """Print the balanced accuracy of each model, with scores summed over five views of a track."""
    train, test = load_splits(name, BASELINE_STRIDES[name])
    for label, model in models.items():
        scores = model.fit(features[0], train.labels).decision_function(features[1])
        accuracies = [balanced_accuracy_score(test.labels, scores.argmax(axis=1))]
        if name == TRACK_SET:
            rows, sets = sample_track_views(test.groups, 0)
            predictions = sum_over_views(scores[rows], sets).argmax(axis=1)
            accuracies += [balanced_accuracy_score(test.labels[rows][::VIEW_COUNT], predictions)]
        print_row(
            name, f"{label} on {description}", *(f"{100 * value:.1f}" for value in accuracies)
        )


def report_baselines(name):
    images = [split.images for split in load_splits(name, BASELINE_STRIDES[name])]
    side = images[0].shape[1]
    is_border = np.pad(np.zeros((side * 3 // 4,) * 2, bool), side // 8, constant_values=True)
    svm = SVC(C=10, class_weight="balanced")
    report_models(name, "the outer eighth", {"SVM": svm}, [part[:, is_border] for part in images])
    pixels = [part.reshape(len(part), -1).astype(np.float32) for part in images]
    pixels = [part - part.mean(axis=1, keepdims=True) for part in pixels]
    report_models(name, "zero-mean pixels", {"SRC": sp.SRC(), "JPCEM": sp.JPCEM()}, pixels)


def report_probe(name, backbone):
    splits = load_splits(name, BASELINE_STRIDES[name])
    features = [backbone.compute_features(normalise_grey_levels(part.images)) for part in splits]
    probe = LogisticRegression(alpha=10, class_weight="balanced", max_iter=500)
    models = {
        "linear probe": probe,
        "SRC": sp.SRC(0.05, positive=True),
        "JPCEM": sp.JPCEM(noise=0.018, positive=True),
    }
    pipelines = {label: make_pipeline(StandardScaler(), model) for label, model in models.items()}
    report_models(name, backbone.name, pipelines, features)


def report_speed(name):
    train, test = load_splits(name)
    fit_s, model = time_job(
        partial(sp.ChipClassifier().fit, train.images, train.labels, train.groups)
    )
    print_row(
        name, fit_s, round(len(test.labels) / time_job(partial(model.predict, test.images), 3)[0])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(BASELINE_STRIDES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--stride", type=int, default=1, help="use every nth chip")
    parser.add_argument("--backbone", help="ChipClassifier's `backbone`")
    parser.add_argument("--baselines", action="store_true")
    parser.add_argument("--probe", metavar="NAME", help="classify this model's frozen features")
    parser.add_argument("--image-side", type=int, default=84, help="input size for --probe")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    if arguments.speed:
        print_header("set", "fit, s", "chips per second")
    elif arguments.baselines or arguments.probe:
        print_header("set", "method", "balanced accuracy, %", "five views")
    for set_name in arguments.sets:
        if arguments.speed:
            report_speed(set_name)
        elif arguments.baselines:
            report_baselines(set_name)
        elif arguments.probe:
            report_probe(
                set_name, sp.classify.PretrainedBackbone(arguments.probe, arguments.image_side)
            )
        else:
            report_classifier(set_name, arguments.seeds, arguments.backbone, arguments.stride)
