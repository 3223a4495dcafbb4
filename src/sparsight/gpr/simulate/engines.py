"""Validation of a scene and dispatch to its simulation engine."""

import numpy as np

from sparsight._core.checks import create_random_generator
from sparsight._core.errors import InputError
from sparsight.gpr.physics import LIGHT_SPEED_M_PER_NS
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.simulate.point_scatterers import check_point_scene, simulate_points
from sparsight.gpr.simulate.random_ground import get_stone_bounds_m
from sparsight.gpr.simulate.scene import Scene


def simulate_scene(
    scene: Scene, random_state: int | np.random.Generator | None = None, n_jobs: int | None = None
) -> list[Radargram]:
    """Simulate the lines of a scene's grid.

    Parameters
    ----------
    scene : Scene
        The scene to simulate.
    random_state : int, Generator or None
        Seeds the soil, the surface, the stones and the noise.
    n_jobs : int or None
        Number of threads; the result does not depend on it.

    Returns
    -------
    list of Radargram
        The lines, scaled so that the unshielded direct wave peaks at one.

    Notes
    -----
    The FDTD solver is the scheme of Yee (1966) with the magnetic field eliminated, in float32.
    Boundary cells average their materials by area, and metal is staircased. Convolutional perfectly
    matched layers bound a window that moves with the antennas, which snap to the nearest node.
    Cells may be at most an eighth of the shortest wavelength. Coupling, ringing and noise are
    applied afterwards.

    The source current is a Ricker pulse that peaks after 1.5 periods. The soil's permittivity is
    log-normal and exponentially correlated, the surface has a Gaussian correlation, and stones are
    unlabelled spheres.

    Examples
    --------
    >>> simulate_scene(Scene(), random_state=0)[0].data.shape
    (300, 192)
    """
    check_scene(scene)
    rng = create_random_generator(random_state)
    if scene.engine == "points":
        return simulate_points(scene, rng)
    from sparsight.gpr.simulate.fdtd import simulate_fdtd  # the points engine needs no Numba

    return simulate_fdtd(scene, rng, n_jobs)


def check_scene(scene: Scene) -> None:
    """Raise if a scene exceeds the size limits or its engine cannot simulate it.

    Parameters
    ----------
    scene : Scene
        The scene to simulate.
    """
    grid, radar = scene.grid, scene.radar
    _check_limit(radar.n_samples, 4096, "samples a trace")
    _check_limit(grid.n_lines, 10_000, "lines")
    _check_limit(grid.n_traces * radar.n_samples, 2e7, "samples a line")
    _check_limit(grid.n_traces * radar.n_samples * grid.n_lines, 2.5e8, "samples in all")
    _check_limit(
        max(grid.n_traces * grid.dx_m, grid.n_lines * grid.line_spacing_m), 1e6, "m a side"
    )
    _check_limit(len(scene.bodies), 10_000, "bodies")
    _check_limit(len(scene.ground.layers), 200, "layers")
    low, high = get_stone_bounds_m(scene)
    n_stones = scene.ground.stones_per_m3 * float(np.prod(high - low))
    _check_limit(n_stones, 1e6, "stones")
    n_bodies = len(scene.bodies) + n_stones * (scene.engine == "points")
    _check_limit(n_bodies * grid.n_lines * grid.n_traces, 1e10, "pairs of a body and a trace")
    direct_wave_end_ns = (
        radar.time_zero_ns + radar.period_ns + radar.separation_m / LIGHT_SPEED_M_PER_NS
    )
    if radar.duration_ns < direct_wave_end_ns:
        raise InputError(
            f"the record ends at {radar.duration_ns:.3g} ns, before the direct wave has passed "
            f"at {direct_wave_end_ns:.3g} ns; raise n_samples or dt_ns, "
            "and give frequency_mhz in MHz.",
            code="record-too-short",
        )
    if scene.engine == "points":
        check_point_scene(scene)
    else:
        from sparsight.gpr.simulate.layout import MeshLayout

        MeshLayout.from_scene(scene)


def _check_limit(count: float, limit: float, quantity: str) -> None:
    if not count <= limit:
        raise InputError(
            f"the scene has {count:,.0f} {quantity}, and the limit is {limit:,.0f}; check the "
            "units, or split it.",
            code="scene-too-large",
        )
