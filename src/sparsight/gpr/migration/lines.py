"""Two-dimensional migration of one line."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight.gpr.depth.site_fitting import estimate_velocity
from sparsight.gpr.migration.elevation import require_elevation_m
from sparsight.gpr.migration.fourier import compute_aperture_traces, migrate_in_blocks
from sparsight.gpr.migration.origin import shift_origin, split_time_zero
from sparsight.gpr.physics import LIGHT_SPEED_M_PER_NS, check_velocity
from sparsight.gpr.processing.axes import (
    check_size,
    require_dt_ns,
    require_dx_m,
)
from sparsight.gpr.processing.direct_wave import estimate_time_zero_sample, record_direct_wave
from sparsight.gpr.processing.even_spacing import ensure_even_spacing
from sparsight.gpr.processing.pulse import estimate_dominant_period
from sparsight.gpr.processing.step import NonNegative, Positive, processing_step
from sparsight.gpr.radargram import Radargram

_UNKNOWN_SEPARATION_PERIODS = 0.35
"""A typical antenna separation flattens a hyperbola as much as this extra delay does."""


@processing_step
def migrate(
    line: Radargram,
    velocity_m_per_ns: Positive | Sequence[Positive] | None = None,
    method: Literal["stolt", "phase-shift", "kirchhoff"] | None = None,
    boundaries_m: Sequence[Positive] | None = None,
    antenna_height_m: NonNegative = 0.0,
    topography: bool = True,
) -> Radargram:
    """Collapse diffraction hyperbolas and move dipping reflectors to their true position.

    The image keeps the line's time axis, as vertical two-way time. Unevenly spaced traces are
    resampled first. Times count from the depth model's time zero,
    and earlier samples are unchanged.

    Parameters
    ----------
    line : Radargram
        The input line.
    velocity_m_per_ns : float or sequence of float, optional
        One velocity, or one per layer from the top down. By default `estimate_velocity` finds it,
        and the history records the value.
    method : {"stolt", "phase-shift", "kirchhoff"}, optional
        The default is "phase-shift" for layers, "kirchhoff" for a raised antenna, else "stolt".
    boundaries_m : sequence of float, optional
        Depths of the interfaces between layers.
    antenna_height_m : float
        Air gap under the antenna, by default the line's; Kirchhoff only.
    topography : bool
        Whether Kirchhoff migration uses the line's elevations. Each image trace still starts at its
        own surface; `correct_elevation` then puts them on one datum.

    Returns
    -------
    Radargram
        The image.

    Notes
    -----
    Level reflectors keep their amplitude and phase. Transforms are padded against wrap-around and
    computed in float32 blocks, so time and memory are linear in line length. If the antenna
    separation is unknown, hyperbolas are focused from 0.35 periods before time zero, which allows
    for a typical separation and moves no apex. Kirchhoff migration takes the trace spacing as
    horizontal, and the ground under a raised antenna as level.

    Examples
    --------
    >>> line = Radargram(np.eye(32), dt_ns=0.1, dx_m=0.02, time_zero_ns=0.0)
    >>> migrate(line, 0.1).history[-1].name
    'migrate'
    """
    dt_ns = require_dt_ns(line, "migration")
    line = record_direct_wave(ensure_even_spacing(line))
    dx_m = require_dx_m(line, "migration")
    if velocity_m_per_ns is None:
        estimated = estimate_velocity(line, antenna_height_m).velocity_m_per_ns
        return migrate(line, estimated, method, boundaries_m, antenna_height_m, topography)
    has_origin = line.direct_wave_ns is not None or line.time_zero_ns is not None
    if not has_origin and any(step.name == "remove_background" for step in line.history):
        emit_warning(
            f"{line.name}: background removal erased the direct wave, so times count from the "
            "first sample; put correct_time_zero before remove_background.",
            code="direct-wave-removed",
        )
    velocities, boundaries = _validate_layers(velocity_m_per_ns, boundaries_m)
    if method in (None, "kirchhoff") and len(velocities) == 1:
        antenna_height_m = antenna_height_m or line.antenna_height_m or 0.0
    engine = _select_method(method, len(velocities) > 1, antenna_height_m > 0)
    first_sample, zero_sample = split_time_zero(
        _estimate_origin_sample(line), line.n_samples, line.name
    )
    slopes = 2 * dx_m / (velocities * dt_ns)
    aperture = compute_aperture_traces(line.n_samples - first_sample, slopes.min())
    remedy = "check the trace spacing, the sample interval and time zero"
    check_size(line, line.n_traces + aperture, line.n_samples - first_sample, remedy)
    data = shift_origin(line.data, first_sample).astype(np.float32, copy=False)

    if engine == "stolt":
        from sparsight.gpr.migration.stolt import migrate_stolt

        image = migrate_in_blocks(
            lambda block: migrate_stolt(block, slopes.tolist(), zero_sample, None), data, aperture
        )
    elif engine == "phase-shift":
        from sparsight.gpr.migration.phase_shift import migrate_phase_shift

        bottoms = np.cumsum(2 * np.diff(boundaries, prepend=0) / velocities[:-1]) / dt_ns
        sample_slopes = slopes[
            np.searchsorted(bottoms, np.arange(data.shape[1]) - zero_sample - 0.5)
        ]
        image = migrate_in_blocks(
            lambda block: migrate_phase_shift(block, sample_slopes, zero_sample, None),
            data,
            aperture,
        )
    else:
        from sparsight.gpr.migration.kirchhoff import KirchhoffGeometry, migrate_kirchhoff

        geometry = KirchhoffGeometry(
            slope=float(slopes[0]),
            air_samples=2 * antenna_height_m / LIGHT_SPEED_M_PER_NS / dt_ns,
            air_velocity_ratio=LIGHT_SPEED_M_PER_NS / float(velocities[0]),
            heights=2 * _get_relative_elevation_m(line, topography) / (velocities[0] * dt_ns),
        )
        image = migrate_kirchhoff(data, geometry, zero_sample, estimate_dominant_period(line), None)
    image = shift_origin(image, -first_sample).astype(line.data.dtype, copy=False)
    image[:, : max(first_sample, 0)] = line.data[:, : max(first_sample, 0)]
    return replace(line, data=image)


def _validate_layers(
    velocity_m_per_ns: float | Sequence[float], boundaries_m: Sequence[float] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    velocities = np.array(
        [check_velocity(velocity) for velocity in np.atleast_1d(velocity_m_per_ns)]
    )
    boundaries = np.array(boundaries_m or [], dtype=np.float64)
    if len(velocities) != len(boundaries) + 1 or (np.diff(boundaries) <= 0).any():
        raise InputError(
            f"migrate got {len(velocities)} velocities and boundaries_m = {boundaries.tolist()}; "
            "give rising depths, one fewer than the velocities.",
            code="invalid-layers",
        )
    return velocities, boundaries


def _select_method(method: str | None, is_layered: bool, has_antenna_height: bool) -> str:
    method = method or (
        "phase-shift" if is_layered else "kirchhoff" if has_antenna_height else "stolt"
    )
    if is_layered and method != "phase-shift":
        raise InputError(
            f"{method} migration takes one velocity; use 'phase-shift' for layers.",
            code="unsupported-method",
        )
    if has_antenna_height and method != "kirchhoff":
        raise InputError(
            f"{method} migration takes no antenna height; use 'kirchhoff' with one velocity, "
            "or make the air the first layer.",
            code="unsupported-method",
        )
    return method


def _get_relative_elevation_m(line: Radargram, topography: bool) -> NDArray[np.float64]:
    is_corrected = any(step.name == "correct_elevation" for step in line.history)
    if not topography or is_corrected or line.elevation_m is None:
        return np.zeros(line.n_traces)
    elevation_m = require_elevation_m(line)
    return elevation_m - elevation_m.min()


def _estimate_origin_sample(line: Radargram) -> float:
    """Estimate the sample from which a zero-offset hyperbola best matches the recorded one."""
    time_zero = estimate_time_zero_sample(line)
    if line.direct_wave_ns is None or line.antenna_separation_m is not None:
        return time_zero
    return time_zero - _UNKNOWN_SEPARATION_PERIODS * estimate_dominant_period(line)
