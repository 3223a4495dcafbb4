"""Base classes of the dictionary-learning classifiers: initialisation and the main loop."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight._core.checks import check_choice, check_count, check_number, create_random_generator
from sparsight._core.normalisation import normalise_rows
from sparsight._core.progress import track
from sparsight.classify.base import ResidualClassifier
from sparsight.classify.discriminative.conditioning import (
    compute_median_norm,
    compute_principal_directions,
    compute_whitening_factor,
    condition_signals,
    list_whitening_strengths,
    select_conditioning,
)
from sparsight.classify.discriminative.incoherent_objectives import DlsiObjective
from sparsight.classify.discriminative.objectives import DiscriminativeObjective

_MAX_DEFAULT_ATOMS_PER_CLASS = 64
_MAX_DEFAULT_ATOMS = 2048
_MAX_DEFAULT_SHARED_ATOMS = 5
_PRETRAINING_ITERATIONS = 3
_CHUNK_ROWS = 4096


class DictionaryClassifier(ResidualClassifier):
    """Base class of classifiers that learn a sub-dictionary for each class.

    Attributes
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64. A class never gets more
        atoms than it has distinct signals.
    whitening : float or "auto"
        A direction with a fraction e of the energy is scaled by ``1 / sqrt(1 + whitening * e)``.
        "auto" cross-validates three strengths on the training signals.
    use_amplitude : bool or "auto"
        Append a constant to each signal before scaling it to unit norm, which preserves its
        amplitude and sign. "auto" cross-validates both.
    max_iter : int
        Maximum number of iterations of coding and dictionary update.
    random_state : int, Generator or None
        Seed for the initial atoms and the validation sample.
    n_jobs : int, optional
        Number of threads; by default, the cores available to this process.
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms, in the space of the whitened signals.
    component_offsets_ : ndarray of shape (n_atoms,)
        Each atom's entry for the appended constant.
    atom_labels_ : ndarray of shape (n_atoms,)
        Each atom's index into `classes_`, or -1 for a shared atom.
    whitening_ : float
        The strength used.
    damping_ : ndarray of shape (n_directions, n_features)
        Whitening maps x to ``x - x @ damping_.T @ damping_``.
    offset_ : float
        The appended constant; 0 if amplitude is not used.
    cost_history_ : ndarray of shape (n_iterations,)
        The training cost per signal after each iteration.
    n_iter_ : int
        Number of iterations run.
    """

    n_atoms_per_class: int | None
    whitening: float | str
    use_amplitude: bool | str
    max_iter: int
    random_state: Any
    n_jobs: int | None

    @abstractmethod
    def _learn_atoms(
        self, signals: NDArray, labels: NDArray, atoms: NDArray
    ) -> tuple[NDArray, list[float]]:
        """Return the atoms and cost history, from initial atoms and signals sorted by class."""

    @abstractmethod
    def _compute_class_costs(self, signals: NDArray, atoms: NDArray) -> NDArray:
        """Return the costs (n_signals, n_classes) of conditioned signals."""

    def _resolve_defaults(self, is_strongly_whitened: bool) -> None:
        """Set the parameters whose defaults depend on the conditioning."""

    def conditioned(self, X: ArrayLike) -> NDArray:
        """Apply the fitted conditioning: whiten, append `offset_`, and scale to unit norm.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_features)
            Signals, one per row.

        Returns
        -------
        ndarray of shape (n_signals, n_features + 1)
            The signals in the space of the atoms.
        """
        return condition_signals(self._check_signals(X), self.damping_, self.offset_)

    def _fit_encoded(self, X: NDArray, labels: NDArray) -> None:
        check_count(self.max_iter, "max_iter")
        rng = create_random_generator(self.random_state)
        self._resolve_defaults(is_strongly_whitened=self._fit_conditioning(X, labels, rng))
        order = np.argsort(labels, kind="stable")
        # The stopping tolerance is far above float32 precision, and float32 halves time and memory.
        signals = condition_signals(X[order], self.damping_, self.offset_).astype(np.float32)
        atoms, self.atom_labels_ = self._initialise_atoms(signals, labels[order], rng)
        atoms, costs = self._learn_atoms(signals, labels[order], atoms)
        self.components_, self.component_offsets_ = atoms[:, :-1].copy(), atoms[:, -1].copy()
        self.cost_history_ = np.array(costs)
        self.n_iter_ = len(costs)

    def _compute_residuals(self, X: NDArray) -> NDArray:
        atoms = np.column_stack([self.components_, self.component_offsets_]).astype(X.dtype)
        chunks = np.split(X, range(_CHUNK_ROWS, len(X), _CHUNK_ROWS))
        return np.vstack(
            [
                self._compute_class_costs(
                    condition_signals(chunk, self.damping_, self.offset_), atoms
                )
                for chunk in chunks
            ]
        )

    def _fit_conditioning(self, X: NDArray, labels: NDArray, rng: np.random.Generator) -> bool:
        """Fit the whitening and the offset; return whether the whitening is the strongest."""
        check_choice(self.use_amplitude, "use_amplitude", ("auto", False, True))
        amplitudes = [False, True] if self.use_amplitude == "auto" else [bool(self.use_amplitude)]
        energies, directions = compute_principal_directions(normalise_rows(X))
        strengths = list_whitening_strengths(energies)
        max_strength = strengths[-1]
        if self.whitening != "auto":
            strengths = [check_number(self.whitening, 'whitening, if not "auto",')]
        self.whitening_, use_amplitude = select_conditioning(
            X, labels, strengths, amplitudes, rng, self.n_jobs
        )
        self.damping_ = compute_whitening_factor(energies, directions, self.whitening_)
        self.offset_ = compute_median_norm(X, self.damping_) if use_amplitude else 0.0
        return self.whitening_ >= max_strength

    def _initialise_atoms(
        self, signals: NDArray, labels: NDArray, rng: np.random.Generator
    ) -> tuple[NDArray, NDArray]:
        """Return randomly sampled distinct signals of each class, and their class indices."""
        n_classes = len(self.classes_)
        max_atoms = min(_MAX_DEFAULT_ATOMS_PER_CLASS, max(2, _MAX_DEFAULT_ATOMS // n_classes))
        blocks = []
        for label in range(n_classes):
            members = signals[labels == label]
            n_atoms = min(max_atoms, round((10 * len(members)) ** 0.5))
            if self.n_atoms_per_class is not None:
                n_atoms = check_count(self.n_atoms_per_class, "n_atoms_per_class")
            # Keyed by content, in sampling order; rounding also merges scaled duplicates.
            distinct = {
                (row.round(5) + 0).tobytes(): row for row in rng.permutation(members) if row.any()
            }
            blocks.append(np.array(list(distinct.values())[:n_atoms]) if distinct else members[:1])
        return np.vstack(blocks), np.repeat(np.arange(n_classes), [len(block) for block in blocks])


class AlternatingClassifier(DictionaryClassifier):
    """Base class of classifiers that alternate between code and dictionary updates."""

    alpha: float | None
    tol: float

    def _resolve_defaults(self, is_strongly_whitened: bool) -> None:
        self.alpha_ = check_number(self.alpha, "alpha")

    @abstractmethod
    def _create_objective(
        self, signals: NDArray, labels: NDArray, alpha: float
    ) -> DiscriminativeObjective:
        """Validate the parameters and return the objective to minimise."""

    def _count_shared_atoms(self, n_features: int) -> int:
        return 0

    def _store_code_statistics(self, objective: Any, codes: NDArray) -> None:
        """Store the statistics of the training codes that the decision rule needs."""

    def _learn_atoms(
        self, signals: NDArray, labels: NDArray, atoms: NDArray
    ) -> tuple[NDArray, list[float]]:
        alpha, tol = self.alpha_, check_number(self.tol, "tol")
        codes = self._pretrain_class_atoms(
            DlsiObjective(signals, labels, self.atom_labels_, alpha, 0.0), atoms
        )
        if n_shared := self._count_shared_atoms(self.n_features_in_):
            shared = compute_principal_directions(signals)[1][:n_shared]
            atoms = np.vstack([atoms, shared])
            codes = np.pad(codes, ((0, 0), (0, len(shared))))
            self.atom_labels_ = np.append(self.atom_labels_, np.full(len(shared), -1))
        objective = self._create_objective(signals, labels, alpha)
        costs: list[float] = []
        for _ in track(range(self.max_iter), f"Learning {type(self).__name__}"):
            codes = objective.update_codes(codes, atoms)
            objective.update_dictionary(codes, atoms)
            costs.append(objective.compute_cost(codes, atoms) / len(signals))
            if len(costs) > 1 and costs[-2] - costs[-1] <= tol * costs[-1]:
                break
        self._store_code_statistics(objective, codes)
        return atoms, costs

    @staticmethod
    def _pretrain_class_atoms(per_class_objective: DlsiObjective, atoms: NDArray) -> NDArray:
        """Fit each class's atoms, in place, to that class alone, and return the codes."""
        codes = np.zeros((len(per_class_objective.signals), len(atoms)), atoms.dtype)
        for _ in range(_PRETRAINING_ITERATIONS):
            codes = per_class_objective.update_codes(codes, atoms)
            per_class_objective.update_dictionary(codes, atoms)
            per_class_objective.replace_unused_atoms(codes, atoms)
        return codes


def resolve_shared_atom_count(n_shared_atoms: int | None, n_features: int) -> int:
    """Validate the number of shared atoms, or compute its default.

    Parameters
    ----------
    n_shared_atoms : int or None
        The requested number.
    n_features : int
        Signal dimension.

    Returns
    -------
    int
        By default ``min(5, n_features // 8)``, which leaves most directions to the class atoms.
    """
    if n_shared_atoms is None:
        return min(_MAX_DEFAULT_SHARED_ATOMS, n_features // 8)
    return check_count(n_shared_atoms, "n_shared_atoms", minimum=0)
