"""Calls on GPU tensors are queued on streams: what waits for what, and whose memory is safe."""

from datetime import timedelta

import gloo_rocm.torch
import torch
import torch.distributed as dist
from ranks import QueuedTest, eventually, needs_gpu, on_ranks, slowly
from torch.profiler import DeviceType, ProfilerActivity, profile

LARGE = 3_000_000
HALF_A_SECOND = 1_000_000_000  # In the GPU's cycles, roughly.


def is_idle():
    return torch.cuda.current_stream().query()


@needs_gpu
class Order(QueuedTest):
    @on_ranks(2)
    def test_no_call_or_wait_holds_the_host_until_the_other_rank_comes(self):
        data, both, message = self.full(4, 1), self.full(8, 0), self.full(4, 0)
        dist.send(data, 1) if self.rank == 0 else dist.recv(message, 0)
        torch.cuda.synchronize()
        if self.rank == 1:
            self.await_event("queued")
        dist.all_reduce(data)
        dist.all_reduce(data.add_(data), async_op=True).wait()
        future = dist.all_gather_into_tensor(both, data, async_op=True).get_future()
        self.assertTrue(future.done())
        doubled = future.then(lambda done: done.value()[0].mul_(2)).wait()
        dist.recv(message, 1) if self.rank == 0 else dist.send(doubled[:4], 0)
        if self.rank == 0:
            self.assertFalse(is_idle())
            self.announce("queued")
            self.assert_same(message, self.full(4, 16))
        self.assert_same(doubled, self.full(8, 16))

    @on_ranks(2)
    def test_the_callers_stream_goes_on_until_it_waits(self):
        data, other = self.full(4, 1), self.full(4, 1)
        if self.rank == 1:
            self.await_event("computed")
        work = dist.all_reduce(data, async_op=True)
        self.assertEqual(other.mul_(2).tolist(), [2] * 4)
        if self.rank == 0:
            self.assertFalse(work.is_completed())
            with self.assertRaisesRegex(dist.DistBackendError, "all_reduce has not ended within"):
                work.wait(timedelta(milliseconds=20))
            self.announce("computed")
        work.wait(timedelta(seconds=60))
        self.assertTrue(work.is_completed())
        self.assertEqual(data.tolist(), [2] * 4)

    @on_ranks(2)
    def test_a_future_that_is_asked_for_late_does_not_follow_later_calls(self):
        first, second = self.full(4, 1), self.full(4, 1)
        work = dist.all_reduce(slowly(first, 2), async_op=True)
        if self.rank == 1:
            self.await_event("read")
        later = dist.all_reduce(second, async_op=True)
        self.assertEqual(work.get_future().wait()[0].tolist(), [4] * 4)
        self.announce("read")
        self.assertEqual(later.result()[0].tolist(), [2] * 4)

    @on_ranks(2)
    def test_a_groups_collectives_on_one_tensor_take_effect_in_order(self):
        data = self.full(2 * LARGE, 1)
        for _ in range(3):
            dist.all_reduce(slowly(data, 1)[::2], async_op=True)
            dist.all_reduce(data)
            dist.all_reduce(data, async_op=True)
            dist.all_reduce(data[::2])
            self.assert_same(data, self.tensor([16.0, 4.0]).repeat(LARGE))

    @on_ranks(2)
    def test_a_barrier_follows_pending_collectives_and_every_ranks_stream(self):
        data, late = self.full(LARGE, 1), torch.cuda.Event()
        with torch.cuda.stream(side := torch.cuda.Stream()):
            side.wait_stream(torch.cuda.default_stream())
            work = dist.all_reduce(slowly(data, 1, HALF_A_SECOND), async_op=True)
        dist.barrier()
        self.assertTrue(work.is_completed())

        if self.rank == 0:
            slowly(data, 0, HALF_A_SECOND)
            late.record()
            barrier = dist.barrier(async_op=True)
            self.assertFalse(late.query())
            self.await_event("passed")
            self.assertTrue(late.query() and barrier.wait())
        else:
            dist.barrier()
            self.announce("passed")

    @on_ranks(2, joins=False)
    def test_a_barrier_follows_the_messages_of_a_group_without_collectives(self):
        super(QueuedTest, self).join()
        data = slowly(self.full(4, 0), self.rank)
        dist.recv(data, 1) if self.rank == 0 else dist.send(slowly(data, 1, HALF_A_SECOND), 0)
        dist.barrier()
        self.assertTrue(is_idle())
        self.assertEqual(data.tolist(), [1] * 4)

    @on_ranks(2)
    def test_a_profile_of_ddp_shows_collectives_that_overlap_the_backward_pass(self):
        layers = [torch.nn.Linear(2048, 2048, bias=False) for _ in range(8)]
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
        inputs = torch.randn(8192, 2048, device="cuda")
        for _ in range(2):
            model(inputs).sum().backward()
        with profile(activities=[ProfilerActivity.CUDA]) as recorded:
            for _ in range(3):
                model(inputs).sum().backward()
            torch.cuda.synchronize()
        kernels = [each for each in recorded.events() if each.device_type == DeviceType.CUDA]
        ours = [each.time_range for each in kernels if "plan_kernel" in each.name]
        # rocBLAS names its products after their indices.
        products = [k.time_range for k in kernels if "gemm" in k.name or "Cijk" in k.name]
        overlapping = [
            a for a in ours if any(a.start < b.end and b.start < a.end for b in products)
        ]
        print(f"{len(overlapping)} of {len(ours)} kernels overlap a product", flush=True)
        self.assertTrue(overlapping, {each.name for each in kernels})


@needs_gpu
class Messages(QueuedTest):
    @on_ranks(3)
    def test_a_batch_may_list_its_receives_first(self):
        peers = [peer for peer in range(3) if peer != self.rank]
        for tag in range(12):
            received = [self.full(LARGE, 0) for _ in peers]
            sent = self.full(LARGE, self.rank + tag)
            pairs = list(zip(received, peers, strict=True))
            works = dist.batch_isend_irecv(
                [dist.P2POp(dist.irecv, data, peer, tag=tag) for data, peer in pairs]
                + [dist.P2POp(dist.isend, sent, peer, tag=tag) for peer in peers]
            )
            for work, (data, peer) in zip(works, pairs, strict=False):
                self.assertIs(work.result()[0], data)
                self.assert_same(data, self.full(LARGE, peer + tag))
            self.assertTrue(all(work.wait() for work in works))

    @on_ranks(3)
    def test_a_pending_receive_holds_up_no_other_peer_and_no_collective(self):
        first, second, total = self.full(4, self.rank), self.full(4, self.rank), self.full(4, 1)
        if self.rank == 0:
            waiting = dist.irecv(first, 1)
            dist.recv(second, 2)
        elif self.rank == 2:
            dist.send(second, 0)
        dist.all_reduce(total, async_op=True).wait()
        if self.rank == 0:
            dist.send(second.add_(total), 1)
            waiting.wait()
        elif self.rank == 1:
            dist.recv(first, 0)
            dist.send(first.mul_(2), 0)
        self.assertEqual(first.tolist(), [[10, 10, 2][self.rank]] * 4)

    @on_ranks(2)
    def test_a_cpu_message_does_not_overtake_a_queued_one_with_its_tag(self):
        for slow in (0, 1):
            gpu, cpu = self.full(4, -1), torch.full((4,), 2.0 * (self.rank == 0))
            start = dist.isend if self.rank == 0 else dist.irecv
            slowly(gpu, self.rank == 0, 100_000_000 if self.rank == slow else 1)
            for work in [start(gpu, 1 - self.rank, tag=1), start(cpu, 1 - self.rank, tag=1)]:
                work.wait()
            self.assertEqual([gpu.tolist(), cpu.tolist()], [[1] * 4, [2] * 4])

    @on_ranks(2)
    def test_cpu_and_gpu_messages_without_a_tag_are_matched_apart(self):
        gpu, cpu = self.full(4, self.rank == 0), torch.full((4,), 2.0 * (self.rank == 0))
        if self.rank == 0:
            dist.send(cpu, 1)
            self.await_event("received")
            dist.send(gpu, 1)
        else:
            receiving = dist.irecv(gpu, 0)
            dist.recv(cpu, 0)
            self.announce("received")
            receiving.wait()
        self.assertEqual([gpu.tolist(), cpu.tolist()], [[1] * 4, [2] * 4])

    @on_ranks(2)
    def test_a_receive_from_any_rank_needs_a_tag(self):
        with self.assertRaisesRegex(dist.DistBackendError, "a tag other than 0"):
            dist.recv(data := self.full(4, 1))
        dist.all_reduce(data)
        self.assertEqual(data.tolist(), [2] * 4)

    @on_ranks(2)
    def test_destroying_ends_an_awaited_receive_and_cancels_an_idle_one(self):
        data, unused = self.full(LARGE, self.rank), self.full(1, 0)
        if self.rank == 1:
            self.await_event("destroying")
            dist.send(slowly(data, 1), 0)
            self.await_event("destroyed")
            return
        awaited, idle = dist.irecv(data, 1), dist.irecv(unused, 1, tag=1)
        awaited.wait()
        self.announce("destroying")
        dist.destroy_process_group()
        self.announce("destroyed")
        self.assertTrue(awaited.wait())
        self.assert_same(data, self.full(LARGE, 1))
        with self.assertRaisesRegex(dist.DistBackendError, "destroyed before"):
            idle.wait()


@needs_gpu
class Memory(QueuedTest):
    @on_ranks(2)
    def test_the_allocator_does_not_reuse_the_memory_of_a_pending_call(self):
        def wait_elsewhere(work, _):
            with torch.cuda.stream(torch.cuda.Stream()):
                work.wait()

        ends = {
            "dropped": lambda work, data: None,
            "resized": lambda work, data: data.untyped_storage().resize_(0),
            "awaited elsewhere": wait_elsewhere,
            "awaited": lambda work, data: work.wait(),
        }
        for name, end in ends.items():
            if self.rank == 1:
                self.await_event(name)
            # The first call keeps the second from reading its input.
            dist.all_reduce(self.full(1, 0), async_op=True)
            output, data = self.full(2 * LARGE, 0), self.full(LARGE, self.rank + 1)
            end(dist.all_gather_into_tensor(output, data, async_op=True), data)
            del data
            others = [self.full(LARGE, -1) for _ in range(8)]
            self.announce(name)
            dist.barrier()
            self.assert_same(list(output.chunk(2)), [self.full(LARGE, n) for n in (1, 2)], name)
            self.assert_same(others, [self.full(LARGE, -1)] * 8, name)

    @on_ranks(2)
    def test_the_memory_of_awaited_calls_is_reused_while_the_host_runs_ahead(self):
        if self.rank == 1:
            self.await_event("queued")
        places = set()
        for _ in range(10):
            dist.all_reduce(data := self.full(LARGE, 1), async_op=True).wait()
            places.add(data.data_ptr())
        self.announce("queued")
        self.assertLessEqual(len(places), 2)
        self.assert_same(data, self.full(LARGE, 2))


@needs_gpu
class BlockingWait(QueuedTest):
    @on_ranks(2)
    def test_the_option_makes_the_host_wait_in_its_group_and_in_subgroups(self):
        group = dist.new_group(pg_options=gloo_rocm.torch.Options(blocking_wait=True))
        for each, blocks in [(group, True), (group.split_group([0, 1]), True), (None, False)]:
            data = slowly(self.full(4, 0), 1, HALF_A_SECOND)
            work = (each or dist.group.WORLD).allreduce([data])
            work.wait()
            self.assertEqual((work.is_completed(), is_idle()), (blocks, blocks))
            self.assertTrue(eventually(work.is_completed))
            self.assertEqual(data.tolist(), [2] * 4)
