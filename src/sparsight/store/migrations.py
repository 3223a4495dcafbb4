"""Upgrades of stored state from each model format to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

import sparsight

type State = dict[str, Any]
type Migration = Callable[[State], State]


def _add_chip_inference_settings(state: State) -> State:
    return state | {
        "kernel_gamma": 1.5,
        "working_set_size": 64,
        "lasso_alpha": 0.02,
        "lasso_ridge": 0.1,
        "noise": 0.0,
    }


def _add_chip_decision_models(state: State) -> State:
    state = state | {
        "use_contrast": False,
        "backbone": None,
        "box_sizes": "crop",
        "reject_outliers": False,
    }
    if "held_out_fits_" not in state:  # unfitted
        return state
    fits = state["held_out_fits_"]
    # An infinite ramp leaves the probabilities of outliers as format 1 computed them.
    outlier_model = sparsight.classify.OutlierModel(
        distance_slopes=np.empty(0),
        distance_offsets=np.empty(0),
        threshold=float(np.quantile(fits, 0.02)) if len(fits) else -np.inf,
        ramp_width=np.inf,
    )
    fusion = sparsight.classify.ViewFusion(
        score_correlation=0.0,
        fit_correlation=1.0,
        variation_regression=None,
        variation_weight=0.0,
        min_variation=1.0,
    )
    return state | {"descriptor_term_": None, "outlier_model_": outlier_model, "fusion_": fusion}


def _add_chip_network_term(state: State) -> State:
    return state | {"network_term_": None} if "held_out_fits_" in state else state


def _add_patch_grid_constants(state: State) -> State:
    return state | {"cell_pixels": 2, "patch_cells": 3, "background_radius_cells": 16}


def _add_patch_inference_settings(state: State) -> State:
    box_coder = sparsight.recognition.BoxCoder(offset_unit=0.5, max_offset=1.0, max_log_size=2.0)
    inference = sparsight.recognition.PatchInferenceSettings(
        scales=(0.7, 1.1, 1.8),
        mirrored=(False, True, False),
        min_score=0.05,
        same_target_iou=0.4,
        same_box_iou=0.6,
        second_class_factor=0.4,
        vote_power=3,
        scale_tolerance=1.2,
        weight_prior=0.1,
    )
    return state | {"box_coder": box_coder, "inference": inference}


def _add_trace_inference_settings(state: State) -> State:
    if "machine_" not in state:  # unfitted
        return state
    inference = sparsight.recognition.TraceInferenceSettings(
        smoothing_widths=0.035,
        min_smoothing_traces=3.0,
        min_margin=-1.1,
        min_prominence=0.15,
        prominence_weight=0.6,
        prominence_radius_widths=1.5,
        relative_height=0.3,
        width_per_peak_length=3.0,
        peak_length_exponent=0.7,
        max_iou=0.2,
    )
    return state | {"inference_": inference}


def _add_sign_constraints(state: State) -> State:
    return {"positive": False, "positive_atoms": False} | state  # ODL already stored `positive`


def _nest_fine_tuned_model(state: State) -> State:
    if "parameters_" not in state:  # unfitted
        return state
    state = dict(state)
    state["model_"] = sparsight.recognition.FineTunedModel(
        parameters=state.pop("parameters_"),
        trace_steps=state.pop("trace_steps_"),
        sample_step=state["conditioner_"].period_samples_ / 6,
        echo_level=None,
        phase_means=state.pop("phase_means_"),
        width_prior=(9.0, 0.45),
    )
    return state


def _add_single_time_scale(state: State) -> State:
    return state | {"second_period_factor_": None}


MIGRATIONS: dict[int, dict[str, Migration]] = {
    1: {
        **dict.fromkeys(
            ("CBWLSU", "DOMINODL", "KSVD", "MOD", "ODL", "StructuredDL"), _add_sign_constraints
        ),
        "ChipClassifier": _add_chip_decision_models,
        "ChipSettings": _add_chip_inference_settings,
        "PatchEncoder": _add_patch_grid_constants,
        "PatchModel": _add_patch_inference_settings,
        "TraceDetector": _add_trace_inference_settings,
    },
    2: {
        "ChipClassifier": _add_chip_network_term,
        "FineTunedDetector": _nest_fine_tuned_model,
        "PretrainedDetector": _add_single_time_scale,
    },
}
"""``MIGRATIONS[version][kind]`` converts a state of that format version to the next version.

A state maps stored keys to decoded values; nested objects are already migrated. A migration spells
out the values that the older release used, and never refers to a current default.
"""

FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate_state(kind: str, state: State, format_version: int) -> State:
    """Upgrade one object's state to the current format.

    Parameters
    ----------
    kind : str
        The stored kind of the object.
    state : dict
        Its stored keys and decoded values.
    format_version : int
        The format that wrote `state`.

    Returns
    -------
    dict
        The state in format `FORMAT_VERSION`.
    """
    for version in range(format_version, FORMAT_VERSION):
        if migrate := MIGRATIONS[version].get(kind):
            state = migrate(state)
    return state
