"""The depth models of all lines of a survey, with one site velocity."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sparsight._core.diagnostics import Diagnostic, Severity, emit_warning
from sparsight._core.errors import InputError
from sparsight.gpr.depth.calibration import calibrate_velocity
from sparsight.gpr.depth.known_depths import KnownDepth
from sparsight.gpr.depth.measurement import (
    apply_time_zero,
)
from sparsight.gpr.depth.model import NO_VELOCITY_REMEDY, DepthModel
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.velocity.estimate import VelocityEstimate, VelocitySource

_VELOCITY_CODES = (
    "no-velocity",
    "line-velocity",
    "known-depth-matched",
    "inconsistent-known-depth",
)


@dataclass(frozen=True, eq=False)
class SiteModel:
    """Time zero and velocity for every line of a survey.

    Attributes
    ----------
    velocity : VelocityEstimate or None
        The site velocity; None if it is unknown, and only times are available.
    depth_models : mapping of str to DepthModel
        By line name. Lines that cannot be read, or have no sample interval, are absent.
    diagnostics : tuple of Diagnostic
        Overruled headers, missing direct waves and remarks on the velocity.
    line_estimates : mapping of str to VelocityEstimate
        What each line's hyperbolas give on their own, if the velocity is from hyperbolas.
    """

    velocity: VelocityEstimate | None = None
    depth_models: Mapping[str, DepthModel] = field(default_factory=dict, repr=False)
    diagnostics: tuple[Diagnostic, ...] = ()
    line_estimates: Mapping[str, VelocityEstimate] = field(default_factory=dict, repr=False)

    @property
    def reference_model(self) -> DepthModel | None:
        """A typical line's model with the site velocity, for times that belong to no one line.

        Returns
        -------
        DepthModel or None
            None if no line has a model.
        """
        models = sorted(self.depth_models.values(), key=lambda model: model.period_ns)
        return replace(models[len(models) // 2], velocity=self.velocity) if models else None

    def describe_velocity(self) -> str:
        """State the velocity, its uncertainty and its source.

        Returns
        -------
        str
            A phrase that follows "Velocity:".
        """
        if self.velocity is None:
            return "unknown, so times are given instead of depths"
        sources = Counter(m.velocity.source for m in self.depth_models.values() if m.velocity)
        count = sources[VelocitySource.LINE_HYPERBOLAS]
        return str(self.velocity) + (f"; lines with their own value: {count}" if count else "")

    def to_dict(self) -> dict[str, Any]:
        """Convert the model to JSON-compatible values.

        Returns
        -------
        dict
            The site velocity, each line's time zero and velocity, and the diagnostics' messages.
        """
        velocity = self.velocity
        return {
            "velocity_m_per_ns": velocity and velocity.velocity_m_per_ns,
            "velocity_uncertainty_m_per_ns": velocity and velocity.uncertainty_m_per_ns,
            "velocity_source": velocity and velocity.source.value,
            "lines": {
                name: {
                    "time_zero_sample": round(model.time_zero_sample, 2),
                    "time_zero_source": model.time_zero_source.value,
                    "antenna_separation_m": model.antenna_separation_m,
                    "antenna_height_m": model.antenna_height_m,
                    "velocity_m_per_ns": model.velocity and model.velocity.velocity_m_per_ns,
                }
                for name, model in self.depth_models.items()
            },
            "remarks": [diagnostic.message for diagnostic in self.diagnostics],
        }

    def emit_warnings(self, exclude_codes: Sequence[str] = ()) -> None:
        """Emit the diagnostics of severity "warning" as `SparsightWarning`.

        Parameters
        ----------
        exclude_codes : sequence of str
            Codes that the caller reports in another way.
        """
        for diagnostic in self.diagnostics:
            if diagnostic.severity is Severity.WARNING and diagnostic.code not in exclude_codes:
                emit_warning(diagnostic.message, code=diagnostic.code)

    def with_velocity(self, velocity_m_per_ns: float | VelocityEstimate) -> SiteModel:
        """Replace the velocity of every line.

        Parameters
        ----------
        velocity_m_per_ns : float or VelocityEstimate
            The new site velocity.

        Returns
        -------
        SiteModel
            A copy with the same time zeros.
        """
        velocity = velocity_m_per_ns
        if not isinstance(velocity, VelocityEstimate):
            velocity = VelocityEstimate(check_velocity(velocity))
        return SiteModel(
            velocity,
            {name: replace(model, velocity=velocity) for name, model in self.depth_models.items()},
            tuple(item for item in self.diagnostics if item.code not in _VELOCITY_CODES),
        )

    def calibrate(self, known_depths: Sequence[KnownDepth]) -> SiteModel:
        """Replace the velocity by the one that reproduces known depths.

        Parameters
        ----------
        known_depths : sequence of KnownDepth
            Each with a `time_ns`, or a `line` and a `sample`. `fit_site_model` also accepts
            positions alone.

        Returns
        -------
        SiteModel
            A copy with the same time zeros.
        """
        models: dict[str | None, DepthModel] = {}
        models.update(self.depth_models.items())
        if (reference := self.reference_model) is not None:
            models[None] = reference
        velocity, diagnostics = calibrate_velocity(known_depths, models)
        site = self.with_velocity(velocity)
        return replace(site, diagnostics=(*site.diagnostics, *diagnostics))

    def apply_recipe(self, recipe: Recipe, line: Radargram) -> Radargram:
        """Process a line with this model's time zero, and its velocity if the recipe has none.

        Parameters
        ----------
        recipe : Recipe
            The steps.
        line : Radargram
            One of the survey's lines, or a window of it.

        Returns
        -------
        Radargram
            The processed line.
        """
        model = self.depth_models.get(line.name)
        if model is None or not recipe.steps:
            return recipe.apply(line)
        if model.velocity is not None:
            recipe = recipe.with_default_velocity(model.velocity.velocity_m_per_ns)
        elif recipe.needs_velocity and line.along_m is not None:
            raise InputError(
                f"{line.name}: no hyperbola gives a velocity; {NO_VELOCITY_REMEDY}.",
                code="no-velocity",
            )
        return recipe.apply(apply_time_zero(line, model))
