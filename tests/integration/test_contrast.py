"""Test `rats contrast` against emmeans, R's survival package and the measures' definitions.

The figures, workbook and power analysis that are built on those measures are tested here too.
"""

import json
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import norm

import ratscli
from ratscli.cli import main
from ratscli.posterior.measures.definitions import MEASURES
from ratscli.reporting.html.headline import build_headline
from ratscli.reporting.tables.contrast import build_contrast_document
from ratscli.reporting.tables.fit import build_fit_document
from ratscli.simulation.population import Population
from ratscli.simulation.power import search_size
from ratscli.simulation.target_effect import evaluate_target_row, impose_effect
from tests.helpers.figures import SPECIAL_LABELS, find_artists, get_figure_text, get_points
from tests.helpers.studies import (
    ROOT,
    fit_frame,
    get_summary_row,
    load_public_dataset,
    simulate_lines,
    simulate_sigmoids,
    simulate_tumors,
)
from validation import measures
from validation.experiments import simulate_toxicity_study, simulate_xenograft_study


@pytest.fixture(scope="module")
def chick_fit():
    return fit_frame(load_public_dataset("ChickWeight"), group="Diet")


@pytest.fixture(scope="module")
def tumor_experiment():
    """A simulated xenograft study, with its true curves."""
    return simulate_xenograft_study(np.random.default_rng(14), 8, True)


@pytest.fixture(scope="module")
def tumor_fit(tumor_experiment):
    return ratscli.fit(tumor_experiment.frame, **tumor_experiment.fit_options)


@pytest.fixture(scope="module")
def toxicity_fit():
    return ratscli.fit(
        simulate_toxicity_study(np.random.default_rng(14), 8, True).frame, group="dose"
    )


@pytest.fixture(scope="module")
def caged_fit():
    return ratscli.fit(ROOT / "examples" / "cages.csv", group=["genotype", "diet"], control="WT")


def assert_matches_emmeans(table, estimates, standard_errors, df=46):
    """Assert that the posterior means and SDs in `table` match emmeans's results.

    With a flat prior on the subjects' SD, the posterior is Student's t on `df` - 1 degrees of
    freedom, whose SD is larger than the standard error.
    """
    assert table["mean"].tolist() == pytest.approx(estimates, abs=min(standard_errors) / 4)
    expected_sds = np.multiply(standard_errors, (df / (df - 3)) ** 0.5)
    assert table["sd"].tolist() == pytest.approx(expected_sds, rel=0.1)


def test_pairwise_contrasts_and_trends_match_emmeans(chick_fit):
    """The expected values are from emmeans, on lme4's weight ~ Diet * Time + (Time | Chick)."""
    slopes = chick_fit.contrast("slope", pairs="all")
    assert (slopes["group"] + slopes["versus"]).tolist() == ["21", "31", "41", "32", "42", "43"]
    assert_matches_emmeans(
        slopes, [2.332, 5.146, 3.255, 2.814, 0.923, -1.891], [1.3] * 3 + [1.5] * 3
    )
    levels = chick_fit.contrast("level", pairs="all", at=10)
    assert_matches_emmeans(
        levels, [18.29, 36.05, 30.8, 17.75, 12.51, -5.25], [8.94] * 3 + [10.3] * 3
    )
    assert_matches_emmeans(chick_fit.contrast("trend"), [1.26], [0.419])


def test_interactions_match_emmeans():
    options = {"group": ["genotype", "diet"], "control": ["ko", "lean"], "variant": "birats-mvn"}
    fitted = ratscli.fit(ROOT / "tests" / "cases" / "two_factors.csv", **options)
    table, df = fitted.contrast(at=14), len(fitted.study.subjects) - 4
    assert_matches_emmeans(table.query("name == 'interaction_slope'"), [0.198], [0.0165], df)
    assert_matches_emmeans(table.query("name == 'interaction_level'"), [3.55], [0.773], df)


def test_kaplan_meier_estimates_match_survfit(chick_fit):
    """The expected values are from survfit, with the first weight of 200 g or more as the event."""
    groups = chick_fit.responders(200)
    assert groups["reached"].tolist() == [7, 5, 8, 8]
    assert groups["km_median"].tolist() == pytest.approx([np.nan, 18, 18, 19], nan_ok=True)
    steps = find_artists(ratscli.plot(chick_fit, "endpoint", endpoint=200), "survival")
    assert np.unique(steps[0].get_ydata()) == pytest.approx([0.5735294, 0.7647059, 0.8823529, 1])
    assert np.unique(steps[3].get_ydata()) == pytest.approx([0.125, 0.375, 0.5, 0.7, 1])


def test_synergy_is_the_interaction_of_log_slopes():
    frame = simulate_tumors(3, 32).eval("a = id.str[1:].astype('int') % 2 == 1")
    frame["b"] = frame["id"].str[1:].astype(int) % 4 > 1
    frame["both"] = frame["a"].astype(str) + "," + frame["b"].astype(str)
    factorial_fit = fit_frame(frame, group=["a", "b"], log=True)
    expected = get_summary_row(factorial_fit, "interaction_slope")["mean"]
    assert factorial_fit.contrast("synergy")["mean"][0] == pytest.approx(expected)
    by_label = fit_frame(frame, group="both", log=True).contrast(
        "synergy", synergy="True,False,False,True,True,True"
    )
    assert by_label["mean"][0] == pytest.approx(expected, abs=by_label["sd"][0] / 10)


def test_default_options_reproduce_the_contrasts_of_the_fit(tumor_fit):
    expected = tumor_fit.contrasts.set_index(["name", "group"])
    table = tumor_fit.contrast(["slope", "level", "level_ratio"]).set_index(["name", "group"])
    assert set(expected.columns) <= set(table.columns)
    for column in ("mean", "q2.5", "time", "p_positive"):
        assert table[column].tolist() == pytest.approx(expected.loc[table.index, column].tolist())


def test_each_measure_matches_its_definition_on_known_curves(tumor_fit, tumor_experiment):
    """With one draw, the typical curves are known, so `validation.measures` gives the truth."""
    posterior, model = tumor_fit.posterior, tumor_fit.model
    repeated_draw = {name: values[[7] * 3] for name, values in posterior.draws.items()}

    def build_curve(group):
        return lambda time: np.squeeze(
            model.scales.to_response(model.compute_typical_curve(repeated_draw, group, time)[:, 0])
        )

    labels = tumor_fit.study.groups
    curves = {label: build_curve(labels.index(label)) for label in tumor_experiment.curves}
    single_draw_fit = replace(tumor_fit, posterior=replace(posterior, draws=repeated_draw))
    names = [name for name in MEASURES if name not in ("trend", "interaction_ratio")]
    table = single_draw_fit.contrast(names, **tumor_experiment.contrast_options)
    contrasts = table.dropna(subset="median").to_dict("records")
    assert {contrast["name"] for contrast in contrasts} == set(names)
    for contrast in contrasts:
        expected = measures.compute_true_value(replace(tumor_experiment, curves=curves), contrast)
        assert contrast["median"] == pytest.approx(expected, rel=2e-3, abs=0.01), contrast["name"]


def test_joint_intervals_contain_95_percent_of_whole_curves(chick_fit):
    model, draws = chick_fit.model, chick_fit.posterior.draws
    table = chick_fit.contrast("level", pairs="all", at="visits")
    assert len(table) == 6 * 12
    assert (table["joint_low"] < table["q2.5"]).all()
    is_inside = True
    for contrast in table.itertuples():
        group_level, comparator_level = (
            model.compute_typical_curve(draws, int(label) - 1, contrast.time)[0]
            for label in (contrast.group, contrast.versus)
        )
        difference = model.scales.response_sd * (group_level - comparator_level)
        is_inside &= (contrast.joint_low <= difference) & (difference <= contrast.joint_high)
    assert is_inside.mean() == pytest.approx(0.95, abs=0.002)


def test_an_unreached_endpoint_is_not_extrapolated(tumor_fit):
    options = {"measure": ["endpoint_time", "delay"], "endpoint": 1200}
    table = tumor_fit.contrast(**options).query("group == 'A+B'")
    assert table[["mean", "median", "q97.5"]].isna().all(axis=None)
    assert (table["p_reached"] < 0.5).all()
    text = " ".join(build_contrast_document(tumor_fit, options).render("table").split())
    assert "not reached by day 35, with probability" in text
    visits = tumor_fit.contrast("level", at="visits")
    assert visits["time"].max() == tumor_fit.contrasts["time"].max() < 35
    assert tumor_fit.contrast("level", at=35)["extrapolated"].all()


def test_an_undefined_measure_has_a_note_with_the_reason(toxicity_fit):
    shrinking = toxicity_fit.contrast("tgi_pct", pairs="all", to=3).query("versus == '50'")
    assert shrinking["median"].isna().all()
    assert shrinking["note"].str.contains("does not clearly grow").all()
    assert "not clearly fall" in toxicity_fit.contrast("recovery_time")["note"][0]
    negative_fit = fit_frame(simulate_lines(2, 12, range(5)).eval("y = y - 55"), group="arm")
    assert negative_fit.contrast("level_ratio", at=0)["note"].str.contains("above zero").all()


def test_endpoint_times_use_each_groups_data_and_ignore_the_window(tumor_fit):
    expected = tumor_fit.contrast("endpoint_time", endpoint=400)["median"]
    for start in (-30, 17):
        actual = tumor_fit.contrast("endpoint_time", endpoint=400, from_=start)["median"]
        pd.testing.assert_series_equal(actual, expected)
    frame = simulate_lines(3, 18, range(12)).query("(arm == 'b') == (t > 6)")
    table = fit_frame(frame, group="arm").contrast(["endpoint_time", "delay"], endpoint=56)
    assert table.query("group == 'b'")["note"].str.contains("past the endpoint").all()


def test_extrapolation_is_flagged_in_tables_figures_and_power(tumor_fit):
    assert tumor_fit.contrast("change_pct", from_=-10, at=7)["extrapolated"].all()
    assert tumor_fit.contrast("change_pct", from_=14, at=7)["median"].isna().all()
    for kind in ("difference", "contrasts"):
        assert "extrapolated" in get_figure_text(ratscli.plot(tumor_fit, kind, to=60))
        assert "extrapolated" not in get_figure_text(ratscli.plot(tumor_fit, kind))
    options = {"measure": "synergy", "synergy": "A,B,A+B", "to": 60}
    assert (
        "extrapolated" in build_headline(tumor_fit, options, tumor_fit.contrast(**options))[1][-1]
    )
    with pytest.raises(ratscli.InputError, match="planned study runs from 0 to"):
        ratscli.power(tumor_fit, measure="level", effect=-100, at=200, subjects=[4])


def test_slopes_over_adjacent_windows_average_to_the_overall_slope(toxicity_fit):
    early, late = (toxicity_fit.contrast("slope", **window) for window in ({"to": 4}, {"from_": 4}))
    assert early["q97.5"].iloc[-1] < 0 < late["q2.5"].iloc[-1]
    weighted_mean = (4 * early["mean"] + 17 * late["mean"]) / 21
    assert weighted_mean.tolist() == pytest.approx(toxicity_fit.contrast("slope")["mean"].tolist())


def test_percent_of_baseline_is_measured_from_the_baseline():
    frame = simulate_toxicity_study(np.random.default_rng(3), 8, True).frame.query(
        "day not in [1, 2]"
    )
    frame["weight"] *= 100 / frame.groupby("mouse")["weight"].transform("first")
    fitted = ratscli.fit(frame, group="dose")
    observed = frame.query("dose == '100' and day == 4")["weight"].mean() - 100
    assert fitted.contrast("change_pct", at=4)["median"].iloc[-1] == pytest.approx(
        observed, abs=1.5
    )
    assert fitted.contrast("nadir_pct")["median"].iloc[-1] < observed + 1.5
    assert fitted.contrast("slope", from_=3)["start"].tolist() == [3, 3]


def test_measures_support_sigmoids_and_censored_data():
    sigmoid_fit = fit_frame(
        simulate_sigmoids(1, "logistic", False), variant="logistic", group="arm"
    )
    assert sigmoid_fit.contrast("endpoint_time", endpoint=100)["median"].between(7, 9).all()
    frame = simulate_tumors(2, 18, range(0, 13, 3))
    frame.loc[frame["arm"] == "c", "y"] *= np.exp(-0.32 * frame["t"])
    censored_fit = fit_frame(frame, group="arm", log=True, detection_limit=20)
    inhibition = censored_fit.contrast("inhibition_pct").iloc[-1]
    assert inhibition["q2.5"] < 100 * 0.32 / 0.15 < inhibition["q97.5"]
    assert censored_fit.responders()["shrank"].tolist() == [0, 0, 6]
    censored_rows = frame.query("t == 12 and y <= 20")
    assert censored_fit.responders()["below_limit"].tolist() == [0, 0, len(censored_rows)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "size"}, "The measures are"),
        ({"measure": "delay"}, "needs --endpoint"),
        ({"measure": "interaction_ratio"}, "two --group columns"),
        ({"estimand": "median"}, "typical or mean"),
        ({"measure": "synergy"}, "--synergy A,B,AB"),
        ({"synergy": "A,B,C"}, "three groups"),
        ({"trend": True}, "labels are doses"),
        ({"measure": "slope", "at": 7}, "--from and --to"),
        ({"from_": 7, "to": 3}, "before --to"),
        ({"measure": "level", "from_": 34, "at": "visits"}, "No time of"),
        ({"at": "end"}, "or visits"),
        ({"pairs": "some"}, "control, within or all"),
        ({"endpoint": "large"}, "endpoint takes float"),
        ({"at": float("nan")}, "finite"),
    ],
)
def test_invalid_contrast_options_are_input_errors(tumor_fit, options, message):
    with pytest.raises(ratscli.InputError, match=message):
        tumor_fit.contrast(**options)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: ratscli.fit(3),
        lambda fit: ratscli.fit(group=3),
        lambda fit: ratscli.fit(at="end"),
        lambda fit: ratscli.fit(log="yes"),
        lambda fit: ratscli.plot("fit.nc"),
        lambda fit: ratscli.plot(fit, path=3),
        lambda fit: ratscli.plot(fit, size="large"),
        lambda fit: ratscli.report(None, "page.html"),
        lambda fit: ratscli.save("fit", "fit.nc"),
        lambda fit: ratscli.load(fit),
        lambda fit: ratscli.compare(fit),
        lambda fit: ratscli.batch("mice.csv"),
        lambda fit: ratscli.power(fit, effect="large", subjects=[5]),
        lambda fit: ratscli.simulate(fit, times="weekly"),
        lambda fit: fit.predict("end"),
    ],
)
def test_wrong_types_are_input_errors(rats_fit, call):
    with pytest.raises(ratscli.InputError, match=r"takes|is needed"):
        call(rats_fit)


def test_the_contrast_command_prints_json_and_fits_80_columns(tumor_fit, tmp_path):
    ratscli.save(tumor_fit, path := tmp_path / "fit.nc")
    arguments = ["contrast", str(path), "--endpoint", "600", "--synergy", "A,B,A+B"]
    record = json.loads(CliRunner().invoke(main, [*arguments, "--format", "json"]).stdout)
    contrasts = {contrast["name"]: contrast for contrast in record["contrasts"]}
    assert list(contrasts) == ["slope", "level", "endpoint_time", "delay", "synergy"]
    assert contrasts["endpoint_time"]["versus"] is None
    assert (len(record["endpoints"]), len(record["groups"])) == (32, 4)
    assert max(map(len, CliRunner().invoke(main, arguments).stdout.splitlines())) <= 80


def test_a_ratio_is_its_median_in_tables_and_figures(tumor_fit):
    ratio = get_summary_row(tumor_fit, "level_ratio", "A+B")
    skewed_fit = replace(tumor_fit, table=tumor_fit.table.assign(mean=77.0))
    line = next(
        line
        for line in build_fit_document(skewed_fit, full=True).render("table").splitlines()
        if line.startswith("level_ratio") and "A+B" in line
    )
    assert float(line.split()[4].rstrip("†")) == pytest.approx(ratio["median"], rel=0.1)
    estimates = get_points(ratscli.plot(tumor_fit, "contrasts", measure="level_ratio"), "estimates")
    assert estimates[1, 0] == pytest.approx(ratio["median"])


def test_the_means_figure_shows_observed_means_and_marks_dropout_bias(tumor_fit, tumor_experiment):
    figure = ratscli.plot(tumor_fit, "means")
    vehicle = tumor_experiment.frame.query("treatment == 'vehicle'").groupby("day")["volume"]
    is_complete = vehicle.size() == 8
    assert find_artists(figure, "means")[0].get_ydata() == pytest.approx(
        vehicle.mean()[is_complete]
    )
    assert find_artists(figure, "biased")[0].get_ydata() == pytest.approx(
        vehicle.mean()[~is_complete]
    )
    error_bar = np.array(find_artists(figure, "sem")[0].get_segments()[0])[:, 1]
    assert np.ptp(error_bar) == pytest.approx(2 * vehicle.sem()[0])
    counts = [int(text.get_text()) for text in find_artists(figure, "count")]
    assert counts[: len(is_complete)] == vehicle.size().tolist()


@pytest.mark.slow
def test_curves_end_with_their_data_unless_extrapolate_is_set(tumor_fit):
    for extrapolate in (True, False):
        for kind in ("means", "curves", "subjects", "difference"):
            figure = ratscli.plot(tumor_fit, kind, extrapolate=extrapolate)
            assert (find_artists(figure, "curve")[0].get_xdata()[-1] == 35) == extrapolate
    for axes in ratscli.plot(tumor_fit, "subjects").axes:
        assert get_points(axes, "curve")[-1, 0] == get_points(axes, "measured")[-1, 0]


def test_plot_applies_the_title_label_size_scale_and_order_options(tumor_fit):
    options = {"title": "$Study_$ 4", "xlabel": "Days", "ylabel": "Volume (mm³)", "size": (3.5, 4)}
    figure = ratscli.plot(tumor_fit, "means", **options, log_axis=True, order="B,vehicle")
    axes = figure.axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_yscale()) == (
        "Days",
        "Volume (mm³)",
        "log",
    )
    assert tuple(figure.get_size_inches()) == (3.5, 4)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        "B",
        "vehicle",
        "A",
        "A+B",
    ]
    assert "$Study_$ 4" in get_figure_text(figure)
    with pytest.raises(ratscli.InputError, match="not one of the groups"):
        ratscli.plot(tumor_fit, "means", order="C")


@pytest.mark.slow
def test_pagination_includes_every_subject_once(tumor_fit, tmp_path):
    figures = [ratscli.plot(tumor_fit, "subjects", page=page) for page in (1, 2)]
    titles = [axes.get_title().split()[1] for figure in figures for axes in figure.axes]
    assert sorted(titles) == sorted(tumor_fit.study.subjects)
    for suffix in ("pdf", "svg"):
        ratscli.plot(tumor_fit, "subjects", tmp_path / f"all.{suffix}")
    assert {path.name for path in tmp_path.iterdir()} == {"all.pdf", "all.svg", "all-page2.svg"}
    assert b"/Count 2" in (tmp_path / "all.pdf").read_bytes()


@pytest.mark.slow
def test_interaction_and_cluster_figures_match_the_estimates_and_data(caged_fit):
    wild_type, knockout = find_artists(ratscli.plot(caged_fit, "interaction").axes[0], "cells")
    interaction = np.diff(knockout.get_ydata()) - np.diff(wild_type.get_ydata())
    assert interaction[0] == pytest.approx(get_summary_row(caged_fit, "interaction_slope")["mean"])
    frame = pd.read_csv(ROOT / "examples" / "cages.csv", comment="#")
    level = frame.filter(like="weight").mean(axis=1)
    deviations = level - level.groupby([frame["genotype"], frame["diet"]]).transform("mean")
    axes = ratscli.plot(caged_fit, "clusters").axes[0]
    effects, row_indices = get_points(axes, "level").T
    cages = [axes.get_yticklabels()[int(index)].get_text().split()[1] for index in row_indices]
    assert np.corrcoef(effects, deviations.groupby(frame["cage"]).mean()[cages])[0, 1] > 0.9


def test_notebook_output_is_an_escaped_table_and_a_png(tumor_fit):
    markup_fit = replace(tumor_fit, table=tumor_fit.table.assign(group="<b>"), notes=["<i>"])
    markup = markup_fit._repr_html_()
    assert "<table" in markup
    assert "<b>" not in markup
    assert "<i>" not in markup
    assert ratscli.plot(tumor_fit, "means")._repr_png_().startswith(b"\x89PNG")


def test_the_workbook_stores_labels_as_text_and_never_overwrites_edits(tmp_path):
    labels = [*SPECIAL_LABELS[:4], "=1+1", "007"]
    fitted = fit_frame(
        simulate_lines(5, 12, range(4)).assign(arm=np.repeat(labels, 8)), group="arm"
    )
    for _ in range(2):
        ratscli.workbook(fitted, path := tmp_path / "tables.xlsx", pairs="all", endpoint=53)
    workbook = openpyxl.load_workbook(path)
    cells = workbook["Responders"]["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(label, "s") for label in labels}
    sheet = pd.read_excel(path, "Comparisons", engine="openpyxl").query("name == 'slope'")
    assert sheet["mean"].tolist() == pytest.approx(fitted.contrast("slope", pairs="all")["mean"])
    workbook.save(path)  # as a user would after editing it
    with pytest.raises(ratscli.InputError, match="may hold real data"):
        ratscli.workbook(fitted, path)


@pytest.mark.parametrize(
    ("fixture_name", "name", "effect", "extra_options"),
    [
        ("tumor_fit", "inhibition_pct", 40, {}),
        ("tumor_fit", "tgi_pct", 60, {"to": 14}),
        ("tumor_fit", "level_ratio", 0.5, {"at": 14}),
        ("tumor_fit", "level", -300, {}),
        ("tumor_fit", "delay", 4, {"endpoint": 400}),
        ("tumor_fit", "endpoint_time", 15, {"endpoint": 400}),
        ("tumor_fit", "synergy", -0.02, {"synergy": "A,B,A+B"}),
        ("toxicity_fit", "trend", -0.001, {}),
        ("toxicity_fit", "change_pct", -5, {}),
        ("toxicity_fit", "nadir_pct", -8, {}),
    ],
)
@pytest.mark.slow
def test_a_planned_population_has_the_target_effect(
    request, fixture_name, name, effect, extra_options
):
    options = {"measure": name} | extra_options
    population = Population.from_fit(request.getfixturevalue(fixture_name))
    planned_population, group = impose_effect(population, effect, None, options)
    assert len(planned_population.draws["beta"]) > 0.9 * len(population.draws["beta"])
    assert evaluate_target_row(planned_population, options, group).result.draws == pytest.approx(
        effect, rel=0.01
    )


@pytest.mark.parametrize("initial_size", [2, 9, 50])
@pytest.mark.parametrize("expected_size", [2, 3, 17, 240])
def test_the_sample_size_search_finds_the_minimum(initial_size, expected_size):
    power_by_size = {}

    def compute_power(size):
        """Return the power of a z-test that reaches 80% at half a subject under `expected_size`."""
        power = norm.cdf(2.8017 * (size / (expected_size - 0.5)) ** 0.5 - 1.96)
        return power_by_size.setdefault(size, power)

    search_size(compute_power, initial_size, 0.8)
    assert min(size for size, power in power_by_size.items() if power >= 0.8) == expected_size
    assert len(power_by_size) <= 7


def search_sample_size(study_count, effect):
    """Return a pilot fit, and the smallest group with 80% power for `effect` percent inhibition."""
    pilot = fit_frame(simulate_tumors(6, 90).query("arm == 'a'"), log=True)
    table = ratscli.power(
        pilot, measure="inhibition_pct", effect=effect, power=0.8, studies=study_count
    )
    min_size = table.query("enough")["subjects"].min()
    assert not table.set_index("subjects")["enough"][min_size - 1]
    return pilot, min_size


def test_a_plan_ignores_the_follow_up_of_an_unused_pilot_group():
    frame = simulate_toxicity_study(np.random.default_rng(14), 8, True).frame.query(
        "dose != '50' or day < 10"
    )
    pilot = Population.from_fit(ratscli.fit(frame, group="dose"))
    options = {"measure": "recovery_time"}
    planned_population, group = impose_effect(pilot, 12, None, options)
    assert evaluate_target_row(planned_population, options, group).result.draws == pytest.approx(
        12, rel=0.01
    )


@pytest.mark.slow
def test_a_large_inhibition_needs_a_small_sample_size():
    assert search_sample_size(study_count=6, effect=25)[1] < 12  # by the formula below, about 6


@pytest.mark.long
def test_the_sample_size_for_inhibition_matches_the_formula_for_slopes():
    pilot, min_size = search_sample_size(study_count=60, effect=12)
    sd = np.hypot(
        get_summary_row(pilot, "sigma_beta[2]")["mean"],
        get_summary_row(pilot, "sigma")["mean"] / 378**0.5,
    )
    assert min_size == pytest.approx(2 + 2 * (2.8 * sd / (0.12 * 0.15)) ** 2, rel=0.35)
