"""Rows and mats of reinforcing bars, with their spacing and cover."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsight.recognition.objects.ground_object import GroundObject, Vertex
from sparsight.recognition.types.coverage import LineCoverage
from sparsight.recognition.types.targets import Target, group_by_line, stack_boxes

_MIN_BAR_COUNT = 4
_SPACING_RANGE_M = (0.03, 0.5)
_MAX_COVER_M = 0.5
_SPACING_TOLERANCE = 0.25
_MIN_REGULAR_FRACTION = 0.65
_MAX_GAP_SPACINGS = 3.5
_LEVEL_GAP_HEIGHTS = 0.5
"""Hits are on different levels if their times leave a gap of this many box heights."""
_MAX_HEADING_SINE = 0.17
_MAX_LINE_DISTANCE_M = 2.0
_SAME_BAR_SPACINGS = 0.35


@dataclass(frozen=True)
class Bar:
    """One bar of a row or mat.

    Attributes
    ----------
    number : int
        From 1, in order across the bars.
    offset_m : float
        Its distance from bar 1, at right angles to the bars.
    hits : sequence of Target
        Its detection on each line that crosses it.
    object_number : int or None
        Its row of ``objects.csv``, or the first if it has several; see `assign_object_numbers`.
    """

    number: int
    offset_m: float
    hits: Sequence[Target]
    object_number: int | None = None

    @property
    def covers_m(self) -> list[float]:
        """The depth of its top at each crossing; empty without a velocity."""
        return [hit.depth_m for hit in self.hits if hit.depth_m is not None]

    @property
    def mean_cover_m(self) -> float | None:
        """The mean of `covers_m`."""
        return float(np.mean(self.covers_m)) if self.covers_m else None


@dataclass(frozen=True)
class BarSet:
    """Parallel, evenly spaced bars: a row on one line, or one direction of a mat.

    Attributes
    ----------
    bars : sequence of Bar
        In order.
    spacing_m, spacing_uncertainty_m : float
        The least-squares pitch from centre to centre, and its standard error.
    missing_count : int
        The positions of that pitch, between the first and the last bar, that have no detection.
    """

    bars: Sequence[Bar]
    spacing_m: float
    spacing_uncertainty_m: float
    missing_count: int

    @property
    def lines(self) -> list[str]:
        """The names of the lines that cross it."""
        return list(dict.fromkeys(str(hit.line) for bar in self.bars for hit in bar.hits))

    @property
    def min_cover_m(self) -> float | None:
        """The least cover at any crossing."""
        return min(self._get_covers_m(), default=None)

    @property
    def mean_cover_m(self) -> float | None:
        """The mean cover over all crossings."""
        return float(np.mean(covers_m)) if (covers_m := self._get_covers_m()) else None

    @property
    def max_cover_m(self) -> float | None:
        """The greatest cover at any crossing."""
        return max(self._get_covers_m(), default=None)

    @property
    def cover_uncertainty_m(self) -> float | None:
        """The greatest half-width of a cover's 95% interval."""
        uncertainties_m = [hit.depth_uncertainty_m for bar in self.bars for hit in bar.hits]
        return max(filter(None, uncertainties_m), default=None)

    def __str__(self) -> str:
        text = f"{len(self.bars)} bars at a spacing of {1e3 * self.spacing_m:.0f} mm"
        if covers_m := self._get_covers_m():
            least, mean, greatest = (1e3 * reduce(covers_m) for reduce in (np.min, np.mean, np.max))
            text += f", with a cover of {least:.0f} to {greatest:.0f} mm (mean {mean:.0f} mm)"
        return text

    def _get_covers_m(self) -> list[float]:
        return [cover_m for bar in self.bars for cover_m in bar.covers_m]


@dataclass(frozen=True, eq=False)
class _BarRow:
    """The hits of a row on one line. Without a `heading`, only x is known and y is set to 0."""

    hits: list[Target]
    positions_m: NDArray[np.float64]
    spacing_m: float
    heading: NDArray[np.float64] | None


def find_bar_sets(targets: Sequence[Target], coverage: Sequence[LineCoverage]) -> list[BarSet]:
    """Find the rows and mats of reinforcing bars among the targets of a survey.

    A row is four or more hits on one line, at one level and at a regular spacing of 30 to 500 mm.
    Only the top level counts, since a multiple cannot be told from a lower mat. The rows of
    neighbouring parallel lines are merged, so a mat surveyed both ways gives two sets.

    Parameters
    ----------
    targets : sequence of Target
        Such as `SurveyResult.targets`. Those without `x_m` are ignored.
    coverage : sequence of LineCoverage
        The same result's coverage, which gives the direction of each line.

    Returns
    -------
    list of BarSet
        Empty if there is no row.

    Examples
    --------
    >>> hits = [Target("slab", "steel", x_m=0.2 * n, depth_m=0.04 + n / 1e3) for n in range(5)]
    >>> print(*find_bar_sets(hits, [LineCoverage("slab", "examined")]))
    5 bars at a spacing of 200 mm, with a cover of 40 to 44 mm (mean 42 mm)
    """
    from scipy.cluster.hierarchy import DisjointSet

    hits_by_line = group_by_line(
        hit for hit in targets if hit.x_m is not None and (hit.depth_m or 0) <= _MAX_COVER_M
    )
    rows = [row for line in coverage for row in _find_rows(hits_by_line.get(line.line, []), line)]
    clusters = DisjointSet(range(len(rows)))
    located = [index for index, row in enumerate(rows) if row.heading is not None]
    for first, second in _find_nearby_pairs(rows, located):
        if not clusters.connected(first, second) and _is_same_mat(rows[first], rows[second]):
            clusters.merge(first, second)
    groups = sorted(map(sorted, clusters.subsets()))
    return [_merge_rows([rows[index] for index in group]) for group in groups]


def assign_object_numbers(
    bar_sets: Sequence[BarSet], objects: Sequence[GroundObject]
) -> list[BarSet]:
    """Give each bar the number of its object, so that a report needs only one numbering.

    Parameters
    ----------
    bar_sets : sequence of BarSet
        From `find_bar_sets`.
    objects : sequence of GroundObject
        The same result's objects, which are numbered from 1.

    Returns
    -------
    list of BarSet
        Copies with `Bar.object_number` set.
    """

    def get_key(point: Target | Vertex) -> tuple[float | None, ...]:
        return point.x_m, point.y_m, point.time_ns

    # A drawn object has no hit, and its target lies at its vertex.
    numbers = {
        get_key(point): number
        for number, item in enumerate(objects, 1)
        for point in item.hits or item.vertices
    }

    def assign_number(bar: Bar) -> Bar:
        matches = numbers.keys() & map(get_key, bar.hits)
        return replace(bar, object_number=min((numbers[key] for key in matches), default=None))

    return [replace(item, bars=list(map(assign_number, item.bars))) for item in bar_sets]


def _find_rows(hits: list[Target], line: LineCoverage) -> Iterator[_BarRow]:
    if len(hits) < _MIN_BAR_COUNT:
        return
    positions_m = np.array([(hit.x_m, hit.y_m or 0) for hit in hits], float)
    heading = _get_heading(line) if hits[0].y_m is not None else None
    along_m = positions_m[:, 0] if heading is None else positions_m @ heading
    samples, boxes = np.array([hit.sample or 0 for hit in hits]), stack_boxes(hits)
    by_time = np.argsort(samples, kind="stable")
    level_gap = _LEVEL_GAP_HEIGHTS * np.median(boxes[:, 3] - boxes[:, 2])
    extents_m: list[tuple[float, float]] = []
    for level in np.split(by_time, np.flatnonzero(np.diff(samples[by_time]) > level_gap) + 1):
        if len(level) < _MIN_BAR_COUNT:
            continue
        level = level[np.argsort(along_m[level])]
        gaps_m = np.diff(along_m[level])
        spacing_m = float(np.quantile(gaps_m, 0.5, method="lower"))
        if not _SPACING_RANGE_M[0] <= spacing_m <= _SPACING_RANGE_M[1]:
            continue
        for run in np.split(level, np.flatnonzero(gaps_m > _MAX_GAP_SPACINGS * spacing_m) + 1):
            is_regular = np.abs(np.diff(along_m[run]) / spacing_m - 1) <= _SPACING_TOLERANCE
            start_m, end_m = along_m[run[[0, -1]]]
            if is_regular.sum() >= max(
                _MIN_BAR_COUNT - 1, _MIN_REGULAR_FRACTION * len(is_regular)
            ) and not any(start_m < end and start < end_m for start, end in extents_m):
                extents_m.append((start_m, end_m))
                yield _BarRow([hits[index] for index in run], positions_m[run], spacing_m, heading)


def _get_heading(line: LineCoverage) -> NDArray[np.float64] | None:
    """Return the line's unit vector, turned towards +x or +y so that zigzag lines agree."""
    if not line.class_map:
        return None
    chord_m = np.subtract(line.class_map[-1].end_m, line.class_map[0].start_m)
    if not (length_m := np.linalg.norm(chord_m)) > 0:
        return None
    return np.asarray(chord_m / length_m * np.sign(chord_m[np.abs(chord_m).argmax()]))


def _find_nearby_pairs(rows: Sequence[_BarRow], indices: Sequence[int]) -> list[tuple[int, int]]:
    from scipy.spatial import KDTree

    if len(indices) < 2:
        return []
    centres_m = np.array([rows[index].positions_m.mean(axis=0) for index in indices])
    length_m = max(np.linalg.norm(np.ptp(rows[index].positions_m, axis=0)) for index in indices)
    pairs = KDTree(centres_m).query_pairs(length_m + _MAX_LINE_DISTANCE_M)
    return [(indices[first], indices[second]) for first, second in sorted(pairs)]


def _get_axes(heading: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the matrix that converts x and y to distances along and across a line."""
    return np.array([heading, [-heading[1], heading[0]]]).T


def _is_same_mat(first: _BarRow, second: _BarRow) -> bool:
    assert first.heading is not None
    assert second.heading is not None
    axes = _get_axes(first.heading)
    (first_along, first_across), (second_along, second_across) = (
        (row.positions_m @ axes).T for row in (first, second)
    )
    return bool(
        abs(second.heading @ axes[:, 1]) <= _MAX_HEADING_SINE
        and abs(first.spacing_m / second.spacing_m - 1) <= _SPACING_TOLERANCE
        and abs(first_across.mean() - second_across.mean()) <= _MAX_LINE_DISTANCE_M
        and first_along.min() < second_along.max()
        and second_along.min() < first_along.max()
    )


def _merge_rows(rows: Sequence[_BarRow]) -> BarSet:
    """Chain each hit to the nearest bar of the previous lines, and fit the spacing."""
    from scipy.stats import linregress

    axes = np.eye(2) if rows[0].heading is None else _get_axes(rows[0].heading)
    spacing_m = float(np.median([row.spacing_m for row in rows]))
    chains: list[list[tuple[Target, NDArray[np.float64]]]] = []
    for row in sorted(rows, key=lambda row: (row.positions_m @ axes)[:, 1].mean()):
        ends_m = np.array([np.inf, *(chain[-1][1][0] for chain in chains)])
        for hit, position_m in zip(row.hits, row.positions_m @ axes, strict=True):
            nearest = int(np.abs(ends_m - position_m[0]).argmin())
            if abs(ends_m[nearest] - position_m[0]) <= _SAME_BAR_SPACINGS * spacing_m:
                chains[nearest - 1].append((hit, position_m))
                ends_m[nearest] = np.inf
            else:
                chains.append([(hit, position_m)])

    paths_m = [np.array([position_m for _, position_m in chain]) for chain in chains]
    # Lines that cross the bars obliquely overstate the spacing by 1 / cos(skew).
    along_m, across_m = np.concatenate([path_m - path_m.mean(axis=0) for path_m in paths_m]).T
    variation = across_m @ across_m
    skew = np.arctan(along_m @ across_m / variation) if variation > spacing_m**2 else 0.0
    offsets_m = np.array(
        [path_m.mean(axis=0) @ (np.cos(skew), -np.sin(skew)) for path_m in paths_m]
    )
    order = np.argsort(offsets_m)
    offsets_m = offsets_m[order] - offsets_m.min()
    slots = _assign_slots(offsets_m / (spacing_m * np.cos(skew)))
    is_regular = np.isfinite(slots)
    slots = slots[is_regular]
    fit = linregress(slots, offsets_m[is_regular])
    bars = [
        Bar(number, float(offset_m), [hit for hit, _ in chains[index]])
        for number, (index, offset_m) in enumerate(zip(order, offsets_m, strict=True), 1)
    ]
    return BarSet(bars, float(fit.slope), float(fit.stderr), int(np.ptp(slots)) + 1 - len(slots))


def _assign_slots(offsets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Number the bars in whole pitches, so that a missed bar does not bias the spacing.

    `offsets` are sorted, in units of the approximate pitch. An extra bar between two gets NaN.
    """
    first = int(np.argmax(np.abs(np.diff(offsets) - 1) <= _SPACING_TOLERANCE))
    slots = np.full(len(offsets), np.nan)
    slots[first], previous = 0, first
    for index in range(first + 1, len(offsets)):
        if (gap := offsets[index] - offsets[previous]) >= 1 - _SAME_BAR_SPACINGS:
            slots[index], previous = slots[previous] + round(gap), index
    return slots
