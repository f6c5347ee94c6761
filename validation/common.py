"""Types, sampling and Markdown output that the validation modules share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from ratscli.api import specify_design
from ratscli.backends.prepare import prepare_stan_input
from ratscli.common.options import FitOptions, SamplerOptions
from ratscli.data.read import read_study
from ratscli.model.design import Design
from ratscli.sampling.sample import SamplingResult, sample_posterior
from ratscli.selection.select import select_data
from ratscli.toolchain.compilation import ensure_executables, get_program_path
from ratscli.toolchain.processes import count_available_cores

Rng = np.random.Generator
Row = dict[str, Any]  # one row of a table, by column name
TrueCurve = Callable[[Any], Any]  # a typical subject's response at a time, or an array of times
TrueCurves = Mapping[str, TrueCurve]  # by group label

DRAW_COUNT = 790


def sample_single_chain(design: Design, seed: int, quantity_names: Sequence[str]) -> SamplingResult:
    """Sample one chain of DRAW_COUNT draws. Summarize and diagnose only `quantity_names`."""
    options: SamplerOptions = {"seed": seed, "chains": 1, "jobs": 1, "draws": DRAW_COUNT}
    stan_input = prepare_stan_input(design)
    return sample_posterior(design, stan_input, options, lambda q: q.name in quantity_names)


def build_design(frame: pd.DataFrame, options: FitOptions) -> Design:
    """Return the design that a fit of `frame` with `options` would sample."""
    return specify_design(select_data(read_study(frame, options), options), options)


def map_in_processes[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], programs: Iterable[str]
) -> list[Result]:
    """Compile the Stan `programs`, then return `function` of each task in order, on all cores."""
    ensure_executables(map(get_program_path, programs))
    with ProcessPoolExecutor(count_available_cores()) as pool:
        return list(pool.map(function, tasks))


def format_verdict(has_passed: bool) -> str:
    return "pass" if has_passed else "FAIL"


def print_row(*cells: object) -> None:
    """Print `cells` as one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(text_columns: Sequence[str], numeric_columns: Sequence[str]) -> None:
    """Print a Markdown header: `text_columns`, right-aligned `numeric_columns`, and "Result"."""
    print()
    print_row(*text_columns, *numeric_columns, "Result")
    print("|" + "---|" * len(text_columns) + "--:|" * len(numeric_columns) + "---|")
