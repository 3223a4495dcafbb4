"""Automatic picking of layers on every line of a survey."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.progress import track
from sparsight.gpr.depth.model import NO_VELOCITY_REMEDY, DepthModel
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.layers.picks import LayerPicks, PickedLayer
from sparsight.gpr.layers.tracking import AnalyticSection
from sparsight.gpr.processing.axes import require_dt_ns
from sparsight.gpr.radargram import Radargram

_SEARCH_FRACTION = 0.3
_BLOCK_TRACES = 32
"""The median of a block keeps layers and rejects hyperbolas."""
_DIRECT_WAVE_PERIODS = 1.25
_MIN_SEED_SIGNAL_TO_NOISE = 3.0
_MIN_SEED_SURVEY_RATIO = 0.5
_MIN_SEED_PEAK_RATIO = 0.005
"""Relative to the line's strongest arrival; weaker ripples are the tail of that arrival."""
_MIN_SEED_PHASE_COSINE = 0.3
_CONSTANT_TIME_PERIODS = 0.25


@dataclass(frozen=True, eq=False)
class LayerSurvey:
    """The result of `pick_layers`.

    Attributes
    ----------
    layers : list of PickedLayer
        From the top down.
    site : SiteModel
        The time zeros and the velocity that were used.
    failed : dict of str to str
        Why each line that could not be picked failed, by name.
    """

    layers: list[PickedLayer]
    site: SiteModel
    failed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Seed:
    """An envelope peak of the median trace of one block, with spreading loss compensated."""

    rows: range
    column: int
    time_ns: float
    value: complex


def pick_layers(
    lines: Sequence[Radargram | LineSource],
    depths_m: Sequence[float] = (),
    *,
    times_ns: Sequence[float] = (),
    site: SiteModel | None = None,
) -> LayerSurvey:
    """Pick continuous reflectors on every line, and leave gaps where they are absent.

    The strongest laterally continuous reflections within 30% of each expected time become seeds
    for `track_layer`'s algorithm. A seed must have the polarity and at least half the amplitude
    that the layer has in the rest of the survey.

    Parameters
    ----------
    lines : sequence of Radargram or LineSource
        The survey. Each line is loaded whole.
    depths_m : sequence of float, optional
        The approximate depth of the base of each layer.
    times_ns : sequence of float, optional
        The same as two-way times. If neither is given, the strongest reflector is picked.
    site : SiteModel, optional
        From `fit_site_model`, which is called with its defaults if this is None.

    Returns
    -------
    LayerSurvey
        One layer for each depth and time.
    """
    if not all(0 < value < np.inf for value in (*depths_m, *times_ns)):
        raise InputError(
            f"`depths_m` and `times_ns` must be positive; got {[*depths_m, *times_ns]}.",
            code="invalid-layer-depth",
        )
    site = site or fit_site_model(lines)
    seeds: dict[str, list[_Seed]] = {}
    failed: dict[str, str] = {}
    for line in track(lines, "Finding reflectors"):
        try:
            loaded, model = _load_line(line, site)
            seeds[line.name] = _find_seeds(AnalyticSection.from_line(loaded), loaded, model)
        except InputError as error:
            if len(failed) + 1 == len(lines):
                raise
            failed[line.name] = str(error)
    if (reference := site.reference_model) is None or (depths_m and site.velocity is None):
        raise InputError(
            f"`depths_m` needs a velocity; {NO_VELOCITY_REMEDY}, or give `times_ns`.",
            code="no-velocity",
        )
    expected_ns = [*times_ns, *(float(reference.convert_depth_to_time_ns(d)) for d in depths_m)]
    expected_ns = sorted(expected_ns) or [_find_strongest_time_ns(seeds, reference.period_ns)]
    selections = [_select_seeds(seeds, time_ns, expected_ns) for time_ns in expected_ns]
    picks: list[dict[str, LayerPicks]] = [{} for _ in selections]
    for line in track([line for line in lines if line.name in seeds], "Tracking layers"):
        loaded, model = _load_line(line, site)
        section = AnalyticSection.from_line(loaded)
        for selection, layer_picks in zip(selections, picks, strict=True):
            columns = _track_seeds(section, selection[line.name])
            samples = np.interp(columns, np.arange(loaded.n_samples), loaded.sample_indices)
            layer_picks[line.name] = LayerPicks.from_samples(loaded, samples, model)
    if not (depths_m or times_ns):
        _warn_if_constant(picks[0], reference.period_ns)
    layers = [PickedLayer(f"layer {number}", item) for number, item in enumerate(picks, 1)]
    return LayerSurvey(layers, site, failed)


def _warn_if_constant(picks: dict[str, LayerPicks], period_ns: float) -> None:
    times_ns = np.concatenate([line_picks.time_ns for line_picks in picks.values()])
    if len(times_ns := times_ns[np.isfinite(times_ns)]):
        lower_ns, median_ns, upper_ns = np.quantile(times_ns, [0.25, 0.5, 0.75])
        if upper_ns - lower_ns < _CONSTANT_TIME_PERIODS * period_ns:
            emit_warning(
                f"the strongest reflector stays at {median_ns:.3g} ns, as a level layer does, but "
                "so does antenna ringing; check it, and choose a layer with `depths_m`.",
                code="constant-reflector",
            )


def _load_line(line: Radargram | LineSource, site: SiteModel) -> tuple[Radargram, DepthModel]:
    loaded = line.read() if isinstance(line, LineSource) else line
    require_dt_ns(loaded, "layer picking")
    if (model := site.depth_models.get(line.name)) is None:
        raise InputError(f"{line.name}: its time zero could not be found.", code="no-time-zero")
    return loaded, model


def _find_seeds(section: AnalyticSection, line: Radargram, model: DepthModel) -> list[_Seed]:
    from scipy.signal import find_peaks

    times_ns, seeds = model.compute_time_ns(line.sample_indices), []
    surface_ns = float(model.convert_depth_to_time_ns(0)) if model.velocity else 0.0
    is_below_surface = times_ns > surface_ns + _DIRECT_WAVE_PERIODS * model.period_ns
    is_below_surface[-round(section.period / 2) :] = False
    for rows in np.array_split(np.arange(line.n_traces), max(line.n_traces // _BLOCK_TRACES, 1)):
        block = section.signal[rows]
        trace = np.median(block.real, axis=0) + 1j * np.median(block.imag, axis=0)
        envelope = np.abs(trace)
        floor = np.maximum(
            _MIN_SEED_SIGNAL_TO_NOISE * section.noise, _MIN_SEED_PEAK_RATIO * envelope.max()
        )
        columns, properties = find_peaks(envelope, height=floor, prominence=0)
        is_distinct = properties["prominences"] > envelope[columns] / 4
        seeds += [
            _Seed(range(rows[0], rows[-1] + 1), column, times_ns[column], value)
            for column in columns[is_distinct & is_below_surface[columns]].tolist()
            for value in [complex(trace[column] * np.sqrt(times_ns[column]))]
        ]
    return seeds


def _find_strongest_time_ns(seeds: dict[str, list[_Seed]], period_ns: float) -> float:
    """Find the mode of the seeds' times, weighted by amplitude; infinity if there is no seed."""
    from scipy.ndimage import gaussian_filter1d

    pooled = [seed for line_seeds in seeds.values() for seed in line_seeds]
    if not pooled:
        return np.inf
    bin_ns = period_ns / 4
    bins = [round(seed.time_ns / bin_ns) for seed in pooled]
    histogram = np.bincount(bins, [abs(seed.value) for seed in pooled])
    return float(gaussian_filter1d(histogram, 2, mode="constant").argmax() * bin_ns)


def _select_seeds(
    seeds: dict[str, list[_Seed]], expected_ns: float, all_expected_ns: Sequence[float]
) -> dict[str, list[_Seed]]:
    """Keep each block's strongest seed near a time, if it resembles the survey's best seeds."""
    candidates: dict[str, list[_Seed]] = {}
    for name, line_seeds in seeds.items():
        by_block = {
            seed.rows: seed
            for seed in sorted(line_seeds, key=lambda seed: abs(seed.value))
            if abs(seed.time_ns / expected_ns - 1) <= _SEARCH_FRACTION
            and min(all_expected_ns, key=lambda time_ns: abs(time_ns - seed.time_ns)) == expected_ns
        }
        candidates[name] = sorted(by_block.values(), key=lambda seed: -abs(seed.value))
    values = np.array([seed.value for line_seeds in candidates.values() for seed in line_seeds])
    if not len(values):
        return candidates
    amplitude = np.quantile(np.abs(values), 0.75)
    phase = np.angle(values[np.abs(values) >= amplitude].sum())
    return {
        name: [
            seed
            for seed in line_seeds
            if abs(seed.value) >= _MIN_SEED_SURVEY_RATIO * amplitude
            and np.cos(np.angle(seed.value) - phase) >= _MIN_SEED_PHASE_COSINE
        ]
        for name, line_seeds in candidates.items()
    }


def _track_seeds(section: AnalyticSection, seeds: Sequence[_Seed]) -> NDArray[np.float64]:
    """Track from the strongest seed, and then from each seed that lies in a remaining gap."""
    columns = np.full(len(section.signal), np.nan)
    for seed in seeds:
        if np.isfinite(columns[seed.rows.start : seed.rows.stop]).mean() > 0.25:
            continue
        values = section.signal[seed.rows.start : seed.rows.stop, seed.column]
        # The seed is put on the trace nearest the block's median, and so not under a bar.
        median = np.median(values.real) + 1j * np.median(values.imag)
        row = seed.rows[int(np.abs(values - median).argmin())]
        picked = np.flatnonzero(np.isfinite(columns))
        start = int(picked[picked < row].max(initial=0))
        stop = int(picked[picked > row].min(initial=len(columns) - 1)) + 1
        columns = np.where(
            np.isnan(columns), section.follow_seed(row, seed.column, start, stop), columns
        )
    return columns
