"""The command `rats export`."""

from pathlib import Path
from typing import Any

import click

from ratscli.cli import options as shared
from ratscli.cli.running import print_document


@click.command()
@click.argument("data", type=shared.PATH, required=False)
@shared.combine(
    shared.response, shared.data, shared.variant, shared.model, shared.sampler, shared.output
)
@click.option(
    "--out", type=shared.PATH, required=True, metavar="DIRECTORY", help="Where to write the files."
)
def export(data: str | None, out: str, output_format: str, quiet: bool, **options: Any) -> None:
    """Write a fit's Stan program and data, to change or run.

    The files are model.stan and data.json, and plain CmdStan samples the same posterior from them.
    Writing them needs no compiler.

    \b
      rats export examples/mice.csv --group diet --out mice_model
    """
    from ratscli.exporting import write_export
    from ratscli.reporting.tables.export import build_export_document

    fit_options = shared.drop_unset(options)
    result = write_export(data, out, fit_options)
    print_document(build_export_document(result, Path(out), fit_options), output_format, quiet)
