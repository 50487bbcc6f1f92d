"""Allreduces that are queued on a GPU's stream, against bare kernels, a copy and blocking calls.

Starting a process on a GPU takes longer than measuring, so one launch measures several series.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from .harness import BENCH, Harness
from .interleave import OURS
from .processes import RunError, run
from .sizes import KIB, MIB, Sizes

SMALL = (16, 64 * KIB, MIB)
LARGE = (25 * MIB, 256 * MIB)

QUEUEING = "Time to queue"
BLOCKING = "Blocking calls"
KERNELS = "Bare kernels"
COPY = "Device copy"

# A series, a size, and the microseconds per call.
Sample = tuple[str, int, float]
Launch = Callable[[], Iterable[Sample]]


def _ours(harness: Harness, series: str, sizes: Sizes, flags: str) -> list[Sample]:
    if not sizes:
        return []
    command = [str(harness.program(BENCH)), *flags.split(), "--memory", "device", "--warmup", "1"]
    command += ["--sizes", ",".join(map(str, sizes)), "--time", f"{harness.seconds:f}"]
    report = harness.benchmark([*command, "--timeout", "10s"])
    harness.record.versions["GPU"] = report["gpu"]
    return [
        (name, row["bytes"], row[field])
        for name, field in ((series, "median_us"), (QUEUEING, "queue_us"))
        for row in report["results"]
        if row[field] is not None
    ]


def _bare(harness: Harness, mode: str, sizes: Sizes, copy_sizes: Sizes = ()) -> list[Sample]:
    if not sizes + copy_sizes:
        return []
    command = [harness.program("peer-kernel"), *mode.split(), *sizes, "copy", *copy_sizes]
    output = run([str(word) for word in command], harness.limit)
    rows = re.findall(r"^(allreduce|copy) (\d+) ([\d.]+)$", output, re.MULTILINE)
    if len(rows) != len(sizes + copy_sizes):
        raise RunError(f"peer-kernel printed no line for some size, but: {output[:200]}")
    return [(COPY if what == "copy" else KERNELS, int(size), float(us)) for what, size, us in rows]


def _run_in_turns(harness: Harness, launches: Mapping[tuple[str, ...], Launch]) -> None:
    """The key of a launch names the series that it measures."""
    record = harness.record
    record.method = f"median of {harness.runs} runs of {harness.seconds:g} s"
    for _ in range(harness.runs):
        for names, launch in launches.items():
            if names[0] not in record.failed | record.unavailable:
                with harness.attempt(*names):
                    for sample in launch():
                        record.add(*sample)


def _wanted(harness: Harness, sizes: Sizes) -> Sizes:
    return tuple(size for size in sizes if size in harness.sizes)


def threads(ranks: int, harness: Harness) -> None:
    small, large = _wanted(harness, SMALL), _wanted(harness, LARGE)
    group = f"--ranks {ranks} --as-threads"
    _run_in_turns(
        harness,
        {
            (OURS, QUEUEING): partial(_ours, harness, OURS, harness.sizes, f"{group} --enqueue"),
            (KERNELS, COPY): partial(_bare, harness, f"threads spin {ranks}", small, large),
            (BLOCKING,): partial(_ours, harness, BLOCKING, large, group),
        },
    )


def processes(harness: Harness) -> None:
    flags = "--ranks 2 --type bfloat16 --enqueue"
    harness.record.notes[KERNELS] = "sum float32, in buffers of the same size"
    _run_in_turns(
        harness,
        {
            (OURS, QUEUEING): partial(_ours, harness, OURS, harness.sizes, flags),
            (KERNELS,): partial(_bare, harness, "processes wait 2", _wanted(harness, SMALL)),
        },
    )


def over_tcp(harness: Harness) -> None:
    flags = "--ranks 2 --type bfloat16 --transport tcp"
    # A call takes tens of milliseconds, so a short batch already hides the wait for the stream.
    queued = f"{flags} --enqueue --batch 2"
    _run_in_turns(
        harness,
        {
            (OURS, QUEUEING): partial(_ours, harness, OURS, harness.sizes, queued),
            (BLOCKING,): partial(_ours, harness, BLOCKING, harness.sizes, flags),
        },
    )
