"""Idle connections outlast a firewall that forgets them, a partition and a stopped peer."""

import os
import signal
import time
import unittest
from pathlib import Path

from hosts import Host, Switch, enter_sandbox, remove_all
from running_job import RunningJob

OBSTACLE = enter_sandbox()

# Drops every packet of a connection that it does not know, as a cloud's NAT gateway does.
FIREWALL = """table inet wall { chain forward { type filter hook forward priority 0; policy drop
ct state established accept
tcp flags == syn accept
}; }"""
PARTITION = "table inet cut { chain forward { type filter hook forward priority -1; drop; }; }"
CONNTRACK = "/proc/sys/net/netfilter/nf_conntrack_tcp"


def wake_ups(job):
    return [
        line
        for rank in job.ranks
        for status in sorted(Path(f"/proc/{rank.pid}/task").glob("*/status"))
        for line in status.read_text().splitlines()
        if "ctxt_switches" in line
    ]


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Idle(unittest.TestCase):
    def setUp(self):
        self.addCleanup(remove_all)
        self.router = Host("router")
        self.router.run("tee /proc/sys/net/ipv4/ip_forward", "1")
        self.hosts = []
        for i in range(2):
            lan = Switch(f"lan{i}")
            self.router.plug(lan, f"10.0.{i}.1/24")
            self.hosts.append(Host(f"node{i}").plug(lan, f"10.0.{i}.2/24"))
            self.hosts[i].run(f"ip route add default via 10.0.{i}.1")

    def forget_after(self, seconds):
        if self.router.run(f"find {Path(CONNTRACK).parents[1]} -name nf_conntrack_tcp_loose") == "":
            self.skipTest("this kernel does not track connections")
        self.router.run("nft -f -", FIREWALL)
        self.router.run(f"tee {CONNTRACK}_loose", "0")
        self.router.run(f"tee {CONNTRACK}_timeout_established", str(seconds))

    def probe_every_second(self):
        """The system's setting, which the library follows if it is below a minute."""
        for host in self.hosts:
            host.run("tee /proc/sys/net/ipv4/tcp_keepalive_time", "1")
            host.run("tee /proc/sys/net/ipv4/tcp_keepalive_intvl", "1")
            host.run("tee /proc/sys/net/ipv4/tcp_keepalive_probes", "1")

    def start(self, settings=None):
        job = RunningJob(self, self.hosts, {"GLOO_ROCM_TIMEOUT": "5s", **(settings or {})})
        self.assert_works(job)
        return job

    def assert_works(self, job):
        self.assertEqual(job.tell("message"), ["2", "2"])
        self.assertEqual(job.tell("allreduce"), ["2", "2"])

    def assert_outlasts(self, seconds):
        kinds = [{"GLOO_ROCM_TRANSPORT": "tcp"}]
        kinds += [{"GLOO_ROCM_TRANSPORT": "uv"}] if os.environ["HAS_UV"] == "1" else []
        kinds += [{"GLOO_ROCM_SECRET": "sesame"}] if os.environ["HAS_TLS"] == "1" else []
        jobs = [self.start(settings) for settings in kinds]
        time.sleep(2)  # The library's threads come to rest.
        before = [wake_ups(job) for job in jobs]
        time.sleep(seconds)
        self.assertEqual([wake_ups(job) for job in jobs], before)
        for job in jobs:
            self.assert_works(job)

    def test_a_firewall_forgets_no_connection_and_no_rank_wakes(self):
        self.forget_after(3)
        self.probe_every_second()
        self.assert_outlasts(4)

    @unittest.skipUnless(os.environ.get("GLOO_ROCM_TEST_SLOW"), "set GLOO_ROCM_TEST_SLOW=1")
    def test_that_holds_with_the_systems_default_keepalive_time(self):
        self.forget_after(70)
        self.assert_outlasts(90)

    @unittest.skipUnless(os.environ["HAS_FABRIC"] == "1", "libfabric is not built in")
    def test_no_rank_wakes_for_libfabric(self):
        job = self.start({"GLOO_ROCM_TRANSPORT": "fabric"})
        time.sleep(2)
        before = wake_ups(job)
        time.sleep(2)
        self.assertEqual(wake_ups(job), before)
        self.assert_works(job)

    def test_unanswered_probes_do_not_fail_a_job(self):
        self.probe_every_second()
        job = self.start()
        self.router.run("nft -f -", PARTITION)
        time.sleep(6)
        self.router.run("nft delete table inet cut")
        job.ranks[1].send_signal(signal.SIGSTOP)
        time.sleep(3)
        job.ranks[1].send_signal(signal.SIGCONT)
        self.assert_works(job)


if __name__ == "__main__":
    unittest.main()
