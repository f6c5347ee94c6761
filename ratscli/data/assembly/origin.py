"""The origin and the unit of the time axis."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, quote_text
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import find_time_unit, to_distinct_list
from ratscli.data.parsing.dates import EPOCH, SECONDS_PER_DAY
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, match_words
from ratscli.data.parsing.times import Times, get_conversion_factor, parse_times
from ratscli.data.records import Records
from ratscli.data.study import Study

ORIGIN_KEYWORDS = ("study", "subject")  # any other value of --origin names a column
MAX_START_DELAY_SECONDS = (
    0.75 * SECONDS_PER_DAY
)  # of a first visit that counts as on the study's first day
MAX_LATE_FRACTION = 0.25  # of subjects that start late and are taken to have missed a visit


def subtract_origin(
    records: Records, times: Times, subject: Ints, options: ReadOptions, fitted: Study | None
) -> tuple[Floats, str | None]:
    """Return each time since the origin, and the origin's ISO date if all subjects share one.

    `times` and `subject` have one element per response cell. Dates become days since --origin,
    which defaults to the first date. With `fitted`, times take that study's unit and first date.
    """
    origin, first_date = options.get("origin"), None
    start: Floats | float = 0
    if origin == "subject":
        start = _get_first_visit_times(times.values, subject, _find_attended(records, options))
    elif origin not in (None, "study"):
        start = _read_origin_column(records, times, subject, str(origin), options)
    elif times.is_date and fitted:
        if not (first_date := fitted.first_date):
            problem = f"is a date, but the fit has numbers for {fitted.names.time}. Pass --origin."
            raise records.time.make_error(0, problem)
        start = (datetime.fromisoformat(first_date) - EPOCH).total_seconds()
    elif times.is_date:
        if origin is None:
            _check_common_start(records, times.values, subject, _find_attended(records, options))
        start = float(np.nanmin(times.values))
        first_date = _format_iso_date(start)
    elif not fitted:
        return times.values, None
    elapsed = (times.values - start) / (SECONDS_PER_DAY if times.is_date else 1)
    if fitted:
        elapsed = elapsed * _get_fitted_unit_factor(records, times, fitted)
    return elapsed, first_date


def _format_iso_date(seconds: float) -> str:
    """Format `seconds` since the epoch in ISO 8601, omitting a time of midnight."""
    return (EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("T00:00:00")


def _find_attended(records: Records, options: ReadOptions) -> Bools:
    """Return, per response cell, whether the subject attended that visit.

    A time that is entered for one subject implies a visit, even if nothing was measured.
    """
    if records.has_shared_times:
        return ~match_words(
            records.response.text,
            [*MISSING_NUMBER_WORDS, *to_distinct_list(options.get("missing"))],
        )
    return np.ones(len(records.response), dtype=bool)


def _get_first_visit_times(time: Floats, subject: Ints, is_attended: Bools) -> Floats:
    """Return, per cell, the earliest attended `time` of the cell's subject."""
    return pd.Series(time).where(is_attended).groupby(subject).transform("min").to_numpy()


def _check_common_start(records: Records, time: Floats, subject: Ints, is_attended: Bools) -> None:
    """Raise InputError if subjects start on different dates, which makes time 0 ambiguous.

    A few may start late if all their visits fall on the others' days. The arrays have one element
    per response cell, and `time` is in seconds.
    """
    first_times = _get_first_visit_times(time, subject, is_attended)
    earliest_start = np.nanmin(first_times)
    is_late = first_times > earliest_start + MAX_START_DELAY_SECONDS
    is_late &= is_attended & ~np.isnan(time)
    if not is_late.any():
        return
    is_rare = len(np.unique(subject[is_late])) <= MAX_LATE_FRACTION * (subject.max() + 1)
    if (
        is_rare
        and np.isin(
            time[is_late] // SECONDS_PER_DAY, time[is_attended & ~is_late] // SECONDS_PER_DAY
        ).all()
    ):
        return
    date_names = (column.name for column in records.label_columns if column.role == "calendar")
    raise InputError(
        f"Subjects start on different dates, from {_format_iso_date(float(earliest_start))} to "
        f"{_format_iso_date(float(np.nanmax(first_times)))}. Say what time 0 is: "
        "--origin subject for each one's first visit, --origin study for the first date of all, "
        "or a column such as the date of birth, as in "
        f"{format_option('origin', next(date_names, 'COL'))}."
    )


def _read_origin_column(
    records: Records, times: Times, subject: Ints, name: str, options: ReadOptions
) -> Floats:
    """Return, per response cell, the time 0 in column `name`, in the unit of `times`.

    Raise InputError if one is missing, is not comparable with `times`, or varies within a subject.
    """
    column = records.table.require_column(name, "origin")
    cells = records.table.get_cells([column])
    starts = parse_times(cells, column.name, options)
    if (is_missing := np.isnan(starts.values)).any():
        raise cells.make_error(is_missing.argmax(), "is no time, for --origin.")
    factor = _get_unit_factor(_get_unit(starts, column.name), _get_unit(times, records.time_name))
    if starts.is_date != times.is_date or factor is None:
        raise cells.make_error(
            0, f"is not the same kind of time as {quote_text(records.time_name)}."
        )
    row_subject = subject[: len(cells)]
    first_rows = np.unique(row_subject, return_index=True)[1][row_subject]
    if (is_inconsistent := starts.values != starts.values[first_rows]).any():
        row = is_inconsistent.argmax()
        raise cells.make_error(
            row,
            f"differs from the same subject's in {records.table.format_rows(first_rows[[row]])}. "
            "For --origin, give each subject one time 0.",
        )
    return np.resize(starts.values * factor, len(times.values))


def _get_fitted_unit_factor(records: Records, times: Times, fitted: Study) -> float:
    """Return the factor that converts `times` to the unit of `fitted`, or raise InputError."""
    unit, fitted_unit = _get_unit(times, records.time_name), find_time_unit(fitted.names.time)
    if (factor := _get_unit_factor(unit, fitted_unit)) is None:
        raise InputError(
            f"These times are in {unit}s, and the fit's in {fitted_unit}s. Convert them."
        )
    return factor


def _get_unit(times: Times, column_name: str) -> str | None:
    """Return the unit that the cells of `times` show, or else the one in `column_name`."""
    return times.unit or find_time_unit(column_name)


def _get_unit_factor(source_unit: str | None, target_unit: str | None) -> float | None:
    """Return the conversion factor: 1 if a unit is unknown, and None if there is no exact one."""
    return get_conversion_factor(source_unit, target_unit) if source_unit and target_unit else 1
