"""Time zero and time-to-depth conversion, against geometry and full-wave simulation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsight import gpr
from sparsight.gpr import simulate as sim
from sparsight.gpr.depth.picking import pick_reflection
from sparsight.gpr.travel_time import compute_two_way_time_ns, invert_two_way_time_m
from tests.assertions import assert_raises_code, assert_warns_code, get_codes
from tests.gpr.synthetic_lines import build_bistatic_line, build_diffractions, compute_ricker

RECIPES = [
    ["dewow", "correct_time_zero", "remove_background", "gain"],
    ["remove_background", ("gain", {"method": "agc"})],
    [("gate", {"start_sample": 70}), ("resample", {"sample_step": 1.7}), "reverse"],
    ["dewow", "correct_time_zero", "remove_background", ("migrate", {"velocity_m_per_ns": 0.1})],
]


def pick_depth_m(line, model, row, sample):
    pick = pick_reflection(line, model, row, 30, sample - 12, sample)
    return float(model.convert_time_to_depth_m(pick.time_ns))


@given(st.floats(0.05, 5), st.floats(0.04, 0.2), st.floats(0, 1), st.sampled_from([0, 0.05, 0.5]))
def test_time_and_depth_are_inverses(depth_m, velocity, separation_m, height_m):
    time_ns = compute_two_way_time_ns(depth_m, velocity, separation_m, height_m)
    actual = invert_two_way_time_m(time_ns, velocity, separation_m, height_m)
    assert actual == pytest.approx(depth_m, abs=1e-3)


def test_refracted_time_is_the_minimum_over_entry_points():
    entry_m = np.linspace(0, 0.9, 100_000)
    expected = 2 * (np.hypot(entry_m, 0.3) / 0.299792458 + np.hypot(0.9 - entry_m, 0.5) / 0.1).min()
    assert compute_two_way_time_ns(0.5, 0.1, 0, 0.3, 0.9) == pytest.approx(expected)


@pytest.mark.parametrize("separation_m", [0.0, 0.2, 0.8])
@pytest.mark.parametrize("error_samples", [-9, 0, 9])
def test_depth_allows_for_separation_wherever_the_detector_points(separation_m, error_samples):
    line = build_bistatic_line([(2, 0.5)], separation_m=separation_m)
    model = gpr.create_depth_model(line, 0.1)
    assert model.time_zero_sample == pytest.approx(40, abs=0.5)
    sample = float(model.compute_sample(0.5)) + error_samples
    # These ideal rays lack the 0.05 periods by which a real antenna's echo is typically late.
    time_ns = compute_two_way_time_ns(0.5, 0.1, separation_m) - 0.05 * model.period_ns
    expected = invert_two_way_time_m(time_ns, 0.1, separation_m)
    actual = pick_depth_m(line, model, 100 + error_samples / 4, sample)
    assert actual == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("separation_m", [0.02, 0.1])
def test_full_wave_depth_is_within_its_interval_and_a_tenth_of_a_wavelength(separation_m):
    pipe = sim.Body("pipe", sim.Material(1, 1e7), 0.0, 0.0, 0.2, 0.02, azimuth_deg=90)
    radar = sim.Radar(1000.0, 0.04, 200, separation_m=separation_m)
    scene = sim.Scene(
        [pipe],
        sim.Ground(sim.Material(9)),
        radar,
        sim.Grid(1),
        "a",
        "fdtd",
        sim.Mesh(0.005, 0.15, 0.3),
    )
    (over_pipe,), (empty,) = (sim.simulate_scene(s) for s in (scene, replace(scene, bodies=[])))
    data = np.repeat([empty.data[0], over_pipe.data[0], empty.data[0]], [20, 5, 20], axis=0)
    line = gpr.Radargram(data, 0.04, antenna_separation_m=separation_m)
    model = gpr.create_depth_model(line, scene.ground.soil.velocity_m_per_ns)
    time_ns = pick_reflection(line, model, 22, 12, 125, 140).time_ns
    error_m = abs(model.convert_time_to_depth_m(time_ns) - 0.2)
    assert error_m < 0.01
    assert error_m < model.compute_uncertainty_m(time_ns) < 0.025


def test_simulated_antenna_height_survives_the_file(tmp_path):
    pipe = sim.Body("pipe", sim.Material(1, 1e7), 0.0, 0.0, 0.2, 0.02, azimuth_deg=90)
    radar, mesh = sim.Radar(1000.0, 0.04, 200, height_m=0.1), sim.Mesh(0.005, 0.15, 0.3)
    scene = sim.Scene([pipe], sim.Ground(sim.Material(9)), radar, sim.Grid(1), "a", "fdtd", mesh)
    gpr.write(sim.simulate_scene(scene)[0], tmp_path / "a.sgy")
    (source,) = gpr.find_lines(tmp_path)
    model = gpr.fit_site_model([source], scene.ground.soil.velocity_m_per_ns).depth_models["a"]
    sample = 120 + gpr.envelope(source.read()).data[0, 120:].argmax()
    assert model.compute_depth_m(sample) == pytest.approx(0.2, abs=0.012)


@pytest.mark.parametrize("steps", RECIPES, ids=str)
def test_depth_of_a_sample_is_the_same_after_any_recipe_and_in_the_written_file(steps, tmp_path):
    line = build_bistatic_line(separation_m=0.2)
    processed = gpr.Recipe(steps).apply(line)
    expected = gpr.create_depth_model(line, 0.1).compute_depth_m(processed.sample_indices)
    gpr.write(processed, tmp_path / "line.sgy")
    for version in (processed, gpr.read(tmp_path / "line.sgy")):
        actual = gpr.create_depth_model(version, 0.1).compute_depth_m(version.sample_indices)
        np.testing.assert_allclose(actual[expected > 0.05], expected[expected > 0.05], atol=0.002)


def test_migration_focuses_at_the_depth_of_the_model():
    image = gpr.Recipe(RECIPES[-1]).apply(build_bistatic_line(time_zero_ns=0.0, emission_ns=12))
    column = gpr.envelope(image).data.max(axis=0).argmax()
    depth_m = gpr.create_depth_model(image, 0.1).compute_depth_m(image.sample_indices[column])
    assert depth_m == pytest.approx(0.7, abs=0.005)


@pytest.mark.parametrize("header_ns", [0.0, 25.0])
def test_direct_wave_overrules_a_contradicting_header(header_ns):
    line = build_bistatic_line(emission_ns=12, time_zero_ns=header_ns)
    site = gpr.fit_site_model([line], 0.1)
    assert site.depth_models["line"].time_zero_sample == pytest.approx(120, abs=0.5)
    assert get_codes(site) == ["time-zero-overruled"]
    with assert_warns_code("time-zero-overruled"):
        assert gpr.correct_time_zero(line).stored_samples[0] == pytest.approx(108, abs=2)


def test_a_consistent_header_is_not_reported():
    assert not gpr.fit_site_model([build_bistatic_line(time_zero_ns=2.5)], 0.1).diagnostics


def test_without_a_direct_wave_the_header_is_used_with_a_wider_interval():
    line = replace(build_diffractions([(2, 0.7)], delay_ns=3), time_zero_ns=3.0)
    model, reference = (gpr.create_depth_model(item, 0.1) for item in (line, build_bistatic_line()))
    assert (model.time_zero_source, model.time_zero_sample) == ("header", pytest.approx(30))
    assert model.compute_uncertainty_m(14) > 1.5 * reference.compute_uncertainty_m(14)


def test_lines_with_one_wavelet_get_one_time_zero():
    """The first arrival is near a third of the second, so separate picks fall on either one."""
    times_ns, lines = np.arange(320) * 0.1, []
    for index, amplitude in enumerate([3.2, 3.1, 2.3]):
        line = build_bistatic_line(emission_ns=9, seed=index, name=f"line{index}")
        lines.append(replace(line, data=line.data + amplitude * compute_ricker(times_ns - 4)))
    assert np.ptp([gpr.create_depth_model(line).time_zero_sample for line in lines]) > 40
    models = gpr.fit_site_model(lines, 0.1).depth_models.values()
    assert [model.time_zero_sample for model in models] == pytest.approx([40] * 3, abs=1)


def test_a_true_shift_between_lines_is_kept():
    lines = [build_bistatic_line(emission_ns=t, name=str(t)) for t in (4, 4.1, 7)]
    models = gpr.fit_site_model(lines, 0.1).depth_models.values()
    assert [model.time_zero_sample for model in models] == pytest.approx([40, 41, 70], abs=0.5)


@pytest.mark.parametrize("n_shifted", [70, 100, 130])
@pytest.mark.parametrize("shift", [12, -20, 40])
def test_time_zero_is_followed_along_the_line(n_shifted, shift):
    line = build_bistatic_line([(0.6, 0.5), (3.4, 0.5)], emission_ns=6)
    data = line.data.copy()
    data[:n_shifted] = np.roll(data[:n_shifted], shift, axis=1)
    line = replace(line, data=data)
    model = gpr.create_depth_model(line, 0.1)
    depths_m = [pick_depth_m(line, model, 30, 160 + shift), pick_depth_m(line, model, 170, 160)]
    assert depths_m == pytest.approx([0.5, 0.5], abs=0.008)


def test_depth_without_a_velocity_is_an_error():
    with assert_raises_code("no-velocity"):
        gpr.create_depth_model(build_bistatic_line()).compute_depth_m(100)


def test_every_bar_of_the_slab_is_picked_on_the_same_phase(real_data):
    line = gpr.read(real_data / "radar/dzt/rebar_lab/Lab_specimen_data.DZT")
    model, rows = gpr.create_depth_model(line), np.arange(8, 330, 24)
    samples = [pick_reflection(line, model, row, 14, 165, 200).sample for row in rows]
    positive_peaks = 185 + line.data[rows, 185:230].argmax(axis=1)
    assert np.abs(samples - positive_peaks).max() < 7  # a tenth of a period
