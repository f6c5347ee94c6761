"""Checks that a study's measurements are plausible together, and can show growth."""

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_option, format_quoted_list, quote_text
from ratscli.data.study import Study

_MAX_SIZE_RATIO = 300  # between subjects of one group; a larger one suggests different units


def describe_unmeasured_subjects(study: Study) -> list[str]:
    """Return a note that lists the subjects without a measurement, if there are any."""
    labels = study.subjects[study.row_counts == 0].tolist()
    if not labels:
        return []
    if len(labels) == 1:
        return [f"Subject {format_quoted_list(labels)} has no measurement."]
    return [f"Subjects {format_quoted_list(labels)} have no measurement."]


def check_design(study: Study) -> list[str]:
    """Raise InputError if `study` cannot show growth; else return notes on its weaknesses."""
    names, max_visit_count = study.names, study.visit_counts.max()
    if max_visit_count == 1:
        if study.left_out:
            hint = f"Left out: {study.left_out_description}."
        elif np.ptp(study.time) == 0:
            hint = f"All are at {study.time[0]:.10g}: is {quote_text(names.time)} the right --time?"
        else:
            hint = f"Is {quote_text(names.subject)} the right --subject?"
        raise InputError(f"Every subject has only one visit, and growth needs two. {hint}")
    if np.count_nonzero(study.row_counts) < 2:
        raise InputError(
            "Only one subject has measurements, and a population needs at least two. "
            f"Is {quote_text(names.subject)} the right --subject?"
        )
    if study.is_censored.all():
        conditions = {-1: "at or below --detection-limit", 1: "at or above --upper-limit"}
        present = [text for side, text in conditions.items() if side in study.censored_side]
        raise InputError(f"Every response is {' or '.join(present)}.")
    measurement_counts = np.bincount(study.group, minlength=len(study.groups))
    if empty_groups := _find_groups_with_count(study, measurement_counts, 0):
        raise InputError(
            f"There is no measurement in group {format_quoted_list(empty_groups)}. "
            "Leave it out with --where, or leave out --group."
        )
    notes = []
    if max_visit_count == 2:
        notes.append("No subject has more than two visits, so the variances rest on the prior.")
    if singleton_groups := _find_groups_with_count(study, np.bincount(study.subject_group), 1):
        notes.append(f"There is only one subject in group {format_quoted_list(singleton_groups)}.")
    return notes


def _find_groups_with_count(study: Study, counts: Ints, target: int) -> list[str]:
    """Return the labels of the groups whose element of `counts` equals `target`."""
    return [group for group, count in zip(study.groups, counts, strict=False) if count == target]


def check_consistent_units(study: Study) -> None:
    """Raise InputError if some subjects of a group are hundreds of times the rest throughout.

    That suggests different units, such as grams among kilograms. --log disables the check.
    """
    y = study.response
    if study.log or not 0 < y.min() < y.max() / _MAX_SIZE_RATIO:
        return
    measured_subjects = np.flatnonzero(study.row_counts)
    first_rows = study.first_row[measured_subjects]
    minima, maxima = np.minimum.reduceat(y, first_rows), np.maximum.reduceat(y, first_rows)
    sizes: Floats = np.sqrt(minima * maxima)
    order: Ints = np.argsort(sizes)
    # For each split of the subjects by size: the smallest value above it over the largest below.
    minima_above = np.minimum.accumulate(minima[order][::-1])[::-1][1:]
    separations = minima_above / np.maximum.accumulate(maxima[order])[:-1]
    if len(separations) < 2 or separations.max() < _MAX_SIZE_RATIO**0.5:
        return
    smaller, larger = np.split(order, [separations.argmax() + 1])
    size_ratio = np.median(sizes[larger]) / np.median(sizes[smaller])
    group = study.subject_group[measured_subjects]
    if size_ratio > _MAX_SIZE_RATIO and np.isin(group[smaller], group[larger]).any():
        minority = min(smaller, larger, key=len)
        labels = study.subjects[np.sort(measured_subjects[minority])].tolist()
        direction = "above" if minority is larger else "below"
        raise InputError(
            f"The {study.names.response} of {format_quoted_list(labels)} is about "
            f"{10 ** round(np.log10(size_ratio)):,} times {direction} the others', as if in "
            f"another unit. Convert it, or pass {format_option('exclude', labels[0])}. "
            "If that size is true, pass --log."
        )
