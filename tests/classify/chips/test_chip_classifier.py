import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

import sparsight as sp
from benchmarks.simulated_chips import simulate_infrared_chips
from sparsight.classify.chips import classifier
from tests.assertions import assert_raises_code, assert_warns_code

DIGITS = load_digits()
ORDER = np.random.default_rng(0).permutation(len(DIGITS.target))
IMAGES, LABELS = DIGITS.images[ORDER], DIGITS.target[ORDER]
X, Y = IMAGES[:200][LABELS[:200] < 6], LABELS[:200][LABELS[:200] < 6]
QUERIES, QUERY_LABELS = IMAGES[200:900][LABELS[200:900] < 6], LABELS[200:900][LABELS[200:900] < 6]
UNSEEN_CLASS_CHIPS = IMAGES[LABELS >= 6][:200]
NO_AUGMENTATION = {"rotation_deg": 0, "shift": 0, "mirror": False}


@pytest.fixture(scope="module")
def model():
    return sp.ChipClassifier(rotation_deg=12, mirror=False).fit(X, Y)


def test_predicts_digits_with_calibrated_probabilities(model):
    probabilities = model.predict_proba(QUERIES)
    np.testing.assert_array_equal(model.predict(QUERIES), probabilities.argmax(axis=1))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    accuracy = model.score(QUERIES, QUERY_LABELS)
    assert accuracy > 0.96
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_predicts_unknown_only_with_reject_rate(model, monkeypatch):
    assert model.predict(UNSEEN_CLASS_CHIPS).dtype == Y.dtype
    monkeypatch.setattr(model, "reject_rate", 0.1)
    assert np.mean(model.predict(QUERIES) == "unknown") < 0.2
    assert np.mean(model.predict(UNSEEN_CLASS_CHIPS) == "unknown") > 0.7
    assert model.predict(np.stack([np.full((8, 8), 3), X[0]])).tolist() == ["unknown", Y[0]]


def test_score_counts_rejection_as_error_with_integer_labels(model, monkeypatch):
    monkeypatch.setattr(model, "reject_rate", 0.1)
    chips = np.stack([np.full((8, 8), 3), X[0]])
    assert model.score(chips, [Y[0], Y[0]], sample_weight=[1, 3]) == 0.75
    assert model.score(chips, ["unknown", Y[0]]) == 1


def test_fusion_discounts_duplicate_views(model):
    single_view = model.predict_proba(QUERIES)
    hardest = single_view.max(axis=1).argmin()
    repeated = model.predict_proba(QUERIES[[hardest] * 5], ["a"] * 5)
    np.testing.assert_allclose(repeated[0], single_view[hardest], atol=1e-4)
    groups = 5 - QUERY_LABELS
    assert model.predict_views(QUERIES, groups).tolist() == [5, 4, 3, 2, 1, 0]
    assert model.predict_proba(QUERIES, groups).max(axis=1).min() > single_view.max(axis=1).mean()


def test_explain_returns_training_chip_as_its_own_neighbour(model):
    evidence = model.explain(X)
    np.testing.assert_array_equal(evidence.nearest[:, 0], np.arange(len(X)))
    np.testing.assert_array_equal(evidence.residuals.argmin(axis=1), Y)


def test_predictions_are_invariant_to_gain_offset_dtype_and_batch(model):
    expected = model.predict_proba(QUERIES[:9])
    for chips in ((QUERIES[:9] * 70 + 30_000).astype(">u2"), QUERIES[:9] * 1e-20 - 1e-19):
        chips = np.asfortranarray(chips)
        chips.flags.writeable = False
        np.testing.assert_allclose(model.predict_proba(chips), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(QUERIES[8:9]), expected[8:], atol=1e-4)


def test_load_and_refit_reproduce_predictions(model, tmp_path):
    sp.save(model, tmp_path / "model")
    for other in (sp.load(tmp_path / "model"), clone(model).fit(X, Y)):
        assert other.settings_ == model.settings_
        np.testing.assert_allclose(
            other.predict_proba(QUERIES), model.predict_proba(QUERIES), atol=1e-5
        )


def test_cross_validation_accepts_string_labels():
    assert (
        cross_val_score(sp.ChipClassifier(**NO_AUGMENTATION), X, Y.astype(str), cv=2).min() > 0.85
    )


def test_fit_selects_mirroring_only_for_symmetric_classes():
    twos = IMAGES[LABELS == 2][:24].copy()
    twos[::2] = twos[::2, :, ::-1]
    assert not sp.ChipClassifier().fit(twos, np.arange(24) % 2).settings_.mirror
    rng = np.random.default_rng(0)
    patterns = rng.random((10, 16, 16))
    chips = np.concatenate([patterns, patterns[:, :, ::-1]]) + 0.1 * rng.random((20, 16, 16))
    assert sp.ChipClassifier().fit(chips, np.arange(20) % 10).settings_.mirror


def test_fit_selects_recentring_and_rotation_for_simulated_overhead_chips():
    options = {"shape": (40, 40), "elevation_deg": 85, "offset_px": 5}
    model = sp.ChipClassifier(mirror=False, shift=0.025).fit(
        *simulate_infrared_chips(5, 6, 100, **options)
    )
    assert model.settings_.recentre and model.settings_.rotation_deg == 180
    assert model.score(*simulate_infrared_chips(5, 12, 101, **options)) > 0.85


def test_groups_prevent_leakage_between_near_duplicates():
    rng = np.random.default_rng(0)
    targets = np.arange(90) // 3
    chips = rng.random((30, 8, 8))[targets] + 0.01 * rng.random((90, 8, 8))
    model = sp.ChipClassifier(**NO_AUGMENTATION)
    assert model.fit(chips, targets % 3).held_out_accuracy_ == 1
    assert model.fit(chips, targets % 3, groups=targets).held_out_accuracy_ < 0.7


def test_fit_subsamples_regression_atoms_evenly(monkeypatch):
    monkeypatch.setattr(classifier, "_MAX_RIDGE_ATOMS", 30)
    monkeypatch.setattr(classifier, "_MAX_ATOMS", 50)
    model = sp.ChipClassifier(**NO_AUGMENTATION).fit(X, Y)
    assert np.bincount(Y[model.ridge_atoms_]).tolist() == [5] * 6
    assert model.score(QUERIES, QUERY_LABELS) > 0.93


@pytest.mark.parametrize("shape", [(1, 9), (3, 2), (7, 300), (201, 199)])
def test_fit_accepts_one_chip_per_class_of_any_shape(shape):
    chips = np.random.default_rng(0).random((3, *shape))
    with assert_warns_code("uncalibrated-probabilities"):
        model = sp.ChipClassifier().fit(chips, ["a", "b", "c"])
    assert model.predict(chips).tolist() == ["a", "b", "c"]
    with assert_raises_code("rejection-uncalibrated"):
        model.set_params(reject_rate=0.1).predict(chips)


def test_blank_training_chips_give_uniform_probabilities():
    model = sp.ChipClassifier().fit(np.ones((12, 8, 8)), np.arange(12) % 2)
    np.testing.assert_allclose(model.predict_proba(X[:2]), 0.5, atol=0.01)


@pytest.mark.parametrize(
    ("chips", "code"),
    [
        (X.reshape(-1, 64), "invalid-chip-shape"),
        (X[:0], "invalid-chip-shape"),
        (X * 1j, "non-real-pixels"),
        (X * np.nan, "non-finite-pixels"),
        (X[:, :7], "chip-size-mismatch"),
        ([X[0], X[1, :7]], "chip-size-mismatch"),
    ],
)
def test_predict_rejects_invalid_chips(model, chips, code):
    with assert_raises_code(code):
        model.predict(chips)


@pytest.mark.parametrize(
    ("options", "labels", "code"),
    [({}, Y[1:], "length-mismatch"), ({}, 0 * Y, "single-class")],
)
def test_fit_rejects_invalid_input(options, labels, code):
    with assert_raises_code(code):
        sp.ChipClassifier(**options).fit(X, labels)


def test_fit_names_invalid_parameter():
    with pytest.raises(sp.InputError, match="shift"):
        sp.ChipClassifier(shift=3).fit(X, Y)


def test_classifies_mstar_from_ten_chips_per_class(real_data):
    data = np.load(real_data / "chips" / "mstar10.npz")
    images, labels, is_train = data["images"], data["label"], data["split"] == "train"
    rng = np.random.default_rng(0)
    train = np.concatenate(
        [rng.choice(np.flatnonzero(is_train & (labels == c)), 10, False) for c in range(10)]
    )
    model = sp.ChipClassifier(rotation_deg=12, shift=0.025, mirror=False).fit(
        images[train], labels[train]
    )
    assert model.score(images[~is_train][::8], labels[~is_train][::8]) > 0.72
