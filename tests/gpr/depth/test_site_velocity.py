"""Pooling of hyperbolas, and calibration to known depths."""

from dataclasses import replace

import numpy as np
import pytest

from sparsight import gpr
from tests.assertions import assert_raises_code, get_codes
from tests.gpr.synthetic_lines import DX_M, build_arrivals, build_bistatic_line

THREE_TARGETS = [(0.8, 0.4), (2.0, 0.55), (3.2, 0.45)]
X_M = np.arange(200) * DX_M


def build_survey(*velocities, targets=THREE_TARGETS):
    return [
        build_bistatic_line(targets, velocity, seed=index, name=f"line{index}")
        for index, velocity in enumerate(velocities)
    ]


def build_pipe_line(index, radius_m, angle_deg):
    """A line 0.2 m from its neighbours, over a pipe 0.5 m deep that is turned by an angle."""
    angle, y_m = np.radians(angle_deg), 0.2 * index
    range_m = np.hypot((X_M - 1.6 - y_m * np.tan(angle)) * np.cos(angle), 0.5 + radius_m) - radius_m
    line = build_bistatic_line([], seed=index, name=f"line{index}", x_m=X_M, y_m=np.full(200, y_m))
    return replace(line, data=line.data + build_arrivals(4 + 20 * range_m, range_m**-1.5).data)


def test_every_line_gets_the_pooled_velocity():
    lines = [*build_survey(0.1, 0.1), build_bistatic_line([], name="empty")]
    site = gpr.fit_site_model(lines)
    assert site.velocity.velocity_m_per_ns == pytest.approx(
        0.1, abs=site.velocity.uncertainty_m_per_ns
    )
    assert site.velocity.uncertainty_m_per_ns < 0.007
    assert [model.velocity for model in site.depth_models.values()] == [site.velocity] * 3


def test_one_odd_hyperbola_neither_biases_the_site_nor_sets_its_line():
    odd = build_bistatic_line([(2, 0.3)], 0.05, name="odd")
    site = gpr.fit_site_model([*build_survey(0.1, 0.1), odd])
    assert site.velocity.velocity_m_per_ns == pytest.approx(0.1, rel=0.04)
    assert site.depth_models["odd"].velocity is site.velocity


def test_a_line_with_several_consistent_hyperbolas_keeps_its_own_velocity():
    site = gpr.fit_site_model(build_survey(0.1, 0.1, 0.1, 0.06))
    own = site.depth_models["line3"].velocity
    assert (own.source, own.velocity_m_per_ns) == ("line-hyperbolas", pytest.approx(0.06, rel=0.04))
    assert site.velocity.velocity_m_per_ns == pytest.approx(0.1, rel=0.05)
    assert get_codes(site) == ["line-velocity"]


def test_radius_is_corrected():
    """The curvature at the apex alone gives 0.118 m/ns."""
    estimate = gpr.estimate_velocity(build_pipe_line(0, 0.2, 0))
    assert estimate.velocity_m_per_ns == pytest.approx(0.1, rel=0.05)


def test_obliquity_is_corrected_from_neighbouring_lines():
    lines = [build_pipe_line(index, 0.03, 40) for index in range(4)]
    assert gpr.estimate_velocity(lines[0]).velocity_m_per_ns > 0.12
    assert gpr.fit_site_model(lines).velocity.velocity_m_per_ns == pytest.approx(0.1, rel=0.04)


@pytest.mark.parametrize("n_lines", [1, 11])
def test_reversal_does_not_change_the_velocity(n_lines):
    lines = build_survey(*[0.1] * n_lines)
    line = replace(lines[0], data=np.vstack([item.data for item in lines])[1:])
    forward, backward = (
        gpr.estimate_velocity(item) for item in (line, replace(line, data=line.data[::-1]))
    )
    assert backward.velocity_m_per_ns == pytest.approx(forward.velocity_m_per_ns, rel=1e-7)


def test_no_hyperbola_gives_times_and_a_remedy():
    site = gpr.fit_site_model([build_bistatic_line([])])
    assert (site.velocity, get_codes(site)) == (None, ["no-velocity"])
    assert site.depth_models["line"].compute_time_ns(140) == pytest.approx(10, abs=0.05)


@pytest.mark.parametrize(
    "position",
    [
        {"line": "LINE0.dzt", "trace": 103},
        {"line": "line0", "distance_m": 2.05},
        {"x_m": 2.0, "y_m": 0.1},
        {"line": "line0", "sample": 150},
        {"time_ns": 11.0},
    ],
    ids=str,
)
def test_a_known_depth_sets_the_velocity(position):
    """The core says 0.66 m where the hyperbolas say 0.55 m."""
    lines = [
        replace(line, x_m=X_M, y_m=np.full(200, index))
        for index, line in enumerate(build_survey(0.1, 0.1))
    ]
    velocity = gpr.fit_site_model(lines, known_depths=[gpr.KnownDepth(0.66, **position)]).velocity
    assert (velocity.source, velocity.velocity_m_per_ns) == (
        "known-depths",
        pytest.approx(0.12, rel=0.01),
    )


def test_a_core_through_a_flat_layer_sets_the_velocity():
    line = build_bistatic_line([])
    line = replace(line, data=line.data + build_arrivals(np.full(200, 14.0)).data)
    site = gpr.fit_site_model([line], known_depths=[gpr.KnownDepth(0.4, trace=50)])
    assert site.velocity.velocity_m_per_ns == pytest.approx(0.08, rel=0.01)


def test_an_inconsistent_core_is_reported_and_left_out():
    cores = [gpr.KnownDepth(depth_m, time_ns=10) for depth_m in (0.5, 0.51, 0.9)]
    site = gpr.fit_site_model(build_survey(0.1), known_depths=cores)
    assert site.velocity.velocity_m_per_ns == pytest.approx(0.101, rel=0.01)
    assert get_codes(site) == ["inconsistent-known-depth"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("line,trace,depth_m\nline9,100,0.5", "unknown-line"),
        ("line,distance_m,depth_m\nline0,40,0.5", "known-depth-off-line"),
        ("line,trace,depth_m\nline0,100,55", "invalid-known-depth"),
        ("time_ns,depth_m\n11,55", "invalid-known-depth"),
        ("trace,depth_m\n100,0.5", "invalid-known-depth"),
        ("line,trace,depth_m\nline0,100,", "invalid-known-depth"),
        ("line,depth_m\nline0,0.5", "invalid-known-depth"),
        ("line,trace\nline0,100", "missing-column"),
    ],
)
def test_invalid_known_depths_are_rejected(tmp_path, text, code):
    (tmp_path / "cores.csv").write_text(text)
    with assert_raises_code(code):
        gpr.fit_site_model(build_survey(0.1, 0.1), known_depths=tmp_path / "cores.csv")


def test_a_table_reads_alike_however_it_was_saved(tmp_path):
    text = "Cores, day 1\r\n\r\nFile;Distance (m);Depth (mm);Note\r\na;1,5;450;wet\r\n;;;\r\n"
    (tmp_path / "cores.csv").write_text(text, encoding="utf-16")
    assert gpr.read_known_depths(tmp_path / "cores.csv") == [gpr.KnownDepth(0.45, "a", None, 1.5)]


def test_cover_in_inches_is_converted(tmp_path):
    (tmp_path / "cores.csv").write_text("line,trace,Cover (in)\na,10,2 in\n")
    assert gpr.read_known_depths(tmp_path / "cores.csv") == [gpr.KnownDepth(0.0508, "a", 10)]


def test_a_velocity_and_known_depths_are_mutually_exclusive():
    with assert_raises_code("conflicting-settings"):
        gpr.fit_site_model([], 0.1, [gpr.KnownDepth(0.5, time_ns=10)])


def test_calibration_narrows_the_interval_near_the_known_depth():
    site = gpr.fit_site_model(build_survey(0.1), 0.1)
    given, calibrated = (
        item.depth_models["line0"].compute_uncertainty_m([6, 30])
        for item in (site, site.calibrate([gpr.KnownDepth(0.3, time_ns=6)] * 3))
    )
    assert calibrated[0] < 0.75 * given[0]
    assert calibrated[1] > given[1]
