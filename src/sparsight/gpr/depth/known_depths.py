"""Tables of cores and trial pits."""

from dataclasses import dataclass

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight._core.text.tables import Row, read_table

_METRES_PER_UNIT = {
    "depth_m": 1.0,
    "depth_cm": 0.01,
    "depth_mm": 0.001,
    "depth_in": 0.0254,
    "depth_ft": 0.3048,
}
_NUMERIC_COLUMNS = ("trace", "distance_m", "x_m", "y_m", "sample", "time_ns")
_ALIASES = {
    "depth": "depth_m",
    "cover_m": "depth_m",
    "cover_cm": "depth_cm",
    "cover_mm": "depth_mm",
    "cover_in": "depth_in",
    "file": "line",
    "distance": "distance_m",
    "chainage": "distance_m",
    "x": "x_m",
    "y": "y_m",
    "easting": "x_m",
    "northing": "y_m",
    "time": "time_ns",
}
_MAX_ROWS = 1000


@dataclass(frozen=True)
class KnownDepth:
    """The measured depth of one reflector, from a core or a trial pit.

    Give a position, a `time_ns`, or a `line` with a `sample`. With only a position, the
    reflection is picked there.

    Attributes
    ----------
    depth_m : float
        Depth of the reflector's top below the surface.
    line : str or None
        Name of the line. It may be omitted if there is one line, or `x_m` and `y_m` are given.
    trace, distance_m : float or None
        Position on that line, as a stored trace index or as a distance along it.
    x_m, y_m : float or None
        Position on the map.
    sample, time_ns : float or None
        The reflection's envelope peak, as a stored sample index or as two-way time.
    """

    depth_m: float
    line: str | None = None
    trace: float | None = None
    distance_m: float | None = None
    x_m: float | None = None
    y_m: float | None = None
    sample: float | None = None
    time_ns: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.depth_m < float("inf"):
            raise InputError(
                f"a known depth must be above zero, not {self.depth_m:g} m.",
                code="invalid-known-depth",
            )
        if all(getattr(self, name) is None for name in _NUMERIC_COLUMNS if name != "y_m"):
            raise InputError(
                "a known depth needs a position (trace, distance_m, or x_m and y_m), "
                "a sample or a time_ns.",
                code="invalid-known-depth",
            )


def read_known_depths(path: PathLike) -> list[KnownDepth]:
    """Read a table of cores or trial pits.

    Parameters
    ----------
    path : path-like
        A delimited text file whose columns are the attributes of `KnownDepth`. The depth column may
        also be ``depth_cm``, ``depth_mm``, ``depth_in`` or ``depth_ft``.

    Returns
    -------
    list of KnownDepth
        One per row.
    """
    table = read_table(path, (), ("line", *_METRES_PER_UNIT, *_NUMERIC_COLUMNS), _ALIASES)
    depth_columns = [name for name in _METRES_PER_UNIT if name in table.columns]
    if len(depth_columns) != 1:
        raise InputError(
            f"{path} needs exactly one of the columns {', '.join(_METRES_PER_UNIT)}.",
            code="missing-column",
        )
    if not 0 < len(table) <= _MAX_ROWS:
        raise InputError(
            f"{path} has {len(table)} rows; give from 1 to {_MAX_ROWS} known depths.",
            code="invalid-known-depth",
        )
    return [_parse_row(row, depth_columns[0]) for row in table]


def _parse_row(row: Row, depth_column: str) -> KnownDepth:
    depth, values = (
        row.parse_number(depth_column),
        {name: row.parse_number(name) for name in _NUMERIC_COLUMNS},
    )
    if depth is None:
        raise row.create_error(
            f"{depth_column} is empty; give it or delete the row.", code="invalid-known-depth"
        )
    try:
        return KnownDepth(
            depth * _METRES_PER_UNIT[depth_column], row.get_text("line") or None, **values
        )
    except InputError as error:
        raise row.create_error(str(error), code=error.code) from None
