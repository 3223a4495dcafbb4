"""OMP for float64 signals that screens the atoms in float32, at twice the throughput.

float32 supplies only an upper bound on each atom's score. Atoms are scored in float64 in the order
of their bounds, until no bound reaches the best score, so the selection is that of float64 OMP.
Ties and nearly dependent atoms leave a signal to the float64 solver.

The error bounds hold for any order of summation. With unit roundoff u, unit atoms and signals, and
``s`` selected atoms with Cholesky factor ``L`` and coefficients ``c``:

- A product of ``d`` terms, of operands rounded to float32, has an error below ``1.1 (d + 2) u``.
- An atom's projections ``p`` solve ``L p = g + e`` by forward substitution, where ``g`` is its
  exact Gram column and ``|e_t| <= 1.2 (s + 4) u = gamma`` (Higham, Accuracy and Stability of
  Numerical Algorithms, theorem 8.5, plus the rounding of ``L`` and ``g``).
- Its correlation is thus off by ``c . e``, at most ``gamma |c|_1``, and ``p`` by at most
  ``drift = |inverse(L)|_F sqrt(s) gamma``. For ``drift <= 0.05``, its free energy is off by at most
  ``2.1 drift``. The running sums of both add at most ``2 gamma``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import FloatArray
from sparsight._core.jit import kernel
from sparsight._core.simd import (
    CACHE_LINE_BYTES,
    broadcast_scalar,
    count_lanes,
    create_lane_indices,
    load,
    load_short,
    reduce_max,
    select_greater,
    store,
)
from sparsight.coding.batches import MAX_OPERATIONS_PER_CALL, UNSOLVED
from sparsight.coding.omp_gram import BLOCK_BYTES, project_block
from sparsight.coding.products import BLOCK_SIGNALS, multiply_packed

_UNIT_ROUNDOFF = 2.0**-24
# Scores within this relative distance are tied. It also covers the rounding of a bound.
_TIE_TOLERANCE = 1e-6
_MIN_PIVOT = 1e-6
_MIN_SCORE = 1e-10
_MAX_CANDIDATES = 32
_MAX_DRIFT = 0.05
_MAX_INVERSE_ENERGY = 1e6  # keeps the explicit inverse factor accurate to ten digits
_BLOCK_LENGTH = BLOCK_BYTES // 4
_LINE_LENGTH = CACHE_LINE_BYTES // 8


@kernel
def _scale_to_float32(signals: FloatArray, norms: FloatArray, unit_signals: FloatArray) -> None:
    """Scale signals to unit norm, which keeps them within the range of float32."""
    for row in range(len(signals)):
        scale = 1.0 / norms[row] if norms[row] > 0 else 0.0
        for feature in range(signals.shape[1]):
            unit_signals[row, feature] = signals[row, feature] * scale


@kernel
def _bound_score(
    correlation: Any, energy: Any, correlation_error: float, energy_error: float
) -> Any:
    """Bound ``correlation**2 / energy`` from above. A selected atom has an infinite energy."""
    above, below = correlation_error + correlation, correlation_error - correlation
    magnitude, energy = select_greater(above, below, above, below), energy - energy_error
    return magnitude * magnitude / select_greater(energy, 1e-20, energy, 1e-20)


@kernel
def _bound_scores(correlations: FloatArray, error: float, score_bounds: FloatArray) -> float:
    """Bound the scores of the first selection, and return the largest bound."""
    largest = broadcast_scalar(score_bounds, 0.0)
    for offset in range(0, len(score_bounds), count_lanes(score_bounds)):
        bound = _bound_score(
            load(correlations, offset), broadcast_scalar(score_bounds, 1.0), error, 0.0
        )
        store(score_bounds, offset, bound)
        largest = select_greater(bound, largest, bound, largest)
    return reduce_max(largest)


@kernel
def _pop_candidate(score_bounds: FloatArray, largest: float) -> tuple[int, float]:
    """Zero the bound that equals `largest`, and return its atom and the next largest bound."""
    lanes, indices = count_lanes(score_bounds), create_lane_indices(score_bounds)
    atoms = remaining = broadcast_scalar(score_bounds, 0.0)
    for offset in range(0, len(score_bounds), lanes):
        atoms = select_greater(largest, load(score_bounds, offset), atoms, indices)
        indices = indices + lanes
    atom = int(reduce_max(atoms))
    score_bounds[atom] = 0
    for offset in range(0, len(score_bounds), lanes):
        bound = load(score_bounds, offset)
        remaining = select_greater(bound, remaining, bound, remaining)
    return atom, reduce_max(remaining)


@kernel
def _combine_rows(matrix: FloatArray, weights: FloatArray, count: int, out: FloatArray) -> None:
    """Compute ``weights[:count] @ matrix[:count]``, in as many cache lines as cover `count`."""
    for offset in range(0, count, _LINE_LENGTH):
        total = load_short(matrix, offset) * weights[0]
        for row in range(1, count):
            total = total + load_short(matrix, row * matrix.shape[1] + offset) * weights[row]
        store(out, offset, total)


@kernel
def run_screened_omp(
    start: int,
    gram: FloatArray,
    rounded_gram: FloatArray,
    atoms: FloatArray,
    signals: FloatArray,
    norms: FloatArray,
    panels: FloatArray,
    correlations: FloatArray,
    order_recursive: bool,
    basis: FloatArray,
    support: NDArray[np.int32],
    values: FloatArray,
    counts: NDArray[np.int32],
) -> int:
    """Code float64 signals with a fixed sparsity by Batch OMP.

    Parameters
    ----------
    start : int
        First row to solve.
    gram, rounded_gram : ndarray of shape (n_padded, n_padded)
        The float64 Gram matrix of the unit atoms, and its rounding to float32.
    atoms, signals, norms : ndarray
        The unit atoms, the signals and their norms, in float64.
    panels : ndarray of float32
        The packed unit atoms.
    correlations : ndarray of float32 of shape (BLOCK_SIGNALS, n_padded)
        Scratch.
    order_recursive : bool
        Select the atom that minimises the residual after refitting.
    basis : ndarray of float32 of shape (n_padded * max_support,)
        Scratch for `project_block`.
    support, values, counts : ndarray
        The fields of the `PaddedCodes` to fill.

    Returns
    -------
    int
        The next row to solve.
    """
    (n_atoms, n_features), max_support = atoms.shape, support.shape[1]
    width = max_support + -max_support % _LINE_LENGTH
    # With the factor's inverse and its transpose, both triangular solves are vectorised products.
    inverse, transposed_inverse = np.zeros((width, width)), np.zeros((width, width))
    overlaps, projections, factor_row = np.empty(width), np.empty(width), np.empty(width)
    regression, code, rounded_row = np.empty(width), np.empty(width), np.empty(width, np.float32)
    free_energies, score_bounds = np.empty(n_atoms, np.float32), np.empty(n_atoms, np.float32)
    unit_signals = np.empty((BLOCK_SIGNALS, n_features), np.float32)
    product_error = 1.1 * (n_features + 2) * _UNIT_ROUNDOFF
    stop = min(len(norms), start + 1 + 2 * MAX_OPERATIONS_PER_CALL // (max_support**2 * n_atoms))
    for row in range(start, stop):
        block_row = (row - start) % BLOCK_SIGNALS
        if block_row == 0:
            end = min(row + BLOCK_SIGNALS, stop)
            _scale_to_float32(signals[row:end], norms[row:end], unit_signals)
            multiply_packed(unit_signals[: end - row], panels, correlations)
        counts[row] = UNSOLVED
        if norms[row] == 0:
            continue
        correlation = correlations[block_row]
        free_energies[:] = 1
        l1_norm, inverse_energy = 0.0, 0.0
        largest = _bound_scores(correlation, product_error, score_bounds)
        for count in range(max_support):
            atom, best_score, best_product, best_pivot = -1, _MIN_SCORE, 0.0, 1.0
            for _ in range(_MAX_CANDIDATES):
                candidate, largest = _pop_candidate(score_bounds, largest)
                product, pivot = 0.0, gram[candidate, candidate]
                for step in range(count):
                    overlaps[step] = gram[candidate, support[row, step]]
                for feature in range(n_features):
                    product += atoms[candidate, feature] * signals[row, feature]
                product /= norms[row]
                _combine_rows(transposed_inverse, overlaps, count, projections)
                for step in range(count):
                    product -= overlaps[step] * code[step]
                    pivot -= projections[step] * projections[step]
                score = product * product / (pivot if order_recursive else 1.0)
                if pivot < _MIN_PIVOT or abs(score - best_score) < _TIE_TOLERANCE * best_score:
                    atom = -1
                    break
                if score > best_score:
                    atom, best_score, best_product, best_pivot = candidate, score, product, pivot
                    for step in range(count):
                        factor_row[step] = rounded_row[step] = projections[step]
                if largest < best_score * (1 - _TIE_TOLERANCE):
                    break
            if atom < 0 or largest >= best_score * (1 - _TIE_TOLERANCE):
                break

            inverse_length = 1.0 / np.sqrt(best_pivot)
            weight = best_product * inverse_length
            _combine_rows(inverse, factor_row, count, regression)
            support[row, count], regression[count], code[count], l1_norm = atom, -1.0, 0.0, 0.0
            for step in range(count + 1):
                entry = -regression[step] * inverse_length
                inverse[count, step] = transposed_inverse[step, count] = entry
                inverse_energy += entry * entry
                code[step] += weight * entry
                l1_norm += abs(code[step])
            gamma = 1.2 * (count + 5) * _UNIT_ROUNDOFF
            drift = np.sqrt(inverse_energy * (count + 1)) * gamma
            if inverse_energy > _MAX_INVERSE_ENERGY or drift > _MAX_DRIFT:
                break
            if count + 1 == max_support:
                counts[row] = max_support
                for step in range(max_support):
                    values[row, step] = code[step] * norms[row]
                break
            free_energies[atom] = np.inf
            correlation_error = product_error + gamma * (l1_norm + 2)
            energy_error = 2.1 * drift + 2 * gamma if order_recursive else 0.0
            maxima = broadcast_scalar(score_bounds, 0.0)
            for block in range(0, n_atoms, _BLOCK_LENGTH):
                source, history = atom * n_atoms + block, block * max_support
                newest = project_block(
                    rounded_gram, source, rounded_row, count, inverse_length, basis, history
                )
                for lane in range(0, _BLOCK_LENGTH, count_lanes(basis)):
                    offset, projection = block + lane, load(basis, newest + lane)
                    updated = load(correlation, offset) - projection * weight
                    store(correlation, offset, updated)
                    energy = load(free_energies, offset)
                    if order_recursive:
                        energy = energy - projection * projection
                        store(free_energies, offset, energy)
                    bound = _bound_score(updated, energy, correlation_error, energy_error)
                    store(score_bounds, offset, bound)
                    maxima = select_greater(bound, maxima, bound, maxima)
            largest = reduce_max(maxima)
    return stop
