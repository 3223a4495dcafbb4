"""Atom updates: from sufficient statistics, and from residuals."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray, as_kernel_array
from sparsight._core.jit import kernel
from sparsight.coding.atoms import compute_squared_norm

_BLOCK_SIZE = 32
_CONVERGED_CHANGE = 1e-5


def update_atoms(
    atoms: FloatArray,
    code_gram: FloatArray,
    code_signal: FloatArray,
    max_passes: int = 1,
    positive_atoms: bool = False,
) -> None:
    """Decrease ``tr(D' F D) / 2 - tr(E' D)`` in place, over atoms of norm at most 1.

    This is exact block coordinate descent, one atom at a time. The atoms are processed in blocks,
    so that the contribution of all other atoms is one matrix product.

    Parameters
    ----------
    atoms : ndarray of shape (n_atoms, n_features)
        D, C-contiguous.
    code_gram : ndarray of shape (n_atoms, n_atoms)
        F, which is ``codes.T @ codes`` for least squares. Atoms with a zero diagonal are unchanged.
    code_signal : ndarray of shape (n_atoms, n_features)
        E, which is ``codes.T @ signals`` for least squares.
    max_passes : int, default 1
        Maximum number of passes over the atoms.
    positive_atoms : bool, default False
        Constrain the atoms to be non-negative.
    """
    code_gram = as_kernel_array(code_gram, atoms.dtype)
    floor = 0.0 if positive_atoms else -np.inf
    for _ in range(max_passes):
        max_change = 0.0
        for start in range(0, len(atoms), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            negative_gradients = code_gram[block] @ atoms
            np.subtract(code_signal[block], negative_gradients, out=negative_gradients)
            max_change = max(
                max_change, _update_block(atoms, code_gram, negative_gradients, start, floor)
            )
        if max_change < _CONVERGED_CHANGE:
            return


@kernel
def _update_block(
    atoms: FloatArray,
    code_gram: FloatArray,
    negative_gradients: FloatArray,
    start: int,
    floor: float,
) -> float:
    max_change = 0.0
    for index in range(len(negative_gradients)):
        atom, change = atoms[start + index], negative_gradients[index]
        curvature = np.float64(code_gram[start + index, start + index])
        if curvature <= 0:
            continue
        for feature in range(len(atom)):
            change[feature] = max(atom[feature] + change[feature] * (1.0 / curvature), floor)
        scale = 1.0 / max(1.0, np.sqrt(compute_squared_norm(change)))
        for feature in range(len(atom)):
            updated = change[feature] * scale
            change[feature] = updated - atom[feature]
            atom[feature] = updated
        max_change = max(max_change, compute_squared_norm(change))
        for later in range(index + 1, len(negative_gradients)):
            coupling = code_gram[start + later, start + index]
            if coupling != 0:
                for feature in range(len(atom)):
                    negative_gradients[later, feature] -= coupling * change[feature]
    return np.sqrt(max_change)


def compute_residuals(signals: FloatArray, codes: csr_array, atoms: FloatArray) -> FloatArray:
    """Compute ``signals - codes @ atoms``, for arrays of one float type.

    Parameters
    ----------
    signals : ndarray of shape (n_signals, n_features)
        The signals.
    codes : csr_array of shape (n_signals, n_atoms)
        Their codes.
    atoms : ndarray of shape (n_atoms, n_features)
        The dictionary.

    Returns
    -------
    ndarray of shape (n_signals, n_features)
        The residuals.
    """
    residuals = np.empty_like(signals)
    _subtract_reconstruction(signals, codes.indptr, codes.indices, codes.data, atoms, residuals)
    return residuals


@kernel
def _subtract_reconstruction(
    signals: FloatArray,
    indptr: NDArray[np.integer],
    support: NDArray[np.integer],
    values: FloatArray,
    atoms: FloatArray,
    residuals: FloatArray,
) -> None:
    for row in range(len(signals)):
        for feature in range(signals.shape[1]):
            residuals[row, feature] = signals[row, feature]
        for entry in range(indptr[row], indptr[row + 1]):
            atom, value = support[entry], values[entry]
            for feature in range(signals.shape[1]):
                residuals[row, feature] -= value * atoms[atom, feature]


def refit_atoms(
    atoms: FloatArray,
    residuals: FloatArray,
    codes: csr_array,
    weights: FloatArray | None = None,
    damping: FloatArray | None = None,
    positive: bool = False,
    positive_atoms: bool = False,
) -> None:
    """Refit each used atom in turn, and then its coefficients.

    Atom j minimises ``sum_i weights_i |residual_i|^2 + damping_j |change of atom j|^2`` with the
    others fixed, and is then normalised. With the defaults this is the approximate K-SVD update.

    Parameters
    ----------
    atoms : ndarray of shape (n_atoms, n_features)
        Unit atoms, updated in place.
    residuals : ndarray of shape (n_signals, n_features)
        ``signals - codes @ atoms``, updated in place.
    codes : csr_array of shape (n_signals, n_atoms)
        The coefficients are updated in place.
    weights : ndarray of shape (n_signals,), optional
        Weight of each signal; 1 by default.
    damping : ndarray of shape (n_atoms,), optional
        Penalty on each atom's change; 0 by default.
    positive, positive_atoms : bool, default False
        Constrain the coefficients, and the atoms, to be non-negative.
    """
    weights = np.ones(len(residuals)) if weights is None else weights
    damping = np.zeros(len(atoms)) if damping is None else damping
    _refit_atoms_in_place(
        atoms,
        residuals,
        codes.indptr,
        codes.indices,
        codes.data,
        weights,
        damping,
        bool(positive),
        bool(positive_atoms),
    )


@kernel
def _group_entries_by_atom(
    row_indptr: NDArray[np.integer], support: NDArray[np.integer], n_atoms: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return the CSC index arrays of a CSR structure, and each entry's position in the CSR data."""
    indptr = np.zeros(n_atoms + 2, np.intp)
    for atom in support:
        indptr[atom + 2] += 1
    for atom in range(n_atoms):
        indptr[atom + 2] += indptr[atom + 1]
    rows, positions = np.empty(len(support), np.intp), np.empty(len(support), np.intp)
    for row in range(len(row_indptr) - 1):
        for position in range(row_indptr[row], row_indptr[row + 1]):
            entry = indptr[support[position] + 1]
            rows[entry], positions[entry] = row, position
            indptr[support[position] + 1] += 1
    return indptr, rows, positions


@kernel
def _refit_atoms_in_place(
    atoms: FloatArray,
    residuals: FloatArray,
    row_indptr: NDArray[np.integer],
    support: NDArray[np.integer],
    values: FloatArray,
    weights: FloatArray,
    damping: FloatArray,
    positive: bool,
    positive_atoms: bool,
) -> None:
    n_features, real = atoms.shape[1], atoms.dtype.type
    new_atom = np.empty(n_features, atoms.dtype)
    indptr, signal_indices, positions = _group_entries_by_atom(row_indptr, support, len(atoms))
    for atom in range(len(atoms)):
        entries = range(indptr[atom], indptr[atom + 1])
        curvature = damping[atom]
        for entry in entries:
            value = values[positions[entry]]
            curvature += weights[signal_indices[entry]] * value * value
        if len(entries) == 0 or curvature == 0:
            continue
        for feature in range(n_features):
            new_atom[feature] = atoms[atom, feature]
        for entry in entries:
            row = signal_indices[entry]
            step_size = real(weights[row] * values[positions[entry]] / curvature)
            for feature in range(n_features):
                new_atom[feature] += step_size * residuals[row, feature]
        if positive_atoms:
            for feature in range(n_features):
                new_atom[feature] = max(new_atom[feature], 0)
        energy = compute_squared_norm(new_atom)
        if energy == 0:
            continue
        scale, overlap = real(1.0 / np.sqrt(energy)), real(0)
        for feature in range(n_features):
            new_atom[feature] *= scale
            overlap += new_atom[feature] * atoms[atom, feature]
        for entry in entries:
            row, old_value = signal_indices[entry], values[positions[entry]]
            new_value = old_value * overlap
            for feature in range(n_features):
                new_value += residuals[row, feature] * new_atom[feature]
            if positive and new_value < 0:
                new_value = real(0)
            for feature in range(n_features):
                residuals[row, feature] += (
                    old_value * atoms[atom, feature] - new_value * new_atom[feature]
                )
            values[positions[entry]] = new_value
        for feature in range(n_features):
            atoms[atom, feature] = new_atom[feature]
