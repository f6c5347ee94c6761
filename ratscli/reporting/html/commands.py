"""The shell commands that reproduce a fit and its report."""

import json
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from ratscli.common.options import FILE_OPTIONS, format_option_arguments
from ratscli.results.fit import Fit

PRIORS_FILE = "priors.toml"  # stands in a command for priors that were passed as a mapping
# By the placeholder that a fit records for data that were not read from a file.
_SOURCE_HINTS = {
    "DATA": "The data came from a data frame: save it as CSV, and put its name for DATA.",
    "-": "The data came from standard input: pipe them in again.",
}


def find_private_paths(fit: Fit) -> dict[str, str]:
    """Map each input path of `fit` that would reveal the user's directories to its file name.

    Those are the paths that are absolute or contain "..".
    """
    values = [fit.source, *(fit.options.get(name) for name in FILE_OPTIONS)]
    paths = {value: PurePath(value) for value in values if isinstance(value, str)}
    return {
        text: path.name for text, path in paths.items() if path.is_absolute() or ".." in path.parts
    }


def format_fit_command(fit: Fit) -> str:
    """Return the `rats fit` command that reproduces `fit`, with file names for private paths."""
    file_names = find_private_paths(fit)
    arguments = ["rats", "fit"]
    if fit.source is not None:
        source = file_names.get(fit.source, fit.source)
        resembles_option = source.startswith("-") and source != "-"
        arguments.append(f"./{source}" if resembles_option else source)
    for name, value in fit.options.items():
        if name == "jobs":  # it is specific to one machine, and changes no result
            continue
        option_value = PRIORS_FILE if isinstance(value, Mapping) else value
        for argument in format_option_arguments(name, option_value):
            arguments.append(file_names.get(argument, argument))
    return shlex.join(arguments)


def format_report_commands(fit: Fit, file_name: str, options: Mapping[str, Any]) -> str:
    """Return two lines: a command that saves `fit`, and one that reports it with `options`."""
    arguments = ["rats", "report", "fit.nc"]
    for name, value in options.items():
        arguments += format_option_arguments(name, value)
    arguments += ["--out", file_name]
    return f"{format_fit_command(fit)} --out fit.nc\n{shlex.join(arguments)}"


def get_input_hint(fit: Fit) -> str:
    """Return how to supply the inputs of the command that reproduces `fit`, or "" if it has all."""
    if fit.options.get("join") == "KEY":
        return "The key came from a data frame: save it as CSV, and put its name for KEY."
    if fit.source in _SOURCE_HINTS:
        return _SOURCE_HINTS[fit.source]
    if find_private_paths(fit):
        return "Put the files that it names in the directory where you run it."
    return ""


def format_priors_toml(fit: Fit) -> str:
    """Return the contents of PRIORS_FILE if the priors were passed as a mapping, and else ""."""
    priors = fit.options.get("priors")
    if not isinstance(priors, Mapping):
        return ""
    return "\n".join(
        f"{json.dumps(name, ensure_ascii=False)} = {json.dumps(prior, ensure_ascii=False)}"
        for name, prior in priors.items()
    )
