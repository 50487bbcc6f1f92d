"""What the library is meant to reach."""

from dataclasses import dataclass

from . import idle, memory, queued, startup
from .experiments import COLLECTIVES, HALVES, LARGE, THREADS, TRANSPORTS
from .gpu import NCCL, OURS_ON_TCP, TORCH_GLOO, kernel_series
from .interleave import OURS
from .links import IDEAL
from .peers import GLOO, MPI, SOCKET
from .sizes import GIB, MIB, Sizes


@dataclass(frozen=True)
class Target:
    """Bounds on the values of some series of an experiment, divided by those of `base` if given.

    They apply to `sizes`, or else to all of the experiment's. The mean is geometric.
    """

    experiment: str
    series: tuple[str, ...]
    base: str | None = None
    least: float | None = None
    mean: float | None = None
    most: float | None = None
    sizes: Sizes = ()
    label: str = ""


def _speed(
    experiment: str,
    peer: str,
    least: float,
    mean: float | None = None,
    ours: str = OURS,
    sizes: Sizes = (),
) -> Target:
    """The peer's time divided by ours."""
    return Target(experiment, (peer,), ours, least, mean, sizes=sizes)


def _time(experiment: str, base: str, most: float, sizes: Sizes = ()) -> Target:
    """Our time divided by that of `base`."""
    return Target(experiment, (OURS,), base, most=most, sizes=sizes)


def _collectives(ranks: int) -> list[Target]:
    return [
        _speed(f"{collective}-{ranks}-{transport}", MPI, 0.9, 1.3)
        for collective in COLLECTIVES
        for transport in TRANSPORTS
    ]


def _memory(experiment: str, kind: str, mebibytes: int, label: str) -> list[Target]:
    peaks = tuple(f"{kind}, {transport}" for transport in memory.TRANSPORTS)
    growth = tuple(f"{series}, growth" for series in peaks)
    return [
        Target(experiment, peaks, most=mebibytes, label=f"MiB {label}"),
        Target(experiment, growth, most=2, sizes=(4 * GIB,), label=f"MiB more {label}"),
    ]


def _kernels(dtype: str) -> Target:
    ops = ("sum", "max", "average")
    series = tuple(kernel_series(dtype, op, sources) for op in ops for sources in (2, 8))
    return Target("gpu-kernels", series, least=0.9, label=f"{dtype} / a copy's bandwidth")


GOALS = {
    "shared-memory": [_speed("allreduce-2-shm", MPI, 1.0, 1.8)],
    "tcp-vs-mpi": [_speed("allreduce-2-tcp", MPI, 1.0, 1.6)],
    "tcp-vs-gloo": [_speed("allreduce-2-tcp", GLOO, 1.3, 5)],
    "tcp-vs-socket": [_speed("allreduce-2-tcp", SOCKET, 0.67, 0.8)],
    "oversubscribed": [
        _speed("allreduce-4-shm", MPI, 1.0, 1.5),
        _speed("allreduce-4-tcp", MPI, 1.0, 1.3),
    ],
    "eight-ranks": [
        _speed("allreduce-8-shm", MPI, 1.0, 2.0),
        _speed("allreduce-8-tcp", MPI, 1.0, 1.5),
    ],
    "collectives": _collectives(2),
    "collectives-eight-ranks": _collectives(8),
    "half-precision": [
        _speed(f"types-{transport}", "float32", 0.8, 0.9, ours=dtype)
        for transport in TRANSPORTS
        for dtype in HALVES
    ],
    "libuv-and-tls": [
        _speed("streams", "tcp", 0.8, ours="uv"),
        _speed("streams", "tcp", 0.5, ours="tls", sizes=(64 * MIB,)),
    ],
    "libfabric": [_speed("allreduce-2-fabric", MPI, 1.0, 1.3)],
    "gpu-kernels": [_kernels(dtype) for dtype in HALVES],
    "gpu-one-host": [
        _speed(f"gpu-{dtype}", TORCH_GLOO, least, sizes=(size,))
        for dtype in HALVES
        for size, least in ((8, 1.5), (25 * MIB, 20), (256 * MIB, 50))
    ],
    "gpu-tcp": [
        _speed(f"gpu-{dtype}", peer, least, ours=OURS_ON_TCP, sizes=(256 * MIB,))
        for dtype in HALVES
        for peer, least in ((TORCH_GLOO, 4), (NCCL, 2.5))
    ],
    "queued-threads": [
        _time(f"queued-{ranks}-threads", base, most, sizes)
        for ranks in THREADS
        for base, most, sizes in (
            (queued.KERNELS, 1.2, queued.SMALL),
            (queued.BLOCKING, 1, queued.LARGE),
            (queued.COPY, 4, queued.LARGE),
        )
    ],
    "time-to-queue": [
        Target(experiment, (queued.QUEUEING,), most=10, sizes=queued.SMALL, label="µs to queue")
        for experiment in (*(f"queued-{ranks}-threads" for ranks in THREADS), "queued-processes")
    ],
    "queued-processes": [
        _time("queued-processes", queued.KERNELS, 1.3, queued.SMALL),
        Target("queued-processes", (OURS,), most=1600, sizes=(256 * MIB,), label="µs"),
    ],
    "queued-tcp": [_time("queued-tcp", queued.BLOCKING, 1)],
    "memory": [
        *_memory("host-memory", "host", 32, "on the host"),
        *_memory("gpu-memory", "host", 64, "on the host, pinned or not"),
        *_memory("gpu-memory", "device", 256, "on the GPU"),
    ],
    "start-up": [Target("start-up", (store,), startup.EMPTY, most=8) for store in startup.STORES],
    "idle": [Target("idle", idle.TRANSPORTS, most=0, label="wake-ups")],
    "gigabit-link": [
        Target("gigabit-link", (IDEAL,), OURS, 0.9, sizes=LARGE, label="share of the link"),
        *(_speed("gigabit-link", peer, 1.0, sizes=LARGE) for peer in (MPI, GLOO)),
    ],
    "delayed-link": [_speed("delayed-link", peer, 1.0, sizes=LARGE) for peer in (MPI, GLOO)],
}
