"""The programs that have effects as parameters, against dense formulas in the user's units.

Given its other parameters, such a program's density is Gaussian in the coefficients and effects.
They are integrated out exactly, from Stan's gradients, so the Jacobians are checked too.
"""

import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ratscli.backends.linear import program as linear
from ratscli.backends.prepare import prepare_stan_input
from ratscli.model.draws import take_draws
from ratscli.sampling.workspace import write_stan_data
from ratscli.toolchain.compilation import ensure_executable, get_program_path
from tests.helpers.dense import DenseModel
from tests.helpers.density_cases import (
    CASES,
    CUSTOM_PRIORS,
    POINT_COUNT,
    draw_test_points,
    flatten_point,
    list_cases,
)
from tests.helpers.studies import build_frame_design, simulate_lines

# The parameters of each program in the order of declaration, and those that are integrated out.
LINEAR_EFFECTS = ("cluster_z", "shared_z", "bend_z", "line_z", "effect_z")
LINEAR_PARAMETERS = (
    "log_sd_z", "atanh_r", "log_spread_z", "log_sd_curve", "log_sd_cluster", "atanh_r_cluster",
    "logit_share", "log_sigma_z", "nu", "logit_rho", "log_diagonal", "below_diagonal",
    "dropout_intercept", *LINEAR_EFFECTS, "latent_z",
)  # fmt: skip
CLASSIC_EFFECTS = ("alpha_c", "beta_c", "mu_beta", "z")
CLASSIC_PARAMETERS = {
    "rats": ("alpha_c", "beta_c", "sigma_alpha", "sigma_beta", "sigma_c", "z"),
    "birats_indep": ("mu_beta", "sigma_beta", "sigma", "z"),
    "birats_mvn": ("mu_beta", "sigma_beta", "r", "sigma", "z"),
}
CLASSIC_CASES = [
    ("rats", {"variant": "rats", "priors": "bugs"}),
    ("rats", {"variant": "rats", "group": "arm", "log": True}),
    ("birats_indep", {"variant": "birats-indep", "priors": "bugs"}),
    ("birats_indep", {"variant": "birats-indep", "group": "arm"}),
    ("birats_indep", {"variant": "birats-indep-centred", "priors": {"alpha0": "normal(48, 2)"}}),
    ("birats_mvn", {"variant": "birats-mvn", "priors": "bugs"}),
    ("birats_mvn", {"variant": "birats-mvn", "group": "arm"}),
    ("birats_mvn", {"variant": "birats-mvn", "priors": CUSTOM_PRIORS}),
    ("birats_mvn", {"variant": "birats-mvn-centred", "priors": "bugs", "group": "arm"}),
]


def evaluate_log_density(program, data, columns, points, directory):
    """Return Stan's log density, with Jacobians, and its gradient at each row of `points`."""
    write_stan_data(directory / "data.json", data)
    points = pd.DataFrame(np.atleast_2d(points), columns=columns)
    points.to_csv(directory / "points.csv", index=False)
    command = [
        ensure_executable(get_program_path(program)),
        *("log_prob", "constrained_params=points.csv", "jacobian=1", "data", "file=data.json"),
        *("output", "file=output.csv", "sig_figs=18"),
    ]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    output = pd.read_csv(directory / "output.csv", comment="#")
    gradients = output.drop(columns="lp__")
    # CmdStan labels an array of vectors in column-major order, but lists it in row-major order.
    labels = pd.Series(gradients.columns)
    for name in ("g_mu_beta.", "g_z."):
        is_array = labels.str.startswith(name)
        labels[is_array] = sorted(labels[is_array], key=lambda label: int(label.split(".")[1]))
    return output["lp__"].to_numpy(), gradients.set_axis(labels, axis=1)


def integrate_effects(program, data, columns, values, multipliers, directory):
    """Return the log integral of the density at `values` over the columns in `multipliers`.

    That maps each column to the multiplier in its declaration.
    """
    indices = [columns.index(column) for column in multipliers]
    steps = np.eye(len(columns))[indices] * np.array([*multipliers.values()])[:, None]
    points = values + np.vstack([np.zeros(len(values)), steps])
    log_density, gradients = evaluate_log_density(program, data, columns, points, directory)
    gradient, *moved = gradients[[f"g_{column}" for column in multipliers]].to_numpy()
    precision = gradient - np.array(moved)
    height = gradient @ np.linalg.solve(precision, gradient)
    return log_density[0] + (height - np.linalg.slogdet(precision).logabsdet) / 2


def make_gaussian(data, point):
    """Return the data and point of the same effects, with normal residuals and nothing latent."""
    y, shift = data["y"].copy(), 1 / point["nu"][0] if "nu" in point else 0
    y[data["latent_row"] - 1] = point.get("y_latent", ())
    counts = ("censored_count", "dropout_count", "has_dropout", "has_student_t", "draw_weights")
    data = data | dict.fromkeys(counts, 0) | {"y": y, "latent_row": (), "censored_side": ()}
    data["log_sigma_offset"] = data["log_sigma_offset"] - shift
    omitted = ("nu", "dropout_intercept", "latent_z")
    point = {name: value for name, value in point.items() if name not in omitted}
    return data, point | {"log_sigma_z": point.get("log_sigma_z", np.zeros(0)) - shift}


def compute_non_gaussian_terms(data, point, y):
    """Return the terms of linear.stan that are in neither the Gaussian model nor the dense formula.

    They are the Jacobians of the latent responses and of nu, and the change from normal to
    Student-t residuals. `y` has the latent responses filled in.
    """
    subject = data["subject"] - 1
    group = data["subject_group"][subject] - 1
    log_sigma = point["log_sigma"][np.minimum(group, len(point["log_sigma"]) - 1)]
    rows, censored_count = data["latent_row"] - 1, data["censored_count"]
    scale = data["latent_scale"] * np.exp(log_sigma[rows])
    mean = (data["X"] * point["coefficient"][group]).sum(1)
    mean += (data["Z"] * point["effect"][subject]).sum(1)
    sign = np.append(-data["censored_side"], np.ones(data["dropout_count"]))
    depth = sign * ((data["y"] - mean)[rows] / scale - point.get("latent_z", 0))
    total = np.log(scale).sum() + stats.logistic.logcdf(depth[:censored_count]).sum()
    expected = np.where(np.arange(len(rows)) < censored_count, np.logaddexp(0, depth), depth)
    assert data["y"][rows] - sign * scale * expected == pytest.approx(y[rows], abs=1e-5)
    if "nu" in point:
        (nu,), z = point["nu"], (y - mean) / np.exp(log_sigma)
        total += (stats.t(nu).logpdf(z) - stats.norm.logpdf(z)).sum() + np.log(nu - 2)
    return total


def compute_linear_log_density(data, point, directory):
    """Return the density of linear.stan at `point`, as the dense marginal formula defines it."""
    gaussian_data, gaussian_point = make_gaussian(data, point)
    columns, values = flatten_point(gaussian_point, LINEAR_PARAMETERS)
    multipliers = {column: 1 for column in columns if column.startswith(LINEAR_EFFECTS)}
    marginal = integrate_effects("linear", gaussian_data, columns, values, multipliers, directory)
    (gaussian,), _ = evaluate_log_density("linear", gaussian_data, columns, values, directory)
    columns, values = flatten_point(point, LINEAR_PARAMETERS)
    (whole,), _ = evaluate_log_density("linear", data, columns, values, directory)
    if "atanh_r" in point:  # the dense formula is a density of log_sd, and not of log_sd_z
        center, z = data["log_sd_offset"], point["log_sd_z"]
        overlap = data["line_reliability"] * np.tanh(point["atanh_r"][0]) ** 2
        slope = np.sqrt(1 - overlap)
        expected = center[1] + overlap * (z[0] - center[0]) + slope * (z[1] - center[1])
        assert point["log_sd"][1] == pytest.approx(expected, abs=1e-5)
        marginal -= np.log(slope)
    return marginal + whole - gaussian - compute_non_gaussian_terms(data, point, gaussian_data["y"])


def compute_dense_log_densities(design, stan_input, variables):
    """Return the dense marginal log density at each point of Stan's `variables`."""
    draws = stan_input.read_draws(design.model, variables, seed=1)
    draws.pop("weight", None)
    variables, study = stan_input.standardize_variables(variables), design.with_dropout_rows.study
    densities = [
        DenseModel(design, take_draws(draws, index), study).compute_marginal_log_density(
            take_draws(variables, index)
        )
        for index in range(POINT_COUNT)
    ]
    assert np.ptp(densities) > 0.1
    return np.array(densities)


@pytest.mark.parametrize("case", list_cases("marginal", "explicit"))
def test_linear_program_matches_dense_formula(case, tmp_path):
    frame, options = CASES[case]
    design = build_frame_design(frame, **options)
    stan_input = linear.build_input(design)
    variables = draw_test_points(stan_input)
    actual = [
        compute_linear_log_density(stan_input.data, take_draws(variables, index), tmp_path)
        for index in range(POINT_COUNT)
    ]
    # Stan writes its draws to 8 significant figures.
    assert np.ptp(actual - compute_dense_log_densities(design, stan_input, variables)) < 1e-4


@pytest.mark.parametrize(("program", "options"), CLASSIC_CASES)
def test_classic_program_matches_dense_formula(program, options, tmp_path):
    design = build_frame_design(simulate_lines(1), **options)
    stan_input = prepare_stan_input(design, "explicit")
    assert stan_input.program == program
    data, variables, actual = stan_input.data, draw_test_points(stan_input), []
    level = data["Y"].std(ddof=1) / np.sqrt(data["N"])
    for index in range(POINT_COUNT):
        columns, values = flatten_point(take_draws(variables, index), CLASSIC_PARAMETERS[program])
        multipliers = {}
        for column in (column for column in columns if column.startswith(CLASSIC_EFFECTS)):
            is_slope = column.startswith("beta_c") or (column[0] == "m" and column.endswith(".2"))
            multiplier = level / data["x"].std(ddof=1) if is_slope else level
            multipliers[column] = 1 if column.startswith("z") else multiplier
        actual.append(integrate_effects(program, data, columns, values, multipliers, tmp_path))
    assert np.ptp(actual - compute_dense_log_densities(design, stan_input, variables)) < 1e-4
