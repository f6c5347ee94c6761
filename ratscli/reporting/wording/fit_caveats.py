"""The caveats that depend on the model: its start, clusters, exclusions and baseline."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ratscli.common.formatting import format_list, format_option, quote_text
from ratscli.common.options import FitOptions
from ratscli.data.assembly.labels import MAX_CLUSTER_COLUMNS
from ratscli.model.design import Design
from ratscli.model.quantities.group_curve import GroupCurve
from ratscli.posterior.checks.design import find_unmodelled_clusters, is_baseline_random
from ratscli.posterior.summaries import compute_p_positive
from ratscli.reporting.wording.outliers import (
    build_outlier_table,
    format_excluded_subjects,
    format_outliers,
)
from ratscli.reporting.wording.phrases import format_group, format_time
from ratscli.reporting.wording.remedies import Remedies
from ratscli.reporting.wording.study_caveats import (
    MAX_LISTED_GROUPS,
    Caveat,
    find_attrition_caveats,
    find_confounding_caveats,
)
from ratscli.sampling.posterior import Posterior
from ratscli.selection.select import Selection

BASELINE_ERROR_RATE = 0.05  # two-sided, over all comparisons of a study together


def find_design_caveats(selection: Selection, design: Design, options: FitOptions) -> list[Caveat]:
    """Return the caveats that need no sampling, for a fit of `design` with the user's `options`."""
    study, dropout, remedies = selection.study, design.model.dropout, Remedies(design, options)
    dropout_remedy = None
    if not (dropout and dropout.effect):
        can_model = study.left_early.any() and remedies.is_accepted({"dropout_effect": 0})
        dropout_remedy = " --dropout-effect tries that." if can_model else ""
    return [
        *find_confounding_caveats(study),
        *find_attrition_caveats(study, dropout_remedy),
        *_find_start_caveats(design, options),
        *_find_cluster_caveats(design, options),
        *_find_exclusion_caveats(selection),
    ]


def _find_start_caveats(design: Design, options: FitOptions) -> Iterator[Caveat]:
    """Yield caveats on an unknown start, late groups, and an implausible --randomized."""
    study, model = design.study, design.model
    if model.groups.count < 2:
        return
    times, time_name = study.distinct_times, study.names.time
    if "start" not in options and times[0] < 0 < times[-1] and 0 not in times:
        yield Caveat(
            "start_unknown",
            f"Changes are measured from the first visit, {format_time(time_name, times[0])}. If "
            "treatment started later, that counts a run-in as treatment: pass its time, as in "
            "--start 0.",
        )
    if late_groups := model.groups.late_groups:
        entries = [
            f"{format_group(study, g)} at {format_time(time_name, model.groups.follow_up[g][0])}"
            for g in late_groups
        ]
        yield Caveat(
            "group_started_late",
            f"First measured after the start: {format_list(entries, MAX_LISTED_GROUPS)}. The "
            "change is taken from then, so it misses any earlier effect. The difference in level "
            "has that.",
        )
    if model.randomization and not is_baseline_random(design):
        yield Caveat(
            "baseline_difference",
            "At the start, the groups differed by more than random assignment explains. "
            "--randomized forces them together, which biases the answer: leave it out.",
        )


def _find_cluster_caveats(design: Design, options: FitOptions) -> Iterator[Caveat]:
    """Yield a caveat for each unused column that acts as a cluster, with the option to add it."""
    for factor in find_unmodelled_clusters(design):
        clusters = (*design.study.clusters, factor)
        clustered = replace(design, study=replace(design.study, clusters=clusters))
        remedy = "No option can add it to this model."
        if len(clusters) <= MAX_CLUSTER_COLUMNS and Remedies(clustered, options).is_accepted({}):
            remedy = f"Pass {format_option('cluster', *(cluster.name for cluster in clusters))}."
        yield Caveat(
            "unmodelled_cluster",
            f"Within groups, subjects with the same {quote_text(factor.name)} are clearly alike. "
            f"The model ignores that, so its intervals may be too narrow. {remedy}",
        )


def _find_exclusion_caveats(selection: Selection) -> Iterator[Caveat]:
    """Yield a caveat that names the measurements or subjects that `selection` excludes, if any."""
    study, is_outlier = selection.study, selection.is_outlier
    if not is_outlier.any():
        return
    if selection.variant.sigmoid_shape:
        message = (
            f"Excluded, having never grown: {format_excluded_subjects(study, is_outlier)}. The "
            "estimates describe those that did. --no-robust keeps them in."
        )
    else:
        outliers = format_outliers(study, build_outlier_table(study, is_outlier))
        message = f"Excluded as outliers: {outliers}. Check them; --no-robust keeps them in."
    yield Caveat("values_set_aside", message)


def find_baseline_caveats(posterior: Posterior) -> Iterator[Caveat]:
    """Yield a caveat if groups that the answer compares clearly differed at the start."""
    study, model = posterior.study, posterior.model
    has_common_baseline = model.randomization or (study.baseline and model.groups.start is None)
    if model.groups.count < 2 or has_common_baseline or not model.curve.is_linear:
        return
    if differences := [*_describe_baseline_differences(posterior)]:
        can_randomize = not model.groups.late_groups and is_baseline_random(posterior.design)
        advice = " If they were assigned at random, pass --randomized." if can_randomize else ""
        yield Caveat(
            "baseline_difference",
            f"The groups already differed at the start: {study.names.response} was "
            f"{format_list(differences, MAX_LISTED_GROUPS // 2)}. So compare their changes, not "
            f"their levels.{advice}",
        )


def _describe_baseline_differences(posterior: Posterior) -> Iterator[str]:
    """Yield text such as '2.1 higher in A than in B at day 0' for each pair that differs."""
    study, model = posterior.study, posterior.model
    pairs = model.groups.pair_within_levels(study)
    for pair in pairs:
        if {*pair} & {*model.groups.late_groups}:
            continue
        (start, end), _ = model.groups.get_shared_window([*pair])
        level, comparator_level = (
            GroupCurve(study, model, posterior.draws, group, start, end).compute_response(start)[0]
            for group in pair
        )
        p_higher = compute_p_positive(level - comparator_level)
        if 2 * min(p_higher, 1 - p_higher) < BASELINE_ERROR_RATE / len(pairs):
            group, comparator = (format_group(study, index) for index in pair)
            size = float(f"{abs(np.median(level - comparator_level)):.2g}")
            yield (
                f"{size:.10g} {'higher' if p_higher > 0.5 else 'lower'} in {group} than in "
                f"{comparator} at {format_time(study.names.time, start)}"
            )
