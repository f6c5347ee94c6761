"""The sample stage: run chains until they converge, or until the retry policy gives up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ratscli.backends.stan_input import StanInput
from ratscli.common.errors import InputError
from ratscli.common.options import BACKENDS, SamplerOptions
from ratscli.model.design import Design
from ratscli.model.quantities.quantity import Quantity
from ratscli.sampling.chains import run_chains
from ratscli.sampling.convergence import compute_convergence_table
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.retry import get_initial_settings, get_retry_settings
from ratscli.sampling.settings import NUTS, SamplerSettings
from ratscli.toolchain.processes import count_available_cores

_OPTION_RANGES = {
    "chains": (1, 64),
    "draws": (20, 1_000_000),
    "warmup": (20, 100_000),
    "seed": (0, 2**31 - 1),
    "jobs": (1, 1024),
    "adapt_delta": (0.5, 0.99999),
}


class Retry(NamedTuple):
    failure: Diagnostics  # of the NUTS run that did not converge
    settings: SamplerSettings  # of the run that followed


@dataclass(frozen=True)
class SamplingResult:
    """The last run of the sampler, whether or not it converged."""

    posterior: Posterior
    quantities: list[Quantity]  # those whose convergence was monitored
    convergence: pd.DataFrame  # a row for each of them
    diagnostics: Diagnostics
    retries: list[Retry]


def sample_posterior(
    design: Design,
    stan_input: StanInput,
    options: SamplerOptions,
    is_monitored: Callable[[Quantity], bool] = lambda quantity: True,
) -> SamplingResult:
    """Return draws from the posterior of `design`, sampling again if the chains do not converge.

    Convergence is judged on the quantities of the fit's table for which `is_monitored` holds.
    """
    settings = get_initial_settings(stan_input, options)
    jobs, retries = options.get("jobs") or count_available_cores(), list[Retry]()
    while True:
        posterior = run_chains(design, stan_input, settings, jobs)
        quantities = [*filter(is_monitored, posterior.compute_quantities())]
        convergence = compute_convergence_table(quantities, settings.chains, jobs)
        diagnostics = Diagnostics.from_posterior(posterior, convergence)
        next_settings = get_retry_settings(
            stan_input, posterior, diagnostics, options, len(retries)
        )
        if next_settings is None:
            return SamplingResult(posterior, quantities, convergence, diagnostics, retries)
        settings = next_settings
        if posterior.settings.method == NUTS:
            retries.append(Retry(diagnostics, settings))
        if stan_input.refine:
            stan_input = stan_input.refine(posterior.draws)


def check_sampler_options(options: SamplerOptions) -> None:
    """Raise InputError if one of the sampler's `options` has the wrong type or is out of range."""
    if options.get("backend", BACKENDS[0]) not in BACKENDS:
        raise InputError(f"--backend takes {' or '.join(BACKENDS)}.")
    for name, (low, high) in _OPTION_RANGES.items():
        value = options.get(name, low)
        allowed_types = (int, float) if isinstance(low, float) else int
        if not (isinstance(value, allowed_types) and low <= value <= high):
            raise InputError(f"--{name.replace('_', '-')} takes a number from {low} to {high:,}.")
