"""Predicted lines for the gaps of a grid, which the recipe step ``fill_lines`` adds to slices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsight._core.errors import InputError
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.gridding.line_slices import get_line_positions
from sparsight.gpr.gridding.plan_grid import estimate_orientation
from sparsight.gpr.gridding.survey import Survey
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.processing.trace_quality import find_dead_traces
from sparsight.gpr.radargram import Radargram


def assign_time_zero(line: Radargram, site: SiteModel) -> Radargram:
    """Record a site's time zero in a line, so that `Survey.cube` aligns it with the others.

    Parameters
    ----------
    line : Radargram
        A raw or processed line.
    site : SiteModel
        The depth models.

    Returns
    -------
    Radargram
        The line with `time_zero_ns`; unchanged if it has no depth model.
    """
    if (model := site.depth_models.get(line.name)) is None:
        return line
    return replace(line, time_zero_ns=-float(model.compute_time_ns(line.sample_indices[0])))


def predict_missing_lines(
    lines: Sequence[LineSource | Radargram], recipe: Recipe, site: SiteModel | None
) -> tuple[list[Radargram], SiteModel | None]:
    """Grid the unprocessed lines in memory, and return the rows that the recipe fills.

    Parameters
    ----------
    lines : sequence of LineSource or Radargram
        Readable, parallel lines with map positions.
    recipe : Recipe
        Its ``fill_lines`` step makes the prediction.
    site : SiteModel or None
        Aligns the time zeros of the lines.

    Returns
    -------
    predicted : list of Radargram
        One for each row that had no trace.
    site : SiteModel or None
        `site`, with a depth model for each of them.
    """
    loaded = [LineReader.open_line(line).load() for line in lines]
    if not estimate_orientation(list(map(get_line_positions, loaded)))[1]:
        raise InputError(
            "the step fill_lines needs parallel lines; give the lines of one direction.",
            code="lines-not-parallel",
        )
    dead_traces = {line.name: find_dead_traces(line) for line in loaded}
    aligned = loaded if site is None else [assign_time_zero(line, site) for line in loaded]
    cube = Survey(aligned, dead_traces=dead_traces).cube()
    filled = recipe.apply_to_cube(cube)
    (x_m, y_m), is_covered = filled.positions_m(), filled.covered
    predicted = [
        Radargram(
            filled.data[row, is_covered[row]],
            cube.dt_ns,
            name=f"predicted row {row + 1}",
            x_m=x_m[row, is_covered[row]],
            y_m=y_m[row, is_covered[row]],
        )
        for row in np.flatnonzero(is_covered.any(axis=1) & ~cube.covered.any(axis=1))
    ]
    if site is None or (model := site.reference_model) is None:
        return predicted, site
    model = replace(model, time_zero_sample=(cube.time_zero_ns or 0) / model.dt_ns)
    models = {**site.depth_models, **{line.name: model for line in predicted}}
    return predicted, replace(site, depth_models=models)
