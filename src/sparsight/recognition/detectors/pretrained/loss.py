"""The meaning of the output maps, and the training loss.

A target is a point (x, t) with two sizes, all in pixels, where pixel i covers i to i + 1. For the
pretrained network these are the apex, the half-width and the pulse period. For a fine-tuned one
they are the centre, half the width and half the height of a box. Each output cell holds the offset
to the point, the logarithms of the sizes, and one logit for each class.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax

from sparsight.neural.winograd import FloatArray
from sparsight.recognition.detectors.pretrained.features import HALF_WIDTH_PIXELS, PERIOD_PIXELS
from sparsight.recognition.detectors.pretrained.network import OUTPUT_STRIDE

GEOMETRY_CHANNELS = 4
IGNORED_CLASS = -1
REFERENCE_SIZES = np.array([HALF_WIDTH_PIXELS, PERIOD_PIXELS])
_OFFSET_UNIT_PIXELS = 4.0
_MAX_LOG_SIZE = 2.5
_SIGMA_FRACTIONS = np.array([0.22, 0.28])
_MIN_SIGMA_PIXELS = 1.3
_MIN_HEAT = 0.03


@dataclass(frozen=True)
class LossWeights:
    """The weights of the terms of `compute_loss`, relative to the heat map's.

    Attributes
    ----------
    geometry, classes : float
        The weights of the geometry term and of the class term.
    """

    geometry: float = 1.0
    classes: float = 0.0


def decode_geometry(outputs: FloatArray, cells: NDArray[np.integer]) -> NDArray[np.float64]:
    """Convert the outputs of cells to points and sizes.

    Parameters
    ----------
    outputs : ndarray of shape (n, channels)
        The network's outputs.
    cells : ndarray of shape (n, 2)
        The indices of the cells in the output map.

    Returns
    -------
    ndarray of shape (n, 4)
        x, t and the two sizes, in pixels.
    """
    points = OUTPUT_STRIDE * (cells + 0.5) + _OFFSET_UNIT_PIXELS * outputs[:, :2]
    sizes = REFERENCE_SIZES * np.exp(outputs[:, 2:4].clip(-_MAX_LOG_SIZE, _MAX_LOG_SIZE))
    return np.hstack([points, sizes])


def compute_loss(
    outputs: FloatArray,
    geometry: NDArray[np.floating],
    classes: NDArray[np.integer],
    loss_weights: LossWeights,
) -> tuple[float, FloatArray]:
    """Compute the loss of one output map and its gradient.

    The loss is the quality focal loss (beta = 2) against Gaussian heat maps, plus the L1 error of
    the geometry relative to the target's size and the cross-entropy of the class, both
    averaged over the cells under each Gaussian.

    Parameters
    ----------
    outputs : ndarray of shape (width, height, GEOMETRY_CHANNELS + classes)
        The network's outputs.
    geometry : ndarray of shape (targets, 4)
        Points and sizes, as from `decode_geometry`.
    classes : ndarray of shape (targets,)
        Cells near a target of `IGNORED_CLASS` contribute no loss.
    loss_weights : LossWeights
        The weights of the last two terms.

    Returns
    -------
    loss : float
        The sum over the map.
    gradient : ndarray with the shape of `outputs`
        Its gradient.

    References
    ----------
    X. Li et al., "Generalized focal loss", NeurIPS 2020.
    """
    logits = np.ascontiguousarray(outputs[..., GEOMETRY_CHANNELS:]).clip(-15, 15)
    expected, loss_mask = np.zeros_like(logits), np.ones_like(logits)
    gradient = np.zeros_like(outputs)
    loss = 0.0
    is_ignored = classes == IGNORED_CLASS
    if is_ignored.any():
        ignored = geometry[is_ignored] * (1, 1, 1.5, 1.5)
        loss_mask[_render_heat_maps(ignored, outputs.shape).max(axis=0) > _MIN_HEAT] = 0
    geometry, classes = geometry[~is_ignored], classes[~is_ignored]
    if len(geometry):
        heat_maps = _render_heat_maps(geometry, outputs.shape)
        x, t = np.nonzero(heat_maps.max(axis=0) > _MIN_HEAT)
        owners = heat_maps[:, x, t].argmax(axis=0)
        heat = heat_maps[owners, x, t]
        expected[x, t, classes[owners]], loss_mask[x, t] = heat, 1
        cell_weights = (heat / np.bincount(owners, heat)[owners])[:, None]
        weights = loss_weights.geometry * cell_weights
        predicted, true = decode_geometry(outputs[x, t], np.column_stack([x, t])), geometry[owners]
        offset_errors = (predicted[:, :2] - true[:, :2]) / true[:, 2:]
        errors = np.hstack([offset_errors, np.log(predicted[:, 2:] / true[:, 2:])])
        slopes = weights * np.sign(errors)
        slopes[:, :2] *= _OFFSET_UNIT_PIXELS / true[:, 2:]
        gradient[x, t, :GEOMETRY_CHANNELS] = slopes
        class_loss, gradient[x, t, GEOMETRY_CHANNELS:] = _compute_class_loss(
            logits[x, t], classes[owners], loss_weights.classes * cell_weights
        )
        loss = float((weights * np.abs(errors)).sum()) + class_loss
    scores = expit(logits)
    error = (scores - expected) * loss_mask
    entropy = np.log(1 + np.exp(logits)) - expected * logits
    gradient[..., GEOMETRY_CHANNELS:] += error * (error**2 + 2 * scores * (1 - scores) * entropy)
    return loss + float((error**2 * entropy).sum()), gradient


def _compute_class_loss(
    logits: FloatArray, classes: NDArray[np.integer], weights: NDArray[np.floating]
) -> tuple[float, NDArray[np.floating]]:
    log_probabilities, is_true = log_softmax(logits, axis=1), np.eye(logits.shape[1])[classes]
    loss = -float((weights * is_true * log_probabilities).sum())
    return loss, weights * (np.exp(log_probabilities) - is_true)


def _render_heat_maps(geometry: NDArray[np.floating], shape: tuple[int, ...]) -> FloatArray:
    """Return a Gaussian for each target, scaled to 1 at the nearest cell if that is in the map."""
    sigmas = np.maximum(_SIGMA_FRACTIONS * geometry[:, 2:], _MIN_SIGMA_PIXELS)
    profiles = []
    for axis in (0, 1):
        centres, sigma = geometry[:, axis, None], sigmas[:, axis, None]
        distances = OUTPUT_STRIDE * (np.arange(shape[axis]) + 0.5) - centres
        nearest = centres % OUTPUT_STRIDE - OUTPUT_STRIDE / 2
        exponents = np.maximum((nearest**2 - distances**2) / (2 * sigma**2), -30)
        profiles.append(np.exp(exponents).astype(np.float32))
    return profiles[0][:, :, None] * profiles[1][:, None, :]
