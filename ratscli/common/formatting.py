"""Format lists, options and times for use in messages."""

import shlex
from collections.abc import Sequence

import numpy as np

MAX_QUOTED_LENGTH = 50  # characters of a user's text that a message quotes


def quote_text(text: str) -> str:
    """Return `text` in quotes, truncated with '...' to MAX_QUOTED_LENGTH characters."""
    if len(text) > MAX_QUOTED_LENGTH:
        text = text[: MAX_QUOTED_LENGTH - 3] + "..."
    return repr(text)


def format_list(items: Sequence[str] | np.ndarray, max_items: int = 6) -> str:
    """Return 'a, b and c', or 'a, b and 5 more' if there are over `max_items` items."""
    listed = list(items[:max_items])
    if len(items) > max_items:
        listed.append(f"{len(items) - max_items:,} more")
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def format_quoted_list(names: Sequence[str], max_items: int = 6) -> str:
    """Return text such as "'a', 'b' and 5 more", which quotes up to `max_items` of `names`."""
    quoted_names = [quote_text(name) for name in names[:max_items]]
    return format_list([*quoted_names, *names[max_items:]], max_items)


def format_numbered(noun: str, numbers: Sequence[int] | np.ndarray) -> str:
    """Return text such as 'row 2' or 'rows 2 and 5', for the singular `noun` 'row'."""
    if len(numbers) > 1:
        noun += "s"
    return f"{noun} {format_list(np.asarray(numbers).astype(str))}"


def format_option(name: str, *values: str) -> str:
    """Return '--name value' for each of `values`, quoted for a shell."""
    return " ".join(f"--{name} {shlex.quote(value)}" for value in values)


def format_time_value(time: float) -> str:
    """Return `time` to four significant digits, or seven above 1,000, where it may be a year."""
    digit_count = 7 if abs(time) > 1e3 else 4
    rounded_time = float(f"{time:.{digit_count}g}")
    return f"{rounded_time:.10g}"
