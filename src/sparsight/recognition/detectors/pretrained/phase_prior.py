"""Class evidence from the phase of an echo, which tells metal from air.

Pretraining makes the network invariant to phase, and a few hundred steps of fine-tuning do not
undo that. Each class therefore has a wrapped Cauchy distribution of phase, as a naive Bayes factor.
It fades as labels accumulate, since the network then learns the phase and it would count twice.
"""

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.processing.pulse import compute_analytic_signal

_BACKGROUND_TRACE_COUNT = 256
_STACK_FRACTIONS = np.linspace(0.4, 0.6, 5)
_PRIOR_COUNT = 3.0
_MAX_CONCENTRATION = 0.8
_HALF_WEIGHT_COUNT = 50


def measure_phases(
    data: NDArray[np.floating], boxes: NDArray[np.floating]
) -> NDArray[np.complexfloating]:
    """Measure the instantaneous phase at the envelope peak in the middle of each box.

    Parameters
    ----------
    data : ndarray of shape (n_traces, n_samples)
        A normalised line.
    boxes : ndarray of shape (n_boxes, 4)
        ``trace_start, trace_end, sample_start, sample_end``.

    Returns
    -------
    ndarray of shape (n_boxes,)
        Unit phasors.
    """
    traces = boxes[:, :1] + (boxes[:, 1:2] - boxes[:, :1]) * _STACK_FRACTIONS
    stacks = data[traces.astype(np.intp).clip(0, len(data) - 1)].mean(axis=1)
    background = np.median(data[:: max(1, len(data) // _BACKGROUND_TRACE_COUNT)], axis=0)
    signal = compute_analytic_signal(stacks - background)
    samples = np.arange(data.shape[1])
    envelope = np.abs(signal) * ((boxes[:, 2:3] <= samples) & (samples <= boxes[:, 3:]))
    peaks = np.take_along_axis(signal, envelope.argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.exp(1j * np.angle(peaks))


def fit_phase_means(
    phases: NDArray[np.complexfloating], classes: NDArray[np.integer], class_count: int
) -> NDArray[np.float64]:
    """Estimate the mean phasor of each class, shrunk towards a uniform distribution.

    Parameters
    ----------
    phases : ndarray of shape (n,)
        From `measure_phases`.
    classes : ndarray of shape (n,)
        Class indices.
    class_count : int
        The number of classes.

    Returns
    -------
    ndarray of shape (class_count, 2)
        Real and imaginary parts.
    """
    members = np.eye(class_count)[classes]
    means = phases @ members / (members.sum(axis=0) + _PRIOR_COUNT)
    means /= np.maximum(np.abs(means) / _MAX_CONCENTRATION, 1)
    means /= 1 + (len(phases) / _HALF_WEIGHT_COUNT) ** 2
    return np.column_stack([means.real, means.imag])


def apply_phase_prior(
    scores: NDArray[np.float64], phases: NDArray[np.complexfloating], means: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Redistribute each candidate's total score among the classes by the likelihood of its phase.

    Parameters
    ----------
    scores : ndarray of shape (n, n_classes)
        The network's scores.
    phases : ndarray of shape (n,)
        From `measure_phases`.
    means : ndarray of shape (n_classes, 2)
        From `fit_phase_means`.

    Returns
    -------
    ndarray of shape (n, n_classes)
        From 0 to 1.
    """
    centres = means @ (1, 1j)
    posterior = scores**2 * (1 - np.abs(centres) ** 2) / np.abs(phases[:, None] - centres) ** 2
    totals = np.minimum(np.linalg.norm(scores, axis=1, keepdims=True), 1)
    return np.asarray(totals * np.sqrt(posterior / posterior.sum(axis=1, keepdims=True)))
