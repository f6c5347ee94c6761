"""The command `rats simulate`."""

from pathlib import Path
from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.common.errors import InputError
from ratscli.common.files import check_destination, replace_atomically


@click.command()
@click.argument("path", metavar="[FIT]", type=shared.PATH, required=False)
@click.option("--subjects", type=int, help="In each group. [default: 10]")
@click.option("--clusters", type=int, help="Cages, litters or the like in each group.")
@click.option("--cluster-size", type=int, help="A group's subjects in each. [default: the fit's]")
@click.option(
    "--effect",
    type=float,
    help="Make a control group, and a treated one with this much more slope.",
)
@shared.plan
@click.option("--intercept", type=float, help="Without FIT: the mean at time 0.")
@click.option("--slope", type=float, help="The mean slope.")
@click.option("--intercept-sd", type=float, help="The SD between subjects at time 0.")
@click.option("--slope-sd", type=float, help="The SD between subjects' slopes.")
@click.option("--r", type=float, help="The correlation of those. [default: 0]")
@click.option("--cluster-intercept-sd", type=float, help="The SD between clusters at time 0.")
@click.option("--cluster-slope-sd", type=float, help="The SD between clusters' slopes.")
@click.option("--sigma", type=float, help="The residual SD.")
@click.option("--rho", type=float, help="Residual correlation one time unit apart. [default: 0]")
@click.option(
    "--out", type=shared.PATH, metavar="FILE.csv", help="A new file. [default: standard output]"
)
def simulate(path: str | None, out: str | None, **options: Any) -> None:
    """Write a simulated study as CSV, from a fit or stated values.

    \b
      rats simulate fit.nc --subjects 12 --effect 0.05 --out study.csv
    """
    from ratscli.reporting.tables.document import to_csv

    fit = ratscli.load(path) if path else None
    if out:
        check_destination(out, path, suffixes=[".csv"])
        if Path(out).exists():  # an earlier simulation cannot be told from real measurements
            raise InputError(
                f"{out} exists, and may hold real data. Remove it, or choose another name."
            )
    text = to_csv(ratscli.simulate(fit, **shared.drop_unset(options)))
    if not out:
        click.echo(text, nl=False)
        return
    with replace_atomically(out) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
