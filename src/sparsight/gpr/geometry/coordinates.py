"""Interpolation of control points to the coordinates and elevation of every trace."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight.gpr.geometry.distances import assign_distances, require_along_m
from sparsight.gpr.geometry.offsets import apply_channel_offsets, apply_geographic_offsets
from sparsight.gpr.geometry.projection import assign_crs, project_to_local_m
from sparsight.gpr.geometry.tables import (
    ControlPoints,
    read_geometry_table,
    validate_control_points,
)
from sparsight.gpr.geometry.tracks import compute_arc_length_m, interpolate_with_extrapolation
from sparsight.gpr.radargram import PER_TRACE_FIELDS, Radargram

# Wheel slip and tape sag cause errors of a few percent; a larger difference is a mistake.
_MAX_RELATIVE_LENGTH_ERROR = 0.1


def locate(
    line: Radargram, table: PathLike | Mapping[str, ArrayLike], use_offsets: bool = True
) -> Radargram:
    """Assign coordinates, elevations or both to the traces of a line.

    Parameters
    ----------
    line : Radargram
        Line to position.
    table : path-like or mapping of str to array-like
        Any of the columns `x_m` and `y_m`, `latitude_deg` and `longitude_deg`, and `elevation_m`. A
        column `trace` or `distance_m` gives each row's position along the line. Without one, there
        is one row per trace, or the rows are the vertices of a polyline from the first trace to the
        last. A file without a header contains (elevation), (distance, elevation) or (x, y,
        elevation).
    use_offsets : bool, default True
        Whether the table describes the reference point of an antenna array, so that the line's
        `across_m` and `forward_m` are added.

    Returns
    -------
    Radargram
        The line with one value per trace for each coordinate.

    Notes
    -----
    A file may use these other headings.

    - `line`: file or name.
    - `x_m` and `y_m`: x and y, E and N, or easting and northing.
    - `latitude_deg` and `longitude_deg`: lat and lon.
    - `elevation_m`: z or height.
    - `trace` and `distance_m`: scan and distance. Traces count from 0.
    - `azimuth_deg`, the direction from a single start point, clockwise from y: azimuth or bearing.
    - `crs`, the coordinate system of x and y: epsg.

    A coordinate heading may include start or from, and end or to, as in ``Easting end`` or
    ``to_x``. A line is scaled to fit a polyline, and a difference of over 10% from the odometer is
    a conflict; a truncated line is measured from its start instead. A line with one point and no
    azimuth runs towards increasing x, so ``line,y_m`` describes parallel lines. Such a table is
    refused if it has an unknown column, which could be a direction.

    Examples
    --------
    >>> locate(Radargram(np.zeros((5, 8))), {"x_m": [0, 4], "y_m": [1, 1]}).x_m
    array([0., 1., 2., 3., 4.])
    """
    if isinstance(table, Mapping):
        points = {name: np.asarray(values, dtype=np.float64) for name, values in table.items()}
        points = validate_control_points(points, "the table")
        return apply_control_points(line, points, "the table", use_offsets=use_offsets)
    points_by_line, crs = read_geometry_table(Path(table))
    keys = ("", line.name.casefold())
    for name, points in points_by_line.items():
        if (name or "").casefold() in keys:
            return apply_control_points(line, points, Path(table).name, crs, use_offsets)
    raise InputError(
        f"{table} has no row for line {line.name!r}; add one.", code="line-not-in-geometry"
    )


def apply_control_points(
    line: Radargram,
    points: ControlPoints,
    source: str,
    crs: str | None = None,
    use_offsets: bool = True,
) -> Radargram:
    """Interpolate validated control points to every trace; see `locate`.

    Parameters
    ----------
    line : Radargram
        Line to position.
    points : dict of str to ndarray
        Result of `validate_control_points`.
    source : str
        Origin of the points, for messages.
    crs : str, optional
        Coordinate reference system of their `x_m` and `y_m`.
    use_offsets : bool, default True
        As in `locate`.

    Returns
    -------
    Radargram
        The positioned line.
    """
    if "elevation_m" in points:
        diagnostics = tuple(item for item in line.diagnostics if item.code != "gps-elevation")
        line = replace(line, diagnostics=diagnostics)
    if "x_m" in points or "latitude_deg" in points:
        line = replace(line, x_m=None, y_m=None, crs=None)
    line = _interpolate_points(line, points, source)
    if use_offsets and "latitude_deg" in points:
        line = apply_geographic_offsets(line)
    if "x_m" not in points:
        return line
    line = apply_channel_offsets(line) if use_offsets else line
    return line if crs is None else assign_crs(line, crs, prefer_xy=True)


def _interpolate_points(line: Radargram, points: ControlPoints, source: str) -> Radargram:
    coordinates = {
        name: points[name] for name in points if name in PER_TRACE_FIELDS and name != "distance_m"
    }
    path_m = _compute_path_distances_m(points)
    point_count = len(next(iter(points.values())))
    if point_count == 1:
        return _extend_from_start(line, points, source)
    if "trace" in points:
        query, knots = line.trace_indices, points["trace"]
        is_whole_line = not line.incomplete and line.stored_traces is None
        if is_whole_line and knots[-1] > 1.1 * query.max() + 1:
            line = line.add_conflict(
                f"{source} continues to trace {knots[-1]:.0f}, beyond the last trace",
                code="geometry-length-mismatch",
            )
        path_m = points.get("distance_m", path_m)
    elif "distance_m" in points:
        query, knots = require_along_m(line, f"to use {source}"), points["distance_m"]
        line = _check_length(line, float(knots[-1] - knots[0]), source)
    elif point_count == line.n_traces:
        query = knots = np.arange(point_count, dtype=np.float64)
    elif path_m is not None and path_m[-1] > 0:
        line, query = _scale_to_path(line, float(path_m[-1]), source)
        knots = path_m
    else:
        raise InputError(
            f"{source} has {point_count} rows for the {line.n_traces} traces of {line.name}; "
            "add a column trace or distance_m.",
            code="geometry-row-count",
        )
    knots, rows = np.unique(knots, return_index=True)
    changes: dict[str, Any] = {
        # The heading is extrapolated beyond the table, but the terrain slope is not.
        name: (np.interp if name == "elevation_m" else interpolate_with_extrapolation)(
            query, knots, values[rows]
        )
        for name, values in coordinates.items()
    }
    message = f"{' and '.join(coordinates) or 'distances'} from {source}"
    line = line.add_assumption(message, code="position-source", **changes)
    if path_m is not None and (line.along_m is None or not coordinates):
        distance_m = interpolate_with_extrapolation(query, knots, path_m[rows])
        line = assign_distances(line, distance_m, f"distances follow {source}")
    return line


def _compute_path_distances_m(points: ControlPoints) -> NDArray[np.float64] | None:
    if "x_m" in points:
        x_m, y_m = points["x_m"], points["y_m"]
    elif "latitude_deg" in points:
        latitude, longitude = points["latitude_deg"], points["longitude_deg"]
        x_m, y_m = project_to_local_m(latitude, longitude, latitude[0], longitude[0])
    else:
        return None
    return compute_arc_length_m(x_m, y_m, 0.0)


def _extend_from_start(line: Radargram, points: ControlPoints, source: str) -> Radargram:
    if "x_m" not in points or points.get("trace", [0])[0] or points.get("distance_m", [0])[0]:
        raise InputError(
            f"{source} has one point for {line.name}; give its start and its end.",
            code="geometry-row-count",
        )
    along_m = require_along_m(line, f"to use {source}")
    along_m = along_m - along_m[0]
    if "elevation_m" in points:
        line = replace(line, elevation_m=np.full(line.n_traces, points["elevation_m"][0]))
    if "azimuth_deg" in points:
        azimuth_rad = np.radians(points["azimuth_deg"][0])
        heading_x, heading_y = np.sin(azimuth_rad), np.cos(azimuth_rad)
        message = f"it runs from its start in {source} at that azimuth, clockwise from y"
    else:
        heading_x, heading_y = 1.0, 0.0
        message = f"{source} gives only a start, so the line runs in the direction of increasing x"
    return line.add_assumption(
        message,
        code="position-source",
        x_m=points["x_m"][0] + heading_x * along_m,
        y_m=points["y_m"][0] + heading_y * along_m,
    )


def _scale_to_path(
    line: Radargram, path_length_m: float, source: str
) -> tuple[Radargram, NDArray[np.float64]]:
    """Return the distance of each trace along a path that the line covers from end to end."""
    if line.incomplete or line.stored_traces is not None:
        # Scaling a partial line to the whole path would displace every target.
        return line, require_along_m(line, f"to use {source} on part of a line")
    along_m = line.trace_indices if line.along_m is None else line.along_m
    fractions = (along_m - along_m[0]) / (np.ptp(along_m) or 1)
    line = line.add_assumption(f"it runs from end to end of {source}", code="position-source")
    return _check_length(line, path_length_m, source), fractions * path_length_m


def _check_length(line: Radargram, table_length_m: float, source: str) -> Radargram:
    tolerance_m = _MAX_RELATIVE_LENGTH_ERROR * table_length_m
    if line.length_m is None or abs(line.length_m - table_length_m) <= tolerance_m:
        return line
    return line.add_conflict(
        f"the line is {line.length_m:.4g} m long, but {source} spans {table_length_m:.4g} m",
        code="geometry-length-mismatch",
    )
