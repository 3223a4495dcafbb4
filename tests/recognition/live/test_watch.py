"""Files are grown between polls, so that no test depends on the clock."""

import os
import shutil
import threading
from collections import Counter
from copy import copy
from dataclasses import replace

import numpy as np
import pytest

import sparsight as sp
from sparsight.recognition import PretrainedDetector, UnlabelledDetector, Watch, examine_survey
from sparsight.recognition.detectors.unlabelled import background
from sparsight.recognition.detectors.unlabelled.detector import AdaptiveDetector
from tests.assertions import assert_warns_code
from tests.recognition import long_lines, surveys
from tests.recognition.long_lines import Recorder, assert_same_targets

INFINITE_TIMEOUT_S = 1e6
pytestmark = pytest.mark.filterwarnings("ignore::sparsight.SparsightWarning")


def record_line(watch, recorder, n_traces):
    """Write the whole line, and return line alert with the trace count at that time."""
    alerts, written_count = [], 0
    while recorder.pending_bytes:
        recorder.append_traces(n_traces)
        written_count += n_traces
        alerts += [(alert, written_count) for alert in watch.poll()]
    return alerts + [(alert, None) for alert in watch.finish()]


@pytest.mark.parametrize(
    ("create_detector", "n_traces", "step"),
    [
        (surveys.train_trace_detector, 2500, 47),
        (long_lines.train_patch_detector, 3300, 211),
        (UnlabelledDetector, 3300, 450),
        (PretrainedDetector, 3300, 450),
    ],
)
def test_without_adaptation_the_targets_are_those_of_detect(
    tmp_path, create_detector, n_traces, step
):
    recorder, detector = (
        Recorder(tmp_path / "a", long_lines.simulate_line(n_traces)),
        create_detector(),
    )
    watch = Watch(
        tmp_path, detector, adapt=False, velocity_m_per_ns=0.12, idle_s=INFINITE_TIMEOUT_S
    )
    alerts = record_line(watch, recorder, step)
    expected = examine_survey(watch.lines, detector, velocity_m_per_ns=0.12)
    result = watch.result()
    assert_same_targets(result.targets + result.candidates, expected.targets + expected.candidates)
    assert str(result.coverage) == str(expected.coverage)
    confirmed = [alert.target for alert, _ in alerts if alert.state == "confirmed"]
    assert_same_targets(confirmed, expected.targets)
    provisional = [(alert.target, n) for alert, n in alerts if alert.state == "provisional"]
    assert len(provisional) >= 0.8 * len(confirmed)
    delays = [n - target.trace_end for target, n in provisional if target.trace > 256]
    assert np.median(delays) < step + 50
    states = Counter(alert.state for alert, _ in alerts)
    assert states["withdrawn"] <= 0.1 * states["confirmed"]


def test_uncommitted_traces_are_not_examined(tmp_path):
    recorder = Recorder(tmp_path / "a", long_lines.simulate_line(2500))
    watch = Watch(recorder.path, surveys.train_trace_detector(), idle_s=INFINITE_TIMEOUT_S)
    for byte_count in (0, 500, 600):  # no header, half of it, no whole trace
        recorder.append_bytes(byte_count)
        assert watch.poll() == []
        assert watch.result().coverage[0].status == "failed"
    recorder.append_traces(2000)
    watch.poll()
    (coverage,) = watch.result().coverage
    assert (coverage.status, coverage.traces) == ("partial", 2000)
    assert coverage.class_map[0].is_examined
    assert not coverage.class_map[-1].is_examined
    assert coverage.class_map[-1].trace_start <= 2000 - surveys.train_trace_detector().reach_traces
    watch.finish()
    assert "cut off after 2000" in watch.result().unexamined[0].reason


def test_zigzag_directory_with_duplicate_stems_and_bad_file_matches_detect(tmp_path):
    grid = {"line_spacing_m": 0.5, "zigzag": True}
    watch = Watch(tmp_path, surveys.train_trace_detector(), idle_s=INFINITE_TIMEOUT_S, **grid)
    assert watch.poll() == []
    for stem, n_traces in (("x/line10", 1300), ("x/line2", 1000), ("y/line2", 1200)):
        recorder = Recorder(tmp_path / stem, long_lines.simulate_line(n_traces, n_traces))
        while recorder.pending_bytes:
            recorder.append_traces(450)
            watch.poll()
    (tmp_path / "y" / "line3.dzt").write_bytes(b"not radar")
    watch.finish()
    expected = examine_survey(sp.gpr.find_lines(tmp_path, **grid), surveys.train_trace_detector())
    assert_same_targets(watch.result().targets, expected.targets)
    (stop := threading.Event()).set()
    final = watch.follow(lambda _: None, stop=stop)  # It adds the features that span lines.
    long_lines.assert_same_coverage(final.coverage, expected.coverage)
    assert [line.line for line in watch.result().unexamined] == ["line3"]


def test_new_file_does_not_reopen_ended_lines(tmp_path):
    watch = Watch(
        tmp_path,
        surveys.train_trace_detector(),
        idle_s=INFINITE_TIMEOUT_S,
        line_spacing_m=0.5,
        zigzag=True,
    )
    for number in range(4):
        long_lines.write_dzt(tmp_path / f"line{number}", long_lines.simulate_line(300))
        watch.poll()
        assert [line.line for line in watch.result().unexamined] == [f"line{number}"]
        watch.finish()


def test_geometry_table_positions_a_growing_line(tmp_path):
    recorder = Recorder(tmp_path / "in" / "a", long_lines.simulate_line(1500))
    table = tmp_path / "places.csv"
    table.write_text("line,x_m,y_m\na,100,5\na,115.5,5\n")
    watch = Watch(
        tmp_path / "in", surveys.train_trace_detector(), idle_s=INFINITE_TIMEOUT_S, geometry=table
    )
    provisional = [
        alert.target for alert, written_count in record_line(watch, recorder, 400) if written_count
    ]
    assert [t.x_m for t in provisional] == pytest.approx([100 + t.trace / 100 for t in provisional])
    expected = examine_survey(watch.lines, surveys.train_trace_detector())
    assert_same_targets(watch.result().targets, expected.targets)


def test_paused_line_resumes_and_replaced_line_restarts(tmp_path):
    recorder = Recorder(tmp_path / "a", long_lines.simulate_line(2000))
    watch = Watch(tmp_path, surveys.train_trace_detector(), idle_s=0)
    alerts = record_line(watch, recorder, 700)
    expected = examine_survey(watch.lines, surveys.train_trace_detector()).targets
    assert_same_targets(watch.result().targets, expected)
    states = Counter(alert.state for alert, _ in alerts)
    assert states["confirmed"] - states["withdrawn"] == len(expected)

    long_lines.write_dzt(tmp_path / "a", long_lines.simulate_line(2500, seed=1))
    assert "withdrawn" in [alert.state for alert in watch.poll()]
    expected = examine_survey(watch.lines, surveys.train_trace_detector()).targets
    assert_same_targets(watch.result().targets, expected)
    recorder.path.rename(tmp_path / "b.dzt")
    watch.poll()
    (tmp_path / "b.dzt").unlink()
    watch.poll()
    assert [(line.line, line.status) for line in watch.result().coverage] == [("b", "examined")]


def test_a_backlog_at_the_stop_stays_unexamined(tmp_path):
    long_lines.write_dzt(tmp_path / "a", long_lines.simulate_line(5000))
    watch = Watch(tmp_path, UnlabelledDetector())
    watch.finish(grace_s=0)
    (coverage,) = watch.result().coverage
    assert coverage.status == "partial"
    assert (coverage.class_map[-1].is_examined, coverage.class_map[-1].trace_start) == (False, 2048)
    watch.finish(grace_s=INFINITE_TIMEOUT_S)
    assert not watch.result().unexamined


def test_a_full_disk_does_not_end_the_alerts(tmp_path):
    recorder, alerts, stop = (
        Recorder(tmp_path / "a", long_lines.simulate_line(1000)),
        [],
        threading.Event(),
    )
    recorder.append_traces(500)

    def save_result(*_):
        if not stop.is_set():
            recorder.append_traces(500)
            stop.set()
            raise OSError(28, "No space left on device")

    with assert_warns_code("save-failed"):
        result = Watch(tmp_path, surveys.train_trace_detector()).follow(
            alerts.append, save_result, stop=stop
        )
    assert max(alert.target.trace for alert in alerts) > 900
    assert not result.unexamined


def test_adaptation_learns_new_ground_but_not_the_targets(monkeypatch):
    line, detector, training_batches = long_lines.simulate_line(1000), AdaptiveDetector(), []
    learn = detector._fit_background
    monkeypatch.setattr(
        detector, "_fit_background", lambda x: training_batches.append(x) or learn(x)
    )

    def compute_residual_fraction(patches):
        learner = detector.background_
        residuals = patches - learner.inverse_transform(learner.transform(patches))
        return np.sum(residuals**2) / np.sum(patches**2)

    first = detector.detect(line)
    assert not hasattr(detector.background_, "components_")
    for _ in range(8):
        detector.commit_update()
        last = detector.detect(line)
    assert len(first) >= 8
    assert sorted(t.trace for t in last) == sorted(t.trace for t in first)
    assert min(b.score - a.score for a, b in zip(first, last, strict=True)) > -0.02

    traces, samples = np.indices(line.data.shape)
    bedding = 0.02 * np.sin((samples - 0.7 * traces) / 3.0)
    bedded = replace(line, data=line.data + bedding.astype(np.float32))
    detector.commit_update()
    detector.examine(bedded)
    before = compute_residual_fraction(training_batches[-1])
    detector.commit_update()
    assert compute_residual_fraction(training_batches[-1]) < 0.6 * before
    assert detector.background_.components_.shape[0] == background.N_ATOMS


def test_a_model_with_a_recipe_gives_the_targets_of_detect(tmp_path):
    detector = copy(surveys.train_trace_detector())
    detector.recipe = sp.gpr.Recipe(["dewow"])
    recorder = Recorder(tmp_path / "a", long_lines.simulate_line(9500))
    watch = Watch(tmp_path, detector, idle_s=INFINITE_TIMEOUT_S)
    record_line(watch, recorder, 3100)
    assert_same_targets(watch.result().targets, examine_survey(watch.lines, detector).targets)


@pytest.mark.parametrize("suffix", [".dzt", ".dt1", ".rd3", ".sgy", ".iprb"])
def test_a_real_file_copied_in_pieces_gives_the_result_of_detect(real_data, tmp_path, suffix):
    files = [path for path in real_data.rglob("*") if path.suffix.lower() == suffix]
    whole = max(
        (path for path in sorted(files) if path.stat().st_size < 2**22), key=os.path.getsize
    )
    for sidecar in whole.parent.glob(f"{whole.stem}.*"):
        shutil.copyfile(sidecar, tmp_path / sidecar.name)
    content, growing = whole.read_bytes(), tmp_path / whole.name
    growing.write_bytes(b"")
    watch = Watch(growing, UnlabelledDetector(), adapt=False, idle_s=INFINITE_TIMEOUT_S)
    step = len(content) // 2 + 7
    for offset in (0, step):
        with growing.open("ab") as file:
            file.write(content[offset : offset + step])
        watch.poll()
        assert {line.status for line in watch.result().coverage} == {"partial"}
    watch.finish()
    expected = examine_survey(watch.lines, UnlabelledDetector())
    found = watch.result().targets
    assert len(found) == len(expected.targets)
    if found:
        assert_same_targets(found, expected.targets)
    assert str(watch.result().coverage) == str(expected.coverage)
