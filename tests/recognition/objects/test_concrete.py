from dataclasses import replace

import numpy as np
import pytest

from sparsight.recognition import CoverageSegment, LineCoverage, Target, TraceStatus, find_bar_sets
from sparsight.recognition.objects.assembly import assemble_objects
from sparsight.recognition.objects.concrete import assign_object_numbers


def create_hit(line, x_m, y_m=None, depth_m=0.05):
    sample = depth_m * 1e3
    return Target(line, "bar", 0.9, 0, sample, 0, 20, sample - 10, sample + 10, x_m, y_m, depth_m)


def create_coverage(name, start_m=(0, np.nan), end_m=(3, np.nan)):
    segment = CoverageSegment(TraceStatus.CLEAR, 0, 300, start_m, end_m)
    return LineCoverage(name, "examined", class_map=[segment])


def test_missed_and_extra_bars_do_not_bias_the_spacing():
    positions_m = [*np.delete(0.15 * np.arange(12), 4), 1.13]
    hits = [create_hit("a", x_m, depth_m=0.04 + x_m / 100) for x_m in positions_m]
    (bar_set,) = find_bar_sets(hits[::-1], [create_coverage("a")])
    assert (len(bar_set.bars), bar_set.missing_count) == (12, 1)
    assert bar_set.spacing_m == pytest.approx(0.15)
    assert [bar.hits[0].x_m for bar in bar_set.bars] == sorted(positions_m)
    assert (bar_set.min_cover_m, bar_set.max_cover_m) == pytest.approx((0.04, 0.0565))


def test_deeper_hits_do_not_count_towards_the_cover():
    hits = [create_hit("a", n / 5, depth_m=depth_m) for n in range(6) for depth_m in (0.05, 0.1)]
    (bar_set,) = find_bar_sets(hits, [create_coverage("a")])
    assert (len(bar_set.bars), bar_set.max_cover_m) == (6, 0.05)


@pytest.mark.parametrize(
    "positions_m", [[0, 0.2, 0.4], [0, 0.1, 0.45, 0.6, 1.05, 1.3], [0, 0.9, 1.8, 2.7, 3.6]]
)
def test_few_irregular_or_distant_hits_are_not_a_row(positions_m):
    hits = [create_hit("a", x_m) for x_m in positions_m]
    assert find_bar_sets(hits, [create_coverage("a")]) == []


def test_zigzag_grid_over_a_skewed_mat_gives_one_set_for_each_direction():
    skew, hits, coverage = np.radians(20), [], []
    for row in range(6):
        offset_m, order = 0.1 * row, (1, -1)[row % 2]
        coverage.append(create_coverage(f"x{row}", *[(0, offset_m), (2, offset_m)][::order]))
        coverage.append(create_coverage(f"y{row}", *[(offset_m, 0), (offset_m, 2)][::order]))
        shift_m = offset_m * np.tan(skew)
        hits += [
            create_hit(f"x{row}", 0.2 * n / np.cos(skew) + shift_m, offset_m) for n in range(7)
        ]
        hits += [create_hit(f"y{row}", offset_m, 0.3 * n, 0.07) for n in range(5)]
    first, second = find_bar_sets(hits, coverage)
    assert [len(bar.hits) for bar in first.bars] == [6] * 7
    assert (first.spacing_m, second.spacing_m) == pytest.approx((0.2, 0.3))
    assert (len(second.bars), second.mean_cover_m) == (5, pytest.approx(0.07))


def test_bars_and_objects_share_one_numbering():
    bars = [replace(create_hit("a", n / 5), score=0.5 + n / 20) for n in range(6)]
    hits, coverage = [create_hit("a", 2.5, depth_m=0.3), *bars], [create_coverage("a")]
    objects = assemble_objects([], hits, [], coverage, [], link_rows=True)
    assert [item.hits[0] for item in objects] == [*bars, hits[0]]
    (bar_set,) = assign_object_numbers(find_bar_sets(hits, coverage), objects[::-1])
    assert [bar.object_number for bar in bar_set.bars] == [7, 6, 5, 4, 3, 2]
