"""Exit on SIGINT, SIGTERM or SIGHUP, after killing child processes and removing scratch paths."""

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

_CREATION_EVENTS = {"subprocess.Popen", "_posixsubprocess.fork_exec", "os.mkdir"}
_MAX_REMOVAL_ATTEMPTS = 10  # per directory, in which another thread may still be creating files
_scratch_paths: set[Path] = set()
_is_exiting = False


def install_signal_handlers() -> None:
    """Make SIGINT, SIGTERM and SIGHUP end this process silently, with status 128 + the signal.

    A signal that is already ignored, as under nohup, stays ignored. Only the command line calls
    this: a script keeps its own handlers, and `finally` blocks clean up after KeyboardInterrupt.
    """
    sys.addaudithook(_handle_audit_event)
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _exit_on_signal)


@contextmanager
def remove_on_signal(path: Path) -> Iterator[None]:
    """Remove the file or directory `path` if a signal ends the process within this context.

    Directories that `tempfile` creates are removed without this.
    """
    _scratch_paths.add(path)
    try:
        yield
    finally:
        _scratch_paths.discard(path)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Record temporary directories. During the exit, forbid new processes and directories."""
    if event == "tempfile.mkdtemp":  # includes cmdstanpy's, whose atexit hook os._exit skips
        _scratch_paths.add(Path(arguments[0]))
    elif _is_exiting and event in _CREATION_EVENTS:  # as when a thread starts the next chain
        raise InterruptedError(f"{event} is forbidden while the process exits")


def _exit_on_signal(signal_number: int, frame: FrameType | None) -> None:
    """Clean up and exit. An exception could be swallowed, or crash an extension as it loads."""
    global _is_exiting
    if _is_exiting:
        return
    _is_exiting = True
    try:
        for descriptor in (1, 2):  # other threads must not report the failures that follow
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        _kill_descendants()
        for path in _scratch_paths.copy():
            _remove_path(path)
    finally:
        os._exit(128 + signal_number)  # flushes nothing, so a full pipe cannot block it


def _kill_descendants() -> None:
    """Kill every descendant except the resource trackers, which free semaphores and then exit."""
    import psutil  # here, so that `rats --help` does not wait for it

    # Suspend all of them first: a child started just before its parent's death would be missed.
    visited, suspended = set[psutil.Process](), []
    while unvisited := set(psutil.Process().children(recursive=True)) - visited:
        visited |= unvisited
        for process in unvisited:
            with suppress(psutil.Error):
                if "resource_tracker import main" not in " ".join(process.cmdline()):
                    process.suspend()
                    suspended.append(process)
    for process in suspended:
        with suppress(psutil.Error):
            process.kill()


def _remove_path(path: Path) -> None:
    """Remove the file or directory `path`, ignoring errors."""
    with suppress(OSError):
        path.unlink()
    for _ in range(_MAX_REMOVAL_ATTEMPTS):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
