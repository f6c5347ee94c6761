"""Evaluation of a compiled Stan program's log density at given points, without gradients.

cmdstanpy generates quantities only from a fit that it ran, so this module runs the executable.
"""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import stanio

from ratscli.common.arrays import Floats, Ints
from ratscli.sampling.workspace import Workspace

DRAWS_PER_PATH = 50  # of Pathfinder
MAX_SHARD_COUNT = 64  # of one evaluation; this many Stan seeds are reserved for each user seed
# By default glibc returns large matrices to the system after each point, which takes a third of
# the run time.
_MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def parse_stan_variables(table: pd.DataFrame) -> dict[str, Floats]:
    """Return an array [row, ...] for each variable in `table`, which has Stan's CSV columns."""
    header = stanio.parse_header(",".join(table.columns))
    return stanio.stan_variables(header, table.to_numpy(dtype=float))


@dataclass(frozen=True)
class DensityEvaluator:
    """Runs Pathfinder and generate_quantities of a Stan program on the data in `workspace`."""

    executable: Path
    workspace: Workspace
    job_count: int  # the maximum number of concurrent processes; no result depends on it

    def _run_method(self, output_stem: str, seed: int, *method_arguments: str) -> pd.DataFrame:
        """Run one CmdStan method and return its output, which it writes to `output_stem`.csv.

        Raise RuntimeError with the exit status, in cmdstanpy's format, if the process fails.
        """
        output_path = self.workspace.directory / f"{output_stem}.csv"
        command = [
            str(self.executable),
            *method_arguments,
            *("random", f"seed={seed}"),
            *("data", f"file={self.workspace.data_path}"),
            *("output", f"file={output_path}", "sig_figs=12"),
        ]
        environment = {**_MALLOC_ENVIRONMENT, **os.environ}
        with output_path.with_suffix(".stdout").open("w") as log:
            process = subprocess.run(command, stdout=log, stderr=log, env=environment, check=False)
        if process.returncode:
            raise RuntimeError(f"retcodes=[{process.returncode}]")
        # The copy consolidates the columns into one block, which is faster to index.
        return pd.read_csv(output_path, comment="#", skipinitialspace=True, dtype=float).copy()

    def run_pathfinder(self, path_count: int, seed: int) -> list[pd.DataFrame]:
        """Return, for each of `path_count` random initial points, draws around the mode it reaches.

        Each table has DRAWS_PER_PATH rows. Raise RuntimeError if any path fails.
        """
        method_arguments = (
            "pathfinder",
            f"num_draws={DRAWS_PER_PATH}",
            "num_elbo_draws=4",
            "max_lbfgs_iters=100",
            "tol_obj=0.01",
            "psis_resample=false",
            "calculate_lp=false",
        )

        def run_paths(path_indices: Ints) -> pd.DataFrame:
            """Run consecutive paths in one process, which reads the data once. Ids seed them."""
            path_arguments = f"num_paths={len(path_indices)}", f"id={path_indices[0] + 1}"
            output_stem = f"paths-{path_indices[0]}"
            return self._run_method(output_stem, seed, *method_arguments, *path_arguments)

        batches = np.array_split(range(path_count), min(self.job_count, path_count))
        with ThreadPoolExecutor(self.job_count) as pool:
            table = pd.concat(pool.map(run_paths, batches))
        if len(table) < path_count * DRAWS_PER_PATH:
            raise RuntimeError(f"At least one of Pathfinder's {path_count} paths failed.")
        first_rows = range(0, len(table), DRAWS_PER_PATH)
        return [table[first_row : first_row + DRAWS_PER_PATH] for first_row in first_rows]

    def read_cmdstan_version(self) -> str:
        """Return "major.minor" from the header of the output of an earlier `run_pathfinder`."""
        with (self.workspace.directory / "paths-0.csv").open() as file:
            return ".".join(file.readline().split("=")[1].strip() for _ in range(2))

    def generate_quantities(
        self, columns: Sequence[str], points: Floats, shard_count: int, seed: int, label: str
    ) -> pd.DataFrame:
        """Return a row of generated quantities for each of `points`, with NaN where Stan fails.

        `points` is [point, parameter], and `columns` has the Stan CSV name of each parameter.
        The points are split among `shard_count` processes. `label` names the progress bar.
        """
        directory = self.workspace.directory
        for stale_output in directory.glob("values-*"):
            stale_output.write_bytes(b"")  # otherwise its lines would count as progress
        self.workspace.begin_stage(label, "values-*.csv", len(points))

        def evaluate_shard(shard_index: int, shard_points: Floats) -> pd.DataFrame:
            """Return the generated quantities at `shard_points`, from one run of the program."""
            input_path = directory / f"points-{shard_index}.csv"
            with input_path.open("wb") as file:
                file.write(f"{','.join(columns)}\n".encode())
                options = pyarrow.csv.WriteOptions(include_header=False)
                pyarrow.csv.write_csv(pa.table([*shard_points.T], columns), file, options)
            # generate_quantities ignores the chain id, so each shard needs a distinct seed.
            shard_seed = (MAX_SHARD_COUNT * seed + shard_index) % 2**31
            method_arguments = "generate_quantities", f"fitted_params={input_path}"
            return self._run_method(f"values-{shard_index}", shard_seed, *method_arguments)

        shards = np.array_split(points, shard_count)
        with ThreadPoolExecutor(self.job_count) as pool:
            tables = pool.map(evaluate_shard, range(shard_count), shards)
            return pd.concat(tables, ignore_index=True)
