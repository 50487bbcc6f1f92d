"""Ranks in the containers of one pod, and on clones of one virtual machine."""

import unittest

from hosts import SCRATCH, Host, Switch, enter_sandbox, remove_all
from running_job import RunningJob

OBSTACLE = enter_sandbox()

# The rank is process 1 of its own namespace.
CONTAINER = {"namespaces": ["--pid", "--mount-proc", "--kill-child"]}

# All hosts here have one boot id. This gives them one host name and namespace inode as well.
REAL_PROC = SCRATCH / "proc"
CLONE = {
    "set_up": f"echo clone > /proc/sys/kernel/hostname && mkdir -p {REAL_PROC}"
    f" && mount --rbind /proc {REAL_PROC} && mount -t tmpfs tmpfs /proc"
    f" && mkdir -p /proc/thread-self/ns && ln -s {SCRATCH} /proc/thread-self/ns/net"
    f" && ln -s {REAL_PROC}/thread-self/net /proc/thread-self"
    f" && ln -s {REAL_PROC}/self {REAL_PROC}/sys /proc"
}


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Containers(unittest.TestCase):
    def setUp(self):
        self.addCleanup(remove_all)

    def clones(self):
        lan = Switch("lan")
        hosts = [Host(f"node{i}").plug(Switch(f"docker{i}"), "172.17.0.1/16") for i in range(2)]
        return [host.plug(lan, f"10.0.0.{i + 1}/24") for i, host in enumerate(hosts)]

    def test_the_containers_of_a_pod_share_memory_and_a_lone_survivor_shrinks(self):
        own = dict.fromkeys(range(4), CONTAINER)
        job = RunningJob(self, [Host("pod")] * 4, {"GLOO_ROCM_TRANSPORT": "shm"}, own)
        job.kill(0, 1, 3)
        self.assertEqual(job.tell("shrink"), ["1"])

    def test_clones_are_separate_hosts(self):
        hosts = self.clones()
        job = RunningJob(self, hosts * 2, own=dict.fromkeys(range(4), CLONE))
        self.assertEqual(job.tell("allreduce"), ["4"] * 4)
        for host in hosts:
            # The sum of the host's two ranks crosses the network, and not each rank's buffer.
            self.assertAlmostEqual(host.bytes_sent("eth1"), 1_080_000, delta=200_000)

    def test_the_pid_of_a_rank_on_a_clone_proves_nothing(self):
        first, second = self.clones()
        # No process of the first host has the pids of the second host's ranks.
        own = {0: CLONE, 1: CLONE, 2: CLONE | CONTAINER}
        job = RunningJob(self, [second, second, first], {"GLOO_ROCM_TIMEOUT": "2s"}, own)
        second.run(
            "nft -f -",
            "table inet wall { chain input { type filter hook input priority 0\n"
            "iifname eth1 tcp flags syn reject with tcp reset; }; }",
        )
        job.ranks = job.ranks[2:]
        self.assertRegex(job.tell("shrink")[0], "majority")


if __name__ == "__main__":
    unittest.main()
