"""Line metadata as JSON, embedded in formats that have no fields for it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.radargram import PER_TRACE_FIELDS, TIME_FIELDS, Radargram, Step

SCALAR_FIELDS = (
    "dt_ns",
    "dx_m",
    "antenna_mhz",
    "antenna_separation_m",
    "antenna_height_m",
    "across_m",
    "forward_m",
    *TIME_FIELDS,
)
_JSON_PREFIX = '{"sparsight": 1'


def find_marked_rows(line: Radargram) -> list[int]:
    """Map the marks to the nearest rows of `data`, omitting cropped ones.

    Parameters
    ----------
    line : Radargram
        Line, possibly cropped or resampled.

    Returns
    -------
    list of int
        Sorted row indices.
    """
    order = np.argsort(line.trace_indices)
    indices = line.trace_indices[order]
    marks = [mark for mark in line.marks if indices[0] <= mark <= indices[-1]]
    nearest = np.rint(np.interp(marks, indices, np.arange(len(order)))).astype(int)
    return sorted(set(order[nearest].tolist()))


def collect_positions(line: Radargram) -> dict[str, NDArray[np.float64]]:
    """Collect the known per-trace coordinates.

    Parameters
    ----------
    line : Radargram
        Line to write. If it is cropped, its distances are included to preserve their origin.

    Returns
    -------
    dict of str to ndarray
        Arrays of shape (n_traces,) by attribute name.
    """
    positions = {name: getattr(line, name) for name in PER_TRACE_FIELDS}
    if line.stored_traces is not None:
        positions["distance_m"] = line.along_m
    return {name: values for name, values in positions.items() if values is not None}


def serialise_metadata(line: Radargram, *, scalars_only: bool = False, **extra: Any) -> str:
    """Serialise the metadata of a line.

    Parameters
    ----------
    line : Radargram
        Line to write.
    scalars_only : bool, default False
        Whether to omit the positions, marks and history, whose size is unbounded.
    **extra : object
        Format-specific entries.

    Returns
    -------
    str
        One line of ASCII JSON.
    """
    metadata: dict[str, Any] = {name: getattr(line, name) for name in SCALAR_FIELDS}
    metadata |= {
        "header_samples": line.header_samples,
        "incomplete": line.incomplete,
        "crs": line.crs,
    }
    if not scalars_only:
        metadata |= collect_positions(line) | {"marks": find_marked_rows(line)}
        metadata["history"] = [[step.name, step.parameters] for step in line.history]
    metadata = {name: value for name, value in (metadata | extra).items() if value is not None}
    document = {"sparsight": 1, "shape": line.data.shape, **metadata}
    return json.dumps(document, default=lambda value: value.tolist())


def parse_metadata(text: str, shape: tuple[int, ...]) -> dict[str, Any]:
    """Extract the result of `serialise_metadata` from a text field.

    Parameters
    ----------
    text : str
        Content of the field.
    shape : tuple of int
        Actual (n_traces, n_samples) of the file.

    Returns
    -------
    dict
        The metadata; empty if there is none or the line has since been resized.
    """
    if _JSON_PREFIX not in text:
        return {}
    try:
        metadata, _ = json.JSONDecoder().raw_decode(text[text.index(_JSON_PREFIX) :])
    except ValueError:
        raise InputError(
            "its embedded metadata is corrupt; write the file again.", code="invalid-header"
        ) from None
    n_traces, n_samples = metadata["shape"]
    if metadata.get("may_be_cut") and shape[0] < n_traces and shape[1] == n_samples:
        return {**metadata, "incomplete": f"the file holds {shape[0]} of its {n_traces} traces"}
    return metadata if (n_traces, n_samples) == shape else {}


def convert_to_attributes(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Convert parsed metadata to keyword arguments of `Radargram`.

    Parameters
    ----------
    metadata : mapping
        Result of `parse_metadata`.

    Returns
    -------
    dict
        Attribute values by name.
    """
    attributes: dict[str, Any] = {
        name: float(metadata[name]) for name in SCALAR_FIELDS if name in metadata
    }
    attributes |= {
        name: np.asarray(metadata[name], float) for name in PER_TRACE_FIELDS if name in metadata
    }
    attributes |= {name: str(metadata[name]) for name in ("incomplete", "crs") if name in metadata}
    if "marks" in metadata:
        attributes["marks"] = metadata["marks"]
    steps = metadata.get("history", ())
    attributes["history"] = tuple(Step(str(name), dict(parameters)) for name, parameters in steps)
    return attributes | {"header_samples": int(metadata.get("header_samples", 0))}
