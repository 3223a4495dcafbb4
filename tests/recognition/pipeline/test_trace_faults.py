"""Damaged traces never count as clear ground, and drift does not change the targets."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import sparsight as sp
from sparsight.gpr.processing.trace_quality import find_dead_traces, measure_traces
from sparsight.recognition import examine_survey
from sparsight.recognition.windows import partition
from tests.assertions import assert_raises_code, get_codes
from tests.recognition import long_lines, surveys

pytestmark = pytest.mark.filterwarnings("ignore::sparsight.SparsightWarning")


def damage_traces(line, rows, fault):
    data, rng = line.data.copy(), np.random.default_rng(0)
    traces = data[rows]
    data[rows] = {
        "faint": 0.03 * traces,
        "frozen": traces[0],
        "noisy": rng.normal(0, 0.2 * np.abs(data[:, line.header_samples :]).max(), traces.shape),
        "intermittent": traces * (np.arange(len(traces)) % 4 == 0)[:, None],
    }[fault]
    return replace(line, data=data)


def examine_lines(*lines, **options):
    # The small model scores its true targets above 0.9, and clutter from 0.85.
    return examine_survey(lines, surveys.train_trace_detector(), min_score=0.9, **options)


def get_examined_mask(coverage):
    lengths = [segment.trace_end - segment.trace_start for segment in coverage.class_map]
    return np.repeat([segment.is_examined for segment in coverage.class_map], lengths)


@pytest.mark.parametrize("fault", ["faint", "frozen", "noisy", "intermittent"])
@pytest.mark.parametrize("rows", [slice(0, 700), slice(300, 1000)])
def test_fault_on_most_of_a_line_is_not_examined(fault, rows):
    (coverage,) = examine_lines(damage_traces(long_lines.simulate_line(1000), rows, fault)).coverage
    assert coverage.status == "partial"
    assert fault in coverage.reason
    examined = get_examined_mask(coverage)
    assert not examined[rows][1:].any()
    assert examined.sum() >= 285


@pytest.mark.parametrize("fault", ["faint", "frozen", "noisy"])
def test_fault_that_fills_whole_windows_is_judged_against_the_line(monkeypatch, fault):
    monkeypatch.setattr(partition, "CORE_SAMPLE_COUNT", 600 * 192)
    monkeypatch.setattr(partition, "_MIN_CORE_MARGINS", 0)
    line = damage_traces(long_lines.simulate_line(3000), slice(500, None), fault)
    examined = get_examined_mask(examine_lines(line).coverage[0])
    assert examined[:500].all()
    assert not examined[501:].any()


@pytest.mark.parametrize("fault", ["faint", "noisy"])
def test_wholly_damaged_line_is_judged_against_the_survey(fault):
    first, second, third = surveys.simulate_test_set(n_lines=3)[0]
    lines = [first, damage_traces(second, slice(None), fault), third]
    result = examine_survey(lines, sp.recognition.UnlabelledDetector())
    assert [line.status for line in result.coverage] == ["examined", "partial", "examined"]
    assert f"{fault}-line" in get_codes(result.coverage[1])
    assert not get_examined_mask(result.coverage[1]).any()


def test_line_of_identical_traces_fails():
    with assert_raises_code("no-signal"):
        examine_lines(damage_traces(long_lines.simulate_line(300), slice(None), "frozen"))


def test_isolated_dropouts_and_spikes_do_not_change_the_targets():
    line = long_lines.simulate_line(480)
    data = line.data.copy()
    data[::9] = 0
    data[40, 100] = 1000 * np.abs(data).max()
    expected, result = (
        examine_lines(item, velocity_m_per_ns=0.12) for item in (line, replace(line, data=data))
    )
    assert [t.depth_m for t in result.targets] == pytest.approx([surveys.DEPTH_M] * 8, abs=0.012)
    assert not result.unexamined
    assert "trace 40, sample 100" in result.coverage[0].reason
    assert sorted(t.trace for t in result.targets) == pytest.approx(
        sorted(t.trace for t in expected.targets), abs=1.5
    )


@pytest.mark.parametrize("rows", [slice(0, 300), slice(0, 130), slice(500, None)])
@pytest.mark.parametrize(("lag", "gain"), [(12, 1), (0, 4), (7, 0.3)])
def test_step_in_time_zero_or_gain_does_not_change_the_targets(rows, lag, gain):
    line = long_lines.simulate_line(960)
    data, lags = line.data.copy(), np.zeros(960)
    data[rows], lags[rows] = gain * np.roll(data[rows], lag, axis=1), lag
    expected, actual = (
        sorted(examine_lines(item, velocity_m_per_ns=0.12).targets, key=lambda t: t.trace)
        for item in (line, replace(line, data=data))
    )
    assert len(actual) == len(expected) == 16
    for before, after in zip(expected, actual, strict=True):
        assert after.trace == pytest.approx(before.trace, abs=1.5)
        assert after.sample == pytest.approx(before.sample + lags[round(after.trace)], abs=2)


def test_faults_in_real_lines_are_found(real_data):
    slab = sp.gpr.read(real_data / "radar/dzt/rebar_lab/Lab_specimen_data.DZT")
    scan = sp.gpr.find_lines(real_data / "pgpr/val/images")[0].read()
    for line, fault in ((slab, "noisy"), (scan, "frozen")):
        start = int(0.7 * line.n_traces)
        damaged = replace(damage_traces(line, slice(start, None), fault), name="damaged")
        result = examine_survey([line, damaged], sp.recognition.UnlabelledDetector())
        assert [item.status for item in result.coverage] == ["examined", "partial"]
        assert not get_examined_mask(result.coverage[1])[start + 1 :].any()


def test_depths_that_the_trace_model_skips_are_stated(tmp_path):
    result = examine_lines(long_lines.simulate_line(240), velocity_m_per_ns=0.12)
    (coverage,) = result.coverage
    searched = coverage.searched_range
    assert coverage.is_reliable
    assert 0 < searched.top_m < surveys.DEPTH_M < searched.bottom_m
    assert searched.bottom_sample < 0.9 * coverage.samples
    sp.recognition.write_tables(tmp_path, result)
    assert f"{searched.bottom_m:.3g} m" in sp.recognition.read_coverage(tmp_path)[0].reason


@pytest.mark.parametrize("fault", ["faint", "noisy"])
@pytest.mark.parametrize("rows", [slice(0, 90), slice(100, 200), slice(90, 300)])
def test_fault_without_a_direct_wave_is_found_by_its_step(fault, rows):
    clutter = gaussian_filter(np.random.default_rng(0).normal(size=(300, 200)), 2)
    line, expected = sp.gpr.Radargram(clutter), np.zeros(300, bool)
    expected[rows] = True
    assert not measure_traces(line)["has_direct_wave"].any()
    np.testing.assert_array_equal(find_dead_traces(damage_traces(line, rows, fault)), expected)


def test_empty_ground_after_background_removal_is_not_a_fault():
    line = long_lines.simulate_line(1000)
    assert not find_dead_traces(replace(line, data=line.data - np.median(line.data, axis=0))).any()
