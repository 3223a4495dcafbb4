"""The immutable radar line: samples, metadata and processing history."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sparsight._core.diagnostics import Diagnostic, Severity
from sparsight._core.errors import InputError

TIME_FIELDS = ("time_zero_ns", "direct_wave_ns")
"""Attributes of `Radargram` that are times relative to sample 0."""
PER_TRACE_FIELDS = ("distance_m", "x_m", "y_m", "elevation_m", "latitude_deg", "longitude_deg")
"""Attributes of `Radargram` that hold one coordinate per trace."""


def check_above_zero(**values: float | None) -> None:
    """Raise `InputError` unless each value is None or a finite positive number.

    Parameters
    ----------
    **values : float or None
        Values by parameter name.
    """
    for name, value in values.items():
        if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
            raise InputError(f"`{name}` must be above zero; got {value!r}.", code="not-positive")


@dataclass(frozen=True)
class Step:
    """A replayable record of one processing step.

    Attributes
    ----------
    name : str
        Name of the function in `sparsight.gpr`.
    parameters : dict
        Its keyword arguments.
    """

    name: str
    parameters: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Radargram:
    """An immutable B-scan. Metadata that the file does not provide is None.

    Attributes
    ----------
    data : ndarray of shape (n_traces, n_samples)
        Read-only floating-point samples.
    dt_ns, dx_m : float or None
        Sample interval and trace spacing.
    name : str
        Name of the line in labels and targets files.
    antenna_mhz, antenna_separation_m : float or None
        Nominal centre frequency, and distance from transmitter to receiver.
    antenna_height_m : float or None
        Air gap under raised antennas. Only simulated lines and files written by sparsight state it.
    across_m, forward_m : float or None
        Offsets of this channel from the reference point of an antenna array: to the right of the
        direction of travel, and along it.
    time_zero_ns : float or None
        Emission time of the pulse, relative to sample 0 of `data`.
    direct_wave_ns : float or None
        Peak time of the direct wave, relative to sample 0 of `data`. Processing records it before
        removing the direct wave, because depths are referenced to it.
    distance_m : ndarray of shape (n_traces,) or None
        Along-track distance of each trace, which may be non-uniform.
    x_m, y_m, elevation_m, latitude_deg, longitude_deg : ndarray of shape (n_traces,) or None
        Position of each trace; `x_m` and `y_m` are local or projected coordinates.
    crs : str or None
        Coordinate reference system of `x_m` and `y_m`, if they are georeferenced.
    marks : tuple of int
        File indices of the marked traces.
    distance_marks : tuple of int
        Those marks that the file identifies as equally spaced, if it distinguishes any.
    header_samples : int
        Number of leading samples per trace that hold counters or flags instead of signal.
    stored_traces, stored_samples : ndarray or None
        File index, possibly fractional, of each row and column of `data`. None if that axis was
        neither cropped nor resampled.
    history : tuple of Step
        Processing steps applied so far.
    diagnostics : tuple of Diagnostic
        Assumptions (severity "info") and conflicts (severity "warning") about the line.
    incomplete : str or None
        Why part of the recorded line could not be read.

    Examples
    --------
    >>> line = Radargram(np.zeros((5, 64)), dt_ns=0.1, dx_m=0.5)
    >>> line.n_traces, line.length_m
    (5, 2.0)
    """

    data: NDArray[np.floating]
    dt_ns: float | None = None
    dx_m: float | None = None
    name: str = "line"
    antenna_mhz: float | None = None
    antenna_separation_m: float | None = None
    time_zero_ns: float | None = None
    distance_m: NDArray[np.float64] | None = None
    x_m: NDArray[np.float64] | None = None
    y_m: NDArray[np.float64] | None = None
    elevation_m: NDArray[np.float64] | None = None
    latitude_deg: NDArray[np.float64] | None = None
    longitude_deg: NDArray[np.float64] | None = None
    marks: tuple[int, ...] = ()
    header_samples: int = 0
    stored_traces: NDArray[np.float64] | None = None
    stored_samples: NDArray[np.float64] | None = None
    history: tuple[Step, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    incomplete: str | None = None
    across_m: float | None = None
    direct_wave_ns: float | None = None
    forward_m: float | None = None
    crs: str | None = None
    distance_marks: tuple[int, ...] = ()
    antenna_height_m: float | None = None

    def __post_init__(self) -> None:
        data = np.asarray(self.data)
        if data.ndim != 2 or data.size == 0 or data.dtype.kind not in "fiub":
            raise InputError(
                f"{self.name}: `data` must be real numbers of shape (traces, samples); "
                f"got {data.dtype} of shape {data.shape}.",
                code="invalid-samples",
            )
        check_above_zero(dt_ns=self.dt_ns, dx_m=self.dx_m)
        for field in (*PER_TRACE_FIELDS, "stored_traces"):
            values = getattr(self, field)
            if values is not None and np.shape(values) != (len(data),):
                raise InputError(
                    f"{self.name}: `{field}` needs one value for each of {len(data)} traces; "
                    f"got shape {np.shape(values)}.",
                    code="shape-mismatch",
                )
        view = data.astype(np.promote_types(data.dtype, np.float32), copy=False).view()
        view.flags.writeable = False
        object.__setattr__(self, "data", view)

    @property
    def n_traces(self) -> int:
        """Number of rows of `data`."""
        return int(self.data.shape[0])

    @property
    def n_samples(self) -> int:
        """Number of columns of `data`."""
        return int(self.data.shape[1])

    @property
    def trace_indices(self) -> NDArray[np.float64]:
        """File index of each trace."""
        if self.stored_traces is None:
            return np.arange(self.n_traces, dtype=np.float64)
        return self.stored_traces

    @property
    def sample_indices(self) -> NDArray[np.float64]:
        """File index of each sample."""
        if self.stored_samples is None:
            return np.arange(self.n_samples, dtype=np.float64)
        return self.stored_samples

    @property
    def along_m(self) -> NDArray[np.float64] | None:
        """Distance of each trace from the start of the line, or None if unknown."""
        if self.distance_m is not None or self.dx_m is None:
            return self.distance_m
        indices = self.trace_indices
        # `dx_m` is the spacing of the rows of `data`, which may be a strided subset of the file.
        stride = abs(indices[-1] - indices[0]) / (self.n_traces - 1) if self.n_traces > 1 else 1
        return indices * (self.dx_m / (stride or 1))

    @property
    def length_m(self) -> float | None:
        """Distance from the first trace to the last, or None if unknown."""
        along_m = self.along_m
        return None if along_m is None else float(np.ptp(along_m))

    @property
    def assumptions(self) -> tuple[str, ...]:
        """Messages of the diagnostics about choices that the file left open."""
        return tuple(item.message for item in self.diagnostics if item.severity == Severity.INFO)

    @property
    def conflicts(self) -> tuple[str, ...]:
        """Messages of the diagnostics about contradictions in the file."""
        return tuple(item.message for item in self.diagnostics if item.severity != Severity.INFO)

    def add_assumption(self, message: str, *, code: str = "assumption", **changes: Any) -> Self:
        """Return a copy with a diagnostic of severity "info".

        Parameters
        ----------
        message : str
            The assumption, without a final full stop.
        code : str, default "assumption"
            Stable identifier of the cause.
        **changes : object
            Attributes to replace.

        Returns
        -------
        Radargram
            The copy.
        """
        diagnostics = (*self.diagnostics, Diagnostic(Severity.INFO, code, message))
        return replace(self, diagnostics=diagnostics, **changes)

    def add_conflict(self, message: str, *, code: str = "conflict", **changes: Any) -> Self:
        """Return a copy with a diagnostic of severity "warning".

        Parameters
        ----------
        message : str
            The contradiction and the value that is used, without a final full stop.
        code : str, default "conflict"
            Stable identifier of the cause.
        **changes : object
            Attributes to replace.

        Returns
        -------
        Radargram
            The copy.
        """
        diagnostics = (*self.diagnostics, Diagnostic(Severity.WARNING, code, message))
        return replace(self, diagnostics=diagnostics, **changes)

    def slice_traces(self, rows: slice) -> Self:
        """Select rows and their metadata, in time independent of the number of other rows.

        Parameters
        ----------
        rows : slice
            Forward slice of the rows of `data`.

        Returns
        -------
        Radargram
            A view that keeps the file indices of its traces.
        """
        selected = range(self.n_traces)[rows]
        if len(selected) == self.n_traces:
            return self
        fields = {name: getattr(self, name) for name in (*PER_TRACE_FIELDS, "stored_traces")}
        changes = {name: values[rows] for name, values in fields.items() if values is not None}
        stored_traces = changes.setdefault(
            "stored_traces", np.arange(selected.start, selected.stop, selected.step, dtype=float)
        )
        return replace(
            self,
            data=self.data[rows],
            dx_m=self.dx_m and self.dx_m * (selected.step if len(selected) > 1 else 1),
            marks=tuple(map(int, np.intersect1d(stored_traces, self.marks))) if self.marks else (),
            **changes,
        )
