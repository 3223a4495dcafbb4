"""The object list of a survey: linear features, and the remaining hits merged."""

from collections.abc import Sequence

from sparsight.recognition.objects.concrete import find_bar_sets
from sparsight.recognition.objects.ground_object import GroundObject
from sparsight.recognition.objects.merging import merge_hits
from sparsight.recognition.types.coverage import LineCoverage, estimate_line_spacing_m
from sparsight.recognition.types.targets import Target


def assemble_objects(
    features: Sequence[GroundObject],
    targets: Sequence[Target],
    candidates: Sequence[Target],
    coverage: Sequence[LineCoverage],
    channel_groups: Sequence[Sequence[str]],
    *,
    link_rows: bool,
) -> list[GroundObject]:
    """Merge the targets that are on no linear feature, and list all objects.

    Parameters
    ----------
    features : sequence of GroundObject
        The result of `find_linear_features`.
    targets, candidates : sequence of Target
        Detections above and below the threshold.
    coverage : sequence of LineCoverage
        The lines, which give the line and trace spacings.
    channel_groups : sequence of sequences of str
        The names of the lines that are channels of one pass.
    link_rows : bool
        See `merge_hits`.

    Returns
    -------
    list of GroundObject
        Reinforcing bars in order, then the others by descending score. Every target is a hit of
        exactly one.
    """
    assigned = {id(hit) for feature in features for hit in feature.hits}
    remaining = merge_hits(
        [target for target in targets if id(target) not in assigned],
        channel_groups,
        estimate_line_spacing_m(coverage),
        {
            line.line: line.length_m / line.traces
            for line in coverage
            if line.length_m and line.traces
        },
        candidates=candidates,
        link_rows=link_rows,
    )
    bars = [bar for bar_set in find_bar_sets(targets, coverage) for bar in bar_set.bars]
    bar_indices = {id(hit): index for index, bar in enumerate(bars) for hit in bar.hits}

    def compute_sort_key(item: GroundObject) -> tuple[int, float]:
        indices = (bar_indices.get(id(hit), len(bars)) for hit in item.hits)
        return min(indices, default=len(bars)), -(item.score or 0)

    return sorted([*features, *remaining], key=compute_sort_key)
