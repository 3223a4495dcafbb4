"""Depth slices under the examined ground of a result, in the result's map frame."""

import warnings

import numpy as np

from sparsight._core.errors import SparsightWarning
from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.gridding.depth_slices import DepthSlices
from sparsight.gpr.gridding.plan_grid import Positions
from sparsight.gpr.gridding.slicing import compute_slices
from sparsight.gpr.radargram import Radargram
from sparsight.report.layout.line_previews import LinePreview
from sparsight.report.layout.survey_layout import SurveyLayout


def select_sliceable_lines(layout: SurveyLayout) -> list[LinePreview]:
    """Select the positioned lines that have examined traces and could be read again.

    Parameters
    ----------
    layout : SurveyLayout
        The positioned result.

    Returns
    -------
    list of LinePreview
        Empty if no slice can be computed.
    """
    return [
        preview
        for preview in layout.previews.values()
        if preview.track and preview.thumbnail
        if any(segment.is_examined for segment in preview.coverage.class_map)
    ]


def compute_layout_slices(
    layout: SurveyLayout, count: int | None = None, overlap: float = 0.5
) -> DepthSlices:
    """Compute slices with the depth model and the positions of a result.

    Parameters
    ----------
    layout : SurveyLayout
        The positioned result, with at least one line from `select_sliceable_lines`.
    count, overlap : int, float, optional
        As in `sparsight.gpr.compute_slices`.

    Returns
    -------
    DepthSlices
        Slices with no data under traces that were not examined.
    """
    previews = {preview.line.name: preview for preview in select_sliceable_lines(layout)}
    lines, site = [preview.line for preview in previews.values()], layout.result.site
    if not site.depth_models:
        site = fit_site_model(lines, use_hyperbolas=False)
    velocity_m_per_ns = layout.velocity_m_per_ns if site.velocity is None else None
    with warnings.catch_warnings(action="ignore", category=SparsightWarning):  # see `failed`
        return compute_slices(
            lines,
            velocity_m_per_ns,
            site=site,
            count=count,
            overlap=overlap,
            swath_m=layout.swath_m,
            locate=lambda window: _locate_examined_traces(previews[window.name], window),
        )


def _locate_examined_traces(preview: LinePreview, window: Radargram) -> Positions:
    assert preview.track is not None
    rows = window.trace_indices
    if isinstance(preview.line, Radargram):  # it may have been cropped or reversed
        order = np.argsort(preview.line.trace_indices)
        rows = np.interp(rows, preview.line.trace_indices[order], order)
    is_examined = np.zeros(preview.n_traces, bool)
    for segment in preview.coverage.class_map:
        is_examined[segment.trace_start : segment.trace_end] = segment.is_examined
    is_examined = is_examined[np.rint(rows).astype(int).clip(0, preview.n_traces - 1)]
    return np.where(is_examined[:, None], preview.track.interpolate_positions(rows), np.nan)
