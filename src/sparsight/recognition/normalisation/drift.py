"""Tracking of time zero and gain along a line, from its direct wave.

A detector calibrates itself on a few reference traces. Where the antenna is lifted or the gain is
changed, the other traces are shifted and scaled to match those. Detections are shifted back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsight._core.jit import kernel
from sparsight.gpr.flat_traces import get_signal_samples
from sparsight.gpr.processing.pulse import (
    compute_analytic_signal,
    compute_median,
    estimate_dominant_period,
)
from sparsight.gpr.radargram import Radargram
from sparsight.recognition.types.index_mapping import map_from_stored, map_to_stored
from sparsight.recognition.types.targets import Target

_MEDIAN_WINDOW_TRACES = 65
"""A running median keeps steps sharp, and ignores the few traces over a shallow target."""
_WAVELET_PERIODS = (1.5, 0.5)
_MAX_LAG_PERIODS, _NEAR_LAG_PERIODS = 2.5, 0.25
_NEAR_CORRELATION, _MIN_CORRELATION = 0.85, 0.97
"""A direct wave keeps its waveform. Layers and hyperbolas vary more, and are not flattened."""
_GAIN_STEP_CORRELATION, _LOG_GAIN_STEP = 0.7, np.log(2.5)
"""A large change of gain is followed even where ground coupling alters the waveform."""
_IGNORED_LAG_PERIODS, _IGNORED_LOG_GAIN = 0.1, np.log(1.4)
"""Changes up to these sizes come from ground coupling, and are left in the data."""


@dataclass(frozen=True)
class DirectWaveReference:
    """The direct wave of a line's reference traces.

    Attributes
    ----------
    wavelet : tuple of float
        Its samples, less their mean.
    start_sample : int
        The index of the first of them among the signal samples.
    period_samples : float
        The dominant period.
    baseline : float
        The mean of the reference traces.
    """

    wavelet: tuple[float, ...]
    start_sample: int
    period_samples: float
    baseline: float

    @classmethod
    def from_traces(cls, line: Radargram, has_direct_wave: NDArray[np.bool_]) -> Self | None:
        """Extract the direct wave that most of the given traces share.

        Parameters
        ----------
        line : Radargram
            The reference traces.
        has_direct_wave : ndarray of bool of shape (n_traces,)
            That field of `measure_traces`.

        Returns
        -------
        DirectWaveReference or None
            None if there is no direct wave.
        """
        traces = get_signal_samples(line)[has_direct_wave]
        if not len(traces):
            return None
        median_trace = compute_median(traces).astype(np.float64)
        baseline = float(median_trace.mean())
        period = estimate_dominant_period(Radargram(median_trace[None] - baseline))
        envelope = np.abs(compute_analytic_signal(median_trace - baseline))
        onset = int(np.argmax(envelope >= envelope.max() / 2))
        peak = onset + int(envelope[onset : onset + int(period) + 1].argmax())
        # The direct wave is early, and a common arrival in the second half of a trace is a layer.
        if peak > len(envelope) / 2:
            return None
        start = max(round(peak - _WAVELET_PERIODS[0] * period), 0)
        wavelet = median_trace[start : round(peak + _WAVELET_PERIODS[1] * period) + 1]
        if not np.ptp(wavelet):
            return None
        return cls(tuple((wavelet - wavelet.mean()).tolist()), start, period, baseline)

    def correct_drift(self, line: Radargram) -> tuple[Radargram, NDArray[np.float64]]:
        """Shift and scale each trace so that its direct wave matches this one.

        Parameters
        ----------
        line : Radargram
            A line or a window, without dead traces.

        Returns
        -------
        line : Radargram
            The input itself if time zero and gain are steady.
        lags : ndarray of shape (n_traces,)
            The number of samples by which each trace was moved to earlier times.
        """
        from scipy.ndimage import map_coordinates, median_filter

        signal = get_signal_samples(line)
        if line.n_traces < _MEDIAN_WINDOW_TRACES or not np.isfinite(signal).all():
            return line, np.zeros(line.n_traces)
        lags, log_gains = (
            median_filter(values, _MEDIAN_WINDOW_TRACES, mode="mirror")
            for values in self._match_wavelet(signal)
        )
        lags *= _compute_ramp(lags, _IGNORED_LAG_PERIODS * self.period_samples)
        gain_weights = _compute_ramp(log_gains, _IGNORED_LOG_GAIN)
        if not len(rows := np.flatnonzero((lags != 0) | (gain_weights != 0))):
            return line, lags
        traces = signal[rows].astype(np.float64)
        samples = np.arange(signal.shape[1])
        for index in np.flatnonzero(lags[rows]):
            positions = samples[None] + lags[rows[index]]
            traces[index] = map_coordinates(traces[index], positions, order=3, mode="nearest")
        means, weights = traces.mean(axis=1, keepdims=True), gain_weights[rows, None]
        traces = (traces - means) * np.exp(-weights * log_gains[rows, None])
        data = line.data.copy()
        data[rows, -len(samples) :] = traces + means + weights * (self.baseline - means)
        return replace(line, data=data), lags

    def _match_wavelet(
        self, signal: NDArray[np.floating]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Estimate each trace's lag and log gain by normalised cross-correlation; 0 if no match."""
        wavelet, max_lag = np.array(self.wavelet), round(_MAX_LAG_PERIODS * self.period_samples) + 1
        norm, lags = np.linalg.norm(wavelet), np.arange(-max_lag, max_lag + 1)
        indices = self.start_sample + np.arange(-max_lag, max_lag + len(wavelet))
        section = signal.take(indices, axis=1, mode="clip") / norm
        section -= section.mean(axis=1, keepdims=True)
        products = section @ _create_toeplitz(wavelet / norm, len(lags))
        energies = _compute_window_energies(section, len(wavelet))
        correlations = products / np.sqrt(np.maximum(energies, 1e-12))
        # A shallow reflector can match too, so distant lags count only if no near one matches.
        near = np.where(np.abs(lags) <= _NEAR_LAG_PERIODS * self.period_samples, correlations, -1)
        best = np.where(
            near.max(axis=1) >= _NEAR_CORRELATION, near.argmax(axis=1), correlations.argmax(axis=1)
        ).clip(1, len(lags) - 2)
        rows = np.arange(len(signal))
        before, peak, after = (correlations[rows, best + offset] for offset in (-1, 0, 1))
        offsets = ((before - after) / np.minimum(2 * (before - 2 * peak + after), -1e-9)).clip(
            -1, 1
        )
        is_match = peak - (before - after) * offsets / 4 >= _MIN_CORRELATION
        log_gains = np.log(np.maximum(energies[rows, best], 1e-12)) / 2
        is_gain_step = (peak >= _GAIN_STEP_CORRELATION) & (np.abs(log_gains) > _LOG_GAIN_STEP)
        return (
            np.where(is_match, lags[best] + offsets, 0),
            np.where(is_match | is_gain_step, log_gains, 0),
        )


def restore_target_samples(
    targets: Sequence[Target], line: Radargram, lags: NDArray[np.float64]
) -> list[Target]:
    """Move targets that were detected on a drift-corrected line back to the stored samples.

    Parameters
    ----------
    targets : sequence of Target
        Targets on the corrected line.
    line : Radargram
        That line.
    lags : ndarray of shape (n_traces,)
        From `DirectWaveReference.correct_drift`.

    Returns
    -------
    list of Target
        In the same order.
    """
    if not lags.any():
        return list(targets)
    rows = map_from_stored([target.trace or 0 for target in targets], line.stored_traces)
    stored_lags = map_to_stored(lags, line.stored_samples) - line.sample_indices[0]
    target_lags = stored_lags.take(np.rint(rows).astype(int), mode="clip").tolist()
    return [
        _shift_target(target, lag, float(line.sample_indices[-1]))
        for target, lag in zip(targets, target_lags, strict=True)
    ]


def _shift_target(target: Target, lag: float, last_sample: float) -> Target:
    def shift_sample(sample: float | None, limit: float) -> float | None:
        return None if sample is None else min(max(sample + lag, 0.0), limit)

    return replace(
        target,
        sample=shift_sample(target.sample, last_sample),
        sample_start=shift_sample(target.sample_start, last_sample),
        sample_end=shift_sample(target.sample_end, last_sample + 1),
    )


def _compute_ramp(values: NDArray[np.float64], threshold: float) -> NDArray[np.float64]:
    """Return 0 up to the threshold and 1 from twice that, so that slow drift causes no step."""
    return np.clip(np.abs(values) / threshold - 1, 0, 1)


def _create_toeplitz(wavelet: NDArray[np.float64], lag_count: int) -> NDArray[np.float64]:
    """Create the matrix that cross-correlates rows with `wavelet` at consecutive lags."""
    return sliding_window_view(np.pad(wavelet, lag_count - 1), lag_count)[:, ::-1].copy()


@kernel
def _compute_window_energies(rows: NDArray[np.float64], length: int) -> NDArray[np.float64]:
    """Sum the squared deviations from the mean in each sliding window of each row."""
    energies = np.empty((len(rows), rows.shape[1] - length + 1))
    for index in range(len(rows)):
        row = rows[index]
        total, squares = row[: length - 1].sum(), (row[: length - 1] ** 2).sum()
        for first in range(energies.shape[1]):
            total += row[first + length - 1]
            squares += row[first + length - 1] ** 2
            energies[index, first] = squares - total**2 / length
            total -= row[first]
            squares -= row[first] ** 2
    return energies
