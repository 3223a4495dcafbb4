"""Correlations of a few dozen signals with atoms that are packed once for all signals.

BLAS packs both operands in every call, so it is efficient only on blocks of signals whose
correlations overflow the L2 cache before a coder reads them.
"""

import numpy as np

from sparsight._core.checks import FloatArray
from sparsight._core.jit import kernel
from sparsight._core.simd import CACHE_LINE_BYTES, aligned_empty, load_short, store

BLOCK_SIGNALS = 48
"""Number of signals whose correlations a coder should request at once."""


def pack_atoms(atoms: FloatArray) -> FloatArray:
    """Transpose atoms into panels that hold one cache line of atoms per feature.

    Parameters
    ----------
    atoms : ndarray of shape (n_padded, n_features)
        The atoms.

    Returns
    -------
    ndarray of shape (n_panels, n_features, n_padded / n_panels)
        The panels.
    """
    width = CACHE_LINE_BYTES // atoms.itemsize
    panels = aligned_empty((len(atoms) // width, atoms.shape[1], width), atoms.dtype)
    panels[:] = atoms.reshape(-1, width, atoms.shape[1]).transpose(0, 2, 1)
    return panels


@kernel
def multiply_packed(signals: FloatArray, panels: FloatArray, out: FloatArray) -> None:
    """Compute ``signals @ atoms.T``. Six signals by one panel fill the registers of AVX2.

    Parameters
    ----------
    signals : ndarray of shape (n_signals, n_features)
        Signals of the panels' float type.
    panels : ndarray
        From `pack_atoms`.
    out : ndarray of shape (at least n_signals, n_padded)
        Output.
    """
    n_panels, n_features, width = panels.shape
    last = np.uintp(len(signals) - 1)
    for panel in range(n_panels):
        start = panel * n_features * width
        for first in range(0, len(signals), 6):
            # Unsigned indices need no wraparound test. A partial group repeats the last signal.
            row0, row1 = np.uintp(first), min(np.uintp(first + 1), last)
            row2, row3 = min(np.uintp(first + 2), last), min(np.uintp(first + 3), last)
            row4, row5 = min(np.uintp(first + 4), last), min(np.uintp(first + 5), last)
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = load_short(panels, start) * 0
            for feature in range(n_features):
                atoms = load_short(panels, start + feature * width)
                sum0 = sum0 + atoms * signals[row0, feature]
                sum1 = sum1 + atoms * signals[row1, feature]
                sum2 = sum2 + atoms * signals[row2, feature]
                sum3 = sum3 + atoms * signals[row3, feature]
                sum4 = sum4 + atoms * signals[row4, feature]
                sum5 = sum5 + atoms * signals[row5, feature]
            for index, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5)):
                if first + index < len(signals):
                    store(out, ((first + index) * n_panels + panel) * width, total)
