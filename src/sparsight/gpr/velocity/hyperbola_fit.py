"""Velocity of each hyperbola of a line, from a cylinder model fitted to its moveout."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.physics import LIGHT_SPEED_M_PER_NS
from sparsight.gpr.processing.direct_wave import estimate_time_zero_sample
from sparsight.gpr.processing.even_spacing import ensure_even_spacing
from sparsight.gpr.processing.orientation import orient_canonically
from sparsight.gpr.processing.pulse import compute_running_mean
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.travel_time import compute_two_way_time_ns, invert_two_way_time_m
from sparsight.gpr.velocity.diffractions import Diffractions, find_diffractions
from sparsight.gpr.velocity.estimate import HyperbolaFit
from sparsight.gpr.velocity.section import PERIOD, NormalisedSection, prepare_section

_MAX_FITS = 24
_MIN_LOG_ODDS = -3.0
_RINGING_ROWS = 3 * PERIOD
_MAX_GAIN = 1000.0
_MIN_VELOCITY_M_PER_NS = 0.025
_MIN_APEX_ROWS = PERIOD / 2
"""Shallower curves are variations of the direct wave."""
_APERTURES = (2.5, 1.0)
"""In hyperbola widths. The wider one is used if the tails can be tracked."""
_MAX_TAIL_MISFIT_ROWS = 0.35
_MIN_TAIL_COHERENCE = 0.45
_MAX_PROBABILITY = 0.999
_LAGS = np.arange(-9.0, 10.0)
_LAG_TAPER = np.cos(np.pi * _LAGS / 20) ** 2
_TRACKING_ITERATIONS = 4
_LOG_VELOCITY_OFFSETS = np.linspace(-0.7, 0.25, 77)
_RADII_WAVELENGTHS = np.array([0, 0.06, 0.14, 0.24, 0.36, 0.52, 0.75])
_RADIUS_PRIOR = (
    (_RADII_WAVELENGTHS + 0.03)
    * np.exp(-_RADII_WAVELENGTHS / 0.4)
    * np.gradient(_RADII_WAVELENGTHS)
)
_SEPARATIONS_WAVELENGTHS, _SEPARATION_PRIOR = np.array([0, 0.45, 0.9]), np.array([0.25, 0.45, 0.3])
"""Used if the file does not give the antenna separation."""
_INDEPENDENT_PICKS = 5
"""Pick errors are correlated along a hyperbola; this is the effective sample size."""
_MIN_PICK_ERROR_ROWS = 0.01


@dataclass(frozen=True)
class _Moveout:
    """Picks along one hyperbola, in the traces and rows of a section."""

    offsets: NDArray[np.float64]
    delays: NDArray[np.float64]
    weights: NDArray[np.float64]
    apex_row: float


def fit_hyperbolas(line: Radargram, antenna_height_m: float = 0.0) -> list[HyperbolaFit]:
    """Detect a line's hyperbolas and fit a velocity to each.

    The model is a cylinder of unknown radius under two separated antennas. The radius,
    which also absorbs a small unstated air gap, has a broad prior that clear tails override.

    Parameters
    ----------
    line : Radargram
        An unmigrated line with `dt_ns` and a trace spacing.
    antenna_height_m : float
        Air gap under the antennas.

    Returns
    -------
    list of HyperbolaFit
        The most probable diffractions, best first.
    """
    section = prepare_section(orient_canonically(ensure_even_spacing(line)))
    zero_row = estimate_time_zero_sample(section.line)
    # Without gain, deep hyperbolas would be suppressed as side lobes of shallow clutter.
    gains = section.estimate_background_energy(0)[:, None] ** -0.5
    gains = np.minimum(gains / gains.min(), _MAX_GAIN).astype(np.float32)
    gained = replace(section, levels=[level * gains for level in section.levels])
    diffractions = find_diffractions(gained, _MIN_VELOCITY_M_PER_NS)
    diffractions = diffractions[diffractions.row >= section.surface_row + _MIN_APEX_ROWS]
    log_odds = _estimate_log_odds(gained, diffractions)
    log_odds[_find_multiples(diffractions, log_odds > 1, zero_row)] = -np.inf
    return [
        _fit_diffraction(section, diffractions, index, zero_row, antenna_height_m, log_odds[index])
        for index in np.argsort(-log_odds)[:_MAX_FITS]
        if log_odds[index] >= _MIN_LOG_ODDS
    ]


def _estimate_log_odds(
    section: NormalisedSection, diffractions: Diffractions
) -> NDArray[np.float64]:
    """Score each curve as a diffraction against clutter, with a hand-set linear model.

    The contrast against the curve's own row separates it from the crests of a rough layer.
    """
    signal = section.levels[min(1, len(section.levels) - 1)]
    row_energy = compute_running_mean(np.median(np.abs(signal), axis=1) ** 2, PERIOD / 2, axis=0)
    row_contrast = diffractions.power / (
        row_energy.take(diffractions.row.astype(int), mode="clip") + 1e-30
    )
    return (
        12 * (diffractions.coherence - 0.42)
        + np.log(np.clip(diffractions.strength, 1e-6, 20))
        + 1.2 * np.log(np.clip(row_contrast / 2.2, 1e-6, 8))
        # A weak ripple beside a strong reflection can be coherent, but not above the noise.
        + 4 * np.log(np.clip(diffractions.significance, 1e-6, 1))
    )


def _fit_diffraction(
    section: NormalisedSection,
    diffractions: Diffractions,
    index: int,
    zero_row: float,
    height_m: float,
    log_odds: float,
) -> HyperbolaFit:
    line = section.line
    assert line.dt_ns is not None and line.dx_m is not None
    trace, row, width = (
        v[index] for v in (diffractions.trace, diffractions.row, diffractions.width)
    )
    apparent_velocity = 2 * line.dx_m / (diffractions.compute_slopes(zero_row)[index] * line.dt_ns)
    for aperture in _APERTURES[int(diffractions.coherence[index] < _MIN_TAIL_COHERENCE) :]:
        moveout = _track_moveout(section, trace, row, width, zero_row, aperture)
        time_ns = max(moveout.apex_row - zero_row, 1) * line.dt_ns
        velocity, error, misfit = _fit_cylinder(line, moveout, time_ns, apparent_velocity, height_m)
        if misfit < _MAX_TAIL_MISFIT_ROWS:
            break
    rows = np.arange(line.n_traces)
    fit = HyperbolaFit(
        line.name,
        float(np.interp(trace, rows, line.trace_indices)),
        time_ns,
        PERIOD * line.dt_ns,
        velocity,
        error,
        float(min(1 / (1 + np.exp(3 * (misfit - 0.7) - log_odds)), _MAX_PROBABILITY)),
    )
    if line.x_m is None or line.y_m is None:
        return fit
    x_m, y_m = (
        np.interp(trace + width * np.array([-2, 0, 2]), rows, v) for v in (line.x_m, line.y_m)
    )
    angle = np.arctan2(y_m[2] - y_m[0], x_m[2] - x_m[0])
    return replace(fit, position_m=(x_m[1], y_m[1]), heading=(np.cos(angle), np.sin(angle)))


def _track_moveout(
    section: NormalisedSection,
    trace: float,
    row: float,
    width: float,
    zero_row: float,
    aperture: float,
) -> _Moveout:
    """Pick each trace's delay from its phase against the stack, and iterate on a smooth curve."""
    level = int(np.clip(np.log2(width / 8), 0, len(section.levels) - 1))
    signal, stride = section.levels[level], 2**level
    columns = np.arange(signal.shape[1])
    columns = columns[np.abs(columns * stride - trace) <= aperture * width]
    widths = (columns * stride - trace) / width
    apex_time = max(row - zero_row, 0)
    curve = np.sqrt(apex_time**2 + (2 * apex_time + PERIOD) * PERIOD * widths**2) - apex_time
    basis = np.column_stack([np.ones_like(widths), widths, widths**2, np.abs(widths) ** 3])
    for iteration in range(_TRACKING_ITERATIONS):
        rows = row + curve[:, None] + _LAGS
        lower = np.clip(rows, 0, len(signal) - 2).astype(np.intp)
        fraction = rows - lower
        gather = signal[lower, columns[:, None]] * (1 - fraction)
        gather += signal[lower + 1, columns[:, None]] * fraction
        gather *= (fraction >= 0) & (fraction <= 1)
        stack = gather[np.abs(widths) <= 1].mean(axis=0)
        correlation = (gather * _LAG_TAPER) @ stack.conj()
        frequency = max(np.angle(np.vdot(stack[:-1] * _LAG_TAPER[1:], stack[1:])), 0.2)
        phase, amplitude = np.angle(correlation), np.abs(correlation)
        weights = np.minimum(2 * amplitude / (amplitude.max() or 1), 1) * np.cos(phase / 2) ** 2
        if not iteration:
            weights *= np.abs(widths) <= 1.3  # further out, the initial curve may skip a cycle
        delays, apex_delay = curve - phase / frequency, np.interp(0, widths, curve)
        weighted = basis.T * weights**2
        update = np.linalg.solve(weighted @ basis + 0.01 * np.eye(4), weighted @ (delays - curve))
        curve = curve + np.clip(basis @ update, -PERIOD / 3, PERIOD / 3)
    peak = np.maximum(np.abs(stack) - 0.7 * np.abs(stack).max(), 1e-30)
    apex_row = row + apex_delay + np.average(_LAGS, weights=peak)
    return _Moveout(widths * width, delays, weights + 1e-6, float(apex_row))


def _fit_cylinder(
    line: Radargram, moveout: _Moveout, time_ns: float, initial_velocity: float, height_m: float
) -> tuple[float, float, float]:
    """Compute the posterior velocity, its relative error and the best RMS misfit in rows."""
    assert line.dt_ns is not None and line.dx_m is not None
    log_velocities = np.log(initial_velocity) + _LOG_VELOCITY_OFFSETS
    # The axes are velocity, antenna separation, radius and trace.
    velocities = np.exp(log_velocities)[:, None, None, None]
    wavelengths_m = velocities * PERIOD * line.dt_ns
    if line.antenna_separation_m is None:
        separation_m = _SEPARATIONS_WAVELENGTHS[:, None, None] * wavelengths_m
        apex_ns, separation_prior = time_ns + separation_m / LIGHT_SPEED_M_PER_NS, _SEPARATION_PRIOR
    else:
        separation_m = np.asarray(line.antenna_separation_m)
        apex_ns, separation_prior = np.asarray(time_ns), np.ones(1)
    axis_depths_m = invert_two_way_time_m(apex_ns, velocities, separation_m, height_m)
    axis_depths_m = axis_depths_m + _RADII_WAVELENGTHS[:, None] * wavelengths_m
    times_ns = compute_two_way_time_ns(
        axis_depths_m, velocities, separation_m, height_m, moveout.offsets * line.dx_m
    )
    weights = moveout.weights
    residuals = (moveout.delays - times_ns / line.dt_ns) * weights
    # Project out a constant delay and a shift of the apex along the line.
    slope = np.gradient(times_ns[len(times_ns) * 2 // 3, 0, 0])
    nuisance = np.linalg.qr(np.column_stack([weights, weights * slope]))[0]
    residuals -= residuals @ nuisance @ nuisance.T
    misfit = (residuals**2).sum(axis=-1) / (weights @ weights)
    variance = misfit.min() + _MIN_PICK_ERROR_ROWS**2
    posterior = (
        np.exp(-_INDEPENDENT_PICKS * (misfit - misfit.min()) / (2 * variance))
        @ _RADIUS_PRIOR
        @ separation_prior
    )
    mean = np.average(log_velocities, weights=posterior)
    error = np.sqrt(np.average((log_velocities - mean) ** 2, weights=posterior))
    return float(np.exp(mean)), float(error), float(np.sqrt(misfit.min()))


def _find_multiples(
    diffractions: Diffractions, is_primary: NDArray[np.bool_], zero_row: float
) -> NDArray[np.bool_]:
    """Find ringing and surface multiples, whose extra delay would give too low a velocity."""
    is_multiple = np.zeros(len(diffractions), bool)
    times = diffractions.row - zero_row
    for index in np.flatnonzero(is_primary):
        is_below = (
            np.abs(diffractions.trace - diffractions.trace[index]) < diffractions.width[index] / 3
        )
        is_below &= times > times[index]
        orders = times / max(times[index], 1)
        is_multiple |= is_below & (
            (times < times[index] + _RINGING_ROWS) | (np.abs(orders - np.rint(orders)) < 0.15)
        )
    return is_multiple
