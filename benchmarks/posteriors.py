"""Posterior summaries of timed runs, in one form for rats and for its peers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from benchmarks.timing import Timing


@dataclass(frozen=True)
class SamplerRun:
    """The timing of a sampler, and each parameter's "mean", "sd" and "ess_bulk"."""

    timing: Timing
    summary: pd.DataFrame

    @property
    def min_ess(self) -> float:
        return self.summary["ess_bulk"].min()

    @property
    def ess_per_second(self) -> float:
        return self.min_ess / self.timing.seconds


def summarize_rats_run(timing: Timing, parameter_names: list[str]) -> SamplerRun:
    """Summarize `parameter_names` from the `timing` of a `rats fit --format=json`."""
    estimates = pd.DataFrame(timing.parse_json()["estimates"]).set_index("name")
    return SamplerRun(timing, estimates.loc[parameter_names, ["mean", "sd", "ess_bulk"]])


def summarize_peer_run(timing: Timing, draws_path: Path, parameter_names: list[str]) -> SamplerRun:
    """Summarize the raw doubles at `draws_path`: two chains, as [chain, parameter, draw]."""
    draws = np.fromfile(draws_path).reshape(2, len(parameter_names), -1).swapaxes(0, 1)
    columns = {
        "mean": draws.mean((1, 2)),
        "sd": draws.std((1, 2)),
        "ess_bulk": array_stats.ess(draws, method="bulk"),
    }
    return SamplerRun(timing, pd.DataFrame(columns, parameter_names))


def compute_max_difference(rats_run: SamplerRun, peer_run: SamplerRun) -> float:
    """Return the largest difference between the runs' posterior means, in the SDs of `rats_run`."""
    differences = (rats_run.summary["mean"] - peer_run.summary["mean"]).abs()
    return float((differences / rats_run.summary["sd"]).max())
