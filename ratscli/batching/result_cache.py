"""A cache of the rows of finished batch fits, so that a rerun fits only what has changed."""

import hashlib
import json
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ratscli.common.checksum import strip_checksum
from ratscli.common.errors import RatsError
from ratscli.common.files import write_with_checksum
from ratscli.common.options import FitOptions
from ratscli.data.study import Study
from ratscli.model.model import Model
from ratscli.storage.schema import serialize_value
from ratscli.toolchain.compilation import STAN_DIRECTORY
from ratscli.toolchain.directories import get_cache_directory

MAX_AGE_SECONDS = 30 * 24 * 3600
Rows = list[dict[str, Any]]


class ResultCache:
    """One file for each key. Creating the cache deletes the files older than MAX_AGE_SECONDS."""

    def __init__(self) -> None:
        self.directory = get_cache_directory() / "batch"
        with suppress(OSError):  # a read-only cache only costs time
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in self.directory.iterdir():
                if time.time() - path.stat().st_mtime > MAX_AGE_SECONDS:
                    path.unlink()

    def get(self, key: str) -> Rows | None:
        """Return the rows stored under `key`, or None if they are absent or damaged."""
        try:
            content = strip_checksum((self.directory / key).read_bytes(), "")
        except OSError:
            return None
        return json.loads(content) if content else None

    def store(self, key: str, rows: Rows) -> None:
        """Store `rows` under `key`, if the cache can be written."""
        with suppress(RatsError):
            write_with_checksum(self.directory / key, json.dumps(rows).encode())


def compute_cache_key(study: Study, model: Model, options: FitOptions) -> str:
    """Return a hash of all that the fit of `model` to `study` depends on, including the code."""
    metadata = (
        serialize_value(model),
        {name: value for name, value in options.items() if name != "jobs"},
        study.names,
        study.groups,
        study.notes,
        study.left_out,
        study.deaths,
        [factor.name for factor in study.unused_factors],
        [*study.subjects],
    )
    digest = hashlib.sha256(_hash_code() + repr(metadata).encode())
    arrays = [factor.codes for factor in (*study.clusters, *study.unused_factors)]
    arrays.append(pd.util.hash_pandas_object(study.covariates).to_numpy())
    for array in (*arrays, study.subject_group, study.subject, study.time, study.response):
        digest.update(array.tobytes())
    return digest.hexdigest()


@cache
def _hash_code() -> bytes:
    """Return a hash of this package's Python and Stan sources, and of its numerical libraries."""
    sources = sorted([*Path(__file__).parents[1].rglob("*.py"), *STAN_DIRECTORY.rglob("*.stan")])
    versions = " ".join(map(version, ("numpy", "arviz-stats"))).encode()
    return hashlib.sha256(versions + b"".join(path.read_bytes() for path in sources)).digest()
