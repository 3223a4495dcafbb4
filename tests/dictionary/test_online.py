import numpy as np
import pytest
from scipy.sparse import csr_array

import sparsight as sp
from sparsight.dictionary import EarlierSignals
from sparsight.dictionary.support_fitting import fit_correlated_signals
from tests.dictionary.test_learners import build_learner, make_planted_problem

parametrize_online_learners = pytest.mark.parametrize(
    "estimator_class", [sp.ODL, sp.DOMINODL, sp.CBWLSU]
)


@parametrize_online_learners
def test_uneven_batches_learn_and_resume_exactly(estimator_class, tmp_path):
    signals, _ = make_planted_problem(700, n_atoms=12)
    batches = np.split(signals[:500], [1, 2, 9, 10, 120, 121, 200, 300, 400])
    uninterrupted, resumed = build_learner(estimator_class, 12), build_learner(estimator_class, 12)
    for batch in batches:
        uninterrupted.partial_fit(batch)
        sp.save(resumed.partial_fit(batch), tmp_path / "model")
        resumed = sp.load(tmp_path / "model")
    assert np.array_equal(resumed.components_, uninterrupted.components_)
    assert (
        uninterrupted.score(signals[500:])
        > build_learner(estimator_class, 12).partial_fit(signals[:12]).score(signals[500:]) * 0.7
    )


@parametrize_online_learners
def test_partial_fit_copies_atoms_and_invalidates_cache(estimator_class):
    signals, _ = make_planted_problem(100)
    learner = build_learner(estimator_class, 8).partial_fit(signals[:50])
    atoms, codes = learner.components_, learner.transform(signals)
    before = atoms.copy()
    learner.partial_fit(signals[50:])
    assert np.array_equal(atoms, before)
    assert (learner.transform(signals) != codes).nnz


@pytest.mark.filterwarnings("error")
def test_dominodl_handles_disjoint_supports_and_zero_residual():
    learner = sp.DOMINODL(6, 1, dict_init=np.eye(6), batch_size=1)
    for signal in np.eye(6):
        learner.partial_fit(3 * signal[None])
    assert np.array_equal(learner.components_, np.eye(6))
    assert list(learner.earlier_.picked_at[:6]) == list(range(6))


def test_dominodl_drops_earlier_signals_and_cbwlsu_keeps_them():
    signals, _ = make_planted_problem(300)
    learner = sp.DOMINODL(10, 2, batch_size=5, n_earlier=2, drop_after=3).partial_fit(signals)
    assert 15 <= len(learner.earlier_) <= 3 * (5 + 2)
    assert len(sp.CBWLSU(10, 2).partial_fit(signals).earlier_) == 300


def test_replay_buffer_excludes_previous_draw_and_filters_by_support():
    replay_buffer, generator = EarlierSignals(2, 20, float), np.random.default_rng(0)
    replay_buffer.record_use(replay_buffer.add_signals(np.ones((20, 2))), csr_array(np.eye(20)), 0)
    assert set(replay_buffer.draw_slots(10, 2, generator)).isdisjoint(
        replay_buffer.draw_slots(10, 3, generator)
    )
    assert len(replay_buffer.draw_slots(11, 4, generator)) == 20
    assert list(
        replay_buffer.filter_by_shared_atoms(np.arange(20), csr_array(np.eye(20)[[3, 17]]))
    ) == [3, 17]


def test_dominodl_stops_early_on_convergence():
    signals, _ = make_planted_problem(40_000, n_atoms=10, noise=0.1)
    early, full = (
        sp.DOMINODL(10, 2, tol=tol, batch_size=200, random_state=0).fit(signals)
        for tol in (0.001, None)
    )
    assert early.signals_seen_[-1] < 20_000
    assert full.signals_seen_[-1] == 40_000
    assert early.score(signals) == pytest.approx(full.score(signals), rel=0.03)


def test_odl_lowers_the_lasso_objective():
    signals, _ = make_planted_problem(1000)

    def compute_objective(n_steps):
        learner = sp.ODL(24, 0.1, batch_size=100, n_steps=n_steps, random_state=0).fit(signals)
        assert learner.n_steps_ == n_steps
        return -learner.score(signals) / 2 + 0.1 * abs(learner.transform(signals)).sum() / 1000

    assert compute_objective(40) < compute_objective(5) < compute_objective(1)


def test_replay_buffer_unpacks_recorded_supports():
    codes = csr_array(np.random.default_rng(0).random((7, 21)) < 0.1)
    replay_buffer = EarlierSignals(2, 21, float)
    replay_buffer.record_use(replay_buffer.add_signals(np.ones((7, 2))), codes, 0)
    assert np.array_equal(replay_buffer.unpack_supports().toarray()[:, :21], codes.toarray())


def test_correlated_signals_are_refitted_by_least_squares():
    signals, atoms = make_planted_problem(60, noise=0.1)
    expected = sp.omp(signals, atoms, 3)
    is_used = expected.toarray() != 0
    rows = np.flatnonzero(is_used[:41] @ is_used[40])
    codes, residuals = fit_correlated_signals(signals, expected, 40, atoms, positive=False)
    assert 1 < len(rows) < 41
    np.testing.assert_allclose(codes.toarray(), expected[rows].toarray(), atol=1e-12)
    np.testing.assert_allclose(residuals, signals[rows] - codes @ atoms, atol=1e-12)
