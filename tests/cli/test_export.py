import csv
import json
from dataclasses import replace

import ezdxf
import numpy as np
import pytest
from click.testing import CliRunner

import sparsight as sp
from sparsight.cli.main import cli
from sparsight.recognition.interpretation.editor import ObjectEditor
from sparsight.recognition.interpretation.store import InterpretationStore
from sparsight.recognition.objects.ground_object import Vertex
from sparsight.viewer.detection import GridLayout
from tests.report import synthetic_surveys as surveys

pytestmark = pytest.mark.filterwarnings("ignore::sparsight._core.errors.SparsightWarning")


@pytest.fixture
def survey_directory(tmp_path, monkeypatch):
    """Three detections: one confirmed, one rejected and one unreviewed; and a drawn cable."""
    monkeypatch.setattr("sparsight.cli.export.load_detector", lambda *_: surveys.EchoDetector())
    directory = tmp_path / "survey"
    for index, echo in enumerate([(20, 0.9), (80, 0.7), (45, 0.5)]):
        sp.gpr.write(surveys.create_line(f"l{index}", [echo]), directory / f"l{index}.sgy")
    lines = sp.gpr.find_lines(directory, line_spacing_m=0.5)
    result = sp.recognition.examine_survey(lines, surveys.EchoDetector(), velocity_m_per_ns=0.1)
    store = InterpretationStore(directory / "labels-viewer/interpretation.json")
    store.commit_patch("the velocity", {"settings": {"velocity_m_per_ns": 0.1}})
    editor = ObjectEditor(store, result)
    editor.accept_objects(["d0"])
    editor.reject_objects(["d1"])
    editor.draw_object("cable", [Vertex(0, 0.2, 0.3), Vertex(2, 0.8, 0.4)])
    return directory


def run_export(directory, *options):
    arguments = ["export", directory, "-o", directory.parent / "out", *options]
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("options", "scale"), [((), 1), (("--velocity-m-per-ns", 0.15), 1.5)])
def test_export_writes_reviewed_objects_in_every_format(survey_directory, options, scale):
    outcome = run_export(survey_directory, "--line-spacing-m", 0.5, "--site-name", "Yard", *options)
    assert outcome.exit_code == 0, outcome.output
    output = survey_directory.parent / "out"
    with (output / "objects.csv").open() as file:
        statuses = [row["status"] for row in csv.DictReader(file)]
    assert statuses == ["confirmed", "detected", "drawn"]
    features = json.loads((output / "objects.geojson").read_text())["features"]
    assert [feature["properties"]["status"] for feature in features] == statuses
    assert [feature["geometry"]["coordinates"] for feature in features[:2]] == [[0.4, 0], [0.9, 1]]
    [cable] = ezdxf.readfile(output / "plan.dxf").modelspace().query("POLYLINE")
    assert cable.dxf.layer.endswith("CABLE_DRAWN")
    assert [point.z for point in cable.points()] == pytest.approx([-0.3 * scale, -0.4 * scale])
    assert "Yard" in (output / "report.html").read_text(encoding="utf-8")
    assert (output / "slices.tif").exists() and "plan.kmz was not written" in outcome.stderr


def test_export_rejects_other_geometry_than_reviewed(survey_directory):
    outcome = run_export(survey_directory, "--line-spacing-m", 1)
    assert outcome.exit_code == 1 and "other line positions" in outcome.stderr
    assert not (survey_directory.parent / "out/objects.csv").exists()


def test_export_without_interpretation_warns_and_writes_detections(survey_directory):
    (survey_directory / "labels-viewer/interpretation.json").unlink()
    outcome = run_export(survey_directory, "--line-spacing-m", 0.5, "--export", "geojson")
    assert outcome.exit_code == 0 and "--interpretation" in outcome.stderr
    assert "3 detected, 0 confirmed, 0 drawn" in outcome.stdout


def test_gps_survey_is_projected_alike_in_viewer_and_export(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsight.cli.export.load_detector", lambda *_: surveys.EchoDetector())
    for index in range(2):
        line = surveys.create_line(f"l{index}", [(20 + 50 * index, 0.9)])
        gps = {
            "latitude_deg": np.full(line.n_traces, 1e-5 * index),
            "longitude_deg": np.linspace(9, 9 + 2e-5, line.n_traces),
        }
        sp.gpr.write(replace(line, x_m=None, y_m=None, **gps), tmp_path / f"gps/l{index}.nc")
    viewed = GridLayout().position_lines(sp.gpr.find_lines(tmp_path / "gps"))
    assert viewed[1].read().y_m == pytest.approx(1.106, abs=1e-3)
    assert run_export(tmp_path / "gps", "--export", "geojson").exit_code == 0
    with (tmp_path / "out/objects.csv").open() as file:
        y_m = [float(row["y_m"]) for row in csv.DictReader(file)]
    assert y_m == pytest.approx([0, 1.106], abs=1e-3)
