"""The classes that a model file may hold, and the keys stored for each.

Kinds and keys are part of the file format and never change. To rename an attribute, map its stored
key in `Schema.renamed`. To add or remove a key, add a migration to `sparsight.store.migrations`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

import sparsight


@dataclass(frozen=True)
class Schema:
    """The stored state of one class. Key lists are separated by spaces.

    Attributes
    ----------
    class_path : str
        Public name of the class, relative to `sparsight`.
    required : str
        Keys that every instance has.
    fitted : str
        Keys that a fitted instance has all of, and an unfitted instance none of.
    optional : str
        Keys that an instance may have.
    renamed : mapping of str to str
        Attribute name for each stored key that differs from it.
    """

    class_path: str
    required: str = ""
    fitted: str = ""
    optional: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)

    def import_class(self) -> type:
        """Import the class that this schema describes.

        Returns
        -------
        type
            The class at `class_path`.
        """
        return attrgetter(self.class_path)(sparsight)

    def describe_key_mismatch(self, keys: Collection[str]) -> str | None:
        """Compare stored keys with the schema.

        Parameters
        ----------
        keys : collection of str
            The keys of one stored object.

        Returns
        -------
        str or None
            The missing and unknown keys, or None if `keys` is valid.
        """
        expected, fitted = set(self.required.split()), set(self.fitted.split())
        if not fitted.isdisjoint(keys):
            expected |= fitted
        mismatches = {
            "missing": expected.difference(keys),
            "unknown": set(keys) - expected - set(self.optional.split()),
        }
        descriptions = [
            f"{problem} keys {sorted(names)}" for problem, names in mismatches.items() if names
        ]
        return " and ".join(descriptions) or None


def find_kind(value: object) -> str | None:
    """Look up the kind under which an object is stored.

    Parameters
    ----------
    value : object
        Any object. An instance of a subclass of a storable class is not storable.

    Returns
    -------
    str or None
        A key of `SCHEMAS`, or None if `value` cannot be stored.
    """
    suffix = f".{type(value).__name__}"
    for kind, schema in SCHEMAS.items():
        if schema.class_path.endswith(suffix) and schema.import_class() is type(value):
            return kind
    return None


SCHEMAS = {
    # sparsight.coding
    "GroupPenalty": Schema(
        "coding.GroupPenalty",
        required="parents nodes weights positive",
    ),
    "JointPenalty": Schema(
        "coding.JointPenalty",
        required="parents nodes weights positive",
    ),
    "L1Penalty": Schema(
        "coding.L1Penalty",
        required="weights positive",
    ),
    "TreePenalty": Schema(
        "coding.TreePenalty",
        required="parents nodes weights positive",
    ),
    # sparsight.dictionary
    "CBWLSU": Schema(
        "dictionary.CBWLSU",
        required="n_components n_nonzero max_residual damping max_iter tol selection dict_init "
        "random_state n_jobs "
        "positive positive_atoms",
        fitted="n_features_in_ generator_ max_residual_ components_ errors_ signals_seen_ "
        "n_steps_ n_unseeded_ recently_used_ earlier_ atom_use_ warm_up_signals_",
        optional="n_iter_ feature_names_in_",
    ),
    "ConvolutionalDictionary": Schema(
        "dictionary.ConvolutionalDictionary",
        required="n_components atom_shape stride alpha n_steps batch_size n_iter random_state "
        "n_jobs",
        fitted="stride_ alpha_ components_",
    ),
    "DOMINODL": Schema(
        "dictionary.DOMINODL",
        required="n_components n_nonzero max_residual batch_size n_earlier drop_after damping "
        "max_iter tol selection dict_init random_state n_jobs "
        "positive positive_atoms",
        fitted="n_features_in_ generator_ max_residual_ components_ errors_ signals_seen_ "
        "n_steps_ n_unseeded_ recently_used_ earlier_ atom_use_ warm_up_signals_",
        optional="n_iter_ feature_names_in_",
    ),
    "EarlierSignals": Schema(
        "dictionary.EarlierSignals",
        required="signals atoms_used picked_at drawn_at",
    ),
    "KSVD": Schema(
        "dictionary.KSVD",
        required="n_components n_nonzero max_residual max_iter tol selection dict_init "
        "random_state n_jobs "
        "positive positive_atoms",
        fitted="n_features_in_ generator_ max_residual_ components_ errors_ signals_seen_ n_iter_",
        optional="feature_names_in_",
    ),
    "MOD": Schema(
        "dictionary.MOD",
        required="n_components n_nonzero max_residual max_iter tol selection dict_init "
        "random_state n_jobs "
        "positive positive_atoms",
        fitted="n_features_in_ generator_ max_residual_ components_ errors_ signals_seen_ n_iter_",
        optional="feature_names_in_",
    ),
    "ODL": Schema(
        "dictionary.ODL",
        required="n_components alpha batch_size n_steps positive dict_init random_state n_jobs "
        "positive_atoms",
        fitted="n_features_in_ generator_ alpha_ components_ errors_ signals_seen_ n_steps_ "
        "n_unseeded_ recently_used_ code_gram_ code_signal_",
        optional="feature_names_in_",
    ),
    "SparseCoder": Schema(
        "dictionary.SparseCoder",
        required="dictionary method n_nonzero max_residual selection alpha ridge positive n_jobs",
        fitted="n_features_in_",
        optional="feature_names_in_",
    ),
    "StructuredDL": Schema(
        "dictionary.StructuredDL",
        required="n_components alpha penalty width max_iter dict_init random_state n_jobs "
        "positive positive_atoms",
        fitted="n_features_in_ generator_ alpha_ components_ errors_ signals_seen_ penalty_ "
        "cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    # sparsight.classify
    "COPAR": Schema(
        "classify.COPAR",
        required="n_atoms_per_class n_shared_atoms alpha incoherence whitening use_amplitude "
        "max_iter tol random_state n_jobs",
        fitted="n_features_in_ classes_ whitening_ damping_ offset_ alpha_ atom_labels_ "
        "components_ component_offsets_ cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    "ChipClassifier": Schema(
        "classify.ChipClassifier",
        required="power rotation_deg shift mirror use_contrast backbone box_sizes "
        "reject_outliers reject_rate random_state n_jobs",
        fitted="settings_ classes_ chip_labels_ patch_atoms_ image_shape_ chip_names_ chips_ "
        "mean_ axes_ gains_ components_ ridge_atoms_ ridge_weights_ score_scale_ "
        "held_out_accuracy_ held_out_fits_ descriptor_term_ network_term_ outlier_model_ fusion_",
    ),
    "ChipSettings": Schema(
        "classify.ChipSettings",
        required="power recentre field taper blur pooling texture rotation_deg shift mirror "
        "kernel_gamma working_set_size lasso_alpha lasso_ridge noise",
    ),
    "DKSVD": Schema(
        "classify.DKSVD",
        required="n_atoms_per_class n_nonzero classification whitening use_amplitude max_iter "
        "random_state n_jobs",
        fitted="n_features_in_ classes_ whitening_ damping_ offset_ atom_labels_ n_nonzero_ "
        "class_weights_ components_ component_offsets_ cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    "DLSI": Schema(
        "classify.DLSI",
        required="n_atoms_per_class alpha incoherence whitening use_amplitude max_iter tol "
        "random_state n_jobs",
        fitted="n_features_in_ classes_ whitening_ damping_ offset_ alpha_ atom_labels_ "
        "components_ component_offsets_ cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    "FDDL": Schema(
        "classify.FDDL",
        required="n_atoms_per_class alpha fisher class_rank_penalty mean_weight whitening "
        "use_amplitude max_iter tol random_state n_jobs",
        fitted="n_features_in_ classes_ whitening_ damping_ offset_ alpha_ atom_labels_ "
        "mean_codes_ components_ component_offsets_ cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    "JDSRC": Schema(
        "classify.JDSRC",
        required="n_nonzero n_jobs",
        fitted="n_features_in_ classes_ atom_labels_ components_ spread_",
        optional="feature_names_in_",
    ),
    "JPCEM": Schema(
        "classify.JPCEM",
        required="noise ridge margin alpha positive collaborative max_iter tol n_jobs",
        fitted="n_features_in_ classes_ atom_labels_ components_ spread_ positive_ noise_ "
        "ridge_ alpha_ n_iter_",
        optional="feature_names_in_",
    ),
    "JSRC": Schema(
        "classify.JSRC",
        required="alpha positive max_iter tol n_jobs",
        fitted="n_features_in_ classes_ atom_labels_ components_ spread_ n_iter_",
        optional="feature_names_in_",
    ),
    "LCKSVD": Schema(
        "classify.LCKSVD",
        required="n_atoms_per_class n_nonzero classification whitening use_amplitude max_iter "
        "random_state n_jobs consistency",
        fitted="n_features_in_ classes_ whitening_ damping_ offset_ atom_labels_ n_nonzero_ "
        "class_weights_ components_ component_offsets_ cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    "LRSDL": Schema(
        "classify.LRSDL",
        required="n_atoms_per_class n_shared_atoms alpha fisher shared_rank_penalty "
        "class_rank_penalty mean_weight whitening use_amplitude max_iter tol "
        "random_state n_jobs",
        fitted="n_features_in_ classes_ whitening_ damping_ offset_ alpha_ atom_labels_ "
        "mean_codes_ components_ component_offsets_ cost_history_ n_iter_",
        optional="feature_names_in_",
    ),
    "SRC": Schema(
        "classify.SRC",
        required="alpha positive n_jobs",
        fitted="n_features_in_ classes_ atom_labels_ components_ spread_ alpha_",
        optional="feature_names_in_",
    ),
    "ConvolutionalDescriptor": Schema(
        "classify.ConvolutionalDescriptor",
        required="fine_layer edge_layer part_layer",
    ),
    "ConvolutionalLayer": Schema(
        "classify.ConvolutionalLayer",
        required="filters patch_side energy_floor threshold",
    ),
    "DescriptorTerm": Schema(
        "classify.DescriptorTerm",
        required="extractor backbone contrast_statistics regression weight",
    ),
    "KernelRidgeModel": Schema(
        "classify.KernelRidgeModel",
        required="mean axes samples gamma weights",
    ),
    "NetworkTerm": Schema(
        "classify.NetworkTerm",
        required="parameters grid_shape field weight",
    ),
    "OutlierModel": Schema(
        "classify.OutlierModel",
        required="distance_slopes distance_offsets threshold ramp_width",
    ),
    "PretrainedBackbone": Schema(
        "classify.PretrainedBackbone",
        required="name image_side scale",
    ),
    "ViewFusion": Schema(
        "classify.ViewFusion",
        required="score_correlation fit_correlation variation_regression variation_weight "
        "min_variation",
    ),
    # sparsight.gpr
    "Recipe": Schema(
        "gpr.Recipe",
        required="steps",
    ),
    "Step": Schema(
        "gpr.Step",
        required="name parameters",
    ),
    # sparsight.recognition
    "BoxCoder": Schema(
        "recognition.BoxCoder",
        required="offset_unit max_offset max_log_size",
    ),
    "Conditioner": Schema(
        "recognition.Conditioner",
        fitted="dt_ns_ dx_m_ antenna_mhz_ period_samples_ n_samples_ direct_wave_ "
        "arrival_sample_ least_likeness_ texture_ranges_",
        renamed={"least_likeness_": "min_similarity_"},
    ),
    "EnsembleDetector": Schema(
        "recognition.EnsembleDetector",
        required="recipe min_recall random_state n_jobs n_steps",
        fitted="classes_ conditioner_ min_shape_ tuned_model_ patch_model_ calibration_ threshold_ "
        "held_out_",
    ),
    "FineTunedDetector": Schema(
        "recognition.FineTunedDetector",
        required="recipe min_recall random_state n_jobs n_steps",
        fitted="classes_ conditioner_ min_shape_ n_steps_ model_ calibration_ threshold_ held_out_",
    ),
    "FineTunedModel": Schema(
        "recognition.FineTunedModel",
        required="parameters trace_steps sample_step echo_level phase_means width_prior",
    ),
    "KernelMachine": Schema(
        "recognition.KernelMachine",
        fitted="gamma_ n_classes_ weights_ intercepts_ support_vectors_",
    ),
    "PatchDetector": Schema(
        "recognition.PatchDetector",
        required="recipe min_recall random_state n_jobs n_steps features",
        fitted="classes_ conditioner_ least_shape_ n_steps_ model_ calibration_ threshold_ "
        "held_out_",
        renamed={"least_shape_": "min_shape_"},
    ),
    "PatchEncoder": Schema(
        "recognition.PatchEncoder",
        required="echo_level keeps_pixels atoms alpha n_iter code_gain cell_pixels patch_cells "
        "background_radius_cells",
    ),
    "PatchInferenceSettings": Schema(
        "recognition.PatchInferenceSettings",
        required="scales mirrored min_score same_target_iou same_box_iou second_class_factor "
        "vote_power scale_tolerance weight_prior",
    ),
    "PatchModel": Schema(
        "recognition.PatchModel",
        required="cell_size box_cells width_spread encoder layers dilations box_coder inference",
    ),
    "PretrainedDetector": Schema(
        "recognition.PretrainedDetector",
        required="velocity_m_per_ns parameters_ evidence_weights_ second_period_factor_ threshold_",
    ),
    "QuickDetector": Schema(
        "recognition.QuickDetector",
        required="recipe min_recall random_state n_jobs",
        fitted="classes_ conditioner_ min_shape_ parameters_ feature_offset_ feature_scale_ "
        "class_weights_ box_weights_ calibration_ threshold_ held_out_",
    ),
    "SampleSubset": Schema(
        "recognition.SampleSubset",
        required="detector samples share interpolate random_state classes_ threshold_",
    ),
    "ScoreCalibration": Schema(
        "recognition.ScoreCalibration",
        required="slope offset",
    ),
    "TraceDetector": Schema(
        "recognition.TraceDetector",
        required="recipe min_recall random_state n_jobs learner n_components n_nonzero "
        "n_training_traces",
        fitted="classes_ conditioner_ least_shape_ window_ components_ machine_ box_sizes_ "
        "inference_ calibration_ threshold_ held_out_",
        renamed={"least_shape_": "min_shape_"},
    ),
    "TraceInferenceSettings": Schema(
        "recognition.TraceInferenceSettings",
        required="smoothing_widths min_smoothing_traces min_margin min_prominence "
        "prominence_weight prominence_radius_widths relative_height width_per_peak_length "
        "peak_length_exponent max_iou",
    ),
    "TraceWindow": Schema(
        "recognition.TraceWindow",
        required="first_sample n_bins bin_samples background_traces stack_traces gains",
    ),
    "UnlabelledDetector": Schema(
        "recognition.UnlabelledDetector",
        required="velocity_m_per_ns random_state threshold_",
    ),
}
