"""The command `rats show`."""

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import print_document
from ratscli.common.errors import InputError


@click.command()
@shared.saved_fit
@click.option("--subjects", is_flag=True, help="Each subject's own curve.")
@click.option("--sensitivity", is_flag=True, help="Which estimates are sensitive to the prior.")
@shared.combine(shared.output, shared.full, shared.strict)
def show(
    path: str,
    subjects: bool,
    sensitivity: bool,
    output_format: str,
    quiet: bool,
    full: bool,
    strict: bool,
) -> None:
    """Print the tables of a saved fit.

    \b
      rats show fit.nc --subjects
    """
    from ratscli.reporting.tables.derived import build_sensitivity_document, build_subjects_document
    from ratscli.reporting.tables.fit import build_fit_document

    if subjects and sensitivity:
        raise InputError("Ask for --subjects or --sensitivity, one at a time.")
    fit = ratscli.load(path)
    if subjects or sensitivity:
        document = build_subjects_document(fit) if subjects else build_sensitivity_document(fit)
    else:
        document = build_fit_document(fit, full)
    print_document(document, output_format, quiet, strict)
