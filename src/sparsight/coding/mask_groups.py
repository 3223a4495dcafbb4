"""Signals that share a mask also share one Gram matrix of the masked atoms."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sparsight.coding.atoms import UnitAtoms
from sparsight.coding.batches import PaddedCodes, SignalBatch

type AtomSolver = Callable[[UnitAtoms, SignalBatch, PaddedCodes], None]

_MIN_GROUP_SIZE = 32


def solve_mask_groups(
    unit: UnitAtoms,
    batch: SignalBatch,
    codes: PaddedCodes,
    solve_unmasked: AtomSolver,
    solve_masked: AtomSolver,
) -> None:
    """Code each large group of signals with equal masks on its own masked atoms.

    Parameters
    ----------
    unit : UnitAtoms
        The unmasked atoms.
    batch : SignalBatch
        Signals with a mask each.
    codes : PaddedCodes
        Output.
    solve_unmasked, solve_masked : callable
        The solver for a group, and the solver for all other signals.
    """
    masks, max_support = batch.masks, codes.support.shape[1]
    assert masks is not None
    # A Gram matrix costs about as much as one product with the atoms for each atom.
    min_size = max(_MIN_GROUP_SIZE, len(unit.atoms) // max(max_support - 1, 1))
    if len(masks) < min_size or not unit.can_store_gram():
        solve_masked(unit, batch, codes)
        return
    bits = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, groups, sizes = np.unique(
        bits.view(f"V{bits.shape[1]}").ravel(), return_inverse=True, return_counts=True
    )

    def solve_rows(solve: AtomSolver, atoms: UnitAtoms, rows: NDArray[np.intp]) -> None:
        shape = len(rows), max_support
        part = PaddedCodes(np.zeros(shape, np.int32), np.zeros(shape), codes.counts[rows])
        solve(atoms, batch.select_rows(rows), part)
        codes.support[rows], codes.values[rows], codes.counts[rows] = part

    for group in np.flatnonzero(sizes >= min_size):
        rows = np.flatnonzero(groups == group)
        masked = UnitAtoms(unit.atoms * masks[rows[0]], unit.atoms.dtype)
        solve_rows(solve_unmasked, masked, rows)
        codes.values[rows] *= masked.inverse_norms[codes.support[rows]]
    if len(rows := np.flatnonzero(sizes[groups] < min_size)):
        solve_rows(solve_masked, unit, rows)
