"""Parsing and validation of geometry tables."""

import re
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight._core.text.matrices import read_matrix
from sparsight._core.text.names import normalise_heading
from sparsight._core.text.numerals import is_numeral
from sparsight._core.text.tables import Row, Table, read_table

type ControlPoints = dict[str, NDArray[np.float64]]
"""Known points of one line, as equally long columns named in `_POINT_COLUMNS`."""

_AXIS_WORDS = {
    "x_m": ("x", "e", "east", "easting"),
    "y_m": ("y", "n", "north", "northing"),
    "elevation_m": ("z", "elevation", "elev", "height", "altitude", "alt"),
    "latitude_deg": ("latitude", "lat"),
    "longitude_deg": ("longitude", "lon", "long", "lng"),
}
_START_WORDS, _END_WORDS = ("", "start", "from", "begin", "0"), ("end", "to", "stop")
_OTHER_ALIASES = {
    "line": "name file filename line_name profile",
    "trace": "scan trace_index",
    "distance_m": "distance dist along_m chainage chainage_m position position_m",
    "azimuth_deg": "azimuth bearing bearing_deg",
    "crs": "epsg srs",
}
_END_COLUMNS = {name: name.replace("_", "_end_") for name in _AXIS_WORDS}
_POINT_COLUMNS = ("trace", "distance_m", *_AXIS_WORDS, "azimuth_deg")
_ANNOTATION_HEADING = re.compile(
    r"(note|comment|remark|description|date|time|operator|site|surface|antenna|id|no|number)s?|"
)
_POSITION_HEADING = re.compile(
    r"^[xyz](?![a-z])|^(direction|reverse)|(?<![a-z])(end|stop)|(east|north)ing.*(ft|feet)"
)
_HEADERLESS_COLUMNS = {
    1: ["elevation_m"],
    2: ["distance_m", "elevation_m"],
    3: ["x_m", "y_m", "elevation_m"],
}
_MAX_MAGNITUDE = {"latitude_deg": 90, "longitude_deg": 360}


class GeometryTable(NamedTuple):
    """The content of a geometry table.

    Attributes
    ----------
    points_by_line : dict
        Control points by line name, or under None if the table has no `line` column.
    crs : str or None
        Coordinate reference system of `x_m` and `y_m`, if the table names one.
    """

    points_by_line: dict[str | None, ControlPoints]
    crs: str | None = None


def read_geometry_table(path: Path) -> GeometryTable:
    """Read a geometry table.

    Parameters
    ----------
    path : Path
        Delimited text file, with or without a header.

    Returns
    -------
    GeometryTable
        Its control points and coordinate reference system.
    """
    columns = ["line", *_POINT_COLUMNS, *_END_COLUMNS.values(), "crs"]
    try:
        table = read_table(path, (), columns, _create_aliases())
    except InputError as error:
        if error.code != "missing-column":
            raise
        return GeometryTable({None: _read_headerless_points(path, error)})
    rows_by_key: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        if "line" in table.columns and not row.get_text("line"):
            raise row.create_error("the line has no name; add it.", code="missing-value")
        rows_by_key[row.get_text("line").casefold()].append(row)
    if not rows_by_key:
        raise InputError(f"{path} has no rows below its header; add them.", code="empty-table")
    has_end_point = any(name in table.columns for name in _END_COLUMNS.values())
    has_single_points = any(len(rows) == 1 for rows in rows_by_key.values())
    _check_unknown_columns(table, is_direction_open=has_single_points and not has_end_point)
    points_by_line = {
        rows[0].get_text("line") or None: _parse_line_rows(rows, path)
        for rows in rows_by_key.values()
    }
    return GeometryTable(points_by_line, _parse_crs(table))


def _create_aliases() -> dict[str, str]:
    """Return the column name for headings such as "Easting end", "to_x" and "Start X (m)"."""
    aliases = {alias: name for name, text in _OTHER_ALIASES.items() for alias in text.split()}
    for name, axis_words in _AXIS_WORDS.items():
        units = ("", name.rpartition("_")[2])
        for column, words in ((name, _START_WORDS), (_END_COLUMNS[name], _END_WORDS)):
            for axis, word, unit in product(axis_words, words, units):
                aliases |= {f"{axis}{word}{unit}": column, f"{word}{axis}{unit}": column}
    return aliases


def _check_unknown_columns(table: Table, is_direction_open: bool) -> None:
    """Reject the unknown columns whose omission could change a position.

    If a line has only a start point, any column but an annotation may be meant as its direction.
    """
    for heading in table.unknown_headings:
        is_annotation = _ANNOTATION_HEADING.fullmatch(normalise_heading(heading))
        if _POSITION_HEADING.search(heading.lower()) or (is_direction_open and not is_annotation):
            raise InputError(
                f"{table.path}: the column {heading!r} is not supported; give metres as x_m, y_m "
                "and elevation_m, with x_end_m and y_end_m or azimuth_deg, or rename it to note.",
                code="unsupported-column",
            )


def _parse_crs(table: Table) -> str | None:
    cells = {row.get_text("crs") for row in table} - {""}
    # A spreadsheet may have formatted an EPSG code as 2,056 or 2056.0.
    codes = {cell: re.sub(r"[.,]0{1,2}$|[\s.,']", "", cell) for cell in cells}
    names = {f"EPSG:{code}" if code.isdecimal() else cell for cell, code in codes.items()}
    if len({name.upper() for name in names}) > 1:
        raise InputError(
            f"{table.path} names several systems ({', '.join(sorted(names)[:3])}); use one.",
            code="conflicting-crs",
        )
    return min(names) if names and min(names).lower() != "local" else None


def _read_headerless_points(path: Path, header_error: InputError) -> ControlPoints:
    headings, matrix = read_matrix(path)
    if any(map(is_numeral, headings)):
        raise InputError(
            f"{path}: the row {' '.join(headings)!r} has a cell that is not a number; correct it.",
            code="not-a-number",
        )
    if matrix.shape[1] not in _HEADERLESS_COLUMNS or (headings and matrix.shape[1] > 1):
        raise header_error
    points = dict(zip(_HEADERLESS_COLUMNS[matrix.shape[1]], matrix.T, strict=True))
    return validate_control_points(points, str(path))


def _parse_line_rows(rows: list[Row], path: Path) -> ControlPoints:
    columns: dict[str, list[float]] = {}
    for name in [name for name in rows[0].table.columns if name not in ("line", "crs")]:
        values = [row.parse_number(name) for row in rows]
        if name in ("trace", "distance_m", "elevation_m", "azimuth_deg") and set(values) == {None}:
            continue
        if None in values:
            raise rows[values.index(None)].create_error(
                f"{name} has no value; fill it in.", code="missing-value"
            )
        columns[name] = [value for value in values if value is not None]
    if "line" in rows[0].table.columns and "y_m" in columns:  # offsets of parallel lines
        columns.setdefault("x_m", [0.0] * len(rows))
    if columns.keys() & _END_COLUMNS.values():
        if len(rows) > 1:
            raise rows[1].create_error(
                "this line already has a start and an end; keep one row for it.",
                code="duplicate-row",
            )
        ends = {name: columns.pop(end_name, None) for name, end_name in _END_COLUMNS.items()}
        if orphans := [name for name, end in ends.items() if end and name not in columns]:
            raise rows[0].create_error(
                f"{orphans[0]} has an end but no start; add it.", code="missing-column"
            )
        columns = {
            name: start + (ends.get(name) or start)
            for name, start in columns.items()
            if name not in ("trace", "distance_m")
        }
    points = {name: np.array(columns[name]) for name in _POINT_COLUMNS if name in columns}
    return validate_control_points(points, f"{path}, from row {rows[0].row_number}")


def validate_control_points(points: ControlPoints, source: str) -> ControlPoints:
    """Check the columns and value ranges of control points, and sort them along the line.

    Parameters
    ----------
    points : dict of str to ndarray
        Columns by name.
    source : str
        Origin of the points, for error messages.

    Returns
    -------
    dict of str to ndarray
        The points, ordered by `trace` or `distance_m` if present.
    """
    value_columns = points.keys() - {"trace"}
    if not value_columns or points.keys() - set(_POINT_COLUMNS):
        raise InputError(
            f"{source}: give columns from {', '.join(_POINT_COLUMNS)}.", code="missing-column"
        )
    for pair in (("x_m", "y_m"), ("latitude_deg", "longitude_deg")):
        if len(value_columns.intersection(pair)) == 1:
            raise InputError(
                f"{source}: only one of {' and '.join(pair)} is given; give both.",
                code="missing-column",
            )
    shape = next(iter(points.values())).shape
    for name, values in points.items():
        if values.shape != shape or values.ndim != 1 or not values.size:
            raise InputError(
                f"{source}: the columns must be non-empty and of equal length.",
                code="shape-mismatch",
            )
        if (invalid := values[~(np.abs(values) <= _MAX_MAGNITUDE.get(name, 1e9))]).size:
            raise InputError(
                f"{source}: {name} is out of range at {invalid[0]:g}; correct it.",
                code="out-of-range",
            )
    sort_column = next((name for name in ("trace", "distance_m") if name in points), None)
    if sort_column is None:
        return points
    if shape[0] > 1 and not np.ptp(points[sort_column]):
        raise InputError(
            f"{source}: every row has the same {sort_column}; correct them.", code="duplicate-row"
        )
    order = np.argsort(points[sort_column], kind="stable")
    return {name: values[order] for name, values in points.items()}
