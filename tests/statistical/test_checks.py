"""Sensitivity and specificity of the checks for misfit and dropout."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import ratscli
from ratscli.cli import main
from ratscli.data.dropouts import find_dropouts
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import (
    COLUMN_OPTIONS,
    LINEAR_VARIANT,
    build_frame_design,
    fit_frame,
    simulate_lines,
    simulate_sigmoids,
    simulate_tumors,
)


def get_misfit_text(fitted):
    """Return the messages of the misfit caveats of `fitted`, joined by spaces."""
    return " ".join(caveat.message for caveat in fitted.caveats if caveat.code == "misfit")


def test_linear_fit_to_the_rats_suggests_a_smooth_curve(rats_fit, cached_fit):
    assert "--curve smooth" in get_misfit_text(rats_fit)
    assert rats_fit.diagnostics.ok
    assert not rats_fit.diagnostics.fits_data
    quadratic_fit = cached_fit(curve="quadratic")
    ranking = ratscli.compare([rats_fit, quadratic_fit]).table
    assert ranking["label"][0] == "birats-mvn, quadratic, quadratic subjects"
    assert ranking["clearly_worse"][1]


def test_serial_correlation_suggests_ar1():
    frame = simulate_lines(1, 40, range(10), rho=0.7)
    assert "--residuals ar1" in get_misfit_text(fit_frame(frame))
    assert get_misfit_text(fit_frame(frame, variant="birats-ar1")) == ""


def test_variance_that_increases_with_the_mean_suggests_log():
    frame = simulate_lines(2, 60, range(6), subject_sds=(1, 0.01), sigma=0.1)
    frame["y"] = np.exp(frame["y"] - 48 - 1.97 * frame["t"])
    assert "--log" in get_misfit_text(fit_frame(frame))
    assert get_misfit_text(fit_frame(frame, log=True)) == ""


@pytest.mark.parametrize("study_count", [mark_slow(12), mark_long(100)])
def test_misfit_is_reported_for_at_most_five_percent_of_linear_studies(study_count):
    schedules = [(8, 15, 22, 29, 36), range(10), None, (0, 1, 3, 7)]
    frames = [
        simulate_lines(seed, 12 + seed % 30, schedules[seed % 4]) for seed in range(study_count)
    ]
    table = ratscli.batch(frames, **COLUMN_OPTIONS, **LINEAR_VARIANT, group="arm").drop_duplicates(
        "fit"
    )
    assert len(table) == study_count
    assert table["status"].eq("ok").all()
    assert table["fits_data"].eq(False).mean() <= 0.05


@pytest.mark.parametrize(("visits", "expected"), [((0, 5), True), ((0, 5, 9), False)])
def test_sigma_is_flagged_as_prior_dependent_with_only_two_visits(visits, expected):
    fitted = fit_frame(simulate_lines(3, 30, visits))
    assert fitted.estimates.set_index("name")["rests_on_prior"]["sigma"] == expected


@pytest.mark.slow
def test_misfit_of_a_sigmoid_is_reported():
    frame = simulate_sigmoids(1, "logistic", False)
    assert get_misfit_text(fit_frame(frame, variant="logistic", draws=300)) == ""
    frame["y"] -= 6 * (frame["t"] - 17).clip(0)
    assert "logistic shape misses" in get_misfit_text(
        fit_frame(frame, variant="logistic", draws=300)
    )


@pytest.mark.parametrize("dropout_count", [0, 10])
@pytest.mark.parametrize("delay_pattern", ["one", "cohort", "jitter"])
def test_a_late_visit_is_neither_a_dropout_nor_a_new_visit(delay_pattern, dropout_count):
    frame = simulate_lines(4, 30, (0, 7, 14, 21, 28))
    subject_index = frame["id"].str[1:].astype(int)
    is_observed = (subject_index >= dropout_count) | (frame["t"] < 7 * (2 + subject_index % 3))
    frame = frame[is_observed].astype({"t": float})
    frame["t"] += {
        "one": np.where(frame.index == frame.index[-1], 1.0, 0.0),
        "cohort": subject_index[frame.index] % 2,
        "jitter": np.random.default_rng(4).uniform(-1, 1, len(frame)),
    }[delay_pattern]
    fitted = fit_frame(frame)
    assert find_dropouts(fitted.study).sum() == dropout_count
    assert any(caveat.code == "dropout" for caveat in fitted.caveats) == bool(dropout_count)
    assert len(ratscli.simulate(fitted, subjects=2)) == 10
    assert (
        build_frame_design(frame, variant="rats-dropout").with_dropout_rows.is_latent.sum()
        == dropout_count
    )


@pytest.mark.slow
def test_contrasts_of_a_group_censored_after_baseline_are_prior_dependent():
    frame = simulate_lines(5, 12, range(4))
    frame.loc[(frame["arm"] == "b") & (frame["t"] > 0), "y"] = 0
    fitted = fit_frame(frame, group="arm", detection_limit=30, draws=100)
    assert fitted.contrasts["rests_on_prior"].tolist() == [True, True, False, False]
    assert any("Nearly all of b" in note for note in fitted.notes)


def simulate_misfit(kind):
    """Return a study of three arms that violates the assumption of birats-mvn that `kind` names."""
    if kind == "proportional_noise":
        return simulate_tumors(6, 45)
    frame = simulate_lines(6, 45, range(8), rho=0.7 if kind == "serial_correlation" else 0)
    is_arm_b = frame["arm"] == "b"
    noise = np.random.default_rng(6).normal(size=len(frame))
    match kind:
        case "curvature":
            frame["y"] += 0.3 * frame["t"] ** 2
        case "unequal_residual_sd":
            frame["y"] += np.where(is_arm_b, 5 * noise, 0)
        case "unequal_subject_sd":
            subject_effects = noise[frame["id"].str[1:].astype(int)]
            frame["y"] += np.where(is_arm_b, 20 * subject_effects, 0)
        case "outliers":
            frame.loc[[20, 100], "y"] += 40
    return frame


@pytest.mark.parametrize(
    ("kind", "expected_phrase"),
    [
        ("curvature", "residuals curve"),
        mark_slow("serial_correlation", "residuals are alike"),
        mark_slow("proportional_noise", "spread out"),
        mark_slow("unequal_residual_sd", "noisier"),
        mark_slow("unequal_subject_sd", "vary more"),
        mark_long("outliers", "ar from their curves"),
    ],
)
def test_suggested_option_is_accepted_and_removes_the_misfit(kind, expected_phrase, tmp_path):
    path = tmp_path / "data.csv"
    simulate_misfit(kind).to_csv(path, index=False)
    options = "--subject id --time t --response y --group arm --variant birats-mvn --format json"

    def run_fit(*extra_arguments):
        result = CliRunner().invoke(main, ["fit", str(path), *options.split(), *extra_arguments])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    record = run_fit()
    assert (record["diagnostics"]["ok"], record["diagnostics"]["fits_data"]) == (True, False)
    messages = [caveat["message"] for caveat in record["caveats"]]
    (message,) = [message for message in messages if expected_phrase in message]
    suggested_arguments = re.search(r"[Tt]ry (--.*)\.$", message)[1].split()
    assert run_fit(*suggested_arguments)["diagnostics"]["fits_data"]


def test_options_that_are_invalid_for_the_data_are_not_suggested():
    negative_frame = simulate_tumors(7, 45).eval("y = y - 150")
    fitted = fit_frame(negative_frame, curve="smooth")
    assert any("spread out" in misfit for misfit in fitted.diagnostics.misfits)
    assert "--log" not in get_misfit_text(fitted)
    assert "No option remedies that" in get_misfit_text(fitted)
    replicated_frame = simulate_lines(1, 40, range(10), rho=0.7).iloc[[0, *range(400)]]
    fitted = fit_frame(replicated_frame, replicates=True)
    assert any("alike" in misfit for misfit in fitted.diagnostics.misfits)
    assert "ar1" not in get_misfit_text(fitted)


def test_culling_at_a_threshold_gives_a_note_and_no_caveat():
    frame = simulate_tumors(8, 30)
    is_above = frame["y"] > 1000
    fitted = fit_frame(
        frame[is_above.groupby(frame["id"]).cumsum() == is_above], group="arm", log=True
    )
    (note,) = [note for note in fitted.notes if "missing at random" in note]
    assert re.search(r"reached about 1[01]00\..*handles", note)
    assert not {"dropout", "group_ended"} & {caveat.code for caveat in fitted.caveats}


@pytest.mark.parametrize("cohort", ["arm == 'b'", "id.str[1:].astype('int') < 12"])
def test_a_cohort_that_ends_earlier_has_no_dropouts(cohort):
    frame = simulate_lines(9, 24, range(6)).query(f"not ({cohort}) or t < 4")
    assert not find_dropouts(build_frame_design(frame, group="arm").study).any()
    frame = frame.query("id != 's1' or t < 2")
    assert find_dropouts(build_frame_design(frame, group="arm").study).sum() == 1


def test_simultaneous_deaths_in_one_arm_are_dropouts_not_a_cohort():
    frame = simulate_lines(9, 24, range(6)).query("arm != 'c'")
    frame = frame.query("id not in ['s1', 's4', 's7', 's10'] or t < 3")
    assert find_dropouts(build_frame_design(frame, group="arm").study).sum() == 4


def test_staggered_loss_of_an_arm_is_dropout_but_a_common_end_of_the_heavier_arm_is_not():
    frame = simulate_lines(9, 24, range(8), subject_sds=(1, 0.1), sigma=0.3).query("arm != 'c'")
    end_time = np.where(frame["id"].isin(["s1", "s4", "s7"]), 3, 4)
    staggered_frame = frame[(frame["arm"] == "a") | (frame["t"] < end_time)]
    assert find_dropouts(build_frame_design(staggered_frame, group="arm").study).sum() == 8
    heavier_frame = frame.eval("y = y + 10 * t * (arm == 'b')").query("arm == 'a' or t < 5")
    assert not find_dropouts(build_frame_design(heavier_frame, group="arm").study).any()
