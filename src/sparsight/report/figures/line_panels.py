"""The grey levels, axes and titles that show a line, independently of the renderer."""

from dataclasses import dataclass, replace
from textwrap import fill

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from sparsight.gpr.depth.model import DepthModel, create_depth_model
from sparsight.gpr.processing.axes import get_time_zero_sample
from sparsight.gpr.processing.step import blank_header_samples
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.velocity.estimate import VelocityEstimate

FIGURE_SIZE_INCHES = (12, 8)
FIGURE_DPI = 100
PANEL_BOXES = ((0.07, 0.565, 0.84, 0.375), (0.07, 0.07, 0.84, 0.375))
"""Left, bottom, width and height of the upper and the lower panel, as fractions of the figure."""

_MAX_COLUMNS = 2000
_CLIPPED_FRACTION = 0.005


@dataclass(frozen=True)
class DepthAxis:
    """A depth or elevation axis, with each tick given by its time in ns and its text."""

    label: str
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class LinePanel:
    """One line as an image of (samples, columns), with axis limits at the image's outer edges."""

    title: str
    grey_levels: NDArray[np.uint8]
    x_label: str
    y_label: str
    left_right: tuple[float, float]
    bottom_top: tuple[float, float]
    depth_axis: DepthAxis | None = None


def build_before_after_panels(
    before: Radargram, after: Radargram, model: DepthModel | None
) -> tuple[LinePanel, LinePanel]:
    """Build the panels of a raw and a processed line.

    Parameters
    ----------
    before, after : Radargram
        The raw and the processed line.
    model : DepthModel or None
        For the time and depth axes; None means that of `before`.

    Returns
    -------
    tuple of LinePanel
        The upper and the lower panel.
    """
    if model is None and before.dt_ns is not None:
        model = create_depth_model(before)
    steps = ", ".join(step.name for step in after.history[len(before.history) :])
    lower = build_line_panel(after, f"after {steps or 'no steps'}", model)
    if model is not None:
        lower = replace(lower, depth_axis=_build_depth_axis(after, model, lower.bottom_top))
    return build_line_panel(before, f"{before.name}, as read", model), lower


def build_line_panel(line: Radargram, title: str, model: DepthModel | None = None) -> LinePanel:
    """Average a line into at most 2,000 columns and scale it to grey levels.

    Parameters
    ----------
    line : Radargram
        The line.
    title : str
        Shown above the panel.
    model : DepthModel, optional
        Supplies time zero.

    Returns
    -------
    LinePanel
        The panel, without a depth axis.
    """
    line = blank_header_samples(line)
    along_m = line.along_m if line.dx_m else None
    along = line.trace_indices if along_m is None else along_m
    times = (np.arange(line.n_samples) - get_time_zero_sample(line)) * (line.dt_ns or 1)
    if model is not None:
        times = model.compute_time_ns(line.sample_indices)
    half_column = (line.dx_m or 1) / 2 * (1 if along[-1] >= along[0] else -1)
    half_row = (line.dt_ns or 1) / 2
    return LinePanel(
        fill(title, 130),
        _compute_grey_levels(line),
        "trace" if along_m is None else "distance (m)",
        "sample" if line.dt_ns is None else "time (ns)",
        (along[0] - half_column, along[-1] + half_column),
        (times[-1] + half_row, times[0] - half_row),
    )


def _compute_grey_levels(line: Radargram) -> NDArray[np.uint8]:
    data = line.data
    if line.n_traces > _MAX_COLUMNS:
        starts = np.arange(_MAX_COLUMNS) * line.n_traces // _MAX_COLUMNS
        counts = np.diff(starts, append=line.n_traces)[:, None]
        data = np.add.reduceat(data, starts, dtype=np.float64) / counts
    is_envelope = bool(line.history) and line.history[-1].name == "envelope"
    deviations = data - (0 if is_envelope else _select_quantile(data, 0.5))
    limit = _select_quantile(np.abs(deviations), 1 - _CLIPPED_FRACTION) or 1.0
    fractions = deviations.clip(-limit, limit) / limit
    levels = 255 * fractions.clip(0) + 0.5 if is_envelope else 127.5 * fractions + 128
    return levels.astype(np.uint8).T


def _select_quantile(values: NDArray[np.floating], fraction: float) -> float:
    """Select with one pivot, which NumPy vectorises; `numpy.quantile` uses several."""
    rank = int(fraction * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def _build_depth_axis(
    line: Radargram, model: DepthModel, limits_ns: tuple[float, float]
) -> DepthAxis | None:
    """Build a depth or elevation axis, unless the velocity is unknown or layered."""
    parameters = {step.name: step.parameters for step in line.history}
    settings = parameters.get("correct_elevation") or parameters.get("migrate", {})
    velocity = settings.get("velocity_m_per_ns")
    if isinstance(velocity, float) and velocity != (
        model.velocity and model.velocity.velocity_m_per_ns
    ):
        model = replace(model, velocity=VelocityEstimate(velocity))
    if model.velocity is None or isinstance(
        parameters.get("migrate", {}).get("velocity_m_per_ns"), list
    ):
        return None
    if height_m := parameters.get("migrate", {}).get("antenna_height_m"):
        model = replace(model, antenna_height_m=height_m)
    max_depth_m, min_depth_m = model.convert_time_to_depth_m(limits_ns)
    name, datum_m, sign = "depth", 0.0, 1
    if "correct_elevation" in parameters and line.elevation_m is not None:
        name, datum_m, sign = "elevation", float(np.nanmax(line.elevation_m)), -1
    values_m = np.asarray(
        MaxNLocator(8).tick_values(datum_m + sign * min_depth_m, datum_m + sign * max_depth_m)
    )
    depths_m = sign * (values_m - datum_m)
    is_visible = (depths_m >= min_depth_m) & (depths_m <= max_depth_m)
    times_ns = model.convert_depth_to_time_ns(depths_m[is_visible])
    texts = [f"{value:.6g}" for value in values_m[is_visible]]
    label = fill(f"{name} (m) at {model.velocity}", 48)
    return DepthAxis(label, list(zip(times_ns.tolist(), texts, strict=True)))
