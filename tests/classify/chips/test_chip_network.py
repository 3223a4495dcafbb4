"""The network term and its augmentation, on simulated bars."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import affine_transform
from scipy.special import softmax

import sparsight as sp
from sparsight.classify import OutlierModel
from sparsight.classify.chips import classifier, network_term
from sparsight.classify.chips.augmentation import Augmentation, warp_chips
from sparsight.classify.chips.intensity import normalise_grey_levels


def simulate_bars(count, seed):
    """Class 0 is a bright horizontal bar, and class 1 a vertical one."""
    chips, labels = (
        np.random.default_rng(seed).normal(0, 0.1, (count, 16, 16)),
        np.arange(count) % 2,
    )
    chips[labels == 0, 7:9, 3:13] += 1
    chips[labels == 1, 3:13, 7:9] += 1
    return normalise_grey_levels(chips), labels


CHIPS, LABELS = simulate_bars(40, seed=0)
QUERIES, QUERY_LABELS = simulate_bars(40, seed=1)


def fit_term(n_jobs=1):
    rng = np.random.default_rng(0)
    return network_term.fit_network_term(CHIPS, LABELS, False, 1.0, rng, n_jobs)


def test_warp_matches_scipy():
    rng = np.random.default_rng(0)
    chip, matrix = rng.random((12, 27), np.float32), np.array([[0.9, 0.3], [-0.4, 1.1]])
    centre, shift = (np.array(chip.shape) - 1) / 2, np.array([0.1, -0.05])
    offset = centre - matrix @ centre + 18 * shift
    expected = affine_transform(chip, matrix, offset, order=1, mode="mirror")
    actual = warp_chips(chip[None], np.column_stack([matrix, shift]), chip.shape)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


def test_background_substitution_keeps_centre():
    chips = np.random.default_rng(0).random((8, 32, 32), np.float32)
    chips[:, 10:22, 10:22] = 1
    augmentation = Augmentation(0, 0, background_rate=1)
    grids = augmentation.transform_chips(chips, 1.0, (32, 32), np.random.default_rng(0))
    assert np.ptp(grids[:, 13:19, 13:19], axis=(1, 2)).max() < 1e-5


def test_network_learns_orientation(monkeypatch):
    monkeypatch.setattr(network_term, "_STEP_COUNT", 30)
    term = fit_term()
    logits = term.compute_logits(QUERIES, None)
    np.testing.assert_array_equal(logits.argmax(axis=1), QUERY_LABELS)
    halved = replace(term, weight=0.5).compute_logits(QUERIES[:1], None)
    np.testing.assert_allclose(halved, logits[:1] / 2, atol=1e-4)


def test_training_is_independent_of_thread_count(monkeypatch):
    monkeypatch.setattr(network_term, "_STEP_COUNT", 2)
    for serial, parallel in zip(fit_term(1).parameters, fit_term(2).parameters, strict=True):
        np.testing.assert_array_equal(serial, parallel)


def test_classifier_reports_network_term_and_thins_atoms(monkeypatch):
    monkeypatch.setattr(network_term, "_STEP_COUNT", 20)
    monkeypatch.setattr(classifier, "_MIN_NETWORK_CHIPS", 40)
    monkeypatch.setattr(classifier, "_MAX_RIDGE_ATOMS", 60)
    monkeypatch.setattr(classifier, "_MAX_ATOMS_WITH_NETWORK", 160)
    model = sp.ChipClassifier(rotation_deg=12, shift=0, mirror=False).fit(CHIPS, LABELS)
    assert len(model.components_) == 160
    evidence = model.explain(QUERIES)
    np.testing.assert_array_equal(evidence.terms["network"].argmax(axis=1), QUERY_LABELS)
    np.testing.assert_allclose(softmax(sum(evidence.terms.values()), 1), evidence.probabilities)
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 16, 16))), 0.5)


@pytest.mark.parametrize(("degraded_fit", "expected"), [(-0.9, -0.2), (-0.1, -0.1), (0.7, 0.0)])
def test_outlier_threshold_admits_degraded_chips_but_not_noise(degraded_fit, expected):
    model = OutlierModel.from_held_out(
        np.full(100, 0.8), np.empty((100, 0)), -0.2, np.full(100, degraded_fit)
    )
    assert model.threshold == pytest.approx(expected)
