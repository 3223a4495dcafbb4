"""The search across lines, on simulated sites with known paths and on the real grid."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import sparsight as sp
from benchmarks.sites import (
    Pipe,
    Site,
    compute_segment_offsets,
    create_grid_tracks,
    draw_scatterers,
    rotate_positions,
    simulate_lines,
)
from sparsight.gpr.geometry.polylines import sample_polyline
from sparsight.recognition import Detection, Detector, Target, examine_survey
from sparsight.recognition.objects import tracking
from sparsight.recognition.types.coverage import TraceStatus

STRAIGHT = [(2, 0, 0.6), (3, 5, 0.8)]


class ListedDetector(Detector):
    """Returns given detections, so that the tests isolate the search across lines."""

    threshold_ = 0.5

    def __init__(self, targets=(), classes=("target",)):
        self.targets, self.classes_ = targets, classes

    def examine(self, line):
        return Detection([target for target in self.targets if target.line == line.name])


def create_site(*paths, amplitude=4.0, **settings):
    return Site(tuple(Pipe(np.array(path, float), amplitude) for path in paths), **settings)


def examine_site(site, tracks=None, detector=None, **settings):
    lines = simulate_lines(site, tracks or create_grid_tracks(5, 0.25, directions="x"))
    settings = {"velocity_m_per_ns": site.velocity_m_per_ns} | settings
    return examine_survey(lines, detector or ListedDetector(), **settings)


def assert_follows_path(feature, path, tolerance_m=0.15):
    expected = np.array(path, float)
    for first, second in (feature.path_m, expected), (expected, feature.path_m):
        distances_m = compute_segment_offsets(sample_polyline(first, 0.05), second)[0].min(axis=1)
        assert np.quantile(distances_m, 0.85) < tolerance_m
        assert distances_m.max() < 4 * tolerance_m


def assert_finds_paths(objects, paths, tolerance_m=0.15):
    assert len(objects) == len(paths)
    for path in np.array(paths, float):
        midpoint = sample_polyline(path, np.linalg.norm(path[-1] - path[0]) / 1.5)[1]
        nearest = min(objects, key=lambda item: np.linalg.norm(item.position_m - midpoint))
        assert_follows_path(nearest, path, tolerance_m)


def test_pipe_without_any_hit_gets_path_depth_and_footprint():
    result = examine_site(create_site(STRAIGHT, amplitude=2.5))
    (pipe,) = result.objects
    assert (pipe.kind, pipe.class_name, list(pipe.hits)) == ("linear", "target", [])
    assert pipe.score > 0.99
    assert_follows_path(pipe, STRAIGHT)
    np.testing.assert_allclose(pipe.path_m[:, 2], 0.6 + 0.04 * pipe.path_m[:, 1], atol=0.04)
    for line in result.coverage[1:-1]:
        (segment,) = (s for s in line.class_map if s.status is TraceStatus.TARGET)
        assert segment.start_m[0] < 2 + segment.start_m[1] / 5 < segment.end_m[0]
        assert segment.end_m[0] - segment.start_m[0] < 0.5


@pytest.mark.parametrize("angle_deg", [0, 37, 90, 200])
def test_right_angle_bend_is_one_feature_on_rotated_map_axes(angle_deg):
    def transform_positions(positions_m):
        return rotate_positions(positions_m, angle_deg) + np.array([5e5, 6e6])

    path = np.column_stack([transform_positions([(1.5, 0), (1.5, 3.4), (5, 3.4)]), [0.6] * 3])
    tracks = {name: transform_positions(xy) for name, xy in create_grid_tracks(5, 0.25).items()}
    (pipe,) = examine_site(create_site(path), tracks).objects
    assert_follows_path(pipe, path)


def test_corner_between_distant_lines_is_not_cut():
    path = [(1.5, 0, 0.6), (3.0, 3, 0.6), (1.5, 6, 0.6)]
    tracks = create_grid_tracks(6, 0.5, directions="x")
    (pipe,) = examine_site(create_site(path, amplitude=8), tracks).objects
    assert_follows_path(pipe, path, tolerance_m=0.06)


def test_watch_result_includes_linear_features(tmp_path):
    tracks = create_grid_tracks(3, 0.25, directions="x")
    for line in simulate_lines(create_site([(1.5, 0, 0.5), (1.5, 3, 0.5)]), tracks):
        sp.gpr.write(line, tmp_path / f"{line.name}.sgy")
    watch = sp.recognition.Watch(tmp_path, ListedDetector(), velocity_m_per_ns=0.1)
    watch.finish(grace_s=60)
    assert [item.kind for item in watch.result().objects] == ["linear"]


def test_crossing_pipes_at_one_depth_stay_two_features():
    paths = [[(1, 0, 0.6), (4, 5, 0.6)], [(4.5, 0, 0.6), (1.5, 5, 0.6)]]
    assert_finds_paths(examine_site(create_site(*paths)).objects, paths)


def test_branch_is_second_feature_that_ends_on_main_pipe():
    paths = [[(1, 0, 0.6), (1, 5, 0.6)], [(1, 2.4, 0.6), (5, 2.9, 0.6)]]
    objects = examine_site(create_site(*paths), create_grid_tracks(5, 0.25)).objects
    assert_finds_paths(objects, paths)
    branch = max(objects, key=lambda item: item.position_m[0])
    assert branch.path_m[:, 0].min() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("n_missing", [1, 3, 5])
def test_missing_lines_are_bridged_and_marked(n_missing, tmp_path):
    tracks = create_grid_tracks(5, 0.25, directions="x")
    for index in range(8, 8 + n_missing):
        del tracks[f"x{index:03}"]
    result = examine_site(create_site(STRAIGHT, amplitude=8), tracks)
    (pipe,) = result.objects
    assert pipe.bridged_length_m == pytest.approx(0.255 * (n_missing + 1), abs=0.05)
    sp.recognition.write_tables(tmp_path, result)
    with (tmp_path / "vertices.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:6] == ["object", "vertex", "x_m", "y_m", "depth_m", "elevation_m"]
    (index,) = (index for index, row in enumerate(rows) if row["bridged"] == "yes")
    gap_m = sorted(float(row["y_m"]) for row in rows[index : index + 2])
    assert gap_m == pytest.approx([1.75, 2 + 0.25 * n_missing], abs=0.05)


@pytest.mark.parametrize(("pitch_m", "spacing_m"), [(0.15, 0.05), (0.1, 0.1), (0.2, 0.1)])
def test_rebar_mat_stays_separate_bars(pitch_m, spacing_m):
    offsets_m = np.arange(0.13, 1.1, pitch_m)
    paths = [[(x, 0, 0.07), (x, 1.2, 0.07)] for x in offsets_m]
    paths += [[(0, y, 0.085), (1.2, y, 0.085)] for y in offsets_m]
    site = create_site(*paths, amplitude=15, frequency_mhz=1600, n_samples=80)
    objects = examine_site(site, create_grid_tracks(1.2, spacing_m, 0.005)).objects
    assert_finds_paths(objects, paths, 0.03)


def test_single_gps_track_that_covers_an_area():
    rng, distances_m = np.random.default_rng(0), np.linspace(0, 1, 2400)
    x_m = 2.5 + 2.5 * np.clip(1.1 * np.arcsin(np.sin(16 * np.pi * distances_m)) / 1.57, -1, 1)
    track_m = sample_polyline(np.column_stack([x_m, 5 * distances_m]), 0.04)
    (line,) = simulate_lines(create_site(STRAIGHT), {"walk": track_m})
    line = replace(line, x_m=line.x_m + rng.normal(0, 0.01, line.n_traces), dx_m=None)
    (pipe,) = examine_survey([line], ListedDetector(), velocity_m_per_ns=0.1).objects
    assert_follows_path(pipe, STRAIGHT)


def test_array_finds_pipe_but_not_stones():
    along_m = np.arange(0, 6, 0.04)
    tracks = {f"a:{i}": np.column_stack([along_m, 0 * along_m + 0.08 * i]) for i in range(32)}
    path = [(2, 0, 0.5), (2.6, 2.48, 0.5)]
    site = create_site(path, scatterers=[(4, 1.2, 0.7, 12), (5, 0.8, 0.4, 10)])
    (pipe,) = examine_site(site, tracks).objects
    assert_follows_path(pipe, path)


@pytest.mark.parametrize("seed", range(4))
def test_noise_layers_and_stones_give_no_feature(seed):
    stones = draw_scatterers(np.random.default_rng(seed), 5, 0.4) if seed else ()
    assert examine_site(Site(scatterers=stones, layer_amplitude=seed)).objects == []


def test_tiles_are_rejoined_at_their_seams(monkeypatch):
    monkeypatch.setattr(tracking, "_MAX_TILE_NODES", 500)
    path = [(0, 0.5, 0.6), (5, 4.5, 0.6)]
    (pipe,) = examine_site(create_site(path), create_grid_tracks(5, 0.25)).objects
    assert_follows_path(pipe, path)


def create_pipe_hit(index, class_name, score):
    x_m = 2 + index / 20
    trace, sample = x_m / 0.04, 16 + 64 * (0.6 + index / 100)
    box = trace - 8, trace + 8, sample - 4, sample + 8
    return Target(f"x{index:03}", class_name, score, trace, sample, *box, x_m, index / 4)


def test_feature_takes_its_hits_and_the_class_of_all_views():
    views = [
        create_pipe_hit(5, "void", 0.9),
        *(create_pipe_hit(i, "pipe", 0.3) for i in (8, 9, 12)),
    ]
    result = examine_site(create_site(STRAIGHT), detector=ListedDetector(views, ("pipe", "void")))
    (pipe,) = result.objects
    assert (pipe.class_name, list(pipe.hits)) == ("pipe", result.targets)


def test_feature_unknown_to_a_trained_model_is_unclassified():
    result = examine_site(create_site(STRAIGHT), detector=ListedDetector(classes=("mine",)))
    assert [item.class_name for item in result.objects] == ["unclassified"]
    assert result.class_names == ["mine", "unclassified"]


@pytest.mark.parametrize(("n_lines", "spacing_m"), [(3, 1.0), (9, 5.0)])
def test_few_or_distant_lines_link_collinear_hits(n_lines, spacing_m):
    along_m = np.arange(0, 4, 0.04)
    tracks = {
        f"x{i:03}": np.column_stack([along_m, 0 * along_m + i * spacing_m]) for i in range(n_lines)
    }
    hits = [
        replace(create_pipe_hit(0, "target", 0.9), line=name, y_m=xy[0, 1])
        for name, xy in tracks.items()
    ]
    site = create_site([(2, 0, 0.6), (2, 50, 0.6)])
    (pipe,) = examine_site(site, tracks, ListedDetector(hits)).objects
    assert len(pipe.hits) == n_lines
    assert pipe.length_m == pytest.approx((n_lines - 1) * spacing_m, rel=0.02)


def test_vertices_get_elevations_from_the_lines():
    lines = simulate_lines(create_site(STRAIGHT), create_grid_tracks(5, 0.25, directions="x"))
    lines = [replace(line, elevation_m=100 + 0.02 * line.y_m) for line in lines]
    (pipe,) = examine_survey(lines, ListedDetector(), velocity_m_per_ns=0.1).objects
    for vertex in pipe.vertices:
        assert vertex.elevation_m == pytest.approx(99.4 - 0.02 * vertex.y_m, abs=0.04)


def test_real_grid_gives_pipe_and_branch(real_data):
    directory = real_data / "radar" / "dzt"
    lines = sp.gpr.find_lines(
        directory / "grid_9x9m", geometry=directory / "grid_9x9m_geometry.csv"
    )
    pipe, *others = examine_survey(lines, ListedDetector()).objects
    expected = np.array([(8.1, 0, 0), (7.7, 1.4, 0), (7.5, 4.4, 0), (7.1, 7, 0), (6.6, 9, 0)])
    distances_m = compute_segment_offsets(sample_polyline(pipe.path_m, 0.05), expected)[0]
    assert pipe.length_m > 8
    assert distances_m.min(axis=1).max() < 0.25
    assert len(others) <= 5
    branch_m = np.array([(3.0, 5.1), (5.0, 5.6)])
    assert any(
        compute_segment_offsets(branch_m, o.path_m)[0].min(axis=1).max() < 0.3 for o in others
    )
