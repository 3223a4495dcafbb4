"""A resumed run reuses exactly the windows whose inputs are unchanged."""

import os
from copy import copy
from dataclasses import replace

import pytest

import sparsight as sp
from sparsight.recognition import PretrainedDetector, ScoreCalibration, examine_survey
from sparsight.recognition.windows.partition import Window
from tests.recognition import long_lines, surveys


@pytest.fixture
def run_survey(tmp_path):
    for seed in range(4):
        long_lines.write_dzt(tmp_path / "in" / f"line{seed}", long_lines.simulate_line(300, seed))

    def run_survey(detector=None, journal=tmp_path / "journal", **reading):
        lines = sp.gpr.find_lines(tmp_path / "in", **reading)
        detector = detector or surveys.train_trace_detector()
        return examine_survey(lines, detector, journal=journal, n_jobs=1)

    return run_survey


def test_interrupted_run_resumes(run_survey, tmp_path, monkeypatch):
    expected, examine, examined = run_survey(journal=None), Window.examine, []

    def interrupt_fourth_call(window, line):
        examined.append(line.name)
        if len(examined) == 4:
            raise KeyboardInterrupt
        return examine(window, line)

    monkeypatch.setattr(Window, "examine", interrupt_fourth_call)
    with pytest.raises(KeyboardInterrupt):
        run_survey()
    journal = tmp_path / "journal"
    journal.write_bytes(journal.read_bytes()[:-20])  # as a kill or a full disk leaves it
    resumed = run_survey()
    assert examined[4:] == ["line2", "line3"]
    assert (resumed.targets, resumed.candidates) == (expected.targets, expected.candidates)
    assert str(resumed.coverage) == str(expected.coverage)
    assert (resumed.n_resumed, run_survey().n_resumed) == (2, 4)


def test_pretrained_detector_resumes_unless_its_weights_change(run_survey):
    expected, resumed = (run_survey(PretrainedDetector()) for _ in range(2))
    assert expected.targets
    assert (resumed.n_resumed, resumed.targets) == (4, expected.targets)
    other = PretrainedDetector()
    other.parameters_[-1] = 0.9 * other.parameters_[-1]
    assert run_survey(other).n_resumed == 0


@pytest.mark.filterwarnings("ignore:.*the given dx_m")
def test_another_model_or_option_reuses_nothing(run_survey):
    run_survey()
    other = copy(surveys.train_trace_detector())
    other.calibration_ = ScoreCalibration(2.0, 1.0)
    for changes in ({"detector": other}, {"dx_m": 0.02}, {"line_spacing_m": 1}):
        assert run_survey(**changes).n_resumed == 0, changes


def test_changed_sample_invalidates_window_despite_same_size_and_mtime(run_survey, tmp_path):
    run_survey()
    path, line = tmp_path / "in" / "line1.dzt", long_lines.simulate_line(300, 1)
    before, data = path.stat(), line.data.copy()
    data[-1, -1] += 0.01
    long_lines.write_dzt(path.with_suffix(""), replace(line, data=data))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_survey().n_resumed == 3


def test_damaged_checkpoint_records_are_ignored(run_survey, tmp_path):
    (tmp_path / "journal").write_bytes(b'\xff\x00\n[1]\n{"line": "line0", "result": 3}')
    assert run_survey().targets == run_survey(journal=None).targets
