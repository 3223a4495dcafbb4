"""Least-squares codes on known supports, which cost far less than a new pursuit."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray
from sparsight._core.jit import kernel
from sparsight.coding.cholesky import back_substitute, forward_substitute

_MIN_PIVOT = 1e-4


def fit_correlated_signals(
    signals: FloatArray, supports: csr_array, last_row: int, atoms: FloatArray, positive: bool
) -> tuple[csr_array, FloatArray]:
    """Refit one signal, and every earlier one that shares an atom with it, on their supports.

    Parameters
    ----------
    signals : ndarray of shape (n_signals, n_features)
        All signals.
    supports : csr_array of shape (n_signals, n_atoms)
        Its stored entries are the atoms of each signal.
    last_row : int
        Index of the signal. It comes last in the results.
    atoms : ndarray of shape (n_atoms, n_features)
        Unit atoms, whose float type the results have.
    positive : bool
        Set negative coefficients to zero.

    Returns
    -------
    codes : csr_array of shape (n_correlated, n_atoms)
        The coefficients. That of an atom which has become nearly dependent is zero.
    residuals : ndarray of shape (n_correlated, n_features)
        Their residuals.
    """
    rows = _find_correlated_rows(supports.indptr, supports.indices, last_row, len(atoms))
    *fields, residuals = _fit_rows(
        signals, rows, supports.indptr, supports.indices, atoms, bool(positive)
    )
    return csr_array(tuple(fields), (len(rows), len(atoms))), residuals


@kernel
def _find_correlated_rows(
    indptr: NDArray[np.integer], indices: NDArray[np.integer], last_row: int, n_atoms: int
) -> NDArray[np.intp]:
    is_used = np.zeros(n_atoms, np.bool_)
    for entry in range(indptr[last_row], indptr[last_row + 1]):
        is_used[indices[entry]] = True
    rows, row_count, row = np.empty(last_row + 1, np.intp), 0, 0
    for entry in range(indptr[last_row]):
        if is_used[indices[entry]] and entry >= indptr[row]:
            while indptr[row + 1] <= entry:
                row += 1
            rows[row_count] = row
            row_count += 1
            row += 1
    rows[row_count] = last_row
    return rows[: row_count + 1]


@kernel
def _fit_rows(
    signals: FloatArray,
    rows: NDArray[np.intp],
    all_indptr: NDArray[np.integer],
    all_indices: NDArray[np.integer],
    atoms: FloatArray,
    positive: bool,
) -> tuple[FloatArray, NDArray[np.int32], NDArray[np.int32], FloatArray]:
    n_features, real = atoms.shape[1], atoms.dtype.type
    indptr, max_count = np.zeros(len(rows) + 1, np.int32), 0
    for index, row in enumerate(rows):
        count = all_indptr[row + 1] - all_indptr[row]
        indptr[index + 1], max_count = indptr[index] + count, max(max_count, count)
    values, indices = np.empty(indptr[-1], atoms.dtype), np.empty(indptr[-1], np.int32)
    residuals = np.empty((len(rows), n_features), atoms.dtype)
    factor, code = np.empty((max_count, max_count)), np.empty(max_count)
    for index, row in enumerate(rows):
        first, count = indptr[index], indptr[index + 1] - indptr[index]
        for feature in range(n_features):
            residuals[index, feature] = signals[row, feature]
        for step in range(count):
            atom = indices[first + step] = all_indices[all_indptr[row] + step]
            code[step], pivot = _multiply_rows(atoms, atom, residuals, index), 1.0
            for other in range(step):
                overlap = _multiply_rows(atoms, atom, atoms, indices[first + other])
                for column in range(other):
                    overlap -= factor[step, column] * factor[other, column]
                factor[step, other] = overlap * factor[other, other]
                pivot -= factor[step, other] ** 2
            factor[step, step] = 1.0 / np.sqrt(pivot) if pivot > _MIN_PIVOT else 0.0
        forward_substitute(factor, code, count)
        back_substitute(factor, code, count)
        for step in range(count):
            atom = indices[first + step]
            value = values[first + step] = real(max(code[step], 0) if positive else code[step])
            for feature in range(n_features):
                residuals[index, feature] -= value * atoms[atom, feature]
    return values, indices, indptr, residuals


@kernel
def _multiply_rows(left: FloatArray, left_row: int, right: FloatArray, right_row: int) -> float:
    total = left.dtype.type(0)
    for feature in range(left.shape[1]):
        total += left[left_row, feature] * right[right_row, feature]
    return np.float64(total)
