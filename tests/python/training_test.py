"""Parallel training under torchrun, with no setting but the backend's name."""

import unittest

import torch
from ranks import needs_gpu
from torchrun import run_training


class Training(unittest.TestCase):
    def check(self, device, ranks):
        job = run_training(device, ranks)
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
