"""Parallel training under torchrun, with no setting but the backend's name."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
from ranks import needs_gpu


class Training(unittest.TestCase):
    def check(self, device, ranks):
        torchrun = sys.executable, "-B", "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"
        here = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
        # PowerSGD's hook fails on CPU tensors if it finds a GPU.
        environment = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})
        with tempfile.TemporaryDirectory() as directory:
            command = *torchrun, *here, Path(__file__).with_name("training.py"), device, directory
            job = subprocess.run(
                command, env=environment, check=False, capture_output=True, text=True, timeout=500
            )
        print(job.stdout, end="")
        self.assertEqual(job.returncode, 0, job.stderr)
        has_pipelining = torch.__version__ >= "2.10"
        self.assertEqual(job.stdout.count(" matches: "), 15 + has_pipelining)
        with self.subTest("Pipelining"):
            if not has_pipelining:
                self.skipTest("this torch's pipelining sends 8 bytes to a receive of 4")

    def test_on_the_cpu(self):
        self.check("cpu", ranks=2)

    @needs_gpu
    def test_on_a_gpu(self):
        self.check("cuda", ranks=4)
