"""Each tutorial is run as written, and must end with what its text promises."""

import csv
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from sparsight.cli.main import cli
from sparsight.gpr.simulate import read_scene

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"
FILE_OR_BLOCK = re.compile(r"Save this as `(.+?)`|^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_tutorial(tmp_path, monkeypatch):
    """Run a page in an empty directory; return its namespace and each command's last output."""
    monkeypatch.chdir(tmp_path)

    def run_page(page):
        namespace, outputs, pending_files = {}, {}, []
        for file, language, code in FILE_OR_BLOCK.findall((TUTORIALS / page).read_text("utf-8")):
            if file:
                pending_files.append(file)
            elif language == "python":
                exec(compile(code, page, "exec"), namespace)
            elif language == "sh":
                for program, *arguments in map(shlex.split, code.splitlines()):
                    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
                    assert (program, result.exit_code) == ("sparsight", 0), result.output
                    outputs[arguments[0]] = result.stdout
            else:
                Path(pending_files.pop()).write_text(code, "utf-8")
        return namespace, outputs

    return run_page


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_surveyor_tutorial_finds_the_bars(run_tutorial):
    _, outputs = run_tutorial("surveyor.md")
    match = re.match(r"Site velocity: ([\d.]+) \+/- ([\d.]+)", outputs["velocity"])
    velocity, standard_error = map(float, match.groups())
    expected = read_scene("slab.toml").ground.soil.velocity_m_per_ns
    assert velocity == pytest.approx(expected, rel=0.015)
    assert abs(velocity - expected) < standard_error < 0.007
    for directory, classes in (
        ("found", ["target"] * 4),
        ("named", ["rebar", "rebar", "conduit", "rebar"]),
    ):
        objects = sorted(read_rows(f"{directory}/objects.csv"), key=lambda row: float(row["x_m"]))
        linear = [row for row in objects if row["kind"] == "linear"]
        assert [row["class"] for row in linear] == classes
        for column, expected in (
            ("x_m", [0.25, 0.55, 0.9, 1.25]),
            ("depth_m", [0.06, 0.07, 0.1, 0.06]),
        ):
            assert [float(row[column]) for row in linear] == pytest.approx(expected, abs=0.015)


def test_researcher_tutorial_scores_the_learners(run_tutorial):
    namespace, outputs = run_tutorial("researcher.md")
    assert "--atoms 32 --nonzero 8" in outputs["tune"]
    assert all(scores["position_ap"] > 0.7 for scores in namespace["scores"].values())
    assert f"{namespace['scores']['ksvd']['position_ap']:.3f}" in outputs["evaluate"]


def test_chips_tutorial_classifies_the_contacts(run_tutorial):
    namespace, _ = run_tutorial("chips.md")
    assert namespace["model"].score(namespace["test"], namespace["y_test"]) > 0.9
    rejected, unseen = namespace["rejected"], namespace["y_test"] == 4
    assert rejected[unseen].mean() > 3 * rejected[~unseen].mean()
    predictions = {row["target"]: row["class"] for row in read_rows("results/results.csv")}
    assert predictions == {"contact-a": "8", "contact-b": "3"}
