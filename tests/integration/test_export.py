"""`rats export` writes files from which CmdStan alone reproduces a fit."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.toolchain.compilation import ensure_executable, get_program_path
from tests.helpers.printed import get_max_line_length, run_rats
from tests.helpers.studies import ROOT, get_summary_row

MICE_PATH = ROOT / "examples" / "mice.csv"
XENOGRAFT_PATH = ROOT / "examples" / "xenograft.csv"


def export_and_sample(directory, *arguments):
    """Export, and run CmdStan as the output says. Return the JSON record and the draws.

    Executables are cached by their source, so the one for model.stan is that of its original.
    """
    result = run_rats("export", *arguments, "--out", directory, "--format", "json")
    record = json.loads(result.stdout)
    program = directory / record["program"]
    *source_lines, checksum_line = (directory / "model.stan").read_text().splitlines(keepends=True)
    assert checksum_line.startswith("// ")
    program.write_text("".join(source_lines))
    executable = ensure_executable(program)
    assert executable == ensure_executable(get_program_path(program.stem))
    command = [executable, *record["cmdstan_arguments"].split()]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    chains = [pd.read_csv(path, comment="#") for path in directory.glob("output*.csv")]
    assert len(chains) == 4
    return record, pd.concat(chains)


def assert_draws_match(draws, summary):
    """Assert that `draws` have the median and SD of `summary`, within Monte Carlo error."""
    assert abs(draws.median() - summary["median"]) < 0.15 * summary["sd"]
    assert draws.std() == pytest.approx(summary["sd"], rel=0.1)


def test_exported_birats_reproduces_the_fit(rats_fit, tmp_path):
    record, draws = export_and_sample(tmp_path, "--variant", "birats-mvn")
    assert record["program"] == "birats_mvn.stan"
    columns = {"mu_beta[1]": "mu_beta.1.1", "mu_beta[2]": "mu_beta.1.2", "r": "r", "sigma": "sigma"}
    for name, column in columns.items():
        assert_draws_match(draws[column], get_summary_row(rats_fit, name))


@pytest.mark.slow
@pytest.mark.parametrize(("path", "group"), [(MICE_PATH, "diet"), (XENOGRAFT_PATH, "treatment")])
def test_exported_default_model_reproduces_the_contrast_at_the_end(path, group, tmp_path):
    """The first study is fitted on its own scale, and the second on the log scale."""
    record, draws = export_and_sample(tmp_path, path, "--group", group)
    fitted = ratscli.fit(path, group=group)
    is_log = fitted.model.scales.log
    assert (record["program"], is_log) == ("linear.stan", path == XENOGRAFT_PATH)
    row = fitted.contrasts.set_index("name").loc[["level_ratio" if is_log else "level"]].iloc[0]
    time_number = json.loads((tmp_path / "data.json").read_text())["output_time"].index(row["time"])
    treated, control = (
        draws[f"group_curve.{fitted.study.groups.index(label) + 1}.{time_number + 1}"]
        for label in (row["group"], row["versus"])
    )
    assert_draws_match(np.exp(treated - control) if is_log else treated - control, row)


def test_export_needs_no_compiler_and_fits_the_terminal(machine, tmp_path):
    output = machine.run("export", MICE_PATH, "--group", "diet", "--out", tmp_path / "a" / "b")
    assert "Compiling" not in output
    assert "Fetching" not in output
    assert "1 = chow" in output
    assert get_max_line_length(output) <= 80
    assert "#include" not in (tmp_path / "a" / "b" / "model.stan").read_text()


@pytest.mark.parametrize(
    ("filename", "old", "new"),
    [("model.stan", "Y ~ normal(", "Y ~ student_t(4, "), ("data.json", '"lkj":1', '"lkj":2')],
)
def test_export_replaces_an_earlier_export_unless_it_was_edited(filename, old, new, tmp_path):
    ratscli.export(out=tmp_path, variant="rats")
    ratscli.export(out=tmp_path, variant="birats-mvn")
    assert (tmp_path / "model.stan").read_text().startswith("// Birats")
    edited = tmp_path / filename
    edited.write_text(edited.read_text().replace(old, new))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "not as rats exported" in run_rats("export", "--out", tmp_path, status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_export_keeps_a_data_file_that_it_did_not_write(tmp_path):
    (tmp_path / "data.json").write_text("{}")
    with pytest.raises(ratscli.InputError, match=r"already has data\.json"):
        ratscli.export(out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "marginal"}, "Only the explicit program"),
        ({"variant": "rats-dropout", "dropout_effect": [0, 0.1]}, "a single value"),
        ({"out": MICE_PATH}, "is a file"),
        ({"out": MICE_PATH / "below"}, "Cannot create the directory"),
        ({"out": "-"}, "name of a directory"),
        ({"out": 3}, "out takes the path of a directory"),
    ],
)
def test_invalid_export_is_refused_and_writes_nothing(options, message, tmp_path):
    with pytest.raises(ratscli.InputError, match=message):
        ratscli.export(**{"out": tmp_path / "export"} | options)
    assert not [*tmp_path.iterdir()]
