"""Caveats and input errors that follow from a study's design, tested through `rats check`."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from tests.helpers.printed import run_rats
from tests.helpers.studies import ROOT, simulate_wells

CASES_DIRECTORY = ROOT / "tests" / "cases" / "answers"
DAYS = np.arange(0, 29, 7)


def simulate_weights(seed=1, arm_size=12):
    """Return a long table of two arms. `tray` holds four mice of one arm, and has no effect."""
    rng = np.random.default_rng(seed)
    mouse, day = np.repeat(np.arange(2 * arm_size), len(DAYS)), np.tile(DAYS, 2 * arm_size)
    level, slope = rng.normal((22, 0.1), (1, 0.02), (2 * arm_size, 2))[mouse].T
    columns = {"mouse": mouse, "arm": np.where(mouse < arm_size, "control", "drug"), "day": day}
    weight = (level + slope * day + rng.normal(0, 0.3, len(day))).round(1)
    return pd.DataFrame(columns | {"tray": mouse // 4, "weight": weight})


@pytest.fixture
def check_study(tmp_path):
    """Return a function that runs `rats check --group arm` on a data frame or a path.

    It returns the JSON record, with `caveats` as a dict from code to message. If a nonzero exit
    `status` is expected, it returns the error message instead.
    """

    def run_check(data, *options, status=0):
        if isinstance(data, pd.DataFrame):
            data.to_csv(tmp_path / "study.csv", index=False)
            data = tmp_path / "study.csv"
        arguments = ("check", data, "--group", "arm", "--format", "json", *options)
        result = run_rats(*arguments, status=status)
        if status:
            return result.stderr
        record = json.loads(result.stdout)
        messages = {caveat["code"]: caveat["message"] for caveat in record["caveats"]}
        return record | {"caveats": messages}

    return run_check


def test_well_behaved_studies_have_no_caveats(check_study):
    for seed in range(10):
        assert check_study(simulate_weights(seed), "--strict")["caveats"] == {}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("dead", []),
        ("Found dead", []),
        ("†", []),
        ("euthanised", []),
        ("0", ["--zeros", "missing"]),
        ("died o/n", ["--missing", "died o/n"]),
    ],
)
def test_death_marker_in_a_response_cell_gives_a_deaths_caveat(check_study, text, options):
    frame = simulate_weights().astype({"weight": object})
    frame.loc[frame.eval("mouse == 20 and day >= 21"), "weight"] = text
    caveats = check_study(frame, *options)["caveats"]
    assert [*caveats] == ["deaths"]
    assert "1 of 12 in drug (from day 21)" in caveats["deaths"]


def test_removal_gives_a_caveat_only_below_the_size_limit(check_study):
    frame = pd.read_csv(ROOT / "examples" / "xenograft.csv", comment="#", dtype=str)
    frame = frame.rename(columns={"treatment": "arm"})
    assert check_study(frame.fillna("culled"))["caveats"] == {}
    small_tumor_index = frame.index[frame["arm"] == "A+B"][0]
    for text, code in (("culled", "deaths"), ("", "dropout")):
        edited = frame.fillna("culled")
        edited.loc[small_tumor_index, "volume_d14":] = text
        caveats = check_study(edited)["caveats"]
        assert [*caveats] == [code]
        assert re.search(r": 1 of 10 in A\+B \([^)]*\)\.", caveats[code])


def simulate_culled_tumors(seed, days, marker):
    """Return a wide table of two arms of 8, with `marker` after a tumour first exceeds 1,500."""
    rng = np.random.default_rng(seed)
    rate = np.repeat([0.14, 0.08], 8) + rng.normal(0, 0.008, 16)
    volumes = 120 * np.exp(rate[:, None] * days + rng.normal(0, 0.1, (16, len(days))))
    is_culled = (volumes > 1500).cumsum(1) > (volumes > 1500)
    frame = pd.DataFrame(volumes.round(), columns=[f"volume_d{day}" for day in days], dtype=object)
    return frame.mask(is_culled, marker).assign(arm=np.repeat(["vehicle", "drug"], 8))


@pytest.mark.parametrize("marker", ["culled", ""])
@pytest.mark.parametrize("days", [range(0, 43, 3), range(0, 29, 7), range(0, 19, 3)])
def test_culling_at_a_size_limit_gives_no_caveat_on_any_schedule(check_study, days, marker):
    for seed in range(5):
        assert check_study(simulate_culled_tumors(seed, np.array(days), marker))["caveats"] == {}


def test_planned_cull_after_the_last_visit_gives_no_caveat(check_study):
    frame = simulate_weights().astype({"weight": object})
    frame.loc[frame["day"] == 28, "weight"] = "sacrificed"
    assert check_study(frame)["caveats"] == {}


@pytest.mark.parametrize("row_filter", ["day >= 21", "day >= 0"], ids=["at each visit", "final"])
def test_death_in_a_status_column_gives_a_deaths_caveat(check_study, row_filter):
    frame = simulate_weights().assign(status="alive")
    frame.loc[frame.eval(f"mouse == 20 and {row_filter}"), "status"] = "Dead"
    frame.loc[frame.eval("mouse == 20 and day >= 21"), "weight"] = np.nan
    assert "1 of 12 in drug (from day 21)" in check_study(frame)["caveats"]["deaths"]
    assert check_study(frame, "--to", 7)["caveats"] == {}


def test_measurement_after_a_death_marker_gives_a_note_and_no_caveat(check_study):
    frame = simulate_weights().astype({"weight": object})
    frame.loc[frame.eval("mouse == 20 and day == 7"), "weight"] = "dead"
    record = check_study(frame)
    assert record["caveats"] == {}
    assert "measured later" in record["notes"][0]


def test_randomized_option_gives_a_caveat_if_baselines_differ(check_study):
    frame = simulate_weights()
    assert check_study(frame, "--randomized")["caveats"] == {}
    frame["weight"] /= 1 + (frame["arm"] == "drug")
    assert "leave it out" in check_study(frame, "--randomized")["caveats"]["baseline_difference"]


def test_arm_without_a_baseline_gives_a_caveat_and_rejects_randomized(check_study):
    frame = simulate_weights().query("arm == 'control' or day >= 14")
    assert "drug at day 14" in check_study(frame)["caveats"]["group_started_late"]
    assert "first measured later" in check_study(frame, "--randomized", status=2)


def test_run_in_without_a_visit_at_time_zero_gives_a_caveat_unless_start_is_set(check_study):
    frame = simulate_weights().eval("day = day - 8")
    assert [*check_study(frame)["caveats"]] == ["start_unknown"]
    assert check_study(frame, "--start", 0)["caveats"] == {}


def test_coarse_rounding_creates_no_outliers(check_study):
    for seed in range(4):
        frame = simulate_wells(seed, 8, floor=0.09, sigma=0.004).round({"y": 2})
        assert check_study(frame, "--time", "t")["data"]["set_aside"] == 0


def test_dropout_is_assessed_per_arm(check_study):
    caveats = check_study(CASES_DIRECTORY / "dropout_one_arm.csv")["caveats"]
    assert [*caveats] == ["dropout"]
    assert "6 of 12 in dose5 (after day 14)" in caveats["dropout"]


def test_baseline_only_arm_is_rejected_and_the_suggested_options_exclude_it(check_study):
    message = check_study(CASES_DIRECTORY / "arm_baseline_only.csv", status=2)
    options = shlex.split(re.search(r"with (--where.*)\.$", message)[1])
    groups = check_study(CASES_DIRECTORY / "arm_baseline_only.csv", *options)["data"]["groups"]
    assert [group["group"] for group in groups] == ["g0", "g1"]


@pytest.mark.parametrize("name", ["plate", "Batch", "block no.", "Experiment"])
def test_plate_batch_block_and_experiment_columns_are_detected_as_clusters(check_study, name):
    frame = simulate_weights().rename(columns={"tray": name})
    assert check_study(frame)["data"]["clusters"] == {name: 6}
    record = check_study(frame.assign(**{name: 1}))
    assert (record["data"]["clusters"], record["caveats"], record["notes"]) == ({}, {}, [])


@pytest.mark.parametrize("options", [[], ["--cluster", "none"], ["--variant", "birats-mvn"]])
def test_one_cluster_per_arm_is_confounded_under_any_options(check_study, options):
    frame = simulate_weights()
    caveats = check_study(frame.assign(batch=frame["arm"] + "-1"), *options)["caveats"]
    assert [*caveats] == ["confounded_cluster"]


@pytest.mark.parametrize("label_count", [6, 3], ids=["distinct labels", "recurring labels"])
def test_unused_column_that_explains_slopes_gives_an_unmodelled_cluster_caveat(
    check_study, label_count
):
    frame = simulate_weights()
    frame["weight"] += np.array([0.2, 0, -0.2, -0.15, 0.2, 0])[frame["tray"]] * frame["day"]
    frame["tray"] = (frame["tray"] % label_count).astype(str).mask(frame.index == 5, "")
    assert "Pass --cluster tray." in check_study(frame)["caveats"]["unmodelled_cluster"]
    assert check_study(frame, "--cluster", "tray")["caveats"] == {}


def test_unused_column_that_is_balanced_across_arms_gives_no_caveat(check_study):
    frame = simulate_weights()
    frame["sex"] = np.array([*"FM"])[frame["mouse"] % 2]
    frame["weight"] += (frame["sex"] == "M") * (5 + 0.1 * frame["day"])
    assert check_study(frame)["caveats"] == {}


@pytest.mark.parametrize(
    ("factor", "outlier_count"), [(0.6, 0), (0.3, 0), (1.5, 0), (0.1, 1), (100, 1)]
)
def test_last_measurement_is_an_outlier_only_if_off_by_a_power_of_ten(
    check_study, factor, outlier_count
):
    frame = simulate_weights()
    frame.loc[frame.index[-1], "weight"] *= factor
    assert check_study(frame)["data"]["set_aside"] == outlier_count


@pytest.mark.parametrize(("floor", "limit_pattern"), [(0.1, "2[01]"), (21, "21")])
def test_repeated_minimum_values_require_a_detection_limit(check_study, floor, limit_pattern):
    frame = simulate_weights()
    frame["weight"] -= 0.3 * frame["day"] * (frame["arm"] == "drug")
    frame["weight"] = frame["weight"].round(1).mask(lambda weight: weight <= 21, floor)
    assert re.search(rf"--detection-limit {limit_pattern}\.", check_study(frame, status=2))
    assert check_study(frame, "--detection-limit", 21)["data"]["censored"] > 30
    assert check_study(frame, "--repeats", "kept")["data"]["censored"] == 0


def test_ties_from_rounding_are_not_censored(check_study):
    for seed in range(10):
        frame = simulate_weights(seed, arm_size=40)
        assert check_study(frame.round({"weight": 0}))["data"]["censored"] == 0


def test_zero_scores_are_retained_and_modeled_on_the_response_scale(check_study):
    frame = pd.read_csv(CASES_DIRECTORY / "scores.csv")
    frame.loc[frame.eval("arm == 'g1' and day >= 18"), "score"] = 0
    record = check_study(frame)
    assert (record["data"]["observations"], record["model"]["scale"]) == (160, "response")


def test_sigma_by_group_is_rejected_for_a_constant_arm(check_study):
    message = check_study(CASES_DIRECTORY / "scores_constant_arm.csv", "--sigma-by-group", status=2)
    assert "'g1' do not" in message
