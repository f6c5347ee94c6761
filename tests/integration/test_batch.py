"""`batch`, with its result cache and its worker pools."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.batching.executor import open_worker_pool
from ratscli.batching.result_cache import ResultCache
from tests.helpers.studies import COLUMN_OPTIONS, LINEAR_VARIANT, fit_frame, simulate_lines

TIMES = np.array([0, 2, 4, 6, 8])


def get_statuses(table):
    """Return the status of each fit in the batch result `table`."""
    return table.drop_duplicates("fit")["status"].tolist()


def test_batch_with_the_default_workers_matches_single_fits(default_worker_pool):
    frames = [simulate_lines(seed, 8, TIMES) for seed in (1, 2)]
    table = ratscli.batch(frames, **COLUMN_OPTIONS, **LINEAR_VARIANT)
    expected = pd.concat(fit_frame(frame).table for frame in frames)
    assert table["median"].tolist() == expected["median"].tolist()


@pytest.mark.slow
def test_batch_continues_after_invalid_input_and_refits_only_changed_files(tmp_path, monkeypatch):
    paths = [tmp_path / f"{name}.csv" for name in "abc"]
    for seed, path in enumerate(paths):
        simulate_lines(seed, 10, TIMES).to_csv(path, index=False)
    unchanged_path, empty_path, changed_path = paths
    empty_path.write_text("")
    first_table = ratscli.batch(paths, **COLUMN_OPTIONS)
    assert get_statuses(first_table) == ["ok", "refused", "ok"]
    assert first_table["mean"][0] == ratscli.fit(unchanged_path, **COLUMN_OPTIONS).table["mean"][0]

    stored_means, original_store = [], ResultCache.store

    def record_and_store(cache, key, rows):
        stored_means.append(rows[0]["mean"])
        original_store(cache, key, rows)

    monkeypatch.setattr(ResultCache, "store", record_and_store)
    simulate_lines(9, 10, TIMES).to_csv(changed_path, index=False)
    second_table = ratscli.batch(paths, **COLUMN_OPTIONS)
    assert stored_means == [second_table.groupby("fit")["mean"].first()[str(changed_path)]]
    pd.testing.assert_frame_equal(first_table[:8], second_table[:8])


def test_corrupt_cache_entry_is_refitted(tmp_path):
    frames = [simulate_lines(1, 8, range(4))]
    expected = ratscli.batch(frames, **COLUMN_OPTIONS, **LINEAR_VARIANT, jobs=1)
    (entry_path,) = (tmp_path / "batch").iterdir()
    original = entry_path.read_bytes()
    corrupted = original.replace(b'"mean": 5', b'"mean": 6')
    assert corrupted != original
    entry_path.write_bytes(corrupted)
    assert ratscli.batch(frames, **COLUMN_OPTIONS, **LINEAR_VARIANT, jobs=1).equals(expected)


@pytest.mark.slow
def test_batch_splits_by_column_and_by_response():
    frame = simulate_lines(2, 18, TIMES)
    table = ratscli.batch([frame], responses=["y", "dose"], by="sex", subject="id", time="t")
    assert table["fit"].unique().tolist() == ["y: sex F", "y: sex M", "dose: sex F", "dose: sex M"]
    assert table["mean"][0] == fit_frame(frame.query("sex == 'F'"), variant="auto").table["mean"][0]


def test_batch_rejects_a_second_response_that_selects_the_same_columns():
    wide = simulate_lines(3, 8, TIMES).pivot(index="id", columns="t", values="y").add_prefix("D")
    table = ratscli.batch([wide.reset_index()], responses=["weight", "volume"])
    assert get_statuses(table) == ["ok", "refused"]


@pytest.mark.skipif(os.process_cpu_count() == 1, reason="with one core, no worker is started")
def test_default_pool_runs_tasks_in_a_worker_process(default_worker_pool):
    with open_worker_pool() as pool:
        ((_, process_id),) = pool.map(lambda _: os.getpid(), [None], 1, "Fitting")
    assert process_id != os.getpid()


def test_signal_interrupts_a_running_task_in_the_serial_pool(request):
    completed_tasks = []

    def run_task(task):
        signal.raise_signal(signal.SIGUSR1)
        completed_tasks.append(task)

    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, previous_handler))
    with pytest.raises(KeyboardInterrupt), open_worker_pool(1) as pool:
        list(pool.map(run_task, [1], 1, "Fitting"))
    assert not completed_tasks
