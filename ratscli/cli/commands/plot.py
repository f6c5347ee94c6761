"""The command `rats plot`."""

from pathlib import Path
from typing import Any

import click

import ratscli
from ratscli.cli import options as shared
from ratscli.cli.written_files import report_written_files
from ratscli.common.files import (
    FIGURE_SUFFIXES,
    check_destination,
    check_overwrite_allowed,
)

FIGURE_KINDS = (
    "means", "curves", "difference", "contrasts", "endpoint", "interaction", "clusters", "subjects",
    "effects", "residuals", "ppc", "trace", "model",
)  # fmt: skip


@click.command()
@shared.saved_fit
@click.option(
    "--kind", type=click.Choice([*FIGURE_KINDS, "all"]), default="curves", show_default=True
)
@click.option(
    "--out",
    type=shared.PATH,
    help="A .png, .svg or .pdf file; with all, each kind's name is added. [default: FIT-KIND.png]",
)
@click.option("--size", type=shared.NumberList(), metavar="W,H", help="In inches.")
@click.option("--page", type=int, help="Only this page of subjects. [default: the first 50]")
@shared.combine(shared.figure, shared.contrast, shared.quiet, shared.strict)
def plot(path: str, kind: str, out: str | None, quiet: bool, strict: bool, **options: Any) -> None:
    """Draw a figure of a saved fit.

    \b
      rats plot fit.nc --kind means --ylabel 'Weight (g)' --out means.pdf
    """
    from ratscli.common.arguments import parse_options
    from ratscli.common.options import PlotOptions
    from ratscli.reporting.figures import write_figure
    from ratscli.reporting.figures.drawing import list_figure_kinds

    fit, plot_options = ratscli.load(path), parse_options(shared.drop_unset(options), PlotOptions)
    base_path = Path(out) if out else Path(path).with_suffix(".png")
    check_destination(base_path, path, suffixes=FIGURE_SUFFIXES)
    paths = {kind: base_path}
    if kind == "all" or not out:  # the names are generated, so they must not replace a user's file
        kinds = list_figure_kinds(fit, plot_options) if kind == "all" else [kind]
        paths = {name: base_path.with_stem(f"{base_path.stem}-{name}") for name in kinds}
        for figure_path in paths.values():
            check_destination(figure_path, path)
            check_overwrite_allowed(figure_path)
    written_paths = []
    for name, figure_path in paths.items():
        written_paths += write_figure(fit, name, figure_path, plot_options)[1]
    report_written_files(fit, written_paths, strict)
