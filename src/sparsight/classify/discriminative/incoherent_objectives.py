"""The objectives of COPAR and DLSI, whose blocks of atoms are mutually incoherent."""

from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import NDArray

from sparsight.classify.discriminative.atom_updates import (
    compute_sum_of_squares,
    update_incoherent_block,
)
from sparsight.classify.discriminative.objectives import (
    CollaborativeObjective,
    DiscriminativeObjective,
)
from sparsight.coding.penalties import L1Penalty
from sparsight.coding.proximal_descent import Curvature


@dataclass
class _IncoherentObjective(DiscriminativeObjective):
    """Penalises the squared inner products between atoms of different blocks."""

    incoherence: float

    def compute_atom_penalty(self, atoms: NDArray) -> float:
        return self.incoherence * compute_sum_of_squares((atoms @ atoms.T) * ~self.same_block) / 2

    def update_dictionary(self, codes: NDArray, atoms: NDArray) -> None:
        statistics = self.compute_atom_statistics(codes)
        for block in self.blocks:
            update_incoherent_block(atoms, block, *statistics, self.incoherence)


class CoparObjective(_IncoherentObjective, CollaborativeObjective):
    """The cost of COPAR."""

    @override
    def compute_smooth_cost(self, codes: NDArray, atoms: NDArray) -> float:
        return (
            self._compute_fidelity_cost(codes, atoms)
            + compute_sum_of_squares(codes * ~self.is_own) / 2
        )

    @override
    def build_curvature(self, gram: NDArray) -> Curvature:
        identity = np.eye(len(gram), dtype=gram.dtype)
        base_hessian = gram + identity
        own_indices = [np.r_[block, self.shared] for block in self.class_atoms]
        corrections = [(gram - identity)[np.ix_(own, own)] for own in own_indices]

        def apply_hessian(stack: NDArray) -> NDArray:
            product = stack[0] @ base_hessian
            for rows, own, correction in zip(
                self.class_rows, own_indices, corrections, strict=True
            ):
                product[rows, own] += stack[0, rows][:, own] @ correction
            return product[None]

        upper_bound = base_hessian + 2 * gram * self.same_block
        return Curvature(apply_hessian, Curvature.from_gram(upper_bound, L1Penalty()).bounds)

    @override
    def compute_atom_statistics(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        return self._compute_fidelity_statistics(codes)


class DlsiObjective(_IncoherentObjective):
    """The cost of DLSI, whose codes are zero outside a signal's own class."""

    @override
    def compute_smooth_cost(self, codes: NDArray, atoms: NDArray) -> float:
        errors = (
            self.signals[rows] - codes[rows, block] @ atoms[block]
            for rows, block in self._list_class_blocks()
        )
        return sum(map(compute_sum_of_squares, errors)) / 2

    @override
    def update_codes(self, codes: NDArray, atoms: NDArray) -> NDArray:
        improved = np.zeros_like(codes)
        for rows, block in self._list_class_blocks():
            curvature = Curvature.from_atoms(atoms[block], L1Penalty())
            correlations = self.signals[rows] @ atoms[block].T
            improved[rows, block] = self._run_fista(curvature, correlations, codes[rows, block])
        return improved

    @override
    def compute_atom_statistics(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        code_gram = np.zeros(self.same_block.shape, codes.dtype)
        code_signal = np.empty((len(code_gram), self.signals.shape[1]), codes.dtype)
        for rows, block in self._list_class_blocks():
            code_gram[block, block] = codes[rows, block].T @ codes[rows, block]
            code_signal[block] = codes[rows, block].T @ self.signals[rows]
        return code_gram, code_signal

    def replace_unused_atoms(self, codes: NDArray, atoms: NDArray) -> None:
        """Replace unused atoms, in place, by their class's signals of largest residual.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.
        """
        for rows, block in self._list_class_blocks():
            unused = block.start + np.flatnonzero(~codes[rows, block].any(axis=0))
            errors = np.linalg.norm(self.signals[rows] - codes[rows, block] @ atoms[block], axis=1)
            atoms[unused] = self.signals[rows][np.argsort(-errors)[: len(unused)]]

    def _list_class_blocks(self) -> list[tuple[slice, slice]]:
        return list(zip(self.class_rows, self.class_atoms, strict=True))
