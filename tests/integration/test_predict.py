"""Predictions from real fits: their labels, their consistency and their coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ratscli
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import COLUMN_OPTIONS, fit_frame, simulate_lines, simulate_sigmoids
from validation.reproduce import load_rats

SUMMARY_COLUMNS = ["mean", "sd", "q2.5", "median", "q97.5"]
VARIANTS = ["birats-mvn", "birats-ar1", "birats-unstructured", "birats-robust"]


@pytest.mark.parametrize("variant", [*VARIANTS[:2], *map(mark_slow, VARIANTS[2:])])
@pytest.mark.parametrize("target", ["groups", "fitted", "given"])
def test_prediction_is_independent_of_other_requested_subjects_and_times(
    variant, target, cached_fit
):
    fitted = cached_fit(variant=variant)
    first_visits = load_rats("complete").query("day < 20 and rat <= 3")
    batch_options, single_options = {
        "groups": ({}, {}),
        "fitted": ({"subject": [9, 2, 30]}, {"subject": 2}),
        "given": ({"given": first_visits[::-1]}, {"given": first_visits.query("rat == 2")}),
    }[target]
    batch = fitted.predict([36, 8, 22], **batch_options).query("time == 22")
    actual = batch[batch["subject"].isna() | (batch["subject"] == "2")][SUMMARY_COLUMNS]
    expected = fitted.predict([22], **single_options)[SUMMARY_COLUMNS]
    assert len(expected) == (2 if target == "groups" else 1)
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-9)


def test_kinds_are_labeled_and_extrapolation_is_marked(mice_fit):
    table = mice_fit.predict([42, 43])
    assert table["kind"].tolist() == ["population"] * 6 + ["new"] * 6
    assert table["extrapolated"].tolist() == [False, True] * 6
    assert (table["sd"][6:].to_numpy() > table["sd"][:6].to_numpy()).all()


def test_unknown_subject_raises_input_error(rats_fit):
    with pytest.raises(ratscli.InputError, match=r"no rat '31'.*--given"):
        rats_fit.predict([22], subject=["1", "31"])


@pytest.mark.slow
def test_unstructured_predicts_measurements_only_on_its_schedule(cached_fit):
    fitted = cached_fit(variant="birats-unstructured")
    assert fitted.predict([20])["kind"].tolist() == ["population"]
    with pytest.raises(ratscli.InputError, match="birats-ar1"):
        fitted.predict([20], subject="1")


@pytest.mark.parametrize(
    "variant", ["birats-mvn", mark_long("birats-ar1"), mark_long("birats-robust")]
)
def test_given_agrees_with_a_refit_that_includes_the_subject(variant):
    frame = load_rats("complete").query("rat != 12 or day < 20")
    without_subject = ratscli.fit(frame.query("rat != 12"), variant=variant, draws=2500)
    forecast = without_subject.predict([22, 36], given=frame.query("rat == 12"))
    refit = ratscli.fit(frame, variant=variant, draws=2500).predict([22, 36], subject=12)
    for name in ("mean", "sd"):
        assert (abs(forecast[name] - refit[name]) < 0.1 * refit["sd"]).all()


def test_given_agrees_with_effects_sampled_by_stan_for_a_sigmoid():
    frame = simulate_sigmoids(1, "logistic", False)
    fitted = fit_frame(frame, variant="logistic")
    expected = fitted.predict([5, 30], subject="s3")
    given = fitted.predict([5, 30], given=frame.query("id == 's3'"))
    for name in ("mean", "sd"):
        assert (abs(expected[name] - given[name]) < 0.08 * expected["sd"]).all()


def test_fitted_subject_is_predicted_at_its_recorded_covariates():
    frame = simulate_lines(3, 40, range(5), sigma=0.2)
    frame["y"] += 30 * (frame["sex"] == "M")
    table = fit_frame(frame, covariate="sex").predict([2], subject=["s0", "s1"])
    expected = frame.query("t == 2")["y"][:2].tolist()
    assert table["mean"].tolist() == pytest.approx(expected, abs=0.8)


@pytest.mark.parametrize("study_count", [15, mark_long(200)])
def test_intervals_of_each_kind_have_95_percent_coverage(study_count):
    is_covered, z_scores = [], []
    for seed in range(study_count):
        frame = simulate_lines(seed, 22, (0, 2, 4, 6, 8))
        last_response = frame.query("t == 8").set_index("id")["y"]
        training = frame.query("id not in ['s0', 's1'] and (id != 's2' or t < 8)")
        fitted = fit_frame(training, chains=1, draws=1000, warmup=200, adapt_delta=0.9)
        predictions = pd.concat(
            [
                fitted.predict([8]),  # the population, and a new subject
                fitted.predict([8], subject="s2"),
                fitted.predict(
                    [8], given=frame.query("id == 's1' and t < 5"), reading=COLUMN_OPTIONS
                ),
            ]
        )
        truth = np.array([50 + 2 * 8, *last_response[["s0", "s2", "s1"]]])
        is_covered.append((predictions["q2.5"] < truth) & (truth < predictions["q97.5"]))
        z_scores.append((truth - predictions["mean"]) / predictions["sd"])
    standard_error = np.sqrt(0.95 * 0.05 / study_count)
    assert np.mean(is_covered, axis=0) == pytest.approx(0.95, abs=3 * standard_error)
    # With few studies, coverage cannot detect intervals that are too wide, but z-scores can.
    assert (np.square(z_scores).sum(0) > stats.chi2(study_count).ppf(0.001)).all()


def test_new_subject_interval_spans_the_covariate_distribution():
    frame = simulate_lines(3, 40, range(5), subject_sds=(1, 0.1), sigma=0.2)
    frame["y"] += 30 * (frame["sex"] == "M")
    population, new = fit_frame(frame, covariate="sex").predict([0]).to_dict("records")
    assert population["mean"] == pytest.approx(65, abs=0.5)
    assert (new["q2.5"], new["q97.5"]) == pytest.approx((48.3, 81.7), abs=0.8)


@pytest.mark.parametrize("residuals", ["independent", mark_slow("ar1"), mark_long("unstructured")])
def test_first_missed_visit_is_conditioned_on_the_dropout(residuals):
    frame = simulate_lines(3, 30, range(4), sigma=4)
    frame = frame[(frame["t"] < 3) | (frame["id"] != "s0")]
    ignorable, informative = (
        fit_frame(frame, residuals=residuals, **options).predict([3], subject="s0").iloc[0]
        for options in ({}, {"dropout_effect": -0.2})
    )
    # If dropout is rare, it tilts a normal by exp(effect y), which shifts it by effect sd^2.
    shift, expected_shift = informative["mean"] - ignorable["mean"], -0.2 * informative["sd"] ** 2
    assert shift / expected_shift == pytest.approx(1, abs=0.3)
