"""From survey lines to depth slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import check_choice, check_count, check_number
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.threads import map_threads
from sparsight.gpr.depth.model import DepthModel
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.gridding.depth_slices import DepthSlices
from sparsight.gpr.gridding.interpolation import InterpolationLimits, TraceValues
from sparsight.gpr.gridding.levelling import compute_levelling_gains, find_anomalous_backgrounds
from sparsight.gpr.gridding.line_slices import (
    LineSlices,
    Locator,
    get_line_positions,
    iter_processed_windows,
    join_windows,
    measure_background,
    slice_window,
)
from sparsight.gpr.gridding.missing_lines import predict_missing_lines
from sparsight.gpr.gridding.slice_axis import SliceAxis, SliceUnit
from sparsight.gpr.gridding.volume import create_time_axis, resample_to_times, slice_migrated_volume
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import Radargram, check_above_zero

MAX_SLICES = 512
_UNTIMED_SLICE_COUNT = 32
_LEVELLING_PERIODS = 7
_MIN_SAMPLES_PER_PERIOD = 8
_ROUND_THICKNESSES = np.outer(10.0 ** np.arange(-4, 5), [1, 2, 2.5, 5]).ravel()


def compute_slices(
    lines: Sequence[LineSource | Radargram],
    velocity_m_per_ns: float | None = None,
    *,
    site: SiteModel | None = None,
    recipe: Recipe | None = None,
    migration: Literal["auto", "none", "2d", "3d"] = "auto",
    thickness: float | None = None,
    overlap: float = 0.5,
    count: int | None = None,
    level: bool = True,
    swath_m: float | None = None,
    max_gap_m: float | None = None,
    locate: Locator = get_line_positions,
    n_jobs: int | None = None,
) -> DepthSlices:
    """Compute horizontal slices of echo amplitude from lines in any directions.

    Each line is processed, migrated, converted to its envelope and reduced to its root mean square
    in each slice. Slices are in depth if there is a velocity, and otherwise in time. A line that
    fails gives a warning and leaves its ground without data, as dead traces do.

    Parameters
    ----------
    lines : sequence of LineSource or Radargram
        Lines with map positions.
    velocity_m_per_ns : float, optional
        Velocity of the ground. By default `fit_site_model` estimates it.
    site : SiteModel, optional
        Time zeros and velocity that are already known, such as those of a detection result.
    recipe : Recipe, optional
        The processing before migration. The default decimates oversampled traces, and applies
        dewow and background removal. A ``fill_lines`` step adds predicted lines first.
    migration : {"auto", "none", "2d", "3d"}, default "auto"
        "auto" is "2d" if there is a velocity and `recipe` neither migrates nor takes the envelope.
        "3d" focuses across lines too, and needs lines about a quarter wavelength apart.
    thickness : float, optional
        In metres if there is a velocity, and otherwise in ns, or in samples without a sample
        interval. The default is a round number near one period of the pulse.
    overlap : float, default 0.5
        Fraction of each slice that the next one repeats, from 0 to 0.95.
    count : int, optional
        Number of slices. By default they reach the end of the traces. Without `thickness`, the
        traces are divided into this many.
    level : bool, default True
        Remove the gain differences between lines.
    swath_m : float, optional
        Width of the strip that each line covers. The default is the line spacing, up to 1 m.
    max_gap_m : float, optional
        Largest distance between two lines to interpolate across. The default is 1.5 line
        spacings, up to 2 m, so that a missing line stays visible.
    locate : callable, optional
        Maps a Radargram to the (n_traces, 2) positions of its traces, with NaN for traces to omit.
        The default takes `x_m` and `y_m`.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    DepthSlices
        The slices.

    Examples
    --------
    >>> from sparsight.gpr import Survey
    >>> traces = np.random.default_rng(0).standard_normal((3, 21, 64))
    >>> survey = Survey.from_grid([Radargram(data, dx_m=0.1) for data in traces], 0.4)
    >>> slices = compute_slices(survey.lines, thickness=16, overlap=0)
    >>> slices.names[1], slices.rasterise().shape
    ('16 to 32 samples', (4, 12, 24))
    """
    check_choice(migration, "migration", ("auto", "none", "2d", "3d"))
    check_above_zero(thickness=thickness, swath_m=swath_m)
    overlap = check_number(overlap, "overlap", 0, 0.95)
    count = None if count is None else check_count(count, "count")
    max_gap_m = None if max_gap_m is None else check_number(max_gap_m, "max_gap_m")
    metadata, failures = _read_metadata(lines, locate)
    readable = [line for line in lines if line.name not in failures]
    if not all(line.dt_ns for line in metadata):
        site = None
    elif site is None:
        site = fit_site_model(readable, velocity_m_per_ns, n_jobs=n_jobs)
    elif velocity_m_per_ns is not None:
        site = site.with_velocity(velocity_m_per_ns)
    if site is not None and not site.depth_models:
        site = None  # no line has usable samples; each reports its own error below
    axis = _create_axis(metadata, site, thickness, overlap, count)
    keeps_flat_targets = recipe is None and site is not None and migration != "3d"
    recipe = _create_default_recipe(site) if recipe is None else recipe
    migration = _resolve_migration(migration, axis, recipe)
    if recipe.has_cube_steps:
        predicted, site = predict_missing_lines(readable, recipe, site)
        readable += predicted
    slicer = _LineSlicer(axis, site, recipe, migration, locate, keeps_flat_targets)
    results = []
    for line, result in zip(
        readable, map_threads(slicer.slice_line, readable, n_jobs), strict=True
    ):
        if isinstance(result, InputError):
            failures[line.name] = result
        else:
            results.append(result)
    _report_failures(failures, len(results))

    sliced = [join_windows(result.windows) for result in results]
    gains = np.ones((len(sliced), axis.count), np.float32)
    if level:
        window = _count_levelling_slices(axis, site)
        gains = compute_levelling_gains([line.amplitudes for line in sliced], window)
    for line_slices, gain in zip(sliced, gains, strict=True):
        np.multiply(line_slices.amplitudes, gain, out=line_slices.amplitudes)
    if keeps_flat_targets:
        _restore_flat_targets(sliced, results, gains)
    paths = [line.positions_m for line in sliced]
    limits = InterpolationLimits.from_paths(paths, swath_m, max_gap_m)
    profiles = [TraceValues(line.positions_m, line.amplitudes) for line in sliced]
    footprint_m = limits.footprint_m
    if migration == "3d":
        signed_traces = [traces for *_, traces in results if traces is not None]
        profiles, limits = slicer.migrate_volume(paths, signed_traces, gains, limits)
    steps = [step.name for step in recipe.steps]
    steps += [f"{migration[0]}-D migration"] * (migration != "none") + ["levelling"] * level
    processing = ", ".join([*steps, "RMS of the envelope"])
    if site is not None and site.velocity is not None:
        processing += f"; depth at {site.velocity.velocity_m_per_ns:.3g} m/ns"
    failed = {name: str(error) for name, error in failures.items()}
    return DepthSlices(axis, sliced, profiles, limits, footprint_m, processing, failed)


class _LineResult(NamedTuple):
    """The processed windows of one line."""

    windows: list[LineSlices]
    backgrounds: list[NDArray[np.float32]]  # per window, if they were measured
    signed_traces: NDArray[np.float32] | None  # for 3-D migration


@dataclass(frozen=True)
class _LineSlicer:
    """The settings that all lines of a survey share."""

    axis: SliceAxis
    site: SiteModel | None
    recipe: Recipe
    migration: str
    locate: Locator
    measures_background: bool

    def slice_line(self, line: LineSource | Radargram) -> _LineResult | InputError:
        model = _get_depth_model(self.site, line.name)
        windows, signed_traces, backgrounds = [], [], []
        try:
            reader = LineReader.open_line(line)
            for window, is_dead, raw_window in iter_processed_windows(
                reader, self._build_recipe(reader), self.site
            ):
                windows.append(slice_window(window, is_dead, self.axis, model, self.locate))
                if model is not None and self.measures_background:
                    backgrounds.append(measure_background(raw_window, self.axis, model))
                if model is not None and self.migration == "3d":
                    signed_traces.append(resample_to_times(window, model, self._get_times_ns()))
                    signed_traces[-1][is_dead] = np.nan
        except InputError as error:
            return error
        return _LineResult(
            windows, backgrounds, np.concatenate(signed_traces) if signed_traces else None
        )

    def migrate_volume(
        self,
        paths: Sequence[NDArray[np.float64]],
        signed_traces: Sequence[NDArray[np.float32]],
        gains: NDArray[np.float32],
        limits: InterpolationLimits,
    ) -> tuple[list[TraceValues], InterpolationLimits]:
        """Level the signed traces in place, and slice their 3-D migration."""
        model, times_ns = self._get_reference_model(), self._get_times_ns()
        centres_ns = self.axis.convert_to_time_ns(model).mean(axis=0)
        for traces, gain in zip(signed_traces, gains, strict=True):
            traces *= np.interp(times_ns, centres_ns, gain)
        lines = list(map(TraceValues, paths, signed_traces, strict=True))
        return slice_migrated_volume(lines, times_ns, self.axis, model, limits)

    def _build_recipe(self, reader: LineReader) -> Recipe:
        if self.migration != "2d" or reader.n_traces < 2:
            return self.recipe
        height_m = self._get_reference_model().antenna_height_m
        return self.recipe.then("migrate", antenna_height_m=height_m or None)

    def _get_reference_model(self) -> DepthModel:
        assert self.site is not None and self.site.reference_model is not None
        return self.site.reference_model

    def _get_times_ns(self) -> NDArray[np.float64]:
        return create_time_axis(self.axis, self._get_reference_model())


def _restore_flat_targets(
    sliced: Sequence[LineSlices], results: Sequence[_LineResult], gains: NDArray[np.float32]
) -> None:
    """Add back, in place, the removed backgrounds that stand out from those of the survey."""
    segments, backgrounds = [], []
    for line, result, gain in zip(sliced, results, gains, strict=True):
        stops = np.cumsum([len(window.amplitudes) for window in result.windows])
        segments += np.split(line.amplitudes, stops[:-1])
        backgrounds += [background * gain for background in result.backgrounds]
    for segment, excess in zip(
        segments, find_anomalous_backgrounds(np.array(backgrounds)), strict=True
    ):
        np.hypot(segment, excess, out=segment)


def _get_depth_model(site: SiteModel | None, name: str) -> DepthModel | None:
    return None if site is None else site.depth_models.get(name, site.reference_model)


def _read_metadata(
    lines: Sequence[LineSource | Radargram], locate: Locator
) -> tuple[list[Radargram], dict[str, InputError]]:
    """Return the metadata of the lines that have positions, and the errors of the others."""
    metadata, failures = [], {}
    for line in lines:
        try:
            line_metadata = line.read_metadata() if isinstance(line, LineSource) else line
            if np.isnan(locate(line_metadata)).all():
                raise InputError(f"{line.name} has no usable trace.", code="missing-positions")
            metadata.append(line_metadata)
        except InputError as error:
            failures[line.name] = error
    if not metadata:
        _report_failures(failures, 0)
    return metadata, failures


def _report_failures(failures: dict[str, InputError], n_sliced: int) -> None:
    if not n_sliced:
        raise next(iter(failures.values()), InputError("slices need a line.", code="no-lines"))
    for error in failures.values():
        emit_warning(str(error), code=error.code)


def _create_default_recipe(site: SiteModel | None) -> Recipe:
    """Decimate oversampled traces first, which makes every later step cheaper."""
    models = [] if site is None else site.depth_models.values()
    period_samples = min((model.period_ns / model.dt_ns for model in models), default=0)
    factor = int(period_samples // _MIN_SAMPLES_PER_PERIOD)
    decimation = [("resample", {"sample_step": factor})] if factor > 1 else []
    return Recipe([*decimation, "dewow", "remove_background"])


def _resolve_migration(
    migration: str, axis: SliceAxis, recipe: Recipe
) -> Literal["none", "2d", "3d"]:
    has_velocity = axis.unit is SliceUnit.METRES
    is_final = any(step.name in ("migrate", "envelope") for step in recipe.steps)
    if migration == "none" or (migration == "auto" and (is_final or not has_velocity)):
        return "none"
    if not has_velocity:
        raise InputError(
            "migration needs a velocity and a sample interval; set `velocity_m_per_ns`.",
            code="no-velocity",
        )
    if is_final:
        raise InputError(
            "the recipe already migrates or takes the envelope; remove that step, or `migration`.",
            code="conflicting-settings",
        )
    return "3d" if migration == "3d" else "2d"


def _create_axis(
    metadata: Sequence[Radargram],
    site: SiteModel | None,
    thickness: float | None,
    overlap: float,
    count: int | None,
) -> SliceAxis:
    """Choose the unit, and the thickness and count that are not given."""
    unit = SliceUnit.SAMPLES
    if site is not None:
        unit = SliceUnit.NANOSECONDS if site.velocity is None else SliceUnit.METRES
    extent = 0.0
    for line in metadata:
        end, model = line.sample_indices[-1] + 1, _get_depth_model(site, line.name)
        if model is not None:
            is_depth = unit is SliceUnit.METRES
            end = model.compute_depth_m(end) if is_depth else model.compute_time_ns(end)
        extent = max(extent, float(end))
    if thickness is None and count is not None:
        thickness = float(f"{extent / (1 + (count - 1) * (1 - overlap)):.2g}")
    elif thickness is None:
        period = _get_period(site) or extent / _UNTIMED_SLICE_COUNT
        period = max(period, 2 * extent / MAX_SLICES / (1 - overlap))
        thickness = float(_ROUND_THICKNESSES[np.abs(np.log(_ROUND_THICKNESSES / period)).argmin()])
    step = thickness * (1 - overlap)
    n_slices = count or max(np.floor((extent - thickness) / step + 1e-6) + 1, 1)
    if n_slices > MAX_SLICES:
        raise InputError(
            f"{n_slices:.0f} slices of {thickness:g} {unit} exceed the limit of {MAX_SLICES}; "
            "increase `thickness` or decrease `overlap`.",
            code="too-many-slices",
        )
    return SliceAxis(unit, thickness, step, int(n_slices))


def _get_period(site: SiteModel | None) -> float | None:
    """Return the pulse's period in the unit of the slices."""
    if site is None or site.reference_model is None:
        return None
    scale = 1.0 if site.velocity is None else site.velocity.velocity_m_per_ns / 2
    return site.reference_model.period_ns * scale


def _count_levelling_slices(axis: SliceAxis, site: SiteModel | None) -> int:
    period = max(_get_period(site) or 0.0, axis.thickness)
    return min(round(_LEVELLING_PERIODS * period / axis.step), 2 * axis.count - 1)
