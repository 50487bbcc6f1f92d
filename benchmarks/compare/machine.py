"""What this machine is made of."""

import os
import platform
import re
from pathlib import Path

from .processes import UnavailableError


def cores() -> list[int]:
    """The usable cores. The second hardware thread of a physical core comes last."""

    def is_second_thread(core: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        return siblings.exists() and re.split(r"\D", siblings.read_text())[0] != str(core)

    return sorted(sorted(os.sched_getaffinity(0)), key=is_second_thread)


def require_cores(count: int) -> None:
    if len(cores()) < count:
        raise UnavailableError(f"it needs {count} cores, and there are {len(cores())}")


def processor() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return re.sub(r"\((R|TM)\)", "", model[1]) if model else platform.machine()


def short_name() -> str:
    return " ".join([str(len(cores())), *processor().split()[:2], "cores"])
