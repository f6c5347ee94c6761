"""The input of a Stan program, and how its output becomes draws of the model's parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ratscli.backends.metropolis_coordinates import MetropolisCoordinates
from ratscli.backends.term_data import StanData
from ratscli.backends.term_draws import read_term_draws
from ratscli.common.arrays import Floats, Ints
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.model import Model


@dataclass(frozen=True)
class StanInput:
    """A Stan program's name and data, with the default sampler settings that suit them."""

    program: str
    data: StanData
    # From Stan's variables to the coefficients, and to any effects or latent responses.
    read_coefficients: Callable[[Draws], Draws]
    values_per_draw: int  # about how many numbers Stan writes for each draw
    draws: int = 1000
    warmup: int = 300
    adapt_delta: float = 0.8
    use_dense_metric: bool = True  # whether NUTS adapts a dense metric
    max_depth: int = 10
    coordinates: MetropolisCoordinates | None = None  # set if they are few enough for Metropolis
    # Builds the same posterior in a form that NUTS samples faster, if this one is for Metropolis.
    build_nuts_input: Callable[[], StanInput] | None = None
    # From earlier draws to the same posterior in better coordinates, for a retry.
    refine: Callable[[Draws], StanInput] | None = None
    # From the program's own variables to the standardized ones that `read_term_draws` takes.
    standardize_variables: Callable[[Draws], Draws] = lambda variables: variables

    def read_draws(self, model: Model, variables: Draws, seed: int) -> Draws:
        """Return the draws of every parameter of `model`, from Stan's output `variables`."""
        rng, variables = np.random.default_rng(seed), self.standardize_variables(variables)
        return self.read_coefficients(variables) | read_term_draws(model, variables, rng)


def name_coefficient_draws(model: Model, group_beta: Floats, covariate_beta: Floats) -> Draws:
    """Return the groups' coefficients, and the covariates' if `model` has any, by name."""
    return {"beta": group_beta} | ({"beta_covariate": covariate_beta} if model.covariates else {})


def count_rows_per_sigma(design: Design) -> Ints:
    """Return the number of rows of `design` that inform each residual SD."""
    residuals = design.model.residuals
    sigma_count = residuals.count_sigmas(design.model.groups.count)
    return np.bincount(residuals.get_sigma_index(design.study.group), minlength=sigma_count)
