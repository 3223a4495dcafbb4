"""The tables of picked layers and of reinforcing bars."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from sparsight._core.text.tables import write_table
from sparsight.gpr.layers.picks import PickedLayer
from sparsight.recognition.objects.concrete import BarSet

_PICK_FIELDS = ("trace", "sample", "distance_m", "x_m", "y_m", "time_ns", "depth_m")
_STATISTICS = ("min", "mean", "max")


def write_layer_picks(path: Path, layers: Sequence[PickedLayer]) -> None:
    """Write one row for each layer and trace. The cells of a gap are empty.

    Parameters
    ----------
    path : Path
        The file to write.
    layers : sequence of PickedLayer
        The layers.
    """

    def iter_rows() -> Iterator[list[object]]:
        for layer in layers:
            for name, picks in layer.picks.items():
                columns = [
                    *(getattr(picks, field) for field in _PICK_FIELDS),
                    picks.depth_uncertainty_m,
                    layer.compute_thickness_m(name, layers),
                    picks.surface_elevation_m - picks.depth_m,
                ]
                for values in np.column_stack(columns).tolist():
                    yield [layer.name, name, *_round_cells(values)]

    extra_columns = "depth_uncertainty_m", "thickness_m", "elevation_m"
    write_table(path, ("layer", "line", *_PICK_FIELDS, *extra_columns), iter_rows())


def write_layer_summary(path: Path, layers: Sequence[PickedLayer]) -> None:
    """Write the thickness statistics of each layer on each line.

    Parameters
    ----------
    path : Path
        The file to write.
    layers : sequence of PickedLayer
        The layers.
    """
    rows = []
    for layer in layers:
        for name, picks in layer.picks.items():
            thickness_m = layer.compute_thickness_m(name, layers)
            thickness_m = thickness_m[np.isfinite(thickness_m)]
            statistics = [
                getattr(thickness_m, statistic)() if len(thickness_m) else None
                for statistic in _STATISTICS
            ]
            fraction = np.isfinite(picks.sample).mean()
            rows.append(
                [layer.name, name, len(picks.trace), *_round_cells([fraction, *statistics])]
            )
    columns = (f"{statistic}_thickness_m" for statistic in _STATISTICS)
    write_table(path, ("layer", "line", "traces", "picked_fraction", *columns), rows)


def write_bars(path: Path, bar_sets: Sequence[BarSet]) -> None:
    """Write one row for each bar, in order.

    Parameters
    ----------
    path : Path
        The file to write.
    bar_sets : sequence of BarSet
        They are numbered from 1.
    """
    rows = []
    for set_number, bar_set in enumerate(bar_sets, 1):
        gaps_m = np.diff([bar.offset_m for bar in bar_set.bars], prepend=np.nan)
        for bar, gap_m in zip(bar_set.bars, gaps_m, strict=True):
            x_m, y_m = np.array([(hit.x_m, hit.y_m) for hit in bar.hits], float).mean(axis=0)
            covers_m = (
                min(bar.covers_m, default=None),
                bar.mean_cover_m,
                max(bar.covers_m, default=None),
            )
            uncertainty_m = (
                max((hit.depth_uncertainty_m or 0 for hit in bar.hits), default=0) or None
            )
            values = _round_cells([x_m, y_m, bar.offset_m, gap_m, *covers_m, uncertainty_m])
            rows.append([set_number, bar.number, *values, len(bar.hits), bar.object_number])
    covers = (f"{statistic}_cover_m" for statistic in _STATISTICS)
    positions = "x_m", "y_m", "offset_m", "spacing_m"
    columns = "set", "bar", *positions, *covers, "cover_uncertainty_m", "hits", "object"
    write_table(path, columns, rows)


def write_concrete_summary(path: Path, bar_sets: Sequence[BarSet]) -> None:
    """Write one row for each set of bars.

    Parameters
    ----------
    path : Path
        The file to write.
    bar_sets : sequence of BarSet
        They are numbered from 1.
    """
    fields = ("spacing_m", "spacing_uncertainty_m", *(f"{name}_cover_m" for name in _STATISTICS))
    rows = (
        [
            number,
            len(bar_set.bars),
            bar_set.missing_count,
            *_round_cells(getattr(bar_set, field) for field in fields),
            "; ".join(bar_set.lines),
        ]
        for number, bar_set in enumerate(bar_sets, 1)
    )
    write_table(path, ("set", "bars", "missing", *fields, "lines"), rows)


def _round_cells(values: Iterable[float | None]) -> list[float | None]:
    return [None if value is None or value != value else round(float(value), 4) for value in values]
