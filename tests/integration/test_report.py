"""Test the HTML report: its content, the order of its sections, and its display in a browser."""

import html
import re
import shlex
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

import ratscli
from ratscli.cli import main
from ratscli.reporting.html import commands
from ratscli.reporting.tables.answer import describe_growth, write_answer
from ratscli.reporting.tables.fit import build_contrasts_table, build_estimates_table
from ratscli.reporting.wording.numbers import format_estimate_cells
from tests.helpers.figures import SCHEDULE, SPECIAL_LABELS
from tests.helpers.marks import mark_long
from tests.helpers.studies import COLUMN_OPTIONS, SHORT_RUN_OPTIONS, simulate_lines

BROWSER_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
)
SCRIPT_LABEL = "<script>alert(1)</script>"


def write_report(fit, output_directory):
    """Write the report of `fit`, and return its path."""
    path = output_directory / "report.html"
    ratscli.report(fit, path)
    return path


def read_element_text(path, element_id):
    """Return the text of an element of the HTML file at `path`, joined by single spaces."""
    pattern = rf'<(\w+) id="{element_id}">(.*?)</\1>'
    inner_html = re.search(pattern, path.read_text("utf-8"), re.DOTALL)[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inner_html)).split())


def run_fit_command(command_text):
    """Run the `rats fit` that starts `command_text` in the working directory; return its fit."""
    arguments = shlex.split(command_text.split(" rats report")[0])[1:]
    if "--out" not in arguments:
        arguments += ["--out", "fit.nc"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code in (0, 3), result.output  # 3: the chains did not converge
    return ratscli.load("fit.nc")


@pytest.fixture(scope="module")
def mice_report(mice_fit, tmp_path_factory):
    return write_report(mice_fit, tmp_path_factory.mktemp("mice"))


@pytest.fixture(scope="module")
def edge_case_fit(tmp_path_factory):
    """A fit with too few draws, markup in its labels, a missing value and absolute input paths."""
    input_directory = tmp_path_factory.mktemp("private")
    data = simulate_lines(6, subject_count=16, schedule=SCHEDULE)
    labels = [*SPECIAL_LABELS, SCRIPT_LABEL, "x" * 90]
    data["arm"] = [labels[row // 10] for row in data.index]
    data.loc[3, "y"] = None
    data.loc[12, "y"] += 100  # so that there is a caveat
    data.to_csv(input_directory / "Ann's rats.csv", index=False)
    (input_directory / "mine.toml").write_text('"mu_beta[2]" = "normal(2, 5)"')
    return ratscli.fit(
        input_directory / "Ann's rats.csv",
        priors=input_directory / "mine.toml",
        variant="birats-mvn",
        group="arm",
        control="$a_$",
        covariate=["dose", "sex"],
        curve="spline",
        knots=[7],
        sigma_by_group=False,
        at=-9,  # an extrapolation, so that there is a note
        **COLUMN_OPTIONS,
        **SHORT_RUN_OPTIONS,
    )


@pytest.fixture(scope="module")
def edge_case_report(edge_case_fit, tmp_path_factory):
    return write_report(edge_case_fit, tmp_path_factory.mktemp("edge_case"))


def test_the_first_section_has_the_caveats_and_the_headline(mice_fit, mice_report):
    sections = re.findall('<(section|details) id="(.*?)"', mice_report.read_text("utf-8"))
    assert (sections[0], sections[-1]) == (("section", "answer"), ("section", "reproduce"))
    assert {("details", name) for name in ("diagnostics", "read", "methods")} <= set(sections)
    answer_text = read_element_text(mice_report, "answer")
    assert answer_text.startswith("Caveat: Subjects died: 1 of 8 in high fat")
    assert "This study followed the weight of" in answer_text
    for name in ("change_points", "slope"):
        estimate, interval = format_estimate_cells(mice_fit.contrast(name).iloc[0])
        assert f"{estimate} ● ({interval})" in answer_text
    assert mice_fit.diagnostics.verdict in read_element_text(mice_report, "diagnostics")


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.slow
def test_the_passed_banner_is_shown_only_without_caveats(mice_fit, mice_report, rats_fit, tmp_path):
    assert 'class="verdict passed"' not in mice_report.read_text("utf-8")
    path = write_report(replace(mice_fit, caveats=[]), tmp_path)
    assert 'class="verdict passed"' in path.read_text("utf-8")
    path = write_report(rats_fit, tmp_path)
    assert 'class="verdict passed"' not in path.read_text("utf-8")
    assert read_element_text(path, "answer").startswith(
        "The model does not fit the data. The residuals curve"
    )


def test_the_answer_claims_a_difference_only_if_the_interval_excludes_zero(mice_fit):
    def write_first_paragraph(lower, median, upper):
        summary = {"q2.5": lower, "median": median, "estimate": median, "q97.5": upper}
        fit = replace(mice_fit)
        vars(fit)["effects"] = mice_fit.effects.assign(**summary)
        return write_answer(fit)[0]

    assert write_first_paragraph(-1, 1, 3).count("does not clearly differ") == 2
    assert write_first_paragraph(-3, -2, -1).count("is lower:") == 2


def test_the_answer_describes_growth_if_there_are_no_groups(rats_fit):
    assert re.match(r"From day 8 to 36, weight rose by 17\d", write_answer(rats_fit)[0])
    assert re.match(r"The mean weight gain per day is 6\.1", describe_growth(rats_fit)[1])


def test_the_answer_gives_a_count_for_many_groups(edge_case_fit):
    assert "of 7 groups" in write_answer(edge_case_fit)[0]


def test_a_convergence_failure_precedes_all_results(edge_case_fit, edge_case_report):
    answer_text = read_element_text(edge_case_report, "answer")
    assert answer_text.startswith("The sampler failed its checks")
    assert edge_case_fit.diagnostics.verdict in answer_text
    assert "failed these checks" in read_element_text(edge_case_report, "methods")


def test_the_tables_match_the_terminal_output(mice_fit, mice_report):
    tables_text = read_element_text(mice_report, "tables")
    for row in [*build_estimates_table(mice_fit).rows, *build_contrasts_table(mice_fit).rows]:
        assert (row if isinstance(row, str) else " ".join(row)) in tables_text


def test_the_report_includes_notes_caveats_missing_count_and_sensitivity(
    edge_case_fit, edge_case_report
):
    notes_text = read_element_text(edge_case_report, "notes") + read_element_text(
        edge_case_report, "read"
    )
    assert all(note in notes_text for note in edge_case_fit.notes)
    assert edge_case_fit.caveats
    assert all(
        caveat.message in read_element_text(edge_case_report, "answer")
        for caveat in edge_case_fit.caveats
    )
    assert "Missing responses, left out: 1." in notes_text
    assert f"{edge_case_fit.sensitivity()['sensitivity'].max():.2f}" in read_element_text(
        edge_case_report, "sensitivity"
    )


def test_the_command_reproduces_the_fit_and_hides_directories(
    edge_case_fit, edge_case_report, monkeypatch
):
    input_directory = edge_case_fit.source.removesuffix("/Ann's rats.csv")
    assert input_directory not in edge_case_report.read_text("utf-8")
    monkeypatch.chdir(input_directory)
    reproduced_fit = run_fit_command(read_element_text(edge_case_report, "command"))
    assert reproduced_fit.table["mean"].tolist() == edge_case_fit.table["mean"].tolist()


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.slow
def test_the_command_reproduces_a_fit_of_a_data_frame(tmp_path, monkeypatch):
    data = simulate_lines(7, schedule=SCHEDULE).round(2)
    fit = ratscli.fit(
        data,
        priors={"mu_beta[2]": "normal(1, 0.1)"},
        log=True,
        **COLUMN_OPTIONS,
        **SHORT_RUN_OPTIONS,
    )
    monkeypatch.chdir(tmp_path)
    data.to_csv("frame.csv", index=False)
    (tmp_path / commands.PRIORS_FILE).write_text(
        read_element_text(write_report(fit, tmp_path), "priors")
    )
    reproduced_fit = run_fit_command(commands.format_fit_command(fit).replace("DATA", "frame.csv"))
    pd.testing.assert_series_equal(reproduced_fit.table["mean"], fit.table["mean"])


def test_the_command_keeps_a_relative_path(rats_fit):
    assert commands.format_fit_command(rats_fit) == "rats fit"
    options = {"dropout_effect": [0, -0.5], "jobs": 8}
    fit = replace(rats_fit, source="data/my rats.csv", options=options)
    assert commands.format_fit_command(fit) == "rats fit 'data/my rats.csv' --dropout-effect 0,-0.5"


def test_report_rejects_a_wrong_suffix_and_the_input_path(rats_fit, tmp_path):
    with pytest.raises(ratscli.InputError, match=r"must end in \.html"):
        ratscli.report(rats_fit, tmp_path / "report.csv")
    source = tmp_path / "data.html"
    source.write_text("data")
    with pytest.raises(ratscli.InputError, match="is an input"):
        ratscli.report(replace(rats_fit, source=str(source)), source)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize("width", [360, mark_long(1280)])
def test_the_page_loads_without_errors_requests_or_overflow(edge_case_report, width):
    console_messages, request_urls = [], []
    with sync_playwright() as playwright:
        browser_path = next(filter(None, map(shutil.which, BROWSER_EXECUTABLES)), None)
        browser = playwright.chromium.launch(executable_path=browser_path)
        page = browser.new_page(viewport={"width": width, "height": 800})
        for event in ("console", "pageerror"):
            page.on(event, lambda message: console_messages.append(str(message)))
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto(edge_case_report.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 10
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("b, script").count() == 0
        assert all(label in page.inner_text("#tables") for label in [*SPECIAL_LABELS, SCRIPT_LABEL])
        browser.close()
    assert console_messages == []
    assert [url for url in request_urls if not url.startswith("data:")] == [
        edge_case_report.as_uri()
    ]
