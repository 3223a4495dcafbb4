"""Reading of one line from a file in any supported format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsight._core.atomic import PathLike
from sparsight._core.diagnostics import Severity, emit_warning
from sparsight._core.errors import InputError
from sparsight.gpr.io.names import format_line_name
from sparsight.gpr.io.records import ReadRequest
from sparsight.gpr.io.registry import identify_format, wrap_read_errors
from sparsight.gpr.radargram import TIME_FIELDS, Radargram, check_above_zero


def read(
    path: PathLike,
    channel: int | str | None = None,
    traces: slice | None = None,
    *,
    dt_ns: float | None = None,
    dx_m: float | None = None,
    transpose: bool = False,
) -> Radargram:
    """Read one line from a radar file, a greyscale image or a matrix.

    Values are floats in the file's own units, less the offset of unsigned types. Nothing is
    cropped or filtered. A truncated or self-contradictory file issues a warning.

    Parameters
    ----------
    path : path-like
        Data file.
    channel : int or str, optional
        Index from 0 or name of the line, if the file has several.
    traces : slice, optional
        Traces to read; the others are not loaded.
    dt_ns, dx_m : float, optional
        Sample interval and stored trace spacing, which override the file's.
    transpose : bool, default False
        Reverse the orientation of a bare matrix. By default, traces are the rows of a NumPy array
        and the columns of a CSV or MATLAB matrix. Other formats ignore it.

    Returns
    -------
    Radargram
        The line, with `data` of shape (n_traces, n_samples).

    Notes
    -----
    Suffixes are case-insensitive. Under an unknown suffix, DZT, OpenGPR, SEG-2, gprMax, PNG, TIFF,
    NumPy and MATLAB files are identified by their leading bytes. The trace count comes from the
    file size; the header's count only detects truncation. Where a file is ambiguous, these rules
    apply.

    - DZT: the first two words of a scan stay in `data`. If they are a counter and a flag,
      `header_samples` is 2, processing blanks them, and rare flags are marks. The DZT's spacing
      overrides the DZX's. A negative position is time zero.
    - MALA: `dt_ns` is 1000 / FREQUENCY, because TIMEWINDOW can be doubled. A directory yields the
      rd7 of an rd3 and rd7 pair. Array channels are interleaved trace by trace.
    - DT1: feet are converted to metres. The step and the trace headers override STARTING POSITION.
      SURVEY MODE is only reported, so any line can serve as a CMP or WARR gather.
    - ImpulseRadar: the spacing is DISTANCE INTERVAL, not USER DISTANCE INTERVAL.
    - SEG-Y (sample formats 1, 2, 3, 5, 6 and 8) and Seismic Unix: the interval is in picoseconds,
      unless revision 2 gives an exact one. Positions are the midpoints of the source and group
      coordinates that vary, or else the CDP coordinates, if they put traces 0.1 mm to 20 m apart.
      RadSys positions and marks are recognised. Seismic Unix falls back to ``d2``.
    - SEG-2 (sample formats 1, 2, 4 and 5): the interval is SPR_SAMPLING_INTERVAL in picoseconds, or
      SAMPLE_INTERVAL in seconds. The spacing is SPR_SHAFT_INTERVAL, or comes from the source and
      receiver locations.
    - gprMax: a line is the strongest electric component of one receiver; ``channel="Hy"`` or
      ``"rx2/Ez"`` selects another. A single run with three or more receivers is one line.
      `find_lines` joins numbered single runs at different positions.
    - MATLAB, including 7.3: each numeric matrix is a line. Scalars named `dt_ns` and `dx_m` are
      used.
    - Text: leading uniformly increasing columns, such a first row, and columns headed sample, time
      or depth are axes. A time heading with a unit, such as ``time_ns``, gives `dt_ns`.

    A spectrum centred on about half or twice the antenna frequency is reported as a conflict,
    because a wrong interval scales every depth. Attenuation also shifts the spectrum, so this test
    misses some cases.

    A slice loads only its own traces, except from a GPZ, an image, a text matrix or a MATLAB file
    older than 7.3. In SEG-Y and Seismic Unix files from other programs, its distances come from its
    own coordinates alone.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.save(f"{directory}/line1.npy", np.ones((20, 64)))
    ...     line = read(f"{directory}/line1.npy", traces=slice(5), dt_ns=0.1)
    >>> line.name, line.data.shape, line.dx_m
    ('line1', (5, 64), None)
    """
    request = ReadRequest(Path(path), traces=check_trace_slice(traces), transpose=transpose)
    line = execute_request(request, channel, dt_ns, dx_m)
    emit_line_warnings(line, request.path)
    return line


def check_trace_slice(traces: slice | None) -> slice:
    """Validate a `traces` argument.

    Parameters
    ----------
    traces : slice or None
        Forward slice, or None for all traces.

    Returns
    -------
    slice
        The equivalent slice.
    """
    if traces is None:
        return slice(None)
    if not isinstance(traces, slice) or (traces.step is not None and traces.step < 1):
        raise InputError(
            f"`traces` must be a forward slice, such as slice(0, 100); got {traces!r}.",
            code="invalid-slice",
        )
    return traces


def execute_request(
    request: ReadRequest, channel: int | str | None, dt_ns: float | None, dx_m: float | None
) -> Radargram:
    """Dispatch a request to the reader of its format, without issuing warnings.

    Parameters
    ----------
    request : ReadRequest
        File and traces to read.
    channel : int or str or None
        As in `read`; it is resolved to `ReadRequest.channel`.
    dt_ns, dx_m : float or None
        As in `read`.

    Returns
    -------
    Radargram
        The line.
    """
    check_above_zero(dt_ns=dt_ns, dx_m=dx_m)
    path = request.path
    with wrap_read_errors(path):
        file_format = identify_format(path)
        channels = file_format.list_channels(path)
        is_extra = channel is not None and channel in file_format.list_extra_channels(path)
        channel_name = str(channel) if is_extra else _resolve_channel(channels, channel)
        line = file_format.reader.read_line(replace(request, channel=channel_name))
        name = format_line_name(path.stem, channel_name if len(channels) > 1 else None)
        line = _override_sampling(replace(line, name=name), dt_ns, dx_m, request.traces.step or 1)
        return _check_spectrum(line)


def emit_line_warnings(line: Radargram, path: Path) -> None:
    """Issue a warning if a line is incomplete, and one for each conflict.

    Parameters
    ----------
    line : Radargram
        Line that was read.
    path : Path
        Its file.
    """
    if line.incomplete:
        emit_warning(f"{path}: {line.incomplete}.", code="incomplete-line")
    for diagnostic in line.diagnostics:
        if diagnostic.severity != Severity.INFO:
            emit_warning(f"{path}: {diagnostic}.", code=diagnostic.code)


def _resolve_channel(channels: list[str], channel: int | str | None) -> str:
    if channel is None and len(channels) == 1:
        return channels[0]
    if isinstance(channel, str) and channel.isdecimal() and channel not in channels:
        channel = int(channel)
    if isinstance(channel, int | np.integer) and 0 <= channel < len(channels):
        return channels[channel]
    if channel in channels:
        return str(channel)
    remedy = f"set `channel` to one of {', '.join(name or '0' for name in channels[:20])}"
    if channel is None:
        raise InputError(f"it has {len(channels)} channels; {remedy}.", code="channel-required")
    raise InputError(f"it has no channel {channel!r}; {remedy}.", code="unknown-channel")


def _override_sampling(
    line: Radargram, dt_ns: float | None, dx_m: float | None, trace_stride: int
) -> Radargram:
    overrides = []
    if dt_ns is not None:
        file_dt_ns = line.dt_ns
        times = {name: getattr(line, name) for name in TIME_FIELDS}
        times = {name: t and file_dt_ns and t * dt_ns / file_dt_ns for name, t in times.items()}
        overrides.append(("dt_ns", dt_ns, file_dt_ns))
        line = replace(line, dt_ns=dt_ns, **times)
    if dx_m is not None:
        overrides.append(("dx_m", dx_m, line.dx_m and line.dx_m / trace_stride))
        line = replace(line, dx_m=dx_m * trace_stride, distance_m=None)
    for name, value, file_value in overrides:
        line = line.add_assumption(f"{name} was given as {value:g}", code="sampling-given")
        if file_value is not None and not np.isclose(file_value, value, rtol=0.01, atol=0):
            line = line.add_conflict(
                f"the given {name}, {value:g}, replaces the file's {file_value:g}",
                code="sampling-overridden",
            )
    return line


def _check_spectrum(line: Radargram) -> Radargram:
    """Add a conflict if the spectrum is far from `antenna_mhz`, which suggests a wrong `dt_ns`."""
    if line.dt_ns is None or line.antenna_mhz is None or line.history or line.n_samples < 32:
        return line
    traces = line.data[:: -(-line.n_traces // 64), line.header_samples :].astype(np.float64)
    power = (np.abs(np.fft.rfft(traces - traces.mean(axis=1, keepdims=True))) ** 2).sum(axis=0)
    relative_frequencies = np.fft.rfftfreq(traces.shape[1], line.dt_ns) * 1000 / line.antenna_mhz
    power[relative_frequencies > 4] = 0
    if not power[1:].any():
        return line
    # Weighting by frequency suppresses the wow of raw traces. Attenuation lowers the median of
    # f * power nearly as much as a doubled interval does, but affects that of f**2 * power less.
    cumulative = np.cumsum(power * relative_frequencies ** np.array([[1], [2]]), axis=1)
    median_indices = np.argmax(cumulative >= cumulative[:, -1:] / 2, axis=1)
    ratio, upper_ratio = relative_frequencies[median_indices]
    if 0.53 < ratio < 1.8 and upper_ratio > 0.65:
        return line
    return line.add_conflict(
        f"its spectrum centres on {ratio * line.antenna_mhz:.0f} MHz, far from the antenna's "
        f"{line.antenna_mhz:g} MHz; check that dt_ns is {line.dt_ns:g}",
        code="spectrum-mismatch",
    )
