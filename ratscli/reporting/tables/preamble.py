"""The preamble of a fit's output: short descriptions of the data, the model and the priors."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ratscli.common.arrays import Bools
from ratscli.common.terminal import prevent_line_breaks
from ratscli.data.study import Study
from ratscli.model.model import Model
from ratscli.reporting.tables.document import DefinitionList
from ratscli.reporting.tables.study_record import build_study_record
from ratscli.reporting.wording.formulas import format_equation, format_lme4_formula
from ratscli.reporting.wording.limits import describe_limits
from ratscli.reporting.wording.model_description import (
    count_renumbered_clusters,
    describe_model,
    describe_prior_locations,
)
from ratscli.reporting.wording.numbers import format_count, format_input_number


def format_sample_size(study: Study) -> str:
    """Return text such as '30 subjects', or '40 subjects in 4 groups'."""
    subjects = format_count(len(study.subjects), "subject")
    if not study.groups:
        return subjects
    return f"{subjects} in {format_count(len(study.groups), 'group')}"


def format_data_summary(study: Study) -> str:
    """Return text such as '30 subjects, 148 measurements of weight, day 8 to 36, 2 missing'."""
    names, times = study.names, study.distinct_times
    subjects = format_sample_size(study)
    if study.groups:
        subjects += f" by {names.group}"
    measurements = f"{format_count(len(study.time), 'measurement')} of {names.response}"
    period = f"{names.time} {format_input_number(times[0])} to {format_input_number(times[-1])}"
    if study.first_date:
        period += f" from {study.first_date}"
    clauses = [subjects, measurements, period]
    if study.missing_count:
        clauses.append(f"{study.missing_count:,} missing")
    for side, description in describe_limits(study).items():
        clauses.append(f"{(study.censored_side == side).sum():,} {description}")
    return ", ".join(clauses)


def prevent_breaks_in_clauses(equation: str) -> str:
    """Return `equation` with no-break spaces, so that it wraps only after a semicolon."""
    return "; ".join(prevent_line_breaks(clause) for clause in equation.split("; "))


def format_prior_summary(study: Study, model: Model) -> str:
    """Return the source of the priors of `model`, then each one as 'name ~ distribution'.

    A prior on a quantity that depends on time is followed by the time at which it applies.
    """
    time_phrases = describe_prior_locations(study, model)
    statements = [
        prevent_line_breaks(f"{name} ~ {prior} {time_phrases.get(name, '')}".strip())
        for name, prior in model.priors.named.items()
    ]
    return f"{model.priors.source}: {', '.join(statements)}"


def list_finding_items(findings: Sequence[str]) -> list[tuple[str, str]]:
    """Return a (label, text) item for the `findings` of model selection, if there are any."""
    return [("Found", "; ".join(findings))] if findings else []


def list_exclusion_items(study: Study) -> list[tuple[str, str]]:
    """Return a (label, text) item for the values excluded on reading `study`, if there are any."""
    return [("Left out", study.left_out_description)] if study.left_out else []


def build_preamble(
    study: Study, model: Model, findings: Sequence[str], has_model_line: bool = True
) -> DefinitionList:
    """Return lines on `study`, on `model` if `has_model_line`, and on the selection's `findings`.

    The layout of the data is stated unless it is long, and the priors unless they are automatic.
    """
    items = []
    if not study.layout.startswith("long"):
        items.append(("Read", study.layout))
    items.append(("Data", format_data_summary(study)))
    items += list_exclusion_items(study)
    if has_model_line:
        items.append(("Model", describe_model(study, model)))
    items += list_finding_items(findings)
    if model.priors.source != "auto":
        items.append(("Priors", format_prior_summary(study, model)))
    return DefinitionList(items)


def build_preamble_record(
    study: Study, model: Model, findings: Sequence[str], is_outlier: Bools
) -> dict[str, Any]:
    """Return the `variant`, `data`, `model` and `priors` items of JSON output.

    `is_outlier` marks the measurements of `study` that are excluded from the fit.
    """
    priors, data = model.priors, build_study_record(study)
    if model.clusters:
        data["clusters"] |= count_renumbered_clusters(study, model.clusters)
    return {
        "variant": model.variant,
        "data": data | {"set_aside": int(is_outlier.sum())},
        "model": {
            "equation": format_equation(model),
            "lme4": format_lme4_formula(study, model),
            "curve": {"kind": model.curve.shape, "knots": list(model.curve.knots)},
            "subject_curve": model.subjects.shape,
            "log": study.log,
            "scale": "log" if model.scales.log else "response",
            "found": list(findings),
            "mean_time": model.scales.mean_time,
            "control": study.groups[model.groups.control] if study.groups else None,
        },
        "priors": {
            "source": priors.source,
            "effects_at": priors.effect_time,
            "distributions": {name: asdict(prior) for name, prior in priors.named.items()},
        },
    }
