"""`sparsight process`."""

from dataclasses import replace
from pathlib import Path

import click

import sparsight as sp
from sparsight.cli.depth_options import add_depth_options, echo_site_remarks
from sparsight.cli.grid_outputs import stage_grid_outputs
from sparsight.cli.inputs import add_line_inputs
from sparsight.cli.slice_options import add_slice_options
from sparsight.cli.terminal import substitute_flags

_SUFFIXES = {"segy": ".sgy", "netcdf": ".nc", "tiff": ".tif"}
_CUBE_METHOD = "stolt-3d"


@click.command("process")
@add_line_inputs
@click.option(
    "--recipe",
    "recipe_path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE.toml",
    help="The steps. Default: dewow, time zero, background removal and gain.",
)
@click.option(
    "--migrate",
    "method",
    type=click.Choice(["stolt", "phase-shift", "kirchhoff", _CUBE_METHOD], case_sensitive=False),
    help="Migrate after the recipe. Kirchhoff follows topography; stolt-3d needs a grid.",
)
@add_depth_options
@click.option("--correct-elevation", is_flag=True, help="Last, put the traces on one datum.")
@click.option(
    "--to",
    "output_format",
    type=click.Choice([*_SUFFIXES, "c-scans"], case_sensitive=False),
    default="segy",
    show_default=True,
    help="The format of the processed lines, or one sheet of C-scans instead.",
)
@add_slice_options
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR"
)
def command(
    lines: list[sp.gpr.LineSource],
    recipe_path: Path | None,
    method: str | None,
    velocity_m_per_ns: float | None,
    known_depths: Path | None,
    antenna_height_m: float,
    antenna_separation_m: float | None,
    correct_elevation: bool,
    output_format: str,
    thickness: float | None,
    overlap: float,
    max_gap_m: float | None,
    output: Path,
) -> None:
    """Filter, gain and migrate lines with a recipe.

    Writes each line, a picture of it before and after, and the recipe that replays it. With
    stolt-3d it writes the migrated cube and its C-scans instead.
    """
    recipe = sp.gpr.Recipe.default() if recipe_path is None else sp.gpr.Recipe.read(recipe_path)
    is_cube, is_plan = method == _CUBE_METHOD, method == _CUBE_METHOD or output_format == "c-scans"
    if antenna_height_m and method != "kirchhoff":
        raise click.UsageError("--antenna-height-m needs --migrate kirchhoff.")
    if is_plan and correct_elevation:
        raise click.UsageError("C-scans count depth from the surface; omit --correct-elevation.")
    if recipe.has_cube_steps and not is_plan:
        raise click.UsageError(
            "The step fill_lines acts on slices and cubes; add --to c-scans, or remove the step."
        )
    if method is not None and not is_cube:
        recipe = recipe.then("migrate", method=method, antenna_height_m=antenna_height_m or None)
    if correct_elevation:
        recipe = recipe.then("correct_elevation")
    site = sp.gpr.fit_site_model(
        lines,
        velocity_m_per_ns,
        known_depths,
        antenna_height_m=antenna_height_m,
        antenna_separation_m=antenna_separation_m,
        use_hyperbolas=is_plan or recipe.needs_velocity,
    )
    if site.velocity is not None:
        click.echo(f"Velocity: {site.describe_velocity()}.")
    echo_site_remarks(site)
    reported_by_steps = ["no-velocity"]
    if any(step.name == "correct_time_zero" for step in recipe.steps):
        reported_by_steps += ["time-zero-overruled", "time-zero-unknown"]
    site.emit_warnings(exclude_codes=reported_by_steps)
    if is_plan:
        if is_cube and site.velocity is None:
            raise click.UsageError(
                f"no hyperbola gives a velocity; {_CUBE_METHOD} needs --velocity-m-per-ns or "
                "--known-depths."
            )
        has_cube = is_cube and output_format != "c-scans"
        names = ["c-scans.png", "cube.nc"] if has_cube else ["c-scans.png"]
        with stage_grid_outputs(output, "process", names, lines) as paths:
            slices = sp.gpr.compute_slices(
                lines,
                site=site,
                recipe=recipe,
                migration="3d" if is_cube else "none",
                thickness=thickness,
                overlap=overlap,
                max_gap_m=max_gap_m,
            )
            failures = dict(slices.failed)
            sp.report.write_c_scans(slices, paths[0])
            if has_cube:
                readable = [source for source in lines if source.name not in failures]
                sp.gpr.write(_migrate_survey(readable, recipe, site, max_gap_m), paths[1])
    else:
        if site.velocity is not None and (velocity_m_per_ns or known_depths):
            recipe = recipe.with_velocity(site.velocity.velocity_m_per_ns)
        protected_paths = [path for path in (recipe_path, known_depths) if path]
        failures = sp.report.process_lines(
            lines, recipe, output, _SUFFIXES[output_format], protected_paths, site
        )
    for reason in failures.values():
        click.echo(f"Error: {substitute_flags(reason)}", err=True)
    click.echo(f"Processed {len(lines) - len(failures)} of {len(lines)} lines into {output}.")
    if failures:
        raise click.exceptions.Exit(1)


def _migrate_survey(
    lines: list[sp.gpr.LineSource],
    recipe: sp.gpr.Recipe,
    site: sp.gpr.SiteModel,
    max_gap_m: float | None,
) -> sp.gpr.Cube:
    from sparsight.gpr.gridding.missing_lines import assign_time_zero

    assert site.velocity is not None
    survey = sp.gpr.Survey.read(
        lines, lambda line: assign_time_zero(site.apply_recipe(recipe, line), site)
    )
    cube = recipe.apply_to_cube(survey.cube(max_gap_m=max_gap_m))
    image = sp.gpr.migrate_cube(cube, site.velocity.velocity_m_per_ns)
    assert site.reference_model is not None and image.times_ns is not None
    depths_m = site.reference_model.convert_time_to_depth_m(image.times_ns)
    return replace(image, depths_m=depths_m, velocity_description=str(site.velocity))
