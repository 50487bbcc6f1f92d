#!/usr/bin/env python3
"""Checks the direction of includes in a source tree: scripts/check_includes.py [root].

docs/architecture.md describes the layers. There are no exceptions to them.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. A folder may include itself and the layers before it.
LAYERS = [
    "include",
    "support",
    "transport",
    "control",
    "rendezvous",
    "gloo_rocm/plan",
    "gloo_rocm/reduce",
    "gloo_rocm/core",
    "gloo_rocm/fault",
    "gloo_rocm/status",
    "gloo_rocm/group",
    "gloo_rocm/p2p",
    "gloo_rocm/stream",
    "gloo_rocm/engine",
    "gloo_rocm/hip",
    "gloo_rocm",
]

# Algorithms and arithmetic know nothing of each other or of I/O. Clients use the public API.
CLIENTS = ["benchmarks", "compat", "examples", "python", "rccl"]
GENERIC_ONLY = ["gloo_rocm/plan", "gloo_rocm/reduce", *CLIENTS]
GENERIC = ["include", "support"]

# The only folders of the library that may see an optional dependency.
DEPENDENCIES: dict[str, str | tuple[str, ...]] = {
    "openssl/": "transport/tls/",
    "rdma/": "transport/fabric/",
    "uv.h": "transport/uv/",
    "hiredis/": "rendezvous/stores/",
    "hip/": "gloo_rocm/hip/",
    "cuda": "gloo_rocm/hip/",
    "mpi.h": ("gloo_rocm/mpi/", "include/gloo_rocm/mpi.h"),
}

INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def folder_of(path: str) -> str | None:
    """The layer or client that a file belongs to."""
    folders = [folder for folder in LAYERS + GENERIC_ONLY if path.startswith(folder + "/")]
    return max(folders, key=len, default=None)


def may_include(source: str | None, target: str | None) -> bool:
    if source in GENERIC_ONLY:
        return target == source or target in GENERIC
    return source in LAYERS and target in LAYERS[: LAYERS.index(source) + 1]


def find_faults(root: Path) -> Iterator[str]:
    files = sorted(
        path.relative_to(root).as_posix()
        for top in {folder.split("/")[0] for folder in LAYERS + GENERIC_ONLY}
        for path in (root / top).rglob("*")
        if path.suffix in (".h", ".c", ".cc", ".hip")
    )
    graph: dict[str, list[str]] = {}
    for file in files:
        graph[file] = []
        for name in INCLUDE.findall((root / file).read_text(encoding="utf-8")):
            places = [root / "include", root, (root / file).parent]
            # Anywhere else, <gloo/...> is the real Gloo.
            places += [root / "compat/include"] if file.startswith("compat/") else []
            found = [place / name for place in places if (place / name).is_file()]
            if found and found[0] != root / file:
                target = found[0].resolve().relative_to(root).as_posix()
                graph[file].append(target)
                if not may_include(folder_of(file), folder_of(target)):
                    yield f"{file} must not include {target}"
            elif folder_of(file) in LAYERS:
                for prefix, home in DEPENDENCIES.items():
                    if name.startswith(prefix) and not file.startswith(home):
                        yield f"{file} must not include <{name}>"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "these files include each other: " + ", ".join(error.args[1])


if __name__ == "__main__":
    top = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1]).resolve()
    sys.exit("\n".join(find_faults(top)) or None)
