"""K-SVD that learns a linear classifier with its atoms: D-KSVD and LC-KSVD."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.sparse import csr_array, vstack

from sparsight._core.checks import check_count, check_number
from sparsight._core.errors import InputError
from sparsight._core.normalisation import normalise_rows
from sparsight._core.progress import track
from sparsight.classify.discriminative.atom_updates import compute_sum_of_squares
from sparsight.classify.discriminative.base import DictionaryClassifier
from sparsight.coding.greedy import omp
from sparsight.dictionary.update import compute_residuals, refit_atoms

_INITIAL_CLASSIFIER_RIDGE = 0.1


class DKSVD(DictionaryClassifier):
    """Discriminative K-SVD.

    With signals Y, one-hot labels H and codes X of at most `n_nonzero` atoms, it minimises::

        |Y - X D|^2 + classification |H - X W|^2

    by K-SVD on the concatenated signals and labels. A signal with code x gets the class whose
    one-hot row is nearest to ``x W``.

    Parameters
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64.
    n_nonzero : int, optional
        Nonzeros per code. By default the cube root of the atom count, up to ``n_features // 8``.
    classification : float
        The weight of the label error, for signals of unit norm.
    whitening : float or "auto"
        Whitening strength; see `DictionaryClassifier`, which also lists the fitted attributes.
    use_amplitude : bool or "auto"
        Preserve the amplitude and sign of signals; see `DictionaryClassifier`.
    max_iter : int
        Maximum number of iterations.
    random_state : int, Generator or None
        Seed for the initial atoms and the validation sample.
    n_jobs : int, optional
        Number of threads; by default, the cores available to this process.

    Attributes
    ----------
    class_weights_ : ndarray of shape (n_atoms, n_classes)
        The linear classifier W.
    n_nonzero_ : int
        The sparsity in use.

    References
    ----------
    Q. Zhang and B. Li, "Discriminative K-SVD for dictionary learning in face recognition", IEEE
    Conference on Computer Vision and Pattern Recognition, 2010.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> sp.DKSVD(4).fit(X[::8], y[::8]).score(X[1::8], y[1::8]) > 0.9
    True
    """

    def __init__(
        self,
        n_atoms_per_class: int | None = None,
        *,
        n_nonzero: int | None = None,
        classification: float = 1.0,
        whitening: float | str = "auto",
        use_amplitude: bool | str = "auto",
        max_iter: int = 10,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_atoms_per_class = n_atoms_per_class
        self.n_nonzero = n_nonzero
        self.classification = classification
        self.whitening = whitening
        self.use_amplitude = use_amplitude
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _compute_label_weights(self) -> NDArray:
        """Return the weight of the squared label error for each class."""
        return np.full(len(self.classes_), check_number(self.classification, "classification"))

    def _learn_atoms(
        self, signals: NDArray, labels: NDArray, atoms: NDArray
    ) -> tuple[NDArray, list[float]]:
        scales = np.sqrt(self._compute_label_weights(), dtype=np.float32)
        if not scales.all():
            raise InputError(
                f"`classification` must be positive; got {self.classification}.",
                code="invalid-parameter",
            )
        default = min(round(len(atoms) ** (1 / 3)), self.n_features_in_ // 8)
        n_nonzero_requested = max(1, default) if self.n_nonzero is None else self.n_nonzero
        self.n_nonzero_ = min(check_count(n_nonzero_requested, "n_nonzero"), *atoms.shape)

        targets = np.diag(scales)[labels]
        codes = self._encode_signals(signals, atoms)
        regularised_gram = (codes.T @ codes).toarray()
        regularised_gram[np.diag_indices_from(regularised_gram)] += _INITIAL_CLASSIFIER_RIDGE
        initial_weights = solve(regularised_gram, codes.T @ targets, assume_a="pos")
        atoms = normalise_rows(np.hstack([atoms, initial_weights]))
        costs = self._run_ksvd(np.hstack([signals, targets]), atoms)
        self.class_weights_ = atoms[:, -len(scales) :] / scales
        return atoms[:, : -len(scales)], costs

    def _run_ksvd(self, signals: NDArray, atoms: NDArray) -> list[float]:
        """Run K-SVD in place, keeping each atom in its class's block; return the cost history."""
        n_signals = len(signals)
        codes, residuals = csr_array((n_signals, len(atoms)), dtype=atoms.dtype), signals.copy()
        costs = []
        for _ in track(range(self.max_iter), f"Learning {type(self).__name__}"):
            # Keep the previous code where OMP finds a worse one, so that the cost is monotone.
            new_codes = self._encode_signals(signals, atoms)
            new_residuals = compute_residuals(signals, new_codes, atoms)
            is_better = np.linalg.norm(new_residuals, axis=1) < np.linalg.norm(residuals, axis=1)
            codes = vstack([codes, new_codes], format="csr")[
                np.arange(n_signals) + n_signals * is_better
            ]
            residuals[is_better] = new_residuals[is_better]
            refit_atoms(atoms, residuals, codes)
            costs.append(compute_sum_of_squares(residuals) / n_signals)
        return costs

    def _encode_signals(self, signals: NDArray, atoms: NDArray) -> csr_array:
        return omp(signals, atoms, n_nonzero=self.n_nonzero_, n_jobs=self.n_jobs)

    def _compute_class_costs(self, signals: NDArray, atoms: NDArray) -> NDArray:
        scores = self._encode_signals(signals, atoms) @ self.class_weights_
        return np.square(scores).sum(axis=1, keepdims=True) - 2 * scores + 1


class LCKSVD(DKSVD):
    """Label-consistent K-SVD: D-KSVD with a discriminative sparse-code error.

    With Q 1 where a signal and an atom share a class, and 0 elsewhere, it minimises::

        |Y - X D|^2 + consistency |Q - X A|^2 + classification |H - X W|^2

    Parameters
    ----------
    n_atoms_per_class : int, optional
        By default ``sqrt(10 * n)`` for a class of n signals, up to 64.
    n_nonzero : int, optional
        See `DKSVD`.
    consistency : float
        The weight of the error in Q, for signals of unit norm.
    classification : float
        See `DKSVD`.
    whitening : float or "auto"
        Whitening strength; see `DictionaryClassifier`, which also lists the fitted attributes.
    use_amplitude : bool or "auto"
        Preserve the amplitude and sign of signals; see `DictionaryClassifier`.
    max_iter : int
        Maximum number of iterations.
    random_state : int, Generator or None
        Seed for the initial atoms and the validation sample.
    n_jobs : int, optional
        Number of threads; by default, the cores available to this process.

    References
    ----------
    Z. Jiang, Z. Lin and L. S. Davis, "Label consistent K-SVD: learning a discriminative dictionary
    for recognition", IEEE Transactions on Pattern Analysis and Machine Intelligence 35(11), 2013.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(n_class=3, return_X_y=True)
    >>> sp.LCKSVD(4).fit(X[::8], y[::8]).score(X[1::8], y[1::8]) > 0.9
    True
    """

    def __init__(
        self,
        n_atoms_per_class: int | None = None,
        *,
        n_nonzero: int | None = None,
        consistency: float = 0.02,
        classification: float = 1.0,
        whitening: float | str = "auto",
        use_amplitude: bool | str = "auto",
        max_iter: int = 10,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_atoms_per_class,
            n_nonzero=n_nonzero,
            classification=classification,
            whitening=whitening,
            use_amplitude=use_amplitude,
            max_iter=max_iter,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.consistency = consistency

    def _compute_label_weights(self) -> NDArray:
        # Q repeats each column of H once for each atom of that class, and A repeats those of W,
        # so one column with a larger weight is equivalent.
        consistency = check_number(self.consistency, "consistency")
        return super()._compute_label_weights() + consistency * np.bincount(self.atom_labels_)
