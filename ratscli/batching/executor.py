"""Run many fits through one interface: in this process, in local processes or on a Dask cluster."""

import logging
import multiprocessing.resource_tracker
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import loky
import loky.backend.resource_tracker
from tqdm import tqdm

from ratscli.common.errors import InputError, RatsError
from ratscli.common.progress import create_progress_bar, suppress_progress
from ratscli.common.startup import configure_process
from ratscli.toolchain.compilation import ensure_executables, get_program_path
from ratscli.toolchain.directories import create_scratch_directory
from ratscli.toolchain.processes import count_available_cores

CONNECT_TIMEOUT_SECONDS = 10  # for a Dask scheduler to answer
WORKER_TIMEOUT_SECONDS = 60  # for a Dask cluster with no workers to gain one
IDLE_TIMEOUT_SECONDS = 30  # after which an idle local worker exits, even if its parent was killed
RESULT_POLL_SECONDS = 0.2  # between progress updates while no task finishes


class WorkerPool:
    """Runs tasks one at a time in this process. The base class of the parallel pools.

    For one job, a worker process would only add its startup time. The task count does not advance
    during a fit, so a long fit shows its own progress bar.
    """

    def __init__(self) -> None:
        self._compiled_programs: set[str] = set()

    def ensure_compiled(self, program: str) -> None:
        """Compile the Stan program named `program`, unless it is cached.

        Compiling in the parent process shows its status, and lets a failure end the whole run.
        """
        if program not in self._compiled_programs:
            ensure_executables([get_program_path(program)])
            self._compiled_programs.add(program)

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], task_count: int, label: str
    ) -> Iterator[tuple[int, Result]]:
        """Yield (task index, `function(task)`) for each of `tasks`, in order of completion.

        `tasks` is consumed lazily, so few are in memory at once. A progress bar named `label`
        counts up to `task_count`.
        """
        with create_progress_bar(label, task_count) as bar:
            for task_index, result in self._iter_results(function, tasks, bar):
                yield task_index, result
                bar.update()

    def _iter_results[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], bar: tqdm
    ) -> Iterator[tuple[int, Result]]:
        """Yield (task index, result) pairs. A parallel pool refreshes `bar` while it waits."""
        return enumerate(map(function, tasks))


class ExecutorPool(WorkerPool):
    """Runs tasks on `executor`, with at most twice `slot_count` of them submitted at once."""

    def __init__(self, executor: Executor, slot_count: int) -> None:
        super().__init__()
        self._executor = executor
        self._max_pending_count = 2 * slot_count

    def _iter_results[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], bar: tqdm
    ) -> Iterator[tuple[int, Result]]:
        """Yield each task's index and result as it ends, submitting `tasks` a few at a time."""
        unsubmitted = enumerate(tasks)
        pending_indices: dict[Future, int] = {}
        while True:
            free_count = self._max_pending_count - len(pending_indices)
            for task_index, task in islice(unsubmitted, free_count):
                # Submitting may start workers. They inherit the mask, so Ctrl-C cannot make them
                # print a traceback; this process kills them instead.
                with _block_signal(signal.SIGINT):
                    future = self._executor.submit(_run_without_progress, function, task)
                pending_indices[future] = task_index
            if not pending_indices:
                return
            for future in wait(pending_indices, RESULT_POLL_SECONDS, FIRST_COMPLETED).done:
                yield pending_indices.pop(future), future.result()
            bar.update(0)
            self._require_worker()

    def _require_worker(self) -> None:
        """Do nothing: a local executor raises BrokenExecutor itself when it loses a worker."""


class DaskPool(ExecutorPool):
    """Runs tasks on the cluster to which the Dask `client` is connected."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._require_worker()
        super().__init__(client.get_executor(pure=False), 2 * sum(client.nthreads().values()))

    def ensure_compiled(self, program: str) -> None:
        """Do nothing: each Dask worker compiles programs into its own cache."""

    def _require_worker(self) -> None:
        """Raise TimeoutError if the cluster stays without workers. Dask would wait forever."""
        self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)


def _run_without_progress[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    with suppress_progress():
        return function(task)


def open_worker_pool(
    jobs: int | None = None, scheduler: str | None = None
) -> AbstractContextManager[WorkerPool]:
    """Return a context manager that provides a worker pool, and shuts it down on exit.

    If `scheduler` is an address, the pool is that Dask cluster. Otherwise it runs `jobs` tasks at
    a time on this machine: by default, one for each core.
    """
    if scheduler:
        return _open_dask_pool(scheduler)
    process_count = jobs or count_available_cores()
    return _open_process_pool(process_count) if process_count > 1 else nullcontext(WorkerPool())


@contextmanager
def _open_process_pool(process_count: int) -> Iterator[WorkerPool]:
    """Yield a pool of `process_count` local processes. Raise RatsError if one is killed.

    A small fit is mostly Python, so threads would not run in parallel. loky, unlike the standard
    process pool, does not run the user's script again in each worker.
    """
    _start_resource_trackers()
    with create_scratch_directory() as scratch_directory:
        executor = loky.ProcessPoolExecutor(
            process_count,
            timeout=IDLE_TIMEOUT_SECONDS,
            initializer=configure_process,
            env={"TMPDIR": str(scratch_directory)},  # a killed worker cannot remove its own files
        )
        try:
            yield ExecutorPool(executor, process_count)
        except BrokenExecutor as error:
            raise RatsError(
                "A worker was killed, perhaps for lack of memory. Run again, with fewer --jobs."
            ) from error
        finally:
            executor.shutdown(kill_workers=True)  # no result is awaited any more


def _start_resource_trackers() -> None:
    """Start the processes, Python's and loky's, that free leftover semaphores after this one exits.

    Their stderr is discarded, because they warn of each semaphore that they free. They start with
    SIGHUP blocked, so that they outlive a closed terminal.
    """
    with _block_signal(signal.SIGHUP), Path(os.devnull).open("wb") as null_device:
        saved_stderr = os.dup(2)
        try:
            os.dup2(null_device.fileno(), 2)
            multiprocessing.resource_tracker.ensure_running()
            loky.backend.resource_tracker.ensure_running()
        finally:
            os.dup2(saved_stderr, 2)
            os.close(saved_stderr)


@contextmanager
def _block_signal(signal_number: signal.Signals) -> Iterator[None]:
    """Block `signal_number` within this context, and permanently in processes started in it."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal_number])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def _open_dask_pool(address: str) -> Iterator[WorkerPool]:
    """Yield a pool on the Dask scheduler at `address`. Raise RatsError if the cluster is lost."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise InputError("--scheduler needs Dask. Install rats with its [cluster] extra.") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RatsError(f"No Dask scheduler answers at {address}. Check the address.") from error

    # These libraries log a traceback for each failure that the one message below reports.
    with _disable_loggers("distributed", "distributed.client", "tornado", "asyncio"), client:
        try:
            yield DaskPool(client)
        except Exception as error:
            # Once its scheduler is gone, a client raises errors of many classes.
            is_scheduler_lost = isinstance(error, CommClosedError) or client.status != "running"
            is_worker_lost = isinstance(error, TimeoutError | KilledWorker | CancelledError)
            if not (is_scheduler_lost or is_worker_lost):
                raise
            raise RatsError(
                f"The Dask cluster at {address} has no workers left, or its scheduler is gone. "
                "Check its logs, and run again: a batch keeps the fits that finished."
            ) from error


@contextmanager
def _disable_loggers(*names: str) -> Iterator[None]:
    """Discard all records of the loggers called `names` within this context."""
    previous_levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in previous_levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in previous_levels.items():
            logger.setLevel(level)
