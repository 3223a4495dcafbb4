"""Time zero, velocity and depths for lines that are still growing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight.gpr.depth.core_matching import match_known_depths
from sparsight.gpr.depth.known_depths import KnownDepth
from sparsight.gpr.depth.measurement import LineMeasurement, measure_hyperbolas, measure_time_zero
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.site_fitting import build_site_model, validate_depth_settings
from sparsight.gpr.depth.time_zeros import reconcile_time_zeros
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.io.line_sources import LineSource
from sparsight.recognition.types.targets import Target
from sparsight.recognition.windows.depths import pick_target_times
from sparsight.recognition.windows.partition import RECOVERABLE_ERRORS

_GROWTH_FACTOR = 1.5
"""A growing line is measured again at this multiple of its length, which bounds the total cost."""


class SiteTracker:
    """The incremental counterpart of `fit_site_model`. It is not thread-safe.

    Parameters
    ----------
    velocity_m_per_ns : float or None
        A known velocity.
    known_depths : path-like, sequence of KnownDepth or None
        Cores or trial pits. Each is used once its line has ended.
    antenna_height_m : float
        Air gap under the antennas.
    antenna_separation_m : float or None
        Overrides the files' antenna separation.
    """

    def __init__(
        self,
        velocity_m_per_ns: float | None,
        known_depths: PathLike | Sequence[KnownDepth] | None,
        antenna_height_m: float,
        antenna_separation_m: float | None,
    ) -> None:
        self._known_depths = validate_depth_settings(
            velocity_m_per_ns, known_depths, antenna_height_m, antenna_separation_m
        )
        self._velocity_m_per_ns = velocity_m_per_ns
        self._geometry_m = antenna_height_m, antenna_separation_m
        self._measurements: dict[str, LineMeasurement] = {}
        self._trace_counts: dict[str, int] = {}
        self._ended_sources: dict[str, LineSource] = {}
        self._picks: dict[str, dict[Target, Target]] = {}
        self._site: SiteModel | None = None
        self._site_names: list[str] = []

    def update_line(self, source: LineSource, reader: LineReader, at_end: bool) -> None:
        """Measure a line again, if it has ended or has grown enough.

        Parameters
        ----------
        source : LineSource
            The line.
        reader : LineReader
            Its traces so far.
        at_end : bool
            Whether it has stopped growing.
        """
        name, previous_count = source.name, self._trace_counts.get(source.name, 0)
        if not at_end and previous_count <= reader.n_traces < _GROWTH_FACTOR * previous_count:
            return
        with suppress(*RECOVERABLE_ERRORS):  # the line's own result reports the cause
            measurement = measure_time_zero(reader, *self._geometry_m)
            if self._velocity_m_per_ns is None:
                measurement = measure_hyperbolas(reader, measurement)
            self._measurements[name], self._trace_counts[name] = measurement, reader.n_traces
            self._site = None
            if at_end:
                self._ended_sources[name], self._picks[name] = source, {}

    def pick_times(self, reader: LineReader, targets: Sequence[Target]) -> list[Target]:
        """Pick the reflections of targets, with a cache.

        Parameters
        ----------
        reader : LineReader
            The line's traces so far.
        targets : sequence of Target
            Its detections.

        Returns
        -------
        list of Target
            As from `pick_target_times`.
        """
        name = reader.metadata.name
        if name not in self._measurements:
            return list(targets)
        cache = self._picks.setdefault(name, {})
        if new := [target for target in targets if target not in cache]:
            with suppress(*RECOVERABLE_ERRORS):
                picked = pick_target_times(new, reader, self._measurements[name].model)
                cache.update(zip(new, picked, strict=True))
        return [cache.get(target, target) for target in targets]

    def get_site(self, line_names: Sequence[str]) -> SiteModel:
        """Return the site model of the lines measured so far.

        Parameters
        ----------
        line_names : sequence of str
            The lines of the survey, in order.

        Returns
        -------
        SiteModel
            The current model.
        """
        names = [name for name in line_names if name in self._measurements]
        if self._site is None or names != self._site_names:
            self._site, self._site_names = self._build_site(names), names
        return self._site

    def _build_site(self, names: Sequence[str]) -> SiteModel:
        measurements = reconcile_time_zeros([self._measurements[name] for name in names])
        site = build_site_model(measurements, self._velocity_m_per_ns is None)
        if self._velocity_m_per_ns is not None:
            return site.with_velocity(self._velocity_m_per_ns)
        sources = [self._ended_sources[name] for name in names if name in self._ended_sources]
        matched, diagnostics = [], []
        for known in self._known_depths or ():
            with suppress(InputError, OSError):  # its line may not have been recorded yet
                (match,), remarks = match_known_depths([known], sources, site.depth_models)
                site.calibrate([match])
                matched.append(match)
                diagnostics += remarks
        if not matched:
            return site
        site = site.calibrate(matched)
        return replace(site, diagnostics=(*diagnostics, *site.diagnostics))
