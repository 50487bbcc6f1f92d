"""PyTorch's own cases, in a process of their own because they change its globals."""

import subprocess
import sys
import unittest
from pathlib import Path


class PyTorchCases(unittest.TestCase):
    def test_those_for_gloo_on_the_cpu_pass(self):
        command = sys.executable, "-B", Path(__file__).with_name("pytorch_cases.py")
        job = subprocess.run(command, check=False, capture_output=True, text=True, timeout=900)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        print(job.stdout.splitlines()[-1])
