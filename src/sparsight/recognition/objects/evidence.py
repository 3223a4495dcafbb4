"""The log-likelihood ratio of each focus peak, against the survey's own clutter."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from sparsight.recognition.objects.focus_peaks import FocusPeaks

_RANK_EXPONENT = 0.33
_MIN_TAIL_FRACTION = 0.01
_TIME_BIN_PERIODS, _DENSITY_SIGMA_PERIODS = 0.1, 0.25
_MIN_DENSITY = 0.1


def compute_log_odds(peaks: FocusPeaks, total_length: float) -> NDArray[np.float64]:
    """Compute the log of each peak's likelihood ratio over the density of clutter peaks.

    The density is estimated at each time, so a layer or a ringing band that produces many peaks
    gives little evidence. Contrast enters by its rank, which needs no noise model: a target's
    upper-tail fraction is taken to have a Beta distribution, and that of clutter is uniform.
    A detector's scores are not evidence here: stones score highly too, and gave false features.

    Parameters
    ----------
    peaks : FocusPeaks
        All peaks of one antenna.
    total_length : float
        The length of its lines, in wavelengths.

    Returns
    -------
    ndarray of shape (n_peaks,)
        Log odds, with the density in peaks per wavelength and period.
    """
    bins = (peaks.times / _TIME_BIN_PERIODS).astype(int)
    counts = np.bincount(bins) / (total_length * _TIME_BIN_PERIODS)
    density = gaussian_filter1d(counts, _DENSITY_SIGMA_PERIODS / _TIME_BIN_PERIODS)[bins]
    ranks = np.empty(len(bins))
    ranks[np.argsort(-peaks.contrasts, kind="stable")] = np.arange(len(bins)) + 0.5
    tail_fractions = np.maximum(ranks / len(bins), _MIN_TAIL_FRACTION)
    contrast_ratios = _RANK_EXPONENT * tail_fractions ** (_RANK_EXPONENT - 1)
    return np.log(contrast_ratios / np.maximum(density, _MIN_DENSITY))
