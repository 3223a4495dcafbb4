import numpy as np
import pytest
from scipy.sparse import csr_array

import sparsight as sp
from sparsight.dictionary.update import compute_residuals, refit_atoms, update_atoms
from tests.coding.oracles import make_problem


def test_blocked_update_equals_one_atom_at_a_time():
    signals, atoms = make_problem(300, n_atoms=75)
    codes = sp.omp(signals, atoms, 3).toarray()
    code_gram, code_signal = codes.T @ codes, codes.T @ signals * 0.8
    expected = atoms.copy()
    for atom in range(75):
        expected[atom] += (code_signal[atom] - code_gram[atom] @ expected) / code_gram[atom, atom]
        expected[atom] /= max(1, np.linalg.norm(expected[atom]))
    update_atoms(atoms, code_gram, code_signal)
    np.testing.assert_allclose(atoms, expected, atol=1e-12)


def test_refit_decreases_error_and_updates_residuals():
    signals, atoms = make_problem(200)
    codes = sp.omp(signals, atoms, 3)
    residuals = compute_residuals(signals, codes, atoms)
    before = np.linalg.norm(residuals)
    refit_atoms(atoms, residuals, codes)
    np.testing.assert_allclose(residuals, signals - codes @ atoms, atol=1e-12)
    assert np.linalg.norm(residuals) < 0.95 * before


def test_damped_refit_solves_the_weighted_problem_when_atoms_share_no_signal():
    signals, atoms = make_problem(30, n_atoms=8)
    codes = sp.omp(signals, atoms, 1).toarray()
    residuals, weights = signals - codes @ atoms, np.linspace(0.5, 2, 30)
    step = codes.T @ np.linalg.solve(codes @ codes.T + np.diag(3 / weights), residuals)
    expected = (atoms + step) / np.linalg.norm(atoms + step, axis=1, keepdims=True)
    refit_atoms(atoms, residuals, csr_array(codes), weights, np.full(8, 3.0))
    np.testing.assert_allclose(atoms, expected, atol=1e-12)


def test_mod_pass_gives_least_squares_dictionary():
    signals, atoms = make_problem(300, n_atoms=20)
    best = np.linalg.lstsq(sp.omp(signals, atoms, 3, selection="residual").toarray(), signals)[0]
    learned = sp.MOD(20, 3, dict_init=atoms, max_iter=1).fit(signals).components_
    assert learned == pytest.approx(best / np.linalg.norm(best, axis=1, keepdims=True), abs=1e-7)
