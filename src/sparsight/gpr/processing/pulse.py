"""Estimates of the pulse, from which the steps derive their defaults."""

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.processing.step import blank_header_samples
from sparsight.gpr.radargram import Radargram

_MAX_SAMPLED_TRACES = 256
_MIN_PERIOD_SAMPLES = 2.0


def sample_normalised_traces(
    line: Radargram, max_traces: int = _MAX_SAMPLED_TRACES
) -> NDArray[np.float64]:
    """Take evenly spaced traces and scale them to a peak amplitude of one.

    Parameters
    ----------
    line : Radargram
        The input line.
    max_traces : int
        Upper limit on the trace count.

    Returns
    -------
    ndarray of shape (traces, samples)
        The traces, with header words blanked.
    """
    rows = np.linspace(0, line.n_traces - 1, min(max_traces, line.n_traces)).astype(int)
    subset = Radargram(line.data[rows], name=line.name, header_samples=line.header_samples)
    traces = blank_header_samples(subset).data.astype(np.float64)
    return traces / (np.abs(traces).max() or 1.0)


def estimate_dominant_period(line: Radargram) -> float:
    """Estimate the period of the pulse from the mean power spectrum.

    The frequency is the centroid of the band with the most energy per octave above the noise floor,
    a measure that neither wow nor white noise dominates.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    float
        The period in samples.
    """
    n_samples = line.n_samples
    if n_samples < 8:
        return _MIN_PERIOD_SAMPLES
    traces = sample_normalised_traces(line)
    trend, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, n_samples), 2))
    traces -= traces @ trend @ trend.T
    spectra = np.fft.rfft(traces, 2 * n_samples).view(np.float64).reshape(len(traces), -1)
    power = np.einsum("ij,ij->j", spectra, spectra).reshape(-1, 2).sum(axis=1) / len(traces)
    frequency = np.fft.rfftfreq(2 * n_samples)
    # Half-octave smoothing fills the interference notches in the spectrum.
    bins = np.arange(len(power))
    low, high = (bins / 1.19).astype(int), np.minimum((bins * 1.19).astype(int) + 1, len(bins))
    cumulative_power = np.concatenate([[0.0], np.cumsum(power)])
    smoothed_power = (cumulative_power[high] - cumulative_power[low]) / (high - low)
    octave_weights = np.where(frequency < 2 / n_samples, 0, frequency)
    # The second margin suits weak signals: it shrinks with the variance of the noise floor.
    for margin in (1.0, np.minimum(1.0, 5 / np.sqrt(len(traces) * (high - low) / 2))):
        per_octave = (
            np.maximum(smoothed_power - (1 + margin) * np.median(power), 0) * octave_weights
        )
        peak = int(per_octave.argmax())
        if per_octave[peak] > np.finfo(np.float32).eps ** 2:
            break
    else:
        return 2 * _MIN_PERIOD_SAMPLES  # white noise or zeros: half the Nyquist frequency
    weak_bins = np.flatnonzero(per_octave < per_octave[peak] / 4)
    band = slice(
        weak_bins[weak_bins < peak].max() + 1, weak_bins[weak_bins > peak].min(initial=len(bins))
    )
    return float(
        max(_MIN_PERIOD_SAMPLES, 1 / np.average(frequency[band], weights=smoothed_power[band]))
    )


def compute_analytic_signal(data: NDArray[np.floating]) -> NDArray[np.complexfloating]:
    """Compute the analytic signal by a zero-padded Hilbert transform.

    Parameters
    ----------
    data : ndarray of shape (..., samples)
        Real traces.

    Returns
    -------
    ndarray of shape (..., samples)
        Complex traces.
    """
    from scipy import fft

    n_samples = data.shape[-1]
    n_padded = 2 * fft.next_fast_len(max(1, 3 * n_samples // 4), real=True)
    spectrum = fft.rfft(data, n_padded)
    spectrum[..., [0, -1]] = 0
    spectrum *= -1j
    signal = np.empty(data.shape, spectrum.dtype)
    signal.real, signal.imag = data, fft.irfft(spectrum, n_padded)[..., :n_samples]
    return signal


def compute_median(values: NDArray[np.floating], axis: int = 0) -> NDArray[np.floating]:
    """Compute the median of finite values along a short axis, by default the median trace.

    Sorting is vectorised, and so several times as fast as the selection in `numpy.median`.

    Parameters
    ----------
    values : ndarray
        Finite values.
    axis : int, default 0
        Axis to reduce.

    Returns
    -------
    ndarray
        `values` without that axis.
    """
    rows = np.moveaxis(values, axis, -1).copy()
    rows.sort()
    count = rows.shape[-1]
    return (rows[..., (count - 1) // 2] + rows[..., count // 2]) / 2


def compute_running_mean(
    data: NDArray[np.floating], window: float, axis: int
) -> NDArray[np.floating]:
    """Compute a centred moving average with reflected ends.

    Parameters
    ----------
    data : ndarray
        Values to average.
    window : float
        Window length, rounded to an odd integer.
    axis : int
        Axis to average along.

    Returns
    -------
    ndarray
        The averages, with the shape of `data`.
    """
    from scipy.ndimage import uniform_filter1d

    size = 2 * int(min(window / 2, data.shape[axis])) + 1
    return uniform_filter1d(data, size, axis=axis, mode="reflect")
