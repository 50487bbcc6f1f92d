"""The installed package: what it holds, how torch finds it, and how it meets another torch."""

import importlib
import subprocess
import sys
import tempfile
import unittest
from importlib import metadata, resources
from unittest import mock

import gloo_rocm.torch
import torch
from ranks import needs_torch


class Package(unittest.TestCase):
    def test_it_is_typed_and_exports_only_its_entry(self):
        files = {file.name: file for file in resources.files("gloo_rocm").iterdir()}
        self.assertLessEqual({"py.typed", "_backend.pyi"}, set(files))
        self.assertRegex(gloo_rocm.__version__, r"^\d+\.\d+\.\d+$")
        names = "nm", "--dynamic", "--defined-only", "-j", gloo_rocm._backend.__file__
        self.assertEqual(subprocess.check_output(names, text=True).split(), ["PyInit__backend"])

    def test_a_torch_from_source_counts_as_its_release(self):
        for version, is_before in (("2.14.0a0+git1234", False), ("2.13.9", True)):
            with mock.patch.object(torch, "__version__", torch.torch_version.TorchVersion(version)):
                self.assertEqual(gloo_rocm._torch_build.is_before("2.14"), is_before)

    def test_the_entry_point_may_register_again(self):
        (entry,) = metadata.entry_points(group="torch.distributed.backends", name="gloo_rocm")
        entry.load()()
        self.assertEqual(torch.distributed.Backend.backend_list.count("gloo_rocm"), 1)
        self.assertEqual(torch.distributed.get_default_backend_for_device("cpu"), "gloo")

    @needs_torch("2.14")
    def test_the_name_alone_is_enough(self):
        program = (
            "import torch.distributed as d;"
            "d.init_process_group('GLOO_ROCM', store=d.HashStore(), rank=0, world_size=1);"
            "d.barrier(); print(d.get_backend())"
        )
        with tempfile.TemporaryDirectory() as elsewhere:
            printed = subprocess.check_output([sys.executable, "-c", program], cwd=elsewhere)
        self.assertEqual(printed.decode(), "gloo_rocm\n")

    def test_another_torch_is_refused_before_the_extension_is_loaded(self):
        others = [(torch, "__version__", "2.8.0"), (torch.version, "hip", "6.4.43482")]
        for owner, name, value in others:
            with mock.patch.object(owner, name, value), mock.patch.dict(sys.modules):
                del sys.modules["gloo_rocm.torch"], sys.modules["gloo_rocm._backend"]
                message = f"built for torch .*, but this is torch .*{value}.*pip install"
                with self.assertRaisesRegex(ImportError, message):
                    importlib.import_module("gloo_rocm.torch")
                self.assertNotIn("gloo_rocm._backend", sys.modules)
