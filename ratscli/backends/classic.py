"""The input and the draws of the programs that state the BUGS examples, in the user's units."""

from functools import partial

import numpy as np

from ratscli.backends.marginal_line import has_plain_lines
from ratscli.backends.stan_input import StanInput
from ratscli.backends.term_data import StanData, build_correlation_prior_data, encode_sd_priors
from ratscli.common.arrays import Floats
from ratscli.model.curves.curve import get_level_prior_name
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.scales import get_modelled_response

VARIANT_PROGRAMS = {
    "rats": "rats",
    "birats-indep": "birats_indep",
    "birats-indep-centred": "birats_indep",
    "birats-mvn": "birats_mvn",
    "birats-mvn-centred": "birats_mvn",
}


def find_program(model: Model) -> str | None:
    """Return the program of the variant of `model`, or None if that program cannot fit it."""
    program = VARIANT_PROGRAMS.get(model.variant)
    is_extended = model.curve.is_curved or model.covariates or model.residuals.by_group
    if is_extended or not has_plain_lines(model):
        return None
    # rats.stan has a prior on the level at the mean time, and none on alpha0.
    return None if program == "rats" and "alpha0" in model.priors.named else program


def build_input(program: str, design: Design) -> StanInput:
    """Return the data of `program`, one of VARIANT_PROGRAMS, with its default sampler settings."""
    model, study = design.model, design.study
    sd_priors = map(model.priors.named.get, ("sigma_beta[1]", "sigma_beta[2]", "sigma"))
    data = {
        "N": len(study.subjects),
        "M": len(study.time),
        "G": model.groups.count,
        "group": study.subject_group + 1,
        "rat": study.subject + 1,
        "x": study.time,
        "Y": get_modelled_response(study, model.scales.geometric_mean),
        "xbar": model.priors.effect_time,
        **encode_sd_priors("sd", [(prior, 1) for prior in sd_priors]),
        **_build_mean_prior_data(program, model),
    }
    if program == "birats_mvn":
        data |= build_correlation_prior_data(model, units=np.ones(2))
        data["Omega"] = data.pop("wishart_scale")
    return StanInput(
        program,
        data,
        lambda variables: {"beta": variables["beta"]},
        values_per_draw=4 * (data["N"] + data["G"]),
        warmup=500,
        adapt_delta=0.9,
        use_dense_metric=False,
        standardize_variables=partial(_standardize_variables, model),
    )


def _build_mean_prior_data(program: str, model: Model) -> StanData:
    """Return the normal prior of a group's mean slope, and of its intercept at xbar."""
    level_name = get_level_prior_name(model.priors)
    mean, sd = np.array([model.priors[name].args for name in (level_name, "mu_beta[2]")], float).T
    if program == "rats":
        return {"prior_mean": mean, "prior_sd": sd}
    level_time = model.curve.get_level_times(model.scales)[level_name]
    to_level_time = np.array([[1, level_time - model.priors.effect_time], [0, 1]])
    whitener = to_level_time / sd[:, None]
    return {
        "prior_mean": np.linalg.solve(to_level_time, mean),
        "prior_precision": whitener.T @ whitener,
    }


def _standardize_variables(model: Model, variables: Draws) -> Draws:
    """Return the coefficients, log SDs and atanh of r, from `variables` in the user's units."""
    if "alpha_c" in variables:  # as rats.stan names them
        mean = np.stack([variables["alpha_c"], variables["beta_c"]], axis=-1)
        sd = np.column_stack([variables["sigma_alpha"], variables["sigma_beta"]])
        sigma = variables["sigma_c"]
    else:
        mean, sd, sigma = variables["mu_beta"], variables["sigma_beta"], variables["sigma"]
    scales = model.scales
    units: Floats = np.array([scales.response_sd, scales.slope_unit])
    level = mean[..., 0] + mean[..., 1] * (scales.mean_time - model.priors.effect_time)
    standardized = {
        "beta": np.stack([level - scales.level, mean[..., 1]], axis=-1) / units,
        "log_sd": np.log(sd / units),
        "log_sigma": np.log(sigma[:, None] / scales.response_sd),
    }
    if "r" in variables:
        standardized["atanh_r"] = np.arctanh(variables["r"][:, None])
    return standardized
