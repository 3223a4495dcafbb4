"""`sparsight chips`: train on and classify directories of small images."""

import math
from collections import Counter
from pathlib import Path

import click

import sparsight as sp
from sparsight.cli.options import check_model_output
from sparsight.cli.terminal import echo_table, warn

_PATH = click.Path(path_type=Path)
_views_option = click.option(
    "--views",
    type=_PATH,
    metavar="CSV",
    help="A table with the columns file and target, to group views by instead of subdirectories.",
)
_boxes_option = click.option(
    "--boxes",
    type=_PATH,
    metavar="CSV",
    help="Cut chips from videos, frame directories or images, by a table with the columns file, "
    "frame, x, y, width, height, target and, for training, class.",
)
_sizes_option = click.option(
    "--sizes",
    type=click.Choice(["crop", "resize"], case_sensitive=False),
    help="For images of another size: crop if the pixel scale is the same, else resize.",
)


@click.group()
def command() -> None:
    """Train on and classify image chips: PNG, JPEG or TIFF, of 8 or 16 bits."""


@command.command("train", short_help="Train on directories of images, or on videos.")
@click.argument("inputs", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, metavar="MODEL", help="The model file.")
@_views_option
@_boxes_option
@_sizes_option
@click.option(
    "--backbone",
    metavar="NAME",
    help="Add the features of a pretrained model from the Hugging Face Hub, such as "
    "facebook/dinov2-small. Needs the backbone extra, and is much slower.",
)
@click.option(
    "--contrast/--no-contrast",
    "use_contrast",
    default=None,
    help="Use each chip's intensity range, which needs a constant sensor gain.  "
    "[default: selected by validation]",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Random seed.")
def train_classifier(
    inputs: tuple[Path, ...],
    output: Path,
    views: Path | None,
    boxes: Path | None,
    sizes: str | None,
    backbone: str | None,
    use_contrast: bool | None,
    seed: int,
) -> None:
    """Train on a directory with one subdirectory of images per class, or on videos with --boxes.

    Images in a subdirectory of a class are views of one target. The model file holds small copies
    of the training chips.
    """
    _check_grouping_options(boxes, views)
    model = sp.ChipClassifier(use_contrast=use_contrast, backbone=backbone, random_state=seed)
    if boxes is not None:
        model.box_sizes = sizes or "crop"
        chips = sp.classify.read_box_chips(inputs, boxes, sizes=model.box_sizes, labelled=True)
    elif len(inputs) == 1:
        chips = sp.classify.read_training_chips(inputs[0], views=views, sizes=sizes)
    else:
        raise click.UsageError("Give one training directory, or use --boxes with several inputs.")
    check_model_output(
        output, [*{file.path for file in chips.files}, *filter(None, [views, boxes])]
    )
    labels = list(map(str, chips.labels))
    sp.save(model.fit(chips.images, labels, chips.targets, chips.names), output)
    echo_table(["class", "chips"], sorted(Counter(labels).items()))
    settings = model.settings_
    click.echo(
        f"The model tolerates rotations of {settings.rotation_deg:g} degrees and shifts of "
        f"{settings.shift:.1%} of a chip{', and mirror images' if settings.mirror else ''}."
    )
    if model.descriptor_term_ and model.descriptor_term_.contrast_statistics:
        click.echo("The model uses contrast: keep the sensor's gain, or train with --no-contrast.")
    if not math.isnan(model.held_out_accuracy_):
        scope = ", without the network" if model.network_term_ else ""
        click.echo(f"Cross-validated balanced accuracy{scope}: {model.held_out_accuracy_:.1%}.")
    click.echo(f"Wrote {click.format_filename(output)}")


@command.command("classify", short_help="Classify images, and write a table and a report.")
@click.argument("inputs", nargs=-1, required=True, type=_PATH)
@click.option("--model", "model_path", type=_PATH, required=True, help="From 'chips train'.")
@click.option("-o", "--output", type=_PATH, required=True, metavar="DIR", help="For the results.")
@_views_option
@_boxes_option
@click.option("--single", is_flag=True, help="Make every image a target of its own.")
@_sizes_option
@click.option(
    "--reject",
    "reject_rate",
    type=click.FloatRange(0, 1),
    metavar="RATE",
    help='Also answer "unknown" for unseen classes, at about this false rejection rate, such as '
    "0.05. Blank images, noise and other gross outliers are always rejected, unless RATE is 0.",
)
def classify_chips(
    inputs: tuple[Path, ...],
    model_path: Path,
    output: Path,
    views: Path | None,
    boxes: Path | None,
    single: bool,
    sizes: str | None,
    reject_rate: float | None,
) -> None:
    """Classify the images in INPUTS; write results.csv, view-results.csv and report.html.

    Images in a subdirectory of an input are views of one target. Any other image is a target of its
    own. If an image cannot be used, the rest are done and the exit status is 1.
    """
    model = sp.load(model_path)
    if not isinstance(model, sp.ChipClassifier):
        raise sp.InputError(
            f"{model_path} holds a {type(model).__name__}; give one from 'sparsight chips train'.",
            code="wrong-model-kind",
        )
    _check_grouping_options(boxes, views or single)
    model.reject_outliers = reject_rate != 0
    if reject_rate is not None:
        model.reject_rate = reject_rate
    shape = model.image_shape_
    if boxes is None:
        chips = sp.classify.read_chips(inputs, shape=shape, views=views, single=single, sizes=sizes)
    else:
        chips = sp.classify.read_box_chips(
            inputs, boxes, shape=shape, sizes=sizes or model.box_sizes
        )
    protected_paths = [model_path, *filter(None, [views, boxes])]
    evidence = sp.report.write_chip_report(model, chips, output, protected_paths=protected_paths)
    for failure in chips.failures:
        warn(str(failure.error_message))
    if evidence is not None:
        echo_table(["class", "targets"], sorted(Counter(map(str, evidence.labels)).items()))
        _report_directory_accuracy(chips, evidence, set(map(str, model.classes_)))
    click.echo(
        f"Classified {len(set(chips.targets))} targets from {len(chips.files)} images; "
        f"see {click.format_filename(output / 'report.html')}"
    )
    if chips.failures:
        raise sp.InputError(
            f"{len(chips.failures)} of the images were not classified; "
            f"{output / 'view-results.csv'} gives the reasons.",
            code="unclassified-images",
        )


def _report_directory_accuracy(
    chips: sp.classify.ChipSet, evidence: sp.classify.ChipEvidence, classes: set[str]
) -> None:
    """Score a test set whose images are sorted into directories named after the classes."""
    expected = {file.target: file.path.parent.name for file in chips.files}
    if not classes.issuperset(expected.values()) or len(set(expected.values())) < 2:
        return
    if len(expected) < len(chips.files):
        warn("Each class directory was classified as one target; --single scores every image.")
        return
    predictions = zip(sorted(expected), map(str, evidence.labels), strict=True)
    correct_count = sum(expected[target] == label for target, label in predictions)
    click.echo(f"{correct_count} of {len(expected)} images match their directory's class.")


def _check_grouping_options(boxes: Path | None, other_grouping: Path | bool | None) -> None:
    if boxes is not None and other_grouping:
        raise click.UsageError("--boxes defines the targets; omit --views and --single.")
