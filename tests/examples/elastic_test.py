"""Kills ranks of examples/elastic.cc, which $ELASTIC names, while four of them train."""

import contextlib
import os
import re
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import data_parallel_test as undisturbed

RANKS = 4
VICTIMS = (0,), (2,), (3, 0)
PROGRESS = re.compile(r"rank (\d) of (\d): step (\d+), loss (\S+)")


class Survivor(NamedTuple):
    output: str
    status: int
    weights: tuple[float, ...]


class Job(NamedTuple):
    victim_pids: list[int]
    survivors: list[Survivor]


def train_and_kill(victims: tuple[int, ...]) -> Job:
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        ranks = {}
        for rank in range(RANKS):
            process = subprocess.Popen(
                [os.environ["ELASTIC"], Path(directory, f"weights{rank}")],
                env=undisturbed.environment(rank, RANKS, directory),
                stdout=subprocess.PIPE,
                text=True,
            )
            ranks[rank] = stack.enter_context(process)
            stack.callback(process.kill)

        # Each dies once it has reported progress in the group that the one before has left.
        victim_pids = []
        for rank in victims:
            group = f" of {len(ranks)}: step"
            victim = ranks.pop(rank)
            next(line for line in victim.stdout if group in line)
            victim.kill()
            victim_pids.append(victim.pid)

        survivors = []
        for rank, process in ranks.items():
            output = process.communicate()[0]
            saved = Path(directory, f"weights{rank}")
            weights = saved.read_text().split() if saved.exists() else []
            survivors.append(Survivor(output, process.returncode, tuple(map(float, weights))))
        return Job(victim_pids, survivors)


class ElasticTest(unittest.TestCase):
    jobs: list[Job]

    @classmethod
    def setUpClass(cls) -> None:
        with ThreadPoolExecutor(len(VICTIMS)) as pool:
            cls.jobs = list(pool.map(train_and_kill, VICTIMS))

    def test_the_survivors_name_each_victim(self) -> None:
        for victim_pids, survivors in self.jobs:
            for survivor in survivors:
                for pid in victim_pids:
                    self.assertIn(f"pid {pid})", survivor.output)

    def test_the_survivors_finish_as_a_smaller_group_with_a_lower_loss(self) -> None:
        for _, survivors in self.jobs:
            for rank, survivor in enumerate(survivors):
                self.assertEqual(survivor.status, 0, survivor.output)
                first, *_, last = PROGRESS.findall(survivor.output)
                self.assertEqual(last[:3], (str(rank), str(len(survivors)), "200"))
                self.assertLess(float(last[3]), float(first[3]) / 2)

    def test_the_survivors_agree_exactly(self) -> None:
        for _, survivors in self.jobs:
            self.assertEqual(len({survivor.weights for survivor in survivors}), 1, survivors)

    def test_no_step_or_sample_is_lost_or_taken_twice(self) -> None:
        (alone,) = undisturbed.train(1)
        for _, (survivor, *_) in self.jobs:
            for weight, expected in zip(survivor.weights, alone.weights, strict=True):
                self.assertAlmostEqual(weight, expected, delta=undisturbed.WEIGHT_TOLERANCE)


if __name__ == "__main__":
    unittest.main()
