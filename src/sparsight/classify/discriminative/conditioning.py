"""Whitening and normalisation of signals, selected by cross-validation.

Two choices affect accuracy more than any penalty. *Whitening* attenuates the principal directions,
which helps if they carry a nuisance such as illumination and otherwise amplifies noise. Appending a
constant before normalisation preserves *amplitude* and sign, to which a subspace is invariant.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsight._core.normalisation import normalise_rows
from sparsight.classify.residuals import compute_class_residuals
from sparsight.coding.convex import lasso

_MILD_WHITENING, _STRONG_WHITENING = 120, 2000
_COHERENT_ENERGY_FRACTION = 0.1
_MAX_PCA_ROWS = 2000
_MIN_DAMPING = 0.01
_MAX_VALIDATION_ROWS = 600
_MIN_VALIDATION_ROWS_PER_CLASS = 6
_N_FOLDS = 3
_VALIDATION_ALPHA = 0.05


def compute_principal_directions(signals: NDArray) -> tuple[NDArray, NDArray]:
    """Compute the uncentred principal components of at most 2,000 evenly spaced rows.

    Parameters
    ----------
    signals : ndarray of shape (n_signals, n_features)
        Signals, one per row.

    Returns
    -------
    energies : ndarray of shape (n_directions,)
        Mean squared projection on each direction, in descending order.
    directions : ndarray of shape (n_directions, n_features)
        Unit-norm directions.
    """
    rows = signals[:: -(-len(signals) // _MAX_PCA_ROWS)].astype(np.float64)
    is_wide = len(rows) < rows.shape[1]
    energies, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = np.flatnonzero(energies > energies[-1] * 1e-10)[::-1]
    directions = vectors.T[kept] @ rows if is_wide else vectors.T[kept]
    return energies[kept] / len(rows), normalise_rows(directions).astype(np.float32)


def list_whitening_strengths(energies: NDArray) -> list[float]:
    """List candidate whitening strengths, scaled by the energy outside the first direction.

    Parameters
    ----------
    energies : ndarray of shape (n_directions,)
        From `compute_principal_directions`.

    Returns
    -------
    list of float
        Three strengths, in ascending order.
    """
    tail_energy = float(energies[1:].sum()) or 1.0
    # Coherent signals, as on a large offset, differ by less than the penalties. Their minimum
    # whitening scales the first principal direction down to the energy of the others.
    min_strength = 1 / tail_energy if tail_energy < _COHERENT_ENERGY_FRACTION else 0.0
    return [min_strength, _MILD_WHITENING / tail_energy, _STRONG_WHITENING / tail_energy]


def compute_whitening_factor(energies: NDArray, directions: NDArray, strength: float) -> NDArray:
    """Compute V such that ``x - x V'V`` scales each direction by 1 / sqrt(1 + strength * energy).

    Parameters
    ----------
    energies : ndarray of shape (n_directions,)
        From `compute_principal_directions`.
    directions : ndarray of shape (n_directions, n_features)
        The matching directions.
    strength : float
        Whitening strength; 0 disables whitening.

    Returns
    -------
    ndarray of shape (n_kept, n_features)
        V, without the directions that are attenuated by less than 1%.
    """
    damping = 1 - 1 / np.sqrt(1 + strength * energies)
    kept = damping > _MIN_DAMPING
    return (directions[kept] * np.sqrt(damping[kept, None])).astype(np.float32)


def compute_median_norm(X: NDArray, damping: NDArray) -> float:
    """Compute the median norm of the nonzero whitened signals.

    Parameters
    ----------
    X : ndarray of shape (n_signals, n_features)
        Signals, one per row.
    damping : ndarray of shape (n_directions, n_features)
        From `compute_whitening_factor`.

    Returns
    -------
    float
        The median, or 0 if all signals are zero.
    """
    whitened = _whiten_signals(X, damping)
    norms = np.sum(whitened * normalise_rows(whitened), axis=1)  # avoids overflow in the squares
    return float(np.median(norms[norms > 0])) if norms.any() else 0.0


def condition_signals(X: NDArray, damping: NDArray, offset: float) -> NDArray:
    """Whiten signals, append a constant feature, and scale them to unit norm.

    Parameters
    ----------
    X : ndarray of shape (n_signals, n_features)
        Signals, one per row.
    damping : ndarray of shape (n_directions, n_features)
        From `compute_whitening_factor`.
    offset : float
        The appended constant.

    Returns
    -------
    ndarray of shape (n_signals, n_features + 1)
        The conditioned signals.
    """
    return normalise_rows(
        np.column_stack([_whiten_signals(X, damping), np.full(len(X), offset, X.dtype)])
    )


def select_conditioning(
    X: NDArray,
    labels: NDArray,
    strengths: Sequence[float],
    amplitudes: Sequence[bool],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[float, bool]:
    """Select the conditioning by three-fold cross-validation of SRC on a sample.

    Parameters
    ----------
    X : ndarray of shape (n_signals, n_features)
        Signals, one per row.
    labels : ndarray of shape (n_signals,)
        Class indices.
    strengths : sequence of float
        Candidate whitening strengths, in order of preference.
    amplitudes : sequence of bool
        Candidate values of `use_amplitude`, in order of preference.
    rng : Generator
        Draws the sample.
    n_jobs : int or None
        Number of threads.

    Returns
    -------
    strength : float
        Whitening strength of the first candidate within half a standard error of the best.
    use_amplitude : bool
        Whether that candidate appends a constant.
    """
    candidates = list(product(strengths, amplitudes))
    rows, folds = _sample_validation_folds(labels, rng)
    if len(candidates) == 1 or len(np.unique(labels[rows])) < 2:
        return candidates[0]
    splits = [
        (rows[folds != fold], rows[folds == fold], folds == fold) for fold in np.unique(folds)
    ]
    spectra = [compute_principal_directions(normalise_rows(X[split[0]])) for split in splits]
    is_correct = np.zeros((len(candidates), len(rows)), int)
    for index, (strength, use_amplitude) in enumerate(candidates):
        for (train_rows, test_rows, is_test), spectrum in zip(splits, spectra, strict=True):
            classes, atom_labels = np.unique(labels[train_rows], return_inverse=True)
            damping = compute_whitening_factor(*spectrum, strength)
            offset = compute_median_norm(X[train_rows], damping) if use_amplitude else 0.0
            atoms, signals = (
                condition_signals(X[part], damping, offset).astype(np.float32)
                for part in (train_rows, test_rows)
            )
            codes = lasso(signals, atoms, alpha=_VALIDATION_ALPHA, n_jobs=n_jobs)
            errors = compute_class_residuals(signals, codes, atoms, atom_labels, len(classes))
            is_correct[index, is_test] = classes[errors.argmin(axis=1)] == labels[test_rows]
        if is_correct[index].all():  # no later candidate can be preferred
            break
    # The candidates are compared on the same signals, so only their disagreements count.
    deficits = is_correct[is_correct.sum(axis=1).argmax()] - is_correct
    is_within_tolerance = deficits.sum(axis=1) <= np.sqrt(np.abs(deficits).sum(axis=1)) / 2
    return candidates[int(is_within_tolerance.argmax())]


def _whiten_signals(X: NDArray, damping: NDArray) -> NDArray:
    return X - (X @ damping.T) @ damping


def _sample_validation_folds(labels: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return a stratified sample of rows, from classes with two or more, and their fold indices."""
    classes = rng.permutation(np.flatnonzero(np.bincount(labels) > 1))
    classes = classes[: _MAX_VALIDATION_ROWS // _MIN_VALIDATION_ROWS_PER_CLASS]
    class_rows = [
        rng.permutation(np.flatnonzero(labels == label))[: _MAX_VALIDATION_ROWS // len(classes)]
        for label in classes
    ]
    rows = np.concatenate([np.empty(0, np.intp), *class_rows])
    return rows, np.arange(len(rows)) % _N_FOLDS
