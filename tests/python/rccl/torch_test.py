"""PyTorch's own "nccl" backend on gloo_rocm. The ranks are processes that share one GPU."""

import os
import signal
import tempfile
import time
import unittest

from preloaded import traced_calls  # isort: skip

import torch
import torch.distributed as dist
from ranks import RankTest, needs_gpu, on_ranks, slowly
from torchrun import run_training

GPU = torch.device("cuda", 0)
TYPES = torch.int8, torch.uint8, torch.int32, torch.int64, torch.float16, torch.bfloat16
TYPES += torch.float32, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2


@needs_gpu
class NcclTest(RankTest):
    device = "cuda"

    def join(self, **options):
        super().join(**{"device_id": GPU} | options)

    def pattern(self, rank, count):
        return torch.arange(count, device=GPU, dtype=torch.float32) % 251 + 1000 * rank

    def assert_sums(self, size, group=None):
        data = self.full(5, 1)
        dist.all_reduce(data, group=group)
        self.assert_same(data, self.full(5, size))


class Identity(NcclTest):
    def test_the_calls_pass_through_gloo_rocm(self):
        with tempfile.TemporaryDirectory() as self.trace:
            self.make_traced_call()
            self.assertEqual(traced_calls(self.trace).count("float32 x 12345, sum, enqueued"), 2)

    @on_ranks(2, joins=False)
    def make_traced_call(self):
        os.environ["GLOO_ROCM_TRACE"] = self.trace
        self.join()
        self.assertEqual(dist.get_backend(), "nccl")
        dist.all_reduce(self.full(12345, 1))

    @on_ranks(3)
    def test_a_sum_of_bfloat16_is_rounded_once(self):
        data = self.tensor([1 if self.rank != other else 256 for other in range(3)], torch.bfloat16)
        dist.all_reduce(data)
        self.assert_same(data, self.tensor([258] * 3, torch.bfloat16))


class Collectives(NcclTest):
    @on_ranks(3)
    def test_all_reduce_has_every_type_and_operator(self):
        operators = {"SUM": 6, "PRODUCT": 6, "MIN": 1, "MAX": 3, "AVG": 2}
        for dtype in TYPES:
            for name, expected in operators.items():
                data = self.full(1001, self.rank + 1).to(dtype)
                dist.all_reduce(data, getattr(dist.ReduceOp, name))
                self.assert_same(data, self.full(1001, expected).to(dtype), (dtype, name))

    @on_ranks(3)
    def test_each_rank_has_its_own_factor(self):
        count = 1_000_003
        inputs = [self.pattern(rank, 3 * count) for rank in range(3)]
        expected = sum((rank + 1) * data for rank, data in enumerate(inputs))
        for factor in (self.rank + 1.0, self.full(1, self.rank + 1)):
            op = dist._make_nccl_premul_sum(factor)
            dist.all_reduce(data := inputs[self.rank].clone(), op)
            self.assert_same(data, expected)
            dist.reduce_scatter_tensor(share := self.full(count, 0), inputs[self.rank], op)
            self.assert_same(share, expected.chunk(3)[self.rank])

    @on_ranks(3)
    def test_every_collective_gives_the_right_values(self):
        for count in (7, 1_500_001):
            wholes = [self.pattern(rank, 3 * count) for rank in range(3)]
            shares = [whole[:count] for whole in wholes]
            whole, share = wholes[self.rank], shares[self.rank]

            dist.all_reduce(data := slowly(whole.clone(), 0).add_(whole), async_op=True).wait()
            self.assert_same(data, sum(wholes))
            dist.broadcast(data := whole.clone(), 2)
            self.assert_same(data, wholes[2])
            dist.reduce(data := whole.clone(), 1)
            self.assert_same(data, sum(wholes) if self.rank == 1 else whole)
            dist.all_gather_into_tensor(data := self.full(3 * count, 0), share)
            self.assert_same(data, torch.cat(shares))
            dist.reduce_scatter_tensor(data := self.full(count, 0), whole)
            self.assert_same(data, sum(wholes).chunk(3)[self.rank])
            dist.all_to_all_single(data := self.full(3 * count, 0), whole)
            self.assert_same(data, torch.cat([each.chunk(3)[self.rank] for each in wholes]))

            gathered = [self.full(count, 0) for _ in range(3)] if self.rank == 1 else None
            dist.gather(share, gathered, dst=1)
            self.assert_same(gathered or shares, shares)
            dist.scatter(data := self.full(count, 0), shares if self.rank == 2 else None, src=2)
            self.assert_same(data, share)
            dist.barrier()

    @on_ranks(3)
    def test_shares_may_be_uneven_or_empty(self):
        def share(sender, receiver):
            return self.pattern(3 * sender + receiver, (sender + 2 * receiver) % 4 * 700_001)

        outgoing = [share(self.rank, other) for other in range(3)]
        incoming = [share(other, self.rank) for other in range(3)]
        data = torch.zeros_like(torch.cat(incoming))
        sizes = [[len(each) for each in side] for side in (incoming, outgoing)]
        dist.all_to_all_single(data, torch.cat(outgoing), *sizes)
        self.assert_same(data, torch.cat(incoming))

        gathered = [self.full(rank + 1, 0) for rank in range(3)]
        dist.all_gather(gathered, self.pattern(self.rank, self.rank + 1))
        self.assert_same(gathered, [self.pattern(rank, rank + 1) for rank in range(3)])
        dist.all_gather_object(objects := [None] * 3, f"rank {self.rank}")
        self.assertEqual(objects, ["rank 0", "rank 1", "rank 2"])


class Messages(NcclTest):
    @on_ranks(3)
    def test_a_batch_may_list_its_receive_first(self):
        count, before, after = 5_000_000, (self.rank + 2) % 3, (self.rank + 1) % 3
        data = self.full(count, 0)
        receive = dist.P2POp(dist.irecv, data, before)
        send = dist.P2POp(dist.isend, self.pattern(self.rank, count), after)
        for work in dist.batch_isend_irecv([receive, send]):
            work.wait()
        self.assert_same(data, self.pattern(before, count))

    @on_ranks(2, joins=False)
    def test_a_group_without_a_device_starts_at_its_first_call(self):
        self.join(device_id=None)
        data = self.pattern(self.rank, 100_000)
        dist.send(data, 1) if self.rank == 0 else dist.recv(data, 0)
        self.assert_same(data, self.pattern(0, 100_000))
        self.assert_sums(2)


class Graphs(NcclTest):
    @on_ranks(2)
    def test_collectives_and_messages_are_replayed(self):
        data, total, received = (self.full(300_000, 0) for _ in range(3))

        def step():
            dist.all_reduce(total.copy_(data))
            ends = (dist.irecv, received), (dist.isend, data)
            for work in dist.batch_isend_irecv([dist.P2POp(*end, 1 - self.rank) for end in ends]):
                work.wait()
            total.add_(received)

        step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        for turn in range(1, 4):
            data.fill_(turn * (self.rank + 1))
            graph.replay()
            self.assert_same(total, self.full(300_000, 3 * turn + turn * (2 - self.rank)))


class Groups(NcclTest):
    @on_ranks(3)
    def test_a_group_is_split(self):
        pair = dist.new_group([0, 2])
        if self.rank != 1:
            self.assert_sums(2, pair)
        part = dist.split_group(split_ranks=[[0], [1, 2]])
        self.assert_sums(1 if self.rank == 0 else 2, part)
        self.assert_sums(3)

    @on_ranks(3, joins=False)
    def test_a_start_need_not_block(self):
        os.environ["TORCH_NCCL_USE_COMM_NONBLOCKING"] = "1"
        self.join()
        self.assert_sums(3)
        self.assert_sums(1 if self.rank == 0 else 2, dist.split_group(split_ranks=[[0], [1, 2]]))

    @on_ranks(3)
    def test_a_group_shrinks(self):
        self.assert_sums(3)
        if self.rank != 1:
            self.assert_sums(2, dist.shrink_group([1]))

    @on_ranks(3)
    def test_a_group_shrinks_and_aborts_its_parent(self):
        self.assert_sums(3)
        if self.rank != 1:
            flags = dist.distributed_c10d.SHRINK_ABORT
            self.assert_sums(2, dist.shrink_group([1], shrink_flags=flags))

    @on_ranks(2)
    def test_a_pool_of_memory_is_registered(self):
        backend = dist.group.WORLD._get_backend(GPU)
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            data = self.full(1 << 20, self.rank + 1)
        backend.register_mem_pool(pool)
        dist.all_reduce(data)
        self.assert_same(data, self.full(1 << 20, 3))
        backend.deregister_mem_pool(pool)


class Failures(NcclTest):
    def test_a_killed_rank_is_named(self):
        self.lose_rank_two()
        for rank in (0, 1):
            self.assertRegex(self.output, rf"gloo_rocm: .* failed on rank {rank}: .*rank 2 \(.*pid")

    # PyTorch's watchdog ends a process whose communicator has failed.
    @on_ranks(3, joins=False, statuses=[-signal.SIGABRT, -signal.SIGABRT, -signal.SIGKILL])
    def lose_rank_two(self):
        os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "100"  # It would wait for a minute.
        self.join()
        self.assert_sums(3)
        if self.rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            dist.all_reduce(self.full(5, 1))
        except dist.DistBackendError as error:
            print(error, flush=True)
            os.abort()
        time.sleep(20)


class Training(NcclTest):
    def test_ddp_fsdp2_and_a_pipeline_match_one_process(self):
        job = run_training("cuda", ranks=4)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(job.stdout.count(" matches: "), 14)


if __name__ == "__main__":
    unittest.main()
