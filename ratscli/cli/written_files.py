"""The output of the commands that write files in place of printing a table."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

import ratscli
from ratscli.cli.running import CAVEAT_EXIT_STATUS, UNTRUSTED_EXIT_STATUS, print_message


def report_written_files(fit: ratscli.Fit, paths: Sequence[Path], strict: bool) -> None:
    """Print `paths` and the caveats of `fit`, then exit as printing its table would."""
    for path in paths:
        click.echo(path)
    for caveat in fit.caveats:
        print_message(f"Caveat: {caveat.message}", quiet=False)
    if not fit.diagnostics.ok:
        print_message(fit.diagnostics.verdict, quiet=False)
        sys.exit(UNTRUSTED_EXIT_STATUS)
    if strict and fit.caveats:
        sys.exit(CAVEAT_EXIT_STATUS)
