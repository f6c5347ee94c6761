"""Choose the control group, and the window of time over which each group is reported."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.common.factor_codes import group_indices
from ratscli.common.formatting import format_quoted_list
from ratscli.data.study import Factor, Study
from ratscli.model.factorial import get_cells
from ratscli.model.terms.groups import Groups, Window

CONTROL_LABELS = ("control", "ctrl", "ctl", "vehicle", "placebo", "untreated", "sham")
NEAR_LIMIT_RATIO = 0.9  # of a group's first responses to the top of a bounded scale


def build_groups(
    study: Study,
    control_labels: Sequence[str],
    level_time: float | None,
    use_fixed_baseline: bool,
    treatment_start: float | None,
) -> Groups:
    """Return the groups term of `study`.

    Changes are measured from `treatment_start` if there is one. Otherwise they are measured from
    the first visit or, with `use_fixed_baseline`, from any fixed baseline that the reader left out.
    """
    start = study.distinct_times[0] if treatment_start is None else treatment_start
    baseline = study.baseline if use_fixed_baseline and treatment_start is None else None
    if baseline and (baseline.time >= start or (baseline.response <= 0 and study.log)):
        baseline = None
    follow_up = _find_follow_up(study, start, has_baseline=bool(baseline))
    control = choose_control(study, control_labels)
    return Groups(follow_up, control, level_time, baseline, treatment_start)


def _find_follow_up(study: Study, start: float, has_baseline: bool) -> tuple[Window, ...]:
    """Return each group's window, from `start` to the last time with a third of its subjects.

    Without a fixed baseline, a group that is first measured clearly after `start` begins then.
    """
    is_measured = study.row_counts > 0
    first_times = study.time[study.first_row[is_measured]]
    last_times = _find_last_times(study)[is_measured]
    windows = []
    groups = group_indices(study.subject_group[is_measured], max(1, len(study.groups)))
    for group, members in enumerate(groups):
        entry = max(float(first_times[members].min()), start)
        candidates = _find_upper_tertile(last_times[members]), last_times[members].max()
        end = next((time for time in candidates if time > entry), study.group_time_ranges[1][group])
        is_late = not has_baseline and entry > start + study.median_interval / 2
        windows.append((float(entry if is_late else start), float(end)))
    return tuple(windows)


def _find_last_times(study: Study) -> Floats:
    """Return each subject's last time below the upper limit, or its first time if it has none.

    Its later measurements do not show how it grows. That does not apply to a group that starts
    near the top of a bounded scale, as viability does, whose subjects count until their last visit.
    """
    last_times = study.time[study.last_row]
    if not study.has_upper_censoring:
        return last_times
    first_rows = np.minimum(study.first_row, len(study.time) - 1)
    last_uncensored_times, is_below = study.time[first_rows], study.censored_side < 1
    np.maximum.at(last_uncensored_times, study.subject[is_below], study.time[is_below])
    if not study.is_bounded:
        return last_uncensored_times
    first_responses = pd.Series(study.response[first_rows]).where(study.row_counts > 0)
    initial_level = first_responses.groupby(study.subject_group).transform("median")
    starts_near_limit = initial_level >= NEAR_LIMIT_RATIO * study.limits[1]
    return np.where(starts_near_limit, last_times, last_uncensored_times)


def _find_upper_tertile(times: Floats) -> float:
    """Return the latest of `times` that at least a third of them reach."""
    return float(np.sort(times)[-((len(times) + 2) // 3)])


def find_group(levels: Sequence[str], label: str) -> int | None:
    """Return the index of `label` in `levels`, ignoring case and spaces if that is unambiguous."""
    if label in levels:
        return levels.index(label)
    normalized, target = [level.strip().casefold() for level in levels], label.strip().casefold()
    return normalized.index(target) if normalized.count(target) == 1 else None


def choose_control(study: Study, labels: Sequence[str]) -> int:
    """Return the index of the control group, given the `labels` passed to --control.

    For a factor that `labels` leaves open, a level in CONTROL_LABELS is preferred, else the first.
    """
    factors, cells = study.factors, get_cells(study)
    if not factors:
        return 0
    if len(labels) == 1 and (group := find_group(study.groups, labels[0])) is not None:
        return group
    named_levels = _match_control_labels(factors, labels)
    candidates = [
        group
        for group, cell in enumerate(cells)
        if all(cell[index] == level for index, level in named_levels.items())
    ]
    if not candidates:
        raise InputError(
            f"No subject has all of {format_quoted_list(labels)}. Choose another --control."
        )
    default_cell = [_find_default_control_level(factor) for factor in factors]
    return min(candidates, key=lambda group: np.not_equal(cells[group], default_cell).tolist())


def _match_control_labels(factors: Sequence[Factor], labels: Sequence[str]) -> dict[int, int]:
    """Return the level that `labels` names in each of `factors`, by the factor's index.

    With fewer labels than factors, each goes to the first free factor that has such a level.
    """
    if len(labels) > len(factors):
        raise InputError("Give --control once for each --group, in the same order.")
    named_levels: dict[int, int] = {}
    for label_index, label in enumerate(labels):
        indices = [label_index] if len(labels) == len(factors) else [*range(len(factors))]
        for index in indices:
            level = find_group(factors[index].levels, label)
            if level is not None and index not in named_levels:
                named_levels[index] = level
                break
        else:
            choices = (f"{factors[i].name}: {', '.join(factors[i].levels)}" for i in indices)
            raise InputError(
                f"--control {label!r} is not a group. The groups of {'; '.join(choices)}."
            )
    return named_levels


def _find_default_control_level(factor: Factor) -> int:
    """Return the index of the level of `factor` that comes first in CONTROL_LABELS, else 0."""
    levels = (find_group(factor.levels, label) for label in CONTROL_LABELS)
    return next((level for level in levels if level is not None), 0)
