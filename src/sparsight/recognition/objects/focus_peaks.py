"""Sub-threshold evidence on one line: local maxima of the migrated envelope."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from sparsight.gpr.geometry.polylines import interpolate_polyline
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.migration.stolt import migrate_stolt
from sparsight.gpr.processing.pulse import compute_analytic_signal, compute_running_mean
from sparsight.gpr.processing.spikes import remove_spikes
from sparsight.gpr.processing.step import blank_header_samples
from sparsight.recognition.types.index_mapping import compute_ground_positions
from sparsight.recognition.windows.partition import RECOVERABLE_ERRORS

_SAMPLES_PER_PERIOD = 6
_TRACES_PER_WAVELENGTH = 5
_WINDOW_TRACES, _MARGIN_TRACES = 1024, 64
_MAX_WINDOW_VALUES = 2**23
_MIN_TRACES, _MIN_PERIODS = 12, 3
_MIN_TIME_PERIODS = 0.75
_VELOCITY_FACTORS = (0.84, 1.05, 1.45)
"""The site velocity is uncertain, and an oblique crossing raises the apparent velocity."""
_BACKGROUND_WAVELENGTHS = 14
_TOP_HAT_WAVELENGTHS = 4.0
_DIP_FILTER_WAVELENGTHS = 0.18
"""A lateral Gaussian this wide matches the antenna beam: steeper dips are mostly noise."""
_SMOOTHING_WAVELENGTHS, _SMOOTHING_PERIODS = 0.15, 0.12
_MIN_RINGING_RATIO = 1.3
_GAIN_PERIODS, _LEVEL_PERIODS = 1.0, 0.4
_MIN_RELATIVE_LEVEL = 1e-3
_SIDE_LOBE_LEVEL = 0.06
_SIDE_LOBE_WAVELENGTHS, _SIDE_LOBE_PERIODS = 10, 5
_FIRST_LOBE_WAVELENGTHS, _FIRST_LOBE_RATIO = 2.2, 0.65
_PRECURSOR_PERIODS, _PRECURSOR_RATIO = 3, 0.04
_MIN_CONTRAST = 0.8
_HEADING_BASELINE_M = 0.5


@dataclass(frozen=True)
class FocusPeaks:
    """Local maxima of the migrated envelope, as parallel arrays.

    Attributes
    ----------
    line_indices : ndarray of shape (n_peaks,)
        The line of each peak.
    positions_m : ndarray of shape (n_peaks, 2)
        x and y.
    surface_elevations_m : ndarray of shape (n_peaks,)
        NaN where unknown.
    headings : ndarray of shape (n_peaks,)
        Direction of the line, in radians from the x axis.
    times : ndarray of shape (n_peaks,)
        Two-way time after time zero, in periods.
    contrasts : ndarray of shape (n_peaks,)
        Height above the lateral surroundings, relative to the typical envelope at that time.
    prominences : ndarray of shape (n_peaks,)
        That height as a fraction of the peak's envelope; low for a ripple on a layer.
    amplitudes, phases : ndarray of shape (n_peaks,)
        Envelope in the line's units, and instantaneous phase in radians.
    """

    line_indices: NDArray[np.intp]

    positions_m: NDArray[np.float64]
    surface_elevations_m: NDArray[np.float64]
    headings: NDArray[np.float64]
    times: NDArray[np.float64]
    contrasts: NDArray[np.float64]
    prominences: NDArray[np.float64]
    amplitudes: NDArray[np.float64]
    phases: NDArray[np.float64]

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the peaks of several windows.

        Parameters
        ----------
        parts : sequence of FocusPeaks
            At least one.

        Returns
        -------
        FocusPeaks
            All peaks, in order.
        """
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def _resample_time_axis(
    data: NDArray[np.floating], zero_sample: float, period_samples: float
) -> NDArray[np.float32]:
    """Band-pass and resample to `_SAMPLES_PER_PERIOD`, with time zero at sample 0."""
    n_output = int((data.shape[1] - zero_sample) * _SAMPLES_PER_PERIOD / period_samples)
    n_padded = fft.next_fast_len(data.shape[1] + int(abs(zero_sample) + 2 * period_samples))
    # The taper removes the step at the end of the record, which would ring through the filter.
    taper = np.linspace(0, data.shape[1] / period_samples, data.shape[1])[::-1].clip(max=1)
    spectrum = fft.rfft(data * taper.astype(np.float32), n_padded)
    n_resampled = round(n_padded * _SAMPLES_PER_PERIOD / period_samples)
    bins = np.arange(min(spectrum.shape[1], n_resampled // 2 + 1))
    frequencies = bins / n_padded * period_samples
    band = np.interp(frequencies, [0.2, 0.5, 1.6, 2.6], [0, 1, 1, 0])
    response = (band * np.exp(2j * np.pi * bins * zero_sample / n_padded)).astype(np.complex64)
    return fft.irfft(spectrum[:, : len(bins)] * response, n_resampled)[:, : max(n_output, 0)]


def extract_focus_peaks(
    reader: LineReader,
    line_index: int,
    examined: NDArray[np.bool_],
    zero_sample: float,
    period_samples: float,
    wavelength_m: float,
) -> list[FocusPeaks]:
    """Migrate a line in windows, at reduced resolution, and list its envelope peaks.

    Parameters
    ----------
    reader : LineReader
        A line with x and y.
    line_index : int
        Recorded in the result.
    examined : ndarray of bool of shape (n_traces,)
        Other traces are ignored.
    zero_sample, period_samples : float
        Time zero and the pulse period, in samples of the line.
    wavelength_m : float
        The wavelength in the ground, which sets the migration velocity.

    Returns
    -------
    list of FocusPeaks
        One for each window; none if the line is too short to migrate.
    """
    metadata, wavelength_step_m = reader.metadata, wavelength_m / _TRACES_PER_WAVELENGTH
    elevations_m = (
        np.full(reader.n_traces, np.nan) if metadata.elevation_m is None else metadata.elevation_m
    )
    positions_m = np.column_stack([*compute_ground_positions(metadata), elevations_m])
    along_m = metadata.along_m
    if along_m is None:
        along_m = np.append(
            0, np.nancumsum(np.linalg.norm(np.diff(positions_m[:, :2], axis=0), axis=1))
        )
    along_m = np.maximum.accumulate(np.abs(along_m - along_m[0]))
    if (
        along_m[-1] < 2 * wavelength_m
        or reader.n_samples - zero_sample < _MIN_PERIODS * period_samples
    ):
        return []
    trace_step_m = along_m[-1] / (len(along_m) - 1)
    step_m = trace_step_m * max(1, round(wavelength_step_m / trace_step_m))
    bin_edges = np.searchsorted(along_m, np.arange(-trace_step_m / 2, along_m[-1], step_m))
    n_bins, first_centre_m = len(bin_edges) - 1, (step_m - trace_step_m) / 2
    if n_bins < _MIN_TRACES:
        return []

    def interpolate_positions(distances_m: NDArray[np.float64]) -> NDArray[np.float64]:
        return interpolate_polyline(distances_m, along_m, positions_m)

    parts = []
    window_edges = np.linspace(0, n_bins, -(-n_bins // _WINDOW_TRACES) + 1).astype(int)
    for start, stop in pairwise(window_edges.tolist()):
        first, last = max(start - _MARGIN_TRACES, 0), min(stop + _MARGIN_TRACES, n_bins)
        try:
            stacks, is_live = _stack_traces(reader, bin_edges[first : last + 1], examined)
        except RECOVERABLE_ERRORS:
            continue  # the coverage records unreadable traces; tracks bridge them
        if is_live.sum() < _MIN_TRACES:
            continue
        stacks -= np.median(stacks[is_live], axis=0)
        stacks[~is_live] = 0
        section = _resample_time_axis(stacks, zero_sample, period_samples)
        rows, *columns = _find_envelope_peaks(section, is_live, step_m / wavelength_m)
        distances_m = first_centre_m + (first + rows) * step_m
        half_baseline_m = max(wavelength_m, _HEADING_BASELINE_M) / 2
        directions = interpolate_positions(distances_m + half_baseline_m) - interpolate_positions(
            distances_m - half_baseline_m
        )
        headings = np.arctan2(directions[:, 1], directions[:, 0])
        is_kept = (first + rows >= start) & (first + rows < stop) & np.isfinite(headings)
        points_m = interpolate_positions(distances_m)
        is_kept &= np.isfinite(points_m[:, :2]).all(axis=1)
        values = np.full(len(rows), line_index), points_m[:, :2], points_m[:, 2], headings, *columns
        parts.append(FocusPeaks(*(array[is_kept] for array in values)))
    return parts


def _stack_traces(
    reader: LineReader, bin_edges: NDArray[np.intp], examined: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Average the examined traces of each bin. An empty bin repeats the next trace."""
    stacks, is_live = [], []
    n_chunks = 1 + int(np.ptp(bin_edges)) * reader.n_samples // _MAX_WINDOW_VALUES
    for bins in np.array_split(np.arange(len(bin_edges) - 1), min(n_chunks, len(bin_edges) - 1)):
        start, stop = bin_edges[bins[0]], max(bin_edges[bins[-1] + 1], bin_edges[bins[-1]] + 1)
        window, _ = remove_spikes(reader.select_range(start, stop).load())
        data = blank_header_samples(window).data
        weights = examined[start:stop] & np.isfinite(data).all(axis=1)
        counts = np.add.reduceat(weights, bin_edges[bins] - start, dtype=np.intp)
        sums = np.add.reduceat(np.where(weights[:, None], data, 0), bin_edges[bins] - start)
        stacks.append((sums / np.maximum(counts, 1)[:, None]).astype(np.float32))
        is_live.append(counts > 0)
    return np.concatenate(stacks), np.concatenate(is_live)


def _find_envelope_peaks(
    section: NDArray[np.float32], is_live: NDArray[np.bool_], step_wavelengths: float
) -> tuple[NDArray[np.float64], ...]:
    """Return the row, time, contrast, prominence, amplitude and phase of each local maximum."""

    def count_traces(wavelengths: float) -> int:
        return max(3, round(wavelengths / step_wavelengths)) | 1

    section = section - compute_running_mean(section, count_traces(_BACKGROUND_WAVELENGTHS), axis=0)
    gain = 1 / _estimate_level(np.abs(section[is_live]), _GAIN_PERIODS)
    slope = 2 * step_wavelengths * _SAMPLES_PER_PERIOD
    balanced = ndimage.gaussian_filter1d(
        section * gain, _DIP_FILTER_WAVELENGTHS / step_wavelengths, axis=0, output=np.float32
    )
    images = [migrate_stolt(balanced, [slope / f], 0.0, 1) for f in _VELOCITY_FACTORS]
    signals = compute_analytic_signal(np.stack(images))
    sigmas = 0, _SMOOTHING_WAVELENGTHS / step_wavelengths, _SMOOTHING_PERIODS * _SAMPLES_PER_PERIOD
    envelopes = ndimage.gaussian_filter(np.abs(signals), sigmas)
    envelope = envelopes.max(axis=0)

    level = _estimate_level(envelope[is_live], _LEVEL_PERIODS)
    # A ringing antenna raises the envelope of a trace at all times.
    ringing_ratios = np.median(envelope / level, axis=1, keepdims=True)
    level = level * np.maximum(ringing_ratios / _MIN_RINGING_RATIO, 1)
    extent = count_traces(_SIDE_LOBE_WAVELENGTHS), _SIDE_LOBE_PERIODS * _SAMPLES_PER_PERIOD
    level = np.maximum(level, _SIDE_LOBE_LEVEL * ndimage.maximum_filter(envelope, extent))
    # The top-hat transform removes layers, but keeps each bar of a dense row.
    opening = ndimage.grey_opening(envelope, (count_traces(_TOP_HAT_WAVELENGTHS), 1))
    contrast = (envelope - opening) / level
    is_peak = (envelope == ndimage.maximum_filter(envelope, 3)) & (contrast > _MIN_CONTRAST)
    neighbourhood = count_traces(_FIRST_LOBE_WAVELENGTHS), _SAMPLES_PER_PERIOD + 1
    is_peak &= envelope > _FIRST_LOBE_RATIO * ndimage.maximum_filter(envelope, neighbourhood)
    # In quiet ground, the gain lifts the filters' precursors of a strong echo to its own level.
    amplitude, length = envelope / gain, _PRECURSOR_PERIODS * _SAMPLES_PER_PERIOD + 1
    following = ndimage.maximum_filter(amplitude, (3, length), origin=(0, -(length // 2)))
    is_peak &= amplitude > _PRECURSOR_RATIO * following
    is_peak[~is_live], is_peak[[0, -1]], is_peak[:, -_SAMPLES_PER_PERIOD:] = False, False, False
    is_peak[:, : round(_MIN_TIME_PERIODS * _SAMPLES_PER_PERIOD)] = False
    rows, columns = np.nonzero(is_peak)
    row_offsets = _fit_parabola(*(envelope[rows + shift, columns] for shift in (-1, 0, 1)))
    column_offsets = _fit_parabola(*(envelope[rows, columns + shift] for shift in (-1, 0, 1)))
    values = signals[envelopes[:, rows, columns].argmax(axis=0), rows, columns]
    return (
        rows + row_offsets,
        (columns + column_offsets) / _SAMPLES_PER_PERIOD,
        contrast[rows, columns],
        1 - opening[rows, columns] / envelope[rows, columns],
        envelope[rows, columns] / gain[columns],
        np.angle(values) + 2 * np.pi * column_offsets / _SAMPLES_PER_PERIOD,
    )


def _estimate_level(magnitudes: NDArray[np.float32], sigma_periods: float) -> NDArray[np.float32]:
    """Estimate the background magnitude at each time, as a smoothed median over the traces."""
    medians = np.median(magnitudes, axis=0)
    floor = _MIN_RELATIVE_LEVEL * magnitudes.max() + np.finfo(np.float32).tiny
    sigma = sigma_periods * _SAMPLES_PER_PERIOD
    return np.exp(ndimage.gaussian_filter1d(np.log(medians + floor), sigma, mode="nearest"))


def _fit_parabola(
    before: NDArray[np.float32], peak: NDArray[np.float32], after: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Return the offset of the maximum of the parabola through three values."""
    curvature = (before - 2 * peak + after).astype(float)
    return np.divide(before - after, 2 * curvature, out=0 * curvature, where=curvature < 0)
