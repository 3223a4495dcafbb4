"""Detection of linear features across the lines of a survey."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from sparsight._core.diagnostics import emit_warning
from sparsight._core.progress import track
from sparsight._core.threads import get_thread_count, map_threads
from sparsight.gpr.depth.model import DepthModel
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.geometry.polylines import measure_distances, sample_polyline, simplify_polyline
from sparsight.gpr.gridding.plan_grid import rotate_positions
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.velocity.estimate import VelocityEstimate
from sparsight.recognition.objects.evidence import compute_log_odds
from sparsight.recognition.objects.focus_peaks import FocusPeaks, extract_focus_peaks
from sparsight.recognition.objects.ghosts import find_ghost_paths
from sparsight.recognition.objects.ground_object import GroundObject, Vertex, create_vertex
from sparsight.recognition.objects.joining import join_paths, snap_to_junctions
from sparsight.recognition.objects.local_spacing import SpacingMap
from sparsight.recognition.objects.multi_view import classify_views
from sparsight.recognition.objects.path_scores import calibrate_scores
from sparsight.recognition.objects.paths import (
    FeaturePath,
    centre_between_lobes,
    smooth_track,
    trim_faint_ends,
)
from sparsight.recognition.objects.tracking import Floats, TrackModel, TrackNodes, find_tracks
from sparsight.recognition.types.coverage import LineCoverage
from sparsight.recognition.types.index_mapping import map_from_stored
from sparsight.recognition.types.lines import Line
from sparsight.recognition.types.targets import Target
from sparsight.recognition.windows.partition import RECOVERABLE_ERRORS

UNCLASSIFIED = "unclassified"
"""The class of a linear feature in which the detector found no candidate."""

_DEFAULT_VELOCITY_M_PER_NS = 0.1
_BAND_PERIOD_RATIO = 1.4
_SURFACE_MARGIN_PERIODS = 0.1
_MIN_TRACK_SCORE, _MIN_TRACK_NODES = 5.0, 3

_MIN_ALIGNMENT_HITS = 3
_VERTEX_TOLERANCE_WAVELENGTHS = 0.3
_HIT_RADIUS_WAVELENGTHS, _HIT_RADIUS_PERIODS = 1.0, 1.5


@dataclass(frozen=True)
class _Band:
    """The lines of one antenna, and the units in which they are searched."""

    line_indices: list[int]
    model: DepthModel
    wavelength_m: float
    surface_time: float  # in periods; earlier tracks follow surface roughness
    total_length: float
    spacing_map: SpacingMap

    @property
    def units(self) -> Floats:
        """The wavelength along x and y, and the period."""
        return np.array([self.wavelength_m, self.wavelength_m, self.model.period_ns])


def count_searchable_lines(coverage: Sequence[LineCoverage], site: SiteModel) -> int:
    """Count the lines that can contribute to the search across lines.

    Parameters
    ----------
    coverage : sequence of LineCoverage
        The lines of a survey.
    site : SiteModel
        Their depth models.

    Returns
    -------
    int
        The lines with a sample interval and examined traces at known x and y, for the antenna
        that has most. It is 0 if no two tracks are within 16 wavelengths of each other.
    """
    return max((len(band.line_indices) for band in _group_by_band(coverage, site)), default=0)


def find_linear_features(
    lines: Sequence[Line],
    coverage: Sequence[LineCoverage],
    site: SiteModel,
    targets: Sequence[Target] = (),
    candidates: Sequence[Target] = (),
    *,
    min_score: float = 0.5,
    n_jobs: int | None = None,
) -> list[GroundObject]:
    """Find pipes, bars and cables by accumulating sub-threshold evidence across lines.

    Each line is migrated, and every local maximum of its envelope gets a likelihood ratio from its
    contrast. A Viterbi search sums these along smooth paths in x, y and time. A feature must cross
    lines at 27 degrees or more.

    Parameters
    ----------
    lines : sequence of LineSource or Radargram
        The survey, whose samples are read again in windows.
    coverage : sequence of LineCoverage
        One for each line. Only examined traces are used.
    site : SiteModel
        Time zeros and the velocity. Without a velocity, 0.1 m/ns is used for migration and the
        vertices have times but no depths.
    targets, candidates : sequence of Target, optional
        Detections above and below the detector's threshold. Both decide a feature's class;
        targets on a feature become its `hits`.
    min_score : float, default 0.5
        The lowest probability of a listed feature.
    n_jobs : int, optional
        Thread count.

    Returns
    -------
    list of GroundObject
        Linear features by descending score.
    """
    detections = [*targets, *candidates]
    table = np.array([(item.x_m, item.y_m, item.time_ns) for item in detections], float)
    table = table.reshape(-1, 3)
    located = np.flatnonzero(np.isfinite(table).all(axis=1))

    bands = _group_by_band(coverage, site)
    results = [
        (band, *result)
        for band in bands
        for result in _search_band(band, lines, coverage, site, min_score, n_jobs)
    ]
    if not results:
        return []
    if len(bands) > 1:  # several antennas show the same features
        paths = [
            replace(path, points=path.points * band.units / bands[-1].units, amplitude=1.0)
            for band, path, _ in results
        ]
        results = [
            result
            for result, is_ghost in zip(results, find_ghost_paths(paths), strict=True)
            if not is_ghost
        ]

    owners = np.full(len(detections), -1)
    owners[located] = _assign_detections(
        table[located], [(band, path) for band, path, _ in results]
    )
    members: list[list[int]] = [[] for _ in results]
    for index in np.flatnonzero(owners >= 0).tolist():
        members[owners[index]].append(index)
    features = []
    for (band, path, peaks), indices in zip(results, members, strict=True):
        hit_indices = [index for index in indices if index < len(targets)]
        path = _align_to_hits(path, table[hit_indices] / band.units)
        features.append(
            GroundObject(
                classify_views(detections[index] for index in indices) if indices else UNCLASSIFIED,
                float(expit(path.score)),
                _create_vertices(path, peaks, band),
                [detections[index] for index in hit_indices],
                [coverage[index].line for index in np.unique(peaks.line_indices[path.nodes])],
            )
        )
    return [features[index] for index in np.argsort([-path.score for _, path, _ in results])]


def _group_by_band(coverage: Sequence[LineCoverage], site: SiteModel) -> list[_Band]:
    """Cluster the searchable lines by increasing pulse period; omit bands of isolated tracks."""
    models = {
        index: site.depth_models[line.line]
        for index, line in enumerate(coverage)
        if line.line in site.depth_models
        and any(segment.is_examined and segment.has_position for segment in line.class_map)
    }
    if not models:
        return []
    indices = sorted(models, key=lambda index: models[index].period_ns)
    log_ratios = np.diff(np.log([models[index].period_ns for index in indices]))
    bands = []
    for group in np.split(indices, np.flatnonzero(log_ratios > math.log(_BAND_PERIOD_RATIO)) + 1):
        model = replace(models[group[len(group) // 2]], velocity=site.velocity)
        velocity = (
            model.velocity.velocity_m_per_ns if model.velocity else _DEFAULT_VELOCITY_M_PER_NS
        )
        wavelength_m = velocity * model.period_ns
        tracks = [_extract_track(coverage[index]) / wavelength_m for index in group]
        length = sum(measure_distances(points)[-1] for points in tracks)
        surface_ns = replace(model, velocity=VelocityEstimate(velocity)).convert_depth_to_time_ns(0)
        surface_time = float(surface_ns) / model.period_ns + _SURFACE_MARGIN_PERIODS
        line_indices = sorted(group.tolist())
        bands.append(
            _Band(line_indices, model, wavelength_m, surface_time, length, SpacingMap(tracks))
        )
    return [band for band in bands if band.spacing_map.has_parallel_tracks]


def _search_band(
    band: _Band,
    lines: Sequence[Line],
    coverage: Sequence[LineCoverage],
    site: SiteModel,
    min_score: float,
    n_jobs: int | None,
) -> list[tuple[FeaturePath, FocusPeaks]]:
    """Return paths whose score is the posterior log odds of a feature."""

    def extract_line_peaks(index: int) -> list[FocusPeaks]:
        segments, model = coverage[index].class_map, site.depth_models[coverage[index].line]
        examined = np.repeat(
            [s.is_examined for s in segments], [s.trace_end - s.trace_start for s in segments]
        )
        try:
            reader = LineReader.open_line(lines[index]).select_range(0, len(examined))
        except RECOVERABLE_ERRORS as error:
            message = f"{coverage[index].line} is left out of the search across lines: {error}"
            emit_warning(message, code="line-not-searched")
            return []
        zero_sample = float(map_from_stored(model.time_zero_sample, reader.metadata.stored_samples))
        period_samples = band.model.period_ns / (reader.metadata.dt_ns or model.dt_ns)
        return extract_focus_peaks(
            reader, index, examined, zero_sample, period_samples, band.wavelength_m
        )

    parts, step = [], 4 * get_thread_count(n_jobs)
    for start in track(range(0, len(band.line_indices), step), "Searching across lines"):
        for line_parts in map_threads(
            extract_line_peaks, band.line_indices[start : start + step], n_jobs
        ):
            parts += line_parts
    if not any(len(part.times) for part in parts):
        return []
    peaks = FocusPeaks.concatenate_parts(parts)
    positions = peaks.positions_m / band.wavelength_m
    log_odds = compute_log_odds(peaks, band.total_length)
    # float32 states need coordinates near the origin. With axes along the lines, the result does
    # not depend on the bearing of the survey.
    origin = positions.mean(axis=0)
    angle = np.angle(np.exp(4j * peaks.headings).sum()) / 4
    angle += math.pi / 2 * round((peaks.headings[0] - angle) / (math.pi / 2))
    nodes = TrackNodes(
        rotate_positions(positions - origin, -math.degrees(angle)),
        peaks.times,
        peaks.headings - angle,
        *band.spacing_map.look_up_spacings(positions, peaks.headings),
        peaks.phases,
        log_odds,
    )

    def restore_map_axes(path: FeaturePath) -> FeaturePath:
        map_positions = origin + rotate_positions(path.points[:, :2], math.degrees(angle))
        return replace(path, points=np.column_stack([map_positions, path.points[:, 2]]))

    tracks = find_tracks(nodes, _MIN_TRACK_SCORE, TrackModel())
    paths = [
        smooth_track(node_track, nodes, peaks.amplitudes)
        for node_track in (trim_faint_ends(item, peaks.amplitudes) for item in tracks)
        if len(node_track.nodes) >= _MIN_TRACK_NODES
        and np.median(peaks.times[node_track.nodes]) > band.surface_time
    ]
    paths = [
        path for path, is_ghost in zip(paths, find_ghost_paths(paths), strict=True) if not is_ghost
    ]
    search_cost = math.log(len(log_odds))  # the prior odds against a feature at any one peak
    paths = centre_between_lobes(paths, nodes, peaks.amplitudes, search_cost)
    paths = join_paths(paths, search_cost + _MIN_TRACK_SCORE)
    paths = calibrate_scores(paths, nodes, peaks)
    paths = snap_to_junctions([path for path in paths if path.score >= logit(min_score)])
    return [(restore_map_axes(path), peaks) for path in paths]


def _extract_track(line: LineCoverage) -> Floats:
    ends_m = [(s.start_m, s.end_m) for s in line.class_map if s.has_position]
    return np.reshape(ends_m, (-1, 2))


def _assign_detections(points: Floats, paths: Sequence[tuple[_Band, FeaturePath]]) -> list[int]:
    """Return the index of the path that passes through each x, y and time, or -1."""
    radii = np.array([_HIT_RADIUS_WAVELENGTHS, _HIT_RADIUS_WAVELENGTHS, _HIT_RADIUS_PERIODS])
    units = radii * np.max([band.units for band, _ in paths], axis=0)
    samples = [sample_polyline(path.points, 0.25) * band.units / units for band, path in paths]
    owners = np.repeat([*range(len(paths)), -1], [*map(len, samples), 1])
    return owners[
        KDTree(np.concatenate(samples)).query(points / units, distance_upper_bound=1)[1]
    ].tolist()


def _align_to_hits(path: FeaturePath, hit_points: Floats) -> FeaturePath:
    """Shift a path by the median time residual of its hits, so that both give one depth."""
    if len(hit_points) < _MIN_ALIGNMENT_HITS:
        return path
    samples = sample_polyline(path.points, 0.25)
    nearest = KDTree(samples[:, :2]).query(hit_points[:, :2])[1]
    shift = np.median(hit_points[:, 2] - samples[nearest, 2])
    return replace(path, points=path.points + np.array([0, 0, shift]))


def _create_vertices(path: FeaturePath, peaks: FocusPeaks, band: _Band) -> tuple[Vertex, ...]:
    """Simplify each run of supported or bridged segments, and convert times to depths."""
    boundaries = [0, *np.flatnonzero(np.diff(path.is_bridged)) + 1, len(path.is_bridged)]
    parts, is_bridged = [], []
    for start, stop in pairwise(boundaries):
        run = path.points[start : stop + 1]
        # Half the time in periods is the depth in wavelengths.
        indices = simplify_polyline(run * (1, 1, 0.5), _VERTEX_TOLERANCE_WAVELENGTHS)[:-1]
        parts.append(run[indices])
        is_bridged += [bool(path.is_bridged[start])] * len(indices)
    x_m, y_m, times_ns = (np.vstack([*parts, path.points[-1]]) * band.units).T
    depths_m = uncertainties_m = np.full(len(x_m), np.nan)
    if band.model.velocity is not None:
        depths_m = band.model.convert_time_to_depth_m(times_ns)
        uncertainties_m = band.model.compute_uncertainty_m(times_ns)
    nearest = KDTree(peaks.positions_m[path.nodes]).query(np.column_stack([x_m, y_m]))[1]
    elevations_m = peaks.surface_elevations_m[path.nodes[nearest]] - depths_m
    rows = np.column_stack([x_m, y_m, depths_m, elevations_m, times_ns, uncertainties_m])
    return tuple(
        create_vertex(*row, is_bridged=flag)
        for row, flag in zip(rows, [*is_bridged, False], strict=True)
    )
