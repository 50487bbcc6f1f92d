"""The time for many local processes to start, sum one number over TCP and exit."""

import socket
import sys
import tempfile
from pathlib import Path

from .lab import Lab
from .processes import Command, run

PROCESSES = 256
DESCRIPTORS = 64
EMPTY = "Empty processes"
STORES = ("File store", "TCP store")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def measure(lab: Lab) -> None:
    def launch(series: str, program: str, store: str = "") -> None:
        spawn = [sys.executable, "-I", str(Path(__file__).with_name("spawn.py"))]
        command: Command = [*spawn, lab.program(program), PROCESSES, DESCRIPTORS, store]
        seconds = run(command, lab.limit, {"GLOO_ROCM_TRANSPORT": "tcp"})
        lab.record.add(series, lab.sizes[0], 1000 * float(seconds))

    lab.record.method = f"median of {lab.runs} runs"
    for _ in range(lab.runs):
        with tempfile.TemporaryDirectory() as directory:
            launch(EMPTY, "gloo-rocm-startup-empty")
            launch("Groups of one", "gloo-rocm-startup")
            launch(STORES[0], "gloo-rocm-startup", Path(directory).as_uri())
            launch(STORES[1], "gloo-rocm-startup", f"tcp://127.0.0.1:{_free_port()}")
