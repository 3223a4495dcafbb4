"""The result of classifying chips, with everything that explains it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ChipEvidence:
    """Predictions and the terms that explain them.

    Target rows follow ``np.unique(groups)``, or the chips if there are no groups.

    Attributes
    ----------
    labels : ndarray of shape (n_targets,)
        Predicted labels.
    probabilities : ndarray of shape (n_targets, n_classes)
        For equally frequent classes. They approach uniform for an outlier.
    familiarity : ndarray of shape (n_targets,)
        Conformal p-value: the fraction of held-out training chips whose fit quality is no higher
        than this target's. Near 0 for an outlier; NaN without calibration.
    residuals : ndarray of shape (n_targets, n_classes)
        The fraction of feature energy that each class's atoms leave, averaged over the views.
    view_probabilities : ndarray of shape (n_chips, n_classes)
        From each chip alone.
    nearest : ndarray of shape (n_chips, up to 3)
        The most similar training chips, best first, as indices into the training set.
    terms : dict of str to ndarray of shape (n_targets, n_classes)
        Every term of the decision, in logits with zero mean over the classes. `probabilities` is
        the softmax of their sum. The keys are "residual" and "regression", and "descriptor",
        "network" and "variation" if the model uses them.
    view_weights : ndarray of shape (n_chips,)
        Each view's fraction of its target's decision.
    is_outlier : ndarray of shape (n_targets,)
        Whether the target is blank, noise, or far from all training chips.
    is_rejected : ndarray of shape (n_targets,)
        Whether `reject_outliers` or `reject_rate` made its label "unknown".
    """

    labels: NDArray[Any]
    probabilities: NDArray[np.float64]
    familiarity: NDArray[np.float64]
    residuals: NDArray[np.float64]
    view_probabilities: NDArray[np.float64]
    nearest: NDArray[np.intp]
    terms: dict[str, NDArray[np.float64]]
    view_weights: NDArray[np.float64]
    is_outlier: NDArray[np.bool_]
    is_rejected: NDArray[np.bool_]
