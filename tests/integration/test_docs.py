"""Run the examples in the documentation as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from ratscli.cli import main
from ratscli.common.files import check_overwrite_allowed, write_with_checksum
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import ROOT

GUIDE_PAGES = ["docs/tutorial.md", "docs/examples.md", "docs/planning.md"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in a temporary directory that has a copy of examples/, as a clone does."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def read_code_blocks(page_path, language):
    """Return the fenced `language` blocks of the Markdown file `page_path`, as one script."""
    markdown = (ROOT / page_path).read_text()
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", markdown, re.DOTALL))


def assert_rats_commands_succeed(script):
    """Run each line of `script` that starts with `rats`, and assert that it exits with status 0."""
    commands = [line for line in script.splitlines() if line.startswith("rats ")]
    assert commands
    for command in commands:
        result = CliRunner().invoke(main, shlex.split(command, comments=True)[1:])
        assert result.exit_code == 0, f"{command}\n{result.output}"


@pytest.mark.parametrize(
    "page_path",
    [
        "README.md",
        mark_slow("docs/installation.md"),
        mark_slow("docs/stan.md"),
        *map(mark_long, GUIDE_PAGES),
    ],
)
def test_shell_examples_succeed(page_path):
    assert_rats_commands_succeed(read_code_blocks(page_path, "sh"))


@pytest.mark.slow
@pytest.mark.parametrize("page_path", GUIDE_PAGES)
def test_guide_examples_succeed_with_two_power_studies_and_blank_figures(page_path, blank_figures):
    script = read_code_blocks(page_path, "sh")
    assert_rats_commands_succeed(re.sub(r"--studies \d+", "--studies 2", script))


@pytest.mark.libraries
@pytest.mark.long  # CI runs it once, with the oldest dependencies
def test_workbook_input_produces_a_fit_and_a_report():
    frame = pd.read_csv("examples/mice.csv", comment="#")
    frame.to_excel("mice.xlsx", index=False, engine="xlsxwriter")
    write_with_checksum("fit.html", b"an earlier report")
    for command in (
        "fit mice.xlsx --group diet --out fit.nc",
        "report fit.nc --workbook tables.xlsx",
        "batch examples/mice.csv --by diet --variant birats-mvn --jobs 1",
    ):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, f"{command}\n{result.output}"
    check_overwrite_allowed(Path("fit.html"))  # raises unless the new report has a valid checksum
    assert "high fat" in Path("fit.html").read_text()


@pytest.mark.libraries
@pytest.mark.slow
def test_python_examples_fit_a_model_and_open_it_in_arviz(tmp_path):
    script = read_code_blocks("docs/python.md", "python")
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "The chains converged" in result.stdout
    assert "contrast_slope[high fat]" in result.stdout
    assert (tmp_path / "slopes.png").read_bytes().startswith(b"\x89PNG")
