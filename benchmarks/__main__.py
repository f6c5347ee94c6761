"""`python -m benchmarks [NAME ...]`: run the named benchmarks, by default all, and print tables."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    backends,
    batches,
    clusters,
    compilation,
    curves,
    default,
    options,
    peers,
    scale,
    variants,
)
from benchmarks.targets import Metrics, print_targets

# Each takes a scratch directory, and returns any metrics that have a target.
BENCHMARKS: dict[str, Callable[[Path], Metrics | None]] = {
    "peers": peers.run_benchmark,
    "curves": curves.run_benchmark,
    "default": default.run_benchmark,
    "backends": backends.run_benchmark,
    "clusters": clusters.run_benchmark,
    "variants": variants.run_benchmark,
    "batches": batches.run_benchmark,
    "compilation": compilation.run_benchmark,
    "options": options.run_benchmark,
    "scale": scale.run_benchmark,
}


def main() -> None:
    metrics: Metrics = {}
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            print(f"\n## {name}\n", flush=True)
            metrics |= BENCHMARKS[name](Path(directory)) or {}
    if metrics:
        print("\n## targets\n")
        print_targets(metrics)


if __name__ == "__main__":
    main()
