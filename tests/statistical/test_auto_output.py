"""How the choices of `auto` appear in its tables and text, and in the commands that use a fit."""

import numpy as np
import pytest
from click.testing import CliRunner

import ratscli
from ratscli.cli import main
from ratscli.reporting.html.commands import format_fit_command
from ratscli.reporting.html.methods import describe_methods
from ratscli.reporting.tables.fit import build_fit_document
from tests.helpers.auto import fit_by_arm
from tests.helpers.studies import (
    ROOT,
    SHORT_RUN_OPTIONS,
    assert_recovers,
    get_summary_row,
    simulate_lines,
    simulate_tumors,
)

CASES = ROOT / "tests" / "cases"


@pytest.fixture(scope="module")
def tumor_fit():
    """A fit for which `auto` chose the log scale and excluded one outlier."""
    frame = simulate_tumors(1)
    frame.loc[20, "y"] *= 10
    return fit_by_arm(frame)


def test_estimates_are_in_response_units_under_a_chosen_log(tumor_fit):
    assert tumor_fit.model.scales.log
    control_final, treated_final = 100 * np.exp(21 * np.array([0.15, 0.1]))
    geometric_mean = np.exp(np.log(tumor_fit.posterior.study.response).mean())
    truth = {
        "mu_beta[1]": 100,
        "mu_beta[2]": (control_final - 100) / 21,
        "alpha0": 100 * np.exp(1.575),  # the control's volume at the mean time, 10.5
        "level": treated_final - control_final,
        "slope": (treated_final - control_final) / 21,
        "sigma": 0.12 * geometric_mean,
        "sigma_beta[1]": 0.2 * geometric_mean,
        "sigma_beta[2]": 0.015 * geometric_mean,
        "level_ratio": treated_final / control_final,
        "growth_pct": 100 * np.expm1(0.15),
    }
    assert_recovers(tumor_fit, truth, max_error_sd=3)
    assert not tumor_fit.table["meaning"].str.contains("log").any()


def test_answer_precedes_the_table_and_the_findings(tumor_fit):
    text = " ".join(build_fit_document(tumor_fit).render("table").split())
    assert text.startswith("From t 0 to 21, the typical y rose ")
    assert text.index("a ratio of") < text.index("alpha0") < text.index("Found log scale")


def test_priors_are_printed_only_if_set(tumor_fit, cached_fit):
    assert "Priors" not in build_fit_document(tumor_fit).render("table")
    assert "Priors" in build_fit_document(cached_fit(priors="bugs")).render("table")


def test_methods_describe_the_automatic_choices(tumor_fit):
    methods = describe_methods(tumor_fit)
    for phrase in ("fitted to log y", "excluded: 1 of 192", "smooth", "marginal likelihood"):
        assert phrase in methods


@pytest.mark.parametrize(("min_response", "options"), [(0, {"zeros": "kept"}), (-9, {})])
def test_methods_omit_scale_selection_if_the_log_is_undefined(min_response, options):
    frame = simulate_lines(3, 9, range(4)).eval("y = y - y.min()")
    frame["y"] += min_response + 40 * (frame.index == 9)
    methods = describe_methods(fit_by_arm(frame, **SHORT_RUN_OPTIONS, **options))
    assert "excluded: 1 of 36" in methods
    assert "marginal likelihood" not in methods


def test_check_lists_the_remaining_choices_without_compiling(monkeypatch, tmp_path):
    cache_directory = tmp_path / "cache"
    monkeypatch.setenv("RATS_CACHE", str(cache_directory))
    result = CliRunner().invoke(main, ["check", str(CASES / "cages.csv"), "--group", "diet"])
    assert "To choose how much the curves bend" in " ".join(result.stdout.split())
    assert not cache_directory.exists()


def test_fit_command_includes_a_negated_flag():
    fit = fit_by_arm(simulate_tumors(9, 9), log=False, draws=50)
    assert format_fit_command(fit).endswith("--no-log --draws 50")


def test_predict_rejects_a_given_zero_under_a_chosen_log(tumor_fit):
    given = simulate_tumors(16).head(3).assign(y=[90, 0, 200])
    with pytest.raises(ratscli.InputError, match="What does that mean"):
        tumor_fit.predict([21], given=given)


@pytest.mark.slow
def test_loaded_fit_retains_the_chosen_scale_and_the_outlier(tumor_fit, tmp_path):
    ratscli.save(tumor_fit, tmp_path / "fit.nc")
    loaded = ratscli.load(tmp_path / "fit.nc")
    expected_json = build_fit_document(tumor_fit).render("json")
    assert build_fit_document(loaded).render("json") == expected_json

    medians = loaded.predict([21]).query("kind == 'population'")["median"].to_numpy()
    expected_level = get_summary_row(loaded, "level")["median"]
    assert medians[1] - medians[0] == pytest.approx(expected_level, rel=0.03)
    intercepts = loaded.subjects().query("name == 'intercept'")["mean"]
    assert len(intercepts) == 24
    assert intercepts.between(50, 200).all()

    ratscli.report(loaded, tmp_path / "fit.html")
    lines = ratscli.plot(loaded, "curves").axes[0].lines
    assert [len(line.get_xdata()) for line in lines if line.get_gid() == "outliers"] == [1]


@pytest.mark.slow
def test_simulated_effect_is_in_response_units_under_a_chosen_log(tumor_fit):
    frame = ratscli.simulate(tumor_fit, effect=-50, subjects=3000)
    final_medians = frame.query("time == 21").groupby("group")["response"].median()
    slope_difference = (final_medians["treated"] - final_medians["control"]) / 21
    assert slope_difference == pytest.approx(-50, rel=0.1)
    # The true power is about 0.9, so that 6 or fewer of 12 have a probability under 0.001.
    assert ratscli.power(tumor_fit, effect=-80, subjects=[8], studies=12)["power"][0] > 0.5
    with pytest.raises(ratscli.InputError, match="below zero"):
        ratscli.simulate(tumor_fit, effect=-500)
