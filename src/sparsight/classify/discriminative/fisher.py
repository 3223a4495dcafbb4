"""Dictionaries whose codes cluster by class: FDDL, D2L2R2 and LRSDL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import check_number
from sparsight.classify.discriminative.base import (
    AlternatingClassifier,
    resolve_shared_atom_count,
)
from sparsight.classify.discriminative.fisher_objective import FisherObjective
from sparsight.classify.residuals import compute_class_residuals
from sparsight.coding.convex import lasso

_DEFAULT_ALPHA, _WHITENED_ALPHA = 0.03, 0.01


class FDDL(AlternatingClassifier):
    """Fisher discrimination dictionary learning.

    With signals Y, atoms D, codes X, and X_cj the codes of class c on the atoms of class j::

        fit     = |Y - X D|^2 + sum_c (|Y_c - X_cc D_c|^2 + sum_(j != c) |X_cj D_j|^2)
        scatter = sum_c (|X_c - M_c|^2 - |M_c - M|^2) + |X|^2
        cost    = fit / 2 + alpha |X|_1 + fisher * scatter / 2 + class_rank_penalty sum_c |D_c|_*

    M_c and M repeat the mean code of a class and of all. A signal y with code x is assigned to
    the class that minimises ``(1 - mean_weight) |y - x_c D_c|^2 + mean_weight |x - m_c|^2``.

    Parameters
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64.
    alpha : float, optional
        The weight of the l1 penalty, for signals of unit norm. By default 0.03, or 0.01 under
        the strongest whitening.
    fisher : float
        The weight of the codes' scatter.
    class_rank_penalty : float
        The weight of the nuclear norm of each class's atoms. Above 0, this is D2L2R2.
    mean_weight : float
        From 0 to 1: the weight of the distance to a class's mean code in the decision.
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

    Attributes
    ----------
    alpha_ : float
        The l1 penalty in use.
    mean_codes_ : ndarray of shape (n_classes, n_atoms)
        Mean training code of each class.

    References
    ----------
    M. Yang, L. Zhang, X. Feng and D. Zhang, "Fisher discrimination dictionary learning for sparse
    representation", IEEE International Conference on Computer Vision, 2011.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> sp.FDDL(4).fit(X[::8], y[::8]).score(X[1::8], y[1::8]) > 0.9
    True
    """

    def __init__(
        self,
        n_atoms_per_class: int | None = None,
        *,
        alpha: float | None = None,
        fisher: float = 0.05,
        class_rank_penalty: float = 0.0,
        mean_weight: float = 0.5,
        whitening: float | str = "auto",
        use_amplitude: bool | str = "auto",
        max_iter: int = 10,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_atoms_per_class = n_atoms_per_class
        self.alpha = alpha
        self.fisher = fisher
        self.class_rank_penalty = class_rank_penalty
        self.mean_weight = mean_weight
        self.whitening = whitening
        self.use_amplitude = use_amplitude
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _resolve_defaults(self, is_strongly_whitened: bool) -> None:
        # Whitened signals have many small coefficients, which the default penalty would zero.
        default = _WHITENED_ALPHA if is_strongly_whitened else _DEFAULT_ALPHA
        self.alpha_ = default if self.alpha is None else check_number(self.alpha, "alpha")

    def _get_shared_rank_penalty(self) -> float:
        return 0.0

    def _create_objective(self, signals: NDArray, labels: NDArray, alpha: float) -> FisherObjective:
        check_number(self.mean_weight, "mean_weight", maximum=1)
        return FisherObjective(
            signals,
            labels,
            self.atom_labels_,
            alpha,
            fisher=check_number(self.fisher, "fisher"),
            shared_rank_penalty=self._get_shared_rank_penalty(),
            class_rank_penalty=check_number(self.class_rank_penalty, "class_rank_penalty"),
        )

    def _store_code_statistics(self, objective: FisherObjective, codes: NDArray) -> None:
        self.mean_codes_ = objective.compute_class_means(codes)

    def _compute_class_costs(self, signals: NDArray, atoms: NDArray) -> NDArray:
        is_shared = self.atom_labels_ < 0
        means = self.mean_codes_.astype(signals.dtype)
        # One extra feature per shared atom shrinks its coefficient towards the training mean.
        augmentation = np.zeros((len(atoms), is_shared.sum()), signals.dtype)
        augmentation[is_shared, np.arange(augmentation.shape[1])] = self.fisher**0.5
        augmented_signals = np.hstack(
            [signals, np.tile(means[0] @ augmentation, (len(signals), 1))]
        )
        # The scatter term shrinks the training codes; the same ridge makes new codes comparable.
        codes = lasso(
            augmented_signals,
            np.hstack([atoms, augmentation]),
            alpha=self.alpha_,
            ridge=self.fisher,
            n_jobs=self.n_jobs,
        )
        errors = compute_class_residuals(signals, codes, atoms, self.atom_labels_, len(means))
        codes, means = codes.toarray()[:, ~is_shared], means[:, ~is_shared]
        distances = np.square(codes).sum(axis=1, keepdims=True) + np.square(means).sum(axis=1)
        distances -= 2 * codes @ means.T
        return (1 - self.mean_weight) * errors.astype(signals.dtype) + self.mean_weight * distances


class LRSDL(FDDL):
    """Low-rank shared dictionary learning: FDDL plus atoms D0 that all classes share.

    The cost is that of `FDDL` on ``Y - X0 D0``, plus::

        alpha |X0|_1 + fisher |X0 - M0|^2 / 2 + shared_rank_penalty |D0|_*

    Parameters
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64.
    n_shared_atoms : int, optional
        By default 5, or an eighth of the features if that is fewer.
    alpha : float
        See `FDDL`.
    fisher : float
        See `FDDL`.
    shared_rank_penalty : float
        The weight of the nuclear norm of the shared atoms.
    class_rank_penalty : float
        See `FDDL`.
    mean_weight : float
        See `FDDL`.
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
    T. H. Vu and V. Monga, "Fast low-rank shared dictionary learning for image classification",
    IEEE Transactions on Image Processing 26(11), 2017.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> sp.LRSDL(4).fit(X[::8], y[::8]).score(X[1::8], y[1::8]) > 0.9
    True
    """

    def __init__(
        self,
        n_atoms_per_class: int | None = None,
        *,
        n_shared_atoms: int | None = None,
        alpha: float | None = None,
        fisher: float = 0.05,
        shared_rank_penalty: float = 0.02,
        class_rank_penalty: float = 0.0,
        mean_weight: float = 0.5,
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
        self.fisher = fisher
        self.shared_rank_penalty = shared_rank_penalty
        self.class_rank_penalty = class_rank_penalty
        self.mean_weight = mean_weight
        self.whitening = whitening
        self.use_amplitude = use_amplitude
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _count_shared_atoms(self, n_features: int) -> int:
        return resolve_shared_atom_count(self.n_shared_atoms, n_features)

    def _get_shared_rank_penalty(self) -> float:
        return check_number(self.shared_rank_penalty, "shared_rank_penalty")
