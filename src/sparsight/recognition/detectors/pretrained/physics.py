"""Hyperbolas fitted to the network's candidates: their apex, focusing, velocity and polarity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.processing.pulse import (
    compute_analytic_signal,
    compute_median,
    sample_normalised_traces,
)
from sparsight.gpr.velocity.focus_kernels import measure_hyperbolas, refine_hyperbolas
from sparsight.gpr.velocity.section import PERIOD, NormalisedSection

_FIT_HALF_WIDTH_COLUMNS = 10
_MIN_POLARITY_COSINE = 0.25
_WAVELET_ROWS = np.arange(-PERIOD * 3 // 4, PERIOD * 3 // 4 + 1)
_POLARITY_LAGS = np.arange(-PERIOD // 2, PERIOD // 2 + 1)


@dataclass(frozen=True)
class FittedHyperbolas:
    """One fit for each candidate, in the traces and rows of a section.

    Attributes
    ----------
    trace, row, half_width : ndarray of shape (n,)
        The apex, and the traces from it to where the flank has fallen by one period.
    coherence : ndarray of shape (n,)
        The semblance along the curve, less half of that along a flat line.
    contrast : ndarray of shape (n,)
        The stack power over the background energy at that depth.
    """

    trace: NDArray[np.float64]
    row: NDArray[np.float64]
    half_width: NDArray[np.float64]
    coherence: NDArray[np.float64]
    contrast: NDArray[np.float64]


def fit_candidate_hyperbolas(
    section: NormalisedSection, initial: NDArray[np.float64]
) -> FittedHyperbolas:
    """Refine each candidate to the nearby hyperbola that focuses best.

    Parameters
    ----------
    section : NormalisedSection
        The line.
    initial : ndarray of shape (n, 3)
        The trace, row and half-width of each candidate.

    Returns
    -------
    FittedHyperbolas
        In the order of `initial`.
    """
    columns = np.zeros((len(initial), 5))
    levels = _choose_levels(section, initial[:, 2])
    for level in np.unique(levels).tolist():
        signal, scale = section.levels[level], np.array([2**level, 1, 2**level])
        curves = np.ascontiguousarray((initial[levels == level] / scale)[:, [0, 1, 2, 2]])
        refine_hyperbolas(signal, curves, section.zero_row)
        _, power, energy, _, flat_power = measure_hyperbolas(signal, curves, section.zero_row).T
        rows = curves[:, 1].clip(0, len(signal) - 1).astype(np.intp)
        contrast = power / section.estimate_background_energy(level)[rows]
        coherence = (power - flat_power / 2) / energy
        columns[levels == level] = np.column_stack([curves[:, :3] * scale, coherence, contrast])
    return FittedHyperbolas(*columns.T)


def compute_velocities(section: NormalisedSection, fits: FittedHyperbolas) -> NDArray[np.float64]:
    """Compute the velocity that each hyperbola implies for a point scatterer.

    Parameters
    ----------
    section : NormalisedSection
        The line.
    fits : FittedHyperbolas
        Its hyperbolas.

    Returns
    -------
    ndarray of shape (n,)
        In m/ns; NaN without `dt_ns` and `dx_m`. Wide objects and oblique crossings read too fast.
    """
    line = section.line
    if line.dt_ns is None or line.dx_m is None:
        return np.full(len(fits.row), np.nan)
    moveouts = np.sqrt((2 * np.maximum(fits.row - section.zero_row, 0) + PERIOD) * PERIOD)
    return 2 * line.dx_m * fits.half_width / (moveouts * line.dt_ns)


def measure_polarities(section: NormalisedSection, fits: FittedHyperbolas) -> NDArray[np.float64]:
    """Compare the phase of each echo with that of the direct wave.

    Parameters
    ----------
    section : NormalisedSection
        A line with a direct wave.
    fits : FittedHyperbolas
        Its hyperbolas.

    Returns
    -------
    ndarray of shape (n,)
        1 if they are in phase, -1 if opposed, and 0 if they are near quadrature.
    """
    last_row = section.line.n_samples - 1
    direct_wave = compute_analytic_signal(compute_median(sample_normalised_traces(section.line)))
    wavelet = direct_wave[(round(section.surface_row) + _WAVELET_ROWS).clip(0, last_row)]
    wavelet = wavelet * np.hanning(len(wavelet) + 2)[1:-1]
    cosines = np.zeros(len(fits.row))
    levels = np.minimum(_choose_levels(section, fits.half_width) + 2, len(section.levels) - 1)
    for level in np.unique(levels).tolist():
        signal, is_selected = section.levels[level], levels == level
        columns = np.rint(fits.trace[is_selected] / 2**level).clip(0, signal.shape[1] - 1)
        rows = (
            np.rint(fits.row[is_selected])[:, None, None] + _POLARITY_LAGS[:, None] + _WAVELET_ROWS
        )
        windows = signal[
            rows.clip(0, last_row).astype(np.intp), columns.astype(np.intp)[:, None, None]
        ]
        correlations = windows @ wavelet.conj()
        best = np.take_along_axis(
            correlations, np.abs(correlations).argmax(axis=1)[:, None], axis=1
        )
        cosines[is_selected] = np.cos(np.angle(best[:, 0]))
    return np.sign(cosines) * (np.abs(cosines) >= _MIN_POLARITY_COSINE)


def _choose_levels(
    section: NormalisedSection, half_widths: NDArray[np.float64]
) -> NDArray[np.intp]:
    levels = np.rint(np.log2(half_widths / _FIT_HALF_WIDTH_COLUMNS))
    return levels.clip(0, len(section.levels) - 1).astype(np.intp)
