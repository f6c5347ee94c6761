"""The Birats model in rats and in its peers, on two cores."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.posteriors import (
    SamplerRun,
    compute_max_difference,
    summarize_peer_run,
    summarize_rats_run,
)
from benchmarks.studies import simulate_rats, write_study
from benchmarks.tables import print_header, print_row
from benchmarks.targets import Metrics
from benchmarks.timing import (
    LINEAR_VARIANT_OPTION,
    SINGLE_THREAD_BLAS,
    time_command,
    time_r_script,
    time_rats,
)
from benchmarks.uncollapsed import PROGRAM_PATH
from ratscli.toolchain.compilation import ensure_executable
from validation.reproduce import load_rats

MODEL_OPTIONS = ["--variant=birats-mvn-centred", "--priors=bugs"]  # the model in peers.R
# In the order in which peers.R writes them.
PARAMETER_NAMES = ["mu_beta[1]", "mu_beta[2]", "sigma_beta[1]", "sigma_beta[2]", "r", "sigma"]
PEER_LABELS = {"jags": "JAGS", "mcmcglmm": "MCMCglmm", "stan": "plain Stan", "rstanarm": "rstanarm"}


class Peer(NamedTuple):
    """A peer's settings. It runs two chains, each of `warmup_count` and `draw_count` iterations."""

    name: str  # a key of PEER_LABELS
    warmup_count: int
    draw_count: int
    run_count: int = 1


class PeerCase(NamedTuple):
    """A study, and the settings with which each program fits it."""

    build_frame: Callable[[], pd.DataFrame]
    draw_count: int  # in each of rats' four chains
    peers: list[Peer]
    lme4_run_count: int = 3


CASES = {
    "The rats": PeerCase(
        lambda: load_rats("complete"),
        50_000,
        [
            Peer("jags", 500, 150_000, run_count=3),
            Peer("mcmcglmm", 500, 150_000, run_count=3),
            Peer("stan", 500, 15_000),
            Peer("rstanarm", 500, 4000),
        ],
    ),
    "3,000 balanced": PeerCase(
        lambda: simulate_rats(3000), 50_000, [Peer("jags", 100, 1000), Peer("mcmcglmm", 100, 5000)]
    ),
    "200,000 balanced": PeerCase(
        lambda: simulate_rats(200_000), 50_000, [Peer("mcmcglmm", 20, 250)], lme4_run_count=1
    ),
    "3,000 irregular": PeerCase(
        lambda: simulate_rats(3000, None),
        20_000,
        [Peer("jags", 100, 1000), Peer("mcmcglmm", 100, 5000)],
    ),
    "30,000 irregular": PeerCase(
        lambda: simulate_rats(30_000, None), 5000, [Peer("mcmcglmm", 50, 1500)]
    ),
}


def _run_peer(peer: Peer, data_path: Path, draws_path: Path) -> SamplerRun:
    """Time `peer` on the study at `data_path`, and summarize the draws it saves at `draws_path`."""
    arguments = [data_path, draws_path, peer.warmup_count, peer.draw_count]
    if peer.name == "stan":
        command = [sys.executable, "-m", "benchmarks.uncollapsed", *arguments]
        timing = time_command(*command, run_count=peer.run_count, environment=SINGLE_THREAD_BLAS)
    else:
        timing = time_r_script(
            "peers.R",
            peer.name,
            *arguments,
            run_count=peer.run_count,
            environment=SINGLE_THREAD_BLAS,
        )
    return summarize_peer_run(timing, draws_path, PARAMETER_NAMES)


def _format_run(run: SamplerRun) -> list[str]:
    """Return the cells for the seconds, megabytes, ESS and ESS per second of `run`."""
    return [
        f"{run.timing.seconds:.2f}",
        f"{run.timing.megabytes:.0f}",
        f"{run.min_ess:,.0f}",
        f"{run.ess_per_second:,.1f}",
    ]


def _report_samplers(label: str, case: PeerCase, data_path: Path, draws_path: Path) -> Metrics:
    """Print a row for rats and each peer of `case`. Return rats' speedups, in ESS per second."""
    options = [f"--draws={case.draw_count}", *MODEL_OPTIONS, "--jobs=2", "--format=json"]
    timing = time_rats("fit", data_path, *options, run_count=3)
    rats_run = summarize_rats_run(timing, PARAMETER_NAMES)
    print_row(label, "rats", *_format_run(rats_run), "", "")
    metrics: Metrics = {}
    for peer in case.peers:
        peer_run, peer_label = _run_peer(peer, data_path, draws_path), PEER_LABELS[peer.name]
        speedup = rats_run.ess_per_second / peer_run.ess_per_second
        difference = compute_max_difference(rats_run, peer_run)
        print_row(
            label, peer_label, *_format_run(peer_run), f"{speedup:,.1f}×", f"{difference:.2f}"
        )
        metrics[label, f"× {peer_label}"] = speedup
    return metrics


def _report_lme4(label: str, case: PeerCase, data_path: Path, draws_path: Path) -> Metrics:
    """Print the row of lme4. Return its time divided by that of `birats-mvn` with default draws."""
    lme4_timing = time_r_script(
        "peers.R", "lme4", data_path, draws_path, 0, 0, run_count=case.lme4_run_count
    )
    rats_timing = time_rats("fit", data_path, LINEAR_VARIANT_OPTION, "--format=json", run_count=3)
    speedup = lme4_timing.seconds / rats_timing.seconds
    ess = rats_timing.parse_json()["diagnostics"]["min_ess_bulk"]
    costs = f"{lme4_timing.seconds:.2f}", f"{lme4_timing.megabytes:.0f}"
    comparison = f"{speedup:.1f}× ({rats_timing.seconds:.2f} s, ESS {ess:,.0f})"
    print_row(label, "lme4", *costs, "", "", comparison, "")
    return {(label, "× lme4"): speedup}


def run_benchmark(directory: Path) -> Metrics:
    """Print the speed of rats and of its peers on each of CASES. Return rats' speedups."""
    ensure_executable(PROGRAM_PATH)
    print_header("Data", "Program", "Seconds", "MB", "ESS", "ESS/s", "rats is", "Difference, sd")
    metrics: Metrics = {}
    for label, case in CASES.items():
        data_path, draws_path = write_study(case.build_frame(), directory), directory / "draws"
        metrics |= _report_samplers(label, case, data_path, draws_path)
        metrics |= _report_lme4(label, case, data_path, draws_path)
    return metrics
