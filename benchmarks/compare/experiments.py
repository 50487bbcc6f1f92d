"""Everything that can be measured, by name. Each experiment gives one table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import cpu, gpu, idle, links, memory, queued, startup
from .harness import Harness
from .sizes import GIB, KIB, MIB, Sizes

SIZES = (8, 4 * KIB, 64 * KIB, MIB, 64 * MIB)
LARGE = (16 * MIB, 64 * MIB)
MICROSECONDS = "µs"

TRANSPORTS = {"shm": "shared memory", "tcp": "TCP"}
COLLECTIVES = ("broadcast", "allgather", "reduce-scatter", "all-to-all")
HALVES = ("float16", "bfloat16")
THREADS = (2, 4, 8)


@dataclass(frozen=True)
class Experiment:
    title: str
    measure: Callable[[Harness], None]
    sizes: Sizes = SIZES
    unit: str = MICROSECONDS


def _against_peers(collective: str, transport: str, ranks: int, cores: int) -> Experiment:
    group = f"{ranks} ranks" if ranks <= cores else f"{ranks} ranks on {cores} cores"
    case = cpu.Case(transport, collective.replace("-", "_"), ranks, cores)
    title = f"{collective.capitalize()}, {group}, {TRANSPORTS[transport]}"
    return Experiment(title, partial(cpu.against_peers, case))


def _by_type(transport: str) -> Experiment:
    flags = {name: f"--transport {transport} --type {name}" for name in ("float32", *HALVES)}
    title = f"Allreduce by type, 2 ranks, {TRANSPORTS[transport]}"
    return Experiment(title, partial(cpu.against_itself, flags))


EXPERIMENTS = {
    **{
        f"{collective}-{ranks}-{transport}": _against_peers(collective, transport, ranks, cores)
        for collective in ("allreduce", *COLLECTIVES)
        for ranks, cores in ((2, 2), (4, 2), (8, 16))
        if ranks <= cores or collective == "allreduce"
        for transport in TRANSPORTS
    },
    **{f"types-{transport}": _by_type(transport) for transport in TRANSPORTS},
    "streams": Experiment(
        "Allreduce by transport, 2 ranks",
        partial(cpu.against_itself, {name: f"--transport {name}" for name in ("tcp", "uv", "tls")}),
    ),
    "allreduce-2-fabric": Experiment(
        "Allreduce, 2 ranks, libfabric's tcp provider",
        partial(cpu.against_peers, cpu.Case("fabric")),
    ),
    "gpu-kernels": Experiment(
        "GPU kernels, 256 MiB per source", gpu.kernels, (256 * MIB,), "share of a copy's bandwidth"
    ),
    **{
        f"gpu-{dtype}": Experiment(
            f"Allreduce of {dtype} on the GPU, 2 processes",
            partial(gpu.allreduce, dtype),
            (8, MIB, 25 * MIB, 256 * MIB),
        )
        for dtype in HALVES
    },
    **{
        f"queued-{ranks}-threads": Experiment(
            f"Queued allreduce on one GPU, {ranks} threads",
            partial(queued.threads, ranks),
            (*queued.SMALL, *queued.LARGE),
        )
        for ranks in THREADS
    },
    "queued-processes": Experiment(
        "Queued allreduce of bfloat16 on one GPU, 2 processes",
        queued.processes,
        (*queued.SMALL, 256 * MIB),
    ),
    "queued-tcp": Experiment(
        "Queued allreduce of bfloat16 on one GPU, 2 processes, TCP", queued.over_tcp, (256 * MIB,)
    ),
    "host-memory": Experiment(
        "Memory per rank, buffers on the host", memory.on_host, (64 * MIB, 4 * GIB), "MiB"
    ),
    "gpu-memory": Experiment(
        "Memory per rank, buffers on the GPU", memory.on_device, (64 * MIB, 4 * GIB), "MiB"
    ),
    "start-up": Experiment(
        f"Start-up of {startup.PROCESSES} processes with {startup.DESCRIPTORS} descriptors each",
        startup.measure,
        (8,),
        "ms",
    ),
    "idle": Experiment(
        f"Two ranks, idle for {idle.SECONDS} s", idle.measure, (64 * MIB,), "context switches"
    ),
    "gigabit-link": Experiment(
        "Allreduce, 2 hosts of 2 ranks, 1 Gbit/s",
        partial(links.measure, bits_per_second=10**9),
        (*SIZES[:-1], *LARGE),
    ),
    "delayed-link": Experiment(
        "Allreduce, 2 hosts of 2 ranks, 1 ms each way",
        partial(links.measure, delay=0.001),
        (*SIZES[:-1], *LARGE),
    ),
}
