"""Estimation of a `SiteModel` from the direct waves and hyperbolas of a survey."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike as FilePath

import numpy as np

from sparsight._core.atomic import PathLike
from sparsight._core.checks import check_number
from sparsight._core.diagnostics import Diagnostic, Severity
from sparsight._core.errors import InputError
from sparsight._core.progress import track
from sparsight._core.text.names import format_name_list
from sparsight._core.threads import get_thread_count, map_threads
from sparsight.gpr.depth.core_matching import match_known_depths
from sparsight.gpr.depth.known_depths import KnownDepth, read_known_depths
from sparsight.gpr.depth.measurement import (
    LineMeasurement,
    measure_hyperbolas,
    measure_time_zero,
)
from sparsight.gpr.depth.model import NO_VELOCITY_REMEDY
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.time_zero_diagnostics import diagnose_time_zeros
from sparsight.gpr.depth.time_zeros import reconcile_time_zeros
from sparsight.gpr.geometry.line_spacing import estimate_line_spacing_m
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.axes import require_dt_ns, require_dx_m
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.velocity.continuity import correct_for_continuity
from sparsight.gpr.velocity.estimate import HyperbolaFit, VelocityEstimate, VelocitySource
from sparsight.gpr.velocity.pooling import pool_velocity

_MAX_VELOCITY_LINES = 128
_ADJACENT_LINES = 8
_MIN_LINE_HYPERBOLAS = 3
_MIN_LINE_PROBABILITY = 0.8
_MIN_LINE_DEVIATIONS = 2.0


def fit_site_model(
    lines: Iterable[Radargram | LineSource],
    velocity_m_per_ns: float | None = None,
    known_depths: PathLike | Sequence[KnownDepth] | None = None,
    *,
    antenna_height_m: float = 0.0,
    antenna_separation_m: float | None = None,
    use_hyperbolas: bool = True,
    n_jobs: int | None = None,
) -> SiteModel:
    """Find the time zero of each line and one velocity for the site.

    The velocity is the given one, or else calibrated to known depths, or else pooled over the
    lines' hyperbolas. In the last case, a line keeps its own value only if three or more clear
    hyperbolas contradict the site's by two standard errors.

    Parameters
    ----------
    lines : iterable of Radargram or LineSource
        The survey. A line that cannot be read is skipped.
    velocity_m_per_ns : float, optional
        A known velocity.
    known_depths : path-like or sequence of KnownDepth, optional
        Cores or trial pits, or a table for `read_known_depths`.
    antenna_height_m : float
        Air gap under the antennas.
    antenna_separation_m : float, optional
        Overrides the files' antenna separation.
    use_hyperbolas : bool
        If False, the velocity is not estimated, which is faster.
    n_jobs : int or None
        Number of threads; the result does not depend on it.

    Returns
    -------
    SiteModel
        The depth model of each line.

    Notes
    -----
    Time zero is the direct wave's envelope peak, less its travel time through the air. If the
    separation is known and a slower ground wave delays the peak, the air wave's peak is
    extrapolated from the first lobe. A pick that is missing or on another lobe is corrected by
    cross-correlation with the median line of the same antenna. A shift of the direct wave along a
    line by over a fifth of a period is applied to the targets there; depth axes show the line's
    main time zero.

    Hyperbolas are found by a diffraction stack, on at most 128 lines and 8,192 traces of each, and
    ringing and multiples are dropped. Each moveout is fitted by a cylinder, with its radius and any
    unknown separation marginalised. Where apexes on three or more parallel lines are collinear,
    their direction corrects for an oblique crossing. A random-effects model with a clutter
    component pools the fits. Its standard error grows with their scatter and does not vanish with
    their number; above 30% there is no velocity.

    A depth interval combines standard errors of 0.15 periods in time (0.21 with an unknown
    separation, more without a direct wave), 1.5% in the ray model, and the velocity's. Calibration
    absorbs the error of time zero, so intervals are then narrowest near the known depths.

    A known depth must lie within 0.5 m of a trace. Without a sample or time, its reflection is the
    clearest hyperbola there, or else the strongest reflection, among the times that 0.055 to 0.17
    m/ns allow. A row more than 20% from the median velocity gives a warning, and is left out if
    most rows agree.

    Examples
    --------
    >>> from sparsight.gpr import simulate
    >>> scene = simulate.demo_scene(n_lines=2, random_state=0)
    >>> estimate = fit_site_model(simulate.simulate_scene(scene, 0)).velocity
    >>> error = estimate.velocity_m_per_ns / scene.ground.soil.velocity_m_per_ns - 1
    >>> str(estimate.source), bool(abs(error) < 0.03)
    ('hyperbolas', True)
    """
    lines = list(lines)
    known_depths = validate_depth_settings(
        velocity_m_per_ns, known_depths, antenna_height_m, antenna_separation_m
    )
    use_hyperbolas = use_hyperbolas and velocity_m_per_ns is None and known_depths is None
    velocity_lines = _select_velocity_lines(len(lines)) if use_hyperbolas else set()

    def measure_line(index: int) -> LineMeasurement | None:
        try:
            reader = LineReader.open_line(lines[index])
            measurement = measure_time_zero(reader, antenna_height_m, antenna_separation_m)
            return (
                measure_hyperbolas(reader, measurement) if index in velocity_lines else measurement
            )
        except InputError, OSError, MemoryError:  # whatever uses the line reports the cause
            return None

    step = 4 * get_thread_count(n_jobs)
    measured = {
        index: measurement
        for start in track(range(0, len(lines), step), "Measuring time zero and velocity")
        for index, measurement in enumerate(
            map_threads(measure_line, range(start, min(start + step, len(lines))), n_jobs), start
        )
        if measurement is not None
    }
    reconciled = reconcile_time_zeros(list(measured.values()))
    site = build_site_model(
        [
            measure_hyperbolas(LineReader.open_line(lines[index]), new)
            if new is not old and index in velocity_lines
            else new
            for (index, old), new in zip(measured.items(), reconciled, strict=True)
        ],
        use_hyperbolas,
    )
    if known_depths is None:
        return site if velocity_m_per_ns is None else site.with_velocity(velocity_m_per_ns)
    matched, diagnostics = match_known_depths(known_depths, lines, site.depth_models)
    site = site.calibrate(matched)
    return replace(site, diagnostics=(*diagnostics, *site.diagnostics))


def build_site_model(measurements: Sequence[LineMeasurement], use_hyperbolas: bool) -> SiteModel:
    """Pool the measurements of a survey's lines.

    Parameters
    ----------
    measurements : sequence of LineMeasurement
        With reconciled time zeros.
    use_hyperbolas : bool
        Whether to estimate the velocity from their fits.

    Returns
    -------
    SiteModel
        The depth model of each line.
    """
    models = {measurement.name: measurement.model for measurement in measurements}
    diagnostics = diagnose_time_zeros(measurements)
    if not use_hyperbolas or not measurements:
        return SiteModel(None, models, tuple(diagnostics))
    spacing_m = estimate_line_spacing_m([item.endpoints_m for item in measurements if item.fits])
    fits = correct_for_continuity([fit for item in measurements for fit in item.fits], spacing_m)
    velocity, line_estimates, own = _pool_site_and_lines(fits)
    if own:
        values = format_name_list(
            [f"{name} ({v.velocity_m_per_ns:.3f} m/ns)" for name, v in own.items()]
        )
        message = f"clear hyperbolas give these lines their own velocity: {values}."
        diagnostics.append(Diagnostic(Severity.WARNING, "line-velocity", message))
    if velocity is None and len(own) < len(models):
        cause = "no hyperbola gives a velocity"
        if not any(item.has_spacing for item in measurements):
            cause = "the velocity cannot be estimated without `dx_m`"
        message = f"{cause}, so times are given instead of depths; {NO_VELOCITY_REMEDY}."
        diagnostics.append(Diagnostic(Severity.WARNING, "no-velocity", message))
    models = {
        name: replace(model, velocity=own.get(name, velocity)) for name, model in models.items()
    }
    return SiteModel(velocity, models, tuple(diagnostics), line_estimates)


def _pool_site_and_lines(
    fits: Sequence[HyperbolaFit],
) -> tuple[VelocityEstimate | None, dict[str, VelocityEstimate], dict[str, VelocityEstimate]]:
    """Estimate the site velocity, each line's alone, and those that replace the site's."""
    fits_by_line = defaultdict(list)
    for fit in fits:
        fits_by_line[fit.line_name].append(replace(fit, weight=1.0))
    estimates, reliable = {}, {}
    for name, line_fits in fits_by_line.items():
        if (estimate := pool_velocity(line_fits)) is not None:
            estimates[name] = estimate
            clear_count = sum(fit.probability >= _MIN_LINE_PROBABILITY for fit in line_fits)
            if min(clear_count, len(estimate.traces)) >= _MIN_LINE_HYPERBOLAS:
                reliable[name] = replace(estimate, source=VelocitySource.LINE_HYPERBOLAS)
    # Lines that contradict the median line are left out, or they would widen the site's error.
    ranked = sorted(reliable.values(), key=lambda estimate: estimate.velocity_m_per_ns)
    outliers = {n for n, v in reliable.items() if _are_inconsistent(v, ranked[len(ranked) // 2])}
    velocity = pool_velocity([fit for fit in fits if fit.line_name not in outliers])
    own = {n: v for n, v in reliable.items() if velocity is None or _are_inconsistent(v, velocity)}
    return velocity, estimates, own


def _select_velocity_lines(n_lines: int) -> set[int]:
    """Select evenly spread groups of adjacent lines, which continuity needs."""
    if n_lines <= _MAX_VELOCITY_LINES:
        return set(range(n_lines))
    starts = np.linspace(0, n_lines - _ADJACENT_LINES, _MAX_VELOCITY_LINES // _ADJACENT_LINES)
    return {round(start) + offset for start in starts for offset in range(_ADJACENT_LINES)}


def _are_inconsistent(first: VelocityEstimate, second: VelocityEstimate) -> bool:
    error = np.hypot(first.uncertainty_m_per_ns, second.uncertainty_m_per_ns)
    return bool(
        abs(first.velocity_m_per_ns - second.velocity_m_per_ns) > _MIN_LINE_DEVIATIONS * error
    )


def estimate_velocity(line: Radargram, antenna_height_m: float = 0.0) -> VelocityEstimate:
    """Estimate the velocity from the hyperbolas of one line, as `fit_site_model` does.

    Parameters
    ----------
    line : Radargram
        An unmigrated line with `dt_ns` and a trace spacing.
    antenna_height_m : float
        Air gap under the antennas.

    Returns
    -------
    VelocityEstimate
        The velocity, its standard error, and the hyperbolas that support it.

    Raises
    ------
    InputError
        If the line has no clear hyperbola.
    """
    require_dt_ns(line, "velocity estimation")
    if line.along_m is None:
        require_dx_m(line, "velocity estimation")
    reader = LineReader.open_line(line)
    measurement = measure_hyperbolas(reader, measure_time_zero(reader, antenna_height_m))
    if (velocity := pool_velocity(measurement.fits)) is None:
        raise InputError(
            f"{line.name}: no clear hyperbola gives a velocity; {NO_VELOCITY_REMEDY}.",
            code="no-velocity",
        )
    return velocity


def validate_depth_settings(
    velocity_m_per_ns: float | None,
    known_depths: PathLike | Sequence[KnownDepth] | None,
    antenna_height_m: float,
    antenna_separation_m: float | None,
) -> Sequence[KnownDepth] | None:
    """Validate the settings of `fit_site_model`, and read its table of known depths.

    Parameters
    ----------
    velocity_m_per_ns, known_depths, antenna_height_m, antenna_separation_m : object
        As in `fit_site_model`.

    Returns
    -------
    sequence of KnownDepth or None
        The known depths.
    """
    check_number(antenna_height_m, "`antenna_height_m`", 0, 1000)
    if antenna_separation_m is not None:
        check_number(antenna_separation_m, "`antenna_separation_m`", 0, 1000)
    if velocity_m_per_ns is not None:
        check_velocity(velocity_m_per_ns)
        if known_depths is not None:
            raise InputError(
                "`velocity_m_per_ns` and `known_depths` are mutually exclusive; give only one.",
                code="conflicting-settings",
            )
    if isinstance(known_depths, str | FilePath):
        return read_known_depths(known_depths)
    return known_depths
