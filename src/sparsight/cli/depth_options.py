"""The options of the depth model, which several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from sparsight._core.diagnostics import Severity
from sparsight.cli import options

if TYPE_CHECKING:
    from sparsight.gpr import SiteModel

_OPTIONS = (
    click.option(
        "--velocity-m-per-ns",
        type=options.POSITIVE,
        metavar="V",
        help="Velocity of the ground. [default: pooled over the lines' hyperbolas]",
    ),
    click.option(
        "--permittivity",
        type=click.FloatRange(1, 81),
        metavar="EPS",
        help="Relative permittivity (dielectric constant) of the ground, instead of a velocity.",
    ),
    click.option(
        "--known-depths",
        type=options.PATH,
        metavar="TABLE",
        help="Calibrate the velocity to cores or trial pits: columns line, distance_m, depth_m.",
    ),
    click.option(
        "--antenna-height-m",
        type=float,
        default=0.0,
        metavar="M",
        help="Air gap under the antennas; overrides that of simulated files.",
    ),
    click.option(
        "--antenna-separation-m",
        type=float,
        metavar="M",
        help="Distance between transmitter and receiver; overrides the files'.",
    ),
)


def add_depth_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that correspond to the parameters of `sparsight.gpr.fit_site_model`.

    Parameters
    ----------
    command : callable
        Command callback. It receives ``--permittivity`` as `velocity_m_per_ns`.

    Returns
    -------
    callable
        The decorated callback.
    """

    @wraps(command)
    def convert_permittivity(*, permittivity: float | None, **arguments: Any) -> Any:
        if permittivity is not None:
            from sparsight.gpr.physics import velocity_from_permittivity

            if arguments["velocity_m_per_ns"] or arguments["known_depths"]:
                raise click.UsageError(
                    "Give only one of --permittivity, --velocity-m-per-ns and --known-depths."
                )
            arguments["velocity_m_per_ns"] = float(velocity_from_permittivity(permittivity))
        return command(**arguments)

    decorated: Callable[..., Any] = convert_permittivity
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def echo_site_remarks(site: SiteModel) -> None:
    """Print a site model's informational diagnostics to standard error.

    Parameters
    ----------
    site : SiteModel
        The fitted model.
    """
    for diagnostic in site.diagnostics:
        if diagnostic.severity is Severity.INFO:
            click.echo(f"Note: {diagnostic.message}", err=True)
