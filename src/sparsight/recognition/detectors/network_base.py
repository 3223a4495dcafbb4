"""The base class of detectors that train a network by gradient descent."""

import numpy as np

from sparsight.gpr.processing.recipe import Recipe
from sparsight.recognition.detectors.calibration import BREAK_EVEN_SCORE
from sparsight.recognition.detectors.trained import TrainedDetector


class NetworkDetector(TrainedDetector):
    """A trained detector with a step count.

    Parameters
    ----------
    n_steps : int, optional
        Training steps. Each subclass has its own default.
    recipe, min_recall, random_state, n_jobs : optional
        See `TrainedDetector`.
    """

    # Few held-out candidates have intermediate scores, so the empirical optimum has a high
    # variance. The Bayes threshold on calibrated scores is more stable.
    _max_threshold = BREAK_EVEN_SCORE

    def __init__(
        self,
        *,
        n_steps: int | None = None,
        recipe: Recipe | None = None,
        min_recall: float | None = None,
        random_state: int | np.random.Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            recipe=recipe, min_recall=min_recall, random_state=random_state, n_jobs=n_jobs
        )
        self.n_steps = n_steps
