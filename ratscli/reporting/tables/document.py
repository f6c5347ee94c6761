"""The output of a command, and its rendering as text, Markdown, CSV or JSON."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ratscli.common.terminal import WIDTH, escape_control_characters, get_display_width, wrap_text
from ratscli.reporting.wording.study_caveats import Caveat, join_codes

Row = dict[str, Any]  # one row of a data frame, by column name
CAVEAT_PREFIX = "Caveat: "
MIN_WRAPPED_COLUMN_WIDTH = 16  # characters; in a narrower column, text moves below its row
MIN_TEXT_COLUMN_WIDTH = 7  # characters, below which a text column is not narrowed
MIN_UNINDENTED_JSON_ROWS = 5000  # rows of a result, from which its JSON is on one line


@dataclass(frozen=True)
class Table:
    """A table of formatted cells, whose text columns precede its numeric columns."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str] | str]  # a single string is a heading for the rows after it
    text_column_count: int = 1
    wrap_column_index: int | None = None  # the text column whose cells may span several lines
    footnotes: Sequence[str] = ()
    is_compact: bool = False  # whether text output omits the blank line above each heading


@dataclass(frozen=True)
class DefinitionList:
    """Labelled lines, such as ("Data", "30 subjects")."""

    items: Sequence[tuple[str, str]]


Part = Table | DefinitionList | str  # a string is a paragraph


@dataclass(frozen=True)
class Document:
    """The result of a command. Its parts and its record are built only if a format needs them."""

    build_parts: Callable[[], Sequence[Part]]  # the content of text and Markdown output
    frame: pd.DataFrame  # the content of CSV output
    build_record: Callable[[], dict[str, Any]]  # the content of JSON output
    notes: Sequence[str] = ()
    verdict: str = ""  # the closing paragraph, on whether the result can be trusted
    is_ok: bool = True  # if not, the command exits with a nonzero status
    caveats: Sequence[Caveat] | None = None  # None for a result that cannot have any

    def render(self, output_format: str) -> str:
        """Return the document in `output_format`: 'table', 'markdown', 'csv' or 'json'."""
        if output_format == "json":
            return self._render_json()
        if output_format == "csv":
            return self._render_csv()
        render_part = _render_markdown_part if output_format == "markdown" else _render_text_part
        parts = [*self.build_parts(), self.verdict]
        return "\n\n".join("\n".join(render_part(part)) for part in parts if part)

    def _render_json(self) -> str:
        record = dict(self.build_record())
        if self.caveats is not None:
            record["caveats"] = [asdict(caveat) for caveat in self.caveats]
        record["notes"] = list(self.notes)
        indent = 1 if len(self.frame) < MIN_UNINDENTED_JSON_ROWS else None
        return json.dumps(_replace_non_finite(record), indent=indent, allow_nan=False)

    def _render_csv(self) -> str:
        frame = self.frame
        if self.caveats is not None and "caveats" not in frame:
            frame = frame.assign(caveats=join_codes(self.caveats))
        return to_csv(frame).rstrip("\n")


def format_caveats(caveats: Iterable[Caveat]) -> list[str]:
    """Return a paragraph for each of `caveats`, labelled as a caveat."""
    return [CAVEAT_PREFIX + caveat.message for caveat in caveats]


def to_records(frame: pd.DataFrame) -> list[Row]:
    """Return the rows of `frame` as dicts of built-in values."""
    columns = [frame[name].tolist() for name in frame]
    return [dict(zip(frame, values, strict=True)) for values in zip(*columns, strict=True)]


def _replace_non_finite(value: Any) -> Any:
    """Return `value` with None for each NaN or infinity, also inside dicts and lists."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return value


def _escape_formula(cell: Any) -> Any:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    is_number = re.fullmatch(r"[+-]?[\d.]*", cell)
    return cell if is_number else f"'{cell}"


def to_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    text_frame = frame.select_dtypes(exclude=["number", "bool"])
    escaped = {name: column.map(_escape_formula) for name, column in text_frame.items()}
    frame = frame.assign(**escaped).rename(columns=_escape_formula)
    return frame.to_csv(index=False, lineterminator="\n")


def _render_text_part(part: Part) -> Iterator[str]:
    """Yield the lines of `part` for a terminal."""
    if isinstance(part, str):
        yield from wrap_text(part)
    elif isinstance(part, DefinitionList):
        indent = max(len(label) for label, _ in part.items) + 2
        for label, text in part.items:
            yield from wrap_text(text, label.ljust(indent))
    else:
        yield from _TextTableRenderer(part).render_lines()


class _TextTableRenderer:
    """Lays out a Table in the terminal's width.

    A table that is too wide first narrows its wrapping column, then the spacing between columns,
    and then its text columns, widest first. Numeric columns are never narrowed.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        cell_rows = [row for row in (table.headers, *table.rows) if not isinstance(row, str)]
        self.widths = [
            max(get_display_width(escape_control_characters(cell)) for cell in column)
            for column in zip(*cell_rows, strict=True)
        ]
        self.spacing = 2
        if table.wrap_column_index is not None:
            self._shrink_column(table.wrap_column_index, MIN_WRAPPED_COLUMN_WIDTH)
        if self.total_width > WIDTH:
            self.spacing = 1
        for index in sorted(range(table.text_column_count), key=lambda index: -self.widths[index]):
            self._shrink_column(index, MIN_TEXT_COLUMN_WIDTH)

    @property
    def total_width(self) -> int:
        return sum(self.widths) + self.spacing * (len(self.widths) - 1)

    def _shrink_column(self, index: int, min_width: int) -> None:
        """Narrow column `index` until the table fits the terminal, but not below `min_width`."""
        self.widths[index] -= max(0, min(self.total_width - WIDTH, self.widths[index] - min_width))

    def render_lines(self) -> Iterator[str]:
        """Yield the header, a rule, the rows with their headings, and the footnotes."""
        yield from self._render_row(self.table.headers)
        yield "-" * self.total_width
        for index, row in enumerate(self.table.rows):
            if isinstance(row, str):
                if index > 0 and not self.table.is_compact:
                    yield ""
                yield from wrap_text(row)
            else:
                yield from self._render_row(row)
        for footnote in self.table.footnotes:
            yield from wrap_text(footnote)

    def _render_row(self, row: Sequence[str]) -> list[str]:
        """Return the lines of one row.

        Text that overflows the wrapping column continues below the row. Text that overflows any
        other column moves to a separate line above it.
        """
        cells = [escape_control_characters(cell) for cell in row]
        lines_above: list[str] = []
        lines_below: list[str] = []
        for index in range(self.table.text_column_count):
            text, width = cells[index], self.widths[index]
            if get_display_width(text) <= width:
                continue
            cells[index] = ""
            if index != self.table.wrap_column_index:
                lines_above += wrap_text(text)
            elif width < MIN_WRAPPED_COLUMN_WIDTH:
                lines_below = wrap_text(text, "  ")
            else:
                characters_per_line = width * len(text) // get_display_width(text)
                cells[index], *continuations = wrap_text(text, width=characters_per_line)
                lines_below = [self._align_cells([""] * index + [line]) for line in continuations]
        return [*lines_above, self._align_cells(cells), *lines_below]

    def _align_cells(self, cells: Sequence[str]) -> str:
        """Return `cells` as one line, with text aligned left and numbers right."""
        padded_cells = []
        for index, (cell, width) in enumerate(zip(cells, self.widths, strict=False)):
            if index < self.table.text_column_count:
                padded_cells.append(cell + " " * (width - get_display_width(cell)))
            else:
                padded_cells.append(cell.rjust(width))
        return (" " * self.spacing).join(padded_cells).rstrip()


_MARKDOWN_SYNTAX_PATTERN = re.compile(
    r"""
    [\\`*|<>&$~@]
    | (?<!\w)_ | _(?!\w)  # an underscore is emphasis only at the edge of a word
    | \](?=[(\[:])        # a link
    | ^[\#+]              # a heading or a list item
    | :(?=//)             # a URL
    """,
    re.VERBOSE,
)


def _escape_markdown(text: str) -> str:
    """Return `text` with a backslash before each character that Markdown would interpret."""
    text = escape_control_characters(text).replace("\N{NO-BREAK SPACE}", " ")
    return _MARKDOWN_SYNTAX_PATTERN.sub(r"\\\g<0>", text)


def _render_markdown_part(part: Part) -> Iterator[str]:
    """Yield the lines of `part` as Markdown."""
    if isinstance(part, str):
        yield _escape_markdown(part)
    elif isinstance(part, DefinitionList):
        for label, text in part.items:
            yield f"- **{label}:** {_escape_markdown(text)}"
    else:
        yield from _render_markdown_table(part)


def _render_markdown_table(table: Table) -> Iterator[str]:
    """Yield the lines of `table` as Markdown, where a heading is a row with one bold cell."""
    column_count = len(table.headers)
    yield f"| {' | '.join(map(_escape_markdown, table.headers))} |"
    alignments = ("---" if i < table.text_column_count else "---:" for i in range(column_count))
    yield f"|{'|'.join(alignments)}|"
    for row in table.rows:
        if isinstance(row, str):
            cells = [f"**{_escape_markdown(row)}**"] + [""] * (column_count - 1)
        else:
            cells = [_escape_markdown(cell) for cell in row]
        yield f"| {' | '.join(cells)} |"
    for footnote in table.footnotes:
        yield f"\n{_escape_markdown(footnote)}"
