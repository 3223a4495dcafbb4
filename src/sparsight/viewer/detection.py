"""Training and running detectors for the viewer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import sparsight.recognition as recognition
from sparsight._core.errors import InputError
from sparsight.gpr.io.layouts import lay_out_grid, project_gps_by_default
from sparsight.gpr.io.line_sources import LineSource
from sparsight.recognition.detectors.base import Detector
from sparsight.recognition.detectors.registry import DETECTION_METHODS, create_detector
from sparsight.recognition.pipeline.survey import SurveyResult, examine_survey
from sparsight.viewer.depth_options import DepthOptions
from sparsight.viewer.label_editor import LabelEditor, is_line_checked
from sparsight.viewer.line_catalogue import LineCatalogue
from sparsight.viewer.line_images import compute_file_signature

GIVEN_MODEL = "model"
UNTRAINED_METHODS = {"pretrained": "PretrainedDetector", "unlabelled": "UnlabelledDetector"}
"""The class in `sparsight.recognition` of each method that needs no labels, default first."""
DEFAULT_METHOD = next(iter(UNTRAINED_METHODS))


@dataclass(frozen=True)
class GridLayout:
    """A line spacing that the user entered in the page. None keeps the lines' own positions."""

    line_spacing_m: float | None = None
    zigzag: bool = False

    def position_lines(self, lines: list[LineSource]) -> list[LineSource]:
        """Lay lines out in parallel, if a spacing is set, and otherwise project GPS positions.

        Parameters
        ----------
        lines : list of LineSource
            The survey.

        Returns
        -------
        list of LineSource
            The lines with their positions.
        """
        if self.line_spacing_m is None:
            return project_gps_by_default(lines)
        spaced = [replace(line, line_spacing_m=self.line_spacing_m) for line in lines]
        return lay_out_grid(spaced, self.line_spacing_m, self.zigzag)


@dataclass(frozen=True)
class DetectionInputs:
    """Everything that the result of a run depends on, other than the files."""

    detector: Detector
    layout: GridLayout
    depth_options: DepthOptions


@dataclass(frozen=True)
class DetectionOutput:
    """A run, with its inputs and its positioned lines, and their file signatures before it."""

    inputs: DetectionInputs
    lines: list[LineSource]
    result: SurveyResult
    file_signatures: list[Any]

    def has_current_files(self) -> bool:
        """Test whether the files are as they were before the run.

        Returns
        -------
        bool
            False if any has changed.
        """
        return self.file_signatures == list(map(compute_file_signature, self.lines))


def run_detection(catalogue: LineCatalogue, inputs: DetectionInputs) -> DetectionOutput:
    """Examine every line.

    Parameters
    ----------
    catalogue : LineCatalogue
        The lines.
    inputs : DetectionInputs
        The detector and the settings.

    Returns
    -------
    DetectionOutput
        The run.
    """
    lines = inputs.layout.position_lines(list(catalogue.sources.values()))
    file_signatures = list(map(compute_file_signature, lines))
    result = examine_survey(
        lines,
        inputs.detector,
        **vars(inputs.depth_options),
    )
    return DetectionOutput(inputs, lines, result, file_signatures)


def create_untrained_detector(method: str) -> Detector:
    """Create a detector that needs no labels.

    Parameters
    ----------
    method : str
        A key of `UNTRAINED_METHODS`.

    Returns
    -------
    Detector
        The detector.
    """
    return getattr(recognition, UNTRAINED_METHODS[method])()


def list_methods(has_given_model: bool) -> list[str]:
    """List the detection methods that the page offers.

    Parameters
    ----------
    has_given_model : bool
        Whether the viewer was started with a model.

    Returns
    -------
    list of str
        The names, default first.
    """
    return [*[GIVEN_MODEL] * has_given_model, *UNTRAINED_METHODS, *DETECTION_METHODS]


def prepare_training(
    method: str, catalogue: LineCatalogue, editor: LabelEditor
) -> Callable[[], tuple[Detector, list[str]]]:
    """Take a snapshot of the checked labels, for training in the background.

    Parameters
    ----------
    method : str
        A key of `DETECTION_METHODS`.
    catalogue : LineCatalogue
        The lines.
    editor : LabelEditor
        The labels.

    Returns
    -------
    callable
        Trains a detector, and returns it with the names of the checked lines that it skipped
        because they cannot be read.
    """
    with editor.lock:
        table = editor.table
        checked = [name for name in catalogue.sources if is_line_checked(table, name)]
        if not checked:
            raise InputError(
                "no line is checked yet; draw a box round every target on a few lines, and mark "
                "each of those lines as checked.",
                code="no-checked-lines",
            )
        # `sparsight train` uses the same reader, so both train on the same labels.
        labels = recognition.read_labels(editor.path)

    def train_detector() -> tuple[Detector, list[str]]:
        errors = {name: catalogue.find_read_error(name) for name in checked}
        readable = [name for name in checked if errors[name] is None]
        if not readable:
            raise InputError(
                f"no checked line can be read: {errors[checked[0]]}", code="no-checked-lines"
            )
        detector = create_detector(method).fit(
            [catalogue.sources[name] for name in readable],
            labels.select_lines(readable, ignore_other_lines=True),
        )
        return detector, [name for name in checked if errors[name]]

    return train_detector
