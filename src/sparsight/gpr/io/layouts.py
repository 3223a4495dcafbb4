"""Assignment of a positioning function to every line of a survey."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from sparsight._core.diagnostics import Diagnostic, Severity, emit_warning
from sparsight._core.errors import InputError
from sparsight._core.text.names import compute_natural_sort_key
from sparsight.gpr.geometry.coordinates import apply_control_points, locate
from sparsight.gpr.geometry.crs import create_transformer
from sparsight.gpr.geometry.grid import position_on_grid
from sparsight.gpr.geometry.projection import assign_crs, format_local_crs, is_local_crs, project
from sparsight.gpr.geometry.tables import read_geometry_table
from sparsight.gpr.io.line_sources import LineSource, Placement
from sparsight.gpr.io.numbering import find_numbering_gaps, get_name_pattern
from sparsight.gpr.io.registry import DATA_SUFFIX_BY_HEADER, FORMAT_BY_SUFFIX, TEXT_SUFFIXES
from sparsight.gpr.radargram import Radargram

_GENERIC_FORMATS = (None, "image", "text matrix")


def lay_out_grid(
    sources: Sequence[LineSource], line_spacing_m: float, zigzag: bool
) -> list[LineSource]:
    """Assign one grid row to each pass. Unreadable and missing numbered lines keep their rows.

    Parameters
    ----------
    sources : sequence of LineSource
        Lines in survey order.
    line_spacing_m : float
        Distance between rows.
    zigzag : bool
        Whether every second row is reversed.

    Returns
    -------
    list of LineSource
        The sources with their placements, and a failing source for each missing line.
    """
    # Among instrument files, an image or unknown file is a line only if it is named like them.
    instrument_paths = {source.path for source in sources if _is_instrument_file(source)}
    readable_paths = {source.path for source in sources if source.error is None}
    patterns = {get_name_pattern(path.stem) for path in instrument_paths or readable_paths}
    passes: dict[str, list[LineSource]] = {}
    strays = []
    for source in sources:
        if source.path in instrument_paths or get_name_pattern(source.path.stem) in patterns:
            passes.setdefault(source.pass_id or source.name, []).append(source)
        else:
            message = (
                f"{source.path}: it is named unlike the grid's lines, so it has no row; move it."
            )
            strays.append(_mark_failed(source, "not-in-grid", message))
    result: list[LineSource] = []
    last_outward = None
    for row_index, channels in enumerate(_insert_missing_rows(passes)):
        is_reversed = zigzag and row_index % 2 == 1
        previous = last_outward if is_reversed else None
        placement = partial(_position_in_row, row_index * line_spacing_m, is_reversed, previous)
        result += [source.add_placement(placement) for source in channels]
        if not is_reversed and channels[0].error is None:
            last_outward = channels[0].make_absolute()
    return strays + result


def _insert_missing_rows(passes: dict[str, list[LineSource]]) -> list[list[LineSource]]:
    names = list(passes)
    gaps = find_numbering_gaps(names)
    rows = []
    for index, channels in enumerate(passes.values()):
        if (gap := gaps.get(index)) and gap.missing_names:
            reason = f"the numbering skips from {names[index - 1]} to {names[index]}"
            rows += [[_create_missing_line(channels[0], n, reason)] for n in gap.missing_names]
        elif gap:
            placement = partial(_record_numbering_jump, names[index - 1])
            channels = [source.add_placement(placement) for source in channels]
        rows.append(channels)
    return rows


def _create_missing_line(neighbour: LineSource, name: str, reason: str) -> LineSource:
    path = neighbour.path.with_name(PurePosixPath(name).name + neighbour.path.suffix)
    message = f"{name} is not among the inputs ({reason}), so its ground is not examined."
    return LineSource(
        name,
        path,
        format_name=neighbour.format_name,
        line_spacing_m=neighbour.line_spacing_m,
        error=Diagnostic(Severity.ERROR, "missing-line", message),
    )


def _record_numbering_jump(previous_name: str, line: Radargram) -> Radargram:
    return line.add_conflict(
        f"it is positioned next to {previous_name}, although their numbers are not consecutive; "
        "if lines are missing between them, give a geometry table",
        code="numbering-gap",
    )


def _mark_failed(source: LineSource, code: str, message: str) -> LineSource:
    return replace(source, error=source.error or Diagnostic(Severity.ERROR, code, message))


def _is_instrument_file(source: LineSource) -> bool:
    suffix = source.path.suffix.lower()
    format_name = (
        FORMAT_BY_SUFFIX[suffix].name if suffix in FORMAT_BY_SUFFIX else source.format_name
    )
    return format_name not in _GENERIC_FORMATS or suffix in DATA_SUFFIX_BY_HEADER


def _position_in_row(
    y_m: float, is_reversed: bool, previous: LineSource | None, line: Radargram
) -> Radargram:
    """Position `line`; a reversed one starts at the end of the outward line `previous`."""
    end_m = None
    with suppress(InputError):  # reading `previous` itself reports the error
        along_m = None if previous is None else previous.read_quietly(slice(-1, None)).along_m
        end_m = None if along_m is None else float(along_m[-1])
    return position_on_grid(line, y_m, is_reversed, end_m)


def lay_out_by_table(sources: Sequence[LineSource], geometry: Path) -> list[LineSource]:
    """Position lines by control points. A line without any raises when it is read.

    Parameters
    ----------
    sources : sequence of LineSource
        Lines of the survey.
    geometry : Path
        One table, or a directory with one table per line.

    Returns
    -------
    list of LineSource
        The sources with their placements, and a failing source for each line of the table that is
        numbered between two inputs but is missing.
    """
    placements, spellings = _read_placements(sources, geometry)
    result, sources_by_key = [], {}
    name_counts = Counter(path.name.casefold() for path in {source.path for source in sources})
    for source in sources:
        names = [source.name, source.pass_id or ""]
        is_unique_file = name_counts[source.path.name.casefold()] == 1
        if is_unique_file and (source.pass_id or source.channel is None):
            names.append(source.path.name)
        key = next((name.casefold() for name in names if name.casefold() in placements), None)
        if key is None:
            message = f"{geometry} has no position for line {source.name!r}; add it."
            result.append(_mark_failed(source, "line-not-in-geometry", message))
            continue
        # Points that name one channel of a pass are its own; all others are the array's.
        is_channel_row = source.pass_id is not None and key == source.name.casefold()
        result.append(
            source.add_placement(partial(placements[key], use_offsets=not is_channel_row))
        )
        sources_by_key[key] = source
    if not sources_by_key:
        raise InputError(
            f"{geometry} matches none of the lines; name them as in {sources[0].name!r}.",
            code="line-not-in-geometry",
        )
    unused_names = []
    neighbours = _find_enclosed_keys(list(placements), sources_by_key)
    for key in [key for key in placements if key not in sources_by_key]:
        if neighbour := neighbours.get(key):
            name = spellings[key].removesuffix(neighbour.path.suffix)
            missing = _create_missing_line(neighbour, name, f"{geometry.name} lists it")
            result.append(missing.add_placement(placements[key]))
        else:
            unused_names.append(spellings[key])
    if unused_names and not geometry.is_dir():
        emit_warning(
            f"{geometry} lists lines that are not among the inputs: {', '.join(unused_names[:5])}.",
            code="unused-geometry-rows",
        )
    return result


def _find_enclosed_keys(
    keys: list[str], sources_by_key: dict[str, LineSource]
) -> dict[str, LineSource]:
    """Map each unused key between two used keys of its numbered series to the later source."""
    enclosed: dict[str, LineSource] = {}
    pending_by_pattern: dict[str, list[str]] = {}
    for key in sorted(keys, key=compute_natural_sort_key):
        pattern = get_name_pattern(key)
        if key in sources_by_key:
            enclosed |= dict.fromkeys(pending_by_pattern.get(pattern, ()), sources_by_key[key])
            pending_by_pattern[pattern] = []
        elif pattern in pending_by_pattern and ":" not in key:  # not an unselected channel
            pending_by_pattern[pattern].append(key)
    return enclosed


def _read_placements(
    sources: Sequence[LineSource], geometry: Path
) -> tuple[dict[str, partial[Radargram]], dict[str, str]]:
    """Return the placement and the spelling of each case-folded line name in `geometry`."""
    if geometry.is_dir():
        suffixes = (*TEXT_SUFFIXES, ".xyz")
        tables = {path for path in geometry.iterdir() if path.suffix.lower() in suffixes}
        tables -= {source.path for source in sources}
        placements = {path.stem: partial(locate, table=path.absolute()) for path in sorted(tables)}
    else:
        table = read_geometry_table(geometry)
        pass_count = len({source.pass_id or source.name for source in sources})
        if None in table.points_by_line and pass_count > 1:
            raise InputError(
                f"{geometry} must name the line of each row; add a column line.",
                code="missing-column",
            )
        placements = {
            name or sources[0].pass_id or sources[0].name: partial(
                apply_control_points, points=points, source=geometry.name, crs=table.crs
            )
            for name, points in table.points_by_line.items()
        }
    return (
        {name.casefold(): placement for name, placement in placements.items()},
        {name.casefold(): name for name in placements},
    )


def lay_out_in_crs(sources: Sequence[LineSource], crs: str, has_table: bool) -> list[LineSource]:
    """Express the positions of every line in one coordinate reference system.

    Parameters
    ----------
    sources : sequence of LineSource
        Lines of the survey.
    crs : str
        A projection in metres, or "local" for the tangent plane at the first positioned trace.
    has_table : bool
        Whether a geometry table positions the lines; its x and y then override GPS.

    Returns
    -------
    list of LineSource
        The sources with their placements and `crs`. A projection that does not suit the first
        positioned line raises `InputError`.
    """
    placement: Placement
    if is_local_crs(crs):
        origin = _find_first_fix(sources)
        placement, crs = partial(project, crs=origin), format_local_crs(*origin)
    else:
        create_transformer(crs)  # rejects an invalid name before any line is read
        placement = partial(assign_crs, crs=crs, prefer_xy=has_table)
    result = [replace(source, crs=crs).add_placement(placement) for source in sources]
    for source in result:
        try:
            source.read_metadata()
            break
        except InputError as error:
            if error.code == "unsuitable-crs":
                raise
    return result


def project_gps_by_default(sources: Sequence[LineSource]) -> list[LineSource]:
    """Project a survey whose only positions are GPS fixes to the local tangent plane.

    Parameters
    ----------
    sources : sequence of LineSource
        Lines of the survey.

    Returns
    -------
    list of LineSource
        As with ``crs="local"``. They are unchanged unless every readable line has GPS positions
        and no y, since a line without a fix could not be read once projected.
    """
    has_fix = False
    for source in sources:
        with suppress(InputError, OSError):
            line = source.read_metadata()
            if line.y_m is not None or line.latitude_deg is None:
                return list(sources)
            has_fix = True
    return lay_out_in_crs(sources, "local", has_table=False) if has_fix else list(sources)


def find_declared_crs(sources: Sequence[LineSource]) -> str | None:
    """Find the coordinate reference system that the files or their geometry table declare.

    Parameters
    ----------
    sources : sequence of LineSource
        Lines of the survey, with any table placements.

    Returns
    -------
    str or None
        The system of the first readable line. None if it has none or pyproj is missing.
    """
    for source in sources:
        try:
            crs = source.read_metadata().crs
        except InputError as error:
            if error.code in ("unsuitable-crs", "unknown-crs", "non-metric-crs"):
                raise
            continue
        return crs if find_spec("pyproj") else None
    return None


def _find_first_fix(sources: Sequence[LineSource]) -> tuple[float, float]:
    for source in sources:
        with suppress(InputError):
            line = source.read_metadata()
            if line.crs is not None:
                line = assign_crs(line, line.crs)
            if line.latitude_deg is not None and line.longitude_deg is not None:
                return float(line.latitude_deg[0]), float(line.longitude_deg[0])
    raise InputError(
        "no line has GPS positions; omit `crs`, or give `geometry`.", code="missing-gps-positions"
    )
