"""Training of a patch model: grid from the labels, then the dictionary, then the network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsight._core.errors import InputError
from sparsight._core.progress import track
from sparsight._core.threads import map_threads, single_threaded_blas
from sparsight.neural.optimiser import MuonOptimiser, compute_rate_factor
from sparsight.recognition.detectors.patch.crops import CropCentre, CropSampler
from sparsight.recognition.detectors.patch.loss import compute_loss_and_gradient
from sparsight.recognition.detectors.patch.model import N_BOX_OUTPUTS, PatchEncoder, PatchModel
from sparsight.recognition.detectors.patch.network import (
    Floats,
    initialise_layers,
    run_backward_pass,
    run_forward_pass,
)
from sparsight.recognition.detectors.patch.resampling import resample_to_pixels
from sparsight.recognition.detectors.training_lines import TrainingLine

_BOX_CELLS = (5.5, 4)
_MIN_CLASS_WIDTH_CELLS = 3
_CELLS_PER_PERIOD = (4.0, 2.25)
_TARGET_LOG_WIDTH_STD = 0.6
_MIN_LOG_SCALE, _MAX_LOG_SCALE = 0.5, 0.8
_N_ATOMS, _ATOM_PIXELS, _ALPHA, _CODING_ITERATIONS = 24, 8, 1.0, 3
_DICTIONARY_CROPS, _DICTIONARY_STEPS = 128, 60
_CODE_RMS = 0.7
_N_CHANNELS = 48
_DILATIONS = (1, 2, 4, 8, 1, 3, 6, 1)
_INITIAL_LOGIT = -4.0
_BATCH_SIZE = 8
_LEARNING_RATE = 0.012
_WARM_UP_STEPS = 30
_DECAY_FRACTION = 0.7
_AVERAGING_FRACTION = 0.03


def choose_max_log_scale(lines: Sequence[TrainingLine], has_trace_spacing: bool) -> float:
    """Choose the range of the scale augmentation along the line.

    Without a trace spacing to resample by, augmentation must supply the variance of widths that the
    labels lack.

    Parameters
    ----------
    lines : sequence of TrainingLine
        The labelled lines.
    has_trace_spacing : bool
        Whether they state a trace spacing.

    Returns
    -------
    float
        Bound on the logarithm of the scale factor.
    """
    if has_trace_spacing:
        return _MIN_LOG_SCALE
    widths = np.concatenate([line.boxes[:, 1] - line.boxes[:, 0] for line in lines])
    missing_variance = max(_TARGET_LOG_WIDTH_STD**2 - np.log(widths).var(), 0)
    return float(np.clip(np.sqrt(3 * missing_variance), _MIN_LOG_SCALE, _MAX_LOG_SCALE))


def initialise_model(
    lines: Sequence[TrainingLine],
    n_classes: int,
    period_samples: float,
    features: str,
    max_log_scale: float,
    rng: np.random.Generator,
) -> PatchModel:
    """Fit the grid and the dictionary, and draw random network weights.

    Parameters
    ----------
    lines : sequence of TrainingLine
        The labelled lines.
    n_classes : int
        Number of target classes.
    period_samples : float
        Pulse period in normalised samples.
    features : {"both", "codes", "pixels"}
        The network's input features.
    max_log_scale : float
        The result of `choose_max_log_scale`.
    rng : Generator
        Source of randomness.

    Returns
    -------
    PatchModel
        A model whose network is untrained.
    """
    boxes = np.vstack([line.boxes for line in lines])
    classes = np.concatenate([line.classes for line in lines])
    sizes = boxes[:, 1::2] - boxes[:, ::2]
    median_size = np.median(sizes, axis=0)
    min_class_width = min(np.median(sizes[classes == index, 0]) for index in np.unique(classes))
    cell_traces = min(median_size[0] / _BOX_CELLS[0], min_class_width / _MIN_CLASS_WIDTH_CELLS)
    # The pixels must resolve the pulse, whatever the box height.
    cell_samples = np.clip(
        median_size[1] / _BOX_CELLS[1], *np.divide(period_samples, _CELLS_PER_PERIOD)
    )
    cell_size = np.maximum([cell_traces, cell_samples], 1.0)

    encoder = PatchEncoder(echo_level=1.0, keeps_pixels=features != "codes")
    encoder = replace(encoder, echo_level=_estimate_reflection_level(lines, cell_size, encoder))
    sampler = CropSampler(lines, cell_size, encoder, max_log_scale)
    crops = [
        sampler.extract_crop(sampler.sample_centre(rng), rng).pixels
        for _ in range(_DICTIONARY_CROPS)
    ]
    if features != "pixels":
        encoder = _fit_dictionary(
            encoder, [encoder.extract_reflections(pixels) for pixels in crops], rng
        )
    n_features = encoder.compute_features(crops[0]).shape[2]
    bias = np.repeat([0, _INITIAL_LOGIT], [N_BOX_OUTPUTS, n_classes])
    layers = initialise_layers(n_features, _N_CHANNELS, len(_DILATIONS), bias, rng)
    width_spread = float(np.sqrt(np.log(sizes[:, 0]).var() + max_log_scale**2 / 3))
    return PatchModel(cell_size, median_size / cell_size, width_spread, encoder, layers, _DILATIONS)


def _estimate_reflection_level(
    lines: Sequence[TrainingLine], cell_size: Floats, encoder: PatchEncoder
) -> float:
    """Return the lower quartile of the background-free RMS amplitude in the labelled boxes."""
    trace_step, sample_step = cell_size / encoder.cell_pixels
    margin = encoder.background_radius_cells * encoder.cell_pixels
    levels = []
    for line in lines:
        for start, end, top, bottom in line.boxes:
            trace_edges = start + trace_step * np.arange(
                -margin, (end - start) // trace_step + margin + 2
            )
            pixels = resample_to_pixels(
                line.data, trace_edges, np.arange(top, bottom + sample_step, sample_step)
            )
            levels.append(np.sqrt(np.mean(encoder.remove_background(pixels)[margin:-margin] ** 2)))
    # Conditioned lines have a direct wave of unit amplitude, so smaller levels are round-off.
    visible = [level for level in levels if level > np.finfo(np.float32).eps]
    if not visible:
        raise InputError(
            "no labelled target differs from the traces beside it; check that the labels belong "
            "to these lines.",
            code="invisible-targets",
        )
    return float(np.quantile(visible, 0.25))


def _fit_dictionary(
    encoder: PatchEncoder, images: list[Floats], rng: np.random.Generator
) -> PatchEncoder:
    # Imported here because it loads scikit-learn (1 s), which inference does not need.
    from sparsight.dictionary.convolutional import ConvolutionalDictionary

    dictionary = ConvolutionalDictionary(
        _N_ATOMS,
        atom_shape=_ATOM_PIXELS,
        stride=encoder.stride,
        alpha=_ALPHA,
        n_steps=_DICTIONARY_STEPS,
        n_iter=10,
        random_state=rng,
        n_jobs=1,
    ).fit(images)
    encoder = replace(
        encoder, atoms=dictionary.components_, alpha=_ALPHA, n_iter=_CODING_ITERATIONS
    )
    code_rms = (
        float(np.mean([np.mean(encoder.compute_codes(image) ** 2) for image in images])) ** 0.5
    )
    return replace(encoder, code_gain=_CODE_RMS / code_rms if code_rms else 1.0)


class PatchTrainer:
    """A training schedule that can be paused and resumed with more lines.

    Parameters
    ----------
    model : PatchModel
        The initial model, whose layers are updated in place.
    max_log_scale : float
        The result of `choose_max_log_scale`.
    n_steps : int
        Length of the schedule.
    n_jobs : int or None
        Thread count.
    """

    def __init__(
        self, model: PatchModel, max_log_scale: float, n_steps: int, n_jobs: int | None
    ) -> None:
        self.model, self.n_steps, self.n_jobs = model, n_steps, n_jobs
        self.max_log_scale = max_log_scale
        self.optimiser = MuonOptimiser(model.layers)
        self.averaged_layers = [layer.copy() for layer in model.layers]

    def run_steps(
        self,
        lines: Sequence[TrainingLine],
        stop_fraction: float,
        description: str,
        rng: np.random.Generator,
    ) -> PatchModel:
        """Continue training to a fraction of the schedule.

        Parameters
        ----------
        lines : sequence of TrainingLine
            The lines to sample crops from.
        stop_fraction : float
            Fraction of `n_steps` at which to pause.
        description : str
            Label of the progress bar.
        rng : Generator
            Source of randomness.

        Returns
        -------
        PatchModel
            The model with the moving average of the recent weights.
        """
        sampler = CropSampler(lines, self.model.cell_size, self.model.encoder, self.max_log_scale)
        steps = range(self.optimiser.n_steps, round(stop_fraction * self.n_steps))
        with single_threaded_blas():
            for step in track(steps, description):
                self._train_batch(sampler, step, rng)
        return replace(self.model, layers=[layer.copy() for layer in self.averaged_layers])

    def _train_batch(self, sampler: CropSampler, step: int, rng: np.random.Generator) -> None:
        # Each crop has its own generator, so the result does not depend on the threads.
        jobs = [(sampler.sample_centre(rng), crop_rng) for crop_rng in rng.spawn(_BATCH_SIZE)]
        results = map_threads(
            lambda job: self._compute_crop_gradients(sampler, *job), jobs, self.n_jobs
        )
        for (centre, _), (_, false_positive_gradient) in zip(jobs, results, strict=True):
            sampler.add_hard_negative(centre, false_positive_gradient)
        by_layer = zip(*(gradients for gradients, _ in results), strict=True)
        rate_factor = compute_rate_factor(step, self.n_steps, _WARM_UP_STEPS, _DECAY_FRACTION)
        self.optimiser.apply_gradients(
            [np.add.reduce(parts) for parts in by_layer], _LEARNING_RATE * rate_factor
        )
        for average, layer in zip(self.averaged_layers, self.model.layers, strict=True):
            average += (layer - average) / max(_AVERAGING_FRACTION * step, 1)

    def _compute_crop_gradients(
        self, sampler: CropSampler, centre: CropCentre, rng: np.random.Generator
    ) -> tuple[list[Floats], float]:
        """Return the weight gradients on one crop, and the largest class-logit gradient."""
        model, crop = self.model, sampler.extract_crop(centre, rng)
        activations: list[Floats] = []
        features = model.encoder.compute_features(crop.pixels)
        outputs = run_forward_pass(model.layers, model.dilations, features, activations)
        _, gradient = compute_loss_and_gradient(
            outputs, crop.boxes, crop.classes, model.box_cells, model.box_coder
        )
        false_positive_gradient = float(gradient[..., N_BOX_OUTPUTS:].max())
        return run_backward_pass(
            model.layers, model.dilations, activations, gradient
        ), false_positive_gradient
