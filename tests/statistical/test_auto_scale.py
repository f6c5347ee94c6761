"""How `auto` chooses between the response and its log, and its invariance to units."""

import numpy as np
import pytest

import ratscli
from ratscli.backends.prepare import prepare_stan_input
from tests.helpers.auto import (
    fit_by_arm,
    simulate_from_truth,
    simulate_mouse_weights,
    specify_by_arm,
    to_percent_of_baseline,
)
from tests.helpers.marks import mark_long
from tests.helpers.studies import (
    get_summary_row,
    simulate_caged_lines,
    simulate_lines,
    simulate_tumors,
)


def is_log_scale_used(frame, **options):
    """Return whether the model that `auto` specifies for `frame` is fitted to log y."""
    return specify_by_arm(frame, **options).design.model.scales.log


@pytest.mark.parametrize(
    ("truth_name", "min_log_count", "max_log_count"),
    [
        ("Straight lines", 0, 1),
        mark_long("2% outliers", 0, 5),
        ("Exponential tumours, culled", 20, 20),
    ],
)
def test_log_is_chosen_for_tumors_and_rarely_for_lines(truth_name, min_log_count, max_log_count):
    frames = (simulate_from_truth(truth_name, 8, seed) for seed in range(20))
    assert min_log_count <= sum(map(is_log_scale_used, frames)) <= max_log_count


def test_chosen_log_gives_the_same_priors_as_explicit_log():
    frame = simulate_tumors(1)
    chosen = prepare_stan_input(specify_by_arm(frame).design).data
    explicit = prepare_stan_input(specify_by_arm(frame, log=True).design).data
    for name in ("sd_args", "sigma_args", "curve_sd_args"):
        assert np.array(chosen[name]) == pytest.approx(np.array(explicit[name]))
    assert chosen["fixed_prior"] == pytest.approx(explicit["fixed_prior"], rel=1e-9)
    assert np.sum(chosen["y"] ** 2) == pytest.approx(np.sum(explicit["y"] ** 2), rel=1e-9)


@pytest.mark.parametrize(
    "frame",
    [simulate_tumors(3), mark_long(simulate_caged_lines(3).drop(columns=["pen", "litter"]))],
)
def test_rescaling_time_and_response_only_rescales_the_estimates(frame):
    original = fit_by_arm(frame)
    rescaled = fit_by_arm(frame.eval("t = 24 * t").eval("y = y / 1000"))
    assert rescaled.model.scales.log == original.model.scales.log
    for name, factor in {"slope": 1 / 24000, "level": 1e-3, "sigma": 1e-3, "r": 1}.items():
        actual, expected = get_summary_row(rescaled, name), get_summary_row(original, name)
        assert abs(actual["mean"] / factor - expected["mean"]) < 4 * expected["mcse"]


@pytest.mark.slow
def test_large_time_offset_does_not_change_the_level_contrast():
    frame = simulate_tumors(4)
    original, shifted = fit_by_arm(frame), fit_by_arm(frame.eval("t = t + 45000"))
    assert shifted.diagnostics.ok
    expected_level = get_summary_row(original, "level")["mean"]
    assert get_summary_row(shifted, "level")["mean"] == pytest.approx(expected_level, rel=0.02)
    assert shifted.table["median"].notna().all()


def test_zeros_at_the_last_visit_require_an_option():
    frame = simulate_tumors(5)
    frame.loc[[15, 39], "y"] = 0
    with pytest.raises(ratscli.InputError, match=r"end in zeros.*--detection-limit.*--zeros kept"):
        specify_by_arm(frame)
    assert not is_log_scale_used(frame, zeros="kept")


def test_zeros_at_an_earlier_visit_require_an_option_if_the_log_fits_better():
    frame = simulate_tumors(5)
    frame.loc[[13, 37], "y"] = 0
    message = r"What does that mean.*--detection-limit.*--no-log"
    with pytest.raises(ratscli.InputError, match=message):
        specify_by_arm(frame)
    assert is_log_scale_used(frame, detection_limit=20)
    assert not is_log_scale_used(frame, log=False)


def test_zero_in_linear_data_is_accepted_on_the_original_scale():
    assert not is_log_scale_used(simulate_lines(5, 12, range(5)).eval("y = y - y.min()"))


@pytest.mark.parametrize(
    ("row_filter", "response"),
    [("arm == 'b'", 0), ("arm == 'b' and t > 0", 0), ("id == 's0' and t == 6", -1)],
)
def test_arm_of_zeros_or_one_negative_volume_requires_an_option(row_filter, response):
    frame = simulate_tumors(14)
    frame.loc[frame.eval(row_filter), "y"] = response
    message = r"(What does that mean|end in zeros).*--detection-limit"
    with pytest.raises(ratscli.InputError, match=message):
        specify_by_arm(frame)


def test_change_from_baseline_is_fitted_on_the_original_scale():
    frame = to_percent_of_baseline(simulate_tumors(4)).eval("y = y - 100")
    frame.loc[1, "y"] = -4
    assert not is_log_scale_used(frame)


def test_mostly_zero_scores_are_fitted_on_the_original_scale_without_exclusions():
    frame = simulate_mouse_weights(15).eval("y = y * (t == 28)")
    frame.loc[1, "y"] = 3
    selection, design = specify_by_arm(frame)
    assert not selection.is_outlier.any()
    assert not design.model.scales.log


def test_dropout_effect_requires_an_explicit_scale_if_the_log_fits_better():
    with pytest.raises(ratscli.InputError, match="Pass --log"):
        specify_by_arm(simulate_tumors(16), dropout_effect=0.01)
