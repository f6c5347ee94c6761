"""What all commands share: process setup, error reporting, output and exit statuses."""

import gc
import io
import sys
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from ratscli.common.errors import InputError, RatsError
from ratscli.common.signals import install_signal_handlers
from ratscli.common.startup import configure_process
from ratscli.common.terminal import WIDTH, escape_control_characters, wrap_text

if TYPE_CHECKING:
    from ratscli.reporting.tables.document import Document

UNTRUSTED_EXIT_STATUS = 3  # the exit status when the diagnostics fail
CAVEAT_EXIT_STATUS = 4  # the exit status when --strict finds a caveat


def _reject_repeated_options(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Raise InputError if `args` repeats a single-valued option. click would keep the last."""
    parser = command.make_parser(click.Context(command, ctx, resilient_parsing=True))
    _, _, parsed_parameters = parser.parse_args(args)
    for option, count in Counter(parsed_parameters).items():
        is_single_valued = isinstance(option, click.Option) and not (
            option.multiple or option.is_flag
        )
        if is_single_valued and count > 1:
            raise InputError(f"{option.opts[0]} takes one value, and was given {count} times.")


class RatsGroup(click.Group):
    """The top-level command group, which sets up the process and reports expected errors."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Set up the process and run a command. Tests that use click's CliRunner skip this."""
        install_signal_handlers()
        configure_process()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # so that garbage collection does not delay the exit

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the command names in the order of registration, not alphabetically."""
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Find the command that `args` names, and reject any repeated single-valued option."""
        name, command, command_args = super().resolve_command(ctx, args)
        if command:
            _reject_repeated_options(command, ctx, list(command_args))
        return name, command, command_args

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and turn an expected error into one message and an exit status."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits without a message
        except RatsError as error:
            message, exit_status = str(error), error.exit_status
        except OSError as error:
            location = f" ({error.filename})" if error.filename else ""
            cause = f"{error.strerror or error}{location}"
            message, exit_status = f"{cause}. Check the disk's space and permissions.", 1
        except MemoryError:
            message, exit_status = "Memory ran out. Use fewer --draws or --jobs.", 1
        print_message(f"Error: {message}", quiet=False)
        raise click.exceptions.Exit(exit_status)


def print_document(
    document: Document,
    output_format: str,
    quiet: bool,
    strict: bool = False,
    failure_status: int = UNTRUSTED_EXIT_STATUS,
) -> None:
    """Print `document` to stdout in `output_format`, and unless `quiet` its notes to stderr.

    With CSV or JSON, the caveats and the verdict go to stderr too. Exit with `failure_status` if
    the document is not ok, or with status 4 if `strict` is set and the document has a caveat.
    """
    click.echo(document.render(output_format))
    paragraphs = [] if quiet else [wrap_text(note, "Note: ") for note in document.notes]
    if output_format in ("csv", "json"):
        paragraphs += [wrap_text(caveat.message, "Caveat: ") for caveat in document.caveats or ()]
        if document.verdict and not (quiet and document.is_ok):
            paragraphs.append(wrap_text(document.verdict))
    for lines in paragraphs:
        click.echo("\n".join(lines), err=True)
    if not document.is_ok:
        sys.exit(failure_status)
    if strict and document.caveats:
        sys.exit(CAVEAT_EXIT_STATUS)


def print_message(message: str, quiet: bool) -> None:
    """Print `message` to stderr unless `quiet`, with control characters escaped.

    Lines are wrapped only on a terminal, so that a search of a log finds a message on one line.
    """
    if quiet:
        return
    for line in message.split("\n"):
        text = escape_control_characters(line)
        if sys.stderr.isatty():
            text = textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)
        click.echo(text, err=True)
