"""The cache directory, which holds the toolchain and compiled programs, and scratch directories."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ratscli.common.errors import ToolchainError
from ratscli.common.progress import print_status

FALLBACK_PARENT_DIRECTORY = Path("/var/tmp")


def is_safe_unquoted(path: Path) -> bool:
    """Return whether make, the linker and CmdStan's arguments all accept `path` unquoted."""
    return re.fullmatch(r"[\w./+@-]+", str(path), re.ASCII) is not None


def get_cache_directory() -> Path:
    """Return $RATS_CACHE, or else the user's cache directory for rats.

    The toolchain cannot work under a path with spaces, commas or accents. For such a $RATS_CACHE,
    raise ToolchainError; for such a default, return /var/tmp/rats-UID instead.
    """
    configured_path = os.environ.get("RATS_CACHE")
    directory = Path(configured_path or platformdirs.user_cache_path("rats")).resolve()
    if is_safe_unquoted(directory):
        return directory
    if configured_path:
        raise ToolchainError(
            f"CmdStan cannot work under RATS_CACHE={directory}. "
            "Choose a directory with no spaces, commas or accents in its path."
        )
    return _ensure_fallback_directory()


def _ensure_fallback_directory() -> Path:
    """Return /var/tmp/rats-UID, created if needed. Raise ToolchainError unless it is private."""
    directory = FALLBACK_PARENT_DIRECTORY / f"rats-{os.getuid()}"
    directory.mkdir(mode=0o700, exist_ok=True)
    metadata = directory.lstat()
    # Programs are run from here, so no other user may own it or be able to write to it.
    if directory.is_symlink() or metadata.st_uid != os.getuid() or metadata.st_mode & 0o077:
        raise ToolchainError(
            f"{directory} is not private to you. Set RATS_CACHE to a directory of your own "
            "with no spaces, commas or accents in its path."
        )
    return directory


def get_scratch_prefix() -> str:
    """Return the prefix of the names of this process's scratch directories."""
    return f"rats-run-{os.getpid()}-"


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a new temporary directory whose path CmdStan accepts, and remove it on exit."""
    parent = Path(tempfile.gettempdir())
    if "," in str(parent):  # CmdStan splits its file arguments at commas
        parent = _ensure_fallback_directory()
    with tempfile.TemporaryDirectory(prefix=get_scratch_prefix(), dir=parent) as directory:
        yield Path(directory)


@contextmanager
def lock_cache(job_name: str) -> Iterator[Path]:
    """Hold the cache's lock for `job_name`, "install" or "compile", and yield that job's log path.

    Wait if another process holds the lock. An OSError within the context is raised again as
    ToolchainError.
    """
    log_directory = get_cache_directory() / "logs"
    try:
        log_directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(log_directory / f"{job_name}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            print_status(f"Waiting for another rats to finish with {job_name}.")
            lock.acquire()
        try:
            yield log_directory / f"{job_name}.log"
        finally:
            lock.release()
    except OSError as error:
        raise ToolchainError(
            f"Cannot write to the cache at {get_cache_directory()}: {error.strerror}. "
            "Set RATS_CACHE to a writable directory with 2 GB free."
        ) from error
