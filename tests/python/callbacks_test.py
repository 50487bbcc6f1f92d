"""Callbacks that start collectives, or wait, while the program starts others."""

import random
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import QueuedTest, RankTest, eventually, needs_gpu, on_ranks
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook


def summed(tensor, group=None):
    return dist.all_reduce(tensor, group=group, async_op=True).get_future()


class OnCpu(RankTest):
    def dither(self):
        """Ranks are late at different moments, so a callback runs at once only on some."""
        if not hasattr(self, "random"):
            self.random = random.Random(self.rank)
        time.sleep(self.random.choice([0, 0, 0.001, 0.003]))

    def summing(self, tensor, group=None):
        def callback(_):
            self.dither()
            return summed(tensor, group).wait()

        return callback

    def numbered(self, count):
        """They have one size, so only their values show which were paired."""
        return [self.full(4, 10**index) for index in range(count)]

    def assert_each_summed_once(self, tensors):
        self.assert_same(tensors, [self.size * each for each in self.numbered(len(tensors))])

    @on_ranks(2)
    def test_power_sgd_with_several_buckets_gives_what_one_bucket_at_a_time_does(self):
        # If there is a GPU, the hook synchronises its bucket's device, even if that is the CPU.
        torch.cuda.is_available = lambda: self.device != "cpu"

        def one_at_a_time(state, bucket):
            future = powerSGD_hook(state, bucket)
            future.wait()
            return future

        def gradients(hook):
            torch.manual_seed(0)
            layers = torch.nn.Sequential(*[torch.nn.Linear(256, 256) for _ in range(6)])
            model = torch.nn.parallel.DistributedDataParallel(
                layers.to(self.device), bucket_cap_mb=0.25
            )
            model.register_comm_hook(PowerSGDState(None, start_powerSGD_iter=2), hook)
            for _ in range(8):
                model.zero_grad()
                model(torch.randn(8, 256).to(self.device) + self.rank).sum().backward()
            return torch.cat([each.grad.flatten() for each in model.parameters()])

        own = gradients(powerSGD_hook)
        dist.all_gather(both := [own.clone(), own.clone()], own)
        self.assert_same(both[0], both[1])
        self.assert_same(own, gradients(one_at_a_time))

    @on_ranks(3)
    def test_collectives_of_callbacks_are_paired_in_the_order_of_attaching(self):
        other = dist.new_group()
        for _ in range(40):
            data = self.numbered(10)
            first, second = summed(data[0]), summed(data[1])
            self.dither()
            ends = [second.then(self.summing(data[2])), first.then(self.summing(data[3]))]
            if self.rank == 0:
                first.add_done_callback(lambda _: self.dither())
            ends.append(first.then(self.summing(data[4], other)))
            self.dither()
            ends.append(ends[1].then(self.summing(data[5])))
            ends.append(summed(data[6], other).then(self.summing(data[7], other)))
            ends.append(torch.futures.collect_all([first, second]).then(self.summing(data[8])))
            dist.all_reduce(data[9])
            torch.futures.wait_all(ends)
            self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_a_callback_may_attach_callbacks(self):
        for _ in range(40):
            data, inner = self.numbered(5), []

            def outer(_, data=data, inner=inner):
                inner.append(summed(data[1]).then(self.summing(data[2])))
                self.dither()
                dist.all_reduce(data[3])

            first = summed(data[0])
            torch.futures.wait_all([first.then(outer), first.then(self.summing(data[4]))])
            inner[0].wait()
            self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_chains_on_two_groups_do_not_wait_for_each_other(self):
        groups = [dist.new_group(), dist.new_group()]
        for _ in range(60):
            data = self.numbered(4)
            ends = [
                summed(data[index], group).then(self.summing(data[2 + index], group))
                for index, group in enumerate(groups)
            ]
            torch.futures.wait_all(ends)
            self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_ranks_may_make_the_chains_of_two_groups_in_opposite_orders(self):
        groups, data, ends = [dist.new_group(), dist.new_group()], self.numbered(4), []
        if self.rank == 1:
            self.await_event("attached")
        for index in (self.rank, 1 - self.rank):
            future = summed(data[index], groups[index])
            ends.append(future.then(self.summing(data[2 + index], groups[index])))
        self.announce("attached")
        torch.futures.wait_all(ends)
        self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_a_collective_follows_one_that_a_callback_has_left_pending(self):
        for _ in range(30):
            data = self.full(100_000, 1)
            summed(data).then(lambda _, data=data: summed(data) and None).wait()
            self.dither()
            dist.all_reduce(data)
            self.assert_same(data, self.full(100_000, 8))

    @on_ranks(2)
    def test_many_callbacks_may_wait_for_the_future_of_a_later_call(self):
        if self.rank == 1:
            self.await_event("attached")
        data = self.numbered(21)
        futures = [summed(each) for each in data]
        last = futures.pop().then(lambda done: done.value()[0][0].item())
        waiting = [future.then(lambda _: last.wait()) for future in futures]
        self.announce("attached")
        self.assertEqual(
            torch.futures.wait_all(waiting), [2 * self.numbered(21)[-1][0].item()] * 20
        )
        self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_a_callback_may_wait_for_a_later_chain_that_starts_collectives(self):
        for step in range(20):
            data, later = self.numbered(7), []

            def waiting(_, data=data, later=later):
                later[0].wait()
                dist.all_reduce(data[2])

            if self.rank == 1:
                self.await_event(step)
                summed(data[0]).wait()
                chain = summed(data[1])
                for index in (4, 5, 2, 3):  # The order that rank 0's callbacks must come to.
                    chain = chain.then(self.summing(data[index]))
                chain.wait()
            else:
                first, second = summed(data[0]), summed(data[1])
                ends = [first.then(waiting).then(self.summing(data[3]))]
                later.append(second.then(self.summing(data[4])).then(self.summing(data[5])))
                self.announce(step)
                torch.futures.wait_all(ends)
            dist.all_reduce(data[6])
            self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_the_callback_of_a_message_may_wait_for_a_collective(self):
        if self.rank == 1:
            self.await_event("attached")
            dist.send(self.full(1, 5), 0)
            self.await_event("waiting")
        later = summed(self.full(1, 1))
        if self.rank == 0:

            def add(done):
                self.announce("waiting")
                return done.value()[0] + later.wait()[0]

            total = dist.irecv(self.full(1, 0), 1).get_future().then(add)
            self.announce("attached")
            self.assertEqual(total.wait().item(), 7)
        later.wait()

    @on_ranks(2)
    def test_the_callbacks_of_the_programs_own_futures_are_paired_too(self):
        for _ in range(40):
            data, ends = self.numbered(5), []
            for index in (0, 1):
                own = torch.futures.Future()
                summed(data[index]).then(lambda _, own=own: own.set_result(None))
                self.dither()
                ends.append(own.then(self.summing(data[2 + index])))
            dist.all_reduce(data[4])
            torch.futures.wait_all(ends)
            self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_ranks_may_collect_the_futures_of_two_groups_in_different_orders(self):
        other, data = dist.new_group(), self.numbered(3)
        futures = [summed(data[0]), summed(data[1], other)]
        both = torch.futures.collect_all(futures[:: 1 if self.rank else -1])
        both.then(self.summing(data[2])).wait()
        self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_the_callbacks_of_a_pending_future_run_in_pytorchs_order(self):
        if self.rank == 1:
            self.await_event("attached")
            dist.barrier()
            return
        work, ran = dist.barrier(async_op=True), []

        def noting(name, pause):
            return lambda _: (time.sleep(pause), ran.append(name))

        first = work.get_future().then(noting("first", 0.05))
        second = work.get_future().then(noting("second", 0))
        first.then(noting("after first", 0.05))
        self.announce("attached")
        second.wait()
        self.assertEqual(ran, ["first", "after first", "second"])

    @on_ranks(2)
    def test_destroying_a_group_lets_its_chains_end(self):
        data = self.numbered(3)
        if self.rank == 1:
            self.await_event("attached")
        summed(data[0]).then(self.summing(data[1])).then(lambda _: summed(data[2]) and None)
        self.announce("attached")
        dist.destroy_process_group()
        self.assert_each_summed_once(data)

    @on_ranks(2)
    def test_errors_reach_callbacks_and_their_futures(self):
        if self.rank == 1:
            self.await_event("attached")
        failing = summed(self.full(1 + self.rank, 1)).then(lambda done: done.value())
        self.announce("attached")
        with self.assertRaisesRegex(RuntimeError, "ranks disagree"):
            failing.wait()

    @on_ranks(2)
    def test_a_callback_that_never_gets_its_turn_times_out(self):
        group, stuck = dist.new_group(timeout=timedelta(seconds=3)), threading.Event()
        if self.rank == 1:
            self.await_event("attached")
        first, future = summed(self.full(1, 1), group), summed(self.full(1, 1), group)
        if self.rank == 0:
            first.add_done_callback(lambda _: stuck.wait())
            late = future.then(self.summing(self.full(1, 1), group))
            self.announce("attached")
            with self.assertRaisesRegex(RuntimeError, "attached earlier has not returned"):
                late.wait()
            stuck.set()
        self.assertTrue(eventually(future.done))


@needs_gpu
class BlockingOnGpu(OnCpu):
    device = "cuda"
    blocking_wait = True


@needs_gpu
class OnGpu(QueuedTest, OnCpu):
    # These need callbacks that run later than they are attached.
    test_many_callbacks_may_wait_for_the_future_of_a_later_call = None
    test_a_callback_may_wait_for_a_later_chain_that_starts_collectives = None
    test_errors_reach_callbacks_and_their_futures = None
    test_a_callback_that_never_gets_its_turn_times_out = None

    # The first queued collective of each group waits for all ranks.
    test_ranks_may_make_the_chains_of_two_groups_in_opposite_orders = None
