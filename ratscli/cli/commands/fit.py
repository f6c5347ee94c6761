"""The command `rats fit`."""

from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import print_document, print_message
from ratscli.common.files import check_destination
from ratscli.common.options import FILE_OPTIONS


@click.command()
@click.argument("data", type=shared.PATH, required=False)
@shared.combine(
    shared.response,
    shared.data,
    shared.variant,
    shared.model,
    shared.sampler,
    shared.output,
    shared.full,
    shared.strict,
)
@click.option("--out", type=shared.PATH, metavar="FIT.nc", help="Save the fit.")
@click.option("--report", type=shared.PATH, metavar="PAGE.html", help="Write the report too.")
def fit(
    data: str | None,
    output_format: str,
    quiet: bool,
    full: bool,
    strict: bool,
    out: str | None,
    report: str | None,
    **options: Any,
) -> None:
    """Fit one variant and print the posterior table.

    DATA is a CSV, text, Excel, parquet or BUGS file, or - for standard input. Without it: the
    bundled rats.

    \b
      rats fit examples/mice.csv --group diet --control chow
    """
    for path, suffix in ((out, ".nc"), (report, ".html")):
        if path is not None:
            check_destination(path, data, *map(options.get, FILE_OPTIONS), suffixes=[suffix])
    result = ratscli.fit(data, **shared.drop_unset(options))
    from ratscli.reporting.tables.fit import build_fit_document

    try:
        if out:
            ratscli.save(result, out)
            print_message(f"Saved {out}", quiet)
        if report:
            ratscli.report(result, report)
            print_message(f"Wrote {report}", quiet)
    except ratscli.RatsError:
        # Print the table before the error, so that a failed write does not lose the result.
        click.echo(build_fit_document(result, full).render(output_format))
        raise
    print_document(build_fit_document(result, full), output_format, quiet, strict)
