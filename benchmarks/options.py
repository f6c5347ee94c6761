"""Fits with each kind of option, at three sizes, by the command line and by the Python API."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.studies import (
    SIZE_FACTORS,
    simulate_caged_rats,
    simulate_plate,
    simulate_rats,
    simulate_slowing_growth,
    write_study,
)
from benchmarks.tables import print_header, print_row
from benchmarks.timing import measure_python_code, time_rats
from ratscli.common.options import format_option_arguments

# Prints the seconds to fit the file sys.argv[1]. The untimed first fit does the lazy imports.
_API_CODE_TEMPLATE = """
import sys, time, pandas, ratscli
frame = pandas.read_csv(sys.argv[1])
ratscli.fit()
start = time.perf_counter()
ratscli.fit(frame, **{options!r})
print(time.perf_counter() - start)
"""
LINEAR_VARIANT = {"variant": "birats-mvn"}
BY_DIET = {"group": "diet"}
PLATE_COLUMNS = {"subject": "well", "time": "hour", "response": "od", "group": "strain"}
COVARIATES = [f"x{index}" for index in range(40)]


class FitCase(NamedTuple):
    simulate: Callable[[int], pd.DataFrame]  # of the size factor
    options: dict[str, Any]  # keyword arguments of `ratscli.fit`


def _simulate_with_covariates(subject_count: int) -> pd.DataFrame:
    """Return rats at three visits, with COVARIATES that are constant by rat and have no effect."""
    frame = simulate_rats(subject_count, (8, 22, 36))
    rng = np.random.default_rng(subject_count)
    values = rng.normal(size=(subject_count, len(COVARIATES))).round(2)
    return frame.assign(**dict(zip(COVARIATES, values[frame["rat"] - 1].T, strict=True)))


CASES = {
    "30 subjects": FitCase(lambda factor: simulate_rats(30 * factor), LINEAR_VARIANT),
    "30 irregular": FitCase(lambda factor: simulate_rats(30 * factor, None), LINEAR_VARIANT),
    "20 subjects in 2 groups, up to 100": FitCase(
        lambda factor: simulate_rats(20 * factor, group_count=min(2 * factor, 100)),
        LINEAR_VARIANT | BY_DIET,
    ),
    "5 visits each": FitCase(
        lambda factor: simulate_rats(30, np.linspace(8, 36, 5 * factor)), LINEAR_VARIANT
    ),
    "30 with scattered missing visits": FitCase(
        lambda factor: simulate_rats(30 * factor, range(8, 37, 3), observed_fraction=0.8),
        LINEAR_VARIANT,
    ),
    "30, spline": FitCase(
        lambda factor: simulate_rats(30 * factor), LINEAR_VARIANT | {"curve": "spline"}
    ),
    "30 irregular, AR(1)": FitCase(
        lambda factor: simulate_rats(30 * factor, None), {"variant": "birats-ar1"}
    ),
    "30 with missing visits, unstructured": FitCase(
        lambda factor: simulate_rats(30 * factor, observed_fraction=0.9),
        {"variant": "birats-unstructured"},
    ),
    "30, censored": FitCase(
        lambda factor: simulate_rats(30 * factor), LINEAR_VARIANT | {"detection_limit": 140}
    ),
    "60 with 40 covariates": FitCase(
        lambda factor: _simulate_with_covariates(60 * factor),
        LINEAR_VARIANT | {"covariate": COVARIATES},
    ),
    "`auto`, 30 subjects": FitCase(lambda factor: simulate_slowing_growth(30 * factor), BY_DIET),
    "`auto`, 32 in cages": FitCase(lambda factor: simulate_caged_rats(32 * factor), BY_DIET),
    "`auto`, 32 by two factors": FitCase(
        lambda factor: simulate_slowing_growth(32 * factor).eval("sex = (rat - 1) // 2 % 2"),
        {"group": ["diet", "sex"]},
    ),
    "logistic, 16 wells of 49 readings": FitCase(
        lambda factor: simulate_plate(16 * factor, 49), PLATE_COLUMNS | {"variant": "logistic"}
    ),
}


def run_benchmark(directory: Path) -> None:
    """Print the seconds to fit each of CASES at each size, by the command and by the API."""
    sizes = [f"{factor}×" for factor in SIZE_FACTORS]
    print_header("Seconds to fit: command (API), at a size of", *sizes)
    for label, case in CASES.items():
        api_code = _API_CODE_TEMPLATE.format(options=case.options)
        arguments = []
        for name, value in case.options.items():
            arguments += format_option_arguments(name, value)
        cells = []
        for factor in SIZE_FACTORS:
            path = write_study(case.simulate(factor), directory)
            api_seconds = measure_python_code(api_code, path)
            command_seconds = time_rats("fit", path, *arguments).seconds
            cells.append(f"{command_seconds:.1f} ({api_seconds:.1f})")
        print_row(label, *cells)
