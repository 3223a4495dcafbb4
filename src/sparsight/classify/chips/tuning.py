"""Selection of chip settings by cross-validation."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.normalisation import normalise_rows
from sparsight._core.progress import track
from sparsight._core.threads import single_threaded_blas
from sparsight.classify.calibration import (
    find_validatable_samples,
    fit_inverse_temperature,
    is_significantly_lower,
)
from sparsight.classify.chips.features import ChipSettings, Float32Array, extract_features
from sparsight.classify.chips.geometry import FULL_CIRCLE_DEG, Pose, sample_poses
from sparsight.classify.chips.intensity import degrade_chips
from sparsight.classify.chips.kernel_ridge import KernelRidgeFit, compute_rbf_kernel

_PREPROCESSING_GRID: dict[str, tuple[Any, ...]] = {
    "recentre": (False, True),
    "power": (0.25, 0.5, 1.0),
    "taper": (0.25, 1.0),
    "field": (0.5, 0.7, 1.0),
    "texture": (0.15, 0.5, 0.85),
    "blur": (0.5, 1.0),
    "pooling": (1.3, 2.0, 3.5),
}
_AUGMENTATION_GRID: dict[str, tuple[Any, ...]] = {
    "rotation_deg": (0.0, 12.0, 28.0, FULL_CIRCLE_DEG),
    "shift": (0.0, 0.025, 0.06),
    "mirror": (False, True),
}
_QUERY_POSE = Pose(down=0.015, right=-0.015)  # a centring error for the degraded copies
_SATURATED_ERROR_RATE = 0.025
_MAX_CHIPS = 240
_MIN_CHIPS_PER_CLASS = 6
_MIN_HELD_OUT = 8
_N_POSES, _N_POSES_ON_CIRCLE = 5, 11
# Minimum improvement in standard errors, which prevents overfitting to small sets.
# The margin is lower for augmentation, which seldom reduces accuracy.
_MIN_PREPROCESSING_GAIN, _MIN_AUGMENTATION_GAIN = 1.0, 0.3


def sample_tuning_chips(labels: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw a stratified sample of at most 240 chips, from at most 40 classes.

    Parameters
    ----------
    labels : ndarray of shape (n_chips,)
        Class indices.
    rng : Generator
        Draws the sample.

    Returns
    -------
    ndarray of shape (n_selected,)
        Chip indices.
    """
    n_classes = labels.max() + 1
    quota = max(_MIN_CHIPS_PER_CLASS, _MAX_CHIPS // n_classes)
    members = [
        rng.permutation(np.flatnonzero(labels == label))[:quota]
        for label in rng.permutation(n_classes)
    ]
    return np.concatenate(members)[:_MAX_CHIPS]


@single_threaded_blas()
def select_settings(
    levels: Float32Array,
    labels: NDArray[np.intp],
    folds: NDArray[np.intp],
    patch_atoms: Float32Array,
    initial_settings: ChipSettings,
    fixed: Collection[str],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> ChipSettings:
    """Minimise the held-out log loss by coordinate search over the settings.

    Parameters
    ----------
    levels : ndarray of shape (n_chips, height, width)
        Chips with intensities from 0 to 1.
    labels : ndarray of shape (n_chips,)
        Class indices.
    folds : ndarray of shape (n_chips,)
        From `assign_folds`.
    patch_atoms : ndarray of shape (n_atoms, 25)
        The patch dictionary.
    initial_settings : ChipSettings
        The starting point.
    fixed : collection of str
        Names of the settings to keep.
    rng : Generator
        Draws the degraded copies.
    n_jobs : int or None
        Number of threads.

    Returns
    -------
    ChipSettings
        The selected settings.
    """
    classes, labels = np.unique(labels, return_inverse=True)
    scored = np.flatnonzero(find_validatable_samples(labels, folds))
    if len(scored) < _MIN_HELD_OUT or len(classes) < 2:
        return initial_settings

    degraded_queries = degrade_chips(levels[scored], 1.0, rng)

    @cache
    def get_pose_chips(pose_index: int, noise: float) -> Float32Array:
        return degrade_chips(levels, noise if pose_index else 0, rng)

    @cache
    def cross_validate(settings: ChipSettings, add_degraded: bool) -> Float32Array:
        count = _N_POSES_ON_CIRCLE if settings.rotation_deg >= FULL_CIRCLE_DEG else _N_POSES
        poses = sample_poses(settings.rotation_deg, settings.shift, settings.mirror, count)
        copies = [
            get_pose_chips(index // (1 + settings.mirror), settings.noise)
            for index in range(len(poses))
        ]
        atoms = np.vstack(
            [
                extract_features(chips, settings, patch_atoms, pose, n_jobs)
                for chips, pose in zip(copies, poses, strict=True)
            ]
        )
        queries, mean, gamma = [atoms[scored]], atoms.mean(axis=0), settings.kernel_gamma
        if add_degraded:
            queries += [
                extract_features(degraded_queries, settings, patch_atoms, _QUERY_POSE, n_jobs)
            ]
        atoms = normalise_rows(atoms - mean)
        ridge = KernelRidgeFit(
            compute_rbf_kernel(atoms, atoms, gamma), np.tile(labels, len(poses)), len(classes)
        )
        return ridge.compute_held_out_scores(
            compute_rbf_kernel(normalise_rows(np.vstack(queries) - mean), atoms, gamma),
            np.tile(folds[scored], len(queries)),
            np.tile(folds, len(poses)),
        )

    # If the clean chips are nearly all correct, as simulated ones are, their loss rewards only
    # overfitting. Degraded copies then select settings that survive a change of sensor or scene.
    error_rate = np.mean(cross_validate(initial_settings, False).argmax(axis=1) != labels[scored])
    is_saturated = bool(error_rate <= _SATURATED_ERROR_RATE)
    initial_settings = replace(initial_settings, noise=float(is_saturated))

    @cache
    def compute_losses(settings: ChipSettings) -> NDArray[np.float64]:
        scores = cross_validate(settings, is_saturated)
        losses = fit_inverse_temperature(scores, np.resize(labels[scored], len(scores)))[1]
        return losses.reshape(-1, len(scored)).mean(axis=0)

    def search_coordinates(
        settings: ChipSettings, choices: dict[str, tuple[Any, ...]], min_gain: float, task: str
    ) -> ChipSettings:
        for name in track([name for name in choices if name not in fixed], task):
            candidates = [replace(settings, **{name: value}) for value in choices[name]]
            best = min(candidates, key=lambda candidate: compute_losses(candidate).sum())
            if is_significantly_lower(compute_losses(best), compute_losses(settings), min_gain):
                settings = best
        return settings

    # A trial without augmentation costs a tenth as much, so preprocessing is selected first.
    settings = replace(initial_settings, rotation_deg=0.0, shift=0.0, mirror=False)
    settings = search_coordinates(
        settings, _PREPROCESSING_GRID, _MIN_PREPROCESSING_GAIN, "Choosing the normalisation"
    )
    settings = replace(
        settings, **{name: getattr(initial_settings, name) for name in _AUGMENTATION_GRID}
    )
    settings = search_coordinates(
        settings, _AUGMENTATION_GRID, _MIN_AUGMENTATION_GAIN, "Choosing the augmentation"
    )
    if settings.rotation_deg < FULL_CIRCLE_DEG:
        return settings
    # Such targets barely match without rotation, so the first pass was uninformative.
    # Mirrored atoms would make each trial four times as slow.
    revised_settings = search_coordinates(
        replace(settings, mirror=False),
        _PREPROCESSING_GRID,
        _MIN_PREPROCESSING_GAIN,
        "Revising the normalisation",
    )
    return replace(revised_settings, mirror=settings.mirror)
