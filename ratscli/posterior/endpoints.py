"""Outcomes of individual subjects: the time to an endpoint, and whether the response shrank."""

from typing import Any

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.posterior.subjects import compute_fitted_values, compute_mean_effects, label_subjects
from ratscli.sampling.posterior import Posterior

SURVIVAL_TOLERANCE = 1e-9  # within which a survival probability equals one half


def find_endpoint_times(study: Study, endpoint: float, start: float | None) -> pd.DataFrame:
    """Return the columns subject, group, time and reached, for each subject with measurements.

    The time is that of the first visit, from the time `start`, whose response is at or past
    `endpoint`. If there is none, "reached" is False and the time is that of the last visit.
    Raise InputError if `endpoint` is above the study's upper limit.
    """
    if endpoint > study.limits[1]:
        raise InputError(
            f"--endpoint {endpoint:g} is above the upper limit. Pass at most {study.limits[1]:g}."
        )
    measured_subjects = np.flatnonzero(study.row_counts)
    has_reached = study.has_reached(endpoint, start)
    event_time = pd.Series(study.time).where(has_reached).groupby(study.subject).min()
    last_time = pd.Series(study.time[study.last_row[measured_subjects]], measured_subjects)
    columns = {
        "subject": measured_subjects,
        "time": event_time.fillna(last_time).to_numpy(),
        "reached": event_time.notna().to_numpy(),
    }
    return label_subjects(study, pd.DataFrame(columns))


def estimate_survival(endpoint_times: pd.DataFrame) -> Any:
    """Return SciPy's Kaplan-Meier survival function for the "time" column of `endpoint_times`.

    A time is right-censored where the "reached" column is False.
    """
    from scipy import stats

    is_censored = ~endpoint_times["reached"]
    return stats.ecdf(stats.CensoredData.right_censored(endpoint_times["time"], is_censored)).sf


def _compute_median_survival(times: Floats, survival: Floats) -> float:
    """Return the first of `times` at which `survival` is at most one half, or NaN if none is.

    As in R's survival package, a step at exactly one half gives the midpoint of that step.
    """
    times_at_most_half = times[survival <= 0.5 + SURVIVAL_TOLERANCE]
    times_below_half = times[survival <= 0.5 - SURVIVAL_TOLERANCE]
    if len(times_below_half):
        return float((times_at_most_half[0] + times_below_half[0]) / 2)
    return float(times_at_most_half[0]) if len(times_at_most_half) else np.nan


def _has_shrunk(posterior: Posterior) -> Bools:
    """Return, per subject, whether its fitted curve ends below its level at the start."""
    study, start = posterior.study, posterior.model.groups.start
    fitted = compute_fitted_values(posterior, posterior.design, compute_mean_effects(posterior))
    response = posterior.model.scales.to_response(fitted)
    start_response = response.take(study.get_start_rows(start), mode="clip")
    if study.baseline and start is None:
        start_response = np.full_like(start_response, study.baseline.response)
    return (response[study.last_row] < start_response) & (study.row_counts > 0)


def count_group_outcomes(
    posterior: Posterior, study: Study, endpoint: float | None
) -> pd.DataFrame:
    """Return each group's counts of subjects: in all, that shrank, and that ended undetected.

    With an `endpoint`, add the count that reached it and the Kaplan-Meier median time to it.
    `study` has every measurement, including those that were excluded from `posterior`.
    """
    is_measured = study.row_counts > 0
    groups = study.subject_group[is_measured]
    indicators: dict[str, Floats | Bools] = {
        "subjects": np.ones(is_measured.sum()),
        "shrank": _has_shrunk(posterior)[is_measured],
        "below_limit": study.censored_side[study.last_row[is_measured]] < 0,
    }
    table = pd.DataFrame({"group": posterior.group_labels})
    for column, indicator in indicators.items():
        table[column] = np.bincount(groups, indicator, len(table)).astype(int)
    if endpoint is None:
        return table
    by_group = find_endpoint_times(study, endpoint, posterior.model.groups.start).groupby(groups)
    curves = [estimate_survival(group_times) for _, group_times in by_group]
    medians = [_compute_median_survival(curve.quantiles, curve.probabilities) for curve in curves]
    return table.assign(reached=by_group["reached"].sum().to_numpy(), km_median=medians)
