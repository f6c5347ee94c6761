"""Whether the chains converged and the model fits, with the verdict that states both."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ratscli.sampling.posterior import Posterior
from ratscli.sampling.settings import NUTS

MAX_R_HAT = 1.01
MIN_ESS = 400  # in the bulk and in the tails, for every quantity
MAX_SATURATED_SHARE = 0.01  # of the draws, that may reach NUTS's tree depth limit


@dataclass(frozen=True)
class Diagnostics:
    """The worst convergence statistics of a fit's table, and the results of its residual checks."""

    max_r_hat: float
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int
    max_treedepth_hits: int
    draws: int
    method: str = NUTS
    misfits: tuple[str, ...] = ()  # each way in which the model misses the data, in a few words

    @classmethod
    def from_posterior(cls, posterior: Posterior, convergence: pd.DataFrame) -> Diagnostics:
        """Return the diagnostics of `posterior`, from each quantity's row in `convergence`."""
        stats, settings = posterior.sampler_stats, posterior.settings
        if posterior.study.is_bounded:  # a quantity is constant if its curves are at a limit
            convergence = convergence[convergence["relative_mcse"] != 0]
        return cls(
            max_r_hat=float(convergence["r_hat"].max(skipna=False)),
            min_ess_bulk=float(convergence["ess_bulk"].min(skipna=False)),
            min_ess_tail=float(convergence["ess_tail"].min(skipna=False)),
            divergences=int(stats["divergent__"].sum()),
            max_treedepth_hits=int(np.sum(stats.get("treedepth__", 0) >= settings.max_depth)),
            draws=len(stats["lp__"]),
            method=settings.method,
        )

    @property
    def ok(self) -> bool:
        """Whether the chains converged. It says nothing of whether the model fits the data."""
        return self.has_mixed and not self.divergences and not self.is_saturated

    @property
    def fits_data(self) -> bool:
        """Whether the residual checks found no misfit."""
        return not self.misfits

    @property
    def verdict(self) -> str:
        """Sentences that state whether the chains converged, and whether the model fits."""
        return f"{self.convergence_verdict} {self.model_verdict}"

    @property
    def has_mixed(self) -> bool:
        """Whether R-hat and the effective sample sizes are within their limits."""
        return not self._list_mixing_failures()

    @property
    def is_saturated(self) -> bool:
        """Whether too many draws reached the tree depth limit."""
        return self.max_treedepth_hits > MAX_SATURATED_SHARE * self.draws

    def _list_mixing_failures(self) -> list[str]:
        """Return a phrase for each of R-hat, bulk ESS and tail ESS that is beyond its limit."""
        r_hat, bulk, tail = self.max_r_hat, self.min_ess_bulk, self.min_ess_tail
        has_failed = {
            "R-hat or ESS cannot be computed": np.isnan([r_hat, bulk, tail]).any(),
            f"R-hat {r_hat:.3f} is above {MAX_R_HAT}": r_hat > MAX_R_HAT,
            f"bulk ESS {bulk:.0f} is below {MIN_ESS}": bulk < MIN_ESS,
            f"tail ESS {tail:.0f} is below {MIN_ESS}": tail < MIN_ESS,
        }
        return [failure for failure, failed in has_failed.items() if failed]

    @property
    def failure_description(self) -> str:
        """The reasons why the chains did not converge; empty if they did."""
        failures = self._list_mixing_failures()
        if self.divergences:
            failures.append(f"{self.divergences} of {self.draws} draws diverged")
        if self.is_saturated:
            failures.append(f"{self.max_treedepth_hits} draws hit the tree depth limit")
        return "; ".join(failures)

    @property
    def model_verdict(self) -> str:
        """A sentence that lists the misfits, or says that there is none."""
        if self.fits_data:
            return "The residuals show no clear misfit."
        return f"The model does not fit the data: {'; '.join(self.misfits)}."

    @property
    def convergence_verdict(self) -> str:
        """A sentence that the chains converged, or else why not and what to change."""
        if self.ok:
            sampler = "by independence Metropolis"
            if self.method == NUTS:
                hits = self.max_treedepth_hits or "no"
                sampler = f"no divergences, {hits} draws at the tree depth limit"
            return (
                f"The chains converged: R-hat at most {self.max_r_hat:.3f}, bulk ESS at least "
                f"{self.min_ess_bulk:.0f}, tail ESS at least {self.min_ess_tail:.0f}, {sampler}."
            )
        remedy = "Raise --draws and --warmup, or leave them unset"
        if self.divergences or self.is_saturated:
            remedy = "Try --adapt-delta 0.999 with a longer --warmup, or tighter --priors"
        return (
            f"Do not trust this table: {self.failure_description}. {remedy}; failing that, a "
            "simpler --variant."
        )
