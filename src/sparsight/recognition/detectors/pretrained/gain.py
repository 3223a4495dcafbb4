"""Time gain for lines that were recorded without any."""

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.processing.pulse import compute_median, compute_running_mean

_MAX_TRACES = 256
_DEWOW_PERIODS, _SMOOTHING_PERIODS = 2, 4
_DECAY_RANGE = (40.0, 120.0)
"""The gain is phased in over this range of the peak-to-minimum ratio of the echo level."""
_LEVEL_FLOOR = 0.03


def compensate_attenuation(
    data: NDArray[np.floating], period_samples: float
) -> NDArray[np.floating]:
    """Equalise the echo level over time, if it falls so steeply that no gain has been applied.

    Without gain, shallow clutter is far stronger than deep targets, which then score low.

    Parameters
    ----------
    data : ndarray of shape (n_traces, n_samples)
        The samples.
    period_samples : float
        The pulse period.

    Returns
    -------
    ndarray of shape (n_traces, n_samples)
        `data` itself if the level falls by less than a factor of 40.
    """

    def remove_wow(traces: NDArray[np.floating]) -> NDArray[np.floating]:
        return traces - compute_running_mean(traces, _DEWOW_PERIODS * period_samples, axis=1)

    echoes = remove_wow(data[:: max(1, len(data) // _MAX_TRACES)].astype(np.float64))
    power = ((echoes - compute_median(echoes)) ** 2).mean(axis=0)
    level = np.sqrt(
        np.abs(compute_running_mean(power, _SMOOTHING_PERIODS * period_samples, axis=0))
    )
    peak = int(level.argmax())
    if level[peak] <= _DECAY_RANGE[0] * level[peak:].min():
        return data
    level /= level[peak]
    level[:peak] = 1
    exponent = np.interp(-np.log(level.min() + 1e-12), np.log(_DECAY_RANGE), (0, 1))
    return remove_wow(data) * ((level + _LEVEL_FLOOR) ** -exponent).astype(np.float32)
