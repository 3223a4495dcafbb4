"""A fine-tuned network with its grid, and the boxes that it proposes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from sparsight.recognition.detectors.pretrained.inference import find_peaks, fuse_scales
from sparsight.recognition.detectors.pretrained.network import Network
from sparsight.recognition.detectors.pretrained.phase_prior import apply_phase_prior, measure_phases
from sparsight.recognition.detectors.pretrained.resampling import resample_axis
from sparsight.recognition.detectors.trained import Proposals
from sparsight.recognition.types.boxes import apply_non_max_suppression

_MIN_LEVEL_PIXELS = 8
_MIN_SCORE = 0.03
_SECOND_CLASS_FACTOR = 0.5
_SAME_TARGET_IOU = 0.45


@dataclass(frozen=True, eq=False)
class FineTunedModel:
    """The stored state of a fine-tuned network.

    Attributes
    ----------
    parameters : list of ndarray
        The network's parameters.
    trace_steps : ndarray of shape (n_scales,)
        The lateral scales that are searched, in traces per pixel.
    sample_step : float
        Normalised samples per pixel.
    echo_level : float or None
        See `compute_features`.
    phase_means : ndarray of shape (n_classes, 2)
        The mean phasor of each class's echoes.
    width_prior : (float, float)
        See `fuse_scales`. Away from it, widths regress towards those of training.
    """

    parameters: list[NDArray[np.floating]]
    trace_steps: NDArray[np.float64]
    sample_step: float
    echo_level: float | None
    phase_means: NDArray[np.float64]
    width_prior: tuple[float, float] = (7.5, 0.3)

    def propose_boxes(self, data: NDArray[np.float32], n_jobs: int | None = None) -> Proposals:
        """Detect boxes in normalised samples.

        Parameters
        ----------
        data : ndarray of shape (n_traces, n_samples)
            A normalised line, or a window of one.
        n_jobs : int, optional
            Thread count.

        Returns
        -------
        Proposals
            Boxes with logit scores.
        """
        pixels, network = resample_axis(data, self.sample_step, 1), Network(self.parameters)
        steps = self.trace_steps.tolist()
        steps = [step for step in steps if len(pixels) >= _MIN_LEVEL_PIXELS * step] or steps[:1]
        peaks = [
            find_peaks(
                network,
                pixels,
                step,
                mirrored=index % 2 == 1,
                echo_level=self.echo_level,
                n_jobs=n_jobs,
            )
            for index, step in enumerate(steps)
        ]
        candidates = fuse_scales(peaks, steps, self.width_prior)
        boxes = convert_geometry_to_boxes(candidates.geometry * np.tile((1, self.sample_step), 2))
        boxes = boxes.clip(0, np.repeat(data.shape, 2))
        scores = apply_phase_prior(candidates.scores, measure_phases(data, boxes), self.phase_means)
        return select_proposals(boxes, scores)


def select_proposals(boxes: NDArray[np.float64], scores: NDArray[np.float64]) -> Proposals:
    """Suppress duplicate boxes, and list each remaining box under its plausible classes.

    Parameters
    ----------
    boxes : ndarray of shape (n_boxes, 4)
        ``trace_start, trace_end, sample_start, sample_end``.
    scores : ndarray of shape (n_boxes, n_classes)
        From 0 to 1.

    Returns
    -------
    Proposals
        Classes other than a box's best have a reduced score.
    """
    has_area = (boxes[:, 1::2] > boxes[:, ::2]).all(axis=1)
    boxes, scores = boxes[has_area], scores[has_area]
    kept = apply_non_max_suppression(boxes, scores.max(axis=1), _SAME_TARGET_IOU)
    boxes, scores = boxes[kept], scores[kept]
    scores = np.where(
        scores < scores.max(axis=1, keepdims=True), _SECOND_CLASS_FACTOR * scores, scores
    )
    rows, classes = np.nonzero(scores > _MIN_SCORE)
    return Proposals(boxes[rows], logit(scores[rows, classes].clip(max=1 - 1e-9)), classes)


def convert_geometry_to_boxes(geometry: NDArray[np.float64]) -> NDArray[np.float64]:
    """Invert `convert_boxes_to_geometry`.

    Parameters
    ----------
    geometry : ndarray of shape (n, 4)
        Centres and half-sizes.

    Returns
    -------
    ndarray of shape (n, 4)
        ``trace_start, trace_end, sample_start, sample_end``.
    """
    x, t, half_width, half_height = geometry.T
    return np.column_stack([x - half_width, x + half_width, t - half_height, t + half_height])


def convert_boxes_to_geometry(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert box edges to the centre and half-sizes that the network regresses.

    Parameters
    ----------
    boxes : ndarray of shape (n, 4)
        ``trace_start, trace_end, sample_start, sample_end``.

    Returns
    -------
    ndarray of shape (n, 4)
        The centre's trace and sample, half the width and half the height.
    """
    starts, ends = boxes[:, ::2], boxes[:, 1::2]
    return np.hstack([starts + ends, np.maximum(ends - starts, 1)]) / 2
