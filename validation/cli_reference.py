"""Print docs/cli.md, from each command's --help."""

import click

from ratscli.cli import main

HEADING = "# Command reference\n\n`make docs` writes this page from `--help`.\n"


def format_cli_reference() -> str:
    """Return the Markdown of docs/cli.md: the help of `rats` and of each command, in 80 columns."""
    root = click.Context(main, info_name="rats", terminal_width=80, **main.context_settings)
    subcommands = [click.Context(command, root, name) for name, command in main.commands.items()]
    sections = [
        f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
        for context in [root, *subcommands]
    ]
    return "\n".join([HEADING, *sections])


if __name__ == "__main__":
    print(format_cli_reference(), end="")
