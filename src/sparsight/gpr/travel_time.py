"""Ray travel times between a pair of antennas and a buried object. All arguments broadcast."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.gpr.physics import LIGHT_SPEED_M_PER_NS

_BISECTIONS = 24
_DEPTH_ITERATIONS = 12


def compute_two_way_time_ns(
    depth_m: ArrayLike,
    velocity_m_per_ns: ArrayLike,
    separation_m: ArrayLike = 0.0,
    height_m: float = 0.0,
    offset_m: ArrayLike = 0.0,
) -> NDArray[np.float64]:
    """Compute the time from the transmitter to a buried point and on to the receiver.

    Parameters
    ----------
    depth_m : array_like
        Depth of the point below the surface.
    velocity_m_per_ns : array_like
        Velocity of the ground.
    separation_m : array_like
        Distance between the antennas, along the line.
    height_m : float
        Air gap under the antennas. Rays are refracted at the surface.
    offset_m : array_like
        Horizontal distance from the antennas' midpoint to the point.

    Returns
    -------
    ndarray
        The two-way time.

    Examples
    --------
    >>> float(compute_two_way_time_ns(0.4, 0.1, separation_m=0.6))
    10.0
    """
    return sum(
        (
            _compute_one_way_time_ns(
                np.abs(np.add(offset_m, np.multiply(separation_m, side / 2))),
                np.asarray(depth_m, float),
                np.asarray(velocity_m_per_ns, float),
                height_m,
            )
            for side in (-1, 1)
        ),
        np.zeros(()),
    )


def invert_two_way_time_m(
    time_ns: ArrayLike,
    velocity_m_per_ns: ArrayLike,
    separation_m: ArrayLike = 0.0,
    height_m: float = 0.0,
) -> NDArray[np.float64]:
    """Compute the depth of a point under the antennas' midpoint from its two-way time.

    Parameters
    ----------
    time_ns : array_like
        Two-way time from time zero.
    velocity_m_per_ns : array_like
        Velocity of the ground.
    separation_m, height_m : array_like and float
        As in `compute_two_way_time_ns`.

    Returns
    -------
    ndarray
        The depth; zero for times before the reflection from the surface.
    """
    time_ns, velocity = np.asarray(time_ns, float), np.asarray(velocity_m_per_ns, float)
    path_m = np.maximum(time_ns, 0) * velocity / 2
    if not height_m:
        return np.sqrt(np.maximum(path_m**2 - np.square(separation_m) / 4, 0))
    # Refraction keeps rays in the ground steep, so the derivative stays near 2 / velocity.
    depth_m = path_m
    for _ in range(_DEPTH_ITERATIONS):
        error_ns = compute_two_way_time_ns(depth_m, velocity, separation_m, height_m) - time_ns
        depth_m = np.maximum(depth_m - error_ns * velocity / 2, 0)
    return depth_m


def _compute_length(horizontal_m: ArrayLike, vertical_m: ArrayLike) -> NDArray[np.float64]:
    """Compute `numpy.hypot` without its guard against overflow, which takes most of its time."""
    return np.sqrt(np.square(horizontal_m) + np.square(vertical_m))


def _compute_one_way_time_ns(
    offset_m: NDArray[np.float64],
    depth_m: NDArray[np.float64],
    velocity: NDArray[np.float64],
    height_m: float,
) -> NDArray[np.float64]:
    if not height_m:
        return _compute_length(offset_m, depth_m) / velocity
    # Snell's law, by bisection on the point at which the ray enters the ground.
    entry_m, step_m = offset_m / 2, offset_m / 4
    for _ in range(_BISECTIONS):
        air_m, ground_m = (
            _compute_length(entry_m, height_m),
            _compute_length(offset_m - entry_m, depth_m),
        )
        mismatch = (
            offset_m - entry_m
        ) * air_m / velocity - entry_m * ground_m / LIGHT_SPEED_M_PER_NS
        entry_m, step_m = entry_m + np.sign(mismatch) * step_m, step_m / 2
    return air_m / LIGHT_SPEED_M_PER_NS + ground_m / velocity
