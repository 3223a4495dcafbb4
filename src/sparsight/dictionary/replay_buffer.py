"""The replay buffer of DOMINODL and CBWLSU."""

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray

_FREE = -1


class EarlierSignals:
    """A replay buffer whose slots are reused after drop-off and doubled when full.

    Parameters
    ----------
    n_features, n_atoms : int
        Length of a signal, and size of the dictionary.
    dtype : dtype
        Float type of the signals.

    Attributes
    ----------
    signals : ndarray of shape (n_slots, n_features)
        The stored signals.
    atoms_used : ndarray of uint8 of shape (n_slots, ceil(n_atoms / 8))
        Bit mask of the support of each signal's latest code.
    picked_at, drawn_at : ndarray of shape (n_slots,)
        The last step that trained on the signal (-1 for a free slot), and the last that drew it.
    """

    def __init__(self, n_features: int, n_atoms: int, dtype: DTypeLike) -> None:
        self.signals = np.empty((0, n_features), dtype)
        self.atoms_used = np.empty((0, -(-n_atoms // 8)), np.uint8)
        self.picked_at = np.empty(0, np.int64)
        self.drawn_at = np.empty(0, np.int64)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.picked_at != _FREE))

    def draw_slots(
        self, count: int | None, step: int, generator: np.random.Generator
    ) -> NDArray[np.intp]:
        """Sample occupied slots at random, excluding those of the previous step.

        Parameters
        ----------
        count : int or None
            Sample size. All slots are returned if it is None or over half of them.
        step : int
            Index of the current step.
        generator : Generator
            Source of randomness.

        Returns
        -------
        ndarray of int
            Slot indices.
        """
        slots = np.flatnonzero(self.picked_at != _FREE)
        if count is not None and len(slots) >= 2 * count:
            eligible = slots[self.drawn_at[slots] != step - 1]
            slots = generator.choice(eligible, min(count, len(eligible)), replace=False)
            self.drawn_at[slots] = step
        return slots

    def filter_by_shared_atoms(self, slots: NDArray[np.intp], codes: csr_array) -> NDArray[np.intp]:
        """Keep the slots whose support intersects that of any given code.

        Parameters
        ----------
        slots : ndarray of int
            Candidate slots.
        codes : csr_array of shape (n_signals, n_atoms)
            Codes of the new signals.

        Returns
        -------
        ndarray of int
            A subset of `slots`.
        """
        used = np.packbits(np.bincount(codes.indices, minlength=codes.shape[1]) > 0)
        columns = np.flatnonzero(used)
        return slots[(self.atoms_used[np.ix_(slots, columns)] & used[columns]).any(axis=1)]

    def unpack_supports(self) -> csr_array:
        """Convert `atoms_used` to a sparse matrix.

        Returns
        -------
        csr_array of bool of shape (n_slots, 8 * ceil(n_atoms / 8))
            True for the atoms of each slot's latest code.
        """
        n_slots, n_bytes = self.atoms_used.shape
        positions = np.flatnonzero(self.atoms_used != 0)
        bits = np.flatnonzero(np.unpackbits(self.atoms_used.ravel()[positions]).view(bool))
        slots, atoms = np.divmod(8 * positions[bits >> 3] + (bits & 7), 8 * n_bytes)
        indptr = np.append(0, np.bincount(slots, minlength=n_slots).cumsum())
        return csr_array((np.ones(len(atoms), bool), atoms, indptr), (n_slots, 8 * n_bytes))

    def add_signals(self, signals: FloatArray) -> NDArray[np.intp]:
        """Store signals in free slots. The slots stay free until `record_use` is called.

        Parameters
        ----------
        signals : ndarray of shape (n_signals, n_features)
            The new signals.

        Returns
        -------
        ndarray of int of shape (n_signals,)
            Their slots.
        """
        n_missing = len(signals) - np.count_nonzero(self.picked_at == _FREE)
        if n_missing > 0:
            padding = (0, max(int(n_missing), len(self.signals)))
            self.signals = np.pad(self.signals, (padding, (0, 0)))
            self.atoms_used = np.pad(self.atoms_used, (padding, (0, 0)))
            self.picked_at = np.pad(self.picked_at, padding, constant_values=_FREE)
            self.drawn_at = np.pad(self.drawn_at, padding)
        slots = np.flatnonzero(self.picked_at == _FREE)[: len(signals)]
        self.signals[slots], self.drawn_at[slots] = signals, _FREE
        return slots

    def record_use(self, slots: NDArray[np.intp], codes: csr_array, step: int) -> None:
        """Record that a step trained on some slots.

        Parameters
        ----------
        slots : ndarray of int
            The slots.
        codes : csr_array of shape (len(slots), n_atoms)
            Their current codes.
        step : int
            Index of the step.
        """
        used = np.zeros(codes.shape, bool)
        used[np.repeat(np.arange(len(slots)), np.diff(codes.indptr)), codes.indices] = True
        self.atoms_used[slots], self.picked_at[slots] = np.packbits(used, axis=1), step

    def drop_stale_signals(self, last_step_dropped: int) -> None:
        """Free the slots that no recent step has trained on.

        Parameters
        ----------
        last_step_dropped : int
            Slots last used at or before this step are freed.
        """
        self.picked_at[self.picked_at <= last_step_dropped] = _FREE
