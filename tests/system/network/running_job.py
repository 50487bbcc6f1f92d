"""A job of rank.cc that a test keeps running, and gives commands."""

import os

from hosts import SCRATCH


class RunningJob:
    """A rank on each of the hosts. `own` has further arguments of Host.start for some ranks."""

    def __init__(self, test, hosts, settings=None, own=None):
        shared = {
            "WORLD_SIZE": str(len(hosts)),
            "GLOO_ROCM_STORE": f"file://{SCRATCH}/store",
            "GLOO_ROCM_TIMEOUT": "10s",
            **(settings or {}),
        }
        self.ranks = []
        for i, host in enumerate(hosts):
            variables = {**shared, "RANK": str(i)}
            rank = host.start(os.environ["RANK_PROGRAM"], variables, **(own or {}).get(i, {}))
            test.addCleanup(rank.communicate)
            test.addCleanup(rank.kill)
            self.ranks.append(rank)
        test.assertEqual(self.answers(), ["ok"] * len(hosts))

    def answers(self):
        return [rank.stdout.readline().strip() for rank in self.ranks]

    def begin(self, command, *numbers):
        """Does not wait for the answers of these ranks."""
        for number in numbers:
            print(command, file=self.ranks[number].stdin, flush=True)

    def tell(self, command):
        """Returns what each rank answers."""
        self.begin(command, *range(len(self.ranks)))
        return self.answers()

    def kill(self, *numbers):
        for number in sorted(numbers, reverse=True):
            rank = self.ranks.pop(number)
            rank.kill()
            rank.stdout.read()  # A container's process ends a moment after its `unshare`.
