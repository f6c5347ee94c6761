"""Detect groups and subjects that do not grow, which a sigmoid cannot describe."""

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list, format_option
from ratscli.data.study import Study
from ratscli.model.lines import center_by_code, split_by_lines
from ratscli.model.specification.group_means import GroupMeans, compute_group_means, remove_spikes

BIN_COUNT = 16  # of time bins for the groups' means
MIN_CLEAR_Z = 4  # standard errors, from which a rise is clear
MIN_GROUP_RISE = 0.015  # as a fraction of the largest group's rise; a blank well drifts this much
# A subject must rise by this fraction of its group's rise. A group must end above this fraction
# of its own.
MIN_RELATIVE_RISE = 0.1
MIN_COMMON_SHARE = 0.15  # of a group's subjects, from which a shared deviation is no accident
MAX_REMEDY_OPTIONS = 16  # in a message that suggests --exclude or --where


def require_group_growth(study: Study, shape: str) -> None:
    """Raise InputError if a group does not grow, so that a `shape` sigmoid cannot describe it.

    Its rate and inflection would mean nothing, and the chains would not converge.
    """
    group_means, trend_z = compute_group_means(study, study.log, BIN_COUNT), _compute_trend_z(study)
    max_rise = max(means.rise for means in group_means.values())
    # A group that is wholly censored gets a note instead.
    is_detected = np.bincount(study.group, ~study.is_censored) > 0
    groups_by_failure: dict[str, list[int]] = {}
    for group, means in group_means.items():
        failure = _describe_growth_failure(study, means, trend_z[group], max_rise)
        if failure and is_detected[group]:
            groups_by_failure.setdefault(failure, []).append(group)
    if not groups_by_failure:
        return
    findings = [
        f"{failure} in {study.names.group} {format_list([study.groups[g] for g in groups], 8)}"
        if study.groups
        else failure
        for failure, groups in groups_by_failure.items()
    ]
    is_excluded = np.isin(study.subject_group, np.concatenate([*groups_by_failure.values()]))
    raise InputError(
        f"{shape} describes growth, but {study.names.response} {format_list(findings, 3)}. "
        + _format_remedy(study, is_excluded)
    )


def _compute_trend_z(study: Study) -> Floats:
    """Return each group's least-squares slope within its subjects, in standard errors."""
    y = remove_spikes(study, study.log)
    _, subject_trend, subject_residual = split_by_lines(y, study.time, study.subject)
    time = center_by_code(study.time, study.subject)
    time_squares = np.bincount(study.group, time**2) + 1e-300
    slope = np.bincount(study.group, time * y) / time_squares
    residual = subject_trend + subject_residual - slope[study.group] * time
    subject_counts = np.bincount(study.subject_group, study.row_counts > 0)
    residual_df = np.maximum(np.bincount(study.group) - subject_counts - 1, 1)
    slope_variance = np.bincount(study.group, residual**2) / residual_df / time_squares
    return slope / np.sqrt(slope_variance + 1e-300)


def _describe_growth_failure(
    study: Study, means: GroupMeans, trend_z: float, max_rise: float
) -> str | None:
    """Return how a group with these `means` fails to grow, or None if it grows.

    `trend_z` is its slope in standard errors, and `max_rise` is the largest rise of any group.
    """
    peak, net_change = int(means.mean.argmax()), means.mean[-1] - means.mean[0]
    has_clear_rise = means.rise > MIN_CLEAR_Z * np.hypot(*means.standard_error[[0, peak]])
    if means.rise > MIN_GROUP_RISE * max_rise:
        if has_clear_rise and net_change < MIN_RELATIVE_RISE * means.rise:
            return f"falls back after {study.names.time} {means.time[peak]:.3g} (see --to)"
        if has_clear_rise or trend_z > 2:
            return None
    is_falling = trend_z < -2 and -net_change > MIN_GROUP_RISE * max_rise
    return "falls over time" if is_falling else "never grows"


def find_flat_subjects(study: Study) -> Bools:
    """Return, per subject, whether it stayed flat while its group made most of its rise."""
    group_mean, group_rise = np.zeros((2, len(study.time)))
    for group, means in compute_group_means(study, study.log, BIN_COUNT).items():
        in_group = study.group == group
        group_mean[in_group] = np.interp(study.time[in_group], means.time, means.mean)
        group_rise[in_group] = means.rise
    # Regress each subject on its group's mean curve. A flat subject has a slope near zero.
    _, fitted, residual = split_by_lines(remove_spikes(study, study.log), group_mean, study.subject)
    columns = {"fitted": fitted, "mean": group_mean, "residual": residual, "rise": group_rise}
    subjects = pd.DataFrame(columns).groupby(study.subject)
    first, last = subjects.first(), subjects.last()
    subject_change, group_change = last["fitted"] - first["fitted"], last["mean"] - first["mean"]
    # A subject that starts late has a small slope too, but ends with a large residual.
    standard_errors = MIN_CLEAR_Z * subjects["residual"].std() / np.sqrt(subjects.size())
    possible_change = np.maximum(last["residual"], standard_errors)
    is_flat = (group_change > 0.5 * first["rise"]) & (subjects.size() > 3)
    is_flat &= subject_change < MIN_RELATIVE_RISE * group_change
    is_flat &= possible_change < 2 * MIN_RELATIVE_RISE * group_change
    return is_flat.reindex(range(len(study.subjects)), fill_value=False).to_numpy()


def is_common_in_group(count: Ints | Floats, group_size: Ints) -> Bools:
    """Return whether `count` subjects out of `group_size` are too many to be isolated failures."""
    return (count > 1) & (count >= MIN_COMMON_SHARE * group_size)


def require_few_flat_subjects(study: Study, is_flat: Bools, shape: str) -> None:
    """Raise InputError if flat subjects are common in a group, since that may be an effect."""
    counts, sizes = np.bincount(study.subject_group, is_flat), np.bincount(study.subject_group)
    groups = np.flatnonzero(is_common_in_group(counts, sizes))
    if len(study.groups) > 1 and len(groups):
        shares = [f"{counts[g]:.0f} of {sizes[g]} in {study.groups[g]}" for g in groups]
        raise InputError(
            f"{shape} describes growth, but some subjects never grow: {format_list(shares, 8)}. "
            f"That may be the effect of {study.names.group}, and leaving them out would hide it. "
            + _format_remedy(study, is_flat)
        )


def _format_remedy(study: Study, is_excluded: Bools) -> str:
    """Return a sentence that suggests `auto`, or a fit without the subjects in `is_excluded`."""
    use_auto = "Use --variant auto, which takes any curve"
    if is_excluded.all():
        return f"{use_auto}."
    return f"{use_auto}, or fit the rest with {format_exclusion_options(study, is_excluded)}."


def format_exclusion_options(study: Study, is_excluded: Bools) -> str:
    """Return the shortest --exclude or --where options that omit the subjects in `is_excluded`."""
    candidates = [format_option("exclude", *study.subjects[is_excluded])]
    remaining = study.subject_group[~is_excluded]
    if len(study.factors) == 1 and not np.isin(study.subject_group[is_excluded], remaining).any():
        conditions = (f"{study.names.group}={study.groups[g]}" for g in np.unique(remaining))
        candidates.append(format_option("where", *conditions))
    shortest = min(candidates, key=len)
    return shortest if shortest.count("--") <= MAX_REMEDY_OPTIONS else "--exclude"
