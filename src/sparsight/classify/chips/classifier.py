"""The default classifier for small images from any sensor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from sparsight._core.checks import check_choice, check_number, create_random_generator
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.progress import track
from sparsight._core.threads import map_chunks
from sparsight.classify.base import encode_groups, encode_labels
from sparsight.classify.calibration import (
    compute_balanced_weights,
    find_validatable_samples,
    fit_term_weights,
    is_significantly_lower,
)
from sparsight.classify.chips.descriptor_term import DescriptorTerm, fit_descriptor_term
from sparsight.classify.chips.embedding import fit_whitened_pca, project_features
from sparsight.classify.chips.evidence import ChipEvidence
from sparsight.classify.chips.features import (
    ChipSettings,
    Float32Array,
    extract_features,
    learn_patch_atoms,
)
from sparsight.classify.chips.fusion import HeldOutViews, ViewFusion, ViewSets, fit_view_fusion
from sparsight.classify.chips.geometry import FULL_CIRCLE_DEG, Pose, sample_poses
from sparsight.classify.chips.intensity import (
    check_chips,
    degrade_chips,
    generate_noise_chips,
    stretch_chips,
)
from sparsight.classify.chips.kernel_ridge import KernelRidgeFit, compute_rbf_kernel
from sparsight.classify.chips.network_term import NetworkTerm, fit_network_term
from sparsight.classify.chips.outliers import OutlierModel
from sparsight.classify.chips.sparse_residuals import AtomMatches, match_atoms
from sparsight.classify.chips.tuning import sample_tuning_chips, select_settings
from sparsight.classify.chips.validation import assign_folds, find_target_views, interleave_classes

UNKNOWN = "unknown"
_N_POSES, _N_POSES_ON_CIRCLE = 9, 25
_MAX_ATOMS, _MAX_RIDGE_ATOMS, _MAX_PCA_SAMPLES = 40_000, 6000, 3000
_MAX_HELD_OUT, _MAX_LEAVE_ONE_OUT = 5000, 1000
# Descriptors rely on fine texture, which transfers poorly between sensors. They are used only
# where the exemplars leave errors, and they lower the loss by two standard errors.
_MIN_DESCRIPTOR_CHIPS, _MIN_DESCRIPTOR_ERROR_RATE, _MIN_DESCRIPTOR_GAIN = 60, 0.03, 2.0
_UNCALIBRATED_SCALE = 3.0
_BATCH_CHIPS, _CHUNK_CHIPS = 2048, 64
_NOISE_CHIP_COUNT, _MAX_DEGRADED_CHIPS = 200, 400
_MIN_NETWORK_CHIPS, _MIN_NETWORK_SIDE, _MAX_ATOMS_WITH_NETWORK = 500, 16, 18_000
# Cross-validating the network would take four more fits, so it is pooled with the calibrated
# terms at fixed weights, chosen on held-out dates and videos of the benchmarks' training splits.
_POOLED_EXEMPLAR_FACTOR, _POOLED_DESCRIPTOR_FACTOR, _POOLED_NETWORK_WEIGHT = 0.3, 0.75, 0.4


class ChipClassifier(ClassifierMixin, BaseEstimator):
    """Classifier of greyscale image chips, from one or several views.

    The atoms are augmented copies of the training chips. A class's score is a kernel ridge
    regression on the atoms, minus the class's residual in a non-negative sparse code. A
    regression on convolutional descriptors is added where it lowers the validation loss, and a
    small network where 500 or more chips leave errors or look simulated. Classes are weighted
    equally, and probabilities and view fusion are calibrated on held-out groups.

    Parameters
    ----------
    power, rotation_deg, shift : float, optional
        As in `ChipSettings`; selected by validation if None.
    mirror : bool, optional
        As in `ChipSettings`; selected by validation if None.
    use_contrast : bool, optional
        Whether the descriptors depend on each chip's intensity range; selected by validation if
        None. False makes predictions invariant to the sensor's gain.
    backbone : str, optional
        A pretrained image model on the Hugging Face Hub, such as "facebook/dinov2-small", whose
        features extend the descriptors. It needs the `backbone` extra.
    box_sizes : {"crop", "resize"}
        Records the `sizes` with which `read_box_chips` cut the training chips, so that new chips
        can be cut alike. It does not affect fitting.
    reject_outliers : bool
        Predict "unknown" for blank chips, noise and other gross outliers, with a false rejection
        rate of at most about 2%. It may be changed after fitting.
    reject_rate : float
        Predict "unknown" where the familiarity is below this value, which is about the false
        rejection rate. 0 disables this test. It may be changed after fitting.
    random_state : int or None
        Seed for all sampling.
    n_jobs : int, optional
        Number of threads; by default, the cores available to this process.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    image_shape_ : tuple of int
        Chip (height, width).
    settings_ : ChipSettings
        The selected settings.
    descriptor_term_ : DescriptorTerm or None
        The descriptor regression, if validation selected it.
    network_term_ : NetworkTerm or None
        The network, if one was trained.
    outlier_model_ : OutlierModel
        Converts outlier scores to view qualities.
    fusion_ : ViewFusion
        The calibration of multi-view decisions.
    held_out_accuracy_ : float
        Cross-validated balanced accuracy without the network. The same chips selected the settings.
    chips_, chip_labels_, chip_names_
        8-bit copies of the training chips, their indices into `classes_`, and their names.

    Examples
    --------
    >>> import sparsight as sp
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits(n_class=3)
    >>> model = sp.ChipClassifier().fit(digits.images[:30], digits.target[:30])
    >>> model.predict(digits.images[30:33]).tolist() == digits.target[30:33].tolist()
    True
    """

    def __init__(
        self,
        *,
        power: float | None = None,
        rotation_deg: float | None = None,
        shift: float | None = None,
        mirror: bool | None = None,
        use_contrast: bool | None = None,
        backbone: str | None = None,
        box_sizes: str = "crop",
        reject_outliers: bool = False,
        reject_rate: float = 0.0,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.power = power
        self.rotation_deg = rotation_deg
        self.shift = shift
        self.mirror = mirror
        self.use_contrast = use_contrast
        self.backbone = backbone
        self.box_sizes = box_sizes
        self.reject_outliers = reject_outliers
        self.reject_rate = reject_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """Select the settings, build the dictionary and calibrate the probabilities.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.
        y : array-like of shape (n_chips,)
            Class labels.
        groups : array-like of shape (n_chips,), optional
            Identifier of each chip's target. Without it, near-duplicate views leak across
            validation folds and the probabilities are overconfident.
        names : sequence of str, optional
            Names of the chips in reports, such as file names.

        Returns
        -------
        self
            The fitted classifier.
        """
        chips, fixed = check_chips(X), self._check_fixed_settings()
        classes, labels = encode_labels(column_or_1d(y))
        names = [f"chip {index}" for index in range(len(chips))] if names is None else names
        for name, count in (("y", len(labels)), ("names", len(names))):
            if count != len(chips):
                raise InputError(
                    f"`{name}` must have one entry per chip; got {count} for {len(chips)} chips.",
                    code="length-mismatch",
                )
        if len(classes) < 2:
            raise InputError(
                "The chips are all of one class; training needs at least two.", code="single-class"
            )
        check_choice(self.use_contrast, "use_contrast", (None, False, True))
        targets = np.arange(len(chips)) if groups is None else encode_groups(groups, len(chips))
        folds, rng = assign_folds(labels, targets), create_random_generator(self.random_state)
        levels, contrasts = stretch_chips(chips, self.n_jobs)

        initial_settings, rows = ChipSettings(**fixed), sample_tuning_chips(labels, rng)
        patch_atoms = learn_patch_atoms(levels[rows], initial_settings, rng)
        self.settings_ = select_settings(
            levels[rows],
            labels[rows],
            folds[rows],
            patch_atoms,
            initial_settings,
            fixed,
            rng,
            self.n_jobs,
        )
        self.classes_, self.chip_labels_, self.patch_atoms_ = classes, labels, patch_atoms
        self.image_shape_, self.chip_names_ = chips.shape[1:], list(map(str, names))
        self.chips_ = np.rint(255 * levels).astype(np.uint8)
        self._build_atoms(levels, rng)
        self._fit_decision(levels, contrasts, targets, folds, rng)
        self._check_reject_rate()
        return self

    def explain(self, X: ArrayLike, groups: ArrayLike | None = None) -> ChipEvidence:
        """Classify chips or targets, and return the terms of each decision.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.
        groups : array-like of shape (n_chips,), optional
            Identifier of the target that each chip is a view of.

        Returns
        -------
        ChipEvidence
            One row per target.
        """
        check_is_fitted(self)
        chips, reject_rate = check_chips(X, self.image_shape_), self._check_reject_rate()
        targets = np.arange(len(chips)) if groups is None else encode_groups(groups, len(chips))
        levels, contrasts = stretch_chips(chips, self.n_jobs)
        signals = self._embed_chips(levels, Pose())
        residuals, nearest, exemplar_fits = self._match_atoms(signals)
        view_terms = {
            "residual": -self.score_scale_ * residuals,
            "regression": self.score_scale_ * self._compute_ridge_scores(signals),
        }
        distances = np.empty((len(chips), 0), np.float32)
        if term := self.descriptor_term_:
            descriptors = term.describe_chips(levels, contrasts, self.n_jobs)
            scores, distances = term.score_descriptors(descriptors, self.n_jobs)
            view_terms["descriptor"] = term.weight * scores
        if self.network_term_:
            view_terms["network"] = self.network_term_.compute_logits(levels, self.n_jobs)
        for logits in view_terms.values():
            logits[contrasts == 0] = 0
        fits = self.outlier_model_.combine_scores(exemplar_fits, distances)
        qualities = self.outlier_model_.compute_qualities(fits)

        fusion, view_sets = self.fusion_, ViewSets(signals, qualities, targets)
        terms = {name: fusion.fuse_logits(logits, view_sets) for name, logits in view_terms.items()}
        if fusion.variation_regression and groups is not None:
            variation = view_sets.compute_variation(descriptors)
            scores = fusion.variation_regression.score_features(variation, self.n_jobs).scores
            terms["variation"] = fusion.weight_variation_scores(scores, variation)
        terms = {
            name: logits - logits.mean(axis=1, keepdims=True) for name, logits in terms.items()
        }
        logits = np.sum(list(terms.values()), axis=0)
        familiarity = self._compute_familiarity(fits, view_sets)
        labels = self.classes_[logits.argmax(axis=1)]
        is_outlier = view_sets.average_views(fits) < self.outlier_model_.threshold
        is_outlier |= view_sets.average_views(contrasts) == 0
        is_rejected = (familiarity < reject_rate) | (is_outlier & bool(self.reject_outliers))
        if reject_rate or self.reject_outliers:
            text_labels = labels if labels.dtype.kind == "U" else labels.astype(object)
            labels = np.where(is_rejected, UNKNOWN, text_labels)
        return ChipEvidence(
            labels=labels,
            probabilities=softmax(logits, axis=1),
            familiarity=familiarity,
            residuals=view_sets.average_views(residuals),
            view_probabilities=softmax(qualities[:, None] * sum(view_terms.values()), axis=1),
            nearest=nearest,
            terms=terms,
            view_weights=view_sets.weights,
            is_outlier=is_outlier,
            is_rejected=is_rejected,
        )

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict one label per chip.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.

        Returns
        -------
        ndarray of shape (n_chips,)
            Elements of `classes_`, or "unknown" for a rejected chip.
        """
        return self.explain(X).labels

    def predict_views(self, X: ArrayLike, groups: ArrayLike) -> NDArray[Any]:
        """Predict one label per target, from all of its views.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.
        groups : array-like of shape (n_chips,)
            Identifier of the target that each chip is a view of.

        Returns
        -------
        ndarray of shape (n_groups,)
            Labels in the order of ``np.unique(groups)``.
        """
        return self.explain(X, groups).labels

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> NDArray[np.float64]:
        """Compute calibrated class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.
        groups : array-like of shape (n_chips,), optional
            Identifier of the target that each chip is a view of.

        Returns
        -------
        ndarray of shape (n_targets, n_classes)
            One row per chip, or per group if `groups` is given.
        """
        return self.explain(X, groups).probabilities

    def residuals(self, X: ArrayLike, groups: ArrayLike | None = None) -> NDArray[np.float64]:
        """Compute the sparse-coding residual of each class.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.
        groups : array-like of shape (n_chips,), optional
            Identifier of the target that each chip is a view of.

        Returns
        -------
        ndarray of shape (n_targets, n_classes)
            See `ChipEvidence`.
        """
        return self.explain(X, groups).residuals

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy, treating "unknown" as an additional label.

        Parameters
        ----------
        X : array-like of shape (n_chips, height, width)
            Greyscale chips.
        y : array-like of shape (n_chips,)
            True labels.
        sample_weight : array-like of shape (n_chips,), optional
            Weight of each chip.

        Returns
        -------
        float
            Weighted fraction of correct predictions.
        """
        # scikit-learn's accuracy cannot sort "unknown" among numbered classes.
        predictions, true_labels = self.predict(X), column_or_1d(np.asarray(y, object))
        check_consistent_length(predictions, true_labels, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(predictions == true_labels, weights=weights))

    def _check_fixed_settings(self) -> dict[str, Any]:
        limits = {"power": (0.01, 4), "rotation_deg": (0, FULL_CIRCLE_DEG), "shift": (0, 0.5)}
        fixed: dict[str, Any] = {
            name: check_number(getattr(self, name), name, *span)
            for name, span in limits.items()
            if getattr(self, name) is not None
        }
        check_choice(self.mirror, "mirror", (None, False, True))
        return fixed if self.mirror is None else fixed | {"mirror": bool(self.mirror)}

    def _check_reject_rate(self) -> float:
        reject_rate = check_number(self.reject_rate, "reject_rate", maximum=1)
        if reject_rate and not len(self.held_out_fits_):
            raise InputError(
                "Rejection needs a class with at least two training chips; add some and retrain.",
                code="rejection-uncalibrated",
            )
        if reject_rate and UNKNOWN in self.classes_.tolist():
            raise InputError(
                f"A class is called {UNKNOWN!r}, as rejected targets are; rename it.",
                code="reserved-class-name",
            )
        return reject_rate

    def _build_atoms(self, levels: Float32Array, rng: np.random.Generator) -> None:
        """Build the dictionary: atom i is a copy of chip ``i % n_chips``, identity pose first."""
        settings = self.settings_
        max_poses = _N_POSES_ON_CIRCLE if settings.rotation_deg >= FULL_CIRCLE_DEG else _N_POSES
        count = max(1, min(max_poses, _MAX_ATOMS // (len(levels) * (1 + settings.mirror))))
        poses = sample_poses(settings.rotation_deg, settings.shift, settings.mirror, count)
        strengths = [0.0] + [settings.noise] * (len(poses) - 1)
        samples = []
        for pose, strength in zip(poses, strengths, strict=True):
            rows = rng.permutation(len(levels))[: _MAX_PCA_SAMPLES // len(poses)]
            chips = degrade_chips(levels[rows], strength, rng)
            samples.append(extract_features(chips, settings, self.patch_atoms_, pose, self.n_jobs))
        self.mean_, self.axes_, self.gains_ = fit_whitened_pca(np.concatenate(samples), rng)
        copies = [
            self._embed_chips(degrade_chips(levels, strength, rng), pose)
            for pose, strength in zip(track(poses, "Building the atoms"), strengths, strict=True)
        ]
        self.components_ = np.concatenate(copies)

    def _fit_regression(self, order: NDArray[np.intp]) -> KernelRidgeFit:
        """Fit the regression on complete poses, then on the first chips of `order`."""
        n_chips, indices = len(order), np.arange(min(len(self.components_), _MAX_RIDGE_ATOMS))
        self.ridge_atoms_ = indices - indices % n_chips + order[indices % n_chips]
        atoms = self.components_[self.ridge_atoms_]
        regression = KernelRidgeFit(
            compute_rbf_kernel(atoms, atoms, self.settings_.kernel_gamma),
            self.chip_labels_[self.ridge_atoms_ % n_chips],
            len(self.classes_),
        )
        self.ridge_weights_ = regression.weights
        return regression

    def _cross_validate(
        self, regression: KernelRidgeFit, rows: NDArray[np.intp], folds: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], bool]:
        """Return held-out exemplar scores and fit scores, and whether a network should be added.

        In that case the dictionary is thinned first, to leave time for the network.
        """
        signals, atoms = self.components_[rows], self.components_[self.ridge_atoms_]
        kernel_values = compute_rbf_kernel(signals, atoms, self.settings_.kernel_gamma)
        atom_folds = folds[self.ridge_atoms_ % len(folds)]
        scores = regression.compute_held_out_scores(kernel_values, folds[rows], atom_folds)
        error_rate = np.mean(scores.argmax(axis=1) != self.chip_labels_[rows])
        needs_network = bool(
            len(folds) >= _MIN_NETWORK_CHIPS
            and min(self.chips_.shape[1:]) >= _MIN_NETWORK_SIDE
            and (self.settings_.noise or error_rate > _MIN_DESCRIPTOR_ERROR_RATE)
        )
        if needs_network:
            self._thin_atoms()
        residuals, _, fits = self._match_atoms(signals, (folds[rows], folds))
        return scores - residuals, fits, needs_network

    def _thin_atoms(self) -> None:
        """Keep the regression's poses, and others spread over the remaining range."""
        n_chips = len(self.chip_labels_)
        by_pose = self.components_.reshape(-1, n_chips, self.components_.shape[1])
        n_fixed = self.ridge_atoms_.max() // n_chips + 1
        n_free = len(by_pose) - n_fixed
        n_kept = np.clip(_MAX_ATOMS_WITH_NETWORK // n_chips - n_fixed, 0, n_free)
        kept = n_fixed + (np.arange(n_kept) + 0.5) * n_free // max(n_kept, 1)
        self.components_ = np.concatenate([*by_pose[:n_fixed], *by_pose[kept.astype(np.intp)]])

    def _fit_decision(
        self,
        levels: Float32Array,
        contrasts: NDArray[np.float64],
        targets: NDArray[np.intp],
        folds: NDArray[np.intp],
        rng: np.random.Generator,
    ) -> None:
        """Fit the regressions, and calibrate their combination on cross-validated scores."""
        labels, order = self.chip_labels_, interleave_classes(self.chip_labels_, rng)
        regression = self._fit_regression(order)
        is_leave_one_out = len(np.unique(folds)) == len(folds)
        rows = order[find_validatable_samples(labels, folds)[order]]
        rows = np.sort(rows[: _MAX_LEAVE_ONE_OUT if is_leave_one_out else _MAX_HELD_OUT])
        self.descriptor_term_: DescriptorTerm | None = None
        self.network_term_: NetworkTerm | None = None
        if not len(rows):
            emit_warning(
                "No class has two training chips, so the probabilities are not calibrated.",
                code="uncalibrated-probabilities",
            )
            self.score_scale_, self.held_out_accuracy_ = _UNCALIBRATED_SCALE, np.nan
            self.held_out_fits_, self.fusion_ = np.empty(0), ViewFusion()
            self.outlier_model_ = OutlierModel.from_held_out(np.empty(0), np.empty((0, 0)), 0)
            return
        scores, exemplar_fits, needs_network = self._cross_validate(regression, rows, folds)
        del regression  # releases up to 144 MB
        (self.score_scale_,), losses = fit_term_weights([scores], labels[rows])
        logits, distances, descriptors = (
            self.score_scale_ * scores,
            np.empty((len(rows), 0), np.float32),
            None,
        )
        error_rate = np.mean(scores.argmax(axis=1) != labels[rows])
        if self.backbone or (
            len(rows) >= _MIN_DESCRIPTOR_CHIPS and error_rate > _MIN_DESCRIPTOR_ERROR_RATE
        ):
            # The held-out chips come first, and other chips fill the regression's capacity.
            used = np.concatenate([rows, order[~np.isin(order, rows)]])[:_MAX_HELD_OUT]
            fit = fit_descriptor_term(
                levels[used],
                contrasts[used],
                labels[used],
                folds[used],
                scores,
                self.use_contrast,
                self.backbone,
                rng,
                self.n_jobs,
            )
            if self.backbone or is_significantly_lower(fit.losses, losses, _MIN_DESCRIPTOR_GAIN):
                self.descriptor_term_, self.score_scale_ = fit.term, fit.exemplar_weight
                logits = fit.exemplar_weight * scores + fit.term.weight * fit.scores
                distances, descriptors = fit.distances, fit.descriptors
        is_correct = logits.argmax(axis=1) == labels[rows]
        self.held_out_accuracy_ = float(
            np.mean(is_correct * compute_balanced_weights(labels[rows]))
        )
        self.outlier_model_ = OutlierModel.from_held_out(
            exemplar_fits, distances, *self._measure_reference_fits(levels, rows, folds, rng)
        )
        fits = self.outlier_model_.combine_scores(exemplar_fits, distances)
        self.held_out_fits_ = np.sort(fits)
        # A chip of a mixed-class group, or of a target that spans folds, is its own target here.
        is_view = find_target_views(labels, targets) & find_target_views(folds, targets)
        view_targets = np.where(is_view, targets + len(labels), np.arange(len(labels)))[rows]
        views = HeldOutViews(
            signals=self.components_[rows],
            logits=logits,
            fits=fits,
            qualities=self.outlier_model_.compute_qualities(fits),
            labels=labels[rows],
            folds=folds[rows],
            targets=np.unique(view_targets, return_inverse=True)[1],
            descriptors=descriptors,
        )
        self.fusion_ = fit_view_fusion(views, rng)
        if needs_network:
            self._add_network(levels, rng)

    def _add_network(self, levels: Float32Array, rng: np.random.Generator) -> None:
        weight = _POOLED_NETWORK_WEIGHT if self.descriptor_term_ else 1.0
        self.network_term_ = fit_network_term(
            levels, self.chip_labels_, bool(self.settings_.noise), weight, rng, self.n_jobs
        )
        self.score_scale_ *= _POOLED_EXEMPLAR_FACTOR
        if term := self.descriptor_term_:
            self.descriptor_term_ = replace(term, weight=_POOLED_DESCRIPTOR_FACTOR * term.weight)

    def _measure_reference_fits(
        self,
        levels: Float32Array,
        rows: NDArray[np.intp],
        folds: NDArray[np.intp],
        rng: np.random.Generator,
    ) -> tuple[float, NDArray[np.float64] | None]:
        """Return `noise_fit` and `degraded_fits` of `OutlierModel.from_held_out`."""
        noise = generate_noise_chips(_NOISE_CHIP_COUNT, levels.shape[1:], rng)
        noise_fit = np.quantile(self._match_atoms(self._embed_chips(noise, Pose())).fits, 0.95)
        if not self.settings_.noise:
            return noise_fit, None
        rows = rng.permutation(rows)[:_MAX_DEGRADED_CHIPS]
        signals = self._embed_chips(degrade_chips(levels[rows], self.settings_.noise, rng), Pose())
        return noise_fit, self._match_atoms(signals, (folds[rows], folds)).fits

    def _compute_familiarity(
        self, fits: NDArray[np.float64], view_sets: ViewSets
    ) -> NDArray[np.float64]:
        """Return the conformal p-value of each target's fit score; NaN without calibration."""
        if not len(reference := self.held_out_fits_):
            return np.full(len(view_sets.view_counts), np.nan)
        fused_fits = self.fusion_.fuse_fits(fits, reference.mean(), view_sets)
        return np.searchsorted(reference, fused_fits, side="right") / len(reference)

    def _embed_chips(self, levels: Float32Array, pose: Pose) -> Float32Array:
        parts = []
        for start_row in range(0, len(levels), _BATCH_CHIPS):
            batch = levels[start_row : start_row + _BATCH_CHIPS]
            features = extract_features(batch, self.settings_, self.patch_atoms_, pose, self.n_jobs)
            parts.append(project_features(features, self.mean_, self.axes_, self.gains_))
        return np.concatenate(parts)

    def _compute_ridge_scores(self, signals: Float32Array) -> Float32Array:
        atoms = self.components_[self.ridge_atoms_]

        def process_chunk(rows: slice) -> Float32Array:
            return (
                compute_rbf_kernel(signals[rows], atoms, self.settings_.kernel_gamma)
                @ self.ridge_weights_
            )

        return np.concatenate(map_chunks(process_chunk, len(signals), _CHUNK_CHIPS, self.n_jobs))

    def _match_atoms(
        self, signals: Float32Array, folds: tuple[NDArray[np.intp], NDArray[np.intp]] | None = None
    ) -> AtomMatches:
        return match_atoms(
            signals, self.components_, self.chip_labels_, self.settings_, folds, self.n_jobs
        )
