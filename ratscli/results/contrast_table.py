"""The table of `rats contrast`: each row's summary, meaning and joint interval."""

from typing import Any

import numpy as np
import pandas as pd

from ratscli.common.formatting import format_time_value
from ratscli.common.options import ContrastOptions
from ratscli.data.study import Study
from ratscli.posterior.measures.evaluation import MeasureRow, evaluate_measures
from ratscli.posterior.measures.joint_intervals import JointIntervals
from ratscli.posterior.summaries import compute_p_positive, is_ratio_or_time, summarize_draws
from ratscli.reporting.wording.measures import describe_measure_row
from ratscli.reporting.wording.phrases import format_at_time, format_window
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.posterior import Posterior

MAX_DRAWS = 10_000
COLUMNS = [
    "name", "group", "versus", "meaning", "mean", "sd", "q2.5", "median", "q97.5", "mcse",
    "p_positive", "ess_bulk", "ess_tail", "r_hat", "rests_on_prior", "time", "start", "joint_low",
    "joint_high", "p_reached", "extrapolated", "note", "words", "estimate",
]  # fmt: skip
_NON_NUMERIC_COLUMNS = {
    "name", "group", "versus", "meaning", "rests_on_prior", "extrapolated", "note", "words",
}  # fmt: skip
_HUGE = 1e300  # stands in for infinity, between which quantiles cannot be interpolated


def build_contrast_table(
    posterior: Posterior, diagnostics: Diagnostics, options: ContrastOptions
) -> pd.DataFrame:
    """Return a row for each measure, set of groups and time that `options` ask for.

    The joint intervals hold together over the rows of one measure. Every row is a function of the
    same draws, so each gets the worst convergence statistics in `diagnostics`.
    """
    study, model = posterior.study, posterior.model
    records, families = [], dict[str, tuple[JointIntervals, list[dict[str, Any]]]]()
    for row in evaluate_measures(study, model, posterior.thin_draws(MAX_DRAWS), options):
        record = _build_labels(study, row, describe_measure_row(row, study, model, options))
        if reason := row.result.undefined_reason:
            record["note"] = f"Not given, because {reason}."
        else:
            record |= _summarize_row(study, row, is_skewed=not model.typical_is_mean)
        records.append(record)
        interval = [record.get(name, np.nan) for name in ("q2.5", "median", "q97.5")]
        if np.isfinite(interval).all():
            new_family = JointIntervals(is_ratio=row.measure.null_value == 1)
            family, members = families.setdefault(row.name, (new_family, []))
            family.add(row.result.draws, *interval)
            members.append(record)
    for family, members in families.values():
        for record, (low, high) in zip(members, family.compute_bounds(), strict=True):
            record |= {"joint_low": low, "joint_high": high}
    table = pd.DataFrame(records, columns=COLUMNS)
    table = table.astype({name: float for name in COLUMNS if name not in _NON_NUMERIC_COLUMNS})
    return table.assign(
        mcse=table["sd"] / diagnostics.min_ess_bulk**0.5,
        ess_bulk=diagnostics.min_ess_bulk,
        ess_tail=diagnostics.min_ess_tail,
        r_hat=diagnostics.max_r_hat,
    )


def _build_labels(study: Study, row: MeasureRow, description: str) -> dict[str, Any]:
    """Return the columns that identify `row`, whose measure has this `description`."""
    if row.start is None:
        meaning = f"{description} {format_at_time(study, row.time)}"
    else:
        meaning = f"{description}, {format_window(study, row.start, row.time)}"
    return {
        "name": row.name,
        "group": row.groups.group,
        "versus": row.groups.versus,
        "meaning": meaning,
        "words": description,
        "rests_on_prior": row.rests_on_prior,
        "time": row.time,
        "start": row.start,
        "extrapolated": row.is_extrapolated,
        "note": "",
    }


def _summarize_row(study: Study, row: MeasureRow, is_skewed: bool) -> dict[str, Any]:
    """Return the finite statistics of `row`, and the probability that an event time is reached."""
    measure, draws = row.measure, row.result.draws
    with np.errstate(over="ignore", invalid="ignore"):
        has_mean = measure.has_mean and bool(np.isfinite(draws).all())
        is_skewed = is_skewed or is_ratio_or_time(row.name)
        summary = summarize_draws(draws.clip(-_HUGE, _HUGE), is_skewed, has_mean)
    record: dict[str, Any] = {
        name: float(value) for name, value in summary.items() if abs(value) < _HUGE**0.9
    }
    if measure.null_value is not None and measure.is_two_sided:
        record["p_positive"] = compute_p_positive(draws, measure.null_value)
    if measure.is_event_time:
        record["p_reached"] = p_reached = float(np.mean(draws < np.inf))
        if p_reached < 1:
            end = f"{study.names.time} {format_time_value(row.time)}"
            record["note"] = (
                f"Not reached by {end}, with probability {_format_complement(p_reached)}."
            )
    return record


def _format_complement(probability: float) -> str:
    """Return 1 - `probability` to two decimals, and never as exactly 0 or 1."""
    if probability > 0.99:
        return "under 0.01"
    return "over 0.99" if probability < 0.01 else f"{max(1 - probability, 0.01):.2f}"
