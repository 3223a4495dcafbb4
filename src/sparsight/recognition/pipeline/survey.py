"""Running a detector on every line of a survey."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sparsight._core.atomic import PathLike
from sparsight._core.diagnostics import Severity, emit_warning
from sparsight._core.errors import InputError
from sparsight._core.text.names import format_name_list
from sparsight._core.threads import map_threads
from sparsight.gpr.depth.known_depths import KnownDepth
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.layers.picks import PickedLayer
from sparsight.recognition.detectors.base import Detector, DetectorDescription
from sparsight.recognition.objects.assembly import assemble_objects
from sparsight.recognition.objects.concrete import BarSet, assign_object_numbers, find_bar_sets
from sparsight.recognition.objects.footprints import mark_feature_footprints
from sparsight.recognition.objects.ground_object import GroundObject
from sparsight.recognition.objects.merging import fuse_channels
from sparsight.recognition.pipeline.checkpoint import Checkpoint
from sparsight.recognition.pipeline.cluster import run_on_cluster
from sparsight.recognition.pipeline.scheduler import JobScheduler, run_on_threads
from sparsight.recognition.pipeline.survey_coverage import complete_coverage
from sparsight.recognition.types.coverage import LineCoverage
from sparsight.recognition.types.lines import Line, check_distinct_names
from sparsight.recognition.types.results import LineResult
from sparsight.recognition.types.targets import Target, sort_by_score
from sparsight.recognition.windows.depths import convert_target_depths, pick_target_times
from sparsight.recognition.windows.partition import RECOVERABLE_ERRORS, describe_failure

_MIN_FEATURE_SCORE = 0.1
_MIN_SEARCH_LINES = 8
"""Fewer lines may be too few for a significant track, so rows of hits are also linked."""


class SurveyFailedError(InputError):
    """No line of a survey could be examined."""


@dataclass(frozen=True)
class SurveyResult:
    """The targets and the coverage of a survey.

    Attributes
    ----------
    targets : list of Target
        The detections that score `threshold` or more, by line and then by descending score.
    candidates : list of Target
        The detections that score less.
    objects : list of GroundObject
        Linear features, and the other targets merged across channels and neighbouring lines.
    coverage : list of LineCoverage
        One for every input line, in order.
    threshold : float
        The lowest score of a target.
    class_names : list of str
        The detector's classes.
    detector : DetectorDescription
        The detector that produced the result.
    n_resumed : int
        The number of windows that were taken from the checkpoint of an earlier run.
    site : SiteModel
        The velocity, its source and uncertainty, and each line's depth model.
    layers : sequence of PickedLayer
        Layers to report with the targets. `examine_survey` picks none.
    """

    targets: list[Target]
    candidates: list[Target]
    objects: list[GroundObject]
    coverage: list[LineCoverage]
    threshold: float
    class_names: list[str]
    detector: DetectorDescription
    n_resumed: int = 0
    site: SiteModel = field(default_factory=SiteModel)
    layers: Sequence[PickedLayer] = ()

    @cached_property
    def bar_sets(self) -> list[BarSet]:
        """The rows and mats of reinforcing bars among the targets; see `find_bar_sets`."""
        return assign_object_numbers(find_bar_sets(self.targets, self.coverage), self.objects)

    @property
    def unexamined(self) -> list[LineCoverage]:
        """The lines that failed, or were examined only in part."""
        return [line for line in self.coverage if line.status != "examined"]


def examine_survey(
    lines: Sequence[Line],
    detector: Detector,
    *,
    min_score: float | None = None,
    velocity_m_per_ns: float | None = None,
    known_depths: PathLike | Sequence[KnownDepth] | None = None,
    antenna_height_m: float = 0.0,
    antenna_separation_m: float | None = None,
    n_jobs: int | None = None,
    journal: PathLike | None = None,
    scheduler: str | None = None,
) -> SurveyResult:
    """Find the targets in every line, with one window in memory per thread.

    A line that cannot be read, or that the detector refuses, is recorded as failed, and the run
    continues. If every line fails, the first cause is raised as an `InputError`.

    Parameters
    ----------
    lines : sequence of LineSource or Radargram
        Lines with distinct names.
    detector : Detector
        A fitted detector.
    min_score : float, optional
        The lowest score of a target; by default the detector's `threshold_`.
    velocity_m_per_ns : float, optional
        The velocity for depths. By default one is estimated for the site from its hyperbolas.
    known_depths, antenna_height_m, antenna_separation_m : optional
        As in `sparsight.gpr.fit_site_model`.
    n_jobs : int, optional
        The number of threads; by default all available cores.
    journal : path-like, optional
        A checkpoint file. Each finished window is appended to it, and a later call reuses those
        whose samples, positions, detector and options are unchanged. The caller removes it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers must find the files at the same paths.

    Returns
    -------
    SurveyResult
        The targets, the objects, and the coverage of every line.

    Notes
    -----
    A line that is longer than a window plus one margin is examined in windows, which depend on
    neither the threads nor the cluster.

    - A trace or patch model has windows of 4 million samples or four margins, whichever is more,
      and a margin of `reach_traces`, at least 528. The result equals that of the whole line, up to
      round-off.
    - Other detectors have windows of 2,048 traces and a margin of 656. They estimate the background
      and the noise level per window.
    - A model with a recipe has windows of 8,192 traces and a margin of 1,040. The recipe's
      estimates are per window.
    - A recipe that crops or lists traces needs the whole line, of at most 2**30 samples.

    Files over 16 MiB are never loaded whole, except images, text, MATLAB and GPZ files. An
    unreadable window is not examined, and makes its line partial. On a cluster, a dead worker's
    windows are reassigned, and a window that kills several workers is not examined. With no worker
    left, the call waits.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sparsight.gpr.simulate import Body, Grid, Material, Scene, simulate_points
    >>> pipe = Body("pipe", Material(1, 1e6), 0.6, 0, 0.12, 0.01, azimuth_deg=90)
    >>> lines = simulate_points(Scene([pipe], grid=Grid(120, 0.01)), 0)
    >>> result = examine_survey(lines, sp.recognition.UnlabelledDetector())
    >>> round(result.targets[0].x_m, 1), result.coverage[0].status
    (0.6, 'examined')
    """
    threshold = resolve_threshold(detector, min_score)
    check_distinct_names(lines)
    if scheduler is not None:
        lines = [line.make_absolute() if isinstance(line, LineSource) else line for line in lines]
    masked_lines = [detector.mask_unused_samples(line) for line in lines]
    site = fit_site_model(
        masked_lines,
        resolve_velocity(detector, velocity_m_per_ns, known_depths),
        known_depths,
        antenna_height_m=antenna_height_m,
        antenna_separation_m=antenna_separation_m,
        n_jobs=n_jobs,
    )
    checkpoint = None if journal is None else Checkpoint(journal)
    job_scheduler = JobScheduler(lines, detector, threshold, checkpoint)
    if scheduler is None:
        run_on_threads(job_scheduler, n_jobs)
    else:
        run_on_cluster(job_scheduler, scheduler)
    results = [job_scheduler.results[line.name] for line in lines]
    if all(result.coverage.status == "failed" for result in results):
        failure = results[0].coverage.diagnostics[0]
        suffix = f" (None of the {len(lines)} lines could be examined.)" if len(lines) > 1 else ""
        raise SurveyFailedError(failure.message + suffix, code=failure.code)
    results = map_threads(
        lambda pair: _pick_line_times(*pair, site),
        list(zip(masked_lines, results, strict=True)),
        n_jobs,
    )
    emit_survey_warnings(lines, results, site)
    survey = combine_line_results(lines, results, detector, threshold, site)
    survey = add_linear_features(survey, masked_lines, min_score, n_jobs)
    return replace(survey, n_resumed=job_scheduler.resumed_count)


def resolve_threshold(detector: Detector, min_score: float | None) -> float:
    """Validate the settings of a run, and choose its threshold.

    Parameters
    ----------
    detector : Detector
        Any other type is refused.
    min_score : float or None
        From 0 to 1.

    Returns
    -------
    float
        `min_score` if given, and otherwise the detector's `threshold_`.
    """
    if not isinstance(detector, Detector):
        raise InputError(
            f"a {type(detector).__name__} is not a detector; create one with train.",
            code="not-a-detector",
        )
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(
            f"`min_score` must be from 0 to 1; got {min_score}.", code="invalid-min-score"
        )
    return detector.threshold_ if min_score is None else min_score


def resolve_velocity(
    detector: Detector,
    velocity_m_per_ns: float | None,
    known_depths: PathLike | Sequence[KnownDepth] | None,
) -> float | None:
    """Choose the given velocity of a run: the run's own setting overrides the detector's.

    Parameters
    ----------
    detector : Detector
        It may hold a velocity.
    velocity_m_per_ns, known_depths : object
        As in `examine_survey`.

    Returns
    -------
    float or None
        None if the velocity is to be calibrated or estimated.
    """
    if velocity_m_per_ns is None and known_depths is None:
        return detector.get_description().velocity_m_per_ns
    return velocity_m_per_ns


def combine_line_results(
    lines: Sequence[Line],
    results: Sequence[LineResult],
    detector: Detector,
    threshold: float,
    site: SiteModel,
) -> SurveyResult:
    """Fuse the channels of a survey, apply the threshold, and merge the targets into objects.

    Parameters
    ----------
    lines : sequence of LineSource or Radargram
        The input lines.
    results : sequence of LineResult
        One for each line.
    detector : Detector
        The detector that produced them.
    threshold : float
        The lowest score of a target.
    site : SiteModel
        Converts the targets' times to depths.

    Returns
    -------
    SurveyResult
        The result of the survey.
    """
    coverage = complete_coverage(lines, results, site)
    channel_groups = _group_colocated_channels(lines, coverage)
    fused = fuse_channels(
        {r.coverage.line: convert_target_depths(r.targets, site) for r in results}, channel_groups
    )
    ranked = [target for targets in fused.values() for target in sort_by_score(targets)]
    targets = [target for target in ranked if target.rank_score >= threshold]
    candidates = [target for target in ranked if target.rank_score < threshold]
    return SurveyResult(
        targets,
        candidates,
        assemble_objects([], targets, candidates, coverage, channel_groups, link_rows=True),
        coverage,
        float(threshold),
        list(detector.classes_),
        detector.get_description(),
        site=site,
    )


def add_linear_features(
    result: SurveyResult,
    lines: Sequence[Line],
    min_score: float | None = None,
    n_jobs: int | None = None,
) -> SurveyResult:
    """Search across the lines for linear features, and mark them in the coverage.

    Parameters
    ----------
    result : SurveyResult
        The result of `combine_line_results`.
    lines : sequence of LineSource or Radargram
        The input lines.
    min_score : float, optional
        The lowest score of a feature, but at least 0.1; by default 0.5.
    n_jobs : int, optional
        The number of threads.

    Returns
    -------
    SurveyResult
        The result with new objects. It is unchanged if no line has x, y and a sample interval.
    """
    from sparsight.recognition.objects.linear_features import (
        count_searchable_lines,
        find_linear_features,
    )

    targets, candidates, coverage = result.targets, result.candidates, result.coverage
    if not (line_count := count_searchable_lines(coverage, result.site)):
        return result
    min_score = 0.5 if min_score is None else max(min_score, _MIN_FEATURE_SCORE)
    features = find_linear_features(
        lines, coverage, result.site, targets, candidates, min_score=min_score, n_jobs=n_jobs
    )
    if result.class_names == list(Detector.classes_):  # the detector does not classify
        features = [replace(feature, class_name=result.class_names[0]) for feature in features]
    channel_groups = _group_colocated_channels(lines, coverage)
    duplicate_count = sum(len(names) - 1 for names in channel_groups)
    objects = assemble_objects(
        features,
        targets,
        candidates,
        coverage,
        channel_groups,
        link_rows=line_count - duplicate_count < _MIN_SEARCH_LINES,
    )
    class_names = [*result.class_names, *(feature.class_name for feature in features)]
    return replace(
        result,
        objects=objects,
        coverage=mark_feature_footprints(coverage, objects),
        class_names=list(dict.fromkeys(class_names)),
    )


def emit_survey_warnings(
    lines: Sequence[Line], results: Sequence[LineResult], site: SiteModel
) -> None:
    """Emit the diagnostics of the input files and of the doubtful lines as warnings.

    Jobs return diagnostics instead of warning, because they may run on other machines.

    Parameters
    ----------
    lines : sequence of LineSource or Radargram
        The input lines.
    results : sequence of LineResult
        One for each line.
    site : SiteModel
        Its warnings are emitted too.
    """
    notes = {}
    for line, result in zip(lines, results, strict=True):
        for diagnostic in result.input_diagnostics:
            if diagnostic.severity is Severity.INFO:
                notes[diagnostic.code] = diagnostic.message
            elif isinstance(line, LineSource):
                emit_warning(f"{line.path}: {diagnostic.message}.", code=diagnostic.code)
    site.emit_warnings()
    if site.velocity is not None and (note := notes.get("no-sample-interval")):
        emit_warning(note, code="no-sample-interval")
    coverage = [result.coverage for result in results]
    if doubtful := [
        line for line in coverage if line.status == "examined" and not line.is_reliable
    ]:
        message = f"{doubtful[0].line}: {doubtful[0].reason}."
        if others := [line.line for line in doubtful[1:]]:
            message += f" There are doubts about {len(others)} more ({format_name_list(others)})."
        emit_warning(f"{message} See the report.", code=doubtful[0].diagnostics[0].code)


def _group_colocated_channels(
    lines: Sequence[Line], coverage: Sequence[LineCoverage]
) -> list[list[str]]:
    """Group the names of the channels that were recorded together along one track."""
    groups: dict[tuple[object, ...], list[str]] = {}
    for line, line_coverage in zip(lines, coverage, strict=True):
        segments = line_coverage.class_map
        if isinstance(line, LineSource) and line.footprint_id is not None and segments:
            ends_m = np.nan_to_num([segments[0].start_m, segments[-1].end_m])
            key = line.footprint_id, line_coverage.traces, ends_m.tobytes()
            groups.setdefault(key, []).append(line.name)
    return [names for names in groups.values() if len(names) > 1]


def _pick_line_times(line: Line, result: LineResult, site: SiteModel) -> LineResult:
    if not result.targets or (model := site.depth_models.get(line.name)) is None:
        return result
    try:
        targets = pick_target_times(result.targets, LineReader.open_line(line), model)
    except RECOVERABLE_ERRORS as error:
        failure = describe_failure(error, line.name)
        emit_warning(f"{line.name} gets no depths: {failure.message}", code=failure.code)
        return result
    return replace(result, targets=targets)
