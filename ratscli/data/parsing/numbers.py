"""Parse numbers with either decimal mark. An ambiguous number is an error, never a guess."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Floats
from ratscli.common.formatting import format_option
from ratscli.data.table import (
    CERTAIN_POINT,
    Cells,
    DecimalMark,
    is_majority,
    to_bool_array,
    to_string_array,
)

# Lowercase cells that mean "not measured". Of a spreadsheet's errors, only #DIV/0! and #N/A mean
# that there was nothing to compute from.
NOT_MEASURED_WORDS = frozenset({"", "na", "n/a", "n.a.", "nan", "<na>", "null", "missing"}).union(
    {"-", "--", "–", "—", ".", "?"}, {"#div/0!", "#n/a"}
)
DIED_WORDS = frozenset({"dead", "found dead", "died", "death", "deceased", "†"})
CULLED_WORDS = frozenset({"culled", "sacrificed", "euthanized", "euthanised"})
# Lowercase cells that stand for a missing number. 'None' and 'dead' can be valid labels.
MISSING_NUMBER_WORDS = NOT_MEASURED_WORDS.union({"none"}, DIED_WORDS, CULLED_WORDS)
SPREADSHEET_ERROR_PATTERN = (
    r"^#([A-Z][A-Z0/]+[!?]|N/A|NV|#+)$"  # a spreadsheet's error value, such as #REF!
)
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1.234 may be 1234
_NUMBER_LIKE = re.compile(r"[<≤]?\s*[-+−\u2013]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s*%?")
_OTHER_MARK = {".": ",", ",": "."}
_MAX_DECIMALS = 15  # the precision of a float64
_MAX_RESOLUTION_SAMPLE = 10_000  # values from which the rounding is inferred
_MAX_PROBE_CELLS = 1000  # cells that are tried before a whole column is cast


def is_number(text: str) -> bool:
    """Return whether `text` looks like a number in any notation, including '<5' and '20%'."""
    return bool(_NUMBER_LIKE.fullmatch(text))


def is_mostly_numeric(texts: Iterable[str]) -> bool:
    """Return whether more than half of the non-missing `texts` look like numbers."""
    return is_majority(
        is_number(text) for text in texts if text.lower() not in MISSING_NUMBER_WORDS
    )


def match_words(text: pa.Array, words: Iterable[str]) -> Bools:
    """Return a mask of the cells of `text` that equal one of `words`, ignoring ASCII case."""
    return to_bool_array(pc.is_in(pc.ascii_lower(text), pc.ascii_lower(to_string_array([*words]))))


def infer_resolution(values: Floats) -> float:
    """Return the power of ten, at most 1, to which the finite `values` were rounded."""
    sample = values[:_MAX_RESOLUTION_SAMPLE]
    sample = sample[np.isfinite(sample)]
    for decimals in range(_MAX_DECIMALS):
        if np.allclose(sample, sample.round(decimals), rtol=1e-12, atol=0):
            return 10.0**-decimals
    return 10.0**-_MAX_DECIMALS


def _parse_with_mark(text: pa.Array, mark: str) -> Floats:
    """Return the cells of `text` as numbers with the decimal `mark`, or NaN where that fails.

    Thousands separators and a trailing % are dropped.
    """
    separator = f"[{_OTHER_MARK[mark]}'\u2019 \u2009\u202f]"
    integer = f"([0-9]+|[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+)"
    number = f"^[-+−–]?({integer}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)? ?%?$"
    text = pc.if_else(pc.match_substring_regex(text, number), text, None)
    text = pc.replace_substring_regex(text, f"{separator}|%", "")
    text = pc.replace_substring(pc.replace_substring_regex(text, "[−–]", "-"), mark, ".")
    return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))


def parse_numbers_leniently(cells: Cells) -> Floats:
    """Return the most likely number in each of `cells`, or NaN, without raising an error.

    This serves to detect the layout, before the cells are validated.
    """
    mark = cells.decimal.mark
    values = _parse_with_mark(cells.text, mark)
    return np.where(np.isnan(values), _parse_with_mark(cells.text, _OTHER_MARK[mark]), values)


def parse_numbers(cells: Cells, missing_words: Sequence[str] = ()) -> Floats:
    """Return the number in each of `cells`, or NaN where it is missing.

    `missing_words`, from --missing, add to the standard words such as 'NA'. Raise InputError if a
    cell is not a finite number, or if its decimal mark is ambiguous.
    """
    all_missing_words = [*MISSING_NUMBER_WORDS, *missing_words]
    values = _cast_plain_numbers(cells, all_missing_words)
    if values is None:
        codes, distinct_cells = cells.deduplicate()
        is_missing = match_words(distinct_cells.text, all_missing_words)
        values = _parse_formatted_numbers(distinct_cells, is_missing)[codes]
    if (is_infinite := np.isinf(values)).any():
        raise cells.make_error(is_infinite.argmax(), "is not a finite number. Correct or empty it.")
    if missing_words:  # -999 also stands for -999.0
        missing_values = _parse_with_mark(to_string_array(missing_words), ".")
        values = np.where(np.isin(values, missing_values), np.nan, values)
    return values


def parse_responses(
    cells: Cells,
    missing_words: Sequence[str],
    detection_limit: float | None,
    upper_limit: float | None,
) -> Floats:
    """Return the response in each of `cells`, or NaN where it is missing or in `missing_words`.

    A bound such as '<5' or '>100' is read as its number. Raise InputError if `detection_limit` or
    `upper_limit` would not censor that number, or if a cell is not a number.
    """
    is_below, is_above = (
        to_bool_array(pc.or_(*(pc.starts_with(cells.text, sign) for sign in signs)))
        for signs in ("<≤", ">≥")
    )
    if not (is_below | is_above).any():
        return parse_numbers(cells, missing_words)
    text = pc.replace_substring_regex(cells.text, r"^(?:[<>]=?|[≤≥])\s*([-\d.,])", r"\1")
    text = pc.if_else(match_words(cells.text, missing_words), "", text)
    values = parse_numbers(replace(cells, text=text), missing_words)
    for is_bound, sign, limit, option, direction in (
        (is_below, 1, detection_limit, "--detection-limit", "below"),
        (is_above, -1, upper_limit, "--upper-limit", "above"),
    ):
        is_uncensored = is_bound & (sign * values > (-np.inf if limit is None else sign * limit))
        if is_uncensored.any():
            index = np.where(is_uncensored, sign * values, -np.inf).argmax()
            raise cells.make_error(
                index,
                f"is only a bound. Pass {option} {values[index]:.15g} to treat everything at or "
                f"{direction} it as censored.",
            )
    return values


def _cast_plain_numbers(cells: Cells, missing_words: list[str]) -> Floats | None:
    """Return `cells` as numbers by Arrow's fast cast, with NaN for `missing_words`.

    Return None if a cell is not a plain number, or if a point could be a thousands separator.
    """
    probe = cells.text[:_MAX_PROBE_CELLS]
    is_ambiguous = to_bool_array(pc.match_substring_regex(probe, f"^{AMBIGUOUS_NUMBER.pattern}$"))
    has_decimal_point = (
        to_bool_array(pc.match_substring_regex(probe, r"\.\d")) & ~is_ambiguous
    ).any()
    if cells.decimal != CERTAIN_POINT and not has_decimal_point and "." in _find_marks(cells.text):
        return None
    try:
        for text in (probe, cells.text):  # a cast is slow to fail, so the probe goes first
            values = pc.if_else(match_words(text, missing_words), None, text).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _find_marks(text: pa.Array) -> list[str]:
    """Return those of '.' and ',' that occur in any cell of `text`."""
    return [mark for mark in _OTHER_MARK if pc.any(pc.match_substring(text, mark)).as_py()]


def _parse_formatted_numbers(cells: Cells, is_missing: Bools) -> Floats:
    """Return `cells` as numbers, allowing decimal commas, thousands separators and percentages.

    The result is NaN where `is_missing`. Raise InputError if another cell is not a number, if only
    some are percentages, or if the decimal mark of a cell such as '1,234' cannot be inferred.
    """
    text = pc.if_else(is_missing, "", cells.text)
    point_values, comma_values = _parse_with_mark(text, "."), _parse_with_mark(text, ",")
    values = np.where(np.isnan(point_values), comma_values, point_values)
    is_percent = to_bool_array(pc.ends_with(text, "%"))
    is_invalid = ~is_missing & (np.isnan(values) | (is_percent & ~is_percent[~is_missing].all()))
    if is_invalid.any():
        index = is_invalid.argmax()
        raise cells.make_error(
            index,
            "is not a number like the others. Correct it, or if it is no measurement, pass "
            f"{format_option('missing', text[index].as_py())}.",
        )
    is_ambiguous = ~np.isnan(point_values + comma_values) & (point_values != comma_values)
    if not is_ambiguous.any():
        return values

    # A cell that is a number with only one of the marks proves that mark.
    proven_marks = [
        mark
        for mark, other_values in ((".", comma_values), (",", point_values))
        if (np.isnan(other_values) & ~is_missing).any()
    ]
    mark: str | None
    # A proven point overrides --decimal comma, because a program may have written this column.
    if cells.decimal.is_certain and proven_marks != ["."]:
        mark = cells.decimal.mark
    elif proven_marks:
        mark = proven_marks[0] if len(proven_marks) == 1 else None
    else:
        mark = _infer_mark_from_magnitude(
            _find_marks(text.filter(is_ambiguous)),
            np.asarray(np.minimum(abs(point_values), abs(comma_values))[is_ambiguous], dtype=float),
            abs(values[~is_ambiguous & ~is_missing]),
            cells.decimal,
        )
    if mark is None:
        index = is_ambiguous.argmax()
        raise cells.make_error(
            index,
            f"is {point_values[index]:g} with --decimal point, and {comma_values[index]:g} with "
            "--decimal comma. Pass one of them.",
        )
    return np.where(is_ambiguous & (mark == ","), comma_values, values)


def _infer_mark_from_magnitude(
    marks: list[str], decimal_values: Floats, integer_values: Floats, default: DecimalMark
) -> str | None:
    """Return the decimal mark of a column of integers and cells like '1.234', or None if unclear.

    `marks` occur in the ambiguous cells, which are `decimal_values` if their mark is a decimal
    mark. `integer_values` are the other cells; both are absolute values. The reading that is closer
    to the integers is accepted if it agrees with the file's `default`, or is a decimal point.
    """
    if len(marks) > 1:
        return None
    (mark,) = marks
    if not (integer_values > 0).any():
        return mark if mark == default.mark else None
    # The two readings differ by a factor of 1000, so this is their geometric mean.
    threshold = 1000**0.5 * np.median(decimal_values)
    is_thousands_separator = np.median(integer_values[integer_values > 0]) > threshold
    inferred_mark = _OTHER_MARK[mark] if is_thousands_separator else mark
    return inferred_mark if inferred_mark == default.mark or inferred_mark == mark == "." else None
