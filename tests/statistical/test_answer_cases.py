"""The printed answer on small ordinary studies, whose correct results are known."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.reporting.html.headline import build_headline
from ratscli.reporting.tables.contrast import build_contrast_document
from ratscli.reporting.tables.fit import build_fit_document
from ratscli.results.default_measures import add_default_measures
from tests.helpers.marks import mark_slow
from tests.helpers.printed import join_lines, parse_effects, run_rats
from tests.helpers.studies import ROOT, get_summary_row

CASES_DIRECTORY = ROOT / "tests" / "cases" / "answers"
PLATE_OPTIONS = {"group": "strain", "control": "wt", "subject": "well", "response": "od"}


@cache
def fit_case(name, **options):
    """Return the fit of the study in the file `name`.csv, cached across tests."""
    return ratscli.fit(CASES_DIRECTORY / f"{name}.csv", **options)


def render_fit(fit, full=False):
    """Return what `rats show` prints for `fit`, on one line."""
    return join_lines(build_fit_document(fit, full).render("table"))


def get_caveat_codes(fit):
    return [caveat.code for caveat in fit.caveats]


def build_report_headline(fit):
    """Return the table and the sentences with which the HTML report of `fit` opens."""
    options = add_default_measures(fit, {})
    return build_headline(fit, options, fit.contrast(**options))


def get_report_headers(fit):
    table, _ = build_report_headline(fit)
    return " ".join(table.headers)


@pytest.fixture(scope="module")
def xenograft_fit():
    return ratscli.fit(ROOT / "examples" / "xenograft.csv", group="treatment")


def test_readme_example_fits_in_40_lines_of_80_columns(mice_fit):
    lines = build_fit_document(mice_fit).render("table").splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    first_words = [line.split()[0] for line in lines if line]
    assert first_words.index("From") < first_words.index("slope:") < first_words.index("alpha0")
    assert {"sigma", "r"} <= {*first_words}
    assert "sigma_beta[2]" not in first_words
    assert "sigma_beta[2]" in render_fit(mice_fit, full=True)


@pytest.mark.parametrize(
    ("name", "expected_slope", "expected_level"),
    [
        ("log_three_each", -76, -2150),
        mark_slow("log_two_each", -290, -8000),
    ],
)
def test_small_log_scale_study_prints_medians(name, expected_slope, expected_level):
    fit = fit_case(name, group="group")
    for text in (render_fit(fit), render_fit(fit, full=True)):
        printed = re.findall(r"drug vs vehicle (-\d+)", text)
        assert [*map(float, printed[:2])] == pytest.approx(
            [expected_slope, expected_level], rel=0.15
        )
    contrasts = json.loads(build_fit_document(fit).render("json"))["contrasts"]
    assert [contrast["mean"] for contrast in contrasts if contrast["name"] == "level"] == [None]


@pytest.mark.slow
def test_batch_prints_an_overview_line_per_fit_and_medians():
    options = ("--by", "model", "--group", "treatment", "--strict")
    lines = run_rats("batch", CASES_DIRECTORY / "mct_six_models.csv", *options).stdout.splitlines()
    assert [line.split()[:3] for line in lines[2:8]] == [
        ["model", f"PDX0{n}", "ok"] for n in range(1, 7)
    ]
    starting_volumes = [line.split()[2] for line in lines if line.startswith("mu_beta[1]")]
    assert len(starting_volumes) == 12
    # The other four are means from one mouse each, whose posterior SDs are up to 600.
    medians = [float(text.rstrip("†")) for text in starting_volumes if text.endswith("†")]
    assert len(medians) == 8
    assert all(100 < median < 210 for median in medians)


def test_tumor_growth_inhibition_is_printed_accurately_and_appears_in_the_report(xenograft_fit):
    text = join_lines(
        build_contrast_document(xenograft_fit, {"measure": "tgi_pct"}).render("table")
    )
    expected = xenograft_fit.contrast("tgi_pct").iloc[0][["median", "q2.5", "q97.5"]]
    printed = re.search(r"A vs vehicle 0 to 24 (\S+) (\S+) to (\S+)", text).groups()
    assert [*map(float, printed)] == pytest.approx(expected.tolist(), abs=0.5)
    assert "TGI" in get_report_headers(xenograft_fit)
    assert xenograft_fit.caveats == []


def test_delay_is_estimated_at_the_culling_size(xenograft_fit):
    delays = xenograft_fit.contrast("delay", endpoint=1500).set_index("group")
    assert delays.loc["B", "median"] == pytest.approx(11, abs=1.5)
    assert np.isnan(delays.loc["A+B", "median"])


def test_typical_estimand_is_not_labeled_mean_and_differs_from_the_mean_estimand():
    fit = fit_case("mean_vs_median", group="arm")
    assert not re.search(r"\bmean (weight|curve)", render_fit(fit, full=True) + render_fit(fit))
    typical, mean = (fit.contrast("slope", estimand=name).iloc[0] for name in ("typical", "mean"))
    assert typical["q2.5"] < -0.6 < typical["q97.5"] < 12
    assert 0 < mean["q2.5"] < 12 < mean["q97.5"]
    assert "mean weight gain" in mean["meaning"]


@pytest.mark.slow
def test_prognostic_factor_gives_stratified_effects_and_no_interaction():
    options = {"group": ("treatment", "kras"), "control": ("Vehicle", "wt"), "cluster": "model"}
    fit = fit_case("prognostic_biomarker", **options)
    interaction = get_summary_row(fit, "interaction_ratio")
    # lme4 on the logs gives -0.003 a day, with a standard error of 0.004.
    assert np.log(interaction["median"]) / interaction["time"] == pytest.approx(-0.003, abs=0.002)
    pairs = fit.effects[["group", "versus"]].to_numpy().tolist()
    assert pairs[:2] == [["Drug:wt", "Vehicle:wt"], ["Drug:mut", "Vehicle:mut"]]
    text = render_fit(fit)
    assert text.startswith("With kras wt,")
    assert "do not clearly interact" in text
    assert "interaction_slope" not in text


def test_synergistic_interaction_is_reported_as_synergy():
    fit = fit_case("combo_factorial", group=("drugA", "drugB"), control=("no", "no"))
    interaction = get_summary_row(fit, "interaction_ratio")
    assert np.log(interaction["median"]) / 21 == pytest.approx(-0.030, abs=0.002)
    assert fit.contrast("interaction_ratio")["median"][0] == pytest.approx(interaction["median"])
    assert "which is synergy" in render_fit(fit)
    assert "no:yes group" not in " ".join(
        json.loads(build_fit_document(fit).render("json"))["answer"]
    )
    _, (sentence,) = build_report_headline(fit)
    assert "the ratio for drugA with drugB is 0.5" in sentence
    assert ratscli.plot(fit, "interaction").axes[0].get_yscale() == "log"


def test_sigmoid_answer_names_the_parameter_that_differs():
    text = render_fit(fit_case("low_od", variant="logistic", control="wt"))
    lag = re.search(r"the lag is longer: \+(\S+) hours", text)[1]
    assert float(lag) == pytest.approx(2, abs=0.05)
    assert "no clear difference in the greatest growth rate, the final level" in text


def test_run_in_is_excluded_from_the_treatment_period():
    fit = fit_case("dio_runin", group="treatment")
    text = render_fit(fit)
    assert text.startswith("From day 0 to 28")
    loss_percent = float(re.search(r"Sema low group it fell by (\S+)%", text)[1])
    assert loss_percent == pytest.approx(4, abs=0.5)
    assert fit.responders().set_index("group")["shrank"]["Sema low"] == 12
    assert fit.contrast("nadir_time").set_index("group")["median"]["Sema low"] > 7
    headers = get_report_headers(fit)
    assert headers.startswith("treatment Change, %")
    assert "TGI" not in headers


def test_curve_is_flat_between_visits_with_equal_responses():
    fit = fit_case("food_per_cage", group="treatment")
    assert fit.study.names.subject == "cage"
    before_start = fit.contrast("level", at=[-5, -3, -1]).query("group == 'Sema high'")
    assert before_start["median"].abs().max() < 0.4
    assert get_summary_row(fit, "mean_level", "Sema high")["median"] == pytest.approx(7.2, abs=0.2)
    contrast = fit.contrasts.query("name == 'mean_level' and group == 'Sema high'").iloc[0]
    assert contrast["median"] == pytest.approx(-1.8, abs=0.2)
    assert " g (95% interval" in render_fit(fit)


@pytest.mark.slow
def test_curve_has_no_spurious_initial_decline():
    fit = fit_case("diauxie", group="strain", control="wt", subject="well")
    rate = get_summary_row(fit, "rate_first", "mut")
    assert rate["median"] == pytest.approx(0.002, abs=0.008)
    assert rate["q97.5"] > 0.002


def test_baseline_imbalance_gives_a_caveat_and_randomized_matches_ancova():
    options = {"group": "arm", "subject": "pig", "response": "weight"}
    unadjusted = fit_case("baseline_imbalance", **options)
    assert parse_effects(render_fit(unadjusted))[0].judgement == "does not clearly differ"
    assert get_caveat_codes(unadjusted) == ["baseline_difference"]
    difference = re.search(r"was (\S+) higher in treated", unadjusted.caveats[0].message)[1]
    assert float(difference) == pytest.approx(3.39, abs=0.1)  # the observed difference
    randomized = fit_case("baseline_imbalance", **options, randomized=True)
    level = get_summary_row(randomized, "level")[["median", "q2.5", "q97.5"]]
    assert level.tolist() == pytest.approx([-0.41, -1.36, 0.54], abs=0.12)
    assert randomized.caveats == []


def test_deaths_caveat_appears_in_every_command_and_format(tmp_path):
    path = tmp_path / "fit.nc"
    ratscli.save(fit_case("arm_dies", group="arm"), path)
    expected = "Subjects died: all 8 in drug (from day 17)"
    assert expected in join_lines(run_rats("show", path, "--quiet").stdout).split("alpha0")[0]
    for command in ("show", "contrast", "predict"):
        assert expected in join_lines(run_rats(command, path, "--strict", status=4).stdout)
        record = json.loads(run_rats(command, path, "--format", "json").stdout)
        assert [caveat["code"] for caveat in record["caveats"]] == ["deaths", "group_ended"]
        result = run_rats(command, path, "--format", "csv", "--quiet")
        header, first_row = result.stdout.splitlines()[:2]
        assert header.endswith(",caveats")
        assert first_row.endswith(",deaths group_ended")
        assert expected in join_lines(result.stderr)


def test_strict_exits_4_for_a_caveat_and_3_for_unconverged_chains():
    options = ("--group", "arm", "--variant", "birats-mvn", "--strict")
    arguments = ("fit", CASES_DIRECTORY / "arm_dies.csv", *options)
    run_rats(*arguments, status=4)
    run_rats(*arguments, "--draws", 20, status=3)
    run_rats(*arguments, "--to", 14)


def test_batch_reports_the_caveats_of_each_fit():
    arguments = (
        "batch",
        CASES_DIRECTORY / "arm_dies.csv",
        "--group",
        "arm",
        "--variant",
        "birats-mvn",
    )
    (fit,) = json.loads(run_rats(*arguments, "--format", "json").stdout)["fits"]
    assert [caveat["code"] for caveat in fit["caveats"]] == ["deaths", "group_ended"]
    assert [effect["name"] for effect in fit["effects"]] == ["change_points"]
    assert "all 8 in drug" in join_lines(run_rats(*arguments, "--strict", status=4).stdout)


def test_predictions_after_an_arms_last_visit_are_marked_extrapolated():
    fit = fit_case("arm_ends_day3", group="arm")
    assert "g2 ended at day 3" in render_fit(fit)
    extrapolated = fit.predict([3, 28]).query("extrapolated")
    assert extrapolated[["group", "time"]].drop_duplicates().to_numpy().tolist() == [["g2", 28]]
    assert fit.predict([28], subject=["m0_0", "m2_0"])["extrapolated"].tolist() == [False, True]


def test_toxic_weight_loss_at_the_last_visit_is_no_outlier_and_reaches_the_endpoint():
    fit = fit_case("toxic_last_visit", group="arm")
    assert not fit.is_outlier.any()
    assert fit.endpoints(18).query("reached")["time"].tolist() == [21, 21]


def test_observed_endpoint_tables_include_excluded_outliers():
    frame = pd.read_csv(CASES_DIRECTORY / "toxic_last_visit.csv").query("mouse not in ['d0', 'd1']")
    frame.loc[0, "weight_d10"] /= 10
    fit = ratscli.fit(frame, group="arm")
    assert get_caveat_codes(fit) == ["values_set_aside"]
    assert fit.endpoints(18).query("reached")["time"].tolist() == [10]
    assert fit.responders(18)["reached"].sum() == 1


def test_confounded_effect_has_a_leading_caveat_and_is_never_marked_clear():
    fit = fit_case("one_cage_each", group="diet")
    text = render_fit(fit)
    assert text.startswith("Caveat: The effect of diet cannot be told from that of cage")
    (effect,) = parse_effects(text)
    assert effect.low > 0
    assert "may be due to the cage" in effect.judgement
    assert ">0.99" not in text
    table, _ = build_report_headline(fit)
    assert "●" not in str(table.rows)


@pytest.mark.slow
def test_plates_are_clusters_and_a_priors_file_changes_only_priors():
    plates = fit_case("three_plates", **PLATE_OPTIONS)
    level = get_summary_row(plates, "level")[["median", "q2.5", "q97.5"]]
    assert level.tolist() == pytest.approx([0.055, -0.086, 0.192], abs=0.025)
    tanks = fit_case("three_tanks", **PLATE_OPTIONS, priors=CASES_DIRECTORY / "same_prior.toml")
    assert tanks.table["median"].tolist() == plates.table["median"].tolist()


@pytest.mark.slow
def test_suggested_detection_limit_for_placeholder_values_gives_the_correct_ratio():
    message = run_rats(
        "fit", CASES_DIRECTORY / "placeholder.csv", "--group", "group", status=2
    ).stderr
    limit = float(re.search(r"--detection-limit (\d+)", message)[1])
    ratio = get_summary_row(
        fit_case("placeholder", group="group", detection_limit=limit), "level_ratio"
    )
    assert (limit, ratio["median"]) == (28, pytest.approx(0.022, rel=0.1))


@pytest.mark.parametrize(("name", "expected"), [("scores", -2.4), ("scores_constant_arm", -3.6)])
def test_scores_are_fitted_on_the_response_scale(name, expected):
    fit = fit_case(name, group="arm")
    assert (fit.model.scales.log, fit.diagnostics.ok) == (False, True)
    assert fit.posterior.settings.method == "metropolis"  # a degenerate SD would force NUTS
    assert get_summary_row(fit, "level")["median"] == pytest.approx(expected, abs=0.15)
