#!/usr/bin/env python3
"""Runs gloo-rocm-bench and its peers in turns, and prints the times and ratios as Markdown.

Build with -DBUILD_BENCHMARK=ON -DGLOO_ROCM_BUILD_PEERS=ON first. All traffic stays on loopback.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = tuple[str, ...]

OURS = "gloo_rocm"
SIZES = "8 B, 4 KiB, 64 KiB, 1 MiB, 64 MiB"
IN_PLACE = ("allreduce", "broadcast")
COLLECTIVES = (
    *IN_PLACE,
    "reduce",
    "allgather",
    "reduce_scatter",
    "all_to_all",
    "gather",
    "scatter",
)
ROOTED = ("broadcast", "reduce", "gather", "scatter")
GLOO_FUNCTIONS = {"allreduce": ["function", "function_bcube"], "broadcast": ["function"]}
GLOO_CLASSES = {
    "allreduce": ["class_ring", "class_chunked", "class_halving", "class_bcube"],
    "broadcast": ["class_one_to_all"],
}


class RunError(Exception):
    """A benchmark program failed, hung or got a wrong result."""


@dataclass(frozen=True)
class Case:
    """What one table compares."""

    collective: str
    ranks: int
    transport: str

    def __str__(self) -> str:
        return f"{self.collective}, {self.ranks} ranks, {self.transport}"

    @property
    def statistic(self) -> str:
        # Senders run ahead, so most of these calls return at once and a few wait for all of them.
        return "mean" if self.collective in ROOTED else "median"

    @property
    def flags(self) -> Command:
        # In place, MPI needs scratch copies for some of the others, or moves their result.
        placement = () if self.collective in IN_PLACE else ("--out-of-place",)
        return ("--collective", self.collective, "--memory", "host", *placement)

    @property
    def has_core_for_each(self) -> bool:
        return self.ranks <= len(os.sched_getaffinity(0))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def mpirun(case: Case) -> Command:
    settings = {
        "pml": "ob1",
        "btl": "self,vader" if case.transport == "shm" else "self,tcp",
        "btl_tcp_if_include": "lo",
        "oob_tcp_if_include": "lo",
    }
    command = ["mpirun", "--allow-run-as-root", "-n", str(case.ranks)]
    if case.has_core_for_each:
        command += ["--use-hwthread-cpus", "--map-by", "core", "--bind-to", "hwthread"]
    else:
        command += ["--oversubscribe", "--bind-to", "none"]
        settings["mpi_yield_when_idle"] = "1"
    for name, value in settings.items():
        command += ["--mca", name, value]
    return tuple(command)


def gloo_variants(program: Command, case: Case) -> list[Command]:
    # Gloo's thread may want a core of its own. Without that thread, a rank spins.
    bindings: list[Command] = [(), ("--no-bind",)] if case.has_core_for_each else [()]
    classes = GLOO_CLASSES[case.collective]
    variants = [
        ("--algorithm", name, *binding)
        for name in GLOO_FUNCTIONS[case.collective] + classes
        for binding in bindings
    ]
    if case.has_core_for_each:
        variants += [("--algorithm", f"{name}_polling") for name in classes]
    return [(*program, *variant) for variant in variants]


def contenders(build: Path, case: Case, mpi_only: bool) -> dict[str, list[Command]]:
    """The ways to run each library that was built and that suits the case."""

    def local(program: str) -> Command:
        return (str(build / program), "--ranks", str(case.ranks))

    found = {OURS: [(*local("gloo-rocm-bench"), "--transport", case.transport)]}

    def add(name: str, program: str, variants: list[Command]) -> None:
        if shutil.which(build / program) and shutil.which(variants[0][0]):
            found[name] = variants
        else:
            note(f"Leaving out {name}: {build / program} or its launcher is missing.")

    mpi = (*mpirun(case), str(build / "peer-mpi"))
    forms = ["auto", "counts"] if case.collective == "reduce_scatter" else ["auto"]
    add("Open MPI", "peer-mpi", [(*mpi, "--algorithm", form) for form in forms])
    if mpi_only or case.collective not in IN_PLACE:
        return found
    if case.transport == "tcp":
        add("Gloo", "peer-gloo", gloo_variants(local("peer-gloo"), case))
        if case.ranks == 2 and case.has_core_for_each:
            add("Bare socket", "peer-socket", [local("peer-socket")])
    elif case.has_core_for_each:
        loops = [(*local("peer-loop"), "--algorithm", name) for name in ("whole", "sharded")]
        add("Bare loop", "peer-loop", loops if case.collective == "allreduce" else loops[:1])
    return found


def measure(command: Command, case: Case, size: str, *effort: str) -> float:
    """Microseconds per call in one run."""
    line = (*command, *case.flags, "--sizes", size, *effort, "--json")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    run = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise RunError(f"{shlex.join(line)} failed:\n{run.stderr.strip()}")
    return float(json.loads(run.stdout)["results"][0][f"{case.statistic}_us"])


def fastest_first(variants: list[Command], case: Case, size: str, seconds: float) -> list[Command]:
    """The variants that get through a short trial. Some of Gloo's deadlock on large buffers."""
    if len(variants) == 1:
        return variants
    times: dict[Command, float] = {}
    effort = ("--time", f"{seconds / 4:f}", "--warmup", "1", "--timeout", "1s")
    for variant in variants:
        try:
            times[variant] = measure(variant, case, size, *effort)
        except RunError as error:
            note(f"  passing over: {error}")
    if not times:
        raise RunError(f"every variant of {variants[0][0]} failed at {size}")
    ranking = sorted(times, key=times.__getitem__)
    note(f"  fastest: {shlex.join(ranking[0])}")
    return ranking


def measure_first(ranking: list[Command], case: Case, size: str, seconds: float) -> float:
    """Runs the first variant. One that fails after all leaves the ranking for the next."""
    while True:
        try:
            return measure(ranking[0], case, size, "--time", f"{seconds:f}", "--timeout", "30s")
        except RunError as error:
            if len(ranking) == 1:
                raise
            note(f"  passing over: {error}")
            del ranking[0]


def compare(
    libraries: dict[str, list[Command]], case: Case, sizes: Sequence[str], runs: int, seconds: float
) -> dict[str, list[float]]:
    """Each library's median over the runs, for each size."""
    medians = defaultdict(list)
    for size in sizes:
        note(f"{case}, {size}")
        rankings = {
            name: fastest_first(ways, case, size, seconds) for name, ways in libraries.items()
        }
        times = defaultdict(list)
        for _ in range(runs):
            for name, ranking in rankings.items():
                times[name].append(measure_first(ranking, case, size, seconds))
        for name, samples in times.items():
            medians[name].append(statistics.median(samples))
    return medians


def table(title: str, sizes: Sequence[str], times: dict[str, list[float]]) -> str:
    """The times, and then each peer's time divided by ours."""
    rows = [[title, *sizes, "Least", "Geometric mean"], ["---", *["---:"] * (len(sizes) + 2)]]
    for name, values in times.items():
        rows.append([name, *(f"{time:,.{2 if time < 100 else 0}f}" for time in values), "", ""])
    for name, values in times.items():
        if name != OURS:
            ratios = [theirs / ours for theirs, ours in zip(values, times[OURS], strict=True)]
            ratios += [min(ratios), statistics.geometric_mean(ratios)]
            rows.append([f"{name} / {OURS}", *(f"{ratio:.2f}" for ratio in ratios)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def collective_named(text: str) -> str:
    """The name as gloo-rocm-bench prints it, whatever the case and the separators."""

    def bare(name: str) -> str:
        return name.lower().replace("-", "").replace("_", "").strip(", ")

    return next((name for name in COLLECTIVES if bare(name) == bare(text)), text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the build directory")
    add("--ranks", type=int, nargs="+", default=[2], help="group sizes")
    add("--transport", nargs="+", choices=["shm", "tcp"], default=["shm", "tcp"], help="links")
    add(
        "--collective",
        nargs="+",
        type=collective_named,
        choices=COLLECTIVES,
        default=["allreduce"],
        help="calls",
    )
    add("--mpi-only", action="store_true", help="leave out the other peers")
    add("--sizes", default=SIZES, help="single sizes, separated by commas")
    add("--runs", type=int, default=3, help="runs to take the median of")
    add("--time", type=float, default=0.2, help="seconds per run")
    arguments = parser.parse_args()
    arguments.build = arguments.build.resolve()
    arguments.sizes = [size.strip() for size in arguments.sizes.split(",") if size.strip()]
    if not arguments.sizes or any(":" in size for size in arguments.sizes):
        parser.error("--sizes takes single sizes, such as 8,4K")
    if arguments.runs < 3 or min(arguments.ranks) < 2 or arguments.time < 0.001:
        parser.error("a comparison takes at least 3 runs, 2 ranks and 0.001 seconds")
    if not (arguments.build / "gloo-rocm-bench").exists():
        parser.error(f"there is no gloo-rocm-bench in {arguments.build}; see --build")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cases = [
        Case(collective, ranks, transport)
        for collective in arguments.collective
        for ranks in arguments.ranks
        for transport in arguments.transport
    ]
    try:
        for case in cases:
            libraries = contenders(arguments.build, case, arguments.mpi_only)
            times = compare(libraries, case, arguments.sizes, arguments.runs, arguments.time)
            print(table(f"{case}: {case.statistic} µs", arguments.sizes, times), flush=True)
    except RunError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
