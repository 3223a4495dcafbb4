"""One depth and one velocity through the commands."""

import csv
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from click.testing import CliRunner

import sparsight as sp
from sparsight.cli.main import cli
from tests.gpr.synthetic_lines import build_bistatic_line


def run_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def detect_best_target(directory, *options):
    result = run_cli("detect", directory / "in", "-o", directory / "out", *options)
    assert result.exit_code == 0, result.output
    with (directory / "out/targets.csv").open(newline="") as file:
        return next(csv.DictReader(file)), result


@pytest.fixture(name="line")
def write_line(tmp_path):
    line = build_bistatic_line(separation_m=0.2, elevation_m=np.linspace(10, 10.2, 200))
    sp.gpr.write(line, tmp_path / "in/a.sgy")
    return line


@pytest.mark.usefixtures("line")
def test_detect_process_and_velocity_state_one_velocity(tmp_path):
    target, result = detect_best_target(tmp_path)
    (row,) = json.loads(run_cli("velocity", tmp_path / "in", "--json").stdout)
    run_cli("process", tmp_path / "in", "--migrate", "stolt", "-o", tmp_path / "processed")
    migration = sp.gpr.Recipe.read(tmp_path / "processed/recipes/a.toml").steps[-1]
    velocity = row["velocity_m_per_ns"]
    assert migration.parameters["velocity_m_per_ns"] == velocity
    assert float(target["velocity_m_per_ns"]) == pytest.approx(velocity, abs=1e-5)
    assert target["velocity_source"] == row["source"] == "hyperbolas"
    assert abs(float(target["depth_m"]) - 0.7) < float(target["depth_uncertainty_m"]) < 0.2
    assert float(target["elevation_m"]) == pytest.approx(10.1 - float(target["depth_m"]), abs=0.01)
    assert f"{velocity:.4f}" in result.stdout
    assert f"{velocity:.4f}" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("line")
def test_a_core_is_reproduced(tmp_path):
    (tmp_path / "cores.csv").write_text("line,distance_m,depth_m\na,2.0,0.8\n")
    target, _ = detect_best_target(tmp_path, "--known-depths", tmp_path / "cores.csv")
    assert float(target["depth_m"]) == pytest.approx(0.8, abs=0.003)
    assert target["velocity_source"] == "known-depths"


@pytest.mark.usefixtures("line")
def test_permittivity_sets_the_velocity(tmp_path):
    target, _ = detect_best_target(tmp_path, "--permittivity", 16)
    assert float(target["velocity_m_per_ns"]) == pytest.approx(0.29979 / 4, abs=1e-5)
    result = run_cli("velocity", tmp_path / "in", "--permittivity", 9, "--velocity-m-per-ns", 0.1)
    assert result.exit_code == 2
    assert "only one of" in result.stderr


def test_without_a_velocity_detect_gives_times_and_the_remedy(tmp_path, line):
    sp.gpr.write(replace(line, dx_m=None, elevation_m=None), tmp_path / "in/a.sgy")
    target, result = detect_best_target(tmp_path)
    assert (target["depth_m"], float(target["time_ns"])) == ("", pytest.approx(14.14, abs=0.1))
    assert "--velocity-m-per-ns" in result.stderr


def test_watch_gives_the_depths_of_detect(tmp_path, line):
    detector, cores = sp.recognition.UnlabelledDetector(), [sp.gpr.KnownDepth(0.8, "a", 100)]
    watch = sp.recognition.Watch(tmp_path / "in", detector, adapt=False, known_depths=cores)
    alert, *_ = watch.finish()
    expected = sp.recognition.examine_survey(watch.lines, detector, known_depths=cores)
    for target, expected_target in zip(watch.result().targets, expected.targets, strict=True):
        # Multi-threaded BLAS rounds differently from the survey's single-threaded workers.
        assert asdict(target) == {
            name: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
            for name, value in asdict(expected_target).items()
        }
    assert alert.target.depth_m == pytest.approx(0.8, abs=0.003)


def test_stolt_3d_has_no_gaps_where_time_zeros_differ(tmp_path):
    h5py = pytest.importorskip("h5py")
    for index, emission_ns in enumerate([4.0, 4.06, 3.93]):
        line = build_bistatic_line(emission_ns=emission_ns, time_zero_ns=emission_ns - 1.2)
        sp.gpr.write(line.slice_traces(slice(60, 140)), tmp_path / f"in/line{index}.sgy")
    options = ["--line-spacing-m", 0.05, "--migrate", "stolt-3d", "--velocity-m-per-ns", 0.1]
    assert run_cli("process", tmp_path / "in", *options, "-o", tmp_path / "out").exit_code == 0
    with h5py.File(tmp_path / "out/cube.nc") as file:
        assert np.isfinite(file["amplitude"][..., :100]).all()
        envelope = sp.gpr.envelope(sp.gpr.Radargram(file["amplitude"][1, :, :250])).data
        assert file["depth_m"][envelope.max(axis=0).argmax()] == pytest.approx(0.7, abs=0.01)
