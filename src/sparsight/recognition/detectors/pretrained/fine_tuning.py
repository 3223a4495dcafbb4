"""The detector that fine-tunes the pretrained network on labelled lines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import check_count
from sparsight._core.progress import track
from sparsight.recognition.detectors.network_base import NetworkDetector
from sparsight.recognition.detectors.pretrained.crops import AugmentedCropSampler
from sparsight.recognition.detectors.pretrained.features import (
    HALF_WIDTH_PIXELS,
    PERIOD_PIXELS,
    measure_echo_level,
)
from sparsight.recognition.detectors.pretrained.loss import GEOMETRY_CHANNELS, LossWeights
from sparsight.recognition.detectors.pretrained.optimisation import LabelledImage, train_network
from sparsight.recognition.detectors.pretrained.phase_prior import fit_phase_means, measure_phases
from sparsight.recognition.detectors.pretrained.resampling import resample_axis
from sparsight.recognition.detectors.pretrained.tuned_model import (
    FineTunedModel,
    convert_boxes_to_geometry,
)
from sparsight.recognition.detectors.pretrained.weights import load_weights
from sparsight.recognition.detectors.trained import ProposalInput, Proposals
from sparsight.recognition.detectors.training_lines import TrainingLine

_STEPS_PER_ROOT_TARGET = 50
_MIN_STEPS, _MAX_STEPS = 200, 1000
_CALIBRATION_STEP_FRACTION = 0.4
_LEARNING_RATE = 0.012
_LOSS_WEIGHTS = LossWeights(geometry=2.0, classes=1.0)
_PHASE_STD = 0.35
_BOX_HEIGHT_PIXELS, _MAX_PERIOD_PIXELS = 12.0, 9.0
_CROP_WIDTH, _CROP_HEIGHT_RANGE, _CROP_BOX_HEIGHTS = 64, (40, 128), 2.2
_BATCH_SIZE = 4
_CENTRAL_HALF_WIDTH_PIXELS = 6.5
_MIN_STEP_MARGIN = {True: 1.5, False: 2.8}
"""The factor by which the searched widths exceed the labelled ones, by whether spacing is known."""


class FineTunedDetector(NetworkDetector):
    """Detects and classifies targets with the pretrained network, fine-tuned on labels.

    The network's apex outputs are retrained to give the labelled boxes and classes.

    The parameters are those of `TrainedDetector`, and `n_steps`, to which the training time is
    proportional. Its default is 50 times the square root of the training target count, clipped to
    200 to 1,000. The result does not depend on `n_jobs`.

    Attributes
    ----------
    model_ : FineTunedModel
        The fitted network and its inference constants.
    n_steps_ : int
        The training steps taken.

    Examples
    --------
    >>> FineTunedDetector(n_steps=300).get_params()["n_steps"]
    300
    """

    def _fit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        if self.n_steps is None:
            step_count = _STEPS_PER_ROOT_TARGET * sum(len(line.boxes) for line in lines) ** 0.5
            self.n_steps_ = round(np.clip(step_count, _MIN_STEPS, _MAX_STEPS))
        else:
            self.n_steps_ = check_count(self.n_steps, "n_steps")
        self.model_ = self._initialise_model(lines)
        self._train_model(lines, _CALIBRATION_STEP_FRACTION, "Fine-tuning", rng)

    def _refit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        self._train_model(lines, 1 - _CALIBRATION_STEP_FRACTION, "Fine-tuning on all lines", rng)

    def _propose_boxes(self, inputs: ProposalInput) -> Proposals:
        return self.model_.propose_boxes(inputs.data, self.n_jobs)

    def _initialise_model(self, lines: Sequence[TrainingLine]) -> FineTunedModel:
        """Fit the grid to the boxes, within the range of periods that pretraining covers."""
        geometry = convert_boxes_to_geometry(np.concatenate([line.boxes for line in lines]))
        half_width, half_height = np.median(geometry[:, 2:], axis=0)
        sample_step = np.clip(
            2 * half_height / _BOX_HEIGHT_PIXELS,
            *np.divide(self.conditioner_.period_samples_, (_MAX_PERIOD_PIXELS, PERIOD_PIXELS)),
        )
        margin = _MIN_STEP_MARGIN[self.conditioner_.dx_m_ is not None]
        steps = np.quantile(geometry[:, 2], [0.1, 0.9]) / _CENTRAL_HALF_WIDTH_PIXELS
        low, high = np.log2(steps * (1 / margin, margin))
        trace_steps = 2 ** np.linspace(low, high, 1 + round(1.5 * (high - low)))
        # Normalised lines share a gain, so one fixed level preserves amplitude as a class cue.
        echo_levels = [
            measure_echo_level(
                resample_axis(
                    resample_axis(line.data, half_width / HALF_WIDTH_PIXELS, 0), sample_step, 1
                )
            )
            for line in lines
            if len(line.boxes)
        ]
        return FineTunedModel(
            _expand_head(load_weights(), len(self.classes_)),
            trace_steps,
            float(sample_step),
            float(np.median(echo_levels)),
            np.zeros((len(self.classes_), 2)),
        )

    def _train_model(
        self,
        lines: Sequence[TrainingLine],
        step_fraction: float,
        description: str,
        rng: np.random.Generator,
    ) -> None:
        sample_step = self.model_.sample_step
        images = [
            LabelledImage(
                resample_axis(line.data, sample_step, 1),
                convert_boxes_to_geometry(line.boxes) / (1, sample_step, 1, sample_step),
                line.classes,
            )
            for line in lines
        ]
        tallest = 2 * np.quantile(np.concatenate([image.geometry[:, 3] for image in images]), 0.9)
        height = 8 * round(np.clip(_CROP_BOX_HEIGHTS * tallest, *_CROP_HEIGHT_RANGE) / 8)
        # Without a direct wave, the polarity of a line is not normalised.
        invert_probability = 0.5 if self.conditioner_.direct_wave_ is None else 0.0
        sampler = AugmentedCropSampler(
            images,
            (_CROP_WIDTH, height),
            _BATCH_SIZE,
            invert_probability,
            _PHASE_STD,
            scale_by_line=True,
        )
        parameters = train_network(
            self.model_.parameters,
            [sampler, sampler],
            step_count=max(1, round(step_fraction * self.n_steps_)),
            learning_rate=_LEARNING_RATE,
            seed=int(rng.integers(2**32)),
            loss_weights=_LOSS_WEIGHTS,
            echo_level=self.model_.echo_level,
            track_steps=lambda steps: track(steps, description),
            n_jobs=self.n_jobs,
        )
        phases = np.concatenate([measure_phases(line.data, line.boxes) for line in lines])
        classes = np.concatenate([line.classes for line in lines])
        self.model_ = replace(
            self.model_,
            parameters=[matrix.astype(np.float16) for matrix in parameters],
            phase_means=fit_phase_means(phases, classes, len(self.classes_)),
        )


def _expand_head(
    parameters: list[NDArray[np.floating]], class_count: int
) -> list[NDArray[np.floating]]:
    """Initialise the logit of every class from the pretrained target logit."""
    head = parameters[-1].reshape(len(parameters[-1]), 4, GEOMETRY_CHANNELS + 1)
    head = head[..., [*range(GEOMETRY_CHANNELS), *[GEOMETRY_CHANNELS] * class_count]]
    head[-1, :, GEOMETRY_CHANNELS:] -= np.log(class_count) / 2
    return [*parameters[:-1], head.reshape(len(head), -1)]
