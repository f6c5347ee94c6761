"""Assembly of a validated `Study` from `Records`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option
from ratscli.common.options import ReadOptions
from ratscli.data.assembly.deaths import read_deaths, read_status_deaths, resolve_deaths
from ratscli.data.assembly.factors import encode_factor, read_covariates, read_groups
from ratscli.data.assembly.labels import LabelColumns, find_label_columns
from ratscli.data.assembly.origin import subtract_origin
from ratscli.data.assembly.subjects import (
    Subjects,
    build_duplicate_error,
    describe_similar_labels,
    find_subjects,
    suggest_group_columns,
)
from ratscli.data.column_patterns import to_distinct_list
from ratscli.data.parsing.numbers import MISSING_NUMBER_WORDS, match_words, parse_responses
from ratscli.data.parsing.times import parse_times
from ratscli.data.records import Records, build_no_data_error
from ratscli.data.study import ColumnNames, Death, Factor, FixedBaseline, Study
from ratscli.data.table import Column
from ratscli.data.validation.placeholders import (
    find_carried_forward,
    find_fixed_baseline,
    find_trailing_zeros,
)
from ratscli.data.validation.plausibility import (
    check_consistent_units,
    check_design,
    describe_unmeasured_subjects,
)

MAX_BLANK_FRACTION = 0.2  # of the cells in a column of labels; one with more holds remarks
_MISSING_VALUE_CODES = (-99, -999, -9999)


class _ParsedCells(NamedTuple):
    """Arrays with one element per response cell of the records."""

    subject: Ints
    time: Floats
    response: Floats  # NaN if missing, or if the time is outside --from and --to
    is_missing: Bools  # the time is within --from and --to, and the cell holds no value
    is_out_of_range: Bools  # the time is outside --from and --to, and the cell holds a value


def assemble_study(records: Records, options: ReadOptions, fitted: Study | None = None) -> Study:
    """Parse and validate `records`, and return them as a study.

    With `fitted`, the records are of new subjects. They are coded like that study, and need not
    be enough for a fit by themselves.
    """
    labels = find_label_columns(records, options, should_infer_clusters=fitted is None)
    times = parse_times(records.time, records.time_name, options, records.visit_times)
    cells_per_time = len(records.response) // len(records.time)
    times = replace(times, values=np.repeat(times.values, cells_per_time))
    time_name = times.unit or records.time_name
    cell_visit = pd.factorize(times.values, sort=True, use_na_sentinel=False)[0]

    spare_columns = [*labels.clusters, *labels.unused]
    is_key_explicit = bool(options.get("subject"))
    subjects, labels = find_subjects(records, labels, cell_visit, is_key_explicit)
    spare_columns = [column for column in spare_columns if column not in labels.clusters]
    cell_subject = np.resize(subjects.codes.astype(np.int64), len(cell_visit))
    cell_time, first_date = subtract_origin(records, times, cell_subject, options, fitted)
    cells = _parse_cells(records, options, cell_subject, cell_time)

    cell_indices, duplicate_cells = _sort_measurements(cells, cell_visit)
    if len(duplicate_cells) and not options.get("replicates"):
        time_text = f"{time_name} {cell_time[duplicate_cells[0]]:.10g}"
        raise build_duplicate_error(records, labels, subjects, duplicate_cells, time_text)

    table, first_rows = records.table, subjects.first_rows
    subject_group, groups, factors = read_groups(table, labels.groups, first_rows, fitted)
    study = Study(
        names=fitted.names if fitted else _get_column_names(records, labels, time_name),
        subjects=pd.Index(pd.array(subjects.labels, dtype="str")),
        groups=groups,
        subject_group=subject_group,
        subject=cells.subject[cell_indices],
        time=cells.time[cell_indices],
        response=cells.response[cell_indices],
        covariates=pd.DataFrame(index=pd.RangeIndex(len(cell_indices))),
        factors=factors,
        clusters=tuple(
            encode_factor(table.get_cells([column]).take(first_rows), column, "clusters")
            for column in labels.clusters
        ),
        has_inferred_clusters=labels.has_inferred_clusters and bool(labels.clusters),
        unused_factors=tuple(_read_unused_factors(spare_columns, subjects)),
        missing_count=int(cells.is_missing.sum()),
        left_out=table.with_exclusion("by --from or --to", cells.is_out_of_range.sum()).exclusions,
        log=bool(options.get("log")),
        detection_limit=options.get("detection_limit"),
        upper_limit=options.get("upper_limit"),
        first_date=fitted.first_date if fitted else first_date,
        layout=table.description or records.description,
    )
    study, cell_indices = _drop_placeholders(records, study, cell_indices, options, fitted)
    check_consistent_units(study)
    _check_log_domain(records, study, cell_indices)
    deaths, death_notes = _collect_deaths(records, study, cells, labels, subjects)

    notes = [*table.notes, *labels.notes, *death_notes, *_describe_study(study, first_date)]
    if fitted is None:
        notes += check_design(study)
        if not groups:
            notes += suggest_group_columns(labels, subjects)
    covariates = read_covariates(records, labels.covariate_names, cell_indices, options, fitted)
    return replace(study, covariates=covariates, deaths=deaths, notes=tuple(notes))


def _parse_cells(
    records: Records, options: ReadOptions, cell_subject: Ints, cell_time: Floats
) -> _ParsedCells:
    """Parse the response cells whose `cell_time` is within --from and --to.

    Raise InputError if none holds a value, or if a value has no time or is a code such as -999.
    """
    cells, missing_markers = records.response, to_distinct_list(options.get("missing"))
    start_time, end_time = options.get("from_", -np.inf), options.get("to", np.inf)
    is_out_of_range = is_time_excluded = (cell_time < start_time) | (cell_time > end_time)
    if is_time_excluded.any():
        is_out_of_range = is_time_excluded & ~match_words(
            cells.text, [*MISSING_NUMBER_WORDS, *missing_markers]
        )
        cells = replace(cells, text=pc.if_else(is_time_excluded, "", cells.text))
    response = parse_responses(
        cells, missing_markers, options.get("detection_limit"), options.get("upper_limit")
    )
    is_measured = ~np.isnan(response)
    if not is_measured.any():
        if is_out_of_range.any():
            raise InputError("There are no measurements, between --from and --to.")
        raise InputError(f"There are no measurements, starting from {cells.describe_location(0)}.")

    negative_cells = np.flatnonzero(response < 0)
    if len(negative_cells) and np.isin(response[negative_cells], _MISSING_VALUE_CODES).all():
        first_cell = negative_cells[0]
        option = format_option("missing", f"{response[first_cell]:g}").replace(" ", "=")
        raise cells.make_error(first_cell, f"looks like a code for a missing value. Pass {option}.")
    if (is_untimed := np.isnan(cell_time) & is_measured).any():
        time_index = int(is_untimed.argmax()) * len(records.time) // len(cell_time)
        raise InputError(
            f"A measurement has no time in {records.time.describe_location(time_index)}. "
            "Fill it in, or delete the row."
        )
    is_missing = ~is_measured & ~is_time_excluded
    return _ParsedCells(cell_subject, cell_time, response, is_missing, is_out_of_range)


def _sort_measurements(cells: _ParsedCells, cell_visit: Ints) -> tuple[Ints, Ints]:
    """Return the indices of the cells that hold a value, sorted by subject and `cell_visit`.

    Also return the first two of them that share both, or an empty array if none do.
    """
    cell_indices = np.flatnonzero(~np.isnan(cells.response))
    sort_keys = (cells.subject * (cell_visit.max() + 1) + cell_visit)[cell_indices]
    order = np.argsort(sort_keys, kind="stable")
    cell_indices = cell_indices[order]
    ties = np.flatnonzero(np.diff(sort_keys[order]) == 0)
    return cell_indices, cell_indices[ties[0] : ties[0] + 2] if len(ties) else ties


def _get_column_names(records: Records, labels: LabelColumns, time_name: str) -> ColumnNames:
    key_names = [column.name for column in records.key_columns if column.is_named]
    return ColumnNames(
        subject="/".join(key_names) or "subject",
        time=time_name,
        response=records.response_name,
        group=":".join(column.name for column in labels.groups) or None,
    )


def _read_unused_factors(columns: list[Column], subjects: Subjects) -> Iterator[Factor]:
    """Yield a factor for each of `columns` that gives a subject one label, shared with others."""
    first_rows = subjects.first_rows
    for column in columns:
        has_shared_labels = 1 < len(column.labels) <= len(first_rows) / 2
        if has_shared_labels and column.is_blank.mean() <= MAX_BLANK_FRACTION:
            codes, is_filled = column.codes[first_rows], ~column.is_blank
            codes[subjects.codes[is_filled]] = column.codes[is_filled]
            if (codes[subjects.codes] == column.codes)[is_filled].all():
                yield Factor(column.name, tuple(column.labels.to_pylist()), codes)


def _drop_placeholders(
    records: Records, study: Study, cell_indices: Ints, options: ReadOptions, fitted: Study | None
) -> tuple[Study, Ints]:
    """Drop a fixed baseline, zeros that stand for deaths, and values carried forward.

    `cell_indices` holds the response cell in `records` of each row of `study`. Return the study
    and the indices that remain. New subjects have the baseline of `fitted`.
    """

    def describe_row(row: int) -> str:
        return records.response.describe_location(int(cell_indices[row]))

    def drop_rows(row_mask: Bools, reason: str) -> None:
        """Remove the rows in `row_mask` from the study, and record their count under `reason`."""
        nonlocal study, cell_indices
        if row_mask.all():
            raise build_no_data_error(reason)
        if row_mask.any():
            left_out = (*study.left_out, (reason, int(row_mask.sum())))
            study = replace(study.select_rows(~row_mask), left_out=left_out)
            cell_indices = cell_indices[~row_mask]

    if fitted is None:
        if np.ptp(study.response) == 0:
            raise InputError(
                f"The response never varies: it is {study.response[0]:.10g} in every row."
            )
        if (is_baseline := find_fixed_baseline(study)).any():
            time, response = study.time[is_baseline].max(), study.response[is_baseline][0]
            study = replace(study, baseline=FixedBaseline(float(time), float(response)))
    elif fitted.baseline:
        baseline_time, baseline_value = fitted.baseline
        is_baseline = (study.time <= baseline_time) & (study.response == baseline_value)
        study = replace(study, baseline=fitted.baseline)
    if study.baseline:
        reason = f"as a baseline, since every subject starts at {study.baseline.response:.10g}"
        drop_rows(is_baseline, reason)

    is_death = find_trailing_zeros(study, options, describe_row)
    death_subjects, death_times = study.subjects[study.subject[is_death]], study.time[is_death]
    deaths = tuple(
        Death(label, time, is_culled=False)
        for label, time in zip(death_subjects, death_times.tolist(), strict=True)
    )
    study = replace(study, deaths=deaths)
    drop_rows(is_death, "by --zeros missing")
    drop_rows(find_carried_forward(study, options, describe_row), "by --repeats missing")
    return study, cell_indices


def _check_log_domain(records: Records, study: Study, cell_indices: Ints) -> None:
    """Raise InputError if --log meets a response of zero or less, with no detection limit.

    `cell_indices` holds the response cell in `records` of each row of `study`.
    """
    if not study.log or study.detection_limit is not None:
        return
    if (is_nonpositive := study.response <= 0).any():
        raise InputError(
            "--log needs responses above zero, but there is zero or less in "
            f"{records.describe_cell_rows(cell_indices[is_nonpositive])}. "
            "If they were too small to measure, pass the smallest measurable value with "
            "--detection-limit; if they were not measured, pass --missing 0."
        )


def _collect_deaths(
    records: Records, study: Study, cells: _ParsedCells, labels: LabelColumns, subjects: Subjects
) -> tuple[tuple[Death, ...], list[str]]:
    """Return the deaths recorded by response cells, status columns or `study`, and any notes."""
    cell_deaths = read_deaths(study, records.response, cells.subject, cells.time, cells.is_missing)
    # A status is the subject's final one, so it does not apply if it was measured after --to.
    is_after_end = cells.is_out_of_range & (cells.time > study.time.max())
    is_measured_later = np.bincount(cells.subject, is_after_end, len(study.subjects)) > 0
    status_deaths = [
        death
        for death in read_status_deaths(study, labels.unused, subjects.codes)
        if not is_measured_later[study.subjects.get_loc(death.subject)]
    ]
    return resolve_deaths(study, [*cell_deaths, *status_deaths, *study.deaths])


def _describe_study(study: Study, first_date: str | None) -> list[str]:
    """Return notes on unmeasured subjects, values left out, `first_date` and similar labels."""
    notes = describe_unmeasured_subjects(study)
    if study.left_out:
        notes.append(f"Left out {study.left_out_description}.")
    if first_date:
        notes.append(f"Dates were turned into days since {first_date}.")
    for factor in study.factors:
        notes += describe_similar_labels(factor.levels, "groups")
    for cluster in study.clusters:
        notes += describe_similar_labels(cluster.levels, "clusters")
    return notes + describe_similar_labels(study.subjects, "subjects")
