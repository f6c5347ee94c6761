"""Errors that a user can act on. Each message names the cause and the remedy."""


class RatsError(Exception):
    """The base class of the errors that rats raises. The CLI exits with `exit_status`."""

    exit_status = 1


class InputError(RatsError, ValueError):
    """The data or the options are invalid."""

    exit_status = 2


class ToolchainError(RatsError, RuntimeError):
    """CmdStan, its compiler or the operating system failed."""
