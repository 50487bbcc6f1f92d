"""What a call does with its tensors' memory, and what the program may do with it meanwhile."""

import itertools
import random

import torch
import torch.distributed as dist
from ranks import QueuedTest, RankTest, needs_gpu, on_ranks

LARGE = 3_000_000


class OnCpu(RankTest):
    maxDiff = None

    def versions_that_change(self, group):
        """For each call, whether autograd can tell that each output has been overwritten."""
        rank, world = self.rank, group

        def one(count=2):
            return self.full(count, 1)

        def pair():
            return [one(), one()]

        calls = {
            "all_reduce": ([one()], lambda out: dist.all_reduce(out[0], group=group)),
            "average": ([one()], lambda out: dist.all_reduce(out[0], dist.ReduceOp.AVG, group)),
            "average at root": (
                [one()],
                lambda out: dist.reduce(out[0], 0, dist.ReduceOp.AVG, group),
            ),
            "replicas": (pair(), lambda out: world.allreduce(out).wait()),
            "coalesced": (pair(), lambda out: world.allreduce_coalesced(out).wait()),
            "broadcast": ([one()], lambda out: dist.broadcast(out[0], 0, group)),
            "broadcast to replicas": (pair(), lambda out: world.broadcast(out).wait()),
            "reduce": ([one()], lambda out: dist.reduce(out[0], 0, group=group)),
            "all_gather": (pair(), lambda out: dist.all_gather(out, one(), group)),
            "into": ([one(4)], lambda out: dist.all_gather_into_tensor(out[0], one(), group)),
            "gather": (pair(), lambda out: dist.gather(one(), None if rank else out, 0, group)),
            "scatter": (
                [one()],
                lambda out: dist.scatter(out[0], None if rank else pair(), 0, group),
            ),
            "reduce_scatter": (
                [one()],
                lambda out: dist.reduce_scatter(out[0], pair(), group=group),
            ),
            "from": ([one()], lambda out: dist.reduce_scatter_tensor(out[0], one(4), group=group)),
            "single": ([one()], lambda out: dist.all_to_all_single(out[0], one(), group=group)),
            "sparse": ([one().to_sparse()], lambda out: dist.all_reduce(out[0], group=group)),
        }
        if torch.__version__ >= "2.14":
            calls["all_to_all"] = (pair(), lambda out: dist.all_to_all(out, pair(), group))
        else:
            del calls["average"], calls["average at root"]
        if self.device != "cpu":
            del calls["coalesced"]  # Stock Gloo has it only for the CPU.
        changed = {}
        for name, (outputs, call) in calls.items():
            before = [each._version for each in outputs]
            call(outputs)
            changed[name] = [each._version for each in outputs] != before
        return changed

    @on_ranks(2)
    def test_autograd_learns_of_an_overwritten_tensor_where_it_does_with_stock_gloo(self):
        stock = self.versions_that_change(dist.new_group(backend="gloo"))
        self.assertEqual(self.versions_that_change(dist.group.WORLD), stock)

        parts = [self.full(1, 3) for _ in range(2)]
        loss = self.full(1, 1).requires_grad_() * parts[0]
        dist.all_gather(parts, self.full(1, 50))
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            loss.backward()

    @on_ranks(2)
    def test_a_call_keeps_its_memory_whatever_happens_to_the_tensor(self):
        def replace_data(tensor):
            tensor.data = self.full(1, 0)

        changes = {
            "freed": lambda tensor: tensor.untyped_storage().resize_(0),
            "shrunk": lambda tensor: tensor.untyped_storage().resize_(4),
            "grown": lambda tensor: tensor.untyped_storage().resize_(12 * LARGE),
            "set": lambda tensor: tensor.set_(self.full(1, 0)),
            "replaced": replace_data,
        }
        for (name, change), step in itertools.product(changes.items(), (1, 2)):
            event = f"{name} {step}"
            data = self.full(step * LARGE, self.rank + 1)[::step]
            if self.rank == 1:
                self.await_event(event)
            work = dist.all_reduce(data, async_op=True)
            if self.rank == 0:
                change(data)
                bystanders = [self.full(step * LARGE, -1) for _ in range(3)]
                self.announce(event)
            work.wait()
            if self.rank == 0:
                self.assert_same(bystanders, [self.full(step * LARGE, -1)] * 3, event)
            if self.rank == 1 or name == "grown":
                self.assert_same(data, self.full(LARGE, 3), event)

    @on_ranks(2)
    def test_a_call_follows_an_earlier_one_whose_storage_has_moved(self):
        data = self.full(4, 1)
        if self.rank == 1:
            self.await_event("moved")
        dist.all_reduce(data, async_op=True)
        if self.rank == 0:
            data.untyped_storage().resize_(4096)
            self.announce("moved")
        dist.all_reduce(data)
        self.assert_same(data, self.full(4, 4))

    @on_ranks(2)
    def test_a_storage_owns_its_memory_again_after_a_call(self):
        def in_use():
            if self.device != "cpu":
                return torch.cuda.memory_allocated()
            with open("/proc/self/statm") as pages:
                return int(pages.read().split()[1]) * 4096

        count = 4 * LARGE
        dist.all_reduce(self.full(count, 1))
        before = in_use()
        for _ in range(10):
            data = self.full(count, 1)
            works = [dist.all_reduce(data, async_op=True) for _ in range(2)]
            for work in works:
                work.wait()
            self.assertEqual(data._lazy_clone()[-1].item(), 4)
            data.untyped_storage().resize_(0)
        self.assertLess(in_use() - before, 4 * count)

    @on_ranks(2)
    def test_calls_on_one_tensor_take_effect_in_the_order_of_their_start(self):
        other, peer = dist.new_group(), 1 - self.rank
        for step in (1, 2):
            data = self.full(step * LARGE, 1)[::step]
            dist.all_reduce(data, async_op=True)
            dist.all_reduce(data, group=other, async_op=True)
            sending = dist.isend(data, peer)
            dist.recv(received := self.full(LARGE, 0), peer)
            dist.all_reduce(data, async_op=True)
            dist.all_gather(both := [self.full(LARGE, 0) for _ in range(2)], data)
            self.assert_same([received, *both], [self.full(LARGE, each) for each in (4, 8, 8)])
            sending.wait()

    @on_ranks(2)
    def test_a_pending_receive_shares_its_matrix_but_not_its_elements(self):
        matrix, peer = self.full(6, self.rank).view(3, 2), 1 - self.rank
        receiving = dist.irecv(matrix[:, 0], peer)
        with self.assertRaisesRegex(dist.DistBackendError, "overlaps that of a pending recv"):
            dist.isend(matrix[1], peer)
        dist.barrier()
        dist.send(matrix[:, 1], peer)
        receiving.wait()
        self.assertEqual(matrix.tolist(), [[peer, self.rank]] * 3)

    @on_ranks(1)
    def test_outputs_are_refused_exactly_if_they_have_an_element_in_common(self):
        draw, refusals = random.Random(0), 0
        places = torch.arange(7 * 8 * 9).view(7, 8, 9)
        memory = self.full(places.numel(), 0).view_as(places)
        for _ in range(600):
            cuts = [
                tuple(
                    slice(draw.randrange(4), draw.randrange(4, 9), draw.randrange(1, 4))
                    for _ in range(3)
                )
                for _ in range(2)
            ]
            first, second = (set(places[cut].flatten().tolist()) for cut in cuts)
            outputs = [memory[cuts[0]], memory[cuts[1]].transpose(0, 2)]
            if first & second:
                refusals += 1
                with self.assertRaisesRegex(dist.DistBackendError, "overlap"):
                    dist.group.WORLD.allreduce_coalesced(outputs)
            else:
                dist.group.WORLD.allreduce_coalesced(outputs).wait()
        self.assertTrue(100 < refusals < 500, refusals)
        with self.assertRaisesRegex(dist.DistBackendError, "several elements in one place"):
            dist.all_reduce(memory.flatten().unfold(0, 3, 1))

    @on_ranks(2)
    def test_an_input_of_a_coalesced_call_may_lie_in_another_output(self):
        first, second = self.full(2, 10 + self.rank), self.full(2, 0)
        dist.group.WORLD.allgather_into_tensor_coalesced(
            [first, second], [self.full(1, self.rank), first[:1]]
        ).wait()
        self.assertEqual([first.tolist(), second.tolist()], [[0, 1], [10, 11]])


@needs_gpu
class BlockingOnGpu(OnCpu):
    device = "cuda"
    blocking_wait = True


@needs_gpu
class OnGpu(QueuedTest, OnCpu):
    # Only the host can follow a storage, or order the calls of different groups.
    test_a_call_keeps_its_memory_whatever_happens_to_the_tensor = None
    test_a_call_follows_an_earlier_one_whose_storage_has_moved = None
    test_calls_on_one_tensor_take_effect_in_the_order_of_their_start = None
    test_a_pending_receive_shares_its_matrix_but_not_its_elements = None
