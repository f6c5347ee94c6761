"""Sigmoid models against true values, nlme and dense formulas, and on flawed plate-reader data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special

import ratscli
from ratscli.model.draws import take_draws
from ratscli.model.simulation import draw_from_priors, simulate_study
from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.posterior.leave_one_out import compute_log_jacobian, iter_unit_log_likelihoods
from ratscli.posterior.prediction import predict_fitted_subjects
from ratscli.reporting.html.methods import describe_methods
from ratscli.reporting.tables.fit import build_fit_document
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.settings import SamplerSettings
from tests.helpers.auto import specify_study
from tests.helpers.dense import SIGMOID_PARAMETERS, DenseModel, compute_normal_log_density
from tests.helpers.marks import mark_long
from tests.helpers.studies import (
    ROOT,
    SHORT_RUN_OPTIONS,
    assert_recovers,
    build_frame_design,
    compute_sigmoid,
    fit_frame,
    get_summary_row,
    load_public_dataset,
    simulate_sigmoids,
    simulate_wells,
)

CASES = ROOT / "tests" / "cases" / "curves"
PLATE_OPTIONS = {"variant": "logistic", "group": "strain", "control": "wt"}
# The population parameters of `simulate_sigmoids` and of the `caged_frame` fixture.
TRUE_PARAMETERS = {"asymptote": 200, "rate": 0.3, "inflection": 8}


@pytest.mark.parametrize(("shape", "use_log"), [("logistic", False), mark_long("gompertz", True)])
def test_sigmoid_parameters_are_recovered(shape, use_log):
    frame = simulate_sigmoids(5, shape, use_log, 24)
    options = {"detection_limit": 3} if use_log else {}
    fit = fit_frame(frame, variant=shape, log=use_log, group="arm", **options)
    truth = TRUE_PARAMETERS | {
        "sigma": 0.08 if use_log else 5,
        "sigma_asymptote": 0.15,
        "sigma_inflection": 1,
        "max_rate": 200 * 0.3 / (np.e if shape == "gompertz" else 4),
    }
    assert_recovers(fit, truth)
    assert fit.contrasts["p_positive"].between(0.001, 0.999).all()
    assert not fit.table["rests_on_prior"].any()


def test_logistic_fit_of_orange_matches_nlme():
    # The nlme model has a random asymptote only, so these priors hold the other SDs near zero.
    priors = {"sigma_rate": "half_normal(0.001)", "sigma_inflection": "half_normal(1)"}
    fit = fit_frame(load_public_dataset("Orange"), variant="logistic", priors=priors)
    assert fit.diagnostics.ok
    # Each tolerance is half of nlme's standard error.
    assert get_summary_row(fit, "asymptote")["median"] == pytest.approx(191.1, abs=16.2 / 2)
    assert get_summary_row(fit, "inflection")["median"] == pytest.approx(722.6, abs=35.2 / 2)
    assert 1 / get_summary_row(fit, "rate")["median"] == pytest.approx(344.2, abs=27.1 / 2)


def test_asymptote_is_flagged_as_prior_dependent_if_the_data_end_before_the_plateau():
    frame = simulate_sigmoids(6, "gompertz", True, 8).query("t < 12")
    fit = fit_frame(frame, variant="gompertz", log=True, **SHORT_RUN_OPTIONS)
    assert get_summary_row(fit, "asymptote")["rests_on_prior"]
    assert any("plateau" in note for note in fit.notes)


@pytest.fixture(scope="module")
def flat_well_fit():
    """A fit of eight wells with inflections near 10, except B4, which never grew."""
    return ratscli.fit(CASES / "one_flat_well.csv", **PLATE_OPTIONS)


def test_flat_well_is_excluded_and_does_not_bias_its_group(flat_well_fit):
    assert flat_well_fit.diagnostics.ok
    inflections = flat_well_fit.estimates.query("name == 'inflection'")["mean"]
    assert inflections.tolist() == pytest.approx([10, 10], abs=0.2)
    assert any("never grown: well B4." in caveat.message for caveat in flat_well_fit.caveats)
    assert "B4" not in set(flat_well_fit.subjects()["subject"])


def test_no_robust_retains_a_flat_well():
    selection, _ = specify_study(CASES / "one_flat_well.csv", **PLATE_OPTIONS, robust=False)
    assert not selection.is_outlier.any()


def test_predict_skips_an_excluded_well(flat_well_fit):
    with pytest.raises(ratscli.InputError, match="excluded B4"):
        flat_well_fit.predict([24], subject="B4")
    assert set(flat_well_fit.predict([24], subject=["B3", "B4"])["subject"]) == {"B3"}


def test_answer_and_methods_name_an_excluded_well(flat_well_fit):
    answer = build_fit_document(flat_well_fit).render("table").split("Data")[0]
    assert "never grown: well B4." in answer
    assert "rise were excluded: B4." in describe_methods(flat_well_fit)


def test_several_flat_wells_in_one_group_require_explicit_exclusion():
    frame = simulate_wells(5, 16)
    frame.loc[frame["id"].isin([1, 3]), "y"] *= 0.01
    with pytest.raises(ratscli.InputError, match=r"2 of 8 in 1\..*--exclude 1 --exclude 3"):
        build_frame_design(frame, variant="logistic", group="arm")


@pytest.mark.parametrize("seed", range(5))
def test_outliers_late_decline_and_weak_growth_exclude_no_well(seed):
    frame = simulate_wells(seed, 8, floor=0.1)
    growth = frame["y"] - 0.1
    with_outlier = [frame["y"].mask(frame.index == row_index, 99) for row_index in (0, 1, 12, 24)]
    with_late_decline = 0.1 + growth * (1 - 0.5 * special.expit(frame["t"] - 20))
    with_weak_arm = 0.1 + growth * np.where(frame["arm"], 0.04, 1)
    for y in (*with_outlier, with_late_decline, with_weak_arm):
        design = build_frame_design(frame.assign(y=y), variant="logistic", group="arm")
        assert design.model.curve.has_floor
        assert design.study.row_counts.min() > 0


def test_late_growth_low_asymptote_and_short_follow_up_exclude_no_subject():
    wells = simulate_wells(1)
    late_growth = compute_sigmoid("logistic", wells["t"], 1, 0.6, 25)
    wells["y"] = np.select(
        [wells["id"] == 0, wells["id"] == 1], [late_growth, wells["y"] / 4], wells["y"]
    )
    chicks = load_public_dataset("ChickWeight").assign(arm=0)
    for frame in (wells.query("id != 2 or t < 5"), chicks):
        assert build_frame_design(frame, variant="logistic").study.row_counts.min() > 0


@pytest.mark.parametrize(
    ("case_name", "options", "message"),
    [
        ("strain_never_grows", PLATE_OPTIONS, "never grows in strain mut.*--where strain=wt"),
        ("decay", {"variant": "logistic", "group": "group"}, "falls over time in group"),
        ("decay", {"variant": "gompertz"}, "falls over time"),
    ],
)
def test_group_without_growth_is_rejected_before_sampling(case_name, options, message):
    with pytest.raises(ratscli.InputError, match=message):
        specify_study(CASES / f"{case_name}.csv", **options)


def fit_logistic_by_least_squares(times, responses):
    """Return the floor, asymptote, rate and inflection of one subject's `responses`, by name."""

    def compute_curve(t, floor, *parameters):
        return floor + compute_sigmoid("logistic", t, *parameters)

    estimates, _ = optimize.curve_fit(compute_curve, times, responses, p0=(0, 1, 1, 10))
    return dict(zip(("floor", *SIGMOID_PARAMETERS), estimates, strict=True))


@pytest.mark.slow
def test_inferred_floor_matches_least_squares_and_the_true_value():
    fit = ratscli.fit(CASES / "background.csv", **PLATE_OPTIONS)
    assert fit.diagnostics.ok
    assert fit.diagnostics.fits_data
    for strain, wells in pd.read_csv(CASES / "background.csv").groupby("strain"):
        well_estimates = pd.DataFrame(
            fit_logistic_by_least_squares(range(0, 25, 2), responses)
            for responses in wells.filter(regex=r"^h\d").to_numpy()
        )
        for name, true_value in {"floor": 0.15, "rate": 0.6}.items():
            summary_row = get_summary_row(fit, name, strain)
            assert abs(summary_row["mean"] - well_estimates[name].mean()) < summary_row["sd"] / 2
            assert abs(summary_row["mean"] - true_value) < 3 * summary_row["sd"]


def is_floor_fitted(frame, variant="logistic", group="arm", **options):
    """Return whether the sigmoid model that is specified for `frame` has a lower asymptote."""
    return build_frame_design(frame, variant=variant, group=group, **options).model.curve.has_floor


FLOOR_SEEDS = [0, 1, *map(mark_long, range(2, 10))]


@pytest.mark.parametrize("seed", FLOOR_SEEDS)
def test_floor_is_fitted_if_the_data_have_one(seed):
    assert is_floor_fitted(simulate_wells(seed, floor=0.04))
    assert is_floor_fitted(simulate_wells(seed, floor=-0.04))
    assert is_floor_fitted(simulate_wells(seed, floor=0.1, sigma=0.005), log=True)

    dense_visits = simulate_wells(seed, floor=0.05, visit_count=193)
    long_plateau = dense_visits.eval("t = t * (1 + 3 * (t > 20))").query("t > 2")
    assert is_floor_fitted(long_plateau)

    # The same noise, around one Gompertz curve above a floor of 0.1.
    gompertz_wells = simulate_wells(seed, sigma=0.01)
    gompertz_curve = 0.1 + compute_sigmoid("gompertz", gompertz_wells["t"], 1, 0.3, 6)
    gompertz_wells["y"] += gompertz_curve - simulate_wells(seed, sigma=0)["y"]
    assert is_floor_fitted(gompertz_wells, variant="gompertz")


@pytest.mark.parametrize("seed", FLOOR_SEEDS)
def test_floor_is_omitted_if_the_data_have_none_or_the_option_is_false(seed):
    assert not is_floor_fitted(simulate_wells(seed))
    assert not is_floor_fitted(simulate_wells(seed, 8, visit_count=13).eval("arm = id"))
    assert not is_floor_fitted(simulate_wells(seed, 96, visit_count=97))
    assert not is_floor_fitted(simulate_wells(seed, floor=0.1), floor=False)
    for shape in ("logistic", "gompertz"):
        assert not is_floor_fitted(simulate_sigmoids(seed, shape, False), variant=shape)
        assert not is_floor_fitted(load_public_dataset("ChickWeight"), variant=shape, group="Diet")


@pytest.mark.parametrize("shape", ["logistic", "gompertz"])
def test_lag_and_auc_match_their_definitions(shape):
    frame = simulate_sigmoids(7, shape, False, 8, floor=30)
    fit = fit_frame(frame, variant=shape, floor=True, **SHORT_RUN_OPTIONS)
    draw = {quantity.name: quantity.draws[0] for quantity in fit.posterior.compute_quantities()}

    def compute_height_above_floor(t):
        return compute_sigmoid(shape, t, *(draw[name] for name in SIGMOID_PARAMETERS))

    assert draw["auc"] == pytest.approx(integrate.quad(compute_height_above_floor, 2, 26)[0])
    # The lag is the time at which the tangent at the inflection crosses the floor.
    inflection_height = compute_height_above_floor(draw["inflection"])
    tangent_at_lag = inflection_height + draw["max_rate"] * (draw["lag"] - draw["inflection"])
    assert tangent_at_lag == pytest.approx(0, abs=1e-9)
    assert {"lag", "auc"} < set(fit.subjects()["name"])


@pytest.fixture(scope="module")
def caged_frame():
    """Logistic curves of 48 subjects in 12 cages, whose log asymptotes have an SD of 0.2.

    The inflection of males is later by 2. The residual SD is hypot(3, 5% of the curve). The
    factors `arm` and `diet` have no effect.
    """
    rng, visits = np.random.default_rng(3), np.arange(0.0, 27, 2)
    parameters = rng.normal((np.log(200), np.log(0.3), 8), (0.05, 0.1, 0.7), (48, 3))
    parameters[:, 0] += rng.normal(0, 0.2, 12).repeat(4)
    parameters[:, 2] += np.arange(48) % 2 * 2 - 1
    subject, t = np.arange(48).repeat(len(visits)), np.tile(visits, 48)
    log_asymptote, log_rate, inflection = parameters[subject].T
    curve = compute_sigmoid("logistic", t, np.exp(log_asymptote), np.exp(log_rate), inflection)
    y = rng.normal(curve, np.hypot(3, 0.05 * curve))
    cage, sex = subject // 4, np.array(["F", "M"])[subject % 2]
    frame = pd.DataFrame({"id": subject, "t": t, "y": y, "cage": cage, "sex": sex})
    return frame.assign(arm=cage % 2, diet=cage // 6)


@pytest.fixture(scope="module")
def caged_fit(caged_frame):
    options = {"group": ["arm", "diet"], "cluster": "cage", "covariate": "sex"}
    return fit_frame(caged_frame, variant="logistic", sigma_by_size=True, **options)


@pytest.mark.slow
def test_clusters_covariates_factors_and_proportional_noise_are_recovered(caged_fit):
    truth = TRUE_PARAMETERS | {
        "sigma_cluster[1]": 0.2,
        "sigma_asymptote": 0.05,
        "sigma_zero": 3,
        "sigma_pct": 5,
        "beta[sex=M:inflection]": 2,
        "beta[sex=M:rate]": 0,
        "interaction_lag": 0,
        "main_auc": 0,
    }
    assert_recovers(caged_fit, truth)
    assert caged_fit.diagnostics.fits_data


@pytest.mark.slow
def test_loaded_clustered_sigmoid_fit_supports_later_commands(caged_frame, caged_fit, tmp_path):
    ratscli.save(caged_fit, tmp_path / "fit.nc")
    fit = ratscli.load(tmp_path / "fit.nc")

    in_new_cage = fit.predict([0, 26]).query("kind == 'new' and group == '0:0'").iloc[1]
    in_fitted_cage = fit.predict([26], cluster=0).iloc[0]
    observed_cage_mean = caged_frame.query("cage == 0 and t == 26")["y"].mean()
    assert in_fitted_cage["sd"] < 0.6 * in_new_cage["sd"]
    assert abs(in_fitted_cage["mean"] - observed_cage_mean) < in_fitted_cage["sd"]

    from_all_visits = fit.predict([26], subject=5).iloc[0]
    from_early_visits = fit.predict([26], given=caged_frame.query("id == 5 and t < 15")).iloc[0]
    assert abs(from_all_visits["mean"] - from_early_visits["mean"]) < 2 * from_early_visits["sd"]

    assert fit.sensitivity()["sensitivity"].ge(0).all()
    assert ratscli.simulate(fit, subjects=8)["cage"].nunique() == 8
    ratscli.report(fit, tmp_path / "fit.html")
    labels = [axes.get_xlabel() for axes in ratscli.plot(fit, "clusters").axes]
    assert labels == [f"effect on {name}" for name in ("log asymptote", "log rate", "inflection")]


@pytest.mark.slow
def test_unmodeled_proportional_noise_gives_a_caveat_that_names_sigma_by_size(caged_frame):
    fit = fit_frame(caged_frame.query("id < 24"), variant="logistic", cluster="none")
    assert any("--sigma-by-size" in caveat.message for caveat in fit.caveats)


@pytest.mark.long
def test_serial_correlation_and_heavy_tails_are_recovered():
    frame, rng = simulate_wells(4, 16, sigma=0), np.random.default_rng(4)
    lags = abs(np.subtract.outer(range(25), range(25)))
    ar1_noise = rng.multivariate_normal(np.zeros(25), 0.02**2 * 0.6**lags, 16).ravel()
    student_noise = 0.02 * rng.standard_t(3, len(frame))
    truth = {"asymptote": 1, "rate": 0.6, "inflection": 10, "sigma": 0.02}
    for noise, options, noise_truth in (
        (ar1_noise, {"residuals": "ar1"}, {"rho": 0.6}),
        (student_noise, {"robust": True}, {"nu": 3}),
    ):
        fit = fit_frame(frame.assign(y=frame["y"] + noise), variant="logistic", **options)
        assert_recovers(fit, truth | noise_truth)


def build_point_mass_posterior(draw_count):
    """Return a Posterior of `draw_count` identical draws, and a study simulated from that draw.

    The model is logistic, with AR(1) residuals whose SD grows with the curve. The study has 3
    subjects with 9 visits each, and the draw sets the subjects' effects to zero.
    """
    priors = {
        "asymptote": "lognormal(5.3, 0.01)",
        "rate": "lognormal(-1.2, 0.01)",
        "inflection": "normal(8, 0.1)",
        "sigma": "lognormal(2, 0.01)",
        "rho": "beta(60, 40)",
        "sigma_asymptote": "lognormal(-3, 0.01)",
        "sigma_rate": "lognormal(-3, 0.01)",
        "sigma_inflection": "lognormal(-1, 0.01)",
    }
    frame = simulate_sigmoids(8, "logistic", False, 3)
    design = build_frame_design(
        frame, variant="logistic", residuals="ar1", sigma_by_size=True, priors=priors
    )
    rng = np.random.default_rng(8)
    parameters = draw_from_priors(design.model, rng) | {"effect": np.zeros((3, 3))}
    draws = {name: np.repeat([value], draw_count, axis=0) for name, value in parameters.items()}
    study = simulate_study(design, parameters, rng)
    return Posterior(study, design.model, draws, {}, SamplerSettings(), "")


@pytest.mark.parametrize("is_target_measured", [True, False])
def test_ar1_prediction_matches_the_dense_conditional_distribution(is_target_measured):
    posterior = build_point_mass_posterior(20_000)
    study = posterior.study
    target_row = 4  # subject s0 at time 14
    other_rows = np.arange(len(study.time)) != target_row
    dense = DenseModel(posterior.design, take_draws(posterior.draws, 0))
    curve = dense.evaluate_sigmoid_curves()[0]
    V = dense.compute_noise_covariance(curve)
    weights = np.linalg.solve(V[np.ix_(other_rows, other_rows)], V[other_rows, target_row])
    expected_mean = curve[target_row] + weights @ (study.response - curve)[other_rows]
    expected_sd = np.sqrt(V[target_row, target_row] - weights @ V[other_rows, target_row])

    if not is_target_measured:
        posterior = replace(posterior, study=study.select_rows(other_rows))
    prediction = predict_fitted_subjects(posterior, ["s0"], [14])
    assert prediction["mean"].item() == pytest.approx(expected_mean)
    assert prediction["sd"].item() == pytest.approx(expected_sd, rel=1e-3)


@pytest.mark.slow
def test_ar1_subject_likelihood_matches_monte_carlo_integration_over_effects():
    posterior, unit_codes = build_point_mass_posterior(1), np.arange(3)
    design, conditioner = posterior.design, Conditioner.from_posterior(posterior)
    ((_, log_likelihoods),) = iter_unit_log_likelihoods(conditioner, design, unit_codes)
    actual = log_likelihoods[0, 0] + compute_log_jacobian(design, unit_codes)[0]

    draw = take_draws(posterior.draws, 0)
    first_subject = posterior.study.select_rows(np.arange(9))
    log_densities = []
    for effect in np.random.default_rng(9).multivariate_normal([0, 0, 0], draw["Sigma"], 3000):
        dense = DenseModel(design, draw | {"effect": effect[None]}, first_subject)
        curve = dense.evaluate_sigmoid_curves()[0]
        covariance = dense.compute_noise_covariance(curve)
        log_densities.append(compute_normal_log_density(first_subject.response, curve, covariance))
    expected = special.logsumexp(log_densities, b=1 / len(log_densities))
    assert actual == pytest.approx(expected, abs=0.1)
