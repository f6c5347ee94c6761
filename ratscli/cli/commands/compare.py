"""The command `rats compare`."""

from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.running import print_document
from ratscli.common.errors import InputError


@click.command()
@click.argument("paths", metavar="[DATA | FIT FIT...]", type=shared.PATH, nargs=-1)
@click.option(
    "--variant",
    metavar="V",
    multiple=True,
    help="Repeat it. [default: the four of the Birats study]",
)
@shared.combine(
    shared.response, shared.data, shared.model, shared.sampler, shared.output, shared.strict
)
def compare(
    paths: tuple[str, ...],
    variant: tuple[str, ...],
    output_format: str,
    quiet: bool,
    strict: bool,
    **options: Any,
) -> None:
    """Set models side by side, ranked by leaving out subjects or clusters.

    \b
      rats compare
      rats compare --variant birats-mvn --variant birats-ar1
    """
    from ratscli.batching.variants import BIRATS_STUDY
    from ratscli.reporting.tables.comparison import build_comparison_document
    from ratscli.storage.netcdf import is_saved_fit

    if len(paths) > 1 and all(path.lower().endswith((".csv", ".xlsx")) for path in paths):
        raise InputError("Give one data file, or several saved fits. `rats batch` fits many files.")
    if len(paths) > 1 or any(map(is_saved_fit, paths)):
        if variant or shared.drop_unset(options):
            raise InputError("Saved fits are compared as they are. Leave out the model's options.")
        comparison = ratscli.compare([*map(ratscli.load, paths)], paths)
    else:
        data = paths[0] if paths else None
        comparison = ratscli.compare_variants(
            data, variant or BIRATS_STUDY, **shared.drop_unset(options)
        )
    print_document(build_comparison_document(comparison), output_format, quiet, strict)
