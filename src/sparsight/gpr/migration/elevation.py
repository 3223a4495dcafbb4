"""Topographic (static) correction."""

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.depth.site_fitting import estimate_velocity
from sparsight.gpr.geometry.elevations import warn_if_elevations_approximate
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.axes import check_size, replace_samples, require_dt_ns
from sparsight.gpr.processing.resampling import shift_traces
from sparsight.gpr.processing.step import Positive, processing_step
from sparsight.gpr.radargram import Radargram


@processing_step
def correct_elevation(line: Radargram, velocity_m_per_ns: Positive | None = None) -> Radargram:
    """Delay each trace by its two-way time below the highest point of the line.

    Traces are lengthened so that no sample is lost. Afterwards `stored_samples` is valid only for
    the highest trace, so this must be the last step.

    Parameters
    ----------
    line : Radargram
        A line with `elevation_m`.
    velocity_m_per_ns : float, optional
        The default is the top velocity of an earlier migration, or else `estimate_velocity`'s.

    Returns
    -------
    Radargram
        The line on one datum.
    """
    elevation_m, dt_ns = require_elevation_m(line), require_dt_ns(line, "elevation correction")
    if any(step.name == "correct_elevation" for step in line.history):
        raise InputError(
            f"{line.name}: elevation is already corrected; do so only once.",
            code="elevation-already-corrected",
        )
    if velocity_m_per_ns is None:
        return correct_elevation(line, _select_velocity(line))
    delays = 2 * (elevation_m.max() - elevation_m) / (check_velocity(velocity_m_per_ns) * dt_ns)
    n_samples = line.n_samples + np.ceil(delays.max())
    # The factor 4 covers the index array that the interpolation allocates.
    check_size(line, line.n_traces, 4 * n_samples, "check the elevations for outliers")
    return replace_samples(
        line, shift_traces(line.data, delays, int(n_samples), hold_ends=False), 0.0
    )


def require_elevation_m(line: Radargram) -> NDArray[np.float64]:
    """Return the trace elevations with gaps interpolated, or raise if there are none.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    ndarray of shape (traces,)
        Elevations in metres.
    """
    if line.elevation_m is None or not (is_known := np.isfinite(line.elevation_m)).any():
        raise InputError(
            f"{line.name}: the line has no elevations; give a topography or coordinate table.",
            code="missing-elevation",
        )
    warn_if_elevations_approximate(line)
    return np.interp(np.arange(line.n_traces), np.flatnonzero(is_known), line.elevation_m[is_known])


def _select_velocity(line: Radargram) -> float:
    for step in reversed(line.history):
        if step.name == "migrate":
            return float(np.atleast_1d(step.parameters["velocity_m_per_ns"])[0])
    return estimate_velocity(line).velocity_m_per_ns
