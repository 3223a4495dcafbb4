"""Outlier scores of chips, scaled by the scores of held-out training chips."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_TAIL_FRACTION = 0.02
_RAMP_FRACTION = 0.25  # of the distance from the median to the threshold
_NOISE_MARGIN = 0.2  # of the distance from the score of noise to the median
_SMALL_SAMPLE_COUNT = 20
_MIN_QUALITY = 0.03


@dataclass(frozen=True)
class OutlierModel:
    """Combines outlier scores into one fit score, and converts that to a view quality.

    Attributes
    ----------
    distance_slopes, distance_offsets : ndarray of shape (n_distances,)
        Affine maps from the descriptor distances to the scale of the exemplar fit score.
    threshold : float
        A chip with a lower fit score is an outlier, and its quality is less than 1.
    ramp_width : float
        The quality reaches its minimum this far below `threshold`.
    """

    distance_slopes: NDArray[np.float64]
    distance_offsets: NDArray[np.float64]
    threshold: float
    ramp_width: float

    @classmethod
    def from_held_out(
        cls,
        exemplar_fits: NDArray[Any],
        distances: NDArray[Any],
        noise_fit: float,
        degraded_fits: NDArray[Any] | None = None,
    ) -> Self:
        """Match the median and the 2% tail of every score on held-out chips.

        Parameters
        ----------
        exemplar_fits : ndarray of shape (n_chips,)
            Correlation with the nearest atom minus the minimum class residual.
        distances : ndarray of shape (n_chips, n_distances)
            Descriptor distances; no columns without a descriptor term.
        noise_fit : float
            An upper quantile of the exemplar fit scores of pure noise.
        degraded_fits : ndarray, optional
            Exemplar fit scores of degraded held-out chips, which should not be outliers either.

        Returns
        -------
        OutlierModel
            The fitted model. Without chips, every quality is 1.
        """
        if not len(exemplar_fits):
            return cls(np.empty(0), np.empty(0), -np.inf, 1.0)
        tail, median = np.quantile(exemplar_fits, [_TAIL_FRACTION, 0.5])
        centres, tails = np.quantile(distances, [0.5, 1 - _TAIL_FRACTION], axis=0)
        tails = np.maximum(tails, 0)  # the margin of the noise class counts only near and above 0
        slopes = (tail - median) / np.where(tails > centres, tails - centres, np.inf)
        offsets = median - slopes * centres
        fits = cls(slopes, offsets, -np.inf, 1.0).combine_scores(exemplar_fits, distances)
        # Where the training chips are very uniform, as in a simulation, usable chips from another
        # source also fall in the tail. The threshold then stays near the score of noise.
        noise_bound = noise_fit + _NOISE_MARGIN * max(median - noise_fit, 0)
        if degraded_fits is not None:
            degraded_tail = np.quantile(degraded_fits, _TAIL_FRACTION)
            noise_bound = float(np.clip(degraded_tail, noise_fit, noise_bound))
        tail = np.quantile(fits, _TAIL_FRACTION)
        # A small sample underestimates the tail, which is extended, though not into the noise.
        extended_tail = tail - (median - tail) * _SMALL_SAMPLE_COUNT / len(fits)
        threshold = float(min(tail, noise_bound, max(extended_tail, noise_fit)))
        ramp_width = _RAMP_FRACTION * max(float(np.median(fits)) - threshold, 0.05)
        return cls(slopes, offsets, threshold, ramp_width)

    def combine_scores(self, exemplar_fits: NDArray[Any], distances: NDArray[Any]) -> NDArray[Any]:
        """Take each chip's lowest score on the common scale.

        Parameters
        ----------
        exemplar_fits : ndarray of shape (n_chips,)
            As in `from_held_out`.
        distances : ndarray of shape (n_chips, n_distances)
            As in `from_held_out`.

        Returns
        -------
        ndarray of shape (n_chips,)
            Fit scores; low for outliers.
        """
        scores = distances * self.distance_slopes + self.distance_offsets
        return np.column_stack([exemplar_fits, scores]).min(axis=1)

    def compute_qualities(self, fits: NDArray[Any]) -> NDArray[np.float64]:
        """Compute the factor on each chip's logits, which flattens an outlier's probabilities.

        Parameters
        ----------
        fits : ndarray of shape (n_chips,)
            From `combine_scores`.

        Returns
        -------
        ndarray of shape (n_chips,)
            From 0.03 to 1.
        """
        deficits = np.maximum(self.threshold - fits, 0) / self.ramp_width
        return np.maximum(np.square(1 - np.minimum(deficits, 1)), _MIN_QUALITY)
