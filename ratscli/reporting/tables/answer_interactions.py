"""The sentences of a fit's answer on interactions between the factors of a factorial design.

A cell is a group of that design: one combination of the factors' levels.
"""

from ratscli.common.formatting import format_list
from ratscli.reporting.tables.answer_phrases import (
    SIGMOID_WORDING,
    PhraseFormatter,
    capitalize,
    is_above_null,
    join_clauses,
)
from ratscli.reporting.tables.cells import is_clear
from ratscli.reporting.tables.document import Row, to_records
from ratscli.reporting.wording.phrases import describe_levels


def write_interaction_paragraph(formatter: PhraseFormatter, rows: list[Row]) -> str:
    """Return sentences on whether the factors interact in one cell, and by how much.

    `rows` holds that cell's interaction: one row, or one for each parameter of a sigmoid curve.
    """
    study, groups, row = formatter.study, formatter.fit.model.groups, rows[0]
    interaction = next(
        item for item in groups.get_interactions(study) if item.group == row["group"]
    )
    cell_index, cell_indices = study.groups.index(row["group"]), list(interaction.weights)
    factors = [factor for factor in study.factors if len(set(factor.codes[cell_indices])) > 1]
    # The cell's levels need stating only for factors that are fixed, or have over two levels.
    stratum_factors = [
        factor for factor in study.factors if factor not in factors or len(factor.levels) > 2
    ]
    clear_rows = [candidate for candidate in rows if is_clear(study, candidate)]
    verb = "interact" if clear_rows else "do not clearly interact"
    claim = f"the effects of {format_list([factor.name for factor in factors])} {verb}"
    claim = capitalize(join_clauses(describe_levels(stratum_factors, cell_index), claim))
    cell_level = describe_levels(factors[-1:], cell_index)

    if row["name"].removeprefix("interaction_") in SIGMOID_WORDING:
        if not clear_rows:
            return f"{claim}."
        return f"{claim} {cell_level}, by {_list_sigmoid_differences(formatter, clear_rows)}."

    control_level = describe_levels(factors[-1:], groups.control)
    treatment = describe_levels(factors[:-1], cell_index).replace("with ", "")
    is_two_way = len(factors) == 2
    if row["name"] == "interaction_ratio":
        size = formatter.format_estimate(row, "times", is_signed=False)
        noun = "ratio" if is_two_way else "interaction"
        detail = f"the {noun} for {treatment} {cell_level} is {size} that {control_level}"
    else:
        size = formatter.format_estimate(row, formatter.rate_unit)
        noun = "effect" if is_two_way else "interaction"
        detail = (
            f"the {noun} of {treatment} {cell_level} differs by {size} from that {control_level}"
        )
    synergy = _describe_synergy(formatter, row, cell_indices) if clear_rows else ""
    return f"{claim}: {detail}. {synergy}".rstrip()


def _list_sigmoid_differences(formatter: PhraseFormatter, rows: list[Row]) -> str:
    """Return text such as '+2 hours (1 to 3) in the lag', for each interaction in `rows`."""
    differences = []
    for row in rows:
        noun = SIGMOID_WORDING[row["name"].removeprefix("interaction_")].noun
        differences.append(f"{formatter.format_sigmoid_difference(row)} in {noun}")
    return format_list(differences)


def _describe_synergy(formatter: PhraseFormatter, row: Row, cell_indices: list[int]) -> str:
    """Return a sentence on whether the interaction in `row`, of `cell_indices`, is synergy.

    Return '' unless there are two single treatments, whose effects are both clear and have the
    same direction.
    """
    fit, study = formatter.fit, formatter.study
    single_labels = {study.groups[index] for index in cell_indices} - {row["group"], row["versus"]}
    measure = "change_ratio" if fit.model.scales.log else "change"
    contrasts = fit.contrast(measure, estimand=formatter.estimand)
    single_effects = to_records(contrasts[contrasts["group"].isin(single_labels)])
    directions = {is_above_null(effect) for effect in single_effects}
    is_each_clear = all(is_clear(study, effect) for effect in single_effects)
    if len(single_labels) != 2 or len(directions) > 1 or not is_each_clear:
        return ""
    if directions == {is_above_null(row)}:
        return "So they do more together than apart, which is synergy."
    return "So they do less together than their separate effects imply."
