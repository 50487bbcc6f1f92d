"""Calls in graphs: those of torch.cuda.graph, and those that torch.compile makes."""

import copy
import os

import gloo_rocm.torch
import torch
import torch.distributed as dist
from ranks import RankTest, needs_gpu, on_ranks
from torch.distributed import _functional_collectives as functional


@needs_gpu
class Graphs(RankTest):
    device = "cuda"

    def check_replays(self, group):
        data, both, share = self.full(1000, 0), self.full(2000, 0), self.full(1000, 0)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            dist.all_reduce(total := data * 2, group=group)
            dist.all_gather_into_tensor(both, total + self.rank, group, async_op=True).wait()
            future = dist.all_reduce(both[::2], group=group, async_op=True).get_future()
            future.then(lambda done: done.value()[0].neg_()).wait()
            dist.reduce_scatter_tensor(share, both, group=group)
        for step in range(5):
            data.fill_(step + self.rank)
            graph.replay()
            dist.all_reduce(between := share + 1, group=group, async_op=step % 2 == 1)
            dist.barrier(group)
            gathered = 2 * (2 * step + 1) + self.rank
            pair = self.tensor([-4.0, 2.0]).repeat(500)
            self.assert_same([share, between], [pair * gathered, pair * (8 * step + 5) + 2], step)

    @on_ranks(2)
    def test_replays_mix_with_uncaptured_calls_and_the_first_call_may_be_captured(self):
        self.check_replays(dist.group.WORLD)
        self.check_replays(dist.group.WORLD)

    @on_ranks(2)
    def test_replays_work_between_hosts(self):
        self.check_replays(dist.new_group(pg_options=gloo_rocm.torch.Options(transport="tcp")))

    @on_ranks(2)
    def test_messages_are_replayed_and_destroying_waits_for_the_last_replay(self):
        sent, received, peer = self.full(1000, self.rank), self.full(1000, 0), 1 - self.rank
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            operations = [
                dist.P2POp(dist.irecv, received, peer),
                dist.P2POp(dist.isend, sent, peer),
            ]
            for work in dist.batch_isend_irecv(operations):
                work.wait()
            sent.copy_(received + 10)
        for _ in range(5):
            graph.replay()
        dist.destroy_process_group()
        self.assert_same(sent, self.full(1000, 50 + peer))

    @on_ranks(2)
    def test_a_work_may_be_awaited_on_the_other_side_of_a_capture(self):
        earlier = dist.all_reduce(data := self.full(4, 1), async_op=True)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            earlier.wait()
            (captured := dist.all_reduce(data, async_op=True)).wait()
            with self.assertRaisesRegex(dist.DistBackendError, "is part of a graph"):
                captured.is_completed()
        graph.replay()
        captured.wait()
        self.assertEqual(data.tolist(), [4] * 4)

    @on_ranks(2)
    def test_a_call_that_cannot_be_captured_leaves_the_capture_and_the_group_usable(self):
        blocking = dist.new_group(pg_options=gloo_rocm.torch.Options(blocking_wait=True))
        data, other = self.full(4, 1), self.full(4, 1)
        sparse, scaled = data.to_sparse(), dist._make_nccl_premul_sum(self.full(1, 2))
        refused = [
            lambda: dist.all_reduce(data[::2], group=blocking),
            lambda: dist.all_reduce(sparse),
            lambda: dist.all_reduce(data, scaled, async_op=True),
            lambda: dist.group.WORLD.allreduce([data, other]),
            lambda: dist.irecv(data),
            dist.barrier,
        ]
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            for call in refused:
                with self.assertRaisesRegex(dist.DistBackendError, "cannot be captured in a graph"):
                    call()
            dist.all_reduce(data)
        graph.replay()
        dist.all_reduce(data, group=blocking)
        self.assertEqual(data.tolist(), [4] * 4)

    @on_ranks(2)
    def test_a_captured_step_of_ddp_matches_one_process(self):
        def step(model, inputs):
            model.zero_grad()
            model(inputs).square().mean().backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter.sub_(parameter.grad, alpha=0.1)

        torch.manual_seed(0)
        alone = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(4)]).cuda().double()
        batches = torch.randn(16, 2, 8, 64, device="cuda", dtype=torch.float64)
        inputs = batches[0, self.rank].clone()
        torch.cuda.synchronize()
        # DDP times its first ten steps with events, which a capture does not allow.
        with torch.cuda.stream(side := torch.cuda.Stream()):
            model = torch.nn.parallel.DistributedDataParallel(
                copy.deepcopy(alone), bucket_cap_mb=0.03
            )
            for batch in batches[:11]:
                step(model, inputs.copy_(batch[self.rank]))
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
            step(model, inputs)
        for batch in batches[11:]:
            inputs.copy_(batch[self.rank])
            graph.replay()
        for batch in batches:
            step(alone, batch)
        torch.testing.assert_close(list(model.parameters()), list(alone.parameters()))

    @on_ranks(2)
    def test_torch_compile_captures_functional_collectives(self):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{self.directory}/inductor-{self.rank}"
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

        @torch.compile(mode="reduce-overhead", fullgraph=True)
        def layer(data):
            total = functional.all_reduce(data * 2, "sum", dist.group.WORLD)
            return functional.all_gather_tensor(total + data, 0, dist.group.WORLD) + 1

        started = []
        for step in range(6):
            result = layer(self.full(100, step + self.rank))
            expected = [self.full(100, 5 * step + 3 + rank) for rank in range(2)]
            self.assert_same(result, torch.cat(expected), step)
            started.append(
                dist.group.WORLD._get_backend(torch.device("cuda"))._get_sequence_number_for_group()
            )
        # A replay does not pass through the backend.
        self.assertEqual(started[-1], started[2])
