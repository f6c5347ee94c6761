"""The `auto` variant: its defaults, its clusters, and its estimates on small or curved studies."""

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.reporting.tables.answer import write_answer
from tests.helpers.auto import (
    fit_by_arm,
    simulate_mouse_weights,
    specify_by_arm,
    specify_study,
    to_percent_of_baseline,
)
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import (
    ROOT,
    assert_recovers,
    get_summary_row,
    simulate_caged_lines,
    simulate_lines,
    simulate_tumors,
)

CASES = ROOT / "tests" / "cases"


def test_auto_is_the_default_except_for_the_bundled_rats_and_bugs_priors(rats_fit):
    frame = simulate_lines(1, 12, range(4))
    assert specify_by_arm(frame).design.model.variant == "auto"
    assert specify_by_arm(frame, priors={"sigma": "half_normal(5)"}).design.model.variant == "auto"
    assert specify_by_arm(frame, priors="bugs").design.model.variant == "birats-mvn"
    assert rats_fit.model.variant == "birats-mvn"


def test_explicit_options_override_automatic_choices():
    options = {"curve": "linear", "log": False, "spread_by_group": False, "sigma_by_group": False}
    model = specify_by_arm(simulate_tumors(2), **options).design.model
    assert not model.scales.log
    assert not model.curve.is_curved
    assert not model.subjects.by_group
    assert not model.residuals.by_group
    assert specify_by_arm(simulate_lines(1, 12, range(4)), log=True).design.model.scales.log


def test_one_subject_per_group_gives_contrasts():
    assert not fit_by_arm(simulate_lines(5, 3, range(5)), draws=50).contrasts.empty


@pytest.mark.parametrize("schedule", [mark_slow((0, 7)), (0, 7, 14), mark_long(None)])
def test_three_subjects_per_group_recover_a_null_effect(schedule):
    assert_recovers(fit_by_arm(simulate_lines(8, 9, schedule)), {"slope": 0})


def test_covariate_level_of_one_subject_is_accepted_in_a_large_study():
    row_index = np.arange(13_500)
    frame = pd.DataFrame({"id": row_index // 3, "t": row_index % 3, "arm": "a"})
    frame["y"] = 50 + frame["t"] + np.random.default_rng(1).normal(size=len(frame))
    frame["site"] = np.where(frame["id"] == 1, "far", "near")
    assert specify_by_arm(frame, covariate="site").design.model.covariates


def test_cage_column_is_a_cluster_by_default():
    frame = pd.read_csv(CASES / "cages.csv")
    inferred = ratscli.fit(frame, group="diet")
    explicit = ratscli.fit(frame, group="diet", cluster="cage")
    pd.testing.assert_frame_equal(inferred.table, explicit.table)
    assert get_summary_row(inferred, "slope")["sd"] == pytest.approx(0.018, abs=0.003)


def test_cage_column_is_only_a_note_under_another_variant():
    frame = pd.read_csv(CASES / "cages.csv")
    selection, design = specify_study(frame, group="diet", variant="birats-mvn")
    assert not design.model.clusters
    assert any("pass --cluster cage" in note for note in selection.study.notes)


def test_cluster_none_disables_inferred_clusters():
    assert not specify_by_arm(simulate_caged_lines(1), cluster="none").design.model.clusters


@pytest.mark.parametrize("variant", ["auto", "birats-mvn"])
def test_time_varying_cage_column_gives_a_note_instead_of_an_error(variant):
    frame = simulate_caged_lines(2, observed_fraction=1)[["id", "t", "y", "arm"]]
    selection, design = specify_by_arm(frame.assign(cage=frame["t"] > 1), variant=variant)
    assert not design.model.clusters
    notes = selection.study.notes
    assert any("not taken as a cluster" in note and "moved" in note for note in notes)


@pytest.mark.parametrize("column_name", ["Dam ID", "Home cage", "Cage (rack A)"])
def test_cluster_is_inferred_from_common_column_names(column_name):
    frame = simulate_caged_lines(1)[["id", "t", "y", "cage"]]
    frame.columns = ["mouse", "day", "weight", column_name]
    assert specify_study(frame).design.model.clusters.names == (column_name,)


@pytest.mark.slow
def test_transient_loss_is_reported_with_its_peak_size_and_time():
    fit = ratscli.fit(CASES / "loss_and_recovery.csv", group="dose")
    assert fit.diagnostics.ok
    assert get_summary_row(fit, "peak_level", "100")["time"] == 4
    assert get_summary_row(fit, "peak_change_pct", "100")["mean"] == pytest.approx(-16, abs=2)
    low_dose_text, _, high_dose_text = write_answer(fit)[0].split("In the dose ")[1:]
    assert "peaks at day 4" in high_dose_text
    assert "is higher" not in high_dose_text
    assert "peaks" not in low_dose_text


@pytest.mark.parametrize(
    ("weekly_effects", "is_percent"),
    [
        mark_long([0, -3.5, -1, 0, 0], True),
        ([3, -0.5, 2, 3, 3], False),  # the treated arm has a higher baseline
        ([0, -2.5, 0, 3, 4], False),  # a larger gain follows the loss
    ],
)
def test_peak_loss_is_measured_from_baseline(weekly_effects, is_percent):
    frame = simulate_mouse_weights(13)
    frame["y"] += np.array(weekly_effects)[frame["t"] // 7] * (frame["arm"] == "b")
    fit = fit_by_arm(to_percent_of_baseline(frame) if is_percent else frame)
    if not is_percent:
        assert_recovers(fit, {"peak_level": weekly_effects[1] - weekly_effects[0]})
    assert get_summary_row(fit, "peak_level")["time"] == 7
    assert get_summary_row(fit, "peak_change_pct")["q97.5"] < -5
    assert_recovers(fit, {"slope": (weekly_effects[-1] - weekly_effects[0]) / 28})


@pytest.mark.slow
def test_slope_starts_at_baseline_when_the_control_misses_the_next_visit():
    frame = simulate_mouse_weights(4)
    weekly_ratios = np.array([1, 0.85, 0.85, 0.9, 0.95])
    frame["y"] *= weekly_ratios[frame["t"] // 7] ** (frame["arm"] == "b")
    frame = to_percent_of_baseline(frame).query("arm == 'b' or t != 7")
    slope = get_summary_row(fit_by_arm(frame), "slope")
    assert slope["meaning"].endswith("t 0 to 28")
    assert slope["q2.5"] < -5.6 / 28 < slope["q97.5"]


@pytest.mark.long
def test_cures_in_one_arm_barely_change_the_contrast_of_another():
    frame = pd.read_csv(CASES / "xenograft_cures.csv")
    options = {"group": "treatment", "log": True, "detection_limit": 14}
    fit = ratscli.fit(frame, **options)
    fit_without_cures = ratscli.fit(frame.query("treatment != 'AB'"), **options)
    slope = get_summary_row(fit, "slope", "A")
    expected = get_summary_row(fit_without_cures, "slope", "A")
    assert fit.diagnostics.ok
    assert abs(slope["mean"] - expected["mean"]) < expected["sd"] / 2
    assert slope["sd"] < 1.5 * expected["sd"]  # under birats-mvn, the ratio of the SDs is 3.5
    assert fit.contrasts["time"].max() <= 24
    assert not fit.is_outlier.any()


@pytest.mark.slow
def test_level_ratio_is_recovered_under_tumor_regrowth():
    options = {"group": "treatment", "detection_limit": 14, "at": 21}
    fit = ratscli.fit(CASES / "xenograft_regrowth.csv", **options)
    ratio = get_summary_row(fit, "level_ratio", "AB")
    assert ratio["q2.5"] < 0.035 < ratio["q97.5"] < 0.09


@pytest.mark.slow
def test_subject_slopes_span_the_follow_up_of_their_group():
    frame = simulate_tumors(21, schedule=range(0, 43, 3)).query("arm == 'b' or t <= 15")
    slopes = fit_by_arm(frame).subjects().query("name == 'slope' and group == 'a'")
    volumes = frame.query("arm == 'a'").pivot(index="t", columns="id", values="y")
    observed_slopes = (volumes.loc[15] - volumes.loc[0]) / 15
    assert slopes["mean"].mean() == pytest.approx(observed_slopes.mean(), rel=0.15)
