"""The memory that a rank needs for an allreduce, beyond the user's buffer."""

from concurrent.futures import ThreadPoolExecutor

from .gpu import require_gpu
from .harness import BENCH, Harness
from .processes import Child, Command, RunError, UnavailableError, run
from .sizes import GIB, MIB

RANKS = 2
TRANSPORTS = ("auto", "tcp")


def _command(harness: Harness, memory: str, transport: str, size: int) -> Command:
    # A run must last long enough for nvidia-smi to see its memory.
    length = ["--time", "0.5"] if memory == "device" and size < GIB else ["--iterations", "1"]
    command = [
        harness.program(BENCH),
        "--ranks",
        RANKS,
        "--memory",
        memory,
        "--transport",
        transport,
    ]
    return [*map(str, command), "--sizes", size, "--warmup", "0", *length]


def _add(harness: Harness, kind: str, transport: str, size: int, mebibytes: float) -> None:
    harness.record.method = "one run"
    harness.record.add(f"{kind}, {transport}", size, mebibytes)
    if size != harness.sizes[0]:
        growth = mebibytes - harness.record.medians(f"{kind}, {transport}")[harness.sizes[0]]
        harness.record.add(f"{kind}, {transport}, growth", size, max(growth, 0))


def on_host(harness: Harness) -> None:
    for transport in TRANSPORTS:
        for size in harness.sizes:
            report = harness.benchmark(_command(harness, "host", transport, size))
            _add(harness, "host", transport, size, report["peak_overhead_bytes"] / MIB)


def _device_memory_in_use(harness: Harness) -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    words = run(query, harness.limit).split()
    if not words or not all(map(str.isdigit, words)):
        raise UnavailableError("nvidia-smi does not tell how much device memory is in use")
    return sum(map(int, words))


def _peaks(harness: Harness, command: Command) -> tuple[float, float]:
    """MiB per rank: the benchmark's figure for the host, and all the GPU memory that it took."""
    readings = [_device_memory_in_use(harness)]
    with Child([*command, "--json"], harness.limit) as job, ThreadPoolExecutor() as threads:
        output = threads.submit(job.finish)
        while not output.done():
            readings.append(_device_memory_in_use(harness))
        report = harness.read_report(output.result())
    return report["peak_overhead_bytes"] / MIB, (max(readings) - readings[0]) / RANKS


def on_device(harness: Harness) -> None:
    require_gpu(harness)
    # Ranks that only run barriers hold what the GPU runtime takes for itself.
    _, runtime = _peaks(
        harness, [*_command(harness, "device", "auto", 8), "--collective", "barrier"]
    )
    for transport in TRANSPORTS:
        for size in harness.sizes:
            host, device = _peaks(harness, _command(harness, "device", transport, size))
            if device < runtime + size / MIB:
                raise RunError(f"nvidia-smi missed the peak: it saw only {device} MiB per rank")
            _add(harness, "host", transport, size, host)
            _add(harness, "device", transport, size, device - runtime - size / MIB)
