"""Notes: facts that a reader of a fit's table should know, but that do not qualify its answer."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ratscli.common.formatting import format_quoted_list
from ratscli.data.dropouts import find_culled_subjects, find_size_limit
from ratscli.data.study import Study
from ratscli.model.factorial import format_cell_label, get_cells, list_all_cells
from ratscli.model.model import Model
from ratscli.model.quantities.group_curve import is_only_bounded
from ratscli.model.specification.clusters import find_equivalent_column
from ratscli.reporting.wording.limits import LIMIT_DIRECTIONS, LIMIT_NAMES
from ratscli.reporting.wording.model_description import CROSSED, describe_cluster_relation
from ratscli.reporting.wording.phrases import format_at_time
from ratscli.sampling.sample import Retry


def describe_retries(retries: Iterable[Retry]) -> Iterator[str]:
    """Yield a note for each of `retries`, with its settings and its cause."""
    for failure, settings in retries:
        yield (
            f"Sampled again with {settings.draws} draws, {settings.warmup} of warm-up and "
            f"adapt_delta {settings.adapt_delta:g}, because {failure.failure_description}."
        )


def describe_redundant_clusters(study: Study) -> Iterator[str]:
    """Yield a note for each cluster column that only repeats another column."""
    for cluster in study.clusters:
        if column := find_equivalent_column(study, cluster):
            yield f"Each {cluster.name} holds one {column}, so it needs no effects of its own."


def iter_fit_notes(study: Study, model: Model, table: pd.DataFrame) -> Iterator[str]:
    """Yield the notes on the fit of `model` to `study`, whose summary is `table`."""
    yield from describe_redundant_clusters(study)
    if table["rests_on_prior"][table["name"] == "asymptote"].any():
        yield "The data end well short of the plateau, so the asymptote rests on the prior."
    if model.clusters and len(model.clusters.names) > 1:
        inner, relation, outer = describe_cluster_relation(study, model.clusters)
        if relation == CROSSED:
            yield (
                f"By their labels, {inner} is {relation} {outer}. If instead one is numbered anew "
                "within the other, give each its own label and fit again."
            )
    for group, label in enumerate(study.groups or ["the study"]):
        if is_only_bounded(study, model, group):
            side = 1 if study.censored_side[study.group == group].sum() > 0 else -1
            yield (
                f"Nearly all of {label} is {LIMIT_DIRECTIONS[side]} the {LIMIT_NAMES[side]}. The "
                "data only bound its curve, so the direction of a contrast holds, but its size "
                "rests on the prior."
            )
    ends = [end for _, end in model.groups.follow_up]
    if study.has_upper_censoring and (ends < study.group_time_ranges[1]).any():
        yield (
            "Results end at the last visit at which a third of a group's subjects were still "
            "measured below the upper limit."
        )
    if model.groups.count > 1:
        yield from _describe_empty_cells(study)
        yield from _describe_disjoint_follow_up(study, model)
        yield from _describe_extrapolated_levels(study, model, table)
    if limit := find_size_limit(study):
        yield (
            f"{find_culled_subjects(study).sum():,} of {len(study.subjects):,} subjects left once "
            f"their {study.names.response} reached about {float(f'{limit:.2g}'):.10g}. Culling at "
            "a recorded size is missing at random, which this fit handles."
        )


def _describe_empty_cells(study: Study) -> Iterator[str]:
    """Yield a note if some combination of the group factors' levels has no subject."""
    if len(study.factors) < 2:
        return
    if empty := sorted(set(list_all_cells(study.factors)) - set(get_cells(study))):
        labels = format_quoted_list([format_cell_label(study.factors, cell) for cell in empty])
        yield (
            f"No subject is in {labels}, so the main effects and interactions that need "
            f"{'it' if len(empty) == 1 else 'those'} are left out."
        )


def _describe_disjoint_follow_up(study: Study, model: Model) -> Iterator[str]:
    """Yield a note if the follow-up of some groups does not overlap the control's."""
    control_start, control_end = model.groups.follow_up[model.groups.control]
    labels = [
        label
        for label, (start, end) in zip(study.groups, model.groups.follow_up, strict=True)
        if start >= control_end or end <= control_start
    ]
    if labels:
        yield (
            f"{format_quoted_list(labels)} and the control were not followed over the same times, "
            "so their contrasts rest on the shape of the curve."
        )


def _describe_extrapolated_levels(study: Study, model: Model, table: pd.DataFrame) -> Iterator[str]:
    """Yield a note for each time at which `table` compares levels outside some group's data."""
    time_ranges, levels = np.transpose(study.group_time_ranges), table[table["name"] == "level"]
    groups_by_time: dict[float, set[int]] = {}
    for label, time in zip(levels["group"], levels["time"], strict=True):
        for group in (study.groups.index(label), model.groups.control):
            if abs(time - np.clip(time, *time_ranges[group])) > study.median_interval / 2:
                groups_by_time.setdefault(time, set()).add(group)
    for time, groups in groups_by_time.items():
        yield (
            f"The level {format_at_time(study, time)} is an extrapolation for {study.names.group} "
            f"{', '.join(study.groups[group] for group in sorted(groups))}. "
            "--at sets the time of the contrast."
        )
