"""Caveats: facts that qualify a fit's answer. Those here follow from the study alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Bools, Floats
from ratscli.common.factor_codes import is_nested
from ratscli.common.formatting import format_list
from ratscli.data.dropouts import find_culled_subjects, find_dropouts
from ratscli.data.study import Study
from ratscli.reporting.wording.phrases import format_group, format_time

MIN_DROPOUT_SHARE = 0.1  # of a group's subjects, from which its dropouts get a caveat
MAX_LISTED_GROUPS = 8


@dataclass(frozen=True)
class Caveat:
    """A fact that qualifies the answer of a fit, such as deaths or a misfit."""

    code: str  # docs/results.md lists them
    message: str


def join_codes(caveats: Iterable[Caveat]) -> str:
    """Return the distinct codes of `caveats`, separated by spaces, for one cell of a table."""
    return " ".join(dict.fromkeys(caveat.code for caveat in caveats))


def find_confounding_caveats(study: Study) -> Iterator[Caveat]:
    """Yield a caveat for each cluster column that holds whole groups."""
    for cluster in study.confounders:
        names = [factor.name for factor in study.factors]
        confounded_names = [
            name
            for name in names
            if not is_nested(study.get_cell_codes({*names} - {name}), cluster.codes)
        ]
        yield Caveat(
            "confounded_cluster",
            f"The effect of {format_list(confounded_names or names)} cannot be told from that of "
            f"{cluster.name}, because each group is in a single {cluster.name}. A difference "
            f"between groups that do not share one may be due to the {cluster.name}. To tell them "
            f"apart, a group needs more than one {cluster.name}.",
        )


def find_attrition_caveats(study: Study, dropout_remedy: str | None) -> Iterator[Caveat]:
    """Yield the caveats on deaths, dropout and groups that end early.

    `dropout_remedy` ends the caveat on dropout. None omits that caveat, for a model of dropout.
    """
    is_culled = find_culled_subjects(study)
    death_time, has_culls = _get_unplanned_deaths(study, is_culled)
    if (is_dead := np.isfinite(death_time)).any():
        counts = _format_group_counts(study, is_dead, death_time, "from")
        yield Caveat(
            "deaths",
            f"Subjects {'died or were culled' if has_culls else 'died'}: {counts}. The estimates "
            "rest on measurements of the living, and do not count a death against a group.",
        )
    has_left = find_dropouts(study) & ~is_culled & ~is_dead
    share = np.bincount(study.subject_group, has_left) / np.bincount(study.subject_group).clip(1)
    has_left &= (share >= MIN_DROPOUT_SHARE)[study.subject_group]
    if has_left.any() and dropout_remedy is not None:
        counts = _format_group_counts(study, has_left, study.time[study.last_row], "after")
        yield Caveat(
            "dropout",
            f"Subjects left early: {counts}. The fit takes them as missing at random, which is "
            f"wrong if they left because of an unseen {study.names.response}.{dropout_remedy}",
        )
    yield from _find_ended_groups(study, is_culled)


def _get_unplanned_deaths(study: Study, is_at_size_limit: Bools) -> tuple[Floats, bool]:
    """Return each subject's time of unplanned death or NaN, and whether any of those was a cull.

    A cull at a size limit, or after the study's last visit, is planned: it loses no measurement.
    """
    death_time, has_culls = np.full(len(study.subjects), np.nan), False
    indices = study.subjects.get_indexer([death.subject for death in study.deaths])
    for index, death in zip(indices, study.deaths, strict=True):
        has_completed = study.row_counts[index] and not study.left_early[index]
        if not (death.is_culled and (is_at_size_limit[index] or has_completed)):
            death_time[index] = death.time
            has_culls |= death.is_culled
    return death_time, has_culls


def _find_ended_groups(study: Study, is_culled: Bools) -> Iterator[Caveat]:
    """Yield a caveat for the groups that end early, unless they were culled at a size limit."""
    if len(study.groups) < 2:
        return
    is_measured, last_time = study.row_counts > 0, study.group_time_ranges[1]
    has_ended = np.bincount(study.subject_group, is_measured & ~study.left_early) == 0
    has_ended &= 2 * np.bincount(study.subject_group, is_culled) < np.bincount(study.subject_group)
    if has_ended.any():
        endings = [
            f"{format_group(study, g)} ended at {format_time(study.names.time, last_time[g])}"
            for g in np.flatnonzero(has_ended)
        ]
        end = format_time(study.names.time, study.distinct_times[-1])
        yield Caveat(
            "group_ended",
            f"The study ran to {end}, but {format_list(endings, MAX_LISTED_GROUPS)}. "
            "By default, comparisons with a group stop where it ended.",
        )


def _format_group_counts(study: Study, is_counted: Bools, time: Floats, preposition: str) -> str:
    """Return text such as '6 of 12 in dose5 (after day 14)', for each group with a count."""
    sizes, parts = np.bincount(study.subject_group), []
    for group in np.unique(study.subject_group[is_counted]):
        times = time[is_counted & (study.subject_group == group)]
        count = f"{len(times):,} of {sizes[group]:,}"
        count = f"all {len(times):,}" if len(times) == sizes[group] > 1 else count
        period = f"{preposition} {format_time(study.names.time, float(times.min()))}"
        period = f"the first {period}" if np.ptp(times) > 0 else period
        count += f" in {format_group(study, group)}" if study.groups else ""
        parts.append(f"{count} ({period})")
    return format_list(parts, len(parts))
