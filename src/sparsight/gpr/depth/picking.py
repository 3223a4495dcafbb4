"""Picking of a target's reflection at the same phase as the direct wave: its envelope peak."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.depth.model import DepthModel
from sparsight.gpr.processing.direct_wave import locate_wavelet
from sparsight.gpr.processing.filters import apply_zero_phase_filter
from sparsight.gpr.processing.pulse import compute_analytic_signal, compute_median
from sparsight.gpr.radargram import Radargram

PICKING_RADIUS_TRACES = 512
"""No trace further than this from a target affects its pick."""
_BACKGROUND_WIDTHS = 1.5
_MIN_BACKGROUND_RADIUS = 8
_MAX_BACKGROUND_TRACES = 96
_MIN_STACKED_TRACES = 16
_BAND_CYCLES_PER_PERIOD = (0.25, 3.0)
_STRONG_FRACTION = 0.5
_CENTROID_FRACTION = 0.75
_SEARCH_PERIODS = (0.5, 1.5)
_APEX_ITERATIONS = 2
_CONTACT_DELAY_PERIODS = 0.05
"""Typical delay of the peak by an unstated air gap, and by the merged floor of a plastic pipe. If
the antenna separation is unknown, omitting the direct wave's travel time already offsets it."""
_DRIFT_RADIUS_TRACES = 6
_DRIFT_RANGE_PERIODS = (0.2, 2.5)
"""Smaller lags come from the changing ground wave, not from time zero."""
_MIN_DRIFT_CORRELATION = 0.8


@dataclass(frozen=True)
class ReflectionPick:
    """The envelope peak of one target's reflection.

    Attributes
    ----------
    sample : float
        Its stored sample index.
    time_ns : float
        Its two-way time, from the time zero at that trace.
    """

    sample: float
    time_ns: float


def pick_reflection(
    line: Radargram, model: DepthModel, row: float, width: float, top: float, sample: float
) -> ReflectionPick:
    """Pick the first strong envelope peak at a target's apex.

    Parameters
    ----------
    line : Radargram
        The raw line, or a window of it, without header words.
    model : DepthModel
        The line's depth model.
    row, width : float
        Approximate row of the apex in ``line.data``, and the target's width in traces.
    top, sample : float
        Columns of the top of the target's box and of its approximate apex.

    Returns
    -------
    ReflectionPick
        The pick; at `sample` if the envelope has no peak near it.
    """
    indices = line.sample_indices
    stride = float(indices[1] - indices[0]) if line.n_samples > 1 else 1.0
    period = model.period_ns / model.dt_ns / stride
    row = float(np.clip(row, 0, line.n_traces - 1))
    radius = np.clip(_BACKGROUND_WIDTHS * width, _MIN_BACKGROUND_RADIUS, PICKING_RADIUS_TRACES)
    # A local background follows the direct wave, whose residue would pass for a shallow target.
    nearby = line.data[_select_rows(line, row, radius)]
    subset = np.rint(np.linspace(0, len(nearby) - 1, min(len(nearby), _MAX_BACKGROUND_TRACES)))
    background = compute_median(nearby[subset.astype(np.intp)])
    half_aperture = float(np.clip(width / 8, 1.5, PICKING_RADIUS_TRACES / 4))
    rows = _select_rows(line, row, 2 * half_aperture)
    low, high = (cycles / period for cycles in _BAND_CYCLES_PER_PERIOD)
    traces, offsets = _stack_traces(line.data[rows], np.arange(rows.start, rows.stop) - row)
    signal = compute_analytic_signal(
        apply_zero_phase_filter((traces - background).astype(float), low, high, axis=1)
    )
    first = min(max(top, sample - period), sample - _SEARCH_PERIODS[0] * period)
    last, apex, peak = sample + _SEARCH_PERIODS[1] * period, 0.0, sample
    for iteration in range(_APEX_ITERATIONS + 1):
        weights = np.maximum(1 - ((offsets - apex) / half_aperture) ** 2, 0)
        stack = weights @ signal
        peak = _pick_first_strong_peak(np.abs(stack), first, last, sample)
        if iteration < _APEX_ITERATIONS:
            window = slice(max(0, int(peak - period / 2)), max(1, int(peak + period / 2) + 1))
            apex += _estimate_apex_shift(signal[:, window], stack[window], offsets - apex, weights)
            apex = float(
                np.clip(apex, max(offsets[0], -half_aperture), min(offsets[-1], half_aperture))
            )
    if model.antenna_separation_m is not None and not model.antenna_height_m:
        peak -= _CONTACT_DELAY_PERIODS * period
    stored_sample = float(indices[0] + stride * peak)
    drift = measure_drift_samples(line, model, row)
    return ReflectionPick(stored_sample, float(model.compute_time_ns(stored_sample - drift)))


def measure_drift_samples(line: Radargram, model: DepthModel, row: float) -> float:
    """Measure how much later the direct wave is at one trace than on most of the line.

    Parameters
    ----------
    line : Radargram
        The raw line, or a window of it, without header words.
    model : DepthModel
        The line's depth model.
    row : float
        Row in ``line.data``.

    Returns
    -------
    float
        The lag in stored samples; zero if it is under a fifth of a period or cannot be measured.
    """
    indices = line.sample_indices
    if model.direct_wavelet is None or np.ptp(indices) != line.n_samples - 1:
        return 0.0
    trace = compute_median(line.data[_select_rows(line, row, _DRIFT_RADIUS_TRACES)])
    min_lag, max_lag = np.multiply(_DRIFT_RANGE_PERIODS, model.period_ns / model.dt_ns)
    expected = model.wavelet_start_sample - indices[0]
    # A shallow target can match the wavelet too, so look further only if the direct wave has moved.
    for radius in (min_lag, max_lag):
        start, correlation = locate_wavelet(
            trace, model.direct_wavelet, expected - radius, expected + radius
        )
        if correlation >= _MIN_DRIFT_CORRELATION and abs(start - expected) < radius:
            return 0.0 if abs(start - expected) < min_lag else float(start - expected)
    return 0.0


def _select_rows(line: Radargram, row: float, radius: float) -> slice:
    return slice(max(0, int(np.ceil(row - radius))), min(line.n_traces, int(row + radius) + 1))


def _stack_traces(
    traces: NDArray[np.floating], offsets: NDArray[np.floating]
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Average groups of neighbours, so that the cost of a pick does not grow with the width."""
    size = max(1, len(traces) // _MIN_STACKED_TRACES)
    groups = len(traces) % size // 2 + np.arange(len(traces) // size * size).reshape(-1, size)
    return traces[groups].mean(axis=1), offsets[groups].mean(axis=1)


def _pick_first_strong_peak(
    envelope: NDArray[np.float64], first: float, last: float, default: float
) -> float:
    """Pick the first strong maximum; the strongest one may be the floor of a void."""
    samples = np.arange(max(1, int(first)), min(len(envelope) - 1, int(last) + 1))
    heights = envelope[samples]
    peaks = samples[(heights > envelope[samples - 1]) & (heights >= envelope[samples + 1])]
    if not len(peaks):
        return default
    peak = peaks[np.argmax(envelope[peaks] >= _STRONG_FRACTION * envelope[peaks].max())]
    # The centroid of the top of the lobe is less sensitive to noise than its maximum.
    excess = envelope - _CENTROID_FRACTION * envelope[peak]
    is_outside = (excess <= 0) | (envelope > envelope[peak])
    start = np.flatnonzero(is_outside[:peak]).max(initial=-1) + 1
    stop = peak + np.flatnonzero(is_outside[peak:]).min(initial=len(envelope) - peak)
    radius = min(peak - start, stop - 1 - peak)
    start, stop = max(start, peak - 2 * radius - 1), min(stop, peak + 2 * radius + 2)
    return float(np.average(np.arange(start, stop), weights=excess[start:stop]))


def _estimate_apex_shift(
    signal: NDArray[np.complexfloating],
    stack: NDArray[np.complexfloating],
    offsets: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> float:
    """Find the vertex of a parabola through each trace's phase delay behind the stack."""
    correlation = signal @ stack.conj()
    if np.count_nonzero(weights) < 3 or not correlation.any():
        return 0.0
    basis = np.vander(offsets, 3) * np.sqrt(weights)[:, None]
    curvature, slope, _ = np.linalg.lstsq(basis, -np.angle(correlation) * np.sqrt(weights))[0]
    return float(-slope / (2 * curvature)) if curvature > 0 else 0.0
