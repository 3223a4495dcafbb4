"""Base class of the mini-batch learners."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.utils.validation import validate_data

from sparsight._core.checks import FloatArray, as_kernel_array, create_random_generator
from sparsight._core.progress import track
from sparsight.dictionary.base import DictionaryLearner
from sparsight.dictionary.initialisation import initialise_atoms

# Period of the check for unused atoms. The average atom is used at least this many times per
# period, so a useful atom is very rarely replaced.
_REPLACEMENT_SIGNALS_PER_ATOM = 8


def select_step_dtype(dtype: np.dtype[Any], energy: float) -> np.dtype[Any]:
    """Choose the float type in which to code one batch.

    The sampling noise of a step far exceeds float32 round-off, and float32 halves the time.

    Parameters
    ----------
    dtype : dtype
        Float type of the signals.
    energy : float
        Their mean squared norm.

    Returns
    -------
    dtype
        float32, unless the signals would overflow or underflow in it.
    """
    return np.dtype(np.float32) if 1e-30 < energy < 1e30 else dtype


class OnlineLearner(DictionaryLearner):
    """A learner whose whole state is in its attributes, so a saved one resumes exactly."""

    def _get_batch_size(self) -> int:
        raise NotImplementedError

    def _list_batches(self, n_signals: int, max_size: int) -> list[slice]:
        """Split the next `n_signals` signals into batches of at most `max_size`."""
        size = min(self._get_batch_size(), max_size)
        return [slice(start, min(start + size, n_signals)) for start in range(0, n_signals, size)]

    def _get_signal_budget(self, n_signals: int) -> int:
        """Return the maximum number of signals that `fit` processes, counting repeats."""
        raise NotImplementedError

    def _update_from_batch(self, batch: FloatArray) -> tuple[csr_array, FloatArray]:
        """Learn from a batch, and return its codes and squared residuals before the update."""
        raise NotImplementedError

    def _reset_statistics(self, atoms: NDArray[np.intp]) -> None:
        """Discard the accumulated statistics of replaced atoms."""
        raise NotImplementedError

    def _has_converged(self) -> bool:
        return False

    def _initialise_state(
        self, signals: NDArray[Any], order: NDArray[np.intp], default_n_atoms: int
    ) -> int:
        n_seeds = super()._initialise_state(signals, order, default_n_atoms)
        self.n_steps_ = 0
        self.n_unseeded_ = len(self.components_) - n_seeds if self.dict_init is None else 0
        self.recently_used_ = np.zeros(len(self.components_), bool)
        return n_seeds

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Update the dictionary with more signals, in the given order.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_features)
            Signals, one per row.
        y : None
            Ignored.

        Returns
        -------
        self
            The updated learner.
        """
        is_initialised = hasattr(self, "components_")
        signals = validate_data(self, X, reset=not is_initialised)
        with self._modify_atoms():
            if is_initialised:
                # Updates are in place, and the user may hold the old arrays or have mapped them.
                for name, value in vars(self).items():
                    if name.endswith("_") and isinstance(value, np.ndarray):
                        setattr(self, name, value.copy())
                self._seed_remaining_atoms(signals)
            else:
                self.generator_ = create_random_generator(self.random_state)
                self._initialise_state(
                    signals, self.generator_.permutation(len(signals)), 2 * signals.shape[1]
                )
            for rows in track(self._list_batches(len(signals), len(signals)), "Learning atoms"):
                self._process_batch(signals[rows])
        return self

    def _seed_remaining_atoms(self, signals: NDArray[Any]) -> None:
        """Replace the random atoms that a small first batch left by new signals."""
        n_new = min(self.n_unseeded_, len(signals))
        if n_new:
            indices = len(self.components_) - self.n_unseeded_ + np.arange(n_new)
            seeds = as_kernel_array(signals[:n_new], self.components_.dtype)
            self.components_[indices] = initialise_atoms(seeds, n_new, self.generator_)
            self._constrain_atoms(indices)
            self._reset_statistics(indices)
            self.n_unseeded_ -= n_new

    def _learn_atoms(self, signals: NDArray[Any], order: NDArray[np.intp]) -> None:
        batches = self._list_batches(self._get_signal_budget(len(order)), len(order))
        for rows in track(batches, "Learning atoms"):
            self._process_batch(signals[order[np.arange(rows.start, rows.stop) % len(order)]])
            if self._has_converged():
                break
        self.n_unseeded_ = 0

    def _process_batch(self, batch: NDArray[Any]) -> None:
        batch = as_kernel_array(batch, self.components_.dtype)
        codes, errors = self._update_from_batch(batch)
        self.n_steps_ += 1
        self._record_errors(errors)
        self.recently_used_[codes.indices] = True
        if (
            self.signals_seen_[-1] % self._get_replacement_period()
            < len(batch)
            < self.signals_seen_[-1]
        ):
            unused = ~self.recently_used_
            self._reset_statistics(self._replace_atoms(unused, batch, errors))
            self.recently_used_[:] = False

    def _get_replacement_period(self) -> int:
        return _REPLACEMENT_SIGNALS_PER_ATOM * len(self.components_)
