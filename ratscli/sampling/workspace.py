"""Run a sampler in a scratch directory: write its data, show its progress, explain its failure."""

import re
import shutil
import signal
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ratscli.common.errors import ToolchainError
from ratscli.common.progress import create_progress_bar
from ratscli.toolchain.directories import create_scratch_directory
from ratscli.toolchain.processes import kill_chains_until_done

PROGRESS_POLL_SECONDS = 0.3  # between reads of CmdStan's output files
MIN_FREE_BYTES = 2**20  # with less free space, a failure is attributed to a full disk


def _convert_for_json(value: Any) -> Any:
    """Return `value` in a form that orjson writes as Stan data. Raise ValueError if not finite.

    A mapping stands for a Stan tuple, which is a JSON object with the keys "1", "2" and so on.
    """
    if isinstance(value, Mapping):
        return {str(index): _convert_for_json(item) for index, item in enumerate(value.values(), 1)}
    array = np.asarray_chkfinite(value, order="C")
    return array if array.ndim and array.size else array.tolist()


def write_stan_data(path: Path, data: Mapping[str, Any]) -> None:
    """Write the variables in `data` to `path`, in Stan's JSON format."""
    variables = {name: _convert_for_json(value) for name, value in data.items()}
    # cmdstanpy's writer is many times slower, and accepts NaN.
    path.write_bytes(orjson.dumps(variables, option=orjson.OPT_SERIALIZE_NUMPY))


@dataclass
class ProgressStage:
    """A stage of sampling, in which CmdStan appends one CSV row for each step."""

    label: str
    csv_pattern: str = ""  # a glob that matches the CSV files; empty if there are none
    step_count: int | None = None
    read_offsets: Counter[Path] = field(default_factory=Counter)  # bytes read from each file

    def count_new_steps(self, directory: Path) -> int:
        """Return how many rows the CSV files in `directory` have gained since the last call."""
        if not self.csv_pattern:
            return 0
        row_count = 0
        for path in directory.glob(self.csv_pattern):
            with path.open("rb") as file:
                file.seek(self.read_offsets[path])
                appended = file.read()
            self.read_offsets[path] += len(appended)
            row_count += len(re.findall(rb"\n[-\d]", appended))  # not comments or the header
        return row_count


@dataclass
class Workspace:
    """The scratch directory of one sampler run, and the stage that the run has reached."""

    directory: Path
    stage: ProgressStage = field(default_factory=lambda: ProgressStage("Starting the sampler"))

    @property
    def data_path(self) -> Path:
        """The path of the Stan data file."""
        return self.directory / "data.json"

    def begin_stage(self, label: str, csv_pattern: str, step_count: int) -> None:
        """Start the stage `label`, which writes `step_count` rows to the files `csv_pattern`."""
        self.stage = ProgressStage(label, csv_pattern, step_count)

    def show_progress(self, future: Future) -> None:
        """Show a progress bar for each stage in turn, until `future` is done."""
        while not future.done():
            stage = self.stage
            with create_progress_bar(stage.label, stage.step_count) as bar:
                while wait([future], PROGRESS_POLL_SECONDS).not_done and self.stage is stage:
                    bar.update(stage.count_new_steps(self.directory))


def run_sampler[Result](
    sampler: Callable[[Workspace], Result],
    data: Mapping[str, Any],
    concurrent_task: Callable[[], object] = lambda: None,
) -> Result:
    """Return the result of `sampler`, run on a thread in a new workspace that holds `data`.

    The calling thread runs `concurrent_task` and then shows progress. If it raises an exception,
    such as KeyboardInterrupt, the chains are killed. The workspace is always removed. Raise
    ToolchainError if the sampler fails.
    """

    def write_data_and_sample(workspace: Workspace) -> Result:
        write_stan_data(workspace.data_path, data)
        return sampler(workspace)

    with create_scratch_directory() as scratch_directory, ThreadPoolExecutor(1) as executor:
        workspace = Workspace(scratch_directory)
        future = executor.submit(write_data_and_sample, workspace)
        try:
            concurrent_task()
            workspace.show_progress(future)
        finally:
            kill_chains_until_done(future)
        try:
            return future.result()
        except (OSError, RuntimeError, ValueError) as error:
            raise ToolchainError(_describe_failure(scratch_directory, error)) from error


def _describe_failure(directory: Path, error: Exception) -> str:
    """Return the cause of a sampler's `error` and a remedy, from Stan's output in `directory`."""
    # A negative return code is the number of the signal that killed the process.
    signal_match = re.search(r"retcodes=\[[^\]]*?-(\d+)", str(error))
    signal_number = int(signal_match[1]) if signal_match else None
    if (
        signal_number == signal.SIGXFSZ
        or isinstance(error, OSError)
        or shutil.disk_usage(directory).free < MIN_FREE_BYTES
    ):
        reason = getattr(error, "strerror", None) or "No space left"
        return (
            f"Cannot write the chains' output in {directory.parent}: {reason}. "
            "Free some space, or set TMPDIR to another directory."
        )
    if signal_number == signal.SIGKILL:
        return (
            f"A chain was killed by signal {signal_number}, perhaps for lack of memory. "
            "Run again, with fewer --jobs if memory is short."
        )
    outputs = [path.read_text(errors="replace") for path in sorted(directory.glob("*stdout*"))]
    if signal_number is not None:
        # The last line gives the cause of a crash. Earlier exceptions only rejected a proposal.
        last_lines = [text.strip().splitlines()[-1].strip() for text in outputs if text.strip()]
        excerpt = " ".join(dict.fromkeys(last_lines)) or "It printed nothing."
        return f"Stan crashed ({signal.strsignal(signal_number)}): {excerpt}\nRun `rats doctor`."
    lines = [line.strip() for line in ("".join(outputs) or str(error)).splitlines() if line.strip()]
    error_lines = [line for line in lines if re.search("Exception|[Ee]rror|failed", line)]
    excerpt = " ".join(error_lines[-2:] or lines[-1:])
    return f"Stan stopped: {excerpt}\nIf the priors suit the data's units, run `rats doctor`."
