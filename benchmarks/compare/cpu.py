"""Collectives on host memory, between ranks on this host."""

from collections.abc import Mapping
from dataclasses import dataclass

from . import machine
from .lab import BENCH, Lab
from .peers import GLOO, LOOP, MPI, SOCKET, gloo_flags, mpirun
from .processes import Command
from .sizes import MIB, Sizes
from .turns import OURS, Effort, Variant, Variants, take_turns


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

    def variant(self, lab: Lab, program: str, flags: str = "") -> Variant:
        # In place, MPI needs scratch copies for some of the others, or moves their result.
        in_place = self.collective in ("allreduce", "broadcast")
        # A root runs ahead, so most calls return at once and a few wait for all of them.
        statistic = "mean_us" if self.collective == "broadcast" else "median_us"

        def measure(sizes: Sizes, effort: Effort) -> list[float]:
            command = [*self._launch(lab, program), *flags.split(), "--warmup", "1"]
            command += ["--collective", self.collective, "--memory", self.memory]
            command += ["--sizes", ",".join(map(str, sizes))]
            command += ["--timeout", "1s" if effort.is_audition else "30s"]
            is_brief = effort.is_audition and min(sizes) > MIB
            command += ["--iterations", "3"] if is_brief else ["--time", f"{effort.seconds:f}"]
            report = lab.benchmark(command if in_place else [*command, "--out-of-place"])
            return [row[statistic] for row in report["results"]]

        return measure

    def variants(self, lab: Lab, program: str, *lines: str) -> Variants:
        return {flags: self.variant(lab, program, flags) for flags in lines or [""]}

    def _launch(self, lab: Lab, program: str) -> Command:
        command: Command = [lab.program(program)]
        if not self.has_core_for_each:
            command = ["taskset", "-c", ",".join(map(str, machine.cores()[: self.cores])), *command]
        if program != "peer-mpi":
            return [*command, "--ranks", self.ranks]
        btl = "self,vader" if self.transport == "shm" else "self,tcp"
        has_cores = self.has_core_for_each
        return [*mpirun(self.ranks, binds=has_cores, spins=has_cores, btl=btl), *command]


def against_peers(case: Case, lab: Lab) -> None:
    machine.require_cores(case.cores)
    forms = ["auto", "counts"] if case.collective == "reduce_scatter" else ["auto"]
    libraries = {
        OURS: case.variants(lab, BENCH, f"--transport {case.transport}"),
        MPI: case.variants(lab, "peer-mpi", *(f"--algorithm {form}" for form in forms)),
    }
    if case.collective == "allreduce" and case.has_core_for_each:
        if case.transport == "shm":
            loops = ("--algorithm whole", "--algorithm sharded")
            libraries[LOOP] = case.variants(lab, "peer-loop", *loops)
        else:
            libraries[GLOO] = case.variants(lab, "peer-gloo", *gloo_flags(has_core_for_each=True))
            if case.ranks == 2:
                libraries[SOCKET] = case.variants(lab, "peer-socket")
    take_turns(lab, libraries)


def against_itself(flags: Mapping[str, str], lab: Lab) -> None:
    """An allreduce of two ranks, with other flags for each series."""
    case = Case("auto")
    machine.require_cores(case.cores)
    take_turns(lab, {name: case.variants(lab, BENCH, line) for name, line in flags.items()})
