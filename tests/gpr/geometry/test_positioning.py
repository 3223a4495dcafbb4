from dataclasses import replace

import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsight as sp
from sparsight._core.errors import InputError
from sparsight.gpr.geometry.tables import read_geometry_table
from sparsight.gpr.geometry.tracks import compute_arc_length_m
from tests.assertions import assert_raises_code
from tests.gpr.io.builders import write_file

TIME_TRIGGERED = sp.gpr.Radargram(np.zeros((11, 4)), name="a")
WHEEL_TRIGGERED = replace(TIME_TRIGGERED, dx_m=0.5)
STEPS = np.arange(11.0)


def test_marks_give_piecewise_linear_distances():
    line = sp.gpr.space_by_marks(replace(TIME_TRIGGERED, marks=(1, 2, 5, 10)), 2.0)
    assert_allclose(line.along_m, [-0.5, 0, 0.5, 1, 1.5, 2, 2.4, 2.8, 3.2, 3.6, 4])
    assert line.dx_m is None
    with assert_raises_code("too-few-marks"):
        sp.gpr.space_by_marks(TIME_TRIGGERED, 2.0)


def test_missing_mark_is_conflict():
    line = sp.gpr.space_by_marks(replace(TIME_TRIGGERED, marks=(0, 2, 4, 8, 10)), 1.0)
    assert "traces 4 and 8" in line.conflicts[0]


@pytest.mark.parametrize(
    "table",
    [
        "0,0,10\n1.5,2,11\n3,4,12\n",
        "E\tN\tZ\n" + "".join(f"{0.3 * n}\t{0.4 * n}\t{10 + 0.2 * n}\n" for n in range(11)),
        "Trace;Easting (m);Northing (m);Height\n10;3;4;12\n5;1,5;2;11\n0;0;0;10\n",
        "line,x,y,z\nb,9,9,9\nA,0,0,10\nA,3,4,12\n",
    ],
)
@pytest.mark.parametrize("line", [TIME_TRIGGERED, WHEEL_TRIGGERED])
def test_coordinate_table_variants_give_same_positions(table, line, tmp_path):
    positioned = sp.gpr.locate(line, write_file(tmp_path / "a", ".txt", table))
    expected = [0.3 * STEPS, 0.4 * STEPS, 10 + 0.2 * STEPS]
    assert_allclose([positioned.x_m, positioned.y_m, positioned.elevation_m], expected)
    assert (positioned.dx_m, positioned.conflicts) == (pytest.approx(0.5), ())


def test_elevation_is_constant_beyond_table(tmp_path):
    path = write_file(tmp_path / "a", ".txt", "0\t10\n2\t12\n")
    line = sp.gpr.locate(WHEEL_TRIGGERED, path)
    assert_allclose(line.elevation_m, np.minimum(10 + STEPS / 2, 12))
    assert line.x_m is None and "5 m long" in line.conflicts[0]
    with assert_raises_code("missing-trace-spacing"):
        sp.gpr.locate(TIME_TRIGGERED, path)


def test_truncated_line_is_not_scaled_to_end_point():
    line = sp.gpr.locate(
        replace(WHEEL_TRIGGERED, incomplete="cut"), {"x_m": [20, 0], "y_m": [1, 1]}
    )
    assert_allclose(line.x_m, 20 - STEPS / 2)


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ("x (ft),y (ft)\n0,0\n1,1\n", "missing-column"),
        ("line,x,y,x1,y1\na,0,0,1,1\n", "unsupported-column"),
        ("x,y\n0,0\n1,\n", "missing-value"),
        ("x,z\n0,0\n1,1\n", "missing-column"),
        ("lat,lon\n95,0\n96,1\n", "out-of-range"),
        ("z\n1\n2\n3\n", "geometry-row-count"),
        ("line,x,y\nb,0,0\n", "line-not-in-geometry"),
    ],
)
def test_invalid_geometry_table_is_rejected(table, code, tmp_path):
    with assert_raises_code(code):
        sp.gpr.locate(WHEEL_TRIGGERED, write_file(tmp_path / "a", ".csv", table))


@given(st.floats(-85, 85), st.floats(-180, 180), st.floats(0, 360))
def test_local_coordinates_match_geodesics(latitude, longitude, azimuth):
    starts = (np.full(11, value) for value in (longitude, latitude, azimuth))
    longitudes, latitudes, _ = pyproj.Geod(ellps="WGS84").fwd(*starts, 100 * STEPS)
    line = sp.gpr.project(replace(TIME_TRIGGERED, latitude_deg=latitudes, longitude_deg=longitudes))
    assert_allclose(
        line.y_m + 1j * line.x_m, 100 * STEPS * np.exp(1j * np.radians(azimuth)), atol=1e-4
    )


def test_projection_requires_metric_crs():
    line = replace(TIME_TRIGGERED, latitude_deg=STEPS * 0, longitude_deg=STEPS * 0 + 9)
    assert_allclose(sp.gpr.project(line, "EPSG:32632").x_m, 500000)
    for crs, code in (("EPSG:4326", "non-metric-crs"), ("Mars", "unknown-crs")):
        with assert_raises_code(code):
            sp.gpr.project(line, crs)


def test_jitter_does_not_inflate_arc_length():
    x_m, y_m = np.random.default_rng(0).normal(0, 0.03, (2, 2001))
    x_m += np.linspace(0, 20, 2001)
    assert compute_arc_length_m(x_m, y_m, 0.0)[-1] > 80
    assert compute_arc_length_m(x_m, y_m, 1.0)[-1] == pytest.approx(20, rel=0.01)


@given(st.lists(st.sampled_from([0.0, 0.02, 0.05, 0.11]), min_size=5, max_size=40))
def test_even_spacing_preserves_linear_data(steps):
    along_m = np.cumsum([0, 0.1, *steps, 0.1])
    line = sp.gpr.Radargram(np.outer(along_m, [1, -2]), distance_m=along_m, x_m=along_m + 3)
    even = sp.gpr.space_evenly(line, 0.05)
    assert_allclose(np.diff(even.along_m), 0.05)
    assert_allclose(even.data[:-1], np.outer(even.along_m[:-1], [1, -2]), atol=1e-12)
    assert (np.diff(even.trace_indices) > 0).all()


def test_stationary_traces_are_averaged():
    along_m = np.r_[np.arange(10), 10 + 1e-4 * np.arange(100), np.arange(11, 20)] / 10
    data = np.r_[np.zeros(10), np.tile([1.0, 3.0], 50), np.zeros(9)][:, None]
    even = sp.gpr.space_evenly(sp.gpr.Radargram(data, distance_m=along_m))
    assert (even.n_traces, even.dx_m) == (20, pytest.approx(0.1))
    assert even.data[10, 0] == pytest.approx(2, abs=0.02)


def test_interpolated_gap_makes_line_incomplete():
    line = replace(TIME_TRIGGERED, distance_m=np.r_[STEPS[:5], STEPS[5:] + 30])
    assert "31 m" in sp.gpr.space_evenly(line).incomplete


def test_even_spacing_keeps_uniform_line_and_rejects_unknown_spacing():
    assert_array_equal(sp.gpr.space_evenly(WHEEL_TRIGGERED).trace_indices, STEPS)
    with pytest.raises(InputError):
        sp.gpr.space_evenly(TIME_TRIGGERED)


def test_real_coordinate_tables_position_lines(real_data):
    def locate_real_line(line, table):
        return sp.gpr.locate(sp.gpr.read(real_data / "radar" / line), real_data / "radar" / table)

    frenke = locate_real_line("dt1/frenke/LINE00.DT1", "dt1/frenke/LINE00.txt")
    assert (frenke.x_m[0], frenke.y_m[0], frenke.elevation_m[0]) == (2622172.58, 1256908.26, 346.7)
    feet = locate_real_line("dt1/feet_topo/XLINE00.DT1", "dt1/feet_topo/GPS.xyz")
    last = np.loadtxt(real_data / "radar/dt1/feet_topo/GPS.xyz", delimiter=",")[-1]
    assert_allclose([feet.x_m[-1], feet.y_m[-1], feet.elevation_m[-1]], last, rtol=1e-12)
    dune = locate_real_line(
        "dzt/sir3000_dune_topo/FILE____032.DZT", "dzt/sir3000_dune_topo/FILE____032.txt"
    )
    assert dune.elevation_m[0] == 18.749


def test_invalid_first_row_of_a_headerless_table_is_named(tmp_path):
    (tmp_path / "heights.txt").write_text("n/a\t18.7\n0.5\t18.6\n1\t18.5\n")
    with assert_raises_code("not-a-number"):
        read_geometry_table(tmp_path / "heights.txt")
