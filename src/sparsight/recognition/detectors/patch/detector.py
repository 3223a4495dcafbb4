"""The patch detector."""

from collections.abc import Sequence

import numpy as np

from sparsight._core.checks import check_choice, check_count
from sparsight.gpr.processing.recipe import Recipe
from sparsight.recognition.detectors.network_base import NetworkDetector
from sparsight.recognition.detectors.patch.inference import compute_receptive_radius, propose_boxes
from sparsight.recognition.detectors.patch.training import (
    PatchTrainer,
    choose_max_log_scale,
    initialise_model,
)
from sparsight.recognition.detectors.trained import ProposalInput, Proposals
from sparsight.recognition.detectors.training_lines import TrainingLine

_STEPS_PER_ROOT_TARGET = 250
_MIN_STEPS, _MAX_STEPS = 600, 1000
_CALIBRATION_STEP_FRACTION = 0.6


class PatchDetector(NetworkDetector):
    """Detects and classifies targets from sparse codes over time and neighbouring traces.

    A convolutional dictionary encodes the reflections, and a small convolutional network maps the
    codes and the pixels to scored boxes, at every depth and at several trace spacings.

    Parameters
    ----------
    n_steps : int, optional
        Training steps, to which the training time is proportional. The default is 250 times the
        square root of the training target count, clipped to 600 to 1,000.
    features : {"both", "codes", "pixels"}, default "both"
        The network's input features.
    recipe, min_recall, random_state, n_jobs : optional
        See `TrainedDetector`. The result does not depend on `n_jobs`.

    Attributes
    ----------
    model_ : PatchModel
        The fitted model and its inference constants.
    n_steps_ : int
        The training steps taken.

    Examples
    --------
    >>> PatchDetector(n_steps=1000).get_params()["n_steps"]
    1000
    """

    def __init__(
        self,
        *,
        n_steps: int | None = None,
        features: str = "both",
        recipe: Recipe | None = None,
        min_recall: float | None = None,
        random_state: int | np.random.Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_steps=n_steps,
            recipe=recipe,
            min_recall=min_recall,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.features = features

    @property
    def reach_traces(self) -> int:
        """Receptive radius of a candidate, in normalised traces."""
        return compute_receptive_radius(self.model_)

    def _fit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        check_choice(self.features, "features", ("both", "codes", "pixels"))
        if self.n_steps is None:
            self.n_steps_ = compute_default_steps(sum(len(line.boxes) for line in lines))
        else:
            self.n_steps_ = check_count(self.n_steps, "n_steps")
        period_samples = self.conditioner_.period_samples_
        max_log_scale = choose_max_log_scale(lines, self.conditioner_.dx_m_ is not None)
        model = initialise_model(
            lines, len(self.classes_), period_samples, self.features, max_log_scale, rng
        )
        self._trainer = PatchTrainer(model, max_log_scale, self.n_steps_, self.n_jobs)
        self.model_ = self._trainer.run_steps(lines, _CALIBRATION_STEP_FRACTION, "Training", rng)

    def _refit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        self.model_ = self._trainer.run_steps(lines, 1.0, "Training on all lines", rng)
        del self._trainer

    def _propose_boxes(self, inputs: ProposalInput) -> Proposals:
        return propose_boxes(self.model_, inputs, self.n_jobs)


def compute_default_steps(n_targets: int) -> int:
    """Compute the default length of the training schedule.

    Parameters
    ----------
    n_targets : int
        Number of training targets.

    Returns
    -------
    int
        The step count.
    """
    return min(max(round(_STEPS_PER_ROOT_TARGET * n_targets**0.5), _MIN_STEPS), _MAX_STEPS)
