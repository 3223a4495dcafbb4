"""The HTML client report of a survey."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight.gpr.geometry.polylines import interpolate_polyline
from sparsight.recognition.evaluation.metrics import Evaluation
from sparsight.recognition.objects.ground_object import GroundObject, ReviewStatus
from sparsight.recognition.pipeline.survey import SurveyResult
from sparsight.recognition.types.targets import group_by_line
from sparsight.report.html.details import LengthUnit, ReportDetails
from sparsight.report.html.elevation_sections import ElevationSection
from sparsight.report.html.page import encode_figure_uri, render_template
from sparsight.report.html.plan_view import PlanView
from sparsight.report.html.slice_images import SliceImages
from sparsight.report.layout.line_previews import LinePreview
from sparsight.report.layout.slices import compute_layout_slices, select_sliceable_lines
from sparsight.report.layout.survey_layout import SurveyLayout
from sparsight.report.layout.thumbnails import Ticks, compute_tick_values

_SCRIPT_FILES = ("vendor/d3.min.js", "survey.js")
_MAX_OBJECTS, _MAX_FEATURE_SECTIONS = 20_000, 12
_TOTAL_BOXES, _MIN_BOXES_PER_LINE = 20_000, 50
_CROSSING_SAMPLES = 512
_MIN_SLICED_LINES, _MAX_SLICED_SAMPLES = 3, 500_000_000


def render_survey_page(
    layout: SurveyLayout,
    title: str,
    details: ReportDetails,
    evaluation: Evaluation | None = None,
    export_names: Sequence[str] = (),
) -> str:
    """Render the report as one page that needs no other file.

    Parameters
    ----------
    layout : SurveyLayout
        The positioned result.
    title : str
        The heading, usually the name of the site.
    details : ReportDetails
        The title block and the depth unit.
    evaluation : Evaluation, optional
        Scores against labels.
    export_names : sequence of str
        The files that are written beside the report.

    Returns
    -------
    str
        The HTML.
    """
    result, previews = layout.result, layout.previews
    objects = result.objects[:_MAX_OBJECTS]
    midpoints = [ground_object.midpoint for ground_object in objects]
    unit = details.select_depth_unit([point.depth_m for point in midpoints if point.depth_m])
    plan = PlanView.from_layout(layout)
    feature_sections = [
        (number, ground_object, section)
        for number, ground_object in enumerate(objects, 1)
        if (section := ElevationSection.from_feature(ground_object))
    ]
    near_misses = [hit for hit in result.candidates if hit.rank_score >= result.threshold / 2]
    lengths_m = [line.length_m for line in result.coverage if line.status != "failed"]
    templates = files(__package__) / "templates"
    script = "\n".join((templates / name).read_text(encoding="utf-8") for name in _SCRIPT_FILES)
    return render_template(
        "survey.html.j2",
        title=title,
        details=details,
        unit=unit,
        layout=layout,
        result=result,
        scores=evaluation and evaluation.summary(),
        plan=plan,
        slices=plan and _create_slice_images(plan, unit, objects),
        objects=[(ground_object, layout.locate_object(ground_object)) for ground_object in objects],
        midpoints=midpoints,
        is_reviewed=any(ground_object.status != ReviewStatus.DETECTED for ground_object in objects),
        object_numbers={
            hit: number
            for number, ground_object in enumerate(objects, 1)
            for hit in ground_object.hits
        },
        object_marks=_locate_object_marks(layout, objects),
        thickness_images=_render_thickness_images(result),
        feature_sections=feature_sections[:_MAX_FEATURE_SECTIONS],
        line_sections={name: ElevationSection.from_line(line) for name, line in previews.items()},
        vertical_ticks={name: _compute_vertical_ticks(layout, name, unit) for name in previews},
        reversed_lines={name for name, preview in previews.items() if _is_reversed(preview)},
        anchors={name: f"line-{number}" for number, name in enumerate(previews, 1)},
        candidates_by_line=group_by_line(near_misses),
        length_m=None if None in lengths_m else sum(filter(None, lengths_m)),
        max_boxes=max(_TOTAL_BOXES // max(len(previews), 4), _MIN_BOXES_PER_LINE),
        export_names=export_names,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _create_slice_images(
    plan: PlanView, unit: LengthUnit, objects: Sequence[GroundObject]
) -> SliceImages | None:
    """Slice a survey that covers an area, by default at the depth of its longest feature."""
    layout = plan.layout
    lines = [preview.coverage for preview in select_sliceable_lines(layout)]
    sample_count = sum((line.traces or 0) * (line.samples or 0) for line in lines)
    is_area = layout.spacing_m is not None and len(lines) >= _MIN_SLICED_LINES
    if not is_area or sample_count > _MAX_SLICED_SAMPLES:
        return None
    try:
        slices = compute_layout_slices(layout)
    except InputError as error:
        emit_warning(f"The report has no depth slice: {error}", code="slices-skipped")
        return None
    features = [ground_object for ground_object in objects if ground_object.length_m]
    longest = max(features, key=lambda feature: feature.length_m or 0, default=None)
    depth_m = longest.midpoint.depth_m if longest else None
    return SliceImages.from_slices(slices, plan, unit, depth_m)


def _render_thickness_images(result: SurveyResult) -> dict[str, str]:
    if not result.bar_sets and not result.layers:
        return {}
    from sparsight.report.figures import thickness  # Matplotlib's figures are slow to import

    figures = {}
    if result.bar_sets:
        figures["cover"] = thickness.plot_cover_map(result.bar_sets)
    if result.layers:
        figures["profiles"] = thickness.plot_layer_profiles(result.layers)
    if any(len(layer.picks) > 1 for layer in result.layers):
        figures["plan"] = thickness.plot_thickness_map(result.layers)
    return {name: encode_figure_uri(figure) for name, figure in figures.items()}


def _locate_object_marks(
    layout: SurveyLayout, objects: Sequence[GroundObject]
) -> dict[str, list[tuple[float, int]]]:
    """Return, by line, the row and number of each hit and of each crossing without a hit."""
    marks: dict[str, list[tuple[float, int]]] = {name: [] for name in layout.previews}
    for number, ground_object in enumerate(objects, 1):
        for hit in ground_object.hits:
            row = layout.previews[str(hit.line)].map_to_rows([hit])[0]
            marks[str(hit.line)].append((float(row), number))
        names = set(ground_object.supporting_lines) - {hit.line for hit in ground_object.hits}
        if not names or ground_object.kind != "linear":
            continue
        distances_m = np.append(0, ground_object.segment_lengths_m.cumsum())
        samples_m = np.linspace(0, distances_m[-1], _CROSSING_SAMPLES)
        tree = KDTree(interpolate_polyline(samples_m, distances_m, ground_object.path_m[:, :2]))
        for name in names & marks.keys():
            if track := layout.previews[name].track:
                rows = np.linspace(0, track.rows[-1], _CROSSING_SAMPLES)
                offsets_m, _ = tree.query(track.interpolate_positions(rows))
                marks[name].append((float(rows[np.argmin(offsets_m)]), number))
    return marks


def _compute_vertical_ticks(
    layout: SurveyLayout, line_name: str, unit: LengthUnit
) -> tuple[Ticks, Ticks]:
    """Return the ticks of the time axis, counted from time zero, and of the depth axis."""
    model = layout.result.site.depth_models.get(line_name)
    thumbnail = layout.previews[line_name].thumbnail
    if model is None or thumbnail is None:
        return thumbnail.time_ticks if thumbnail else [], []

    def format_ticks(values: list[float], samples: NDArray[np.float64], symbol: str) -> Ticks:
        labels = [f"{value:g} {symbol}" for value in values]
        return list(zip(thumbnail.compute_sample_offsets(samples), labels, strict=True))

    last_sample = 0.97 * thumbnail.sample_indices[-1]
    times_ns = compute_tick_values(0, float(model.compute_time_ns(last_sample)), 6)
    time_ticks = format_ticks(
        times_ns, model.time_zero_sample + np.array(times_ns) / model.dt_ns, "ns"
    )
    if model.velocity is None:
        return time_ticks, []
    depths = compute_tick_values(0, float(model.compute_depth_m(last_sample)) / unit.size_m, 6)
    depth_samples = model.compute_sample(np.array(depths) * unit.size_m)
    return time_ticks, format_ticks(depths, depth_samples, unit.symbol)


def _is_reversed(preview: LinePreview) -> bool:
    """Whether the line was walked against the coordinate axis that it mostly follows."""
    if preview.track is None:
        return False
    displacement_m = preview.track.positions[-1] - preview.track.positions[0]
    return bool(displacement_m[np.abs(displacement_m).argmax()] < 0)
