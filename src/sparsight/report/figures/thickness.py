"""Profiles and maps of layer thickness and of concrete cover."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sparsight.gpr.layers.picks import LayerPicks, PickedLayer
from sparsight.recognition.objects.concrete import BarSet

_MAX_PROFILE_PANELS = 8
_MAX_BAR_LABELS = 60
_MAX_MAP_POINTS = 200_000
_GAP_COLOUR = "#c8c8c8"


def plot_layer_profiles(layers: Sequence[PickedLayer]) -> Figure:
    """Plot the base of each layer along each line. Beyond eight lines, they share one panel.

    Parameters
    ----------
    layers : sequence of PickedLayer
        At least one.

    Returns
    -------
    matplotlib.figure.Figure
        The curves are broken where there is no reflector.
    """
    names = list(dict.fromkeys(name for layer in layers for name in layer.picks))
    panels = [[name] for name in names] if 0 < len(names) <= _MAX_PROFILE_PANELS else [names]
    field, label = _choose_vertical_axis(layers)
    figure = Figure(figsize=(9, 1.2 + 2 * len(panels)), layout="constrained")
    all_axes = figure.subplots(len(panels), sharey=True, squeeze=False)[:, 0]
    for axes, panel in zip(all_axes, panels, strict=True):
        for index, layer in enumerate(layers):
            legend_label = layer.name
            for picks in (layer.picks[name] for name in panel if name in layer.picks):
                along, along_label = _get_horizontal_axis(picks)
                width = 1.5 if len(panel) == 1 else 0.5
                axes.plot(along, getattr(picks, field), f"C{index}", lw=width, label=legend_label)
                axes.update_datalim([(along.min(), 0), (along.max(), 0)])
                axes.set_xlabel(along_label)
                legend_label = "_"
        axes.set_title(panel[0] if len(panel) == 1 else f"{len(panel)} lines", parse_math=False)
        axes.set_ylabel(label)
        axes.autoscale_view()
        axes.grid(alpha=0.3)
    all_axes[0].set_ylim(1.05 * max(all_axes[0].get_ylim()), 0)
    if names:
        for text in all_axes[0].legend(loc="upper right").get_texts():
            text.set_parse_math(False)
    return figure


def plot_thickness_map(layers: Sequence[PickedLayer]) -> Figure:
    """Plot the thickness of each layer along the lines, in plan. Gaps are grey.

    Lines without coordinates are drawn side by side, in order.

    Parameters
    ----------
    layers : sequence of PickedLayer
        At least one.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each layer.
    """
    field, label = _choose_vertical_axis(layers)
    figure = Figure(figsize=(8, 6 * len(layers)), layout="constrained")
    for axes, layer in zip(figure.subplots(len(layers), squeeze=False)[:, 0], layers, strict=True):
        located = {name: p for name, p in layer.picks.items() if np.isfinite(p.x_m + p.y_m).any()}
        step = sum(len(picks.trace) for picks in layer.picks.values()) // _MAX_MAP_POINTS + 1
        segments, values = [np.empty((0, 2, 2))], [np.empty(0)]
        for index, (name, picks) in enumerate((located or layer.picks).items(), 1):
            along, along_label = _get_horizontal_axis(picks)
            plan = (picks.x_m, picks.y_m) if located else (along, np.full(len(along), index))
            points = np.column_stack(plan)[::step]
            is_depth = field == "depth_m"
            value = layer.compute_thickness_m(name, layers) if is_depth else getattr(picks, field)
            segments.append(np.stack([points[:-1], points[1:]], axis=1))
            values.append(value[::step][:-1])
            axes.set(xlabel=along_label, ylabel="Line, in order")
            axes.locator_params("y", integer=True, min_n_ticks=1)
        width = float(np.clip(280 / max(len(layer.picks), 1), 1, 8))
        collection = LineCollection(list(np.concatenate(segments)), lw=width, antialiased=False)
        collection.set_array(np.ma.masked_invalid(np.concatenate(values)))
        collection.set_cmap(collection.get_cmap().with_extremes(bad=_GAP_COLOUR))
        axes.add_collection(collection)
        axes.autoscale_view()
        if located:
            _set_plan_axes(axes)
        axes.set_title(f"{layer.name} (grey: no reflector)", parse_math=False)
        figure.colorbar(collection, label="Thickness, m" if field == "depth_m" else label)
    return figure


def plot_cover_map(bar_sets: Sequence[BarSet]) -> Figure:
    """Plot the cover at every crossing of a bar, with the bars numbered.

    Parameters
    ----------
    bar_sets : sequence of BarSet
        At least one.

    Returns
    -------
    matplotlib.figure.Figure
        A plan if the lines have coordinates, and otherwise cover against distance.
    """
    hits = [hit for bar_set in bar_sets for bar in bar_set.bars for hit in bar.hits]
    table = np.array([(hit.x_m, hit.y_m, hit.depth_m) for hit in hits], float) * (1, 1, 1e3)
    is_plan = np.isfinite(table[:, 1]).all() and len({hit.line for hit in hits}) > 1
    has_cover = np.isfinite(table[:, 2]).any()
    figure = Figure(figsize=(9, 6.5 if is_plan else 3.5), layout="constrained")
    axes, points, paths = figure.subplots(), [], []
    bar_count = sum(len(bar_set.bars) for bar_set in bar_sets)
    for set_number, bar_set in enumerate(bar_sets, 1):
        for bar in bar_set.bars:
            path = np.array(
                [
                    (hit.x_m, hit.y_m)
                    if is_plan
                    else (bar.offset_m, 1e3 * (hit.depth_m or 0) if has_cover else set_number)
                    for hit in bar.hits
                ],
                float,
            )
            paths.append(path)
            points += path.tolist()
            if (bar.number - 1) % -(-bar_count // _MAX_BAR_LABELS) == 0:
                axes.annotate(
                    str(bar.object_number or bar.number),
                    tuple(path[-1]),
                    (0, 8),
                    textcoords="offset points",
                    ha="center",
                    fontsize=8,
                )
    axes.add_collection(LineCollection(paths, colors=_GAP_COLOUR, zorder=0))
    colours = table[:, 2] if has_cover else None
    horizontal, vertical = np.transpose(points)
    markers = axes.scatter(horizontal, vertical, c=colours, s=70 if len(hits) < 300 else 12)
    if has_cover:
        figure.colorbar(markers, label="Cover, mm")
    axes.margins(0.06)
    if is_plan:
        _set_plan_axes(axes)
    else:
        axes.set(xlabel="Offset, m", ylabel="Cover, mm" if has_cover else "Set")
        axes.set_ylim(1.3 * vertical.max(), 0)
    return figure


def _set_plan_axes(axes: Axes) -> None:
    axes.set(xlabel="x, m", ylabel="y, m")
    axes.set_aspect("equal", adjustable="datalim")
    axes.ticklabel_format(useOffset=False, style="plain")


def _choose_vertical_axis(layers: Sequence[PickedLayer]) -> tuple[str, str]:
    """Return the best-known field of `LayerPicks` and its label."""
    all_picks = [picks for layer in layers for picks in layer.picks.values()]
    if any(np.isfinite(picks.depth_m).any() for picks in all_picks):
        return "depth_m", "Depth, m"
    if any(np.isfinite(picks.time_ns).any() for picks in all_picks):
        return "time_ns", "Two-way time, ns"
    return "sample", "Sample"


def _get_horizontal_axis(picks: LayerPicks) -> tuple[NDArray[np.float64], str]:
    if np.isfinite(picks.distance_m).all():
        return picks.distance_m, "Distance along the line, m"
    return picks.trace, "Trace"
