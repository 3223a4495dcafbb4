"""The lasso, basis pursuit (denoising) and the lasso path, all by one homotopy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray, as_real_array, check_number, select_float_dtype
from sparsight._core.errors import InputError
from sparsight.coding.atoms import DictionaryLike, PreparedDictionary, prepare_dictionary
from sparsight.coding.batches import (
    UNSOLVED,
    PaddedCodes,
    ScratchBuffers,
    SignalBatch,
    check_bounds,
    check_signals,
    code_in_chunks,
    pack_codes,
    read_batch,
    run_interruptibly,
)
from sparsight.coding.homotopy import PathBuffer, StoppingCriteria, allocate_path
from sparsight.coding.homotopy_batch import solve_lasso_rows
from sparsight.coding.single_signal import solve_single_lasso

_MAX_ACTIVE_ATOMS = 8192
_EXPECTED_STEPS = 16


class LassoPath(NamedTuple):
    """The breakpoints of a lasso path. Between them the code is linear in alpha.

    Attributes
    ----------
    alphas : ndarray of shape (n_breakpoints,)
        Penalties, in decreasing order.
    codes : csr_array of shape (n_breakpoints, n_atoms)
        The solution at each penalty.
    """

    alphas: FloatArray
    codes: csr_array


def lasso(
    X: ArrayLike,
    dictionary: DictionaryLike,
    alpha: float | None = None,
    weights: ArrayLike | None = None,
    ridge: float = 0.0,
    positive: bool = False,
    max_l1: float | None = None,
    n_jobs: int | None = None,
) -> csr_array:
    """Minimise ``0.5 |x - c D|^2 + alpha |w * c|_1 + 0.5 ridge |c|^2`` exactly, for each signal.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features)
        Signals. They are read in chunks, so `X` may be a memory map. A vector is one signal.
    dictionary : array-like of shape (n_atoms, n_features) or PreparedDictionary
        Atoms, one per row, of any norm.
    alpha : float, optional
        Weight of the l1 penalty. At least one of `alpha` and `max_l1` is required.
    weights : array-like of shape (n_atoms,) or (n_signals, n_atoms), optional
        Weights ``w`` of the l1 norm. Zero leaves an atom unpenalised; infinity excludes it.
    ridge : float, default 0
        Weight of the squared l2 penalty.
    positive : bool, default False
        Constrain the coefficients to be non-negative.
    max_l1 : float, optional
        Upper bound on ``|w * c|_1``, for the constrained form of the lasso.
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.

    Returns
    -------
    csr_array of shape (n_signals, n_atoms)
        Codes, in float32 for float32 signals and otherwise in float64.

    References
    ----------
    .. [1] B. Efron, T. Hastie, I. Johnstone and R. Tibshirani, "Least angle regression", Annals of
       Statistics 32(2), 2004.

    Examples
    --------
    >>> lasso([3.0, -0.5, 2.0], np.eye(3), alpha=1).toarray().round(6).tolist()
    [[2.0, 0.0, 1.0]]
    """
    if alpha is None and max_l1 is None:
        raise InputError(
            "At least one of `alpha` and `max_l1` must be set.", code="missing-penalty"
        )
    problem = _LassoProblem(X, dictionary, weights, ridge, positive)
    if alpha is not None:
        problem.alpha = check_number(alpha, "alpha")
    if max_l1 is not None:
        problem.max_l1 = check_number(max_l1, "max_l1")
    return problem.solve_all(n_jobs)


def bpdn(
    X: ArrayLike,
    dictionary: DictionaryLike,
    max_residual: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    positive: bool = False,
    n_jobs: int | None = None,
) -> csr_array:
    """Minimise ``|w * c|_1`` subject to ``|x - c D| <= max_residual``, for each signal.

    Parameters
    ----------
    X : array-like of shape (n_signals, n_features)
        Signals. They are read in chunks, so `X` may be a memory map. A vector is one signal.
    dictionary : array-like of shape (n_atoms, n_features) or PreparedDictionary
        Atoms, one per row, of any norm.
    max_residual : float or array-like of shape (n_signals,), default 0
        Bound on the residual norm; 0 gives basis pursuit. Signals that cannot reach it get their
        least-squares codes, and one warning counts them.
    weights : array-like of shape (n_atoms,) or (n_signals, n_atoms), optional
        Weights ``w`` of the l1 norm. Zero leaves an atom unpenalised; infinity excludes it.
    positive : bool, default False
        Constrain the coefficients to be non-negative.
    n_jobs : int, optional
        Number of threads. The default is the number of cores available to the process.

    Returns
    -------
    csr_array of shape (n_signals, n_atoms)
        Codes, in float32 for float32 signals and otherwise in float64.

    References
    ----------
    .. [1] S. S. Chen, D. L. Donoho and M. A. Saunders, "Atomic decomposition by basis pursuit",
       SIAM Journal on Scientific Computing 20(1), 1998.

    Examples
    --------
    >>> bpdn([3.0, 0.0], np.eye(2), max_residual=1).toarray().round(6).tolist()
    [[2.0, 0.0]]
    """
    problem = _LassoProblem(X, dictionary, weights, 0.0, positive)
    problem.bounds = check_bounds(max_residual, len(problem.signals))
    return problem.solve_all(n_jobs)


def lars_path(
    x: ArrayLike,
    dictionary: DictionaryLike,
    min_alpha: float = 0.0,
    weights: ArrayLike | None = None,
    ridge: float = 0.0,
    positive: bool = False,
) -> LassoPath:
    """Compute the lasso path of one signal, from the first breakpoint down to `min_alpha`.

    Parameters
    ----------
    x : array-like of shape (n_features,)
        The signal.
    dictionary : array-like of shape (n_atoms, n_features) or PreparedDictionary
        Atoms, one per row, of any norm.
    min_alpha : float, default 0
        The penalty at which the path ends.
    weights : array-like of shape (n_atoms,) or (n_signals, n_atoms), optional
        Weights ``w`` of the l1 norm. Zero leaves an atom unpenalised; infinity excludes it.
    ridge : float, default 0
        Weight of the squared l2 penalty.
    positive : bool, default False
        Constrain the coefficients to be non-negative.

    Returns
    -------
    LassoPath
        The penalty and the code at each breakpoint.

    References
    ----------
    .. [1] B. Efron, T. Hastie, I. Johnstone and R. Tibshirani, "Least angle regression", Annals of
       Statistics 32(2), 2004.

    Examples
    --------
    >>> lars_path([3.0, 1.0], np.eye(2)).alphas.round(6).tolist()
    [3.0, 1.0, 0.0]
    """
    problem = _LassoProblem(x, dictionary, weights, ridge, positive)
    problem.alpha = check_number(min_alpha, "min_alpha")
    if len(problem.signals) != 1:
        raise InputError(
            f"lars_path takes one signal, not {len(problem.signals)}.", code="invalid-shape"
        )
    batch = read_batch(problem.signals, slice(0, 1))
    dtype, n_atoms = batch.signals.dtype, len(problem.dictionary.atoms)
    batch = batch._replace(signals=batch.signals.astype(np.float64))
    final_code, capacity = PaddedCodes.allocate(1, problem.max_support), 4 * problem.max_support
    while True:
        path = allocate_path(capacity, problem.max_support)
        path.counts[:] = UNSOLVED
        problem.solve_batch(batch, final_code, path)
        if path.counts[-1] == UNSOLVED:
            break
        capacity *= 4
    if final_code.counts[0] == UNSOLVED:
        raise InputError(
            "The path cannot be completed in float64; increase `min_alpha`.", code="unsolvable-code"
        )
    n_breakpoints = np.argmax(path.counts == UNSOLVED)
    if n_breakpoints == 0:
        return LassoPath(np.array([problem.alpha]), csr_array((1, n_atoms), dtype=dtype))
    alphas = path.penalties[:n_breakpoints] * batch.norms[0]
    # Tied atoms enter one at a time, within round-off; merge them into one breakpoint.
    distinct = np.flatnonzero(np.diff(alphas, prepend=np.inf) < -1e-12 * alphas)
    distinct[-1] = n_breakpoints - 1
    breakpoints = PaddedCodes(
        path.support[distinct], path.values[distinct] * batch.norms[0], path.counts[distinct]
    )
    entries = pack_codes(
        breakpoints, problem.dictionary.get_unit_atoms(np.float64).inverse_norms, dtype
    )
    indptr = np.append(0, np.cumsum(breakpoints.counts))
    codes = csr_array((*entries, indptr), (len(distinct), n_atoms))
    codes.eliminate_zeros()
    return LassoPath(alphas[distinct], codes)


class _LassoProblem:
    """Validated arguments of an l1 problem, and its solvers."""

    def __init__(
        self,
        X: ArrayLike,
        dictionary: DictionaryLike,
        weights: ArrayLike | None,
        ridge: float,
        positive: bool,
    ) -> None:
        self.dictionary: PreparedDictionary = prepare_dictionary(dictionary)
        self.signals = check_signals(X, self.dictionary)
        n_atoms, n_features = self.dictionary.atoms.shape
        self.weights = _check_weights(weights, len(self.signals), n_atoms)
        self.ridge = check_number(ridge, "ridge")
        self.positive = bool(positive)
        self.alpha, self.max_l1 = 0.0, np.inf
        self.bounds: FloatArray | None = None
        self.max_support = min(n_atoms, _MAX_ACTIVE_ATOMS if self.ridge else n_features)
        self.scratch = ScratchBuffers()

    def solve_all(self, n_jobs: int | None) -> csr_array:
        dtype = select_float_dtype(self.signals)
        self.dictionary.register_usage(dtype, len(self.signals) * _EXPECTED_STEPS)
        if len(self.signals) == 1:
            settings = self.weights, self.ridge, self.alpha, self.max_l1, self.positive
            codes = solve_single_lasso(
                self.signals, self.dictionary, self.max_support, self.bounds, *settings
            )
            if codes is not None:
                return codes
        return code_in_chunks(
            lambda rows: read_batch(self.signals, rows, self.bounds),
            len(self.signals),
            self.dictionary,
            [self.solve_batch] * (2 if dtype == np.float32 else 1)
            + [self.solve_batch_with_tolerance],
            max_support=self.max_support,
            bounded=self.bounds is not None,
            n_jobs=n_jobs,
        )

    def solve_batch_with_tolerance(self, batch: SignalBatch, codes: PaddedCodes) -> None:
        """Final fallback: treat atoms within 1e-6 of the active span as dependent."""
        self.solve_batch(batch, codes, min_epsilon=1e-8)

    def solve_batch(
        self,
        batch: SignalBatch,
        codes: PaddedCodes,
        path: PathBuffer | None = None,
        min_epsilon: float = 0.0,
    ) -> None:
        unit = self.dictionary.get_unit_atoms(batch.signals.dtype)
        has_gram = unit.should_use_gram(len(batch.norms) * _EXPECTED_STEPS)
        scratch_shape = self.max_support, len(unit.atoms)
        weights = self.weights if len(self.weights) == 1 else self.weights[batch.rows]
        output_epsilon = max(float(np.finfo(select_float_dtype(self.signals)).eps), min_epsilon)
        bound_sentinel = -1.0 if self.bounds is None else 0.0
        run_interruptibly(
            solve_lasso_rows,
            len(batch.norms),
            unit.gram
            if has_gram
            else self.scratch.get_buffer("gram", scratch_shape, unit.atoms.dtype),
            not has_gram,
            unit.atoms,
            unit.inverse_norms,
            self.scratch.compute_correlations(batch.signals, unit.atoms),
            *batch[:3],
            np.array(weights, np.float64, order="C"),
            self.ridge,
            StoppingCriteria(
                self.alpha, self.max_l1, bound_sentinel, self.positive, output_epsilon
            ),
            path or allocate_path(0, 0),
            *codes,
        )


def _check_weights(weights: ArrayLike | None, n_signals: int, n_atoms: int) -> NDArray[Any]:
    if weights is None:
        return np.ones((1, n_atoms))
    array = as_real_array(weights, "weights")
    if array.shape not in ((n_atoms,), (1, n_atoms), (n_signals, n_atoms)):
        raise InputError(
            f"weights has shape {array.shape}, but needs ({n_atoms},) or ({n_signals}, {n_atoms}).",
            code="invalid-shape",
        )
    if not array.min() >= 0:
        raise InputError("weights must be at least 0, and not NaN.", code="invalid-weights")
    return np.atleast_2d(array)
