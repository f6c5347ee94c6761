"""The command `rats check`."""

from typing import Any

import click

from ratscli.cli import options as shared
from ratscli.cli.running import print_document


@click.command()
@click.argument("data", type=shared.PATH, required=False)
@shared.combine(
    shared.response, shared.data, shared.variant, shared.model, shared.output, shared.strict
)
def check(data: str | None, output_format: str, quiet: bool, strict: bool, **options: Any) -> None:
    """Show what was read, and the model and priors of a fit.

    It needs no compiler.

    \b
      rats check examples/mice.csv --group diet
    """
    from ratscli.api import specify_design
    from ratscli.backends.prepare import choose_program
    from ratscli.data.read import read_study
    from ratscli.reporting.tables.check import build_check_document
    from ratscli.selection.select import select_data

    fit_options = shared.drop_unset(options)
    selection = select_data(read_study(data, fit_options), fit_options, is_bundled=data is None)
    design = specify_design(selection, fit_options)
    choose_program(design)  # raises InputError if the study is too large to fit
    print_document(
        build_check_document(selection, design, fit_options), output_format, quiet, strict
    )
