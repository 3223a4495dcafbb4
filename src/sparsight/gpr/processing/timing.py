"""Time-zero correction, trace alignment and time gating."""

from dataclasses import replace
from typing import Literal

import numpy as np

from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight.gpr.processing.axes import get_time_zero_sample, replace_samples, require_dt_ns
from sparsight.gpr.processing.clutter import dewow
from sparsight.gpr.processing.direct_wave import (
    compute_air_time_samples,
    get_direct_wave_sample,
    interpolate_peaks,
    is_time_zero_consistent,
    pick_direct_wave_sample,
    record_direct_wave,
)
from sparsight.gpr.processing.pulse import (
    compute_median,
    estimate_dominant_period,
)
from sparsight.gpr.processing.resampling import shift_traces
from sparsight.gpr.processing.step import (
    Count,
    Index,
    NonNegative,
    check_mutually_exclusive,
    processing_step,
)
from sparsight.gpr.radargram import Radargram

# Keeps rounding errors from moving a limit that falls exactly on a sample.
_ROUNDING_TOLERANCE = 1e-6


@processing_step
def gate(
    line: Radargram,
    start_ns: float | None = None,
    end_ns: float | None = None,
    start_sample: Index | None = None,
    end_sample: Count | None = None,
) -> Radargram:
    """Keep the samples from a start up to, but not including, an end.

    Parameters
    ----------
    line : Radargram
        The input line.
    start_ns, end_ns : float, optional
        Limits from time zero, or from the file's first sample where that is unknown.
    start_sample, end_sample : int, optional
        The same limits as column indices of ``line.data``.

    Returns
    -------
    Radargram
        The gated line.
    """
    check_mutually_exclusive(start_ns=start_ns, start_sample=start_sample)
    check_mutually_exclusive(end_ns=end_ns, end_sample=end_sample)

    def to_sample_index(time_ns: float | None, sample: int | None, default: int) -> int:
        if time_ns is None:
            return default if sample is None else min(sample, line.n_samples)
        position = get_time_zero_sample(line) + time_ns / require_dt_ns(line, "a gate in ns")
        return int(np.clip(np.ceil(position - _ROUNDING_TOLERANCE), 0, line.n_samples))

    start, end = (
        to_sample_index(start_ns, start_sample, 0),
        to_sample_index(end_ns, end_sample, line.n_samples),
    )
    if start >= end:
        span = f" over {line.n_samples * line.dt_ns:.4g} ns" if line.dt_ns else ""
        raise InputError(
            f"{line.name}: the gate keeps none of the {line.n_samples} samples{span}; "
            "give a start within the trace and an end after it.",
            code="empty-gate",
        )
    return replace_samples(line, line.data[:, start:end], start)


def find_time_zero(line: Radargram, trust_header: bool = True) -> float | None:
    """Find where the transmitted pulse starts.

    Parameters
    ----------
    line : Radargram
        The input line.
    trust_header : bool, default True
        Use the header's time zero, unless the direct wave contradicts it.

    Returns
    -------
    float or None
        Fractional sample index of the header's time zero or of the first break.
    """
    period = estimate_dominant_period(line)
    return choose_time_zero(line, get_direct_wave_sample(line, period), period, trust_header)


def choose_time_zero(
    line: Radargram, peak: float | None, period: float, trust_header: bool = True
) -> float | None:
    """Choose the result of `find_time_zero` from measurements that are already made.

    Parameters
    ----------
    line : Radargram
        The input line.
    peak : float or None
        From `get_direct_wave_sample`.
    period : float
        From `estimate_dominant_period`.
    trust_header : bool, default True
        See `find_time_zero`.

    Returns
    -------
    float or None
        Fractional sample index of the header's time zero or of the first break.
    """
    if trust_header and any(step.name == "correct_time_zero" for step in line.history):
        return get_time_zero_sample(line)
    stated = _get_header_sample(line) if trust_header else None
    if stated is not None and (peak is None or is_time_zero_consistent(line, stated, peak, period)):
        return stated
    return None if peak is None else peak - period / 2


def _get_header_sample(line: Radargram) -> float | None:
    if line.time_zero_ns is None or line.dt_ns is None:
        return None
    sample = get_time_zero_sample(line)
    return sample if sample <= line.n_samples - 1 else None


@processing_step
def correct_time_zero(
    line: Radargram,
    time_ns: NonNegative | None = None,
    sample: NonNegative | None = None,
    source: Literal["header", "direct-wave"] = "header",
) -> Radargram:
    """Drop the samples recorded before the transmitted pulse starts.

    The cut is at the nearest sample; the remaining fraction stays in `time_zero_ns`. Depths do not
    depend on the cut: they are timed from `direct_wave_ns`, which is recorded first.

    Parameters
    ----------
    line : Radargram
        The input line.
    time_ns, sample : float, optional
        Time zero, counted from the first column of ``line.data``. A value outside the direct wave
        replaces that wave as the origin of depths.
    source : {"header", "direct-wave"}
        Where to find time zero otherwise. If the header has none, or the direct wave contradicts
        it, the first break is used: half a period before the envelope peak.

    Returns
    -------
    Radargram
        The cropped line.
    """
    check_mutually_exclusive(time_ns=time_ns, sample=sample)
    line = record_direct_wave(line)
    if time_ns is not None:
        sample = time_ns / require_dt_ns(line, "time_ns")
    if sample is None:
        sample, stated = find_time_zero(line, source == "header"), _get_header_sample(line)
        if source == "header" and sample is not None and stated is not None and sample != stated:
            emit_warning(
                f"{line.name}: the direct wave starts at sample {sample:.0f}, and overrules the "
                f"header's time zero at sample {stated:.0f}.",
                code="time-zero-overruled",
            )
        if sample is not None and sample != stated:
            sample = max(sample, 0.0)
    elif (
        line.dt_ns
        and line.direct_wave_ns is not None
        and not is_time_zero_consistent(line, sample, line.direct_wave_ns / line.dt_ns)
    ):  # an explicit value overrules the direct wave, for migration and depth too
        line = replace(line, direct_wave_ns=(sample + compute_air_time_samples(line)) * line.dt_ns)
    if sample is None:
        emit_warning(
            f"{line.name}: no direct wave was found, so time zero stays where it was; give it, "
            "or correct it before removing the background.",
            code="no-direct-wave",
        )
        sample = get_time_zero_sample(line)
    if sample > line.n_samples - 1:
        raise InputError(
            f"{line.name}: time zero at sample {sample:.6g} is past the last sample, "
            f"{line.n_samples - 1}; give an earlier one.",
            code="time-zero-out-of-range",
        )
    first = max(0, round(sample))
    cropped = replace_samples(line, line.data[:, first:], first)
    return replace(cropped, time_zero_ns=line.dt_ns and (sample - first) * line.dt_ns)


@processing_step
def align_traces(line: Radargram) -> Radargram:
    """Correct time-zero drift by cross-correlating each direct wave with the median one.

    Shifts are limited to half a period, which prevents cycle skipping.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    Radargram
        The aligned line.
    """
    period, centre = estimate_dominant_period(line), pick_direct_wave_sample(line)
    if centre is None:
        raise InputError(
            f"{line.name}: there is no direct wave to align; do so before removing the background.",
            code="no-direct-wave",
        )
    max_lag = int(np.ceil(period / 2))
    start, end = max(0, int(centre - period)), min(line.n_samples, int(centre + period) + 1)
    early = gate(line, end_sample=end + 4 * max_lag)
    early_data = dewow(early, window_samples=2 * period).data.astype(np.float64)
    reference_trace = compute_median(early_data[:, start:end])
    padded = np.pad(early_data, ((0, 0), (max_lag, max_lag)))
    correlation = np.stack(
        [padded[:, start + lag : end + lag] @ reference_trace for lag in range(2 * max_lag + 1)],
        axis=1,
    )
    lags = interpolate_peaks(correlation, correlation.argmax(axis=1)) - max_lag
    lags[correlation.max(axis=1) <= 0] = 0  # a dead trace has no lag
    return replace(line, data=shift_traces(line.data, -lags, line.n_samples, hold_ends=True))
