"""The table of convergence statistics for a fit's quantities."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.model.quantities.quantity import Quantity
from ratscli.sampling.chain_statistics import (
    compute_bulk_ess,
    compute_mean_ess,
    compute_r_hat,
    compute_tail_ess,
)

TAIL_PROBABILITIES = (0.025, 0.975)
MIN_THREADED_DRAWS = 20_000  # from this count, sorting dominates the time and threads help


def compute_convergence_table(
    quantities: Sequence[Quantity], chain_count: int, thread_count: int = 1
) -> pd.DataFrame:
    """Return relative_mcse, ess_bulk, ess_tail and r_hat, with a row for each of `quantities`.

    relative_mcse is the Monte Carlo error of the mean, in posterior SDs.
    """
    chains = [standardize_for_diagnostics(each).reshape(chain_count, -1) for each in quantities]
    is_long = any(draws.size > MIN_THREADED_DRAWS for draws in chains)
    with ThreadPoolExecutor(thread_count if is_long else 1) as pool:
        return pd.DataFrame([*pool.map(_compute_statistics, chains)])


@np.errstate(over="ignore", invalid="ignore")
def standardize_for_diagnostics(quantity: Quantity) -> Floats:
    """Return the draws of `quantity` with mean 0 and SD 1, on the log scale if extreme."""
    draws = quantity.draws
    # Far from the data, or in a unit of time far from the study's, they underflow or overflow.
    is_extreme = quantity.is_heavy_tailed or not 0 < draws.std() < np.inf
    if quantity.log_draws is not None and is_extreme:
        draws = quantity.log_draws
    return (draws - draws.mean()) / (draws.std(ddof=1) or 1)


def _compute_statistics(draws: Floats) -> dict[str, float]:
    """Return the convergence statistics of standardized `draws`, given as [chain, draw].

    All are NaN if any draw is NaN.
    """
    if np.isnan(draws).any():
        return dict.fromkeys(("relative_mcse", "ess_bulk", "ess_tail", "r_hat"), np.nan)
    # R-hat needs two chains, so a single chain is split in half.
    chains = draws if len(draws) > 1 else draws[0, : draws.size // 2 * 2].reshape(2, -1)
    return {
        "relative_mcse": float(draws.std(ddof=1) / np.sqrt(compute_mean_ess(draws))),
        "ess_bulk": compute_bulk_ess(draws),
        "ess_tail": compute_tail_ess(draws, TAIL_PROBABILITIES),
        "r_hat": compute_r_hat(chains),
    }
