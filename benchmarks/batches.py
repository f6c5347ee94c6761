"""`rats batch` on up to a thousand studies of 30 subjects, compared with a loop over JAGS."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpy.typing import ArrayLike

from benchmarks.peers import MODEL_OPTIONS, PARAMETER_NAMES
from benchmarks.studies import simulate_rats, write_study
from benchmarks.tables import print_header, print_row
from benchmarks.timing import Timing, time_r_script, time_rats
from ratscli.toolchain.directories import get_cache_directory
from ratscli.toolchain.installation import find_toolchain

SUBJECT_COUNT = 30  # in each study
MAX_FIT_COUNT = 1000  # in the largest batch, which JAGS fits too
JAGS_DRAW_COUNT = 8400  # gives about the ESS of rats' two chains of 1,500 draws


def _write_batch(fit_count: int, directory: Path) -> Path:
    """Write `fit_count` studies, numbered in the column `study`, to one file in `directory`."""
    frame = simulate_rats(SUBJECT_COUNT * fit_count)
    return write_study(frame.assign(study=(frame["rat"] - 1) // SUBJECT_COUNT), directory)


def _create_cache(cache_directory: Path) -> dict[str, str]:
    """Create a cache with the compiled programs but no fits. Return the variables to select it."""
    toolchain = find_toolchain()
    if toolchain is None:
        raise RuntimeError("CmdStan is not installed. Run `rats setup`.")
    cache_directory.mkdir()
    (cache_directory / "programs").symlink_to(get_cache_directory() / "programs")
    return {"RATS_CACHE": str(cache_directory), "CMDSTAN": str(toolchain.cmdstan_directory)}


def _print_result(
    program: str, fit_count: int, job_count: int, timing: Timing, min_ess: ArrayLike
) -> None:
    """Print the row of one batch. `min_ess` holds the smallest ESS of each fit, or of a sample."""
    median_ess = np.median(np.asarray(min_ess))
    print_row(
        program,
        fit_count,
        job_count,
        f"{timing.seconds:.1f}",
        f"{timing.megabytes:.0f}",
        f"{median_ess:,.0f}",
        f"{median_ess * fit_count / timing.seconds:,.0f}",
    )


def run_benchmark(directory: Path) -> None:
    """Print the time and ESS of three batches in rats, and of the largest one in JAGS."""
    print_header("Program", "Fits", "Jobs", "Seconds", "MB", "Median ESS", "ESS/s")
    paths = {fit_count: _write_batch(fit_count, directory) for fit_count in (100, MAX_FIT_COUNT)}
    for fit_count, job_count in ((100, 1), (100, 2), (MAX_FIT_COUNT, 2)):
        environment = _create_cache(directory / f"cache-{fit_count}-{job_count}")
        options = ["--by=study", f"--jobs={job_count}", "--format=csv"]
        options += [*MODEL_OPTIONS, "--chains=2", "--draws=1500"]
        timing = time_rats("batch", paths[fit_count], *options, environment=environment)
        table = pd.read_csv(io.StringIO(timing.stdout))
        min_ess = table[table["name"].isin(PARAMETER_NAMES)].groupby("fit")["ess_bulk"].min()
        _print_result("rats", fit_count, job_count, timing, min_ess)

    draws_path = directory / "draws"
    timing = time_r_script(
        "peers.R", "jags-loop", paths[MAX_FIT_COUNT], draws_path, 200, JAGS_DRAW_COUNT
    )
    draws = np.fromfile(draws_path).reshape(MAX_FIT_COUNT, len(PARAMETER_NAMES), 1, -1)
    min_ess = array_stats.ess(draws[::10], method="bulk").min(1)
    _print_result("JAGS", MAX_FIT_COUNT, 2, timing, min_ess)
