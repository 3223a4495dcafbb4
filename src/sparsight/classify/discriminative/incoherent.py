"""Mutually incoherent class dictionaries: DLSI and COPAR."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import check_number
from sparsight.classify.discriminative.base import (
    AlternatingClassifier,
    resolve_shared_atom_count,
)
from sparsight.classify.discriminative.incoherent_objectives import CoparObjective, DlsiObjective
from sparsight.classify.residuals import compute_class_residuals
from sparsight.coding.convex import lasso


class DLSI(AlternatingClassifier):
    """Dictionary learning with structured incoherence.

    With the signals Y_c, atoms D_c and codes X_c of each class, the cost is::

        sum_c (|Y_c - X_c D_c|^2 / 2 + alpha |X_c|_1 + incoherence sum_(j != c) |D_j D_c'|^2 / 2)

    A signal is coded on each class's atoms and assigned to the class of minimum lasso cost.

    Parameters
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64.
    alpha : float
        The weight of the l1 penalty, for signals of unit norm.
    incoherence : float
        The weight of the squared inner products between atoms of different classes.
    whitening : float or "auto"
        Whitening strength; see `DictionaryClassifier`, which also lists the fitted attributes.
    use_amplitude : bool or "auto"
        Preserve the amplitude and sign of signals; see `DictionaryClassifier`.
    max_iter : int
        Maximum number of iterations.
    tol : float
        Stop when an iteration lowers the cost by less than this fraction.
    random_state : int, Generator or None
        Seed for the initial atoms and the validation sample.
    n_jobs : int, optional
        Number of threads; by default, the cores available to this process.

    References
    ----------
    I. Ramirez, P. Sprechmann and G. Sapiro, "Classification and clustering via dictionary learning
    with structured incoherence and shared features", IEEE Conference on Computer Vision and
    Pattern Recognition, 2010.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> sp.DLSI(4).fit(X[::8], y[::8]).score(X[1::8], y[1::8]) > 0.9
    True
    """

    def __init__(
        self,
        n_atoms_per_class: int | None = None,
        *,
        alpha: float = 0.03,
        incoherence: float = 0.003,
        whitening: float | str = "auto",
        use_amplitude: bool | str = "auto",
        max_iter: int = 10,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_atoms_per_class = n_atoms_per_class
        self.alpha = alpha
        self.incoherence = incoherence
        self.whitening = whitening
        self.use_amplitude = use_amplitude
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _create_objective(self, signals: NDArray, labels: NDArray, alpha: float) -> DlsiObjective:
        incoherence = check_number(self.incoherence, "incoherence")
        return DlsiObjective(signals, labels, self.atom_labels_, alpha, incoherence)

    def _compute_class_costs(self, signals: NDArray, atoms: NDArray) -> NDArray:
        costs = np.empty((len(signals), len(self.classes_)), signals.dtype)
        for label in range(len(self.classes_)):
            class_atoms = atoms[self.atom_labels_ == label]
            codes = lasso(signals, class_atoms, alpha=self.alpha_, n_jobs=self.n_jobs).toarray()
            errors = np.square(signals - codes @ class_atoms).sum(axis=1)
            costs[:, label] = errors / 2 + self.alpha_ * np.abs(codes).sum(axis=1)
        return costs


class COPAR(AlternatingClassifier):
    """Dictionary learning that separates the common atoms D0 from each class's particular ones.

    With X_cj the codes of class c on the atoms D_j, and D all the atoms::

        fit  = sum_c (|Y_c - X_c D|^2 + |Y_c - X_c0 D0 - X_cc D_c|^2 + sum_(j != c, 0) |X_cj|^2)
        cost = fit / 2 + alpha |X|_1 + incoherence sum_(i != j) |D_i D_j'|^2 / 2

    A signal y, coded on all the atoms, gets the class that minimises ``|y - x0 D0 - x_c D_c|^2``.

    Parameters
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64.
    n_shared_atoms : int, optional
        By default 5, or an eighth of the features if that is fewer.
    alpha : float
        The weight of the l1 penalty, for signals of unit norm.
    incoherence : float
        The weight of the squared inner products between atoms of different classes.
    whitening : float or "auto"
        Whitening strength; see `DictionaryClassifier`, which also lists the fitted attributes.
    use_amplitude : bool or "auto"
        Preserve the amplitude and sign of signals; see `DictionaryClassifier`.
    max_iter : int
        Maximum number of iterations.
    tol : float
        Stop when an iteration lowers the cost by less than this fraction.
    random_state : int, Generator or None
        Seed for the initial atoms and the validation sample.
    n_jobs : int, optional
        Number of threads; by default, the cores available to this process.

    References
    ----------
    S. Kong and D. Wang, "A dictionary learning approach for classification: separating the
    particularity and the commonality", European Conference on Computer Vision, 2012.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> sp.COPAR(4).fit(X[::8], y[::8]).score(X[1::8], y[1::8]) > 0.9
    True
    """

    def __init__(
        self,
        n_atoms_per_class: int | None = None,
        *,
        n_shared_atoms: int | None = None,
        alpha: float = 0.03,
        incoherence: float = 0.003,
        whitening: float | str = "auto",
        use_amplitude: bool | str = "auto",
        max_iter: int = 10,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_atoms_per_class = n_atoms_per_class
        self.n_shared_atoms = n_shared_atoms
        self.alpha = alpha
        self.incoherence = incoherence
        self.whitening = whitening
        self.use_amplitude = use_amplitude
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _count_shared_atoms(self, n_features: int) -> int:
        return resolve_shared_atom_count(self.n_shared_atoms, n_features)

    def _create_objective(self, signals: NDArray, labels: NDArray, alpha: float) -> CoparObjective:
        incoherence = check_number(self.incoherence, "incoherence")
        return CoparObjective(signals, labels, self.atom_labels_, alpha, incoherence)

    def _compute_class_costs(self, signals: NDArray, atoms: NDArray) -> NDArray:
        codes = lasso(signals, atoms, alpha=self.alpha_, n_jobs=self.n_jobs)
        return compute_class_residuals(
            signals, codes, atoms, self.atom_labels_, len(self.classes_)
        ).astype(signals.dtype)
