"""GLOO_ROCM_AS_GLOO, in programs that do not import gloo_rocm."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import gloo_rocm.torch
import torch
import torch.distributed as dist
from ranks import CPU, RankTest, needs_gpu, needs_torch, on_ranks, slowly

SCRIPT = Path(__file__).with_name("gloo_script.py")


class Programs(unittest.TestCase):
    def setUp(self):
        self.directory = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.directory)

    def python(self, *arguments, value="1", status=0, **variables):
        variables |= {"GLOO_ROCM_AS_GLOO": value, "CUDA_VISIBLE_DEVICES": ""}
        job = subprocess.run(
            [sys.executable, "-B", *arguments],
            env=os.environ | variables,
            cwd=self.directory,
            check=False,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.assertEqual(job.returncode, status, job.stderr)
        return job

    def groups(self, *arguments, **variables):
        lines = [line.split() for line in self.python(*arguments, **variables).stdout.splitlines()]
        return {line[1]: line[2:] for line in lines if line[:1] == ["group"]}

    def assert_all_ours(self, groups, name, config):
        ours, side = ["Backend", name, config], ["Backend", "gloo", "cpu:gloo,cuda:gloo"]
        expected = {"world": ours, "inherited": ours, "side": side, "first": side, "mesh": ours}
        self.assertEqual(groups, expected)

    def test_a_script_for_gloo_runs_under_torchrun(self):
        here = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
        groups = self.groups(
            "-m", "torch.distributed.run", "--nproc-per-node=2", *here, SCRIPT, "GLOO"
        )
        self.assert_all_ours(groups, "gloo", "cpu:gloo,cuda:gloo")

    def test_spawned_ranks_run_it_with_a_backend_for_each_device_and_debugging_on(self):
        groups = self.groups(
            SCRIPT, "cpu:gloo", self.directory / "store", TORCH_DISTRIBUTED_DEBUG="DETAIL"
        )
        self.assert_all_ours(groups, "cpu:gloo", "cpu:gloo")

    @unittest.skipIf(
        torch.__version__ < "2.14" and torch.accelerator.current_accelerator(),
        "this torch defaults to NCCL even without a GPU",
    )
    def test_it_is_the_default_on_a_machine_without_a_gpu(self):
        groups = self.groups(SCRIPT, "none", self.directory / "store", value=" Yes ")
        self.assert_all_ours(groups, "undefined", "cpu:gloo")

    def test_without_the_variable_torch_loads_one_small_module_and_keeps_stock_gloo(self):
        program = (
            "import sys, torch, torch.distributed as d;"
            "d.init_process_group('gloo', store=d.HashStore(), rank=0, world_size=1);"
            "print(type(d.group.WORLD._get_backend(torch.device('cpu'))).__name__,"
            "      *(name for name in sys.modules if 'gloo_rocm' in name))"
        )
        printed = self.python("-c", program, value="").stdout
        self.assertEqual(printed.splitlines()[-1], "ProcessGroupGloo gloo_rocm")

    def test_the_package_may_be_imported_before_torch(self):
        program = (
            "import gloo_rocm.torch, torch, torch.distributed as d;"
            "d.init_process_group('gloo', store=d.HashStore(), rank=0, world_size=1);"
            "backend = d.group.WORLD._get_backend(torch.device('cpu'));"
            "assert type(backend) is gloo_rocm.torch.Backend"
        )
        self.python("-c", program)

    def test_a_bad_value_fails_the_import_of_torch(self):
        job = self.python("-c", "import torch", value="ture", status=1)
        self.assertIn("GLOO_ROCM_AS_GLOO=ture is not valid: expected 1, true", job.stderr)

    def test_a_wheel_for_another_torch_fails_the_import_only_if_it_is_asked_for(self):
        copy = shutil.copytree(Path(gloo_rocm.__file__).parent, self.directory / "gloo_rocm")
        (copy / "_built_for.txt").write_text("torch 2.8.0 for the CPU\n")
        job = self.python("-c", "import torch", status=1)
        self.assertIn("gloo_rocm was built for torch 2.8.0 for the CPU, but this is", job.stderr)
        self.python("-c", "import torch", value="off")


class Values(RankTest):
    @on_ranks(1, joins=False)
    def test_the_variable_takes_the_words_of_the_librarys_booleans(self):
        for text in ("1", " TRUE ", "Yes", "on\r", "y", "T", "1,", "on ;"):
            with mock.patch.dict(os.environ, GLOO_ROCM_AS_GLOO=text, GLOO_ROCM_ORDERED=text):
                self.assertTrue(gloo_rocm._is_gloo(), text)
                gloo_rocm.torch.Backend(dist.HashStore(), 0, 1)
        for text in ("", " ", "0", "False", " NO", "off", "n", "f;"):
            with mock.patch.dict(os.environ, GLOO_ROCM_AS_GLOO=text, GLOO_ROCM_ORDERED=text):
                self.assertFalse(gloo_rocm._is_gloo(), text)
                gloo_rocm.torch.Backend(dist.HashStore(), 0, 1)
        for text in ("2", "gloo", ",", "1,,", "o n", "'1'"):
            with mock.patch.dict(os.environ, GLOO_ROCM_AS_GLOO=text, GLOO_ROCM_ORDERED=text):
                self.assertRaisesRegex(ValueError, "is not valid", gloo_rocm._is_gloo)
                with self.assertRaisesRegex(dist.DistBackendError, "is not valid"):
                    gloo_rocm.torch.Backend(dist.HashStore(), 0, 1)


class InRanks(RankTest):
    """Each rank turns the variable on after the import, which saves importing torch again."""

    def join(self, backend="gloo", **options):
        os.environ["GLOO_ROCM_AS_GLOO"] = "1"
        del os.environ["GLOO_ROCM_BLOCKING_WAIT"]
        gloo_rocm.torch._take_name_gloo_if_asked()
        super().join(backend=backend, **options)


class ShorterMessages:
    @on_ranks(2)
    def test_a_receive_may_be_larger_than_its_message_and_keeps_the_rest(self):
        for count in (0, 3, 700_000):
            sent = torch.arange(count, dtype=torch.float32, device=self.device)
            for stride, source in ((1, 0), (2, 0), (2, None)):
                if self.rank == 0:
                    dist.send(sent, 1)
                    continue
                whole, expected = self.full(2 * count + 10, -1), self.full(2 * count + 10, -1)
                self.assertEqual(dist.recv(whole[::stride], source), 0)
                expected[::stride][:count] = sent
                self.assert_same(whole, expected, (count, stride, source))

    @on_ranks(2)
    def test_a_longer_message_is_an_error_and_so_is_a_shorter_one_under_the_own_name(self):
        for group, count in ((dist.new_group(), 4), (dist.new_group(backend="gloo_rocm"), 2)):
            if self.rank == 0:
                dist.isend(torch.ones(count), 1, group)
            else:
                with self.assertRaisesRegex(dist.DistBackendError, f"sent {4 * count} bytes"):
                    dist.recv(torch.ones(3), 0, group)
        dist.barrier()


class OnCpu(ShorterMessages, InRanks):
    @on_ranks(2)
    def test_it_has_gloos_name_wherever_a_program_looks(self):
        world = dist.group.WORLD
        self.assertIs(dist.get_backend(), dist.Backend.GLOO)
        self.assertEqual((world.name(), world._get_backend_name()), ("gloo", "gloo"))
        self.assertEqual(world._get_backend(CPU).name(), "gloo")
        self.assertEqual(world.split_group([0, 1])._get_backend(CPU).name(), "gloo")
        self.assertEqual(dist.new_group(backend="gloo_rocm")._get_backend(CPU).name(), "gloo_rocm")
        with torch.profiler.profile() as profile:
            dist.all_reduce(self.full(1, 1))
        self.assertIn("gloo:all_reduce", [event.name for event in profile.events()])

    @on_ranks(1)
    def test_ddp_does_not_take_it_for_pytorchs_own_class(self):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        self.assertEqual(model._get_ddp_logging_data()["backend_name"], "custom")

    @on_ranks(2)
    def test_a_model_may_use_its_group_after_that_is_destroyed(self):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.BatchNorm1d(1))
        model(torch.full((2, 1), 10.0 * (self.rank + 1))).sum().backward()
        dist.destroy_process_group()
        model.eval()(torch.ones(1, 1))
        self.assertEqual(model.module.running_mean.item(), 1)

    @on_ranks(2)
    def test_a_group_is_left_once_it_is_destroyed_and_dropped(self):
        group = dist.new_group()
        if self.rank == 0:
            dist.destroy_process_group(group)
            del group
        else:
            self.assertRaises(dist.DistNetworkError, dist.barrier, group)
        dist.barrier()

    @on_ranks(2, joins=False)
    def test_it_ignores_options_that_are_not_for_it(self):
        self.join(pg_options={"for": "another backend"})
        options = gloo_rocm.torch.Options(interfaces="eht0")
        self.assertRaisesRegex(dist.DistBackendError, "eht0", dist.new_group, pg_options=options)

    @on_ranks(2, joins=False)
    def test_it_shares_a_group_with_its_own_name_but_with_no_other_custom_backend(self):
        self.join("cpu:gloo,cuda:gloo_rocm")
        self.assertEqual(dist.get_backend(), "cpu:gloo,cuda:gloo_rocm")
        self.assertIs(*(dist.group.WORLD._get_backend(torch.device(d)) for d in ("cpu", "cuda")))
        dist.Backend.register_backend("other", self.fail, devices=["cuda"])
        with self.assertRaisesRegex(ValueError, 'cannot have both "gloo" and "other"'):
            dist.new_group(backend="cpu:gloo,cuda:other")

    @on_ranks(2, joins=False)
    def test_its_calls_are_in_stock_gloos_flight_recorder(self):
        os.environ["TORCH_FR_BUFFER_SIZE"] = "10"
        self.join()
        dist.all_reduce(self.full(1, 1))
        (entry,) = pickle.loads(torch._C._distributed_c10d._dump_fr_trace())["entries"]
        self.assertEqual(entry["profiling_name"], "gloo:all_reduce")

    @needs_torch("2.15")
    @on_ranks(2)
    def test_its_calls_are_not_in_the_dumps_of_other_backends(self):
        dist.all_reduce(self.full(1, 1))
        c10d = torch._C._distributed_c10d
        self.assertFalse(pickle.loads(c10d._dump_fr_trace(backend="nccl2")).get("entries"))
        self.assertNotIn(b"all_reduce", c10d._dump_fr_trace_json(backend="nccl2"))
        self.assertIn(b"all_reduce", c10d._dump_fr_trace_json(backend="gloo"))

    @needs_torch("2.14")
    @on_ranks(1, joins=False)
    def test_it_can_be_reconfigured(self):
        self.join(enable_reconfigure=True)
        dist._reconfigure(1, [dist._get_reconfigure_handle()]).wait()
        dist.barrier()


@needs_gpu
class OnGpu(ShorterMessages, InRanks):
    device = "cuda"

    @on_ranks(2)
    def test_a_wait_blocks_the_host_and_a_message_may_meet_a_cpu_tensor(self):
        dist.all_reduce(data := slowly(self.full(8, 1), 1, cycles=1))
        work = dist.all_reduce(slowly(data, 1, cycles=2_000_000_000), async_op=True)
        work.wait()
        self.assertTrue(work.is_completed())
        if self.rank == 0:
            dist.send(data, 1)
        else:
            self.assertEqual(dist.recv(received := torch.zeros(8)), 0)
            self.assertEqual(received.tolist(), [2] * 8)

    @unittest.skipUnless(dist.is_nccl_available(), "this torch has no NCCL")
    @on_ranks(1, joins=False)
    def test_it_serves_the_cpu_beside_nccl(self):
        os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        self.join("cpu:gloo,cuda:nccl", pg_options=dist.ProcessGroupNCCL.Options())
        world = dist.group.WORLD
        self.assertEqual((dist.get_backend(), world.name()), ("cpu:gloo,cuda:nccl", "nccl"))
        self.assertIsInstance(world._get_backend(CPU), gloo_rocm.torch.Backend)
        self.assertIsInstance(world._get_backend(torch.device("cuda")), dist.ProcessGroupNCCL)
        dist.all_reduce(torch.ones(1))
