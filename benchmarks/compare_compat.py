#!/usr/bin/env python3
"""Times programs that are written for Gloo on Gloo and on the compatibility library, as Markdown.

Build the target `peers` with -DBUILD_GLOO_COMPAT=ON -DGLOO_ROCM_BUILD_PEERS=ON first.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from compare import machine, report
from compare.cpu import Case
from compare.experiments import SIZES, Experiment
from compare.harness import Harness
from compare.interleave import OURS, RunLength, Variants, run_interleaved
from compare.peers import GLOO, gloo_flags
from compare.processes import Child
from compare.results import Record
from compare.sizes import Sizes

SWEEP = tuple(1 << power for power in range(3, 27))  # 8 B to 64 MiB
PATTERNS = ["same_tag", "new_tag", "workers", "buckets", "ping_pong"]  # Of peers/gloo_patterns.cc
CLASSES = "classes"


def pattern_on(harness: Harness, program: str, pattern: str, ranks: int) -> Variants:
    def measure(sizes: Sizes, length: RunLength) -> list[float]:
        with tempfile.TemporaryDirectory() as store, ExitStack() as stack:
            path, rest = harness.program(program), (ranks, store, f"{length.seconds:f}")
            children = [
                stack.enter_context(Child([path, pattern, rank, *rest, *sizes], harness.limit))
                for rank in range(ranks)
            ]
            outputs = [child.finish() for child in children]
        return [float(line) for line in outputs[0].split()]

    return {pattern: measure}


def libraries(harness: Harness, case: Case, pattern: str) -> dict[str, Variants]:
    if pattern != CLASSES:
        programs = {OURS: "peer-patterns-compat", GLOO: "peer-patterns-gloo"}
        return {
            name: pattern_on(harness, program, pattern, case.ranks)
            for name, program in programs.items()
        }
    # Gloo runs its fastest class. On gloo_rocm all classes are the same, so the first will do.
    every = gloo_flags(has_core_for_each=case.has_core_for_each)
    ways = [flags for flags in every if "class_" in flags]
    return {
        OURS: case.variants(harness, "peer-compat", ways[0]),
        GLOO: case.variants(harness, "peer-gloo", *ways),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    choices = [*PATTERNS, CLASSES]
    add("--build", type=Path, default=Path("build"), help="the build directory")
    add("--ranks", type=int, default=2, help="the size of the group; ping_pong needs 2")
    add("--transport", choices=["auto", "tcp"], default="auto", help="our links")
    add("--patterns", nargs="+", choices=choices, default=choices, help="the calls to time")
    add("--sweep", action="store_true", help="time every power of two, not just five sizes")
    arguments = parser.parse_args()
    case = Case(arguments.transport, ranks=arguments.ranks, cores=len(machine.cores()))
    os.environ["GLOO_ROCM_TRANSPORT"] = case.transport

    for pattern in arguments.patterns:
        if pattern == "ping_pong" and case.ranks != 2:
            continue

        def measure(harness: Harness, pattern: str = pattern) -> None:
            run_interleaved(harness, libraries(harness, case, pattern))

        experiment = Experiment(f"{pattern}, {case.ranks} ranks, {case.transport}", measure)
        record = Record("compat", machine.short_name())
        measure(Harness(arguments.build.resolve(), SWEEP if arguments.sweep else SIZES, record))
        if record.failed or record.unavailable:
            sys.exit(1)
        print(report.table(experiment, record, [(GLOO, OURS)]), flush=True)


if __name__ == "__main__":
    main()
