"""GLOO_ROCM_AS_GLOO, in programs that do not import gloo_rocm."""

import os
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
from ranks import RankTest, on_ranks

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
        return {line[0]: line[1:] for line in lines if line and not line[0].startswith("[")}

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
