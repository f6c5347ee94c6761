"""The command `rats batch`."""

from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import UNTRUSTED_EXIT_STATUS, print_document
from ratscli.common.errors import InputError, RatsError


@click.command()
@click.argument("paths", metavar="DATA...", type=shared.PATH, nargs=-1, required=True)
@click.option(
    "--response", "responses", metavar="COL", multiple=True, help="Repeat it for a fit of each."
)
@click.option("--by", metavar="COL", help="A fit for each value of this column.")
@shared.combine(
    shared.data,
    shared.variant,
    shared.model,
    shared.sampler,
    shared.scheduler,
    shared.output,
    shared.strict,
)
def batch(
    paths: tuple[str, ...], output_format: str, quiet: bool, strict: bool, **options: Any
) -> None:
    """Fit many files, or many responses, into one table.

    One bad input does not stop the rest. Run again, it does only what is missing or has changed.

    \b
      rats batch examples/mice.csv --by diet --format csv
    """
    from ratscli.reporting.tables.batch import build_batch_document

    table = ratscli.batch(paths, **shared.drop_unset(options))
    statuses = set(table["status"])
    failure_status = UNTRUSTED_EXIT_STATUS
    if "failed" in statuses:
        failure_status = RatsError.exit_status
    elif "refused" in statuses:
        failure_status = InputError.exit_status
    print_document(build_batch_document(table), output_format, quiet, strict, failure_status)
