"""Eight hosts that lose packets still shrink and grow without leaving out a healthy rank.

GLOO_ROCM_TEST_RUNS is how many jobs each test runs.
"""

import contextlib
import os
import re
import statistics
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor

from hosts import SCRATCH, Host, Switch, enter_sandbox, remove_all

OBSTACLE = enter_sandbox()

HOSTS = 8
RUNS = int(os.environ.get("GLOO_ROCM_TEST_RUNS", "4"))
JOBS_AT_A_TIME = 4

# A packet is dropped as it arrives. If it were dropped as it leaves, its sender would be told.
LOSS = """table inet loss { chain input { type filter hook input priority 0
iifname eth0 numgen random mod 100 < 2 counter drop
}; }"""


class Job(contextlib.ExitStack):
    """Processes of recovering_rank.cc that share a store."""

    def __init__(self):
        super().__init__()
        store = self.enter_context(tempfile.TemporaryDirectory(dir=SCRATCH))
        self.variables = {"GLOO_ROCM_STORE": f"file://{store}", "GLOO_ROCM_TIMEOUT": "30s"}

    def start(self, host, **variables):
        process = host.start(os.environ["RECOVERING_PROGRAM"], self.variables | variables)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start_group(self, hosts, **variables):
        ranks = [
            self.start(host, RANK=str(rank), WORLD_SIZE=str(len(hosts)), **variables)
            for rank, host in enumerate(hosts)
        ]
        lines = [rank.stdout.readline() for rank in ranks]
        assert set(lines) == {"ready\n"}, lines
        return ranks


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Loss(unittest.TestCase):
    def setUp(self):
        self.addCleanup(remove_all)
        lan = Switch("lan")
        self.hosts = [Host(f"node{i}").plug(lan, f"10.0.0.{i + 1}/24") for i in range(HOSTS)]

    @contextlib.contextmanager
    def losing_packets(self):
        for host in self.hosts:
            host.run("nft -f -", LOSS)
        yield
        rules = "".join(host.run("nft list ruleset") for host in self.hosts)
        self.assertGreater(sum(map(int, re.findall(r"packets (\d+)", rules))), 0)

    def kill_and_shrink(self, run):
        with Job() as job:
            ranks = job.start_group(self.hosts, TASK="shrink")
            ranks.pop(run % HOSTS).kill()
            return [rank.stdout.read() for rank in ranks]

    def grow(self, run):
        count = 1 + run % 3
        with Job() as job:
            newcomers = [job.start(host, TASK="join") for host in self.hosts[-count:]]
            members = job.start_group(self.hosts[:-count], TASK="grow", NEWCOMERS=str(count))
            outputs = [rank.stdout.read() for rank in members]
            return outputs + sorted(rank.stdout.read() for rank in newcomers)

    def assert_all_go_on(self, run_job, size):
        """Returns the seconds that the slowest rank of each job took."""
        with ThreadPoolExecutor(JOBS_AT_A_TIME) as pool:
            jobs = list(pool.map(run_job, range(RUNS)))
        lost = [
            f"run {run}, new rank {rank}: {output}"
            for run, outputs in enumerate(jobs)
            for rank, output in enumerate(outputs)
            if not output.startswith(f"{rank} {size} ")
        ]
        self.assertFalse(lost, "\n" + "".join(lost))
        seconds = [max(float(output.split()[2]) for output in outputs) for outputs in jobs]
        print(f"{RUNS} runs: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")
        return seconds

    def test_a_shrink_leaves_out_no_healthy_rank_though_packets_are_lost(self):
        with self.losing_packets():
            self.assert_all_go_on(self.kill_and_shrink, HOSTS - 1)

    def test_a_shrink_after_a_kill_takes_under_a_second_if_no_packet_is_lost(self):
        self.assertLess(max(self.assert_all_go_on(self.kill_and_shrink, HOSTS - 1)), 1)

    def test_a_group_grows_though_packets_are_lost(self):
        with self.losing_packets():
            self.assert_all_go_on(self.grow, HOSTS)


if __name__ == "__main__":
    unittest.main()
