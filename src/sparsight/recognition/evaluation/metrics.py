"""Detection metrics: average precision, confusion matrices, rates and bootstrap intervals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.diagnostics import emit_warning
from sparsight.recognition.evaluation.halos import HaloScores, score_halos
from sparsight.recognition.evaluation.inputs import EvaluationInputs, align_evaluation_inputs
from sparsight.recognition.evaluation.matching import (
    ANY_CLASS,
    FALSE_ALARM,
    REPEAT,
    Ranking,
    Rule,
    match_targets,
    merge_classes,
    rank_by_class,
)
from sparsight.recognition.labels.collection import DEFAULT_RADIUS_M, Labels
from sparsight.recognition.types.coverage import (
    CoverageSegment,
    LineCoverage,
    estimate_line_spacing_m,
)
from sparsight.recognition.types.targets import EMPTY_CLASS, Target

_BOOTSTRAP_RESAMPLES = 500
_MIN_BOOTSTRAP_UNITS = 3


@dataclass(frozen=True)
class AveragePrecisionScores:
    """Average precision under one match rule.

    Attributes
    ----------
    rankings : mapping of str to Ranking
        The ranking of each class.
    interval : (float, float) or None
        95% bootstrap interval of `mean`.
    """

    rankings: Mapping[str, Ranking]
    interval: tuple[float, float] | None = None

    @property
    def by_class(self) -> dict[str, float]:
        """Average precision of each class."""
        return {name: ranking.average_precision for name, ranking in self.rankings.items()}

    @property
    def mean(self) -> float | None:
        """Mean average precision, or None without labels."""
        return float(np.mean(list(self.by_class.values()))) if self.rankings else None


@dataclass(frozen=True)
class Evaluation:
    """Agreement of detections with labels.

    Attributes
    ----------
    listed, with_candidates : dict of {"box", "position", "apex"} to AveragePrecisionScores
        Without and with the candidates below the threshold.
    detection, detection_with_candidates : Ranking
        Class-agnostic rankings under the position rule.
    recall_interval : (float, float) or None
        95% bootstrap interval of the recall.
    confusion : dict of str to dict of str to int
        Counts by true and predicted class. Class "none" denotes a miss or a false alarm.
    halos : HaloScores
        Per-trace scores of the class maps.
    lines, unlabelled_lines, unexamined_lines : list of str
        Scored lines, skipped lines, and scored lines that failed or were partial.
    length_m, area_m2 : float or None
        Extent of the ground that was both examined and labelled.
    """

    listed: Mapping[Rule, AveragePrecisionScores]
    with_candidates: Mapping[Rule, AveragePrecisionScores] | None
    detection: Ranking
    detection_with_candidates: Ranking
    recall_interval: tuple[float, float] | None
    confusion: dict[str, dict[str, int]]
    halos: HaloScores
    lines: list[str]
    unlabelled_lines: list[str]
    unexamined_lines: list[str]
    length_m: float | None
    area_m2: float | None

    def summary(self) -> dict[str, Any]:
        """Collect all metrics as JSON-compatible values.

        Returns
        -------
        dict
            Metrics by name; None for those that the data does not determine.

        Notes
        -----
        - ``map50``, ``position_ap`` and ``apex_ap`` are all-point interpolated average precisions
          under the rules of `match_targets`. The first two are averaged over classes, and the last
          ignores them. ``with_candidates`` repeats them with the candidates included.
        - ``recall`` and ``precision`` are by position, ignoring classes.
        - ``false_alarms_per_m``, ``false_alarms_per_m2`` and ``false_alarms_per_line`` count
          examined, labelled ground; area is length times line spacing. A grid's point label that is
          detected again from another line is not a false alarm.
        - ``confusion`` is by true and then predicted class; "none" is a miss or a false alarm.
        - ``p_cc`` and ``halo_confusion`` score the class map. A halo is the middle half of a box,
          or a point label's radius; "none" is scored outside all halos. Unexamined halo traces
          count as wrong.
        - ``map50_interval`` and the other intervals cover 95%, from 500 bootstrap resamples of
          lines.

        If no detected class occurs in the labels, all count as one class, except in ``confusion``.
        """
        hits, n_true = int(self.detection.hits.sum()), self.detection.n_true
        n_listed = len(self.detection.hits)
        false_alarms = n_listed - hits
        return {
            **_summarise_average_precision(self.listed),
            "with_candidates": self.with_candidates
            and _summarise_average_precision(self.with_candidates),
            "true_targets": n_true,
            "hits": hits,
            "misses": n_true - hits,
            "false_alarms": false_alarms,
            "recall": hits / n_true if n_true else None,
            "recall_interval": self.recall_interval,
            "precision": hits / n_listed if n_listed else None,
            "false_alarms_per_line": false_alarms / len(self.lines),
            "false_alarms_per_m": false_alarms / self.length_m if self.length_m else None,
            "false_alarms_per_m2": false_alarms / self.area_m2 if self.area_m2 else None,
            "length_m": self.length_m,
            "area_m2": self.area_m2,
            "confusion": self.confusion,
            "p_cc": self.halos.p_cc,
            "halo_confusion": self.halos.confusion,
            "lines": len(self.lines),
            "unlabelled_lines": self.unlabelled_lines,
            "unexamined_lines": self.unexamined_lines,
        }


def evaluate(
    targets: Sequence[Target],
    labels: Labels,
    *,
    candidates: Sequence[Target] = (),
    coverage: Sequence[LineCoverage] | None = None,
    radius_m: float | None = None,
    ignore_other_lines: bool = False,
    random_state: int | np.random.Generator | None = 0,
) -> Evaluation:
    """Score detections on the labelled lines.

    Unlabelled lines are skipped with a warning. Labels on unexamined ground count as misses, and
    that ground is excluded from the length and area.

    Parameters
    ----------
    targets : sequence of Target
        Detections at or above the threshold.
    labels : Labels
        The ground truth.
    candidates : sequence of Target
        Detections below the threshold, which extend the precision-recall curves.
    coverage : sequence of LineCoverage, optional
        Required for rates per metre, class-map scores and the check of line names.
    radius_m : float, optional
        Match radius of point labels that have none. The default is 0.15 m, or a quarter of the
        labels' spacing if that is under 0.3 m.
    ignore_other_lines : bool, default False
        Drop labels of lines that `coverage` does not list instead of raising `InputError`.
    random_state : int, Generator or None
        Seed of the bootstrap intervals.

    Returns
    -------
    Evaluation
        The metrics.

    Examples
    --------
    >>> labels = Labels([Target("a", "pipe", x_m=1.0), Target("a", "pipe", x_m=4.0)])
    >>> evaluate([Target("a", "pipe", 0.9, x_m=1.05)], labels).summary()["recall"]
    0.5
    """
    inputs = align_evaluation_inputs(targets, candidates, labels, coverage, ignore_other_lines)
    original_inputs = inputs
    if not inputs.shares_classes:
        inputs = _merge_classes(inputs)
    detections, truth = inputs.targets, inputs.truth
    radius_m = _select_match_radius_m(truth, radius_m)
    all_detections = [*detections, *inputs.candidates]
    rng = np.random.default_rng(random_state)
    matches = match_targets(detections, truth, same_class=False, radius_m=radius_m)
    all_matches = match_targets(all_detections, truth, same_class=False, radius_m=radius_m)
    detection = Ranking.from_matches(detections, matches, len(truth))
    bootstrap = _LineBootstrap(inputs, rng)
    recalls = [
        ranking.hits.sum() / ranking.n_true
        for ranking in bootstrap.resample_rankings(detections, truth, matches)
        if ranking.n_true
    ]

    lengths_m = [line.length_m for line in inputs.coverage if line.status != "failed"]
    length_m = sum(filter(None, lengths_m)) if lengths_m and None not in lengths_m else None
    spacing_m = estimate_line_spacing_m(coverage or ())
    return Evaluation(
        _score_average_precision(detections, truth, radius_m, bootstrap),
        _score_average_precision(all_detections, truth, radius_m, bootstrap)
        if inputs.candidates
        else None,
        detection,
        Ranking.from_matches(all_detections, all_matches, len(truth)),
        _compute_percentile_interval(recalls),
        _compute_confusion(original_inputs.targets, original_inputs.truth, matches),
        score_halos(inputs.coverage, truth, radius_m),
        inputs.lines,
        inputs.unlabelled_lines,
        [line.line for line in inputs.coverage if line.status != "examined"],
        length_m,
        _sum_distinct_track_lengths(inputs.coverage) * spacing_m
        if length_m and spacing_m
        else None,
    )


def _merge_classes(inputs: EvaluationInputs) -> EvaluationInputs:
    """Map all classes to one, so that a detector with other class names does not score 0."""
    targets, candidates, truth = map(
        merge_classes, (inputs.targets, inputs.candidates, inputs.truth)
    )
    coverage = [
        replace(line, class_map=[_merge_segment_class(segment) for segment in line.class_map])
        for line in inputs.coverage
    ]
    return replace(inputs, targets=targets, candidates=candidates, truth=truth, coverage=coverage)


def _merge_segment_class(segment: CoverageSegment) -> CoverageSegment:
    return segment if segment.class_name is None else replace(segment, class_name=ANY_CLASS)


class _LineBootstrap:
    """Bootstrap over lines. A grid label belongs to no line, and is its own resampling unit."""

    def __init__(self, inputs: EvaluationInputs, rng: np.random.Generator) -> None:
        units = [*inputs.lines, *(target for target in inputs.truth if target.line is None)]
        self.unit_indices = {unit: index for index, unit in enumerate(units)}
        n_resamples = _BOOTSTRAP_RESAMPLES if len(units) >= _MIN_BOOTSTRAP_UNITS else 0
        self.counts = rng.multinomial(len(units), np.full(len(units), 1 / len(units)), n_resamples)

    def resample_rankings(
        self, detections: Sequence[Target], truth: Sequence[Target], matches: NDArray[np.intp]
    ) -> list[Ranking]:
        true_units = np.array(
            [self.unit_indices[target.line or target] for target in truth], np.intp
        )
        units = np.array(
            [self.unit_indices[target.line or target] for target in detections], np.intp
        )
        units[matches >= 0] = true_units[matches[matches >= 0]]
        order = np.argsort([-target.rank_score for target in detections], kind="stable")
        order = order[matches[order] != REPEAT]
        hits, units = matches[order] >= 0, units[order]
        return [
            Ranking(np.empty(0), np.repeat(hits, counts[units]), int(counts[true_units].sum()))
            for counts in self.counts
        ]


def _select_match_radius_m(truth: Sequence[Target], given_radius_m: float | None) -> float:
    """Keep match radii from overlapping, as on a rebar mat, where any position would match."""
    radius_m = DEFAULT_RADIUS_M if given_radius_m is None else given_radius_m
    point_labels = [
        label for label in truth if label.trace_start is None and label.radius_m is None
    ]
    if len(point_labels) < 2:
        return radius_m
    from scipy.spatial import KDTree

    # A third coordinate separates different lines by more than the match radius.
    line_indices = np.unique([label.line or "" for label in point_labels], return_inverse=True)[1]
    points = np.column_stack(
        [[(label.x_m or 0, label.y_m or 0) for label in point_labels], 4 * radius_m * line_indices]
    )
    spacing_m = float(np.median(KDTree(points).query(points, 2)[0][:, 1]))
    if 0 < spacing_m < 2 * radius_m:
        if given_radius_m is None:
            return spacing_m / 4
        emit_warning(
            f"the point labels are about {spacing_m:.2g} m apart and the match radius is "
            f"{radius_m:g} m, which inflates the scores; set `radius_m` to {spacing_m / 4:.2g}.",
            code="overlapping-match-radii",
        )
    return radius_m


def _score_average_precision(
    detections: Sequence[Target],
    truth: Sequence[Target],
    radius_m: float,
    bootstrap: _LineBootstrap,
) -> dict[Rule, AveragePrecisionScores]:
    scores: dict[Rule, AveragePrecisionScores] = dict.fromkeys(
        ("box", "apex"), AveragePrecisionScores({})
    )
    has_boxes = all(target.box for target in (*truth, *detections))
    rules: list[Rule] = ["box", "position"] if has_boxes else ["position"]
    has_samples = all(target.box or target.sample is not None for target in detections)
    if has_samples and all(target.box for target in truth):
        rules.append("apex")
    for rule in rules:
        if rule == "apex":  # the last rule
            detections, truth = merge_classes(detections), merge_classes(truth)
        rankings = rank_by_class(detections, truth, rule, radius_m)
        totals, class_counts = np.zeros((2, len(bootstrap.counts)))
        for name in rankings:
            class_detections, class_truth = (
                [target for target in targets if target.class_name == name]
                for targets in (detections, truth)
            )
            resampled = bootstrap.resample_rankings(
                class_detections,
                class_truth,
                match_targets(class_detections, class_truth, rule, radius_m=radius_m),
            )
            totals += [ranking.average_precision for ranking in resampled]
            class_counts += [ranking.n_true > 0 for ranking in resampled]
        scores[rule] = AveragePrecisionScores(
            rankings,
            _compute_percentile_interval(totals[class_counts > 0] / class_counts[class_counts > 0]),
        )
    return scores


def _compute_percentile_interval(
    values: Sequence[float] | NDArray[np.float64],
) -> tuple[float, float] | None:
    if not len(values):
        return None
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return low, high


def _summarise_average_precision(scores: Mapping[Rule, AveragePrecisionScores]) -> dict[str, Any]:
    scores_by_name = {"map50": scores["box"], "position_ap": scores["position"]}
    return {"apex_ap": scores["apex"].mean, "apex_ap_interval": scores["apex"].interval} | {
        name + suffix: value
        for name, rule_scores in scores_by_name.items()
        for suffix, value in (
            ("", rule_scores.mean),
            ("_interval", rule_scores.interval),
            ("_by_class", rule_scores.by_class),
        )
    }


def _compute_confusion(
    detections: Sequence[Target], truth: Sequence[Target], matches: NDArray[np.intp]
) -> dict[str, dict[str, int]]:
    predicted_names = {
        int(match): target.class_name for target, match in zip(detections, matches, strict=True)
    }
    pair_counts = Counter(
        (target.class_name, predicted_names.get(i, EMPTY_CLASS)) for i, target in enumerate(truth)
    )
    pair_counts.update(
        (EMPTY_CLASS, detections[i].class_name)
        for i in np.flatnonzero(matches == FALSE_ALARM).tolist()
    )
    rows = [*sorted({target.class_name for target in truth}), EMPTY_CLASS]
    columns = [*sorted({target.class_name for target in (*truth, *detections)}), EMPTY_CLASS]
    return {row: {column: pair_counts[row, column] for column in columns} for row in rows}


def _sum_distinct_track_lengths(coverage: Sequence[LineCoverage]) -> float:
    """Sum the examined length, counting channels and repeats of one track once."""
    tracks = {
        (line.class_map[0].start_m, line.class_map[-1].end_m): line.length_m or 0.0
        for line in coverage
        if line.class_map
    }
    return sum(tracks.values())
