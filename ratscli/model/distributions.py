"""The prior distributions, in the form that a user writes: `half_normal(10)`."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError

ARGUMENT_NAMES = {
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),
    "half_t": ("df", "scale"),
    "half_normal": ("scale",),
    "exponential": ("rate",),
    "gamma_precision": ("shape", "rate"),
    "gamma": ("shape", "rate"),
    "beta": ("a", "b"),
    "lkj": ("shape",),
    "inv_wishart": ("df", "intercept_scale", "slope_scale"),
}
# The families that an SD may have, in the order of their codes in stan/functions/priors.stan.
SD_FAMILIES = ("half_t", "half_normal", "exponential", "lognormal", "gamma_precision")
MAX_ARGUMENT = 1e100  # in absolute value, so that its square is finite


@dataclass(frozen=True)
class Prior:
    """A family of ARGUMENT_NAMES with its arguments. gamma_precision is a prior on 1 / SD^2."""

    family: str
    args: tuple[float, ...]

    def __str__(self) -> str:
        # A mean that is many SDs from zero needs enough digits to resolve one SD.
        mean_in_sds = abs(self.args[0]) / self.args[1] if self.family == "normal" else 0
        digits = 3 + int(math.log10(max(mean_in_sds, 1)))
        numbers = (f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}" for value in self.args)
        return f"{self.family}({', '.join(numbers)})"

    def compute_log_density(self, values: Floats) -> Floats:
        """Return the log density at `values`, up to a constant."""
        if self.family != "gamma_precision":
            return self.get_distribution().logpdf(values)
        # This is the density of the log SD, on which a vague gamma prior is flat.
        return self.get_distribution().logpdf(values**-2) - 2 * np.log(values)

    def draw(self, rng: np.random.Generator, size: int | None = None) -> Floats:
        """Return `size` draws, or one without `size`. Those of gamma_precision are SDs."""
        values = self.get_distribution().rvs(size, random_state=rng)
        if self.family == "gamma_precision":
            return values**-0.5
        return abs(values) if self.family == "half_t" else values

    def get_distribution(self) -> Any:
        """Return the SciPy distribution: unfolded for half_t, of 1 / SD^2 for gamma_precision."""
        from scipy import stats

        first, last = self.args[0], self.args[-1]
        return {
            "normal": lambda: stats.norm(first, last),
            "lognormal": lambda: stats.lognorm(last, scale=math.exp(first)),
            "half_t": lambda: stats.t(first, scale=last),
            "half_normal": lambda: stats.halfnorm(scale=first),
            "exponential": lambda: stats.expon(scale=1 / first),
            "gamma_precision": lambda: stats.gamma(first, scale=1 / last),
            "gamma": lambda: stats.gamma(first, scale=1 / last),
            "beta": lambda: stats.beta(first, last),
            "inv_wishart": lambda: stats.invwishart(first, [[self.args[1], 0], [0, last]]),
        }[self.family]()


def build_vague_sd_prior(scale: float) -> Prior:
    """Return the default weakly informative prior for an SD that is of the order of `scale`."""
    return Prior("half_t", (3, 2.5 * scale))


def compute_logit_beta_log_density(prior: Prior, share: Floats) -> Floats:
    """Return the log density of logit(`share`) under a beta `prior`, up to a constant.

    On the logit scale the density is bounded, which it need not be on the scale of `share`.
    """
    return prior.args[0] * np.log(share) + prior.args[1] * np.log1p(-share)


def compute_lkj_log_density(prior: Prior, correlation: Floats) -> Floats:
    """Return the log density of `correlation` matrices under an LKJ `prior`, up to a constant."""
    return (prior.args[0] - 1) * np.linalg.slogdet(correlation).logabsdet


def compute_lkj_sd(prior: Prior, size: int) -> float:
    """Return the prior SD of each correlation in a `size` by `size` matrix with an LKJ `prior`."""
    return (2 * prior.args[0] + size - 1) ** -0.5


def draw_correlation(size: int, shape: float, rng: np.random.Generator) -> Floats:
    """Return a `size` by `size` draw from LKJ(`shape`), as the correlations of a Wishart draw."""
    from scipy import stats

    scatter = stats.wishart(size - 1 + 2 * shape, np.eye(size)).rvs(random_state=rng)
    return scatter / np.sqrt(np.outer(np.diag(scatter), np.diag(scatter)))


def parse_prior(name: str, text: object, families: tuple[str, ...]) -> Prior:
    """Return the prior that `text` states for the parameter `name`.

    Raise InputError unless it is one of `families`, with valid arguments.
    """
    forms = " or ".join(f'"{family}({", ".join(ARGUMENT_NAMES[family])})"' for family in families)
    message = f"The prior for {name} is {text!r}. Write {forms}"
    match = re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", str(text))
    family = match[1].lower().replace("-", "_") if match else ""
    if not match or family not in families:
        raise InputError(f"{message}.")
    try:
        args = tuple(float(word) for word in match[2].split(","))
        arguments = dict(zip(ARGUMENT_NAMES[family], args, strict=True))
    except ValueError:
        raise InputError(f"{message}, with a number for each argument.") from None
    for argument, value in arguments.items():
        lower_bound = _get_lower_bound(family, argument)
        if not lower_bound < value < MAX_ARGUMENT:
            raise InputError(f"{message}, with a finite {argument} above {lower_bound:g}.")
    return Prior(family, args)


def _get_lower_bound(family: str, argument: str) -> float:
    if argument == "mean":
        return -MAX_ARGUMENT
    return 1 if (family, argument) == ("inv_wishart", "df") else 0
