"""The methods paragraph of a report, written for use in a paper."""

from ratscli.common.formatting import format_list
from ratscli.common.version import __version__
from ratscli.model.specification.growth import MIN_RELATIVE_RISE
from ratscli.reporting.tables.preamble import format_data_summary, format_prior_summary
from ratscli.reporting.wording.findings import is_scale_chosen_by_evidence
from ratscli.reporting.wording.formulas import format_equation
from ratscli.reporting.wording.model_description import describe_model
from ratscli.reporting.wording.numbers import format_count
from ratscli.results.fit import Fit
from ratscli.sampling.diagnostics import MAX_R_HAT, MIN_ESS
from ratscli.sampling.settings import METROPOLIS
from ratscli.selection.outliers import OUTLIER_THRESHOLD_SD
from ratscli.selection.scale import MIN_LOG_BAYES_FACTOR


def describe_methods(fit: Fit) -> str:
    """Return a paragraph on the data, model, priors, sampler and diagnostics of `fit`."""
    study, model = fit.study, fit.model
    sentences = [
        f"We fitted a Bayesian hierarchical growth model to {format_data_summary(study)}.",
        f"The model was {describe_model(study, model)} ({format_equation(model)}).",
    ]
    if model.groups.count > 1:
        sentences.append(
            f"Each level of {study.names.group} had its own population curve, and was compared "
            f"with {study.groups[model.groups.control]}."
        )
    sentences += [
        *_describe_automatic_choices(fit),
        f"The priors were {format_prior_summary(study, model)}.",
        _describe_sampling(fit),
        _describe_diagnostics(fit),
        "Estimates are posterior means, or medians where they are skewed, with central 95% "
        "credible intervals.",
        f"This report was made by rats {__version__}.",
    ]
    return " ".join(sentences)


def _describe_automatic_choices(fit: Fit) -> list[str]:
    """Return a sentence for each rule that selected the scale or excluded data, if any applied."""
    if not fit.findings:
        return []
    if not fit.model.curve.is_linear:
        return [
            f"Subjects that made under {MIN_RELATIVE_RISE:.0%} of their group's rise were "
            f"excluded: {format_list(fit.set_aside, 20)}."
        ]
    response = fit.study.names.response
    sentences = []
    if is_scale_chosen_by_evidence(fit.findings):
        sentences.append(
            f"The scale was chosen by marginal likelihood, with log {response} taken only at a log "
            f"Bayes factor above {MIN_LOG_BAYES_FACTOR}; results are given in the units of "
            f"{response}, for the median subject."
        )
    if "robust" not in fit.options:
        sentences.append(
            f"Isolated measurements more than {OUTLIER_THRESHOLD_SD} robust SDs from what the "
            f"others predicted were excluded: {fit.is_outlier.sum():,} of {len(fit.is_outlier):,}."
        )
    return sentences


def _describe_sampling(fit: Fit) -> str:
    """Return a sentence that names the sampler of `fit` and its settings."""
    settings = fit.posterior.settings
    stan_version = f"CmdStan {fit.posterior.cmdstan_version}"
    chains = f"{format_count(settings.chains, 'chain')} of {settings.draws:,} draws"
    if settings.method == METROPOLIS:
        if fit.model.curve.is_linear:
            action = "integrated out all coefficients and effects"
        else:
            action = "wrote the model"
        return (
            f"We {action} in Stan ({stan_version}), and sampled by independence Metropolis from a "
            f"fitted proposal: {chains} after any thinning, with seed {settings.seed}."
        )
    return (
        f"We sampled with Stan's No-U-Turn sampler ({stan_version}): {chains} after "
        f"{settings.warmup:,} of warm-up, with seed {settings.seed} and a target acceptance rate "
        f"of {settings.adapt_delta:g}."
    )


def _describe_diagnostics(fit: Fit) -> str:
    """Return the convergence criteria, whether `fit` met them, and any misfit of its residuals."""
    outcome = "passed" if fit.diagnostics.ok else "failed"
    misfits = fit.diagnostics.misfits
    residual_outcome = f"that {'; '.join(misfits)}" if misfits else "no clear misfit"
    return (
        f"We required R-hat of at most {MAX_R_HAT}, bulk and tail effective sample sizes of at "
        f"least {MIN_ESS}, and no divergences; the chains {outcome} these checks. Tests of the "
        f"residuals showed {residual_outcome}."
    )
