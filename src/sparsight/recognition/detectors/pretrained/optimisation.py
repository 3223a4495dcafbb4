"""The training loop that pretraining and fine-tuning share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsight._core.threads import map_threads, single_threaded_blas
from sparsight.neural.optimiser import MuonOptimiser, compute_rate_factor
from sparsight.neural.winograd import FloatArray
from sparsight.recognition.detectors.pretrained.features import compute_features
from sparsight.recognition.detectors.pretrained.loss import LossWeights, compute_loss
from sparsight.recognition.detectors.pretrained.network import Network

_LOG_GAIN_STD = 0.3
_DEFAULT_LOSS_WEIGHTS = LossWeights()


@dataclass(frozen=True)
class LabelledImage:
    """Pixels of shape (width, height) and their targets, in the form that `compute_loss` takes."""

    pixels: FloatArray
    geometry: NDArray[np.floating]
    classes: NDArray[np.integer]


type BatchSampler = Callable[[np.random.Generator], Sequence[LabelledImage]]
"""Draws images of one shape."""


def train_network(
    parameters: Sequence[NDArray[np.floating]],
    samplers: Sequence[BatchSampler],
    *,
    step_count: int,
    learning_rate: float,
    seed: int,
    loss_weights: LossWeights = _DEFAULT_LOSS_WEIGHTS,
    echo_level: float | None = None,
    track_steps: Callable[[range], Iterable[int]] = iter,
    n_jobs: int | None = None,
) -> list[FloatArray]:
    """Train a copy of `parameters` with Muon, linear warm-up and linear decay.

    Parameters
    ----------
    parameters : sequence of ndarray
        The initial parameters.
    samplers : sequence of callable
        Each step sums the gradients of one batch from each sampler.
    step_count : int
        The number of optimisation steps.
    learning_rate : float
        The peak learning rate.
    seed : int
        Seeds the samplers.
    loss_weights : LossWeights
        See `compute_loss`.
    echo_level : float, optional
        See `compute_features`.
    track_steps : callable
        Wraps the range of steps, to report progress.
    n_jobs : int, optional
        The result does not depend on it.

    Returns
    -------
    list of ndarray
        The trained parameters.
    """
    trained = [matrix.astype(np.float32) for matrix in parameters]
    optimiser = MuonOptimiser(trained)

    def compute_gradients(job: tuple[Network, int, int]) -> list[FloatArray]:
        network, step, index = job
        rng = np.random.default_rng([seed, step, index])
        images = samplers[index](rng)
        gains = np.exp(rng.normal(0, _LOG_GAIN_STD, len(images)))
        features = [
            compute_features(image.pixels, gain, echo_level)
            for image, gain in zip(images, gains, strict=True)
        ]
        tape: list[FloatArray] = []
        outputs = network.forward(np.stack(features), tape)
        output_gradients = [
            compute_loss(output, image.geometry, image.classes, loss_weights)[1]
            for output, image in zip(outputs, images, strict=True)
        ]
        return network.backward(tape, np.stack(output_gradients))

    with single_threaded_blas():
        for step in track_steps(range(step_count)):
            network = Network(trained)
            jobs = [(network, step, index) for index in range(len(samplers))]
            batch_gradients = map_threads(compute_gradients, jobs, n_jobs)
            schedule = compute_rate_factor(step, step_count)
            gradients = [np.sum(parts, axis=0) for parts in zip(*batch_gradients, strict=True)]
            optimiser.apply_gradients(gradients, learning_rate * schedule)
    return trained
