"""Progress output, on a terminal and in a log."""

import re
import sys

import pytest

import ratscli
from ratscli.common import progress
from tests.helpers.marks import mark_long, mark_slow

LONG_WARMUP = {"warmup": 20_000, "draws": 200}
MANY_DRAWS = {"draws": 60_000}


@pytest.mark.parametrize(
    ("options", "is_terminal"),
    [
        (LONG_WARMUP, False),
        mark_long(LONG_WARMUP, True),
        mark_long(MANY_DRAWS, False),
        mark_slow(MANY_DRAWS, True),
    ],
)
def test_sampling_reports_intermediate_step_counts(options, is_terminal, monkeypatch, capsys):
    ratscli.fit(draws=200)  # compiles the program, if needed
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(progress, "TERMINAL_DELAY_SECONDS", 0.01)
    monkeypatch.setattr("ratscli.sampling.workspace.PROGRESS_POLL_SECONDS", 0.02)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    ratscli.fit(jobs=1, **options)
    stderr = capsys.readouterr().err
    pattern = r"Sampling (\d+)/(\d+)" if is_terminal else r"(?m)^Sampling (\d+) of (\d+)"
    counts = [(int(done), int(total)) for done, total in re.findall(pattern, stderr)]
    assert any(0 < done < total for done, total in counts)
    assert all(done <= total for done, total in counts)
    assert ("\r" in stderr) == is_terminal


def test_suppressed_progress_prints_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    with progress.suppress_progress():
        ratscli.fit(draws=20_000)
    assert capsys.readouterr().err == ""
