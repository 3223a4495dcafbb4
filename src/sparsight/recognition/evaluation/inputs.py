"""Alignment of detections, labels and coverage to the same lines and class names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.text.names import format_name_list, match_names
from sparsight.gpr.io.discovery import find_lines
from sparsight.recognition.labels.box_conversion import compute_trace_distances
from sparsight.recognition.labels.collection import (
    DEFAULT_RADIUS_M,
    Labels,
    normalise_name,
)
from sparsight.recognition.types.coverage import LineCoverage
from sparsight.recognition.types.targets import Target


@dataclass(frozen=True)
class EvaluationInputs:
    """Detections and labels, restricted to the labelled lines.

    Attributes
    ----------
    targets, candidates : list of Target
        Detections above and below the threshold.
    truth : list of Target
        Labels in trace and sample indices or in metres.
    coverage : list of LineCoverage
        Coverage of the labelled lines.
    lines, unlabelled_lines : list of str
        Names of the scored and the skipped lines.
    shares_classes : bool
        Whether the detections use any class name of the labels.
    """

    targets: list[Target]
    candidates: list[Target]
    truth: list[Target]
    coverage: list[LineCoverage]
    lines: list[str]
    unlabelled_lines: list[str]
    shares_classes: bool


def align_evaluation_inputs(
    targets: Sequence[Target],
    candidates: Sequence[Target],
    labels: Labels,
    coverage: Sequence[LineCoverage] | None,
    ignore_other_lines: bool,
) -> EvaluationInputs:
    """Check that detections and labels are comparable, and exclude unlabelled lines.

    Parameters
    ----------
    targets, candidates : sequence of Target
        Detections above and below the threshold.
    labels : Labels
        The ground truth.
    coverage : sequence of LineCoverage or None
        Coverage of the run, if available.
    ignore_other_lines : bool
        Drop labels of lines that `coverage` does not list instead of raising `InputError`.

    Returns
    -------
    EvaluationInputs
        The inputs with consistent line and class names.
    """
    if any(target.line is None for target in targets):
        raise InputError(
            "a detection has no line name; give a targets file from detect.",
            code="target-without-line",
        )
    detected_lines = list(dict.fromkeys(str(target.line) for target in targets))
    if coverage is None:
        # Without coverage, a labelled line with no detection counts its targets as missed.
        known = match_names(labels.lines, detected_lines)
        if detected_lines and labels.lines and not known:
            labels.select_lines(detected_lines)
        names = detected_lines + [name for name in labels.lines if name not in known]
    else:
        names = [line.line for line in coverage]
        if unlisted_lines := sorted(set(detected_lines) - set(names)):
            raise InputError(
                f"the targets name line {unlisted_lines[0]!r}, which their coverage file does not "
                "list; "
                "keep the files of one run together in their own directory.",
                code="line-not-in-coverage",
            )
    labels = labels.select_lines(names, ignore_other_lines)
    lines = labels.filter_labelled_lines(names)
    if not lines:
        raise InputError(
            f"{labels.source} labels none of these lines; check the two files.",
            code="no-labelled-line",
        )
    scored_lines = set(lines)
    scored_coverage = [line for line in coverage or () if line.line in scored_lines]
    if unexamined := [line.line for line in scored_coverage if line.status != "examined"]:
        emit_warning(
            f"{len(unexamined)} labelled lines were not fully examined "
            f"({format_name_list(unexamined)}); targets there count as missed.",
            code="unexamined-labelled-lines",
        )
    truth = _resolve_truth(labels, {line.line: line for line in scored_coverage}, targets)
    resolved = {normalise_name(name): name for name in labels.class_names}
    detections = [*targets, *candidates]
    classes_disjoint = (
        detections
        and truth
        and not any(normalise_name(target.class_name) in resolved for target in detections)
    )
    if classes_disjoint:
        emit_warning(
            f"the targets' classes (such as {detections[0].class_name!r}) are not those of "
            f"{labels.source} ({format_name_list(labels.class_names)}), so all classes are "
            "scored as one.",
            code="disjoint-classes",
        )

    def select_scored_detections(detections: Sequence[Target]) -> list[Target]:
        return [
            replace(
                target,
                class_name=resolved.get(normalise_name(target.class_name), target.class_name),
            )
            for target in detections
            if target.line in scored_lines
        ]

    unlabelled = [name for name in names if name not in scored_lines]
    return EvaluationInputs(
        select_scored_detections(targets),
        select_scored_detections(candidates),
        truth,
        scored_coverage,
        lines,
        unlabelled,
        not classes_disjoint,
    )


def _resolve_truth(
    labels: Labels, coverage: dict[str, LineCoverage], detections: Sequence[Target]
) -> list[Target]:
    shapes = {name: (line.traces, line.samples) for name, line in coverage.items()}
    if labels.relative:
        failed = {name for name, line in coverage.items() if line.status == "failed"}
        shapes |= dict.fromkeys(failed, (1, 1))  # a failed line has no detection to match
        shapes |= _read_image_shapes(
            labels, [n for n in labels.lines if None in shapes.get(n, [None])]
        )
    truth = []
    for target in labels.targets:
        n_traces, n_samples = shapes.get(str(target.line), (None, None))
        line = coverage.get(str(target.line))
        # A truncated file had more traces when it was labelled.
        is_complete = line is None or line.status == "examined"
        if n_traces is not None and (is_complete or labels.relative):
            target = labels.scale_target(target, n_traces, n_samples)
        if target.trace_start is None:
            _check_point_label(target, line if is_complete else None, detections, labels.source)
        truth.append(target)
    return truth


def _check_point_label(
    target: Target, line: LineCoverage | None, detections: Sequence[Target], source: str
) -> None:
    if target.x_m is None:
        raise InputError(
            f"{source}: the {target.class_name} on line {target.line!r} has only a trace, and a "
            "match needs a width; give trace_start and trace_end, or x_m.",
            code="label-without-width",
        )
    if detections and (
        detections[0].x_m is None or (target.line is None and detections[0].y_m is None)
    ):
        raise InputError(
            f"{source} has point labels in metres but the targets have no positions; run detect "
            "with a trace spacing, and on a grid with a line spacing or a geometry table.",
            code="targets-without-positions",
        )
    if line is not None and line.class_map:
        distance_m = compute_trace_distances(target, *line.interpolate_positions(), line.line).min()
        if distance_m > (target.radius_m or DEFAULT_RADIUS_M):
            raise InputError(
                f"{source}: the {target.class_name} at x_m = {target.x_m:g} lies {distance_m:.3g} "
                "m "
                f"outside line {line.line!r}; correct the label or the geometry.",
                code="label-outside-line",
            )


def _read_image_shapes(labels: Labels, names: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Read the shape of each named line from the images directory of a YOLO data set."""
    directory = Path(labels.source).resolve()
    candidate_directories = [
        directory.parent / "images",
        directory.parent.parent / "images" / directory.name,
    ]
    image_directories = [path for path in candidate_directories if path.is_dir()][:1]
    images = (
        {line.name: line for line in find_lines(image_directories)}
        if names and image_directories
        else {}
    )
    resolved = match_names(names, list(images))
    if missing := [name for name in names if name not in resolved]:
        raise InputError(
            f"{labels.source}: YOLO boxes need the size of line {missing[0]!r}; keep the files "
            "that detect wrote together, or give a labels.csv.",
            code="unknown-line-shape",
        )
    lines = (images[resolved[name]].read() for name in names)
    return {name: (line.n_traces, line.n_samples) for name, line in zip(names, lines, strict=True)}
