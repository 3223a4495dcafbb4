"""Normalisation of a line for hyperbola detection, independent of the radar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.processing.axes import get_time_zero_sample
from sparsight.gpr.processing.clutter import dewow
from sparsight.gpr.processing.direct_wave import get_direct_wave_sample
from sparsight.gpr.processing.even_spacing import ensure_even_spacing
from sparsight.gpr.processing.filters import apply_zero_phase_filter
from sparsight.gpr.processing.pulse import (
    compute_analytic_signal,
    compute_median,
    compute_running_mean,
    estimate_dominant_period,
)
from sparsight.gpr.processing.resampling import resample
from sparsight.gpr.processing.timing import choose_time_zero
from sparsight.gpr.radargram import Radargram

PERIOD = 12
"""Samples to a period of the pulse in a section."""
_MIN_TRACES = 8
_MIN_SAMPLES = 16
_MAX_LEVELS = 7
_BAND = (0.4 / PERIOD, 2.5 / PERIOD)
_BACKGROUND_TRACES = 64
_TREND_PERIODS = 5
_DYNAMIC_RANGE = 1e-6


@dataclass(frozen=True)
class NormalisedSection:
    """A line without wow, background or out-of-band noise.

    Attributes
    ----------
    line : Radargram
        Evenly spaced and sampled `PERIOD` times a period; it says where rows and traces lie.
    levels : sequence of ndarray of shape (samples, traces / 2**level)
        The analytic signal, with ever more traces averaged. Time runs down the rows, so that
        sums along a hyperbola run over contiguous memory for many apexes at once.
    zero_row : float
        The row of the pulse's first break, from which the diffraction stack is timed.
    surface_row : float
        The row at which the direct wave peaks.
    period_samples : float
        The period of the pulse, in samples of the line before it was resampled.
    has_direct_wave : bool
        Whether a direct wave was found.
    """

    line: Radargram
    levels: Sequence[NDArray[np.complex64]]
    zero_row: float
    surface_row: float
    period_samples: float
    has_direct_wave: bool

    def estimate_background_energy(self, level: int) -> NDArray[np.floating]:
        """Estimate the background energy of each row.

        It is a geometric mean of row medians over several periods, so that a row full of targets,
        such as a rebar mat, is not its own background.

        Parameters
        ----------
        level : int
            Pyramid level.

        Returns
        -------
        ndarray of shape (rows,)
            The background energy.
        """
        amplitude = np.abs(self.levels[level])
        first_row = int(np.clip(self.zero_row, 0, len(amplitude) - 1))
        # The floor keeps rounding errors in noise-free simulations below the background.
        floor = max(_DYNAMIC_RANGE * float(amplitude.max()) ** 2, 1e-12)
        log_energy = np.log(
            compute_median(amplitude[first_row:], axis=1).astype(np.float64) ** 2 + floor
        )
        smooth = np.exp(compute_running_mean(log_energy, _TREND_PERIODS * PERIOD, axis=0))
        return np.pad(smooth, (first_row, 0), mode="edge")


def prepare_section(line: Radargram) -> NormalisedSection:
    """Filter a line, resample it to `PERIOD` samples per period, and build its pyramid.

    Parameters
    ----------
    line : Radargram
        A raw or partly processed line.

    Returns
    -------
    NormalisedSection
        The normalised line.
    """
    line = ensure_even_spacing(line)
    if line.n_traces < _MIN_TRACES or line.n_samples < _MIN_SAMPLES:
        raise InputError(
            f"{line.name}: {line.n_traces} traces of {line.n_samples} samples cannot show a "
            f"hyperbola; give at least {_MIN_TRACES} traces of {_MIN_SAMPLES}.",
            code="line-too-small",
        )
    period = estimate_dominant_period(line)
    peak = get_direct_wave_sample(line, period)
    if peak is not None and line.dt_ns is not None:
        line = replace(line, direct_wave_ns=peak * line.dt_ns)
    zero_row = choose_time_zero(line, peak, period)
    zero_row = get_time_zero_sample(line) if zero_row is None else zero_row
    surface_row = peak if peak is not None and abs(peak - zero_row) < 1.5 * period else zero_row
    line = resample(dewow(line, window_samples=2 * period), sample_step=period / PERIOD)
    levels = _LazyPyramid((line.data / (np.abs(line.data).max() or 1.0)).astype(np.float32))
    scale = PERIOD / period
    return NormalisedSection(
        line, levels, zero_row * scale, surface_row * scale, period, peak is not None
    )


class _LazyPyramid(Sequence[NDArray[np.complex64]]):
    """Filters each level on first use, since a detector needs only those that suit its targets."""

    def __init__(self, data: NDArray[np.floating]) -> None:
        self._traces = [data]
        while len(self._traces[-1]) >= 3 * _MIN_TRACES and len(self._traces) < _MAX_LEVELS:
            padded = np.pad(self._traces[-1], ((1, 1), (0, 0)), mode="edge")
            self._traces.append((padded[:-2:2] + padded[2::2]) / 4 + padded[1:-1:2] / 2)
        self._signals: dict[int, NDArray[np.complex64]] = {}

    def __len__(self) -> int:
        return len(self._traces)

    def __getitem__(self, level: int) -> NDArray[np.complex64]:  # type: ignore[override]
        if level not in self._signals:
            traces = apply_zero_phase_filter(self._traces[level], *_BAND, axis=1)
            signal = np.ascontiguousarray(compute_analytic_signal(traces).T, np.complex64)
            self._signals[level] = signal - _estimate_local_background(signal)
        return self._signals[level]


def _estimate_local_background(signal: NDArray[np.complex64]) -> NDArray[np.complex64]:
    """Interpolate linearly between median traces of blocks a few hyperbolas long."""
    n_traces = signal.shape[1]
    length = min(_BACKGROUND_TRACES, n_traces)
    n_blocks = -(-2 * (n_traces - length) // length) + 1
    starts = np.linspace(0, n_traces - length, n_blocks).astype(int)
    blocks = starts[:, None] + np.arange(length)
    real, imag = (compute_median(part[:, blocks], axis=2) for part in (signal.real, signal.imag))
    medians = real + 1j * imag
    position = np.interp(np.arange(n_traces), starts + (length - 1) / 2, np.arange(n_blocks))
    before, weight = position.astype(int), (position % 1).astype(np.float32)
    after = np.minimum(before + 1, n_blocks - 1)
    return np.asarray(medians[:, before] * (1 - weight) + medians[:, after] * weight, np.complex64)
