"""Conversion between stored sample indices, two-way time and depth."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.axes import get_time_zero_sample, require_dt_ns
from sparsight.gpr.processing.direct_wave import (
    compute_air_time_samples,
    is_direct_wave_removed,
    pick_direct_wave,
)
from sparsight.gpr.processing.pulse import estimate_dominant_period
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.travel_time import compute_two_way_time_ns, invert_two_way_time_m
from sparsight.gpr.velocity.estimate import VelocityEstimate, VelocitySource

NO_VELOCITY_REMEDY = "set `velocity_m_per_ns`, or give cores or trial pits in `known_depths`"
_Z_95 = 1.96
_UNKNOWN_SEPARATION_ERROR_PERIODS = 0.15
_PICK_ERROR_PERIODS = 0.07
_RELATIVE_MODEL_ERROR = 0.015


class TimeZeroSource(StrEnum):
    """Where a line's time zero comes from."""

    DIRECT_WAVE = "direct-wave"
    SURVEY = "survey"
    """The direct wave of the other lines from the same antenna."""
    HEADER = "header"
    FIRST_SAMPLE = "first-sample"


_TIME_ERRORS_PERIODS = {
    TimeZeroSource.DIRECT_WAVE: 0.15,
    TimeZeroSource.SURVEY: 0.2,
    TimeZeroSource.HEADER: 0.4,
    TimeZeroSource.FIRST_SAMPLE: 1.0,
}
"""Standard error of a two-way time, including that of the reflection's pick."""


@dataclass(frozen=True, eq=False)
class DepthModel:
    """The relation between time and depth on one line.

    Sample indices are those of the stored file, so one model serves the raw line and every
    processed version of it: pass ``line.sample_indices``. Depth is that of the top of a target
    below the surface, from the envelope peak of its reflection.

    Attributes
    ----------
    time_zero_sample : float
        Stored sample index at which the envelope peak of the pulse left the transmitter.
    dt_ns : float
        Interval of the stored samples.
    period_ns : float
        Period of the pulse.
    velocity : VelocityEstimate or None
        None if unknown; only times are then available.
    antenna_separation_m : float or None
        If None, it is taken as zero and the uncertainty is wider.
    antenna_height_m : float
        Air gap under the antennas.
    time_zero_source : TimeZeroSource
        The evidence for `time_zero_sample`.
    direct_wavelet : ndarray of shape (samples,) or None
        The line's median direct wave, against which drift is measured.
    wavelet_start_sample : int
        Stored index of the first sample of `direct_wavelet`.

    Examples
    --------
    >>> model = DepthModel(20.0, 0.1, 2.0, VelocityEstimate(0.1))
    >>> round(float(model.compute_depth_m(160)), 3), round(float(model.compute_sample(0.7)), 1)
    (0.7, 160.0)
    """

    time_zero_sample: float
    dt_ns: float
    period_ns: float
    velocity: VelocityEstimate | None = None
    antenna_separation_m: float | None = None
    antenna_height_m: float = 0.0
    time_zero_source: TimeZeroSource = TimeZeroSource.DIRECT_WAVE
    direct_wavelet: NDArray[np.floating] | None = field(default=None, repr=False)
    wavelet_start_sample: int = field(default=0, repr=False)

    def compute_time_ns(self, sample: ArrayLike) -> NDArray[np.float64]:
        """Convert stored sample indices to two-way time.

        Parameters
        ----------
        sample : array_like
            Stored sample indices.

        Returns
        -------
        ndarray
            Time from time zero; negative before it.
        """
        return (np.asarray(sample, float) - self.time_zero_sample) * self.dt_ns

    def compute_depth_m(self, sample: ArrayLike) -> NDArray[np.float64]:
        """Convert stored sample indices to depth.

        Parameters
        ----------
        sample : array_like
            Stored sample indices.

        Returns
        -------
        ndarray
            Depth; zero for samples before the surface reflection.
        """
        return self.convert_time_to_depth_m(self.compute_time_ns(sample))

    def compute_sample(self, depth_m: ArrayLike) -> NDArray[np.float64]:
        """Convert depth to stored sample indices.

        Parameters
        ----------
        depth_m : array_like
            Depth below the surface, zero or more.

        Returns
        -------
        ndarray
            Fractional stored sample indices.
        """
        return self.time_zero_sample + self.convert_depth_to_time_ns(depth_m) / self.dt_ns

    def convert_time_to_depth_m(self, time_ns: ArrayLike) -> NDArray[np.float64]:
        """Convert two-way time to depth.

        Parameters
        ----------
        time_ns : array_like
            Time from time zero.

        Returns
        -------
        ndarray
            Depth below the surface.
        """
        velocity = self._require_velocity().velocity_m_per_ns
        return invert_two_way_time_m(time_ns, velocity, *self._get_geometry_m())

    def convert_depth_to_time_ns(self, depth_m: ArrayLike) -> NDArray[np.float64]:
        """Convert depth to two-way time.

        Parameters
        ----------
        depth_m : array_like
            Depth below the surface, zero or more.

        Returns
        -------
        ndarray
            Time from time zero.
        """
        velocity = self._require_velocity().velocity_m_per_ns
        return compute_two_way_time_ns(depth_m, velocity, *self._get_geometry_m())

    def compute_uncertainty_m(self, time_ns: ArrayLike) -> NDArray[np.float64]:
        """Compute the half-width of the 95% interval of a depth.

        Parameters
        ----------
        time_ns : array_like
            Two-way time of the reflection.

        Returns
        -------
        ndarray
            The half-width. It excludes any error in a given velocity.
        """
        estimate, depth_m = self._require_velocity(), self.convert_time_to_depth_m(time_ns)
        velocity, geometry_m = estimate.velocity_m_per_ns, self._get_geometry_m()
        relative_error = np.hypot(estimate.uncertainty_m_per_ns / velocity, _RELATIVE_MODEL_ERROR)
        # The conversion is not linear, so take the larger side of each interval.
        signs = np.reshape([-_Z_95, _Z_95], (2,) + (1,) * depth_m.ndim)
        errors_m = (
            np.abs(invert_two_way_time_m(times, velocities, *geometry_m) - depth_m).max(axis=0)
            for times, velocities in (
                (np.add(time_ns, signs * self._compute_time_error_ns(time_ns)), velocity),
                (time_ns, velocity * np.exp(signs * relative_error)),
            )
        )
        return np.asarray(np.hypot(*errors_m))

    def _compute_time_error_ns(self, time_ns: ArrayLike) -> NDArray[np.float64]:
        """Compute the standard error of a two-way time, from time zero and from the pick."""
        unknown_separation = _UNKNOWN_SEPARATION_ERROR_PERIODS * (self.antenna_separation_m is None)
        periods = np.hypot(_TIME_ERRORS_PERIODS[self.time_zero_source], unknown_separation)
        velocity = self._require_velocity()
        if velocity.source == VelocitySource.KNOWN_DEPTHS:
            # Calibration cancels the error of time zero at the time of the known depths.
            leverage = 1 - np.divide(time_ns, velocity.times_ns.mean())
            periods = np.hypot(_PICK_ERROR_PERIODS, leverage * periods)
        return np.asarray(periods * self.period_ns)

    def _get_geometry_m(self) -> tuple[float, float]:
        return self.antenna_separation_m or 0.0, self.antenna_height_m

    def _require_velocity(self) -> VelocityEstimate:
        if self.velocity is None:
            raise InputError(f"depth needs a velocity; {NO_VELOCITY_REMEDY}.", code="no-velocity")
        return self.velocity


def create_depth_model(
    line: Radargram,
    velocity_m_per_ns: float | VelocityEstimate | None = None,
    antenna_height_m: float = 0.0,
) -> DepthModel:
    """Create the depth model of one line. For a survey, use `fit_site_model`.

    Time zero is from the direct wave; failing that from the header, or else the first sample.

    Parameters
    ----------
    line : Radargram
        A raw or processed line with `dt_ns`.
    velocity_m_per_ns : float or VelocityEstimate, optional
        Velocity of the ground. Without it the model gives only times.
    antenna_height_m : float
        Air gap under the antennas; by default the line's.

    Returns
    -------
    DepthModel
        The model, in the line's stored sample indices.
    """
    dt_ns, period = require_dt_ns(line, "depth"), estimate_dominant_period(line)
    indices = line.sample_indices
    stride = float(indices[1] - indices[0]) if line.n_samples > 1 else 1.0
    peak, wavelet, wavelet_start = None, None, 0
    if not is_direct_wave_removed(line):
        peak, median_trace = pick_direct_wave(line)
    if line.direct_wave_ns is not None:
        if peak is not None and abs(peak - line.direct_wave_ns / dt_ns) > period / 4:
            peak = None  # processing removed or changed the direct wave
        has_wavelet, peak = peak is not None, line.direct_wave_ns / dt_ns
    else:
        has_wavelet = peak is not None
    if peak is None:
        origin = get_time_zero_sample(line)
        has_header = line.time_zero_ns is not None and origin < line.n_samples
        source = TimeZeroSource.HEADER if has_header else TimeZeroSource.FIRST_SAMPLE
        origin = origin if origin < line.n_samples else 0.0
    else:
        origin, source = peak - compute_air_time_samples(line), TimeZeroSource.DIRECT_WAVE
        if has_wavelet and stride == 1:
            wavelet_start = max(0, round(peak - period))
            wavelet = median_trace[wavelet_start : round(peak + 0.6 * period) + 2].copy()
    if velocity_m_per_ns is None or isinstance(velocity_m_per_ns, VelocityEstimate):
        velocity = velocity_m_per_ns
    else:
        velocity = VelocityEstimate(check_velocity(velocity_m_per_ns))
    return DepthModel(
        float(indices[0] + stride * origin),
        dt_ns / stride,
        period * dt_ns,
        velocity,
        line.antenna_separation_m,
        antenna_height_m or line.antenna_height_m or 0.0,
        source,
        wavelet,
        round(indices[0]) + wavelet_start,
    )
