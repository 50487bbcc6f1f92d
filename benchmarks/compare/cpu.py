"""Collectives on host memory, between ranks on this host."""

from collections.abc import Mapping
from dataclasses import dataclass

from . import machine
from .harness import BENCH, Harness
from .interleave import OURS, RunLength, Variant, Variants, run_interleaved
from .peers import GLOO, LOOP, MPI, MPI_TRANSPORTS, SOCKET, gloo_flags, mpirun
from .processes import Command
from .sizes import MIB, Sizes


@dataclass(frozen=True)
class Case:
    transport: str
    collective: str = "allreduce"
    ranks: int = 2
    cores: int = 2
    memory: str = "host"

    @property
    def has_core_for_each(self) -> bool:
        return self.ranks <= self.cores

    def variant(self, harness: Harness, program: str, flags: str = "") -> Variant:
        # In place, MPI needs scratch copies for some other collectives, or moves the result.
        in_place = self.collective in ("allreduce", "broadcast")
        # A root runs ahead, so most calls return at once and a few wait for the backlog.
        statistic = "mean_us" if self.collective == "broadcast" else "median_us"

        def measure(sizes: Sizes, length: RunLength) -> list[float]:
            command = [*self._launch(harness, program), *flags.split(), "--warmup", "1"]
            command += ["--collective", self.collective, "--memory", self.memory]
            command += ["--sizes", ",".join(map(str, sizes))]
            command += ["--timeout", "1s" if length.is_trial else "30s"]
            is_brief = length.is_trial and min(sizes) > MIB
            command += ["--iterations", "3"] if is_brief else ["--time", f"{length.seconds:f}"]
            report = harness.benchmark(command if in_place else [*command, "--out-of-place"])
            return [row[statistic] for row in report["results"]]

        return measure

    def variants(self, harness: Harness, program: str, *lines: str) -> Variants:
        return {flags: self.variant(harness, program, flags) for flags in lines or [""]}

    def _launch(self, harness: Harness, program: str) -> Command:
        command: Command = [harness.program(program)]
        if not self.has_core_for_each:
            command = ["taskset", "-c", ",".join(map(str, machine.cores()[: self.cores])), *command]
        if program != "peer-mpi":
            return [*command, "--ranks", self.ranks]
        has_cores = self.has_core_for_each
        settings = MPI_TRANSPORTS[self.transport]
        return [*mpirun(self.ranks, binds=has_cores, spins=has_cores, **settings), *command]


def against_peers(case: Case, harness: Harness) -> None:
    machine.require_cores(case.cores)
    forms = ["auto", "counts"] if case.collective == "reduce_scatter" else ["auto"]
    libraries = {
        OURS: case.variants(harness, BENCH, f"--transport {case.transport}"),
        MPI: case.variants(harness, "peer-mpi", *(f"--algorithm {form}" for form in forms)),
    }
    if case.collective == "allreduce" and case.has_core_for_each:
        if case.transport == "shm":
            loops = ("--algorithm whole", "--algorithm sharded")
            libraries[LOOP] = case.variants(harness, "peer-loop", *loops)
        elif case.transport == "tcp":
            libraries[GLOO] = case.variants(
                harness, "peer-gloo", *gloo_flags(has_core_for_each=True)
            )
            if case.ranks == 2:
                libraries[SOCKET] = case.variants(harness, "peer-socket")
    run_interleaved(harness, libraries)


def against_itself(flags: Mapping[str, str], harness: Harness) -> None:
    """An allreduce of two ranks, with other flags for each series."""
    case = Case("auto")
    machine.require_cores(case.cores)
    run_interleaved(
        harness, {name: case.variants(harness, BENCH, line) for name, line in flags.items()}
    )
