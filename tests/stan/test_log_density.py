"""The marginal and sigmoid programs against dense formulas in the user's units."""

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from scipy import special, stats

from ratscli.backends.marginal import program as marginal
from ratscli.backends.prepare import prepare_stan_input
from ratscli.model.draws import take_draws
from ratscli.sampling.density import DensityEvaluator
from ratscli.sampling.workspace import run_sampler, write_stan_data
from ratscli.toolchain.compilation import ensure_executable, get_program_path
from tests.helpers.dense import DenseModel
from tests.helpers.density_cases import (
    CASES,
    CENSORED_CASES,
    LINE_CASES,
    POINT_COUNT,
    draw_test_points,
    flatten_point,
    list_cases,
)
from tests.helpers.studies import (
    build_frame_design,
)

MARGINAL_STAN_PARAMETERS = (
    "sd_z", "r_z", "log_spread_z", "curve_sd_z", "cluster_sd_z", "cluster_r_z", "logit_share",
    "log_sigma_z", "logit_rho", "log_diagonal", "below_diagonal", "truncated_z",
)  # fmt: skip
SIGMOID_STAN_PARAMETERS = (
    "sd_x", "r_x", "log_sd_cluster", "logit_share", "log_step_sd", "logit_rho", "nu",
    "logit_size_share", "beta_z", "cluster_z", "z",
)  # fmt: skip


def evaluate_stan_log_density(stan_input, variables, directory):
    """Return the program's log density, without Stan's Jacobian, at each point of `variables`."""
    data_path = directory / "data.json"
    write_stan_data(data_path, stan_input.data)
    model = CmdStanModel(exe_file=ensure_executable(get_program_path(stan_input.program)))
    points = (take_draws(variables, index) for index in range(POINT_COUNT))
    results = (model.log_prob(point, data_path, jacobian=False, sig_figs=14) for point in points)
    return np.array([result["lp__"][0] for result in results])


def compute_log_sd(stan_data, variables):
    """Return the subjects' log SDs from their coordinates, free of Stan's output rounding."""
    return np.log(stan_data["sd_unit"] * abs(np.sinh(variables["sd_z"])))


def compute_marginal_log_jacobian(stan_data, point):
    """Return the log Jacobian from Stan's `point` to log SDs and censored responses."""
    z = np.concatenate([point.get(name, []) for name in ("sd_z", "cluster_sd_z", "curve_sd_z")])
    total = np.log(np.cosh(z) / abs(np.sinh(z))).sum()
    if stan_data.get("sampled_count"):
        band = stan_data["distance_band"]
        factor = sum(np.diag(band[k:, k], -k) for k in range(band.shape[1]))
        total += special.log_expit(stan_data["distance_offset"] + factor @ point["sampled_z"]).sum()
    return total


def compute_truncation_log_jacobian(stan_input, point):
    """Return the log Jacobian from `truncated_z` to the distances, by central differences."""
    columns, values = flatten_point(point, MARGINAL_STAN_PARAMETERS)
    count = stan_input.data["truncated_count"]
    steps = 1e-4 * np.eye(len(columns))[-count:]
    generated = generate_quantities(stan_input, columns, values + np.vstack([steps, -steps]))
    forward, backward = np.split(generated.filter(regex=r"^beta\.").to_numpy()[:, -count:], 2)
    return np.linalg.slogdet(forward - backward).logabsdet


def generate_quantities(stan_input, columns, points):
    """Return a table of the program's generated quantities at `points`, which have `columns`."""
    executable = ensure_executable(get_program_path(stan_input.program))

    def evaluate(workspace):
        return DensityEvaluator(executable, workspace, 1).generate_quantities(
            columns, points, 1, 1, ""
        )

    return run_sampler(evaluate, stan_input.data | {"proposed": 1})


def compute_sigmoid_log_jacobian(case_design, stan_input, point, draw):
    """Return the log Jacobian from the coordinates of sigmoid.stan to coefficients and effects.

    That of coefficients and subjects comes from central differences, that of clusters by formula.
    """
    stan_data = stan_input.data
    columns, values = flatten_point(point, SIGMOID_STAN_PARAMETERS)
    is_perturbed = [column.startswith(("beta_z.", "z.")) for column in columns]
    steps = 1e-4 * np.eye(len(columns))[is_perturbed]
    generated = generate_quantities(stan_input, columns, values + np.vstack([steps, -steps]))
    forward, backward = np.split(generated.filter(regex="^(beta|own)_").to_numpy(), 2)
    total = np.linalg.slogdet(forward - backward).logabsdet
    error_covariance = stats.gmean(draw["sigma"]) ** 2 * stan_data["typical_error"]
    subject_covariance = draw["Sigma"] + error_covariance
    clusters = case_design.model.clusters
    levels = clusters.get_levels(case_design.study) if clusters else []
    priors = [level.get_covariance(take_draws(draw, None))[0] for level in levels]
    for level, prior, level_weights, confounded_count in zip(
        levels, priors, stan_data["blur"], stan_data["confounds"], strict=True
    ):
        noise = subject_covariance * level.count / stan_data["J"]
        noise = noise + np.tensordot(level_weights, priors, 1)
        conditional = np.linalg.inv(np.linalg.inv(prior) + np.linalg.inv(noise))
        counts = [confounded_count, level.count - confounded_count]
        total += np.linalg.slogdet([prior, conditional]).logabsdet @ counts / 2
    return total


def compute_dense_log_density(case_design, stan_input, point, draw):
    """Return the reference log density of Stan's `point`, whose model parameters are `draw`."""
    dense, stan_data = DenseModel(case_design, draw), stan_input.data
    if stan_input.program == "sigmoid":
        log_jacobian = compute_sigmoid_log_jacobian(case_design, stan_input, point, draw)
        return dense.compute_sigmoid_log_density(point) + log_jacobian
    log_jacobian = compute_marginal_log_jacobian(stan_data, point)
    if stan_data.get("truncated_count"):
        log_jacobian += compute_truncation_log_jacobian(stan_input, point)
    return dense.compute_marginal_log_density(point) + log_jacobian


def assert_density_matches_dense_formula(case, tmp_path):
    """Check the default program of `case`, but marginal for a linear model; return its data."""
    frame, options = CASES[case]
    case_design = build_frame_design(frame, **options)
    is_linear = case_design.model.curve.is_linear
    stan_input = prepare_stan_input(case_design, "marginal" if is_linear else None)
    if "ridge" in case:
        assert stan_input.data["B"] > 0, "no subject uses the ridge coordinates"
    variables = draw_test_points(stan_input)
    draws = stan_input.read_draws(case_design.model, variables, seed=1)
    expected = [
        compute_dense_log_density(
            case_design, stan_input, take_draws(variables, index), take_draws(draws, index)
        )
        for index in range(POINT_COUNT)
    ]
    assert np.ptp(expected) > 0.1
    # Stan writes its draws to 8 significant figures.
    assert np.ptp(evaluate_stan_log_density(stan_input, variables, tmp_path) - expected) < 1e-4
    return stan_input.data


@pytest.mark.parametrize("case", list_cases("marginal", "sigmoid"))
def test_log_density_matches_dense_formula(case, tmp_path):
    assert_density_matches_dense_formula(case, tmp_path)


@pytest.mark.parametrize("case", CENSORED_CASES)
def test_censored_responses_can_be_truncated_or_sampled(case, tmp_path, monkeypatch):
    for method, can_truncate in (("truncated", True), ("sampled", False)):
        monkeypatch.setattr(marginal, "can_truncate", lambda design, result=can_truncate: result)
        assert assert_density_matches_dense_formula(case, tmp_path)[f"{method}_count"] > 0


@pytest.mark.parametrize("case", LINE_CASES)
def test_line_program_matches_marginal_program(case, tmp_path):
    frame, options = LINE_CASES[case]
    case_design = build_frame_design(frame, **options)
    line_input = prepare_stan_input(case_design)
    marginal_input = marginal.build_input(case_design)
    assert line_input.program == "marginal_line"
    variables = draw_test_points(marginal_input)
    variables["log_sd"] = compute_log_sd(marginal_input.data, variables)
    actual = evaluate_stan_log_density(line_input, variables, tmp_path)
    expected = evaluate_stan_log_density(marginal_input, variables, tmp_path)
    assert np.ptp(actual) > 0.1
    points = (take_draws(variables, index) for index in range(POINT_COUNT))
    log_jacobians = [compute_marginal_log_jacobian(marginal_input.data, point) for point in points]
    assert np.ptp(actual + log_jacobians - expected) < 1e-7
