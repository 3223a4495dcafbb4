"""Orthogonal matching pursuit."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import as_real_array, check_choice, check_count, select_float_dtype
from sparsight._core.errors import InputError
from sparsight.coding.atoms import DictionaryLike, PreparedDictionary, UnitAtoms, prepare_dictionary
from sparsight.coding.batches import (
    PaddedCodes,
    ScratchBuffers,
    SignalBatch,
    check_bounds,
    check_signals,
    code_in_chunks,
    read_batch,
    run_interruptibly,
)
from sparsight.coding.mask_groups import solve_mask_groups
from sparsight.coding.omp_gram import run_gram_omp
from sparsight.coding.omp_gram_schmidt import run_gram_schmidt_omp
from sparsight.coding.omp_nonnegative import run_nonnegative_omp
from sparsight.coding.omp_screening import run_screened_omp
from sparsight.coding.products import BLOCK_SIGNALS
from sparsight.coding.single_signal import solve_single_omp

# With fewer signals, screening in float32 does not repay its second Gram matrix.
_SCREENING_SIGNALS_PER_ATOM = 2
# Longer codes have such small residuals that float32 rarely separates the candidates.
_MAX_SCREENED_ATOMS = 48
SELECTION_RULES = ("correlation", "residual")


def get_default_n_nonzero(n_features: int) -> int:
    """Get the default sparsity, which follows scikit-learn.

    Parameters
    ----------
    n_features : int
        Length of a signal.

    Returns
    -------
    int
        ``n_features // 10``, and at least 1.
    """
    return max(1, n_features // 10)


def omp(
    X: ArrayLike,
    dictionary: DictionaryLike,
    n_nonzero: int | None = None,
    max_residual: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    selection: str = "correlation",
    n_jobs: int | None = None,
    positive: bool = False,
) -> csr_array:
    """Code signals by orthogonal matching pursuit, so that ``X ~ codes @ dictionary``.

    A code is complete when it reaches either limit, or when no atom reduces its residual.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features)
        Signals. They are read in chunks, so `X` may be a memory map. A vector is one signal.
    dictionary : array-like of shape (n_atoms, n_features) or PreparedDictionary
        Atoms, one per row, of any norm.
    n_nonzero : int, optional
        Maximum number of atoms per code. With neither limit it is ``n_features // 10``.
    max_residual : float or array-like of shape (n_signals,), optional
        Bound on the residual norm. One warning counts the signals that cannot reach it.
    mask : array-like of bool of shape (n_features,) or (n_signals, n_features), optional
        True for known samples; the others may be NaN. Codes refer to the unmasked atoms, and
        `max_residual` is scaled by the square root of the known fraction.
    selection : {"correlation", "residual"}, default "correlation"
        Select the atom most correlated with the residual, or the atom that minimises the residual
        after refitting (order-recursive matching pursuit).
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.
    positive : bool, default False
        Constrain the coefficients to be non-negative. Atoms are then selected by their signed
        correlation, whatever `selection` is, and `mask` must be common to all signals.

    Returns
    -------
    csr_array of shape (n_signals, n_atoms)
        Codes, in float32 for float32 signals and otherwise in float64.

    References
    ----------
    .. [1] Y. C. Pati, R. Rezaiifar and P. S. Krishnaprasad, "Orthogonal matching pursuit: recursive
       function approximation with applications to wavelet decomposition", Asilomar Conference on
       Signals, Systems and Computers, 1993.

    Examples
    --------
    >>> omp([3.0, -0.5, 2.0], np.eye(3), n_nonzero=2).toarray().round(6).tolist()
    [[3.0, 0.0, 2.0]]
    """
    prepared = prepare_dictionary(dictionary)
    signals = check_signals(X, prepared)
    n_signals, n_features = signals.shape
    check_choice(selection, "selection", SELECTION_RULES)
    order_recursive = selection == "residual"
    bounds = None if max_residual is None else check_bounds(max_residual, n_signals)
    if n_nonzero is None and bounds is None:
        n_nonzero = get_default_n_nonzero(n_features)
    max_support = min(prepared.atoms.shape)
    if n_nonzero is not None:
        max_support = min(max_support, check_count(n_nonzero, "n_nonzero"))

    masks = None if mask is None else _check_mask(mask, signals.shape)
    shared_mask = masks is not None and masks.ndim == 1
    if masks is not None and shared_mask:
        prepared = PreparedDictionary(prepared.atoms * masks)
        masks = np.broadcast_to(masks, signals.shape)

    if positive and masks is not None and not shared_mask:
        raise InputError(
            "`positive` needs one `mask` for all signals, not one for each.",
            code="conflicting-parameters",
        )

    # The first atom of a code is chosen without the Gram matrix.
    expected_steps = max_support - 1 if bounds is None else min(max_support - 1, 16)
    dtype = select_float_dtype(signals)
    if masks is None or shared_mask:
        prepared.register_usage(dtype, n_signals * expected_steps)
    if n_signals == 1 and masks is None and not positive:
        single_code = solve_single_omp(signals, prepared, max_support, bounds, order_recursive)
        if single_code is not None:
            return single_code
    scratch, output_epsilon = ScratchBuffers(), float(np.finfo(dtype).eps)

    def read_rows(rows: slice) -> SignalBatch:
        batch = read_batch(signals, rows, bounds, masks)
        return batch._replace(masks=None) if shared_mask else batch

    def solve_without_gram(unit: UnitAtoms, batch: SignalBatch, codes: PaddedCodes) -> None:
        run_gram_schmidt_omp(unit, batch, order_recursive, output_epsilon, codes)

    def solve_by_gram_schmidt(batch: SignalBatch, codes: PaddedCodes) -> None:
        solve_without_gram(prepared.get_unit_atoms(batch.signals.dtype), batch, codes)

    def solve_batch(batch: SignalBatch, codes: PaddedCodes) -> None:
        unit = prepared.get_unit_atoms(batch.signals.dtype)
        if batch.masks is not None:
            solve_mask_groups(unit, batch, codes, solve_with_gram, solve_without_gram)
        elif unit.should_use_gram(len(batch.norms) * expected_steps):
            solve_with_gram(unit, batch, codes)
        else:
            solve_without_gram(unit, batch, codes)

    def solve_with_gram(unit: UnitAtoms, batch: SignalBatch, codes: PaddedCodes) -> None:
        n_padded, batch_dtype = len(unit.atoms), unit.atoms.dtype
        run_interruptibly(
            run_gram_omp,
            len(batch.norms),
            unit.gram,
            unit.panels,
            batch.signals,
            scratch.get_buffer("products", (BLOCK_SIGNALS, n_padded), batch_dtype),
            batch.norms,
            batch.bounds,
            order_recursive,
            output_epsilon,
            scratch.get_buffer("basis", (n_padded * max_support,), batch_dtype),
            scratch.get_buffer("free_energies", (n_padded,), batch_dtype),
            scratch.get_buffer("factor", (max_support + 1, max_support + 1), batch_dtype),
            *codes,
        )

    def solve_by_screening(batch: SignalBatch, codes: PaddedCodes) -> None:
        unit = prepared.get_unit_atoms(dtype)
        run_interruptibly(
            run_screened_omp,
            len(batch.norms),
            unit.gram,
            unit.rounded_gram,
            unit.atoms,
            batch.signals,
            batch.norms,
            prepared.get_unit_atoms(np.float32).panels,
            scratch.get_buffer("products", (BLOCK_SIGNALS, len(unit.atoms)), np.float32),
            order_recursive,
            scratch.get_buffer("basis", (len(unit.atoms) * max_support,), np.float32),
            *codes,
        )

    def solve_nonnegative(batch: SignalBatch, codes: PaddedCodes) -> None:
        unit = prepared.get_unit_atoms(batch.signals.dtype)
        has_gram = unit.should_use_gram(len(batch.norms) * max_support)
        run_interruptibly(
            run_nonnegative_omp,
            len(batch.norms),
            unit.gram if has_gram else np.empty((0, 0), unit.atoms.dtype),
            unit.atoms,
            scratch.compute_correlations(batch.signals, unit.atoms),
            batch.norms,
            batch.bounds,
            *codes,
        )

    solvers = [solve_nonnegative] if positive else [solve_batch, solve_by_gram_schmidt]
    if dtype == np.float32:
        solvers.insert(0, solvers[0])  # the retry is in float64
    elif (
        not positive
        and bounds is None
        and (masks is None or shared_mask)
        and 1 < max_support <= min(_MAX_SCREENED_ATOMS, n_features // 2)
        and n_signals >= _SCREENING_SIGNALS_PER_ATOM * len(prepared.atoms)
        and prepared.get_unit_atoms(dtype).should_use_gram(0)
    ):
        solvers.insert(0, solve_by_screening)
    return code_in_chunks(
        read_rows,
        n_signals,
        prepared,
        solvers,
        max_support=max_support,
        bounded=bounds is not None,
        sparsity_overrides_bound=max_support == n_nonzero,
        n_jobs=n_jobs,
    )


def _check_mask(mask: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    masks = as_real_array(mask, "mask")
    if masks.shape not in (shape, shape[1:]):
        raise InputError(
            f"mask has shape {masks.shape}, but needs {shape} or {shape[1:]}.", code="invalid-shape"
        )
    if masks.dtype != bool and not np.isin(masks, (0, 1)).all():
        raise InputError(
            "mask must hold True for each known sample and False for the others.",
            code="invalid-mask",
        )
    return masks.astype(bool, copy=False)
