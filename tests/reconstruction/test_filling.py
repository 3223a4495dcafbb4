from dataclasses import replace

import numpy as np
import pytest

import sparsight as sp
from tests.assertions import assert_raises_code


def simulate_dipping_events(n_rows, n_columns):
    """Plane waves that shift by half a period over four traces or two rows, on a direct wave."""
    rows, columns, samples = np.ogrid[:n_rows, :n_columns, :48]
    events = np.sin(0.6 * samples - 0.75 * columns - 1.5 * rows)
    noise = np.random.default_rng(0).normal(0, 0.02, events.shape)
    return events + noise + 10 * np.exp(-((samples - 6) ** 2) / 4)


def compute_rms_error(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2))


def test_recipe_fills_dead_traces_along_dips():
    expected, rows = simulate_dipping_events(1, 90)[0], [0, 40, 41, 42, 43, 70]
    line = sp.gpr.Radargram(np.where(np.isin(np.arange(90), rows)[:, None], 0, expected))
    sparse, linear = (
        sp.gpr.Recipe.from_toml(f'[[step]]\nname = "fill_traces"\n{setting}').apply(line).data
        for setting in ("", 'method = "linear"')
    )
    assert compute_rms_error(sparse[rows], expected[rows]) < 0.1
    assert compute_rms_error(linear[rows], expected[rows]) > 0.5
    np.testing.assert_array_equal(np.delete(sparse, rows, 0), np.delete(expected, rows, 0))


def test_withheld_samples_do_not_affect_prediction():
    data = simulate_dipping_events(1, 60)[0]
    corrupted = data.copy()
    corrupted[30:33] = 1e6
    first, second = (
        sp.reconstruction.fill_traces(sp.gpr.Radargram(values), [30, 31, 32], n_atoms=16).data
        for values in (data, corrupted)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("rows", [range(20, 40), range(1, 60, 2), []])
def test_gaps_without_enough_context_are_interpolated_linearly(rows):
    line = sp.gpr.Radargram(simulate_dipping_events(1, 60)[0])
    filled = sp.reconstruction.fill_traces(line, rows)
    np.testing.assert_array_equal(filled.data, sp.gpr.repair_traces(line, rows).data)


def test_missing_lines_are_filled_up_to_maximum_gap():
    expected = simulate_dipping_events(14, 12)
    data = expected.copy()
    data[[0, 5, 10, 11]] = np.nan
    cube = sp.gpr.Cube(data, np.arange(12.0), np.arange(14.0))
    sparse, linear = (sp.reconstruction.fill_lines(cube, method) for method in ("sparse", "linear"))
    assert np.flatnonzero(~sparse.covered.all(axis=1)).tolist() == [0, 10, 11]
    np.testing.assert_allclose(linear.data[5], (expected[4] + expected[6]) / 2)
    assert compute_rms_error(sparse.data[5], expected[5]) < 0.15
    assert sp.reconstruction.fill_lines(cube, "linear", 2).covered[1:].all()
    data = np.where(np.arange(14)[:, None, None] % 2, np.nan, expected)
    with assert_raises_code("no-complete-patches"):
        sp.reconstruction.fill_lines(replace(cube, data=data))


def test_recipe_step_fills_missing_line_in_slices():
    x_m, volume = 0.05 * np.arange(12), simulate_dipping_events(10, 12)
    lines = [
        sp.gpr.Radargram(data, 0.25, 0.05, f"l{row}", x_m=x_m, y_m=np.full(12, 0.1 * row))
        for row, data in enumerate(volume)
    ]

    def rasterise_slices(lines, *steps):
        recipe = sp.gpr.Recipe([*steps, "remove_background"])
        slices = sp.gpr.compute_slices(lines, 0.1, recipe=recipe, migration="none", level=False)
        return slices.rasterise()

    expected, incomplete = rasterise_slices(lines), lines[:5] + lines[6:]
    is_gap = np.isnan(rasterise_slices(incomplete)) & ~np.isnan(expected)
    sparse, linear = (
        compute_rms_error(
            rasterise_slices(incomplete, ("fill_lines", {"method": method}))[is_gap],
            expected[is_gap],
        )
        for method in ("sparse", "linear")
    )
    assert sparse < 0.15 < 0.5 < linear
    with assert_raises_code("invalid-setting"):
        sp.gpr.Recipe([("fill_lines", {"max_gap_lines": 0})])
