#!/usr/bin/env python3
"""Times one source, peers/gloo.cc, on Gloo and on the compatibility library, and prints Markdown.

Build the target `peers` with -DBUILD_GLOO_COMPAT=ON -DGLOO_ROCM_BUILD_PEERS=ON first.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from compare import machine, report
from compare.cpu import Case
from compare.experiments import SIZES, Experiment
from compare.harness import Harness
from compare.interleave import OURS, run_interleaved
from compare.peers import GLOO, gloo_flags
from compare.results import Record

SWEEP = tuple(1 << power for power in range(3, 27))  # 8 B to 64 MiB


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the build directory")
    add("--ranks", type=int, default=2, help="the size of the group")
    add("--transport", choices=["auto", "tcp"], default="auto", help="our links")
    add("--classes", action="store_true", help="time the class-style algorithms, not the function")
    add("--sweep", action="store_true", help="time every power of two, not just five sizes")
    arguments = parser.parse_args()
    case = Case(arguments.transport, ranks=arguments.ranks, cores=len(machine.cores()))
    os.environ["GLOO_ROCM_TRANSPORT"] = case.transport
    every = gloo_flags(has_core_for_each=case.has_core_for_each)
    ways = [flags for flags in every if ("class_" in flags) == arguments.classes]

    # Gloo runs its fastest variant. On gloo_rocm all variants are the same, so the first will do.
    def measure(harness: Harness) -> None:
        ours = case.variants(harness, "peer-compat", ways[0])
        run_interleaved(harness, {OURS: ours, GLOO: case.variants(harness, "peer-gloo", *ways)})

    experiment = Experiment(f"Allreduce, {case.ranks} ranks, {case.transport}", measure)
    record = Record("compat", machine.short_name())
    measure(Harness(arguments.build.resolve(), SWEEP if arguments.sweep else SIZES, record))
    if record.failed or record.unavailable:
        sys.exit(1)
    print(report.table(experiment, record, [(GLOO, OURS)]))


if __name__ == "__main__":
    main()
