"""`sparsight detect`."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import sparsight as sp
from sparsight._core.text.names import format_count
from sparsight.cli import options
from sparsight.cli.depth_options import add_depth_options, echo_site_remarks
from sparsight.cli.exports import export_options
from sparsight.cli.inputs import add_line_inputs
from sparsight.cli.report_options import add_report_options

if TYPE_CHECKING:
    from sparsight.gpr import LineSource
    from sparsight.recognition import Detector, SurveyResult
    from sparsight.report import ReportDetails

_MAX_BAR_SETS_SHOWN = 4


class _SampleList(click.ParamType):
    name = "samples"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        samples: set[int] = set()
        for part in value.split(","):
            match = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", part)
            if match is None or int(match[2] or match[1]) < int(match[1]):
                self.fail(f"{part!r:.40} is not a sample or a range such as 7-20.", param, ctx)
            samples.update(range(int(match[1]), int(match[2] or match[1]) + 1))
        return sorted(samples)


_OPTIONS = (
    click.option(
        "-o", "--output", type=options.PATH, required=True, help="A directory for the results."
    ),
    click.option("--model", type=options.PATH, help="From train. [default: the pretrained one]"),
    click.option(
        "--focusing",
        is_flag=True,
        help="Without a model, detect by focusing alone instead of with the pretrained network.",
    ),
    click.option(
        "--min-score",
        type=options.SHARE,
        metavar="SCORE",
        help="List targets from this score. [default: the model's threshold]",
    ),
    add_depth_options,
    export_options,
)


def add_detection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `detect` and `watch` share.

    Parameters
    ----------
    command : callable
        The function of a command.

    Returns
    -------
    callable
        The same function, with the options.
    """
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@add_line_inputs
@add_detection_options
@click.option(
    "--keep-samples",
    type=_SampleList(),
    metavar="0,3,7-20",
    help="Use only these time samples, counted from 0.",
)
@click.option(
    "--keep-share",
    type=options.SHARE,
    metavar="SHARE",
    help="Use only this fraction of the time samples, drawn at random.",
)
@options.seed_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@options.jobs_option
@add_report_options
def command(
    lines: list[LineSource],
    output: Path,
    model: Path | None,
    focusing: bool,
    min_score: float | None,
    velocity_m_per_ns: float | None,
    known_depths: Path | None,
    antenna_height_m: float,
    antenna_separation_m: float | None,
    exports: tuple[str, ...],
    swath_m: float | None,
    keep_samples: list[int] | None,
    keep_share: float | None,
    seed: int,
    scheduler: str | None,
    jobs: int | None,
    title: str,
    details: ReportDetails,
) -> None:
    """Find targets, and write targets.csv, coverage.csv, report.html and more.

    After an interruption, the same command resumes. The exit status is 1 if any line could not be
    examined in full.
    """
    geometry = click.get_current_context().params["geometry"]
    inputs = [
        path for path in (model, geometry, known_depths, *(line.path for line in lines)) if path
    ]
    sp.report.result_paths(output, inputs, exports)
    detector = load_detector(model, velocity_m_per_ns, focusing)
    if keep_samples is not None or keep_share is not None:
        detector = sp.recognition.SampleSubset(
            detector, keep_samples, share=keep_share, random_state=seed
        )
    checkpoint_path = output / sp.recognition.JOURNAL_FILE
    try:
        result = sp.recognition.examine_survey(
            lines,
            detector,
            min_score=min_score,
            known_depths=known_depths,
            antenna_height_m=antenna_height_m,
            antenna_separation_m=antenna_separation_m,
            velocity_m_per_ns=velocity_m_per_ns,
            n_jobs=jobs,
            journal=checkpoint_path,
            scheduler=scheduler,
        )
    except sp.recognition.SurveyFailedError:
        sp.recognition.retire_results(output, {line.name for line in lines})
        raise
    report = sp.report.write_results(
        output,
        result,
        lines,
        title=title,
        details=details,
        model=model,
        velocity_m_per_ns=velocity_m_per_ns,
        swath_m=swath_m,
        exports=exports,
    )
    checkpoint_path.unlink(missing_ok=True)
    if result.n_resumed:
        click.echo(f"Resumed: {result.n_resumed} windows were already done.")
    echo_result(result, report)
    exit_if_unexamined(result)


def load_detector(
    model: Path | None, velocity_m_per_ns: float | None, focusing: bool = False
) -> Detector:
    """Load the detector in a model file, or create the default detector.

    Parameters
    ----------
    model : Path or None
        The model file.
    velocity_m_per_ns : float or None
        The velocity for the default detector.
    focusing : bool, default False
        Whether the default is `UnlabelledDetector` instead of `PretrainedDetector`.

    Returns
    -------
    Detector
        A detector that is ready to run.
    """
    if model is None:
        default = (
            sp.recognition.UnlabelledDetector if focusing else sp.recognition.PretrainedDetector
        )
        return default(velocity_m_per_ns)
    if focusing:
        raise click.UsageError("--focusing is for runs without --model.")
    detector = sp.load(model)
    if not isinstance(detector, sp.recognition.Detector):
        raise sp.InputError(
            f"{model} holds a {type(detector).__name__}; give a model from train.",
            code="not-a-detector",
        )
    return detector


def exit_if_unexamined(result: SurveyResult) -> None:
    """Print an error for each line that was not examined in full, and exit with status 1 if any.

    Parameters
    ----------
    result : SurveyResult
        The result of the run.
    """
    for line in result.unexamined:
        state = "not examined" if line.status == "failed" else "examined only in part"
        click.echo(f"Error: {line.line} was {state}: {line.reason}", err=True)
    if result.unexamined:
        click.get_current_context().exit(1)


def echo_result(result: SurveyResult, report: Path | None = None) -> None:
    """Print a summary of the coverage and the targets.

    Parameters
    ----------
    result : SurveyResult
        The result of the run.
    report : Path, optional
        The report that was written beside the tables.
    """
    counts = Counter(target.class_name for target in result.targets)
    class_counts = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    line_count = len(result.coverage)
    click.echo(f"Examined {line_count - len(result.unexamined)} of {line_count} lines in full.")
    if limits := result.detector.limits:
        click.echo(limits)
    click.echo(
        f"{format_count(len(result.targets), 'target')} scored {result.threshold:.2f} or more"
        + (f" ({class_counts})" if class_counts and len(result.class_names) > 1 else "")
        + f"; candidates.csv lists {len(result.candidates)} with lower scores."
    )
    linear_count = sum(item.kind == "linear" for item in result.objects)
    if linear_count or len(result.objects) < len(result.targets):
        compact_count = len(result.objects) - linear_count
        click.echo(
            f"objects.csv lists {format_count(compact_count, 'compact object')} and "
            f"{format_count(linear_count, 'linear feature')}."
        )
    for number, bar_set in enumerate(result.bar_sets[:_MAX_BAR_SETS_SHOWN], 1):
        click.echo(f"Bar set {number} of {len(result.bar_sets)}: {bar_set}.")
    if result.site.depth_models:
        click.echo(f"Velocity: {result.site.describe_velocity()}.")
    echo_site_remarks(result.site)
    if report is not None:
        click.echo(f"Wrote {report.with_name('targets.csv')} and {report}")
