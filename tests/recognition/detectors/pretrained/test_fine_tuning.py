"""The detectors that start from the pretrained network, on simulated lines."""

import numpy as np
import pytest

import sparsight as sp
from sparsight.gpr import Radargram
from sparsight.recognition import FineTunedDetector, Labels, QuickDetector, mean_average_precision
from tests.recognition.detectors.patch.test_patch_detector import simulate_survey

pytestmark = pytest.mark.filterwarnings("ignore:only .* targets could be held out")


@pytest.fixture(scope="module", params=[FineTunedDetector(n_steps=80), QuickDetector()], ids=type)
def detector(request):
    return request.param.fit(*simulate_survey(0, n_lines=3))


def test_examine_detects_and_classifies_unseen_lines(detector):
    lines, labels = simulate_survey(1, n_lines=2)
    detections = [target for line in lines for target in detector.examine(line).targets]
    assert mean_average_precision(detections, labels.targets, "box") > 0.9


def test_classes_do_not_depend_on_the_radar_polarity(detector):
    (line,), labels = simulate_survey(2)
    inverted = Radargram(100 - 900 * line.data, line.dt_ns, line.dx_m, name=line.name)
    assert mean_average_precision(detector.detect(inverted), labels.targets, "position") > 0.9


def test_saved_model_returns_the_same_targets(detector, tmp_path):
    (line,), _ = simulate_survey(3)
    sp.save(detector, tmp_path / "model")
    assert sp.load(tmp_path / "model").detect(line) == detector.detect(line)


def test_examine_accepts_a_line_shorter_than_a_target(detector):
    (line,), _ = simulate_survey(4)
    short = Radargram(line.data[:4], line.dt_ns, line.dx_m)
    assert "line-too-short" in [item.code for item in detector.examine(short).diagnostics]


def test_fine_tuning_does_not_depend_on_the_thread_count():
    survey = simulate_survey(5, n_lines=2, n_traces=300)
    first, second = (FineTunedDetector(n_steps=4, n_jobs=count).fit(*survey) for count in (1, 2))
    for actual, expected in zip(first.model_.parameters, second.model_.parameters, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_quick_detector_learns_to_reject_unlabelled_hyperbolas():
    def select_metal(labels):
        return [target for target in labels.targets if target.class_name == "metal"]

    lines, labels = simulate_survey(6, n_lines=3)
    detector = QuickDetector().fit(lines, Labels(select_metal(labels)))
    (line,), truth = simulate_survey(7)
    assert mean_average_precision(detector.examine(line).targets, select_metal(truth), "box") > 0.9
