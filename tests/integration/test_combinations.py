"""Every command that takes a fit works with random combinations of options, and with clusters."""

import io
import json
import math

import pandas as pd
import pytest
from click.testing import CliRunner

import ratscli
from ratscli.cli import main
from ratscli.common.terminal import WIDTH
from ratscli.reporting.tables.fit import build_fit_document
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.printed import get_max_line_length
from tests.helpers.studies import (
    SHORT_RUN_OPTIONS,
    draw_random_case,
    fit_frame,
    get_summary_row,
    simulate_caged_lines,
)


def run_command(*arguments):
    """Run the CLI and return its stdout. Status 3 is allowed: short chains may not converge."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in (0, 3), result.output
    return result.stdout


def read_command_csv(*arguments):
    """Run the CLI with `--format csv`, and return its output as a data frame."""
    return pd.read_csv(io.StringIO(run_command(*arguments, "--format", "csv")))


@pytest.mark.parametrize("seed", [mark_slow(101), *map(mark_long, [100, *range(102, 108)])])
def test_every_command_accepts_a_fit_with_random_options(seed, tmp_path, monkeypatch):
    subject_count = 18
    frame, options = draw_random_case(seed, subject_count)
    if seed % 2:
        options["variant"] = "auto"
    fit, fit_path = fit_frame(frame, **options, **SHORT_RUN_OPTIONS), tmp_path / "fit.nc"
    ratscli.save(fit, fit_path)

    output = run_command("show", fit_path)
    assert output.rstrip("\n") == build_fit_document(fit).render("table")
    assert get_max_line_length(output) <= WIDTH
    record = json.loads(run_command("show", fit_path, "--format", "json"))
    cluster_names = list(record["data"]["clusters"])
    assert cluster_names == [factor.name for factor in fit.study.clusters]
    subject_table = read_command_csv("show", fit_path, "--subjects")
    assert subject_table["sd"].gt(0).sum() == 2 * subject_count
    sensitivity_table = read_command_csv("show", fit_path, "--sensitivity")
    assert sensitivity_table["sensitivity"].ge(0).sum() == len(fit.table)

    frame.query("id in ['s2', 's3']").to_csv(tmp_path / "new.csv", index=False)
    prediction_targets = [[], ["--all-subjects"], ["--given", tmp_path / "new.csv"]]
    prediction_targets += [["--cluster", f"{name}=0"] for name in cluster_names]
    for target_arguments in prediction_targets:
        predictions = read_command_csv("predict", fit_path, "--at", 7, *target_arguments)
        assert predictions["median"].between(20, 110).all()

    run_command("report", fit_path)  # draws every figure
    assert "Methods" in (tmp_path / "fit.html").read_text()

    simulated = pd.read_csv(io.StringIO(run_command("simulate", fit_path, "--subjects", 6)))
    assert simulated["subject"].nunique() == 6 * fit.model.groups.count
    assert set(cluster_names) <= set(simulated)

    # With short chains, nearly every unit would exceed the Pareto k limit and be refitted.
    monkeypatch.setattr("ratscli.posterior.leave_one_out.get_pareto_k_limit", lambda _: math.inf)
    linear_fit = fit_frame(frame, detection_limit=options.get("detection_limit"))
    comparison = ratscli.compare([fit, linear_fit])
    assert comparison.table["elpd"].between(-10 * len(frame), 0).all()
    assert comparison.unit in (cluster_names or ["subject"])

    # Each simulated study would otherwise be fitted with full-length chains.
    monkeypatch.setattr("ratscli.simulation.trials.TRIAL_OPTIONS", SHORT_RUN_OPTIONS)
    power = read_command_csv("power", fit_path, "--effect", 1, "--subjects", 8, "--studies", 2)
    assert power["width"][0] > 0


@pytest.fixture(scope="module")
def clustered_frame():
    """48 subjects in 24 cages, which differ more than the subjects within a cage do."""
    return simulate_caged_lines(1, 48, observed_fraction=1, cage_sds=(6, 1))


@pytest.fixture(scope="module")
def clustered_fit(clustered_frame):
    return fit_frame(clustered_frame, group="arm", cluster="cage")


def test_prediction_in_a_fitted_cluster_is_narrower(clustered_frame, clustered_fit):
    in_fitted_cage = clustered_fit.predict([12], cluster=4).iloc[0]
    in_new_cage = clustered_fit.predict([12]).query("kind == 'new' and group == 'b'").iloc[0]
    assert (in_fitted_cage["group"], in_fitted_cage["cluster"]) == ("b", "cage 4")
    assert in_fitted_cage["sd"] < 0.8 * in_new_cage["sd"]
    observed_mean = clustered_frame.query("cage == 4 and t == 12")["y"].mean()
    assert abs(in_fitted_cage["mean"] - observed_mean) < in_fitted_cage["sd"]
    with pytest.raises(ratscli.InputError, match="no cluster 'x'"):
        clustered_fit.predict([12], cluster="x")


def test_comparison_leaves_out_whole_clusters_for_every_model(clustered_frame, clustered_fit):
    unclustered_fit = fit_frame(clustered_frame[::-1], group="arm")
    comparison = ratscli.compare([unclustered_fit, clustered_fit])
    assert (comparison.unit, comparison.units) == ("cage", 24)
    assert comparison.table["label"].tolist() == ["birats-mvn, clustered by cage", "birats-mvn"]
    # Leaving out one subject scores higher, because the other subject in its cage is still fitted.
    elpd_by_subject = ratscli.compare([unclustered_fit, unclustered_fit]).table["elpd"][0]
    assert comparison.table["elpd"][1] < elpd_by_subject - 1


@pytest.mark.parametrize("study_count", [mark_slow(4), mark_long(20)])
def test_smaller_clusters_give_narrower_intervals_in_power(clustered_fit, study_count):
    table = ratscli.power(
        clustered_fit, effect=1, subjects=[16], cluster_size=[2, 8], studies=study_count
    )
    assert table["clusters"].tolist() == [8, 2]
    assert table["width"][0] < 0.6 * table["width"][1]
    pilot_width = 3.92 * get_summary_row(clustered_fit, "slope")["sd"]
    assert table["width"][0] == pytest.approx(pilot_width, rel=0.2)
