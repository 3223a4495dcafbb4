"""The trainable detection methods, by name. Importing this module loads no numerical library."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sparsight
from sparsight._core.errors import InputError

if TYPE_CHECKING:
    from sparsight.recognition.detectors.trained import TrainedDetector


@dataclass(frozen=True)
class DetectionMethod:
    """An entry of `DETECTION_METHODS`.

    Attributes
    ----------
    class_name : str
        Name of a `TrainedDetector` subclass in `sparsight.recognition`.
    parameters : tuple of str
        Its method-specific parameters that the command line exposes.
    """

    class_name: str
    parameters: tuple[str, ...]


DETECTION_METHODS: Mapping[str, DetectionMethod] = {
    "ensemble": DetectionMethod("EnsembleDetector", ("n_steps",)),
    "finetune": DetectionMethod("FineTunedDetector", ("n_steps",)),
    "quick": DetectionMethod("QuickDetector", ()),
    "patch": DetectionMethod("PatchDetector", ("n_steps",)),
    "trace": DetectionMethod("TraceDetector", ("learner", "n_components", "n_nonzero")),
}
_MIN_ENSEMBLE_TARGETS = 50


def choose_default_method(target_count: int) -> str:
    """Choose the method for a training set.

    With few labels, the ensemble's patch model, which starts from random weights, is too weak to
    improve on the fine-tuned network.

    Parameters
    ----------
    target_count : int
        The number of labelled targets.

    Returns
    -------
    str
        A key of `DETECTION_METHODS`.

    Examples
    --------
    >>> choose_default_method(30), choose_default_method(1000)
    ('finetune', 'ensemble')
    """
    return "finetune" if target_count < _MIN_ENSEMBLE_TARGETS else "ensemble"


def create_detector(method: str, **parameters: Any) -> TrainedDetector:
    """Create an unfitted detector.

    Parameters
    ----------
    method : str
        A key of `DETECTION_METHODS`.
    **parameters : object
        Passed to the detector's constructor.

    Returns
    -------
    TrainedDetector
        The detector.

    Examples
    --------
    >>> create_detector("trace", n_components=32).n_components
    32
    """
    if method not in DETECTION_METHODS:
        raise InputError(
            f"`method` must be one of {', '.join(DETECTION_METHODS)}; got {method!r}.",
            code="unknown-method",
        )
    return getattr(sparsight.recognition, DETECTION_METHODS[method].class_name)(**parameters)
