"""False-positive rates: how often a 95% interval excludes zero when there is no treatment effect.

The studies do not use the package's simulator.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratscli.backends.prepare import prepare_stan_input
from ratscli.batching.executor import open_worker_pool
from ratscli.common.options import FitOptions
from ratscli.data.read import read_study
from ratscli.model.design import Design
from ratscli.model.specification.build import build_model
from ratscli.posterior.summaries import build_summary_table
from ratscli.sampling.sample import sample_posterior
from validation.common import Rng, format_verdict, print_header, print_row

MAX_FALSE_POSITIVE_RATE = 0.08  # as a fraction of studies, for a correctly specified model


def simulate_caged_mice(rng: Rng) -> pd.DataFrame:
    """Simulate two diets, each given to four cages of four mice, with no effect of diet.

    The slopes of cages vary as much as those of mice. The column `pen` numbers the cages within
    each diet.
    """
    mouse, day = np.repeat(np.arange(32), 9), np.tile(np.arange(0, 57, 7), 32)
    cage = mouse // 4
    mouse_effects = rng.normal(0, (1.2, 0.02), (32, 2))
    cage_effects = rng.normal(0, (0.7, 0.02), (8, 2))
    intercept, slope = (mouse_effects[mouse] + cage_effects[cage]).T
    weight = 21 + intercept + (0.08 + slope) * day + rng.normal(0, 0.5, len(day))
    columns = {"id": mouse, "group": cage // 4, "cage": cage, "pen": cage % 4}
    return pd.DataFrame(columns | {"time": day, "response": weight})


def simulate_quadratic_heights(rng: Rng) -> pd.DataFrame:
    """Simulate two identical groups of 15 children, each on its own quadratic, about yearly."""
    child = np.repeat(np.arange(30), 8)
    age = np.tile(np.arange(2.0, 10), 30) + rng.uniform(-0.3, 0.3, len(child))
    intercept, slope, curvature = rng.normal((110, 6.5, -0.15), (4, 0.6, 0.1), (30, 3))[child].T
    curve = intercept + slope * (age - 5.5) + curvature * (age - 5.5) ** 2
    height = curve + rng.normal(0, 0.6, len(age))
    return pd.DataFrame({"id": child, "group": child // 15, "time": age, "response": height})


class NullCase(NamedTuple):
    """A simulator of studies with no effect, and the fit and contrast that analyse them."""

    simulate: Callable[[Rng], pd.DataFrame]
    options: FitOptions
    contrast: str
    is_misspecified: bool = False  # such a case is shown for comparison, and cannot fail


CASES = {
    "Four cages of four, `--cluster`": NullCase(simulate_caged_mice, {"cluster": "cage"}, "slope"),
    "... numbered 1 to 4 in each diet": NullCase(simulate_caged_mice, {"cluster": "pen"}, "slope"),
    "... with the cages ignored": NullCase(simulate_caged_mice, {}, "slope", is_misspecified=True),
    "Subjects that bend, `--curve quadratic`": NullCase(
        simulate_quadratic_heights, {"curve": "quadratic"}, "rate"
    ),
    "... with `--subject-curve linear`": NullCase(
        simulate_quadratic_heights,
        {"curve": "quadratic", "subject_curve": "linear"},
        "rate",
        is_misspecified=True,
    ),
}


def _is_false_positive(case: NullCase, seed: int) -> bool:
    """Simulate and fit one study of `case`. Return whether its contrast's interval excludes 0."""
    frame = case.simulate(np.random.default_rng([7, seed]))
    study = read_study(frame, {"group": "group", "cluster": "none"} | case.options)
    design = Design(build_model(study, {"variant": "birats-mvn"} | case.options), study)
    result = sample_posterior(
        design,
        replace(prepare_stan_input(design), draws=1000),
        {"seed": seed, "chains": 1, "jobs": 1},
        lambda quantity: quantity.name == case.contrast,
    )
    table = build_summary_table(result.quantities, result.convergence)
    return bool(table["q2.5"][0] > 0 or table["q97.5"][0] < 0)


def estimate_false_positive_rate(case_name: str, study_count: int) -> float:
    """Return the fraction of `study_count` studies of a case whose interval excludes zero."""
    score_study = partial(_is_false_positive, CASES[case_name])
    with open_worker_pool() as pool:
        for program in ("marginal_line", "marginal"):
            pool.ensure_compiled(program)
        results = pool.map(score_study, range(study_count), study_count, case_name)
        return float(np.mean([is_false_positive for _, is_false_positive in results]))


def report_nulls(study_count: int = 400) -> bool:
    """Print each case's false-positive rate in `study_count` studies. Return whether all pass."""
    print_header(["Null studies", "Contrast"], ["Intervals that exclude zero"])
    verdicts = []
    for name, case in CASES.items():
        rate = estimate_false_positive_rate(name, study_count)
        result = ""
        if not case.is_misspecified:
            verdicts.append(rate <= MAX_FALSE_POSITIVE_RATE)
            result = format_verdict(verdicts[-1])
        print_row(name, f"`{case.contrast}`", f"{rate:.1%}", result)
    return all(verdicts)
