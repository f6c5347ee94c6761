"""The command `rats power`."""

from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import print_document, print_message
from ratscli.common.files import FIGURE_SUFFIXES, check_destination


@click.command()
@click.argument("path", metavar="PILOT", type=shared.PATH)
@click.option("--measure", metavar="NAME", help="As in `rats contrast`. [default: slope]")
@click.option("--effect", type=float, help="Its value, to be detected. [default: the pilot's]")
@shared.target
@click.option("--power", type=float, metavar="P", help="Find the smallest size that has this.")
@click.option(
    "--subjects", type=shared.NumberList(int), metavar="N,N...", help="Sizes of each group."
)
@click.option(
    "--clusters",
    type=shared.NumberList(int),
    metavar="N,N...",
    help="Or numbers of clusters in each.",
)
@click.option(
    "--cluster-size",
    type=shared.NumberList(int),
    metavar="N,N...",
    help="A group's subjects in each cluster. [default: the pilot's]",
)
@click.option("--studies", type=int, help="Simulated for each size. [default: 200]")
@click.option("--priors", metavar="auto|bugs|FILE.toml", help="Of each fit. [default: auto]")
@click.option(
    "--plot", type=shared.PATH, metavar="FILE", help="Draw the power curve: .png, .svg or .pdf."
)
@shared.combine(shared.plan, shared.jobs, shared.scheduler, shared.output)
def power(path: str, plot: str | None, output_format: str, quiet: bool, **options: Any) -> None:
    """Find how many subjects a study needs, from a saved pilot.

    \b
      rats power fit.nc --effect 0.05 --subjects 6,12 --studies 50
    """
    from ratscli.reporting.tables.power import build_power_document

    if plot:
        check_destination(plot, path, suffixes=FIGURE_SUFFIXES)
    pilot = ratscli.load(path)
    table = ratscli.power(pilot, **shared.drop_unset(options))
    if plot:
        from ratscli.reporting.figures import plot_power

        plot_power(table, plot)
        print_message(f"Wrote {plot}", quiet)
    print_document(build_power_document(pilot, table), output_format, quiet)
