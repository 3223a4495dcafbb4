"""Orthogonal matching pursuit by Gram-Schmidt orthogonalisation, without a Gram matrix.

It is used for few signals, very large dictionaries and per-signal masks. It keeps the true
residual, so it also handles bounds near round-off. The signals of a block advance in lockstep, so
each step is one matrix product.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import FloatArray
from sparsight._core.jit import kernel
from sparsight._core.simd import count_lanes, load, store
from sparsight._core.threads import raise_if_cancelled
from sparsight.coding.atoms import UnitAtoms, compute_squared_norm
from sparsight.coding.batches import MAX_OPERATIONS_PER_CALL, PaddedCodes, SignalBatch
from sparsight.coding.cholesky import back_substitute
from sparsight.coding.omp_gram import (
    CORRELATION_NOISE,
    MAX_GROWTH,
    PIVOT_FLOOR,
    compute_pivot_amplification,
    select_atom,
)
from sparsight.coding.products import BLOCK_SIGNALS, multiply_packed

_MAX_SCRATCH_BYTES = 2**25


class _PursuitState(NamedTuple):
    """The state of several signals, each scaled to unit norm."""

    residuals: FloatArray  # (signals, features)
    correlations: FloatArray  # (signals, atoms)
    free_energies: FloatArray  # (signals, atoms)
    atom_scales: FloatArray  # (signals or 1, atoms): reciprocal norms of the masked atoms
    masks: FloatArray  # (signals or 1, features)
    bases: FloatArray  # (signals, steps, features)
    factors: FloatArray  # (signals, steps + 1, steps)
    noise: FloatArray  # (signals,)
    inverse_energies: FloatArray  # (signals,): bound on the squared norm of the inverse factor
    norms: FloatArray
    bounds: FloatArray


def run_gram_schmidt_omp(
    unit: UnitAtoms,
    batch: SignalBatch,
    order_recursive: bool,
    output_epsilon: float,
    codes: PaddedCodes,
) -> None:
    """Code a batch by Gram-Schmidt OMP.

    Parameters
    ----------
    unit : UnitAtoms
        Unit atoms of the batch's float type.
    batch : SignalBatch
        The signals.
    order_recursive : bool
        Select the atom that minimises the residual after refitting.
    output_epsilon : float
        Machine epsilon of the output's float type.
    codes : PaddedCodes
        Output.
    """
    atoms = unit.atoms
    n_atoms, n_features = atoms.shape
    max_support, dtype = codes.support.shape[1], atoms.dtype
    row_bytes = atoms.itemsize * (4 * n_atoms + max_support * (n_features + max_support))
    block_size = min(max(1, _MAX_SCRATCH_BYTES // row_bytes), BLOCK_SIGNALS)
    projections = np.empty((block_size, n_atoms), dtype)
    # Packing the atoms repays its copy only over several blocks.
    is_packed = block_size == BLOCK_SIGNALS and len(batch.norms) >= 2 * block_size
    panels = unit.panels if is_packed else np.empty((0, 0, 0), dtype)
    squared_panels = np.square(panels) if is_packed and batch.masks is not None else None
    for start in range(0, len(batch.norms), block_size):
        rows = slice(start, start + block_size)
        signals, norms, bounds, masks, _ = batch.select_rows(rows)
        n_signals = len(norms)
        residuals = signals / np.where(norms > 0, norms, 1).astype(dtype)[:, None]
        if masks is None:
            known_samples, atom_scales = (
                np.ones((1, n_features), dtype),
                np.ones((1, n_atoms), dtype),
            )
        else:
            known_samples = masks.astype(dtype)
            atom_scales = np.empty((n_signals, n_atoms), dtype)
            if squared_panels is None:
                np.matmul(known_samples, np.square(atoms).T, out=atom_scales)
            else:
                multiply_packed(known_samples, squared_panels, atom_scales)
            _invert_square_roots(atom_scales.ravel())
        state = _PursuitState(
            residuals,
            np.empty((n_signals, n_atoms), dtype),
            np.ones((n_signals, n_atoms), dtype),
            atom_scales,
            known_samples,
            np.empty((n_signals, max_support, n_features), dtype),
            np.empty((n_signals, max_support + 1, max_support), dtype),
            np.full(n_signals, CORRELATION_NOISE * float(np.finfo(dtype).eps)),
            np.zeros(n_signals),
            norms,
            bounds,
        )
        codes.counts[rows] = 0
        outputs = codes.support[rows], codes.values[rows], codes.counts[rows]
        running = np.flatnonzero(norms > bounds)
        directions = residuals[running]
        while len(running):
            raise_if_cancelled()
            if not is_packed:
                np.matmul(directions, atoms.T, out=projections[: len(directions)])
            n_running = _run_steps(
                atoms,
                panels,
                state,
                projections,
                order_recursive,
                output_epsilon,
                running,
                directions,
                *outputs,
            )
            running, directions = running[:n_running], directions[:n_running]


@kernel
def _invert_square_roots(energies: FloatArray) -> None:
    one = energies.dtype.type(1)
    for index in range(len(energies)):
        energies[index] = one / np.sqrt(energies[index]) if energies[index] > 0 else 0


@kernel
def _run_steps(
    atoms: FloatArray,
    panels: FloatArray,
    state: _PursuitState,
    projections: FloatArray,
    order_recursive: bool,
    output_epsilon: float,
    running: NDArray[np.intp],
    directions: FloatArray,
    support: NDArray[np.int32],
    values: FloatArray,
    counts: NDArray[np.int32],
) -> int:
    """Take several steps with packed atoms, or one on the given `projections` without them."""
    n_running = len(running)
    n_steps = 1 + MAX_OPERATIONS_PER_CALL // (n_running * atoms.size) if len(panels) else 1
    for _ in range(min(n_steps, support.shape[1])):
        multiply_packed(directions[:n_running], panels, projections)
        n_running = _add_atoms(
            atoms,
            state,
            projections,
            order_recursive,
            output_epsilon,
            running[:n_running],
            directions,
            support,
            values,
            counts,
        )
    return n_running


@kernel
def _add_atoms(
    atoms: FloatArray,
    state: _PursuitState,
    projections: FloatArray,
    order_recursive: bool,
    output_epsilon: float,
    running: NDArray[np.intp],
    directions: FloatArray,
    support: NDArray[np.int32],
    values: FloatArray,
    counts: NDArray[np.int32],
) -> int:
    """Add one atom to each running code, and compact `running` and `directions`."""
    n_atoms, n_features = atoms.shape
    epsilon = float(np.finfo(atoms.dtype).eps)
    floor = PIVOT_FLOOR * epsilon
    n_running = 0
    for index in range(len(running)):
        row = running[index]
        count, mask_row = int(np.intp(counts[row])), min(row, len(state.masks) - 1)
        correlation, free_energies = state.correlations[row], state.free_energies[row]
        basis, factor, residual = state.bases[row], state.factors[row], state.residuals[row]
        for offset in range(0, n_atoms, count_lanes(atoms)):
            projection = load(projections, index * n_atoms + offset)
            projection = projection * load(state.atom_scales, mask_row * n_atoms + offset)
            if count == 0:
                store(correlation, offset, projection)
                continue
            store(
                correlation, offset, load(correlation, offset) - projection * values[row, count - 1]
            )
            if order_recursive:
                store(free_energies, offset, load(free_energies, offset) - projection * projection)

        direction, pivot, amplification = basis[count], 0.0, 1.0
        while pivot <= floor:
            atom = select_atom(correlation, free_energies, state.noise[row], floor)
            if atom < 0:
                break
            free_energies[atom] = 0.0
            scale = state.atom_scales[mask_row, atom]
            for feature in range(n_features):
                direction[feature] = atoms[atom, feature] * state.masks[mask_row, feature] * scale
            pivot = _orthogonalise_atom(basis, factor, count)
            amplification = 1 + state.inverse_energies[row]  # an upper bound, usually sufficient
            if amplification * output_epsilon > pivot * MAX_GROWTH:
                amplification = compute_pivot_amplification(factor, count)
            if amplification * output_epsilon > pivot * MAX_GROWTH:
                pivot = 0.0

        if pivot > floor:
            factor[count, count] = 1.0 / np.sqrt(pivot)
            inverse_length = factor[count, count]
            state.inverse_energies[row] += amplification / pivot
            for feature in range(n_features):
                direction[feature] *= inverse_length
            weight = _remove_component(state.residuals, row, basis, count)
            support[row, count], values[row, count] = atom, weight
            state.noise[row] += CORRELATION_NOISE * epsilon * abs(weight) * factor[count, count]
            count += 1
            counts[row] = count
            residual_norm = np.sqrt(compute_squared_norm(residual)) * state.norms[row]
            if count < support.shape[1] and residual_norm > state.bounds[row]:
                running[n_running] = row
                for feature in range(n_features):
                    directions[n_running, feature] = direction[feature]
                n_running += 1
                continue
        back_substitute(factor, values[row], count)
        for step in range(count):
            values[row, step] *= state.norms[row] * state.atom_scales[mask_row, support[row, step]]
    return n_running


@kernel
def _orthogonalise_atom(basis: FloatArray, factor: FloatArray, count: int) -> float:
    """Orthogonalise ``basis[count]`` against the previous rows; return its squared norm."""
    for step in range(count):
        factor[count, step] = _remove_component(basis, count, basis, step)
    pivot = compute_squared_norm(basis[count])
    if pivot < 0.01:  # after heavy cancellation, a second pass restores orthogonality
        for step in range(count):
            factor[count, step] += _remove_component(basis, count, basis, step)
        pivot = compute_squared_norm(basis[count])
    return pivot


@kernel
def _remove_component(vectors: FloatArray, row: int, basis: FloatArray, step: int) -> float:
    """Project ``basis[step]`` out of ``vectors[row]``; row views would cost reference counting."""
    component = vectors.dtype.type(0)
    for feature in range(vectors.shape[1]):
        component += vectors[row, feature] * basis[step, feature]
    for feature in range(vectors.shape[1]):
        vectors[row, feature] -= component * basis[step, feature]
    return float(component)
