"""The kernel of horizon tracking: receding-horizon dynamic programming.

The score of a sample is its amplitude in the phase of the seed, relative to the reflector's and
saturated, so a stronger neighbour attracts the path no more than its own reflector does. The
look-ahead is long enough to cross a diffraction tail. It is too short to repay the cost of crossing
the opposite lobe, so the path does not skip a cycle.
"""

import numpy as np
from numpy.typing import NDArray

from sparsight._core.jit import kernel

_HORIZON_TRACES, _COMMIT_TRACES = 24, 6
_MAX_STEP_PERIODS = 0.2
_OPPOSITE_PHASE_WEIGHT = 6.0
_SATURATION_RATIO = 0.7
_BEND_COST = 6.0
"""Per period by which a step differs from the recent slope."""
_MIN_AMPLITUDE_RATIO, _MIN_REACQUISITION_RATIO = 0.35, 0.55
_MIN_SEED_RATIO = 0.2
_MIN_SIGNAL_TO_NOISE = 2.5
_AMPLITUDE_RATE, _SLOPE_RATE = 0.03, 0.08
_MAX_GAP_OFFSET_PERIODS = 0.4
_MAX_GAP_DIP_PERIODS = 1.0
_SHORT_GAP_TRACES = 12
_FLAT_SLOPE_PERIODS = 0.01


@kernel
def follow_phase(
    signal: NDArray[np.complex64],
    noise: NDArray[np.float64],
    period: float,
    seed_column: int,
    seed_value: complex,
    columns: NDArray[np.float64],
) -> None:
    """Follow a reflector from the first row to the last.

    Parameters
    ----------
    signal : ndarray of complex of shape (n_traces, n_samples)
        The analytic signal.
    noise : ndarray of shape (n_samples,)
        The noise envelope.
    period : float
        The dominant period, in samples.
    seed_column : int
        The reflector's sample in the first row.
    seed_value : complex
        The analytic signal there, which gives its amplitude and phase.
    columns : ndarray of shape (n_traces,)
        Output: the sample in each row, or NaN.
    """
    trace_count, sample_count = signal.shape
    amplitude = abs(seed_value)
    rotation = seed_value.conjugate() / amplitude
    path = np.empty(_HORIZON_TRACES, np.int64)
    columns[:] = np.nan
    columns[0] = seed_column
    row, column, last_row, last_column = 0, seed_column, 0, seed_column
    slope = mean_slope = 0.0
    while row + 1 < trace_count:
        gap = row - last_row
        if gap > _SHORT_GAP_TRACES:
            # After a long gap, a dipping reflector cannot be told from its neighbours.
            is_dipping = abs(mean_slope) > _FLAT_SLOPE_PERIODS * period
            if is_dipping and abs(mean_slope) * gap > _MAX_GAP_DIP_PERIODS * period:
                return
            slope = mean_slope if is_dipping else 0.0
        if gap:
            column = min(max(round(last_column + slope * gap), 0), sample_count - 1)
        length = min(_HORIZON_TRACES, trace_count - 1 - row)
        scale = rotation / (_SATURATION_RATIO * amplitude)
        _find_best_path(signal[row + 1 : row + 1 + length], scale, period, column, slope, path)
        for index in range(min(_COMMIT_TRACES, length)):
            row, column = row + 1, path[index]
            gap, value = row - last_row, (signal[row, column] * rotation).real
            ratio = _MIN_AMPLITUDE_RATIO if gap <= _SHORT_GAP_TRACES else _MIN_REACQUISITION_RATIO
            offset = abs(column - last_column - slope * gap)
            if (
                value < max(ratio * amplitude, _MIN_SIGNAL_TO_NOISE * noise[column])
                or (gap > 1 and offset > max(_MAX_GAP_OFFSET_PERIODS * period, 1.0))
                or column in (0, sample_count - 1)
            ):
                continue
            step = (column - last_column) / gap
            slope += _SLOPE_RATE * (step - slope)
            mean_slope += max(1 / row, _SLOPE_RATE / 8) * (step - mean_slope)
            amplitude += _AMPLITUDE_RATE * (min(value, 2 * amplitude) - amplitude)
            amplitude = max(amplitude, _MIN_SEED_RATIO * abs(seed_value))
            columns[row], last_row, last_column = column, row, column


@kernel
def _find_best_path(
    signal: NDArray[np.complex64],
    scale: complex,
    period: float,
    start_column: int,
    slope: float,
    path: NDArray[np.int64],
) -> None:
    """Fill `path` with the column of each row on the best path from `start_column`."""
    length, sample_count = signal.shape
    max_step = max(round(_MAX_STEP_PERIODS * period), 1)
    # Columns are padded by `max_step` on both sides, so that no step needs a bounds check.
    totals = np.full((length + 1, sample_count + 2 * max_step), -np.inf)
    totals[0, start_column + max_step] = 0.0
    bend_costs = np.empty(2 * max_step + 1)
    for shift in range(len(bend_costs)):
        bend_costs[shift] = _BEND_COST * abs(max_step - shift - slope) / period
    for row in range(length):
        radius = (row + 1) * max_step
        first, stop = max(start_column - radius, 0), min(start_column + radius + 1, sample_count)
        best, values = totals[row + 1, first + max_step : stop + max_step], signal[row, first:stop]
        for shift in range(len(bend_costs)):
            previous, bend_cost = totals[row, first + shift :], bend_costs[shift]
            for index in range(len(best)):
                total = previous[index] - bend_cost
                best[index] = total if total > best[index] else best[index]
        for index in range(len(best)):
            value = values[index] * scale
            # Saturating the envelope, not the real part, keeps the maximum on the seed's phase.
            score = value.real / np.sqrt(max(value.real**2 + value.imag**2, 1.0))
            best[index] += score if score > 0 else _OPPOSITE_PHASE_WEIGHT * score
    column = int(np.argmax(totals[length])) - max_step
    for row in range(length - 1, -1, -1):
        path[row] = column
        best_shift, best_total = max_step, -np.inf
        for shift in range(len(bend_costs)):
            if totals[row, column + shift] - bend_costs[shift] > best_total:
                best_shift, best_total = shift, totals[row, column + shift] - bend_costs[shift]
        column += best_shift - max_step
