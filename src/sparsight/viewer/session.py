"""The server-side state of one survey in the viewer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Any

from sparsight._core.atomic import check_outputs_are_not_inputs
from sparsight._core.errors import InputError
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import check_above_zero
from sparsight.recognition.detectors.base import Detector
from sparsight.recognition.detectors.registry import DETECTION_METHODS
from sparsight.recognition.interpretation.store import HistoryDirection, InterpretationStore
from sparsight.recognition.types.lines import check_distinct_names
from sparsight.store.archive import load, save
from sparsight.viewer.depth_options import DepthOptions
from sparsight.viewer.detection import (
    DEFAULT_METHOD,
    GIVEN_MODEL,
    UNTRAINED_METHODS,
    DetectionInputs,
    DetectionOutput,
    GridLayout,
    create_untrained_detector,
    list_methods,
    prepare_training,
    run_detection,
)
from sparsight.viewer.display_recipe import DisplayRecipe
from sparsight.viewer.export import PlanExporter
from sparsight.viewer.jobs import BackgroundJob, JobState, format_error
from sparsight.viewer.label_editor import LabelEditor
from sparsight.viewer.label_review import LabelReview
from sparsight.viewer.line_catalogue import LineCatalogue
from sparsight.viewer.line_images import LineImage
from sparsight.viewer.plan import SurveyPlan
from sparsight.viewer.proposals import drop_stale_proposals, serialise_detection_run
from sparsight.viewer.velocity_settings import VelocitySettings
from sparsight.viewer.workspace import Workspace

_MAX_PRELOADED_LINES, _PRELOAD_INTERVAL_S = 128, 0.1
_BACKGROUND_STEPS = ("remove_background",)


class ViewerSession:
    """The lines, labels, interpretation, settings and background jobs behind the page.

    Parameters
    ----------
    lines : sequence of LineSource
        The survey.
    labels_path : Path
        The labels table to edit.
    recipe : Recipe, optional
        The initial display processing; by default the saved one, or `Recipe.default`.
    detector : Detector, optional
        The detector of the method ``"model"``.
    depth_options : DepthOptions, optional
        The antenna geometry, and the velocity until one is set in the page.
    """

    def __init__(
        self,
        lines: Sequence[LineSource],
        labels_path: Path,
        recipe: Recipe | None = None,
        detector: Detector | None = None,
        depth_options: DepthOptions | None = None,
    ) -> None:
        check_distinct_names(lines)
        check_outputs_are_not_inputs([labels_path], [line.path for line in lines])
        workspace = self.workspace = Workspace(labels_path)
        settings, stored_run = workspace.read_json("settings"), workspace.read_json("proposals")
        depth_options = depth_options or DepthOptions()
        self.catalogue = LineCatalogue(lines, depth_options)
        self.display = DisplayRecipe(workspace.recipe_path, recipe)
        self.editor = LabelEditor(labels_path, list(self.catalogue.sources), workspace)
        run = {} if detector else drop_stale_proposals(stored_run, lines)
        self.review = LabelReview(self.catalogue, self.editor, run)
        # Release 0.1.0 stored the velocity in settings.json.
        initial_settings = {key: settings[key] for key in settings.keys() & {"velocity_m_per_ns"}}
        self.store = InterpretationStore(workspace.interpretation_path, initial_settings)
        self.velocity = VelocitySettings(self.catalogue, self.store, depth_options)
        self.exporter = PlanExporter(workspace, self.store)
        self.layout = GridLayout(settings.get("line_spacing_m"), settings.get("zigzag", False))
        self.jobs = {name: BackgroundJob() for name in ("detector", "plan", "export")}
        self.plan: SurveyPlan | None = None
        self._given_detector = self._detector = detector
        self._method = GIVEN_MODEL if detector else stored_run.get("made_by", DEFAULT_METHOD)
        self._detection: DetectionOutput | None = None

    def load_image(self, name: str, allow_preview: bool, keep_layers: bool = False) -> LineImage:
        """Load the image of a line under the display recipe and the velocity in use.

        Parameters
        ----------
        name : str
            The line's name.
        allow_preview : bool
            Whether a long line may be computed from every nth trace.
        keep_layers : bool, default False
            Skip the steps that delete flat reflectors.

        Returns
        -------
        LineImage
            The image.
        """
        recipe = self.display.recipe
        if keep_layers:
            recipe = Recipe(step for step in recipe.steps if step.name not in _BACKGROUND_STEPS)
        if recipe.needs_velocity:
            velocity = self.velocity.describe_velocity().get("value_m_per_ns")
            recipe = recipe.with_default_velocity(velocity) if velocity else recipe
        return self.catalogue.load_image(name, recipe, allow_preview)

    def preload_lines(self, stop_event: Event) -> None:
        """Probe every file, and then cache the first images while no job is running.

        Parameters
        ----------
        stop_event : threading.Event
            Ends the loop early.
        """
        self.catalogue.probe_lines(stop_event)
        for name in list(self.catalogue.sources)[:_MAX_PRELOADED_LINES]:
            while not stop_event.wait(_PRELOAD_INTERVAL_S):
                is_busy = any(job.status.state is JobState.RUNNING for job in self.jobs.values())
                if not is_busy and self.catalogue.is_idle:
                    with suppress(InputError, OSError):  # the catalogue records the error
                        self.load_image(name, allow_preview=True)
                    break

    def set_layout(self, layout: GridLayout) -> None:
        """Save the line spacing for the plan.

        Parameters
        ----------
        layout : GridLayout
            The spacing, or none to use the lines' own positions.
        """
        check_above_zero(line_spacing_m=layout.line_spacing_m)
        if layout.zigzag and layout.line_spacing_m is None:
            raise InputError("a zigzag grid needs a line spacing.", code="missing-line-spacing")
        self.workspace.update_settings(
            {"line_spacing_m": layout.line_spacing_m, "zigzag": layout.zigzag}
        )
        self.layout = layout

    def start_detector(self, method: str) -> None:
        """Train a detector if the method needs it, and examine every line, in the background.

        Parameters
        ----------
        method : str
            One of the methods in `summarise_state`.
        """
        if method not in list_methods(self._given_detector is not None):
            raise InputError(
                f"there is no method {method!r}; reload the page.", code="unknown-method"
            )
        train_detector = None
        if method in DETECTION_METHODS:
            train_detector = prepare_training(method, self.catalogue, self.editor)

        def run_detector() -> Callable[[], None]:
            detector, skipped_lines = (
                train_detector() if train_detector else (self._load_detector(method), [])
            )
            detection = run_detection(self.catalogue, self._collect_inputs(detector))
            run = serialise_detection_run(detection.result, detection.lines, method)
            run["skipped_lines"] = skipped_lines

            def commit_run() -> None:
                if train_detector:
                    save(detector, self.workspace.model_path)
                self.workspace.write_json("proposals", run)
                self.review.run, self._method, self._detector = run, method, detector
                self._record_detection(detection)

            return commit_run

        self.jobs["detector"].start(run_detector)

    def start_plan(self) -> None:
        """Build the plan in the background, with the last detector and the current settings."""

        def build_plan() -> Callable[[], None]:
            self.jobs["detector"].join()  # its result may serve, and it may replace the detector
            self._detector = self._detector or self._load_detector(self._method)
            inputs, detection = self._collect_inputs(self._detector), self._detection
            if detection is None or detection.inputs != inputs or not detection.has_current_files():
                detection = run_detection(self.catalogue, inputs)
            plan = SurveyPlan(detection, self._get_slice_recipe(), self.store)

            def commit_plan() -> None:
                self._record_detection(detection)
                self.plan = plan

            return commit_plan

        self.jobs["plan"].start(build_plan)

    def get_plan(self) -> SurveyPlan:
        """Get the plan that was last built.

        Returns
        -------
        SurveyPlan
            The plan.
        """
        if self.plan is None:
            raise InputError("the plan is not built yet.", code="no-plan")
        return self.plan

    def start_export(self, formats: Sequence[str], details: dict[str, str]) -> None:
        """Export the reviewed plan in the background.

        Parameters
        ----------
        formats : sequence of str
            The formats besides the tables and the report.
        details : dict of str to str
            The title block of the report.
        """
        plan = self.get_plan()
        if not plan.detection.has_current_files():
            self._detection = None
        if not self._is_plan_current():
            raise InputError(
                "the files or the settings have changed; check the rebuilt plan, then export.",
                code="stale-plan",
            )
        is_trained = self._method in DETECTION_METHODS and self.workspace.model_path.exists()
        model_path = self.workspace.model_path if is_trained else None
        self.jobs["export"].start(self.exporter.prepare_export(plan, formats, details, model_path))

    def summarise_state(self) -> dict[str, Any]:
        """Summarise the lines, the review queue, the settings and the jobs.

        Returns
        -------
        dict
            JSON values, which the page polls.
        """
        # The jobs are read first, so that none is reported as done without its result.
        jobs = {name: asdict(job.status) for name, job in self.jobs.items()}
        histories: dict[str, LabelEditor | InterpretationStore] = {
            "labels": self.editor,
            "interpretation": self.store,
        }
        return {
            "jobs": jobs,
            "labels_path": str(self.editor.path),
            "model_path": str(self.workspace.model_path),
            "recipe_path": str(self.display.path),
            "recipe": self.display.text,
            "saved_recipe": self.display.saved_text,
            "methods": list_methods(self._given_detector is not None),
            "velocity": self.velocity.describe_velocity(),
            "layout": asdict(self.layout),
            "report_details": self.exporter.details,
            **self._summarise_plan(),
            "history": {
                name: {
                    direction: history.describe_next_change(direction)
                    for direction in HistoryDirection
                }
                for name, history in histories.items()
            },
            **self.review.summarise_survey(),
        }

    def _summarise_plan(self) -> dict[str, Any]:
        plan = self.plan
        summary: dict[str, Any] = {"plan_id": plan and plan.id, "is_plan_current": True}
        try:
            settings = self.velocity.resolve_options()
            summary |= {
                "is_plan_current": self._is_plan_current(),
                "plan_inputs_key": repr(
                    (settings, self.layout, self.display.text, id(self._detection))
                ),
                "interpretation_revision": self.store.revision,
                "last_export": self.exporter.describe_last_export(plan),
            }
            if plan is not None:
                plan.editor.resolve_objects()
        except (InputError, OSError) as error:
            summary["interpretation_error"] = format_error(error)
        return summary

    def _is_plan_current(self) -> bool:
        plan = self.plan
        return (
            plan is not None
            and self._detector is not None
            and plan.detection is self._detection
            and plan.detection.inputs == self._collect_inputs(self._detector)
            and plan.recipe == self._get_slice_recipe()
        )

    def _get_slice_recipe(self) -> Recipe | None:
        return None if self.display.recipe == Recipe.default() else self.display.recipe

    def _collect_inputs(self, detector: Detector) -> DetectionInputs:
        return DetectionInputs(detector, self.layout, self.velocity.resolve_options())

    def _record_detection(self, detection: DetectionOutput) -> None:
        self._detection = detection
        self.velocity.record_result(detection.result, detection.inputs.depth_options)

    def _load_detector(self, method: str) -> Detector:
        if method == GIVEN_MODEL and self._given_detector is not None:
            return self._given_detector
        if method in DETECTION_METHODS and self.workspace.model_path.exists():
            return load(self.workspace.model_path)
        return create_untrained_detector(method if method in UNTRAINED_METHODS else DEFAULT_METHOD)
