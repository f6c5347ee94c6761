"""Model comparison by leave-one-out cross-validation, and sensitivity to the priors."""

from dataclasses import replace

import arviz_stats
import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import ratscli
from ratscli.backends.prepare import prepare_stan_input
from ratscli.model.design import Design
from ratscli.model.draws import take_draws
from ratscli.posterior import leave_one_out as loo
from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.posterior.conditioning.quadrature import QuadratureBlock
from ratscli.reporting.tables.comparison import build_comparison_document
from ratscli.sampling.sample import sample_posterior
from ratscli.storage.arviz_groups import build_posterior_group
from tests.helpers.dense import compute_normal_log_density
from tests.helpers.marks import mark_long
from tests.helpers.studies import (
    LINEAR_VARIANT,
    fit_frame,
    get_summary_row,
    simulate_lines,
    simulate_sigmoids,
)
from validation.reproduce import load_rats


@pytest.mark.libraries
def test_default_comparison_reproduces_the_birats_results():
    comparison = ratscli.compare_variants()
    fits = {fitted.model.variant.removeprefix("birats-"): fitted for fitted in comparison.fits}
    assert get_summary_row(fits["mvn-centred"], "r")["mean"] > 0.6
    assert abs(get_summary_row(fits["mvn"], "r")["mean"]) < 0.15
    assert (
        np.ptp([get_summary_row(fitted, "mu_beta[2]")["mean"] for fitted in fits.values()]) < 0.01
    )
    sd = {name: get_summary_row(fitted, "alpha0")["sd"] for name, fitted in fits.items()}
    assert sd["indep-centred"] > 1.4 * sd["mvn-centred"]
    assert 1 < sd["indep"] / sd["mvn"] < 1.1
    assert comparison.least_squares_r == pytest.approx(0.58, abs=0.005)
    assert comparison.table["elpd"].is_monotonic_decreasing
    assert not comparison.table["clearly_worse"][1]


@pytest.mark.parametrize(
    ("case", "refit_count", "options", "sampler_options"),
    [
        ("complete", 6, {}, {}),
        mark_long("complete", 30, {}, {}),
        mark_long(
            "missing",
            30,
            {"variant": "rats-dropout", "dropout_effect": -0.1},
            {"chains": 2, "draws": 500, "warmup": 150},
        ),
    ],
)
def test_elpd_agrees_with_refits(case, refit_count, options, sampler_options):
    posterior, unit_codes = (
        ratscli.fit(load_rats(case), **LINEAR_VARIANT | options).posterior,
        np.arange(30),
    )
    smoothed = loo.compute_leave_one_out(posterior, unit_codes, {})
    refits = [
        loo.refit_without_unit(
            posterior, unit_codes, rat, {"seed": rat} | sampler_options, posterior.study
        )
        for rat in range(refit_count)
    ]
    refit_elpd, refit_mcse, _ = np.array(refits).T
    standardized_elpd = smoothed.elpd - loo.compute_log_jacobian(posterior.design, unit_codes)
    difference = (standardized_elpd[:refit_count] - refit_elpd).sum()
    standard_error = np.sqrt((refit_mcse**2 + smoothed.mcse[:refit_count] ** 2).sum())
    # The draws are autocorrelated, and all smoothed estimates share them.
    assert abs(difference) < 5 * standard_error


@pytest.mark.slow
def test_subject_with_a_high_pareto_k_is_refitted():
    frame = simulate_lines(1, 10, range(5))
    frame.loc[frame["id"] == "s4", "y"] += 25
    posterior = fit_frame(frame).posterior
    result = loo.compute_leave_one_out(posterior, np.arange(10), {})
    assert result.is_refitted[4]
    training_study, held_out = fit_frame(frame.query("id != 's4'")).study, frame.query("id == 's4'")
    # The refit keeps the priors of the whole study, which the outlying subject has widened.
    training = Design(posterior.model, training_study)
    refit = sample_posterior(training, prepare_stan_input(training), {"seed": 2}).posterior
    draws = {quantity.name: quantity.draws for quantity in refit.compute_quantities()}
    Z = np.column_stack([np.ones(5), held_out["t"]])
    log_densities = []
    for index in range(len(draws["r"])):
        draw = take_draws(draws, index)
        sds, r = [draw["sigma_beta[1]"], draw["sigma_beta[2]"]], draw["r"]
        Sigma = np.outer(sds, sds) * [[1, r], [r, 1]]
        V = Z @ Sigma @ Z.T + draw["sigma"] ** 2 * np.eye(5)
        mean = Z @ [draw["mu_beta[1]"], draw["mu_beta[2]"]]
        log_densities.append(compute_normal_log_density(held_out["y"].to_numpy(), mean, V))
    expected = special.logsumexp(log_densities, b=1 / len(log_densities))
    assert result.elpd[4] == pytest.approx(expected, abs=4 * 2**0.5 * result.mcse[4])


def test_fits_that_differ_only_in_their_options_have_different_labels():
    frame = simulate_lines(1, 12, range(4))
    by_arm, by_sex = fit_frame(frame, group="arm"), fit_frame(frame, group="sex")
    assert set(ratscli.compare([by_arm, by_sex, by_arm]).table["label"]) == {
        "birats-mvn --group arm (fit 1)",
        "birats-mvn --group sex",
        "birats-mvn --group arm (fit 3)",
    }


def test_imprecise_difference_is_not_rounded_to_zero(rats_fit):
    comparison = ratscli.compare([rats_fit, rats_fit])
    table = comparison.table.assign(elpd=-512, se=21, elpd_diff=[0, -4], dse=[0, 3], mcse=1.2)
    output = build_comparison_document(replace(comparison, table=table)).render("table")
    assert "-512 21 -4 3" in " ".join(output.split())


@pytest.mark.libraries
@pytest.mark.slow
def test_too_few_draws_for_a_comparison_are_rejected(machine):
    output = machine.with_cached_program().run("compare", "--chains", 1, "--draws", 20, status=2)
    assert "20 draws, and a comparison needs 25" in output


@pytest.mark.libraries
def test_pareto_k_accounts_for_autocorrelation_like_arviz(rats_fit):
    draw_indices, unit_codes = np.arange(rats_fit.diagnostics.draws) // 20 * 20, np.arange(30)
    repeated_draws = take_draws(rats_fit.posterior.draws, draw_indices)
    posterior = replace(rats_fit.posterior, draws=repeated_draws)
    actual = loo.compute_leave_one_out(posterior, unit_codes, {}).pareto_k
    conditioner = Conditioner.from_posterior(posterior)
    by_unit = np.full((30, len(draw_indices)), np.nan)
    for units, values in loo.iter_unit_log_likelihoods(conditioner, posterior.design, unit_codes):
        by_unit[units] = values
    by_chain = posterior.split_by_chain(by_unit.T)
    log_likelihood = xr.Dataset({"y": (("chain", "draw", "rat"), by_chain)})
    tree = xr.DataTree.from_dict(
        {"posterior": build_posterior_group(posterior), "log_likelihood": log_likelihood}
    )
    expected = arviz_stats.loo(tree, pointwise=True).pareto_k.to_numpy()
    assert actual == pytest.approx(expected, abs=1e-6)
    assert abs(arviz_stats.loo(tree, pointwise=True, reff=1).pareto_k - expected).max() > 0.05


def test_log_and_raw_responses_are_compared_on_one_scale():
    # Far from zero the log is almost linear, so the two models are equivalent.
    frame = simulate_lines(2, 20, range(5))
    frame["y"] += 1e5
    ranking = ratscli.compare([fit_frame(frame), fit_frame(frame[::-1], log=True)]).table
    assert abs(ranking["elpd_diff"][1]) < 0.5


@pytest.mark.parametrize(
    "modify", [lambda frame: frame[1:], lambda frame: frame.assign(weight=frame["weight"] + 1)]
)
def test_fits_of_different_data_are_rejected(modify, rats_fit):
    with pytest.raises(ratscli.InputError, match="different data"):
        ratscli.compare([rats_fit, ratscli.fit(modify(load_rats("complete")), **LINEAR_VARIANT)])


def compute_log_joint(design, rows, beta, draw, effects):
    """Return the joint log density of one subject's `rows` and each of `effects` [point, effect].

    Two effects give a line, and three give the log of a Gompertz curve.
    """
    time, parameters = design.matrices.Z[rows, 1], (beta + effects).T[..., None]
    if len(parameters) == 2:
        intercept, slope = parameters
        curve = intercept + slope * time
    else:
        log_asymptote, log_rate, inflection = parameters
        curve = log_asymptote - np.exp(-(np.exp(log_rate) * (time - inflection)).clip(-50, 50))
    response = stats.t(draw.get("nu", np.inf), curve, draw["sigma"])
    y, is_censored = design.y[rows], design.study.is_censored[rows]
    log_likelihood = response.logpdf(y)[:, ~is_censored].sum(1)
    if is_censored.any():
        log_likelihood += response.logcdf(y)[:, is_censored].sum(1)
    return log_likelihood + stats.multivariate_normal(cov=draw["Sigma"]).logpdf(effects)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (simulate_lines(3, 14, nu=3), {"variant": "birats-robust", "detection_limit": 55}),
        (
            simulate_sigmoids(4, "gompertz", True, 8).query("t < 15"),
            {"variant": "gompertz", "log": True},
        ),
    ],
)
def test_quadrature_agrees_with_importance_sampling(frame, options):
    posterior = fit_frame(frame, draws=100, **options).posterior
    conditioner = Conditioner.from_posterior(posterior, max_draws=3)
    model, design, draws = posterior.model, posterior.design, conditioner.draws
    rng = np.random.default_rng(0)
    for block in conditioner.iter_blocks(design, ""):
        quadrature = QuadratureBlock(model, draws, block, conditioner.build_prior(block, {}))
        beta = model.get_coefficients(draws, block.group)
        for (subject, index), actual in np.ndenumerate(quadrature.compute_log_likelihood()):
            # Only the proposal comes from the code under test, and any proposal is valid.
            mode, cholesky = quadrature.mode[subject, index], quadrature.cholesky[subject, index]
            proposal = stats.multivariate_t(mode, 2 * cholesky @ cholesky.T, df=3)
            effects = proposal.rvs(20_000, random_state=rng)
            log_joint = compute_log_joint(
                design, block.rows[subject], beta[index], take_draws(draws, index), effects
            )
            expected = special.logsumexp(log_joint - proposal.logpdf(effects), b=1 / len(effects))
            assert actual == pytest.approx(expected, abs=0.12)


@pytest.mark.libraries
def test_sensitivity_flags_only_the_estimate_with_a_narrow_prior(cached_fit):
    assert not cached_fit(priors="auto").sensitivity()["leans_on_prior"].any()
    table = ratscli.fit(priors={"mu_beta[2]": "normal(5.9, 0.1)"}).sensitivity().set_index("name")
    assert table["leans_on_prior"]["mu_beta[2]"]
    assert not table["leans_on_prior"]["sigma"]


@pytest.mark.filterwarnings("error")
def test_flat_priors_have_no_sensitivity_and_raise_no_warning():
    priors = dict.fromkeys(("mu_beta[1]", "mu_beta[2]"), "normal(0, 1e12)") | {"r": "lkj(1)"}
    priors |= dict.fromkeys(("sigma_beta[1]", "sigma_beta[2]", "sigma"), "half_normal(1e12)")
    assert ratscli.fit(priors=priors).sensitivity()["sensitivity"].max() < 1e-3


def test_sensitivity_flags_an_unidentified_correlation_with_a_flat_prior():
    table = (
        fit_frame(simulate_lines(5, 8, range(4), subject_sds=(0, 0)))
        .sensitivity()
        .set_index("name")
    )
    assert table["leans_on_prior"]["r"]
