"""--upper-limit, and how both limits apply to the answer and to predictions."""

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.data.read import read_study
from ratscli.reporting.tables.derived import build_predictions_document
from ratscli.reporting.tables.fit import build_fit_document
from ratscli.selection.select import select_data
from tests.helpers.marks import mark_slow
from tests.helpers.printed import join_lines, run_rats
from tests.helpers.studies import ROOT, fit_frame, get_summary_row, simulate_lines

PERCENT_PATH = ROOT / "tests" / "cases" / "answers" / "percent.csv"
PERCENT_OPTIONS = {"group": "arm", "subject": "dish", "response": "germinated_pct"}
COLUMNS = {"subject": "id", "time": "t", "response": "y"}
SCHEDULE = (1, 2, 4, 7, 12)


@pytest.fixture(scope="module")
def percent_fit():
    return ratscli.fit(PERCENT_PATH, **PERCENT_OPTIONS, detection_limit=0, upper_limit=100)


def test_values_piled_at_a_ceiling_ask_for_both_limits():
    arguments = [f"--{name}={value}" for name, value in PERCENT_OPTIONS.items()]
    result = run_rats("fit", PERCENT_PATH, *arguments, status=2)
    message = join_lines(result.stderr)
    assert "exactly 100, its largest value, in 72 of 192 measurements" in message
    assert "on a scale from zero, pass --upper-limit 100 --detection-limit 0" in message


def test_a_ceiling_is_accepted_as_measured_with_repeats_kept():
    options = PERCENT_OPTIONS | {"repeats": "kept"}
    assert not select_data(read_study(PERCENT_PATH, options), options).study.is_censored.any()


@pytest.mark.parametrize("seed", range(20))
def test_rounded_growth_to_a_plateau_is_not_taken_for_a_ceiling(seed):
    rng, time = np.random.default_rng(seed), np.arange(12)
    weight = rng.normal(30, 1.5, (10, 1)) - 12 * np.exp(-time / 2) + rng.normal(0, 0.8, (10, 12))
    frame = pd.DataFrame({"id": np.arange(10).repeat(12), "t": np.tile(time, 10)})
    study = read_study(frame.assign(y=weight.round().ravel()), COLUMNS)
    assert select_data(study, {}).study.upper_limit is None


@pytest.mark.slow
def test_the_answer_for_a_percentage_stays_within_its_limits(percent_fit):
    observed = pd.read_csv(PERCENT_PATH).groupby(["day", "arm"])["germinated_pct"].mean()
    text = join_lines(build_fit_document(percent_fit).render("table"))
    assert percent_fit.diagnostics.ok
    assert "22 at or below 0, 72 at or above 100" in text
    assert "From day 0 to 8" in text  # the last visit before most dishes stay at 100
    assert "The difference peaks at day 4" in text
    levels = percent_fit.contrast(measure="level", at=[4, 8, 14]).query("versus.notna()")
    expected = [observed[day, "treated"] - observed[day, "control"] for day in (4, 8, 14)]
    assert levels["estimate"].to_numpy() == pytest.approx(expected, abs=6)


@pytest.mark.slow
def test_predictions_of_a_percentage_stay_within_its_limits(percent_fit, tmp_path):
    ratscli.save(percent_fit, tmp_path / "fit.nc")
    fit = ratscli.load(tmp_path / "fit.nc")
    for table in (fit.predict(), fit.predict([0, 7, 14], subject=["0", "12"])):
        assert (table["q2.5"].min(), table["q97.5"].max()) == (0, 100)
    last = fit.predict([14]).query("kind == 'new'")
    assert (last["q2.5"] > 95).all()  # every dish read 100
    text = build_predictions_document(fit, fit.predict()).render("table")
    assert "A prediction of 100 means at or above 100." in text


def simulate_viability():
    """Simulate percentages near 99, of which the treated ones fall by 5 a day after day 9."""
    frame = pd.DataFrame({"id": np.arange(16).repeat(8), "t": np.tile(np.arange(0, 22, 3), 16)})
    is_treated = frame["id"] >= 8
    y = np.random.default_rng(1).normal(99 - 5 * is_treated * (frame["t"] - 9).clip(0), 2.5)
    return frame.assign(arm=np.where(is_treated, "treated", "control"), y=y.clip(max=100))


@pytest.mark.slow
def test_values_that_touch_the_limit_by_chance_do_not_end_the_comparison():
    options = {"variant": "auto", "group": "arm", "detection_limit": 0, "upper_limit": 100}
    fit = fit_frame(simulate_viability(), **options)
    level = get_summary_row(fit, "level")
    assert (level["time"], level["median"]) == (21, pytest.approx(-60, abs=3))
    assert "baseline_difference" not in [caveat.code for caveat in fit.caveats]


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{}, {"detection_limit": 0}], ids=["instrument", "bounded"])
def test_groups_that_both_reach_the_limit_are_compared_before_the_first_does(limits):
    rng, time = np.random.default_rng(2), np.arange(0, 25, 2)
    slope = rng.normal(np.repeat([9, 5], 8), 0.3)
    y = rng.normal(10 + np.outer(slope, time), 2).clip(max=100).ravel()
    frame = pd.DataFrame({"id": np.arange(16).repeat(len(time)), "t": np.tile(time, 16), "y": y})
    frame["arm"] = np.where(frame["id"] < 8, "control", "treated")
    fit = fit_frame(frame, variant="auto", group="arm", upper_limit=100, **limits)
    (row,) = fit.contrast(measure="slope").query("versus.notna()").itertuples()
    assert row.estimate == pytest.approx(slope[8:].mean() - slope[:8].mean(), abs=0.3)
    assert fit.diagnostics.ok


@pytest.mark.slow
def test_groups_that_are_both_at_a_limit_are_tied(percent_fit):
    (row,) = percent_fit.contrast(measure="level", at=[14]).query("versus.notna()").itertuples()
    assert (row.estimate, row.p_positive) == (0, pytest.approx(0.5, abs=0.02))


def test_a_control_that_is_normalized_to_100_is_not_a_ceiling():
    frame = simulate_viability().query("y < 100")
    frame.loc[frame["arm"] == "control", "y"] = 100
    study = read_study(frame, COLUMNS | {"group": "arm"})
    assert select_data(study, {}).study.constant_groups == ["control"]


@pytest.mark.parametrize(
    ("response", "limits", "expected"),
    [
        ("od", {"upper_limit": 100}, False),
        ("od", {"upper_limit": 100, "detection_limit": 5}, False),
        ("seeds", {"upper_limit": 100, "detection_limit": 0}, True),
        ("viability_pct", {"upper_limit": 100}, True),
        ("viability%", {"upper_limit": 100}, True),
        ("% viable", {"upper_limit": 100}, True),
        ("ViabilityPct", {"upper_limit": 100}, True),
        ("percent_closed", {"upper_limit": 100}, True),
        ("percentile", {"upper_limit": 100}, False),
        ("viability_pct", {"upper_limit": 95}, False),
    ],
)
def test_limits_bound_the_scale_only_from_zero_or_for_a_percentage(response, limits, expected):
    frame = simulate_viability().rename(columns={"y": response})
    assert read_study(frame, COLUMNS | {"response": response, **limits}).is_bounded == expected


def test_an_endpoint_above_the_upper_limit_is_refused():
    fit = fit_frame(simulate_lines(3, 12, SCHEDULE), upper_limit=68)
    with pytest.raises(ratscli.InputError, match="above the upper limit"):
        fit.responders(endpoint=70)


def test_predictions_respect_a_detection_limit_alone():
    fit = fit_frame(simulate_lines(1, 20, SCHEDULE), detection_limit=52)
    assert fit.predict([1])["q2.5"].min() == 52


@pytest.mark.parametrize(
    "options", [{}, {"residuals": "ar1"}, mark_slow({"robust": True})], ids=["normal", "ar1", "t"]
)
def test_an_upper_limit_mirrors_a_detection_limit(options):
    frame = simulate_lines(2, 20, SCHEDULE)
    lower = fit_frame(frame, detection_limit=53, **options)
    upper = fit_frame(frame.assign(y=200 - frame["y"]), upper_limit=147, **options)
    assert upper.study.is_censored.sum() == lower.study.is_censored.sum() > 10
    for name, sign in (("mu_beta[2]", -1), ("sigma_beta[1]", 1), ("sigma", 1)):
        actual, expected = get_summary_row(upper, name), get_summary_row(lower, name)
        assert actual["mean"] == pytest.approx(sign * expected["mean"], abs=0.15 * expected["sd"])
    subjects = [*lower.study.subjects[lower.study.has_censored_row]]
    actual, expected = (fit.predict([9], subject=subjects) for fit in (upper, lower))
    assert (abs(200 - actual["mean"] - expected["mean"]) < 0.2 * expected["sd"]).all()
    actual, expected = (ratscli.compare([fit, fit]).table["elpd"][0] for fit in (upper, lower))
    assert actual == pytest.approx(expected, abs=1)


def test_an_upper_limit_removes_the_bias_of_a_saturating_instrument():
    frame = simulate_lines(3, 60, SCHEDULE)
    expected = get_summary_row(fit_frame(frame), "mu_beta[2]")
    saturated = frame.assign(y=frame["y"].clip(upper=68))
    naive, censored = (
        get_summary_row(fit_frame(saturated, **options), "mu_beta[2]")["mean"]
        for options in ({}, {"upper_limit": 68})
    )
    assert abs(naive - expected["mean"]) > 3 * expected["sd"]
    assert abs(censored - expected["mean"]) < expected["sd"]


@pytest.mark.parametrize("cell", [">90", "≥ 90", ">=90"])
def test_a_cell_above_a_bound_needs_an_upper_limit(cell):
    frame = simulate_lines(1, 6, SCHEDULE).astype({"y": str})
    frame.loc[frame.index[-1], "y"] = cell
    with pytest.raises(ratscli.InputError, match=r"only a bound\. Pass --upper-limit 90 to"):
        read_study(frame, COLUMNS)
    with pytest.raises(ratscli.InputError, match="Pass --upper-limit 90 to"):
        read_study(frame, COLUMNS | {"upper_limit": 95})
    assert read_study(frame, COLUMNS | {"upper_limit": 90}).censored_side.max() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detection_limit": 60, "upper_limit": 60}, "must be above --detection-limit"),
        ({"upper_limit": float("nan")}, "--upper-limit must be a finite number"),
        ({"upper_limit": 1}, "Every response is at or above --upper-limit"),
    ],
)
def test_invalid_limits_are_refused(options, message):
    with pytest.raises(ratscli.InputError, match=message):
        fit_frame(simulate_lines(1), **options)
