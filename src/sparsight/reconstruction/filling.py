"""Filling of missing traces in a line, and of missing lines in a cube."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import label

from sparsight._core.checks import FloatArray, check_choice, check_count
from sparsight.gpr.cube import Cube
from sparsight.gpr.processing.editing import repair_traces
from sparsight.gpr.processing.pulse import estimate_dominant_period
from sparsight.gpr.processing.step import Count, Index, declare_non_local, processing_step
from sparsight.gpr.processing.trace_quality import find_dead_traces
from sparsight.gpr.radargram import Radargram
from sparsight.reconstruction.inpainting import inpaint_volume

_MAX_SPARSE_GAP_TRACES = 16
_CONTEXT_TRACES = 4
_MIN_PATCH_SAMPLES, _MAX_PATCH_SAMPLES = 8, 24
_CUBE_PATCH_COLUMNS = 4
_CUBE_ATOMS, _CUBE_NONZERO = 128, 2


@declare_non_local("traces")
@processing_step
def fill_traces(
    line: Radargram,
    traces: Sequence[Index] | None = None,
    method: Literal["sparse", "linear"] = "sparse",
    n_atoms: Count = 128,
    n_nonzero: Count = 16,
) -> Radargram:
    """Predict missing traces from their neighbours. The result is not a measurement.

    Parameters
    ----------
    line : Radargram
        The input line.
    traces : sequence of int, optional
        Row indices to replace. The default is the dead traces.
    method : {"sparse", "linear"}, default "sparse"
        "sparse" codes the patches around each gap by masked OMP, on a dictionary learned from the
        rest of the line. Gaps of over 16 traces are always interpolated linearly.
    n_atoms, n_nonzero : int
        Size of the dictionary, and atoms per patch.

    Returns
    -------
    Radargram
        The line, with the other traces unchanged.

    Examples
    --------
    >>> wave = np.sin(0.5 * np.arange(48) - 0.4 * np.arange(60)[:, None])
    >>> filled = fill_traces(Radargram(wave), range(28, 34))
    >>> bool(np.abs(filled.data - wave).max() < 0.1)
    True
    """
    rows = np.flatnonzero(find_dead_traces(line)) if traces is None else np.asarray(traces, int)
    interpolated = repair_traces(line, rows.tolist())
    is_missing = np.isin(np.arange(line.n_traces), rows)
    gap_sizes = _measure_gaps(is_missing)
    is_short = is_missing & (gap_sizes <= _MAX_SPARSE_GAP_TRACES)
    if method == "linear" or not is_short.any():
        return interpolated
    width = 2 * int(gap_sizes[is_short].max()) + _CONTEXT_TRACES
    if _measure_gaps(~is_missing).max() < width:
        return interpolated.add_assumption(
            f"gaps were interpolated linearly, as no {width} consecutive traces are complete",
            code="no-complete-patches",
        )
    patch_shape = 1, width, _choose_patch_samples(interpolated)
    predicted = _predict_traces(line.data[None], is_missing[None], patch_shape, n_atoms, n_nonzero)
    data = interpolated.data.copy()
    data[is_short] = predicted[is_short[is_missing]]
    return replace(line, data=np.where(np.isnan(data), interpolated.data, data))


def fill_lines(
    cube: Cube, method: Literal["sparse", "linear"] = "sparse", max_gap_lines: Count = 1
) -> Cube:
    """Predict the traces of missing lines from the rows on both sides.

    Parameters
    ----------
    cube : Cube
        Gridded parallel lines, with NaN where a line is missing.
    method : {"sparse", "linear"}, default "sparse"
        "sparse" codes 3-D patches by masked OMP, on a dictionary learned from the complete rows.
    max_gap_lines : int, default 1
        Gaps of more rows than this stay NaN, as do cells outside the outermost lines.

    Returns
    -------
    Cube
        A copy, whose `covered` includes the predicted cells.
    """
    check_choice(method, "method", ("sparse", "linear"))
    check_count(max_gap_lines, "max_gap_lines")
    is_known, rows = cube.covered, np.arange(len(cube.data))[:, None]
    previous = np.maximum.accumulate(np.where(is_known, rows, -np.inf))
    following = np.minimum.accumulate(np.where(is_known, rows, np.inf)[::-1])[::-1]
    gap_sizes = following - previous - 1
    is_gap = ~is_known & (gap_sizes <= max_gap_lines)
    if not is_gap.any():
        return cube
    gap_rows, columns = np.nonzero(is_gap)
    before, after = previous[is_gap].astype(int), following[is_gap].astype(int)
    fractions = ((gap_rows - before) / (after - before))[:, None]
    traces = (1 - fractions) * cube.data[before, columns] + fractions * cube.data[after, columns]
    if method == "sparse":
        volume, (n_rows, n_columns, _) = np.nan_to_num(cube.data), cube.data.shape
        patch_samples = _choose_patch_samples(Radargram(volume[is_known][:1024]))
        patch_rows = min(int(gap_sizes[is_gap].max()) + 2, n_rows)
        patch_shape = patch_rows, min(_CUBE_PATCH_COLUMNS, n_columns), patch_samples
        predicted = _predict_traces(volume, ~is_known, patch_shape, _CUBE_ATOMS, _CUBE_NONZERO)
        predicted = predicted[is_gap[~is_known]]
        traces = np.where(np.isnan(predicted + traces), traces, predicted)
    data = cube.data.copy()
    data[is_gap] = traces
    return replace(cube, data=data)


def _measure_gaps(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the length of the run of True that holds each element, or 0."""
    runs, _ = label(mask)
    return np.asarray(np.bincount(runs)[runs] * mask)


def _choose_patch_samples(line: Radargram) -> int:
    period = np.clip(estimate_dominant_period(line), _MIN_PATCH_SAMPLES, _MAX_PATCH_SAMPLES)
    return min(round(period), line.n_samples)


def _predict_traces(
    volume: FloatArray,
    is_missing: NDArray[np.bool_],
    patch_shape: tuple[int, int, int],
    n_atoms: int,
    n_nonzero: int,
) -> FloatArray:
    """Inpaint the deviation from the median trace, so that no atom is spent on the direct wave."""
    background = np.median(volume[~is_missing], axis=0)
    deviations = inpaint_volume(volume - background, is_missing, patch_shape, n_atoms, n_nonzero)
    return np.asarray(deviations + background)
