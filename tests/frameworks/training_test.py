"""Each framework reaches the same weights on this backend as on PyTorch's own Gloo, bit for bit.

A sum of two numbers does not depend on their order, so two ranks need no tolerance.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
from workload import RANKS, SIDE_GROUP_ELEMENTS, STEPS

PYTHON = (sys.executable,)
TORCHRUN = (*PYTHON, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}")
TIMEOUT_SECONDS = 600

# Threads of PyTorch's own Gloo, which every group that uses it has.
STOCK_THREAD = "pt_gloo_runloop"


def attempts_to_leave():
    """The kernel counts each connection and datagram for which this network had no route."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def reduced_elements(directory, pid, dtype):
    """The size of each reduction in the traces that the library wrote for a process."""
    text = "".join(path.read_text() for path in directory.glob(f"traces/*-{pid}*.json"))
    return [int(count) for count in re.findall(rf"reduce.*\b{dtype} x (\d+)", text)]


class Training(unittest.TestCase):
    def train(self, launcher, program, selection):
        """The reports of the ranks. `selection` is "stock", "name" or "variable"."""
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            variables = {"SELECTION": selection, "GLOO_ROCM_TRACE": str(directory / "traces")}
            variables |= dict.fromkeys(("REPORTS", "HOME", "RAY_TMPDIR"), name)
            if selection == "variable":
                variables["GLOO_ROCM_AS_GLOO"] = "1"
            attempts = attempts_to_leave()
            # A file, because a pipe would stay open as long as any of the framework's daemons.
            with open(directory / "output", "w+") as output:
                command = (
                    "timeout",
                    str(TIMEOUT_SECONDS),
                    *launcher,
                    Path(__file__).parent / program,
                )
                status = subprocess.call(
                    command, cwd=name, env=os.environ | variables, stdout=output, stderr=output
                )
                output.seek(0)
                self.assertEqual(status, 0, f"{program} with {selection}:\n{output.read()}")
            self.assertEqual(attempts_to_leave(), attempts, "it tried to reach another host")

            reports = [json.loads((directory / f"{r}.json").read_text()) for r in range(RANKS)]
            for report in reports:
                for dtype in "float32", "float64":
                    report[dtype] = reduced_elements(directory, report["pid"], dtype)
        self.check_training(*reports)
        return reports

    def check_training(self, first, second):
        self.assertEqual(len(set(first["inputs"] + second["inputs"])), RANKS * STEPS)
        self.assertEqual(first["weights"], second["weights"], "the ranks have diverged")
        matrices = [name for name in first["weights"] if name.endswith(".weight")]
        unchanged = [n for n in matrices if first["weights"][n] == first["pretrained"][n]]
        self.assertEqual(unchanged, [], "training has not changed these weights")

    def check_backend(self, report, has_side_group):
        self.assertNotIn(STOCK_THREAD, report["threads"], "a group uses stock Gloo")
        self.assertGreaterEqual(sum(report["float32"]), STEPS * report["elements"])
        if has_side_group:
            self.assertIn(SIDE_GROUP_ELEMENTS, report["float64"])
            self.assertEqual(report["side_sum"], [1 + 2])

    def compare(self, launcher, program, *selections, has_side_group=True):
        stock = self.train(launcher, program, "stock")
        for report in stock:
            self.assertIn(STOCK_THREAD, report["threads"])
            self.assertEqual(report["float32"] + report["float64"], [])
        for selection in selections:
            with self.subTest(selection):
                if selection == "name" and has_side_group and torch.__version__ < "2.14":
                    self.skipTest("this PyTorch knows the name only after an import")
                reports = self.train(launcher, program, selection)
                for report in reports:
                    self.check_backend(report, has_side_group)
                self.assertEqual(reports[0]["weights"], stock[0]["weights"])

    def test_trainer(self):
        self.compare(TORCHRUN, "train_trainer.py", "variable")

    def test_accelerate(self):
        self.compare(TORCHRUN, "train_accelerate.py", "variable")

    def test_lightning(self):
        self.compare(PYTHON, "train_lightning.py", "name", "variable")

    def test_deepspeed(self):
        self.compare(TORCHRUN, "train_deepspeed.py", "name", "variable")

    def test_ray(self):
        self.compare(PYTHON, "train_ray.py", "name", "variable")

    def test_torchft(self):
        self.compare(TORCHRUN, "train_torchft.py", "name", has_side_group=False)
