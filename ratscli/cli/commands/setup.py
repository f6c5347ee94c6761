"""The command `rats setup`."""

import click

from ratscli.cli import options as shared
from ratscli.cli.running import print_message


@click.command()
@click.option(
    "--jobs", type=click.IntRange(1), help="Compilers at once. [default: as cores and memory allow]"
)
@shared.quiet
def setup(jobs: int | None, quiet: bool) -> None:
    """Install CmdStan if need be, and compile every program.

    After this, nothing needs a network.

    \b
      rats setup
    """
    from ratscli.toolchain.compilation import ensure_executables, list_programs
    from ratscli.toolchain.processes import count_available_cores

    executables = ensure_executables(list_programs(), jobs or count_available_cores())
    print_message(f"Ready: {len(executables)} programs in {executables[0].parent.parent}", quiet)
