"""Predictions for the population, for a new subject, and for subjects with data.

Each `predict_*` function returns a table with one row for each curve and time, in the response's
units. Its `requested_times` are those of --at; None stands for the study's schedule.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list, format_quoted_list, quote_text
from ratscli.data.column_patterns import normalize_name
from ratscli.data.study import Study, find_nearest_visit
from ratscli.model.design import Design
from ratscli.model.model import Model
from ratscli.model.quantities.estimands import compute_group_curve
from ratscli.model.specification.identifiability import require_no_replicates
from ratscli.posterior.conditioning.conditioner import Conditioner, SubjectPosterior
from ratscli.posterior.subjects import concatenate_columns, label_subjects
from ratscli.posterior.summaries import summarize_draws
from ratscli.sampling.posterior import Posterior

MAX_TIME_COUNT = 1000  # distinct times in one request
MAX_PREDICTION_COUNT = 5_000_000  # rows of one table
DEFAULT_TIME_COUNT = 5  # evenly spaced times, for a study without a schedule
_COLUMNS = ["kind", "subject", "group", "time", "mean", "sd", "q2.5", "median", "q97.5"]
_PROGRESS_LABEL = "Predicting"


def predict_groups(
    posterior: Posterior, requested_times: Sequence[float] | None, estimand: str = "typical"
) -> pd.DataFrame:
    """Predict each group's curve for `estimand`, and a new subject's measurement in new clusters.

    The measurement is left out at times where the model defines no residual.
    """
    model, groups = posterior.model, np.arange(posterior.model.groups.count)
    times = _resolve_times(posterior, requested_times, len(groups))
    tables = []
    for group, label in enumerate(posterior.group_labels):
        curve = compute_group_curve(posterior.study, model, posterior.draws, group, times, estimand)
        labels = {"kind": "population", "group": label, "time": times}
        tables.append(pd.DataFrame(labels | _summarize_response(posterior.design, curve)))
    measurable_times = times[model.residuals.is_defined_at(times)]
    if len(measurable_times):
        conditioner = Conditioner.from_posterior(posterior)
        tables.append(_predict_new_subjects(conditioner, groups, {}, measurable_times))
    return _finalize_table(posterior.study, pd.concat(tables).assign(subject=None))


def predict_in_clusters(
    posterior: Posterior, labels: Sequence[str], requested_times: Sequence[float] | None
) -> pd.DataFrame:
    """Predict a new subject's measurement in each fitted cluster of `labels`, for each group in it.

    Raise InputError if a label is unknown or ambiguous.
    """
    study = posterior.study
    times = _resolve_times(posterior, requested_times, len(labels))
    require_residuals_defined(posterior.model, times)
    conditioner = Conditioner.from_posterior(posterior)
    tables = []
    for label in dict.fromkeys(labels):
        column, code = _find_cluster(posterior, label)
        factor = study.get_cluster(column)
        groups = np.unique(study.subject_group[factor.codes == code])
        table = _predict_new_subjects(conditioner, groups, {column: code}, times)
        table = _finalize_table(study, table.assign(subject=None))
        tables.append(table.assign(cluster=f"{column} {factor.levels[code]}"))
    return pd.concat(tables, ignore_index=True)


def predict_fitted_subjects(
    posterior: Posterior, labels: Sequence[str], requested_times: Sequence[float] | None
) -> pd.DataFrame:
    """Predict measurements of the fitted subjects `labels`; raise InputError for an unknown one.

    Without `requested_times`, predict the scheduled visits that each subject missed, if any.
    """
    study = posterior.study
    subject_indices = study.subjects.get_indexer(labels)
    if (subject_indices < 0).any():
        unknown_label = labels[int(subject_indices.argmin())]
        raise InputError(
            f"The fit has no {study.names.subject} {unknown_label!r}. It has: "
            f"{format_list([*study.subjects], 8)}. For a subject outside the fit, use --given."
        )
    subject_mask = np.bincount(subject_indices, minlength=len(study.subjects)) > 0
    times = _resolve_times(posterior, requested_times, int(subject_mask.sum()))
    require_residuals_defined(posterior.model, times)
    blocks = Conditioner.from_posterior(posterior).iter_fitted_subjects(
        _PROGRESS_LABEL, subject_mask
    )
    table = _summarize_measurements(study, blocks, times)
    if requested_times is None:
        selected = study.select_subjects(subject_mask)
        table = table[_find_missed_visits(selected, times, study.median_interval).ravel()]
    return _finalize_table(study, table.assign(kind="subject"))


def predict_given_subjects(
    posterior: Posterior, given: Study, requested_times: Sequence[float] | None
) -> pd.DataFrame:
    """Predict measurements of the subjects of `given`, which were not fitted, from their data.

    Without `requested_times`, predict the scheduled visits that each subject lacks, if any.
    """
    study, model = posterior.study, posterior.model
    times = _resolve_times(posterior, requested_times, len(given.subjects))
    if model.residuals.is_serial:
        require_no_replicates(given)
    require_residuals_defined(model, np.append(given.distinct_times, times))
    design = Design(model, _recode_clusters(given, study))
    blocks = Conditioner.from_posterior(posterior).iter_new_subjects(design, _PROGRESS_LABEL)
    table = _summarize_measurements(given, blocks, times)
    if requested_times is None:
        table = table[_find_missed_visits(given, times, study.median_interval).ravel()]
    return _finalize_table(study, table.assign(kind="subject"))


def require_residuals_defined(model: Model, times: Floats) -> None:
    """Raise InputError if `model` defines no residual, and so no measurement, at one of `times`."""
    unscheduled_times = times[~model.residuals.is_defined_at(times)]
    if len(unscheduled_times):
        schedule = ", ".join(f"{time:g}" for time in model.residuals.schedule)
        raise InputError(
            f"This model defines measurements only at the scheduled times ({schedule}), "
            f"not at {unscheduled_times[0]:g}. birats-ar1 takes any time."
        )


def _resolve_times(
    posterior: Posterior, requested_times: Sequence[float] | None, curve_count: int
) -> Floats:
    """Return the distinct `requested_times`, or else the schedule, or else an even grid.

    Raise InputError if they are invalid, or too many to predict for `curve_count` curves.
    """
    scales = posterior.model.scales
    if requested_times is not None:
        times = pd.unique(np.atleast_1d(np.asarray(requested_times, dtype=float)))
    elif (schedule := posterior.model.residuals.get_planned_times(posterior.study)) is not None:
        times = schedule
    else:
        times = np.linspace(scales.first_time, scales.last_time, DEFAULT_TIME_COUNT)
    if not 1 <= len(times) <= MAX_TIME_COUNT or not np.isfinite(times).all():
        raise InputError(f"Give --at from 1 to {MAX_TIME_COUNT:,} finite times.")
    scales.check_times(times)
    if curve_count * len(times) > MAX_PREDICTION_COUNT:
        raise InputError(
            f"That is over {MAX_PREDICTION_COUNT:,} predictions. Give --at fewer times."
        )
    return times


def _find_cluster(posterior: Posterior, label: str) -> tuple[str, int]:
    """Return the column name and the code of the cluster `label`, such as "c1" or "cage=c1".

    Raise InputError unless exactly one cluster column of the fit has that label.
    """
    if not posterior.model.clusters:
        raise InputError("This fit has no clusters. Fit again with --cluster.")
    factors = [*map(posterior.study.get_cluster, posterior.model.clusters.names)]
    matches = [
        (factor.name, factor.levels.index(level))
        for factor in factors
        if (level := label.removeprefix(f"{factor.name}=")) in factor.levels
    ]
    if len(matches) > 1:
        raise InputError(f"Two columns have a {quote_text(label)}. Write {matches[0][0]}={label}.")
    if not matches:
        valid_labels = "; ".join(
            f"{factor.name} has {format_quoted_list(factor.levels, 8)}" for factor in factors
        )
        raise InputError(
            f"The fit has no cluster {quote_text(label)}: {valid_labels}. "
            "For a new one, leave out --cluster."
        )
    return matches[0]


def _recode_clusters(given: Study, fitted: Study) -> Study:
    """Return `given` with the cluster factors of `fitted`, matched by column name and label.

    A subject gets code -1 where its label is new, or where `given` lacks the column.
    """
    labels_by_column = {
        normalize_name(factor.name): np.array(factor.levels, dtype=object)[factor.codes]
        for factor in given.clusters
    }
    missing_labels = np.full(len(given.subjects), None)
    factors = []
    for factor in fitted.clusters:
        labels = labels_by_column.get(normalize_name(factor.name), missing_labels)
        factors.append(replace(factor, codes=pd.Index(factor.levels).get_indexer(labels)))
    return replace(given, clusters=tuple(factors))


def _predict_new_subjects(
    conditioner: Conditioner, groups: Ints, cluster_codes: dict[str, int], times: Floats
) -> pd.DataFrame:
    """Summarize the measurements at `times` of one subject without data in each of `groups`.

    `cluster_codes` gives their fitted cluster by column name. In other columns it is a new one.
    """
    model, study = conditioner.model, conditioner.design.study
    new_study = replace(
        study.select_rows(np.zeros(0, dtype=int)),
        subjects=pd.Index(groups),
        subject_group=groups,
        clusters=tuple(
            replace(factor, codes=np.full(len(groups), cluster_codes.get(factor.name, -1)))
            for factor in study.clusters
        ),
    )
    covariates = None
    if model.covariates:
        # A new subject's covariates are unknown, so each draw takes those of a random fitted row.
        rng = np.random.default_rng([conditioner.seed, 1])
        rows = rng.integers(len(study.time), size=conditioner.draw_count)
        covariates = conditioner.design.matrices.covariates[rows]
    blocks = conditioner.iter_new_subjects(Design(model, new_study), _PROGRESS_LABEL)
    return _summarize_measurements(new_study, blocks, times, covariates).assign(kind="new")


def _find_missed_visits(study: Study, schedule: Floats, visit_interval: float) -> Bools:
    """Return [subject, visit]: whether `study` lacks a measurement near that time of `schedule`.

    Near is within half of `visit_interval`. A subject that missed no visit is True throughout.
    """
    is_missed = np.ones((len(study.subjects), len(schedule)), dtype=bool)
    visit = find_nearest_visit(schedule, study.time)
    is_on_time = abs(schedule[visit] - study.time) <= visit_interval / 2
    is_missed[study.subject[is_on_time], visit[is_on_time]] = False
    is_missed[~is_missed.any(1)] = True
    return is_missed


def _summarize_response(design: Design, draws: Floats, has_mean: bool = True) -> dict[str, Floats]:
    """Summarize standardized `draws` over their last axis, in the units and limits of `design`."""
    model = design.model
    response = model.scales.to_response(draws)
    if model.censoring and model.censoring.clips_predictions:
        response = response.clip(*design.study.limits)
    return summarize_draws(response, not model.typical_is_mean, has_mean)


def _summarize_measurements(
    study: Study,
    blocks: Iterable[SubjectPosterior],
    times: Floats,
    covariates: Floats | None = None,
) -> pd.DataFrame:
    """Return a row that summarizes the predicted measurement for each subject and each of `times`.

    The subjects of `blocks` are sorted and labeled as in `study`. For subjects without data,
    `covariates` may give encoded values [draw, column].
    """
    parts = []
    for subject_posterior in blocks:
        design, subjects = subject_posterior.conditioner.design, subject_posterior.block.subjects
        # The exp of a Student-t has no mean.
        has_mean = not (design.model.scales.log and design.model.tails)
        for time in times:
            measurements = subject_posterior.draw_measurement(time, covariates)
            summary = _summarize_response(design, measurements, has_mean)
            parts.append({"subject": subjects, "time": np.full(len(subjects), time), **summary})
    return label_subjects(study, concatenate_columns(parts))


def _finalize_table(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Order the columns of `table`, and mark times outside their group's range in `study`."""
    table = table.reset_index(drop=True)
    group = pd.Index(study.groups).get_indexer(table["group"]) if study.groups else 0
    first_time, last_time = (times[group] for times in study.group_time_ranges)
    is_extrapolated = (table["time"] < first_time) | (table["time"] > last_time)
    return table[_COLUMNS].assign(extrapolated=is_extrapolated, estimate=table["estimate"])
