"""Picking of the direct wave, which defines time zero.

Reflections are timed at their envelope peak, so time zero is when the envelope peak of the pulse
left the transmitter: the peak of the direct wave, less its travel time through the air.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.physics import LIGHT_SPEED_M_PER_NS
from sparsight.gpr.processing.axes import get_time_zero_sample
from sparsight.gpr.processing.clutter import dewow
from sparsight.gpr.processing.pulse import (
    compute_analytic_signal,
    compute_median,
    estimate_dominant_period,
    sample_normalised_traces,
)
from sparsight.gpr.radargram import Radargram

_HEADER_TOLERANCE_PERIODS = (-1.5, 0.75)
"""Vendors put time zero anywhere from the first break to the peak of the pulse."""
_GROUND_WAVE_DELAY_PERIODS = (0.13, 0.25)
_OVERLAP_PERIODS = (0.2, 0.4)
"""Lags of the ground wave in typical soil over which it starts to delay the envelope peak."""
_MIN_SIMILARITY = 0.7
_FIRST_BREAK_FRACTION = 0.12
_MIN_GROUND_VELOCITY_M_PER_NS = 0.06


def pick_direct_wave(
    line: Radargram, period: float | None = None
) -> tuple[float | None, NDArray[np.floating]]:
    """Pick the envelope peak of the first strong arrival that most traces share.

    If the antenna separation is known, the peak is that of the air wave, even where the slower
    ground wave is stronger.

    Parameters
    ----------
    line : Radargram
        The input line.
    period : float, optional
        The result of `estimate_dominant_period`, if it is known.

    Returns
    -------
    tuple of (float or None, ndarray of shape (samples,))
        The fractional sample index, None if there is no such arrival; and the dewowed median trace.
    """
    period, raw_traces = period or estimate_dominant_period(line), sample_normalised_traces(line)
    traces = np.asarray(dewow(Radargram(raw_traces), window_samples=2 * period).data, np.float64)
    median_trace = compute_median(traces)
    peak = _pick_first_common_peak(traces, median_trace, period)
    if peak is not None:
        is_typical = _find_typical_traces(traces, peak, period)
        if 0.3 < is_typical.mean() < 0.9:  # time zero jumps along the line: follow the majority
            traces, raw_traces = traces[is_typical], raw_traces[is_typical]
            median_trace = compute_median(traces)
            peak = _pick_first_common_peak(traces, median_trace, period)
    if peak is not None and line.antenna_separation_m and line.dt_ns:
        slowness = 1 / _MIN_GROUND_VELOCITY_M_PER_NS - 1 / LIGHT_SPEED_M_PER_NS
        earliest = peak - line.antenna_separation_m * slowness / line.dt_ns
        delay = peak - _estimate_air_wave_peak(compute_median(raw_traces), peak, period)
        # The extrapolation is approximate, so it counts only if the delay is clear or expected.
        weight = max(
            np.interp(delay / period, _GROUND_WAVE_DELAY_PERIODS, (0, 1)),
            np.interp((peak - earliest) / 2 / period, _OVERLAP_PERIODS, (0, 1)),
        )
        peak = float(np.clip(peak - weight * delay, earliest, peak))
    return peak, median_trace


def pick_direct_wave_sample(line: Radargram, period: float | None = None) -> float | None:
    """Pick the direct wave, unless processing has removed it.

    Parameters
    ----------
    line : Radargram
        The input line.
    period : float, optional
        The result of `estimate_dominant_period`, if it is known.

    Returns
    -------
    float or None
        Fractional sample index of its envelope peak.
    """
    return None if is_direct_wave_removed(line) else pick_direct_wave(line, period)[0]


def is_direct_wave_removed(line: Radargram) -> bool:
    """Test whether background removal or a time gate has removed the direct wave.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    bool
        True if a common arrival would be a flat layer instead.
    """
    if any(step.name == "remove_background" for step in line.history):
        return True
    origin = get_time_zero_sample(line)
    return line.time_zero_ns is not None and origin < 0 and origin < -estimate_dominant_period(line)


def record_direct_wave(line: Radargram) -> Radargram:
    """Set `direct_wave_ns` if the line has a sample interval and a direct wave.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    Radargram
        The line with the pick recorded.
    """
    if line.direct_wave_ns is None and line.dt_ns is not None:
        with suppress(InputError):  # the next step reports the non-finite sample
            if (peak := pick_direct_wave_sample(line)) is not None:
                return replace(line, direct_wave_ns=peak * line.dt_ns)
    return line


def get_direct_wave_sample(line: Radargram, period: float | None = None) -> float | None:
    """Return the recorded direct-wave peak, or else pick it.

    Parameters
    ----------
    line : Radargram
        The input line.
    period : float, optional
        The result of `estimate_dominant_period`, if it is known.

    Returns
    -------
    float or None
        Fractional sample index.
    """
    if line.direct_wave_ns is None or line.dt_ns is None:
        return pick_direct_wave_sample(line, period)
    return line.direct_wave_ns / line.dt_ns


def compute_air_time_samples(line: Radargram) -> float:
    """Compute the travel time of the air wave between the antennas.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    float
        The time in samples; zero if the separation is unknown.
    """
    if line.antenna_separation_m is None or line.dt_ns is None:
        return 0.0
    return line.antenna_separation_m / LIGHT_SPEED_M_PER_NS / line.dt_ns


def estimate_time_zero_sample(line: Radargram) -> float:
    """Estimate time zero from the direct wave, or else take the origin of the time axis.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    float
        Fractional sample index.
    """
    peak = get_direct_wave_sample(line)
    return get_time_zero_sample(line) if peak is None else peak - compute_air_time_samples(line)


def is_time_zero_consistent(
    line: Radargram, sample: float, peak: float, period: float | None = None
) -> bool:
    """Test a stated time zero against the direct wave.

    Parameters
    ----------
    line : Radargram
        The input line.
    sample : float
        Sample index of the stated time zero.
    peak : float
        Sample index of the direct wave's envelope peak.
    period : float, optional
        The result of `estimate_dominant_period`, if it is known.

    Returns
    -------
    bool
        True if `sample` lies within the transmitted pulse.
    """
    early, late = np.multiply(_HEADER_TOLERANCE_PERIODS, period or estimate_dominant_period(line))
    return bool(peak - compute_air_time_samples(line) + early <= sample <= peak + late)


def locate_wavelet(
    trace: NDArray[np.floating], wavelet: NDArray[np.floating], first: float, last: float
) -> tuple[float, float]:
    """Locate a wavelet in a trace by cross-correlation.

    Parameters
    ----------
    trace : ndarray of shape (samples,)
        The trace to search.
    wavelet : ndarray of shape (length,)
        The template.
    first, last : float
        Range of start indices to try.

    Returns
    -------
    tuple of float
        The fractional start index of the best match, and its correlation coefficient.
    """
    first, last = int(np.floor(first)), int(np.ceil(last))
    indices = np.arange(first, last + 1)[:, None] + np.arange(len(wavelet))
    windows = trace.take(indices, mode="clip").astype(np.float64)
    windows -= windows.mean(axis=1, keepdims=True)
    centred = wavelet - wavelet.mean()
    products = windows @ centred
    best = int(products.argmax())
    norm = np.linalg.norm(windows[best]) * np.linalg.norm(centred)
    start = first + interpolate_peaks(products[None], np.array([best]))[0]
    return float(start), float(products[best] / norm) if norm else 0.0


def interpolate_peaks(curves: NDArray[np.floating], peaks: NDArray[np.intp]) -> NDArray[np.float64]:
    """Refine peak indices by three-point parabolic interpolation.

    Parameters
    ----------
    curves : ndarray of shape (rows, columns)
        Sampled curves.
    peaks : ndarray of shape (rows,)
        Column index of each row's peak.

    Returns
    -------
    ndarray of shape (rows,)
        Fractional indices.
    """
    rows, last = np.arange(len(curves)), curves.shape[1] - 1
    before, centre, after = (curves[rows, np.clip(peaks + shift, 0, last)] for shift in (-1, 0, 1))
    curvature = before - 2 * centre + after
    usable = (curvature < 0) & (peaks > 0) & (peaks < last)
    offset = np.divide(before - after, 2 * curvature, out=np.zeros(len(rows)), where=usable)
    return peaks + np.clip(offset, -0.5, 0.5)


def _pick_first_common_peak(
    traces: NDArray[np.float64], median_trace: NDArray[np.floating], period: float
) -> float | None:
    median_envelope = np.abs(compute_analytic_signal(median_trace))
    # Acquisition gain can make later reflections stronger than the direct wave.
    onset = int(np.argmax(median_envelope >= median_envelope.max() / 3))
    peak = onset + int(median_envelope[onset : onset + int(period) + 1].argmax())
    amplitude = median_envelope[peak]
    envelopes = np.abs(compute_analytic_signal(traces.astype(np.float32)))
    if amplitude <= max(0.5 * np.median(envelopes[:, peak]), 0.02 * envelopes.max()):
        return None
    # A flat layer below strong diffractions is not the first arrival. A direct wave that is early
    # on part of the line replaces the common one there, and so does not count against it.
    earlier = envelopes[envelopes[:, peak] >= amplitude / 3, : max(0, int(onset - period))]
    if earlier.size and np.quantile(earlier, 0.99, axis=0).max() > amplitude:
        return None
    return float(interpolate_peaks(median_envelope[None], np.array([peak]))[0])


def _find_typical_traces(
    traces: NDArray[np.float64], peak: float, period: float
) -> NDArray[np.bool_]:
    """Find the largest group of traces whose direct wave correlates with one of them."""
    windows = traces[:, max(0, int(peak - period)) : int(peak + period) + 1]
    windows = windows / np.maximum(np.linalg.norm(windows, axis=1, keepdims=True), 1e-300)
    is_similar = windows @ windows.T > _MIN_SIMILARITY
    return np.asarray(is_similar[is_similar.sum(axis=1).argmax()])


def _estimate_air_wave_peak(trace: NDArray[np.floating], peak: float, period: float) -> float:
    """Extrapolate the envelope peak from the first lobe, which precedes the ground wave."""
    start = max(0, int(peak - 2 * period))
    baseline = np.median(trace[: max(1, int(peak - 1.5 * period))])
    pulse = trace[start : int(peak + period / 2) + 1] - baseline
    threshold = _FIRST_BREAK_FRACTION * np.abs(pulse).max()
    onset = int(np.argmax(np.abs(pulse) > threshold))
    lobe = pulse * np.sign(pulse[onset])
    end = onset + int(np.argmax(lobe[onset:] < 0))
    if not 0 < onset < end:
        return peak
    first_break = np.interp(threshold, lobe[onset - 1 : onset + 1], [onset - 1, onset])
    crossing = end - lobe[end] / (lobe[end] - lobe[end - 1])
    return float(start + max(crossing + 0.6 * (crossing - first_break), first_break + period / 2))
