import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sparsight._core.normalisation import normalise_rows
from sparsight.classify.discriminative.atom_updates import (
    update_incoherent_block,
    update_low_rank_block,
)
from sparsight.classify.discriminative.fisher_objective import FisherObjective
from sparsight.classify.discriminative.incoherent_objectives import CoparObjective, DlsiObjective

LABELS = np.array([0, 0, 0, 0, 1, 2, 2, 2])  # class 1 has one signal
ALPHA, FISHER, RANK, INCOHERENCE = 0.02, 0.3, 0.05, 0.2
KINDS = {
    "lrsdl": (FisherObjective, 2, (FISHER, RANK, 0.0)),
    "fddl": (FisherObjective, 0, (FISHER, RANK, 0.0)),
    "d2l2r2": (FisherObjective, 0, (FISHER, 0.0, RANK)),
    "copar": (CoparObjective, 2, (INCOHERENCE,)),
    "dlsi": (DlsiObjective, 0, (INCOHERENCE,)),
}


def create_problem(kind, seed=0, n_features=7):
    objective_type, n_shared, weights = KINDS[kind]
    rng = np.random.default_rng(seed)
    atom_labels = np.array([0, 0, 0, 1, 2, 2] + [-1] * n_shared)
    signals = normalise_rows(rng.normal(size=(len(LABELS), n_features)))
    objective = objective_type(signals, LABELS, atom_labels, ALPHA, *weights)
    codes = rng.normal(size=(len(LABELS), len(atom_labels)))
    if kind == "dlsi":
        codes *= objective.is_own
    return objective, codes, normalise_rows(rng.normal(size=(len(atom_labels), n_features)))


def compute_numerical_gradient(function, point):
    steps = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + step) - function(point - step)) / 2e-5 for step in steps]
    return np.reshape(slopes, point.shape)


def compute_reference_cost(kind, Y, X, D, atom_labels):
    def sum_squares(values):
        return np.sum(values**2)

    def select_codes(rows, label):
        return X[rows][:, atom_labels == label]

    block = {label: D[atom_labels == label] for label in (-1, 0, 1, 2)}
    particular, shared = X[:, atom_labels >= 0], X[:, atom_labels < 0]
    total_cost = ALPHA * np.abs(X).sum()
    for c in range(3):
        rows = c == LABELS
        others = [j for j in range(3) if j != c]
        total_cost += (
            sum_squares(
                Y[rows] - select_codes(rows, -1) @ block[-1] - select_codes(rows, c) @ block[c]
            )
            / 2
        )
        if kind != "dlsi":
            total_cost += sum_squares(Y[rows] - X[rows] @ D) / 2
        if kind == "copar":
            total_cost += sum(sum_squares(select_codes(rows, j)) for j in others) / 2
        elif kind != "dlsi":
            total_cost += sum(sum_squares(select_codes(rows, j) @ block[j]) for j in others) / 2
            mean = particular[rows].mean(axis=0)
            between = rows.sum() * sum_squares(mean - particular.mean(axis=0))
            total_cost += FISHER * (sum_squares(particular[rows] - mean) - between) / 2
    if kind in ("copar", "dlsi"):
        overlaps = [sum_squares(block[i] @ block[j].T) for i in block for j in block if i != j]
        return total_cost + INCOHERENCE * sum(overlaps) / 2
    low_rank = {"lrsdl": [-1], "fddl": [], "d2l2r2": [0, 1, 2]}[kind]
    total_cost += RANK * sum(np.linalg.norm(block[label], "nuc") for label in low_rank)
    return (
        total_cost
        + FISHER * (sum_squares(particular) + sum_squares(shared - shared.mean(axis=0))) / 2
    )


@pytest.mark.parametrize("kind", KINDS)
def test_cost_matches_documented_formula(kind):
    objective, codes, atoms = create_problem(kind)
    expected = compute_reference_cost(kind, objective.signals, codes, atoms, objective.atom_labels)
    assert_allclose(objective.compute_cost(codes, atoms), expected)


@pytest.mark.parametrize("kind", ["lrsdl", "fddl", "copar"])
def test_code_gradient_matches_finite_differences(kind):
    objective, codes, atoms = create_problem(kind)
    curvature = objective.build_curvature(atoms @ atoms.T)
    gradient = curvature.apply(codes[None])[0] - objective.compute_correlations(atoms)
    expected = compute_numerical_gradient(
        lambda point: objective.compute_smooth_cost(point, atoms), codes
    )
    assert_allclose(gradient, expected, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_atom_gradient_matches_finite_differences(kind):
    objective, codes, atoms = create_problem(kind)
    code_gram, code_signal = objective.compute_atom_statistics(codes)
    expected = compute_numerical_gradient(
        lambda point: objective.compute_smooth_cost(codes, point), atoms
    )
    assert_allclose(code_gram @ atoms - code_signal, expected, atol=1e-7)


@pytest.mark.parametrize("kind", ["lrsdl", "fddl", "copar"])
@given(seed=st.integers(0, 999), n_features=st.integers(1, 9))
def test_curvature_bounds_dominate_hessian(kind, seed, n_features):
    objective, codes, atoms = create_problem(kind, seed, n_features)
    curvature = objective.build_curvature(atoms @ atoms.T)
    basis = np.eye(codes.size).reshape(-1, 1, *codes.shape)
    hessian = np.array([curvature.apply(vector).ravel() for vector in basis])
    assert np.linalg.eigvalsh(np.diag(np.tile(curvature.bounds, len(codes))) - hessian)[0] >= 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [3, 12])
def test_each_half_step_lowers_the_cost(kind, n_features):
    objective, codes, atoms = create_problem(kind, n_features=n_features)
    costs = [objective.compute_cost(codes, atoms)]
    for _ in range(3):
        codes = objective.update_codes(codes, atoms)
        costs.append(objective.compute_cost(codes, atoms))
        objective.update_dictionary(codes, atoms)
        costs.append(objective.compute_cost(codes, atoms))
    assert np.all(np.diff(costs) < 0)
    assert np.linalg.norm(atoms, axis=1).max() <= 1 + 1e-12


def test_low_rank_update_thresholds_singular_values():
    target = np.random.default_rng(0).normal(size=(4, 9)) / 8
    left, values, right = np.linalg.svd(target, full_matrices=False)
    weight = values[1:3].mean()
    atoms = target.copy()
    for _ in range(5):
        update_low_rank_block(atoms, slice(0, 4), np.eye(4), target, weight)
    assert_allclose(atoms, (left * np.maximum(values - weight, 0)) @ right, atol=1e-6)
    assert np.linalg.matrix_rank(atoms) == 2


@pytest.mark.parametrize("n_others", [3, 12])
def test_incoherent_update_solves_its_normal_equations(n_others):
    target = np.random.default_rng(0).normal(size=(2 + n_others, 6)) / 5
    atoms = target.copy()
    for _ in range(5):
        update_incoherent_block(atoms, slice(0, 2), np.eye(len(atoms)), target, 0.7)
    assert_allclose(
        atoms[:2] @ (np.eye(6) + 1.4 * target[2:].T @ target[2:]), target[:2], atol=1e-6
    )


def test_unused_atom_is_replaced_by_the_worst_fitted_signal():
    objective, codes, atoms = create_problem("dlsi")
    codes[:, 1] = 0
    worst = np.linalg.norm(objective.signals - codes @ atoms, axis=1)[:4].argmax()
    expected = atoms.copy()
    expected[1] = objective.signals[worst]
    objective.replace_unused_atoms(codes, atoms)
    assert_allclose(atoms, expected)
