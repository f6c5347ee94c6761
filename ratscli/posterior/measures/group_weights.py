"""The groups to which a measure applies in each row of `rats contrast`, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list, quote_text
from ratscli.common.options import ContrastOptions
from ratscli.data.parsing.doses import Dose, parse_doses
from ratscli.data.study import Factor, Study
from ratscli.model.factorial import (
    GroupComparison,
    compare_pair,
    get_cells,
    iter_main_effects,
    list_all_cells,
)
from ratscli.model.specification.groups import CONTROL_LABELS, find_group
from ratscli.model.terms.groups import Groups
from ratscli.posterior.measures.definitions import Measure


@dataclass(frozen=True)
class GroupWeights:
    weights: dict[int, float]  # by group index
    group: str | None  # this and the next label the row
    versus: str | None = None
    comparison: GroupComparison | None = None  # set for a pair, a main effect or an interaction

    @classmethod
    def from_comparison(cls, comparison: GroupComparison) -> GroupWeights:
        return cls(comparison.weights, comparison.group, comparison.versus, comparison)


def list_group_weights(
    measure: Measure, study: Study, groups: Groups, options: ContrastOptions
) -> list[GroupWeights]:
    """Return the weights of each row of `measure`. Raise InputError if `study` lacks its groups."""
    if measure.groups == "one":
        labels = study.groups or (None,)
        return [GroupWeights({group: 1}, labels[group]) for group in groups.control_first]
    if groups.count < 2:
        raise InputError(
            "This fit has no groups to compare. Fit again with --group, or ask for a measure of "
            "one group, such as --measure change_pct."
        )
    if measure.groups == "trend":
        return [_get_trend_weights(study)]
    if measure.groups == "synergy":
        if "synergy" in options:
            return [_parse_synergy_groups(study, groups, options["synergy"])]
        return _get_crossed_synergy_weights(study, groups)
    if measure.groups == "interaction":
        comparisons = groups.get_interactions(study)
        if not comparisons:
            raise InputError(
                "--measure interaction_ratio needs two --group columns, with subjects in all four "
                "cells of some two levels of each."
            )
    else:
        pairs = select_pairs(study, groups, options.get("pairs", "control"))
        comparisons = [compare_pair(study, *pair) for pair in pairs]
    if measure.is_factorial:
        comparisons += [*iter_main_effects(study, groups.control), *groups.get_interactions(study)]
    return [*map(GroupWeights.from_comparison, comparisons)]


def select_pairs(study: Study, groups: Groups, pairs: str) -> list[tuple[int, int]]:
    """Return each (group, comparator) for `pairs`, which is control, within or all."""
    if pairs == "within":
        return groups.pair_within_levels(study)
    return [
        (group, comparator)
        for comparator, group in combinations(groups.control_first, 2)
        if comparator == groups.control or pairs == "all"
    ]


def _get_crossed_synergy_weights(study: Study, groups: Groups) -> list[GroupWeights]:
    """Return the weights AB - A - B + control for each group that combines two treatments."""
    two_way = [each for each in groups.get_interactions(study) if len(each.weights) == 4]
    if not two_way:
        raise InputError("Name the two single arms and their combination: --synergy A,B,AB.")
    return [GroupWeights(each.weights, each.group, each.versus) for each in two_way]


def _parse_synergy_groups(study: Study, groups: Groups, names: str | Sequence[str]) -> GroupWeights:
    """Return the weights AB - A - B + control, where `names` labels A, B and AB in that order."""
    candidates = [list(names)]
    if isinstance(names, str):  # a label may itself contain a comma, so every split is tried
        parts = names.split(",")
        candidates = [
            [",".join(label) for label in (parts[:a], parts[a:b], parts[b:])]
            for a, b in combinations(range(1, len(parts)), 2)
        ]
    for labels in candidates:
        indices = [g for label in labels if (g := find_group(study.groups, str(label))) is not None]
        if len(labels) == 3 and len({*indices, groups.control}) == 4:
            first, second, both = indices
            weights = {both: 1.0, first: -1.0, second: -1.0, groups.control: 1.0}
            return GroupWeights(weights, study.groups[both], study.groups[groups.control])
    treated = format_quoted_list([study.groups[group] for group in groups.treated], 12)
    raise InputError(
        f"--synergy takes three groups besides the control, as A,B,AB. There are {treated}."
    )


def _get_trend_weights(study: Study) -> GroupWeights:
    """Return the weights that give the least-squares slope on dose, each group counting once."""
    dosed = [(factor, doses) for factor in study.factors if (doses := _get_doses(factor))]
    if len(dosed) != 1:
        raise InputError(
            "--trend needs one group column whose labels are doses in convertible units, such as "
            f"0, 5 and 10. The groups are {format_quoted_list(study.groups, 12)}."
        )
    ((factor, doses),) = dosed
    if len(get_cells(study)) < len(list_all_cells(study.factors)):
        raise InputError(
            f"--trend needs every {quote_text(factor.name)} at each level of the others."
        )
    centered = np.array(doses)[factor.codes] - np.mean(doses)
    return GroupWeights(dict(enumerate(centered / (centered @ centered))), None)


def _get_doses(factor: Factor) -> list[float] | None:
    """Return each level's dose in the unit of the largest, or None if they are not comparable.

    A level that is named like a control is a dose of zero.
    """
    doses = parse_doses(factor.levels)
    for level, dose in zip(factor.levels, doses, strict=True):
        if dose is None and level.casefold() not in CONTROL_LABELS:
            return None
    nonzero_doses = [dose for dose in doses if dose and dose.amount]
    if len({dose.series for dose in nonzero_doses}) != 1:
        return None
    unit_exponent = max(nonzero_doses, key=Dose.convert_amount).unit_exponent
    amounts = [dose.convert_amount(unit_exponent) if dose else 0.0 for dose in doses]
    return amounts if np.ptp(amounts) > 0 else None
