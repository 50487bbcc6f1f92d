"""Counts how often the threads of an idle communicator are scheduled."""

import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .harness import Harness
from .processes import Child, UnavailableError

TRANSPORTS = ("shm", "tcp")
SECONDS_TO_SETTLE = 0.5
SECONDS = 2


def context_switches(pid: int) -> int:
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    count = sum(map(int, re.findall(r"voluntary_ctxt_switches:\s*(\d+)", statuses)))
    if count == 0:
        raise UnavailableError("this kernel does not count context switches")
    return count


def measure(harness: Harness) -> None:
    harness.record.method = "one run"
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ranks: list[tuple[str, Child]] = []
        for transport in TRANSPORTS:
            store = (directory / transport).as_uri()
            job = {"WORLD_SIZE": "2", "GLOO_ROCM_TRANSPORT": transport, "GLOO_ROCM_STORE": store}
            for rank in "01":
                child = Child(
                    [harness.program("gloo-rocm-idle")], harness.limit, job | {"RANK": rank}
                )
                ranks.append((transport, stack.enter_context(child)))
        for _, child in ranks:
            child.read_line()
        time.sleep(SECONDS_TO_SETTLE)
        before = {child: context_switches(child.pid) for _, child in ranks}
        time.sleep(SECONDS)
        counts = dict.fromkeys(TRANSPORTS, 0)
        for transport, child in ranks:
            counts[transport] += context_switches(child.pid) - before[child]
        for _, child in ranks:
            child.finish()
    for transport, count in counts.items():
        harness.record.add(transport, harness.sizes[0], count)
