"""The command `rats predict`."""

from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import print_document
from ratscli.common.errors import InputError


@click.command()
@shared.saved_fit
@click.option(
    "--at",
    type=shared.NumberList(),
    metavar="T,T...",
    help="[default: the scheduled visits; for a subject, those it missed]",
)
@click.option("--subject", metavar="ID", multiple=True, help="A subject of the fit; repeatable.")
@click.option("--all-subjects", is_flag=True, help="Every subject of the fit.")
@click.option(
    "--cluster",
    metavar="LABEL",
    multiple=True,
    help="Put the unseen subject in this cluster of the fit; repeatable. [default: a new one]",
)
@click.option("--given", type=shared.PATH, metavar="DATA", help="The first visits of new subjects.")
@shared.combine(
    shared.estimand, shared.time, shared.response, shared.file_format, shared.output, shared.strict
)
def predict(
    path: str,
    at: list[float] | None,
    subject: tuple[str, ...],
    all_subjects: bool,
    cluster: tuple[str, ...],
    given: str | None,
    estimand: str | None,
    output_format: str,
    quiet: bool,
    strict: bool,
    **reading: Any,
) -> None:
    """Predict for each group, for known subjects or for new ones.

    \b
      rats predict fit.nc --at 14,28
    """
    from ratscli.reporting.tables.derived import build_predictions_document

    if shared.drop_unset(reading) and given is None:
        raise InputError("The options that read a file need --given. --at sets the times.")
    fit = ratscli.load(path)
    labels = [*fit.study.subjects] if all_subjects else subject or None
    estimand = estimand or "typical"
    table = fit.predict(
        at,
        subject=labels,
        cluster=cluster or None,
        given=given,
        reading=shared.drop_unset(reading),
        estimand=estimand,
    )
    print_document(build_predictions_document(fit, table, estimand), output_format, quiet, strict)
