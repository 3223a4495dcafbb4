"""The network term of the chip classifier: a small residual network trained on the chips."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from sparsight._core.progress import track
from sparsight._core.threads import map_chunks, map_threads, single_threaded_blas
from sparsight.classify.calibration import compute_balanced_weights
from sparsight.classify.chips.augmentation import Augmentation, warp_chips
from sparsight.classify.chips.features import Float32Array
from sparsight.classify.chips.geometry import compute_grid_shape
from sparsight.neural.network import Layer, ResidualNetwork, draw_parameters
from sparsight.neural.optimiser import MuonOptimiser, compute_rate_factor

# Saved models depend on the architecture and the input gain.
_ARCHITECTURE = (
    (Layer.STEM, 32),
    (Layer.RESIDUAL, 32),
    (Layer.DOWNSAMPLE, 64),
    (Layer.RESIDUAL, 64),
    (Layer.DOWNSAMPLE, 96),
    (Layer.RESIDUAL, 96),
    (Layer.HEAD, 0),
)
_STRIDE, _LEVEL_GAIN = 8, 4

_MIN_FIELD, _FIELD_PER_EXTENT = 0.6, 3.0
_STEP_COUNT, _BATCHES_PER_STEP, _BATCH_CHIPS = 700, 2, 24
_LEARNING_RATE, _LABEL_SMOOTHING = 0.03, 0.1
# Reversed polarity and full rotation were tried, and lost accuracy on other dates.
_SCENE_AUGMENTATION = Augmentation(30, 0.22, mirror_rate=0.5, background_rate=0.4, noise=0.04)
# Simulations have the right geometry, but not the texture of measurements.
_SENSOR_AUGMENTATION = Augmentation(6, 0.03, speckle=1.0, noise=0.25)


@dataclass(frozen=True)
class NetworkTerm:
    """Class logits from a residual network with global average pooling.

    Attributes
    ----------
    parameters : list of ndarray
        One matrix per layer.
    grid_shape : tuple of int
        Rows and columns of the network's input.
    field : float
        Fraction of each side of a chip that the input covers.
    weight : float
        Factor on the network's logits.
    """

    parameters: list[Float32Array]
    grid_shape: tuple[int, int]
    field: float
    weight: float

    def compute_logits(self, levels: Float32Array, n_jobs: int | None) -> Float32Array:
        """Run the network.

        Parameters
        ----------
        levels : ndarray of shape (n_chips, height, width)
            From `stretch_chips`.
        n_jobs : int or None
            Number of threads.

        Returns
        -------
        ndarray of shape (n_chips, n_classes)
            The logits, multiplied by `weight`.
        """
        network, crop = ResidualNetwork(_ARCHITECTURE, self.parameters), self.field * np.eye(2, 3)

        def process_chunk(rows: slice) -> Float32Array:
            grids = warp_chips(self._prevent_aliasing(levels[rows]), crop, self.grid_shape)
            return network.forward(_centre_grids(grids)).mean(axis=(1, 2))

        return self.weight * np.vstack(map_chunks(process_chunk, len(levels), _BATCH_CHIPS, n_jobs))

    def _prevent_aliasing(self, levels: Float32Array) -> Float32Array:
        squared_step_px = self.field**2 * levels[0].size / np.prod(self.grid_shape)
        return gaussian_filter(levels, 0.45 * np.sqrt(max(squared_step_px - 1, 0)), axes=(1, 2))


def _centre_grids(grids: Float32Array) -> Float32Array:
    return _LEVEL_GAIN * (grids - grids.mean(axis=(1, 2), keepdims=True))[..., None]


def fit_network_term(
    levels: Float32Array,
    labels: NDArray[np.intp],
    is_saturated: bool,
    weight: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> NetworkTerm:
    """Train the network with Muon, on class-balanced batches of randomly transformed chips.

    Parameters
    ----------
    levels : ndarray of shape (n_chips, height, width)
        From `stretch_chips`.
    labels : ndarray of shape (n_chips,)
        Class indices.
    is_saturated : bool
        Whether to augment with heavy noise, instead of changes of pose and background.
    weight : float
        See `NetworkTerm`.
    rng : Generator
        Seeds the parameters and the batches.
    n_jobs : int or None
        Number of threads. The result does not depend on it.

    Returns
    -------
    NetworkTerm
        The trained term.
    """
    augmentation = _SENSOR_AUGMENTATION if is_saturated else _SCENE_AUGMENTATION
    n_classes = labels.max() + 1
    rows, columns = (_STRIDE * -(-n // _STRIDE) for n in compute_grid_shape(levels.shape[1:], 1))
    term = NetworkTerm(
        draw_parameters(_ARCHITECTURE, 1, np.zeros(n_classes, np.float32), rng),
        (rows, columns),
        _estimate_field(levels),
        weight,
    )
    levels = term._prevent_aliasing(levels)
    soft_labels = np.eye(n_classes) * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / n_classes
    probabilities = compute_balanced_weights(labels) / len(labels)

    def compute_gradients(
        network: ResidualNetwork, batch_rng: np.random.Generator
    ) -> list[Float32Array]:
        batch = batch_rng.choice(len(labels), _BATCH_CHIPS, p=probabilities)
        grids = augmentation.transform_chips(levels[batch], term.field, term.grid_shape, batch_rng)
        tape: list[Float32Array] = []
        maps = network.forward(_centre_grids(grids), tape)
        errors = softmax(maps.mean(axis=(1, 2)), axis=1) - soft_labels[labels[batch]]
        map_gradient = np.broadcast_to(errors[:, None, None] / maps[0, ..., 0].size, maps.shape)
        return network.backward(tape, np.ascontiguousarray(map_gradient, np.float32))

    optimiser, batch_rngs = MuonOptimiser(term.parameters), rng.spawn(_BATCHES_PER_STEP)
    with single_threaded_blas():
        for step in track(range(_STEP_COUNT), "Training the network"):
            network = ResidualNetwork(_ARCHITECTURE, term.parameters)
            batch_gradients = map_threads(partial(compute_gradients, network), batch_rngs, n_jobs)
            optimiser.apply_gradients(
                [np.sum(parts, axis=0) for parts in zip(*batch_gradients, strict=True)],
                _LEARNING_RATE * compute_rate_factor(step, _STEP_COUNT),
            )
    return term


def _estimate_field(levels: Float32Array) -> float:
    """Crop to a multiple of the extent of the pixels that usually differ from the background."""
    deviations = np.median(np.abs(levels - np.median(levels, (1, 2), keepdims=True)), axis=0)
    excess = deviations - np.quantile(deviations, 0.25)
    extent = np.sqrt(np.mean(excess >= excess.max() / 5))
    return float(np.clip(_FIELD_PER_EXTENT * extent, _MIN_FIELD, 1))
