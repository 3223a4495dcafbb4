"""Depth and velocity against known truth, and across outputs. See docs/benchmarks/radar.md.

python benchmarks/depth.py full-wave [--tuning] [--cache DIR]   # 220 simulated scenes
python benchmarks/depth.py gprmax | agreement | repeats         # files in SPARSIGHT_DATA
"""

import argparse
import json
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import get_data_directory, print_header, print_row
from depth_scenes import TEST_SEEDS, TUNING_SEEDS, load_scene

import sparsight as sp
from sparsight.gpr.depth.picking import pick_reflection
from sparsight.gpr.processing.direct_wave import pick_direct_wave_sample
from sparsight.gpr.velocity.diffractions import find_diffractions
from sparsight.gpr.velocity.section import prepare_section
from sparsight.recognition import PretrainedDetector, UnlabelledDetector, examine_survey
from sparsight.viewer.depth_options import DepthOptions
from sparsight.viewer.session import ViewerSession

SLAB, GRID = "radar/dzt/rebar_lab", "radar/dzt/grid_9x9m"
CLEANING = ["dewow", "correct_time_zero", "remove_background"]
PRESETS = {
    "As recorded": [],
    "Standard": [*CLEANING, "gain"],
    "Layers kept": [*CLEANING[:2], "gain"],
    "Less noise": [*CLEANING, "bandpass", "gain"],
    "AGC": [*CLEANING, ("gain", {"method": "agc"})],
    "Migrated": [*CLEANING, "migrate", "gain"],
    "Migrated, no gain": [*CLEANING, "migrate"],
}
"""The viewer's preset recipes, and migration without gain."""


def compute_baseline_depths_m(scene, target):
    """Half the time after the direct wave, times the nominal, mesh and curvature velocity."""
    line = scene.line
    # Without a separation, the pick is the uncorrected envelope peak.
    model = sp.gpr.create_depth_model(replace(line, antenna_separation_m=None))
    width = target.trace_end - target.trace_start
    pick = pick_reflection(line, model, target.trace, width, target.sample_start, target.sample)
    time_ns = (pick.sample - pick_direct_wave_sample(line)) * line.dt_ns
    section = prepare_section(line)
    diffractions = find_diffractions(section)
    slope = diffractions.compute_slopes(section.surface_row)[diffractions.power.argmax()]
    apparent_velocity = 2 * line.dx_m / (slope * section.line.dt_ns)
    return (
        np.array([scene.velocity_m_per_ns, scene.mesh_velocity_m_per_ns, apparent_velocity])
        * time_ns
        / 2
    )


def measure_scene(detector, scene):
    """Depth errors and half-widths in metres: at each velocity, and then of the baselines."""
    result = examine_survey([scene.line], detector, min_score=0)
    offset_traces = scene.wavelength_m / scene.line.dx_m
    nearby = [t for t in result.targets if abs(t.trace - scene.line.n_traces // 2) < offset_traces]
    if not nearby:
        return np.tile([np.inf, 0], (6, 1))
    estimated = nearby[0]  # the highest score, even if it is a multiple
    given = [
        sp.recognition.convert_target_depths([estimated], result.site.with_velocity(velocity))[0]
        for velocity in (scene.velocity_m_per_ns, scene.mesh_velocity_m_per_ns)
    ]
    rows = [
        (np.inf, 0) if t.depth_m is None else (t.depth_m - scene.depth_m, t.depth_uncertainty_m)
        for t in (*given, estimated)
    ]
    baselines_m = compute_baseline_depths_m(scene, estimated)
    return np.array(rows + [(depth_m - scene.depth_m, np.nan) for depth_m in baselines_m])


def report_full_wave(detector, seeds, cache_directory, refinement):
    scenes = [load_scene(seed, cache_directory, refinement) for seed in seeds]
    errors_m, half_widths_m = np.array([measure_scene(detector, scene) for scene in scenes]).T
    depths_m = np.array([scene.depth_m for scene in scenes])
    wavelengths_m = np.array([scene.wavelength_m for scene in scenes])
    is_metal = np.array([scene.material == "metal" for scene in scenes])
    ratios = depths_m / wavelengths_m
    groups = {
        "all": ratios > 0,
        "under 1.5 wavelengths": ratios < 1.5,
        "over 4 wavelengths": ratios > 4,
        "metal": is_metal,
        "plastic": ~is_metal,
    }
    print(f"{len(scenes)} scenes; no depth in {np.isinf(errors_m[2]).sum()}, counted as failures.")
    print_header(
        *("velocity", "scenes", "count", "median error, %", "in wavelengths", "median bias, %"),
        *("interval covers, %", "median half-width, %"),
    )
    names = ["nominal", "the mesh's", "estimated"]
    names += [f"baseline, {name}" for name in names]
    for name, error_m, half_width_m in zip(names, errors_m, half_widths_m, strict=True):
        for group, mask in list(groups.items())[: 1 if "baseline" in name else None]:
            error, half_width = (100 * v[mask] / depths_m[mask] for v in (error_m, half_width_m))
            print_row(
                *(name, group, mask.sum(), np.median(np.abs(error))),
                *(np.median(np.abs(error_m / wavelengths_m)[mask]), np.median(error)),
                *(100 * np.mean(np.abs(error) <= half_width), np.median(half_width)),
            )


def report_gprmax(detector):
    """Both files model a cylinder whose top is 80 mm deep, at permittivity 6."""
    directory, velocity = (
        get_data_directory() / "radar/gprmax",
        sp.gpr.velocity_from_permittivity(6),
    )
    (b_scan,) = sp.gpr.find_lines(directory / "bscan", dx_m=0.002)
    print_header("file", "picked by", "depth, mm", "95% half-width, mm")
    result = examine_survey(
        [b_scan], detector, velocity_m_per_ns=velocity, antenna_separation_m=0.04
    )
    for target in result.targets[:1]:
        print_row("B-scan", "detect", 1e3 * target.depth_m, 1e3 * target.depth_uncertainty_m)
    model = result.site.depth_models[b_scan.name]
    time_ns = pick_reflection(b_scan.read(), model, 30, 60, 420, 480).time_ns
    depth_m = model.convert_time_to_depth_m(time_ns)
    print_row("B-scan", "a box", 1e3 * depth_m, 1e3 * model.compute_uncertainty_m(time_ns))
    a_scan = sp.gpr.read(next((directory / "ascan").iterdir()))
    model = sp.gpr.create_depth_model(a_scan, velocity)
    time_ns = model.compute_time_ns(400 + sp.gpr.envelope(a_scan).data[0, 400:].argmax())
    depth_m = model.convert_time_to_depth_m(time_ns)
    print_row("A-scan", "envelope peak", 1e3 * depth_m, 1e3 * model.compute_uncertainty_m(time_ns))


def find_real_surveys():
    directory = get_data_directory()
    grid = sp.gpr.find_lines(directory / GRID, geometry=directory / f"{GRID}_geometry.csv")
    return {"slab": sp.gpr.find_lines(directory / SLAB, line_spacing_m=0.1), "grid": grid}


def measure_axis_errors(target, processed, site, viewer, slice_axis, directory):
    """Differences from a target's sample, at its depth on each axis, and of the envelope peak."""
    model, columns = site.depth_models[target.line], np.arange(processed.n_samples)
    sp.gpr.write(processed, directory / "line.sgy")
    written_model = sp.gpr.create_depth_model(sp.gpr.read(directory / "line.sgy"), model.velocity)
    image = viewer.load_image(target.line, False)
    axes = viewer.velocity.compute_vertical_axes(
        target.line, image.depth_model, image.metadata.n_samples
    )
    down_to_target = replace(slice_axis, thickness=target.depth_m, count=1)
    slice_column = down_to_target.convert_to_columns(processed, model)[1, 0]
    column = np.interp(target.sample, processed.sample_indices, columns)
    width, top = target.trace_end - target.trace_start, column - model.period_ns / model.dt_ns / 2
    return np.abs(
        [
            written_model.compute_sample(target.depth_m) - column,
            np.interp(target.depth_m, *axes["depth_knots"][::-1]) - target.sample,
            slice_column - column,
            pick_reflection(processed, model, target.trace, width, top, column).sample
            - target.sample,
        ]
    )


def measure_export_error_m(result, sources, directory):
    """The largest difference between the depths of targets.csv and targets.geojson."""
    sp.report.write_results(directory, result, sources, exports=["geojson"])
    features = json.loads((directory / "targets.geojson").read_text("utf-8"))["features"]
    exported = sorted(feature["properties"]["depth_m"] for feature in features)
    listed = sorted(t.depth_m for t in sp.recognition.read_targets(directory / "targets.csv"))
    return np.abs(np.subtract(exported, listed)).max()


def report_agreement(detector, max_targets=14):
    """Compare each strong target's depth with every output, under every preset recipe."""
    print_header(
        *("survey", "recipe", "targets", "largest difference in samples: processed file"),
        *("viewer", "slices", "envelope peak", "its median"),
    )
    for name, sources in find_real_surveys().items():
        result, by_name = examine_survey(sources, detector), {s.name: s for s in sources}
        site, targets = result.site, sorted(result.targets, key=lambda t: -t.score)[:max_targets]
        slice_axis = sp.gpr.compute_slices(sources[:1], site=site, migration="none").axis
        options = DepthOptions(site.velocity.velocity_m_per_ns, None, 0.0, None)
        with tempfile.TemporaryDirectory() as temporary:
            for index, (preset, steps) in enumerate(PRESETS.items()):
                recipe, directory = sp.gpr.Recipe(steps), Path(temporary) / str(index)
                viewer_recipe = recipe.with_default_velocity(options.velocity_m_per_ns)
                viewer = ViewerSession(
                    sources, directory / "labels.csv", viewer_recipe, None, options
                )
                processed = {
                    line: site.apply_recipe(recipe, by_name[line].read())
                    for line in {target.line for target in targets}
                }
                errors = np.array(
                    [
                        measure_axis_errors(
                            t, processed[t.line], site, viewer, slice_axis, directory
                        )
                        for t in targets
                    ]
                )
                print_row(name, preset, len(targets), *errors.max(axis=0), np.median(errors[:, 3]))
            error_m = measure_export_error_m(result, sources, Path(temporary) / "results")
            print_row(name, f"GeoJSON differs by at most {error_m:.2g} m")


def reverse_traces(line):
    """The line as if it had been recorded in the other direction."""
    positions = {name: getattr(line, name) for name in ("x_m", "y_m")}
    reversed_positions = {name: v[::-1] for name, v in positions.items() if v is not None}
    return replace(line, data=line.data[::-1], **reversed_positions)


def report_repeats(detector):
    surveys = {name: [s.read() for s in sources] for name, sources in find_real_surveys().items()}
    grid = surveys["grid"]
    subsets = {"all": grid, "x": grid[:46], "y": grid[46:]}
    subsets |= {"x, first half": grid[:23], "x, second half": grid[23:46]}
    subsets |= {"y, first half": grid[46:69], "y, second half": grid[69:]}
    print_header("lines of the grid", "velocity")
    for name, lines in subsets.items():
        print_row(name, sp.gpr.fit_site_model(lines).describe_velocity())
    print_header("reversed", "velocity", "targets", "in both", "largest change, samples", "over 1")
    for name, lines in surveys.items():
        forward, backward = (
            examine_survey(lines, detector),
            examine_survey(list(map(reverse_traces, lines)), detector),
        )
        last_traces, changes = {line.name: line.n_traces - 1 for line in lines}, []
        for target in forward.targets:
            model = forward.site.depth_models[target.line]
            period = model.period_ns / model.dt_ns
            matches = [
                other
                for other in backward.targets
                if other.line == target.line
                and abs(last_traces[other.line] - other.trace - target.trace)
                < (target.trace_end - target.trace_start) / 4
                and abs(other.sample_start - target.sample_start) < period / 2
            ]
            if matches:
                changes.append(np.ptp(model.compute_sample([target.depth_m, matches[0].depth_m])))
        velocities = (f"{r.site.velocity.velocity_m_per_ns:.5f}" for r in (forward, backward))
        counts = len(forward.targets), len(changes)
        print_row(
            name, " / ".join(velocities), *counts, max(changes), np.sum(np.array(changes) > 1)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["full-wave", "gprmax", "agreement", "repeats"])
    parser.add_argument("--tuning", action="store_true", help="Use the scenes kept for tuning.")
    parser.add_argument("--focusing", action="store_true", help="Use the focusing detector.")
    parser.add_argument("--refinement", type=int, default=1, help="Divide the cell size by this.")
    parser.add_argument("--cache", default=Path(tempfile.gettempdir()) / "depth_scenes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sp.SparsightWarning)
    detector = UnlabelledDetector() if arguments.focusing else PretrainedDetector()
    if arguments.part == "full-wave":
        report_full_wave(
            detector,
            TUNING_SEEDS if arguments.tuning else TEST_SEEDS,
            arguments.cache,
            arguments.refinement,
        )
    else:
        {"gprmax": report_gprmax, "agreement": report_agreement, "repeats": report_repeats}[
            arguments.part
        ](detector)
