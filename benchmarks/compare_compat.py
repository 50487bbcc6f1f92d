#!/usr/bin/env python3
"""Times one source, peers/gloo.cc, on Gloo and on the compatibility library, and prints Markdown.

Build the target `peers` with -DBUILD_GLOO_COMPAT=ON -DGLOO_ROCM_BUILD_PEERS=ON first.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from compare import GLOO_FUNCTIONS, OURS, SIZES, Case, RunError, compare, gloo_variants, table


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the build directory")
    add("--ranks", type=int, default=2, help="the size of the group")
    add("--transport", choices=["auto", "tcp"], default="auto", help="our links")
    add("--classes", action="store_true", help="time the class-style algorithms, not the function")
    arguments = parser.parse_args()
    case = Case("allreduce", arguments.ranks, arguments.transport)

    def program(name: str) -> tuple[str, ...]:
        path = arguments.build.resolve() / name
        if not path.exists():
            parser.error(f"there is no {name} in {arguments.build}; see --build")
        return (str(path), "--ranks", str(case.ranks))

    # Gloo runs in the fastest of its ways. Ours are all the same, so the first will do.
    def ways(command: tuple[str, ...]) -> list[tuple[str, ...]]:
        functions = set(GLOO_FUNCTIONS[case.collective])
        every = gloo_variants(command, case)
        return [way for way in every if functions.isdisjoint(way) == arguments.classes]

    ours = ("env", f"GLOO_ROCM_TRANSPORT={case.transport}", *program("peer-compat"))
    libraries = {OURS: ways(ours)[:1], "Gloo": ways(program("peer-gloo"))}
    sizes = SIZES.split(", ")
    try:
        print(table(f"{case}: median µs", sizes, compare(libraries, case, sizes, 3, 0.2)))
    except RunError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
