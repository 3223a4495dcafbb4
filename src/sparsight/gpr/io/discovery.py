"""Listing of the lines in files and directories, without loading them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sparsight._core.atomic import PathLike
from sparsight._core.diagnostics import Diagnostic, Severity
from sparsight._core.errors import InputError
from sparsight.gpr.geometry.distances import space_by_marks
from sparsight.gpr.io.formats.impulseradar import parse_channel_label
from sparsight.gpr.io.layouts import (
    find_declared_crs,
    lay_out_by_table,
    lay_out_grid,
    lay_out_in_crs,
)
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.io.listing import list_radar_files
from sparsight.gpr.io.names import disambiguate_stems, format_line_name
from sparsight.gpr.io.registry import (
    FORMAT_BY_SUFFIX,
    ChannelLayout,
    identify_format,
    wrap_read_errors,
)
from sparsight.gpr.radargram import check_above_zero

_FORMATS_WITH_CRS = ("OpenGPR", "SEG-Y", "NetCDF", "image")


def find_lines(
    inputs: PathLike | Iterable[PathLike],
    *,
    dt_ns: float | None = None,
    dx_m: float | None = None,
    channel: int | str | None = None,
    transpose: bool = False,
    mark_spacing_m: float | None = None,
    line_spacing_m: float | None = None,
    zigzag: bool = False,
    geometry: PathLike | None = None,
    crs: str | None = None,
    exclude: Iterable[PathLike] = (),
    output_directory: PathLike | None = None,
) -> list[LineSource]:
    """List the lines in files and directories.

    Directories are searched recursively in natural order, skipping headers, tables and documents.
    A corrupt or unknown file is listed too, and raises when it is read. So does a line that
    is missing from the numbering of a grid or a geometry table.

    Parameters
    ----------
    inputs : path-like or iterable of path-like
        Files and directories.
    dt_ns, dx_m : float, optional
        Overrides of the files' sampling, as in `read`.
    channel : int or str, optional
        The only channel to use from each multichannel file. By default each is a line.
    transpose : bool, default False
        Orientation of bare matrices, as in `read`.
    mark_spacing_m : float, optional
        Derive distances from the marks; see `space_by_marks`.
    line_spacing_m : float, optional
        Position the lines along x at this spacing in y, in the order listed.
    zigzag : bool, default False
        Whether every second line of that grid is reversed.
    geometry : path-like, optional
        Geometry table, or directory of tables named after the lines; see `locate`.
    crs : str, optional
        Coordinate reference system of the results; see `project`. Without GPS positions, or with
        `geometry`, it is the system that x and y are already in. By default, the one that the
        files or the table declare.
    exclude : iterable of path-like, optional
        Subdirectories to skip.
    output_directory : path-like, optional
        A subdirectory in which the lines that sparsight wrote are skipped, and no others.

    Returns
    -------
    list of LineSource
        One source per line.

    Notes
    -----
    Files that are named individually keep their order, unless it is the lexicographic order of a
    shell glob. Two files with one stem are named with their suffixes (``a.dzt``, ``a.npy``) or
    directories (``day1/a``, ``day2/a``). Hidden files, labels and text with at most five columns
    are skipped. In a subdirectory of results, tables, figures and processed copies of listed lines
    are skipped, and other lines are read.

    With `zigzag`, a reversed line starts at the end of the previous line, or at its own length if
    that is greater. A gap in the numbering that is larger than both ten lines and the survey, or
    irregular numbering, is reported as a conflict instead of as missing lines. An image or unknown
    file that is named unlike the lines takes no row of the grid. A line that a geometry table lists
    is missing if it is numbered between two inputs; other absent lines give a warning. A `geometry`
    directory holds a .csv, .tsv, .txt, .asc or .xyz file for each line.

    GPS positions come from GGA sentences, or else RMC; those without a fix or with a wrong checksum
    are dropped. A briefly repeated fix counts once, and a long run is a stop. A line needs two
    positions. Without an odometer, a line that moves over 3 m takes its distances from chords of at
    least 1 m, so that jitter adds no length.

    An array's offsets, CH_X_OFFSETS and CH_Y_OFFSETS (MALA) or CH_X_OFFSET and CH_Y_OFFSET
    (ImpulseRadar), become `across_m` and `forward_m`. They displace each channel from the grid row,
    the table's path or the GPS track. On a grid, y increases to the right of the first line. A
    table row that names one channel is used without offsets. No real array file has checked these
    signs.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     for name in ("line10", "line9"):
    ...         np.save(f"{directory}/{name}.npy", np.ones((20, 64)))
    ...     sources = find_lines(directory, dx_m=0.05, line_spacing_m=0.5)
    ...     [(source.name, float(source.read().y_m[0])) for source in sources]
    [('line9', 0.0), ('line10', 0.5)]
    """
    check_above_zero(
        dt_ns=dt_ns, dx_m=dx_m, mark_spacing_m=mark_spacing_m, line_spacing_m=line_spacing_m
    )
    if zigzag and line_spacing_m is None:
        raise InputError("`zigzag` requires `line_spacing_m`.", code="conflicting-options")
    if line_spacing_m is not None and (geometry is not None or crs is not None):
        raise InputError(
            "`line_spacing_m` cannot be combined with `geometry` or `crs`; give one.",
            code="conflicting-options",
        )
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    files = list_radar_files(
        paths,
        list(map(Path, exclude)),
        None if output_directory is None else Path(output_directory),
    )
    if not files:
        raise InputError("no inputs were given; name a file or a directory.", code="no-lines")
    parts_by_path = _merge_gprmax_runs(files)
    stems = disambiguate_stems(Path(os.path.normpath(path.absolute())) for path in parts_by_path)
    sources = []
    for parts, stem in zip(parts_by_path.values(), stems, strict=True):
        source = LineSource(format_line_name(stem), parts[0], None, dt_ns, dx_m, transpose)
        sources += _expand_channels(replace(source, part_paths=parts * (len(parts) > 1)), channel)
    sources = _group_channel_files(sources, channel)
    if mark_spacing_m is not None:
        placement = partial(space_by_marks, mark_spacing_m=mark_spacing_m)
        sources = [source.add_placement(placement) for source in sources]
    if line_spacing_m is not None:
        sources = [replace(source, line_spacing_m=line_spacing_m) for source in sources]
        sources = lay_out_grid(sources, line_spacing_m, zigzag)
    if geometry is not None:
        sources = lay_out_by_table(sources, Path(geometry))
    may_declare_crs = geometry is not None or sources[0].format_name in _FORMATS_WITH_CRS
    if crs is None and may_declare_crs:
        crs = find_declared_crs(sources)
    return sources if crs is None else lay_out_in_crs(sources, crs, has_table=geometry is not None)


def _merge_gprmax_runs(files: list[Path]) -> dict[Path, tuple[Path, ...]]:
    """Map the path that names each line to the files that hold its traces."""
    gprmax = FORMAT_BY_SUFFIX[".out"]
    run_files = [path for path in files if path.suffix.lower() in gprmax.suffixes]
    series = gprmax.reader.group_runs(run_files) if len(run_files) > 1 else {}
    series = {name: parts for name, parts in series.items() if name not in run_files}
    name_by_part = {part: name for name, parts in series.items() for part in parts}
    names = (name_by_part.get(path, path) for path in files)
    return {name: series.get(name, (name,)) for name in names}


def _group_channel_files(sources: list[LineSource], channel: int | str | None) -> list[LineSource]:
    """Join the one-file-per-channel lines of ImpulseRadar into passes, and select `channel`."""
    result = []
    for source in sources:
        label = None
        if source.format_name == "ImpulseRadar":
            with suppress(InputError, OSError):  # reading reports a missing header
                label = parse_channel_label(source.path)
        if label is None:
            result.append(source)
        elif channel is None or _strip_label(str(channel)) == _strip_label(label):
            pass_id = source.name.rpartition("_")[0]
            # Numbered channels are the two frequencies of one antenna; A01 and so on are an array.
            footprint_id = pass_id if label.isdecimal() else None
            result.append(replace(source, pass_id=pass_id, footprint_id=footprint_id))
    if not result:
        raise InputError(
            f"no file has the channel {channel!r}; set `channel` to the end of a file name.",
            code="unknown-channel",
        )
    return result


def _strip_label(label: str) -> str:
    return label.upper().lstrip("A0")


def _expand_channels(source: LineSource, channel: int | str | None) -> list[LineSource]:
    """Return one source per selected channel of a file."""
    path = source.path
    try:
        with wrap_read_errors(path):
            file_format = identify_format(path)
            list_channels = (
                file_format.reader.list_receivers
                if source.part_paths
                else file_format.list_channels
            )
            channels = list_channels(path)
            is_extra = channel is not None and channel in file_format.list_extra_channels(path)
    except InputError as error:
        return [replace(source, error=Diagnostic(Severity.ERROR, error.code, str(error)))]
    source = replace(source, format_name=file_format.name, n_channels=len(channels))
    if len(channels) == 1:
        return [replace(source, channel=str(channel) if is_extra else None)]
    layout = file_format.channel_layout
    source = replace(
        source,
        pass_id=None if layout == ChannelLayout.INDEPENDENT else source.name,
        footprint_id=source.name if layout == ChannelLayout.COINCIDENT else None,
    )
    return [
        replace(source, name=format_line_name(source.name, name), channel=name)
        for name in (channels if channel is None else [str(channel)])
    ]
