"""The process group for torchft, by itself and under a Manager."""

import os
import signal
import subprocess
import sys
import threading
import time
import unittest
import urllib.request
from datetime import timedelta
from pathlib import Path

import gloo_rocm.torch
import torch
import torch.distributed as dist
import torchft
from gloo_rocm.torchft import ProcessGroupGlooRocm
from torch.distributed import distributed_c10d as c10d
from torchft.checkpointing.pg_transport import PGTransport
from torchft.coordination import LighthouseServer

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from ranks import RankTest, eventually, on_ranks

TIMEOUT = timedelta(seconds=60)

WITHOUT_TORCHFT = """
import sys

class Hide:
    def find_spec(name, *_):
        if name == "torchft":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Hide)
import gloo_rocm.torch
print("imported")
import gloo_rocm.torchft
"""


def serve_store():
    return dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)


class Replica(RankTest):
    def share(self, name, text):
        """Gives all ranks the text of rank 0."""
        path = Path(self.directory, f"{name}.txt")
        if self.rank == 0:
            path.write_text(text)
            self.announce(name)
        self.await_event(name)
        return path.read_text()

    def meet(self, name, ranks=None):
        self.announce(f"{name}{self.rank}")
        for rank in range(ranks or self.size):
            self.await_event(f"{name}{rank}")


class Group(Replica):
    def start(self, timeout=TIMEOUT, **settings):
        self.store = serve_store()
        self.address = self.share("address", f"127.0.0.1:{self.store.port}")
        self.group = ProcessGroupGlooRocm(timeout, **settings)

    def configure(self, quorum, members=None, **more):
        members = members or range(self.size)
        rank = members.index(self.rank)
        self.group.configure(f"{self.address}/{quorum}", "replica", rank, len(members), **more)

    def allreduce(self, data):
        return self.group.allreduce([data], c10d.AllreduceOptions())

    def check_sum(self, members=None):
        data = self.full(1000, 2**self.rank)
        self.allreduce(data).wait()
        self.assert_same(data, self.full(1000, sum(2**r for r in members or range(self.size))))

    @on_ranks(2, joins=False)
    def test_every_call_of_torchfts_interface_works(self):
        self.start(transport="tcp")
        self.configure(1)
        group, own, one, two = self.group, self.rank + 1, self.full(2, 1), self.full(2, 2)
        backend = group.parent._get_backend(torch.device("cpu"))
        self.assertIsInstance(backend, gloo_rocm.torch.Backend)
        self.assertEqual((group.size(), group.getBackendName()), (2, "torchft-gloo_rocm"))

        self.assert_same(self.allreduce(self.full(2, own)).get_future().wait(), [one + two])
        data = [self.full(2, own), self.full(2, 2 * own)]
        group.allreduce_coalesced(data, c10d.AllreduceCoalescedOptions()).wait()
        self.assert_same(data, [3 * one, 3 * two])
        group.allgather([data], [self.full(2, own)], c10d.AllgatherOptions()).wait()
        self.assert_same(data, [one, two])

        part, whole = self.full(2, own), self.full(4, 0)
        group.allgather_into_tensor_coalesced([whole], [part], c10d.AllgatherOptions()).wait()
        self.assert_same(whole, torch.cat([one, two]))
        group.reduce_scatter_tensor_coalesced([part], [whole], c10d.ReduceScatterOptions()).wait()
        self.assert_same(part, self.full(2, 2 * own))
        group.reduce_scatter([part], [[two, one]], c10d.ReduceScatterOptions()).wait()
        self.assert_same(part, self.full(2, 4 / own))
        group.alltoall_base(part, self.full(2, own), [], [], c10d.AllToAllOptions()).wait()
        self.assert_same(part, self.tensor([1.0, 2.0]))

        group.broadcast_one(part.fill_(own), root=1).wait()
        self.assert_same(part, two)
        (group.recv([part], 0, 7) if self.rank else group.send([part.fill_(1)], 1, 7)).wait()
        self.assert_same(part, one)
        group.barrier(c10d.BarrierOptions()).wait()
        group.shutdown()
        group.shutdown()

    @on_ranks(3, joins=False)
    def test_members_come_and_go_and_nothing_is_left_of_the_old_groups(self):
        def resources():
            return len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))

        self.start()
        for quorum in range(40):
            members = ([2, 0], [0], [1, 2], [2, 1, 0])[quorum % 4]
            if self.rank in members:
                self.configure(quorum, members)
                self.assertEqual(self.group.parent.rank(), members.index(self.rank))
                self.check_sum(members)
            self.meet(f"quorum{quorum}-")
            if quorum == 7:
                early = resources()
        # Each rank has been in at least 16 groups since then.
        self.assertTrue(eventually(lambda: resources() < early + 8))
        self.meet("end")

    @on_ranks(2, joins=False)
    def test_global_ranks_may_repeat_and_otherwise_name_the_group(self):
        self.start()
        self.configure(1, global_ranks=[0, 0])
        self.check_sum()
        self.meet("summed")
        self.configure(2, global_ranks=[40, 48], quorum_id=7, group_rank=0)
        with self.assertRaisesRegex(dist.DistError, "group torchft_quorum_7_rank_0 .*40, 48"):
            self.allreduce(self.full(1 + self.rank, 0)).wait()
        self.meet("end")

    @on_ranks(3, joins=False, statuses=[0, -signal.SIGKILL, 0])
    def test_the_survivors_of_a_death_get_an_error_and_then_a_new_group(self):
        self.start()
        self.configure(1)
        self.check_sum()
        self.meet("summed")
        if self.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with self.assertRaisesRegex(dist.DistNetworkError, "rank 1"):
            self.check_sum()
        self.configure(2, [2, 0])
        self.check_sum([2, 0])

    @on_ranks(2, joins=False)
    def test_abort_from_another_thread_fails_the_calls_of_all_ranks_at_once(self):
        self.start()
        self.configure(1)
        self.meet("configured")
        began = time.monotonic()
        if self.rank == 0:
            work = self.allreduce(self.full(1, 0))
            aborter = threading.Timer(0.1, self.group.abort)
            aborter.start()
            self.assertRaisesRegex(dist.DistError, "abort", work.wait)
            self.assertRaisesRegex(RuntimeError, "abort", work.get_future().wait)
            aborter.join()
            self.group.abort()
        else:
            with self.assertRaisesRegex(dist.DistNetworkError, "abort"):
                self.group.recv([self.full(1, 0)], 0, 0).wait()
        self.assertLess(time.monotonic() - began, TIMEOUT.total_seconds() / 2)
        self.configure(2)
        self.check_sum()

    @on_ranks(2, joins=False)
    def test_configure_ends_the_calls_of_the_old_group(self):
        self.start()
        self.configure(1)
        self.meet("configured")
        pending = self.group.recv([self.full(1, 0)], 1 - self.rank, 0)
        self.meet("posted")
        self.configure(2)
        self.assertRaisesRegex(dist.DistError, "abort", pending.wait)
        self.check_sum()

    @on_ranks(2, joins=False)
    def test_a_message_that_is_too_long_is_an_exception(self):
        self.start()
        self.configure(1)
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistError, "400 bytes"):
                self.group.recv([self.full(1, 0)], 1, 0).wait()
        else:
            self.group.send([self.full(100, 0)], 0, 0)
        self.meet("failed")
        self.configure(2)
        self.check_sum()

    @on_ranks(2, joins=False)
    def test_a_rank_that_never_comes_is_an_exception_in_configure_and_in_a_call(self):
        self.start(timedelta(seconds=1))
        if self.rank == 0:
            self.assertRaisesRegex(dist.DistError, "rank 1", self.configure, 1)
        self.meet("alone")
        self.group.set_timeout(TIMEOUT)
        self.configure(2)
        if self.rank == 0:
            options = c10d.AllreduceOptions()
            options.timeout = timedelta(seconds=0.2)
            work = self.group.allreduce([self.full(1, 0)], options)
            self.assertRaisesRegex(dist.DistBackendError, "rank 1", work.wait)
        self.meet("timed out")
        self.configure(3)
        self.check_sum()


class Managed(Replica):
    @on_ranks(3, joins=False, statuses=[0, 0, -signal.SIGKILL])
    def test_training_repeats_the_step_in_which_a_replica_dies(self):
        lighthouse = LighthouseServer("127.0.0.1:0", 2, 60_000, heartbeat_timeout_ms=3000)
        address = self.share("lighthouse", lighthouse.address())
        store, group = serve_store(), ProcessGroupGlooRocm()
        # The replicas start with different weights, so the first step has to copy replica 0's.
        weights = self.full(1000, 100 * self.rank)
        manager = torchft.Manager(
            pg=group,
            load_state_dict=weights.copy_,
            state_dict=lambda: weights,
            min_replica_size=2,
            use_async_quorum=False,
            replica_id=f"replica{self.rank}",
            rank=0,
            world_size=1,
            store_addr=store.host,
            store_port=store.port,
            lighthouse_addr=address,
            checkpoint_transport=PGTransport(group, TIMEOUT, torch.device("cpu")),
        )

        # A quorum waits only for the replicas whose heartbeat the lighthouse has seen.
        def has_seen_all():
            with urllib.request.urlopen(f"{address}/status") as status:
                page = status.read().decode()
            return all(f"replica{rank}" in page for rank in range(self.size))

        self.assertTrue(eventually(has_seen_all))

        history = []
        while manager.current_step() < 4:
            manager.start_quorum()
            if self.rank == 2 and manager.current_step() == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            gradient = self.full(1000, 6 * self.rank)
            manager.allreduce(gradient).wait()
            is_committed = manager.should_commit()
            if is_committed:
                weights -= gradient
            history.append((manager.num_participants(), is_committed))

        self.assertEqual(history, [(3, True), (3, True), (3, False), (2, True), (2, True)])
        self.assert_same(weights, self.full(1000, -2 * (0 + 6 + 12) / 3 - 2 * (0 + 6) / 2))
        self.meet("end", ranks=2)
        manager.shutdown()


class Package(unittest.TestCase):
    def test_only_this_module_needs_torchft_and_says_so(self):
        command = sys.executable, "-c", WITHOUT_TORCHFT
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.stdout, "imported\n")
        self.assertIn("gloo_rocm.torchft needs torchft: pip install torchft", result.stderr)

    def test_bad_settings_are_refused_at_once(self):
        self.assertRaisesRegex(TypeError, "transprt", ProcessGroupGlooRocm, transprt="tcp")
        self.assertRaisesRegex(
            ValueError, "blocking_wait", ProcessGroupGlooRocm, blocking_wait=False
        )
