"""How to get the best out of each peer."""

import re
from functools import cache

from .processes import FABRIC_PROVIDER, Command, run

MPI = "Open MPI"
GLOO = "Gloo"
SOCKET = "Bare socket"
LOOP = "Bare loop"

# Allreduces for several hosts that Open MPI does not choose by itself. In 4.1, only the simple form
# of `han` survives a large call in place.
MPI_IN_TWO_LEVELS = "--mca coll_han_priority 100 --mca coll_han_use_simple_allreduce 1"
MPI_RING = "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 4"

# Open MPI's settings for each of our transports. Version 4 and version 5 name the provider apart.
MPI_TRANSPORTS = {
    "shm": {"btl": "self,vader"},
    "tcp": {"btl": "self,tcp"},
    "fabric": {
        "btl": "self",
        "pml": "cm",
        "mtl": "ofi",
        "mtl_ofi_provider_include": FABRIC_PROVIDER,
        "opal_common_ofi_provider_include": FABRIC_PROVIDER,
    },
}


@cache
def _launcher_takes_loopback() -> bool:
    """From Open MPI 5, mpirun refuses loopback if the host has any other interface.

    On one host, though, mpirun has no other launcher to talk to.
    """
    return re.search(r"\) [1-4]\.", run(["mpirun", "--version"], limit=30)) is not None


def mpirun(ranks: int, *, binds: bool, spins: bool, **settings: str) -> Command:
    command: list[str | int] = ["mpirun", "--allow-run-as-root", "-n", ranks]
    if binds:
        command += ["--use-hwthread-cpus", "--map-by", "core", "--bind-to", "hwthread"]
    else:
        command += ["--oversubscribe", "--bind-to", "none"]
    defaults = {
        "pml": "ob1",
        "btl_tcp_if_include": "lo",
        "mpi_yield_when_idle": "0" if spins else "1",
    }
    if _launcher_takes_loopback():
        defaults["oob_tcp_if_include"] = "lo"
    for name, value in (defaults | settings).items():
        command += ["--mca", name, value]
    return command


def gloo_flags(*, has_core_for_each: bool) -> list[str]:
    """Gloo's allreduces. Gloo's thread may want its own core; without the thread, a rank spins."""
    classes = ["class_ring", "class_chunked", "class_halving", "class_bcube"]
    lines = [f"--algorithm {name}" for name in ["function", "function_bcube", *classes]]
    if has_core_for_each:
        lines += [f"{line} --no-bind" for line in lines]
        lines += [f"--algorithm {name}_polling" for name in classes]
    return lines
