"""Making, splitting and ending process groups, and what their failures look like in Python."""

import copy
import itertools
import os
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import gloo_rocm.torch
import torch
import torch.distributed as dist
from ranks import RankTest, needs_gpu, needs_torch, on_ranks
from torch.distributed.distributed_c10d import _abort_process_group


def has_shared_memory():
    return "memfd:" in Path("/proc/self/maps").read_text()


class Groups(RankTest):
    def members(self, group=None):
        """As a collective finds them."""
        found = self.full(dist.get_world_size(group), -1)
        dist.all_gather_into_tensor(found, self.full(1, self.rank), group)
        return found.tolist()

    def check_splitting(self):
        halves = dist.split_group(split_ranks=[[0, 2], [1, 3]])
        self.assertEqual(self.members(halves), [self.rank % 2, self.rank % 2 + 2])
        alone = dist.split_group(halves, [[0], [1]])
        self.assertEqual(self.members(alone), [self.rank])
        for make in (
            lambda: dist.split_group(split_ranks=[[1, 2]]),
            lambda: dist.new_group([1, 2]),
        ):
            some = make()
            if self.rank in (1, 2):
                self.assertEqual(self.members(some), [1, 2])
            else:
                self.assertIn(some, (None, dist.GroupMember.NON_GROUP_MEMBER))


class OnCpu(Groups):
    @on_ranks(4)
    def test_new_groups_work_beside_each_other_and_beside_stock_gloo(self):
        pair, _ = dist.new_subgroups(2)
        upper = dist.new_group([1, 2, 3])
        stock = dist.new_group(backend="gloo")
        self.assertEqual(dist.get_backend(pair), "gloo_rocm")
        self.assertEqual(self.members(pair), [self.rank & 2, self.rank | 1])
        if self.rank > 0:
            self.assertEqual(self.members(upper), [1, 2, 3])
            dist.destroy_process_group(upper)
        self.assertEqual(self.members(), self.members(stock))

    @on_ranks(3)
    def test_ranks_that_give_a_new_group_different_members_are_told(self):
        if self.rank == 1:
            dist.new_group([0, 2])
        else:
            with self.assertRaisesRegex(
                dist.DistBackendError, "its rank 1 is global rank 1, and for others 2"
            ):
                dist.new_group([0, 1 if self.rank == 0 else 2])
        self.assertEqual(self.members(), [0, 1, 2])

    @needs_torch("2.16")
    @on_ranks(4)
    def test_groups_split(self):
        self.check_splitting()

    @on_ranks(3, joins=False)
    def test_a_group_splits_once_for_both_kinds_of_device(self):
        self.join(backend="cpu:gloo_rocm,cuda:gloo_rocm")
        part = dist.group.WORLD.split_group([0, 2], timeout=timedelta(seconds=30))
        if self.rank == 1:
            self.assertIsNone(part)
            return
        part.allreduce([data := self.full(1, self.rank + 1)]).wait()
        self.assertEqual((part.rank(), data.item()), (self.rank // 2, 4))
        self.assertIs(*(part._get_backend(torch.device(kind)) for kind in ("cpu", "cuda")))

    @on_ranks(2, joins=False)
    def test_destroying_frees_everything_and_the_store_can_be_used_again(self):
        for _ in range(3):
            descriptors = len(os.listdir("/proc/self/fd"))
            self.join()
            backend = dist.group.WORLD._get_backend(torch.device("cpu"))
            self.assertEqual(self.members(), [0, 1])
            self.assertTrue(has_shared_memory())
            dist.destroy_process_group()
            backend.shutdown()
            backend.abort()
            self.assertEqual(len(os.listdir("/proc/self/fd")), descriptors)
            self.assertFalse(has_shared_memory())
            with self.assertRaisesRegex(dist.DistBackendError, "has been destroyed"):
                backend.barrier()

    @on_ranks(2)
    def test_destroying_ends_pending_calls_and_cancels_idle_receives(self):
        idle = dist.irecv(self.full(1, 0), 1) if self.rank == 0 else None
        future = dist.all_reduce((data := self.full(4, 1))[::2], async_op=True).get_future()
        if self.rank == 1:
            self.await_event("destroyed")
        dist.destroy_process_group()
        self.announce("destroyed")
        self.assertTrue(future.done())
        self.assertEqual(data.tolist(), [2, 1, 2, 1])
        if idle:
            with self.assertRaisesRegex(dist.DistBackendError, "destroyed before a message came"):
                idle.get_future().wait()

    @on_ranks(2, joins=False)
    def test_options_reach_the_library(self):
        options = gloo_rocm.torch.Options(transport=" TCP ", trace=self.directory)
        self.join(pg_options=copy.deepcopy(options))
        self.assertEqual(self.members(), [0, 1])
        self.assertFalse(has_shared_memory())
        with self.assertRaisesRegex(ValueError, "transport=tpc is not valid: expected one of auto"):
            gloo_rocm.torch.Options(transport="tpc")
        with self.assertRaisesRegex(TypeError, "must be a gloo_rocm.torch.Options"):
            dist.new_group(pg_options={"transport": "tcp"})
        with self.assertRaisesRegex(dist.DistBackendError, "eht0 matches no interface"):
            dist.new_group(pg_options=gloo_rocm.torch.Options(interfaces="eht0"))
        dist.destroy_process_group()
        self.assertTrue(
            any("allgather" in f.read_text() for f in Path(self.directory).glob("*.json"))
        )

    @on_ranks(1, joins=False)
    def test_the_variable_for_a_blocking_wait_is_checked_unless_the_option_is_set(self):
        os.environ["GLOO_ROCM_BLOCKING_WAIT"] = "ture"
        with self.assertRaisesRegex(dist.DistBackendError, "BLOCKING_WAIT=ture is not valid"):
            gloo_rocm.torch.Backend(dist.HashStore(), 0, 1)
        self.join(pg_options=gloo_rocm.torch.Options(blocking_wait=True))
        self.assertEqual(self.members(), [0])

    @on_ranks(1, joins=False)
    def test_a_framework_can_make_backends_itself(self):
        store, tensors = dist.HashStore(), [self.full(1, 1), self.full(1, 2)]

        def run(rank):
            gloo_rocm.torch.Backend(store, rank, 2).allreduce([tensors[rank]]).wait()

        other = threading.Thread(target=run, args=(1,))
        other.start()
        run(0)
        other.join()
        self.assertEqual([each.item() for each in tensors], [3, 3])

    @on_ranks(2, joins=False)
    def test_a_rank_that_never_arrives_is_named(self):
        if self.rank == 0:
            with self.assertRaisesRegex(
                dist.DistBackendError, "timeout error.*could not start.*rank 1"
            ):
                self.join(timeout=0.2)

    @on_ranks(1, joins=False)
    def test_a_failing_store_is_a_store_error(self):
        class Broken(dist.Store):
            def set(self, key, value):
                raise OSError("the disk is full")

            def check(self, keys):
                return False

        store = Broken()
        with self.assertRaisesRegex(dist.DistStoreError, "the disk is full"):
            gloo_rocm.torch.Backend(store, 0, 2)

    @on_ranks(3)
    def test_a_monitored_barrier_names_the_missing_rank_to_all(self):
        dist.monitored_barrier(timeout=timedelta(seconds=60))
        if self.rank == 1:
            self.await_event("named 0")
            self.await_event("named 2")
            return
        if self.rank == 0:
            self.await_event("arriving")
        self.announce("arriving")
        with self.assertRaisesRegex(dist.DistBackendError, "Ranks? 1.* failed to pass monitoredB"):
            dist.monitored_barrier(timeout=timedelta(seconds=0.3), wait_all_ranks=True)
        self.announce(f"named {self.rank}")

    @on_ranks(2)
    def test_a_call_that_one_rank_refuses_is_not_paired_with_the_next(self):
        data = self.full(2, 1)
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistBackendError, "several elements in one place"):
                dist.all_reduce(data[:1].expand(2))
        with self.assertRaisesRegex(dist.DistBackendError, "ranks disagree"):
            dist.all_reduce(data)


class FailuresOnCpu(Groups):
    @on_ranks(3, statuses=[0, -signal.SIGKILL, 0])
    def test_a_death_is_a_network_error_and_the_survivors_can_shrink(self):
        self.assertEqual(self.members(), [0, 1, 2])
        if self.rank == 1:
            for rank in (0, 2):
                self.await_event(f"waiting {rank}")
            os.kill(os.getpid(), signal.SIGKILL)
        work = dist.all_reduce(self.full(8, 1), async_op=True)
        self.announce(f"waiting {self.rank}")
        message = (
            rf"allreduce #2 \(float32 x 8, sum.*\) failed on rank {self.rank}: rank 1 \(.*died"
        )
        for wait in (work.get_future().wait, work.wait):
            with self.assertRaisesRegex(dist.DistNetworkError, message):
                wait()
        if torch.__version__ >= "2.10":  # The first release that can shrink a group
            self.assertEqual(self.members(dist.shrink_group([1])), [0, 2])

    @on_ranks(3, statuses=[0, -signal.SIGKILL, 0])
    def test_a_death_amid_large_calls_gives_no_wrong_result_and_spares_the_gpu(self):
        pair, count = dist.new_group([0, 2]), 10_000_000
        with self.assertRaises(dist.DistNetworkError):
            for step in itertools.count():
                if self.rank == 1 and step == 3:
                    threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGKILL)).start()
                dist.all_reduce(data := self.full(count, self.rank + step))
                dist.broadcast(shared := self.full(count, self.rank + step), 1)
                self.assertTrue((data == 3 + 3 * step).all() and (shared == 1 + step).all())
        dist.all_reduce(data := self.full(count, 1), group=pair)
        self.assertTrue((data == 2).all())

    @on_ranks(3)
    def test_a_timeout_names_the_late_rank_and_the_group(self):
        group = dist.new_group([1, 2])
        if self.rank == 1:
            group.set_timeout(timedelta(seconds=0.2))
            message = (
                r"timeout error in group 1 of global ranks 1, 2: "
                r".*rank 1 of group 1 \(global rank 2, .*has not entered"
            )
            backend = group._get_backend(torch.device(self.device))
            self.assertEqual(backend.get_error().name, "SUCCESS")
            with self.assertRaisesRegex(dist.DistBackendError, message):
                dist.all_reduce(self.full(1, 1), group=group)
            self.assertEqual(backend.get_error().name, "TIMEOUT")
        self.assertEqual(self.members(), [0, 1, 2])

    @on_ranks(2)
    def test_a_disagreement_shows_both_calls(self):
        groups = [dist.new_group() for _ in range(3)]
        with self.assertRaisesRegex(dist.DistBackendError, "mismatch error.* x [34].* x [34]"):
            dist.all_reduce(self.full(3 + self.rank, 1), group=groups[0])
        with self.assertRaisesRegex(dist.DistBackendError, r"Float \[3\].*Float \[4\]"):
            dist.all_reduce(self.full(3 + self.rank, 1).to_sparse(), group=groups[1])
        if self.rank == 0:
            dist.isend(self.full(4, 1), 1, groups[2])
        else:
            with self.assertRaisesRegex(dist.DistBackendError, "sent 16 bytes.*receives 12"):
                dist.recv(self.full(3, 1), 0, groups[2])
        dist.barrier()

    @needs_torch("2.12")
    @on_ranks(2)
    def test_the_timeout_of_a_barrier_replaces_the_groups(self):
        if self.rank == 0:
            start = time.monotonic()
            with self.assertRaisesRegex(dist.DistBackendError, "timeout error.*barrier.*rank 1"):
                dist.barrier(timeout=timedelta(milliseconds=1))
            self.assertLess(time.monotonic() - start, 20)
            self.announce("timed out")
        self.await_event("timed out")

    @on_ranks(2)
    def test_abort_ends_pending_calls_at_once_and_tells_the_others(self):
        if self.rank == 1:
            self.await_event("aborted")
            with self.assertRaisesRegex(dist.DistNetworkError, "rank 0.*abort"):
                dist.all_reduce(self.full(1, 1))
                dist.all_reduce(self.full(1, 1))
            return
        works = [dist.irecv(self.full(1, 1), 1), dist.all_reduce(self.full(1, 1), async_op=True)]
        start = time.monotonic()
        (aborter := threading.Timer(0.05, _abort_process_group)).start()
        for work in works:
            with self.assertRaisesRegex(dist.DistBackendError, "abort error"):
                work.wait()
        self.assertLess(time.monotonic() - start, 20)
        aborter.join()  # An exit while it writes to PyTorch's FileStore would hang the other rank.
        self.assertFalse(dist.is_initialized())
        self.announce("aborted")


@needs_gpu
class BlockingFailuresOnGpu(FailuresOnCpu):
    device = "cuda"
    blocking_wait = True


@needs_gpu
class OnGpu(Groups):
    device = "cuda"

    @on_ranks(4, joins=False)
    def test_groups_split_with_a_bound_device(self):
        self.join(device_id=torch.device("cuda", 0))
        self.check_splitting()
