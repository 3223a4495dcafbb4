"""Online learners that replay earlier signals whose supports overlap those of the new signals."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray, check_count, check_number
from sparsight.coding.atoms import PreparedDictionary, compute_row_energies
from sparsight.coding.greedy import get_default_n_nonzero
from sparsight.dictionary.online import OnlineLearner, select_step_dtype
from sparsight.dictionary.pursuit import PursuitLearner
from sparsight.dictionary.replay_buffer import EarlierSignals
from sparsight.dictionary.support_fitting import fit_correlated_signals
from sparsight.dictionary.update import compute_residuals, refit_atoms

# An atom's damping grows with the square root of its cumulative usage. Linear growth, as in a
# running mean, freezes atoms before they have converged.
_DAMPING_GROWTH = 0.8
# The sparsity ramps from 1 to `n_nonzero` over this many signals per atom. Short codes first make
# each atom an average of whole signals, which removes its seed's noise, and they cost less.
_WARM_UP_SIGNALS_PER_ATOM = 12
# CBWLSU runs OMP on every replayed signal until it has seen this many, and then in blocks.
_SEQUENTIAL_SIGNALS = 64
_MAX_BLOCK_SIZE = 128
_RECODED_PER_NEW_SIGNAL = 8


class _ReplayLearner(PursuitLearner, OnlineLearner):
    damping: float
    max_iter: int | None
    tol: float | None

    def _get_draw_size(self) -> int | None:
        """Return the number of replay candidates per step, or None for all."""
        return None

    def _get_max_stored_per_batch(self) -> int:
        """Return the maximum number of a batch's signals that enter the replay buffer."""
        return 1

    def _initialise_state(
        self, signals: NDArray[Any], order: NDArray[np.intp], default_n_atoms: int
    ) -> int:
        check_number(self.damping, "damping")
        n_seeds = super()._initialise_state(signals, order, default_n_atoms)
        n_atoms, n_features = self.components_.shape
        self.earlier_ = EarlierSignals(n_features, n_atoms, self.components_.dtype)
        self.atom_use_ = np.zeros(n_atoms)
        self.warm_up_signals_ = _WARM_UP_SIGNALS_PER_ATOM * n_atoms if n_seeds else 0
        return n_seeds

    def _learn_atoms(self, signals: NDArray[Any], order: NDArray[np.intp]) -> None:
        self.warm_up_signals_ = min(self.warm_up_signals_, self._get_signal_budget(len(signals)))
        super()._learn_atoms(signals, order)
        self.n_iter_ = -(-self.signals_seen_[-1] // len(signals))

    def _get_signal_budget(self, n_signals: int) -> int:
        if self.max_iter is None:
            return max(n_signals, _WARM_UP_SIGNALS_PER_ATOM * len(self.components_))
        return n_signals * check_count(self.max_iter, "max_iter")

    def _get_current_n_nonzero(self) -> int | None:
        n_seen = sum(self.signals_seen_[-1:])
        if n_seen >= self.warm_up_signals_:
            return self.n_nonzero
        final_n_nonzero = (
            get_default_n_nonzero(self.components_.shape[1])
            if self.n_nonzero is None
            else self.n_nonzero
        )
        return 1 + check_count(final_n_nonzero, "n_nonzero") * n_seen // self.warm_up_signals_

    def _copy_atoms_for_step(self, energy: float) -> FloatArray:
        dtype = self.components_.dtype
        is_bounded = self.max_residual_ is not None
        return self.components_.astype(dtype if is_bounded else select_step_dtype(dtype, energy))

    def _refit_atoms(
        self,
        atoms: FloatArray,
        codes: csr_array,
        residuals: FloatArray,
        selected: NDArray[np.bool_],
        new_entries: slice,
        energy: float,
    ) -> FloatArray:
        """Take one damped step on the `selected` signals, and return all errors before it."""
        # Weights are inverse errors, floored so that well-fitted signals do not dominate.
        errors, n_selected = compute_row_energies(residuals), np.count_nonzero(selected)
        floor = errors[selected].sum() / n_selected
        weights = selected * floor / np.maximum(errors, floor) if floor else selected * 1.0
        weights *= n_selected / weights.sum()
        damping = energy * (self.damping + _DAMPING_GROWTH * np.sqrt(self.atom_use_))
        relative_energies = np.square(codes.data[new_entries], dtype=np.float64) / (energy or 1)
        self.atom_use_ += np.bincount(codes.indices[new_entries], relative_energies, len(atoms))
        refit_atoms(atoms, residuals, codes, weights, damping, self.positive, self.positive_atoms)
        return errors

    def _store_atoms(self, atoms: FloatArray) -> None:
        np.divide(atoms, np.sqrt(compute_row_energies(atoms))[:, None], out=self.components_)

    def _update_from_batch(self, batch: FloatArray) -> tuple[csr_array, FloatArray]:
        replay_buffer, step, n_new = self.earlier_, self.n_steps_, len(batch)
        energy, n_nonzero = float(compute_row_energies(batch).mean()), self._get_current_n_nonzero()
        atoms = self._copy_atoms_for_step(energy)
        dictionary = PreparedDictionary(atoms)
        drawn = replay_buffer.draw_slots(self._get_draw_size(), step, self.generator_)
        if len(drawn) > n_new:  # then it is cheaper to code twice than to code them all
            preliminary_codes = self._run_omp(batch.astype(atoms.dtype), dictionary, n_nonzero)
            drawn = replay_buffer.filter_by_shared_atoms(drawn, preliminary_codes)
        # Earlier signals are recoded when they are needed, on the atoms as they are by then.
        signals = np.concatenate([batch, replay_buffer.signals[drawn]], dtype=atoms.dtype)
        codes = self._run_omp(signals, dictionary, n_nonzero)
        residuals = compute_residuals(signals, codes, atoms)
        new_codes = codes[:n_new]
        shared = replay_buffer.filter_by_shared_atoms(drawn, new_codes)
        replayed = np.isin(drawn, shared, assume_unique=True, kind="sort")
        selected = np.concatenate([np.ones(n_new, bool), replayed])
        errors = self._refit_atoms(atoms, codes, residuals, selected, slice(new_codes.nnz), energy)
        self._store_atoms(atoms)

        stored = np.arange(0, n_new, -(-n_new // self._get_max_stored_per_batch()))
        selected[:n_new] = False
        selected[stored] = True
        slots = np.concatenate([replay_buffer.add_signals(batch[stored]), drawn[replayed]])
        replay_buffer.record_use(slots, codes if selected.all() else codes[selected], step)
        return new_codes, errors[:n_new]

    def _reset_statistics(self, atoms: NDArray[np.intp]) -> None:
        self.atom_use_[atoms] = 0

    def _has_converged(self) -> bool:
        """Test whether the mean error has stopped decreasing between consecutive windows."""
        if self.tol is None:
            return False
        # The window must be long enough for a decrease to exceed the variance of the errors.
        signal_counts, window = self.signals_seen_, max(self._get_replacement_period(), 2000)
        if (
            signal_counts[-1] < 2 * window
            or len(signal_counts) < 2
            or signal_counts[-1] // window == signal_counts[-2] // window
        ):
            return False
        middle = min(
            bisect_left(signal_counts, signal_counts[-1] - window) + 1, len(signal_counts) - 1
        )
        first = min(bisect_left(signal_counts, signal_counts[-1] - 2 * window), middle - 1)
        before, after = np.mean(self.errors_[first:middle]), np.mean(self.errors_[middle:])
        return bool(after >= before * (1 - check_number(self.tol, "tol")))


class DOMINODL(_ReplayLearner):
    """Drop-off mini-batch online dictionary learning.

    Each step takes a batch of new signals and a few earlier signals that share an atom with them,
    and refits the atoms that they use by damped least squares, weighted by inverse error. Earlier
    signals are drawn at random, excluding the previous draw. Unless `dict_init` is given, the
    sparsity ramps from 1 to `n_nonzero` over the first 12 signals per atom.

    Parameters
    ----------
    n_components : int, optional
        Number of atoms. The default is ``2 * n_features``; `fit` limits it to ``n_signals / 2``.
    n_nonzero : int, optional
        Maximum number of atoms per code. Without `max_residual`, the default is ``n_features //
        10``.
    max_residual : float or {"noise", "entropy"}, optional
        Bound on the residual norm, or the rule that estimates it from the data.
    batch_size : int, optional
        New signals per step. The default is one per atom, rising to 2.5 per atom between 128 and
        320 atoms, and at least 30.
    n_earlier : int, default 10
        Earlier signals drawn per step.
    drop_after : int, default 10
        Number of steps after which an unused earlier signal is dropped.
    damping : float, default 0.2
        Initial weight of the penalty on an atom's change, relative to the batch's mean squared
        norm.
    max_iter : int, optional
        Maximum number of passes in `fit`. The default is one, or enough for 12 signals per atom.
    tol : float or None, default 0.001
        `fit` stops when the relative decrease of the error between consecutive windows of 8 signals
        per atom is below `tol`. None disables early stopping.
    selection : {"residual", "correlation"}, default "residual"
        Selection rule of `omp`.
    positive : bool, default False
        Constrain the coefficients to be non-negative.
    positive_atoms : bool, default False
        Constrain the atoms to be non-negative.
    dict_init : array-like of shape (n_components, n_features), optional
        Initial atoms. The default is a random sample of the signals.
    random_state : int, Generator or RandomState, optional
        Source of randomness.
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned atoms.
    max_residual_ : float or None
        The residual bound in use.
    errors_, signals_seen_ : list
        Learning curve: the mean squared residual before each update, and the cumulative number of
        signals coded.
    earlier_ : EarlierSignals
        The replay buffer.
    n_steps_, n_iter_ : int
        Numbers of batches and of passes.

    Notes
    -----
    The published step is singular, because a batch uses more atoms than it has signals. The other
    departures from it are:

    - Damping grows with the square root of an atom's usage, so that frequently used atoms stop
      following noise without freezing.
    - One sweep of block coordinate descent replaces the solve, at linear cost.
    - Errors are floored at the batch mean; otherwise well-fitted signals take all the weight.
    - The sparsity ramp removes the atoms' initial noise sooner and makes early steps cheaper. The
      learning curve falls in steps meanwhile.
    - Earlier signals are recoded when drawn, so their codes are current at no extra cost.
    - Batches are large, because each needs a new Gram matrix. By default 200 signals of each are
      retained, twice as many as can be drawn before they drop off.
    - Without a residual bound, steps run in float32, whose round-off is far below their noise.

    References
    ----------
    .. [1] F. Giovanneschi, K. V. Mishra, M. A. Gonzalez-Huici, Y. C. Eldar and J. H. G. Ender,
       "Dictionary learning for adaptive GPR landmine classification", IEEE Transactions on
       Geoscience and Remote Sensing 57(12), 2019.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 8))
    >>> learner = DOMINODL(12, n_nonzero=2, random_state=0).fit(X[:150]).partial_fit(X[150:])
    >>> learner.transform(X).shape
    (200, 12)
    """

    def __init__(
        self,
        n_components: int | None = None,
        n_nonzero: int | None = None,
        *,
        max_residual: float | str | None = None,
        batch_size: int | None = None,
        n_earlier: int = 10,
        drop_after: int = 10,
        damping: float = 0.2,
        max_iter: int | None = None,
        tol: float | None = 0.001,
        selection: str = "residual",
        positive: bool = False,
        positive_atoms: bool = False,
        dict_init: ArrayLike | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero = n_nonzero
        self.max_residual = max_residual
        self.batch_size = batch_size
        self.n_earlier = n_earlier
        self.drop_after = drop_after
        self.damping = damping
        self.max_iter = max_iter
        self.tol = tol
        self.selection = selection
        self.positive = positive
        self.positive_atoms = positive_atoms
        self.dict_init = dict_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_batch_size(self) -> int:
        if self.batch_size is None:
            # Each batch needs a new Gram matrix, which weighs more as the dictionary grows.
            n_atoms = len(self.components_)
            return max(30, n_atoms, min(5 * n_atoms // 2, n_atoms**2 // 128))
        return check_count(self.batch_size, "batch_size")

    def _get_max_stored_per_batch(self) -> int:
        # No more than half of these can be drawn before they drop off.
        return max(1, 2 * self._get_draw_size() * self.drop_after)

    def _get_draw_size(self) -> int:
        return check_count(self.n_earlier, "n_earlier", minimum=0)

    def _update_from_batch(self, batch: FloatArray) -> tuple[csr_array, FloatArray]:
        last_step_dropped = self.n_steps_ - check_count(self.drop_after, "drop_after")
        result = super()._update_from_batch(batch)
        self.earlier_.drop_stale_signals(last_step_dropped)
        return result


class CBWLSU(_ReplayLearner):
    """Correlation-based weighted least-squares update.

    This is the step of `DOMINODL` with one new signal, every earlier signal that shares an atom
    with it, and no drop-off. Its time is therefore quadratic in the number of signals.

    After the first 64 signals, OMP runs once per block of up to 128 new signals: on those, and on
    the 8 earlier signals per new one whose supports are oldest. Each step then refits the
    coefficients on the stored supports. The published method runs OMP on every replayed signal.

    Parameters
    ----------
    n_components : int, optional
        Number of atoms. The default is ``2 * n_features``; `fit` limits it to ``n_signals / 2``.
    n_nonzero : int, optional
        Maximum number of atoms per code. Without `max_residual`, the default is ``n_features //
        10``.
    max_residual : float or {"noise", "entropy"}, optional
        Bound on the residual norm, or the rule that estimates it from the data.
    damping, max_iter, tol : float, int, float
        As in `DOMINODL`.
    selection : {"residual", "correlation"}, default "residual"
        Selection rule of `omp`.
    positive : bool, default False
        Constrain the coefficients to be non-negative.
    positive_atoms : bool, default False
        Constrain the atoms to be non-negative.
    dict_init : array-like of shape (n_components, n_features), optional
        Initial atoms. The default is a random sample of the signals.
    random_state : int, Generator or RandomState, optional
        Source of randomness.
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned atoms.
    errors_, signals_seen_ : list
        Learning curve: the mean squared residual before each update, and the cumulative number of
        signals coded.
    earlier_ : EarlierSignals
        The replay buffer, which holds every signal seen.

    References
    ----------
    .. [1] Y. Naderahmadian, S. Beheshti and M. A. Tinati, "Correlation based online dictionary
       learning algorithm", IEEE Transactions on Signal Processing 64(3), 2016.
    """

    def __init__(
        self,
        n_components: int | None = None,
        n_nonzero: int | None = None,
        *,
        max_residual: float | str | None = None,
        damping: float = 0.2,
        max_iter: int | None = 1,
        tol: float | None = 0.001,
        selection: str = "residual",
        positive: bool = False,
        positive_atoms: bool = False,
        dict_init: ArrayLike | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero = n_nonzero
        self.max_residual = max_residual
        self.damping = damping
        self.max_iter = max_iter
        self.tol = tol
        self.selection = selection
        self.positive = positive
        self.positive_atoms = positive_atoms
        self.dict_init = dict_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _list_batches(self, n_signals: int, max_size: int) -> list[slice]:
        batches, start, n_earlier = [], 0, sum(self.signals_seen_[-1:])
        while start < n_signals:
            n_seen = n_earlier + start
            size = 1 if n_seen < _SEQUENTIAL_SIGNALS else min(n_seen // 16, _MAX_BLOCK_SIZE)
            batches.append(slice(start, start := min(start + min(size, max_size), n_signals)))
        return batches

    def _update_from_batch(self, batch: FloatArray) -> tuple[csr_array, FloatArray]:
        replay_buffer, step = self.earlier_, self.n_steps_
        if len(replay_buffer) < _SEQUENTIAL_SIGNALS:
            return super()._update_from_batch(batch)
        energies = compute_row_energies(batch)
        atoms = self._copy_atoms_for_step(float(energies.mean()))
        # Nothing drops off, so the occupied slots are the first ones, in order of arrival.
        oldest = np.argsort(replay_buffer.picked_at[: len(replay_buffer)], kind="stable")
        new_slots = replay_buffer.add_signals(batch)
        slots = np.concatenate([new_slots, oldest[: _RECODED_PER_NEW_SIGNAL * len(batch)]])
        block_codes = self._run_omp(
            replay_buffer.signals[slots].astype(atoms.dtype, copy=False),
            PreparedDictionary(atoms),
            self._get_current_n_nonzero(),
        )
        replay_buffer.record_use(slots, block_codes, step)
        supports, errors = replay_buffer.unpack_supports(), np.empty(len(batch))
        for index, slot in enumerate(new_slots):
            codes, residuals = fit_correlated_signals(
                replay_buffer.signals, supports, slot, atoms, self.positive
            )
            selected, new_entries = np.ones(len(residuals), bool), slice(codes.indptr[-2], None)
            errors[index] = self._refit_atoms(
                atoms, codes, residuals, selected, new_entries, energies[index]
            )[-1]
        self._store_atoms(atoms)
        return block_codes[: len(batch)], errors
