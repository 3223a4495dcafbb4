"""The calibrated score of a candidate: a logistic model of network and physical evidence."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from sparsight.recognition.detectors.pretrained.inference import Candidates
from sparsight.recognition.detectors.pretrained.physics import FittedHyperbolas
from sparsight.recognition.types.boxes import find_overlapping_pairs

EVIDENCE_WEIGHTS = {
    "intercept": 0.31,
    "network": 2.7,
    "coherence": -0.53,
    "contrast": 0.14,
    "width_deviation": -1.64,
    "overlying_excess": -2.31,
    "edge_proximity": -1.98,
}
"""Fitted by ``python -m training.calibration``. Models of format 2 weight two other inputs."""
_MAX_VELOCITY_M_PER_NS = 0.25
_VELOCITY_PENALTY = 5.0
_COLUMN_HALF_WIDTHS = 0.35
_SHADOW_HALF_WIDTHS, _SHADOW_PERIODS = 1.1, 5.0
_WEAK_SCORE_RANGE = (0.2, 0.45)


def compute_evidence(
    candidates: Candidates, fits: FittedHyperbolas, trace_count: int
) -> dict[str, NDArray[np.float64]]:
    """Compute the inputs of the score.

    Parameters
    ----------
    candidates : Candidates
        At least one candidate, all of one line.
    fits : FittedHyperbolas
        Their hyperbolas.
    trace_count : int
        The length of the line.

    Returns
    -------
    dict of str to ndarray of shape (n,)
        The value of each input for each candidate.
    """
    x, t, half_width, period = candidates.geometry.T
    scores = candidates.scores[:, 0]
    log_width = np.log(half_width)
    lower, upper = _find_stacked_pairs(candidates, _COLUMN_HALF_WIDTHS)
    overlying_score, overlying_excess = np.zeros((2, len(x)))
    np.maximum.at(overlying_score, lower, scores[upper])
    lower, upper = _find_stacked_pairs(candidates, _SHADOW_HALF_WIDTHS)
    is_near = t[lower] - t[upper] < _SHADOW_PERIODS * period[lower]
    np.maximum.at(overlying_excess, lower[is_near], (scores[upper] - scores[lower])[is_near])
    weak_count = np.count_nonzero((scores > _WEAK_SCORE_RANGE[0]) & (scores < _WEAK_SCORE_RANGE[1]))
    return {
        "intercept": np.ones(len(x)),
        "network": logit(scores),
        "coherence": fits.coherence,
        "contrast": np.log(fits.contrast.clip(0.1, 100)),
        "width_deviation": np.abs(log_width - np.average(log_width, weights=scores**4)),
        "overlying_score": overlying_score,
        "overlying_excess": overlying_excess,
        "edge_proximity": 1 - (np.minimum(x, trace_count - x) / half_width).clip(0, 1),
        "clutter_density": np.full(
            len(x), np.log1p(weak_count * np.average(half_width, weights=scores**4) / trace_count)
        ),
    }


def compute_scores(
    evidence: Mapping[str, NDArray[np.float64]],
    weights: Mapping[str, float],
    velocities_m_per_ns: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Estimate the probability that each candidate is a target.

    Parameters
    ----------
    evidence : mapping of str to ndarray of shape (n,)
        From `compute_evidence`.
    weights : mapping of str to float
        The weights of some of those inputs.
    velocities_m_per_ns : ndarray of shape (n,)
        Apparent velocities, or NaN. Curves too flat for any ground, such as air waves and layer
        crests, are penalised.

    Returns
    -------
    ndarray of shape (n,)
        From 0 to 1.
    """
    excess = np.log(np.fmax(velocities_m_per_ns / _MAX_VELOCITY_M_PER_NS, 1))
    logits = sum(weight * evidence[name] for name, weight in weights.items())
    return np.asarray(expit(logits - _VELOCITY_PENALTY * excess))


def _find_stacked_pairs(
    candidates: Candidates, half_width_factor: float
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair each candidate with those above it whose scaled lateral extents overlap its own."""
    x, t, half_width, period = candidates.geometry.T
    radius = half_width_factor * half_width
    columns = np.column_stack([x - radius, x + radius, np.zeros_like(x), np.ones_like(x)])
    lower, upper = find_overlapping_pairs(columns, 0.05)
    is_above = t[upper] < t[lower] - period[lower] / 2
    return lower[is_above], upper[is_above]
