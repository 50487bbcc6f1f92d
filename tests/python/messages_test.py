"""Sends and receives that stay pending: their timeouts, their failures, and their cost."""

import os
import random
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import RankTest, end_program, on_ranks

# More than a rank buffers, so a send of this many floats waits for its receive.
UNBUFFERED = 4 << 20


class Failures(RankTest):
    def short_group(self):
        group = dist.new_group()
        group._get_backend(torch.device("cpu")).set_timeout(timedelta(seconds=0.3))
        return group

    def assert_usable(self, group=None):
        if group:
            group._get_backend(torch.device("cpu")).set_timeout(timedelta(minutes=1))
        dist.all_reduce(total := self.full(1, 1), group=group)
        self.assertEqual(total.item(), self.size)

    @on_ranks(2)
    def test_the_timeout_runs_from_wait(self):
        group = self.short_group()
        word, data = self.full(1, self.rank), self.full(UNBUFFERED, self.rank)
        if self.rank == 0:
            works = [dist.irecv(word, 1, group), dist.isend(data, 1, group)]
        time.sleep(1)
        self.assert_usable(group)
        if self.rank == 1:
            dist.send(word, 0, group)
            dist.recv(data, 0, group)
        dist.barrier()
        if self.rank == 0:
            self.assertTrue(all(work.wait() for work in works))
        self.assert_same([word, data], [self.full(1, 1), self.full(UNBUFFERED, 0)])

    @on_ranks(2)
    def test_a_message_times_out_alone_once_it_or_its_future_is_awaited(self):
        group = self.short_group()
        if self.rank == 0:
            for wait in (
                lambda: dist.recv(self.full(1, 0), 1, group),
                lambda: dist.irecv(self.full(1, 0), None, group).get_future().wait(),
                lambda: dist.send(self.full(UNBUFFERED, 0), 1, group),
            ):
                with self.assertRaisesRegex(RuntimeError, "waited 300 ms in a .*rank 1"):
                    wait()
            state = group._get_backend(torch.device("cpu")).get_error()
            self.assertEqual(state.name, "SUCCESS")
        dist.barrier()
        self.assert_usable(group)

    @on_ranks(3)
    def test_a_server_outlives_a_worker_that_ends_without_exit_handlers(self):
        data = self.full(1, self.rank)
        if self.rank == 2:
            self.await_event("served")
            time.sleep(1)  # The death is known by then.
        if self.rank > 0:
            dist.send(data, 0)
            os._exit(0)
        for worker in (1, 2):
            self.assertEqual((dist.recv(data), data.item()), (worker, worker))
            self.announce("served")
        with self.assertRaisesRegex(dist.DistNetworkError, "no sender is left"):
            dist.recv(data)


class LeavingWithAPendingSend(RankTest):
    """The timeout is a minute, so a DistNetworkError shows that nobody waited for it."""

    @on_ranks(2)
    def test_an_exception_gets_out_though_the_receiver_makes_no_call(self):
        if self.rank == 0:
            self.await_event("out")
            with self.assertRaises(dist.DistNetworkError):
                dist.barrier()
            return
        start = time.monotonic()
        with self.assertRaises(ZeroDivisionError):
            try:
                dist.isend(self.full(UNBUFFERED, 1), 0)
                dist.all_reduce(self.full(1 // (1 - self.rank), 1))
            finally:
                dist.destroy_process_group()
        self.assertLess(time.monotonic() - start, 20)
        self.announce("out")

    @on_ranks(2)
    def test_destroying_ends_the_collective_that_holds_up_the_receiver(self):
        if self.rank == 1:
            dist.isend(self.full(UNBUFFERED, 1), 0)
            return
        with self.assertRaisesRegex(dist.DistNetworkError, "only waits for its sends"):
            dist.barrier()

    @on_ranks(2, statuses=[0, 1])
    def test_exiting_ends_the_receivers_call_in_another_group(self):
        other = dist.new_group()
        if self.rank == 1:
            dist.isend(self.full(UNBUFFERED, 1), 0)
            end_program("import sys; sys.exit(1)")
        with self.assertRaisesRegex(dist.DistNetworkError, "only waits for its sends"):
            dist.recv(self.full(1, 0), 1, other)

    @on_ranks(2)
    def test_a_successful_exit_in_a_finally_block_still_delivers(self):
        data = self.full(UNBUFFERED, self.rank)
        if self.rank == 0:
            self.await_event("leaving")
            time.sleep(1)
            dist.recv(data, 1)
            self.assert_same(data, self.full(UNBUFFERED, 1))
            return
        with self.assertRaises(SystemExit):
            try:
                dist.isend(data, 0)
                self.announce("leaving")
                raise SystemExit(0)
            finally:
                dist.destroy_process_group()


class Growth(RankTest):
    def cpu_time_for(self, count):
        """Both ranks send and receive `count` tags, all in views of one tensor."""
        data = torch.arange(2.0 * count)
        views, other = data.split(1), 1 - self.rank
        tags = random.Random(self.rank).sample(range(count), count)
        start = time.process_time()
        works = [dist.irecv(views[count + tag], other, tag=tag) for tag in tags]
        dist.barrier()
        works += [dist.isend(views[tag], other, tag=tag) for tag in range(count)]
        for work in works:
            work.wait()
        dist.all_reduce(spent := self.full(1, time.process_time() - start))
        self.assert_same(data[count:], data[:count])
        return spent.item()

    @on_ranks(2)
    def test_ten_times_the_pending_tags_take_at_most_fifteen_times_as_long(self):
        few = sum(self.cpu_time_for(5_000) for _ in range(3)) / 3
        # Other processes can only add to a time.
        self.assertTrue(any(self.cpu_time_for(50_000) <= 15 * few for _ in range(4)), few)
