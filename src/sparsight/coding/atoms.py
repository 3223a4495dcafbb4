"""Normalised atoms and their cached Gram matrix."""

import threading
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsight._core.checks import FloatArray, as_kernel_array, as_real_array, check_matrix
from sparsight._core.errors import InputError
from sparsight._core.jit import kernel
from sparsight._core.simd import aligned_empty, pad_length
from sparsight._core.threads import single_threaded_blas
from sparsight.coding.products import pack_atoms

MAX_GRAM_BYTES = 2**28
MAX_ATOMS = 2**24  # kernels hold atom indices in float32 lanes
_MAX_SINGLE_THREAD_OPERATIONS = 2**31


class UnitAtoms:
    """Atoms of one float type, scaled to unit norm and zero-padded to whole vectors.

    Parameters
    ----------
    atoms : ndarray of shape (n_atoms, n_features)
        The original atoms.
    dtype : dtype
        Float type of the result.

    Attributes
    ----------
    atoms : ndarray of shape (n_padded, n_features)
        The normalised atoms.
    inverse_norms : ndarray of shape (n_padded,)
        Reciprocal norms of the original atoms; 0 for a zero atom, which no coder selects.
    """

    def __init__(self, atoms: FloatArray, dtype: DTypeLike) -> None:
        n_padded = pad_length(len(atoms))
        self.atoms = aligned_empty((n_padded, atoms.shape[1]), dtype)
        self.inverse_norms = np.zeros(n_padded)
        self.atoms[len(atoms) :] = 0
        _normalise_atoms(atoms, self.atoms, self.inverse_norms)
        self._gram: FloatArray | None = None
        self._lock = threading.Lock()

    @property
    def gram(self) -> FloatArray:
        """The Gram matrix, computed on first use.

        Returns
        -------
        ndarray of shape (n_padded, n_padded)
            ``atoms @ atoms.T``.
        """
        with self._lock:
            if self._gram is None:
                gram = aligned_empty((len(self.atoms),) * 2, self.atoms.dtype)
                # Idle BLAS threads busy-wait after a product, on the cores that the coders need.
                is_small = self.atoms.size * len(self.atoms) <= _MAX_SINGLE_THREAD_OPERATIONS
                with single_threaded_blas() if is_small else nullcontext():
                    self._gram = np.matmul(self.atoms, self.atoms.T, out=gram)
            return self._gram

    @cached_property
    def panels(self) -> FloatArray:
        """The atoms, packed for `multiply_packed`.

        Returns
        -------
        ndarray
            From `pack_atoms`.
        """
        return pack_atoms(self.atoms)

    @cached_property
    def rounded_gram(self) -> FloatArray:
        """The Gram matrix rounded to float32, which is more accurate than a float32 product.

        Returns
        -------
        ndarray of float32 of shape (n_padded, n_padded)
            A copy of `gram`.
        """
        rounded = aligned_empty(self.gram.shape, np.float32)
        rounded[:] = self.gram
        return rounded

    def should_use_gram(self, n_selections: int) -> bool:
        """Decide whether the Gram matrix is cheaper than computing its rows on demand.

        Parameters
        ----------
        n_selections : int
            Expected number of atom selections, summed over all signals.

        Returns
        -------
        bool
            True if the matrix exists, or is worth computing and fits in `MAX_GRAM_BYTES`.
        """
        # A row costs about eight times as much on demand as within the full product.
        is_cheaper = 8 * n_selections >= len(self.atoms)
        return self._gram is not None or (is_cheaper and self.can_store_gram())

    def can_store_gram(self) -> bool:
        """Test whether the Gram matrix fits in `MAX_GRAM_BYTES`.

        Returns
        -------
        bool
            True if it does.
        """
        return len(self.atoms) ** 2 * self.atoms.itemsize <= MAX_GRAM_BYTES


class PreparedDictionary:
    """A dictionary that caches its norms and Gram matrix between calls.

    Every coder accepts one instead of an array.

    Parameters
    ----------
    atoms : array-like of shape (n_atoms, n_features)
        Not copied, so it must not be modified while this object is in use.

    Examples
    --------
    >>> import sparsight as sp
    >>> dictionary = PreparedDictionary(np.eye(3))
    >>> [sp.omp(signal, dictionary, 1).indices.tolist() for signal in ([0, 2, 1], [3, 0, 1])]
    [[1], [0]]
    """

    def __init__(self, atoms: ArrayLike) -> None:
        array = as_real_array(atoms, "dictionary")
        if array.ndim == 2 and len(array) > MAX_ATOMS:  # checked before a memory map is copied
            raise InputError(
                f"dictionary has {len(array)} atoms; the limit is {MAX_ATOMS}.",
                code="too-many-atoms",
            )
        self.atoms = check_matrix(array, "dictionary")
        self._unit_atoms_by_dtype: dict[np.dtype[Any], UnitAtoms] = {}
        self._selection_count = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return PreparedDictionary, (self.atoms,)

    def get_unit_atoms(self, dtype: DTypeLike) -> UnitAtoms:
        """Get the normalised atoms, computing them on first use.

        Parameters
        ----------
        dtype : dtype
            float32 or float64.

        Returns
        -------
        UnitAtoms
            The atoms in that float type.
        """
        key = np.dtype(dtype)
        if key not in self._unit_atoms_by_dtype:
            self._unit_atoms_by_dtype[key] = UnitAtoms(self.atoms, key)
        return self._unit_atoms_by_dtype[key]

    def register_usage(self, dtype: DTypeLike, n_selections: int) -> None:
        """Add to the cumulative usage, and compute the Gram matrix once that justifies it.

        Parameters
        ----------
        dtype : dtype
            Float type of the signals.
        n_selections : int
            Expected number of atom selections in the coming call.
        """
        self._selection_count += n_selections
        if self.get_unit_atoms(dtype).should_use_gram(self._selection_count):
            _ = self.get_unit_atoms(dtype).gram


type DictionaryLike = ArrayLike | PreparedDictionary


def prepare_dictionary(dictionary: DictionaryLike) -> PreparedDictionary:
    """Wrap an array of atoms in a `PreparedDictionary`.

    Parameters
    ----------
    dictionary : array-like of shape (n_atoms, n_features) or PreparedDictionary
        Atoms, one per row, of any norm.

    Returns
    -------
    PreparedDictionary
        `dictionary` itself if it is already prepared.
    """
    if isinstance(dictionary, PreparedDictionary):
        return dictionary
    return PreparedDictionary(dictionary)


@kernel
def compute_squared_norm(vector: FloatArray) -> float:
    """Compute a squared l2 norm in float64, where no float32 square overflows.

    Parameters
    ----------
    vector : ndarray of shape (n,)
        The values.

    Returns
    -------
    float
        The sum of squares.
    """
    total = 0.0
    for index in range(len(vector)):
        total += np.float64(vector[index]) * np.float64(vector[index])
    return total


def compute_row_energies(rows: FloatArray) -> FloatArray:
    """Compute the squared l2 norm of each row.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_columns)
        Float values.

    Returns
    -------
    ndarray of shape (n_rows,)
        Sums of squares, in float64.
    """
    energies = np.empty(len(rows))
    _fill_energies(as_kernel_array(rows, rows.dtype), energies)
    return energies


@kernel
def _fill_energies(rows: FloatArray, energies: FloatArray) -> None:
    for row in range(len(rows)):
        energies[row] = compute_squared_norm(rows[row])


@kernel
def _normalise_atoms(atoms: FloatArray, unit_atoms: FloatArray, inverse_norms: FloatArray) -> None:
    for atom in range(len(atoms)):
        energy = compute_squared_norm(atoms[atom])
        inverse_norm = 1.0 / np.sqrt(energy) if energy > 0 else 0.0
        inverse_norms[atom] = inverse_norm
        for feature in range(atoms.shape[1]):
            unit_atoms[atom, feature] = atoms[atom, feature] * inverse_norm
