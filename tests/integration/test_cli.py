"""The command line: output formats, exit statuses and rejection of invalid input."""

import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest

from ratscli.model.specification.variants import VARIANTS
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.printed import get_max_line_length, run_rats
from tests.helpers.studies import COLUMN_OPTIONS, ROOT, simulate_lines
from validation.cli_reference import format_cli_reference

MICE_PATH = str(ROOT / "examples" / "mice.csv")
COLUMN_ARGUMENTS = [
    argument for role, column in COLUMN_OPTIONS.items() for argument in (f"--{role}", column)
]


@pytest.fixture(scope="module")
def saved_fit_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "fit.nc"
    run_rats("fit", MICE_PATH, "--group", "diet", "--variant", "birats-mvn", "--out", path)
    return path


@pytest.mark.libraries
def test_table_and_verdict_go_to_stdout_and_notes_to_stderr():
    result = run_rats("fit", "--variant", "birats-mvn")
    for name in ("alpha0 ", "sigma ", "r "):
        assert f"\n{name}" in result.stdout
    assert "mean weight at day 22" in result.stdout
    assert "The chains converged" in result.stdout
    assert "Caveat: The residuals curve" in result.stdout
    assert run_rats("fit", "--quiet").output == result.stdout
    with_notes = run_rats("fit", MICE_PATH, "--variant", "birats-mvn")
    assert "Note:" in with_notes.stderr
    assert "Note:" not in with_notes.stdout
    assert (
        run_rats("fit", MICE_PATH, "--variant", "birats-mvn", "--quiet").output == with_notes.stdout
    )


def test_json_has_the_documented_keys_and_other_formats_agree_with_it():
    arguments = ("fit", "--variant", "birats-indep-centered", "--format")
    record = json.loads(run_rats(*arguments, "json").stdout)
    assert (record["variant"], record["seed"]) == ("birats-indep-centred", 1)
    expected_data = {"subjects": 30, "observations": 150, "times": [8, 15, 22, 29, 36]}
    assert record["data"].items() >= expected_data.items()
    assert record["diagnostics"].items() >= {"ok": True, "divergences": 0}.items()
    for row in record["estimates"]:
        assert row.keys() >= {"name", "meaning", "mean", "sd", "q2.5", "median", "q97.5"}
        assert row.keys() >= {"mcse", "ess_bulk", "ess_tail", "r_hat"}
        assert row["group"] is None
    assert "r" not in [row["name"] for row in record["estimates"]]
    assert re.search(r"\nr +fixed by this variant +0\n", run_rats(*arguments, "table").stdout)
    rows = csv.DictReader(io.StringIO(run_rats(*arguments, "csv").stdout))
    assert [float(row["mean"]) for row in rows] == [row["mean"] for row in record["estimates"]]
    assert "| alpha0 | mean weight at day 0 |" in run_rats(*arguments, "markdown").stdout
    assert json.loads(run_rats("check", "--format", "json").stdout)["data"] == record["data"]


@pytest.mark.parametrize("scale", [mark_long(1), mark_slow(1e-9), 1e12])
def test_tables_fit_80_columns_at_any_scale_and_label_length(scale):
    frame = simulate_lines(1, 12, (1, 2, 4, 7))
    frame = frame.assign(y=(frame["y"] + 1e4) * scale, arm=frame["arm"] + " long label" * 9)
    frame = frame.rename(columns={"dose": "a covariate with a long name " * 2})
    options = ("--group", "arm", "--covariate", frame.columns[3], "--curve", "quadratic")
    result = run_rats("fit", "-", *COLUMN_ARGUMENTS, *options, stdin=frame.to_csv(index=False))
    assert get_max_line_length(result.output) <= 80


@pytest.mark.parametrize(
    "output_format", ["table", mark_slow("json"), mark_long("csv"), mark_long("markdown")]
)
def test_every_command_supports_every_output_format(output_format, saved_fit_path):
    commands = {
        ("variants",): "birats-robust",
        ("check", MICE_PATH, "--group", "diet"): "high fat",
        ("show", saved_fit_path): "slope",
        ("show", saved_fit_path, "--subjects"): "M24",
        ("show", saved_fit_path, "--sensitivity"): "sensitivity",
        ("predict", saved_fit_path, "--at", "10,50"): "population",
        ("predict", saved_fit_path, "--all-subjects"): "M14",
        ("predict", saved_fit_path, "--given", MICE_PATH, "--at", "50"): "M01",
        ("compare", saved_fit_path, saved_fit_path): "elpd",
        ("power", saved_fit_path, "--effect", "0.1", "--subjects", "5", "--studies", "2"): "power",
        ("batch", MICE_PATH, "--by", "diet", "--variant", "birats-mvn"): "diet chow",
    }
    for command, expected_text in commands.items():
        output = run_rats(*command, "--format", output_format).stdout
        assert expected_text in output
        if output_format == "table":
            assert get_max_line_length(output) <= 80
        elif output_format == "json":
            assert json.loads(output)


def test_too_few_draws_print_a_warning_with_the_table_and_exit_3(tmp_path):
    result = run_rats("fit", "--draws", 30, "--out", tmp_path / "fit.nc", status=3)
    assert "alpha0" in result.stdout
    assert "Do not trust" in result.stdout
    prediction = run_rats("predict", tmp_path / "fit.nc", "--format", "csv", status=3)
    assert "Do not trust" in prediction.stderr


SHORT_WARMUP_ARGUMENTS = [
    "fit",
    "--chains",
    1,
    "--variant",
    "birats-ar1",
    "--warmup",
    100,
    "--format",
    "json",
]


def test_unconverged_run_is_retried_with_the_explicit_settings_unchanged():
    record = json.loads(run_rats(*SHORT_WARMUP_ARGUMENTS).stdout)
    assert any("Sampled again" in note for note in record["notes"])
    assert record["sampler"].items() >= {"chains": 1, "warmup": 100}.items()
    assert record["sampler"]["draws"] > 1000


def test_unconverged_run_is_not_retried_above_the_leapfrog_step_limit(monkeypatch):
    monkeypatch.setattr("ratscli.sampling.retry.MAX_LEAPFROG_STEPS", 1000)
    record = json.loads(run_rats(*SHORT_WARMUP_ARGUMENTS, status=3).stdout)
    assert not any("Sampled again" in note for note in record["notes"])


STUDY = simulate_lines(1, 9, (1, 2, 4, 7))
# Each case is a study, its options, and a pattern that the error message must contain.
INVALID_INPUT_CASES = [
    (STUDY, "--variant nope", ", ".join(VARIANTS)),
    (STUDY, "--group nope", "arm"),
    (STUDY, "--priors nope", "auto, bugs or a TOML"),
    (STUDY, "--group arm --control z", "a, b, c"),
    (STUDY, "--control a", "needs --group"),
    (STUDY, "--group arm --at 1e300", "too far"),
    (STUDY, "--draws 0", "--draws"),
    (STUDY, "--knots 2", "--curve spline"),
    (STUDY, "--curve spline --knots 5", "too few times"),
    (STUDY, "--curve spline --knots 2,9", "between the times 1 and 7"),
    (STUDY, "--variant birats-ar1 --robust", "--robust cannot be combined with --residuals ar1"),
    (STUDY, "--residuals unstructured --subject-curve smooth", "already holds any bend"),
    (STUDY, "--variant logistic --curve spline", "cannot be combined with an S-curve"),
    (STUDY, "--variant logistic --dropout-effect 0", "cannot be combined with an S-curve"),
    (STUDY, "--floor", "cannot be combined with a curve other"),
    (STUDY, "--spread-by-group", "needs --group"),
    (STUDY, "--curve smooth --curve linear", "--curve takes one value"),
    (STUDY, "--group arm --control a --control b", "once for each --group"),
    (STUDY.query("t < 3"), "--curve smooth", "too few times"),
    (STUDY.assign(cage=STUDY["arm"] + "1"), "--group arm --cluster cage", "cannot be told apart"),
    (STUDY.assign(cage=1), "--group arm --cluster cage", "cannot be told apart"),
    (
        simulate_lines(3, 240, (1, 2)).assign(
            cage=np.arange(480) // 8, litter=np.arange(480) // 2 % 60
        ),
        "--cluster cage --cluster litter",
        "crossed, not nested.*limit is 50",
    ),
    (STUDY, "--variant logistic --priors bugs", "no priors"),
    (STUDY, "--detection-limit 1000", "etection.limit"),
    (
        STUDY.assign(twice=STUDY["dose"] * 2),
        "--covariate dose --covariate twice",
        "'twice' is collinear with 'dose'",
    ),
    (
        STUDY.assign(cage=STUDY["arm"] + "1"),
        "--group arm --categorical cage",
        "'cage' is collinear with 't' or 'arm'",
    ),
    (STUDY.assign(y=STUDY["t"] * 3), "", "no noise"),
    (
        STUDY.iloc[[*range(36), 5]],
        "--replicates --variant birats-ar1",
        "id s1 has replicates at t 2",
    ),
    (simulate_lines(2, 30), "--variant birats-unstructured", "birats-ar1"),
    (simulate_lines(2, 30, range(21)), "--variant birats-unstructured", "birats-ar1"),
    (simulate_lines(2, 30), "--variant rats-dropout", "schedule"),
]


@pytest.mark.parametrize(
    ("frame", "options", "expected_error"),
    INVALID_INPUT_CASES,
    ids=[case[1] for case in INVALID_INPUT_CASES],
)
def test_invalid_input_is_rejected_before_compiling(
    frame, options, expected_error, tmp_path, monkeypatch
):
    monkeypatch.setenv("RATS_CACHE", str(tmp_path / "cache"))
    result = run_rats(
        "fit", "-", *COLUMN_ARGUMENTS, *options.split(), stdin=frame.to_csv(index=False), status=2
    )
    assert re.search(expected_error, result.stderr)
    assert result.stdout == ""
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ('tau = "normal(0, 1)"', "This model has: .*sigma"),
        ('sigma = "normal(0, 1)"', "half_normal"),
        ('sigma = "half_normal(-1)"', "above 0"),
        ('sigma = "half_t(3)"', "each argument"),
        ('mu_beta[2] = "normal(0, 1)"', "Quote both sides"),
        ('r = "lkj(2)"\nSigma = "inv_wishart(3, 1, 1)"', "not on both"),
    ],
)
def test_invalid_priors_file_is_rejected_with_its_cause(text, expected_error, tmp_path):
    (tmp_path / "p.toml").write_text(text)
    assert re.search(
        expected_error, run_rats("check", "--priors", tmp_path / "p.toml", status=2).stderr
    )


def test_output_never_overwrites_an_input_or_a_spreadsheet(tmp_path, saved_fit_path):
    input_path, spreadsheet_path = tmp_path / "data.nc", tmp_path / "other.xlsx"
    for path in (input_path, spreadsheet_path):
        STUDY.to_csv(path, index=False)
    (tmp_path / "link.nc").symlink_to(input_path)
    for target in (
        input_path,
        tmp_path / "link.nc",
        spreadsheet_path,
        tmp_path / "absent" / "fit.nc",
    ):
        run_rats("fit", input_path, *COLUMN_ARGUMENTS, "--out", target, status=2)
    for command in ("report", "plot", "simulate"):
        run_rats(command, saved_fit_path, "--out", saved_fit_path, status=2)
    existing_csv_path = tmp_path / "real.csv"
    STUDY.to_csv(existing_csv_path, index=False)
    run_rats("simulate", saved_fit_path, "--out", existing_csv_path, status=2)
    run_rats("plot", saved_fit_path, "--kind", "all", "--out", ".", status=2)
    for path in (existing_csv_path, input_path, spreadsheet_path):
        assert path.read_text() == STUDY.to_csv(index=False)


def test_labels_are_escaped_in_every_output_format(tmp_path):
    labels = {"a": "=1+1", "b": "[red]\x1b[2J", "c": "<b>x</b>|$a_$"}
    text = STUDY.assign(arm=STUDY["arm"].map(labels)).to_csv(index=False)
    run_rats(
        "fit", "-", *COLUMN_ARGUMENTS, "--group", "arm", "--out", tmp_path / "fit.nc", stdin=text
    )

    def show_fit(output_format):
        return run_rats("show", tmp_path / "fit.nc", "--format", output_format).stdout

    assert "[red]\\x1b[2J" in show_fit("table")
    assert "'=1+1" in [row["group"] for row in csv.DictReader(io.StringIO(show_fit("csv")))]
    assert r"\<b\>x\</b\>\|\$a\_\$" in show_fit("markdown")
    estimates = json.loads(show_fit("json"))["estimates"]
    assert {row["group"] for row in estimates} == {*labels.values(), None}


def test_batch_with_a_missing_file_exits_2(tmp_path):
    assert "refused" in run_rats("batch", MICE_PATH, tmp_path / "absent.csv", status=2).stdout


def test_importing_the_cli_does_not_import_numpy_pandas_or_tqdm():
    code = "import sys, ratscli.cli; print({'numpy', 'pandas', 'tqdm'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_fit_of_straight_lines_does_not_import_arviz_or_scipy_stats():
    code = (
        "import sys, ratscli; ratscli.fit(variant='birats-mvn');"
        "print({'arviz_stats', 'scipy.stats'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_cli_reference_is_up_to_date():
    assert (ROOT / "docs" / "cli.md").read_text() == format_cli_reference(), "Run `make docs`."


def test_file_with_a_second_titled_table_is_rejected():
    blocks = [
        "".join(f"{prefix}{i},{i},{i + 2},{2 * i + 3}\n" for i in range(1, 4)) for prefix in "MF"
    ]
    text = f"mouse,D0,D7,D14\n{blocks[0]}\nFood intake (g)\n{blocks[1]}"
    assert "Row 6 looks like the title" in run_rats("check", "-", stdin=text, status=2).stderr


@pytest.mark.parametrize("start", ["-,-,-\n1", "\N{FULLWIDTH DIGIT ONE}"])
def test_separator_row_or_fullwidth_digit_adds_no_subject(start):
    text = f"rat,day,weight\n{start},8,151\n1,15,199\n2,8,145\n2,15,190\n"
    record = json.loads(run_rats("check", "-", "--format", "json", stdin=text).stdout)
    assert record["data"]["subjects"] == 2
