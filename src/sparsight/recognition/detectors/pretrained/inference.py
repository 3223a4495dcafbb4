"""Multi-scale inference: peaks of the heat map at each trace step, fused across steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sparsight._core.jit import kernel
from sparsight._core.threads import map_threads
from sparsight.neural.winograd import FloatArray
from sparsight.recognition.detectors.pretrained.features import compute_features
from sparsight.recognition.detectors.pretrained.loss import GEOMETRY_CHANNELS, decode_geometry
from sparsight.recognition.detectors.pretrained.network import (
    OUTPUT_STRIDE,
    RECEPTIVE_RADIUS,
    Network,
)
from sparsight.recognition.detectors.pretrained.resampling import resample_axis

_TILE_PIXELS = 1024
_MIN_LOGIT = -2.5
_WEIGHT_PRIOR = 0.1
_SAME_TARGET_X, _SAME_TARGET_T, _SAME_TARGET_WIDTH_RATIO = 0.45, 0.7, 2.0


@dataclass(frozen=True)
class Candidates:
    """Scored points in a line whose time axis is on the network's pixel grid.

    Attributes
    ----------
    geometry : ndarray of shape (n, 4)
        As from `decode_geometry`, but with x and its size in traces.
    scores : ndarray of shape (n, n_classes)
        From 0 to 1.
    embeddings : ndarray of shape (n, n_channels)
        The last hidden layer at each point.
    """

    geometry: NDArray[np.float64]
    scores: NDArray[np.float64]
    embeddings: FloatArray

    def __len__(self) -> int:
        return len(self.geometry)

    def __getitem__(self, index: NDArray[np.bool_] | NDArray[np.intp]) -> Candidates:
        return Candidates(self.geometry[index], self.scores[index], self.embeddings[index])


def find_peaks(
    network: Network,
    pixels: FloatArray,
    trace_step: float,
    *,
    mirrored: bool = False,
    echo_level: float | None = None,
    n_jobs: int | None = None,
) -> Candidates:
    """Run the network at one lateral scale and return the local maxima of its heat map.

    Parameters
    ----------
    network : Network
        The network to run.
    pixels : ndarray of shape (n_traces, height)
        A line resampled in time only.
    trace_step : float
        Traces per pixel.
    mirrored : bool, default False
        Whether to reverse the line, for test-time augmentation.
    echo_level : float, optional
        See `compute_features`.
    n_jobs : int, optional
        Thread count.

    Returns
    -------
    Candidates
        One for each local maximum.
    """
    image = resample_axis(pixels, trace_step, 0)
    features = compute_features(image[::-1] if mirrored else image, echo_level=echo_level)
    width, height = (-(-size // OUTPUT_STRIDE) for size in image.shape)

    def find_tile_peaks(start: int) -> Candidates:
        first = max(start - RECEPTIVE_RADIUS, 0)
        tile = features[None, first : start + _TILE_PIXELS + RECEPTIVE_RADIUS]
        outputs, hidden = network.predict(tile)
        outputs = outputs[0, : width - first // OUTPUT_STRIDE, :height]
        cells = np.argwhere(_mark_local_maxima(outputs[..., GEOMETRY_CHANNELS:].max(axis=2)))
        positions = first + OUTPUT_STRIDE * cells[:, 0]
        cells = cells[(start <= positions) & (positions < start + _TILE_PIXELS)]
        values = outputs[*cells.T]
        geometry = decode_geometry(values, cells) + np.array([first, 0, 0, 0])
        scores = expit(values[:, GEOMETRY_CHANNELS:].astype(np.float64))
        return Candidates(geometry, scores, hidden[0][*(cells // 2).T])

    peaks = _concatenate(map_threads(find_tile_peaks, range(0, len(image), _TILE_PIXELS), n_jobs))
    if mirrored:
        peaks.geometry[:, 0] = len(image) - peaks.geometry[:, 0]
    peaks.geometry[:, ::2] *= trace_step
    return peaks


def fuse_scales(
    peaks: Sequence[Candidates],
    trace_steps: Sequence[float],
    width_prior: tuple[float, float] = (9.0, 0.45),
) -> Candidates:
    """Merge the peaks of several scales into one candidate for each target.

    A scale's weight falls as the target's width in it departs from the centre of the training
    range. The score is the weighted mean over all scales, including those that missed the target.

    Parameters
    ----------
    peaks : sequence of Candidates
        From `find_peaks`.
    trace_steps : sequence of float
        The step of each.
    width_prior : (float, float)
        The half-width in pixels that gets the most weight, and the standard deviation of the
        Gaussian weight over its logarithm.

    Returns
    -------
    Candidates
        One for each target.
    """
    merged, steps = _concatenate(peaks), np.array(trace_steps)
    scales = np.repeat(np.arange(len(peaks)), [len(part) for part in peaks])
    order = np.argsort(merged.geometry[:, 0], kind="stable")
    merged, scales = merged[order], scales[order]
    scores = merged.scores.max(axis=1)
    weights = (
        scores**2 * _compute_scale_weights(merged.geometry[:, 2] / steps[scales], *width_prior)
        + 1e-12
    )
    owners = _assign_clusters(merged.geometry, np.argsort(-weights, kind="stable"))
    widths = merged.geometry[:, 2]
    votes = np.abs(np.log(widths / widths[owners])) < np.log(_SAME_TARGET_WIDTH_RATIO)
    leaders, clusters = np.unique(owners, return_inverse=True)
    voters, clusters, weights, scales = (
        merged[votes],
        clusters[votes],
        weights[votes],
        scales[votes],
    )

    geometry = np.zeros((len(leaders), 4))
    np.add.at(geometry, clusters, weights[:, None] * voters.geometry)
    geometry /= np.bincount(clusters, weights, len(leaders))[:, None]
    scale_scores = np.zeros((len(leaders), len(steps), merged.scores.shape[1]))
    np.maximum.at(scale_scores, (clusters, scales), voters.scores)
    scale_weights = _compute_scale_weights(geometry[:, 2:3] / steps, *width_prior)[..., None]
    fused = (scale_weights * scale_scores).sum(axis=1) / (scale_weights.sum(axis=1) + _WEIGHT_PRIOR)
    return Candidates(geometry, fused, merged.embeddings[leaders])


def _concatenate(parts: Sequence[Candidates]) -> Candidates:
    return Candidates(
        np.concatenate([part.geometry for part in parts]),
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.embeddings for part in parts]),
    )


def _compute_scale_weights(
    half_widths: NDArray[np.float64], best_half_width: float, log_std: float
) -> NDArray[np.float64]:
    return np.exp(-0.5 * (np.log(half_widths / best_half_width) / log_std) ** 2)


@kernel
def _mark_local_maxima(logits: FloatArray) -> NDArray[np.bool_]:
    width, height = logits.shape
    is_maximum = np.zeros((width, height), np.bool_)
    for x in range(width):
        for t in range(height):
            if logits[x, t] > _MIN_LOGIT:
                is_maximum[x, t] = True
                for i in range(max(x - 1, 0), min(x + 2, width)):
                    for j in range(max(t - 1, 0), min(t + 2, height)):
                        is_maximum[x, t] &= logits[i, j] <= logits[x, t]
    return is_maximum


@kernel
def _assign_clusters(geometry: NDArray[np.float64], order: NDArray[np.intp]) -> NDArray[np.intp]:
    """Greedily assign points, sorted by x, to the first point in `order` that is near them."""
    owners = np.full(len(geometry), -1, np.intp)
    for leader in order:
        if owners[leader] >= 0:
            continue
        x, t, half_width, height = geometry[leader]
        for direction in (-1, 1):
            index = leader
            while 0 <= index < len(geometry):
                if abs(geometry[index, 0] - x) > _SAME_TARGET_X * half_width:
                    break
                if owners[index] < 0 and abs(geometry[index, 1] - t) < _SAME_TARGET_T * height:
                    owners[index] = leader
                index += direction
    return owners
