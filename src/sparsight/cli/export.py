"""`sparsight export`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import sparsight as sp
from sparsight.cli import options
from sparsight.cli.detect import (
    add_detection_options,
    echo_result,
    exit_if_unexamined,
    load_detector,
)
from sparsight.cli.inputs import add_line_inputs
from sparsight.cli.report_options import add_report_options
from sparsight.cli.terminal import warn

if TYPE_CHECKING:
    from sparsight.gpr import LineSource
    from sparsight.recognition.interpretation.model import Interpretation

_DEFAULT_VIEWER_DIRECTORY = "labels-viewer"


@click.command()
@add_line_inputs
@click.option(
    "--interpretation",
    type=options.PATH,
    help="The viewer's directory, or its interpretation.json. "
    f"[default: {_DEFAULT_VIEWER_DIRECTORY} beside the first input]",
)
@add_detection_options
@add_report_options
@options.jobs_option
def command(
    lines: list[LineSource],
    interpretation: Path | None,
    output: Path,
    model: Path | None,
    focusing: bool,
    exports: tuple[str, ...],
    jobs: int | None,
    **settings: Any,
) -> None:
    """Write the tables, the report, DXF, GeoJSON, GeoTIFF and KMZ of a reviewed survey.

    Give the inputs, positions and model that the viewer used. Without --export, every format is
    written. The exit status is 1 if any line could not be examined in full.
    """
    parameters = click.get_current_context().params
    review = _read_review(interpretation, parameters["inputs"][0], bool(model or focusing))
    inputs = (model, parameters["geometry"], settings["known_depths"], *(s.path for s in lines))
    for path in sp.report.result_paths(output, [path for path in inputs if path], exports):
        options.check_writable(path)
    result = sp.report.export_survey(
        output,
        lines,
        load_detector(model, None, focusing),  # without a velocity, as in the viewer
        review,
        exports=exports or None,
        model=model,
        n_jobs=jobs,
        **settings,
    )
    echo_result(result, output / "report.html")
    counts = Counter(item.status for item in result.objects)
    click.echo(f"Objects: {', '.join(f'{counts[s]} {s}' for s in sp.recognition.ReviewStatus)}.")
    exit_if_unexamined(result)


def _read_review(path: Path | None, first_input: Path, has_detector: bool) -> Interpretation:
    """Read the interpretation at `path`, or else beside `first_input`, where it may be absent."""
    from sparsight.recognition.interpretation.model import Interpretation

    if path is None:
        directory = first_input if first_input.is_dir() else first_input.parent
        path = directory / _DEFAULT_VIEWER_DIRECTORY
        if not (path / "interpretation.json").exists():
            warn(
                f"{path} has no interpretation.json, so every object is unreviewed; "
                "use `sparsight view`, or give --interpretation."
            )
            return Interpretation()
    viewer_model = (path if path.is_dir() else path.parent) / "model.sparsight"
    if not has_detector and viewer_model.exists():
        warn(f"the default detector is used; if the review used {viewer_model}, give --model.")
    return sp.recognition.read_interpretation(path)
