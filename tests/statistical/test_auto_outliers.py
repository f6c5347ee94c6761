"""Which measurements `auto` excludes as outliers, and which plausible deviations it retains."""

import json

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.reporting.tables.fit import build_fit_document
from tests.helpers.auto import (
    fit_by_arm,
    simulate_from_truth,
    simulate_mouse_weights,
    specify_by_arm,
)
from tests.helpers.marks import mark_long
from tests.helpers.studies import simulate_lines, simulate_tumors
from validation.truths import TRUTHS


def count_outliers(frame, **options):
    """Return the number of measurements in `frame` that `auto` excludes."""
    return specify_by_arm(frame, **options).selection.is_outlier.sum()


def multiply_responses(frame, row_mask, factor):
    """Return `frame` with y multiplied by `factor` in the rows where `row_mask` is true."""
    return frame.assign(y=frame["y"] * np.where(row_mask, factor, 1))


@pytest.mark.parametrize(
    ("subject_count", "factor"), [(9, 0.1), mark_long(30, 10), mark_long(9, 10), mark_long(30, 0.1)]
)
def test_fit_with_outliers_equals_fit_without_those_rows(subject_count, factor):
    frame, outlier_rows = simulate_lines(6, subject_count, range(6)), [8, 29]
    contaminated = multiply_responses(frame, frame.index.isin(outlier_rows), factor)
    fit, expected_fit = fit_by_arm(contaminated), fit_by_arm(frame.drop(index=outlier_rows))
    expected_outliers = contaminated["y"][outlier_rows].tolist()
    assert fit.outliers["response"].tolist() == pytest.approx(expected_outliers)
    pd.testing.assert_series_equal(fit.table["mean"], expected_fit.table["mean"], rtol=1e-4)
    document = build_fit_document(fit)
    record = json.loads(document.render("json"))["data"]
    assert (record["observations"], record["set_aside"]) == (len(frame), 2)
    assert "2 outliers excluded" in " ".join(document.render("table").split())
    assert count_outliers(contaminated, robust=False) == 0


@pytest.mark.parametrize("factor", [10, 0.1])
def test_subject_in_another_unit_is_excluded_entirely(factor):
    frame = simulate_mouse_weights(12)
    is_rescaled = frame["id"] == "s3"
    selection, design = specify_by_arm(multiply_responses(frame, is_rescaled, factor))
    assert selection.is_outlier.tolist() == is_rescaled.tolist()
    assert not design.model.scales.log


def test_with_two_visits_only_an_extreme_value_is_an_outlier():
    frame = simulate_mouse_weights(3).query("t in [0, 28]")
    row_mask = frame.eval("id == 's1' and t == 28")
    assert count_outliers(multiply_responses(frame, row_mask, 0.75)) == 0
    assert count_outliers(multiply_responses(frame, row_mask, 10)) == 1


@pytest.mark.slow
def test_uncontaminated_studies_have_no_outliers():
    truth_names = [
        name
        for name, truth in TRUTHS.items()
        if not (truth.outlier_probability or truth.cure_probability)
    ]
    for seed, name in enumerate(3 * truth_names):
        group_size = (3, 5, 30)[seed % 3]
        assert count_outliers(simulate_from_truth(name, group_size, seed)) == 0, name


def test_terminal_weight_loss_and_a_shared_fasting_day_are_not_outliers():
    frame = simulate_lines(7, 24, range(20), subject_sds=(2, 0.05), sigma=0.4)
    frame = frame.query("id != 's0' or t < 12")
    frame["y"] -= 12 * frame.eval("id == 's0' and t == 11") + 8 * (frame["t"] == 6)
    assert count_outliers(frame) == 0


@pytest.mark.parametrize("day", [14, 28])
def test_simultaneous_weight_loss_in_three_treated_subjects_is_not_an_outlier(day):
    frame = simulate_mouse_weights(11)
    row_mask = frame["id"].isin(["s1", "s4", "s7"]) & (frame["t"] == day)
    assert count_outliers(multiply_responses(frame, row_mask, 0.8)) == 0


@pytest.mark.parametrize(
    ("row_filter", "factor"),
    [
        pytest.param("id in ['s1', 's4', 's7']", 0.1, id="three stunted"),
        pytest.param("id == 's1'", 0.18, id="one stunted"),
        pytest.param("id == 's1' and t in [7, 14]", 0.83, id="loss at consecutive visits"),
        pytest.param(
            "id == 's1' and t == 7 or id == 's4' and t == 14 or id == 's7' and t == 21",
            0.85,
            id="three losses at different visits",
        ),
    ],
)
def test_plausible_treatment_effects_in_some_subjects_are_not_outliers(row_filter, factor):
    for seed in range(4):
        frame = simulate_mouse_weights(seed)
        assert count_outliers(multiply_responses(frame, frame.eval(row_filter), factor)) == 0


def test_subject_that_is_censored_at_every_visit_is_not_an_outlier():
    frame = simulate_tumors(17)
    frame.loc[frame["id"] == "s1", "y"] = 0
    assert count_outliers(frame, detection_limit=5) == 0


@pytest.mark.slow
def test_compare_omits_an_outlier_from_the_score_of_every_model(monkeypatch):
    # An infinite limit on the Pareto k disables refits.
    monkeypatch.setattr(
        "ratscli.posterior.leave_one_out.get_pareto_k_limit", lambda draw_count: float("inf")
    )
    frame = simulate_lines(10, 30, range(6))
    contaminated = frame.assign(y=frame["y"] + 20 * (frame.index == 9))
    auto_fit = fit_by_arm(contaminated)
    linear_fit = fit_by_arm(contaminated[::-1], variant="birats-mvn")
    elpd = ratscli.compare([auto_fit, linear_fit]).table.set_index("variant")["elpd"]
    fit_without_outlier = fit_by_arm(frame.drop(index=9))
    expected_elpd = ratscli.compare([fit_without_outlier] * 2).table["elpd"][0]
    assert auto_fit.is_outlier.sum() == 1
    assert elpd["auto"] == pytest.approx(expected_elpd, abs=0.01)
    assert elpd["birats-mvn"] > expected_elpd - 30  # scoring the outlier would subtract over 50
