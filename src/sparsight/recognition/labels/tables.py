"""Reading and writing labels tables and targets tables."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparsight._core.atomic import PathLike
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.text.names import normalise_heading
from sparsight._core.text.tables import Row, Table, read_table, write_table
from sparsight.recognition.labels.collection import Labels, normalise_name
from sparsight.recognition.labels.yolo import read_yolo
from sparsight.recognition.types.targets import EMPTY_CLASS, Target

_BOX_COLUMNS = ("trace_start", "trace_end", "sample_start", "sample_end")
_POSITION_COLUMNS = ("x_m", "y_m", "depth_m")
_DEPTH_COLUMNS = (
    "depth_uncertainty_m",
    "time_ns",
    "elevation_m",
    "surface_elevation_m",
    "velocity_m_per_ns",
)
TARGET_COLUMNS = (
    *("line", "class", "score", "trace", "sample", *_BOX_COLUMNS),
    *(*_POSITION_COLUMNS, *_DEPTH_COLUMNS, "velocity_source"),
    *("apparent_velocity_m_per_ns", "polarity"),
)
_TEXT_COLUMNS = ("velocity_source", "polarity")
_NUMERIC_COLUMNS = (*(name for name in TARGET_COLUMNS[2:] if name not in _TEXT_COLUMNS), "radius_m")
_COLUMN_ALIASES = {"label": "class", "class_name": "class", "file": "line", "line_name": "line"}
_DECIMALS = (
    {"score": 6, "x_m": 4, "y_m": 4, "depth_m": 4, "radius_m": 4}
    | dict.fromkeys(_DEPTH_COLUMNS, 4)
    | {"velocity_m_per_ns": 5, "apparent_velocity_m_per_ns": 4}
)
_NON_METRE_HEADING = re.compile(r"(x|y|depth|radius)(?:in)?(?:mm|cm|ft|feet|in|inch|inches)")
_TRUE_VALUES, _FALSE_VALUES = ("", "yes", "y", "true", "1", "x"), ("no", "n", "false", "0")


def read_labels(path: PathLike) -> Labels:
    """Read a labels table, a targets table or a directory of YOLO files.

    A line with ``no`` in the ``checked`` column of any row is incompletely labelled, and is
    excluded.

    Parameters
    ----------
    path : path-like
        The table or directory.

    Returns
    -------
    Labels
        The targets and the lines that are marked empty.

    Notes
    -----
    Case and spaces do not matter in headings, classes or line names, and a line may keep its
    suffix. A column in another unit, such as ``x (cm)``, is refused. For training, a point label
    becomes a box as wide as its radius, by default a wavelength at 0.1 m/ns, around the first
    strong reflection under it. A label for an unknown line, or one whose centre lies outside its
    line, is an error when it is used. So is training on boxes under one trace wide, which is what
    boxes typed in metres look like.

    A YOLO directory has a .txt file for each line, with rows of ``class x_centre y_centre width
    height`` as fractions of the line. An empty file marks an empty line. Names come from
    classes.txt, obj.names or data.yaml, in that directory or the two above it; without one, the
    class numbers are the names.
    """
    if Path(path).is_dir():
        return read_yolo(Path(path))
    table = read_label_table(path)
    unchecked_lines = dict.fromkeys(row.get_text("line") for row in table if not is_checked(row))
    rows = (row for row in table if row.get_text("line") not in unchecked_lines)
    targets, empty_lines = _parse_rows(rows, path)
    if unchecked_lines and not targets and not empty_lines:
        raise InputError(
            f"{path} has no checked line; mark those that are labelled in full.",
            code="no-checked-line",
        )
    if not targets and not empty_lines:
        raise InputError(
            f"{path} has a header but no labels; add a row for each target.", code="no-labels"
        )
    # Matching is one-to-one, so a duplicate row would always count as a miss.
    unique_targets = list(dict.fromkeys(targets))
    if len(unique_targets) < len(targets):
        message = f"{path} repeats {len(targets) - len(unique_targets)} rows, which count once."
        emit_warning(message, code="duplicate-labels")
    return Labels(unique_targets, empty_lines, str(path), unchecked_lines=list(unchecked_lines))


def read_targets(path: PathLike) -> list[Target]:
    """Read a targets table.

    Parameters
    ----------
    path : path-like
        The table, which may have no rows.

    Returns
    -------
    list of Target
        One target per row.
    """
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory; give the targets.csv in it.", code="not-a-file")
    return _parse_rows(read_label_table(path, ("line", "class")), path)[0]


def write_targets(path: PathLike, targets: Iterable[Target]) -> None:
    """Write a targets table atomically.

    Parameters
    ----------
    path : path-like
        The output file.
    targets : iterable of Target
        One row is written per target.
    """
    write_table(path, TARGET_COLUMNS, (_format_cells(target, TARGET_COLUMNS) for target in targets))


def write_labels(path: PathLike, labels: Labels) -> None:
    """Write a labels table atomically, with only the columns that the labels use.

    Parameters
    ----------
    path : path-like
        The output file.
    labels : Labels
        Labels in trace and sample indices or in metres, not relative.
    """
    if labels.relative:
        raise InputError(
            f"{labels.source}: scale the boxes to their lines before writing them.",
            code="relative-labels",
        )
    used_columns = [
        name
        for name in (*_BOX_COLUMNS, *_POSITION_COLUMNS, "radius_m")
        if any(getattr(target, name) is not None for target in labels.targets)
    ]
    columns = ("line", "class", *used_columns)
    rows = [*labels.targets, *(Target(line, EMPTY_CLASS) for line in labels.empty_lines)]
    write_table(path, columns, (_format_cells(target, columns) for target in rows))


def _format_cells(target: Target, columns: Sequence[str]) -> list[object]:
    cells: list[object] = [target.line, target.class_name]
    for name in columns[2:]:
        value = getattr(target, name)
        cells.append(
            value if isinstance(value, str | None) else round(value, _DECIMALS.get(name, 1))
        )
    return cells


def read_label_table(path: PathLike, required: Sequence[str] = ("class",)) -> Table:
    """Read the rows of a labels or targets table as text.

    Parameters
    ----------
    path : path-like
        The table.
    required : sequence of str
        Columns that must be present.

    Returns
    -------
    Table
        The unparsed rows.
    """
    optional = [
        name
        for name in ("line", *_NUMERIC_COLUMNS, *_TEXT_COLUMNS, "checked")
        if name not in required
    ]
    table = read_table(path, required, optional, _COLUMN_ALIASES)
    for heading in table.unknown_headings:
        unit_match = _NON_METRE_HEADING.fullmatch(normalise_heading(heading))
        if unit_match and f"{unit_match[1]}_m" not in table.columns:
            raise InputError(
                f"{path}: column {heading!r} is not in metres; convert it and name it "
                f"{unit_match[1]}_m, or remove it.",
                code="column-not-in-metres",
            )
    return table


def is_checked(row: Row) -> bool:
    """Parse the ``checked`` cell of a row.

    Parameters
    ----------
    row : Row
        A row of a labels table.

    Returns
    -------
    bool
        False if the row marks its line as incompletely labelled.
    """
    value = row.get_text("checked").casefold()
    if value not in (*_TRUE_VALUES, *_FALSE_VALUES):
        raise row.create_error(
            f"checked holds {value[:40]!r}; write yes or no, or rename the column.",
            code="invalid-checked",
        )
    if value in _FALSE_VALUES and not row.get_text("line"):
        raise row.create_error(
            "only a line can be unchecked; name the line, or clear the cell.", code="missing-line"
        )
    return value in _TRUE_VALUES


def parse_target(row: Row) -> Target | None:
    """Parse and validate one row.

    Parameters
    ----------
    row : Row
        A row of a labels or targets table.

    Returns
    -------
    Target or None
        None if the row marks its line as empty.
    """
    line, name = row.get_text("line") or None, " ".join(row.get_text("class").split())
    if not name:
        raise row.create_error(
            f"the class is empty; name it, or write {EMPTY_CLASS} for no target.",
            code="empty-class",
        )
    if normalise_name(name) != EMPTY_CLASS:
        return _parse_geometry(row, line, name)
    if line is None:
        raise row.create_error(
            f"class {EMPTY_CLASS} marks a line as empty; name that line.", code="missing-line"
        )
    return None


def _parse_rows(rows: Iterable[Row], path: PathLike) -> tuple[list[Target], list[str]]:
    targets, empty_lines = [], []
    for row in rows:
        if target := parse_target(row):
            targets.append(target)
        else:
            empty_lines.append(row.get_text("line"))
    return _unify_class_spellings(targets, path), empty_lines


def _parse_geometry(row: Row, line: str | None, name: str) -> Target:
    numbers = {column: row.parse_number(column) for column in _NUMERIC_COLUMNS}
    for start, end in (_BOX_COLUMNS[:2], _BOX_COLUMNS[2:]):
        low, high = numbers[start], numbers[end]
        if (low is None) != (high is None):
            raise row.create_error(
                f"only one of {start} and {end} is given; give both.", code="incomplete-box"
            )
        if low is not None and high is not None and high < low:
            raise row.create_error(
                f"{end} ({high:g}) is below {start} ({low:g}); swap them.", code="reversed-box"
            )
    texts = {column: row.get_text(column) or None for column in _TEXT_COLUMNS}
    values: dict[str, Any] = {**numbers, **texts}
    target = Target(line, name, **values)
    if line is None and (target.x_m is None or target.y_m is None):
        raise row.create_error(
            "there is no line; name it, or give both x_m and y_m on a grid.", code="missing-line"
        )
    if target.trace_start is None and target.trace is None and target.x_m is None:
        raise row.create_error(
            f"the {name} has no position; give {', '.join(_BOX_COLUMNS)}, or x_m.",
            code="missing-position",
        )
    if target.score is not None and not 0 <= target.score <= 1:
        raise row.create_error(
            f"score is {target.score:g}; it must be between 0 and 1.", code="invalid-score"
        )
    if target.radius_m is not None and target.radius_m <= 0:
        raise row.create_error(
            f"radius_m is {target.radius_m:g}; make it positive, or leave it empty.",
            code="invalid-radius",
        )
    return target


def _unify_class_spellings(targets: list[Target], path: PathLike) -> list[Target]:
    """Replace variants in case, white space or a final full stop by the most frequent spelling."""
    counts = Counter(target.class_name for target in targets)
    canonical_names: dict[str, str] = {}
    for name, _ in counts.most_common():
        if canonical_names.setdefault(_normalise_class_name(name), name) != name:
            canonical_name = canonical_names[_normalise_class_name(name)]
            message = f"{path}: class {name!r} is read as {canonical_name!r}."
            emit_warning(message, code="class-spelling-merged")
    if len(canonical_names) == len(counts):
        return targets
    return [
        replace(target, class_name=canonical_names[_normalise_class_name(target.class_name)])
        for target in targets
    ]


def _normalise_class_name(name: str) -> str:
    return normalise_name(name).rstrip(".")
