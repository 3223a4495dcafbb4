"""Reading and writing of delimited tables with a header row."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path

from sparsight._core.atomic import PathLike, atomic_path
from sparsight._core.errors import InputError
from sparsight._core.text.decoding import read_text
from sparsight._core.text.names import normalise_heading
from sparsight._core.text.numerals import (
    detect_decimal_marks,
    get_default_decimal_marks,
    parse_numeral,
)
from sparsight._core.text.rows import (
    SEPARATORS,
    TextRecord,
    is_comment,
    split_leading_records,
    split_records,
)

_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_UNITS = {"m", "cm", "mm", "in", "ft", "ns", "deg"}
# Leading apostrophes and comment markers are escaped too, so that such text round-trips.
_FORMULA = re.compile(r"['\s]*([=+\-@]|# )")


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of a delimited file. Iteration yields `Row` objects.

    Attributes
    ----------
    path : Path
        The file.
    columns : dict of str to int
        Index of each requested column that is present.
    unknown_headings : list of str
        The other headings.
    separator : str
        Cell delimiter.
    cells : list of (int, list of str)
        Row number and cells of each data row.
    header_row_number : int
        Physical line of the header, from 1.
    """

    path: Path
    columns: dict[str, int]
    unknown_headings: list[str]
    separator: str
    cells: list[tuple[int, list[str]]] = field(repr=False)
    header_row_number: int = 1
    _marks_by_column: dict[str, set[str]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Row]:
        return (Row(self, row_number, cells) for row_number, cells in self.cells)

    def _get_decimal_marks(self, column: str) -> set[str]:
        """Return the unambiguous decimal marks of the column, or else of the table."""
        marks = self._marks_by_column
        if not marks:
            for name in self.columns:
                marks[name] = detect_decimal_marks(row._get_numeral(name) for row in self)
        return (
            marks[column]
            or set().union(*marks.values())
            or get_default_decimal_marks(self.separator)
        )


@dataclass(frozen=True, slots=True)
class Row:
    """One data row of a `Table`.

    Attributes
    ----------
    table : Table
        The table that contains it.
    row_number : int
        Physical line in the file, from 1.
    cells : list of str
        Cells without surrounding whitespace.
    """

    table: Table
    row_number: int
    cells: list[str]

    def get_text(self, column: str) -> str:
        """Return a cell without its formula escape.

        Parameters
        ----------
        column : str
            Column name.

        Returns
        -------
        str
            The text; empty if the cell or the column is missing.
        """
        index = self.table.columns.get(column, len(self.cells))
        cell = self.cells[index] if index < len(self.cells) else ""
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    def parse_number(self, column: str) -> float | None:
        """Parse a cell as a finite number, which the column's own unit may follow.

        Parameters
        ----------
        column : str
            Column name.

        Returns
        -------
        float or None
            The value; None for an empty or missing cell and for markers such as ``n/a``.
        """
        cell = self._get_numeral(column)
        if cell.casefold() in _MISSING_VALUES:
            return None
        try:
            return parse_numeral(cell, self.table._get_decimal_marks(column))
        except InputError as error:
            raise self.create_error(f"{column} {error}", code=error.code) from None

    def create_error(self, message: str, *, code: str = "invalid-row") -> InputError:
        """Create an error that names the file and this row.

        Parameters
        ----------
        message : str
            Cause and remedy.
        code : str, default "invalid-row"
            Stable identifier of the cause.

        Returns
        -------
        InputError
            The error, for the caller to raise.
        """
        return InputError(f"{self.table.path}, row {self.row_number}: {message}", code=code)

    def _get_numeral(self, column: str) -> str:
        """Return a cell without its column's unit, as in ``1.5 m`` under ``x_m``."""
        cell = self.get_text(column)
        number = cell.removesuffix(_get_unit(column)).rstrip()
        return number if number[-1:].isdigit() else cell


def read_table(
    path: PathLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """Read a table with any delimiter and encoding, skipping titles, comments, units and blanks.

    Parameters
    ----------
    path : path-like
        Delimited text file.
    required, optional : sequence of str
        Column names, matched regardless of case, whitespace and punctuation.
    aliases : mapping of str to str, optional
        Alternative headings of those columns, such as ``{"label": "class"}``.

    Returns
    -------
    Table
        The rows below the header.
    """
    text = read_text(path)
    canonical_names = {normalise_heading(name): name for name in (*required, *optional)}
    alias_names = {normalise_heading(alias): name for alias, name in (aliases or {}).items()}
    names = alias_names | canonical_names
    separator, header = _find_header(text, names, required, path)
    keys = [normalise_heading(heading) for heading in header.cells]
    canonical_columns = {canonical_names[key] for key in keys if key in canonical_names}
    columns: dict[str, int] = {}
    for index, key in enumerate(keys):
        if key in canonical_names or (key in names and names[key] not in canonical_columns):
            if names[key] in columns:
                raise InputError(
                    f"{path} has two columns for {names[key]}; remove one.", code="duplicate-column"
                )
            columns[names[key]] = index
    missing = [name for name in required if name not in columns]
    if missing or not columns:
        raise InputError(
            f"{path} has no column {', '.join(missing or optional)}; "
            f"add a header row that names its columns ({', '.join(canonical_names.values())}).",
            code="missing-column",
        )
    rows = [
        (row_number, cells)
        for row_number, cells, _ in split_records(text, separator, path)
        # Concatenated files repeat the header.
        if cells and row_number > header.row_number and cells != header.cells
        if not is_comment(cells)
    ]
    unknown = [heading for heading, key in zip(header.cells, keys, strict=True) if key not in names]
    table = Table(Path(path), columns, unknown, separator, rows, header.row_number)
    # Delimiters after the last heading are columns without a heading.
    header_padding = header.text[len(header.text.rstrip(f'{separator} "\n')) :]
    column_count = len(header.cells) + (header_padding.count(separator) if separator != " " else 0)
    for row in table:
        if len(row.cells) > column_count:
            raise row.create_error(
                f"{len(row.cells)} cells under {len(header.cells)} headings; "
                f"put quotes around any cell that contains {separator!r}.",
                code="too-many-cells",
            )
    if rows and _validate_units_row(next(iter(table))):
        return replace(table, cells=rows[1:])
    return table


def _get_unit(column: str) -> str:
    """Return the unit that ends a column name; empty if it has none."""
    suffix = column.rpartition("_")[2]
    return suffix if suffix in _UNITS else ""


def _validate_units_row(row: Row) -> bool:
    """Test whether a row holds only units, and reject one that contradicts its column."""
    cells = {name: row.get_text(name).casefold().strip("()[]") for name in row.table.columns}
    units = {name: cell for name, cell in cells.items() if cell not in _MISSING_VALUES}
    if not _UNITS.issuperset(units.values()) or not any(map(_get_unit, units)):
        return False
    for name, unit in units.items():
        if (expected := _get_unit(name)) not in ("", unit):
            raise row.create_error(
                f"{name} is given in {unit}; convert it to {expected}.", code="unsupported-unit"
            )
    return True


def _find_header(
    text: str, names: Mapping[str, str], required: Sequence[str], path: PathLike
) -> tuple[str, TextRecord]:
    """Return the delimiter and the earliest record that match the most column names."""

    def score_candidate(candidate: tuple[str, TextRecord]) -> tuple[int, int, int]:
        row_number, cells, _ = candidate[1]
        matched = {names[key] for key in map(normalise_heading, cells) if key in names}
        return len(matched.intersection(required)), len(matched), -row_number

    candidates = [
        (separator, record)
        for separator in SEPARATORS
        for record in split_leading_records(text, separator)
        # Another delimiter or a bracketed unit rules out the space as the delimiter.
        if separator != " " or not any(re.search(r"[,;|]|^[(\[]", cell) for cell in record.cells)
    ]
    if not candidates:
        raise InputError(
            f"{path} is empty; it needs a header row and data rows.", code="empty-table"
        )
    return max(candidates, key=score_candidate)


def format_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format rows as CSV text.

    None and NaN become empty cells, and floats keep every digit. Text that a spreadsheet would
    evaluate as a formula is escaped with a leading apostrophe, which `read_table` removes.

    Parameters
    ----------
    columns : sequence of str
        Headings.
    rows : iterable of sequences
        Cell values.

    Returns
    -------
    str
        Comma-separated text with line feeds as line endings.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_format_cell, columns))
    writer.writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue()


def write_table(path: PathLike, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write the result of `format_table` atomically in UTF-8.

    Parameters
    ----------
    path : path-like
        Output file.
    columns : sequence of str
        Headings.
    rows : iterable of sequences
        Cell values.
    """
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(format_table(columns, rows).encode("utf-8", "backslashreplace"))


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, (float, Real)):  # float is tested first because the ABC check is slow
        return "" if math.isnan(value) else str(value)
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text
