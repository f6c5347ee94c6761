"""Literal text that a spreadsheet's number format displays around a number, as in 'Week 2'."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ratscli.data.column_patterns import find_time_unit

type CellIndex = tuple[int, int]  # zero-based row and column

_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|(?i:general)|[0#?][0#?.,]*|.')
_DISPLAYED_NUMBER = re.compile(r"[-−]?(\D*?)[-−]?(\d++)(?:[.,]\d+)*+(?![eE][-+]?\d)(\D*\d?)")
_LETTER = re.compile(r"[^\W\d_]")


class Affixes(NamedTuple):
    """The text that is displayed before and after a number."""

    prefix: str
    suffix: str
    min_digits: int  # the number is zero-padded to this width

    def format_number(self, number: str) -> str:
        return f"{self.prefix}{number.zfill(self.min_digits)}{self.suffix}"


def parse_format_code(code: str) -> Affixes | None:
    """Return the literal words in the first section of an Excel format `code`, if it has any."""
    literals, min_digits = [""], 0
    for token in _FORMAT_TOKEN.findall(code):
        if token == ";":
            break
        if token[0] in "0#?" or token.lower() == "general":
            literals.append("")
            min_digits = token.split(".")[0].count("0")
        elif token[0] in '"\\':
            literals[-1] += token[1:].removesuffix('"')
        elif token[0] not in "[_*":  # colours, conditions and padding display no text
            literals[-1] += token
    return _build_affixes(literals[0], literals[1], min_digits) if len(literals) == 2 else None


def parse_displayed_text(text: str) -> Affixes | None:
    """Return the literal words in the displayed `text` of a numeric cell, if it has any."""
    if not (match := _DISPLAYED_NUMBER.fullmatch(text)):
        return None
    return _build_affixes(match[1], match[3], len(match[2]) if match[2][0] == "0" else 0)


def _build_affixes(prefix: str, suffix: str, min_digits: int) -> Affixes | None:
    """Return the affixes, or None if neither `prefix` nor `suffix` contains a letter."""
    return Affixes(prefix, suffix, min_digits) if _LETTER.search(prefix + suffix) else None


def select_labeled_cells(cell_affixes: Mapping[CellIndex, Affixes]) -> Iterator[CellIndex]:
    """Yield the cells in `cell_affixes` whose affixes are part of their value.

    These are labels ('Day 3', 'M7'), time headers ('3 d'), and cells in a column that mixes units.
    A column with one unit throughout ('20.5 g') stays numeric.
    """
    has_time_suffix = {
        affixes: bool(find_time_unit(affixes.suffix)) for affixes in set(cell_affixes.values())
    }
    # Time units and other units are counted separately, in each column.
    suffix_counts: dict[tuple[int, bool], Counter[str]] = defaultdict(Counter)
    for (_, column), affixes in cell_affixes.items():
        if not _LETTER.search(affixes.prefix):
            suffix_counts[column, has_time_suffix[affixes]][affixes.suffix.strip()] += 1
    for (row, column), affixes in cell_affixes.items():
        counts = suffix_counts[column, has_time_suffix[affixes]]
        is_time_header = has_time_suffix[affixes] and counts.total() == 1
        if _LETTER.search(affixes.prefix) or is_time_header or len(counts) > 1:
            yield row, column
