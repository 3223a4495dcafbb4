import numpy as np
import pytest

from sparsight import SparsightWarning
from sparsight.recognition import Labels, LineCoverage, Target, evaluate
from sparsight.recognition.types.coverage import split_into_segments
from tests.assertions import assert_raises_code, assert_warns_code


def create_box_target(line, centre, name="a", score=None, y_m=None):
    return Target(line, name, score, centre, 5, centre - 8, centre + 8, 0, 10, centre / 10, y_m)


def create_line_coverage(line, y_m, marked=()):
    class_map = np.isin(np.arange(101), marked).astype(int)
    runs = split_into_segments(
        np.ones(101, bool), class_map, ["a"], np.arange(101) / 10, np.full(101, y_m)
    )
    return LineCoverage(line, "examined", 101, 10.0, samples=20, class_map=runs)


def test_evaluate_computes_counts_rates_and_confusion():
    labels = Labels(
        [
            create_box_target("l0", 20),
            create_box_target("l0", 60, "b"),
            create_box_target("l1", 20),
        ],
        ["l2"],
    )
    detections = [
        create_box_target("l0", 20, "A", 0.9),
        create_box_target("l0", 60, "a", 0.8),
        create_box_target("l2", 50, "b", 0.7),
    ]
    coverage = [
        create_line_coverage("l0", 0, range(16, 25)),
        create_line_coverage("l1", 0.5),
        create_line_coverage("l2", 1),
    ]
    candidates = [create_box_target("l1", 20, "a", 0.1)]
    summary = evaluate(detections, labels, candidates=candidates, coverage=coverage).summary()
    assert summary["confusion"] == {
        "a": {"a": 1, "b": 0, "none": 1},
        "b": {"a": 1, "b": 0, "none": 0},
        "none": {"a": 0, "b": 1, "none": 0},
    }
    assert (summary["false_alarms_per_m"], summary["false_alarms_per_m2"]) == (1 / 30, 1 / 15)
    assert summary["map50_by_class"] == {"a": 0.5, "b": 0}
    assert summary["with_candidates"]["map50_by_class"]["a"] == pytest.approx((1 + 2 / 3) / 2)
    assert summary["p_cc"] == {"a": 0.5, "b": 0, "none": 1}


def test_evaluate_excludes_unlabelled_and_unexamined_lines():
    labels = Labels([create_box_target("l0", 20), create_box_target("broken", 20)])
    detections = [
        create_box_target("l0", 20, score=0.5),
        create_box_target("unlabelled", 20, score=0.9),
    ]
    coverage = [
        create_line_coverage("l0", 0),
        create_line_coverage("unlabelled", 1),
        LineCoverage("broken", "failed"),
    ]
    with pytest.warns(SparsightWarning) as records:
        summary = evaluate(detections, labels, coverage=coverage).summary()
    assert len(records) == 2
    assert (summary["recall"], summary["false_alarms"], summary["length_m"]) == (0.5, 0, 10)
    assert (summary["unlabelled_lines"], summary["unexamined_lines"]) == (
        ["unlabelled"],
        ["broken"],
    )


@pytest.mark.parametrize(("per_line", "n_lines"), [(1, 100), (4, 100), (1, 400)])
def test_bootstrap_resamples_lines_not_targets(per_line, n_lines):
    truth = [
        create_box_target(f"l{n}", 20 * k + 10) for n in range(n_lines) for k in range(per_line)
    ]
    with_half = evaluate(truth[: len(truth) // 2], Labels(truth)).summary()
    expected = 0.5 + 1.96 * np.array([-0.5, 0.5]) / np.sqrt(n_lines)
    for name in ("recall_interval", "map50_interval"):
        assert with_half[name] == pytest.approx(expected, abs=0.02)


def test_evaluate_scores_grid_labels():
    labels = Labels([Target(None, "a", x_m=2, y_m=0.05), Target(None, "a", x_m=8, y_m=0.05)])
    detections = [
        create_box_target("l0", 20, score=0.9, y_m=0),
        create_box_target("l1", 20, score=0.8, y_m=0.1),
    ]
    summary = evaluate(
        detections,
        labels,
        coverage=[create_line_coverage("l0", 0), create_line_coverage("l1", 0.1)],
    ).summary()
    assert (summary["position_ap"], summary["map50"], summary["false_alarms"]) == (0.5, None, 0)


def test_evaluate_handles_no_detections_and_no_labels():
    assert evaluate([], Labels([create_box_target("l0", 20)])).summary()["map50"] == 0
    summary = evaluate([create_box_target("l0", 20, score=1)], Labels([], ["l0"])).summary()
    assert (summary["map50"], summary["recall"], summary["false_alarms"]) == (None, None, 1)


@pytest.mark.parametrize(
    ("label", "code"),
    [
        (create_box_target("l9", 20), "unknown-line"),
        (create_box_target("l0", 500), "label-outside-line"),
        (Target("l0", "a", x_m=30), "label-outside-line"),
        (Target("l0", "a", trace=30), "label-without-width"),
    ],
)
def test_evaluate_rejects_unscorable_labels(label, code):
    with assert_raises_code(code):
        evaluate(
            [create_box_target("l0", 20, score=1)],
            Labels([label]),
            coverage=[create_line_coverage("l0", 0)],
        )


def test_evaluate_merges_disjoint_classes():
    labels = Labels([create_box_target("l0", 20, "bar"), create_box_target("l0", 60, "duct")])
    with assert_warns_code("disjoint-classes"):
        scores = evaluate(
            [create_box_target("l0", 20, "a", 0.9)],
            labels,
            coverage=[create_line_coverage("l0", 0, range(16, 25))],
        )
    summary = scores.summary()
    assert summary["position_ap_by_class"] == summary["map50_by_class"] == {"any class": 0.5}
    assert summary["p_cc"] == {"any class": 0.5, "none": 1}
    assert summary["confusion"]["bar"]["a"] == summary["confusion"]["duct"]["none"] == 1


def test_match_radii_overlap_only_if_given_and_with_a_warning():
    bars = Labels([Target("l0", "bar", x_m=0.2 * number) for number in range(5)])
    midway, near = ([Target("l0", "bar", 0.9, x_m=x_m)] for x_m in (0.1, 0.24))
    with assert_warns_code("overlapping-match-radii"):
        assert evaluate(midway, bars, radius_m=0.15).summary()["hits"] == 1
    assert [evaluate(targets, bars).summary()["hits"] for targets in (midway, near)] == [0, 1]
    assert evaluate(near, bars, radius_m=0.03).summary()["hits"] == 0


@pytest.mark.parametrize(("sample", "expected"), [(-2.6, 0), (-2.4, 1), (10, 1), (10.1, 0)])
def test_apex_ap_checks_the_sample_and_ignores_the_class(sample, expected):
    labels = Labels([create_box_target("l0", 20, "a"), create_box_target("l0", 60, "b")])
    detections = [Target("l0", "b", 0.9, 21, sample), Target("l0", "b", 0.8, 60, sample)]
    summary = evaluate(detections, labels).summary()
    assert summary["apex_ap"] == expected
    assert summary["position_ap_by_class"]["a"] == 0
