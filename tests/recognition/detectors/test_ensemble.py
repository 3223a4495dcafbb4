"""Weighted box fusion, and the detector that applies it, on simulated lines."""

import numpy as np
import pytest
from scipy.special import expit, logit

import sparsight as sp
from sparsight.recognition import EnsembleDetector, mean_average_precision
from sparsight.recognition.detectors.ensemble import fuse_proposals
from sparsight.recognition.detectors.trained import Proposals
from tests.recognition.detectors.patch.test_patch_detector import simulate_survey


def create_proposals(*rows):
    table = np.reshape(rows, (-1, 6))
    return Proposals(table[:, :4], logit(table[:, 4]), table[:, 5].astype(int))


def test_each_member_votes_once_for_a_box_of_one_class():
    first = create_proposals((0, 10, 0, 10, 0.9, 0), (1, 11, 0, 10, 0.2, 0), (50, 60, 0, 9, 0.8, 0))
    second = create_proposals((2, 12, 0, 10, 0.3, 0), (0, 10, 0, 10, 0.6, 1))
    fused = fuse_proposals([first, second])
    assert fused.classes.tolist() == [0, 0, 1]
    np.testing.assert_allclose(expit(fused.scores), [0.6, 0.4, 0.3])
    np.testing.assert_allclose(fused.boxes, [(0.5, 10.5, 0, 10), (50, 60, 0, 9), (0, 10, 0, 10)])


def test_members_without_proposals_give_none():
    assert fuse_proposals([create_proposals(), create_proposals()]).boxes.shape == (0, 4)


@pytest.mark.filterwarnings("ignore:only .* targets could be held out")
def test_saved_ensemble_detects_and_classifies_an_unseen_line(tmp_path):
    sp.save(EnsembleDetector(n_steps=50).fit(*simulate_survey(0, n_lines=3)), tmp_path / "model")
    (line,), labels = simulate_survey(1)
    detections = sp.load(tmp_path / "model").examine(line).targets
    assert mean_average_precision(detections, labels.targets, "box") > 0.9
