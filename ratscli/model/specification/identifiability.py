"""Check that a study's design determines a model. Otherwise the prior would silently decide."""

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_list
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.specification.growth import format_exclusion_options
from ratscli.model.terms.covariates import Covariates

MAX_UNSTRUCTURED_VISITS = 20


def require_no_replicates(study: Study) -> None:
    """Raise InputError if a subject has two measurements at one time."""
    if len(rows := np.flatnonzero(study.is_same_visit)):
        subject, time = study.subjects[study.subject[rows[0]]], study.time[rows[0]]
        raise InputError(
            f"{study.names.subject} {subject} has replicates at {study.names.time} {time:g}, which "
            "make a covariance over time singular. Average the replicates, or use birats-mvn."
        )


def require_estimable_covariance(study: Study) -> None:
    """Raise InputError unless `study` determines an unstructured covariance between its visits.

    That covariance is a regression of each visit on all earlier ones, so the nth visit needs
    n + 1 subjects.
    """
    if (times := study.schedule) is None:
        raise InputError(
            "An unstructured covariance needs a schedule of visits that subjects share, and these "
            "are seen at times of their own. Use --variant birats-ar1, or --residuals ar1."
        )
    if not 3 <= len(times) <= MAX_UNSTRUCTURED_VISITS:
        raise InputError(
            f"An unstructured covariance takes from 3 to {MAX_UNSTRUCTURED_VISITS} scheduled "
            f"visits, and this study has {len(times)}. Use --variant birats-ar1, or "
            "--residuals ar1."
        )
    subject_counts = np.bincount(np.searchsorted(times, study.time))
    if len(sparse_visits := np.flatnonzero(subject_counts < np.arange(len(times)) + 2)):
        visit = sparse_visits[0]
        alternative = f", or end the study with --to {times[visit - 1]:.10g}" if visit > 2 else ""
        raise InputError(
            f"An unstructured covariance needs {visit + 2} subjects at {study.names.time} "
            f"{times[visit]:.10g}, to relate it to the earlier visits, and this study has "
            f"{subject_counts[visit]}. Use --residuals ar1{alternative}."
        )


def require_group_follow_up(study: Study, start: float | None) -> None:
    """Raise InputError if a group has a single visit, or none after the treatment's `start`."""
    first, last = study.group_time_ranges
    is_unfollowed = last <= (first if start is None else np.maximum(first, start))
    if not study.groups or not is_unfollowed.any():
        return
    labels = [study.groups[group] for group in np.flatnonzero(is_unfollowed)]
    remedy = format_exclusion_options(study, is_unfollowed[study.subject_group])
    raise InputError(
        f"{study.names.group} {format_list(labels)} has no measurement after {study.names.time} "
        f"{last[is_unfollowed].max():g}, which is too few times to show a change. "
        f"Fit the other groups with {remedy}."
    )


def require_estimable_coefficients(design: Design) -> None:
    """Raise InputError unless the unpenalized columns of X have full rank in every group.

    The covariates' columns, which groups share, must have full rank after the curves are removed.
    """
    model, study = design.model, design.study
    covariate_count = len(model.covariates.linear_coefficients) if model.covariates else 0
    curve_count = design.matrices.X.shape[1] - covariate_count
    rank = curve_count - model.curve.penalized_count
    curve, covariates = slice(rank), slice(curve_count, None)
    residual_cross, total = np.zeros((covariate_count, covariate_count)), np.zeros(covariate_count)
    for group, X in enumerate(design.split_by_group(design.matrices.X)):
        cross = X.T @ X
        if np.linalg.matrix_rank(cross[curve, curve], rtol=1e-11, hermitian=True) < rank:
            subject = f"{study.names.group} {study.groups[group]}" if study.groups else "The study"
            remedy = "" if rank == 2 else " Use --curve smooth, which needs only two."
            raise InputError(
                f"{subject} is measured at too few times for a {model.curve.shape} curve.{remedy}"
            )
        mixed = cross[curve, covariates]
        explained = mixed.T @ np.linalg.solve(cross[curve, curve], mixed)
        residual_cross += cross[covariates, covariates] - explained
        total += np.diag(cross)[covariates]
    if model.covariates:
        _require_no_collinearity(
            study, model.covariates, residual_cross / np.sqrt(np.outer(total, total))
        )


def _require_no_collinearity(study: Study, covariates: Covariates, cross: Floats) -> None:
    """Raise InputError, naming the first covariate that the earlier ones or the curves determine.

    `cross` is the cross-product of the covariates' columns after the curves are regressed out,
    relative to that before.
    """
    coefficients = covariates.linear_coefficients
    for index, (_, covariate, effect) in enumerate(coefficients):
        eigenvalues, eigenvectors = np.linalg.eigh(cross[: index + 1, : index + 1])
        if eigenvalues[0] > 1e-9:
            continue
        name = covariate.column
        if effect:
            raise InputError(
                f"Too few subjects with two visits differ in {name!r} to tell its effect on "
                "growth from the others. Leave it out."
            )
        involved = np.flatnonzero(abs(eigenvectors[:, 0]) > 1e-4).tolist()
        partners = sorted({coefficients[j].covariate.column for j in involved} - {name})
        curve_columns = repr(study.names.time) + (
            f" or {study.names.group!r}" if study.groups else ""
        )
        raise InputError(
            f"The covariate {name!r} is collinear with "
            f"{' and '.join(map(repr, partners)) or curve_columns}, so their effects cannot be "
            "told apart. Leave one out."
        )
