"""Detection of dropouts, as opposed to planned ends of cohorts, and of culling at a size limit."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.data.study import Study, find_nearest_visit

MIN_COHORT_SIZE = 3  # subjects
MIN_COHORT_FRACTION = 0.2  # of all subjects, for a cohort that only its end time identifies
MAX_EARLY_END_TIMES = 2  # at which such cohorts end
MAX_EXCEPTION_FRACTION = 0.2  # of subjects, that may exceed a size limit or miss a cohort's end
MAX_MEAN_RANK_OFFSET = 0.2  # of a cohort's mean quantile from 0.5, if it is of ordinary size
MIN_CULLED_FOLD_CHANGE = 3  # since the first visit, which marks the largest subjects as tumours
SIZE_LIMIT_MARGIN = 0.1  # fraction of a size limit; a subject this close may have been culled

# The estimate sorts every measurement, and a fit needs it several times.
_size_limit_cache: WeakKeyDictionary[Study, float | None] = WeakKeyDictionary()


def find_dropouts(study: Study) -> Bools:
    """Return, per subject, whether it left early other than at the planned end of its cohort.

    A cohort is a group, the subjects that entered at one visit, or many typical subjects that
    ended at one visit. A subject culled at a size limit is always a dropout.
    """
    is_dropout, has_data = study.left_early.copy(), study.row_counts > 0
    if not is_dropout.any() or study.planned_times is None:
        return is_dropout
    last_rows = study.last_row[has_data]
    start_times = _get_planned_times(study, study.first_row[has_data])
    end_times = pd.Series(_get_planned_times(study, last_rows))
    is_planned_end = _find_cohort_ends(end_times, study.subject_group[has_data])
    is_planned_end = is_planned_end | _find_cohort_ends(end_times, start_times)

    end_counts = end_times[is_dropout[has_data] & ~is_planned_end].value_counts()
    min_count = max(MIN_COHORT_SIZE, MIN_COHORT_FRACTION * len(end_times))
    common_end_counts = end_counts[end_counts >= min_count]
    is_concentrated = common_end_counts.sum() >= (1 - MAX_EXCEPTION_FRACTION) * end_counts.sum()
    if len(common_end_counts) <= MAX_EARLY_END_TIMES and is_concentrated:
        has_common_end = (end_times.isin(common_end_counts.index) & ~is_planned_end).to_numpy()
        if _is_representative(study, last_rows, has_common_end):
            is_planned_end |= has_common_end
    is_dropout[has_data] &= ~is_planned_end
    return is_dropout | find_culled_subjects(study)


def find_culled_subjects(study: Study) -> Bools:
    """Return, per subject, whether it left early at about the study's size limit."""
    limit = find_size_limit(study)
    if limit is None:
        return np.zeros(len(study.subjects), dtype=bool)
    is_at_limit = study.response[study.last_row] >= limit - SIZE_LIMIT_MARGIN * abs(limit)
    return study.left_early & is_at_limit


def find_size_limit(study: Study) -> float | None:
    """Return the response at which subjects were culled, or None if there is no such limit.

    The result is cached for the lifetime of `study`.
    """
    if study not in _size_limit_cache:
        _size_limit_cache[study] = _estimate_size_limit(study)
    return _size_limit_cache[study]


def _estimate_size_limit(study: Study) -> float | None:
    """Return the lowest last response of a subject that left early which few continued past.

    Return None if there is none, or if chance or a planned end could explain it.
    """
    if not study.left_early.any():
        return None
    last_rows = study.last_row[study.left_early]
    last_rows = last_rows[np.argsort(study.response[last_rows])]
    # Every subject is largest at its last visit, so the evidence is in the earlier visits.
    earlier_values = np.sort(np.delete(study.response, study.last_row[study.row_counts > 0]))
    below_counts = np.searchsorted(earlier_values, study.response[last_rows])
    exception_counts = len(earlier_values) - below_counts
    culled_counts = np.arange(len(last_rows), 0, -1)
    is_limit = exception_counts <= MAX_EXCEPTION_FRACTION * culled_counts
    if not is_limit.any():
        return None
    culled_rows = last_rows[is_limit.argmax() :]
    start_size = np.median(study.response[study.first_row[study.subject[culled_rows]]])
    end_size = np.median(study.response[culled_rows])
    has_multiplied = end_size >= MIN_CULLED_FOLD_CHANGE * start_size > 0
    # Otherwise one or two may be chance, and an end at a single visit may be planned.
    is_repeated = (
        len(culled_rows) >= MIN_COHORT_SIZE and np.ptp(_get_planned_times(study, culled_rows)) > 0
    )
    return float(study.response[culled_rows[0]]) if has_multiplied or is_repeated else None


def _get_planned_times(study: Study, rows: Ints) -> Floats:
    """Return the planned time nearest to each of `rows`, or its actual time if none is planned."""
    if study.planned_times is None:
        return study.time[rows]
    return study.planned_times[find_nearest_visit(study.planned_times, study.time[rows])]


def _find_cohort_ends(end_times: pd.Series, cohort: Ints | Floats) -> Bools:
    """Return, per subject, whether it ended at its cohort's last visit, as nearly all of it did.

    `end_times` and `cohort` hold each subject's last time and cohort key.
    """
    is_at_end = end_times == end_times.groupby(cohort).transform("max")
    has_enough = is_at_end.groupby(cohort).transform("sum") >= MIN_COHORT_SIZE
    has_nearly_all = is_at_end.groupby(cohort).transform("mean") >= 1 - MAX_EXCEPTION_FRACTION
    return (is_at_end & has_enough & has_nearly_all).to_numpy()


def _is_representative(study: Study, last_rows: Ints, subject_mask: Bools) -> bool:
    """Return whether the subjects in `subject_mask` span all groups and ended at ordinary sizes.

    `last_rows` and `subject_mask` have one element per measured subject.
    """
    if not subject_mask.any():
        return False
    group_fractions = pd.Series(subject_mask).groupby(study.group[last_rows]).mean()
    planned_times = _get_planned_times(study, np.arange(len(study.time)))
    peers = pd.Series(study.response).groupby([study.group, planned_times])
    quantiles = ((peers.rank() - 0.5) / peers.transform("size")).to_numpy()
    is_ordinary_size = abs(quantiles[last_rows[subject_mask]].mean() - 0.5) < MAX_MEAN_RANK_OFFSET
    return bool(group_fractions.min() >= subject_mask.mean() / 2 and is_ordinary_size)
