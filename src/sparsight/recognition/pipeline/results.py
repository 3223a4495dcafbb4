"""The tables of a results directory."""

import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight._core.outputs import OutputDirectory
from sparsight._core.version import __version__
from sparsight.recognition.evaluation.metrics import Evaluation, evaluate
from sparsight.recognition.labels.tables import read_labels, read_targets, write_targets
from sparsight.recognition.objects.tables import write_objects, write_vertices
from sparsight.recognition.pipeline.coverage_tables import (
    CLASS_MAP_FILE,
    COVERAGE_FILE,
    RUN_FILE,
    read_coverage,
    write_class_maps,
    write_coverage,
)
from sparsight.recognition.pipeline.survey import SurveyResult

TARGETS_FILE, CANDIDATES_FILE = "targets.csv", "candidates.csv"
# What release 0.1.0 wrote, without a manifest.
_RUN_KEYS = {"version", "detector", "threshold", "classes", "samples"}
_LEGACY_TABLES = (
    TARGETS_FILE,
    CANDIDATES_FILE,
    "objects.csv",
    COVERAGE_FILE,
    CLASS_MAP_FILE,
    RUN_FILE,
)
_LEGACY_EXPORTS = (
    "targets.geojson",
    "objects.geojson",
    "coverage.geojson",
    "plan.dxf",
    "slices.tif",
)


def _write_run_record(path: Path, result: SurveyResult) -> None:
    record = {
        "version": __version__,
        "detector": result.detector.to_dict(),
        "threshold": result.threshold,
        "classes": result.class_names,
        "depth": result.site.to_dict(),
        "samples": {line.line: line.samples for line in result.coverage if line.samples},
    }
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


TABLE_WRITERS: dict[str, Callable[[Path, SurveyResult], None]] = {
    TARGETS_FILE: lambda path, result: write_targets(path, result.targets),
    CANDIDATES_FILE: lambda path, result: write_targets(path, result.candidates),
    "objects.csv": lambda path, result: write_objects(path, result.objects),
    "vertices.csv": lambda path, result: write_vertices(path, result.objects),
    COVERAGE_FILE: lambda path, result: write_coverage(path, result.coverage),
    CLASS_MAP_FILE: lambda path, result: write_class_maps(path, result.coverage),
    RUN_FILE: _write_run_record,
}


def open_results_directory(
    directory: PathLike, inputs: Iterable[PathLike] = (), movable_names: Collection[str] = ()
) -> OutputDirectory:
    """Open a directory for the tables, the report and the exports of a survey.

    Parameters
    ----------
    directory : path-like
        A new directory, or one with the results of any release.
    inputs : iterable of path-like
        Files that must not be overwritten.
    movable_names : collection of str
        As for `OutputDirectory`.

    Returns
    -------
    OutputDirectory
        The directory.
    """
    output = OutputDirectory(directory, "results", inputs, movable_names=movable_names)
    if not output.has_manifest and _read_json_object(output.path / RUN_FILE).keys() >= _RUN_KEYS:
        output.adopt_files(_LEGACY_TABLES)
        digests = _read_json_object(output.path / "exports.json").get("files")
        if isinstance(digests, dict):
            exports = [name for name in _LEGACY_EXPORTS if name in digests]
            output.adopt_files(["exports.json", "report.html", *exports], digests)
    return output


def write_tables(directory: PathLike, result: SurveyResult, *, keep_report: bool = False) -> None:
    """Write the tables of a result, all or none, without its report.

    Parameters
    ----------
    directory : path-like
        The output directory. It is created if necessary.
    result : SurveyResult
        The result of `examine_survey`.
    keep_report : bool, default False
        Keep the report and the exports in the directory, because they are of the same run.
        By default they are removed.

    Notes
    -----
    Unknown cells are empty. The tables have these columns.

    - targets.csv and candidates.csv, by line and then best first: line, class, score, trace,
      sample, trace_start, trace_end, sample_start, sample_end, x_m, y_m, depth_m,
      depth_uncertainty_m, time_ns, elevation_m, surface_elevation_m, velocity_m_per_ns,
      velocity_source, apparent_velocity_m_per_ns and polarity. The source is given, known-depths,
      hyperbolas or line-hyperbolas.
    - objects.csv, best first: object, kind, class, score, x_m, y_m, depth_m, length_m, x_start_m,
      y_start_m, x_end_m, y_end_m, hits, lines, depth_uncertainty_m, elevation_m, time_ns,
      bridged_length_m, status and note. The kind is object or linear, and only the latter has ends
      and a length.
    - coverage.csv: line, status, traces, length_m (as examined), reason, searched_top_m,
      searched_bottom_m, searched_top_ns and searched_bottom_ns. If less was searched than recorded,
      the reason states it too.
    - class_maps.csv, with a row for each run of traces: line, class, trace_start, trace_end
      (excluded), x_start_m, y_start_m, x_end_m and y_end_m. The class is "none" for clutter, and
      empty where the traces were not examined. The trace method gives each trace its own class; the
      other detectors mark the middle half of each target's box.
    """
    output = open_results_directory(directory)
    with output.stage_files(TABLE_WRITERS, replace_all=not keep_report) as paths:
        for name, write_table in TABLE_WRITERS.items():
            write_table(paths[name], result)


def retire_results(directory: PathLike, line_names: Collection[str]) -> None:
    """Move earlier results aside if they claim to cover a line on which a rerun has failed.

    Parameters
    ----------
    directory : path-like
        The output directory of the failed run.
    line_names : collection of str
        Its lines.
    """
    with suppress(InputError):  # The caller reports the failure of the run, not of this cleanup.
        if any(line.line in line_names for line in read_coverage(directory) or ()):
            open_results_directory(directory).retire_files()


def _read_json_object(path: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def evaluate_file(
    targets: PathLike,
    labels: PathLike,
    *,
    radius_m: float | None = None,
    ignore_other_lines: bool = False,
) -> Evaluation:
    """Score a targets file, with the coverage and the candidates in the same directory.

    Parameters
    ----------
    targets : path-like
        A targets table.
    labels : path-like
        A labels table, or a directory of YOLO files.
    radius_m : float, optional
        The matching tolerance of position labels that have no radius.
    ignore_other_lines : bool, default False
        Drop the labels of lines that are not in the survey, instead of raising `InputError`.

    Returns
    -------
    Evaluation
        As from `evaluate`.
    """
    path = Path(targets)
    detections, candidates_path = read_targets(path), path.with_name(CANDIDATES_FILE)
    has_candidates = path.name == TARGETS_FILE and candidates_path.is_file()
    return evaluate(
        detections,
        read_labels(labels),
        candidates=read_targets(candidates_path) if has_candidates else (),
        coverage=read_coverage(path.parent),
        radius_m=radius_m,
        ignore_other_lines=ignore_other_lines,
    )
