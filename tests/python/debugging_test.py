"""PyTorch's flight recorder, and the names and ranks in traces and errors."""

import json
import os
import pickle
import unittest
from pathlib import Path

import gloo_rocm.torch
import torch
import torch.distributed as dist
from ranks import RankTest, eventually, needs_gpu, needs_torch, on_ranks, slowly

c10d = torch._C._distributed_c10d
RECORDS_BY_ITSELF = torch.__version__ >= "2.15"
WHICH = {"backend": "gloo_rocm"} if RECORDS_BY_ITSELF else {}
needs_own_recorder = unittest.skipIf(RECORDS_BY_ITSELF, "this torch makes the entries itself")


def dump(**options):
    return pickle.loads(c10d._dump_fr_trace(**options, **WHICH))


class Recording(RankTest):
    buffer_size = 100

    def join(self, **options):
        os.environ["TORCH_FR_BUFFER_SIZE"] = str(self.buffer_size)
        super().join(**options)

    def analyse(self):
        """Returns the collectives that PyTorch's analysis finds in all ranks' dumps."""
        from torch.distributed.flight_recorder.components import builder, config_manager, loader

        (directory := Path(self.directory, "dumps")).mkdir(exist_ok=True)
        (directory / f"trace_{self.rank}").write_bytes(c10d._dump_fr_trace(**WHICH))
        self.announce(f"dumped {self.rank}")
        for rank in range(self.size):
            self.await_event(f"dumped {rank}")
        arguments = config_manager.JobConfig().parse_args([str(directory)])
        details, version = loader.read_dir(arguments)
        return builder.build_db(details, arguments, version).collectives


class FlightRecorder(Recording):
    @on_ranks(3)
    def test_an_entry_has_the_call_its_group_and_its_stack(self):
        group = dist.new_group([1, 2], group_desc="upper")
        if self.rank == 0:
            return
        dist.all_reduce(torch.ones(2, 3, dtype=torch.int64), group=group)
        name = group.group_name
        dist.destroy_process_group(group)
        del group
        found = dump()
        (entry,) = found["entries"]
        self.assertEqual(
            found["pg_config"][name], {"name": name, "desc": "upper", "ranks": "[1, 2]"}
        )
        self.assertEqual(entry["process_group"], (name, "upper"))
        self.assertRegex(entry["profiling_name"], "^gloo(_rocm)?:all_reduce$")
        self.assertEqual((entry["input_sizes"], entry["input_dtypes"]), ([[2, 3]], ["Long"]))
        self.assertEqual((entry["collective_seq_id"], entry["retired"]), (1, True))
        self.assertIn(__file__, [frame["filename"] for frame in entry["frames"]])
        self.assertNotIn("frames", dump(includeStackTraces=False)["entries"][0])
        self.assertNotIn("entries", dump(includeCollectives=False))
        (entry,) = json.loads(c10d._dump_fr_trace_json(**WHICH))["entries"]
        self.assertEqual(entry["process_group"], [name, "upper"])

    @unittest.skipIf(
        "2.15" <= torch.__version__ < "2.16", "this torch retires calls at their start"
    )
    @on_ranks(2)
    def test_only_a_call_that_has_succeeded_is_completed(self):
        def states():
            return [entry["state"] == "completed" for entry in dump()["entries"]]

        dist.all_reduce(self.full(1, 1))
        if self.rank == 1:
            self.await_event("looked")
        work = dist.all_reduce(self.full(1, 1), async_op=True)
        if self.rank == 0:
            self.assertEqual(states(), [True, False])
            (active,) = dump(onlyActive=True)["entries"]
            self.assertEqual((active["collective_seq_id"], active["retired"]), (2, False))
            self.announce("looked")
        self.assertTrue(eventually(lambda: states() == [True, True]))
        work.wait()
        self.announce(f"waited {self.rank}")
        self.await_event(f"waited {1 - self.rank}")
        self.assertRaises(dist.DistBackendError, dist.all_reduce, self.full(1 + self.rank, 1))
        self.assertEqual(states(), [True, True, False])

    @needs_own_recorder
    @on_ranks(1)
    def test_a_refused_call_does_not_make_its_group_look_stuck(self):
        self.assertRaises(dist.DistBackendError, dist.all_reduce, self.full(1, 1).expand(2))
        dist.barrier()
        found = dump(onlyActive=True)
        (status,) = found["pg_status"].values()
        self.assertEqual(status["last_completed_collective"], status["last_enqueued_collective"])
        self.assertEqual(found["entries"], [])

    @needs_torch("2.12")
    @on_ranks(3)
    def test_pytorchs_analysis_names_the_rank_that_is_missing(self):
        group = dist.new_group([1, 2])
        dist.all_reduce(self.full(1, 1))
        work = (
            dist.all_reduce(self.full(4, 1), group=group, async_op=True) if self.rank == 1 else None
        )
        good, bad = self.analyse()
        self.assertEqual((good.missing_ranks, bad.missing_ranks), (None, {2}))
        if self.rank == 2:
            dist.all_reduce(self.full(4, 1), group=group)
        elif work:
            work.wait()

    @needs_torch("2.12")
    @needs_own_recorder
    @on_ranks(3)
    def test_pytorchs_analysis_finds_no_fault_in_a_correct_program(self):
        def each(count=2):
            return [self.full(count, 1) for _ in range(3)]

        own, is_root = self.full(2, 1), self.rank == 0
        uneven = [self.full(rank + 1, 1) for rank in range(3)]
        second = dist.new_group()
        calls = [
            lambda: dist.all_reduce(own),
            lambda: dist.all_reduce(own.to_sparse()),
            lambda: dist.all_reduce_coalesced(each()),
            lambda: dist.broadcast(own, 1),
            lambda: dist.reduce(own, 0),
            lambda: dist.all_reduce(own, group=second),
            lambda: dist.all_gather(each(), own),
            lambda: dist.all_gather(uneven, self.full(self.rank + 1, 1)),
            lambda: dist.all_gather_into_tensor(self.full(6, 0), own),
            lambda: dist.gather(own, each() if is_root else None, 0),
            lambda: dist.scatter(own, each() if is_root else None, 0),
            lambda: dist.reduce_scatter(own, each()),
            lambda: dist.reduce_scatter(self.full(self.rank + 1, 1), uneven),
            lambda: dist.reduce_scatter_tensor(own, self.full(6, 1)),
            lambda: dist.all_to_all(uneven, each(self.rank + 1)),
            lambda: dist.all_to_all_single(self.full(6, 0), self.full(6, 1)),
            dist.barrier,
        ]
        for call in calls:
            call()
        if self.rank < 2:
            (dist.send if is_root else dist.recv)(own, 1 - self.rank)
        future = dist.all_reduce(own, async_op=True).get_future()
        future.then(lambda _: dist.all_reduce(self.full(5, 1))).wait()
        found = [(each.pass_check, each.missing_ranks) for each in self.analyse()]
        self.assertEqual(found, [(True, None)] * (len(calls) + 2))

    @needs_own_recorder
    @on_ranks(2)
    def test_the_dump_has_stock_gloos_fields_and_the_last_calls_of_both_backends_in_order(self):
        stock = dist.new_group(backend="gloo")
        for count in range(1, 251):
            dist.all_reduce(self.full(count, 1), group=stock if count % 5 == 0 else None)
        found = dump()
        entries = found["entries"]
        self.assertEqual([e["input_sizes"] for e in entries], [[[n]] for n in range(126, 251)])
        self.assertEqual([e["record_id"] for e in entries], list(range(125, 250)))
        self.assertEqual(entries[-2].keys(), entries[-1].keys())
        status = found["pg_status"][str(entries[-2]["pg_id"])]
        self.assertEqual(status.keys(), found["pg_status"][str(entries[-1]["pg_id"])].keys())
        self.assertEqual(set(status.values()), {200})
        entries = json.loads(c10d._dump_fr_trace_json())["entries"]
        self.assertEqual(entries[-2].keys(), entries[-1].keys())

    @needs_own_recorder
    @on_ranks(1, joins=False)
    def test_it_is_on_by_default_if_stock_gloos_is(self):
        RankTest.join(self)
        dist.barrier()
        ours = len(dump()["entries"])
        dist.barrier(dist.new_group(backend="gloo"))
        self.assertEqual(len(dump()["entries"]), 2 * ours)

    @on_ranks(1, joins=False)
    def test_a_size_of_zero_turns_it_off(self):
        self.buffer_size = 0
        self.join()
        dist.barrier()
        self.assertEqual(dump()["entries"], [])


@needs_gpu
@needs_own_recorder
class FlightRecorderOnGpu(Recording):
    device = "cuda"

    @on_ranks(2)
    def test_a_queued_call_is_completed_once_the_gpu_has_finished_it(self):
        dist.all_reduce(data := slowly(self.full(8, 1), 1, cycles=1))
        torch.cuda.synchronize()
        dist.all_reduce(slowly(data, 1, cycles=4_000_000_000))
        self.assertEqual([e["state"] for e in dump()["entries"]], ["completed", "scheduled"])
        torch.cuda.synchronize()
        self.assertEqual([e["state"] for e in dump()["entries"]], ["completed", "completed"])


class Names(RankTest):
    def assert_traced(self, expected):
        """`expected` are the rows of this process. All its files must have its global rank."""
        files = list(Path(self.directory).glob(f"rank*-{os.getpid()}*.json"))
        self.assertEqual({file.name.split("-")[0] for file in files}, {f"rank{self.rank}"})
        events = [event for file in files for event in json.loads(file.read_text())]
        self.assertEqual({event["pid"] for event in events}, {self.rank + 1})
        rows = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
        self.assertEqual(rows, expected)

    def join(self, **options):
        os.environ["GLOO_ROCM_TRACE"] = self.directory
        super().join(**options)

    def assert_blames(self, group, pattern):
        with self.assertRaisesRegex(dist.DistBackendError, pattern):
            group.allreduce([self.full(1 + self.rank, 1)]).wait()

    @on_ranks(3)
    def test_subgroups_are_traced_under_their_names_and_global_ranks(self):
        dist.barrier()
        upper = dist.new_group([1, 2], group_desc="upper")
        if self.rank == 0:
            self.assert_traced({"world"})
            return
        part = upper.split_group([0, 1], group_name="part", group_desc="inner")
        self.assert_traced({"world", "group 1", "group part"})
        self.assert_blames(
            upper,
            r"in group 1 \(upper\) of global ranks 1, 2: .*rank 1 of group 1 \(global rank 2, ",
        )
        self.assert_blames(
            part,
            r"in group part \(inner\) of global ranks 1, 2: .*0 of group part \(global rank 1, ",
        )

    @needs_torch("2.10")
    @on_ranks(3)
    def test_a_process_keeps_its_global_rank_when_the_world_shrinks(self):
        dist.barrier()
        if self.rank == 0:
            self.await_event("shrunk")
            return
        dist.shrink_group([0])
        self.announce("shrunk")
        group = dist.new_group([0, 1])
        self.assert_blames(group, r"of global ranks 1, 2: .*rank 1 of group \w+ \(global rank 2, ")
        self.assertEqual(
            {file.name[:5] for file in Path(self.directory).glob(f"*-{os.getpid()}*.json")},
            {f"rank{self.rank}"},
        )

    @needs_torch("2.14")
    @on_ranks(3, joins=False)
    def test_a_process_keeps_its_global_rank_in_a_reconfigured_group(self):
        if self.rank == 1:
            return
        self.join(enable_reconfigure=True)
        store = dist.FileStore(f"{self.directory}/handles", -1)
        store.set(str(self.rank), dist._get_reconfigure_handle())
        dist._reconfigure(7, [store.get(rank).decode() for rank in "20"]).wait()
        self.assert_traced({"world"})
        self.assert_blames(dist.group.WORLD, r"global ranks 2, 0: .*rank 0 \(global rank 2, ")

    @on_ranks(1, joins=False)
    def test_a_frameworks_names_are_checked(self):
        def make(**names):
            return gloo_rocm.torch.Backend(dist.HashStore(), 0, 1, **names)

        self.assertRaisesRegex(dist.DistBackendError, "the length 2", make, global_ranks=[1, 2])
        self.assertRaisesRegex(dist.DistBackendError, "too large", make, global_ranks=[2**32])
        self.assertRaisesRegex(dist.DistBackendError, "control character", make, name="a\nb")
        options = gloo_rocm.torch.Options(trace=self.directory)
        make(name="x" + "é" * 200, global_ranks=[0], options=options).barrier().wait()
        self.assert_traced({"group x" + "é" * 49 + "..."})
