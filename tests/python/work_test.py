"""Asynchronous calls: their handles, futures and tensors, and how they meet streams and threads."""

import contextlib
import gc
import threading
import weakref
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from ranks import QueuedTest, RankTest, eventually, needs_gpu, on_ranks, slowly

LARGE = 3_000_000


def wake_ups(thread_name):
    total = 0
    for task in Path("/proc/self/task").iterdir():
        if (task / "comm").read_text().strip() == thread_name:
            lines = (task / "status").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)
    return total


class OnCpu(RankTest):
    def one_of_each(self):
        """Starts every kind of call on two ranks. Each comes with what its future must hold."""
        rank, other, is_root = self.rank, 1 - self.rank, self.rank == 0
        now = {"async_op": True}

        def own(count=1):
            return self.full(count, rank + 1)

        def pair():
            return [own(), own()]

        return [
            (dist.all_reduce(own(), **now), [[3]]),
            (dist.group.WORLD.allreduce_coalesced(pair()), [[3], [3]]),
            (dist.broadcast(own(), 1, **now), [[2]]),
            (dist.reduce(own(), 0, **now), [[3 if is_root else 2]]),
            (dist.all_gather(pair(), own(), **now), [[1], [2]]),
            (dist.all_gather_into_tensor(own(2), own(), **now), [[1, 2]]),
            (dist.gather(own(), pair() if is_root else None, 0, **now), [[1], [2]] * is_root),
            (dist.scatter(own(), pair() if is_root else None, 0, **now), [[1]]),
            (dist.reduce_scatter(own(), pair(), **now), [[3]]),
            (dist.reduce_scatter_tensor(own(), own(2), **now), [[3]]),
            (dist.all_to_all(pair(), pair(), **now), [[1], [2]]),
            (dist.all_to_all_single(own(2), own(2), **now), [[1, 2]]),
            (dist.barrier(**now), []),
            (dist.irecv(own(), other, tag=1), [[other + 1]]),
            (dist.irecv(own(), tag=2), [[other + 1]]),
            (dist.isend(own(), other, tag=2), [[rank + 1]]),
            (dist.isend(own(), other, tag=1), [[rank + 1]]),
        ]

    @on_ranks(2)
    def test_every_call_ends_by_itself_and_has_a_future(self):
        for asks_early in (True, False):
            calls = self.one_of_each()
            futures = [work.get_future() if asks_early else None for work, _ in calls]
            for (work, expected), early in zip(calls, futures, strict=True):
                self.assertTrue(eventually(work.is_completed))
                future = early or work.get_future()
                self.assertTrue(eventually(future.done))
                self.assertEqual([each.tolist() for each in future.wait()], expected)
                self.assertEqual([each.tolist() for each in work.result()], expected)
                self.assertTrue(work.wait() and work.wait())

    @on_ranks(2)
    def test_dropped_calls_are_delivered_and_then_free_their_tensors(self):
        if self.rank == 0:
            data = self.full(2 * LARGE, 5)
            storage = weakref.ref(data.untyped_storage())
            dist.isend(data[:LARGE], 1)
            dist.isend(data[::2], 1)
            dist.all_reduce(data[LARGE:], async_op=True)
            del data
            gc.collect()
            overwriting = [self.full(2 * LARGE, -1) for _ in range(3)]
            self.announce("dropped")
            self.await_event("received")
            self.assertTrue(eventually(lambda: storage() is None), len(overwriting))
        else:
            self.await_event("dropped")
            for _ in range(2):
                dist.recv(data := self.full(LARGE, 0), 0)
                self.assert_same(data, self.full(LARGE, 5))
            dist.all_reduce(data)
            self.assert_same(data, self.full(LARGE, 10))
            self.announce("received")

    @on_ranks(2)
    def test_a_wait_that_runs_out_leaves_the_call_to_go_on(self):
        if self.rank == 1:
            self.await_event("tired")
        work = dist.all_reduce(data := self.full(1, 1), async_op=True)
        if self.rank == 0:
            with self.assertRaisesRegex(dist.DistBackendError, "all_reduce has not ended within"):
                work.wait(timedelta(milliseconds=20))
            with self.assertRaisesRegex(dist.DistBackendError, "no result yet"):
                work.result()
            self.assertFalse(work.is_completed())
            self.announce("tired")
        work.wait()
        self.assertEqual(data.item(), 2)

    @on_ranks(2)
    def test_a_callback_may_start_a_collective_and_wait_for_it(self):
        def again(done):
            return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

        if self.rank == 1:
            self.await_event("chained")
        future = dist.all_reduce(self.full(LARGE, 1), async_op=True).get_future().then(again)
        self.announce("chained")
        self.assert_same(future.wait(), self.full(LARGE, 4))

    @on_ranks(2)
    def test_many_calls_may_be_pending_and_be_awaited_by_other_threads(self):
        tensors = [self.full(4, index) for index in range(1000)]
        works = [dist.all_reduce(each[::2], async_op=True) for each in tensors]
        waiters = [threading.Thread(target=lambda: [w.wait() for w in works]) for _ in range(2)]
        for waiter in waiters:
            waiter.start()
        dist.barrier()
        expected = [[2 * index, index] * 2 for index in range(1000)]
        self.assertEqual(torch.stack(tensors).tolist(), expected)
        for waiter in waiters:
            waiter.join()

    @on_ranks(3)
    def test_messages_keep_their_order_and_name_their_sender(self):
        # A receive from any rank needs a tag if its sends are queued.
        first = 2 if isinstance(self, QueuedTest) else 0
        if self.rank > 0:
            for index in range(20):
                data = self.full(1 if index % 2 else 9000, 100 * self.rank + index)
                dist.send(data, 0, tag=first + index % 2)
            return
        seen = {1: [], 2: []}
        for tag, count in [(first, 9000)] * 20 + [(first + 1, 1)] * 20:
            sender = dist.recv(data := self.full(count, 0), tag=tag)
            seen[sender].append(data[-1].item() - 100 * sender)
        order = [*range(0, 20, 2), *range(1, 20, 2)]
        self.assertEqual(seen, {1: order, 2: order})

    @on_ranks(2)
    def test_a_batch_of_large_messages_crosses(self):
        other, received = 1 - self.rank, self.full(LARGE, 0)
        operations = [
            dist.P2POp(dist.isend, self.full(LARGE, self.rank + 1), other),
            dist.P2POp(dist.irecv, received, other),
        ]
        sending, receiving = dist.batch_isend_irecv(operations)
        self.assertTrue(sending.wait() and receiving.wait())
        self.assert_same(received, self.full(LARGE, other + 1))

        with dist._coalescing_manager(device=torch.device(self.device), async_ops=True) as batch:
            dist.irecv(received[::2], other)
            dist.isend(self.full(LARGE // 2, 9), other)
        (whole,) = batch.works
        whole.get_future().wait()
        self.assertEqual(received[-2:].tolist(), [9, other + 1])

    @on_ranks(2)
    def test_a_blocking_call_wakes_no_other_thread(self):
        data = self.full(1000, 0)
        dist.all_reduce(data)
        self.assertTrue(eventually(lambda: wake_ups("gloo_rocm async") > 0))
        before = wake_ups("gloo_rocm async") + wake_ups("gloo_rocm done")
        for _ in range(300):
            dist.all_reduce(data)
        # Only a call that a busy machine holds up for 100 ms is handed over.
        self.assertLess(wake_ups("gloo_rocm async") + wake_ups("gloo_rocm done") - before, 50)

    @on_ranks(2)
    def test_calls_show_in_the_profiler(self):
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, record_shapes=True) as profile:
            dist.all_reduce(self.full(77, 1))
            for work, _ in self.one_of_each():
                work.wait()
        events = [event for event in profile.events() if event.name.startswith("gloo_rocm:")]
        self.assertEqual((events[0].name, events[0].input_shapes), ("gloo_rocm:all_reduce", [[77]]))
        self.assertEqual(len(events), 18)
        names = "all_gather all_reduce all_to_all barrier broadcast gather recv recvAnySource"
        self.assertEqual(
            sorted({event.name.removeprefix("gloo_rocm:") for event in events}),
            [*names.split(), "reduce", "reduce_scatter", "scatter", "send"],
        )


class OnStreams:
    """What holds on a GPU whether or not the host waits."""

    @on_ranks(2)
    def test_a_call_follows_the_work_on_its_stream_and_precedes_its_readers(self):
        for stream in (torch.cuda.Stream(), None):
            for step in (1, 2):
                with torch.cuda.stream(stream) if stream else contextlib.nullcontext():
                    data = slowly(self.full(step * LARGE, -1), self.rank + 1)[::step]
                    work = dist.all_reduce(data, async_op=True)
                    self.assertFalse(work.is_completed())
                doubled = work.get_future().then(
                    lambda done: slowly(self.full(LARGE, 0), 0).add_(done.value()[0], alpha=2)
                )
                with torch.cuda.stream(torch.cuda.Stream()):
                    self.assert_same(doubled.wait(), self.full(LARGE, 6))
                with torch.cuda.stream(torch.cuda.Stream()):
                    work.wait()
                    self.assert_same(data, self.full(LARGE, 3))

    @on_ranks(2)
    def test_the_allocator_does_not_reuse_a_tensor_that_a_callback_has_yet_to_read(self):
        def attach(future):
            term = self.full(LARGE, 5)
            return future.then(lambda _: slowly(total, 0).add_(term))

        total = slowly(self.full(LARGE, 0), 0, cycles=1)
        total.add_(total)  # Loading its kernel may wait for the whole GPU.
        (work := dist.all_reduce(self.full(1, 1), async_op=True)).wait()
        future = attach(work.get_future())
        others = [self.full(LARGE, -1) for _ in range(4)]
        self.assert_same([future.wait(), *others], [self.full(LARGE, n) for n in [5] + [-1] * 4])

    @on_ranks(2)
    def test_the_future_of_an_empty_call_follows_the_work_on_its_stream_too(self):
        data, copy = self.full(8, -1), self.full(8, 0)
        copy.add_(copy)  # Loading its kernel may wait for the whole GPU.
        torch.cuda.synchronize()
        slowly(data, 5)
        future = dist.all_reduce(self.full(0, 0), async_op=True).get_future()
        self.assert_same(future.then(lambda _: copy.add_(data)).wait(), self.full(8, 5))


@needs_gpu
class BlockingOnGpu(OnStreams, OnCpu):
    device = "cuda"
    blocking_wait = True

    @on_ranks(2)
    def test_the_allocator_does_not_reuse_the_tensors_of_a_pending_call(self):
        if self.rank == 1:
            self.await_event("reused")
        with torch.cuda.stream(torch.cuda.Stream()):
            output = self.full(2 * LARGE, 0)
            work = dist.all_gather_into_tensor(
                output, self.full(LARGE, self.rank + 1), async_op=True
            )
            others = [self.full(LARGE, -1) for _ in range(8)]
            torch.cuda.synchronize()
            self.announce("reused")
            work.wait()
            self.assert_same(list(output.chunk(2)), [self.full(LARGE, 1), self.full(LARGE, 2)])
            self.assert_same(others, [self.full(LARGE, -1)] * 8)

    @on_ranks(2)
    def test_a_message_may_go_from_a_gpu_to_the_cpu_but_a_collective_may_not_mix_them(self):
        data = torch.full((5,), self.rank, device=["cuda", "cpu"][self.rank])
        if self.rank == 0:
            dist.send(data, 1)
        else:
            dist.recv(data, 0)
            self.assertEqual(data.tolist(), [0] * 5)
        with self.assertRaisesRegex(dist.DistBackendError, "ranks disagree"):
            dist.all_reduce(data)


@needs_gpu
class OnGpu(QueuedTest, OnStreams, OnCpu):
    # These are about calls that the host drives. streams_test.py has the rest.
    test_a_wait_that_runs_out_leaves_the_call_to_go_on = None
    test_a_blocking_call_wakes_no_other_thread = None
