"""Radargrams downsampled for display in a report."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image

from sparsight.gpr.radargram import Radargram

_MAX_GAIN, _GAIN_EXPONENT = 100.0, 0.9
_PROFILE_POINTS = 200

type Ticks = list[tuple[float, str]]
"""The offset of each tick, in percent of the image size, and its label."""


@dataclass(frozen=True)
class Thumbnail:
    """An image of a line with attenuated background and time-varying gain.

    Attributes
    ----------
    pixels : ndarray of shape (n_rows, n_columns)
        Grey levels, with time running down.
    distance_ticks, time_ticks : list of (float, str)
        The ticks of the horizontal and the vertical axis.
    sample_indices : ndarray of shape (n_samples,)
        The stored index of each sample of the line.
    ground_profile : ndarray of shape (n_points, 3) or None
        Trace index, distance and surface elevation in metres, if the line has them.
    """

    pixels: NDArray[np.uint8]
    distance_ticks: Ticks
    time_ticks: Ticks
    sample_indices: NDArray[np.float64]
    ground_profile: NDArray[np.float64] | None

    @classmethod
    def from_line(
        cls, overview: Radargram, metadata: Radargram, max_columns: int, max_rows: int
    ) -> Self:
        """Draw a line from a subset of its traces.

        Parameters
        ----------
        overview : Radargram
            Evenly spaced traces of the line.
        metadata : Radargram
            The whole line; only its positions are used.
        max_columns, max_rows : int
            The maximum image size.

        Returns
        -------
        Thumbnail
            The image and its ticks.
        """
        pixels = _compute_grey_levels(overview, max_columns, max_rows)
        time_span = overview.n_samples * (overview.dt_ns or 1)
        unit = " ns" if overview.dt_ns else ""
        time_ticks = [
            (100 * time / time_span, f"{time:g}{unit}")
            for time in compute_tick_values(0, 0.97 * time_span, 6)
        ]
        distance_ticks = _compute_distance_ticks(metadata, max(8, pixels.shape[1] // 250))
        ground_profile = _sample_ground_profile(metadata)
        return cls(pixels, distance_ticks, time_ticks, overview.sample_indices, ground_profile)

    def compute_sample_offsets(self, samples: NDArray[np.float64]) -> list[float]:
        """Convert stored sample indices to vertical offsets.

        Parameters
        ----------
        samples : ndarray of shape (n_samples,)
            Fractional stored indices.

        Returns
        -------
        list of float
            Offsets from the top, in percent of the image height.
        """
        sample_count = len(self.sample_indices)
        rows = np.interp(samples, self.sample_indices, np.arange(sample_count))
        return (100 * (rows + 0.5) / sample_count).tolist()


def compute_tick_values(low: float, high: float, max_count: int) -> list[float]:
    """Choose round tick values in an interval.

    Parameters
    ----------
    low, high : float
        The interval.
    max_count : int
        The maximum number of intervals between ticks.

    Returns
    -------
    list of float
        The values, in increasing order.
    """
    values = np.round(MaxNLocator(max_count, steps=[1, 2, 5, 10]).tick_values(low, high), 9) + 0.0
    return values[(values >= low) & (values <= high)].tolist()


def _sample_ground_profile(line: Radargram) -> NDArray[np.float64] | None:
    if line.elevation_m is None or (along_m := line.along_m) is None:
        return None
    rows = np.unique(np.linspace(0, line.n_traces - 1, _PROFILE_POINTS).round().astype(int))
    profile = np.column_stack([rows, along_m[rows], line.elevation_m[rows]])
    return profile if np.isfinite(profile).all() else None


def _compute_distance_ticks(line: Radargram, max_count: int) -> Ticks:
    along_m = line.along_m
    if along_m is None or along_m[-1] <= along_m[0]:
        return [
            (100 * trace / line.n_traces, f"{trace:.0f}" if trace else "trace 0")
            for trace in compute_tick_values(0, line.n_traces, max_count)
        ]
    values_m = compute_tick_values(along_m[0], along_m[-1], max_count)
    offsets = np.interp(values_m, along_m, np.linspace(0, 100, line.n_traces, endpoint=False))
    return [(offset, f"{value:g} m") for offset, value in zip(offsets, values_m, strict=True)]


def _compute_grey_levels(line: Radargram, max_columns: int, max_rows: int) -> NDArray[np.uint8]:
    data = line.data
    data = (data - np.median(data[:: max(1, len(data) // 64)])) / (np.ptp(data) or 1)
    size = (min(line.n_traces, max_columns), min(line.n_samples, max_rows))
    image = Image.fromarray(np.ascontiguousarray(data.T, np.float32))
    levels = np.array(image.resize(size, Image.Resampling.BOX))
    background = np.median(levels[:, :: max(1, size[0] // 256)], axis=1, keepdims=True)
    levels -= background
    # The peak amplitude at or below each row gives a monotonic gain, which cannot create a layer.
    peaks = np.maximum.accumulate(np.abs(levels).max(axis=1)[::-1])[::-1, None]
    scales = peaks**_GAIN_EXPONENT * peaks[0] ** (1 - _GAIN_EXPONENT)
    levels /= np.maximum(scales, peaks[0] / _MAX_GAIN) + 1e-30
    levels += 0.3 * background / (np.abs(background).max() or 1)
    return np.asarray(127.5 + 127.5 * np.tanh(1.8 * levels), np.uint8)
