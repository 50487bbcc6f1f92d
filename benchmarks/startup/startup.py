#!/usr/bin/env python3
"""Times a job of many local processes that start, sum one number over TCP and exit.

The jobs take turns with as many empty processes, which is what the ratios refer to. Build with
-DBUILD_BENCHMARK=ON first. All traffic stays on loopback.
"""

from __future__ import annotations

import argparse
import os
import resource
import signal
import socket
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

EMPTY = "empty processes"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def launch(program: Path, size: int, store: str, *, are_alone: bool = False) -> float:
    """The seconds from the launch of the first process to the exit of the last."""
    shared = {name: text for name, text in os.environ.items() if not name.startswith("GLOO_")} | {
        "WORLD_SIZE": str(size),
        "GLOO_ROCM_STORE": store,
        "GLOO_ROCM_TIMEOUT": "60s",
        "GLOO_ROCM_TRANSPORT": "tcp",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    environments = [shared | {"RANK": str(rank)} for rank in range(size)]
    if are_alone:
        environments = [shared | {"RANK": "0", "WORLD_SIZE": "1"}] * size
    running: dict[int, int] = {}
    start = time.perf_counter()
    try:
        # Unlike subprocess, this adds next to nothing to the time of the empty processes.
        for rank, environment in enumerate(environments):
            running[os.posix_spawn(program, (program,), environment)] = rank
        while running:
            pid, status = os.wait()
            rank = running.pop(pid)
            if code := os.waitstatus_to_exitcode(status):
                sys.exit(f"rank {rank} of {program.name} ended with status {code} in {store}")
        return time.perf_counter() - start
    finally:
        for pid in running:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("-n", "--processes", type=positive, default=256)
    parser.add_argument("--rounds", type=positive, default=7)
    parser.add_argument("--descriptors", type=positive, default=64, help="each process's limit")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    job = arguments.build / "gloo-rocm-startup"
    empty = arguments.build / "gloo-rocm-startup-empty"
    for program in (job, empty):
        if not program.is_file():
            sys.exit(f"{program} is missing. Build it with -DBUILD_BENCHMARK=ON.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (arguments.descriptors, arguments.descriptors))

    times: dict[str, list[float]] = defaultdict(list)
    size = arguments.processes
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as directory:
            times[EMPTY].append(launch(empty, size, Path(directory).as_uri()))
            times["groups of one"].append(launch(job, size, "", are_alone=True))
            times["file store"].append(launch(job, size, Path(directory).as_uri()))
            times["tcp store"].append(launch(job, size, f"tcp://127.0.0.1:{free_port()}"))

    print(f"{size} processes, {arguments.descriptors} descriptors each, {arguments.rounds} rounds")
    print("\n| | Median (ms) | Least | Most | Ratio |\n|---|---:|---:|---:|---:|")
    for name, seconds in times.items():
        median = statistics.median(seconds)
        cells = " | ".join(f"{1000 * each:.0f}" for each in (median, min(seconds), max(seconds)))
        print(f"| {name} | {cells} | {median / statistics.median(times[EMPTY]):.1f} |")


if __name__ == "__main__":
    main()
