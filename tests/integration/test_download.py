"""Downloading packages from a mirror that returns errors, truncates responses and stalls."""

import hashlib
import io
import json
import sys
import tarfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.helpers.machines import wait_for_output, wait_until
from tests.helpers.marks import mark_slow

SHORT_TIMEOUT_DOWNLOADER = (
    "from ratscli.toolchain import download; download.STALL_TIMEOUT_SECONDS = 3; download.main()"
)


class Package(NamedTuple):
    archive: bytes
    record: dict  # its entry in repodata.json


def build_package(name, dependencies, files):
    """Return the conda package `name`, which installs `files`, a dict of paths to their text."""
    index = {"name": name, "version": "2.39", "build": "0", "build_number": 0}
    index |= {"depends": dependencies, "subdir": "noarch", "noarch": "generic"}
    members = {"info/index.json": json.dumps(index), "info/files": "\n".join(files), **files}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as tar_file:
        for path, text in members.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            tar_file.addfile(member, io.BytesIO(text.encode()))
    archive = buffer.getvalue()
    record = index | {"size": len(archive), "sha256": hashlib.sha256(archive).hexdigest()}
    return Package(archive, record)


# One package has every file that rats checks for, so that a partial installation looks complete.
TOOL_FILES = {
    "bin/c++": "",
    "bin/cmdstan/bin/stanc": "",
    "bin/cmdstan/makefile": "CMDSTAN_VERSION := 2.39.0",
    # This make "compiles" each program to a copy of itself, which does nothing when run.
    "bin/make": '#!/bin/sh\nfor arg; do [ ! -e "$arg.stan" ] || cp "$0" "$arg"; done\n',
}
PACKAGES = {
    "cmdstan-2.39-0.tar.bz2": build_package("cmdstan", ["compiler"], {"cmdstan.txt": "cmdstan"}),
    "compiler-2.39-0.tar.bz2": build_package("compiler", [], TOOL_FILES),
}


class MirrorHandler(BaseHTTPRequestHandler):
    """Serves PACKAGES. Each request for the cmdstan package consumes one of `server.faults`.

    A fault is an HTTP error status, "truncate" or "stall".
    """

    def do_GET(self):
        server, file_name = self.server, self.path.rpartition("/")[2]
        server.request_counts[file_name.partition("-")[0]] += 1
        fault = server.faults.pop(0) if file_name.startswith("cmdstan") and server.faults else None
        if file_name == "repodata.json":
            records = {name: package.record for name, package in PACKAGES.items()}
            body = json.dumps({"packages": records if "noarch" in self.path else {}}).encode()
        elif file_name in PACKAGES and not isinstance(fault, int):
            body = PACKAGES[file_name].archive
        else:
            self.send_error(fault or (403 if "shards" in file_name else 404))
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20] if fault else body)
        if fault == "stall":
            server.shutdown_event.wait()

    def do_HEAD(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(machine):
    """A local conda channel, from which `machine` downloads."""
    machine.without_retry_delay()
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.request_counts = Counter()
        server.faults = []
        server.shutdown_event = threading.Event()
        machine.env["RATS_CHANNEL"] = f"http://127.0.0.1:{server.server_port}/forge"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown_event.set()
        server.shutdown()


def run_downloader(machine, expected_status=0):
    """Install the cmdstan package into the directory `prefix`, and return the output."""
    command = [sys.executable, "-c", SHORT_TIMEOUT_DOWNLOADER]
    return machine.run("prefix", "downloads", "cmdstan", command=command, status=expected_status)


@pytest.mark.parametrize("fault", [mark_slow(503), "truncate", mark_slow("stall")])
def test_download_is_retried_after_one_fault(fault, machine, mirror):
    mirror.faults = [fault]
    run_downloader(machine)
    assert (machine.directory / "prefix" / "cmdstan.txt").read_text() == "cmdstan"
    assert mirror.request_counts["cmdstan"] > 1


@pytest.mark.slow
def test_download_fails_if_the_mirror_always_stalls(machine, mirror):
    mirror.faults = ["stall"] * 100
    assert "Error: nothing arrived" in run_downloader(machine, expected_status=1)


@pytest.mark.slow
def test_failed_install_keeps_the_downloaded_packages(machine, mirror):
    mirror.faults = ["truncate"] * 100
    output = machine.run("setup", status=1)
    # The last attempt's error is reported, not the first attempt's forbidden sharded index.
    assert "cmdstan-2.39" in output
    mirror.faults = []
    request_count = mirror.request_counts["compiler"]
    assert "Ready" in machine.run("setup")
    assert mirror.request_counts["compiler"] == request_count


def test_only_one_concurrent_run_reinstalls_after_a_killed_install(machine, mirror):
    mirror.faults = ["stall"]
    prefix = machine.cache_directory / "toolchain"
    process = machine.start("setup")
    wait_until(
        lambda: not mirror.faults and all((prefix / path).exists() for path in TOOL_FILES), process
    )
    process.kill()
    process.communicate()
    processes = [machine.start("setup") for _ in range(3)]
    output = "".join(map(wait_for_output, processes))
    assert [output.count(text) for text in ("Fetching CmdStan", "Compiling", "Ready")] == [1, 1, 3]
    assert (prefix / "cmdstan.txt").is_file()
