"""The classic variants against their exact posteriors, and the auto priors against lme4."""

import numpy as np
import pytest

import ratscli
from tests.helpers.studies import (
    assert_recovers,
    fit_frame,
    get_summary_row,
    load_public_dataset,
    simulate_lines,
)
from validation.reproduce import MAX_ERROR_SD, REFERENCE, compute_max_error, load_rats


@pytest.mark.parametrize(
    ("case", "variant"), [(case, variant) for case in REFERENCE for variant in REFERENCE[case]]
)
def test_classic_variants_match_quadrature(case, variant):
    exact = REFERENCE[case][variant]
    fitted = ratscli.fit(load_rats(case), variant=variant, priors="bugs", draws=5000)
    assert fitted.diagnostics.ok
    assert compute_max_error(fitted, exact) < MAX_ERROR_SD

    rat = "9" if case == "complete" else "26"
    intercept, slope = fitted.subjects().query("subject == @rat").to_dict("records")
    summaries = {f"beta[{rat},1]": intercept, f"beta[{rat},2]": slope}
    if case == "missing":
        predictions = fitted.predict(subject=26)
        assert predictions["time"].tolist() == [15, 22, 29, 36]
        for visit, prediction in enumerate(predictions.to_dict("records"), 2):
            summaries[f"Y[26,{visit}]"] = prediction
    for name, summary in summaries.items():
        for statistic in ("mean", "sd"):
            assert abs(summary[statistic] - exact[name][statistic]) < 0.05 * exact[name]["sd"], name


def test_published_priors_are_the_default_only_for_the_bundled_rats(rats_fit):
    assert rats_fit.model.priors.source == "bugs"
    assert ratscli.fit(load_rats("complete")).model.priors.source == "auto"


# lme4 by REML, with correlated intercept and slope. Each entry has the group column, each group's
# slope with its standard error, and sigma.
LME4_ESTIMATES = {
    "ChickWeight": (
        "Diet",
        {"1": (6.277, 0.761), "2": (8.609, 1.059), "3": (11.423, 1.059), "4": (9.532, 1.06)},
        12.78,
    ),
    "BodyWeight": (
        "Diet",
        {"1": (0.3596, 0.0911), "2": (0.9655, 0.1289), "3": (0.658, 0.1289)},
        4.444,
    ),
    "Orthodont": ("Sex", {"Female": (0.4795, 0.1037), "Male": (0.7844, 0.086)}, 1.31),
}


@pytest.mark.parametrize("name", LME4_ESTIMATES)
def test_group_slopes_and_contrasts_match_lme4(name):
    group_column, slopes, sigma = LME4_ESTIMATES[name]
    fitted = fit_frame(
        load_public_dataset(name), group=group_column, draws=10_000
    )  # for SDs with heavy tails
    assert fitted.diagnostics.ok
    (_, (control_slope, control_se)), *treated_slopes = slopes.items()
    for group, (slope, se) in slopes.items():
        assert abs(get_summary_row(fitted, "mu_beta[2]", group)["mean"] - slope) < se / 4
    for group, (slope, se) in treated_slopes:
        contrast = get_summary_row(fitted, "slope", group)
        assert abs(contrast["mean"] - (slope - control_slope)) < se / 4
        assert contrast["sd"] == pytest.approx(np.hypot(se, control_se), rel=0.2)
    assert (
        abs(get_summary_row(fitted, "sigma")["mean"] - sigma)
        < get_summary_row(fitted, "sigma")["sd"] / 2
    )


def test_curvature_of_the_rats_matches_lme4(cached_fit):
    fitted = cached_fit(curve="quadratic", subject_curve="linear", priors="auto")
    assert get_summary_row(fitted, "mu_beta[2]")["mean"] == pytest.approx(6.186, abs=0.106 / 4)
    assert get_summary_row(fitted, "curvature")["mean"] == pytest.approx(-0.0399, abs=0.0043 / 4)
    assert get_summary_row(fitted, "rate_last")["mean"] == pytest.approx(
        6.186 - 28 * 0.0399, abs=0.03
    )
    # The mean of (day - 22)^2 from day 8 to day 36 is 14^2 / 3.
    mean_level = (
        get_summary_row(fitted, "alpha0")["mean"]
        + get_summary_row(fitted, "curvature")["mean"] * 14**2 / 3
    )
    assert get_summary_row(fitted, "mean_level")["mean"] == pytest.approx(mean_level)


@pytest.mark.parametrize("variant", ["birats-mvn", "birats-ar1"])
@pytest.mark.parametrize(
    ("scale", "shift", "time_shift", "time_scale"),
    [(1e9, 0, 0, 1), (1e-9, 0, 0, 1), (1, 1e9, 0, 1), (1, 0, 45_000, 1), (1, 0, 0, 86_400)],
)
@pytest.mark.slow
def test_posterior_is_equivariant_under_a_change_of_units(
    scale, shift, time_shift, time_scale, variant, cached_fit
):
    frame = load_rats("complete")
    frame["weight"] = frame["weight"] * scale + shift
    frame["day"] = frame["day"] * time_scale + time_shift
    original_fit = cached_fit(variant=variant, priors="auto")
    rescaled_fit = ratscli.fit(frame, variant=variant)
    assert rescaled_fit.diagnostics.ok
    sd_tolerance = 0.15 if variant == "birats-ar1" else 0.05
    for name in ("mu_beta[2]", "sigma_beta[2]", "sigma"):
        unit = scale if name == "sigma" else scale / time_scale
        original, rescaled = (
            get_summary_row(original_fit, name),
            get_summary_row(rescaled_fit, name),
        )
        mcse = np.hypot(original["mcse"], rescaled["mcse"] / unit)
        assert abs(rescaled["mean"] / unit - original["mean"]) < 4 * mcse
        assert rescaled["sd"] / unit == pytest.approx(original["sd"], rel=sd_tolerance)


@pytest.mark.parametrize("seed", range(5))
def test_eight_subjects_with_zero_between_subject_variance_converge(seed):
    fitted = fit_frame(simulate_lines(seed, 8, (1, 2, 3, 4, 5), subject_sds=(0, 0)))
    assert_recovers(fitted, {"mu_beta[2]": 2, "sigma": 1.5})


def test_covariates_and_group_sigmas_are_recovered():
    frame = simulate_lines(3, 150, sigma=0.5)
    extra_noise = np.random.default_rng(3).normal(0, np.sqrt(4 - 0.25), len(frame))
    frame["y"] += (
        0.7 * frame["dose"] + 5 * (frame["sex"] == "M") + extra_noise * (frame["arm"] == "c")
    )
    fitted = fit_frame(frame, group="arm", covariate=["dose", "sex"], sigma_by_group=True)
    assert_recovers(fitted, {"beta[dose]": 0.7, "beta[sex=M]": 5, "mu_beta[1]": 59.5, "sigma": 0.5})
    assert get_summary_row(fitted, "sigma", "c")["mean"] == pytest.approx(2, rel=0.2)


def test_spline_recovers_a_curve_and_extrapolates_linearly():
    frame = simulate_lines(4, 60, range(13), subject_sds=(1, 0.1), sigma=0.3)
    frame["y"] += 10 * np.sin(frame["t"] * np.pi / 6)
    fitted = fit_frame(frame, curve="spline", knots=6)
    times = np.array([1.5, 4, 9, 12, 14, 16])
    curve = fitted.predict(times).query("kind == 'population'")["mean"].to_numpy()
    truth = 50 + 2 * times + 10 * np.sin(times * np.pi / 6)
    assert curve[:4] == pytest.approx(truth[:4], abs=0.6)
    assert np.diff(curve[3:]) / 2 == pytest.approx(get_summary_row(fitted, "rate_last")["mean"])


def test_log_scale_reports_ratios_and_doubling_times_only_for_growing_groups():
    frame = simulate_lines(5, 45, (0, 2, 4, 6), subject_sds=(0.1, 0.01), sigma=0.05)
    rate = frame["arm"].map({"a": 0.2, "b": 0.1, "c": -0.05})
    frame["y"] = np.exp(frame["y"] - 47 + (rate - 2) * frame["t"])
    fitted = fit_frame(frame, group="arm", log=True, at=3)
    truth = {
        "growth_pct": 100 * np.expm1(0.2),
        "slope_ratio": np.exp(-0.1),
        "level_ratio": np.exp(-0.3),
    }
    assert_recovers(fitted, truth)
    doubling = fitted.estimates.query("name == 'doubling_time'")
    assert doubling["group"].tolist() == ["a", "b"]
    assert doubling["median"].tolist() == pytest.approx(np.log(2) / np.array([0.2, 0.1]), rel=0.1)
    assert doubling["mean"].isna().all()
    assert (
        get_summary_row(fitted, "slope_ratio")["p_positive"]
        == get_summary_row(fitted, "slope")["p_positive"]
        == 0
    )


def test_narrow_priors_apply_in_the_units_of_the_data(tmp_path):
    priors = tmp_path / "priors.toml"
    priors.write_text('"mu_beta[1]" = "normal(90, 0.01)"\n"sigma_beta[1]" = "lognormal(3, 0.001)"')
    fitted = ratscli.fit(priors=priors)
    assert get_summary_row(fitted, "mu_beta[1]")["mean"] == pytest.approx(90, abs=0.002)
    assert get_summary_row(fitted, "sigma_beta[1]")["mean"] == pytest.approx(np.exp(3), rel=1e-3)
