"""The default model compared with `birats-mvn`, and its sampling time by number of subjects."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.studies import FREQUENT_DAYS, simulate_slowing_growth, write_study
from benchmarks.tables import print_header, print_row
from benchmarks.targets import Metrics
from benchmarks.timing import LINEAR_VARIANT_OPTION, time_rats
from ratscli.api import specify_design
from ratscli.backends.prepare import prepare_stan_input
from ratscli.data.read import read_study
from ratscli.sampling.chains import run_chains
from ratscli.sampling.retry import get_initial_settings
from ratscli.selection.select import select_data

FIVE_DAYS = FREQUENT_DAYS[::3]


def _measure_sampling_seconds(frame: pd.DataFrame) -> float:
    """Return the median seconds, over five seeds, to run the default model's chains on `frame`."""
    design = specify_design(select_data(read_study(frame, {"group": "diet"}), {}), {})
    stan_input = prepare_stan_input(design)
    durations = []
    for seed in range(5):
        start = time.perf_counter()
        run_chains(design, stan_input, get_initial_settings(stan_input, {"seed": seed}), jobs=2)
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def _report_process_times(directory: Path) -> Metrics:
    """Print the time of `rats fit` with `birats-mvn` and with `auto`, on studies of each shape.

    Return the time of `auto` on 3,000 irregular subjects, relative to `birats-mvn` and to 300.
    """
    print_header("Whole process", "`birats-mvn`, s", "`auto`, s", "Ratio", "`auto`, MB")
    simulate = simulate_slowing_growth
    linear_seconds, auto_seconds = {}, {}
    for label, frame, run_count in (
        ("10 subjects, 6 visits", simulate(10, FREQUENT_DAYS[:12:2]), 5),
        ("40 subjects in 4 groups, 8 visits", simulate(40, FREQUENT_DAYS[::2], group_count=4), 5),
        ("100 subjects, 15 visits", simulate(100), 5),
        ("... with a twentieth of the weights missing", simulate(100, observed_fraction=0.95), 5),
        ("... in cages of four", simulate(100).eval("cage = (rat - 1) // 8 * 2 + diet"), 5),
        ("100 irregular", simulate(100, None), 5),
        ("300 irregular", simulate(300, None), 1),
        ("3,000 irregular", simulate(3000, None), 1),
        ("200,000 balanced, 5 visits", simulate(200_000, FIVE_DAYS), 1),
    ):
        arguments = ["fit", write_study(frame, directory), "--group=diet"]
        linear = time_rats(*arguments, LINEAR_VARIANT_OPTION, run_count=run_count)
        auto = time_rats(*arguments, "--variant=auto", run_count=run_count)
        linear_seconds[label], auto_seconds[label] = linear.seconds, auto.seconds
        print_row(
            label,
            f"{linear.seconds:.2f}",
            f"{auto.seconds:.2f}",
            f"{auto.seconds / linear.seconds:.1f}",
            f"{auto.megabytes:.0f}",
        )
    case, seconds = "3,000 irregular, `auto`", auto_seconds["3,000 irregular"]
    return {
        (case, " times as long as `birats-mvn`"): seconds / linear_seconds["3,000 irregular"],
        (case, " times as long as a tenth of it"): seconds / auto_seconds["300 irregular"],
    }


def _report_sampling_times() -> None:
    """Print the seconds to sample the default model, for balanced studies of three sizes."""
    subject_counts = (200, 20_000, 200_000)
    print_header("Balanced subjects", *(f"{count:,}" for count in subject_counts))
    frames = (simulate_slowing_growth(count, FIVE_DAYS) for count in subject_counts)
    cells = [f"{_measure_sampling_seconds(frame):.2f}" for frame in frames]
    print_row("Seconds to sample `auto`", *cells)


def run_benchmark(directory: Path) -> Metrics:
    metrics = _report_process_times(directory)
    print()
    _report_sampling_times()
    return metrics
