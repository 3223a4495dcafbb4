"""Export of a reviewed survey in every format."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sparsight._core.atomic import PathLike
from sparsight.gpr.io.layouts import project_gps_by_default
from sparsight.gpr.io.line_sources import LineSource
from sparsight.recognition.detectors.base import Detector
from sparsight.recognition.interpretation.application import apply_interpretation
from sparsight.recognition.interpretation.layers import track_reviewed_layers
from sparsight.recognition.interpretation.model import Interpretation
from sparsight.recognition.pipeline.survey import SurveyResult, examine_survey
from sparsight.recognition.types.lines import Line
from sparsight.report.exports.formats import check_exports, list_installed_formats
from sparsight.report.html.details import ReportDetails
from sparsight.report.html.survey import write_results


def export_survey(
    directory: PathLike,
    lines: Sequence[Line],
    detector: Detector,
    interpretation: Interpretation,
    *,
    exports: Collection[str] | None = None,
    min_score: float | None = None,
    velocity_m_per_ns: float | None = None,
    known_depths: PathLike | None = None,
    antenna_height_m: float = 0.0,
    antenna_separation_m: float | None = None,
    title: str = "Survey report",
    details: ReportDetails | None = None,
    model: PathLike | None = None,
    swath_m: float | None = None,
    n_jobs: int | None = None,
) -> SurveyResult:
    """Examine a survey, apply its review, and write the tables, the report and the exports.

    Parameters
    ----------
    directory : path-like
        Output directory.
    lines : sequence of LineSource or Radargram
        The lines, positioned as they were during the review.
    detector : Detector
        Its detections that match no decision are exported as "detected".
    interpretation : Interpretation
        The result of `read_interpretation`.
    exports : collection of {"dxf", "geojson", "geotiff", "kmz"}, optional
        Formats to write. By default, all that are installed and that the positions allow.
    min_score : float, optional
        As in `examine_survey`.
    velocity_m_per_ns : float, optional
        Overrides the interpretation's velocity and calibration.
    known_depths : path-like, optional
        A table of cores or trial pits, which overrides them likewise.
    antenna_height_m, antenna_separation_m : float, optional
        As in `examine_survey`.
    title, details, model, swath_m : optional
        As in `write_results`.
    n_jobs : int, optional
        Number of threads; by default all available cores.

    Returns
    -------
    SurveyResult
        The reviewed result that was written.
    """
    formats = list_installed_formats() if exports is None else exports
    check_exports(formats)
    if len(sources := [line for line in lines if isinstance(line, LineSource)]) == len(lines):
        lines = project_gps_by_default(sources)  # as the viewer does
    uses_review_velocity = velocity_m_per_ns is None and known_depths is None
    result = examine_survey(
        lines,
        detector,
        min_score=min_score,
        velocity_m_per_ns=interpretation.velocity_m_per_ns
        if uses_review_velocity
        else velocity_m_per_ns,
        known_depths=interpretation.known_depths if uses_review_velocity else known_depths,
        antenna_height_m=antenna_height_m,
        antenna_separation_m=antenna_separation_m,
        n_jobs=n_jobs,
    )
    layers = track_reviewed_layers(interpretation, lines, result.site)
    reviewed = replace(apply_interpretation(result, interpretation), layers=layers)
    write_results(
        directory,
        reviewed,
        lines,
        title=title,
        details=details,
        model=model,
        swath_m=swath_m,
        exports=formats,
    )
    return reviewed
