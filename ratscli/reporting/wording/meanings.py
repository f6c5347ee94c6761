"""The `meaning` of each row of a fit's table, in the user's own names."""

from collections.abc import Sequence
from typing import NamedTuple

from ratscli.data.study import Study
from ratscli.model.curves.sigmoid import PARAMETER_NAMES, SigmoidCurve
from ratscli.model.factorial import INTERACTION, MAIN_EFFECT, GroupComparison
from ratscli.model.model import Model
from ratscli.model.quantities.quantity import Quantity
from ratscli.reporting.wording.phrases import (
    format_at_time,
    format_gain,
    format_response_name,
    format_window,
    get_time_unit,
)

SIGMOID_EFFECT_NAMES = ("log asymptote", "log rate", "inflection")


class EffectName(NamedTuple):
    full: str
    short: str


def describe_quantities(study: Study, model: Model, quantities: Sequence[Quantity]) -> list[str]:
    """Return the meaning of each of `quantities`, which `model` reports for `study`."""
    parameters = _describe_parameters(study, model)
    return [
        _describe_contrast(study, model, quantity, quantity.comparison)
        if quantity.comparison
        else parameters.get((quantity.name, quantity.column))
        or _describe_curve_quantity(study, model, quantity.name, quantity)
        for quantity in quantities
    ]


def describe_effects(study: Study, model: Model, time: float) -> list[EffectName]:
    """Return the name of each of a subject's random effects, with the intercept at `time`."""
    if not model.curve.is_linear:
        return [EffectName(name, name) for name in SIGMOID_EFFECT_NAMES]
    response = format_response_name(study)
    level = f"{response} {format_at_time(study, time)}"
    bend = f"the bend away from a line ({response})"
    return [
        EffectName(level, level),
        EffectName(format_gain(study), "gain"),
        EffectName(bend, bend),
    ]


def describe_subject_parameters(study: Study, model: Model, time: float) -> dict[str, str]:
    """Return the meaning of each parameter of one curve, by name, with any intercept at `time`."""
    if not isinstance(model.curve, SigmoidCurve):
        level = f"{format_response_name(study)} {format_at_time(study, time)}"
        return {"intercept": level, "slope": format_gain(study)}
    response, time_name, unit = study.names.response, study.names.time, get_time_unit(study)
    above_floor = " above the floor" if model.curve.has_floor else ""
    return {
        "asymptote": f"final {response}{above_floor}",
        "rate": f"rate constant, per {unit}",
        "inflection": f"{time_name} of fastest growth",
        "max_rate": f"greatest {response} gain per {unit}",
        "lag": f"{time_name} at which the lag ends",
        "auc": f"area under the curve{above_floor} ({response} × {time_name})",
    }


def format_interaction_title(comparison: GroupComparison) -> str:
    """Return text such as 'genotype × diet interaction in female'."""
    fixed = f" in {':'.join(comparison.fixed_levels)}" if comparison.fixed_levels else ""
    return f"{' × '.join(comparison.factors)} interaction{fixed}"


def describe_comparison(study: Study, comparison: GroupComparison, measure: str) -> str:
    """Return the meaning of `comparison` when applied to `measure`, such as 'weight at day 7'."""
    if comparison.kind == MAIN_EFFECT:
        (name,) = comparison.factors
        others = " and ".join(factor.name for factor in study.factors if factor.name != name)
        return f"effect of {name} on {measure}, averaged over {others}"
    if comparison.kind == INTERACTION:
        difference = "difference" + " of differences" * (len(comparison.factors) - 1)
        return f"{format_interaction_title(comparison)}: {difference} in {measure}"
    return f"difference in {measure}"


def _describe_contrast(
    study: Study, model: Model, quantity: Quantity, comparison: GroupComparison
) -> str:
    """Return the meaning of `quantity`, which applies `comparison` to the groups' curves."""
    response, time = study.names.response, quantity.time or 0
    match quantity.name:
        case "level_ratio":
            return f"ratio of {response} {format_at_time(study, time)}"
        case "slope_ratio":
            return (
                f"factor by which the ratio of {response} changes each {get_time_unit(study)}, "
                "which is not an inhibition"
            )
        case "interaction_ratio":
            return (
                f"{format_interaction_title(comparison)}: ratio of ratios of the fold change in "
                f"{response}, {format_window(study, quantity.start or 0, time)}"
            )
    name = quantity.name.removeprefix(comparison.kind)
    return describe_comparison(
        study, comparison, _describe_curve_quantity(study, model, name, quantity)
    )


def _describe_curve_quantity(study: Study, model: Model, name: str, quantity: Quantity) -> str:
    """Return the meaning of `quantity`, which is the measure `name` of a group's curve."""
    scales, start, time = model.scales, quantity.start or 0, quantity.time or 0
    response, reported = study.names.response, format_response_name(study)
    average = "typical" if model.reports_back_transformed else "mean"
    window = format_window(study, start, time)
    is_whole_study = (start, time) == (scales.first_time, scales.last_time)
    if not model.curve.is_linear and name in (
        sigmoid := describe_subject_parameters(study, model, 0)
    ):
        if name in PARAMETER_NAMES:
            return f"typical {sigmoid[name]}"
        has_one_window = is_whole_study and len({*model.groups.follow_up}) == 1
        return (
            f"{sigmoid[name]}, {window}" if name == "auc" and not has_one_window else sigmoid[name]
        )
    match name:
        case "level" | "mu_beta[1]" | "alpha0":
            return f"{average} {reported} {format_at_time(study, time)}"
        case "slope" | "mu_beta[2]":
            # The slope of a line does not depend on the window.
            if not (model.curve.is_curved or scales.geometric_mean or start < scales.first_time):
                return f"{average} {format_gain(study)}"
            return (
                f"{average} {format_gain(study)}, {'first to last' if is_whole_study else window}"
            )
        case "rate" | "rate_first" | "rate_last":
            return f"{format_gain(study)} {format_at_time(study, time)}"
        case "mean_level" if average == "mean":
            return (
                f"mean {reported} over the study"
                if is_whole_study
                else f"mean {reported}, {window}"
            )
        case "mean_level":
            return f"typical {reported}, averaged over {'the study' if is_whole_study else window}"
    return {
        "curvature": f"half the change in growth rate per {get_time_unit(study)}",
        "growth_pct": f"% change in {response} per {get_time_unit(study)}",
        "doubling_time": f"time for {response} to double ({study.names.time})",
        "floor": f"background {response}",
        "peak_level": f"difference in {reported} gained from {window}, its peak",
        "peak_ratio": f"ratio of the fold changes in {response} from {window}",
        "peak_change_pct": f"% change in {response} from {window}",
    }[name]


def _describe_parameters(study: Study, model: Model) -> dict[tuple[str, str | None], str]:
    """Return the meaning of each parameter of `model`, by its name and any cluster column."""
    response, time_name = study.names.response, study.names.time
    reported = format_response_name(study)
    meanings = {
        "sigma_curve": f"size of the curve's bend away from a line ({reported})",
        "sigma_curve_group": f"size of each {study.names.group}'s own further bend ({reported})",
        "rho": f"residual correlation at a lag of 1 ({time_name})",
        "half_life": f"lag at which it halves ({time_name})",
        "sigma_zero": f"residual SD where {response} is 0",
        "sigma_pct": f"further residual SD, as a % of {response}",
        "nu": "degrees of freedom; low means outliers",
        "p_dropout": f"chance of dropping out at a visit, at average {response}",
    }
    meanings |= _describe_sds(study, model) | _describe_covariates(study, model)
    times = [f"{time:.10g}" for time in model.residuals.schedule]
    for first in times:
        meanings[f"sd[{first}]"] = f"SD of {reported} at {time_name} {first}"
        for second in times:
            meanings[f"cor[{first},{second}]"] = f"correlation of {time_name} {first} and {second}"
    by_column = _describe_clusters(study, model)
    by_column.update({(name, None): meaning for name, meaning in meanings.items()})
    return by_column


def _describe_sds(study: Study, model: Model) -> dict[str, str]:
    """Return the meanings of the subject and residual SDs, their correlations and their ratios."""
    subjects, effects = model.subjects, describe_effects(study, model, model.origin)
    between = f"{study.names.subject}-to-{study.names.subject} SD"
    in_control = ""
    if study.groups:
        in_control = f" in {study.names.group} {study.groups[model.groups.control]}"
    sigma = f"residual {'scale' if model.tails else 'SD'} of {format_response_name(study)}"
    meanings = {
        "sigma": sigma + (in_control if model.residuals.is_pooled else ""),
        "sigma_ratio": f"residual SD as a multiple of the same{in_control}",
        "spread_ratio": f"{between}s as a multiple of the same{in_control}",
    }
    for name, effect in zip(subjects.sd_names, effects, strict=False):
        meanings[name] = f"{between} of {effect.full}{in_control if subjects.by_group else ''}"
    for (a, b), name in subjects.correlation_names.items():
        meanings[name] = f"correlation of {effects[a].short} and {effects[b].short}"
    return meanings


def _describe_covariates(study: Study, model: Model) -> dict[str, str]:
    """Return the meaning of each covariate coefficient, by its name."""
    if not (covariates := model.covariates):
        return {}
    effects, meanings = describe_effects(study, model, model.scales.mean_time), {}
    for name, (_, covariate, effect) in zip(
        covariates.columns, covariates.coefficients, strict=True
    ):
        outcome = f"{effects[effect].full},"
        if model.curve.is_linear and not covariate.affects_growth:  # it applies at every time
            outcome = format_response_name(study)
        if covariate.level is None:
            meanings[name] = f"{outcome} per unit of {covariate.column}"
        else:
            meanings[name] = (
                f"{outcome} of {covariate.column} {covariate.level} less {covariate.reference}"
            )
    return meanings


def _describe_clusters(study: Study, model: Model) -> dict[tuple[str, str | None], str]:
    """Return the meaning of each cluster parameter, by its name and its cluster column."""
    meanings: dict[tuple[str, str | None], str] = {}
    if not (clusters := model.clusters):
        return meanings
    effects = describe_effects(study, model, model.origin)
    for column in clusters.names:
        for name, effect in zip(clusters.sd_names, effects, strict=False):
            meanings[name, column] = f"{column}-to-{column} SD of {effect.full}"
        meanings["r_cluster", column] = (
            f"correlation of a {column}'s {effects[0].short} and {effects[1].short}"
        )
    for column, factors in clusters.recurring.items():
        meanings["label_share", column] = (
            f"share of {column} variance that follows a label across {':'.join(factors)}"
        )
    return meanings
