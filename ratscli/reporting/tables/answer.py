"""The answer of a fit: the paragraphs that state its treatment effects.

A `row` is the posterior summary of one effect, of `group` against the comparator `versus`. An
effect is clear if it is not confounded and its 95% interval excludes the null value.
"""

from collections.abc import Iterator

import pandas as pd

from ratscli.common.formatting import format_list
from ratscli.data.study import Study
from ratscli.reporting.tables.answer_interactions import write_interaction_paragraph
from ratscli.reporting.tables.answer_phrases import (
    SIGMOID_WORDING,
    PhraseFormatter,
    QuantityWording,
    capitalize,
    is_above_null,
    join_clauses,
)
from ratscli.reporting.tables.cells import is_clear, is_confounded
from ratscli.reporting.tables.document import Row, to_records
from ratscli.reporting.wording.numbers import format_count
from ratscli.reporting.wording.phrases import describe_levels, format_group_phrase, format_time
from ratscli.results.effects import SIGMOID_PARAMETERS, compute_effects, select_effect_measure
from ratscli.results.fit import Fit

MAX_DESCRIBED_EFFECTS = 6  # groups that get sentences; with more, the clear effects are counted
_GROWTH_ESTIMATE_NAMES = ("mu_beta[2]", "growth_pct", "asymptote", "max_rate", "inflection")
_UNGROUPED_ESTIMATE_NAMES = ("mu_beta[1]", "sigma_beta[2]")


def write_answer(fit: Fit, estimand: str = "typical") -> list[str]:
    """Return the paragraphs of the answer for the 'typical' or 'mean' curve, without caveats."""
    return list(AnswerWriter(fit, estimand).write_paragraphs())


def write_answer_with_caveats(fit: Fit, caveat_prefix: str = "") -> list[str]:
    """Return the paragraphs of the answer, then its caveats, each starting with `caveat_prefix`.

    A caveat on confounding comes first instead, because it undermines the whole answer.
    """
    leading_caveats, trailing_caveats = [], []
    for caveat in fit.caveats:
        if caveat.code == "confounded_cluster":
            leading_caveats.append(caveat_prefix + caveat.message)
        else:
            trailing_caveats.append(caveat_prefix + caveat.message)
    return [*leading_caveats, *write_answer(fit), *trailing_caveats]


def describe_growth(fit: Fit) -> list[str]:
    """Return a sentence for each main estimate of the control's curve, or of the only curve."""
    formatter = PhraseFormatter(fit, "typical")
    control = fit.posterior.group_labels[fit.model.groups.control]
    if control:
        prefix = f"In {format_group_phrase(fit.study, control)}, the"
        names = list(_GROWTH_ESTIMATE_NAMES)
    else:
        prefix = "The"
        names = [*_GROWTH_ESTIMATE_NAMES, *_UNGROUPED_ESTIMATE_NAMES]
    sentences = []
    for row in to_records(fit.estimates[fit.estimates["name"].isin(names)]):
        if control is None or row["group"] == control:
            closing_comma = "," if ", " in row["meaning"] else ""
            estimate = formatter.format_estimate(row, is_signed=False)
            sentences.append(f"{prefix} {row['meaning']}{closing_comma} is {estimate}.")
    return sentences


def _describe_pair(study: Study, label: str, versus: str) -> tuple[str, str, str]:
    """Return phrases for the stratum of the groups `label` and `versus`, and for each of them.

    If they differ only in the first of several factors, the phrases are like ('with sex F',
    'with drug', 'without drug'). Otherwise they are like ('', 'in group A', 'in group B').
    """
    group_index, comparator_index = study.groups.index(label), study.groups.index(versus)
    first_factor, other_factors = study.factors[:1], study.factors[1:]
    has_stratum = len(other_factors) > 0 and all(
        factor.codes[group_index] == factor.codes[comparator_index] for factor in other_factors
    )
    if not has_stratum:
        group, comparator = format_group_phrase(study, label), format_group_phrase(study, versus)
        return "", f"in {group}", f"in {comparator}"
    return (
        describe_levels(other_factors, group_index),
        describe_levels(first_factor, group_index),
        describe_levels(first_factor, comparator_index),
    )


def _format_label_list(labels: list[str]) -> str:
    """Return text such as ' (A and B)', or '' if there are no `labels`."""
    return f" ({format_list(labels, MAX_DESCRIBED_EFFECTS)})" if labels else ""


class AnswerWriter:
    """Writes the answer of `fit`, for the 'typical' or 'mean' curve that `estimand` selects."""

    def __init__(self, fit: Fit, estimand: str) -> None:
        self.fit, self.study, self.estimand = fit, fit.study, estimand
        self.formatter = PhraseFormatter(fit, estimand)

    def write_paragraphs(self) -> Iterator[str]:
        """Yield paragraphs on the effects between pairs of groups, then on interactions."""
        fit = self.fit
        if fit.model.groups.count < 2:
            yield self._describe_single_group()
            return
        effects = fit.effects
        if self.estimand != "typical":
            effects = compute_effects(fit.posterior, fit.diagnostics, self.estimand)
        is_interaction = effects["name"].str.startswith("interaction_")
        pair_effects = effects[~is_interaction]
        if pair_effects["group"].nunique() > MAX_DESCRIBED_EFFECTS:
            yield " ".join(self._summarize_many_effects(pair_effects))
        elif fit.model.curve.is_linear:
            for _, rows in pair_effects.groupby(["versus", "start", "time"], sort=False):
                yield " ".join(self._describe_changes(to_records(rows)))
        else:
            for _, rows in pair_effects.groupby("group", sort=False):
                yield " ".join(self._describe_sigmoid_effects(to_records(rows)))
        interactions = [rows for _, rows in effects[is_interaction].groupby("group", sort=False)]
        for rows in interactions[:MAX_DESCRIBED_EFFECTS]:
            yield self.describe_interaction(to_records(rows))
        if len(fit.dropout):
            yield "This is at the first dropout effect. The tables give the others."

    def describe_interaction(self, rows: list[Row]) -> str:
        """Return a paragraph on one group's interaction: one row, or one per sigmoid parameter."""
        return write_interaction_paragraph(self.formatter, rows)

    def _describe_single_group(self) -> str:
        """Return a sentence on how the response changed, for a study with one group."""
        posterior, formatter = self.fit.posterior, self.formatter
        groups = posterior.model.groups
        start, end = groups.follow_up[0]
        if groups.baseline:
            start = groups.baseline.time
        measure = select_effect_measure(posterior) if posterior.model.curve.is_linear else "change"
        change = formatter.describe_group_change(
            posterior.group_labels[0], measure, start, end, has_interval=True
        )
        period = formatter.format_period(start, end)
        return f"{capitalize(period)}, {formatter.response_name} {change}."

    def _describe_changes(self, rows: list[Row]) -> Iterator[str]:
        """Yield sentences on the comparator's change, then on each group's change and effect.

        All of `rows` have the same measure, comparator and period.
        """
        formatter = self.formatter
        measure, versus, start, end = (rows[0][key] for key in ("name", "versus", "start", "time"))
        stratum, _, comparator = _describe_pair(self.study, rows[0]["group"], versus)
        context = join_clauses(stratum, formatter.format_period(start, end))
        change = formatter.describe_group_change(versus, measure, start, end)
        yield f"{capitalize(context)}, {formatter.response_name} {change} {comparator}."
        for row in rows:
            _, group, _ = _describe_pair(self.study, row["group"], versus)
            change = formatter.describe_group_change(row["group"], measure, start, end)
            direction, effect = formatter.describe_direction(row), formatter.format_effect(row)
            yield f"{capitalize(group)} it {change}. That change {direction}: {effect}."
            yield from self._describe_peak(row)

    def _describe_peak(self, effect: Row) -> Iterator[str]:
        """Yield sentences on the peak difference between the groups of `effect`, if it has one.

        The fit's table has peaks only for the typical curve.
        """
        table = self.fit.table
        is_peak = table["name"].str.startswith("peak_") & (table["group"] == effect["group"])
        rows_by_name = {row["name"]: row for row in to_records(table[is_peak])}
        peak = rows_by_name.get("peak_level")
        if not peak or peak["versus"] != effect["versus"] or self.estimand != "typical":
            return
        use_ratio = effect["name"] == "change_ratio" or self.study.log
        size = self.formatter.format_effect(
            rows_by_name.get("peak_ratio", peak) if use_ratio else peak
        )
        time = format_time(self.study.names.time, peak["time"])
        yield f"The difference peaks at {time}, at {size}, and then turns back."
        if change := rows_by_name.get("peak_change_pct"):
            yield f"By then the group had changed by {self.formatter.format_estimate(change, '%')}."

    def _describe_sigmoid_effects(self, rows: list[Row]) -> Iterator[str]:
        """Yield sentences on one pair of groups; `rows` has an effect for each sigmoid parameter.

        Each clear effect gets a sentence, or the first three do if none is clear. One more
        sentence lists the other parameters.
        """
        study, formatter = self.study, self.formatter
        stratum, group, comparator = _describe_pair(study, rows[0]["group"], rows[0]["versus"])
        comparator = comparator.removeprefix("in ")
        if stratum:
            comparator = f"subjects {comparator}"
        context = join_clauses(stratum, group, f"against {comparator}")
        rows = sorted(rows, key=lambda row: SIGMOID_PARAMETERS.index(row["name"]))
        described_rows = [row for row in rows if is_clear(study, row)] or rows[:3]
        for index, row in enumerate(described_rows):
            wording = SIGMOID_WORDING[row["name"]]
            direction = formatter.describe_direction(row, wording.positive, wording.negative)
            sentence = f"{wording.noun} {direction}: {formatter.format_sigmoid_difference(row)}."
            yield capitalize(f"{context}, {sentence}" if index == 0 else sentence)
        other_nouns = [
            SIGMOID_WORDING[row["name"]].noun for row in rows if row not in described_rows
        ]
        if other_nouns and not is_confounded(study, rows[0]):
            alternatives = format_list(other_nouns).replace(" and ", " or ")
            yield f"There is no clear difference in {alternatives}."

    def _summarize_many_effects(self, effects: pd.DataFrame) -> Iterator[str]:
        """Yield sentences that count the clearly positive and negative `effects`, by measure."""
        study = self.study
        if effects["versus"].nunique() == 1:
            comparator = format_group_phrase(study, effects["versus"].iloc[0])
        else:
            other_factors = format_list([factor.name for factor in study.factors[1:]])
            comparator = f"the control with the same {other_factors}"
        change_noun = f"the change in {self.formatter.response_name} since the start"
        for name, rows in effects.groupby("name", sort=False):
            wording = SIGMOID_WORDING.get(name, QuantityWording(change_noun))
            clear_rows = [row for row in to_records(rows) if is_clear(study, row)]
            positive_labels = [row["group"] for row in clear_rows if is_above_null(row)]
            negative_labels = [row["group"] for row in clear_rows if not is_above_null(row)]
            yield (
                f"Against {comparator}, {wording.noun} is {wording.positive} in "
                f"{len(positive_labels)} of {format_count(len(rows), 'group')}"
                f"{_format_label_list(positive_labels)} and {wording.negative} in "
                f"{len(negative_labels)}{_format_label_list(negative_labels)}."
            )
        yield "That counts 95% intervals that exclude no effect; about 1 in 20 may do so by chance."
        peaks = self.fit.contrasts.query("name == 'peak_level'")
        for row in to_records(peaks)[:MAX_DESCRIBED_EFFECTS]:
            size = self.formatter.format_estimate(row)
            yield f"For {row['group']}, the {row['meaning']}, is {size}; it then fades."
