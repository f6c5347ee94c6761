"""Summarize draws by their mean, SD, median and 95% interval, and choose the point estimate."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.model.quantities.quantity import Quantity
from ratscli.sampling.convergence import TAIL_PROBABILITIES

MAX_MEAN_OFFSET = 0.05  # from the median, in interval widths; a further mean shows skew
MAX_STABLE_SD = 0.5  # in interval widths; a normal's is 0.26. Above it, a few draws set the mean
_RATIO_AND_TIME_SUFFIXES = ("_ratio", "_time", "delay", "change_pct", "nadir_pct")


def is_ratio_or_time(name: str) -> bool:
    """Return whether the quantity `name` is skewed by nature, so is estimated by its median."""
    return name.endswith(_RATIO_AND_TIME_SUFFIXES)


def compute_statistics(draws: Floats) -> dict[str, Floats]:
    """Return the mean, sd, median and 95% interval over the last axis of `draws`."""
    ordered = np.sort(draws, axis=-1)  # several times faster than np.quantile's partition

    def compute_quantile(probability: float) -> Floats:
        index, fraction = divmod(probability * (draws.shape[-1] - 1), 1)
        return (1 - fraction) * ordered[..., int(index)] + fraction * ordered[..., int(index) + 1]

    return {
        "mean": draws.mean(-1),
        "sd": draws.std(-1, ddof=1),
        "q2.5": compute_quantile(TAIL_PROBABILITIES[0]),
        "median": compute_quantile(0.5),
        "q97.5": compute_quantile(TAIL_PROBABILITIES[1]),
    }


def add_point_estimate(summary: Mapping[str, Any], is_skewed: Any) -> dict[str, Floats]:
    """Return `summary` with its `estimate`, and with NaN for a mean and sd that are unstable.

    The estimate is the mean if that is stable and near the median, and not `is_skewed`. Otherwise
    it is the median.
    """
    width, median = summary["q97.5"] - summary["q2.5"], summary["median"]
    is_stable = summary["sd"] <= MAX_STABLE_SD * width + 1e-12 * abs(median)
    mean, sd = (np.where(is_stable, summary[name], np.nan) for name in ("mean", "sd"))
    is_central = (abs(mean - median) <= MAX_MEAN_OFFSET * width) & ~np.asarray(is_skewed)
    return {**summary, "mean": mean, "sd": sd, "estimate": np.where(is_central, mean, median)}


def summarize_draws(
    draws: Floats, is_skewed: bool = False, has_mean: bool = True
) -> dict[str, Floats]:
    """Return the mean, sd, median, 95% interval and point estimate over the last axis of `draws`.

    The estimate is the median if `is_skewed`. Without `has_mean`, the mean and sd are NaN too.
    """
    statistics = compute_statistics(draws)
    return add_point_estimate(statistics if has_mean else statistics | {"sd": np.nan}, is_skewed)


def summarize_quantity(quantity: Quantity) -> dict[str, float]:
    """Return the mean, sd, median, 95% interval and point estimate of `quantity`."""
    is_skewed = quantity.is_skewed or is_ratio_or_time(quantity.name)
    summary = summarize_draws(quantity.draws, is_skewed, has_mean=not quantity.is_heavy_tailed)
    return {name: float(value) for name, value in summary.items()}


@np.errstate(over="ignore", invalid="ignore")  # an overflow is reported as infinite or NaN
def build_summary_table(quantities: Sequence[Quantity], convergence: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of `quantities`, with its row of `convergence` statistics."""
    return pd.DataFrame([*map(_build_row, quantities, convergence.to_dict("records"), strict=True)])


def compute_p_positive(draws: Floats, null_value: float = 0) -> float:
    """Return the share of `draws` above `null_value`, in which a tie counts as a half.

    Ties arise where two curves are both at a limit.
    """
    return float(np.mean((draws > null_value) + 0.5 * (draws == null_value)))


def _build_row(quantity: Quantity, convergence: Mapping[str, float]) -> dict[str, Any]:
    """Return the table row of `quantity`, given its `convergence` statistics."""
    summary, is_contrast = summarize_quantity(quantity), quantity.versus is not None
    estimate = summary.pop("estimate")
    return {
        "kind": "contrast" if is_contrast else "estimate",
        "name": quantity.name,
        "group": quantity.group,
        "versus": quantity.versus,
        **summary,
        "mcse": summary["sd"] * convergence["relative_mcse"],
        "p_positive": compute_p_positive(quantity.draws, quantity.null_value)
        if is_contrast
        else np.nan,
        **{name: convergence[name] for name in ("ess_bulk", "ess_tail", "r_hat")},
        "rests_on_prior": quantity.rests_on_prior,
        "time": quantity.time if is_contrast and quantity.time is not None else np.nan,
        "estimate": estimate,
    }
