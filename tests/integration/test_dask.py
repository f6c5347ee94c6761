"""Batches on a Dask cluster that loses a worker or its scheduler."""

import socket
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import ratscli
from ratscli.batching import result_cache
from ratscli.cli import main
from tests.helpers.machines import wait_for_output, wait_until
from tests.helpers.studies import COLUMN_OPTIONS, LINEAR_VARIANT, simulate_lines

SHORT_TIMEOUT_CLI = (
    "from ratscli import cli; from ratscli.batching import executor;"
    "executor.WORKER_TIMEOUT_SECONDS = 3; cli.main()"
)


class Cluster:
    """A local Dask scheduler and its workers, each in a process that a test can kill."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            free_port = listener.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{free_port}"
        self.processes = []
        self.scheduler = self._start_process(
            "scheduler", f"--port={free_port}", "--dashboard-address=127.0.0.1:0"
        )

    def _start_process(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
        command += ["--no-dashboard", "--host=127.0.0.1"]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def start_workers(self, worker_count):
        """Return the processes of `worker_count` new workers, once they have connected."""
        from distributed import Client

        worker_processes = [
            self._start_process("worker", self.address, "--nthreads=1", "--no-nanny")
            for _ in range(worker_count)
        ]
        with Client(self.address, timeout=120) as client:
            client.wait_for_workers(worker_count, timeout=120)
        return worker_processes


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def assert_batch_reports_loss(process_to_kill, cluster, machine, monkeypatch):
    """Kill `process_to_kill` during a batch, which must print one error and keep finished fits."""
    frame, data_path = simulate_lines(1, 80, range(4)), machine.directory / "a.csv"
    frame.assign(part=frame["id"].str[1:].astype(int) // 8).to_csv(data_path)
    options = "--subject id --time t --response y --by part --variant birats-mvn"
    arguments = ["batch", str(data_path), *options.split()]
    command = [sys.executable, "-c", SHORT_TIMEOUT_CLI]
    batch_process = machine.start(*arguments, "--scheduler", cluster.address, command=command)
    wait_until(lambda: any(machine.cache_directory.glob("batch/[!.]*")), batch_process)

    process_to_kill.kill()
    output = wait_for_output(batch_process, expected_status=1)
    messages = [line for line in output.splitlines() if not line.startswith("Fitting")]
    assert len(messages) == 1, output
    assert "no workers left, or its scheduler is gone" in messages[0]

    monkeypatch.setattr(result_cache, "get_cache_directory", lambda: machine.cache_directory)
    rerun = CliRunner().invoke(main, arguments)
    assert rerun.exit_code == 0, rerun.output
    assert "Reused" in rerun.stderr


@pytest.mark.slow
def test_batch_survives_one_lost_worker_and_reports_losing_the_last(cluster, machine, monkeypatch):
    frames = [simulate_lines(seed, 10, range(5)) for seed in range(6)]
    first_worker, last_worker = cluster.start_workers(2)
    with pytest.MonkeyPatch.context() as patch:
        # No result is cached, so both batches fit every study.
        patch.setattr(result_cache, "write_with_checksum", lambda *_: None)
        expected = ratscli.batch(frames, **COLUMN_OPTIONS, **LINEAR_VARIANT)
        # The worker is killed as soon as the first result arrives.
        patch.setattr(result_cache, "write_with_checksum", lambda *_: first_worker.kill())
        actual = ratscli.batch(
            frames, scheduler=cluster.address, **COLUMN_OPTIONS, **LINEAR_VARIANT
        )
    assert first_worker.poll() is not None
    pd.testing.assert_frame_equal(actual, expected)
    assert_batch_reports_loss(last_worker, cluster, machine, monkeypatch)


@pytest.mark.slow
def test_batch_reports_a_lost_scheduler(cluster, machine, monkeypatch):
    cluster.start_workers(1)
    assert_batch_reports_loss(cluster.scheduler, cluster, machine, monkeypatch)
