"""The command `rats report`."""

from pathlib import Path
from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.written_files import report_written_files
from ratscli.common.files import (
    check_destination,
    check_overwrite_allowed,
)


@click.command()
@shared.saved_fit
@click.option("--out", type=shared.PATH, metavar="PAGE.html", help="[default: FIT.html]")
@click.option("--workbook", type=shared.PATH, metavar="FILE.xlsx", help="Write all the tables too.")
@shared.combine(shared.contrast, shared.figure, shared.quiet, shared.strict)
def report(
    path: str, out: str | None, workbook: str | None, quiet: bool, strict: bool, **options: Any
) -> None:
    """Write one HTML page that works offline.

    \b
      rats report fit.nc --out report.html --workbook tables.xlsx
    """
    from ratscli.common.arguments import select_options
    from ratscli.common.options import ContrastOptions

    fit, report_path = ratscli.load(path), Path(out) if out else Path(path).with_suffix(".html")
    check_destination(report_path, path, suffixes=[".html"])
    if not out:
        check_overwrite_allowed(report_path)
    if workbook:
        ratscli.workbook(
            fit, workbook, **select_options(shared.drop_unset(options), ContrastOptions)
        )
    ratscli.report(fit, report_path, **shared.drop_unset(options))
    report_written_files(fit, [report_path, Path(workbook)] if workbook else [report_path], strict)
