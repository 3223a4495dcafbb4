"""Velocity estimates, of one hyperbola and of a whole site."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from sparsight._core.text.names import format_count


class VelocitySource(StrEnum):
    """Where a velocity comes from."""

    GIVEN = "given"
    KNOWN_DEPTHS = "known-depths"
    HYPERBOLAS = "hyperbolas"
    LINE_HYPERBOLAS = "line-hyperbolas"
    """Hyperbolas of one line, which contradict the site velocity."""


@dataclass(frozen=True, eq=False)
class VelocityEstimate:
    """The mean velocity of the ground above the targets.

    Attributes
    ----------
    velocity_m_per_ns : float
        The estimate.
    uncertainty_m_per_ns : float
        One standard error. It is zero for a given velocity.
    traces, times_ns, velocities_m_per_ns : ndarray of shape (observations,)
        The stored trace, two-way time and velocity of each hyperbola or known depth that
        supports the estimate.
    source : VelocitySource
        The kind of evidence.
    """

    velocity_m_per_ns: float
    uncertainty_m_per_ns: float = 0.0
    traces: NDArray[np.float64] = field(default_factory=lambda: np.empty(0), repr=False)
    times_ns: NDArray[np.float64] = field(default_factory=lambda: np.empty(0), repr=False)
    velocities_m_per_ns: NDArray[np.float64] = field(
        default_factory=lambda: np.empty(0), repr=False
    )
    source: VelocitySource = VelocitySource.GIVEN

    def __str__(self) -> str:
        if self.source == VelocitySource.GIVEN:
            return f"{self.velocity_m_per_ns:.4g} m/ns (given)"
        count = len(self.times_ns)
        noun = "known depth" if self.source == VelocitySource.KNOWN_DEPTHS else "hyperbola"
        scope = " on this line" if self.source == VelocitySource.LINE_HYPERBOLAS else ""
        return (
            f"{self.velocity_m_per_ns:.4f} +/- {self.uncertainty_m_per_ns:.4f} m/ns "
            f"(standard error; from {format_count(count, noun)}{scope})"
        )


@dataclass(frozen=True)
class HyperbolaFit:
    """The velocity that one hyperbola implies.

    Attributes
    ----------
    line_name : str
        The line that it lies on.
    trace : float
        Stored trace index of the apex.
    time_ns, period_ns : float
        Two-way time of the apex, and the period of the pulse.
    velocity_m_per_ns, relative_error : float
        Posterior mean and relative standard deviation, marginalised over the object's radius.
    probability : float
        Prior probability that the curve is a diffraction and not clutter.
    position_m, heading : tuple of float
        Map coordinates of the apex and the unit vector along the line; NaN if unknown.
    weight : float
        Exponent of its likelihood; below one if other lines show the same object.
    """

    line_name: str
    trace: float
    time_ns: float
    period_ns: float
    velocity_m_per_ns: float
    relative_error: float
    probability: float
    position_m: tuple[float, float] = (np.nan, np.nan)
    heading: tuple[float, float] = (np.nan, np.nan)
    weight: float = 1.0
