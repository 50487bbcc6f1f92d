"""The memory that a rank needs for an allreduce, beyond the user's buffer."""

from concurrent.futures import ThreadPoolExecutor

from .gpu import require_gpu
from .lab import BENCH, Lab
from .processes import Child, Command, RunError, UnavailableError, run
from .sizes import GIB, MIB

RANKS = 2
TRANSPORTS = ("auto", "tcp")


def _command(lab: Lab, memory: str, transport: str, size: int) -> Command:
    # A run must last long enough for nvidia-smi to see it.
    effort = ["--time", "0.5"] if memory == "device" and size < GIB else ["--iterations", "1"]
    command = [lab.program(BENCH), "--ranks", RANKS, "--memory", memory, "--transport", transport]
    return [*map(str, command), "--sizes", size, "--warmup", "0", *effort]


def _add(lab: Lab, kind: str, transport: str, size: int, mebibytes: float) -> None:
    lab.record.method = "one run"
    lab.record.add(f"{kind}, {transport}", size, mebibytes)
    if size != lab.sizes[0]:
        growth = mebibytes - lab.record.medians(f"{kind}, {transport}")[lab.sizes[0]]
        lab.record.add(f"{kind}, {transport}, growth", size, max(growth, 0))


def on_host(lab: Lab) -> None:
    for transport in TRANSPORTS:
        for size in lab.sizes:
            report = lab.benchmark(_command(lab, "host", transport, size))
            _add(lab, "host", transport, size, report["peak_overhead_bytes"] / MIB)


def _device_memory_in_use(lab: Lab) -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    words = run(query, lab.limit).split()
    if not words or not all(map(str.isdigit, words)):
        raise UnavailableError("nvidia-smi does not tell how much device memory is in use")
    return sum(map(int, words))


def _peaks(lab: Lab, command: Command) -> tuple[float, float]:
    """MiB per rank: the benchmark's figure for the host, and all that it took of the GPUs."""
    readings = [_device_memory_in_use(lab)]
    with Child([*command, "--json"], lab.limit) as job, ThreadPoolExecutor() as threads:
        output = threads.submit(job.finish)
        while not output.done():
            readings.append(_device_memory_in_use(lab))
        report = lab.read_report(output.result())
    return report["peak_overhead_bytes"] / MIB, (max(readings) - readings[0]) / RANKS


def on_device(lab: Lab) -> None:
    require_gpu(lab)
    # Ranks that only run barriers hold what the GPU runtime takes for itself.
    _, runtime = _peaks(lab, [*_command(lab, "device", "auto", 8), "--collective", "barrier"])
    for transport in TRANSPORTS:
        for size in lab.sizes:
            host, device = _peaks(lab, _command(lab, "device", transport, size))
            if device < runtime + size / MIB:
                raise RunError(f"nvidia-smi missed the peak: it saw only {device} MiB per rank")
            _add(lab, "host", transport, size, host)
            _add(lab, "device", transport, size, device - runtime - size / MIB)
