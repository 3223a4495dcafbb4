"""Calibration of path scores, in the units of `tracking`.

The coefficients are rounded from a logistic regression on the tuning sites of
``benchmarks/linear_features.py``.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from sparsight.recognition.objects.focus_peaks import FocusPeaks
from sparsight.recognition.objects.paths import FeaturePath, PathIndex
from sparsight.recognition.objects.tracking import Floats, TrackModel, TrackNodes, compute_footprint

_SCATTERER_RADIUS_FOOTPRINTS, _SCATTERER_DISCOUNT = 1.3, 0.3
_SELECTION_COST, _REFERENCE_NODE_COUNT = 3.5, 6.0
"""The search maximises over more paths as they get longer, which the likelihood ratio ignores."""
_LAYER_COST, _MIN_PROMINENCE = 20.0, 0.78
"""The crest of an undulating layer also focuses along a path, but barely rises above the layer."""
_BRANCH_LOG_PRIOR, _BOUNDARY_LOG_PRIOR = 3.0, 1.0
"""A pipe usually ends on another or leaves the survey, whereas a chance path ends anywhere."""
_BOUNDARY_MARGIN = 1.2
_NETWORK_LOG_PRIOR, _MIN_NETWORK_LOG_ODDS = 1.5, 3.0
"""A site with one certain feature is likelier to have others."""
_BRANCH_RADIUS, _BRANCH_PERIODS, _MAX_BRANCH_COSINE = 2.0, 0.6, 0.92


def calibrate_scores(
    paths: Sequence[FeaturePath], nodes: TrackNodes, peaks: FocusPeaks
) -> list[FeaturePath]:
    """Convert each path's log-likelihood ratio to the posterior log odds of a linear feature.

    Parameters
    ----------
    paths : sequence of FeaturePath
        The joined paths of one antenna.
    nodes : TrackNodes
        The nodes that they index.
    peaks : FocusPeaks
        The peak of every node.

    Returns
    -------
    list of FeaturePath
        The same paths, in order.
    """
    if not paths:
        return []
    # Joggling (QJ) accepts collinear nodes.
    edges = ConvexHull(nodes.positions, qhull_options="QJ").equations
    paths = [
        replace(
            path,
            score=_compute_log_odds(path, nodes, peaks)
            + _BOUNDARY_LOG_PRIOR * _count_boundary_ends(path, edges),
        )
        for path in paths
    ]
    if not (accepted := [path for path in paths if path.score >= 0]):
        return paths
    index = PathIndex(accepted)
    has_network = max(path.score for path in accepted) > _MIN_NETWORK_LOG_ODDS
    log_prior = _NETWORK_LOG_PRIOR * has_network
    return [
        replace(path, score=path.score + log_prior + _BRANCH_LOG_PRIOR * _is_branch(path, index))
        for path in paths
    ]


def _compute_log_odds(path: FeaturePath, nodes: TrackNodes, peaks: FocusPeaks) -> float:
    """Subtract the cost of the search, and part of the score that one stone could explain."""
    strongest = path.nodes[peaks.amplitudes[path.nodes].argmax()]
    distances = np.linalg.norm(nodes.positions[path.nodes] - nodes.positions[strongest], axis=1)
    radius = _SCATTERER_RADIUS_FOOTPRINTS * compute_footprint(nodes.times[strongest])
    scatterer_score = float(path.gains[distances < radius].clip(0).sum())
    independent_count = len(path.nodes) * min(1, path.spacing / TrackModel().independent_spacing)
    return (
        path.score
        - _SCATTERER_DISCOUNT * scatterer_score
        - math.log(len(peaks.times))
        - _LAYER_COST * max(_MIN_PROMINENCE - np.median(peaks.prominences[path.nodes]), 0)
        - _SELECTION_COST * math.log(max(independent_count / _REFERENCE_NODE_COUNT, 1))
    )


def _count_boundary_ends(path: FeaturePath, edges: Floats) -> int:
    """Count the ends near the boundary whose `edges` are outward normals and offsets."""
    distances = -(path.points[[0, -1], :2] @ edges[:, :2].T + edges[:, 2]).max(axis=1)
    return int((distances < _BOUNDARY_MARGIN).sum())


def _is_branch(path: FeaturePath, index: PathIndex) -> bool:
    """Whether an end of `path` meets an indexed path at its depth, and at an angle."""
    # A track often overshoots a junction by one node.
    ends, inner_points = path.points[[0, 1, -2, -1]], path.points[[2, 2, -3, -3]]
    rows, nearest, _ = index.find_nearest_samples(ends, _BRANCH_RADIUS)
    dx, dy, _ = (ends - inner_points)[rows].T
    is_oblique = np.abs(np.cos(np.arctan2(dy, dx) - index.headings[nearest])) < _MAX_BRANCH_COSINE
    is_level = np.abs(index.points[nearest, 2] - ends[rows, 2]) < _BRANCH_PERIODS
    return bool((is_oblique & is_level).any())
