"""The detector that retrains in about a second: linear models on the pretrained candidates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates
from scipy.special import logit, softmax

from sparsight._core.errors import InputError
from sparsight._core.threads import map_threads
from sparsight.recognition.detectors.calibration import BREAK_EVEN_SCORE
from sparsight.recognition.detectors.pretrained.network import Network
from sparsight.recognition.detectors.pretrained.scale_search import search_trace_steps
from sparsight.recognition.detectors.pretrained.tuned_model import (
    convert_boxes_to_geometry,
    convert_geometry_to_boxes,
    select_proposals,
)
from sparsight.recognition.detectors.pretrained.weights import load_weights
from sparsight.recognition.detectors.trained import ProposalInput, Proposals, TrainedDetector
from sparsight.recognition.detectors.training_lines import TrainingLine

type Array = NDArray[np.float64]

_MIN_NETWORK_SCORE = 0.1
_MAX_APEX_OFFSET_WIDTHS = 0.35
_WAVEFORM_PERIODS = np.linspace(-1, 1, 9)
_EMBEDDING_WEIGHT, _SCALAR_WEIGHT, _WAVEFORM_WEIGHT = 0.3, 2.0, 1.5
_LOGISTIC_RIDGE = 5.0
_BOX_RIDGE = 100.0
_CLASS_INDICATOR_WEIGHT = 10.0
_ABSENT_CLASS_LOGIT = -30.0


class QuickDetector(TrainedDetector):
    """Rescores, classifies and resizes the pretrained network's candidates from labels.

    The network stays fixed. A multinomial logistic regression on each candidate's embedding, depth,
    amplitude, width and waveform gives the class or clutter, and a ridge regression gives the box.
    It cannot learn targets that the network does not propose; `FineTunedDetector` can.

    The parameters are those of `TrainedDetector`.

    Attributes
    ----------
    parameters_ : list of ndarray
        The network's parameters.
    feature_offset_, feature_scale_ : ndarray of shape (n_features,)
        The standardisation of the features.
    class_weights_ : ndarray of shape (n_features + 1, n_classes + 1)
        The logistic model. The last row is the intercept, and the first column is clutter.
    box_weights_ : ndarray of shape (n_features + n_classes + 1, 4)
        The box model. The last row is the intercept.
    """

    _max_threshold = BREAK_EVEN_SCORE

    def _fit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        self.parameters_ = load_weights()
        self._cache: dict[str, tuple[Array, Array]] = {}
        self._fit_linear_models(lines)

    def _refit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        self._fit_linear_models(lines)
        del self._cache

    def _fit_linear_models(self, lines: Sequence[TrainingLine]) -> None:
        from sklearn.linear_model import LogisticRegression, Ridge

        new_lines = [line for line in lines if line.name not in self._cache]
        results = map_threads(
            lambda line: self._extract_features(line.data), new_lines, self.n_jobs
        )
        self._cache.update(zip((line.name for line in new_lines), results, strict=True))
        parts = [
            (*self._cache[line.name], *_match_labels(*self._cache[line.name], line))
            for line in lines
        ]
        geometry, features, labels, true_geometry = map(np.concatenate, zip(*parts, strict=True))
        is_target, class_count = labels > 0, len(self.classes_)
        if not is_target.any():
            raise InputError(
                "the pretrained network proposes none of the labelled targets; use the finetune "
                "method.",
                code="no-matching-candidates",
            )
        self.feature_offset_, self.feature_scale_ = features.mean(axis=0), _compute_scale(features)
        features = (features - self.feature_offset_) * self.feature_scale_

        # A row of clutter at the mean keeps the regression defined if every candidate is a target.
        classifier = LogisticRegression(alpha=_LOGISTIC_RIDGE, max_iter=500)
        classifier.fit(np.pad(features, ((0, 1), (0, 0))), np.append(labels, 0))
        self.class_weights_ = np.zeros((features.shape[1] + 1, class_count + 1))
        self.class_weights_[-1, 1:] = _ABSENT_CLASS_LOGIT
        columns = classifier.classes_[-len(classifier.coef_) :]
        self.class_weights_[:, columns] = np.vstack([classifier.coef_.T, classifier.intercept_])

        anchors, truth = geometry[is_target], true_geometry[is_target]
        offsets = (truth[:, :2] - anchors[:, :2]) / anchors[:, 2:]
        regressor = Ridge(_BOX_RIDGE).fit(
            _append_class_indicators(features[is_target], labels[is_target] - 1, class_count),
            np.hstack([offsets, np.log(truth[:, 2:] / anchors[:, 2:])]),
        )
        self.box_weights_ = np.vstack([regressor.coef_.T, regressor.intercept_])

    def _propose_boxes(self, inputs: ProposalInput) -> Proposals:
        anchors, features = self._extract_features(inputs.data)
        features = (features - self.feature_offset_) * self.feature_scale_
        logits = features @ self.class_weights_[:-1] + self.class_weights_[-1]
        scores = softmax(logits, axis=1)[:, 1:]
        box_features = _append_class_indicators(features, scores.argmax(axis=1), scores.shape[1])
        deltas = box_features @ self.box_weights_[:-1] + self.box_weights_[-1]
        centres = anchors[:, :2] + anchors[:, 2:] * deltas[:, :2]
        boxes = convert_geometry_to_boxes(
            np.hstack([centres, anchors[:, 2:] * np.exp(deltas[:, 2:])])
        )
        return select_proposals(boxes.clip(0, np.repeat(inputs.data.shape, 2)), scores)

    def _extract_features(self, data: NDArray[np.float32]) -> tuple[Array, Array]:
        """Return the candidates' anchor geometry, and their embeddings, waveforms and scalars."""
        period = self.conditioner_.period_samples_
        candidates = search_trace_steps(Network(self.parameters_), data, period, n_jobs=self.n_jobs)
        candidates = candidates[candidates.scores[:, 0] >= _MIN_NETWORK_SCORE]
        x, t, half_width, _ = candidates.geometry.T
        scores = candidates.scores[:, 0]
        positions = np.broadcast_arrays(x[:, None], t[:, None] + period * _WAVEFORM_PERIODS)
        echoes = data - np.median(data[:: max(1, len(data) // 256)], axis=0)
        waveforms = map_coordinates(echoes, np.subtract(positions, 0.5), order=1, mode="nearest")
        amplitudes = np.linalg.norm(waveforms, axis=1) + 1e-6
        depth_periods = np.maximum((t - self.conditioner_.arrival_sample_) / period + 1.5, 0.3)
        typical_width = half_width @ scores**4 / max(np.sum(scores**4), 1e-12)
        scalars = np.log([depth_periods, amplitudes, half_width / typical_width]).T
        features = [candidates.embeddings, waveforms / amplitudes[:, None], scalars, logit(scores)]
        return np.column_stack([x, t, half_width, np.full(len(x), period)]), np.column_stack(
            features
        )


def _match_labels(
    anchors: Array, features: Array, line: TrainingLine
) -> tuple[NDArray[np.intp], Array]:
    """Give each box to its best unmatched candidate. Label 0 is clutter."""
    labels, geometry = np.zeros(len(anchors), np.intp), np.zeros((len(anchors), 4))
    for row, class_index in zip(convert_boxes_to_geometry(line.boxes), line.classes, strict=True):
        x_offset, t_offset = ((anchors[:, :2] - row[:2]) / (2 * row[2:])).T
        is_near = (
            (np.abs(x_offset) < _MAX_APEX_OFFSET_WIDTHS) & (t_offset > -0.75) & (t_offset < 0.5)
        )
        if len(indices := np.flatnonzero(is_near & (labels == 0))):
            best = indices[features[indices, -1].argmax()]
            labels[best], geometry[best] = class_index + 1, row
    return labels, geometry


def _compute_scale(features: Array) -> Array:
    scalar_count, waveform_count = 4, len(_WAVEFORM_PERIODS)
    embeddings = features[:, : -scalar_count - waveform_count]
    return np.concatenate(
        [
            np.full(embeddings.shape[1], _EMBEDDING_WEIGHT / embeddings.std()),
            np.full(waveform_count, _WAVEFORM_WEIGHT),
            _SCALAR_WEIGHT / np.maximum(features[:, -scalar_count:].std(axis=0), 0.1),
        ]
    )


def _append_class_indicators(features: Array, classes: NDArray[np.intp], class_count: int) -> Array:
    return np.hstack([features, _CLASS_INDICATOR_WEIGHT * np.eye(class_count)[classes]])
