"""Engine-independent description of the ground and the survey."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import check_choice
from sparsight._core.errors import InputError
from sparsight.gpr.physics import LIGHT_SPEED_M_PER_NS, velocity_from_permittivity
from sparsight.gpr.radargram import Radargram

ENGINES = ("fdtd", "points")
_METAL_S_PER_M = 1e3


def _check_signs(owner: object, positive: Sequence[str], non_negative: Sequence[str] = ()) -> None:
    for name in (*positive, *non_negative):
        value = getattr(owner, name)
        if not (0 < value < np.inf or (value == 0 and name in non_negative)):
            bound = "above zero" if name in positive else "zero or more"
            raise InputError(
                f"{type(owner).__name__}.{name} must be {bound}, not {value}.",
                code="invalid-scene-value",
            )


def _check_range(owner: object, name: str, low: float, high: float) -> None:
    value = getattr(owner, name)
    if not low <= value <= high:
        raise InputError(
            f"{type(owner).__name__}.{name} must lie from {low:g} to {high:g}, not {value}.",
            code="invalid-scene-value",
        )


@dataclass(frozen=True)
class Material:
    """A non-magnetic medium. A metal is one of very high conductivity."""

    relative_permittivity: float
    conductivity_s_per_m: float = 0.0

    def __post_init__(self) -> None:
        _check_signs(self, ["relative_permittivity"], ["conductivity_s_per_m"])
        _check_range(self, "relative_permittivity", 1, 1e3)
        _check_range(self, "conductivity_s_per_m", 0, 1e9)

    @property
    def is_metal(self) -> bool:
        """Whether the medium is treated as a perfect conductor.

        Returns
        -------
        bool
            True from 1000 S/m.
        """
        return self.conductivity_s_per_m >= _METAL_S_PER_M

    @property
    def velocity_m_per_ns(self) -> float:
        """Low-loss phase velocity.

        Returns
        -------
        float
            Velocity in m/ns.
        """
        return float(velocity_from_permittivity(self.relative_permittivity))


@dataclass(frozen=True)
class Body:
    """A buried upright cylinder or, with `azimuth_deg`, an endless level pipe through (x, y).

    Attributes
    ----------
    class_name : str or None
        None for clutter, which gets no label.
    material : Material
    x_m, y_m, depth_m : float
        The middle of its top.
    radius_m : float
    height_m : float, optional
        By default its diameter.
    azimuth_deg : float, optional
        A pipe's direction, from the x axis towards the y axis.
    """

    class_name: str | None
    material: Material
    x_m: float
    y_m: float
    depth_m: float
    radius_m: float
    height_m: float | None = None
    azimuth_deg: float | None = None

    def __post_init__(self) -> None:
        _check_signs(self, ["depth_m", "radius_m"] + ["height_m"] * (self.height_m is not None))

    def compute_offsets_m(self, x_m: NDArray[np.float64], y_m: float) -> NDArray[np.float64]:
        """Compute the horizontal distance from points on a line to the body's axis.

        Parameters
        ----------
        x_m : ndarray of shape (points,)
            Coordinates along the line.
        y_m : float
            Coordinate of the line.

        Returns
        -------
        ndarray of shape (points,)
            The distances.
        """
        if self.azimuth_deg is None:
            return np.hypot(x_m - self.x_m, y_m - self.y_m)
        angle = np.radians(self.azimuth_deg)
        return np.abs((x_m - self.x_m) * np.sin(angle) - (y_m - self.y_m) * np.cos(angle))


@dataclass(frozen=True)
class Layer:
    """Level ground from `depth_m` down to the next layer."""

    depth_m: float
    material: Material

    def __post_init__(self) -> None:
        _check_signs(self, ["depth_m"])


@dataclass(frozen=True)
class Ground:
    """The soil, the unevenness of its surface, and the stones scattered through it.

    Attributes
    ----------
    soil : Material
        From the surface down to the first layer.
    roughness_m : float
        The standard deviation of the surface's height.
    correlation_length_m : float
        Of the surface and of the permittivity.
    stones_per_m3, stone_radius_m, stone
        How many stones, their median radius and their material.
    permittivity_spread : float
        The standard deviation of the permittivity over its mean, in every layer.
    layers : sequence of Layer
    """

    soil: Material = Material(6.0, 0.01)
    roughness_m: float = 0.0
    correlation_length_m: float = 0.2
    stones_per_m3: float = 0.0
    stone_radius_m: float = 0.01
    stone: Material = Material(8.0)
    permittivity_spread: float = 0.0
    layers: Sequence[Layer] = ()

    def __post_init__(self) -> None:
        _check_signs(
            self, ["correlation_length_m", "stone_radius_m"], ["roughness_m", "stones_per_m3"]
        )
        _check_range(self, "permittivity_spread", 0, 1)
        if len({layer.depth_m for layer in self.layers}) < len(self.layers):
            raise InputError(
                "two layers have one depth_m; give each the depth of its own top.",
                code="duplicate-layer",
            )

    @property
    def strata(self) -> list[tuple[float, float, Material]]:
        """The soil and the layers, from the top down.

        Returns
        -------
        list of (float, float, Material)
            Top depth, bottom depth and material.
        """
        layers = sorted(self.layers, key=lambda layer: layer.depth_m)
        tops_m = [layer.depth_m for layer in layers]
        materials = [self.soil, *(layer.material for layer in layers)]
        return list(zip([0.0, *tops_m], [*tops_m, np.inf], materials, strict=True))


@dataclass(frozen=True)
class Radar:
    """A Ricker pulse, and the two antennas that send and receive it.

    Attributes
    ----------
    frequency_mhz, dt_ns, n_samples
    noise : float
        Its standard deviation, relative to the peak of the unshielded direct wave.
    height_m : float
        Above the mean surface.
    separation_m : float
        Along the line. A trace's position is midway between the antennas.
    coupling : float
        The fraction of the direct wave through the air that passes the shielding.
    ringing : float
        The fraction of the signal that returns, inverted, every `ringing_ns`.
    ringing_ns : float, optional
        By default half a period.
    """

    frequency_mhz: float = 1500.0
    dt_ns: float = 0.04
    n_samples: int = 192
    noise: float = 0.0
    height_m: float = 0.0
    separation_m: float = 0.0
    coupling: float = 1.0
    ringing: float = 0.0
    ringing_ns: float | None = None

    def __post_init__(self) -> None:
        _check_signs(self, ["frequency_mhz", "dt_ns", "n_samples"], ["height_m", "separation_m"])
        _check_signs(self, ["ringing_ns"] * (self.ringing_ns is not None))
        _check_range(self, "frequency_mhz", 5, 1e5)
        _check_range(self, "noise", 0, 100)
        _check_range(self, "coupling", 0, 1)
        _check_range(self, "ringing", 0, 0.95)
        if self.period_ns < 5 * self.dt_ns:
            raise InputError(
                f"Radar.dt_ns of {self.dt_ns:g} would alias a {self.frequency_mhz:g} MHz pulse; "
                f"use at most {self.period_ns / 5:.3g}.",
                code="aliased-pulse",
            )

    @property
    def period_ns(self) -> float:
        """Period at the centre frequency.

        Returns
        -------
        float
            The period in ns.
        """
        return 1e3 / self.frequency_mhz

    @property
    def time_zero_ns(self) -> float:
        """Time of the source current's peak.

        Returns
        -------
        float
            1.5 periods, so that the whole pulse is recorded.
        """
        return 1.5 * self.period_ns

    @property
    def duration_ns(self) -> float:
        """Length of the record.

        Returns
        -------
        float
            The time window in ns.
        """
        return self.n_samples * self.dt_ns


@dataclass(frozen=True)
class Grid:
    """Parallel lines along x, the first at `first_y_m`."""

    n_traces: int = 300
    dx_m: float = 0.01
    n_lines: int = 1
    line_spacing_m: float = 0.1
    first_y_m: float = 0.0

    def __post_init__(self) -> None:
        _check_signs(self, ["n_traces", "dx_m", "n_lines", "line_spacing_m"])

    @property
    def x_m(self) -> NDArray[np.float64]:
        """Trace coordinates.

        Returns
        -------
        ndarray of shape (n_traces,)
            The x of each trace.
        """
        return np.arange(self.n_traces, dtype=np.float64) * self.dx_m

    @property
    def y_m(self) -> NDArray[np.float64]:
        """Line coordinates.

        Returns
        -------
        ndarray of shape (n_lines,)
            The y of each line.
        """
        return self.first_y_m + np.arange(self.n_lines, dtype=np.float64) * self.line_spacing_m


@dataclass(frozen=True)
class Mesh:
    """The cells of the FDTD engine, and the window that moves with the antennas.

    Attributes
    ----------
    cell_m : float, optional
        By default about a twenty-fifth of the wavelength in the slowest material.
    reach_m, depth_m : float, optional
        How far the window extends to each side of a trace, and below the surface. By default as
        far as an echo can return from within the record. Less is faster, and loses those echoes.
    """

    cell_m: float | None = None
    reach_m: float | None = None
    depth_m: float | None = None

    def __post_init__(self) -> None:
        _check_signs(self, [name for name, value in vars(self).items() if value is not None])


@dataclass(frozen=True)
class Scene:
    """Everything that a simulation needs except its random seed.

    `engine` is "points", which is fast and rough, or "fdtd", which solves Maxwell's equations in
    the vertical slice under each line.
    """

    bodies: Sequence[Body] = ()
    ground: Ground = field(default_factory=Ground)
    radar: Radar = field(default_factory=Radar)
    grid: Grid = field(default_factory=Grid)
    name: str = "simulated"
    engine: str = "points"
    mesh: Mesh = field(default_factory=Mesh)

    def __post_init__(self) -> None:
        check_choice(self.engine, "engine", ENGINES)

    def compute_reflection_time_ns(self, depth_m: float) -> float:
        """Compute the straight-ray arrival time of a reflection.

        Parameters
        ----------
        depth_m : float
            Depth of the reflector.

        Returns
        -------
        float
            Time from the start of the record.
        """
        path_m = self.radar.height_m + depth_m
        one_way_ns = self.radar.height_m / LIGHT_SPEED_M_PER_NS + sum(
            (min(bottom_m, depth_m) - top_m) / material.velocity_m_per_ns
            for top_m, bottom_m, material in self.ground.strata
            if top_m < depth_m
        )
        obliquity = float(np.hypot(1, self.radar.separation_m / 2 / path_m))
        return self.radar.time_zero_ns + 2 * one_way_ns * obliquity

    def get_line_name(self, index: int) -> str:
        """Return the name of a line of the grid.

        Parameters
        ----------
        index : int
            Zero-based line index.

        Returns
        -------
        str
            The scene's name with a zero-padded line number.
        """
        return f"{self.name}_{index + 1:0{len(str(self.grid.n_lines))}}"

    def create_radargram(self, index: int, data: NDArray[np.floating]) -> Radargram:
        """Attach the scene's sampling and geometry to simulated traces.

        Parameters
        ----------
        index : int
            Zero-based line index.
        data : ndarray of shape (traces, samples)
            The engine's output.

        Returns
        -------
        Radargram
            The line.
        """
        return Radargram(
            data,
            dt_ns=self.radar.dt_ns,
            dx_m=self.grid.dx_m,
            name=self.get_line_name(index),
            antenna_mhz=self.radar.frequency_mhz,
            antenna_separation_m=self.radar.separation_m or None,
            antenna_height_m=self.radar.height_m or None,
            time_zero_ns=self.radar.time_zero_ns,
            x_m=self.grid.x_m,
            y_m=np.full(self.grid.n_traces, self.grid.y_m[index]),
        )
