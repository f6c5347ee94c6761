"""Identification of subjects, including where one ID is reused in several groups or clusters."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ratscli.common.arrays import Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, format_quoted_list, quote_text
from ratscli.data.assembly.labels import MAX_CLUSTER_COLUMNS, LabelColumns
from ratscli.data.column_patterns import normalize_name, strip_id_number
from ratscli.data.limits import LIMITS
from ratscli.data.parsing.numbers import is_mostly_numeric
from ratscli.data.records import Records
from ratscli.data.table import Column, combine_column_codes

_MAX_INFERRED_GROUPS = 12  # distinct labels in a column that looks like groups without --group
_MAX_SAMPLED_IDS = 1000  # to determine whether the IDs contain groups
_MAX_GROUP_SUGGESTIONS = 2
_MAX_COMPARED_LABELS = 20_000  # above this many, labels are not checked for similar spellings
_MAX_SIMILAR_LABEL_NOTES = 3  # per column


@dataclass(frozen=True)
class Subjects:
    """The distinct combinations of labels in `key_columns`, in order of appearance."""

    key_columns: list[Column]

    @cached_property
    def codes(self) -> Ints:
        """The subject index of each row."""
        return combine_column_codes(self.key_columns, 0)

    @cached_property
    def first_rows(self) -> Ints:
        """The first row of each subject."""
        # Codes increase in order of appearance, so each first row holds a new maximum.
        is_new_maximum = self.codes[1:] > np.maximum.accumulate(self.codes)[:-1]
        return np.flatnonzero(np.append(True, is_new_maximum))

    @cached_property
    def labels(self) -> pa.Array:
        """A unique label for each subject, such as 'chow/1' for a key of two columns."""
        if len(self.key_columns) == 1:
            return self.key_columns[0].labels
        parts = [column.text.take(self.first_rows) for column in self.key_columns]
        labels = pc.binary_join_element_wise(*parts, "/")
        if len(labels.unique()) < len(labels):  # ('a/b', 'c') collides with ('a', 'b/c')
            return pa.array(map(str, zip(*(part.to_pylist() for part in parts), strict=True)))
        return labels

    def get_label(self, row: int | np.integer) -> str:
        """Return the label of the subject in `row`."""
        return str(self.labels[self.codes[row]].as_py())

    def is_constant(self, column: Column) -> bool:
        """Return whether each subject has a single label in `column`."""
        return bool((column.codes == column.codes[self.first_rows][self.codes]).all())


def find_subjects(
    records: Records, labels: LabelColumns, visit_codes: Ints, is_key_explicit: bool
) -> tuple[Subjects, LabelColumns]:
    """Return the subjects, and `labels` with new notes and without invalid inferred clusters.

    An ID that occurs in several groups or clusters at the same visits is several subjects. If it
    does so at different visits, raise InputError, unless the column was only inferred to be a
    cluster, or is unused and `is_key_explicit` (--subject was given). `visit_codes` has one
    element per response cell.
    """
    subjects, notes, clusters = Subjects(records.key_columns), [], list(labels.clusters)
    attribute_columns = [
        column
        for column in labels.unused
        if column.role in ("group", "trait") and not column.is_blank.any()
    ]
    inferred_groups = [
        column
        for column in attribute_columns
        if column.role == "group" and len(column.labels) <= _MAX_INFERRED_GROUPS
    ]
    if labels.has_inferred_clusters:
        explicit_columns, inferred_clusters = labels.groups, labels.clusters
    else:
        explicit_columns, inferred_clusters = [*labels.clusters, *labels.groups], []

    for column in (*explicit_columns, *inferred_clusters, *inferred_groups):
        if subjects.is_constant(column):
            continue
        split_subjects = Subjects([column, *subjects.key_columns])
        cell_rows = np.arange(len(visit_codes)) % len(records.table)
        conflict_cell = _find_label_change(
            subjects.codes[cell_rows], split_subjects.codes[cell_rows], visit_codes
        )
        if conflict_cell is None:
            subjects = split_subjects
            notes.append(
                f"IDs are used again across {quote_text(column.name)} at the same times, so they "
                f"were read as {len(subjects.labels)} subjects, such as "
                f"{quote_text(subjects.get_label(0))}."
            )
            continue
        conflict_row = int(cell_rows[conflict_cell])
        error = _build_label_change_error(records, labels, column, subjects, conflict_row)
        if column in clusters and labels.has_inferred_clusters:
            clusters.remove(column)
            notes.append(f"{quote_text(column.name)} was not taken as a cluster. {error}")
        elif column in explicit_columns or not is_key_explicit:
            raise error

    if labels.has_inferred_clusters:
        clusters, cluster_notes = _select_inferred_clusters(clusters, len(subjects.labels))
        notes += cluster_notes
    notes += [
        f"{quote_text(column.name)} changes within an ID, which was still read as one subject; "
        f"if IDs are used again, add {format_option('subject', column.name)} to the key."
        for column in attribute_columns
        if not subjects.is_constant(column)
    ]
    return subjects, replace(labels, clusters=clusters, notes=labels.notes + notes)


def _select_inferred_clusters(
    columns: list[Column], subject_count: int
) -> tuple[list[Column], list[str]]:
    """Return up to MAX_CLUSTER_COLUMNS of `columns`, and a note for each valid one beyond that.

    A valid cluster column has several labels, but fewer than `subject_count`.
    """
    max_label_count = min(subject_count - 1, LIMITS["clusters"])
    clusters = [column for column in columns if 1 < len(column.labels) <= max_label_count]
    notes = [
        f"{quote_text(column.name)} was not taken as a cluster. To use it, pass "
        f"{format_option('cluster', column.name)}."
        for column in clusters[MAX_CLUSTER_COLUMNS:]
    ]
    return clusters[:MAX_CLUSTER_COLUMNS], notes


def _find_label_change(id_codes: Ints, split_codes: Ints, visit_codes: Ints) -> int | None:
    """Return a cell whose ID may be one subject that changed label, or None if there is none.

    `split_codes` divide each ID by its label. The parts are distinct subjects if they are mostly
    measured at the same visits. All arrays have one element per response cell.
    """
    visits = pd.DataFrame({"id": id_codes, "part": split_codes, "visit": visit_codes})
    visits = visits.drop_duplicates()
    visits["is_shared"] = visits.duplicated(["id", "visit"], keep=False)
    parts = (
        visits.reset_index()
        .groupby(["id", "part"])
        .agg(
            shared_fraction=("is_shared", "mean"),
            visit_count=("is_shared", "size"),
            first_cell=("index", "first"),
        )
    )
    visit_counts_by_id = parts["visit_count"].groupby("id")
    # One part may outlast the others, which dropped out.
    has_outlasted = (parts["shared_fraction"] > 0) & (
        parts["visit_count"] > visit_counts_by_id.transform("min")
    )
    is_distinct_subject = (parts["shared_fraction"] > 0.5) | has_outlasted
    conflicts = parts[(visit_counts_by_id.transform("size") > 1) & ~is_distinct_subject]
    return int(conflicts["first_cell"].iloc[0]) if len(conflicts) else None


def _build_label_change_error(
    records: Records, labels: LabelColumns, column: Column, subjects: Subjects, row: int
) -> InputError:
    """Return the error for the subject in `row`, whose label in `column` changes over time."""
    subject_rows = np.flatnonzero(subjects.codes == subjects.codes[row])
    first_indices = np.unique(column.codes[subject_rows], return_index=True)[1]
    label_rows = subject_rows[np.sort(first_indices)]
    key_names = [key.name for key in subjects.key_columns]
    alternative = ""
    if column in labels.clusters:
        alternative = ". A subject that moved needs one label throughout, such as its longest stay"
    elif not labels.groups:
        alternative = f", or {format_option('subject', key_names[0])} if it is one"
    return InputError(
        f"Subject {quote_text(subjects.get_label(row))} has {quote_text(column.name)} "
        f"{format_quoted_list([*map(column.get_label, label_rows)])} "
        f"({records.table.format_rows(label_rows)}), at different times. "
        "Correct the label, or pass "
        f"{format_option('subject', column.name, *key_names)} if they are different "
        f"subjects{alternative}."
    )


def build_duplicate_error(
    records: Records, labels: LabelColumns, subjects: Subjects, cell_pair: Ints, time_text: str
) -> InputError:
    """Return the error for two response cells, `cell_pair`, of one subject at one time.

    `time_text` describes that time, as in 'day 7'.
    """
    table = records.table
    first_row, second_row = rows = cell_pair % len(table)
    subject_label = subjects.get_label(first_row)
    if first_row == second_row:
        location = " and ".join(map(records.response.describe_location, cell_pair))
    else:
        location = table.format_rows(rows)
    differing_columns = [
        column
        for column in labels.unused
        if column.get_label(first_row) != column.get_label(second_row)
        and column.role != "response"
        and 2 * len(column.labels) <= len(table)
    ]
    remedy = f"Correct it, or pass {format_option('exclude', subject_label)}"
    if differing_columns:
        differing_names = format_quoted_list([column.name for column in differing_columns])
        column = min(differing_columns, key=lambda column: len(column.labels))
        key_names = [key.name for key in records.key_columns]
        remedy = (
            f"They differ in {differing_names}. If they are different subjects, pass "
            f"{format_option('subject', column.name, *key_names)}; if different quantities, "
            f"{format_option('where', f'{column.name}={column.get_label(first_row)}')}"
        )
    return InputError(
        f"Subject {quote_text(subject_label)} is measured twice at {time_text}, in {location}. "
        f"{remedy}. Only if both measure the same thing at the same moment, pass --replicates."
    )


def suggest_group_columns(labels: LabelColumns, subjects: Subjects) -> list[str]:
    """Return notes that suggest --group for unused columns, or IDs, that look like groups."""
    subject_count = len(subjects.labels)
    candidates = [
        column
        for column in labels.unused
        if (column.role in ("group", "trait") or not is_mostly_numeric(column.sample_cells))
        and column.role not in ("subject", "calendar")
        and 2 <= len(set(column.sample_cells)) <= min(_MAX_INFERRED_GROUPS, subject_count - 1)
        and (subjects.is_constant(column) or (column.role == "group" and column.is_blank.any()))
    ]
    key_columns = subjects.key_columns
    if not candidates and len(key_columns) == 1 and not key_columns[0].has_well_labels:
        stems = set(map(strip_id_number, subjects.labels[:_MAX_SAMPLED_IDS].to_pylist()))
        if 2 <= len(stems) <= min(_MAX_INFERRED_GROUPS, subject_count / 2):
            candidates = key_columns
    candidates = [column for column in candidates if column.role == "group"] or candidates
    return [
        f"Column {quote_text(column.name)} seems to show treatment groups; "
        f"pass {format_option('group', column.name)} to compare them."
        for column in candidates[:_MAX_GROUP_SUGGESTIONS]
    ]


def describe_similar_labels(labels: Collection[str], plural_noun: str) -> list[str]:
    """Return notes on `labels` that differ only in case or spaces, as these are not merged.

    `plural_noun` says what the labels identify, such as 'groups'.
    """
    if len(labels) > _MAX_COMPARED_LABELS:
        return []
    spellings_by_name: dict[str, list[str]] = {}
    for label in labels:
        spellings_by_name.setdefault(normalize_name(label), []).append(label)
    return [
        f"{format_quoted_list(spellings)} look alike but were read as different {plural_noun}."
        for spellings in spellings_by_name.values()
        if len(spellings) > 1
    ][:_MAX_SIMILAR_LABEL_NOTES]
