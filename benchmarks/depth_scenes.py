"""Full-wave scenes with one pipe of known depth, for benchmarks/depth.py.

Every length is drawn in wavelengths of the ground. A scene is symmetric about its pipe, so only
one half of the line is simulated. Past an offset of 0.7 depths plus 2.5 wavelengths the scattered
field is tapered to zero, and the line continues over empty ground.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sparsight import gpr
from sparsight.gpr import simulate as sim
from sparsight.gpr.simulate.stepping import compute_time_step_ns

TUNING_SEEDS, TEST_SEEDS = range(120), range(1000, 1220)
CELLS_PER_WAVELENGTH, CELLS_PER_TRACE, SAMPLES_PER_PERIOD = 24, 4, 24
MATERIALS = {
    "metal": sim.Material(1.0, 1e7),
    "solid plastic": sim.Material(2.6),
    "empty plastic pipe": sim.Material(1.0),
}
PIPE_WALL, WALL_FRACTION = sim.Material(3.0), 0.15


@dataclass(frozen=True)
class DepthScene:
    """A simulated line, without a header time zero, and the truth about its pipe."""

    line: gpr.Radargram
    material: str
    depth_m: float
    radius_m: float
    velocity_m_per_ns: float
    wavelength_m: float
    height_m: float
    mesh_velocity_m_per_ns: float


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_scene(seed):
    """Draw the half scene of a seed, with the pipe under the first trace, and its material."""
    rng = np.random.default_rng(seed)
    frequency_mhz, permittivity = draw_log_uniform(rng, 200, 2600), draw_log_uniform(rng, 4.5, 20)
    period_ns = 1e3 / frequency_mhz
    wavelength_m = float(gpr.velocity_from_permittivity(permittivity)) * period_ns
    cell_m = wavelength_m / CELLS_PER_WAVELENGTH
    depth_m = wavelength_m * draw_log_uniform(rng, 0.5, 10)
    radius_m = wavelength_m * draw_log_uniform(rng, 0.05, 0.5)
    material = str(rng.choice(list(MATERIALS), p=[0.5, 0.25, 0.25]))
    loss_tangent = draw_log_uniform(rng, 0.005, 0.05)
    soil = sim.Material(permittivity, loss_tangent * permittivity * frequency_mhz * 5.563e-5)
    bodies = [sim.Body("pipe", MATERIALS[material], 0.0, 0.0, depth_m, radius_m, None, 90)]
    if material == "empty plastic pipe":
        wall_m = WALL_FRACTION * radius_m
        bore = replace(bodies[0], depth_m=depth_m + wall_m, radius_m=radius_m - wall_m)
        bodies = [replace(bodies[0], material=PIPE_WALL), bore]
    separation_m = cell_m * int(rng.choice([4, 8, 14, 20, 26]))
    max_offset_m = 0.7 * depth_m + 2.5 * wavelength_m
    max_range_m = np.hypot(depth_m, max_offset_m) + radius_m
    n_samples = int(SAMPLES_PER_PERIOD * (2 * max_range_m / wavelength_m + 3))
    radar = sim.Radar(
        frequency_mhz,
        period_ns / SAMPLES_PER_PERIOD,
        n_samples,
        height_m=cell_m * int(rng.choice([0, 1, 2])),
        separation_m=separation_m,
    )
    dx_m = CELLS_PER_TRACE * cell_m
    mesh = sim.Mesh(
        cell_m, max_offset_m + radius_m + wavelength_m, depth_m + 2 * radius_m + wavelength_m / 2
    )
    grid = sim.Grid(int(max_offset_m / dx_m) + 1, dx_m)
    return sim.Scene(bodies, sim.Ground(soil), radar, grid, f"s{seed}", "fdtd", mesh), material


def compute_mesh_velocity(scene, echo):
    """The vertical group velocity of the Yee scheme, at the RMS frequency of a noise-free echo."""
    power = np.abs(np.fft.rfft(echo)) ** 2
    frequencies_ghz = np.fft.rfftfreq(len(echo), scene.radar.dt_ns)
    frequency_ghz = np.sqrt(np.average(frequencies_ghz**2, weights=power))
    velocity, cell_m = scene.ground.soil.velocity_m_per_ns, scene.mesh.cell_m
    step_ns = compute_time_step_ns(cell_m)
    time_phase = np.pi * frequency_ghz * step_ns
    space_phase = np.arcsin(cell_m / (velocity * step_ns) * np.sin(time_phase))
    return float(velocity * np.cos(space_phase) / np.cos(time_phase))


def load_scene(seed, cache_directory, refinement=1):
    """Simulate a seed's line on cells `refinement` times smaller, or read it from the cache."""
    scene, material = draw_scene(seed)
    scene = replace(scene, mesh=replace(scene.mesh, cell_m=scene.mesh.cell_m / refinement))
    path = Path(cache_directory) / f"scene{seed}{f'x{refinement}' * (refinement > 1)}.npy"
    if not path.exists():
        empty = replace(scene, bodies=[], grid=replace(scene.grid, n_traces=1))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.vstack([sim.simulate_scene(s, 0, 1)[0].data for s in (empty, scene)]))
    background, *traces = np.load(path)
    taper = np.sin(np.pi / 2 * np.minimum(4 * np.linspace(1, 0, len(traces)), 1)) ** 2
    half = np.pad((traces - background) * taper[:, None], ((0, len(traces)), (0, 0)))
    rng = np.random.default_rng([seed, 1])
    scattered = np.vstack([half[:0:-1], half])
    noise = np.abs(scattered).max() / draw_log_uniform(rng, 8, 60)
    data = background + scattered + noise * rng.standard_normal(scattered.shape)
    radar, pipe = scene.radar, scene.bodies[0]
    line = gpr.Radargram(
        data.astype(np.float32),
        radar.dt_ns,
        scene.grid.dx_m,
        scene.name,
        radar.frequency_mhz,
        radar.separation_m,
    )
    velocity = scene.ground.soil.velocity_m_per_ns
    wavelength_m = velocity * radar.period_ns
    return DepthScene(
        line,
        material,
        pipe.depth_m,
        pipe.radius_m,
        velocity,
        wavelength_m,
        radar.height_m,
        compute_mesh_velocity(scene, half[0]),
    )
