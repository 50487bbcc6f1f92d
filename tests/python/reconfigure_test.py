"""A group that changes its members through PyTorch's reconfigure."""

import gc
import os
import signal
import time
import unittest
from datetime import timedelta

import gloo_rocm.torch
import torch.distributed as dist
from ranks import RankTest, eventually, needs_torch, on_ranks, signal_soon

BRIEFLY = timedelta(seconds=0.5)


@needs_torch("2.14")
class Reconfigure(RankTest):
    def enable(self, rank=None, size=None, **options):
        """Returns the handles of all processes. A process may start as any `rank` of any `size`."""
        process, processes = self.rank, self.size
        self.rank, self.size = process if rank is None else rank, size or processes
        self.join(enable_reconfigure=True, **options)
        self.rank, self.size = process, processes
        self.store = dist.FileStore(f"{self.directory}/handles", -1)
        self.store.set(str(process), dist._get_reconfigure_handle())
        return [self.store.get(str(each)).decode() for each in range(processes)]

    def assert_members(self, processes):
        place = processes.index(self.rank), len(processes)
        self.assertEqual((dist.get_rank(), dist.get_world_size()), place)
        found = [None] * len(processes)
        dist.all_gather_object(found, self.rank)
        self.assertEqual(found, processes)

    def become(self, uuid, handles, processes):
        dist._reconfigure(uuid, [handles[each] for each in processes]).wait()
        self.assert_members(processes)

    def meet(self, name):
        self.announce(f"{name} {self.rank}")
        for rank in range(self.size):
            self.await_event(f"{name} {rank}")

    @on_ranks(1, joins=False)
    def test_a_group_waits_for_nobody_and_refuses_calls_until_it_is_configured(self):
        handles = self.enable(rank=2, size=5)
        self.assertTrue(dist._supports_reconfigure())
        self.assertEqual((dist.get_rank(), dist.get_world_size()), (2, 5))
        with self.assertRaisesRegex(dist.DistBackendError, "no members until .* reconfigure"):
            dist.all_reduce(self.full(1, 1))
        work = dist._reconfigure(1, handles, hints={"unknown": "ignored"})
        self.assertTrue(work.is_completed())
        self.assertEqual(work.get_future().wait(), [])
        self.assert_members([0])

    @on_ranks(1, joins=False)
    def test_a_group_that_was_never_configured_can_be_aborted_and_destroyed(self):
        handles = self.enable(size=2)
        group = dist.group.WORLD
        group.abort()
        dist.destroy_process_group()
        with self.assertRaisesRegex(dist.DistBackendError, "has been destroyed"):
            dist._reconfigure(1, handles, group)

    @on_ranks(1)
    def test_an_ordinary_group_says_what_it_lacks(self):
        self.assertFalse(dist._supports_reconfigure())
        for call in (dist._get_reconfigure_handle, lambda: dist._reconfigure(1, ["a"])):
            with self.assertRaisesRegex(dist.DistBackendError, "enable_reconfigure=True"):
                call()

    @on_ranks(3, joins=False)
    def test_a_list_gives_ranks_by_position_and_a_set_by_the_initial_ranks(self):
        handles = self.enable(rank=[10, 9, 100][self.rank], size=101)
        self.become(1, handles, [2, 0, 1])
        dist._reconfigure(2, set(handles)).wait()
        self.assert_members([1, 0, 2])

    @on_ranks(4, joins=False)
    def test_groups_split_merge_and_grow_beyond_their_initial_size(self):
        handles = self.enable(rank=0, size=1)
        self.become(1, handles, [self.rank])
        self.become(2, handles, [0, 1] if self.rank < 2 else [3, 2])
        self.become(3, handles, [0, 1, 2, 3])
        data = self.full(3, self.rank)
        dist.broadcast(data, src=3)
        self.assert_same(data, self.full(3, 3))
        if self.rank != 1:
            self.become(4, handles, [0, 2, 3])

    @on_ranks(4, joins=False, statuses=[-signal.SIGKILL, 0, 0, 0])
    def test_a_new_process_replaces_a_killed_rank(self):
        handles = self.enable(rank=self.rank % 3, size=3)
        if self.rank < 3:
            self.become(1, handles, [0, 1, 2])
            self.announce(f"working {self.rank}")
            if self.rank == 0:
                self.await_event("working 1")
                self.await_event("working 2")
                os.kill(os.getpid(), signal.SIGKILL)
            with self.assertRaises(dist.DistNetworkError):
                dist.all_reduce(self.full(1, 1))
        dist._reconfigure(2, set(handles[1:])).wait()
        self.assert_members([3, 1, 2])
        backend = dist.group.WORLD._get_backend(self.full(0, 0).device)
        self.assertEqual(backend.get_error().name, "SUCCESS")

    @on_ranks(2, joins=False)
    def test_pending_calls_end_with_the_old_group(self):
        handles = self.enable()
        self.become(1, handles, [0, 1])
        data = self.full(1_000_000, 1)
        matched = dist.all_reduce(data, async_op=True)
        unmatched = dist.irecv(self.full(1, 0), 1 - self.rank, tag=5)
        self.become(2, handles, [1, 0])
        matched.wait()
        self.assert_same(data, self.full(1_000_000, 2))
        with self.assertRaises(dist.DistError):
            unmatched.wait()

    @on_ranks(3, joins=False)
    def test_a_call_that_was_given_up_does_not_hold_up_the_new_group(self):
        handles = self.enable()
        self.become(1, handles, [0, 1, 2])
        self.meet("working")
        if self.rank == 2:
            for rank in (0, 1):
                self.await_event(f"done {rank}")
            return
        work = dist.all_reduce(self.full(1, 1), async_op=True)
        with self.assertRaises(dist.DistBackendError):
            work.wait(BRIEFLY)
        self.become(2, handles, [0, 1])
        with self.assertRaisesRegex(dist.DistError, "given up"):
            work.wait()
        self.announce(f"done {self.rank}")

    @on_ranks(2, joins=False)
    def test_bad_arguments_are_refused_and_change_nothing(self):
        handles = self.enable()
        self.become(1, handles, [0, 1])
        for uuid, given, message in (
            (2, [], "not among the handles"),
            (2, [handles[1 - self.rank]], "not among the handles"),
            (2, [*handles, handles[0]], "given twice"),
            (2, [*handles, "gloo:0:1"], "'gloo:0:1' is not a handle"),
            (2, [*handles, handles[0][:-1]], "is not a handle"),
            (1, handles, "uuid 1 was already used"),
        ):
            with self.assertRaisesRegex(dist.DistBackendError, message):
                dist._reconfigure(uuid, given)
        with self.assertRaisesRegex(dist.DistBackendError, "the timeout is -"):
            dist._reconfigure(2, handles, timeout=-BRIEFLY)
        self.assert_members([0, 1])
        self.become(2, handles, [1, 0])

    @on_ranks(3, joins=False)
    def test_ranks_that_disagree_on_the_handles_are_told(self):
        handles = self.enable()
        if self.rank == 0:
            handles[1:] = handles[:0:-1]
        with self.assertRaisesRegex(dist.DistError, "disagree on the handles"):
            dist._reconfigure(1, handles)

    @on_ranks(3, joins=False)
    def test_a_timeout_keeps_the_old_group_and_another_uuid_succeeds(self):
        handles = self.enable()
        if self.rank < 2:
            self.become(1, handles, [1, 0])
            with self.assertRaises(dist.DistError):
                dist._reconfigure(2, handles, timeout=BRIEFLY)
            self.assert_members([1, 0])
        self.become(3, handles, [0, 1, 2])

    @on_ranks(2, joins=False)
    def test_later_calls_have_the_timeout_of_the_group(self):
        handles = self.enable()
        dist._reconfigure(1, handles, timeout=timedelta(seconds=3))
        if self.rank == 1:
            time.sleep(4)
        self.assert_members([0, 1])

    @on_ranks(2, joins=False)
    def test_ctrl_c_interrupts_it(self):
        handles = self.enable()
        if self.rank == 0:
            signal_soon()
            with self.assertRaises(KeyboardInterrupt):
                dist._reconfigure(1, handles)
        self.become(2, handles, [0, 1])

    @on_ranks(2, joins=False)
    def test_the_options_of_the_group_are_used_and_left_unchanged(self):
        options = gloo_rocm.torch.Options(interfaces="no_such_interface")
        handles = self.enable(pg_options=options)
        self.assertFalse(options.enable_reconfigure)
        with self.assertRaisesRegex(dist.DistBackendError, "no_such_interface"):
            dist._reconfigure(1, handles)

    @on_ranks(2, joins=False)
    def test_old_groups_leave_no_descriptors(self):
        def count_descriptors():
            gc.collect()
            return len(os.listdir("/proc/self/fd"))

        handles = self.enable()
        self.become(0, handles, [0, 1])
        before = count_descriptors()
        for uuid in range(1, 21):
            self.become(uuid, handles, [0, 1])
        self.assertTrue(eventually(lambda: count_descriptors() < before + 10))
        self.meet("counted")


if __name__ == "__main__":
    unittest.main()
