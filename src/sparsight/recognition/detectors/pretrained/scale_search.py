"""The search over time and lateral scales, for a line whose radar and spacing may be unknown."""

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.processing.pulse import (
    compute_median,
    compute_running_mean,
    estimate_dominant_period,
)
from sparsight.gpr.radargram import Radargram
from sparsight.neural.winograd import FloatArray
from sparsight.recognition.detectors.pretrained.features import HALF_WIDTH_PIXELS, PERIOD_PIXELS
from sparsight.recognition.detectors.pretrained.gain import compensate_attenuation
from sparsight.recognition.detectors.pretrained.inference import Candidates, find_peaks, fuse_scales
from sparsight.recognition.detectors.pretrained.network import Network
from sparsight.recognition.detectors.pretrained.resampling import resample_axis

_TRACE_STEPS = 2.0 ** np.arange(6, -2, -1)
_MIN_LEVEL_PIXELS = 14
_ALWAYS_SEARCHED_STEP = 4.0
_NARROW_SCORE, _NARROW_HALF_WIDTH_PIXELS = 0.25, 5.5
_MIN_SMOOTH_CORRELATION = 0.3
_VELOCITY_RANGE_M_PER_NS = (0.03, 0.3)
_SAME_PERIOD_RATIO = 1.4
_MIN_PERIOD_SAMPLES = 3.0
_MAX_PERIOD_TRACES = 128
_EVIDENCE_SCORE = 0.3
_ALTERNATIVE_PERIOD_MARGIN = 1.3


def search_scales(
    network: Network, line: Radargram, dominant_period: float, second_period_factor: float | None
) -> Candidates:
    """Find candidates at the pulse period and the lateral scales that suit a line.

    Each distinct estimate of the period is tried, and the one with the most confident candidates
    is kept, so that a direct wave, ringing or noise at another frequency cannot set the scale.

    Parameters
    ----------
    network : Network
        The pretrained network.
    line : Radargram
        An evenly spaced line without header words.
    dominant_period : float
        From `estimate_dominant_period`.
    second_period_factor : float or None
        Adds a pyramid at this multiple of the period, with its levels between those of the first.
        The coarser time scale merges the overlapping echoes of an extended target.

    Returns
    -------
    Candidates
        With the geometry in traces and samples, where element i covers i to i + 1.
    """
    periods = _estimate_periods(line, dominant_period)
    inputs = [compensate_attenuation(line.data, period) for period in periods]
    pyramids = [
        _run_pyramid(network, data, period, _compute_half_width_range(line, period))
        for data, period in zip(inputs, periods, strict=True)
    ]
    best = 0
    if len(periods) > 1:
        scores = [fuse_scales(*pyramid).scores for pyramid in pyramids]
        evidence = [(np.maximum(part - _EVIDENCE_SCORE, 0) ** 3).sum() for part in scores]
        evidence[0] *= _ALTERNATIVE_PERIOD_MARGIN
        best = int(np.argmax(evidence))
    peaks, steps = pyramids[best]
    if second_period_factor is not None:
        pixels, sample_step = _resample_time(inputs[best], second_period_factor * periods[best])
        for step in [step * 2**0.5 for step in steps]:
            peaks.append(_find_level_peaks(network, pixels, step, sample_step))
            steps.append(step)
    return fuse_scales(peaks, steps)


def search_trace_steps(
    network: Network,
    data: NDArray[np.floating],
    period_samples: float,
    n_jobs: int | None = None,
) -> Candidates:
    """Run the network on an image pyramid, from coarse to fine, and fuse the levels.

    The finest levels cost the most. They are run only if the level above has a narrow candidate
    or is not smooth along the line.

    Parameters
    ----------
    network : Network
        The pretrained network.
    data : ndarray of shape (n_traces, n_samples)
        The samples.
    period_samples : float
        The pulse period.
    n_jobs : int, optional
        Thread count.

    Returns
    -------
    Candidates
        With the geometry in traces and samples, where element i covers i to i + 1.
    """
    return fuse_scales(*_run_pyramid(network, data, period_samples, n_jobs=n_jobs))


def _run_pyramid(
    network: Network,
    data: NDArray[np.floating],
    period_samples: float,
    half_width_range: tuple[float, float] = (0.0, np.inf),
    n_jobs: int | None = None,
) -> tuple[list[Candidates], list[float]]:
    """Return the peaks and the trace step of each level that the half-widths, in traces, allow."""
    pixels, sample_step = _resample_time(data, period_samples)
    min_step, max_step = np.divide(half_width_range, HALF_WIDTH_PIXELS) * (0.7, 2)
    max_step = max(min(max_step, len(pixels) / _MIN_LEVEL_PIXELS), _TRACE_STEPS[-1])
    steps: list[float] = []
    peaks: list[Candidates] = []
    for step in _TRACE_STEPS[max_step >= _TRACE_STEPS].tolist():
        if len(steps) > 1 and (
            step < min_step or not _needs_finer_level(pixels, peaks[-1], steps[-1])
        ):
            break
        steps.append(step)
        peaks.append(_find_level_peaks(network, pixels, step, sample_step, n_jobs))
    return peaks, steps


def _resample_time(data: NDArray[np.floating], period_samples: float) -> tuple[FloatArray, float]:
    sample_step = period_samples / PERIOD_PIXELS
    return resample_axis(data / (np.abs(data).max() or 1.0), sample_step, 1), sample_step


def _find_level_peaks(
    network: Network, pixels: FloatArray, step: float, sample_step: float, n_jobs: int | None = None
) -> Candidates:
    """Return the peaks in traces and samples. Every second octave is mirrored."""
    peaks = find_peaks(network, pixels, step, mirrored=bool(np.log2(step) % 2 >= 1), n_jobs=n_jobs)
    peaks.geometry[:, 1::2] *= sample_step
    return peaks


def _needs_finer_level(pixels: FloatArray, peaks: Candidates, step: float) -> bool:
    if step > _ALWAYS_SEARCHED_STEP:
        return True
    is_narrow = peaks.geometry[:, 2] < _NARROW_HALF_WIDTH_PIXELS * step
    if (peaks.scores[is_narrow] > _NARROW_SCORE).any():
        return True
    if step <= 1:
        return False
    # Hyperbolas that are too narrow to be candidates at this level decorrelate its columns.
    image = resample_axis(pixels, step / 2, 0)
    image -= compute_running_mean(image, 4 * HALF_WIDTH_PIXELS, axis=0)
    return bool(np.vdot(image[2:], image[:-2]) < _MIN_SMOOTH_CORRELATION * np.vdot(image, image))


def _estimate_periods(line: Radargram, dominant: float) -> list[float]:
    """Estimate the period from the whole signal, from the gained echoes and from the header."""
    estimates = [dominant, _estimate_echo_period(line.data, dominant)]
    if line.antenna_mhz and line.dt_ns:
        # The ground lowers an antenna's centre frequency by about a fifth.
        estimates.append(1.2e3 / (line.antenna_mhz * line.dt_ns))
    periods = [max(dominant, _MIN_PERIOD_SAMPLES)]
    for estimate in estimates[1:]:
        is_distinct = np.abs(np.log(np.divide(periods, estimate))).min() > np.log(
            _SAME_PERIOD_RATIO
        )
        if is_distinct and _MIN_PERIOD_SAMPLES <= estimate <= line.n_samples / 3:
            periods.append(estimate)
    return periods


def _estimate_echo_period(data: NDArray[np.floating], dominant_period: float) -> float:
    """Estimate the period of what varies along the line but not from one trace to the next."""
    stack_size = int(np.clip(len(data) // 16, 1, 4))
    starts = np.unique(np.linspace(0, len(data) - stack_size, _MAX_PERIOD_TRACES).astype(int))
    echoes = data[starts[:, None] + np.arange(stack_size)].mean(axis=1, dtype=np.float64)
    echoes -= compute_median(echoes)
    echoes -= compute_running_mean(echoes, 6 * dominant_period, axis=1)
    level = np.sqrt(
        np.abs(compute_running_mean((echoes**2).mean(axis=0), 4 * dominant_period, axis=0))
    )
    return estimate_dominant_period(Radargram(echoes / (level + 0.1 * level.max() + 1e-300)))


def _compute_half_width_range(line: Radargram, period_samples: float) -> tuple[float, float]:
    """Bound the half-width by the slowest shallow hyperbola and the fastest deep one."""
    if line.dt_ns is None or line.dx_m is None:
        return 0.0, np.inf
    moveouts = np.sqrt(np.array([3 * period_samples, 2 * line.n_samples]) * period_samples)
    low, high = moveouts * line.dt_ns * _VELOCITY_RANGE_M_PER_NS / (2 * line.dx_m)
    return float(low), float(high)
