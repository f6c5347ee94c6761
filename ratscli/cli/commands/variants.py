"""The command `rats variants`."""

import click

from ratscli.cli import options as shared
from ratscli.cli.running import print_document


@click.command()
@shared.output
def variants(output_format: str, quiet: bool) -> None:
    """List the variants, each with its equation.

    \b
      rats variants
    """
    from ratscli.reporting.tables.variants import build_variants_document

    print_document(build_variants_document(), output_format, quiet)
