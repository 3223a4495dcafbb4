import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp

import sparsight as sp
from sparsight.coding import atoms as atoms_module
from sparsight.coding import greedy
from tests.assertions import assert_raises_code
from tests.coding.oracles import (
    compute_residual_norms,
    make_degenerate_dictionaries,
    make_problem,
    run_reference_omp,
)

RULES = ["correlation", "residual"]


@pytest.fixture(params=["gram", "direct"])
def omp_variant(request, monkeypatch):
    use_gram = request.param == "gram"
    monkeypatch.setattr(atoms_module.UnitAtoms, "should_use_gram", lambda *_: use_gram)


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_omp_matches_reference(omp_variant, selection, dtype):
    signals, atoms = make_problem(n_signals=5, n_atoms=70)
    atoms *= np.linspace(0.1, 10, 70)[:, None]
    codes = sp.omp(signals.astype(dtype), atoms.astype(dtype), 6, selection=selection)
    expected = [run_reference_omp(signal, atoms, 6, selection) for signal in signals]
    assert codes.dtype == dtype
    assert codes.has_canonical_format
    np.testing.assert_allclose(codes.toarray(), expected, atol=1e3 * np.finfo(dtype).eps)


def test_matches_scikit_learn_under_a_residual_bound(omp_variant):
    signals, atoms = make_problem()
    expected = orthogonal_mp(atoms.T, signals.T, tol=0.7**2).T
    np.testing.assert_allclose(sp.omp(signals, atoms, max_residual=0.7).toarray(), expected, 1e-9)


@pytest.mark.filterwarnings("error")
def test_omp_stops_at_first_limit(omp_variant):
    signals, atoms = make_problem()
    bounds = np.linspace(0.1, 3, len(signals))
    by_bound = np.diff(sp.omp(signals, atoms, max_residual=bounds).indptr)
    assert by_bound.min() < 5 < by_bound.max()
    assert (np.diff(sp.omp(signals, atoms, 5, bounds).indptr) == np.minimum(by_bound, 5)).all()


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", make_degenerate_dictionaries())
def test_omp_is_least_squares_on_degenerate_dictionaries(omp_variant, name, dtype, selection):
    atoms, signals = (
        make_degenerate_dictionaries()[name].astype(dtype),
        make_problem(dtype=dtype)[0],
    )
    codes = sp.omp(signals, atoms, 8, selection=selection)
    for signal, code, residual_norm in zip(
        signals, codes.toarray(), compute_residual_norms(signals, codes, atoms), strict=True
    ):
        chosen = atoms[code != 0].astype(float)
        assert len(chosen) == (5 if name == "rank deficient" else 8)
        best = np.linalg.norm(signal - np.linalg.lstsq(chosen.T, signal)[0] @ chosen)
        assert residual_norm == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("shared", [True, False])
def test_masked_omp_matches_omp_on_known_samples(selection, shared):
    signals, atoms = make_problem(n_features=24)
    mask = np.random.default_rng(2).random(24 if shared else signals.shape) < 0.6
    masks = np.broadcast_to(mask, signals.shape)
    masked_signals = np.where(masks, signals, np.nan)
    codes = sp.omp(masked_signals, atoms, 4, mask=mask, selection=selection).toarray()
    bounded = sp.omp(
        masked_signals, atoms, max_residual=1.0, mask=mask, selection=selection
    ).toarray()
    for row, known in enumerate(masks):
        signal, masked_atoms = signals[row, known], atoms[:, known]
        np.testing.assert_allclose(
            codes[row], run_reference_omp(signal, masked_atoms, 4, selection), atol=1e-10
        )
        expected_code = sp.omp(
            signal, masked_atoms, max_residual=np.sqrt(known.mean()), selection=selection
        )
        np.testing.assert_allclose(bounded[row], expected_code.toarray()[0], atol=1e-10)


@pytest.mark.filterwarnings("error")
def test_fully_masked_signal_has_empty_code():
    signals, atoms = make_problem(n_signals=2)
    mask = np.array([[False] * 16, [True] * 16])
    assert list(np.diff(sp.omp(signals, atoms, 3, mask=mask).indptr)) == [0, 3]


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exactly_sparse_signal_gets_no_extra_atom(omp_variant, selection, dtype):
    _, atoms = make_problem(n_atoms=100, n_features=64, dtype=dtype)
    signals = 3 * atoms[:30] - 2 * atoms[30:60] + atoms[60:90]
    assert (np.diff(sp.omp(signals, atoms, 20, selection=selection).indptr) == 3).all()


@given(st.integers(0, 10**6), st.integers(1, 140), st.integers(1, 20), st.sampled_from(RULES))
def test_residual_decreases_with_sparsity(seed, n_atoms, n_features, selection):
    signals, atoms = make_problem(3, n_atoms, n_features, seed)
    codes = [sp.omp(signals, atoms, count, selection=selection) for count in (1, 2, 5, 200)]
    residual_norm = [compute_residual_norms(signals, code, atoms) for code in codes]
    assert (np.diff(residual_norm, axis=0) < 1e-9).all()
    assert np.abs((signals - codes[-1] @ atoms) @ atoms.T).max() < 1e-8


@pytest.mark.parametrize(
    ("arguments", "error_code"),
    [
        ({"n_nonzero": 0}, "invalid-parameter"),
        ({"n_nonzero": 2.5}, "invalid-parameter"),
        ({"max_residual": -1}, "invalid-parameter"),
        ({"max_residual": np.nan}, "invalid-parameter"),
        ({"selection": "best"}, "invalid-parameter"),
        ({"mask": np.ones(3, bool)}, "invalid-shape"),
        ({"mask": np.arange(16)}, "invalid-mask"),
        ({"n_jobs": 0}, "invalid-parameter"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, error_code):
    with assert_raises_code(error_code):
        sp.omp(*make_problem(), **arguments)


@pytest.mark.parametrize(("dtype", "max_residual_norm"), [(np.float32, 0.05), (np.float64, 1e-6)])
@pytest.mark.parametrize("selection", RULES)
def test_full_support_fits_signal_on_coherent_atoms(selection, dtype, max_residual_norm):
    signals, atoms = (
        make_problem(200, dtype=dtype)[0],
        make_degenerate_dictionaries()["smooth"].astype(dtype),
    )
    codes = sp.omp(signals, atoms, 16, selection=selection)
    residual_norm = compute_residual_norms(signals, codes, atoms)
    assert np.quantile(residual_norm, 0.9) < max_residual_norm
    # A few codes terminate early, because the remaining atoms are numerically dependent.
    shorter = compute_residual_norms(
        signals, sp.omp(signals, atoms, 12, selection=selection), atoms
    )
    assert (residual_norm < shorter + max_residual_norm).all()


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("name", ["random", "float32 ties", *make_degenerate_dictionaries()])
def test_float32_screening_matches_float64_solver(name, selection, monkeypatch):
    signals, atoms = make_problem(300)
    if name == "float32 ties":
        atoms = np.vstack([atoms, atoms + 3e-8 * atoms[::-1]])
    atoms = make_degenerate_dictionaries().get(name, atoms)
    signals[0], signals[1], signals[2] = 0, atoms[-1], 1e100 * signals[2]
    accepted_fractions, run_screened_omp = [], greedy.run_screened_omp

    def run_and_record(*arguments):
        next_row = run_screened_omp(*arguments)
        accepted_fractions.append(np.mean(arguments[-1] == 6))
        return next_row

    monkeypatch.setattr(greedy, "run_screened_omp", run_and_record)
    screened = sp.omp(signals, atoms, 6, selection=selection, n_jobs=1)
    if name in ("random", "float32 ties"):
        assert accepted_fractions == [pytest.approx(float(name == "random"), abs=0.03)]
    monkeypatch.setattr(greedy, "_MAX_SCREENED_ATOMS", 0)
    expected = sp.omp(signals, atoms, 6, selection=selection)
    np.testing.assert_allclose(screened.toarray(), expected.toarray(), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("separation", [1e-2, 1e-3])
def test_screening_resolves_scores_that_float32_cannot_separate(selection, separation, monkeypatch):
    signals, atoms = make_problem(1000, n_atoms=100, n_features=64)
    atoms = np.vstack([atoms, atoms + separation * atoms[::-1]])
    screened = sp.omp(signals, atoms, 20, selection=selection)
    monkeypatch.setattr(greedy, "_MAX_SCREENED_ATOMS", 0)
    expected = sp.omp(signals, atoms, 20, selection=selection)
    assert np.array_equal(screened.indices, expected.indices)
    np.testing.assert_allclose(screened.data, expected.data, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_masked_codes_do_not_depend_on_the_block(dtype):
    signals, atoms = make_problem(101, n_atoms=70, n_features=24, dtype=dtype)
    mask = np.random.default_rng(2).random(signals.shape) < 0.6
    codes = sp.omp(signals, atoms, 4, mask=mask, n_jobs=1)
    expected = sp.omp(signals[-7:], atoms, 4, mask=mask[-7:])
    np.testing.assert_allclose(codes[-7:].toarray(), expected.toarray(), atol=1e-4)


@pytest.mark.parametrize("limits", [{"n_nonzero": 4}, {"max_residual": 1.5}])
def test_signals_that_share_masks_get_their_individual_codes(limits):
    signals, atoms = make_problem(100, n_features=24)
    mask = np.random.default_rng(2).random(signals.shape) < 0.6
    mask[:90] = mask[np.arange(90) % 2]
    codes = sp.omp(signals, atoms, mask=mask, n_jobs=1, **limits).toarray()
    for rows in np.split(np.arange(100), 10):
        expected = sp.omp(signals[rows], atoms, mask=mask[rows], **limits).toarray()
        np.testing.assert_allclose(codes[rows], expected, atol=1e-10)
