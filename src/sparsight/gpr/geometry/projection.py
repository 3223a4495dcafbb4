"""Map projection of geographic coordinates."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.geometry.crs import (
    check_crs_suits_site,
    convert_to_geographic,
    create_transformer,
)
from sparsight.gpr.radargram import Radargram

_WGS84_SEMI_MAJOR_AXIS_M = 6378137.0
_WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3
_INVERSION_STEPS = 6


def project(line: Radargram, crs: str | tuple[float, float] = "local") -> Radargram:
    """Project the GPS positions of a line to `x_m` and `y_m`.

    Parameters
    ----------
    line : Radargram
        Line with `latitude_deg` and `longitude_deg`.
    crs : str or (float, float), default "local"
        "local" for metres east and north of the first trace, the latitude and longitude of another
        origin, or a projected coordinate reference system in metres such as "EPSG:32632", which
        requires pyproj and must suit the site.

    Returns
    -------
    Radargram
        The line with `x_m` and `y_m`.

    Notes
    -----
    A system is refused if it distorts lengths at the site by over 1%, or if the site is over 15
    degrees outside its area of use. The message names the site's UTM zone.

    Examples
    --------
    >>> degrees = np.array([0.0, 0.001])
    >>> line = Radargram(np.zeros((2, 8)), latitude_deg=degrees, longitude_deg=degrees)
    >>> project(line).x_m.round(1).tolist()
    [0.0, 111.3]
    """
    if line.latitude_deg is None and line.crs is not None:
        line = assign_crs(line, line.crs)
    latitude_deg, longitude_deg = line.latitude_deg, line.longitude_deg
    if latitude_deg is None or longitude_deg is None:
        raise InputError(
            f"{line.name} has no GPS positions; give `geometry`.", code="missing-gps-positions"
        )
    if isinstance(crs, str) and not is_local_crs(crs):
        check_crs_suits_site(crs, latitude_deg[0], longitude_deg[0])
        x_m, y_m = create_transformer(crs).transform(longitude_deg, latitude_deg)
        message = f"x and y are metres in {crs}"
    else:
        origin = (latitude_deg[0], longitude_deg[0]) if isinstance(crs, str) else crs
        x_m, y_m = project_to_local_m(latitude_deg, longitude_deg, *origin)
        message = f"x and y are metres east and north of {origin[0]:.7f}, {origin[1]:.7f}"
        crs = format_local_crs(*origin)
    return line.add_assumption(message, code="coordinate-system", x_m=x_m, y_m=y_m, crs=crs)


def assign_crs(line: Radargram, crs: str, prefer_xy: bool = False) -> Radargram:
    """Give a line both projected coordinates in `crs` and geographic coordinates.

    Parameters
    ----------
    line : Radargram
        Line with GPS positions, or with `x_m` and `y_m`. Those are reprojected if the line declares
        another system.
    crs : str
        Projection in metres.
    prefer_xy : bool, default False
        Whether `x_m` and `y_m` of an undeclared system are in `crs` and override GPS positions.
        Without GPS positions they always are.

    Returns
    -------
    Radargram
        The georeferenced line.
    """
    if line.x_m is None or line.y_m is None:
        return project(line, crs)
    if line.crs is None and line.latitude_deg is not None and not prefer_xy:
        return project(line, crs)
    line_crs = line.crs or crs
    latitude_deg, longitude_deg = convert_to_geographic(line_crs, line.x_m, line.y_m)
    line = replace(line, latitude_deg=latitude_deg, longitude_deg=longitude_deg)
    if line_crs != crs:
        return project(line, crs)
    check_crs_suits_site(crs, latitude_deg[0], longitude_deg[0])
    if line.crs is not None:
        return line
    return line.add_assumption(f"x and y are metres in {crs}", code="coordinate-system", crs=crs)


def is_local_crs(crs: str) -> bool:
    """Test whether a name requests the local tangent plane.

    Parameters
    ----------
    crs : str
        Name as the user typed it.

    Returns
    -------
    bool
        True for "local" in any letter case.
    """
    return crs.strip().lower() == "local"


def format_local_crs(origin_latitude_deg: float, origin_longitude_deg: float) -> str:
    """Format the projection of `project_to_local_m` as a PROJ string.

    Parameters
    ----------
    origin_latitude_deg, origin_longitude_deg : float
        Origin of the tangent plane.

    Returns
    -------
    str
        Definition of the orthographic projection.
    """
    origin = f"+lat_0={origin_latitude_deg:.10f} +lon_0={origin_longitude_deg:.10f}"
    return f"+proj=ortho {origin} +datum=WGS84 +units=m"


def project_to_local_m(
    latitude_deg: NDArray[np.float64],
    longitude_deg: NDArray[np.float64],
    origin_latitude_deg: float,
    origin_longitude_deg: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Project points on the WGS 84 ellipsoid orthographically onto a local tangent plane.

    Parameters
    ----------
    latitude_deg, longitude_deg : ndarray of shape (n_points,)
        Geographic coordinates.
    origin_latitude_deg, origin_longitude_deg : float
        Point of tangency.

    Returns
    -------
    east_m, north_m : ndarray of shape (n_points,)
        Coordinates relative to the origin.
    """
    origin_rad = np.radians(origin_latitude_deg)
    longitude_rad = np.radians(longitude_deg - origin_longitude_deg)
    radius_m, z_m = _compute_meridian_coordinates_m(np.radians(latitude_deg))
    origin_radius_m, origin_z_m = _compute_meridian_coordinates_m(origin_rad)
    radial_offset_m = radius_m * np.cos(longitude_rad) - origin_radius_m
    north_m = (z_m - origin_z_m) * np.cos(origin_rad) - radial_offset_m * np.sin(origin_rad)
    return radius_m * np.sin(longitude_rad), north_m


def unproject_from_local_m(
    east_m: NDArray[np.float64],
    north_m: NDArray[np.float64],
    origin_latitude_deg: float,
    origin_longitude_deg: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Invert `project_to_local_m` by fixed-point iteration, for points within about 100 km.

    Parameters
    ----------
    east_m, north_m : ndarray of shape (n_points,)
        Coordinates on the tangent plane.
    origin_latitude_deg, origin_longitude_deg : float
        Point of tangency.

    Returns
    -------
    latitude_deg, longitude_deg : ndarray of shape (n_points,)
        Geographic coordinates.
    """
    origin_deg = origin_latitude_deg, origin_longitude_deg
    latitude_deg, longitude_deg = (np.full(len(east_m), value) for value in origin_deg)
    for _ in range(_INVERSION_STEPS):
        x_m, y_m = project_to_local_m(latitude_deg, longitude_deg, *origin_deg)
        latitude_deg, longitude_deg = shift_geographic(
            latitude_deg, longitude_deg, east_m - x_m, north_m - y_m
        )
    return latitude_deg, longitude_deg


def shift_geographic(
    latitude_deg: NDArray[np.float64],
    longitude_deg: NDArray[np.float64],
    east_m: NDArray[np.float64],
    north_m: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Displace points on the WGS 84 ellipsoid by a few metres.

    Parameters
    ----------
    latitude_deg, longitude_deg : ndarray of shape (n_points,)
        Geographic coordinates.
    east_m, north_m : ndarray of shape (n_points,)
        Displacements.

    Returns
    -------
    latitude_deg, longitude_deg : ndarray of shape (n_points,)
        Displaced coordinates.
    """
    latitude_rad = np.radians(latitude_deg)
    parallel_radius_m, _ = _compute_meridian_coordinates_m(latitude_rad)
    meridian_radius_m = (
        _WGS84_SEMI_MAJOR_AXIS_M
        * (1 - _WGS84_ECCENTRICITY_SQUARED)
        / (1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(latitude_rad) ** 2) ** 1.5
    )
    return (
        latitude_deg + np.degrees(north_m / meridian_radius_m),
        longitude_deg + np.degrees(east_m / parallel_radius_m),
    )


def _compute_meridian_coordinates_m(latitude_rad: Any) -> tuple[Any, Any]:
    """Return the distances from the polar axis and from the equatorial plane."""
    sine = np.sin(latitude_rad)
    prime_vertical_m = _WGS84_SEMI_MAJOR_AXIS_M / np.sqrt(1 - _WGS84_ECCENTRICITY_SQUARED * sine**2)
    z_m = prime_vertical_m * (1 - _WGS84_ECCENTRICITY_SQUARED) * sine
    return prime_vertical_m * np.cos(latitude_rad), z_m
