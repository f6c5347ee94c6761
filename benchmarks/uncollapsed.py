"""`python -m benchmarks.uncollapsed DATA OUTPUT WARMUP DRAWS`: the peer called "plain Stan".

It samples the Birats model with the subject effects as parameters, and writes the same output as
peers.R: raw doubles, as [chain, parameter, draw].
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ratscli.sampling.nuts import run_nuts
from ratscli.sampling.settings import SamplerSettings
from ratscli.sampling.workspace import run_sampler
from ratscli.toolchain.compilation import ensure_executable

PROGRAM_PATH = Path(__file__).with_suffix(".stan")
CHAIN_COUNT = 2  # all in parallel


def sample_parameters(frame: pd.DataFrame, warmup_count: int, draw_count: int) -> np.ndarray:
    """Fit the `rat`, `day` and `weight` of `frame`. Return draws as [chain, parameter, draw].

    The parameters are the mean intercept and slope, their SDs and correlation, and sigma.
    """
    subject_indices, subject_labels = pd.factorize(frame["rat"])
    data = {
        "N": len(frame),
        "J": len(subject_labels),
        "id": subject_indices + 1,
        "t": frame["day"] - frame["day"].unique().mean(),
        "y": frame["weight"],
    }
    settings = SamplerSettings(CHAIN_COUNT, draw_count, warmup_count, use_dense_metric=False)
    sampler = partial(run_nuts, ensure_executable(PROGRAM_PATH), settings, CHAIN_COUNT)
    variables = run_sampler(sampler, data).variables
    sds = np.sqrt(np.diagonal(variables["Sigma"], axis1=1, axis2=2))
    correlation = variables["Sigma"][:, 0, 1] / sds.prod(1)
    draws = np.column_stack([variables["mu"], sds, correlation, variables["tau"] ** -0.5])
    return draws.reshape(CHAIN_COUNT, draw_count, -1).mT


def main() -> None:
    data_path, output_path, warmup_count, draw_count = sys.argv[1:]
    draws = sample_parameters(pd.read_csv(data_path), int(warmup_count), int(draw_count))
    draws.tofile(output_path)


if __name__ == "__main__":
    main()
