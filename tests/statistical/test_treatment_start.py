"""The start of treatment, the shared baseline of --randomized, and interpolation between visits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import ratscli
from ratscli.model.curves.interpolation import compute_shape_correction
from tests.helpers.studies import build_frame_design, fit_frame, get_summary_row, simulate_lines
from validation.answers import simulate_run_in


def interpolate_preserving_shape(visits, values, times):
    """Return, at `times`, the shape-corrected natural spline through `values` at `visits`."""
    spline = CubicSpline(visits, values, bc_type="natural")
    return spline(times) + compute_shape_correction(spline, visits, None, times)


@given(st.integers(0, 10_000))
@settings(derandomize=True, max_examples=50, deadline=None)
def test_interpolation_preserves_monotonicity_and_bounds_overshoot(seed):
    rng = np.random.default_rng(seed)
    visits, increments = np.cumsum(rng.choice([1, 2, 14], 7)), rng.exponential(size=7) ** 3
    times = np.linspace(visits[:-1], visits[1:], 41)  # [point, interval]
    tolerance = 1e-4 * increments.max()

    monotone_curve = interpolate_preserving_shape(visits, increments.cumsum(), times)
    assert monotone_curve[0] == pytest.approx(increments.cumsum()[:-1])
    assert np.diff(monotone_curve, axis=0).min() > -tolerance

    # At a turning point, the overshoot is at most an eighth of the interval's increment.
    values = (increments * rng.choice([-1, 1], 7)).cumsum()
    midpoints = (values[:-1] + values[1:]) / 2
    distance = abs(interpolate_preserving_shape(visits, values, times) - midpoints)
    assert (distance < (1 / 2 + 1 / 8) * increments[1:] + tolerance).all()


def test_shape_correction_is_zero_for_an_exponential_curve():
    visits, times = np.arange(8.0), np.linspace(0, 7, 50)
    values = np.exp(visits / 5)
    expected = CubicSpline(visits, values, bc_type="natural")(times)
    assert interpolate_preserving_shape(visits, values, times) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("visits", "options", "expected_start"),
    [
        ((-7, 0, 7, 14), {}, 0),
        ((-7, -1, 7, 14), {}, -7),
        ((-21, -14, -7, 0), {}, -21),
        ((0, 7, 14, 21, 28), {"start": 14}, 14),
        ((0, 7, 14, 21, 28), {"start": 10}, 10),
        ((-7, 0, 7, 14), {"start": -7}, -7),
        ((-7, 0, 7), {"randomized": True}, 0),
    ],
)
def test_follow_up_begins_at_the_start_of_treatment(visits, options, expected_start):
    frame = simulate_lines(1, 12, visits)
    design = build_frame_design(frame, variant="auto", group="arm", **options)
    assert design.model.groups.follow_up == ((expected_start, visits[-1]),) * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": -20}, "at or after the first visit"),
        ({"start": 14}, "before the last"),
        ({"start": float("nan")}, "at or after the first visit"),
        ({"randomized": True, "curve": "linear"}, "needs --curve smooth"),
        ({"randomized": True, "variant": "logistic"}, "cannot be combined"),
    ],
)
def test_invalid_start_or_randomized_option_is_rejected(options, message):
    frame = simulate_lines(1, 12, (-7, 0, 7, 14))
    with pytest.raises(ratscli.InputError, match=message):
        build_frame_design(frame, **{"variant": "auto", "group": "arm"} | options)


def test_randomized_requires_a_group():
    frame = simulate_lines(1, 12, (-7, 0, 7, 14))
    with pytest.raises(ratscli.InputError, match="needs --group"):
        build_frame_design(frame, variant="auto", randomized=True)


def test_randomized_fit_matches_ancova_under_baseline_imbalance():
    frame = simulate_lines(3, 120, (0, 1, 2), subject_sds=(1, 0.3), sigma=1.5).query("arm != 'c'")
    frame.loc[frame.eval("t == 0 and arm == 'b'"), "y"] += 1.5
    wide = frame.pivot(index=["id", "arm"], columns="t", values="y").reset_index()
    baseline, final = wide[0], wide[2]
    X = np.column_stack([np.ones(len(wide)), wide["arm"] == "b", baseline])
    ancova_effect = np.linalg.lstsq(X, final)[0][1]
    change_score_effect = (final - baseline).groupby(wide["arm"]).mean().diff().iloc[-1]

    # `randomised` is the British alias of `randomized`.
    fit = fit_frame(
        frame, group="arm", curve="quadratic", residuals="unstructured", randomised=True
    )
    level = get_summary_row(fit, "level")
    assert abs(change_score_effect - ancova_effect) > 2 * level["sd"]
    assert level["mean"] == pytest.approx(ancova_effect, abs=level["sd"] / 4)


@pytest.fixture(scope="module")
def run_in_study():
    """A randomized study whose weights rise until day 0, after which the treated arm loses some."""
    return simulate_run_in(use_randomized=True, study_index=1, rng=np.random.default_rng(1))


@pytest.fixture(scope="module")
def run_in_fit(run_in_study):
    return ratscli.fit(run_in_study.frame, **run_in_study.options)


def test_randomized_groups_do_not_differ_before_the_start(run_in_fit):
    differences = run_in_fit.contrast("level", at=[-7, -3, 0])
    assert differences[["q2.5", "q97.5"]].abs().max(axis=None) < 0.02


def test_endpoints_ignore_measurements_before_the_start(run_in_study, run_in_fit):
    frame = run_in_study.frame
    # From day 0, no subject reaches the first threshold, and several reach the second.
    for threshold in (frame.query("day == 0")["weight"].min() - 0.1, 40):
        is_below = frame["weight"] <= threshold
        assert (is_below & (frame["day"] < 0)).any()
        expected_times = frame[is_below & (frame["day"] >= 0)].groupby("id")["day"].min()
        reached = run_in_fit.endpoints(threshold).query("reached")
        assert reached["time"].tolist() == expected_times.tolist()


def test_simulated_effect_begins_at_the_start(run_in_fit):
    frame = ratscli.simulate(run_in_fit, effect=-0.2, subjects=5000)
    means = pd.pivot_table(frame, "response", "time", "group")
    difference = means["treated"] - means["control"]
    assert (difference[0] - difference[-7]) == pytest.approx(0, abs=0.1)
    assert (difference[28] - difference[0]) / 28 == pytest.approx(-0.2, rel=0.05)
