"""The treatment effects that a fit's answer states, each on the scale that suits the study."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ratscli.common.options import ContrastOptions
from ratscli.data.parsing.response_names import is_body_weight, split_unit
from ratscli.model.factorial import INTERACTION, compare_pair
from ratscli.model.quantities.contrasts import iter_contrasts
from ratscli.model.quantities.group_curve import GroupCurve
from ratscli.model.scales import get_clipped_response
from ratscli.posterior.summaries import compute_p_positive, summarize_quantity
from ratscli.reporting.wording.meanings import describe_quantities
from ratscli.results.contrast_table import COLUMNS, build_contrast_table
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.posterior import Posterior

MIN_MULTIPLYING_FOLD_CHANGE = 1.5
SIGMOID_PARAMETERS = ("lag", "max_rate", "asymptote", "inflection", "rate")


def is_control_multiplying(posterior: Posterior) -> bool:
    """Return whether the control's fold change exceeds MIN_MULTIPLYING_FOLD_CHANGE."""
    groups = posterior.model.groups
    window = groups.follow_up[groups.control]
    curve = GroupCurve(posterior.study, posterior.model, posterior.draws, groups.control, *window)
    first, last = np.median(curve.end_responses, axis=1)
    return bool(last > MIN_MULTIPLYING_FOLD_CHANGE * first)


def select_effect_measure(posterior: Posterior) -> str:
    """Return the name of the measure with which the answer leads.

    It is the difference in percent change for a body weight that does not multiply, the ratio of
    fold changes for any other fit on the log scale, and otherwise the difference in change.
    """
    study, model = posterior.study, posterior.model
    if model.groups.baseline and model.groups.baseline.response <= 0:  # no ratio to it exists
        return "change"
    is_weight = is_body_weight(study.names.response) and bool(get_clipped_response(study).min() > 0)
    is_weight &= bool(study.baseline) or split_unit(study.names.response)[1] != "%"
    if is_weight and not is_control_multiplying(posterior):
        return "change_points"
    return "change_ratio" if model.scales.log else "change"


def compute_effects(
    posterior: Posterior, diagnostics: Diagnostics, estimand: str = "typical"
) -> pd.DataFrame:
    """Return the effects as rows of `rats contrast`; none without groups.

    The first factor is compared within each level of the others. Interactions follow.
    """
    study, model = posterior.study, posterior.model
    if model.groups.count < 2:
        return pd.DataFrame(columns=COLUMNS)
    if not model.curve.is_linear:
        table = pd.DataFrame(_iter_sigmoid_effects(posterior))
        ess = {"ess_bulk": diagnostics.min_ess_bulk, "ess_tail": diagnostics.min_ess_tail}
        return table.assign(**ess, extrapolated=False, note="").reindex(columns=COLUMNS)
    name = select_effect_measure(posterior)
    options: ContrastOptions = {"measure": [name], "pairs": "within", "estimand": estimand}
    if model.groups.get_interactions(study):
        options["measure"] = [name, "interaction_ratio" if model.scales.log else "slope"]
    level_time = model.groups.level_time
    if level_time is not None and level_time <= max(start for start, _ in model.groups.follow_up):
        groups = replace(model.groups, level_time=None)  # nothing has changed by then
        posterior = replace(posterior, model=replace(model, groups=groups))
    table = build_contrast_table(posterior, diagnostics, options)
    is_effect = (table["name"] == name) | table["name"].str.startswith(INTERACTION)
    return table[is_effect].reset_index(drop=True)


def _iter_sigmoid_effects(posterior: Posterior) -> Iterator[dict[str, Any]]:
    """Yield a row for each difference and interaction in each of SIGMOID_PARAMETERS."""
    study, model = posterior.study, posterior.model
    pairs = [compare_pair(study, *pair) for pair in model.groups.pair_within_levels(study)]
    contrasts = iter_contrasts(
        study, model, posterior.draws, pairs + model.groups.get_interactions(study)
    )
    quantities = [q for q in contrasts if q.name.removeprefix(INTERACTION) in SIGMOID_PARAMETERS]
    for quantity, meaning in zip(
        quantities, describe_quantities(study, model, quantities), strict=True
    ):
        yield summarize_quantity(quantity) | {
            "name": quantity.name,
            "group": quantity.group,
            "versus": quantity.versus,
            "meaning": meaning,
            "words": meaning,
            "rests_on_prior": quantity.rests_on_prior,
            "p_positive": compute_p_positive(quantity.draws),
        }
