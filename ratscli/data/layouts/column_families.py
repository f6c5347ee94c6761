"""Families of columns whose headers differ only in a time, such as wk1, wk2, wk3."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ratscli.common.formatting import quote_text
from ratscli.data.column_patterns import UNITS, infer_role, normalize_name, split_words
from ratscli.data.parsing.dates import is_date
from ratscli.data.parsing.numbers import is_mostly_numeric
from ratscli.data.parsing.times import TimeLabel, get_conversion_factor, parse_time_label
from ratscli.data.readers.header import fill_titles_right
from ratscli.data.records import LayoutRequest
from ratscli.data.table import Column, is_majority

# A unit of mass, volume or length in brackets, as in 'Day 7 (g)'.
_RESPONSE_UNIT = re.compile(
    r"[(\[] ?(?:[kmµμu]?[gl]|grams?|lbs?|[cmµμu]?m\^?[23²³]?) ?(?:[)\]]|$)", re.I
)
_WEEKDAY_PATTERN = r"(?i)(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\.?"
_MAX_SAMPLED_COLUMNS = 5  # per family, to determine whether it holds numbers or dates


class _TimeHeader(NamedTuple):
    text: str  # without the unit of the response
    label: TimeLabel


type _Members = dict[Column, _TimeHeader]


@dataclass(frozen=True)
class ColumnFamily:
    """The columns that hold one quantity at successive visits."""

    columns: list[Column]
    headers: list[str]  # per column: the header that gives its time
    labels: list[TimeLabel]  # per column: that header, split into time, unit and stem
    has_dates: bool  # whether the cells hold dates rather than measurements

    @property
    def description(self) -> str:
        """The names of the first and the last column, as in "'D0' to 'D14'"."""
        return f"{quote_text(self.columns[0].name)} to {quote_text(self.columns[-1].name)}"

    @property
    def stem(self) -> str:
        """The headers' text without the time, such as 'weight_d' for 'weight_d7'."""
        return self.labels[0].stem

    @property
    def time_unit(self) -> str | None:
        return self.labels[0].unit

    @property
    def has_index_headers(self) -> bool:
        """Whether the numbers in the headers are matrix indices, as in Y[,1], and not times."""
        return bool(re.search(r"\[\s*,", self.headers[0]))

    @property
    def has_title(self) -> bool:
        """Whether the stem comes from a second header row."""
        return self.labels[0].series_key[:1] == ("title",)

    @property
    def quantity(self) -> str | None:
        """The name that the headers give the response, or None if they give none."""
        if self.has_title:
            return self.stem
        name = _strip_time_units(self.stem)
        if len(name) > 1 and (self.time_unit is None or infer_role(name) == "response"):
            return name
        return None

    @property
    def is_anonymous(self) -> bool:
        """Whether the headers name no quantity, as with 'D7', 'Visit 2' and 'Day 7 (mm)'."""
        name = _strip_time_units(_RESPONSE_UNIT.sub("", self.stem))
        return not self.has_title and (len(name) < 2 or infer_role(name) == "calendar")

    def matches_name(self, name: str) -> bool:
        """Return whether `name` is the stem, with or without its units."""
        aliases = (
            self.stem,
            _strip_time_units(self.stem),
            _strip_time_units(_RESPONSE_UNIT.sub("", self.stem)),
        )
        return normalize_name(name) in {*map(normalize_name, aliases)} - {""}


def find_families(
    columns: list[Column], reserved_columns: set[Column], min_size: int
) -> list[ColumnFamily]:
    """Return the families of at least `min_size` columns that hold numbers, dates or times.

    `reserved_columns` belong to no family.
    """
    families = []
    for members in _group_by_header_pattern(columns, reserved_columns):
        member_columns = [*members]
        sampled_columns = member_columns[:_MAX_SAMPLED_COLUMNS]
        sample = [text for column in sampled_columns for text in column.sample_cells]
        has_dates = is_majority(map(is_date, sample))
        if len(members) >= min_size and (
            has_dates or is_mostly_numeric(sample) or member_columns[0].role == "time"
        ):
            headers, labels = zip(*members.values(), strict=True)
            families.append(ColumnFamily(member_columns, [*headers], [*labels], has_dates))
    return families


def find_request_families(request: LayoutRequest) -> list[ColumnFamily]:
    """Return the families in the request's table.

    A single column is a family only in a forecast, where new subjects may have had one visit.
    """
    min_size = 1 if request.is_forecast else 2
    return find_families(request.table.columns, request.reserved_columns, min_size)


def find_family_by_name(families: list[ColumnFamily], name: str | None) -> ColumnFamily | None:
    """Return the family that `name` identifies, or None if it matches none or several.

    A match with the whole stem takes precedence over a match with the stem less its units.
    """
    if not name:
        return None
    matches = [family for family in families if normalize_name(family.stem) == normalize_name(name)]
    matches = matches or [family for family in families if family.matches_name(name)]
    return matches[0] if len(matches) == 1 else None


def _strip_time_units(stem: str) -> str:
    return " ".join(word for word in split_words(stem) if word not in UNITS)


def _is_time_header(text: str) -> bool:
    """Return whether `text` identifies a visit, as '7', 'Day 7', 'Visit 2' and 'Mon' do."""
    label = parse_time_label(text)
    if label and (label.unit or not label.stem or infer_role(label.stem) == "calendar"):
        return True
    return re.fullmatch(_WEEKDAY_PATTERN, text) is not None


def _get_headers_and_titles(columns: list[Column]) -> list[tuple[str, str]]:
    """Return, per column, the header that may give its time, and the title of its quantity.

    The titles are empty unless one header row holds times and the other names several quantities.
    """
    untitled = [(column.name if column.is_named else "", "") for column in columns]
    upper_row, lower_row = ([column.headers[row] for column in columns] for row in (0, 1))
    upper_time_count = sum(map(_is_time_header, upper_row))
    lower_time_count = sum(map(_is_time_header, lower_row))
    if lower_time_count >= max(upper_time_count, 2):
        headers, titles = lower_row, fill_titles_right(upper_row)
    elif upper_time_count > 1:
        has_repeated_times = len({*filter(_is_time_header, upper_row)}) < upper_time_count
        headers, titles = (
            upper_row if has_repeated_times else fill_titles_right(upper_row),
            lower_row,
        )
    else:
        return untitled
    titled = [
        (header, title if _is_time_header(header) else "")
        for header, title in zip(headers, titles, strict=True)
    ]
    quantities = {title.casefold() for _, title in titled if title and not _is_time_header(title)}
    return titled if len(quantities) > 1 else untitled


def _merge_members(parts: list[_Members], columns: list[Column]) -> _Members:
    """Return the members of all `parts`, in the order of `columns`."""
    return {column: part[column] for column in columns for part in parts if column in part}


def _is_one_series(parts: list[_Members], columns: list[Column]) -> bool:
    """Return whether `parts`, which differ in unit, have times that increase along `columns`.

    'Day 0, Week 1, Week 2' are one series. 'h1, h2, d1, d2' are two, as they repeat the numbers.
    """
    value_sets = {frozenset(header.label.value for header in part.values()) for part in parts}
    if len(value_sets) < len(parts):
        return False
    labels = [header.label for header in _merge_members(parts, columns).values()]
    common_unit = labels[-1].unit
    try:
        times = [
            float(label.value) * (get_conversion_factor(label.unit, common_unit) or 0)
            for label in labels
        ]
    except ValueError:
        return False
    return bool((np.diff(times) > 0).all())


def _group_by_header_pattern(
    columns: list[Column], reserved_columns: set[Column]
) -> list[_Members]:
    """Group the columns whose headers are equal but for a time, skipping `reserved_columns`."""
    # Keyed by header pattern, and then by (time unit, response unit).
    patterns: dict[tuple[str, ...], dict[tuple[str | None, str], _Members]] = {}
    for column, (header, title) in zip(columns, _get_headers_and_titles(columns), strict=True):
        bare_header = _RESPONSE_UNIT.sub("", header).strip()
        label, bare_label = parse_time_label(header), parse_time_label(bare_header)
        if column in reserved_columns or not (label and bare_label):
            continue
        if title:
            kind = ("title", normalize_name(title), *bare_label.series_key)
            label = bare_label = replace(bare_label, stem=title, series_key=kind)
        unit_match = _RESPONSE_UNIT.search(header)
        response_unit = normalize_name(unit_match[0]) if unit_match else ""
        pattern = (*bare_label.series_key, "timed" if bare_label.unit else "")
        members = patterns.setdefault(pattern, {}).setdefault((bare_label.unit, response_unit), {})
        members[column] = _TimeHeader(bare_header, label)

    groups = []
    for members_by_unit in patterns.values():
        # 'D14' belongs with 'D0 (g)' and 'D7 (g)', but 'D14 (mm)' does not.
        parts = [*members_by_unit.values()]
        response_units = {unit for _, unit in members_by_unit} - {""}
        if len(parts) > 1 and len(response_units) < 2 and _is_one_series(parts, columns):
            parts = [_merge_members(parts, columns)]
        groups += parts
    return groups
