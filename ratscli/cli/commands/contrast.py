"""The command `rats contrast`."""

from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import print_document


@click.command()
@shared.saved_fit
@shared.contrast
@click.option("--responders", is_flag=True, help="Count the subjects that shrank, by group.")
@shared.combine(shared.output, shared.strict)
def contrast(
    path: str, responders: bool, output_format: str, quiet: bool, strict: bool, **options: Any
) -> None:
    """Compare the groups of a saved fit, by any measure and at any time.

    \b
      rats contrast fit.nc --pairs all --measure level --at visits
    """
    from ratscli.reporting.tables.contrast import build_contrast_document

    document = build_contrast_document(ratscli.load(path), shared.drop_unset(options), responders)
    print_document(document, output_format, quiet, strict)
