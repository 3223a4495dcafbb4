"""The velocity that the viewer uses, and the depth axes that follow from it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sparsight._core.errors import InputError
from sparsight.gpr.depth.known_depths import KnownDepth
from sparsight.gpr.depth.model import DepthModel
from sparsight.gpr.depth.picking import pick_reflection
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.step import blank_header_samples
from sparsight.gpr.velocity.estimate import VelocityEstimate
from sparsight.recognition.interpretation.serialisation import encode_known_depth
from sparsight.recognition.interpretation.store import InterpretationStore
from sparsight.recognition.pipeline.survey import SurveyResult
from sparsight.recognition.types.targets import Target
from sparsight.viewer.depth_options import DepthOptions
from sparsight.viewer.line_catalogue import LineCatalogue

_DEPTH_KNOT_COUNT = 65
_SNAP_WIDTH_TRACES = 32
_SNAP_RADIUS_TRACES = 128


class VelocitySettings:
    """Chooses between the user's velocity, a calibration, and the last run's estimate.

    Parameters
    ----------
    catalogue : LineCatalogue
        The lines.
    store : InterpretationStore
        Holds the user's setting, which makes a change undoable.
    options : DepthOptions
        The settings that apply until the user sets a velocity in the page.

    Attributes
    ----------
    result : SurveyResult or None
        The last detection run, whose time zeros are consistent across lines.
    """

    def __init__(
        self, catalogue: LineCatalogue, store: InterpretationStore, options: DepthOptions
    ) -> None:
        self.result: SurveyResult | None = None
        self._catalogue, self._store = catalogue, store
        self._options = options
        given = options.velocity_m_per_ns
        self._automatic_site = SiteModel(None if given is None else VelocityEstimate(given))
        self._calibrate_cached = lru_cache(maxsize=8)(self._calibrate_velocity)

    def resolve_options(self) -> DepthOptions:
        """Combine the start-up options with the setting made in the page.

        Returns
        -------
        DepthOptions
            The arguments for a detection run.
        """
        chosen = self._store.interpretation
        if chosen.velocity_m_per_ns is None and chosen.known_depths is None:
            return self._options
        return replace(
            self._options,
            velocity_m_per_ns=chosen.velocity_m_per_ns,
            known_depths=chosen.known_depths,
        )

    def record_result(self, result: SurveyResult, options: DepthOptions) -> None:
        """Adopt the depth models of a detection run.

        Parameters
        ----------
        result : SurveyResult
            The run.
        options : DepthOptions
            Its arguments.
        """
        self.result = result
        if options == self._options:
            self._automatic_site = result.site

    def set_velocity(self, velocity_m_per_ns: float | None) -> None:
        """Save a velocity in place of any calibration.

        Parameters
        ----------
        velocity_m_per_ns : float or None
            None returns to the automatic estimate.
        """
        velocity = None if velocity_m_per_ns is None else check_velocity(velocity_m_per_ns)
        settings = {"velocity_m_per_ns": velocity, "known_depths": None}
        self._store.commit_patch("the change of velocity", {"settings": settings})

    def set_known_depths(self, known_depths: Sequence[KnownDepth]) -> None:
        """Save calibration targets in place of any velocity, unless no velocity fits them.

        Parameters
        ----------
        known_depths : sequence of KnownDepth
            Each with a line and a sample; empty returns to the automatic estimate.
        """
        if known_depths:
            self._calibrate_cached(tuple(known_depths))
        entries = [encode_known_depth(known) for known in known_depths] or None
        settings = {"velocity_m_per_ns": None, "known_depths": entries}
        self._store.commit_patch("the calibration", {"settings": settings})

    def describe_velocity(self) -> dict[str, Any]:
        """Describe the velocity in use.

        Returns
        -------
        dict
            JSON values for the page.
        """
        try:
            known_depths = self._store.interpretation.known_depths or ()
            chosen = self._get_chosen_velocity()
        except InputError as error:
            return {"description": str(error), "is_automatic": False, "known_depths": []}
        velocity = chosen or self._automatic_site.velocity
        return {
            "value_m_per_ns": velocity and velocity.velocity_m_per_ns,
            "description": velocity and str(velocity),
            "is_automatic": chosen is None,
            "known_depths": [encode_known_depth(known) for known in known_depths],
        }

    def compute_vertical_axes(
        self, name: str, own_model: DepthModel | None, n_samples: int
    ) -> dict[str, Any]:
        """Compute time zero and the depth axis of a line.

        Parameters
        ----------
        name : str
            The line's name.
        own_model : DepthModel or None
            The model from that line alone, which is used until a run provides the site's.
        n_samples : int
            The stored length of a trace.

        Returns
        -------
        dict
            ``zero_sample``, and ``depth_knots`` as stored sample indices and their depths.
        """
        if (model := self.get_depth_model(name, own_model)) is None:
            return {"zero_sample": 0.0, "depth_knots": None}
        knots = None
        if model.velocity is not None and (max_depth_m := float(model.compute_depth_m(n_samples))):
            # Antenna separation curves the axis most near the surface, so knots are denser there.
            depths_m = max_depth_m * np.linspace(0, 1, _DEPTH_KNOT_COUNT) ** 1.5
            knots = [model.compute_sample(depths_m).tolist(), depths_m.tolist()]
        return {"zero_sample": model.time_zero_sample, "depth_knots": knots}

    def snap_to_reflection(
        self, name: str, own_model: DepthModel | None, trace: float, sample: float
    ) -> tuple[float, float]:
        """Move a click to the envelope peak of its echo, which is the phase that depths refer to.

        Parameters
        ----------
        name : str
            The line's name.
        own_model : DepthModel or None
            As in `compute_vertical_axes`.
        trace, sample : float
            The click, in stored indices.

        Returns
        -------
        tuple of float
            The stored trace and sample: those of a detection there, or else of a new pick.
        """
        if (model := self.get_depth_model(name, own_model)) is None:
            raise InputError(f"{name} has no sample interval.", code="no-sample-interval")
        period = model.period_ns / model.dt_ns
        nearby = [
            (float(target.trace or 0), float(target.sample or 0))
            for target in (self.result.targets if self.result else ())
            if target.line == name and _is_near_apex(target, trace, sample, period)
        ]
        if nearby:
            return min(nearby, key=lambda apex: abs(apex[0] - trace))
        start = max(0, round(trace) - _SNAP_RADIUS_TRACES)
        source = self._catalogue.get_source(name)
        line = blank_header_samples(
            source.read_quietly(slice(start, start + 2 * _SNAP_RADIUS_TRACES))
        )
        # The picker searches from half a period above its start to one and a half below.
        top = sample - period / 2
        return trace, pick_reflection(
            line, model, trace - start, _SNAP_WIDTH_TRACES, top, top
        ).sample

    def get_depth_model(self, name: str, own_model: DepthModel | None) -> DepthModel | None:
        """Get a line's depth model with the velocity in use.

        Parameters
        ----------
        name : str
            The line's name.
        own_model : DepthModel or None
            As in `compute_vertical_axes`.

        Returns
        -------
        DepthModel or None
            None if the line has no sample interval.
        """
        model = self.result.site.depth_models.get(name, own_model) if self.result else own_model
        if model is None:
            return None
        try:
            velocity = self._get_chosen_velocity()
        except InputError:  # `describe_velocity` reports the cause
            return replace(model, velocity=None)
        if velocity is None:
            velocity = self._automatic_site.depth_models.get(name, self._automatic_site).velocity
        return replace(model, velocity=velocity)

    def _get_chosen_velocity(self) -> VelocityEstimate | None:
        interpretation = self._store.interpretation
        if interpretation.velocity_m_per_ns is not None:
            return VelocityEstimate(interpretation.velocity_m_per_ns)
        if interpretation.known_depths is None:
            return None
        if self.result is not None:
            return self.result.site.calibrate(interpretation.known_depths).velocity
        return self._calibrate_cached(interpretation.known_depths)

    def _calibrate_velocity(self, known_depths: tuple[KnownDepth, ...]) -> VelocityEstimate | None:
        names = dict.fromkeys(str(known.line) for known in known_depths)
        site = fit_site_model(
            map(self._catalogue.get_source, names),
            antenna_height_m=self._options.antenna_height_m,
            antenna_separation_m=self._options.antenna_separation_m,
            use_hyperbolas=False,
        )
        return site.calibrate(known_depths).velocity


def _is_near_apex(target: Target, trace: float, sample: float, period_samples: float) -> bool:
    if target.box is None or target.trace is None or target.sample is None:
        return False
    is_in_line = abs(target.trace - trace) <= (target.box[1] - target.box[0]) / 4
    return is_in_line and abs(target.sample - sample) <= period_samples
