"""Choose between the response and its log, by the marginal likelihood of a working model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ratscli.common.arrays import Bools
from ratscli.common.errors import InputError
from ratscli.common.options import AUTO
from ratscli.data.study import Factor, Study
from ratscli.model.design import Design
from ratscli.model.scales import get_clipped_response
from ratscli.model.specification.build import build_model
from ratscli.selection.outliers import ScreeningResult, screen_outliers
from ratscli.selection.working_model import subsample_subjects

# Of the responses. So few negative values may be typing errors, or due to subtracting a blank.
MAX_NEGATIVE_SHARE = 0.05
MIN_LOG_BAYES_FACTOR = 5  # in favor of the log, from which it is chosen

ScaleReason = Literal["evidence", "score", "negative", "mostly_zero"]


@dataclass(frozen=True)
class ScaleChoice:
    use_log: bool
    reason: ScaleReason
    is_outlier: Bools | None = None  # per row on that scale, if the choice screened every row


def choose_scale(study: Study, exclude_outliers: bool = True) -> ScaleChoice:
    """Return the log scale if it fits the positive responses of `study` clearly better.

    The log is not considered for a small score, or for a response that can be negative.
    """
    if study.is_score:
        return ScaleChoice(False, "score")
    is_change_from_zero = study.baseline and study.baseline.response == 0
    max_negative_share = 0 if is_change_from_zero else MAX_NEGATIVE_SHARE
    if np.mean(get_clipped_response(study) < 0) > max_negative_share:
        return ScaleChoice(False, "negative")
    if (subset := _select_positive_responses(study)) is None:
        return ScaleChoice(False, "mostly_zero")
    subset = subset.select_subjects(subsample_subjects(subset))
    is_complete = len(subset.time) == len(study.time)
    if not is_complete:  # a covariate may be constant in the subset
        subset = replace(subset, covariates=subset.covariates[[]])
    raw, log = (screen_default_model(subset, flag, exclude_outliers) for flag in (False, True))
    use_log = bool(log.log_evidence - raw.log_evidence > MIN_LOG_BAYES_FACTOR)
    chosen = log if use_log else raw
    return ScaleChoice(use_log, "evidence", chosen.is_outlier if is_complete else None)


def screen_default_model(study: Study, use_log: bool, exclude_outliers: bool) -> ScreeningResult:
    """Return the outliers and the evidence of `study` under the default model, without clusters.

    The user's model options are ignored, so that they cannot change the scale or the outliers.
    """
    study = replace(study, clusters=())
    model = build_model(study, {"variant": AUTO}, use_log=use_log)
    return screen_outliers(Design(model, study), exclude_outliers)


def _select_positive_responses(study: Study) -> Study | None:
    """Return the positive responses of the subjects that have them at two visits or more.

    Groups that are left empty are dropped. Return None if too little remains to fit.
    """
    subset = study.select_rows(get_clipped_response(study) > 0)
    if len(subset.time) == len(study.time):
        return study
    subset = subset.select_subjects(subset.visit_counts > 1)
    if len(subset.subjects) < 3 or np.ptp(subset.response) == 0:
        return None
    remaining_groups, subject_group = np.unique(subset.subject_group, return_inverse=True)
    labels = tuple(map(str, remaining_groups))
    factors = (Factor("group", labels, np.arange(len(labels))),)
    return replace(subset, subject_group=subject_group, groups=labels, factors=factors)


def require_positive_response(study: Study, reason: str, remedy: str) -> None:
    """Raise InputError if an uncensored response is zero or less, since it has no log.

    The message starts with the `reason` for taking the log, and ends with `remedy`.
    """
    names, response = study.names, get_clipped_response(study)
    if len(rows := np.flatnonzero(response <= 0)):
        value = "0 or less" if response.min() < 0 else "0"
        subject, time = study.subjects[study.subject[rows[0]]], study.time[rows[0]]
        raise InputError(
            f"{reason}, but {names.response} is {value} in {len(rows):,} of {len(response):,} "
            f"measurements, first for {names.subject} {subject} at {names.time} {time:g}. What "
            f"does that mean? If not measured, pass --missing 0. {remedy}"
        )
