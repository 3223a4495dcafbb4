"""The patch detector on simulated lines, where the truth is known."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest

import sparsight as sp
from sparsight._core.errors import InputError
from sparsight.gpr import Radargram
from sparsight.gpr.simulate import Body, Grid, Ground, Material, Radar, Scene, simulate_points
from sparsight.recognition import (
    Labels,
    PatchDetector,
    Target,
    match_targets,
    mean_average_precision,
    simulated_labels,
)
from sparsight.recognition.detectors.patch.inference import propose_boxes
from sparsight.recognition.detectors.patch.resampling import resample_to_pixels
from sparsight.recognition.detectors.trained import ProposalInput
from tests.assertions import assert_raises_code, get_codes

pytestmark = pytest.mark.filterwarnings("ignore:only .* targets could be held out")
MATERIALS = {"metal": Material(1.0, 1e6), "void": Material(1.0)}
RADAR = Radar(n_samples=256, noise=0.003)


def simulate_survey(seed, n_lines=1, n_traces=600, dx_m=0.01, radar=RADAR, depths_m=(0.08, 0.2)):
    rng, scenes = np.random.default_rng(seed), []
    for index in range(n_lines):
        bodies = []
        for slot, x_m in enumerate(np.arange(0.35, n_traces * dx_m - 0.25, 0.6)):
            name = list(MATERIALS)[(slot + index) % 2]
            position = x_m + rng.uniform(-0.1, 0.1), 0.0, rng.uniform(*depths_m)
            bodies.append(Body(name, MATERIALS[name], *position, 0.015, None, 90.0))
        ground = Ground(Material(6.0, 0.003), 0.0005)
        scenes.append(Scene(bodies, ground, radar, Grid(n_traces, dx_m), f"line{index}"))
    lines = [simulate_points(scene, rng)[0] for scene in scenes]
    return lines, simulated_labels(*scenes)


@pytest.fixture(scope="module")
def detector():
    return PatchDetector(n_steps=250).fit(*simulate_survey(0, n_lines=5))


def tabulate_targets(targets):
    return np.array(sorted((*target.box, target.score) for target in targets))


def assert_all_targets_detected(detector, line, labels):
    matches = match_targets(detector.detect(line), labels.targets)
    assert np.sum(matches >= 0) == len(labels.targets)
    assert np.sum(matches < 0) <= 1


def test_examine_detects_and_classifies_unseen_lines(detector):
    lines, labels = simulate_survey(1, n_lines=3)
    detections = [target for line in lines for target in detector.examine(line).targets]
    assert mean_average_precision(detections, labels.targets, "box") > 0.9
    assert all(0 <= target.score <= 1 for target in detections)
    assert detector.held_out_["map50"] > 0.9


def test_detect_is_invariant_to_polarity_gain_offset_and_time_zero(detector):
    (line,), _ = simulate_survey(2)
    delayed = np.pad(
        line.data.astype(float), ((0, 0), (23, 0)), constant_values=np.median(line.data)
    )
    modified_line = Radargram(2048 - 900 * delayed, line.dt_ns, line.dx_m)
    expected = tabulate_targets(detector.detect(line)) + np.array([0, 0, 23, 23, 0])
    np.testing.assert_allclose(tabulate_targets(detector.detect(modified_line)), expected, atol=0.1)


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize(("dx_m", "dt_ns"), [(0.005, 0.04), (0.02, 0.04), (0.01, 0.02)])
def test_detect_handles_other_spacing_and_sampling(detector, dx_m, dt_ns, is_stated):
    radar = replace(RADAR, dt_ns=dt_ns, n_samples=round(10 / dt_ns))
    (line,), labels = simulate_survey(3, n_traces=round(4 / dx_m), dx_m=dx_m, radar=radar)
    assert_all_targets_detected(
        detector, line if is_stated else Radargram(line.data, name=line.name), labels
    )


def test_detect_finds_targets_below_training_window(detector):
    (line,), labels = simulate_survey(4)
    gap = np.random.default_rng(0).normal(0, RADAR.noise, (line.n_traces, 400))
    deep = replace(line, data=np.hstack([line.data[:, :45], gap, line.data[:, 45:]]))
    truth = [
        replace(target, sample_start=target.sample_start + 400, sample_end=target.sample_end + 400)
        for target in labels.targets
    ]
    assert mean_average_precision(detector.detect(deep), truth, "box") > 0.75


def test_detect_returns_nothing_on_empty_ground(detector):
    (line,) = simulate_points(Scene([], Ground(roughness_m=0.0005), RADAR, Grid(1500)), 5)
    assert detector.detect(line) == []


def test_windowed_inference_equals_whole_line_inference(detector):
    (line,), _ = simulate_survey(6, n_traces=1500)
    data = detector.conditioner_.apply(line).line.data
    whole, windowed = (
        propose_boxes(detector.model_, ProposalInput(data), window_cells=n) for n in (10**6, 50)
    )
    assert len(whole.scores) >= 24
    np.testing.assert_array_equal(windowed.classes, whole.classes)
    np.testing.assert_allclose(windowed.boxes, whole.boxes, atol=1e-3)
    np.testing.assert_allclose(windowed.scores, whole.scores, atol=1e-4)


def test_examine_ignores_traces_beyond_receptive_radius(detector):
    radius = detector.reach_traces
    start, stop = 300 + radius, 600 + radius
    (line,), _ = simulate_survey(7, n_traces=stop + radius + 200)
    modified_data = line.data.copy()
    modified_data[256 : start - radius] *= -50
    modified_line = Radargram(modified_data[: stop + radius], line.dt_ns, line.dx_m)
    before, after = (
        tabulate_targets(
            target for target in detector.examine(variant).targets if start < target.trace < stop
        )
        for variant in (line, modified_line)
    )
    assert len(before) >= 4
    np.testing.assert_allclose(after, before, atol=1e-3)


@pytest.mark.parametrize(("n_traces", "expect_candidate"), [(1, False), (2, False), (30, True)])
def test_examine_clips_boxes_to_short_line(detector, n_traces, expect_candidate):
    (line,), labels = simulate_survey(8)
    start = round(np.mean(labels.targets[0].box[:2])) - n_traces // 2
    short_line = Radargram(line.data[start : start + n_traces], line.dt_ns, line.dx_m)
    detection = detector.examine(short_line)
    assert any(item.severity == "error" for item in detection.diagnostics) != expect_candidate
    if expect_candidate:
        boxes = tabulate_targets(detection.targets)
        assert len(boxes) >= 1
        assert 0 <= boxes[:, 0].min() < boxes[:, 1].max() <= n_traces


def test_inference_uses_constants_stored_in_model(detector, tmp_path):
    (line,), _ = simulate_survey(8)
    modified = copy(detector)
    settings = replace(detector.model_.inference, min_score=1.0)
    modified.model_ = replace(detector.model_, inference=settings)
    sp.save(modified, tmp_path / "model")
    assert detector.detect(line)
    assert sp.load(tmp_path / "model").detect(line) == []


def test_examine_rejects_other_band_and_reports_domain_shift(detector):
    (line,), _ = simulate_survey(9, radar=Radar(400, 0.15))
    with assert_raises_code("incompatible-band"):
        detector.detect(line)
    (clean,), (noisy,) = (
        simulate_survey(9)[0],
        simulate_survey(9, radar=replace(RADAR, noise=0.1))[0],
    )
    assert not detector.examine(clean).diagnostics
    assert "domain-shift" in get_codes(detector.examine(noisy))


def test_loaded_model_returns_same_targets(detector, tmp_path):
    (line,), _ = simulate_survey(10)
    sp.save(detector, tmp_path / "patch.model")
    assert sp.load(tmp_path / "patch.model").detect(line) == detector.detect(line)


def test_fit_accepts_point_labels():
    def convert_to_point_labels(labels):
        return Labels([Target(label.line, "pipe", x_m=label.x_m) for label in labels.targets])

    lines, labels = simulate_survey(11, n_lines=4)
    detector = PatchDetector(n_steps=120, min_recall=0.8).fit(
        lines, convert_to_point_labels(labels)
    )
    (line,), labels = simulate_survey(12)
    detections = detector.examine(line).targets
    assert (
        mean_average_precision(detections, convert_to_point_labels(labels).targets, "position")
        > 0.9
    )
    assert detector.held_out_["recall"] >= 0.8


@pytest.mark.filterwarnings("ignore:the model found only")
@pytest.mark.parametrize("features", ["both", "codes", "pixels"])
def test_fit_is_independent_of_thread_count(features):
    training = simulate_survey(13, n_lines=2, n_traces=200)
    one, two = (
        PatchDetector(n_steps=3, features=features, n_jobs=n).fit(*training) for n in (1, 2)
    )
    for first, second in zip(one.model_.layers, two.model_.layers, strict=True):
        np.testing.assert_array_equal(first, second)


def test_fit_rejects_invalid_parameters_and_frozen_lines():
    lines, labels = simulate_survey(14, n_lines=2, n_traces=200)
    for setting in {"n_steps": 0}, {"features": "all"}:
        with pytest.raises(InputError, match=next(iter(setting))):
            PatchDetector(**setting).fit(lines, labels)
    flat_lines = [replace(line, data=np.tile(line.data[0], (200, 1))) for line in lines]
    with assert_raises_code("no-signal"):
        PatchDetector().fit(flat_lines, labels)


def test_fit_rejects_labels_on_empty_ground():
    pipe = Body("metal", MATERIALS["metal"], 0.3, 0.0, 0.08, 0.015, None, 90.0)
    scenes = [Scene([pipe], radar=Radar(n_samples=256), grid=Grid(600), name=name) for name in "ab"]
    lines = [simulate_points(scene)[0] for scene in scenes]
    boxes = [
        replace(target, trace_start=450, trace_end=480, trace=465)
        for target in simulated_labels(*scenes).targets
    ]
    with assert_raises_code("invisible-targets"):
        PatchDetector(n_steps=1).fit(lines, Labels(boxes))


def test_default_method_generalises_to_real_scans(real_data):
    train, val = real_data / "pgpr" / "train", real_data / "pgpr" / "val"
    lines = sp.gpr.find_lines(train / "images")[::4]
    labels = sp.recognition.read_labels(train / "labels.csv")
    labels = labels.select_lines([line.name for line in lines], ignore_other_lines=True)
    detector = PatchDetector(n_steps=200).fit(lines, labels)
    result = sp.recognition.examine_survey(sp.gpr.find_lines(val / "images"), detector)
    truth = sp.recognition.read_labels(val / "labels.csv").targets
    assert mean_average_precision([*result.targets, *result.candidates], truth, "position") > 0.7


@pytest.mark.parametrize("step", [0.4, 1.0, 4.0])
def test_resample_to_pixels_preserves_linear_ramp(step):
    ramp = np.add.outer(np.arange(80) + 0.5, 2 * (np.arange(80) + 0.5)).astype(np.float32)
    edges = 10.3 + step * np.arange(12)
    centres = (edges[1:] + edges[:-1]) / 2
    expected = np.add.outer(centres, 2 * centres)
    np.testing.assert_allclose(resample_to_pixels(ramp, edges, edges), expected, rtol=1e-5)
