"""The plan view of one detection run: slices, tracks and objects."""

import secrets
from contextlib import suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sparsight._core.errors import InputError
from sparsight._core.progress import track
from sparsight.gpr.geometry.polylines import simplify_polyline
from sparsight.gpr.gridding.depth_slices import DepthSlices
from sparsight.gpr.gridding.slicing import compute_slices
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import Radargram
from sparsight.recognition.interpretation.application import ResolvedObject
from sparsight.recognition.interpretation.editor import ObjectEditor
from sparsight.recognition.interpretation.serialisation import encode_vertex
from sparsight.recognition.interpretation.store import InterpretationStore
from sparsight.recognition.types.coverage import estimate_line_spacing_m
from sparsight.viewer.detection import DetectionOutput
from sparsight.viewer.rasters import Levels, quantise_amplitudes

_MAX_SLICE_CELLS = 250_000
_TRACK_TOLERANCE_M = 0.005
_DEFAULT_LINE_SPACING_M = 0.2
_MAX_LINE_TOLERANCE_M = 0.5


class SurveyPlan:
    """The depth slices and the editable objects of one detection run.

    The constructor computes everything, so it belongs on a background thread.

    Parameters
    ----------
    detection : DetectionOutput
        The run.
    recipe : Recipe or None
        The processing for the slices; None for the gridding engine's default.
    store : InterpretationStore
        The interpretation file.

    Attributes
    ----------
    id : str
        Distinguishes this plan from earlier ones, whose object identifiers differ.
    editor : ObjectEditor
        Edits the objects.
    is_georeferenced : bool
        Whether any line has latitudes and longitudes.
    """

    def __init__(
        self, detection: DetectionOutput, recipe: Recipe | None, store: InterpretationStore
    ) -> None:
        self.id = secrets.token_hex(4)
        self.detection, self.recipe = detection, recipe
        self.editor = ObjectEditor(store, detection.result)
        self._store = store
        self._serialised: WeakKeyDictionary[ResolvedObject, dict[str, Any]] = WeakKeyDictionary()
        self._tracks, self.is_georeferenced = [], False
        for source in track(detection.lines, "Reading positions"):
            with suppress(InputError, OSError):  # the coverage reports the cause
                line = source.read_metadata()
                self.is_georeferenced |= line.latitude_deg is not None
                if knots := _simplify_track(line):
                    self._tracks.append((source.name, knots))
        self._slices: DepthSlices | None = None
        self._slice_error = None
        if not self._tracks:
            if len(detection.lines) > 1:
                self._slice_error = (
                    "The lines have no positions. Enter their spacing under Line positions, or "
                    "restart the viewer with a geometry table."
                )
            return
        try:
            slices = compute_slices(detection.lines, site=detection.result.site, recipe=recipe)
        except InputError as error:
            self._slice_error = f"No slices: {error}"
            return
        self._grid = slices.create_grid(max_cells=_MAX_SLICE_CELLS)
        # Each slice has its own scale, since amplitude falls by orders of magnitude with depth.
        self._levels = [quantise_amplitudes(raster) for raster in slices.rasterise(self._grid)]
        self._slices, self._initial_index = slices, slices.find_clearest_slice()

    @cached_property
    def description(self) -> dict[str, Any]:
        """The tracks, the slice levels and the unexamined ground, as JSON values."""
        result, slices = self.detection.result, self._slices
        model = result.site.reference_model
        spacing_m = estimate_line_spacing_m(result.coverage) or _DEFAULT_LINE_SPACING_M
        unexamined = [line.line for line in result.unexamined]
        return {
            "id": self.id,
            "tracks": self._tracks,
            "has_elevations": any(knots[0][3] is not None for _, knots in self._tracks),
            "line_tolerance_m": min(0.6 * spacing_m, _MAX_LINE_TOLERANCE_M),
            "unit": slices.unit
            if slices
            else "samples"
            if model is None
            else "m"
            if model.velocity
            else "ns",
            "slices": slices
            and {
                "names": slices.names,
                "tops": slices.tops.tolist(),
                "bottoms": slices.bottoms.tolist(),
                "initial_index": self._initial_index,
            },
            "slice_error": self._slice_error,
            "unexamined_lines": list(
                dict.fromkeys([*unexamined, *(slices.failed if slices else ())])
            ),
            "unexamined_segments": [
                [segment.start_m, segment.end_m]
                for line in result.coverage
                for segment in line.class_map
                if not segment.is_examined and segment.has_position
            ],
        }

    def get_slice(self, index: int) -> tuple[Levels, list[list[float]]]:
        """Get one slice as an image.

        Parameters
        ----------
        index : int
            Slice index, from the top.

        Returns
        -------
        levels : ndarray of shape (n_rows, n_columns)
            The quantised amplitudes.
        corners : list of list of float
            x and y of the image's origin, and of the ends of its first row and first column.
        """
        if self._slices is None or not 0 <= index < len(self._levels):
            raise InputError(f"there is no slice {index}.", code="unknown-slice")
        n_rows, n_columns = self._grid.shape
        corners = self._grid.to_map(np.array([[0, 0], [n_columns, 0], [0, n_rows]]) - 0.5)
        return self._levels[index], corners.tolist()

    def serialise_objects(self) -> dict[str, Any]:
        """List the objects, numbered as in the exported tables.

        Returns
        -------
        dict
            ``objects``, and the ``version`` that an edit must name.
        """
        with self._store.lock:
            items, revision = list(self.editor.resolve_objects().values()), self._store.revision
            numbers = np.cumsum([not item.is_rejected for item in items]).tolist()
            for item in items:
                if item not in self._serialised:
                    self._serialised[item] = _serialise_object(item)
            objects = [
                self._serialised[item] | {"number": None if item.is_rejected else number}
                for item, number in zip(items, numbers, strict=True)
            ]
        return {"objects": objects, "version": [self.id, revision]}


def _simplify_track(line: Radargram) -> list[list[float | None]]:
    """Reduce a line's path to knots of stored trace, x, y and surface elevation."""
    if line.x_m is None or line.y_m is None:
        return []
    has_elevation = line.elevation_m is not None and np.isfinite(line.elevation_m).all()
    elevation_m = line.elevation_m if has_elevation else np.zeros(line.n_traces)
    knots = np.column_stack([line.trace_indices, line.x_m, line.y_m, np.asarray(elevation_m)])
    knots = knots[np.isfinite(knots).all(axis=1)]
    if not len(knots):
        return []
    rows = sorted(knots[simplify_polyline(knots[:, 1:], _TRACK_TOLERANCE_M)].tolist())
    return rows if has_elevation else [[*row[:3], None] for row in rows]


def _serialise_object(item: ResolvedObject) -> dict[str, Any]:
    content = item.content
    return {
        "id": item.id,
        "class": content.class_name,
        "status": str(content.status),
        "is_rejected": item.is_rejected,
        "score": content.score,
        "note": content.note,
        "length_m": content.length_m,
        "vertices": [encode_vertex(vertex) for vertex in content.vertices],
        "midpoint": encode_vertex(content.midpoint),
        "lines": content.lines,
        "hits": [
            {"line": hit.line, "trace": hit.trace, "sample": hit.sample} for hit in content.hits
        ],
    }
