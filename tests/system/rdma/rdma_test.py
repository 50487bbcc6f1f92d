"""The transport `fabric` over real verbs. scripts/test-rdma runs this file as root in its guest.

The guest has two Soft-RoCE cards, which a veth pair joins. All other traffic stays on loopback.
"""

import contextlib
import os
import re
import resource
import subprocess
import tempfile
import time
import unittest
import uuid
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
CARDS = {"rxe0": "veth0", "rxe1": "veth1"}
MAC_PREFIX = "02:00:00:00:00:0"

# With libfabric's default of 256 peers, a completion queue is larger than Soft-RoCE allows.
ENVIRONMENT = {**os.environ, "FI_UNIVERSE_SIZE": "16", "GLOO_SOCKET_IFNAME": "lo"}


def run(command):
    return subprocess.run(command.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


def setUpModule():
    if Path("/proc/sys/kernel/hostname").read_text() != "guest\n":
        raise RuntimeError("these tests change the network, so only scripts/test-rdma may run them")
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    run("ip link set lo up")
    run(f"ip link add veth0 address {MAC_PREFIX}1 type veth peer veth1 address {MAC_PREFIX}2")
    for own, (card, interface) in enumerate(CARDS.items(), start=1):
        # Each end takes packets from an address of its own host, and needs no ARP for it.
        Path(f"/proc/sys/net/ipv4/conf/{interface}/accept_local").write_text("1")
        run(f"ip address add 192.0.2.{own}/24 dev {interface}")
        run(f"ip link set {interface} mtu 9000 up")
        other = 3 - own
        run(f"ip neighbour add 192.0.2.{other} lladdr {MAC_PREFIX}{other} dev {interface}")
        run(f"rdma link add {card} type rxe netdev {interface}")


def counter(card, name):
    return int(Path(f"/sys/class/infiniband/{card}/ports/1/hw_counters/{name}").read_text())


def packets():
    return [counter(card, "sent_pkts") for card in CARDS]


def dropped():
    return sum(map(int, re.findall(r"dropped (\d+)", run("tc -s qdisc"))))


@contextlib.contextmanager
def loss(share):
    for interface in CARDS.values():
        run(f"tc qdisc add dev {interface} root netem loss {share} limit 100000")
    try:
        yield
    finally:
        for interface in CARDS.values():
            run(f"tc qdisc delete dev {interface} root")


class Suite(unittest.TestCase):
    """The tests that every transport passes. The ranks of a test take turns at the two cards."""

    def assert_pass(self, program, *patterns):
        """Each test has its own process, since some fork, and must not have used RDMA before."""
        before = packets()
        program = BUILD / f"{program}_test"
        for pattern in patterns:
            listing = run(f"{program} --gtest_list_tests --gtest_filter=*{pattern}/fabric")
            names = re.findall(r"^  (\S+)", listing, re.MULTILINE)
            self.assertTrue(names, f"no test matches {pattern}")
            for name in names:
                with self.subTest(name):
                    result = subprocess.run(
                        [program, f"--gtest_filter=*{pattern.partition('.')[0]}.{name}"],
                        env={**ENVIRONMENT, "FI_PROVIDER": "verbs"},
                        capture_output=True,
                        text=True,
                        timeout=200,
                        check=False,
                    )
                    self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
                    self.assertIn("[  PASSED  ] 1 test", result.stdout)
                    print(".", end="", flush=True)
        self.assertGreater(sum(packets()), sum(before))

    def test_links(self):
        self.assert_pass("transport", "EveryLink.*", "FabricLinksTest.*")

    def test_collectives(self):
        self.assert_pass("communicator", "Collectives.*", "Split.GroupsRanks*", "Forking.*")

    def test_messages(self):
        self.assert_pass("p2p", "Messages.*", "Leaving.ByUnderscoreExit*")

    def test_a_rank_that_leaves_at_once_closes_its_endpoint_safely(self):
        # The provider would crash in about one run of three.
        self.assert_pass("p2p", *["Messages.OfARankThatLeaves*"] * 10)

    def test_rails(self):
        self.assert_pass("engine", "Rails.ARootMayRunAhead", "Rails.ADeathAmidCalls*")

    def test_failures(self):
        self.assert_pass("fault", "Failures.*", "Shrink.*", "Diagnosis.AbortWakes*")

    def test_device_buffers(self):
        self.assert_pass("fake_gpu", "GpuRings.*")

    def test_packet_loss_and_a_killed_rank(self):
        # Soft-RoCE takes 2 s to repeat a packet, so more loss would only take longer.
        with loss("0.5%"):
            self.assert_pass("communicator", "Collectives.LargeCalls*", "Collectives.ARootMay*")
            self.assert_pass("p2p", "Messages.OfARankThatLeaves*")
            self.assert_pass("fault", "Failures.EverySurvivorNames*", "Shrink.SurvivorsGoOn*")
            self.assertGreater(dropped(), 0)


class Rank:
    """A process of the network tests' program, which takes itself for a host of its own."""

    def __init__(self, test, directory, variables, wrapper):
        boot_id = directory / f"boot{variables['RANK']}"
        boot_id.write_text(f"{uuid.uuid4()}\n")
        self.log_path = directory / f"log{variables['RANK']}"
        script = f'mount --bind {boot_id} /proc/sys/kernel/random/boot_id && exec {wrapper} "$0"'
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", script, BUILD / "network_rank"],
                env={**ENVIRONMENT, "GLOO_ROCM_LOG": "info", **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        test.addCleanup(self.process.communicate)
        test.addCleanup(self.process.kill)

    def answer(self):
        return self.process.stdout.readline().strip()

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)

    def log(self):
        return self.log_path.read_text()

    def pinned_mebibytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmPin:\s*(\d+)", status)[1]) / 1024

    def wake_ups(self):
        tasks = sorted(Path(f"/proc/{self.process.pid}/task").glob("*/status"))
        return [re.findall(r"ctxt_switches:\s*\d+", task.read_text()) for task in tasks]


class Hosts(unittest.TestCase):
    """What the transport `auto` does between two hosts."""

    APART = ({"GLOO_ROCM_CARDS": "rxe0"}, {"GLOO_ROCM_CARDS": " RXE1,"})
    LITTLE_PINNED = "prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock"

    def start(self, settings=None, own=APART, wrapper=""):
        directory = Path(tempfile.mkdtemp())
        # Ranks that listen on loopback would not look for cards. Their TCP still crosses no veth.
        shared = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "veth0", **(settings or {})}
        shared["GLOO_ROCM_STORE"] = f"file://{directory}"
        return [
            Rank(self, directory, {**shared, "RANK": str(rank), **own[rank]}, wrapper)
            for rank in range(2)
        ]

    def assert_logs(self, ranks, pattern):
        for rank in ranks:
            self.assertEqual(rank.answer(), "ok", rank.log())
            self.assertRegex(rank.log(), pattern)

    def test_rdma_is_taken_and_wakes_no_idle_rank(self):
        before = packets()
        ranks = self.start()
        self.assert_logs(ranks, r"collectives through libfabric \(verbs;ofi_rxm, rxe[01]\)")
        for earlier, later in zip(before, packets(), strict=True):
            self.assertGreater(later - earlier, 200)
        time.sleep(3)
        wake_ups = [rank.wake_ups() for rank in ranks]
        time.sleep(2)
        self.assertEqual([rank.wake_ups() for rank in ranks], wake_ups)

    def test_a_job_on_loopback_does_not_load_libfabric(self):
        ranks = self.start({"GLOO_SOCKET_IFNAME": "lo"}, own=({}, {}))
        self.assert_logs(ranks, "(?s)no RDMA .* because it listens on loopback only.*over TCP")
        for rank in ranks:
            self.assertNotIn("libfabric", Path(f"/proc/{rank.process.pid}/maps").read_text())

    def test_two_cards_become_two_rails(self):
        ranks = self.start(own=({}, {}))
        self.assert_logs(ranks, r"for collectives through libfabric \(.*, rxe0\)")
        self.assertRegex(ranks[0].log(), r"rail 1 of collectives through libfabric \(.*, rxe1\)")

    def test_pinned_memory_does_not_grow_with_the_links(self):
        ranks = self.start({"GLOO_ROCM_RAILS": "1"})
        self.assert_logs(ranks, "through libfabric")
        pinned = [rank.pinned_mebibytes() for rank in ranks]
        self.assertTrue(all(43 < each < 44 for each in pinned), pinned)
        for rank in ranks:
            rank.tell("message")
        self.assertEqual([rank.answer() for rank in ranks], ["2", "2"])
        self.assertEqual([rank.pinned_mebibytes() for rank in ranks], pinned)

    def test_a_killed_rank_is_named_within_a_second(self):
        ranks = self.start()
        self.assert_logs(ranks, "through libfabric")
        ranks[0].tell("allreduce")
        time.sleep(0.5)
        ranks[1].process.kill()
        killed = time.monotonic()
        self.assertRegex(ranks[0].answer(), r"rank 1 \(guest, pid \d+\) has died")
        self.assertLess(time.monotonic() - killed, 1)

    def test_a_secret_keeps_the_data_off_the_cards(self):
        before = packets()
        ranks = self.start({"GLOO_ROCM_SECRET": "sesame"})
        self.assert_logs(ranks, "(?s)no RDMA .* because a secret .* asks for encryption.*over TLS")
        self.assertEqual(packets(), before)

    def test_a_host_without_a_usable_card_gets_tcp(self):
        ranks = self.start(own=({}, {"FI_PROVIDER": "tcp"}))
        self.assert_logs(ranks[:1], "(?s)no RDMA with rank 1, because no card is usable there.*TCP")
        self.assert_logs(ranks[1:], "(?s)because libfabric finds no card .*FI_PROVIDER=tcp.*TCP")

    def test_cards_that_cannot_reach_each_other_leave_the_link_to_tcp(self):
        with loss("100%"):
            self.assert_logs(self.start(), "over TCP, because libfabric failed on guest, card rxe0")

    def test_too_low_a_limit_on_pinned_memory_is_named(self):
        ranks = self.start(wrapper=self.LITTLE_PINNED)
        self.assert_logs(ranks, "over TCP, because libfabric failed .*ulimit -l is 64,")
        for rank in self.start({"GLOO_ROCM_TRANSPORT": "fabric"}, wrapper=self.LITTLE_PINNED):
            self.assertRegex(rank.answer(), "cannot be reached from .*ulimit -l is 64,")

    def test_the_benchmark_lists_the_cards_and_takes_gloos_flags(self):
        def benchmark(flags):
            command = [BUILD / "gloo-rocm-bench", *flags.split()]
            return subprocess.check_output(command, env=ENVIRONMENT, text=True)

        self.assertRegex(benchmark("--info"), r"Card: +rxe1 \(verbs;ofi_rxm, 192.0.2.2, ")
        before = packets()
        flags = "--ranks 2 --transport ibverbs --ib-device rxe1 --elements 100000"
        benchmark(f"{flags} --iteration-count 3 allreduce_ring")
        self.assertEqual(packets()[0], before[0])
        self.assertGreater(packets()[1], before[1])


if __name__ == "__main__":
    unittest.main()
