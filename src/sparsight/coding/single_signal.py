"""Fast path for one signal: one kernel call, without the overhead of chunking.

Each solver returns None unless the Gram matrix exists and the first attempt is accurate. The caller
then uses the general path, with its retries, warnings and errors.
"""

from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsight._core.checks import FloatArray, as_kernel_array, select_float_dtype
from sparsight._core.jit import kernel
from sparsight.coding.atoms import PreparedDictionary, compute_squared_norm
from sparsight.coding.batches import UNSOLVED, flag_bound_violations, pack_rows
from sparsight.coding.homotopy import StoppingCriteria, allocate_path
from sparsight.coding.homotopy_batch import solve_lasso_rows
from sparsight.coding.omp_gram import run_gram_omp

type _CsrRow = tuple[FloatArray, NDArray[np.int32], NDArray[np.int32]]
"""The data, indices and indptr of one CSR row. On failure, indptr ends in `UNSOLVED`."""


def solve_single_omp(
    signal: NDArray[Any],
    dictionary: PreparedDictionary,
    max_support: int,
    bounds: FloatArray | None,
    order_recursive: bool,
) -> csr_array | None:
    """Code one signal by OMP.

    Parameters
    ----------
    signal : ndarray of shape (1, n_features)
        The signal.
    dictionary : PreparedDictionary
        The atoms.
    max_support : int
        Maximum number of atoms.
    bounds : ndarray of shape (1,) or None
        Residual bound.
    order_recursive : bool
        Select the atom that minimises the residual after refitting.

    Returns
    -------
    csr_array of shape (1, n_atoms) or None
        The code, or None if the general path is needed.
    """
    return _solve_signal(_run_omp, signal, dictionary, max_support, bounds, order_recursive)


def solve_single_lasso(
    signal: NDArray[Any],
    dictionary: PreparedDictionary,
    max_support: int,
    bounds: FloatArray | None,
    weights: NDArray[Any],
    *settings: Any,
) -> csr_array | None:
    """Code one signal by the homotopy.

    Parameters
    ----------
    signal : ndarray of shape (1, n_features)
        The signal.
    dictionary : PreparedDictionary
        The atoms.
    max_support : int
        Maximum number of atoms.
    bounds : ndarray of shape (1,) or None
        Residual bound.
    weights : ndarray of shape (1, n_atoms)
        Weights of the l1 norm.
    *settings : Any
        `ridge`, `alpha`, `max_l1` and `positive`.

    Returns
    -------
    csr_array of shape (1, n_atoms) or None
        The code, or None if the general path is needed.
    """
    return _solve_signal(
        _run_homotopy,
        signal,
        dictionary,
        max_support,
        bounds,
        as_kernel_array(weights, float),
        *settings,
    )


def _solve_signal(
    solve: Any,
    signal: NDArray[Any],
    dictionary: PreparedDictionary,
    max_support: int,
    bounds: FloatArray | None,
    *settings: Any,
) -> csr_array | None:
    dtype = select_float_dtype(signal)
    unit = dictionary.get_unit_atoms(dtype)
    if not unit.should_use_gram(0):
        return None
    bound = -1.0 if bounds is None else float(bounds[0])
    arrays = as_kernel_array(signal, dtype), dictionary.atoms, unit.atoms, unit.inverse_norms
    data, indices, indptr = solve(*arrays, unit.gram, max_support, bound, *settings)
    if indptr[1] == UNSOLVED:
        return None
    codes = copy(
        _get_empty_row(len(dictionary.atoms))
    )  # SciPy's constructor takes five times as long
    codes.data, codes.indices, codes.indptr = data, indices, indptr
    return codes


@lru_cache(64)
def _get_empty_row(n_atoms: int) -> csr_array:
    return csr_array((1, n_atoms))


@kernel
def _allocate_problem(
    signal: FloatArray, atoms: FloatArray, max_support: int, bound: float
) -> tuple[Any, Any, Any]:
    correlations = np.empty((1, len(atoms)), atoms.dtype)
    for atom in range(len(atoms)):
        total = atoms.dtype.type(0)
        for feature in range(atoms.shape[1]):
            total += atoms[atom, feature] * signal[0, feature]
        correlations[0, atom] = total
    norm_and_bound = (
        np.full(1, np.sqrt(compute_squared_norm(signal[0]))),
        np.full(1, max(bound, 0.0)),
    )
    codes = (
        np.empty((1, max_support), np.int32),
        np.empty((1, max_support)),
        np.full(1, UNSOLVED, np.int32),
    )
    return correlations, norm_and_bound, codes


@kernel
def _pack_solution(
    signal: FloatArray,
    original_atoms: FloatArray,
    inverse_norms: FloatArray,
    bound: float,
    norm_and_bound: Any,
    codes: Any,
) -> _CsrRow:
    violations = np.zeros(1, np.bool_)
    if bound >= 0:
        masks = np.ones(signal.shape, np.bool_)
        flag_bound_violations(
            signal,
            norm_and_bound[0],
            norm_and_bound[1],
            masks,
            original_atoms,
            inverse_norms,
            codes[0],
            codes[1],
            codes[2],
            violations,
        )
    indptr, count = np.zeros(2, np.int32), max(codes[2][0], 0)
    indptr[1] = UNSOLVED if violations[0] else codes[2][0]
    data, indices = np.empty(count, signal.dtype), np.empty(count, np.int32)
    pack_rows(codes[0], codes[1], codes[2], inverse_norms, indices, data)
    return data, indices, indptr


@kernel
def _run_omp(
    signal: FloatArray,
    original_atoms: FloatArray,
    atoms: FloatArray,
    inverse_norms: FloatArray,
    gram: FloatArray,
    max_support: int,
    bound: float,
    order_recursive: bool,
) -> _CsrRow:
    correlations, norm_and_bound, codes = _allocate_problem(signal, atoms, max_support, bound)
    if np.isfinite(norm_and_bound[0][0]):
        basis, free_energies = (
            np.empty(len(gram) * max_support, gram.dtype),
            np.empty(len(gram), gram.dtype),
        )
        factor = np.empty((max_support + 1, max_support + 1), gram.dtype)
        output_epsilon = float(np.float64(np.finfo(gram.dtype).eps))
        run_gram_omp(
            int(np.intp(0)),  # a literal would trigger a second compilation
            gram,
            np.empty((0, 0, 0), gram.dtype),
            signal,
            correlations,
            norm_and_bound[0],
            norm_and_bound[1],
            order_recursive,
            output_epsilon,
            basis,
            free_energies,
            factor,
            codes[0],
            codes[1],
            codes[2],
        )
    return _pack_solution(signal, original_atoms, inverse_norms, bound, norm_and_bound, codes)


@kernel
def _run_homotopy(
    signal: FloatArray,
    original_atoms: FloatArray,
    atoms: FloatArray,
    inverse_norms: FloatArray,
    gram: FloatArray,
    max_support: int,
    bound: float,
    weights: FloatArray,
    ridge: float,
    penalty: float,
    max_l1: float,
    positive: bool,
) -> _CsrRow:
    correlations, norm_and_bound, codes = _allocate_problem(signal, atoms, max_support, bound)
    if np.isfinite(norm_and_bound[0][0]):
        criteria = StoppingCriteria(
            penalty, max_l1, bound, positive, float(np.float64(np.finfo(gram.dtype).eps))
        )
        # literals would trigger a second compilation
        zero, on_demand = int(np.intp(0)), bool(np.bool_(False))
        solve_lasso_rows(
            zero,
            gram,
            on_demand,
            atoms,
            inverse_norms,
            correlations,
            signal,
            norm_and_bound[0],
            norm_and_bound[1],
            weights,
            ridge,
            criteria,
            allocate_path(zero, zero),
            codes[0],
            codes[1],
            codes[2],
        )
    return _pack_solution(signal, original_atoms, inverse_norms, bound, norm_and_bound, codes)
