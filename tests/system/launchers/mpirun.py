"""Runs a program under one MPI's real mpirun, on loopback, as any user and on any number of cores.

Usage: mpirun.py openmpi|mpich RANKS PROGRAM [ARGUMENT...]
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

SKIPPED = 77

# What `mpirun --version` says, and the Debian package.
IDENTITIES = {"openmpi": ("open-mpi.org", "openmpi-bin"), "mpich": ("HYDRA", "mpich")}

FLAGS = {
    "openmpi": ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["-iface", "lo"],
}

# Each MPI ignores the other's variables. The caller's own values win.
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Otherwise ending a failed job takes two seconds more.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "HYDRA_LAUNCHER": "fork",
    "UCX_TLS": "self,sm",
    # UCX would intercept the calls that map memory, which crashes the thread sanitizer.
    "UCX_MEM_EVENTS": "no",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    # The search for GPUs and displays takes longer than the tests do.
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci",
}

# For a program that initialises MPI. No suppression can name Open MPI's own leaks, which are in
# plug-ins that it has unloaded by then, so the same code is checked for leaks under MPICH alone.
MPICH_LEAKS = Path(__file__).resolve().with_name("mpich_leaks.txt")
LEAKS = {
    "openmpi": {"LSAN_OPTIONS": "detect_leaks=0"},
    "mpich": {"LSAN_OPTIONS": f"suppressions='{MPICH_LEAKS}':print_suppressions=0"},
}


def version_of(path):
    return subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout


def find(mpi):
    """The path of that MPI's mpirun, or None. Debian gives each a name of its own."""
    if path := shutil.which(f"mpirun.{mpi}"):
        return path
    path = shutil.which("mpirun")
    return path if path and IDENTITIES[mpi][0] in version_of(path) else None


def absence(mpi):
    return f"the mpirun of {mpi} was not found (Debian: {IDENTITIES[mpi][1]})"


def command(mpi, ranks):
    """What to put before a program. It needs LOOPBACK in its environment."""
    words = [find(mpi), *FLAGS[mpi], "-n", str(ranks)]
    # From Open MPI 5 the launcher refuses loopback if the host has any other interface. On one
    # host, though, it has no other launcher to talk to.
    if mpi == "openmpi" and re.search(r"\) [1-4]\.", version_of(words[0])):
        words += ["--mca", "oob_tcp_if_include", "lo"]
    return words


if __name__ == "__main__":
    _, mpi, ranks, *program = sys.argv
    if not find(mpi):
        print(f"Skipped: {absence(mpi)}")
        sys.exit(SKIPPED)
    words = command(mpi, ranks) + program
    os.execve(words[0], words, LOOPBACK | LEAKS[mpi] | dict(os.environ))
