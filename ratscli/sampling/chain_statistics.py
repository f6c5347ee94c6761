"""R-hat and effective sample sizes, as Vehtari et al. (2021) define them.

The results equal ArviZ's, which takes longer to import than a small study takes to fit.
Every argument named `chains` is a [chain, draw] array with at least four draws in each chain.
"""

from collections.abc import Sequence

import numpy as np

from ratscli.common.arrays import Floats


def compute_r_hat(chains: Floats) -> float:
    """Return the larger rank-normalized split R-hat of the draws' location and of their spread."""
    halves = _split_in_half(chains)
    location = _compute_scale_reduction(_normalize_ranks(halves))
    spread = _compute_scale_reduction(_normalize_ranks(abs(halves - np.median(halves))))
    return max(location, spread)


def compute_mean_ess(chains: Floats) -> float:
    """Return the effective sample size for the mean of the draws."""
    return _compute_ess(_split_in_half(chains))


def compute_bulk_ess(chains: Floats) -> float:
    """Return the effective sample size of the rank-normalized draws."""
    return _compute_ess(_normalize_ranks(_split_in_half(chains)))


def compute_tail_ess(chains: Floats, probabilities: Sequence[float]) -> float:
    """Return the smallest effective sample size for the quantiles at `probabilities`."""
    quantiles = np.quantile(chains, probabilities)
    return min(compute_mean_ess((chains <= quantile).astype(float)) for quantile in quantiles)


def _split_in_half(chains: Floats) -> Floats:
    """Return each half of each chain as a chain, without the middle draw of an odd number."""
    half_length = chains.shape[1] // 2
    return np.vstack([chains[:, :half_length], chains[:, -half_length:]])


def _normalize_ranks(chains: Floats) -> Floats:
    """Return the normal score of each draw's rank among all draws. Ties get their mean rank."""
    from scipy.special import ndtri

    _, value_index, tie_counts = np.unique(chains, return_inverse=True, return_counts=True)
    ranks = tie_counts.cumsum() - (tie_counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (chains.size + 1 / 4))[value_index]


def _estimate_variances(chains: Floats) -> tuple[np.floating, np.floating]:
    """Return the mean variance within a chain, and the posterior variance from all chains."""
    length = chains.shape[1]
    within = chains.var(axis=1, ddof=1).mean()
    return within, within * (length - 1) / length + chains.mean(axis=1).var(ddof=1)


@np.errstate(divide="ignore", invalid="ignore")
def _compute_scale_reduction(chains: Floats) -> float:
    """Return the classical R-hat of `chains`, which is NaN if all draws are equal."""
    within, total = _estimate_variances(chains)
    return float(np.sqrt(total / within))


def _compute_autocorrelations(chains: Floats) -> Floats:
    """Return the autocorrelation at each lag from 0, pooled over `chains`."""
    length = chains.shape[1]
    padded_length = 2 ** (2 * length - 1).bit_length()  # so that the FFT does not wrap around
    spectra = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), padded_length)
    autocovariances = np.fft.irfft((abs(spectra) ** 2).mean(axis=0))[:length] / length
    within, total = _estimate_variances(chains)
    return np.r_[1, 1 - (within - autocovariances[1:]) / total]


def _compute_ess(chains: Floats) -> float:
    """Return the effective sample size of `chains`, by Geyer's initial monotone sequence.

    The autocorrelations are added in pairs of lags, until the sum of a pair is not positive.
    Constant draws count as independent.
    """
    if np.ptp(chains) == 0:
        return float(chains.size)
    autocorrelations = _compute_autocorrelations(chains)
    pair_count = max(1, (chains.shape[1] - 1) // 2)
    pair_sums = autocorrelations[: 2 * pair_count].reshape(-1, 2).sum(axis=1)
    last_pair = min(np.flatnonzero(pair_sums <= 0), default=pair_count - 1)
    # The last pair contributes its even lag alone, which helps with antithetic chains.
    remainder = autocorrelations[2 * last_pair]
    if pair_sums[last_pair] < 0:
        remainder = max(remainder, 0)
    autocorrelation_time = 2 * np.minimum.accumulate(pair_sums[:last_pair]).sum() + remainder - 1
    return float(chains.size / max(autocorrelation_time, 1 / np.log10(chains.size)))
