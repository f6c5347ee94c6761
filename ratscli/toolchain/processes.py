"""Run child processes, and kill them when an exception such as KeyboardInterrupt ends the wait."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

import psutil

from ratscli.common.progress import create_progress_bar
from ratscli.toolchain.directories import get_scratch_prefix

RETRY_LOG_PREFIX = "Trying again, after:"  # marks a logged error that did not end the job
PROGRESS_POLL_SECONDS = 0.2  # between updates of a command's elapsed time
KILL_POLL_SECONDS = 0.02  # between searches for chains to kill
MAX_EXCERPT_LENGTH = 300  # characters of a log that an error message quotes
_MESSAGES_BY_LOG_PATTERN = {
    r"no space left|quota exceeded|file too large": "The disk is full. Free 2 GB",
    r"killed signal|out of memory|cannot allocate": "Memory ran out. Free 5 GB",
    r"read-only file|permission denied": "A directory is read-only. Make it writable",
}


def count_available_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def run_with_log(
    command: Sequence[str], log_path: Path, label: str, environment: Mapping[str, str]
) -> bool:
    """Run `command` in `environment` with its output in `log_path`. Return whether it succeeded.

    A progress bar named `label` shows the elapsed time. The command has its own process group,
    which is killed on return or on an exception, so that none of its descendants is left.
    """
    with log_path.open("w") as log_file, create_progress_bar(label) as bar:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
        try:
            while process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(PROGRESS_POLL_SECONDS)
                bar.update(0)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return process.returncode == 0


def describe_logged_failure(log_path: Path, default_remedy: str) -> str:
    """Return a message with the cause of the failure in `log_path`, a remedy, and that path.

    If the cause is not a known one, quote the log's first error line and give `default_remedy`.
    """
    text = re.sub(f"(?m)^{RETRY_LOG_PREFIX}.*\n", "", log_path.read_text(errors="replace"))
    for pattern, message in _MESSAGES_BY_LOG_PATTERN.items():
        if re.search(pattern, text, re.IGNORECASE):
            return f"{message} and run again. Log: {log_path}"
    lines = text.strip().splitlines() or ["no output"]
    error_lines = [line for line in lines if re.search(r"error\b|not found", line, re.IGNORECASE)]
    excerpt = error_lines[0] if error_lines else lines[-1]
    return f"{excerpt.strip()[:MAX_EXCERPT_LENGTH]}\n{default_remedy} Log: {log_path}"


def kill_chains_until_done(future: Future) -> None:
    """Cancel the sampler's `future`, or kill this process's chains until `future` is done.

    One pass is not enough, because the sampler starts a queued chain when another ends. A chain is
    a child process whose arguments name one of this process's scratch directories.
    """
    if future.cancel():
        return
    while wait([future], KILL_POLL_SECONDS).not_done:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if get_scratch_prefix() in " ".join(child.cmdline()):
                    child.kill()
