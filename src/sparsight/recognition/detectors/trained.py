"""The base class of detectors that are trained on labels."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import create_random_generator
from sparsight._core.diagnostics import Diagnostic, Severity, emit_warning
from sparsight._core.errors import InputError
from sparsight._core.text.names import format_name_list
from sparsight._core.threads import map_threads
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import Radargram
from sparsight.recognition.detectors.base import Detector, DetectorDescription, Sampling
from sparsight.recognition.detectors.calibration import ScoreCalibration, choose_threshold
from sparsight.recognition.detectors.holdout import split_training_lines
from sparsight.recognition.detectors.training_lines import TrainingLine, load_training_lines
from sparsight.recognition.evaluation.matching import Ranking, match_targets, mean_average_precision
from sparsight.recognition.labels.collection import Labels
from sparsight.recognition.normalisation.adjustment import ConditionedLine, LineAdjustment
from sparsight.recognition.types.index_mapping import create_targets, map_from_stored, map_to_stored
from sparsight.recognition.types.lines import Line
from sparsight.recognition.types.results import Detection
from sparsight.recognition.types.targets import Target
from sparsight.recognition.windows.partition import PredictionCache, WindowConfig

_MIN_HELD_OUT_TARGETS = 10
_MIN_RELIABLE_RECALL = 0.5
_RESAMPLING_RADIUS_TRACES = 8
_RECIPE_WINDOW_TRACES, _RECIPE_MARGIN_TRACES = 8192, 1024
_WHOLE_LINE_TRACES = 2**40


@dataclass(frozen=True)
class ProposalInput:
    """The argument of `TrainedDetector._propose_boxes`.

    Attributes
    ----------
    data : ndarray of shape (n_traces, n_samples)
        A normalised line, or a window of one.
    first_trace : int
        Index of the window's first trace in the whole normalised line.
    recorded_mask : ndarray of bool of shape (n_samples,) or None
        The samples that were recorded, if the others are interpolated.
    cache : dict or None
        State that the method may keep between overlapping windows of one growing line.
    """

    data: NDArray[np.float32]
    first_trace: int = 0
    recorded_mask: NDArray[np.bool_] | None = None
    cache: dict[Any, Any] | None = None


@dataclass(frozen=True)
class Proposals:
    """Deduplicated candidates in one normalised line.

    Attributes
    ----------
    boxes : ndarray of shape (n_boxes, 4)
        ``trace_start, trace_end, sample_start, sample_end``.
    scores : ndarray of shape (n_boxes,)
        Logits or margins, comparable between classes and lines.
    classes : ndarray of shape (n_boxes,)
        Indices into `classes_`.
    class_map : ndarray of shape (n_traces,), optional
        0 for clutter, or 1 plus the class index.
    sample_range : (int, int), optional
        The first and the last sample that the method searches; by default all.
    """

    boxes: NDArray[np.floating]
    scores: NDArray[np.floating]
    classes: NDArray[np.integer]
    class_map: NDArray[np.integer] | None = None
    sample_range: tuple[int, int] | None = None


class TrainedDetector(Detector):
    """A detector trained on labelled lines. Subclasses define `_fit_model` and `_propose_boxes`.

    `fit` trains on about four fifths of the lines, calibrates the scores and chooses the threshold
    on the rest, and then continues training on all lines.

    Parameters
    ----------
    recipe : Recipe, optional
        Processing applied to every line before normalisation, in training and in detection.
    min_recall : float, optional
        Choose the threshold for this expected recall; see `choose_threshold`.
    random_state : int, Generator or None, default 0
        Seed of the training.
    n_jobs : int, optional
        Thread count.

    Attributes
    ----------
    classes_ : list of str
        The class names.
    conditioner_ : Conditioner
        The fitted normalisation.
    min_shape_ : (int, int)
        The normalised traces and samples that a line needs to contain the labelled targets.
    calibration_ : ScoreCalibration
        Maps raw scores to probabilities.
    threshold_ : float
        The default minimum score of a target.
    held_out_ : dict
        ``lines`` (names), ``targets`` (count), ``position_ap``, ``map50`` (None for point labels),
        and the class-agnostic ``recall`` and ``precision`` at the threshold.
    """

    min_shape_: tuple[int, int]

    _max_threshold = 0.5

    def __init__(
        self,
        *,
        recipe: Recipe | None = None,
        min_recall: float | None = None,
        random_state: int | np.random.Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.recipe = recipe
        self.min_recall = min_recall
        self.random_state = random_state
        self.n_jobs = n_jobs

    @abstractmethod
    def _fit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        """Train from scratch. `classes_` and `conditioner_` are set, and every class occurs."""

    def _refit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        """Continue training on all lines, without changing the scale of the scores."""

    @abstractmethod
    def _propose_boxes(self, inputs: ProposalInput) -> Proposals:
        """Detect candidates in normalised samples of any shape."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor arguments, as `sklearn.base.clone` requires.

        The class does not inherit `BaseEstimator`, whose import would add 1 s to detection.

        Parameters
        ----------
        deep : bool, default True
            Ignored, since no parameter is an estimator.

        Returns
        -------
        dict
            Values by parameter name.
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Set constructor arguments.

        Parameters
        ----------
        **parameters : object
            Values by parameter name.

        Returns
        -------
        TrainedDetector
            This instance.
        """
        if unknown := sorted(parameters.keys() - self.get_params().keys()):
            raise InputError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}.", code="unknown-parameter"
            )
        vars(self).update(parameters)
        return self

    def fit(self, lines: Sequence[Line], labels: Labels) -> Self:
        """Train, calibrate the scores and choose the threshold.

        Parameters
        ----------
        lines : sequence of Radargram or LineSource
            The survey. Unlabelled lines are skipped with a warning.
        labels : Labels
            Box labels or point labels.

        Returns
        -------
        TrainedDetector
            This instance.
        """
        if self.min_recall is not None and not 0 < self.min_recall <= 1:
            raise InputError(
                f"`min_recall` must be above 0 and at most 1; got {self.min_recall}.",
                code="invalid-min-recall",
            )
        rng = create_random_generator(self.random_state)
        training_lines, self.classes_, self.conditioner_ = load_training_lines(
            lines, labels, self.recipe
        )
        boxes = np.concatenate([line.boxes for line in training_lines])
        half_width = np.median(boxes[:, 1] - boxes[:, 0]) / 2
        self.min_shape_ = (int(half_width), int(boxes[:, 2:].mean(axis=1).max()))
        training, held_out = split_training_lines(training_lines)
        self._fit_model(training, rng)
        self._calibrate_scores(held_out, all(target.box for target in labels.targets))
        self._refit_model(training_lines, rng)
        return self

    @override
    def examine(self, line: Radargram) -> Detection:
        return self.examine_subset(line, None)

    @override
    def examine_subset(
        self, line: Radargram, recorded_samples: NDArray[np.float64] | None
    ) -> Detection:
        self._check_trained()
        processed = line if self.recipe is None else self.recipe.apply(line)
        conditioned, recorded_mask = self.conditioner_.apply(processed), None
        if recorded_samples is not None:
            nearest = np.rint(map_from_stored(recorded_samples, conditioned.line.stored_samples))
            recorded_mask = np.isin(np.arange(conditioned.line.n_samples), nearest)
        inputs = ProposalInput(conditioned.line.data, recorded_mask=recorded_mask)
        return self._build_detection(line, conditioned, self._propose_boxes(inputs))

    @override
    def get_training_sampling(self) -> Sampling:
        self._check_trained()
        conditioner = self.conditioner_
        return Sampling(
            conditioner.period_samples_,
            conditioner.n_samples_,
            conditioner.dt_ns_,
            conditioner.dx_m_,
        )

    @property
    def reach_traces(self) -> int | None:
        """Receptive radius of a candidate in normalised traces, or None if unknown."""
        return None

    @override
    def create_window_config(self, reader: LineReader) -> WindowConfig:
        self._check_trained()
        if self.recipe is not None and self.recipe.steps:
            # Most steps use statistics of their whole input. Steps with trace indices count from
            # the first trace, so they need the line in one window.
            steps = self.recipe.steps
            needs_whole_line = any(
                step.name == "crop_traces" or "traces" in step.parameters for step in steps
            )
            return WindowConfig(
                self._examine_window,
                _WHOLE_LINE_TRACES if needs_whole_line else _RECIPE_MARGIN_TRACES,
                _RECIPE_WINDOW_TRACES,
            )
        if self.reach_traces is None:
            return super().create_window_config(reader)
        adjustment = self.conditioner_.estimate_adjustment(reader)
        radius = self.reach_traces * adjustment.trace_step + _RESAMPLING_RADIUS_TRACES * max(
            adjustment.trace_step, 1
        )
        return WindowConfig(_WindowPredictor(self, adjustment), math.ceil(radius), None)

    def _check_trained(self) -> None:
        if not hasattr(self, "calibration_"):
            raise InputError(
                f"this {type(self).__name__} has not been trained; call fit first.",
                code="not-fitted",
            )

    def _build_detection(
        self, line: Radargram, conditioned: ConditionedLine, proposals: Proposals
    ) -> Detection:
        names = [self.classes_[index] for index in proposals.classes]
        targets = create_targets(
            conditioned.line, proposals.boxes, self.calibration_(proposals.scores), names
        )
        rows = np.rint(map_from_stored(line.trace_indices, conditioned.line.stored_traces))
        examined = (rows >= -1) & (rows <= conditioned.line.n_traces)
        class_map = proposals.class_map
        if class_map is not None:
            class_map = class_map.take(rows.astype(int), mode="clip")
        diagnostics = []
        if not examined.all():
            message = f"the recipe crops {np.sum(~examined)} traces"
            diagnostics.append(Diagnostic(Severity.ERROR, "cropped-traces", message))
        if conditioned.line.n_traces < self.min_shape_[0]:
            message = "it is shorter than half a target"
            diagnostics.append(Diagnostic(Severity.ERROR, "line-too-short", message))
        if conditioned.line.n_samples < self.min_shape_[1]:
            message = "its traces end above the deepest target that the model knows"
            diagnostics.append(Diagnostic(Severity.ERROR, "time-window-too-short", message))
        if conditioned.domain_shifts:
            message = f"unlike the training data: {'; '.join(conditioned.domain_shifts)}"
            diagnostics.append(Diagnostic(Severity.WARNING, "domain-shift", message))
        sample_range = proposals.sample_range or (0, conditioned.line.n_samples - 1)
        first, last = map_to_stored(sample_range, conditioned.line.stored_samples).tolist()
        diagnostics += self._diagnose_low_recall()
        return Detection(targets, class_map, examined, tuple(diagnostics), (first, last))

    def _diagnose_low_recall(self) -> tuple[Diagnostic, ...]:
        """Flag every line if the model missed most held-out targets, so that none looks clear."""
        recall, count = self.held_out_["recall"], self.held_out_["targets"]
        if recall >= _MIN_RELIABLE_RECALL:
            return ()
        message = f"the model found only {recall * count:.0f} of its {count} held-out targets"
        return (Diagnostic(Severity.WARNING, "low-recall", message),)

    @override
    def get_description(self) -> DetectorDescription:
        return replace(
            super().get_description(),
            recipe=None if self.recipe is None else self.recipe.to_toml(),
            dt_ns=self.conditioner_.dt_ns_,
            dx_m=self.conditioner_.dx_m_,
            held_out=self.held_out_,
        )

    def _calibrate_scores(self, held_out: Sequence[TrainingLine], from_boxes: bool) -> None:
        def propose_targets(line: TrainingLine) -> list[Target]:
            proposals = self._propose_boxes(ProposalInput(line.data))
            return self._convert_to_targets(
                line, proposals.boxes, proposals.scores, proposals.classes
            )

        per_line = map_threads(propose_targets, held_out, self.n_jobs)
        detections = [target for targets in per_line for target in targets]
        truth = [
            target
            for line in held_out
            for target in self._convert_to_targets(
                line, line.boxes, np.ones(len(line.boxes)), line.classes
            )
        ]
        # Calibration is class-agnostic: a misclassified target is still detected.
        raw_ranking = Ranking.from_matches(
            detections, match_targets(detections, truth, same_class=False), len(truth)
        )
        self.calibration_ = ScoreCalibration.fit(raw_ranking)
        ranking = replace(raw_ranking, scores=self.calibration_(raw_ranking.scores))
        self.threshold_ = choose_threshold(ranking, self.min_recall, self._max_threshold)
        listed_hits = ranking.hits[ranking.scores >= self.threshold_]
        self.held_out_: dict[str, Any] = {
            "lines": [line.name for line in held_out],
            "targets": len(truth),
            "position_ap": mean_average_precision(detections, truth, "position"),
            "map50": mean_average_precision(detections, truth, "box") if from_boxes else None,
            "recall": float(listed_hits.sum() / len(truth)),
            "precision": float(listed_hits.mean()) if len(listed_hits) else None,
        }
        for diagnostic in self._diagnose_low_recall():
            emit_warning(
                f"{diagnostic}; check the labels, or label more lines.", code=diagnostic.code
            )
        if len(truth) < _MIN_HELD_OUT_TARGETS:
            emit_warning(
                f"only {len(truth)} targets could be held out "
                f"({format_name_list(self.held_out_['lines'])}), so the calibration and the "
                "threshold are imprecise; label more lines.",
                code="few-held-out-targets",
            )

    def _convert_to_targets(
        self,
        line: TrainingLine,
        boxes: NDArray[np.floating],
        scores: NDArray[np.floating],
        classes: NDArray[np.integer],
    ) -> list[Target]:
        names = [self.classes_[index] for index in classes]
        return create_targets(Radargram(line.data, name=line.name), boxes, scores, names)


@dataclass(frozen=True)
class _WindowPredictor:
    """Normalises each window with the parameters of the whole line."""

    detector: TrainedDetector
    adjustment: LineAdjustment

    def __call__(self, part: Radargram, first_row: int, cache: PredictionCache | None) -> Detection:
        conditioned = self.adjustment.apply(part, first_row)
        inputs = ProposalInput(conditioned.line.data, conditioned.first_trace, cache=cache)
        proposals = self.detector._propose_boxes(inputs)
        return self.detector._build_detection(part, conditioned, proposals)
