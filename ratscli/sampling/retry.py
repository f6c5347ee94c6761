"""The sampler's first settings, and the policy that changes them when chains do not converge."""

from dataclasses import replace

from ratscli.backends.stan_input import StanInput
from ratscli.common.errors import InputError
from ratscli.common.options import SamplerOptions
from ratscli.sampling.diagnostics import MIN_ESS, Diagnostics
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.settings import METROPOLIS, NUTS, SamplerSettings

DEFAULT_SEED = 1
MAX_NUTS_RETRIES = 3
MAX_LEAPFROG_STEPS = 500_000  # of a failed NUTS run; after a longer one, a retry would take minutes
MAX_RETRY_TREE_DEPTH = 12
MAX_RETRY_WARMUP = 2000
RETRY_PROPOSAL_MULTIPLIER = 3  # on the number of Metropolis proposals, in its one retry
# Limits on the numbers that Stan writes. Metropolis also holds up to 50 proposals for each draw.
MAX_METROPOLIS_VALUES = 30_000_000
MAX_NUTS_VALUES = 400_000_000
SAMPLER_VALUES_PER_DRAW = 20  # an allowance for Stan's own columns


def get_initial_settings(stan_input: StanInput, options: SamplerOptions) -> SamplerSettings:
    """Return the first run's settings: the user's `options`, else the defaults of `stan_input`.

    Metropolis is used if the program allows it, unless `options` has one that only NUTS takes.
    """
    chains, draws = options.get("chains", 4), options.get("draws", stan_input.draws)
    value_count = chains * draws * (SAMPLER_VALUES_PER_DRAW + stan_input.values_per_draw)
    use_metropolis = (
        stan_input.coordinates
        and not options.keys() & {"warmup", "adapt_delta"}
        and value_count <= MAX_METROPOLIS_VALUES
    )
    settings = SamplerSettings(
        method=METROPOLIS if use_metropolis else NUTS,
        chains=chains,
        draws=draws,
        warmup=options.get("warmup", stan_input.warmup),
        seed=options.get("seed", DEFAULT_SEED),
        adapt_delta=options.get("adapt_delta", stan_input.adapt_delta),
        use_dense_metric=stan_input.use_dense_metric,
        max_depth=stan_input.max_depth,
    )
    if _is_over_memory_limit(stan_input, settings):
        raise InputError(
            "So many draws of this model would not fit in memory. Lower --draws or --warmup."
        )
    return settings


def get_retry_settings(
    stan_input: StanInput,
    posterior: Posterior,
    diagnostics: Diagnostics,
    options: SamplerOptions,
    nuts_retry_count: int,
) -> SamplerSettings | None:
    """Return the settings for another run after `posterior`, or None if there should be none.

    Metropolis is retried once with more proposals, and then replaced by NUTS. NUTS is retried up
    to MAX_NUTS_RETRIES times, of which `nuts_retry_count` are used.
    """
    settings = posterior.settings
    if diagnostics.ok:
        return None
    if settings.method == METROPOLIS:
        if _has_too_few_draws(settings, options):
            return None
        if settings.proposal_multiplier == RETRY_PROPOSAL_MULTIPLIER:
            return replace(settings, method=NUTS)
        return replace(settings, proposal_multiplier=RETRY_PROPOSAL_MULTIPLIER)
    step_count = posterior.sampler_stats["n_leapfrog__"].sum()
    if nuts_retry_count == MAX_NUTS_RETRIES or step_count > MAX_LEAPFROG_STEPS:
        return None
    adjusted = adjust_nuts_settings(settings, diagnostics, options)
    if _is_over_memory_limit(stan_input, adjusted):
        adjusted = replace(adjusted, draws=settings.draws)
    return None if adjusted == settings else adjusted


def adjust_nuts_settings(
    settings: SamplerSettings, diagnostics: Diagnostics, options: SamplerOptions
) -> SamplerSettings:
    """Return `settings`, changed to address each failure in `diagnostics`, with a longer warm-up.

    A setting that the user gave in `options` is never changed.
    """
    adapt_delta, draws, max_depth = settings.adapt_delta, settings.draws, settings.max_depth
    if diagnostics.divergences:
        adapt_delta = options.get("adapt_delta", round(1 - (1 - adapt_delta) / 5, 5))
    if not diagnostics.has_mixed:
        draws = options.get("draws", 2 * draws)
    if diagnostics.is_saturated:
        max_depth = min(max_depth + 2, MAX_RETRY_TREE_DEPTH)
    adjusted = replace(settings, adapt_delta=adapt_delta, draws=draws, max_depth=max_depth)
    if adjusted == settings and _has_too_few_draws(settings, options):
        return settings
    return replace(
        adjusted, warmup=options.get("warmup", min(2 * settings.warmup, MAX_RETRY_WARMUP))
    )


def _has_too_few_draws(settings: SamplerSettings, options: SamplerOptions) -> bool:
    """Return whether the user asked for so few draws that no sampler would reach MIN_ESS."""
    return "draws" in options and settings.draws * settings.chains < 2 * MIN_ESS


def _is_over_memory_limit(stan_input: StanInput, settings: SamplerSettings) -> bool:
    iteration_count = settings.chains * (settings.warmup + settings.draws)
    return (
        iteration_count * (SAMPLER_VALUES_PER_DRAW + stan_input.values_per_draw) > MAX_NUTS_VALUES
    )
