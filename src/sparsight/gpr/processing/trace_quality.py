"""Trace quality control: traces that hold no usable signal.

`measure_traces` reduces each trace to a few numbers. `classify_traces` needs only those, so a line
that is read in windows can be judged as a whole afterwards.
"""

from dataclasses import replace
from enum import IntEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsight._core.diagnostics import Diagnostic, Severity
from sparsight._core.errors import InputError
from sparsight.gpr.flat_traces import create_no_signal_error as create_no_signal_error
from sparsight.gpr.flat_traces import find_flat_traces, get_signal_samples
from sparsight.gpr.radargram import Radargram

DEAD_TRACE_DESCRIPTION = "flat, faint, frozen or noisy"
TRACE_QUALITY = np.dtype(
    [
        ("amplitude", np.float32),
        ("coherence", np.float32),
        ("has_direct_wave", np.bool_),
        ("fault", np.int8),
    ]
)
"""Per trace: its standard deviation, its correlation with its neighbours, whether it resembles
the line's direct wave, and its `TraceFault`. An amplitude of 0 without a fault means unmeasured."""

FAINT_AMPLITUDE_RATIO = 0.1
NOISY_COHERENCE_RATIO = 0.5
_MIN_NOISY_TRACES = 8
_MIN_REFERENCE_COHERENCE = 0.85
"""In a line that is less coherent than this, sound traces also fall under that ratio."""
_STEP_TRACES, _FAINT_STEP_RATIO, _MIN_STEP_COHERENCE = 8, 0.2, 0.6
"""Without a direct wave: the traces compared on each side of a step, and its limits."""
_MIN_DIRECT_WAVE_CORRELATION = 0.7
_MIN_DIRECT_WAVE_FRACTION = 0.15
_MIN_REFERENCE_TRACES, _MAX_REFERENCE_TRACES = 16, 64
_MIN_FROZEN_REPEATS = 8
"""Shorter runs of copies come from resampling, or from exceeding the scan rate."""
_MIN_CHANGED_FRACTION = 0.1
_SILENT_AMPLITUDE_RATIO = 1e-4
_MIN_GAP_TRACES = 4
"""A shorter dropout is too narrow to hide a target, unless dropouts are frequent."""
_DROPOUT_WINDOW_TRACES, _MAX_DROPOUT_FRACTION = 24, 0.4


class TraceFault(IntEnum):
    """Why a trace holds no usable signal."""

    NONE = 0
    FLAT = 1
    """It is constant."""
    FAINT = 2
    """It has under a tenth of the amplitude of the sound traces, or a fifth across a step."""
    FROZEN = 3
    """It is one of a run of exact copies."""
    NOISY = 4
    """It is in a run of traces that have under half of their coherence."""


def measure_traces(line: Radargram) -> NDArray[np.void]:
    """Measure the quality of each trace, and classify it against the other traces of the line.

    Parameters
    ----------
    line : Radargram
        A line or a window, without spikes.

    Returns
    -------
    ndarray of TRACE_QUALITY of shape (n_traces,)
        One record per trace.
    """
    signal, flat = get_signal_samples(line), find_flat_traces(line)
    quality = np.zeros(line.n_traces, TRACE_QUALITY)
    quality["fault"][flat] = TraceFault.FLAT
    quality["fault"][_find_frozen_traces(signal, flat) & ~flat] = TraceFault.FROZEN
    rows = np.flatnonzero((quality["fault"] == TraceFault.NONE) & np.isfinite(signal).all(axis=1))
    if len(rows) < 2:
        return quality
    traces = signal[rows]
    traces -= traces.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", traces, traces, dtype=np.float64))
    traces /= np.where(norms > 0, norms, 1).astype(traces.dtype)[:, None]
    correlations = np.einsum("ij,ij->i", traces[1:], traces[:-1])
    coherence = np.maximum(np.r_[correlations, -1], np.r_[-1, correlations])
    quality["amplitude"][rows] = (norms / np.sqrt(signal.shape[1])).clip(0, np.finfo("f4").max)
    quality["coherence"][rows] = coherence
    # After background removal, faint and incoherent traces are just empty ground.
    if not any(step.name == "remove_background" for step in line.history):
        matches = _match_direct_wave(traces, norms, coherence)
        # With acquisition gain, the direct wave dominates only the start of a trace.
        early = traces[:, : max(signal.shape[1] // 3, 2)]
        early = early - early.mean(axis=1, keepdims=True)
        early /= np.maximum(np.linalg.norm(early, axis=1, keepdims=True), 1e-3)
        quality["has_direct_wave"][rows] = matches | _match_direct_wave(early, norms, coherence)
    quality["fault"] = classify_traces(quality)
    return quality


def classify_traces(quality: NDArray[np.void]) -> NDArray[np.int8]:
    """Add the faint and noisy traces to the faults that are already recorded.

    The reference is the strongest part of the line that has a direct wave, so a fault is found
    even if it fills most of the line. Without a direct wave, empty ground is also faint and
    incoherent. But reflections fade over several traces, so there a fault is a range that begins
    or ends with a step between two adjacent traces.

    Parameters
    ----------
    quality : ndarray of TRACE_QUALITY of shape (n_traces,)
        From `measure_traces`, or concatenated from several windows.

    Returns
    -------
    ndarray of shape (n_traces,)
        The `TraceFault` of each trace.
    """
    faults: NDArray[np.int8] = quality["fault"].copy()
    is_undecided = (faults == TraceFault.NONE) & (quality["amplitude"] > 0)
    if not len(sound := quality[quality["has_direct_wave"]]):
        rows = np.flatnonzero(is_undecided)
        amplitudes, coherences = quality["amplitude"][rows], quality["coherence"][rows]
        if len(rows) >= 2 * _STEP_TRACES:
            # A simulated hyperbola is cut off where it is already faint, which is no fault.
            is_strong = amplitudes > FAINT_AMPLITUDE_RATIO * np.quantile(amplitudes, 0.9)
            is_coherent = is_strong & (coherences > _MIN_STEP_COHERENCE)
            is_noisy = _find_drops(coherences, NOISY_COHERENCE_RATIO, is_coherent)
            faults[rows[is_noisy]] = TraceFault.NOISY
            faults[rows[_find_drops(amplitudes, _FAINT_STEP_RATIO, is_strong)]] = TraceFault.FAINT
        return faults
    strongest = np.sort(sound["amplitude"])[-max(_MIN_REFERENCE_TRACES, len(sound) // 20) :]
    coherence = np.median(sound["coherence"])
    is_noisy = quality["coherence"] < NOISY_COHERENCE_RATIO * coherence
    is_noisy &= coherence >= _MIN_REFERENCE_COHERENCE
    is_noisy &= _select_long_runs(is_noisy | (faults != TraceFault.NONE), _MIN_NOISY_TRACES)
    is_faint = quality["amplitude"] < FAINT_AMPLITUDE_RATIO * strongest[0]
    faults[is_undecided & is_noisy] = TraceFault.NOISY
    faults[is_undecided & is_faint] = TraceFault.FAINT
    return faults


def find_dead_traces(line: Radargram) -> NDArray[np.bool_]:
    """Find the traces that have any `TraceFault`.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    ndarray of bool of shape (n_traces,)
        True for each dead trace.

    Examples
    --------
    >>> data = np.sin(np.arange(64.0)) + np.random.default_rng(0).normal(0, 0.01, (100, 64))
    >>> data[30:] *= 0.02
    >>> int(find_dead_traces(Radargram(data)).argmax())
    30
    """
    return np.asarray(measure_traces(line)["fault"] != TraceFault.NONE)


def find_gaps(dead: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Find the runs of dead traces that are long enough to hide a target.

    Parameters
    ----------
    dead : ndarray of bool of shape (n_traces,)
        The dead traces.

    Returns
    -------
    ndarray of bool of shape (n_traces,)
        True in each run of four or more.
    """
    return _select_long_runs(dead, min(_MIN_GAP_TRACES, len(dead)))


def find_intermittent_traces(dead: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Find the ranges in which short dropouts add up to over 40% of the traces.

    Parameters
    ----------
    dead : ndarray of bool of shape (n_traces,)
        The dead traces.

    Returns
    -------
    ndarray of bool of shape (n_traces,)
        True for the dead and the live traces of those ranges, outside the gaps of `find_gaps`.
    """
    gaps, width = find_gaps(dead), min(_DROPOUT_WINDOW_TRACES, len(dead))
    if not (dead & ~gaps).any():
        return np.zeros_like(dead)
    dropout_counts = sliding_window_view(dead & ~gaps, width).sum(axis=1)
    outside_counts = sliding_window_view(~gaps, width).sum(axis=1)
    is_dense = dropout_counts > np.maximum(_MAX_DROPOUT_FRACTION * outside_counts, _MIN_GAP_TRACES)
    return np.asarray((np.convolve(is_dense, np.ones(width)) > 0) & ~gaps)


def describe_trace_faults(faults: NDArray[np.int8]) -> list[Diagnostic]:
    """Describe the gaps and the intermittent ranges of a line.

    Parameters
    ----------
    faults : ndarray of shape (n_traces,)
        The `TraceFault` of each trace.

    Returns
    -------
    list of Diagnostic
        Errors; none if isolated dropouts are the only faults.
    """
    dead, diagnostics = faults != TraceFault.NONE, []
    if (gaps := find_gaps(dead)).any():
        message = (
            f"{gaps.sum()} traces are {_name_faults(faults[gaps])}, the first at {gaps.argmax()}"
        )
        diagnostics.append(Diagnostic(Severity.ERROR, "dead-traces", message))
    if (intermittent := find_intermittent_traces(dead)).any():
        message = (
            f"the signal is intermittent over {intermittent.sum()} traces, the first at "
            f"{intermittent.argmax()}: {(dead & intermittent).sum()} of them are dead"
        )
        diagnostics.append(Diagnostic(Severity.ERROR, "intermittent-traces", message))
    return diagnostics


def create_dead_line_error(name: str, faults: NDArray[np.int8]) -> InputError:
    """Create the error for a line whose traces are all dead.

    Parameters
    ----------
    name : str
        The name of the line.
    faults : ndarray of shape (n_traces,)
        The `TraceFault` of each trace.

    Returns
    -------
    InputError
        An error that names the fault.
    """
    if (faults == TraceFault.FLAT).all():
        return create_no_signal_error(name)
    return InputError(
        f"{name}: every trace is {_name_faults(faults)}; check the radar.", code="no-signal"
    )


def fill_dead_traces(line: Radargram, dead: NDArray[np.bool_]) -> Radargram:
    """Replace each dead trace by the nearest live one.

    The discontinuity at the edge of a gap would cause a false alarm and bias the background.

    Parameters
    ----------
    line : Radargram
        The input line.
    dead : ndarray of bool of shape (n_traces,)
        The traces to replace.

    Returns
    -------
    Radargram
        `line` itself if no trace is dead, or if all are.
    """
    if dead.all() or not dead.any():
        return line
    from scipy.ndimage import distance_transform_edt

    (nearest,) = distance_transform_edt(dead, return_distances=False, return_indices=True)
    return replace(line, data=line.data[nearest])


def _name_faults(faults: NDArray[np.int8]) -> str:
    return " or ".join(TraceFault(code).name.lower() for code in np.unique(faults))


def _find_drops(
    values: NDArray[np.floating], ratio: float, is_sound: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Find the runs that stay under `ratio` times the level of the sound traces across a step."""
    is_dropped, indices = np.zeros(len(values), bool), np.arange(len(values))
    for direction in (1, -1):
        ordered = values[::direction]
        windows = sliding_window_view(ordered, _STEP_TRACES)
        levels = windows[:-_STEP_TRACES].min(axis=1)
        is_step = windows[_STEP_TRACES:].max(axis=1) < ratio * levels
        is_step &= is_sound[::direction][_STEP_TRACES - 1 : -_STEP_TRACES]
        limits = np.pad(ratio * levels * is_step, (_STEP_TRACES, _STEP_TRACES - 1))
        last_step = np.maximum.accumulate(np.where(limits > 0, indices, 0))
        last_recovery = np.maximum.accumulate(np.where(ordered < limits[last_step], 0, indices))
        is_dropped |= (last_recovery < last_step)[::direction]
    return is_dropped


def _match_direct_wave(
    unit_traces: NDArray[np.floating], norms: NDArray[np.float64], coherence: NDArray[np.floating]
) -> NDArray[np.bool_]:
    """Mark the traces that correlate with the median of the strongest coherent traces."""
    none = np.zeros(len(unit_traces), bool)
    if not len(rows := np.flatnonzero(coherence > _MIN_DIRECT_WAVE_CORRELATION**2)):
        return none
    rows = rows[norms[rows] >= np.quantile(norms[rows], 0.75)]
    candidates = unit_traces[rows[:: -(-len(rows) // _MAX_REFERENCE_TRACES)]]
    # Time zero may jump along the line, so only the largest cluster of candidates is averaged.
    is_similar = candidates @ candidates.T > _MIN_DIRECT_WAVE_CORRELATION
    if not (cluster := is_similar[is_similar.sum(axis=1).argmax()]).any():
        return none
    template = np.median(candidates[cluster], axis=0)
    matches = unit_traces @ template > _MIN_DIRECT_WAVE_CORRELATION
    return matches if matches.mean() >= _MIN_DIRECT_WAVE_FRACTION else none


def _find_frozen_traces(signal: NDArray[np.floating], flat: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Find runs of exact copies, except in noise-free simulations, where empty ground repeats."""
    changes = signal[1:] != signal[:-1]
    is_copy = np.append(False, ~changes.any(axis=1))
    if not (frozen := _select_long_runs(is_copy & ~flat, _MIN_FROZEN_REPEATS)).any():
        return frozen
    trace = signal[frozen.argmax()]
    third = max(len(trace) // 3, 1)
    if np.ptp(trace[-third:]) < _SILENT_AMPLITUDE_RATIO * np.ptp(trace):
        return np.zeros_like(frozen)
    if not (is_changing := ~is_copy[1:] & ~flat[1:] & ~flat[:-1]).any():
        return ~flat
    # Receiver noise changes the direct wave too. In a simulation, only later echoes change.
    peak = int(np.abs(trace - np.median(trace)).argmax())
    early_changes = changes[is_changing, : max(min(peak, third), _MIN_FROZEN_REPEATS)]
    return frozen if early_changes.mean() >= _MIN_CHANGED_FRACTION else np.zeros_like(frozen)


def _select_long_runs(mask: NDArray[np.bool_], min_length: int) -> NDArray[np.bool_]:
    """Keep the runs of at least `min_length` true values (a morphological opening)."""
    if mask.sum() < max(min_length, 1):
        return np.zeros_like(mask)
    is_full = sliding_window_view(mask, min_length).all(axis=1)
    return np.asarray(np.convolve(is_full, np.ones(min_length)) > 0)
