"""Escape, wrap and measure text for an 80-column terminal."""

import textwrap
import unicodedata

WIDTH = 80  # columns of a line of output
# Two joiners and three direction marks, which Persian, Hebrew, Indic scripts and emoji need.
_ALLOWED_FORMAT_CHARACTERS = "\u200c\u200d\u200e\u200f\u061c"


def escape_control_characters(text: str) -> str:
    """Return `text` with each control character replaced by its backslash escape.

    A terminal would otherwise execute an escape sequence in a user's label.
    """
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _is_control_character(char) else char for char in text)


def _is_control_character(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cf") and char not in _ALLOWED_FORMAT_CHARACTERS


def wrap_text(text: str, prefix: str = "", width: int = WIDTH) -> list[str]:
    """Return `text`, with control characters escaped, as lines of at most `width` characters.

    The first line starts with `prefix`, and the others are indented by its length. No line breaks
    at a no-break space, which is output as an ordinary space.
    """
    lines = textwrap.wrap(
        escape_control_characters(text),
        width,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
    )
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def prevent_line_breaks(text: str) -> str:
    """Return `text` with no-break spaces, so that wrapping keeps it on one line."""
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def get_display_width(text: str) -> int:
    """Return how many terminal columns `text` takes.

    A wide East Asian character takes two, and a combining mark or format character none.
    """
    if text.isascii():
        return len(text)
    spacing_chars = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing_chars)
