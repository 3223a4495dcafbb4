"""`sparsight train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import sparsight as sp
from sparsight.cli import options
from sparsight.cli.inputs import add_line_inputs
from sparsight.recognition.detectors.registry import (
    DETECTION_METHODS,
    choose_default_method,
    create_detector,
)

if TYPE_CHECKING:
    from sparsight.gpr import LineSource
    from sparsight.recognition import TrainedDetector


@click.command()
@add_line_inputs
@options.labels_option
@click.option("-o", "--output", "model", type=options.PATH, required=True, help="The model file.")
@click.option(
    "--method",
    type=click.Choice(list(DETECTION_METHODS), case_sensitive=False),
    help="[default: finetune for under 50 labelled targets, otherwise ensemble]",
)
@click.option(
    "--min-recall",
    type=options.SHARE,
    metavar="SHARE",
    help="Choose the threshold for this recall, regardless of false alarms.",
)
@click.option("--recipe", type=options.PATH, help="Processing steps, kept in the model.")
@click.option(
    "--steps",
    "n_steps",
    type=options.COUNT,
    metavar="N",
    help="ensemble, finetune, patch: training steps.",
)
@click.option(
    "--learner",
    metavar="NAME",
    help="trace: dominodl, ksvd, mod, odl, cbwlsu, lrsdl, or none for the uncoded baseline.",
)
@click.option(
    "--atoms",
    "n_components",
    type=options.COUNT,
    metavar="N",
    help="trace: atoms in the dictionary.",
)
@click.option(
    "--nonzero", "n_nonzero", type=options.COUNT, metavar="N", help="trace: atoms in each code."
)
@options.ignore_option
@options.seed_option
@options.jobs_option
def command(
    lines: list[LineSource],
    labels: Path,
    model: Path,
    method: str | None,
    min_recall: float | None,
    recipe: Path | None,
    ignore_other_lines: bool,
    seed: int,
    jobs: int | None,
    **method_options: Any,
) -> None:
    """Train a detector on labelled lines, and print its held-out scores."""
    parameters = {name: value for name, value in method_options.items() if value is not None}
    accepted = DETECTION_METHODS[method or "ensemble"].parameters  # both defaults take the same
    for option in command.params:
        if option.name in parameters and option.name not in accepted:
            raise click.UsageError(
                f"{option.opts[0]} is not an option of --method {method or 'ensemble or finetune'}."
            )
    if parameters.get("learner", "").lower() == "none":
        parameters["learner"] = None
    options.check_model_output(model, [labels, *(line.path for line in lines)])
    truth = sp.recognition.read_labels(labels)
    truth = truth.select_lines([line.name for line in lines], ignore_other_lines)
    detector = create_detector(
        method or choose_default_method(len(truth.targets)),
        recipe=sp.gpr.Recipe.read(recipe) if recipe else None,
        min_recall=min_recall,
        random_state=seed,
        n_jobs=jobs,
        **parameters,
    ).fit(lines, truth)
    detector.n_jobs = None  # the machine that detects may have other cores
    sp.save(detector, model)
    echo_held_out(detector)
    click.echo(f"Wrote {model}")


def echo_held_out(detector: TrainedDetector) -> None:
    """Print a detector's classes, threshold and held-out scores.

    Parameters
    ----------
    detector : TrainedDetector
        A fitted detector.
    """
    held_out = detector.held_out_
    map_text = "" if held_out["map50"] is None else f", mAP@0.5 {held_out['map50']:.3f}"
    precision_text = (
        "" if held_out["precision"] is None else f", precision {held_out['precision']:.3f}"
    )
    click.echo(f"Classes: {', '.join(detector.classes_)}")
    click.echo(
        f"Held out {len(held_out['lines'])} lines with {held_out['targets']} targets: "
        f"position AP {held_out['position_ap']:.3f}{map_text}"
    )
    click.echo(
        f"Threshold {detector.threshold_:.3f}: held-out recall "
        f"{held_out['recall']:.3f}{precision_text}"
    )
