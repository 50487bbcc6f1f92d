"""What programs do with stock Gloo beyond the plain calls."""

import os
import time
import warnings
from datetime import timedelta
from pathlib import Path

import gloo_rocm.torch
import torch
import torch.distributed as dist
from ranks import CPU, RankTest, eventually, needs_gpu, needs_torch, on_ranks, slowly
from torch.distributed import distributed_c10d
from torch.distributed._shard import sharded_tensor
from torch.distributed._shard.sharding_spec import ChunkShardingSpec

Gloo = dist.ProcessGroupGloo


def gloo_options(seconds, *devices):
    options = Gloo._Options()
    options._timeout, options._devices, options._threads = timedelta(seconds=seconds), devices, 4
    return options


def listening_addresses():
    """Those of this process's TCP sockets over IPv4, as /proc writes them."""
    links = (os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())
    own = {link.split("[")[1][:-1] for link in links if "socket:[" in link}
    rows = [line.split() for line in Path("/proc/self/net/tcp").read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and row[9] in own}


class GlooOptions(RankTest):
    @on_ranks(2)
    def test_a_new_group_ignores_them_as_stock_gloo_does(self):
        for backend in ("gloo", gloo_rocm.torch.NAME):
            options = gloo_options(17, Gloo.create_default_device())
            group = dist.new_group(backend=backend, pg_options=options)
            self.assertEqual(group._get_backend(CPU).options._timeout, dist.default_pg_timeout)

    @on_ranks(2, joins=False)
    def test_their_devices_choose_the_interfaces(self):
        os.environ["GLOO_SOCKET_IFNAME"] = "eht0"  # A group that falls back to it fails.
        for index, choice in enumerate(({"interface": "lo"}, {"hostname": "127.0.0.1"})):
            options = gloo_options(60, Gloo.create_device(**choice), Gloo.create_device(**choice))
            store = dist.FileStore(f"{self.directory}/{index}", -1)
            backend = gloo_rocm.torch.Backend(store, self.rank, 2, options)
            backend.allreduce([data := self.full(1, 1)]).wait()
            self.assertEqual((data.item(), backend.options._timeout.seconds), (2, 60))
            self.assertEqual(listening_addresses(), {"0100007F"})

    @on_ranks(1, joins=False)
    def test_devices_that_cannot_be_read_bring_a_warning(self):
        options = Gloo(dist.HashStore(), 0, 1).options
        with self.assertWarnsRegex(UserWarning, "GLOO_SOCKET_IFNAME chooses the interfaces"):
            gloo_rocm.torch.Backend(dist.HashStore(), 0, 1, options)

    @on_ranks(2)
    def test_a_split_takes_them(self):
        part = dist.group.WORLD.split_group([0, 1], opts=gloo_options(17))
        self.assertEqual(part._get_backend(CPU).options._timeout, timedelta(seconds=17))

    @on_ranks(1, joins=False)
    def test_the_options_of_another_backend_are_ignored(self):
        self.join(pg_options=torch._C._distributed_c10d.Backend.Options("nccl", timedelta(days=1)))
        self.assertEqual(dist.group.WORLD._get_backend(CPU).options._timeout.days, 0)


class Groups(RankTest):
    @on_ranks(2, joins=False)
    def test_a_sharded_tensor_stays_on_the_cpu_of_a_machine_without_a_gpu(self):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self.join()
        spec = ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"])
        spread = sharded_tensor.full(spec, (4, 3), fill_value=self.rank + 1.0)
        spread.gather(0, whole := torch.zeros(4, 3) if self.rank == 0 else None)
        if self.rank == 0:
            self.assertEqual(whole[:, 0].tolist(), [1, 1, 2, 2])
        lopsided = sharded_tensor.ones(ChunkShardingSpec(0, ["rank:0/cpu"]), 2, 2)
        self.assertEqual(lopsided.device, CPU)
        self.assertEqual(lopsided.to(torch.float64).dtype, torch.float64)

    def merge(self, group, size, seconds=60):
        store = dist.FileStore(f"{self.directory}/merge", -1)
        return group.merge_remote_group(store, size, timedelta(seconds=seconds), "both")

    @on_ranks(4)
    def test_subgroups_merge_and_keep_their_global_ranks(self):
        halves = dist.new_group([0, 1]), dist.new_group([2, 3])
        if self.rank == 0:
            return
        merged = self.merge(halves[self.rank // 2], size=3)
        merged._allgather_base(members := self.full(3, -1), self.full(1, self.rank)).wait()
        self.assertEqual(sorted(members.tolist()), [1, 2, 3])
        self.assertEqual(members[merged.rank()], self.rank)
        listed = ", ".join(str(int(each)) for each in members)
        with self.assertRaisesRegex(dist.DistBackendError, f"group both .*global ranks {listed}:"):
            merged.allreduce([self.full(1 + self.rank, 1)]).wait()

    @on_ranks(2, joins=False)
    def test_separate_jobs_merge_once_for_both_kinds_of_device(self):
        both = "cpu:gloo_rocm,cuda:gloo_rocm"
        dist.init_process_group(both, store=dist.HashStore(), rank=0, world_size=1)
        merged = self.merge(dist.group.WORLD, size=2)
        merged.allreduce([data := self.full(1, self.rank + 1)]).wait()
        self.assertEqual(data.item(), 3)
        self.assertIs(merged._get_backend(CPU), merged._get_backend(torch.device("cuda")))

    @on_ranks(1)
    def test_a_merge_names_a_rank_that_does_not_come(self):
        with self.assertRaisesRegex(dist.DistBackendError, "timeout.*rank 1 of 2 did not arrive"):
            self.merge(dist.group.WORLD, size=2, seconds=0.05)

    @on_ranks(2)
    def test_the_timeout_can_be_set_and_the_sequence_number_read(self):
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            distributed_c10d._set_pg_timeout(timedelta(seconds=41))
        backend = dist.group.WORLD._get_backend(CPU)
        self.assertEqual(backend.options._timeout, timedelta(seconds=41))
        backend._set_default_timeout(timedelta(seconds=43))
        work = dist.barrier(async_op=True)
        work.wait()
        self.assertEqual(dist.group.WORLD._get_sequence_number_for_group(), 1)
        if torch.__version__ >= "2.14":
            self.assertEqual(work.timeout, timedelta(seconds=43))

    @on_ranks(1, joins=False)
    def test_a_list_of_backends_has_a_default(self):
        self.join(backend="cpu:gloo")
        self.assertEqual(dist.group.WORLD.name(), "gloo")
        self.assertEqual(dist.new_group(backend="cpu:gloo_rocm").name(), "custom")

    @needs_torch("2.10")
    @on_ranks(3)
    def test_a_shrunk_group_is_not_taken_for_pytorchs_own_class(self):
        dist.barrier()
        if self.rank == 1:
            self.await_event("shrunk")
            return
        shrunk = dist.shrink_group([1])
        self.announce("shrunk")
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Linear(1, 1), process_group=shrunk
        )
        model(self.full(1, self.rank)).backward()
        self.assertEqual(model.module.weight.grad.item(), 1)
        self.assertNotIn("gloo_num_threads", model._get_ddp_logging_data())


class OnCpu(RankTest):
    blocking_wait = True

    @on_ranks(2)
    def test_lists_of_several_inputs_give_what_stock_gloo_gives(self):
        results = []
        for group in (dist.new_group(backend="gloo"), dist.group.WORLD):
            device = self.device if results else "cpu"
            inputs = [torch.full((2,), 10.0 * self.rank + i, device=device) for i in range(3)]
            outputs = [[torch.zeros(2, device=device) for _ in range(6)] for _ in range(3)]
            group.allgather(outputs, inputs).wait()
            sparse = [
                (torch.eye(3, device=device)[i] * (self.rank + 1)).to_sparse() for i in (0, 2)
            ]
            sums = group.allreduce(sparse).get_future().wait()
            results.append([*outputs, [each.to_dense() for each in sums]])
        self.assert_same(results[1], results[0])
        self.assertEqual(results[1][-1][1].tolist(), [3, 0, 3])
        with self.assertRaisesRegex(dist.DistBackendError, "needs 3 lists of outputs"):
            dist.group.WORLD.allgather(outputs[:1], inputs)
        with self.assertRaisesRegex(dist.DistBackendError, "differ in their shapes"):
            dist.group.WORLD.allreduce([sparse[0], self.full(2, 1).to_sparse()])

    @on_ranks(2)
    def test_a_coalesced_sum_may_have_one_tensor_twice(self):
        tied, other = self.full(2, self.rank + 1), self.full(3, 5)
        dist.all_reduce_coalesced([tied, other, tied])
        self.assert_same([tied, other], [self.full(2, 3), self.full(3, 10)])

    @on_ranks(2)
    def test_the_timeout_of_a_wait_replaces_that_of_a_message(self):
        group = dist.new_group()
        group._get_backend(CPU)._set_default_timeout(timedelta(seconds=0.05))
        for sender in (0, 1):
            data = self.full(3_000_000, self.rank)
            if self.rank == 1:
                time.sleep(0.3)
            start = dist.isend if self.rank == sender else dist.irecv
            start(data, 1 - self.rank, group).wait(timedelta(seconds=60))
            self.assertEqual(data[-1].item(), sender)

    @on_ranks(2)
    def test_a_call_tells_its_duration_once_timing_is_on(self):
        (work := dist.all_reduce(self.full(1, 1), async_op=True)).wait()
        self.assertRaisesRegex(dist.DistBackendError, "has not been timed", work._get_duration)
        dist.group.WORLD._enable_collectives_timing()
        if self.rank == 1:
            self.await_event("started")
            time.sleep(0.1)
        start = time.monotonic()
        work = dist.all_reduce(self.full(1, 1), async_op=True)
        if self.rank == 0:
            self.assertRaisesRegex(dist.DistBackendError, "no result yet", work._get_duration)
        self.announce("started")
        work.wait()
        self.assertGreater(work._get_duration(), 100 if self.rank == 0 else 0)
        self.assertLess(work._get_duration(), 1000 * (time.monotonic() - start))

    @on_ranks(2)
    def test_a_second_future_tells_how_the_call_has_ended(self):
        def outcome(work):
            return torch._C._distributed_c10d.WorkResult(work.get_future_result().wait()).name

        groups = dist.new_group(), dist.new_group()
        self.assertEqual(outcome(dist.all_reduce(self.full(1, 1), async_op=True)), "SUCCESS")
        unequal = self.full(1 + self.rank, 1)
        self.assertEqual(outcome(groups[0].allreduce([unequal])), "COMM_ERROR")
        if self.rank == 0:
            groups[1].set_timeout(timedelta(seconds=0.1))
            self.assertEqual(outcome(groups[1].allreduce([unequal])), "TIMEOUT")
        dist.barrier()

    @on_ranks(2)
    def test_the_second_future_of_a_message_starts_its_timeout(self):
        if self.rank == 0:
            dist.group.WORLD._get_backend(CPU)._set_default_timeout(timedelta(seconds=0.05))
            found = dist.irecv(self.full(1, 0), 1).get_future_result().wait()
            self.assertEqual(torch._C._distributed_c10d.WorkResult(found).name, "TIMEOUT")
            self.announce("timed out")
        self.await_event("timed out")

    @on_ranks(2)
    def test_a_callback_of_the_second_future_may_wait_for_another_future(self):
        def reduce_again(_):
            if self.rank == 1:
                time.sleep(0.1)
            return dist.all_reduce(self.full(1, 2), async_op=True).get_future().wait()

        if self.rank == 1:
            self.await_event("attached")
        work = dist.all_reduce(self.full(1, 1), async_op=True)
        future = work.get_future_result().then(reduce_again)
        self.announce("attached")
        self.assertTrue(eventually(future.done))
        self.assertEqual(future.wait()[0].item(), 4)


@needs_gpu
class BlockingOnGpu(OnCpu):
    device = "cuda"


@needs_gpu
class QueuedOnGpu(RankTest):
    device = "cuda"

    @on_ranks(2)
    def test_a_queued_call_tells_its_duration_on_the_gpu(self):
        data = slowly(self.full(8, 1), 1, cycles=1)
        (work := dist.all_reduce(data, async_op=True)).wait()
        self.assertRaisesRegex(dist.DistBackendError, "has not been timed", work._get_duration)
        dist.group.WORLD._enable_collectives_timing()
        start = time.monotonic()
        work = dist.all_reduce(slowly(data, 1, cycles=2_000_000_000), async_op=True)
        self.assertRaisesRegex(dist.DistBackendError, "no duration yet", work._get_duration)
        work.wait()
        torch.cuda.synchronize()
        self.assertTrue(0 < work._get_duration() < 1000 * (time.monotonic() - start))
        self.assertEqual(data.tolist(), [2] * 8)
