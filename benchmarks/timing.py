"""Wall time and peak memory of whole processes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
RSCRIPT = ROOT / "build" / "peers" / "bin" / "Rscript"
LINEAR_VARIANT_OPTION = "--variant=birats-mvn"
SINGLE_THREAD_BLAS = {"OPENBLAS_NUM_THREADS": "1"}
NOT_CONVERGED_STATUS = 3  # of rats, which still prints its results
MAXRSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10
# Runs sys.argv[2:], and writes its seconds and peak memory to the file sys.argv[1]. It is a small
# process of its own because a child of the large benchmark process would inherit its peak.
_LAUNCHER_CODE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as file:
    print(seconds, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    """The cost and the standard output of one run of a command."""

    seconds: float
    megabytes: float  # the peak resident memory of the largest process
    stdout: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"

    def parse_json(self) -> dict[str, Any]:
        return json.loads(self.stdout)


def select_median(timings: Iterable[Timing]) -> Timing:
    """Return the timing of median duration. Of an even number, return the slower middle one."""
    by_duration = sorted(timings, key=lambda timing: timing.seconds)
    return by_duration[len(by_duration) // 2]


def _time_once(command: Iterable[object], environment: Mapping[str, str]) -> Timing:
    """Run `command` with `environment` added. Raise RuntimeError unless it exits with 0 or 3."""
    arguments = [str(argument) for argument in command]
    with tempfile.NamedTemporaryFile("r") as usage_file:
        process = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER_CODE, usage_file.name, *arguments],
            capture_output=True,
            text=True,
            env={**os.environ, **environment},
        )
        if process.returncode not in (0, NOT_CONVERGED_STATUS):
            raise RuntimeError(
                f"{arguments} exited with status {process.returncode}:\n{process.stderr}"
            )
        seconds, max_rss = map(float, usage_file.read().split())
    return Timing(seconds, max_rss / MAXRSS_UNITS_PER_MEGABYTE, process.stdout)


def time_command(
    *command: object, run_count: int = 1, environment: Mapping[str, str] | None = None
) -> Timing:
    """Run `command` `run_count` times, with `environment` added, and return the median run.

    Raise RuntimeError if a run fails. A fit that does not converge is left to the caller.
    """
    return select_median(_time_once(command, environment or {}) for _ in range(run_count))


def time_rats(
    *arguments: object, run_count: int = 1, environment: Mapping[str, str] | None = None
) -> Timing:
    """Return the median of `run_count` runs of the `rats` command with `arguments`."""
    command = [sys.executable, "-m", "ratscli", *arguments]
    return time_command(*command, run_count=run_count, environment=environment)


def time_r_script(
    filename: str,
    *arguments: object,
    run_count: int = 1,
    environment: Mapping[str, str] | None = None,
) -> Timing:
    """Return the median of `run_count` runs of the R script `filename` in this directory."""
    command = [RSCRIPT, Path(__file__).with_name(filename), *arguments]
    return time_command(*command, run_count=run_count, environment=environment)


def measure_python_code(code: str, *arguments: object) -> float:
    """Run `code` with `arguments` in a new interpreter, and return the seconds that it prints."""
    return float(time_command(sys.executable, "-c", code, *arguments).stdout)
