"""The `effects` figure: pairs of the subjects' parameters, inside the population's ellipse."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ratscli.common.arrays import Floats, Ints
from ratscli.model.draws import Draws
from ratscli.model.lines import fit_subject_lines
from ratscli.model.model import Model
from ratscli.model.quantities.subject_parameters import compute_subject_parameters
from ratscli.posterior.subjects import compute_thinned_mean_draw
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.groups import add_group_legend, get_group_style
from ratscli.reporting.figures.measurements import SubjectSubset, sample_subjects
from ratscli.reporting.figures.style import (
    BLUE,
    GRAY,
    PALETTE,
    Style,
    get_scatter_style,
    truncate_label,
)
from ratscli.reporting.figures.ticks import set_log_scale
from ratscli.reporting.wording.meanings import describe_subject_parameters
from ratscli.results.fit import Fit

MAX_SUBJECTS = 500
MAX_PARAMETERS = 3  # any further parameters are functions of the first three
# The radius of the circle that holds 95% of a standard bivariate normal.
RADIUS_95 = np.sqrt(-2 * np.log(0.05))
# Bounds the distance from the intercept's time to the farther end of the study, in units of
# twice the within-subject SD of time.
MAX_INTERCEPT_LEVERAGE = 4
_LOG_NORMAL_PARAMETERS = ("asymptote", "rate")
_UNPOOLED_STYLE: Style = {"marker": "o", "ls": "", "mfc": "none", "mec": GRAY, "mew": 0.6}


def draw_effects(canvas: Canvas, fit: Fit) -> None:
    """Draw a panel for each pair of parameters: the subjects' means, and each group's ellipse."""
    model = fit.model
    _add_notes(canvas, fit)
    subset = sample_subjects(canvas, fit.posterior, MAX_SUBJECTS)
    mean_draw = compute_thinned_mean_draw(fit.posterior)
    beta = model.get_coefficients(mean_draw, np.arange(model.groups.count))[0]
    subject_groups = subset.study.subject_group
    if len(beta) > len(PALETTE):
        canvas.add_note(f"The {len(beta):,} groups are moved to their common centre.")
        beta, subject_groups = beta.mean(0, keepdims=True), np.zeros_like(subject_groups)
    group_count = len(beta)
    if group_count > 1:
        add_group_legend(canvas, fit, has_lines=True)
    else:
        canvas.add_legend_line("posterior mean", color=BLUE, marker="o", ms=4, ls="")

    parameters = _describe_parameters(fit)
    pairs = [list(pair) for pair in combinations(range(len(parameters)), 2)]
    panels = canvas.create_panels(len(pairs), 2, 3.9 if len(pairs) == 1 else 2.5)
    pooled = _compute_parameters(model, beta, subject_groups, subset.mean_effects)
    if model.curve.is_linear:
        unpooled = _fit_unpooled_parameters(subset, beta, subject_groups)
        _draw_shrinkage(canvas, panels[0], unpooled, pooled)
    style = get_scatter_style(len(pooled))
    style |= {"ms": style["ms"] + 0.7, "alpha": style["alpha"] + 0.3}
    for pair, axes in zip(pairs, panels, strict=True):
        for group in range(group_count):
            color, marker, linestyle = (
                get_group_style(fit, group) if group_count > 1 else PALETTE[0]
            )
            points = pooled[subject_groups == group][:, pair]
            axes.plot(*points.T, color=color, marker=marker, gid="posterior means", **style)
            effects = _compute_ellipse(_compute_total_covariance(model, mean_draw, group), pair)
            ellipse = _compute_parameters(model, beta, np.array([group]), effects)[:, pair]
            axes.plot(*ellipse.T, color=color, ls=linestyle, lw=1.1, gid="ellipse")
        for axis, parameter_index in zip((axes.xaxis, axes.yaxis), pair, strict=True):
            name, description = parameters[parameter_index]
            axis.set_label_text(truncate_label(description, 45))
            if name in _LOG_NORMAL_PARAMETERS:
                set_log_scale(axis)


def _add_notes(canvas: Canvas, fit: Fit) -> None:
    """Add the notes that explain the points, ellipses and shrinkage lines."""
    canvas.add_note(
        "Filled points: subjects' posterior means. An ellipse holds 95% of its population."
    )
    if fit.model.curve.is_linear:
        canvas.add_note("Grey lines show each subject's shrinkage from its own least-squares line.")
        if fit.study.is_censored.any():
            canvas.add_note("Least squares takes a censored measurement to be at the limit.")
    if fit.model.covariates:
        canvas.add_note("Subjects are adjusted to the mean of the covariates.")


def _describe_parameters(fit: Fit) -> list[tuple[str, str]]:
    """Return the name and description of each parameter to draw, on the scale that was fitted."""
    study = replace(fit.study, log=fit.model.scales.log)
    descriptions = describe_subject_parameters(study, fit.model, _choose_intercept_time(fit.model))
    return list(descriptions.items())[:MAX_PARAMETERS]


def _choose_intercept_time(model: Model) -> float:
    """Return the time at which to show intercepts: the model's origin, as in the tables.

    If that is so far from the data that the ellipse would collapse to a line, use the mean time.
    """
    is_distant = model.scales.compute_leverage(model.origin) > MAX_INTERCEPT_LEVERAGE
    return model.scales.mean_time if is_distant else model.origin


def _compute_parameters(model: Model, beta: Floats, groups: Ints, effects: Floats) -> Floats:
    """Return the subjects' curve parameters, such as intercept and slope, as [subject, parameter].

    `beta` is [group, coefficient], `groups` is each subject's group, and `effects` is
    [subject, effect]. A fit on the log scale gives log units, in which a population is elliptical.
    """
    model = replace(model, scales=model.scales.to_log_units())
    matrices = model.build_matrices(_choose_intercept_time(model))
    parameters = compute_subject_parameters(model, beta[groups], effects, matrices, groups)
    return np.column_stack(list(parameters.values()))


def _compute_total_covariance(model: Model, mean_draw: Draws, group: int) -> Floats:
    """Return the covariance of the effects in `group`: between subjects plus between clusters."""
    Sigma = model.subjects.get_covariance(mean_draw, group)[0].copy()
    if model.clusters:
        effect_count = model.clusters.size
        Sigma[:effect_count, :effect_count] += mean_draw["Sigma_cluster"][0].sum(0)
    return Sigma


def _compute_ellipse(Sigma: Floats, pair: list[int]) -> Floats:
    """Return the 95% contour of the two effects in `pair` under N(0, Sigma), as [point, effect].

    All other effects are zero.
    """
    angles = np.linspace(0, 2 * np.pi, 120)
    circle = RADIUS_95 * np.column_stack([np.cos(angles), np.sin(angles)])
    effects = np.zeros((len(angles), len(Sigma)))
    effects[:, pair] = circle @ np.linalg.cholesky(Sigma[np.ix_(pair, pair)]).T
    return effects


def _fit_unpooled_parameters(subset: SubjectSubset, beta: Floats, groups: Ints) -> Floats:
    """Return each subject's least-squares intercept and slope, as [subject, parameter].

    The population curve may be nonlinear, so the line is fitted to the residuals from it. `beta`
    is [group, coefficient], and `groups` is each subject's group.
    """
    model = subset.posterior.model
    effects = np.zeros_like(subset.mean_effects)
    population_residuals = subset.compute_residuals(effects)
    lines = fit_subject_lines(subset.study, population_residuals, model.priors.effect_time)
    effects[:, :2] = lines / (model.scales.response_sd, model.scales.slope_unit)
    return _compute_parameters(model, beta, groups, effects)


def _draw_shrinkage(canvas: Canvas, axes: Axes, unpooled: Floats, pooled: Floats) -> None:
    """Draw the `unpooled` estimates, each joined to its `pooled` one. Both are [subject, 2]."""
    style = get_scatter_style(len(pooled))
    size, alpha = style["ms"], style["alpha"]
    segments = np.stack([unpooled, pooled], axis=1)[np.isfinite(unpooled).all(1)]
    axes.add_collection(LineCollection(list(segments), colors=GRAY, lw=0.5, alpha=alpha))
    axes.plot(*unpooled.T, **_UNPOOLED_STYLE, ms=size, alpha=alpha, gid="least squares")
    canvas.add_legend_line("least squares", **_UNPOOLED_STYLE, ms=4)
