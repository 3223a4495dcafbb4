import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import sparsight as sp
from sparsight.cli.main import cli
from tests.gpr.synthetic_lines import build_arrivals, build_recorded_line


def run_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


@pytest.fixture(name="input_directory")
def create_input_directory(tmp_path):
    sp.gpr.write(build_recorded_line([(2, 0.6)]), tmp_path / "in" / "$a_.sgy")
    return tmp_path / "in"


def test_a_bad_file_is_named_and_the_rest_replay_exactly(input_directory, tmp_path):
    (input_directory / "#bad.dzt").write_bytes(b"not radar")
    result = run_cli("process", input_directory, "--migrate", "stolt", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "#bad.dzt" in result.stderr
    assert "1 of 2 lines" in result.stdout
    assert np.ptp(Image.open(tmp_path / "out/pictures/$a_.png")) > 0
    image = sp.gpr.read(tmp_path / "out/$a_.sgy").data
    assert np.abs(image).max(axis=1).argmax() == 100
    recipe = tmp_path / "out/recipes/$a_.toml"
    assert "velocity_m_per_ns" in recipe.read_text()
    run_cli("process", input_directory / "$a_.sgy", "--recipe", recipe, "-o", tmp_path / "again")
    assert np.array_equal(sp.gpr.read(tmp_path / "again/$a_.sgy").data, image)


def test_an_input_is_never_overwritten(input_directory):
    before = (input_directory / "$a_.sgy").read_bytes()
    result = run_cli("process", input_directory / "$a_.sgy", "-o", input_directory)
    assert "also an input" in result.stderr
    assert (input_directory / "$a_.sgy").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--velocity-m-per-ns", 0.1], "migrate step"),
        (["--migrate", "stolt", "--velocity-m-per-ns", 100], "in m/ns"),
        (["--migrate", "stolt", "--antenna-height-m", 1], "kirchhoff"),
        (["--correct-elevation"], "no elevations"),
        (["--recipe", "missing.toml"], "missing.toml"),
    ],
)
def test_invalid_options_write_nothing(input_directory, tmp_path, options, message):
    result = run_cli("process", input_directory, *options, "-o", tmp_path / "out")
    assert result.exit_code != 0
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_grid_is_migrated_as_a_cube(tmp_path):
    xarray = pytest.importorskip("xarray")
    for row in range(9):
        depth_m = np.hypot(0.3, 0.04 * (row - 4))
        line = build_recorded_line([(1, depth_m)], n_traces=100, n_samples=160, seed=row)
        sp.gpr.write(line, tmp_path / "in" / f"line{row}.sgy")
    options = ["--line-spacing-m", 0.04, "--migrate", "stolt-3d", "--velocity-m-per-ns", 0.1]
    assert run_cli("process", tmp_path / "in", *options, "-o", tmp_path / "out").exit_code == 0
    (cube,) = xarray.load_dataset(tmp_path / "out/cube.nc").data_vars.values()
    energy = (cube.to_numpy() ** 2).sum(axis=2)
    assert np.unravel_index(energy.argmax(), energy.shape) == (4, 50)


def test_velocity_from_hyperbolas(input_directory):
    (row,) = json.loads(run_cli("velocity", input_directory, "--json").stdout)
    assert row["velocity_m_per_ns"] == pytest.approx(0.1, abs=row["uncertainty_m_per_ns"])


def test_velocity_from_a_gather(tmp_path):
    times_ns = np.hypot(15, (0.5 + 0.1 * np.arange(20)) / 0.12)
    sp.gpr.write(build_arrivals(times_ns, dx_m=0.05, time_zero_ns=0.0), tmp_path / "cmp.sgy")
    options = ["--gather", "reflections", "--first-offset-m", 0.5, "--offset-step-m", 0.1]
    result = run_cli("velocity", tmp_path / "cmp.sgy", *options, "-o", tmp_path, "--json")
    (row,) = json.loads(result.stdout)
    assert (row["time_ns"], row["velocity_m_per_ns"]) == pytest.approx((15, 0.12), rel=0.02)
    assert (tmp_path / "cmp-semblance.png").exists()


def test_picture_matches_the_matplotlib_figure(input_directory, tmp_path):
    assert run_cli("process", input_directory, "-o", tmp_path / "out").exit_code == 0
    before = sp.gpr.read(input_directory / "$a_.sgy")
    figure = sp.report.before_after_figure(before, sp.gpr.Recipe.default().apply(before))
    figure.savefig(tmp_path / "expected.png", dpi=100)
    picture, expected = (
        np.asarray(Image.open(tmp_path / name).convert("L").reduce(4), float)[112:184, 23:271]
        for name in ("out/pictures/$a_.png", "expected.png")
    )
    assert np.corrcoef(picture.ravel(), expected.ravel())[0, 1] > 0.95
