"""Launches many processes of one program: <program> <count> <descriptors each> [<store URL>]

Prints the seconds from the first launch to the last exit. Without a store, each is a group of one.
It is a program of its own because a limit on descriptors cannot be raised again.
"""

import os
import resource
import signal
import sys
import time


def main(program: str, count: str, descriptors: str, store: str = "") -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(descriptors), int(descriptors)))
    shared = {**os.environ, "GLOO_ROCM_STORE": store, "WORLD_SIZE": count if store else "1"}
    environments = [shared | {"RANK": str(rank if store else 0)} for rank in range(int(count))]
    running: dict[int, int] = {}
    start = time.perf_counter()
    try:
        # Unlike subprocess, this adds next to nothing to the time of an empty process.
        for rank, environment in enumerate(environments):
            running[os.posix_spawn(program, [program], environment)] = rank
        while running:
            pid, status = os.wait()
            rank = running.pop(pid)
            if code := os.waitstatus_to_exitcode(status):
                sys.exit(f"rank {rank} ended with status {code}")
        print(time.perf_counter() - start)
    finally:
        for pid in running:
            os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
