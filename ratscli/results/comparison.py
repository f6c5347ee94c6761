"""Rank fits of one study by their leave-one-out expected log predictive density (elpd)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratscli.common.arguments import require_type
from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.factor_codes import factorize_rows
from ratscli.common.options import format_option_arguments
from ratscli.data.study import Study
from ratscli.model.lines import fit_subject_lines
from ratscli.model.scales import get_modelled_response
from ratscli.model.terms.clusters import split_nested_and_crossed
from ratscli.posterior.leave_one_out import LeaveOneOutResult, compute_leave_one_out
from ratscli.reporting.wording.model_description import format_model_label
from ratscli.results.fit import Fit

MIN_CLUSTER_COUNT = 8  # of a cluster column, for its clusters to be preferred as the unit
MIN_DRAWS = 25  # which leave five for the tail that PSIS smooths
MIN_CLEAR_DIFFERENCE_Z = 2  # standard errors by which a fit's elpd is clearly worse than the best


@dataclass(frozen=True, eq=False)
class Comparison:
    """Fits of one study, ranked by how well they predict a unit that was left out.

    Attributes:
        fits: The fits, best first.
        table: A data frame with a row for each fit, in that order. `elpd` is its score,
            `elpd_diff` its distance from the best, and `clearly_worse` whether that is clear.
        unit: What was left out in turn: "subject", or the name of a cluster column.
    """

    fits: list[Fit]
    table: pd.DataFrame
    least_squares_r: float | None  # of subjects' least-squares slopes and levels at the mean time
    notes: list[str]
    unit: str
    units: int  # how many were scored

    @property
    def ok(self) -> bool:
        """Whether the chains of every fit converged."""
        return bool(self.table["ok"].all())


class Alignment(NamedTuple):
    """The indices, in one fit's study, of the first fit's subjects and rows."""

    subjects: Ints
    rows: Ints


def compare(fits: Sequence[Fit], labels: Sequence[str] | None = None) -> Comparison:
    """Rank fits of the same data, by leaving out each subject or cluster in turn.

    Where importance sampling is unreliable for a unit, the model is refitted without that unit.

    Args:
        fits: At least two fits of the same measurements.
        labels: A name for each fit. The default describes its model.

    Returns:
        The comparison, with the best fit first.

    Raises:
        InputError: The fits are of different data, or one has too few draws.
    """
    require_type("compare", fits, Sequence[Fit], "a list of fits")
    if len(fits) < 2:
        raise InputError("A comparison needs at least two fits or two variants.")
    labels = _make_labels_distinct(fits, labels or [format_model_label(fit.model) for fit in fits])
    _require_enough_draws(fits, labels)
    study = fits[0].study
    alignments = [
        _align_study(fit.study, study, label) for fit, label in zip(fits, labels, strict=True)
    ]
    aligned_fits = [*zip(fits, alignments, strict=True)]
    is_excluded = np.any(
        [fit.is_outlier[alignment.rows] for fit, alignment in aligned_fits], axis=0
    )
    unit_name, unit = _choose_unit(aligned_fits)
    loos = [_score_fit(fit, alignment, unit, is_excluded) for fit, alignment in aligned_fits]
    scored_units = np.unique(unit[study.subject[~is_excluded]])
    elpd = np.array([loo.elpd[scored_units] for loo in loos])  # [fit, unit]
    ranking = np.argsort(-elpd.sum(1), kind="stable")
    critical_value = _get_critical_value(unit_name, len(scored_units))
    notes, rows = [*study.notes, *_describe_scoring(study, unit_name, unit, is_excluded)], []
    for index in ranking:
        fit, label, loo = fits[index], labels[index], loos[index]
        rows.append(_build_row(fit, label, loo, elpd[index], elpd[ranking[0]], critical_value))
        if not fit.diagnostics.ok:
            notes.append(f"{label}: {fit.diagnostics.verdict}")
        if loo.unconverged_refit_count:
            notes.append(f"{label}: {loo.unconverged_refit_count} refits did not converge.")
    return Comparison(
        fits=[fits[index] for index in ranking],
        table=pd.DataFrame(rows),
        least_squares_r=_compute_least_squares_correlation(fits[0]),
        notes=notes,
        unit=unit_name,
        units=len(scored_units),
    )


def _make_labels_distinct(fits: Sequence[Fit], labels: Sequence[str]) -> list[str]:
    """Return `labels`, with equal ones extended by the options that differ, or by a number."""
    extended = []
    for fit, label in zip(fits, labels, strict=True):
        peers = [
            other for other, other_label in zip(fits, labels, strict=True) if other_label == label
        ]
        arguments = [
            argument
            for name, value in fit.options.items()
            if name != "variant" and any(peer.options.get(name) != value for peer in peers)
            for argument in format_option_arguments(
                name, "own" if isinstance(value, Mapping) else value
            )
        ]
        extended.append(" ".join([label, *arguments]))
    return [
        f"{label} (fit {number})" if extended.count(label) > 1 else label
        for number, label in enumerate(extended, 1)
    ]


def _require_enough_draws(fits: Sequence[Fit], labels: Sequence[str]) -> None:
    """Raise InputError if one of `fits` has too few draws for importance sampling."""
    for fit, label in zip(fits, labels, strict=True):
        if fit.diagnostics.draws < MIN_DRAWS:
            raise InputError(
                f"{label} has {fit.diagnostics.draws} draws, and a comparison needs "
                f"{MIN_DRAWS}. Fit again with more --draws."
            )


def _align_study(study: Study, reference: Study, label: str) -> Alignment:
    """Return where `study` has each subject and row of `reference`.

    Raise InputError, naming `label`, unless the two hold the same measurements.
    """
    subjects = study.subjects.get_indexer(reference.subjects)
    if len(study.subjects) == len(subjects) and (subjects >= 0).all():
        has_censoring = study.is_censored.any() or reference.is_censored.any()
        order = np.lexsort((study.response, study.time, study.subject))
        reference_order = np.lexsort(
            (reference.response, reference.time, subjects[reference.subject])
        )
        if (
            (study.limits == reference.limits or not has_censoring)
            and np.array_equal(study.subject[order], subjects[reference.subject][reference_order])
            and np.array_equal(study.time[order], reference.time[reference_order])
            and np.array_equal(study.response[order], reference.response[reference_order])
        ):
            return Alignment(subjects, order[np.argsort(reference_order)])
    raise InputError(
        f"{label} is a fit of different data: its subjects, times, responses or limits "
        "differ from the first fit's, so their elpd cannot be compared."
    )


def _choose_unit(aligned_fits: Sequence[tuple[Fit, Alignment]]) -> tuple[str, Ints]:
    """Return the name of the unit to leave out, and its code for each of the first fit's subjects.

    That is the largest nested clusters of which there are enough, else the smallest, else subjects.
    """
    candidates: list[tuple[str, Ints]] = []
    for fit, alignment in aligned_fits:
        if clusters := fit.model.clusters:
            levels = clusters.get_levels(fit.study)
            for index in split_nested_and_crossed(levels)[0]:
                codes = factorize_rows(levels[index].codes[alignment.subjects])
                candidates.append((clusters.names[levels[index].column], codes))
    if not candidates:
        return "subject", np.arange(len(aligned_fits[0][1].subjects))
    candidates.sort(key=lambda candidate: candidate[1].max())
    numerous = [(name, codes) for name, codes in candidates if codes.max() + 1 >= MIN_CLUSTER_COUNT]
    return numerous[0] if numerous else candidates[-1]


def _score_fit(fit: Fit, alignment: Alignment, unit: Ints, is_excluded: Bools) -> LeaveOneOutResult:
    """Return the elpd of each `unit` under `fit`, on the rows that no fit excluded.

    `unit` and `is_excluded` are in the order of the first fit's subjects and rows.
    """
    scored_study = fit.study.select_rows(np.sort(alignment.rows[~is_excluded]))
    return compute_leave_one_out(
        fit.posterior, unit[np.argsort(alignment.subjects)], fit.options, scored_study
    )


def _get_critical_value(unit_name: str, unit_count: int) -> float:
    """Return how many standard errors make a difference clear: a t quantile, for few clusters."""
    from scipy.special import ndtr, stdtrit

    if unit_name == "subject":
        return MIN_CLEAR_DIFFERENCE_Z
    return float(stdtrit(unit_count - 1, ndtr(MIN_CLEAR_DIFFERENCE_Z)))


def _build_row(
    fit: Fit,
    label: str,
    loo: LeaveOneOutResult,
    elpd: Floats,
    best_elpd: Floats,
    critical_value: float,
) -> dict[str, Any]:
    """Return the table row of `fit`, from its `elpd` and the best fit's, each given per unit."""
    deficit = best_elpd - elpd
    deficit_error = _compute_error_of_sum(deficit)
    return {
        "label": label,
        "variant": fit.model.variant,
        "elpd": elpd.sum(),
        "se": _compute_error_of_sum(elpd),
        "elpd_diff": 0.0 - deficit.sum(),  # so that the best fit has 0, and not -0
        "dse": deficit_error,
        "mcse": np.sqrt((loo.mcse**2).sum()),
        "clearly_worse": bool(deficit.sum() > max(1, critical_value * deficit_error)),
        "refits": int(loo.is_refitted.sum()),
        "ok": fit.diagnostics.ok and not loo.unconverged_refit_count,
    }


def _compute_error_of_sum(values: Floats) -> float:
    """Return the standard error of the sum of independent `values`."""
    return float(np.sqrt(len(values)) * values.std(ddof=1))


def _describe_scoring(study: Study, unit_name: str, unit: Ints, is_excluded: Bools) -> list[str]:
    """Return notes on the rows that are not scored, and on any group that has a single unit."""
    notes = []
    if is_excluded.any():
        notes.append(f"No model is scored on the values that one excluded: {is_excluded.sum():,}.")
    if study.groups and pd.Series(unit[study.subject]).groupby(study.group).nunique().min() == 1:
        notes.append(
            f"A group has only one {unit_name}, whose score therefore rests on the priors."
        )
    return notes


def _compute_least_squares_correlation(fit: Fit) -> float | None:
    """Return the correlation of subjects' least-squares slopes and levels at the mean time."""
    response = get_modelled_response(fit.study)
    lines = fit_subject_lines(fit.study, response, fit.model.scales.mean_time)
    correlation = pd.DataFrame(lines).corr(min_periods=3).iloc[0, 1]
    return float(correlation) if np.isfinite(correlation) else None
