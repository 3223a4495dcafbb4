"""`sparsight evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

import sparsight as sp
from sparsight._core.atomic import check_outputs_are_not_inputs
from sparsight._core.outputs import check_output_file
from sparsight.cli import options
from sparsight.cli.terminal import echo_table


@click.command()
@click.argument("targets", type=options.PATH)
@options.labels_option
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE.html", help="Also write plots.")
@click.option(
    "--radius-m",
    type=options.POSITIVE,
    metavar="M",
    help="Match radius of point labels that have none. "
    "[default: 0.15, or a quarter of their spacing if that is under 0.3]",
)
@options.ignore_option
def command(
    targets: Path,
    labels: Path,
    as_json: bool,
    output: Path | None,
    radius_m: float | None,
    ignore_other_lines: bool,
) -> None:
    """Score a targets file against labels, on the labelled lines."""
    if output is not None:
        check_outputs_are_not_inputs([output], [targets, labels])
        if output.suffix.lower() not in (".html", ".htm") or output == targets.with_name(
            "report.html"
        ):
            raise sp.InputError(
                f"{output}: the plots need their own HTML file, such as scores.html.",
                code="invalid-output-name",
            )
        check_output_file(output, (), _is_evaluation_page)
    evaluation = sp.recognition.evaluate_file(
        targets,
        labels,
        radius_m=radius_m,
        ignore_other_lines=ignore_other_lines,
    )
    if output is not None:
        sp.report.write_evaluation_report(output, evaluation)
    if as_json:
        click.echo(json.dumps(evaluation.summary(), indent=1))
    else:
        echo_scores(evaluation.summary())


def echo_scores(scores: dict[str, Any]) -> None:
    """Print the metrics of an evaluation.

    Parameters
    ----------
    scores : dict
        The result of `Evaluation.summary`.
    """
    rates = "".join(
        f", {rate:.3g} per {unit}"
        for unit in ("line", "m", "m2")
        if scores["false_alarms"] and (rate := scores[f"false_alarms_per_{unit}"]) is not None
    )
    recall_text = (
        f"Found {scores['hits']} of {scores['true_targets']} targets on {scores['lines']} lines"
    )
    if scores["recall"] is not None:
        interval_text = _format_interval(scores["recall_interval"])
        recall_text += f": recall {scores['recall']:.3f}" + (
            f" ({interval_text})" if interval_text else ""
        )
    click.echo(f"{recall_text}\nFalse alarms: {scores['false_alarms']}{rates}\n")

    rows = [
        [name + suffix, f"{metrics[key]:.3f}", _format_interval(metrics[f"{key}_interval"])]
        + [
            f"{metrics[f'{key}_by_class'][label]:.3f}" if f"{key}_by_class" in metrics else ""
            for label in scores["position_ap_by_class"]
        ]
        for suffix, metrics in (("", scores), (" with candidates", scores["with_candidates"]))
        for key, name in (
            ("position_ap", "Position AP"),
            ("map50", "mAP@0.5"),
            ("apex_ap", "Apex AP"),
        )
        if metrics and metrics[key] is not None
    ]
    if rows:
        echo_table(["", "mean", "95% interval", *scores["position_ap_by_class"]], rows)
        click.echo()

    confusion, accuracy = scores["confusion"], scores["p_cc"]
    predicted_names = ["missed" if name == "none" else name for name in confusion["none"]]
    echo_table(
        ["true \\ found", *predicted_names, "halo P_CC" if accuracy else ""],
        (
            ["no target" if name == "none" else name]
            + [
                "" if name == predicted_name == "none" else count
                for predicted_name, count in row.items()
            ]
            + [f"{accuracy[name]:.3f}" if name in accuracy else ""]
            for name, row in confusion.items()
        ),
    )


def _format_interval(interval: tuple[float, float] | None) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else ""


def _is_evaluation_page(path: Path) -> bool:
    """Recognise a page by the policy in its head; report.html is a survey's or the chips'."""
    with path.open("rb") as file:
        head = file.read(1024)
    return b"default-src 'none'; img-src data:" in head and path.name != "report.html"
