"""Install conda-forge packages: `python -m ratscli.toolchain.download PREFIX DOWNLOADS SPEC...`.

This runs as a child process, so that its output can be logged and it can be killed.
"""

import asyncio
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import rattler

from ratscli.toolchain.processes import RETRY_LOG_PREFIX

MAX_ATTEMPTS = 3
STALL_TIMEOUT_SECONDS = 60  # an attempt fails if no bytes arrive for this long
RETRY_DELAY_SECONDS = 3  # multiplied by the number of failed attempts
PARENT_POLL_SECONDS = 0.05  # between checks that the parent process is alive


async def _solve_and_install(
    prefix: Path, download_directory: Path, specs: list[str], use_sharded_index: bool
) -> None:
    """Make one attempt to install the conda packages `specs` into the environment `prefix`."""
    # The client retries an HTTP error status, but not a truncated response body.
    client = rattler.Client.default_client(max_retries=1)
    source_config = rattler.SourceConfig(sharded_enabled=use_sharded_index)
    records = await rattler.solve(
        [os.environ.get("RATS_CHANNEL") or "conda-forge"],
        specs,
        gateway=rattler.Gateway(download_directory / "index", source_config, client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    print(*(record.file_name for record in records), sep="\n", flush=True)
    await rattler.install(
        records, prefix, download_directory / "packages", show_progress=False, client=client
    )


def _count_bytes(*directories: Path) -> int:
    """Return the total size of the files under `directories`."""
    byte_count = 0
    for directory in directories:
        for parent, _, file_names in os.walk(directory):
            with suppress(OSError):  # a file was moved during the walk
                byte_count += sum(Path(parent, name).lstat().st_size for name in file_names)
    return byte_count


async def _wait_with_stall_timeout(task: asyncio.Task, *directories: Path) -> None:
    """Wait for `task`. Cancel it and raise TimeoutError if `directories` stop changing in size.

    rattler's own timeout applies to a whole request, so it would also end a slow download.
    """
    previous_byte_count = _count_bytes(*directories)
    while True:
        await asyncio.wait([task], timeout=STALL_TIMEOUT_SECONDS)
        if task.done():
            return task.result()
        byte_count = _count_bytes(*directories)
        if byte_count == previous_byte_count:
            task.cancel()
            raise TimeoutError(f"nothing arrived for {STALL_TIMEOUT_SECONDS} seconds")
        previous_byte_count = byte_count


async def install_packages(prefix: Path, download_directory: Path, specs: list[str]) -> None:
    """Install the conda packages `specs` into `prefix`, in at most MAX_ATTEMPTS attempts.

    Each attempt reuses the complete packages that earlier attempts or runs left in
    `download_directory`.
    """
    for attempt in range(1, MAX_ATTEMPTS + 1):
        # Some mirrors forbid the sharded index, which is optional.
        task = asyncio.create_task(
            _solve_and_install(prefix, download_directory, specs, use_sharded_index=attempt == 1)
        )
        try:
            await _wait_with_stall_timeout(task, prefix, download_directory)
            return
        except Exception as error:  # rattler's errors have no narrower base class
            if attempt == MAX_ATTEMPTS:
                raise
            print(f"{RETRY_LOG_PREFIX} {' '.join(str(error).split())}", flush=True)
            await asyncio.sleep(RETRY_DELAY_SECONDS * attempt)


def _exit_when_orphaned(parent_pid: int) -> None:
    """Exit once `parent_pid` has died. An orphan would write into the next run's installation."""
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)


def main() -> None:
    """Install the packages named on the command line, and exit with status 1 on failure."""
    threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
    try:
        prefix, download_directory = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
        asyncio.run(install_packages(prefix, download_directory, specs=sys.argv[3:]))
    except Exception as error:
        print(f"Error: {error}", flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down


if __name__ == "__main__":
    main()
