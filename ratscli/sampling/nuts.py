"""NUTS, through cmdstanpy.

Import this module lazily: importing cmdstanpy takes a fifth of the time of a small fit.
"""

import logging
from pathlib import Path

from cmdstanpy import CmdStanModel

from ratscli.sampling.settings import SamplerOutput, SamplerSettings
from ratscli.sampling.workspace import Workspace

# cmdstanpy would print advice that the diagnostics already report, and misleading exit codes.
logging.getLogger("cmdstanpy").disabled = True


def run_nuts(
    executable: Path, settings: SamplerSettings, jobs: int, workspace: Workspace
) -> SamplerOutput:
    """Sample with the compiled Stan program `executable`, running up to `jobs` chains at once.

    The program reads its data from `workspace` and writes its output there. The result excludes
    the warmup iterations.
    """
    iteration_count = settings.warmup + settings.draws
    workspace.begin_stage("Sampling", f"{executable.name}-*.csv", settings.chains * iteration_count)
    fit = CmdStanModel(exe_file=executable).sample(
        workspace.data_path,
        output_dir=workspace.directory,
        chains=settings.chains,
        parallel_chains=min(jobs, settings.chains),
        force_one_process_per_chain=jobs > 1,
        seed=settings.seed,
        inits=settings.start_radius,
        iter_sampling=settings.draws,
        iter_warmup=settings.warmup,
        save_warmup=True,  # so that its lines count as progress
        # The programs scale their own coordinates, so the adaptation windows can be short.
        adapt_init_phase=max(1, settings.warmup // 10),
        adapt_metric_window=max(1, settings.warmup // 5),
        adapt_step_size=max(1, settings.warmup // 5),
        adapt_delta=settings.adapt_delta,
        max_treedepth=settings.max_depth,
        metric="dense_e" if settings.use_dense_metric else "diag_e",
        refresh=iteration_count,
        show_progress=False,
    )
    stats_with_warmup = fit.method_variables().items()
    return SamplerOutput(
        variables=fit.stan_variables(),
        sampler_stats={
            name: values[-settings.draws :].T.ravel() for name, values in stats_with_warmup
        },
        cmdstan_version=f"{fit.config.stan_major_version}.{fit.config.stan_minor_version}",
    )
