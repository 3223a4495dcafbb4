"""Figures of processed lines and of velocity spectra."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsight._core.atomic import PathLike, atomic_path
from sparsight.gpr.depth.model import DepthModel
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.processing.amplitude import gain
from sparsight.gpr.processing.batch import process_sources
from sparsight.gpr.processing.clutter import dewow
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.velocity.semblance import VelocitySpectrum
from sparsight.report.figures.line_panels import (
    FIGURE_DPI,
    FIGURE_SIZE_INCHES,
    PANEL_BOXES,
    LinePanel,
    build_before_after_panels,
    build_line_panel,
)
from sparsight.report.figures.panel_images import write_panel_image


def process_lines(
    sources: Sequence[LineSource],
    recipe: Recipe,
    folder: PathLike,
    suffix: str = ".sgy",
    keep: Sequence[PathLike] = (),
    site: SiteModel | None = None,
) -> dict[str, str]:
    """Apply a recipe to each line, and write the results to a directory.

    Each line gives ``NAME.sgy``, ``pictures/NAME.png`` and ``recipes/NAME.toml``, which reproduces
    it with any estimated velocity. A line that fails does not stop the others.

    Parameters
    ----------
    sources : sequence of LineSource
        From `sparsight.gpr.find_lines`.
    recipe : Recipe
        The steps to apply.
    folder : path-like
        The output directory.
    suffix : str
        Any that `sparsight.gpr.write` accepts.
    keep : sequence of path-like
        Files, besides the lines' own, that must not be overwritten.
    site : SiteModel, optional
        Gives each line its time zero, and the velocity if the recipe has none. By default it is
        fitted to `sources`.

    Returns
    -------
    dict
        The error message of each line that failed, by line name.
    """
    site = site or fit_site_model(sources, use_hyperbolas=recipe.needs_velocity)
    models = site.depth_models

    def write_picture(before: Radargram, after: Radargram, path: Path) -> None:
        write_panel_image(build_before_after_panels(before, after, models.get(before.name)), path)

    process = partial(site.apply_recipe, recipe)
    return process_sources(sources, process, folder, suffix, keep, write_picture)


def before_after_figure(
    before: Radargram, after: Radargram, model: DepthModel | None = None
) -> Figure:
    """Draw a line before and after processing, each on its own grey scale.

    Parameters
    ----------
    before, after : Radargram
        The raw and the processed line.
    model : DepthModel, optional
        For the time and depth axes; by default that of `before`. The velocity of a migration or
        an elevation correction replaces its velocity.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels, without display gain.
    """
    figure = Figure(FIGURE_SIZE_INCHES)
    for panel, box in zip(
        build_before_after_panels(before, after, model), PANEL_BOXES, strict=True
    ):
        _draw_panel(figure.add_axes(box), panel)
    return figure


def write_velocity_spectrum(spectrum: VelocitySpectrum, gather: Radargram, path: PathLike) -> None:
    """Draw a gather beside its semblance panel and picks.

    Parameters
    ----------
    spectrum : VelocitySpectrum
        From `sparsight.gpr.velocity_spectrum`.
    gather : Radargram
        The gather that was analysed.
    path : path-like
        The image file to write.
    """
    figure = Figure((12, 7), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_panel(left, build_line_panel(gain(dewow(gather), "agc"), gather.name))
    mesh = right.pcolormesh(
        spectrum.velocities_m_per_ns, spectrum.times_ns, spectrum.semblance.T, vmin=0, vmax=1
    )
    for pick in spectrum.picks:
        right.errorbar(
            pick.velocity_m_per_ns, pick.time_ns, xerr=pick.uncertainty_m_per_ns, fmt="r+", ms=10
        )
    right.set(xlabel="velocity (m/ns)", ylabel="time at no offset (ns)")
    right.invert_yaxis()
    figure.colorbar(mesh, label="semblance")
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=FIGURE_DPI)


def _draw_panel(axes: Axes, panel: LinePanel) -> None:
    extent = (*panel.left_right, *panel.bottom_top)
    axes.imshow(panel.grey_levels, "gray", vmin=0, vmax=255, extent=extent, aspect="auto")
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.set_title(panel.title, fontsize="medium", parse_math=False)
    if panel.depth_axis is not None:
        ticks, depth_axes = panel.depth_axis.ticks, axes.twinx()
        depth_axes.set_yticks([time_ns for time_ns, _ in ticks], [text for _, text in ticks])
        depth_axes.set_ylim(panel.bottom_top)
        depth_axes.set_ylabel(panel.depth_axis.label, fontsize="small")
