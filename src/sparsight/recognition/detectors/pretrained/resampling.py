"""Resampling a line to the network's pixel grid."""

import numpy as np

from sparsight._core.jit import kernel
from sparsight.neural.winograd import FloatArray


def resample_axis(
    data: FloatArray, step: float, axis: int, start: float = 0.0, count: int | None = None
) -> FloatArray:
    """Resample one axis of a matrix with an anti-aliasing Catmull-Rom filter.

    Parameters
    ----------
    data : ndarray of shape (traces, samples)
        The samples.
    step : float
        Input elements per output pixel.
    axis : int
        The axis to resample.
    start : float
        The input coordinate of the first pixel's edge, where element i covers i to i + 1.
    count : int, optional
        The number of pixels; by default as many as cover the input. Edge values are repeated.

    Returns
    -------
    ndarray of float32
        The resampled matrix.
    """
    rows = np.ascontiguousarray(data.T if axis else data, np.float32)
    if count is None:
        count = max(1, round((len(rows) - start) / step))
    output = np.zeros((count, rows.shape[1]), np.float32)
    _filter_rows(rows, float(start), float(step), output)
    return np.ascontiguousarray(output.T) if axis else output


@kernel
def _evaluate_catmull_rom(distance: float) -> float:
    if distance < 1:
        return (1.5 * distance - 2.5) * distance**2 + 1
    return ((2.5 - 0.5 * distance) * distance - 4) * distance + 2


@kernel
def _filter_rows(rows: FloatArray, start: float, step: float, output: FloatArray) -> None:
    scale = max(step, 1.0)
    for pixel in range(len(output)):
        centre = start + (pixel + 0.5) * step - 0.5
        first, stop = int(np.floor(centre - 2 * scale)) + 1, int(np.ceil(centre + 2 * scale))
        total = 0.0
        for row in range(first, stop):
            total += _evaluate_catmull_rom(abs(row - centre) / scale)
        for row in range(first, stop):
            weight = np.float32(_evaluate_catmull_rom(abs(row - centre) / scale) / total)
            source, target = rows[min(max(row, 0), len(rows) - 1)], output[pixel]
            for column in range(len(source)):
                target[column] += weight * source[column]
