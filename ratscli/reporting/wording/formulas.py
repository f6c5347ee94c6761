"""A model in symbols: its equation, and the nearest lme4 formula."""

import re
from collections.abc import Iterator

import pandas as pd

from ratscli.common.formatting import format_list
from ratscli.data.study import Study
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.unstructured import Unstructured


def format_equation(model: Model) -> str:
    """Return 'y = ...', followed by a clause on the distribution of each random term."""
    if isinstance(model.curve, SigmoidCurve):
        mean, clauses = _format_sigmoid_mean(model, model.curve)
    else:
        mean, clauses = _format_linear_mean(model)
    if isinstance(model.residuals, AR1):
        clauses.append("corr(e(t), e(s)) = rho^|t - s|")
    elif isinstance(model.residuals, Unstructured):
        clauses.append("e ~ multi_normal(0, Omega)")
    elif not model.tails:
        clauses.append("e ~ normal(0, sigma)")
    if model.noise:
        clauses.append("the variance of e is linear in the curve's square")
    if model.tails:
        clauses.append("e ~ student_t(nu, 0, sigma)")
    if model.dropout:
        clauses.append("logit P(drop out) = c + effect (y - mean y)")
    return "; ".join([f"y = {mean} + e", *clauses])


def _format_linear_mean(model: Model) -> tuple[str, list[str]]:
    """Return the mean of y in a linear `model`, and clauses that define its symbols."""
    curve, subjects, clauses = model.curve, model.subjects, []
    summands = ["a + b (t - mean t)" if curve.is_centered else "a + b t"]
    if curve.is_curved:
        summands.append("f(t)")
        clauses.append(f"f is the population's {curve.shape} bend")
    if model.covariates:
        affects_growth = any(covariate.affects_growth for covariate in model.covariates.coded)
        summands.append("x (beta + beta' t)" if affects_growth else "x beta")
    clauses.append(
        "(a, b) bivariate normal" if subjects.is_correlated else "a, b independent normal"
    )
    if subjects.basis:
        summands.append("w(t)")
        clauses.append(f"w is the subject's {subjects.shape} bend")
    if model.clusters:
        summands.append("u + v t")
        clauses.append(
            f"(u, v) bivariate normal for each {' and each '.join(model.clusters.names)}"
        )
    return " + ".join(summands), clauses


def _format_sigmoid_mean(model: Model, curve: SigmoidCurve) -> tuple[str, list[str]]:
    """Return the mean of y under a sigmoid `curve`, and clauses that define its symbols."""
    mean = "A exp(-exp(-k (t - m)))" if curve.is_gompertz else "A / (1 + exp(-k (t - m)))"
    if curve.has_floor:
        mean = f"floor + {mean}"
    clauses = ["covariates add x beta to (log A, log k, m)"] if model.covariates else []
    clauses.append("(log A, log k, m) normal")
    if model.clusters:
        clauses.append(
            f"each {' and each '.join(model.clusters.names)} adds normal effects to those"
        )
    return f"log({mean})" if model.scales.log else mean, clauses


def format_lme4_formula(study: Study, model: Model) -> str:
    """Return the lme4 formula that is nearest to `model`, in the column names of `study`."""
    response, time = _format_r_name(study.names.response), _format_r_name(study.names.time)
    if model.scales.log:
        response = f"log({response})"
    line = f"I({time} - {model.scales.mean_time:.10g})" if model.curve.is_centered else time
    factors = [_format_r_factor(factor.name, factor.levels) for factor in study.factors]
    subject_basis = f"poly({time}, 2)" if model.subjects.basis else line
    bar = "|" if model.subjects.is_correlated else "||"
    terms = [
        " * ".join([*factors, _format_r_basis(model, time) or line]),
        *_iter_r_covariates(study, model, line),
        f"({subject_basis} {bar} {_format_r_subject_key(study)})",
        *_iter_r_clusters(model, line),
    ]
    return f"{response} ~ {' + '.join(terms)}"


def _format_r_basis(model: Model, time: str) -> str | None:
    """Return R's nearest basis for the curve of `model` in the column `time`; None for a line."""
    curve = model.curve
    if isinstance(curve, SigmoidCurve):
        return f"splines::ns({time}, df = 3)"
    if isinstance(curve, SmoothCurve):
        return f"splines::ns({time}, df = {min(4, len(curve.columns) - 1)})"
    if curve.knots:
        return f"splines::ns({time}, knots = c({', '.join(f'{k:.6g}' for k in curve.knots)}))"
    return f"poly({time}, 2)" if curve.is_curved else None


def _iter_r_covariates(study: Study, model: Model, time: str) -> Iterator[str]:
    """Yield each covariate, and its interaction with `time` if it affects growth."""
    if not model.covariates:
        return
    growth_columns = {each.column for each in model.covariates.coded if each.affects_growth}
    for name, column in study.covariates.items():
        term = _format_r_name(str(name))
        if isinstance(column.dtype, pd.CategoricalDtype):
            term = _format_r_factor(str(name), tuple(column.cat.categories))
        yield term
        if name in growth_columns:
            yield f"{term}:{time}"


def _iter_r_clusters(model: Model, time: str) -> Iterator[str]:
    """Yield a random slope on `time` for each cluster column, and within groups if it recurs."""
    if not model.clusters:
        return
    for name in model.clusters.names:
        yield f"({time} | {_format_r_name(name)})"
        if factors := model.clusters.recurring.get(name):
            yield f"({time} | {':'.join(map(_format_r_name, [name, *factors]))})"


def _format_r_subject_key(study: Study) -> str:
    """Return the interaction of the columns that together identify a subject."""
    key = study.names.subject.split("/")
    if len(key) == 1 and study.subjects.str.contains("/").all():  # IDs recur across groups
        key = [factor.name for factor in (*study.factors, *study.clusters)] + key
    return ":".join(map(_format_r_name, key))


def _format_r_name(column: str) -> str:
    """Return `column` as an R formula writes it, in backticks if it is not a syntactic name."""
    if re.fullmatch(r"[A-Za-z][\w.]*", column):
        return column
    return "`{}`".format(re.sub(r"[`\\]", r"\\\g<0>", column))


def _format_r_factor(column: str, levels: tuple[str, ...]) -> str:
    """Return `column` for an R formula, wrapped in factor() if its `levels` look like numbers."""
    is_numeric = all(re.fullmatch(r"[-+.\d]+", level) for level in levels)
    return f"factor({_format_r_name(column)})" if is_numeric else _format_r_name(column)


def describe_lme4_omissions(model: Model) -> str:
    """Return a list of the features of `model` that its lme4 formula lacks; empty if none."""
    is_present = {
        "the S-curve, which needs nlme": isinstance(model.curve, SigmoidCurve),
        "the penalty on the spline": isinstance(model.curve, SmoothCurve),
        "subjects' bends beyond a quadratic": model.subjects.shape == "smooth",
        "the spread by group": model.subjects.by_group,
        "the residual SDs by group": model.residuals.by_group,
        "the residuals' correlation": model.residuals.is_serial,
        "the growth of the noise": model.noise,
        "the heavy tails": model.tails,
        "the censoring": model.censoring,
        "the model of dropout": model.dropout,
        "the shared baseline": model.randomization,
    }
    return format_list([feature for feature, present in is_present.items() if present], 10)
