"""The time for many local processes to start, sum one number over TCP and exit."""

import socket
import sys
import tempfile
from pathlib import Path

from .harness import Harness
from .processes import Command, run

PROCESSES = 256
DESCRIPTORS = 64
EMPTY = "Empty processes"
STORES = ("File store", "TCP store")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def measure(harness: Harness) -> None:
    def launch(series: str, program: str, store: str = "") -> None:
        spawn = [sys.executable, "-I", str(Path(__file__).with_name("spawn.py"))]
        command: Command = [*spawn, harness.program(program), PROCESSES, DESCRIPTORS, store]
        seconds = run(command, harness.limit, {"GLOO_ROCM_TRANSPORT": "tcp"})
        harness.record.add(series, harness.sizes[0], 1000 * float(seconds))

    harness.record.method = f"median of {harness.runs} runs"
    for _ in range(harness.runs):
        with tempfile.TemporaryDirectory() as directory:
            launch(EMPTY, "gloo-rocm-startup-empty")
            launch("Groups of one", "gloo-rocm-startup")
            launch(STORES[0], "gloo-rocm-startup", Path(directory).as_uri())
            launch(STORES[1], "gloo-rocm-startup", f"tcp://127.0.0.1:{_free_port()}")
