"""Smoothed paths of tracks, in the units of `tracking`: wavelengths and periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter
from scipy.spatial import KDTree

from sparsight.gpr.geometry.polylines import measure_distances, sample_polyline
from sparsight.recognition.objects.tracking import (
    Floats,
    Indices,
    NodeTrack,
    TrackNodes,
)

_MEDIAN_NODES = 7
_TURN_PENALTY, _TURN_SCALES, _MIN_STEP = 0.3, (0.5, 0.25, 0.12, 0.06, 0.04), 0.1
_FAINT_RATIO, _MAX_FAINT_SCORE = 0.45, 4.0
BRIDGED_SPACINGS = 1.6
SAMPLE_STEP = 0.5
_LOBE_RADIUS, _LOBE_PERIODS = 1.9, 1.6
_MAX_LOBE_SCORE_RATIO = 0.65
"""A neighbouring path of similar score is another target, such as the next bar of a mat."""


@dataclass(frozen=True)
class FeaturePath:
    """The smoothed path of one track, or of several joined tracks.

    Attributes
    ----------
    points : ndarray of shape (n_points, 3)
        x, y and time.
    is_bridged : ndarray of bool of shape (n_points - 1,)
        Whether each segment skips a line.
    nodes : ndarray of int
        Indices of the supporting nodes.
    gains : ndarray of shape (n_path_nodes,)
        The contribution of each to the score.
    score : float
        The log-likelihood ratio.
    spacing, amplitude : float
        Median line spacing and envelope amplitude of the nodes.
    """

    points: Floats
    is_bridged: NDArray[np.bool_]
    nodes: Indices
    gains: Floats
    score: float
    spacing: float
    amplitude: float

    def reverse_direction(self) -> FeaturePath:
        """Reverse the order of the points.

        Returns
        -------
        FeaturePath
            The same path from its other end.
        """
        return replace(self, points=self.points[::-1], is_bridged=self.is_bridged[::-1])


def trim_faint_ends(track: NodeTrack, amplitudes: Floats) -> NodeTrack:
    """Remove the clutter nodes that a track collects beyond the end of a strong feature.

    Parameters
    ----------
    track : NodeTrack
        At least one node.
    amplitudes : ndarray of shape (n_nodes,)
        The envelope amplitude of every node.

    Returns
    -------
    NodeTrack
        The track without each terminal run that is both faint and insignificant.
    """
    values = amplitudes[track.nodes]
    strong = np.flatnonzero(values >= _FAINT_RATIO * np.median(values))
    start, stop = strong[0], strong[-1] + 1
    kept = slice(
        start if track.gains[:start].sum() < _MAX_FAINT_SCORE else None,
        stop if track.gains[stop:].sum() < _MAX_FAINT_SCORE else None,
    )
    return NodeTrack(track.nodes[kept], track.gains[kept])


def smooth_track(track: NodeTrack, nodes: TrackNodes, amplitudes: Floats) -> FeaturePath:
    """Smooth a track by trend filtering, after a running median of its times.

    Parameters
    ----------
    track : NodeTrack
        At least three nodes.
    nodes : TrackNodes
        The nodes that it indexes.
    amplitudes : ndarray of shape (n_nodes,)
        The envelope amplitude of every node.

    Returns
    -------
    FeaturePath
        One point per node.
    """
    positions, headings = nodes.positions[track.nodes], nodes.headings[track.nodes]
    times = median_filter(nodes.times[track.nodes], _MEDIAN_NODES, mode="mirror")
    points = _filter_trend(np.column_stack([positions, times]))

    steps, spacings = np.diff(positions, axis=0), nodes.spacings[track.nodes]
    across = np.abs(steps[:, 0] * np.sin(headings[1:]) - steps[:, 1] * np.cos(headings[1:]))
    is_bridged = across > BRIDGED_SPACINGS * spacings[1:]
    return FeaturePath(
        points,
        is_bridged,
        track.nodes,
        track.gains,
        track.score,
        float(np.median(spacings)),
        float(np.median(amplitudes[track.nodes])),
    )


def _filter_trend(points: Floats) -> Floats:
    """Fit straight runs with sharp bends, by iteratively reweighted least squares.

    The penalty on each change of direction is logarithmic, so it removes jitter but, unlike a
    moving average, does not cut corners. Its scale shrinks gradually, since it is not convex.
    """
    fitted = points
    for turn_scale in _TURN_SCALES:
        inverse_steps = 1 / np.maximum(np.diff(measure_distances(fitted)), _MIN_STEP)
        before, after = inverse_steps[:-1], inverse_steps[1:]
        stencil = before, -before - after, after
        turns = np.diff(np.diff(fitted[:, :2], axis=0) * inverse_steps[:, None], axis=0)
        weights = _TURN_PENALTY / (turn_scale**2 + (turns**2).sum(axis=1))
        bands = np.zeros((3, len(points)))
        bands[0] = 1
        for column, row in combinations_with_replacement(range(3), 2):
            bands[row - column, column : column + len(weights)] += (
                weights * stencil[row] * stencil[column]
            )
        fitted = solveh_banded(bands, points, lower=True)
    return fitted


def centre_between_lobes(
    paths: Sequence[FeaturePath], nodes: TrackNodes, amplitudes: Floats, threshold: float
) -> list[FeaturePath]:
    """Smooth each path again, through the energy centroid of the lobes around each node.

    A wide target or a velocity error splits a focus into lobes, of which a track follows one.

    Parameters
    ----------
    paths : sequence of FeaturePath
        Results of `smooth_track`.
    nodes : TrackNodes
        The nodes that they index.
    amplitudes : ndarray of shape (n_nodes,)
        The envelope amplitude of every node.
    threshold : float
        A path with this score is a feature itself, such as the next bar of a mat, and no lobe.

    Returns
    -------
    list of FeaturePath
        The same paths, in order.
    """
    if not paths:
        return []
    scores = np.zeros(len(amplitudes))
    for path in paths:
        scores[path.nodes] = path.score
    members = np.concatenate([path.nodes for path in paths])
    points = np.column_stack([nodes.positions / _LOBE_RADIUS, nodes.times / _LOBE_PERIODS])
    pairs = KDTree(points[members]).sparse_distance_matrix(KDTree(points), 1, output_type="ndarray")
    owners, lobes = members[pairs["i"]], pairs["j"]
    offsets, headings = nodes.positions[lobes] - nodes.positions[owners], nodes.headings[owners]
    across = np.abs(offsets[:, 0] * np.sin(headings) - offsets[:, 1] * np.cos(headings))
    is_lobe = scores[lobes] < np.minimum(_MAX_LOBE_SCORE_RATIO * scores[owners], threshold)
    is_lobe &= across < nodes.spacings[owners] / 4
    weights = is_lobe * (amplitudes[lobes] / amplitudes[owners]) ** 2
    sums = [np.bincount(owners, weights * w, len(points)) for w in (*offsets.T, 1)]
    centred = replace(nodes, positions=nodes.positions + (np.array(sums[:2]) / (1 + sums[2])).T)
    return [smooth_track(NodeTrack(path.nodes, path.gains), centred, amplitudes) for path in paths]


def _compute_headings(points: Floats) -> Floats:
    return np.arctan2(np.gradient(points[:, 1]), np.gradient(points[:, 0]))


class PathIndex:
    """A spatial index of densely sampled paths.

    Parameters
    ----------
    paths : sequence of FeaturePath
        At least one path.

    Attributes
    ----------
    samples, sample_headings : list of ndarray
        x, y and time of the samples of each path, and their headings.
    points, headings, owners : ndarray
        The samples of all paths, with their headings and the indices of their paths.
    """

    def __init__(self, paths: Sequence[FeaturePath]) -> None:
        self.samples = [sample_polyline(path.points, SAMPLE_STEP) for path in paths]
        self.points = np.concatenate(self.samples)
        self.owners = np.repeat(np.arange(len(paths)), [len(part) for part in self.samples])
        self.tree = KDTree(self.points[:, :2])
        self.sample_headings = [_compute_headings(part) for part in self.samples]
        self.headings = np.concatenate(self.sample_headings)

    def find_nearest_samples(
        self, points: Floats, radius: float
    ) -> tuple[Indices, Indices, Floats]:
        """Pair each point with the nearest sample of every path within a plan distance.

        Parameters
        ----------
        points : ndarray of shape (n_points, 2 or 3)
            The query points.
        radius : float
            The largest distance.

        Returns
        -------
        rows, nearest, distances : ndarray of shape (n_pairs,)
            Indices into `points` and into the attribute `points`, and their distances.
        """
        pairs = KDTree(points[:, :2]).sparse_distance_matrix(
            self.tree, radius, output_type="ndarray"
        )
        pairs = pairs[np.argsort(pairs["v"], kind="stable")]
        keys = pairs["i"] * len(self.samples) + self.owners[pairs["j"]]
        pairs = pairs[np.unique(keys, return_index=True)[1]]
        return pairs["i"], pairs["j"], pairs["v"]
