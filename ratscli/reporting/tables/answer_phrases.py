"""The phrases from which the sentences of a fit's answer are built.

A `row` is the posterior summary of one quantity, such as an effect of `group` against `versus`.
"""

from typing import NamedTuple

import numpy as np

from ratscli.common.formatting import format_time_value
from ratscli.data.parsing.response_names import split_unit
from ratscli.model.quantities.group_curve import MIN_POSITIVE, GroupCurve
from ratscli.posterior.summaries import summarize_draws
from ratscli.reporting.tables.cells import is_clear, is_confounded
from ratscli.reporting.tables.document import Row
from ratscli.reporting.wording.numbers import format_estimate_cells, get_null_value
from ratscli.reporting.wording.phrases import format_time, get_time_unit
from ratscli.results.fit import Fit


class QuantityWording(NamedTuple):
    """What the answer calls a quantity, and a positive or negative difference in it."""

    noun: str
    positive: str = "higher"
    negative: str = "lower"


SIGMOID_WORDING = {
    "lag": QuantityWording("the lag", "longer", "shorter"),
    "max_rate": QuantityWording("the greatest growth rate"),
    "asymptote": QuantityWording("the final level"),
    "inflection": QuantityWording("the time of fastest growth", "later", "earlier"),
    "rate": QuantityWording("the rate constant"),
}


def capitalize(text: str) -> str:
    """Return `text` with an upper-case first letter, and the rest unchanged."""
    return text[:1].upper() + text[1:]


def join_clauses(*clauses: str) -> str:
    """Return the non-empty `clauses`, separated by commas."""
    return ", ".join(clause for clause in clauses if clause)


def is_above_null(row: Row) -> bool:
    """Return whether the median of `row` is above 1 for a ratio, or above 0 for a difference."""
    return row["median"] > get_null_value(row["name"])


def _append_unit(number: str, unit: str) -> str:
    return number + unit if unit in ("", "%", "-fold") else f"{number} {unit}"


class PhraseFormatter:
    """Formats the estimates of one answer. Only the first interval is labelled '95% interval'."""

    def __init__(self, fit: Fit, estimand: str) -> None:
        self.fit, self.study, self.estimand = fit, fit.study, estimand
        self.response_name, self.unit = split_unit(fit.study.names.response)
        if not fit.model.typical_is_mean:
            self.response_name = f"the {estimand} {self.response_name}"
        self._is_first_interval = True

    @property
    def rate_unit(self) -> str:
        """The unit of a slope, such as 'g per day'."""
        return f"{self.unit} per {get_time_unit(self.study)}".strip()

    @property
    def difference_unit(self) -> str:
        """The unit of a difference between two responses."""
        return "percentage points" if self.unit == "%" else self.unit

    def format_estimate(self, row: Row, unit: str = "", is_signed: bool = True) -> str:
        """Return the estimate and interval of `row`, such as '+5.8 g (4.2 to 7.5)'.

        A positive estimate has a plus sign if `is_signed`.
        """
        estimate, interval = format_estimate_cells(row)
        if not interval:
            return "not estimable"
        if is_signed and float(estimate) > 0:
            estimate = f"+{estimate}"
        if self._is_first_interval:
            interval = f"95% interval {interval}"
            self._is_first_interval = False
        if row.get("rests_on_prior"):
            interval += "; this rests on the prior"
        if row.get("extrapolated"):
            interval += "; extrapolated"
        return f"{_append_unit(estimate, unit)} ({interval})"

    def format_effect(self, row: Row) -> str:
        """Return the effect in `row`: 'a ratio of 0.3 (0.2 to 0.4)', or a difference with units."""
        if get_null_value(row["name"]) == 1:
            return f"a ratio of {self.format_estimate(row, is_signed=False)}"
        unit = "percentage points" if row["name"] == "change_points" else self.difference_unit
        return self.format_estimate(row, unit)

    def format_sigmoid_difference(self, row: Row) -> str:
        """Return the difference or interaction in `row`, in the unit of its sigmoid parameter."""
        time_unit = get_time_unit(self.study)
        units = {"asymptote": self.unit, "max_rate": self.rate_unit, "rate": f"per {time_unit}"}
        duration_unit = (
            time_unit.replace("unit ", "units ") if " " in time_unit else f"{time_unit}s"
        )
        parameter = row["name"].removeprefix("interaction_")
        return self.format_estimate(row, units.get(parameter, duration_unit))

    def format_period(self, start: float, end: float) -> str:
        """Return text such as 'from day 0 to 21'."""
        return f"from {format_time(self.study.names.time, start)} to {format_time_value(end)}"

    def describe_group_change(
        self, label: str | None, measure: str, start: float, end: float, has_interval: bool = False
    ) -> str:
        """Return how the group `label` changed from time `start` to `end`, as in 'rose by 12%'.

        The change is in the response's unit if `measure` is 'change', a percentage if it is
        'change_points', and otherwise a fold change. Its interval follows if `has_interval`.
        """
        posterior = self.fit.posterior
        curve = GroupCurve(
            posterior.study,
            posterior.model,
            posterior.draws,
            posterior.group_labels.index(label),
            max(start, posterior.model.scales.first_time),
            end,
            estimand=self.estimand,
        )
        initial, final = curve.end_responses
        fold_change = final / np.maximum(initial, MIN_POSITIVE)
        has_risen = np.median(final - initial) >= 0
        verb, sign = ("rose by", 1) if has_risen else ("fell by", -1)
        if measure == "change":
            unit, draws = self.difference_unit, sign * (final - initial)
        elif measure == "change_points":
            unit, draws = "%", sign * 100 * (fold_change - 1)
        elif has_risen:
            verb, unit, draws = "rose", "-fold", fold_change
        else:
            verb, unit, draws = "fell to", "times its starting value", fold_change
        row = {name: float(value) for name, value in summarize_draws(draws, is_skewed=True).items()}
        if has_interval:
            return f"{verb} {self.format_estimate(row, unit, is_signed=False)}"
        estimate, _ = format_estimate_cells(row)
        rounded_estimate = float(f"{float(estimate):.3g}")
        return f"{verb} {_append_unit(f'{rounded_estimate:.10g}', unit)}"

    def describe_direction(
        self, row: Row, positive: str = "higher", negative: str = "lower"
    ) -> str:
        """Return a predicate for the effect in `row`, such as 'is higher'.

        The adjective `positive` or `negative` is used only if the effect is not confounded and its
        95% interval excludes the null value.
        """
        if is_confounded(self.study, row):
            cluster_names = " or ".join(factor.name for factor in self.study.confounders)
            return f"differs by an amount that may be due to the {cluster_names}"
        if not is_clear(self.study, row):
            return "does not clearly differ"
        return f"is {positive if is_above_null(row) else negative}"
