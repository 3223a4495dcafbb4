"""Sparse codes under l1, group, tree and joint penalties."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, vstack

from sparsight._core.checks import check_count, check_matrix, check_number, select_float_dtype
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.threads import map_threads
from sparsight.coding.atoms import DictionaryLike, prepare_dictionary
from sparsight.coding.batches import check_signals
from sparsight.coding.penalties import L1Penalty, Penalty
from sparsight.coding.proximal_descent import Curvature, minimise

_CHUNK_SIZE = 256
_MAX_CHUNK_COEFFICIENTS = 2**20


def fista(
    X: ArrayLike,
    dictionary: DictionaryLike,
    penalty: Penalty | None = None,
    *,
    alpha: float,
    groups: ArrayLike | None = None,
    max_iter: int = 5000,
    tol: float = 1e-3,
    n_jobs: int | None = None,
) -> csr_array:
    """Minimise ``0.5 |x - c D|^2 + alpha * penalty(c)`` for each signal, by FISTA.

    Each signal or target has its own momentum and stopping test, so its code depends on neither the
    batch nor `n_jobs`. With more than twice as many atoms as features, no Gram matrix is formed.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features)
        Signals, one per row.
    dictionary : array-like of shape (n_atoms, n_features) or PreparedDictionary
        Atoms, one per row, of any norm.
    penalty : Penalty, optional
        The regulariser. The default is `L1Penalty`.
    alpha : float
        Weight of the penalty.
    groups : array-like of shape (n_signals,), optional
        The target of which each signal is a view. The views of a target are coded jointly: their
        errors are summed, and each norm of the penalty spans all of them.
    max_iter : int, default 5000
        Maximum number of iterations. One warning counts the codes that have not converged.
    tol : float, default 1e-3
        A code has converged when its proximal gradient is below ``tol * alpha`` in every
        coefficient. For this test, `alpha` is at least a thousandth of the signal's largest
        correlation with an atom. 0 runs to round-off.
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.

    Returns
    -------
    csr_array of shape (n_signals, n_atoms)
        Codes, in float32 for float32 signals and otherwise in float64.

    References
    ----------
    .. [1] A. Beck and M. Teboulle, "A fast iterative shrinkage-thresholding algorithm for linear
       inverse problems", SIAM Journal on Imaging Sciences 2(1), 2009.

    Examples
    --------
    >>> from sparsight.coding import GroupPenalty
    >>> codes = fista([3.0, 4.0, 0.5], np.eye(3), GroupPenalty([0, 0, 1]), alpha=1)
    >>> codes.toarray().round(2).tolist()
    [[2.4, 3.2, 0.0]]
    """
    prepared = prepare_dictionary(dictionary)
    signals = check_signals(X, prepared)
    atoms = prepared.atoms.astype(select_float_dtype(signals), copy=False)
    regulariser = L1Penalty() if penalty is None else penalty
    if not isinstance(regulariser, Penalty):
        raise InputError(
            "penalty must be an L1Penalty, GroupPenalty, TreePenalty or JointPenalty from "
            f"sparsight.coding, not {penalty!r}.",
            code="invalid-penalty",
        )
    alpha = check_number(alpha, "alpha")
    tol = check_number(tol, "tol")
    max_iter = check_count(max_iter, "max_iter")
    curvature = Curvature.from_atoms(atoms, regulariser)
    chunk_size = max(1, min(_CHUNK_SIZE, _MAX_CHUNK_COEFFICIENTS // len(atoms)))
    batches = batch_views(groups, len(signals), chunk_size)

    def code_chunk(rows: NDArray) -> tuple[csr_array, int]:
        chunk = check_matrix(signals[rows.ravel()], "X")
        correlations = (chunk @ atoms.T).reshape(*rows.shape, -1)
        codes, n_unconverged = minimise(
            curvature, correlations, regulariser, alpha, max_iter=max_iter, tol=tol
        )
        return csr_array(codes.reshape(rows.size, -1)), n_unconverged * rows.shape[1]

    parts, unconverged_counts = zip(*map_threads(code_chunk, batches, n_jobs), strict=True)
    if any(unconverged_counts):
        emit_warning(
            f"{sum(unconverged_counts)} of {len(signals)} codes did not converge in {max_iter} "
            "iterations; increase `max_iter`, `tol` or `alpha`.",
            code="not-converged",
        )
    codes = vstack(parts, format="csr")
    if groups is None:
        return codes
    return codes[np.argsort(np.concatenate([rows.ravel() for rows in batches]))]


def batch_views(groups: ArrayLike | None, n_signals: int, chunk_size: int) -> list[NDArray]:
    """Partition the rows into batches of targets with equal numbers of views.

    Parameters
    ----------
    groups : array-like of shape (n_signals,) or None
        The target of each signal. None makes each signal its own target.
    n_signals : int
        Number of signals.
    chunk_size : int
        Approximate maximum number of rows per batch.

    Returns
    -------
    list of ndarray of shape (n_targets, n_views)
        Row indices.
    """
    if groups is None:
        tables = [np.arange(n_signals)[:, None]]
    else:
        if np.shape(groups) != (n_signals,):
            raise InputError(
                f"groups must name one target for each of the {n_signals} signals.",
                code="invalid-groups",
            )
        _, targets, counts = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
        order = np.argsort(targets, kind="stable")
        n_views = counts[targets[order]]
        tables = [order[n_views == count].reshape(-1, count) for count in np.unique(counts)]
    return [
        batch
        for table in tables
        for batch in np.array_split(table, min(len(table), -(-table.size // chunk_size)))
    ]
