"""The command `rats doctor`."""

import sys

import click

from ratscli.common.terminal import wrap_text


@click.command()
def doctor() -> None:
    """Check the installation with a small fit, and explain what is broken.

    \b
      rats doctor
    """
    from ratscli.cli.health_checks import check_installation

    results = check_installation()
    for result in results:
        click.echo("\n".join(wrap_text(result.message, result.status.ljust(7))))
    sys.exit(any(result.status == "FAULT" for result in results))
