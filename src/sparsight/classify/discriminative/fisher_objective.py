"""The objective of FDDL and LRSDL, whose codes cluster by class."""

from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import NDArray

from sparsight.classify.discriminative.atom_updates import (
    compute_nuclear_norm,
    compute_sum_of_squares,
    update_atom_block,
    update_low_rank_block,
)
from sparsight.classify.discriminative.objectives import (
    CollaborativeObjective,
)
from sparsight.coding.penalties import L1Penalty
from sparsight.coding.proximal_descent import Curvature


@dataclass
class FisherObjective(CollaborativeObjective):
    """The cost of LRSDL; without shared atoms, of FDDL; with a class rank penalty, of D2L2R2."""

    fisher: float
    shared_rank_penalty: float
    class_rank_penalty: float

    def compute_class_means(self, codes: NDArray) -> NDArray:
        """Compute the mean code of each class.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.

        Returns
        -------
        ndarray of shape (n_classes, n_atoms)
            Class means; columns of shared atoms hold the mean over all classes.
        """
        means = np.array([codes[rows].mean(axis=0) for rows in self.class_rows])
        means[:, self.shared] = codes[:, self.shared].mean(axis=0)
        return means

    @override
    def compute_smooth_cost(self, codes: NDArray, atoms: NDArray) -> float:
        cross_class_codes = codes * ~self.is_own
        cross_class_energy = sum(
            float(
                np.sum(
                    (cross_class_codes[:, block].T @ cross_class_codes[:, block])
                    * (atoms[block] @ atoms[block].T)
                )
            )
            for block in self.class_atoms
        )
        means = self.compute_class_means(codes)[self.labels]
        within, between = (
            compute_sum_of_squares(codes - means),
            compute_sum_of_squares(means - codes.mean(axis=0)),
        )
        scatter = within - between + compute_sum_of_squares(codes[:, self.particular])
        return (
            self._compute_fidelity_cost(codes, atoms)
            + (cross_class_energy + self.fisher * scatter) / 2
        )

    @override
    def compute_atom_penalty(self, atoms: NDArray) -> float:
        return sum(
            weight * compute_nuclear_norm(atoms[block])
            for block, weight in self._list_rank_penalties()
        )

    @override
    def build_curvature(self, gram: NDArray) -> Curvature:
        shared, dtype = self.shared, gram.dtype
        is_particular = self.atom_labels >= 0
        diagonal_blocks = gram * self.same_block
        base_hessian = (
            gram + diagonal_blocks + np.diag(self.fisher * (1 + is_particular)).astype(dtype)
        )
        cross_gram = (gram - diagonal_blocks)[shared]
        # The Fisher term's gradient is a fixed linear combination of the per-class code sums.
        membership = (np.arange(len(self.class_rows))[:, None] == self.labels).astype(dtype)
        class_coefficients = (
            -2 * self.fisher * is_particular / membership.sum(axis=1, keepdims=True)
        )
        global_coefficients = self.fisher * np.where(is_particular, 1, -1) / len(self.labels)

        def apply_hessian(stack: NDArray) -> NDArray:
            codes = stack[0]
            product = codes @ base_hessian
            sums = membership @ codes
            mean_terms = (
                class_coefficients * sums + global_coefficients * sums.sum(axis=0)
            ).astype(dtype)
            product += mean_terms[self.labels]
            if len(cross_gram):
                product += (codes[:, shared] @ cross_gram) * self.is_own
                product[:, shared] += (codes * self.is_own) @ cross_gram.T
            return product[None]

        # The terms across a class's atoms and the shared ones are at most their diagonal blocks.
        upper_bound = base_hessian + diagonal_blocks if len(cross_gram) else base_hessian
        return Curvature(apply_hessian, Curvature.from_gram(upper_bound, L1Penalty()).bounds)

    @override
    def compute_atom_statistics(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        code_gram, code_signal = self._compute_fidelity_statistics(codes)
        cross_class_codes = codes * ~self.is_own
        for block in self.class_atoms:
            code_gram[block, block] += cross_class_codes[:, block].T @ cross_class_codes[:, block]
        return code_gram, code_signal

    @override
    def update_dictionary(self, codes: NDArray, atoms: NDArray) -> None:
        statistics = self.compute_atom_statistics(codes)
        if not self.class_rank_penalty:
            update_atom_block(atoms, self.particular, *statistics)
        if not self.shared_rank_penalty and self.shared in self.blocks:
            update_atom_block(atoms, self.shared, *statistics)
        for block, weight in self._list_rank_penalties():
            update_low_rank_block(atoms, block, *statistics, weight)

    def _list_rank_penalties(self) -> list[tuple[slice, float]]:
        weights = [self.class_rank_penalty] * len(self.class_atoms) + [self.shared_rank_penalty]
        return [
            (block, weight) for block, weight in zip(self.blocks, weights, strict=False) if weight
        ]
