"""Base classes of the objectives of FDDL, LRSDL, COPAR and DLSI.

Signals Y (n, d) are sorted by class. Atoms D (k, d) are sorted by class, with the shared ones
last. Codes W are (n, k). A signal's *own* atoms are those of its class and the shared ones.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import override

import numpy as np
from numpy.typing import NDArray

from sparsight.classify.discriminative.atom_updates import (
    compute_sum_of_squares,
)
from sparsight.coding.penalties import L1Penalty
from sparsight.coding.proximal_descent import Curvature, minimise

# The atoms change in every iteration, so a few warm-started steps are as good as exact codes.
_CODE_STEPS = 30
_CODE_TOLERANCE = 1e-2


def _find_class_slices(sorted_labels: NDArray, n_classes: int) -> list[slice]:
    """Return the slice of each class in a sorted array of class indices."""
    edges = np.searchsorted(sorted_labels, np.arange(n_classes + 1))
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


@dataclass
class DiscriminativeObjective(ABC):
    """A smooth cost of codes and atoms, plus `alpha` times the codes' l1 norm.

    Attributes
    ----------
    signals : ndarray of shape (n_signals, n_features)
        Training signals, sorted by class.
    labels : ndarray of shape (n_signals,)
        Class index of each signal.
    atom_labels : ndarray of shape (n_atoms,)
        Class index of each atom; -1 for a shared atom.
    alpha : float
        Weight of the l1 penalty.
    """

    signals: NDArray
    labels: NDArray
    atom_labels: NDArray
    alpha: float

    def __post_init__(self) -> None:
        n_classes = int(self.labels[-1]) + 1
        n_particular = int(np.count_nonzero(self.atom_labels >= 0))
        self.particular = slice(0, n_particular)
        self.shared = slice(n_particular, len(self.atom_labels))
        self.class_rows = _find_class_slices(self.labels, n_classes)
        self.class_atoms = _find_class_slices(self.atom_labels[self.particular], n_classes)
        self.same_block = self.atom_labels[:, None] == self.atom_labels

    @cached_property
    def is_own(self) -> NDArray:
        """Mask (n_signals, n_atoms) of each signal's own atoms.

        Returns
        -------
        ndarray of bool
            True for the atoms of the signal's class and for shared atoms.
        """
        return (self.labels[:, None] == self.atom_labels) | (self.atom_labels < 0)

    @property
    def blocks(self) -> list[slice]:
        """The atom slice of each class, then that of the shared atoms if there are any.

        Returns
        -------
        list of slice
            Row ranges of the dictionary.
        """
        return self.class_atoms + [self.shared] * (self.shared.start < self.shared.stop)

    def compute_cost(self, codes: NDArray, atoms: NDArray) -> float:
        """Compute the complete objective.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.

        Returns
        -------
        float
            Smooth cost plus the penalties on codes and atoms.
        """
        sparsity = self.alpha * float(np.abs(codes).sum(dtype=np.float64))
        return self.compute_smooth_cost(codes, atoms) + sparsity + self.compute_atom_penalty(atoms)

    @abstractmethod
    def compute_smooth_cost(self, codes: NDArray, atoms: NDArray) -> float:
        """Compute the terms that are quadratic in the codes and in the atoms.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.

        Returns
        -------
        float
            The cost without the l1 and atom penalties.
        """

    @abstractmethod
    def compute_atom_penalty(self, atoms: NDArray) -> float:
        """Compute the terms that depend only on the atoms.

        Parameters
        ----------
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.

        Returns
        -------
        float
            The rank or incoherence penalty.
        """

    @abstractmethod
    def compute_atom_statistics(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        """Compute F and E such that the smooth cost's gradient in the atoms is ``F D - E``.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.

        Returns
        -------
        code_gram : ndarray of shape (n_atoms, n_atoms)
            F.
        code_signal : ndarray of shape (n_atoms, n_features)
            E.
        """

    @abstractmethod
    def update_codes(self, codes: NDArray, atoms: NDArray) -> NDArray:
        """Lower the cost in the codes by warm-started FISTA.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.

        Returns
        -------
        ndarray of shape (n_signals, n_atoms)
            The new codes.
        """

    @abstractmethod
    def update_dictionary(self, codes: NDArray, atoms: NDArray) -> None:
        """Lower the cost by updating `atoms` in place.

        Parameters
        ----------
        codes : ndarray of shape (n_signals, n_atoms)
            The current codes.
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.
        """

    def _run_fista(self, curvature: Curvature, correlations: NDArray, start: NDArray) -> NDArray:
        return minimise(
            curvature,
            correlations[None],
            L1Penalty(),
            self.alpha,
            start=start[None],
            max_iter=_CODE_STEPS,
            tol=_CODE_TOLERANCE,
        )[0][0]


class CollaborativeObjective(DiscriminativeObjective):
    """Each signal is fitted twice: by all the atoms, and by its own."""

    @abstractmethod
    def build_curvature(self, gram: NDArray) -> Curvature:
        """Build the Hessian of the smooth cost in the codes.

        Parameters
        ----------
        gram : ndarray of shape (n_atoms, n_atoms)
            Gram matrix of the atoms.

        Returns
        -------
        Curvature
            The Hessian-vector product and its diagonal upper bounds.
        """

    def compute_correlations(self, atoms: NDArray) -> NDArray:
        """Compute the negated gradient of the smooth cost at zero codes.

        Parameters
        ----------
        atoms : ndarray of shape (n_atoms, n_features)
            The current dictionary.

        Returns
        -------
        ndarray of shape (n_signals, n_atoms)
            Correlations, doubled on a signal's own atoms.
        """
        correlations = self.signals @ atoms.T
        return correlations + correlations * self.is_own

    @override
    def update_codes(self, codes: NDArray, atoms: NDArray) -> NDArray:
        return self._run_fista(
            self.build_curvature(atoms @ atoms.T), self.compute_correlations(atoms), codes
        )

    def _compute_fidelity_cost(self, codes: NDArray, atoms: NDArray) -> float:
        total_error = compute_sum_of_squares(self.signals - codes @ atoms)
        return (
            total_error + compute_sum_of_squares(self.signals - (codes * self.is_own) @ atoms)
        ) / 2

    def _compute_fidelity_statistics(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        own = codes * self.is_own
        return codes.T @ codes + own.T @ own, (codes + own).T @ self.signals
