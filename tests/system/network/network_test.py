"""Ranks find each other on the networks that clusters really have, and use them sparingly."""

import contextlib
import os
import re
import shutil
import socket
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from hosts import SCRATCH, Host, Switch, enter_sandbox, remove_all

OBSTACLE = enter_sandbox()
FILE_STORE = {"GLOO_ROCM_STORE": f"file://{SCRATCH}/store"}
# Rank 1 times out first, while rank 0 is still listening.
BRIEF = {0: {"GLOO_ROCM_TIMEOUT": "3s"}, 1: {"GLOO_ROCM_TIMEOUT": "1.5s"}}
# A tap that falls behind drops packets, and may see only the hosts' partial sums.
SUMS = [value.to_bytes(4, "little") * 8 for value in (1 + 3, 2 + 4, 1 + 2 + 3 + 4)]
needs_tls = unittest.skipUnless(os.environ["HAS_TLS"] == "1", "TLS is not built in")
needs_uv = unittest.skipUnless(os.environ["HAS_UV"] == "1", "libuv is not built in")
needs_fabric = unittest.skipUnless(os.environ["HAS_FABRIC"] == "1", "libfabric is not built in")


def master(address):
    return {"MASTER_ADDR": address, "MASTER_PORT": "29500"}


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Network(unittest.TestCase):
    def setUp(self):
        self.addCleanup(remove_all)
        self.lan = Switch("lan")

    def on_lan(self, count):
        return [Host(f"node{i}").plug(self.lan, f"10.0.0.{i + 1}/24") for i in range(count)]

    def job(self, hosts, settings, own=None, meanwhile=lambda: None):
        """Runs a rank on each host, some with their `own` settings. Returns what each said."""
        shared = {"WORLD_SIZE": str(len(hosts)), "GLOO_ROCM_TIMEOUT": "30s", **settings}
        ranks = [
            host.start(
                os.environ["RANK_PROGRAM"], {"RANK": str(i), **shared, **(own or {}).get(i, {})}
            )
            for i, host in enumerate(hosts)
        ]
        outcomes = [rank.stdout.readline().strip() for rank in ranks]
        meanwhile()
        for rank, outcome in zip(ranks, outcomes, strict=True):
            rank.communicate()
            self.assertEqual(rank.returncode, 0 if outcome == "ok" else 1, outcome)
        return outcomes

    def assert_works(self, hosts, *arguments, **keywords):
        self.assertEqual(self.job(hosts, *arguments, **keywords), ["ok"] * len(hosts))

    def capture(self, hosts, settings):
        """The packets between two hosts, while each runs two ranks."""
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap, ThreadPoolExecutor() as pool:
            tap.bind((hosts[0].ports["eth0"], 3))  # Every protocol.
            tap.settimeout(0.1)
            job = pool.submit(self.assert_works, [*hosts, *hosts], settings)
            packets = bytearray()
            while True:
                try:
                    packets += tap.recv(1 << 17)
                except TimeoutError:
                    if job.done():
                        job.result()
                        return bytes(packets)

    def check_layout(self, layout):
        """Runs layout_test.cc with rank r on host layout[r]."""
        hosts = self.on_lan(max(layout) + 1)
        shared = {**FILE_STORE, "WORLD_SIZE": str(len(layout)), "GLOO_ROCM_TIMEOUT": "30s"}
        ranks = [
            hosts[host].start(os.environ["LAYOUT_PROGRAM"], {**shared, "RANK": str(rank)})
            for rank, host in enumerate(layout)
        ]
        # All are read at once, since a rank whose pipe is full would hold up the others.
        with ThreadPoolExecutor(len(ranks)) as pool:
            reports = list(pool.map(lambda rank: rank.communicate()[0], ranks))
        for rank, report in zip(ranks, reports, strict=True):
            self.assertEqual(rank.returncode, 0, report)
            self.assertRegex(report, r"PASSED +\] [1-9]")

    def test_values_and_traffic_with_two_ranks_on_each_of_two_hosts(self):
        self.check_layout([0, 0, 1, 1])

    def test_values_and_traffic_with_unequal_hosts_and_interleaved_ranks(self):
        self.check_layout([0, 1, 2, 0, 2, 0])

    def test_host_name_resolves_to_loopback_on_its_own_host(self):
        first = Host("node0", "127.0.1.1 node0").plug(self.lan, "10.0.0.1/24")
        second = Host("node1", "127.0.1.1 node1\n10.0.0.1 node0").plug(self.lan, "10.0.0.2/24")
        self.assert_works([first, first, second, second], master("node0"))

    def test_host_name_resolves_to_nothing(self):
        first, second = self.on_lan(2)
        self.assert_works([first, second], master("10.0.0.1"))
        self.assert_works([first, second], FILE_STORE)
        self.assert_works([first, first], master("node0"))

    def test_only_one_of_several_interfaces_reaches_the_peer(self):
        hosts = []
        for i in range(3):
            # The first network drops packets, and the other hosts have no route to the second.
            host = Host(f"node{i}").plug(Switch(f"void{i}"), f"10.9.0.{i + 1}/24")
            host.plug(Switch(f"private{i}"), f"192.168.{i}.1/24")
            hosts.append(host.plug(self.lan, f"10.0.0.{i + 1}/24"))
        self.assert_works(hosts, master("10.0.0.1"))

    def on_two_lans(self):
        other = Switch("other")
        return [host.plug(other, f"10.1.0.{i + 1}/24") for i, host in enumerate(self.on_lan(2))]

    def test_a_large_call_uses_all_named_interfaces_alike(self):
        hosts = self.on_two_lans()
        self.assert_works(hosts, {**FILE_STORE, "GLOO_SOCKET_IFNAME": "eth0,eth1"})
        for host in hosts:
            for interface in ("eth0", "eth1"):
                self.assertAlmostEqual(host.bytes_sent(interface), 540_000, delta=100_000)

    def test_a_peer_is_named_if_only_its_second_interface_stalls(self):
        hosts = self.on_two_lans()
        hosts[0].run(
            "nft -f -",
            "table inet wall { chain input { type filter hook input priority 0\n"
            "iifname eth1 meta length > 1000 drop; }; }",
        )
        settings = {**FILE_STORE, "GLOO_SOCKET_IFNAME": "eth0,eth1"}
        first, _ = self.job(hosts, settings, {0: {"GLOO_ROCM_TIMEOUT": "1.5s"}})
        self.assertRegex(first, r"allreduce #1 .* failed on rank 0: .*rank 1 \(node1")

    def test_a_container_bridge_has_the_same_address_on_every_host(self):
        hosts = [Host(f"node{i}").plug(Switch(f"docker{i}"), "172.17.0.1/16") for i in range(3)]
        for i, host in enumerate(hosts):
            host.plug(self.lan, f"10.0.0.{i + 1}/24")
        self.assert_works(hosts, master("10.0.0.1"))
        # With one port for all ranks, that address would lead each rank to its own listener.
        self.assert_works(hosts, {**FILE_STORE, "GLOO_ROCM_PORTS": "40000"})

    def test_a_peers_private_address_belongs_to_another_job_here(self):
        first = Host("node0").plug(Switch("private0"), "192.168.0.9/24")
        private = Switch("private1")
        second = Host("node1").plug(private, "192.168.0.2/24")
        other_host = Host("other").plug(private, "192.168.0.9/24").plug(self.lan, "10.0.0.9/24")
        first.plug(self.lan, "10.0.0.1/24")
        second.plug(self.lan, "10.0.0.2/24")
        one_port = {"GLOO_ROCM_PORTS": "40000"}
        other_job = {"RANK": "0", "WORLD_SIZE": "2", "GLOO_ROCM_STORE": "file:///run/other"}
        with other_host.start(os.environ["RANK_PROGRAM"], {**other_job, **one_port}) as waiting:
            while not other_host.listeners():
                self.assertIsNone(waiting.poll())
            outcomes = self.job([first, second], {**FILE_STORE, **one_port})
            is_undisturbed = waiting.poll() is None
            waiting.kill()
        self.assertEqual(outcomes, ["ok", "ok"])
        self.assertTrue(is_undisturbed)

    def test_ipv6_only(self):
        hosts = [Host(f"node{i}", "fd00::1 node0") for i in range(2)]
        for i, host in enumerate(hosts):
            host.plug(self.lan, f"fd00::{i + 1}/64").run("ip address del 127.0.0.1/8 dev lo")
        for address in ("fd00::1", "node0"):
            self.assert_works([*hosts, *hosts], master(address))
        self.assert_works([hosts[0]] * 2, {**master("localhost"), "GLOO_ROCM_TRANSPORT": "tcp"})

    def with_ipv6(self, *addresses):
        """A host for each list of addresses. It checks any further address for duplicates."""
        hosts = [Host(f"node{i}").plug(self.lan, *own) for i, own in enumerate(addresses)]
        for host in hosts:
            host.run("tee /proc/sys/net/ipv6/conf/eth0/accept_dad", "1")
        return hosts

    def test_a_tentative_ipv6_address_beside_a_good_one_is_left_out(self):
        first, second = self.with_ipv6(["fd00::1/64"], ["fd00::2/64"])
        second.run("tee /proc/sys/net/ipv6/conf/eth0/dad_transmits", "1000")
        second.run("ip address add fd00::7/64 dev eth0")
        self.assert_works([first, second], {**FILE_STORE, "GLOO_SOCKET_IFNAME": "eth0"})

    def test_a_duplicate_ipv6_address_is_left_to_its_owner(self):
        first, second, _ = self.with_ipv6(["fd00::1/64"], ["fd00::2/64"], ["fd00::7/64"])
        second.run("ip address add fd00::7/64 dev eth0")
        while "dadfailed" not in second.run("ip address"):
            time.sleep(0.05)
        for interfaces in ("eth0", "^lo", ""):
            settings = {**FILE_STORE, "GLOO_SOCKET_IFNAME": interfaces}
            self.assert_works([first, second], settings)
        (error,) = self.job([second], {"GLOO_SOCKET_IFNAME": "fd00::7"})
        self.assertIn("in use by another host: eth0 (fd00::7)", error)

    def test_ranks_may_start_while_their_only_ipv6_addresses_are_tentative(self):
        hosts = self.with_ipv6([], [])
        for i, host in enumerate(hosts):
            host.run(f"ip address add fd00::{i + 1}/64 dev eth0")
        self.assert_works(hosts, {**FILE_STORE, "GLOO_SOCKET_IFNAME": "eth0"})

    def test_mixed_ipv4_and_ipv6(self):
        names = "10.0.0.1 node0\nfd00::1 node0"
        both = Host("node0", names).plug(self.lan, "10.0.0.1/24", "fd00::1/64")
        old = Host("node1", names).plug(self.lan, "10.0.0.2/24")
        new = Host("node2", names).plug(self.lan, "fd00::3/64")
        for other in (old, new):
            self.assert_works([both, other], master("node0"))
            self.assert_works([other, both], FILE_STORE)

        # Ranks 1 and 2 have nothing in common, and every rank says so.
        for outcome in self.job([both, old, new], master("node0")):
            self.assertRegex(
                outcome,
                r"rank 1 \(node1, pid \d+\) cannot be reached from "
                r"rank 2 \(node2, pid \d+\): 10\.0\.0\.2:\d+: Network is unreachable",
            )

    def test_a_failure_names_both_ranks_and_each_address_with_its_error(self):
        first, second = self.on_lan(2)
        first.plug(Switch("private"), "192.168.0.1/24").run("ip address add 10.0.0.7/24 dev eth0")
        first.run(
            "nft -f -",
            "table inet wall { chain input { type filter hook input priority 0\n"
            "ip daddr 10.0.0.1 drop\n"
            "ip daddr 10.0.0.7 meta l4proto tcp reject with tcp reset; }; }",
        )
        of_first, of_second = self.job([first, second], FILE_STORE, BRIEF)
        self.assertIn("rank 1 did not arrive", of_first)
        self.assertRegex(of_second, r"rank 0 \(node0, .* cannot be reached from rank 1 \(node1, ")
        self.assertEqual(
            sorted(re.findall(r"([\d.]+):\d+: ([\w ]+)", of_second)),
            [
                ("10.0.0.1", "no answer in time"),
                ("10.0.0.7", "Connection refused"),
                ("192.168.0.1", "Network is unreachable"),
            ],
        )

    def test_a_firewall_between_later_ranks_is_named_before_any_timeout(self):
        hosts = self.on_lan(4)
        hosts[1].run(
            "nft -f -",
            "table inet wall { chain input { type filter hook input priority 0\n"
            "ip saddr 10.0.0.3 drop; }; }",
        )
        for outcome in self.job(hosts, {**FILE_STORE, "GLOO_ROCM_TIMEOUT": "6s"}):
            self.assertRegex(
                outcome,
                r"rank 1 \(node1, .* cannot be reached from rank 2 \(node2, .*: "
                r"10\.0\.0\.2:\d+: no answer in time",
            )

    def test_no_rank_takes_the_port_of_a_store_that_starts_later(self):
        (host,) = self.on_lan(1)
        host.run("tee /proc/sys/net/ipv4/ip_local_port_range", "29499 29504")
        # The kernel prefers these three ports for listeners.
        settings = {**master("10.0.0.1"), "MASTER_PORT": "29501", "WORLD_SIZE": "4"}
        with contextlib.ExitStack() as stack:
            for rank in "123":
                started = host.start(os.environ["RANK_PROGRAM"], {**settings, "RANK": rank})
                stack.callback(stack.enter_context(started).kill)
                while len(host.listeners()) < int(rank):
                    self.assertIsNone(started.poll())
            self.assertNotIn("*:29501", host.listeners())

    def test_a_port_range_gets_through_a_firewall(self):
        first, second = self.on_lan(2)
        for host in (first, second):
            host.run(
                "nft -f -",
                "table inet wall { chain input { type filter hook input priority 0\n"
                "iifname eth0 tcp flags == syn tcp dport != 29500-29502 drop; }; }",
            )
        hosts = [first, second, second, first]
        self.assert_works(hosts, {**master("10.0.0.1"), "GLOO_ROCM_PORTS": "29500-29502"})
        self.assertIn("no answer in time", self.job(hosts[:2], master("10.0.0.1"), BRIEF)[1])

    def test_an_advertised_address_gets_through_nat(self):
        # Two containers with one address, each behind a host that forwards its port 5000.
        containers = []
        for i in range(2):
            bridge = Switch(f"docker{i}")
            host = (
                Host(f"node{i}").plug(self.lan, f"10.0.0.{i + 1}/24").plug(bridge, "172.17.0.1/16")
            )
            host.run("tee /proc/sys/net/ipv4/ip_forward", "1")
            host.run(
                "nft -f -",
                "table ip nat { chain inward { type nat hook prerouting priority -100\n"
                "iifname eth0 tcp dport 5000 dnat to 172.17.0.2:40000; }\n"
                "chain outward { type nat hook postrouting priority 100\n"
                "oifname eth0 masquerade; }; }",
            )
            containers.append(Host(f"box{i}").plug(bridge, "172.17.0.2/16"))
            containers[i].run("ip route add default via 172.17.0.1")
        settings = {**FILE_STORE, "GLOO_ROCM_PORTS": "40000"}
        own = {i: {"GLOO_ROCM_ADVERTISE": f"10.0.0.{i + 1}:5000"} for i in range(2)}
        self.assert_works(containers, settings, own)
        self.assertIn("172.17.0.2:40000", self.job(containers, settings, BRIEF)[1])

    def test_a_job_whose_store_is_on_loopback_listens_on_loopback_only(self):
        (host,) = self.on_lan(1)
        seen = []
        for address, expected in (("localhost", "127.0.0.1"), ("::1", "[::1]"), ("10.0.0.1", "*")):
            settings = {**master(address), "GLOO_SOCKET_IFNAME": "" if expected == "*" else "^x"}
            self.assert_works([host] * 2, settings, meanwhile=lambda: seen.append(host.listeners()))
            self.assertEqual([each.rpartition(":")[0] for each in seen.pop()], [expected] * 2)

    def test_the_interface_that_is_named_carries_the_data(self):
        hosts = self.on_lan(2)
        fast = Switch("fast")
        for i, host in enumerate(hosts):
            host.plug(fast, f"10.1.0.{i + 1}/24")
        self.assert_works(hosts, {**FILE_STORE, "GLOO_SOCKET_IFNAME": "10.1.0.0/24"})
        self.assertLess(hosts[0].bytes_sent("eth0"), 10_000)
        self.assertGreater(hosts[0].bytes_sent("eth1"), 1_000_000)

    def test_namespaces_count_as_hosts(self):
        first, second = self.on_lan(2)
        self.assert_works([first, first], FILE_STORE)
        self.assertLess(first.bytes_sent("lo") + first.bytes_sent("eth0"), 10_000)
        self.assert_works([first, second], FILE_STORE)
        self.assertGreater(first.bytes_sent("eth0"), 1_000_000)
        for outcome in self.job([first, second], {**FILE_STORE, "GLOO_ROCM_TRANSPORT": "shm"}):
            self.assertIn("on different hosts or in different network namespaces", outcome)

    def test_two_hosts_that_both_claim_rank_0_say_so(self):
        hosts = self.on_lan(2)
        # The store's host starts first, and then last.
        for store in (FILE_STORE, master("10.0.0.1"), master("10.0.0.2")):
            for outcome in self.job(hosts, {**store, "RANK": "0"}):
                self.assertRegex(outcome, r"two ranks have one number: rank 0 \(node.* rank 0 \(")

    def test_hosts_without_a_shared_home_are_told_what_to_copy(self):
        hosts = self.on_lan(2)
        homes = {i: {"XDG_CONFIG_HOME": f"{SCRATCH}/home{i}"} for i in range(2)}
        keys = [SCRATCH / f"home{i}/gloo_rocm/key" for i in range(2)]
        first, second = self.job(hosts, {**master("10.0.0.1"), **BRIEF[0]}, homes)
        self.assertIn("turned away a caller with another key", first)
        self.assertIn(f"Copy {keys[1]} from rank 0's host", second)
        shutil.copy(*keys)
        self.assert_works(hosts, master("10.0.0.1"), homes)

    def test_nobody_without_the_key_joins_and_the_job_goes_on(self):
        first, second, other = self.on_lan(3)
        shared = {**master("10.0.0.1"), "WORLD_SIZE": "2", "GLOO_ROCM_TIMEOUT": "30s"}

        def start(host, rank, **own):
            return host.start(os.environ["RANK_PROGRAM"], {**shared, "RANK": rank, **own})

        with start(first, "0") as rank_0:
            for own in {"XDG_CONFIG_HOME": f"{SCRATCH}/other"}, {"GLOO_ROCM_TRUST_NETWORK": "1"}:
                self.assertIn("have different keys", start(other, "1", **own).communicate()[0])
            with start(second, "1") as rank_1:
                self.assertEqual(
                    [rank.stdout.readline() for rank in (rank_0, rank_1)], ["ok\n"] * 2
                )

    def test_without_a_home_the_network_can_be_trusted(self):
        hosts = self.on_lan(2)
        homeless = {**master("10.0.0.1"), "XDG_CONFIG_HOME": "/dev/null"}
        for outcome in self.job(hosts, homeless):
            self.assertIn("GLOO_ROCM_TRUST_NETWORK=1", outcome)
        self.assert_works(hosts, {**homeless, "GLOO_ROCM_TRUST_NETWORK": "1"})
        self.assert_works(hosts, {**homeless, **FILE_STORE})
        for loopback in "localhost", "127.0.0.7", "::1":
            self.assert_works([hosts[0]] * 2, {**homeless, **master(loopback)})

    def test_the_key_neither_crosses_the_network_nor_encrypts_the_data(self):
        packets = self.capture(self.on_lan(2), master("10.0.0.1"))
        key = (SCRATCH / "shared/gloo_rocm/key").read_text().strip()
        self.assertIn(b"gloo_rocm.invitation", packets)
        self.assertTrue(any(text in packets for text in SUMS))
        self.assertEqual(
            [text for text in (key.encode(), bytes.fromhex(key)) if text in packets], []
        )

    @needs_fabric
    def test_libfabric_crosses_hosts_and_listens_only_where_the_rank_does(self):
        hosts = self.on_lan(3)
        hosts[0].plug(Switch("outside"), "10.9.0.1/24")
        settings = {"GLOO_ROCM_TRANSPORT": "fabric", "GLOO_SOCKET_IFNAME": "eth0"}

        def check_listeners():
            addresses = [listener.rpartition(":")[0] for listener in hosts[0].listeners()]
            self.assertGreater(addresses.count("10.0.0.1"), 1)
            self.assertNotIn("10.9.0.1", addresses)
            self.assertNotIn("0.0.0.0", addresses)

        self.assert_works(hosts, {**FILE_STORE, **settings}, meanwhile=check_listeners)

    @needs_uv
    def test_libuv_crosses_hosts(self):
        self.assert_works(self.on_lan(3), {**master("10.0.0.1"), "GLOO_ROCM_TRANSPORT": "uv"})

    @needs_tls
    def test_a_secret_encrypts_all_data_that_leaves_a_host(self):
        settings = {**master("10.0.0.1"), "GLOO_ROCM_SECRET": "open sesame"}
        packets = self.capture(self.on_lan(2), settings)
        self.assertGreater(len(packets), 100_000)
        self.assertEqual([text for text in (*SUMS, b"wiretap", b"sesame") if text in packets], [])


if __name__ == "__main__":
    unittest.main()
