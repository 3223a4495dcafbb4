"""Batch OMP in the Gram domain, and the atom selection that both OMP variants use.

Atoms and signals are scaled to unit norm, so every threshold is relative. An atom's free energy is
its squared distance from the span of the selected atoms.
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
    load,
    load_short,
    select_greater,
    store,
)
from sparsight.coding.argmax import ArgmaxState, init_argmax, reduce_argmax, update_argmax
from sparsight.coding.atoms import compute_squared_norm
from sparsight.coding.batches import MAX_OPERATIONS_PER_CALL, UNSOLVED
from sparsight.coding.cholesky import back_substitute
from sparsight.coding.products import BLOCK_SIGNALS, multiply_packed

# In units of machine epsilon. An atom whose free energy is below PIVOT_FLOOR is linearly dependent.
# A correlation below CORRELATION_NOISE times the coefficient growth is round-off.
PIVOT_FLOOR = 32.0
CORRELATION_NOISE = 4.0
# Maximum squared norm of a code, relative to the signal's, times the output's epsilon. At this
# limit, rounding the coefficients loses about half of the output's digits.
MAX_GROWTH = 10.0
BLOCK_BYTES = 4 * CACHE_LINE_BYTES


@kernel
def _update_selection(
    argmax: ArgmaxState,
    correlation: Any,
    free_energies: Any,
    offset: int,
    noise: float,
    floor: float,
) -> ArgmaxState:
    """Update the argmax of ``correlation**2 / free_energies`` with one vector of atoms."""
    # Adding the floor breaks near ties towards the better conditioned atom.
    denominator = select_greater(free_energies, floor, free_energies + 8 * floor, np.inf)
    return update_argmax(argmax, correlation * correlation - noise * noise, denominator, offset)


@kernel
def select_atom(
    correlations: FloatArray, free_energies: FloatArray, noise: float, floor: float
) -> int:
    """Select the atom with the largest ``correlations**2 / free_energies``.

    Parameters
    ----------
    correlations, free_energies : ndarray of shape (n_padded,)
        Each atom's correlation with the residual, and its free energy.
    noise, floor : float
        Round-off levels of `correlations` and `free_energies`.

    Returns
    -------
    int
        Index of the atom, or -1 if no atom reduces the residual.
    """
    argmax = init_argmax(free_energies)
    for offset in range(0, len(free_energies), count_lanes(free_energies)):
        argmax = _update_selection(
            argmax, load(correlations, offset), load(free_energies, offset), offset, noise, floor
        )
    return reduce_argmax(argmax, free_energies)[0]


@kernel
def count_elements(array: FloatArray, n_bytes: int) -> int:
    """Compute ``n_bytes // array.itemsize`` at compile time, so that loops over it are unrolled.

    Parameters
    ----------
    array : ndarray
        Supplies the float type.
    n_bytes : int
        Length of a block.

    Returns
    -------
    int
        Number of elements in the block.
    """
    return n_bytes * 8 // np.finfo(array.dtype).bits


@kernel
def project_block(
    gram: FloatArray,
    source: int,
    factor_row: FloatArray,
    count: int,
    inverse_length: float,
    basis: FloatArray,
    history: int,
) -> int:
    """Project one block of atoms on the orthogonal part of a newly selected atom.

    A block is `BLOCK_BYTES` long. Its four accumulators hide the latency of the multiply-adds.

    Parameters
    ----------
    gram : ndarray of shape (n_padded, n_padded)
        Gram matrix of the unit atoms.
    source : int
        Flat index of the block in the new atom's row of `gram`.
    factor_row : ndarray
        The new atom's projections on the orthogonalised earlier atoms.
    count : int
        Number of earlier atoms.
    inverse_length : float
        Reciprocal norm of the new atom's orthogonal part.
    basis : ndarray of shape (n_padded * max_support,)
        The projections of all steps, in (block, step, atom) order.
    history : int
        Index of the block's first step in `basis`.

    Returns
    -------
    int
        Index in `basis` at which the projections were stored.
    """
    line = count_elements(gram, CACHE_LINE_BYTES)
    first, second = load_short(gram, source), load_short(gram, source + line)
    third, fourth = load_short(gram, source + 2 * line), load_short(gram, source + 3 * line)
    for step in range(count):
        overlap = factor_row[step]
        first = first - load_short(basis, history) * overlap
        second = second - load_short(basis, history + line) * overlap
        third = third - load_short(basis, history + 2 * line) * overlap
        fourth = fourth - load_short(basis, history + 3 * line) * overlap
        history += 4 * line
    store(basis, history, first * inverse_length)
    store(basis, history + line, second * inverse_length)
    store(basis, history + 2 * line, third * inverse_length)
    store(basis, history + 3 * line, fourth * inverse_length)
    return history


@kernel
def compute_pivot_amplification(factor: FloatArray, count: int) -> float:
    """Compute the factor by which the selected atoms amplify round-off in a pivot.

    Parameters
    ----------
    factor : ndarray
        Cholesky factor, with the candidate atom in row `count`. Its last row is scratch.
    count : int
        Number of selected atoms.

    Returns
    -------
    float
        ``1 + |m|^2``, where ``m`` regresses the candidate on the selected atoms.
    """
    coefficients = factor[len(factor) - 1]
    for step in range(count):
        coefficients[step] = factor[count, step]
    back_substitute(factor, coefficients, count)
    return 1 + compute_squared_norm(coefficients[:count])


@kernel
def run_gram_omp(
    start: int,
    gram: FloatArray,
    panels: FloatArray,
    signals: FloatArray,
    correlations: FloatArray,
    norms: FloatArray,
    bounds: FloatArray,
    order_recursive: bool,
    output_epsilon: float,
    basis: FloatArray,
    free_energies: FloatArray,
    factor: FloatArray,
    support: NDArray[np.int32],
    values: FloatArray,
    counts: NDArray[np.int32],
) -> int:
    """Code signals by Batch OMP.

    Parameters
    ----------
    start : int
        First row to solve.
    gram : ndarray of shape (n_padded, n_padded)
        Gram matrix of the unit atoms.
    panels, signals : ndarray
        The packed unit atoms, and the signals.
    correlations : ndarray of shape (BLOCK_SIGNALS, n_padded)
        Scratch. If `panels` is empty, it already holds ``signals @ atoms.T``.
    norms, bounds : ndarray of shape (n_signals,)
        Signal norms and residual bounds.
    order_recursive : bool
        Select the atom that minimises the residual after refitting.
    output_epsilon : float
        Machine epsilon of the output's float type.
    basis : ndarray of shape (n_padded * max_support,)
        Scratch for `project_block`.
    free_energies, factor : ndarray
        Scratch of shapes (n_padded,) and (max_support + 1, max_support + 1).
    support, values, counts : ndarray
        The fields of the `PaddedCodes` to fill.

    Returns
    -------
    int
        The next row to solve.

    References
    ----------
    .. [1] R. Rubinstein, M. Zibulevsky and M. Elad, "Efficient implementation of the K-SVD
       algorithm using batch orthogonal matching pursuit", Technion report CS-2008-08, 2008.
    """
    n_atoms, max_support, lanes = len(gram), support.shape[1], count_lanes(gram)
    epsilon = float(np.float64(np.finfo(gram.dtype).eps))
    floor = PIVOT_FLOOR * epsilon
    block_length, factor_row = count_elements(gram, BLOCK_BYTES), factor[max_support]
    operation_count = 0
    for row in range(start, len(norms)):
        if operation_count > MAX_OPERATIONS_PER_CALL:
            return row
        block_row = (row - start) % BLOCK_SIGNALS
        if block_row == 0 and len(panels):
            multiply_packed(signals[row : row + BLOCK_SIGNALS], panels, correlations)
        counts[row] = 0
        if norms[row] <= bounds[row]:
            continue
        bound_squared = (bounds[row] / norms[row]) ** 2 if bounds[row] > 0 else -np.inf
        if 0 < bound_squared < 100 * epsilon:
            continue  # below the recurrence's precision; the caller retries
        correlation, weights = correlations[block_row], values[row]
        for offset in range(0, n_atoms, lanes):
            store(correlation, offset, load(correlation, offset) * (1.0 / norms[row]))
            store(free_energies, offset, broadcast_scalar(free_energies, 1.0))
        noise = CORRELATION_NOISE * epsilon
        atom = select_atom(correlation, free_energies, noise, floor)
        count, residual_squared, amplification_bound = 0, 1.0, 1.0
        while atom >= 0:
            lane = atom & (block_length - 1)
            basis_offset = (atom - lane) * max_support + lane
            pivot = np.float64(gram[atom, atom])
            for step in range(count):
                projection = basis[basis_offset + step * block_length]
                factor[count, step] = projection
                pivot -= projection * projection
            free_energies[atom] = 0.0
            # `amplification_bound` avoids the exact amplification for well-conditioned pivots.
            if pivot <= floor or (
                pivot < floor * amplification_bound
                and pivot < 4 * epsilon * compute_pivot_amplification(factor, count)
            ):
                atom = select_atom(correlation, free_energies, noise, floor)
                continue
            inverse_length = 1.0 / np.sqrt(pivot)
            weight = correlation[atom] * inverse_length
            factor[count, count] = inverse_length
            amplification_bound += 4 / pivot
            support[row, count] = atom
            weights[count] = weight * norms[row]
            residual_squared -= weight * weight
            noise += CORRELATION_NOISE * epsilon * abs(weight) * inverse_length
            count += 1
            if count == max_support or residual_squared <= bound_squared:
                break

            for step in range(count - 1):
                factor_row[step] = factor[count - 1, step]
            argmax = init_argmax(free_energies)
            for block in range(0, n_atoms, block_length):
                source, history = atom * n_atoms + block, block * max_support
                newest = project_block(
                    gram, source, factor_row, count - 1, inverse_length, basis, history
                )
                for lane in range(0, block_length, lanes):
                    offset, projections = block + lane, load(basis, newest + lane)
                    updated = load(correlation, offset) - projections * weight
                    store(correlation, offset, updated)
                    free_energy = load(free_energies, offset)
                    if order_recursive:
                        free_energy = free_energy - projections * projections
                        store(free_energies, offset, free_energy)
                    argmax = _update_selection(argmax, updated, free_energy, offset, noise, floor)
            atom = reduce_argmax(argmax, free_energies)[0]
        operation_count += count * count * n_atoms // 2
        back_substitute(factor, weights, count)
        # Nearly cancelling atoms have large coefficients, which amplify the Gram matrix's
        # round-off. Early termination may then be spurious too.
        growth = compute_squared_norm(weights[:count]) / norms[row] ** 2
        tolerance = 0.0 if atom < 0 else min(0.1 * max(residual_squared, 0.0), epsilon**0.5)
        is_accurate = epsilon * (growth - 100) <= tolerance
        counts[row] = count if is_accurate and growth * output_epsilon < MAX_GROWTH else UNSOLVED
    return len(norms)
