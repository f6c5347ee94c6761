"""Parameters drawn from a model's priors, and new responses drawn from those parameters."""

from dataclasses import replace

import numpy as np

from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.draws import Draws, take_draws
from ratscli.model.model import Model


def draw_from_priors(model: Model, rng: np.random.Generator) -> Draws:
    """Return one value of each parameter of `model`, without an axis of draws."""
    parameters: Draws = {}
    for term in model.terms:
        parameters |= term.draw_parameters(model.prior_context, rng)
    return parameters


def simulate_study(design: Design, parameters: Draws, rng: np.random.Generator) -> Study:
    """Return the study of `design` with responses simulated from one value of `parameters`.

    Every subject and cluster gets new effects. The visits are unchanged.
    """
    model, study = design.model, design.study
    effects = model.subjects.draw_effects(study, parameters, rng)
    if model.clusters:
        effects[:, : model.clusters.size] += model.clusters.draw_effects(study, parameters, rng)
    single_draw = take_draws(parameters, None)
    beta = model.get_coefficients(single_draw, study.group)[0]
    mean = model.compute_mean(beta, effects[study.subject], design.matrices)
    sigma = model.compute_residual_sd(single_draw, study.group, mean[:, None])[:, 0]
    residuals = (model.tails or model.residuals).draw_residuals(study, parameters, rng)
    response = model.scales.to_response(mean + sigma * residuals)
    return replace(study, response=response.clip(*study.limits))
