"""Fixtures and process settings that all tests share."""

import os
import shutil
import socket
from functools import cache

import pytest
from matplotlib.figure import Figure

import ratscli
from ratscli.batching import executor, result_cache
from ratscli.common.startup import configure_process
from ratscli.toolchain.processes import count_available_cores
from tests.helpers.machines import Machine
from tests.helpers.studies import ROOT

os.environ["RATS_RANGE_CHECKS"] = "1"  # use Stan programs that check every array index
configure_process()


@pytest.fixture(scope="session")
def cached_fit():
    """`ratscli.fit`, memoized for the whole test run. Its arguments must be hashable."""
    return cache(ratscli.fit)


@pytest.fixture(scope="session")
def rats_fit(cached_fit):
    """The default fit of the bundled rats."""
    return cached_fit()


@pytest.fixture(scope="session")
def mice_fit():
    """The fit of examples/mice.csv, grouped by diet."""
    return ratscli.fit(ROOT / "examples" / "mice.csv", group="diet", control="chow")


@pytest.fixture
def machine(tmp_path):
    """An isolated environment for subprocesses. Its cache, which can be large, is then deleted."""
    environment = Machine(tmp_path)
    yield environment
    shutil.rmtree(environment.cache_directory, ignore_errors=True)


@pytest.fixture
def silent_server():
    """The URL of a conda channel on a local server that listens but never responds."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/conda-forge"


@pytest.fixture
def blank_figures(monkeypatch):
    """Give reports empty figures, for tests of their text. Drawing is the slowest step."""
    monkeypatch.setattr("ratscli.reporting.html.report.draw_pages", lambda *_: [Figure()])


@pytest.fixture(autouse=True)
def serial_worker_pool(monkeypatch):
    """Run `batch` and `power` in this process, unless a test sets `jobs` or `default_worker_pool`.

    Parallel tests already use every core, and each worker process takes a second to start.
    """
    monkeypatch.setattr(executor, "count_available_cores", lambda: 1)


@pytest.fixture
def default_worker_pool(serial_worker_pool, monkeypatch):
    """Undo `serial_worker_pool`, so that `batch` and `power` start one worker for each core."""
    monkeypatch.setattr(executor, "count_available_cores", count_available_cores)


@pytest.fixture(autouse=True)
def isolated_result_cache(tmp_path, monkeypatch):
    """Cache batch results in `tmp_path / "batch"`, apart from other tests' and from the user's.

    Setting RATS_CACHE instead would also move the compiled programs, and force a compilation.
    """
    monkeypatch.setattr(result_cache, "get_cache_directory", lambda: tmp_path)
