"""Run one set of chains, by independence Metropolis or by NUTS."""

from dataclasses import replace
from functools import partial
from importlib import import_module

from ratscli.backends.stan_input import StanInput
from ratscli.common.arrays import Floats
from ratscli.model.design import Design
from ratscli.sampling.density import DensityEvaluator
from ratscli.sampling.metropolis import run_metropolis
from ratscli.sampling.pareto import MAX_PARETO_K, compute_pareto_k
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.settings import METROPOLIS, NUTS, SamplerOutput, SamplerSettings
from ratscli.sampling.workspace import Workspace, run_sampler
from ratscli.toolchain.compilation import ensure_executable, get_program_path


def run_chains(
    design: Design, stan_input: StanInput, settings: SamplerSettings, jobs: int
) -> Posterior:
    """Return draws from the posterior of `design`, by `settings.method` on up to `jobs` cores.

    If Metropolis fails or has no good proposal, NUTS is used, and the result's settings say so.
    """
    output = None
    if settings.method == METROPOLIS:
        output = _try_metropolis(stan_input, settings, jobs)
    if output is None:
        from ratscli.sampling.nuts import run_nuts  # only NUTS needs cmdstanpy, a slow import

        stan_input = stan_input.build_nuts_input() if stan_input.build_nuts_input else stan_input
        settings = replace(settings, method=NUTS)
        executable = ensure_executable(get_program_path(stan_input.program))
        sampler = partial(run_nuts, executable, settings, jobs)
        output = run_sampler(sampler, stan_input.data, _import_special_functions)
    return Posterior(
        design.study,
        design.model,
        stan_input.read_draws(design.model, output.variables, settings.seed),
        output.sampler_stats,
        settings,
        output.cmdstan_version,
        get_program_path(stan_input.program).name,
    )


def _try_metropolis(
    stan_input: StanInput, settings: SamplerSettings, jobs: int
) -> SamplerOutput | None:
    """Return draws by Metropolis, or None if it fails or has no good proposal."""
    if not (coordinates := stan_input.coordinates):
        return None
    executable = ensure_executable(get_program_path(stan_input.program))

    def sample(workspace: Workspace) -> tuple[SamplerOutput, Floats] | None:
        evaluator = DensityEvaluator(executable, workspace, jobs)
        try:
            return run_metropolis(evaluator, coordinates, settings)
        except RuntimeError, ValueError:  # NUTS will succeed, or report the cause
            return None

    if not (result := run_sampler(sample, stan_input.data, _import_special_functions)):
        return None
    output, log_weights = result
    return output if compute_pareto_k(log_weights) < MAX_PARETO_K else None


def _import_special_functions() -> None:
    """Import `scipy.special`, which the diagnostics need. Called while the chains run."""
    import_module("scipy.special")
