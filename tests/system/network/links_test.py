"""gloo-rocm-bench --links names the faults that are planted among four hosts, and no others.

GLOO_ROCM_TEST_RUNS is how many jobs each test runs.
"""

import contextlib
import json
import os
import subprocess
import tempfile
import unittest

from hosts import SCRATCH, address, enter_sandbox, make_hosts, remove_all, run

BENCH = os.environ.get("BENCH")
OBSTACLE = enter_sandbox() or ("" if BENCH else "needs -DBUILD_BENCHMARK=ON")

RUNS = int(os.environ.get("GLOO_ROCM_TEST_RUNS", "1"))
FINDING = 3
LIMIT_GB_S = 0.0125


def limit_rate(run_there, interface, destination="0.0.0.0/0"):
    """Holds what leaves for the destination to 100 Mbit/s, behind a short queue."""
    for command in (
        f"qdisc add dev {interface} root handle 1: htb",
        f"class add dev {interface} parent 1: classid 1:1 htb rate 100mbit quantum 60000",
        f"qdisc add dev {interface} parent 1:1 tbf rate 100mbit burst 32kb limit 32kb",
        f"filter add dev {interface} parent 1: u32 match ip dst {destination} flowid 1:1",
    ):
        run_there(f"tc {command}")


def drop_packets(receiver, sender, which):
    """Drops packets as they arrive, since a sender would know of one that failed to leave."""
    chain = f"type filter hook input priority 0\nip saddr {address(sender)} {which} drop\n"
    receiver.run("nft -f -", f"table ip loss {{ chain input {{ {chain} }}; }}")


def run_ranks(hosts, *flags):
    """Runs a rank on each of the hosts. Returns the exit codes, and each rank's JSON and text."""
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(tempfile.TemporaryDirectory(dir=SCRATCH))
        arguments = ["--links", "--memory=host", "--timeout=30s", "--json", *flags]
        job = {"WORLD_SIZE": str(len(hosts)), "GLOO_ROCM_STORE": f"file://{store}"}
        ranks = []
        for rank, host in enumerate(hosts):
            variables = job | {"RANK": str(rank)}
            process = host.start(BENCH, variables, arguments=arguments, stderr=subprocess.PIPE)
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        outputs = [rank.communicate() for rank in ranks]
        return [rank.returncode for rank in ranks], outputs


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Links(unittest.TestCase):
    def setUp(self):
        self.addCleanup(remove_all)
        self.hosts = make_hosts(4)

    def assert_findings(self, expected, sentence, hosts=None):
        """Returns the last run's JSON."""
        hosts = hosts or self.hosts
        for _ in range(RUNS):
            codes, outputs = run_ranks(hosts, "--fail-on-finding")
            document, text = outputs[0]
            self.assertTrue(document, outputs)
            report = json.loads(document)
            found = [(f["kind"], f["from"], f["to"]) for f in report["links"]["findings"]]
            self.assertEqual(found, expected, text)
            self.assertRegex(text.splitlines()[-1], sentence)
            self.assertEqual(codes, [FINDING if expected else 0] * len(hosts))
        return report

    def test_links_of_a_healthy_cluster_give_no_finding(self):
        # A host's second rank only waits.
        hosts = [self.hosts[0], *self.hosts]
        report = self.assert_findings([], "^no finding: ", hosts)
        self.assertEqual(report["links"]["ranks"], [0, 2, 3, 4])
        self.assertEqual(report["hosts"][0], {"name": "node0", "ranks": [0, 1]})
        self.assertEqual(report["hosts"][3], {"name": "node3", "ranks": [4]})

    def test_links_names_one_slow_direction(self):
        limit_rate(self.hosts[1].run, "eth0", address(3))
        sentence = r"^slow link: rank 1 \(node1\) to rank 3 \(node3\), 0\.0\d+ GB/s against a"
        bandwidth = self.assert_findings([("slow_link", 1, 3)], sentence)["links"]["bandwidth_gb_s"]
        self.assertLess(bandwidth[1][3], 1.2 * LIMIT_GB_S)
        self.assertGreater(bandwidth[3][1], 2 * LIMIT_GB_S)

    def test_links_names_a_slow_host_in_place_of_its_links(self):
        limit_rate(self.hosts[2].run, "eth0")
        limit_rate(run, self.hosts[2].ports["eth0"])
        sentence = r"^slow host: rank 2 \(node2\), sending and receiving on all 6 links"
        self.assert_findings([("slow_host", 2, 2)], sentence)

    def test_links_names_a_lossy_link(self):
        # A cable loses single packets, and not the batches of 64 KiB that the kernel hands on.
        for host in self.hosts:
            host.run("ip link set eth0 gso_max_segs 4")
        drop_packets(self.hosts[0], 2, "numgen random mod 100 < 3")
        sentence = r"^lossy link: rank 2 \(node2\) to rank 0 \(node0\), [\d.]+% of TCP segments"
        self.assert_findings([("lossy_link", 2, 0)], sentence)

    def test_links_names_a_link_that_passes_only_small_packets(self):
        drop_packets(self.hosts[3], 1, "meta length gt 1400")
        codes, outputs = run_ranks(self.hosts, "--timeout=2s")
        self.assertEqual(codes, [1] * 4)
        self.assertIn("cannot measure between rank 1 (node1) and rank 3 (node3)", outputs[0][1])

    def test_links_calls_a_limiter_that_drops_a_slow_link(self):
        # It lets a second's worth through at once, which must be less than one measurement.
        drop_packets(self.hosts[0], 1, "limit rate over 1 mbytes/second")
        self.assert_findings([("slow_link", 1, 0)], "^slow link: ")


if __name__ == "__main__":
    unittest.main()
