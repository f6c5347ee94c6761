"""Validation of the reading options, independent of the file's contents."""

import math
from typing import Any

from ratscli.common.errors import InputError
from ratscli.common.options import READ_CHOICES
from ratscli.data.column_patterns import to_distinct_list

_COLUMN_OPTIONS = ("subject", "time", "response", "group", "cluster", "categorical", "covariate")


def check_options(options: dict[str, Any]) -> None:
    """Raise InputError for an empty column name, an unknown choice or an invalid number."""
    for option in (*_COLUMN_OPTIONS, "by", "origin"):
        if not all(name.strip() for name in to_distinct_list(options.get(option))):
            raise InputError(f"--{option} is empty. Give it the name of a column, or leave it out.")
    for option, choices in READ_CHOICES.items():
        if options.get(option, choices[0]) not in choices:
            raise InputError(
                f"{_format_flag(option)} is {' or '.join(choices)}, not {options[option]!r}."
            )
    for option in ("detection_limit", "upper_limit", "from_", "to"):
        value = options.get(option, 0)
        if not (isinstance(value, int | float) and math.isfinite(value)):
            raise InputError(f"{_format_flag(option)} must be a finite number.")
    if options.get("detection_limit", 1) <= 0 and options.get("log"):
        raise InputError("With --log, --detection-limit must be above zero.")
    if options.get("upper_limit", math.inf) <= options.get("detection_limit", -math.inf):
        raise InputError("--upper-limit must be above --detection-limit.")


def _format_flag(option: str) -> str:
    """Return the command-line spelling of a keyword, such as '--from' for 'from_'."""
    return "--" + option.strip("_").replace("_", "-")
