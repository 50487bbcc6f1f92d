"""Allreduces between two hosts of two ranks each, over a slow or a delayed link."""

import shlex
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import machine
from .harness import BENCH, Harness
from .interleave import OURS, RunLength, Variant, run_interleaved
from .network import INTERFACE, Host, two_hosts
from .peers import GLOO, MPI, MPI_IN_TWO_LEVELS, MPI_RING, gloo_flags, mpirun
from .processes import Child, Command, RunError
from .sizes import MIB, Sizes, format_size

RANKS = 4
IDEAL = "The link's limit"


@dataclass(frozen=True)
class Cluster:
    harness: Harness
    hosts: tuple[Host, Host]
    bits_per_second: int

    def variant(self, series: str, flags: str = "") -> Variant:
        """For Open MPI the flags are mpirun's."""

        def measure(sizes: Sizes, length: RunLength) -> list[float]:
            return [self._measure(series, flags, size, length) for size in sizes]

        return measure

    def _measure(self, series: str, flags: str, size: int, length: RunLength) -> float:
        """Each size has a launch of its own, so that the link's counters count only that size."""
        calls = "1" if length.is_trial else "3"
        line = ["--sizes", str(size), "--memory", "host", "--warmup", "1", "--json"]
        line += ["--iterations", calls] if size > MIB else ["--time", f"{length.seconds:f}"]
        line += ["--timeout", "3s", "--no-check"] if length.is_trial else ["--timeout", "30s"]
        before = [host.bytes_sent() for host in self.hosts]
        with tempfile.TemporaryDirectory() as directory:
            if series == MPI:
                output = self._run_mpi(Path(directory), flags.split(), line)
            else:
                program = self.harness.program(BENCH if series == OURS else "peer-gloo")
                output = self._run_ranks(Path(directory), [program, *flags.split(), *line])
        sent = [host.bytes_sent() - old for host, old in zip(self.hosts, before, strict=True)]
        report = self.harness.read_report(output)
        time = float(report["results"][0]["mean_us"])
        per_call = traffic_per_call(report, sent)
        if not length.is_trial and size == max(self.harness.sizes) > MIB:
            note = f"sends {per_call / size:.2f} times the buffer each way at {format_size(size)}"
            if self.bits_per_second:
                note += (
                    f", which fills {8e6 * per_call / time / self.bits_per_second:.0%} of the link"
                )
            self.harness.record.notes[series] = note
        return time

    def _run_ranks(self, directory: Path, command: Command) -> str:
        job = {"WORLD_SIZE": str(RANKS), "GLOO_SOCKET_IFNAME": INTERFACE}
        with ExitStack() as stack:
            ranks = []
            for rank in range(RANKS):
                line = [
                    *self.hosts[2 * rank // RANKS].enter,
                    *command,
                    "--store",
                    directory.as_uri(),
                ]
                child = Child(line, self.harness.limit, job | {"RANK": str(rank)})
                ranks.append(stack.enter_context(child))
            return "".join(child.finish() for child in ranks)

    def _run_mpi(self, directory: Path, flags: Command, line: Command) -> str:
        near, far = self.hosts
        # This stands in for ssh, whose first argument is the host.
        agent = directory / "agent"
        agent.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(far.enter)} sh -c "$*"\n')
        agent.chmod(0o700)
        launcher = mpirun(
            RANKS,
            binds=False,
            spins=len(machine.cores()) >= RANKS,
            btl="self,vader,tcp",
            btl_tcp_if_include=INTERFACE,
            oob_tcp_if_include=INTERFACE,
            plm_rsh_agent=str(agent),
            # Two daemons on one kernel can crash when they share their topology.
            rtc="^hwloc",
        )
        slots = ",".join(f"{host.address}:{RANKS // 2}" for host in self.hosts)
        command = [*launcher, *flags, "--host", slots, self.harness.program("peer-mpi"), *line]
        with Child([*near.enter, *command], self.harness.limit) as job:
            return job.finish()


def traffic_per_call(report: Any, sent: list[int]) -> float:
    """The bytes in the busier direction. Fails if data can have bypassed the link."""
    if report["settings"]["hosts"] != 2:
        raise RunError(f"the ranks saw {report['settings']['hosts']} hosts, not 2")
    row = report["results"][0]
    calls: int = report["settings"]["warmup"] + row["iterations"] + report["settings"]["check"]
    if min(sent) < calls * row["bytes"]:
        raise RunError(
            f"only {min(sent)} bytes crossed the link in {calls} calls of {row['bytes']}"
        )
    return max(sent) / calls


def measure(harness: Harness, *, bits_per_second: int = 0, delay: float = 0) -> None:
    with two_hosts(bits_per_second=bits_per_second, delay=delay) as hosts:
        cluster = Cluster(harness, hosts, bits_per_second)
        lines = {
            OURS: [""],
            MPI: ["", MPI_IN_TWO_LEVELS, MPI_RING],
            GLOO: gloo_flags(has_core_for_each=len(machine.cores()) > RANKS),
        }
        libraries = {
            name: {
                flags: cluster.variant(name, flags) for flags in each if "--no-bind" not in flags
            }
            for name, each in lines.items()
        }
        run_interleaved(harness, libraries)
    if bits_per_second:
        # No allreduce can do with less than one buffer each way. The shaper lets small calls burst.
        for size in (size for size in harness.sizes if size > MIB):
            harness.record.add(IDEAL, size, 8e6 * size / bits_per_second)
