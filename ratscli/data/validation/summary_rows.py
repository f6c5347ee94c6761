"""Detection of rows that summarize other rows, such as a mean or an SD.

A row's label makes it a candidate, and its values must confirm that it is a summary.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, quote_text
from ratscli.data.column_patterns import INSTRUMENT_PATTERN, strip_id_number
from ratscli.data.parsing.numbers import (
    MISSING_NUMBER_WORDS,
    infer_resolution,
    parse_numbers_leniently,
)
from ratscli.data.records import Records
from ratscli.data.table import Column, to_bool_array

type Statistic = Callable[[Floats], Any]  # reduces [visit, subject] to [visit]

# Above these numbers of distinct labels, only labels without a digit are examined.
MAX_CANDIDATE_LABELS = 200  # whose values are compared with statistics
MAX_PREFILTERED_LABELS = 10_000  # that contain the name of a statistic, perhaps within a word
MAX_GROUP_LEVELS = 50  # in a column whose levels may each have a summary row
MIN_SD_TO_TOLERANCE_RATIO = 50  # for a match in a row that is not named like a statistic
_SUMMARY_REASON = "as a summary of others, in ROWS"  # ROWS is replaced by the row numbers


def _count_values(values: Floats) -> Floats:
    return np.isfinite(values).sum(1).astype(float)


def _compute_sem(values: Floats, ddof: int = 1) -> Floats:
    return np.nanstd(values, 1, ddof=ddof) / np.sqrt(_count_values(values))


_compute_mean = partial(np.nanmean, axis=1)
_compute_sd = partial(np.nanstd, axis=1, ddof=1)

_AVERAGE_PATTERN = "means?|avg|averages?|median|mittelwert|moyenne|promedio|gemiddelde"
_SD_PATTERN = r"s\.?d|std?\.? ?dev|std|standard deviation|standardabweichung|[eé]cart[ -]type"
# The statistics that a row may hold, keyed by a pattern for its label.
_STATISTICS: dict[str, Sequence[Statistic]] = {
    f"{_AVERAGE_PATTERN}|ave?|m[eé]dia|mw|moy": [_compute_mean, partial(np.nanmedian, axis=1)],
    _SD_PATTERN: [_compute_sd, partial(np.nanstd, axis=1)],
    r"s\.?e\.?m?|std\.? ?err(or)?|standard error": [_compute_sem, partial(_compute_sem, ddof=0)],
    "n|count|(sub)?totals?|sum": [_count_values, partial(np.nansum, axis=1)],
    "min(imum)?|max(imum)?": [partial(np.nanmin, axis=1), partial(np.nanmax, axis=1)],
    "range|var(iance)?|cv|ci|iqr|p[ -]?val(ue)?|t[ -]?test|change|gain|diff(erence)?": [],
}
_STATISTIC_PATTERN = "|".join(_STATISTICS)
_HEADER_PATTERN = (
    r"^(days?|weeks?|dates?|time|age|id|mouse|animal|subject)( ?(id|no\.?|[#(\[].*))?:?$"
)


def drop_summary_rows(records: Records, excluded_labels: Sequence[str]) -> Records:
    """Return `records` without summary rows and instrument readings, such as a temperature.

    Candidate rows with one of `excluded_labels` are dropped without a check. Raise InputError if
    all rows are summaries, or if a row is labelled like a summary or a header and is not confirmed.
    """
    if not records.label_columns:
        return records
    labels = _get_row_labels(records)
    is_candidate = _find_candidates(records, labels)
    if not is_candidate.any():
        return records
    if is_candidate.all():
        _check_not_only_summaries(labels.labels.to_pylist())
    with warnings.catch_warnings(action="ignore"):  # visits at which every value is NaN
        reasons = _SummaryRowDetector(records, labels, is_candidate).classify_rows(excluded_labels)
    for reason in filter(None, dict.fromkeys(reasons)):
        row_mask = reasons == reason
        records = records.drop_rows(
            row_mask, reason.replace("ROWS", records.table.format_rows(row_mask))
        )
        reasons = reasons[~row_mask]
    return records


def is_statistic_name(label: str) -> bool:
    """Return whether `label` contains a word such as 'mean', 'SD' or 'total'."""
    return _contains_word(_STATISTIC_PATTERN, label)


def _contains_word(pattern: str, label: str) -> bool:
    """Return whether `pattern` matches a whole word of `label`, which may be in camelCase."""
    spaced_label = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", label)
    return bool(re.search(rf"(?i)(?<![^\W\d])({pattern})(?![^\W\d])", spaced_label))


def _check_not_only_summaries(labels: list[str]) -> None:
    """Raise InputError if there are several `labels`, and each is an unnumbered statistic."""
    if len(labels) > 1 and all(
        is_statistic_name(label) and label == strip_id_number(label) for label in labels
    ):
        raise InputError(
            f"The table holds only summaries, such as {quote_text(labels[0])}. A growth curve "
            "needs each subject's own measurements."
        )


def _get_row_labels(records: Records) -> Column:
    """Return a column with each row's ID or, where that is blank, its other labels joined."""
    id_column = records.key_columns[-1] if records.key_columns else None
    if id_column and not id_column.is_blank.any():
        return id_column
    label_texts = (column.text for column in records.label_columns)
    text = pc.utf8_trim(pc.binary_join_element_wise(*label_texts, " "), " ")
    if id_column:
        text = pc.if_else(id_column.is_blank, text, id_column.text)
    return Column("", text)


def _find_candidates(records: Records, labels: Column) -> Bools:
    """Return, per row, whether its element of `labels` suggests that it is not a subject.

    Such a label names a statistic, an instrument reading or a header; or it lacks the number
    that most IDs have; or it is blank, outside the long layout.
    """
    distinct_labels = labels.labels
    if pc.all(pc.ascii_is_decimal(distinct_labels)).as_py():
        return np.zeros(len(labels.text), dtype=bool)
    is_blank = to_bool_array(pc.equal(distinct_labels, ""))
    has_digit = to_bool_array(pc.match_substring_regex(distinct_labels, r"\d"))

    # Arrow's regular expressions have no lookaround, so they only prefilter for whole words.
    other_patterns = f"{INSTRUMENT_PATTERN}|{_HEADER_PATTERN}"
    may_have_keyword = to_bool_array(
        pc.match_substring_regex(distinct_labels, f"(?i){_STATISTIC_PATTERN}|{other_patterns}")
    )
    if may_have_keyword.sum() >= MAX_PREFILTERED_LABELS:
        may_have_keyword = may_have_keyword & ~has_digit
    indices = np.flatnonzero(may_have_keyword)
    has_keyword = np.zeros_like(may_have_keyword)
    has_keyword[indices] = [
        is_statistic_name(label) or re.search(f"(?i){other_patterns}", label) is not None
        for label in distinct_labels.take(indices).to_pylist()
    ]

    is_candidate = has_keyword.copy()
    if records.key_columns and has_digit[labels.codes].mean() > 0.5:
        is_candidate |= ~has_digit & ~is_blank
    if not records.is_long:
        is_candidate |= is_blank
    if is_candidate.sum() > MAX_CANDIDATE_LABELS:
        is_candidate = has_keyword & ~has_digit
    return is_candidate[labels.codes]


class _SummaryRowDetector:
    """Classifier of candidate rows, from the top of the table down.

    A candidate that is not a summary becomes a subject, which later candidates may summarize.
    """

    def __init__(self, records: Records, labels: Column, is_candidate: Bools) -> None:
        self.records, self.labels, self.is_candidate = records, labels, is_candidate
        self.values = records.reshape_by_row(
            parse_numbers_leniently(records.response)
        )  # [visit, row]
        self.visit_codes = records.get_visit_codes()
        self.is_empty = records.find_marked_rows(MISSING_NUMBER_WORDS)
        self.is_subject = ~is_candidate & ~self.is_empty
        self.has_numbered_ids = labels.match_pattern(r"\d").mean() > 0.5
        self.subject_stems: set[str] = set()  # of numbered candidates that are subjects
        self.reasons = np.full(len(is_candidate), "", dtype=object)

    def classify_rows(self, excluded_labels: Sequence[str]) -> np.ndarray:
        """Return, per row, the reason for dropping it, or '' to keep it."""
        for row in np.flatnonzero(self.is_candidate):
            if self.is_subject[row] or self.reasons[row]:
                continue
            rows = np.array([row])
            if self.records.is_long:
                rows = np.flatnonzero(self.labels.codes == self.labels.codes[row])
            label = self.labels.get_label(row)
            reason = "by --exclude" if label in excluded_labels else self._find_reason(label, rows)
            self.reasons[rows], self.is_subject[rows] = reason, not reason
            if not reason and strip_id_number(label) != label:
                self.subject_stems.add(strip_id_number(label))
        return self.reasons

    def _find_reason(self, label: str, rows: Ints) -> str:
        """Return the reason for dropping `rows`, which share `label`, or '' for a subject.

        Raise InputError if `label` suggests a header or a summary that the values do not confirm.
        """
        if strip_id_number(label) in self.subject_stems:  # SEM-2 is a subject, if SEM-1 is
            return ""
        if all(self._matches_statistic(row, label) for row in rows):
            return _SUMMARY_REASON
        is_out_of_range = self._is_out_of_range(rows)
        is_instrument = re.search(INSTRUMENT_PATTERN, label, re.I)
        if is_instrument and (is_out_of_range or self.has_numbered_ids):
            return f"in {quote_text(label)}"
        is_likely_statistic = is_statistic_name(label) and is_out_of_range
        if is_likely_statistic and rows[0] > 0 and self.reasons[rows[0] - 1] == _SUMMARY_REASON:
            return _SUMMARY_REASON  # such as a p-value below a mean
        if self.is_empty[rows].all() or re.search(r"\d\W*$", label):
            return ""
        location = f"{quote_text(label)} in {self.records.table.format_rows(rows[:1])}"
        if re.search(_HEADER_PATTERN, label, re.I) and self.is_subject.any():
            raise InputError(
                f"{location} looks like a second header. Keep one, with the time of each column, "
                f"or pass {format_option('exclude', label)}."
            )
        if is_likely_statistic or _contains_word(_AVERAGE_PATTERN, label):
            raise InputError(
                f"{location} is named like a summary, but does not sum up the other subjects. If "
                f"it is one, pass {format_option('exclude', label)}. If it is a subject, number it."
            )
        return ""

    def _is_out_of_range(self, rows: Ints) -> bool:
        """Return whether half the values in `rows` are a factor of 2 beyond the subjects' range."""
        values = self.values[:, rows]
        low, high = np.nanquantile(np.append(self.values[:, self.is_subject], np.nan), [0, 1])
        in_range_count = ((values >= low - abs(low) / 2) & (values <= 2 * high)).sum()
        return bool(np.isfinite(low) and 2 * in_range_count <= np.isfinite(values).sum())

    def _matches_statistic(self, row: int, label: str) -> bool:
        """Return whether `row` equals a statistic of some set of subjects, to within rounding.

        The statistics are those that `label` names. If it names none, they are the mean, SD and
        SEM, and the difference must also be small relative to the subjects' SD.
        """
        values = self.values[:, row]
        if np.isnan(values).all():
            return False
        named_statistics = [
            statistic
            for pattern, statistics in _STATISTICS.items()
            if _contains_word(pattern, label)
            for statistic in statistics
        ]
        has_no_time = self.records.is_long and self.records.table.columns[-1].is_blank[row]
        is_same_visit = (self.visit_codes == self.visit_codes[row]) | has_no_time
        for row_mask in self._iter_reference_masks(row):
            row_mask = row_mask & self.is_subject & is_same_visit
            if row_mask.sum() < (2 if named_statistics else 3):
                continue
            subject_values = self.values[:, row_mask]
            rounding_error = (
                infer_resolution(values) + infer_resolution(subject_values.ravel())
            ) / 2
            tolerance = rounding_error + 1e-9 * abs(values)
            if not named_statistics:
                max_tolerance = _compute_sd(subject_values) / MIN_SD_TO_TOLERANCE_RATIO
                tolerance = np.minimum(tolerance, max_tolerance)
            for statistic in named_statistics or (_compute_mean, _compute_sd, _compute_sem):
                expected = statistic(subject_values)
                is_finite = np.isfinite(values + expected)
                if is_finite.any() and (abs(values - expected) <= tolerance)[is_finite].all():
                    return True
        return False

    def _iter_reference_masks(self, row: int) -> Iterator[Bools]:
        """Yield a mask for each set of rows that `row` may summarize.

        These are the block above it, all rows above it, all rows, the block below it, and each
        level of each label column.
        """
        rows = np.arange(len(self.is_subject))
        is_after_dropped_row = ~np.roll(self.is_subject | (self.reasons == ""), 1)
        blocks_above = np.cumsum(self.is_subject & is_after_dropped_row)
        yield (blocks_above == blocks_above[row]) & (rows < row)
        yield rows < row
        yield np.ones(len(rows), dtype=bool)
        later_subjects = np.flatnonzero(self.is_subject & (rows > row))
        if len(later_subjects):
            blocks_below = np.cumsum(~self.is_subject & ~self.is_empty)
            yield blocks_below == blocks_below[later_subjects[0]]
        for column in self.records.table.columns:
            is_id_column = column in self.records.key_columns[-1:]
            if len(column.labels) <= MAX_GROUP_LEVELS and not is_id_column:
                yield from (column.codes == code for code in range(len(column.labels)))
