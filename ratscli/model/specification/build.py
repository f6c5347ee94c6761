"""Build a model from a study and the user's options. An option overrides part of the variant."""

from dataclasses import replace

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list
from ratscli.common.options import CURVES, RESIDUALS, SUBJECT_CURVES, ModelOptions
from ratscli.data.study import Study
from ratscli.model.basis import Parabola, Spline, select_knots
from ratscli.model.curves.curve import Curve
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.sigmoid_effects import (
    SigmoidClusters,
    SigmoidCovariates,
    SigmoidSubjects,
)
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.design import Design
from ratscli.model.model import Model
from ratscli.model.priors import Priors
from ratscli.model.scales import Scales, VarianceComponents, build_scales
from ratscli.model.specification.background import has_background
from ratscli.model.specification.clusters import build_clusters
from ratscli.model.specification.combinations import check_option_combinations
from ratscli.model.specification.groups import build_groups
from ratscli.model.specification.growth import require_group_growth
from ratscli.model.specification.identifiability import (
    require_estimable_coefficients,
    require_estimable_covariance,
    require_group_follow_up,
    require_no_replicates,
)
from ratscli.model.specification.knots import DEFAULT_KNOT_COUNT, count_knots, resolve_spline_knots
from ratscli.model.specification.priors import choose_priors
from ratscli.model.specification.treatment_start import can_turn_at, resolve_start
from ratscli.model.specification.variants import Variant, get_choice, resolve_variant
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.censoring import Censoring
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.covariates import Covariates
from ratscli.model.terms.dropout import Dropout
from ratscli.model.terms.proportional_noise import ProportionalNoise
from ratscli.model.terms.randomization import Randomization
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.student import StudentTails
from ratscli.model.terms.subjects import Subjects
from ratscli.model.terms.unstructured import AbsorbedSubjects, Unstructured

MAX_DROPOUT_EFFECTS = 25
MAX_INTERPOLATED_VISITS = 500  # with more distinct times, no interval is long enough to overshoot
SUBJECT_BASIS_SIZE = 3  # of a subject's smooth bend; on even visits, 97% of its prior variance
MIN_VISITS_FOR_SUBJECT_BEND = 4  # with fewer, a subject's bend cannot be told from noise
RANDOMIZATION_TOLERANCE = 1e-3  # between the groups' baselines, in SDs about subjects' lines


def build_model(
    study: Study, options: ModelOptions, is_bundled: bool = False, use_log: bool = False
) -> Model:
    """Return the model that `options` describe for `study`, or raise InputError.

    `is_bundled` marks the bundled rats, whose defaults are those of BUGS. With `use_log`, the
    model is of the log, and is reported in the response's own units.
    """
    variant = resolve_variant(options, is_bundled)
    check_option_combinations(study, variant, options)
    model = _build_terms(study, variant, options, use_log)
    is_published = is_bundled and variant.is_classic and not study.log
    choice = options.get("priors", "bugs" if is_published else "auto")
    model = replace(model, priors=choose_priors(choice, study, model, variant.published_precision))
    if model.randomization and (late_groups := model.groups.late_groups):
        labels = format_quoted_list([study.groups[group] for group in late_groups])
        raise InputError(
            f"--randomized needs every group to be measured at the start, and {labels} was first "
            "measured later. Leave the option out."
        )
    require_estimable_coefficients(Design(model, study))
    if variant.sigmoid_shape:
        require_group_growth(study, variant.name)
    return model


def _build_terms(study: Study, variant: Variant, options: ModelOptions, use_log: bool) -> Model:
    """Return the model with all of its terms, and with no priors yet."""
    is_sigmoid = bool(variant.sigmoid_shape)
    scales = build_scales(study, use_log, is_sigmoid)
    level_time = float(options["at"]) if "at" in options else None
    if level_time is not None:
        scales.check_times(np.array(level_time))
    start = resolve_start(study, options.get("start"))
    require_group_follow_up(study, start)
    curve = _build_curve(study, variant, options, scales, start)
    structure = get_choice(options, "residuals", variant.residuals, RESIDUALS)
    controls = [str(label) for label in np.atleast_1d(np.array(options.get("control", []), object))]
    covariate_class = SigmoidCovariates if is_sigmoid else Covariates
    return Model(
        variant=variant.name,
        scales=scales,
        priors=Priors("auto", {}, scales.mean_time),
        curve=curve,
        subjects=_build_subjects(study, variant, options, curve, structure),
        residuals=_build_residuals(study, variant, options, structure),
        groups=build_groups(study, controls, level_time, variant.is_adaptive, start),
        covariates=covariate_class.from_study(study) if len(study.covariates.columns) else None,
        clusters=build_clusters(study, SigmoidClusters if is_sigmoid else Clusters),
        tails=StudentTails() if variant.is_robust_with(options) else None,
        censoring=Censoring() if study.has_limit else None,
        dropout=_build_dropout(study, options) if variant.has_dropout_with(options) else None,
        noise=ProportionalNoise() if options.get("sigma_by_size") else None,
        randomization=_build_randomization(study, options, scales, curve, start),
    )


def _build_curve(
    study: Study, variant: Variant, options: ModelOptions, scales: Scales, start: float | None
) -> Curve:
    """Return the population curve: by default a line, or under `auto` a smooth curve."""
    default = "smooth" if variant.is_adaptive and len(study.distinct_times) > 2 else "linear"
    shape = get_choice(options, "curve", default, CURVES)
    if sigmoid := variant.sigmoid_shape:
        has_floor = options["floor"] if "floor" in options else has_background(study, sigmoid)
        return SigmoidCurve(sigmoid, has_floor=has_floor)
    if shape == "linear":
        return Curve(shape, variant.is_centered)
    times = _get_times_for_bend(study, shape)
    if shape == "quadratic":
        return Curve(shape, variant.is_centered, Parabola(float(times[0]), float(times[-1])))
    if shape == "smooth":
        return _build_smooth_curve(study, variant, scales, start)
    knots = resolve_spline_knots(options.get("knots"), times)
    return Curve(shape, variant.is_centered, Spline.build_cardinal(knots))


def _build_smooth_curve(
    study: Study, variant: Variant, scales: Scales, start: float | None
) -> Curve:
    """Return a penalized spline, whose slope may jump at the treatment's `start` if data allow."""
    times = study.distinct_times
    corner = start if start is not None and can_turn_at(study, start) else None
    knots = select_knots(times, count_knots(study, scales.log), corner)
    basis = Spline.build_smoothing(knots) if corner is None else Spline.build_hinged(knots, corner)
    if basis.size == 1 and corner is not None:  # three visits leave no bend to penalize
        return Curve("spline", variant.is_centered, basis)
    visits = times if corner is None else np.union1d(times, [corner])
    interpolated = tuple(visits.tolist()) if len(visits) <= MAX_INTERPOLATED_VISITS else ()
    return SmoothCurve("smooth", variant.is_centered, basis, interpolated)


def _get_times_for_bend(study: Study, shape: str) -> Floats:
    """Return the distinct times of `study`, or raise InputError if a `shape` curve needs more."""
    if len(study.distinct_times) < 3:
        raise InputError(f"The study is measured at too few times for a {shape} curve.")
    return study.distinct_times


def _build_subjects(
    study: Study, variant: Variant, options: ModelOptions, curve: Curve, structure: str
) -> Subjects:
    """Return the subjects term that goes with `curve` and with the residual `structure`.

    By default, subjects may bend if the population curve does.
    """
    default = "linear"
    if curve.is_curved and study.row_counts.max() >= MIN_VISITS_FOR_SUBJECT_BEND:
        default = "smooth" if curve.shape == "spline" else curve.shape
    shape = get_choice(options, "subject_curve", default, SUBJECT_CURVES)
    if variant.sigmoid_shape:
        return SigmoidSubjects()
    if structure == "unstructured":
        return AbsorbedSubjects()
    by_group = _has_sd_by_group(study, options, "spread_by_group", variant.is_adaptive)
    if shape == "linear":
        return Subjects(variant.is_correlated, by_group=by_group)
    times = _get_times_for_bend(study, shape)
    if shape == "quadratic":
        parabola = Parabola.build_orthogonal(float(times[0]), float(times[-1]))
        return Subjects(variant.is_correlated, shape, parabola, by_group)
    knots = select_knots(times, DEFAULT_KNOT_COUNT, curve.corner)
    spline = Spline.build_smoothing(knots, SUBJECT_BASIS_SIZE, curve.corner)
    return Subjects(variant.is_correlated, shape, spline, by_group)


def _build_residuals(
    study: Study, variant: Variant, options: ModelOptions, structure: str
) -> Residuals:
    """Return the residuals term for `structure`, which is independent, ar1 or unstructured.

    SDs that differ by group shrink towards each other, unless the user passed --sigma-by-group.
    """
    by_group = _has_sd_by_group(study, options, "sigma_by_group", variant.is_adaptive)
    is_pooled = by_group and "sigma_by_group" not in options
    if structure == "independent":
        return Residuals(by_group, is_pooled)
    require_no_replicates(study)
    if structure == "ar1":
        return AR1(by_group, is_pooled, study.median_interval)
    require_estimable_covariance(study)
    return Unstructured(by_group, visits=tuple(study.distinct_times.tolist()))


def _has_sd_by_group(study: Study, options: ModelOptions, name: str, default: bool) -> bool:
    """Return whether the SDs of option `name` differ by group. Every group must vary for that."""
    if not options.get(name, default) or len(study.groups) < 2:
        return False
    if study.constant_groups and name in options:
        raise InputError(
            f"--{name.replace('_', '-')} needs subjects that differ in every group, and those of "
            f"{format_quoted_list(study.constant_groups)} do not. Leave the option out."
        )
    return not study.constant_groups


def _build_randomization(
    study: Study, options: ModelOptions, scales: Scales, curve: Curve, start: float | None
) -> Randomization | None:
    """Return the term for --randomized; None for one group, or one with a fixed baseline."""
    if not options.get("randomized") or len(study.groups) < 2:
        return None
    if study.baseline and start is None:
        return None
    if start is not None and curve.corner is None:
        raise InputError(
            f"With visits before the start ({study.names.time} {start:g}), --randomized needs "
            "--curve smooth, and such visits in every group. To leave them out, pass "
            f"--from {start:g}."
        )
    run_in_knots = () if start is None else (knot for knot in curve.knots if knot <= start)
    residual_sd = VarianceComponents.estimate(study, scales).residual
    tolerance = RANDOMIZATION_TOLERANCE * residual_sd / scales.response_sd
    return Randomization((scales.first_time, *run_in_knots), tolerance)


def _build_dropout(study: Study, options: ModelOptions) -> Dropout:
    """Return the dropout term, with the first value of --dropout-effect."""
    effect = get_dropout_effects(options)[0]
    if study.planned_times is None:
        raise InputError(
            "A model of dropout needs a schedule of visits that subjects share, and these are seen "
            "at times of their own. Use --variant rats, without --dropout-effect."
        )
    return Dropout(effect, tuple(study.planned_times.tolist()))


def get_dropout_effects(options: ModelOptions) -> list[float]:
    """Return the distinct values of --dropout-effect, which is 0 by default."""
    effects = np.atleast_1d(np.asarray(options.get("dropout_effect", 0), dtype=float))
    if not 1 <= len(effects) <= MAX_DROPOUT_EFFECTS or not np.isfinite(effects).all():
        raise InputError(f"--dropout-effect takes from 1 to {MAX_DROPOUT_EFFECTS} finite numbers.")
    return list(dict.fromkeys(effects.tolist()))


def vary_dropout_effect(design: Design, options: ModelOptions) -> list[Design]:
    """Return `design`, then a copy for each further value of --dropout-effect in `options`."""
    if not (dropout := design.model.dropout):
        return [design]
    terms = [replace(dropout, effect=effect) for effect in get_dropout_effects(options)[1:]]
    return [design, *(Design(replace(design.model, dropout=term), design.study) for term in terms)]
