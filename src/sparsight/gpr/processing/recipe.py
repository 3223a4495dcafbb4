"""A list of processing steps that can be saved as TOML and replayed."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any

from sparsight._core.atomic import PathLike, atomic_path
from sparsight._core.errors import InputError
from sparsight._core.text.tables import read_text
from sparsight._core.text.toml import parse_toml
from sparsight.gpr.cube import Cube
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.direct_wave import record_direct_wave
from sparsight.gpr.processing.step import suggest_valid_name, validate_step_parameters
from sparsight.gpr.radargram import Radargram, Step

# Allow-list: a recipe file can name only these functions. Modules are imported by name on first
# use, so a step may live in a package above `gpr` without `gpr` depending on it.
_STEP_MODULES = {
    "align_traces": "gpr.processing.timing",
    "bandpass": "gpr.processing.filters",
    "correct_elevation": "gpr.migration.elevation",
    "correct_time_zero": "gpr.processing.timing",
    "crop_traces": "gpr.processing.editing",
    "deconvolve": "gpr.processing.filters",
    "dewow": "gpr.processing.clutter",
    "drop_traces": "gpr.processing.editing",
    "envelope": "gpr.processing.amplitude",
    "fill_lines": "reconstruction.filling",
    "fill_traces": "reconstruction.filling",
    "fk_filter": "gpr.processing.filters",
    "gain": "gpr.processing.amplitude",
    "gate": "gpr.processing.timing",
    "migrate": "gpr.migration.lines",
    "remove_background": "gpr.processing.clutter",
    "repair_traces": "gpr.processing.editing",
    "resample": "gpr.processing.resampling",
    "reverse": "gpr.processing.editing",
    "space_evenly": "gpr.processing.spacing",
    "spatial_filter": "gpr.processing.filters",
    "stack": "gpr.processing.editing",
}
_STEPS_WITH_VELOCITY = ("migrate", "correct_elevation")
_CUBE_STEPS = ("fill_lines",)
"""Steps that take a whole grid instead of one line."""
_MAX_FILE_BYTES = 2**20


class Recipe:
    """An ordered list of processing steps. Omitted settings are estimated from each line.

    Parameters
    ----------
    steps : iterable
        Each item is a `Step`, a step name, or a pair of a name and its settings. A radargram's
        `history` is such a list, and reproduces its samples.

    Examples
    --------
    >>> recipe = Recipe(["dewow", ("gain", {"power": 1.5})])
    >>> Recipe.from_toml(recipe.to_toml()) == recipe
    True
    """

    def __init__(self, steps: Iterable[Step | str | tuple[str, Mapping[str, Any]]] = ()) -> None:
        validated_steps = []
        for number, step in enumerate(steps, start=1):
            if isinstance(step, Step):
                step = (step.name, step.parameters)
            name, settings = (step, {}) if isinstance(step, str) else step
            try:
                validated_steps.append(
                    Step(name, validate_step_parameters(_get_step_function(name), settings))
                )
            except InputError as error:
                raise InputError(f"step {number}: {error}", code=error.code) from None
        self.steps = tuple(validated_steps)

    @classmethod
    def default(cls) -> Recipe:
        """Create the default recipe.

        Returns
        -------
        Recipe
            Dewow, time-zero correction, background removal and gain, with estimated settings.
        """
        return cls(["dewow", "correct_time_zero", "remove_background", "gain"])

    @property
    def is_local(self) -> bool:
        """Whether the steps can be applied to windows of a line.

        Returns
        -------
        bool
            False if a step addresses traces by their position in the whole line.
        """
        return not any(
            name in getattr(_get_step_function(step.name), "non_local_parameters", ())
            for step in self.steps
            for name in step.parameters
        )

    def then(self, name: str, **settings: Any) -> Recipe:
        """Append a step.

        Parameters
        ----------
        name : str
            Name of the step.
        **settings : object
            Its parameters.

        Returns
        -------
        Recipe
            A new recipe.
        """
        return Recipe([*self.steps, (name, settings)])

    def with_velocity(self, velocity_m_per_ns: float) -> Recipe:
        """Set the velocity of every step that takes one.

        Parameters
        ----------
        velocity_m_per_ns : float
            Velocity of the ground.

        Returns
        -------
        Recipe
            A new recipe.
        """
        if not any(step.name in _STEPS_WITH_VELOCITY for step in self.steps):
            raise InputError(
                "no step uses `velocity_m_per_ns`; add a migrate step, or omit the velocity.",
                code="unused-velocity",
            )
        velocity = {"velocity_m_per_ns": check_velocity(velocity_m_per_ns)}
        return Recipe(
            (step.name, step.parameters | velocity) if step.name in _STEPS_WITH_VELOCITY else step
            for step in self.steps
        )

    @property
    def needs_velocity(self) -> bool:
        """Whether a step would have to estimate the velocity.

        Returns
        -------
        bool
            True if the first step that takes a velocity has none.
        """
        steps = [step for step in self.steps if step.name in _STEPS_WITH_VELOCITY]
        return bool(steps) and _lacks_velocity(steps[0])

    def with_default_velocity(self, velocity_m_per_ns: float) -> Recipe:
        """Set the velocity of the steps that would otherwise estimate it.

        Parameters
        ----------
        velocity_m_per_ns : float
            Velocity of the ground.

        Returns
        -------
        Recipe
            A new recipe.
        """
        steps: list[Step] = []
        for step in self.steps:
            if _lacks_velocity(step):
                step = Step(step.name, step.parameters | {"velocity_m_per_ns": velocity_m_per_ns})
            elif step.name in _STEPS_WITH_VELOCITY:
                # Elevation correction defaults to the velocity of the migration before it.
                return Recipe([*steps, *self.steps[len(steps) :]])
            steps.append(step)
        return Recipe(steps)

    def apply(self, line: Radargram) -> Radargram:
        """Run the steps in order, except those of `apply_to_cube`.

        Parameters
        ----------
        line : Radargram
            The input line.

        Returns
        -------
        Radargram
            The processed line.
        """
        line = record_direct_wave(line) if self.steps else line
        for step in self.steps:
            if step.name not in _CUBE_STEPS:
                line = _get_step_function(step.name)(line, **step.parameters)
        return line

    @property
    def has_cube_steps(self) -> bool:
        """Whether a step needs the whole grid.

        Returns
        -------
        bool
            True if `apply_to_cube` has a step to run.
        """
        return any(step.name in _CUBE_STEPS for step in self.steps)

    def apply_to_cube(self, cube: Cube) -> Cube:
        """Run the steps that need the whole grid, such as ``fill_lines``.

        Parameters
        ----------
        cube : Cube
            The gridded lines.

        Returns
        -------
        Cube
            The processed cube.
        """
        for step in self.steps:
            if step.name in _CUBE_STEPS:
                cube = _get_step_function(step.name)(cube, **step.parameters)
        return cube

    @classmethod
    def from_toml(cls, text: str) -> Recipe:
        """Parse a recipe.

        Parameters
        ----------
        text : str
            TOML with one ``[[step]]`` table per step, holding ``name`` and the settings.

        Returns
        -------
        Recipe
            The validated recipe.
        """
        document = _normalise_keys(parse_toml(text, "step"))
        tables = document.pop("step", None)
        if (
            document
            or not isinstance(tables, list)
            or not all(isinstance(table, dict) for table in tables)
        ):
            cause = f"{next(iter(document))!r} is not part of a recipe" if document else "no steps"
            raise InputError(
                f'{cause}; start each step with [[step]], then name = "dewow".',
                code="invalid-recipe",
            )
        steps = []
        for number, settings in enumerate(map(_normalise_keys, tables), start=1):
            name = settings.pop("name", None)
            if not isinstance(name, str):
                raise InputError(
                    f'step {number} has no name; add one, such as name = "dewow".',
                    code="missing-step-name",
                )
            steps.append((_normalise_key(name), settings))
        return cls(steps)

    def to_toml(self) -> str:
        """Serialise the recipe.

        Returns
        -------
        str
            TOML that `from_toml` parses to an equal recipe.
        """
        import tomli_w

        tables = [tomli_w.dumps({"name": step.name, **step.parameters}) for step in self.steps]
        return "\n".join(f"[[step]]\n{table}" for table in tables) or "step = []\n"

    @classmethod
    def read(cls, path: PathLike) -> Recipe:
        """Read a recipe file.

        Parameters
        ----------
        path : path-like
            A TOML file.

        Returns
        -------
        Recipe
            The validated recipe.
        """
        text = read_text(path, _MAX_FILE_BYTES)
        try:
            return cls.from_toml(text)
        except InputError as error:
            raise InputError(f"{path}: {error}", code=error.code) from None

    def write(self, path: PathLike) -> None:
        """Write the recipe atomically.

        Parameters
        ----------
        path : path-like
            The TOML file to create or replace.
        """
        with atomic_path(path) as temporary_path:
            temporary_path.write_text(self.to_toml(), encoding="utf-8")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and tuple(self.steps) == tuple(other.steps)

    def __repr__(self) -> str:
        return f"Recipe({[(step.name, step.parameters) for step in self.steps]})"


def _get_step_function(name: str) -> Callable[..., Any]:
    if name not in _STEP_MODULES:
        raise InputError(
            f"there is no step {name!r}; {suggest_valid_name(name, list(_STEP_MODULES))}.",
            code="unknown-step",
        )
    return getattr(import_module(f"sparsight.{_STEP_MODULES[name]}"), name)


def _normalise_key(key: str) -> str:
    return "_".join(key.lower().replace("-", " ").split())


def _normalise_keys(table: dict[str, Any]) -> dict[str, Any]:
    normalised = {_normalise_key(key): value for key, value in table.items()}
    if len(normalised) < len(table):
        raise InputError(
            f"one of {', '.join(table)} is given twice, spelt differently; keep one.",
            code="duplicate-setting",
        )
    return normalised


def _lacks_velocity(step: Step) -> bool:
    return step.name in _STEPS_WITH_VELOCITY and "velocity_m_per_ns" not in step.parameters
