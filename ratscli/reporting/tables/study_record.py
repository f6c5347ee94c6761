"""A summary of a study in built-in types, for tables and JSON."""

from typing import Any

import numpy as np

from ratscli.common.arrays import Bools
from ratscli.data.dropouts import find_dropouts
from ratscli.data.study import Study


def build_study_record(study: Study) -> dict[str, Any]:
    """Return the `data` object of JSON output: the counts, times and columns of `study`."""
    is_dropout = find_dropouts(study)
    times = None
    if study.schedule is not None:
        times = [int(time) if time.is_integer() else time for time in study.schedule.tolist()]
    return {
        "subjects": len(study.subjects),
        "observations": len(study.response),
        "times": times,
        "missing": study.missing_count,
        "left_out": [{"reason": reason, "values": count} for reason, count in study.left_out],
        "censored": int(study.is_censored.sum()),
        "dropouts": int(is_dropout.sum()),
        "layout": study.layout,
        "columns": {
            "subject": study.names.subject,
            "time": study.names.time,
            "response": study.names.response,
            "group": study.names.group,
            "covariates": list(study.covariates.columns),
        },
        "clusters": {factor.name: len(factor.levels) for factor in study.clusters},
        "first_date": study.first_date,
        "groups": _build_group_records(study, is_dropout),
    }


def _build_group_records(study: Study, is_dropout: Bools) -> list[dict[str, Any]]:
    """Return each group's counts of subjects, observations, missed visits and dropouts.

    `is_dropout` has an element for each subject. Without planned visit times, no visit is missed.
    """
    group_count = len(study.groups)
    subject_counts = np.bincount(study.subject_group, minlength=group_count)
    observation_counts = np.bincount(study.group, minlength=group_count)
    dropout_counts = np.bincount(study.subject_group[is_dropout], minlength=group_count)
    missing_counts = np.zeros(group_count, dtype=int)
    if group_count and study.planned_times is not None:
        visit_counts = np.bincount(study.subject_group, study.visit_counts, group_count).astype(int)
        missing_counts = subject_counts * len(study.planned_times) - visit_counts
    return [
        {
            "group": label,
            "subjects": int(subject_counts[index]),
            "observations": int(observation_counts[index]),
            "missing": int(missing_counts[index]),
            "dropouts": int(dropout_counts[index]),
        }
        for index, label in enumerate(study.groups)
    ]
