"""Long simulated lines as DZT files, whole or growing."""

from dataclasses import astuple, replace
from functools import cache

import numpy as np

from sparsight.gpr import fit_site_model
from sparsight.gpr.io.line_reader import LineReader
from sparsight.recognition import PatchDetector
from sparsight.recognition.windows.depths import convert_target_depths, pick_target_times
from tests.assertions import get_codes
from tests.gpr.io import builders
from tests.recognition import surveys

HEADER_BYTES = 1024


@cache
def train_patch_detector():
    return PatchDetector(n_steps=100).fit(*surveys.simulate_training_set())


@cache
def simulate_line(n_traces, seed=0):
    """Concatenate 240-trace scenes of four targets targets, and add independent noise."""
    rng = np.random.default_rng(seed)
    scenes = [surveys.simulate_test_set(seed=100 + number)[0][0] for number in range(4)]
    data = np.concatenate(
        [scenes[index].data for index in rng.integers(4, size=n_traces // 240 + 1)]
    )
    data = data[:n_traces] + rng.normal(0, 0.001, (n_traces, data.shape[1])).astype(np.float32)
    return replace(scenes[0], name="long", data=data, distance_m=None, x_m=None, y_m=None)


def write_dzt(stem, radargram):
    """Write a 16-bit DZT file with the sampling of the radargram, and return its path."""
    stem.parent.mkdir(exist_ok=True)
    samples = np.rint(radargram.data * 2e4).astype(int)
    builders.write_dzt(stem, samples, scans_per_m=1 / radargram.dx_m, antennas=["none"])
    path = stem.with_suffix(".dzt")
    with path.open("r+b") as file:
        file.seek(26)
        file.write(np.float32(radargram.n_samples * radargram.dt_ns).tobytes())
    return path


class Recorder:
    """Writes a line's file a few bytes at a time."""

    def __init__(self, stem, radargram):
        self.path = write_dzt(stem, radargram)
        self.pending_bytes, self.trace_bytes = self.path.read_bytes(), 2 * radargram.n_samples
        self.path.write_bytes(b"")

    def append_bytes(self, byte_count):
        with self.path.open("ab") as file:
            file.write(self.pending_bytes[:byte_count])
        self.pending_bytes = self.pending_bytes[byte_count:]

    def append_traces(self, n_traces):
        self.append_bytes(
            n_traces * self.trace_bytes + HEADER_BYTES * (not self.path.stat().st_size)
        )


def assert_same_targets(actual, expected):
    """Assert that two lists of targets are equal up to rounding errors."""
    actual, expected = (
        sorted(targets, key=lambda t: (t.line, t.class_name, round(t.trace, 1), t.sample))
        for targets in (actual, expected)
    )
    assert expected
    assert [(t.line, t.class_name) for t in actual] == [(t.line, t.class_name) for t in expected]
    actual_values, expected_values = (
        np.array(
            [astuple(replace(t, velocity_source=None, polarity=None))[2:] for t in targets], float
        )
        for targets in (actual, expected)
    )
    np.testing.assert_allclose(actual_values[:, 0], expected_values[:, 0], atol=2e-3)
    # Rounding can change which of two tied atoms is selected, and so shift a box edge slightly.
    np.testing.assert_allclose(actual_values, expected_values, atol=0.02)


def examine_whole_line(detector, line):
    """The candidates of a line taken as one piece, with their depths."""
    site, targets = fit_site_model([line]), detector.examine(line).targets
    timed = pick_target_times(targets, LineReader.open_line(line), site.depth_models[line.name])
    return convert_target_depths(timed, site)


def assert_same_coverage(actual, expected):
    """Assert equal coverage, except that time zero may move the searched depths by 1 mm."""
    for line, expected_line in zip(actual, expected, strict=True):
        assert get_codes(line) == get_codes(expected_line)
        ignored = {"searched_range": None, "reason": "", "diagnostics": ()}
        fields, expected_fields = (replace(item, **ignored) for item in (line, expected_line))
        assert fields == expected_fields
        if expected_line.searched_range is not None:
            limits, expected_limits = (
                astuple(item.searched_range) for item in (line, expected_line)
            )
            np.testing.assert_allclose(limits[-2:], expected_limits[-2:], atol=1e-3)
