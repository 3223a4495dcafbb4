"""Run a coder over any number of signals, in chunks and threads, with verified residual bounds."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray, as_kernel_array, as_real_array, select_float_dtype
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.jit import kernel
from sparsight._core.simd import aligned_empty
from sparsight._core.threads import get_thread_count, map_chunks, raise_if_cancelled
from sparsight.coding.atoms import PreparedDictionary, compute_row_energies, compute_squared_norm

_MAX_CHUNK_SIZE = 1024
_MAX_CHUNK_ELEMENTS = 2**22
_MIN_CHUNK_OPERATIONS = 2**24  # less work than this does not repay waking a thread
_OPERATIONS_PER_SELECTION = 32  # per atom, in multiply-adds of a matrix product
MAX_OPERATIONS_PER_CALL = 2**28  # multiply-adds; about 0.1 s
UNSOLVED = -1
"""The atom count of a row that a solver could not solve at its precision."""


class SignalBatch(NamedTuple):
    """A chunk of signals, with masked samples set to zero."""

    signals: FloatArray
    norms: FloatArray
    bounds: FloatArray  # on the residual norm; 0 where there is none
    masks: NDArray[np.bool_] | None
    rows: NDArray[np.intp]  # indices in the whole input

    def select_rows(self, rows: slice | NDArray[np.intp]) -> SignalBatch:
        """Select a subset of the batch.

        Parameters
        ----------
        rows : slice or ndarray of int
            Indices within this batch.

        Returns
        -------
        SignalBatch
            The selected signals.
        """
        masks = None if self.masks is None else self.masks[rows]
        return SignalBatch(
            self.signals[rows], self.norms[rows], self.bounds[rows], masks, self.rows[rows]
        )


class PaddedCodes(NamedTuple):
    """Codes on the unit atoms. The first ``counts[row]`` entries of each row are valid."""

    support: NDArray[np.int32]
    values: NDArray[np.float64]
    counts: NDArray[np.int32]

    @classmethod
    def allocate(cls, n_rows: int, max_support: int) -> PaddedCodes:
        """Allocate uninitialised codes.

        Parameters
        ----------
        n_rows, max_support : int
            Number of codes, and maximum number of atoms in each.

        Returns
        -------
        PaddedCodes
            Arrays for a solver to fill.
        """
        shape = n_rows, max_support
        return cls(np.empty(shape, np.int32), np.empty(shape), np.empty(n_rows, np.int32))


type Solver = Callable[[SignalBatch, PaddedCodes], None]


class ScratchBuffers(threading.local):
    """Thread-local work arrays, reused between chunks to avoid page faults."""

    def get_buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Get an uninitialised, aligned array, reusing the previous one if it is large enough.

        Parameters
        ----------
        name : str
            Key of the buffer.
        shape : tuple of int
            Required shape.
        dtype : dtype
            Required element type.

        Returns
        -------
        ndarray
            Valid until this thread next requests `name`.
        """
        buffer = self.__dict__.get(name)
        is_compatible = (
            buffer is not None and buffer.dtype == dtype and buffer.shape[1:] == shape[1:]
        )
        if buffer is None or not is_compatible or len(buffer) < shape[0]:
            buffer = self.__dict__[name] = aligned_empty(shape, dtype)
        return buffer[: shape[0]]

    def compute_correlations(self, signals: FloatArray, atoms: FloatArray) -> FloatArray:
        """Compute ``signals @ atoms.T`` in a reused buffer.

        Parameters
        ----------
        signals : ndarray of shape (n_signals, n_features)
            Signals of the atoms' float type.
        atoms : ndarray of shape (n_atoms, n_features)
            Unit atoms.

        Returns
        -------
        ndarray of shape (n_signals, n_atoms)
            Valid until this thread's next call.
        """
        out = self.get_buffer("products", (len(signals), len(atoms)), atoms.dtype)
        return np.matmul(signals, atoms.T, out=out)


def check_signals(X: ArrayLike, dictionary: PreparedDictionary) -> NDArray[Any]:
    """Check the shape of the signals without reading them, as they may be a large memory map.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features) or (n_features,)
        The signals.
    dictionary : PreparedDictionary
        Supplies `n_features`.

    Returns
    -------
    ndarray of shape (n_signals, n_features)
        A view of `X` where possible.
    """
    signals = as_real_array(X, "X")
    n_features = dictionary.atoms.shape[1]
    if signals.ndim not in (1, 2) or signals.shape[-1] != n_features:
        raise InputError(
            f"X has shape {signals.shape}, but needs (n_signals, {n_features}) to match a "
            f"dictionary of shape {dictionary.atoms.shape}; signals and atoms are rows.",
            code="invalid-shape",
        )
    return np.atleast_2d(signals)


def check_bounds(max_residual: ArrayLike, n_signals: int) -> FloatArray:
    """Check residual bounds and broadcast them to all signals.

    Parameters
    ----------
    max_residual : float or array-like of shape (n_signals,)
        Non-negative bounds.
    n_signals : int
        Number of signals.

    Returns
    -------
    ndarray of shape (n_signals,)
        A read-only view.
    """
    bounds = as_real_array(max_residual, "max_residual")
    if bounds.shape not in ((), (n_signals,)) or not np.all((bounds >= 0) & (bounds < np.inf)):
        raise InputError(
            f"max_residual must be a finite number of at least 0, or {n_signals} of them.",
            code="invalid-parameter",
        )
    return np.broadcast_to(bounds, n_signals)


def read_batch(
    signals: NDArray[Any],
    rows: slice,
    bounds: FloatArray | None = None,
    masks: NDArray[np.bool_] | None = None,
) -> SignalBatch:
    """Convert a range of signals to floats and check that they are finite.

    Parameters
    ----------
    signals : ndarray of shape (n_signals, n_features)
        All signals.
    rows : slice
        The range to read.
    bounds : ndarray of shape (n_signals,), optional
        Residual bounds.
    masks : ndarray of bool of shape (n_signals, n_features), optional
        True for known samples. Each bound is scaled by the square root of the known fraction.

    Returns
    -------
    SignalBatch
        The rows, ready for a solver.
    """
    chunk = signals[rows]
    row_bounds = np.zeros(len(chunk)) if bounds is None else bounds[rows].astype(np.float64)
    if masks is not None:
        masks = masks[rows]
        chunk = np.where(masks, chunk, 0)
        row_bounds *= np.sqrt(masks.mean(axis=1))
    chunk = as_kernel_array(chunk, select_float_dtype(signals))
    norms = np.sqrt(compute_row_energies(chunk))
    row_indices = np.arange(rows.start, rows.stop)
    if not np.isfinite(norms).all():
        row = row_indices[np.argmin(np.isfinite(norms))]
        raise InputError(
            f"X holds NaN, infinite or overflowing values in row {row}.", code="non-finite"
        )
    return SignalBatch(chunk, norms, row_bounds, masks, row_indices)


def run_interruptibly(solve_from: Callable[..., int], n_rows: int, *arguments: Any) -> None:
    """Call a kernel repeatedly until it has solved all rows, so that Ctrl-C is handled.

    Parameters
    ----------
    solve_from : callable
        Takes the first row and `arguments`, and returns the next row after about
        `MAX_OPERATIONS_PER_CALL` operations.
    n_rows : int
        Total number of rows.
    *arguments : Any
        Passed to `solve_from`.
    """
    row = 0
    while row < n_rows:
        raise_if_cancelled()
        row = solve_from(row, *arguments)


def pack_codes(
    codes: PaddedCodes, inverse_norms: FloatArray, dtype: DTypeLike
) -> tuple[FloatArray, NDArray[np.int32]]:
    """Convert padded codes to the arrays of the CSR format.

    Parameters
    ----------
    codes : PaddedCodes
        Codes on the unit atoms.
    inverse_norms : ndarray of shape (n_padded,)
        Reciprocal norms of the original atoms.
    dtype : dtype
        Float type of the result.

    Returns
    -------
    data, indices : ndarray of shape (n_entries,)
        Coefficients of the original atoms, and their column indices.
    """
    n_entries = int(codes.counts.sum())
    indices, data = np.empty(n_entries, np.int32), np.empty(n_entries, dtype)
    pack_rows(*codes, inverse_norms, indices, data)
    return data, indices


def code_in_chunks(
    read_rows: Callable[[slice], SignalBatch],
    n_signals: int,
    dictionary: PreparedDictionary,
    solvers: Sequence[Solver],
    *,
    max_support: int,
    bounded: bool,
    sparsity_overrides_bound: bool = False,
    n_jobs: int | None = None,
) -> csr_array:
    """Code all signals, retrying failed rows with successive solvers.

    Parameters
    ----------
    read_rows : callable
        Returns the `SignalBatch` for a slice of rows.
    n_signals : int
        Total number of signals.
    dictionary : PreparedDictionary
        The atoms.
    solvers : sequence of callable
        Rows that one leaves unsolved, or whose true residual exceeds the bound, pass to the next in
        float64.
    max_support : int
        Maximum number of atoms per code.
    bounded : bool
        Verify the residual bounds.
    sparsity_overrides_bound : bool, default False
        Exempt codes of `max_support` atoms from their bound.
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.

    Returns
    -------
    csr_array of shape (n_signals, n_atoms)
        Codes, in float32 for float32 signals and otherwise in float64.
    """
    n_atoms, n_features = dictionary.atoms.shape

    def code_chunk(rows: slice) -> tuple[Any, ...]:
        batch = read_rows(rows)
        dtype = batch.signals.dtype
        inverse_norms = dictionary.get_unit_atoms(dtype).inverse_norms
        codes = PaddedCodes.allocate(len(batch.norms), max_support)

        def find_unsolved_rows() -> NDArray[np.intp]:
            unsolved = codes.counts == UNSOLVED
            if bounded:
                masks = np.ones((1, n_features), bool) if batch.masks is None else batch.masks
                violations = np.empty_like(unsolved)
                masks = as_kernel_array(masks, bool)
                flag_bound_violations(
                    *batch[:3], masks, dictionary.atoms, inverse_norms, *codes, violations
                )
                unsolved |= violations & ~((codes.counts == max_support) & sparsity_overrides_bound)
            return np.flatnonzero(unsolved)

        solvers[0](batch, codes)
        unsolved = find_unsolved_rows()
        for solver in solvers[1:]:
            if len(unsolved):
                retried_codes = PaddedCodes.allocate(len(unsolved), max_support)
                retried_batch = batch.select_rows(unsolved)
                solver(
                    retried_batch._replace(signals=retried_batch.signals.astype(np.float64)),
                    retried_codes,
                )
                codes.support[unsolved], codes.values[unsolved], codes.counts[unsolved] = (
                    retried_codes
                )
                unsolved = find_unsolved_rows()
        if (codes.counts == UNSOLVED).any():
            row = batch.rows[np.argmin(codes.counts)]
            raise InputError(
                f"Row {row} of X cannot be solved with {max_support} atoms in float64; "
                "increase the penalty or the residual bound.",
                code="unsolvable-code",
            )
        return *pack_codes(codes, inverse_norms, dtype), codes.counts, len(unsolved)

    chunk_size = min(_MAX_CHUNK_SIZE, max(1, _MAX_CHUNK_ELEMENTS // max(n_atoms, n_features)))
    if n_signals == 1 and n_jobs is None:
        results = [code_chunk(slice(0, 1))]
    else:
        # Equal chunks, in a multiple of the thread count, balance the load.
        n_threads = get_thread_count(n_jobs)
        n_chunks = -(-n_signals // (chunk_size * n_threads)) * n_threads
        row_operations = n_atoms * (n_features + _OPERATIONS_PER_SELECTION * max_support)
        min_chunk_size = min(max(8, _MIN_CHUNK_OPERATIONS // row_operations), chunk_size)
        chunk_size = max(-(-n_signals // n_chunks), min_chunk_size)
        results = map_chunks(code_chunk, n_signals, chunk_size, n_jobs)
    data, indices, counts, n_unsolved = zip(*results, strict=True)
    if sum(n_unsolved):
        emit_warning(
            f"{sum(n_unsolved)} of {n_signals} signals cannot reach `max_residual` with this "
            "dictionary and float type; their codes have the smallest attainable residual.",
            code="unreachable-residual-bound",
        )
    indptr = np.zeros(n_signals + 1, np.int32 if n_signals * max_support < 2**31 else np.int64)
    np.cumsum(np.concatenate(counts), out=indptr[1:])
    return csr_array((np.concatenate(data), np.concatenate(indices), indptr), (n_signals, n_atoms))


@kernel
def flag_bound_violations(
    signals: FloatArray,
    norms: FloatArray,
    bounds: FloatArray,
    masks: NDArray[np.bool_],
    atoms: FloatArray,
    inverse_norms: FloatArray,
    support: NDArray[np.int32],
    values: FloatArray,
    counts: NDArray[np.int32],
    violations: NDArray[np.bool_],
) -> None:
    """Flag the codes whose true residual, after rounding to the output type, exceeds the bound.

    Parameters
    ----------
    signals, norms, bounds : ndarray
        Fields of a `SignalBatch`. A bound of 0 means round-off level.
    masks : ndarray of bool of shape (n_signals, n_features) or (1, n_features)
        Known samples.
    atoms, inverse_norms : ndarray
        The original atoms and their reciprocal norms.
    support, values, counts : ndarray
        Fields of the `PaddedCodes` to verify.
    violations : ndarray of bool of shape (n_signals,)
        Output.
    """
    n_features = signals.shape[1]
    residual = np.empty(n_features)
    for row in range(len(signals)):
        for feature in range(n_features):
            residual[feature] = signals[row, feature]
        magnitude = norms[row]
        for step in range(counts[row]):
            atom = support[row, step]
            value = np.float64(signals.dtype.type(values[row, step] * inverse_norms[atom]))
            magnitude += abs(values[row, step])
            for feature in range(n_features):
                residual[feature] -= value * atoms[atom, feature]
        mask_row = min(row, len(masks) - 1)
        for feature in range(n_features):
            residual[feature] *= masks[mask_row, feature]
        round_off = 64 * np.finfo(signals.dtype).eps * magnitude
        violations[row] = np.sqrt(compute_squared_norm(residual)) > (
            bounds[row] if bounds[row] else round_off
        )


@kernel
def pack_rows(
    support: NDArray[np.int32],
    values: FloatArray,
    counts: NDArray[np.int32],
    inverse_norms: FloatArray,
    indices: NDArray[np.int32],
    data: FloatArray,
) -> None:
    """Write padded codes in CSR order, rescaled to the original atoms.

    Parameters
    ----------
    support, values, counts : ndarray
        Fields of a `PaddedCodes`.
    inverse_norms : ndarray of shape (n_padded,)
        Reciprocal norms of the original atoms.
    indices, data : ndarray of shape (n_entries,)
        Output.
    """
    start = 0
    for row in range(len(counts)):
        for step in range(counts[row]):
            atom, rank = support[row, step], np.int32(0)
            for other in range(np.uintp(counts[row])):  # counting is branch-free and vectorised
                rank = np.int32(rank + (support[row, other] < atom))
            indices[start + rank] = atom
            data[start + rank] = values[row, step] * inverse_norms[atom]
        start += counts[row]
