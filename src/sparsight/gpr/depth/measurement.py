"""What one line contributes to the site model: its time zero and its hyperbolas."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.depth.model import DepthModel, TimeZeroSource, create_depth_model
from sparsight.gpr.flat_traces import find_flat_traces
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.processing.direct_wave import compute_air_time_samples, is_time_zero_consistent
from sparsight.gpr.processing.orientation import orient_canonically
from sparsight.gpr.processing.pulse import sample_normalised_traces
from sparsight.gpr.processing.spikes import remove_spikes
from sparsight.gpr.processing.step import blank_header_samples
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.velocity.estimate import HyperbolaFit

_TIME_ZERO_TRACES = 512
_WINDOW_TRACES = 2048
_MAX_WINDOWS = 4


@dataclass(frozen=True, eq=False)
class LineMeasurement:
    """The time zero and the hyperbolas of one line.

    Attributes
    ----------
    name : str
        Name of the line.
    model : DepthModel
        Its depth model, without a velocity.
    antenna_key : tuple
        Equal for lines with the same antenna and sampling.
    median_trace : ndarray of shape (samples,) or None
        For comparison with other lines; None if the line has been processed.
    overruled_header_ns : float or None
        The header's time zero, if the direct wave contradicts it.
    endpoints_m : ndarray of shape (2, 2)
        The x and y of the first and the last trace; NaN if unknown.
    has_spacing : bool
        Whether the distances between its traces are known.
    fits : tuple of HyperbolaFit
        Empty if they were not requested.
    """

    name: str
    model: DepthModel
    antenna_key: tuple[object, ...]
    median_trace: NDArray[np.float32] | None
    overruled_header_ns: float | None
    endpoints_m: NDArray[np.float64]
    has_spacing: bool
    fits: tuple[HyperbolaFit, ...] = ()


def measure_time_zero(
    reader: LineReader, antenna_height_m: float = 0.0, antenna_separation_m: float | None = None
) -> LineMeasurement:
    """Measure time zero on traces from the whole length of a line.

    Parameters
    ----------
    reader : LineReader
        A line with `dt_ns`.
    antenna_height_m : float
        Air gap under the antennas.
    antenna_separation_m : float, optional
        Overrides the line's.

    Returns
    -------
    LineMeasurement
        The measurement, without hyperbolas.
    """
    metadata = reader.metadata
    if reader.source is None:
        line = orient_canonically(clean_samples(reader.load()))
    else:
        line = clean_samples(reader.load_decimated(_TIME_ZERO_TRACES))
    if not (is_flat := find_flat_traces(line)).all():
        line = Radargram(
            line.data[~is_flat],
            line.dt_ns,
            name=line.name,
            antenna_separation_m=antenna_separation_m or line.antenna_separation_m,
            antenna_height_m=line.antenna_height_m,
            time_zero_ns=line.time_zero_ns,
            direct_wave_ns=line.direct_wave_ns,
            stored_samples=line.stored_samples,
            history=line.history,
        )
    model = create_depth_model(line, None, antenna_height_m)
    is_raw = line.direct_wave_ns is None and line.stored_samples is None and not line.history
    overruled_ns = None
    if (
        is_raw
        and line.time_zero_ns is not None
        and model.time_zero_source == TimeZeroSource.DIRECT_WAVE
    ):
        peak = model.time_zero_sample + compute_air_time_samples(line)
        if not is_time_zero_consistent(line, line.time_zero_ns / model.dt_ns, peak):
            overruled_ns = line.time_zero_ns
    endpoints_m = np.full((2, 2), np.nan)
    if metadata.x_m is not None and metadata.y_m is not None:
        endpoints_m = np.column_stack([metadata.x_m[[0, -1]], metadata.y_m[[0, -1]]])
    return LineMeasurement(
        line.name,
        model,
        (line.n_samples, f"{model.dt_ns:.5g}", metadata.antenna_mhz, line.antenna_separation_m),
        np.median(sample_normalised_traces(line), axis=0).astype(np.float32) if is_raw else None,
        overruled_ns,
        endpoints_m,
        metadata.along_m is not None,
    )


def measure_hyperbolas(reader: LineReader, measurement: LineMeasurement) -> LineMeasurement:
    """Fit the hyperbolas of a line, in at most four windows of 2048 traces.

    Parameters
    ----------
    reader : LineReader
        The line.
    measurement : LineMeasurement
        Its time zero.

    Returns
    -------
    LineMeasurement
        The measurement with its fits.
    """
    model, fits = measurement.model, []
    if not measurement.has_spacing:
        return measurement
    from sparsight.gpr.velocity.hyperbola_fit import fit_hyperbolas  # imports Numba

    for start, stop in _select_windows(reader.n_traces):
        with suppress(InputError):  # too short or too irregular to show a hyperbola
            line = clean_samples(reader.select_range(start, stop).load())
            fits += fit_hyperbolas(apply_time_zero(line, model), model.antenna_height_m)
    return replace(measurement, fits=tuple(fits))


def apply_time_zero(line: Radargram, model: DepthModel) -> Radargram:
    """Record a model's time zero and antenna separation in a line, for the processing steps.

    Parameters
    ----------
    line : Radargram
        The input line.
    model : DepthModel
        Its depth model.

    Returns
    -------
    Radargram
        The line with `direct_wave_ns` set, if the model has a direct wave.
    """
    line = replace(line, antenna_separation_m=model.antenna_separation_m)
    if line.dt_ns is None or model.time_zero_source not in (
        TimeZeroSource.DIRECT_WAVE,
        TimeZeroSource.SURVEY,
    ):
        return line
    time_zero_ns = (model.time_zero_sample - line.sample_indices[0]) * model.dt_ns
    air_time_ns = compute_air_time_samples(line) * line.dt_ns
    return replace(line, direct_wave_ns=float(time_zero_ns + air_time_ns))


def clean_samples(line: Radargram) -> Radargram:
    """Blank the header words, and replace spikes and non-finite samples.

    Parameters
    ----------
    line : Radargram
        The input line.

    Returns
    -------
    Radargram
        A line that the processing steps accept.
    """
    if not np.isfinite(line.data).all():
        is_finite = np.isfinite(line.data)
        fill = np.median(line.data[is_finite]) if is_finite.any() else 0
        line = replace(line, data=np.where(is_finite, line.data, fill))
    return blank_header_samples(remove_spikes(line)[0])


def _select_windows(n_traces: int) -> list[tuple[int, int]]:
    """Select one window, or pairs that mirror each other about the middle of the line."""
    if n_traces <= _WINDOW_TRACES:
        return [(0, n_traces)]
    count = 2 if n_traces <= 2 * _WINDOW_TRACES else _MAX_WINDOWS
    length = min(_WINDOW_TRACES, n_traces // count)
    starts = np.linspace(0, n_traces - length, count)[: count // 2].astype(int).tolist()
    mirrored = [n_traces - length - start for start in reversed(starts)]
    return [(start, start + length) for start in starts + mirrored]
