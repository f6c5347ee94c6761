"""A model in words: its description, its short label, and where its priors apply."""

from collections.abc import Iterator

from ratscli.common.factor_codes import is_nested
from ratscli.common.formatting import format_time_value
from ratscli.data.column_patterns import is_housing_name
from ratscli.data.study import Study
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.proportional_noise import REFERENCE_SIZE
from ratscli.model.terms.unstructured import Unstructured
from ratscli.reporting.wording.phrases import format_at_time

CROSSED = "crossed with"


def describe_model(study: Study, model: Model) -> str:
    """Return the variant's name, then a clause for each feature of `model`."""
    clauses = [
        *_describe_subjects(model),
        *_describe_curve(study, model),
        *_describe_covariates(model),
        *_describe_clusters(study, model),
        *_describe_residuals(study, model),
    ]
    if model.dropout:
        effect = f"{model.dropout.effect:.10g}"
        clauses.append(f"the unseen response drives dropout, with dropout effect {effect}")
    if model.randomization:
        start = format_time_value(model.randomization.times[-1])
        clauses.append(f"one curve for all groups up to {study.names.time} {start}")
    if model.scales.log:
        clauses.append(f"fitted to log {study.names.response}")
    if mean := model.scales.geometric_mean:
        clauses[-1] += f", with SDs and other effects given at its geometric mean, {mean:.4g}"
    return f"{model.variant}: {'; '.join(clauses)}"


def _describe_subjects(model: Model) -> Iterator[str]:
    """Yield clauses on how the subjects of `model` differ from their group."""
    subjects = model.subjects
    if isinstance(model.curve, SigmoidCurve):
        yield f"a {'Gompertz' if model.curve.is_gompertz else 'logistic'} curve per subject"
        return
    shape = {"linear": "line", "smooth": "smooth curve"}.get(subjects.shape, subjects.shape)
    dependence = "correlated" if subjects.is_correlated else "independent"
    yield f"a {shape} per subject, with {dependence} intercept and slope"
    if subjects.by_group:
        yield "a spread between subjects for each group"


def _describe_curve(study: Study, model: Model) -> Iterator[str]:
    """Yield clauses on the population curve of `model`; none for an uncentered line."""
    curve = model.curve
    if curve.is_centered:
        yield "time centred"
    if isinstance(curve, SigmoidCurve):
        if curve.has_floor:
            yield "above a fitted floor"
    elif isinstance(curve, SmoothCurve):
        yield "smooth population curve, penalised towards a line"
        if curve.corner is not None:
            yield f"a free change of slope {format_at_time(study, curve.corner)}"
    elif curve.knots:
        yield f"natural cubic spline with knots at {', '.join(f'{k:.6g}' for k in curve.knots)}"
    elif curve.is_curved:
        yield "quadratic population curve"


def _describe_covariates(model: Model) -> Iterator[str]:
    """Yield a clause for the covariates that affect growth, and one for the others."""
    coded = model.covariates.coded if model.covariates else ()
    for affects_growth, adjusted in ((True, "level and growth"), (False, "level")):
        if columns := [each.column for each in coded if each.affects_growth == affects_growth]:
            yield f"{adjusted} adjusted to the mean of {', '.join(dict.fromkeys(columns))}"


def _describe_clusters(study: Study, model: Model) -> Iterator[str]:
    """Yield a clause for each cluster column, and one on how two columns are related."""
    if not (clusters := model.clusters):
        return
    for name in clusters.names:
        count = f"{len(study.get_cluster(name).levels):,}"
        if factors := ":".join(clusters.recurring.get(name, ())):
            split_count = clusters.count_clusters_within_cells(study, name)
            count += f" labels, or {split_count:,} if they differ by {factors}"
        yield f"an {describe_cluster_effects(model)} for each {name} ({count})"
    if len(clusters.names) > 1:
        inner, relation, outer = describe_cluster_relation(study, clusters)
        yield f"{inner} is {relation} {outer}"


def _describe_residuals(study: Study, model: Model) -> Iterator[str]:
    """Yield a clause for each way in which the residuals are not independent normals."""
    residuals = model.residuals
    if isinstance(residuals, AR1):
        yield "residuals correlated over time"
    if isinstance(residuals, Unstructured):
        yield "any covariance between visits"
    if residuals.by_group:
        yield f"a residual SD for each group{', partly pooled' if residuals.is_pooled else ''}"
    if model.noise:
        size = REFERENCE_SIZE * model.scales.response_sd
        yield f"noise that grows with size, and is sigma where {study.names.response} is {size:.3g}"
    if model.tails:
        yield "heavy-tailed residuals"


def describe_cluster_effects(model: Model) -> str:
    """Return what each cluster of `model` has of its own, as a noun phrase."""
    if model.curve.is_linear:
        return "intercept and slope"
    return "effect on the asymptote, rate and inflection"


def describe_cluster_relation(study: Study, clusters: Clusters) -> tuple[str, str, str]:
    """Return the finer of two cluster columns, 'nested in' or 'crossed with', and the coarser."""
    factors = map(study.get_cluster, clusters.names)
    inner, outer = sorted(factors, key=lambda factor: -len(factor.levels))
    return inner.name, "nested in" if is_nested(inner.codes, outer.codes) else CROSSED, outer.name


def count_renumbered_clusters(study: Study, clusters: Clusters) -> dict[str, int]:
    """Return the number of clusters in each housing column whose labels recur across all factors.

    Such cages are presumably numbered anew in each group, so a label counts once in each.
    """
    return {
        name: clusters.count_clusters_within_cells(study, name)
        for name in clusters.recurring
        if is_housing_name(name)
        and len(study.get_spanned_factors(study.get_cluster(name))) == len(study.factors)
    }


def format_model_label(model: Model) -> str:
    """Return the variant's name, then the features of `model` that the name does not imply."""
    curve, subjects, residuals = model.curve, model.subjects, model.residuals
    cluster_names = " and ".join(model.clusters.names) if model.clusters else ""
    is_present = {
        curve.shape: curve.is_curved,
        "floor": isinstance(curve, SigmoidCurve) and curve.has_floor,
        "adjusted": model.covariates,
        f"{subjects.shape} subjects": subjects.basis,
        "spread by group": subjects.by_group,
        f"clustered by {cluster_names}": model.clusters,
        "ar1": isinstance(residuals, AR1),
        "unstructured": isinstance(residuals, Unstructured),
        "sigma by group": residuals.by_group,
        "sigma by size": model.noise,
        "robust": model.tails,
        "dropout": model.dropout,
        "randomized": model.randomization,
        "log": model.scales.log,
    }
    features = [
        name for name, present in is_present.items() if present and name not in model.variant
    ]
    return ", ".join([model.variant, *features])


def describe_prior_locations(study: Study, model: Model) -> dict[str, str]:
    """Return the time or lag of each prior that does not apply where the table reports it."""
    prior_times = dict.fromkeys(("sigma_beta[1]", "r"), model.priors.effect_time)
    if model.clusters and model.curve.is_linear:
        prior_times |= dict.fromkeys(("sigma_cluster[1]", "r_cluster"), model.scales.mean_time)
    locations = {
        name: format_at_time(study, time)
        for name, time in prior_times.items()
        if time != model.origin
    }
    if isinstance(model.residuals, AR1):
        locations["rho"] = f"at a lag of {model.residuals.reference_lag:.4g}"
    return locations
