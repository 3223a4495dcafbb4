"""Class residuals of a non-negative lasso on each chip's nearest atoms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight._core.jit import kernel
from sparsight._core.threads import map_chunks
from sparsight.classify.chips.features import ChipSettings, Float32Array
from sparsight.classify.residuals import compute_class_residuals
from sparsight.coding.working_sets import WorkingSets

_N_NEAREST, _CHUNK_CHIPS = 3, 64


class AtomMatches(NamedTuple):
    """How chips match the dictionary.

    Attributes
    ----------
    residuals : ndarray of shape (n_chips, n_classes)
        From `compute_sparse_residuals`.
    nearest : ndarray of shape (n_chips, up to 3)
        Indices of the most similar training chips, best first.
    fits : ndarray of shape (n_chips,)
        Correlation with the nearest atom minus the minimum residual.
    """

    residuals: NDArray[np.float64]
    nearest: NDArray[np.intp]
    fits: NDArray[np.float64]


def match_atoms(
    signals: Float32Array,
    atoms: Float32Array,
    labels: NDArray[np.intp],
    settings: ChipSettings,
    folds: tuple[NDArray[np.intp], NDArray[np.intp]] | None,
    n_jobs: int | None,
) -> AtomMatches:
    """Code chips on a dictionary of posed training chips.

    Parameters
    ----------
    signals : ndarray of shape (n_chips, n_axes)
        Projections of unit-norm features.
    atoms : ndarray of shape (n_poses * n_training_chips, n_axes)
        The dictionary, pose by pose.
    labels : ndarray of shape (n_training_chips,)
        Class indices.
    settings : ChipSettings
        Provides the working set size and the penalties.
    folds : tuple of ndarray, or None
        Fold indices of the signals and of the training chips. A signal's own fold is excluded.
    n_jobs : int or None
        Number of threads.

    Returns
    -------
    AtomMatches
        One row per signal.
    """
    atom_labels, n_classes = np.tile(labels, len(atoms) // len(labels)), int(labels.max()) + 1

    def process_chunk(rows: slice) -> AtomMatches:
        correlations = signals[rows] @ atoms.T
        by_pose = correlations.reshape(len(correlations), -1, len(labels))
        if folds is not None:
            np.copyto(by_pose, -np.inf, where=folds[0][rows, None, None] == folds[1])
        by_chip = by_pose.max(axis=1)
        residuals = compute_sparse_residuals(
            signals[rows], correlations, atoms, atom_labels, n_classes, settings
        )
        fits = by_chip.max(axis=1) - residuals.min(axis=1)
        return AtomMatches(residuals, find_largest_entries(by_chip, _N_NEAREST), fits)

    parts = map_chunks(process_chunk, len(signals), _CHUNK_CHIPS, n_jobs)
    return AtomMatches(*map(np.concatenate, zip(*parts, strict=True)))


def compute_sparse_residuals(
    signals: Float32Array,
    correlations: Float32Array,
    atoms: Float32Array,
    atom_labels: NDArray[np.intp],
    n_classes: int,
    settings: ChipSettings,
) -> NDArray[np.float64]:
    """Code chips on their nearest atoms, and compute the residual of each class.

    Parameters
    ----------
    signals : ndarray of shape (n_chips, n_axes)
        Projections of unit-norm features.
    correlations : ndarray of shape (n_chips, n_atoms)
        ``signals @ atoms.T``, with minus infinity to exclude an atom.
    atoms : ndarray of shape (n_atoms, n_axes)
        The dictionary.
    atom_labels : ndarray of shape (n_atoms,)
        Class index of each atom.
    n_classes : int
        Number of classes.
    settings : ChipSettings
        Provides the working set size and the penalties.

    Returns
    -------
    ndarray of shape (n_chips, n_classes)
        Unexplained fraction of the feature energy, including the energy lost in the projection.
    """
    indices = find_largest_entries(correlations, settings.working_set_size)
    working_sets = WorkingSets.from_indices(indices, correlations, atoms)
    is_excluded = np.isinf(working_sets.correlations)
    working_sets.correlations[is_excluded] = 0
    penalties = np.where(is_excluded, np.inf, settings.lasso_alpha)
    values = working_sets.solve_lasso(penalties, settings.lasso_ridge, positive=True)
    codes = working_sets.scatter_codes(values, len(atoms))
    residuals = compute_class_residuals(signals, codes, atoms, atom_labels, n_classes)
    return residuals + (1 - np.square(signals).sum(axis=1, keepdims=True, dtype=np.float64))


def find_largest_entries(values: Float32Array, count: int) -> NDArray[np.intp]:
    """Find the largest entries of each row, in one pass.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        C-ordered values.
    count : int
        Number of entries per row; far fewer than `n_columns` for speed.

    Returns
    -------
    ndarray of shape (n_rows, min(count, n_columns))
        Column indices, in descending order of value.
    """
    indices = np.empty((len(values), min(count, values.shape[1])), np.intp)
    _fill_largest_entries(values, indices)
    return indices


@kernel
def _fill_largest_entries(values: Float32Array, indices: NDArray[np.intp]) -> None:
    count = indices.shape[1]
    largest = np.empty(count, values.dtype)
    for row in range(len(values)):
        smallest_kept = values[row, 0]
        for column in range(values.shape[1]):
            value = values[row, column]
            if column < count or value > smallest_kept:
                slot = min(column, count - 1)
                while slot > 0 and largest[slot - 1] < value:
                    largest[slot], indices[row, slot] = largest[slot - 1], indices[row, slot - 1]
                    slot -= 1
                largest[slot], indices[row, slot] = value, column
                smallest_kept = largest[min(column, count - 1)]
